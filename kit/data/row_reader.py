"""Reads the per-second rows of selected buckets, for a step or a model that needs more than the feature table.

A bucket is the rows of one (stock_id, time_id), and a step is a transformation of the feature table.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from kit.data.partitions import read_buckets
from kit.data.stock_rows import VALUE_COLUMNS
from kit.errors import InputError, suggest_choice


@dataclass(frozen=True)
class RowReader:
    """A callable that reads one split's book or trade rows, as in ``context.seconds("book", table.index)``.

    Attributes
    ----------
    partitions : dict
        The Parquet files, by source and then by stock_id.
    window : int
        The length of a bucket's input window, in seconds.
    bin_cache : dict
        Filled by ``kit.features.bins``. It maps (source, stock_id, bin_count) to that stock's time_ids and an array
        of shape (bucket_count, series_count, bin_count).
    """

    partitions: dict[str, dict[int, list[Path]]]
    window: int
    bin_cache: dict[tuple, tuple] = field(default_factory=dict, repr=False, init=False)

    def __call__(self, source: str, keys: pd.MultiIndex) -> pd.DataFrame:
        """Read the cleaned rows of some buckets.

        Parameters
        ----------
        source : {"book", "trade"}
            The rows to read.
        keys : pandas.MultiIndex
            The buckets' (stock_id, time_id).

        Returns
        -------
        pandas.DataFrame
            ``seconds_in_bucket`` and the files' other numeric columns, indexed by (stock_id, time_id).
        """
        if source not in VALUE_COLUMNS:
            raise InputError(f"The source '{source}' has no per-second rows. {suggest_choice(source, VALUE_COLUMNS)}")
        return read_buckets(self.partitions.get(source, {}), source, self.window, keys)

    def get_stored_keys(self, keys: pd.MultiIndex) -> pd.MultiIndex:
        """Return the keys under which the files store these buckets, which by default are `keys`.

        ``kit.features.bins`` calls this before it reads `partitions` directly. The reader in ``kit.forecasting.live``
        overrides it, because a live forecast stores all buckets under stock_id 0.
        """
        return keys

    def map_stock_ids(self, stock_ids: Mapping[int, int]) -> "RowReader":
        """Return a reader of the same files, with stock_ids replaced by the old-to-new mapping `stock_ids`."""
        partitions = {
            source: {stock_ids.get(stock_id, stock_id): files for stock_id, files in files_by_stock.items()}
            for source, files_by_stock in self.partitions.items()
        }
        return RowReader(partitions, self.window)
