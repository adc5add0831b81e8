"""The inputs of `Forecaster.forecast`: ticks in memory, presented like the test split of a data directory."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from kit.data.dataset import DataFolder
from kit.data.keys import KEY_COLUMNS
from kit.data.row_reader import RowReader
from kit.data.tabular import sql
from kit.data.ticks.grid import BucketSettings
from kit.data.ticks.live_windows import TickFrames, load_frames, parse_origin, write_live_windows
from kit.data.ticks.loader import Loader
from kit.data.ticks.sessions import parse_sessions
from kit.errors import InputError
from kit.features.definition import Feature
from kit.features.windows import InputWindows
from kit.forecasting.metadata import TrainingMetadata

TABLE_KIND_BY_SOURCE = {"book": "quotes", "trade": "trades"}


@dataclass(frozen=True)
class LiveWindows:
    """The input windows of a live forecast, indexed by the training data's stock_ids.

    Attributes
    ----------
    windows : InputWindows
        Their features. The largest time_id ends at the forecast origin, and any others are history.
    row_reader : RowReader
        Their raw rows.
    symbols : dict of int to str
        The symbol of each stock_id.
    origin : pandas.Timestamp or None
        The forecast origin, if the user gave one.
    """

    windows: InputWindows
    row_reader: RowReader
    symbols: dict[int, str]
    origin: pd.Timestamp | None

    def index_by_symbol(self, forecasts: pd.DataFrame) -> pd.DataFrame:
        """Select the `forecasts` for the origin, indexed by symbol. A zone-aware origin gives times in its zone."""
        last_time_id = forecasts.index.get_level_values("time_id").max()
        rows = forecasts.xs(last_time_id, level="time_id")
        if self.origin is not None and self.origin.tz:
            # Rounding in UTC avoids an error in the hour that repeats when daylight saving time ends.
            start = self.origin.tz_convert("UTC").floor("s").tz_convert(self.origin.tz)
            horizon = (rows.end - rows.start).iloc[0]
            rows = rows.assign(start=start, end=start + horizon)
        return rows.rename(self.symbols).rename_axis("symbol")


@contextmanager
def open_live_windows(
    metadata: TrainingMetadata,
    features: Sequence[Feature],
    frames: TickFrames,
    at: Any,
    history_end: pd.Timestamp | None,
) -> Iterator[LiveWindows]:
    """Compute the input windows that end at a forecast origin. Their raw rows are readable until the context exits.

    Parameters
    ----------
    metadata : TrainingMetadata
        The description of the training data, whose import settings are applied to the ticks.
    features : sequence of Feature
        The features to compute.
    frames : tuple
        The quotes, trades and bars, each a DataFrame or None.
    at : timestamp, str or None
        The origin, as in `Forecaster.forecast`.
    history_end : pandas.Timestamp or None
        If given, the buckets that start after it are included too, for steps that read earlier buckets.
    """
    if not (metadata.has_timestamps and metadata.symbols) or "extra" in metadata.sources:
        raise InputError(
            "A live forecast needs a model that was trained on imported ticks. "
            "Train on a directory that `kit import` wrote."
        )
    origin = None if at is None else parse_origin(at)
    settings = BucketSettings(
        window=metadata.window,
        horizon=metadata.horizon,
        stride=metadata.grid.get("stride", metadata.horizon),
        sessions=parse_sessions(metadata.import_settings.get("sessions", ())),
        test_from=None,
    )
    read_options = metadata.import_settings.get("reading", {})
    with sql.open_database() as database:
        loader = load_frames(database, frames, metadata.grid.get("timezone"), read_options, list(metadata.symbols))
        _validate_loaded_tables(metadata, loader)
        buckets = write_live_windows(loader, settings, origin, history_end, database.scratch_directory)
        data = _SinglePartitionData(database.scratch_directory, metadata, buckets.table.start, loader.price_type)
        windows = InputWindows.read(data, features, "test")

        # Replace the stored keys by the buckets' own, and then their stock_ids by those of training.
        keys = pd.MultiIndex.from_frame(buckets.table[KEY_COLUMNS])
        windows = replace(
            windows, table=windows.table.set_axis(keys), feed_statistics=windows.feed_statistics.set_axis(keys)
        )
        training_stock_ids = metadata.match_stock_ids(dict(enumerate(buckets.symbols)))
        windows = windows.map_stock_ids(training_stock_ids)

        row_reader = _SinglePartitionRowReader(data.seconds("test").partitions, settings.window, windows.table.index)
        symbols = {training_stock_ids[index]: symbol for index, symbol in enumerate(buckets.symbols)}
        yield LiveWindows(windows, row_reader, symbols, origin)


def _validate_loaded_tables(metadata: TrainingMetadata, loader: Loader) -> None:
    """Raise InputError unless the loaded tables give the price and the sources that the model was trained on."""
    if metadata.price and metadata.price != loader.price_type:
        raise InputError(
            f"These ticks give {loader.price_type} prices, but the model was trained on {metadata.price} prices. "
            "Pass the same kind of table, with the same columns."
        )
    if "bars" in loader.numeric_columns:
        return
    for source in metadata.sources:
        kind = TABLE_KIND_BY_SOURCE[source]
        if kind not in loader.numeric_columns:
            raise InputError(f"The model was trained with {kind}. Pass them too, or train a model without them.")


class _SinglePartitionData(DataFolder):
    """The directory that `write_live_windows` wrote, which stores every bucket under stock_id 0 and has no CSV file."""

    splits = ["test"]
    cache = None

    def __init__(self, path: Path, metadata: TrainingMetadata, start_times: pd.Series, price: str) -> None:
        super().__init__(path, metadata.sources)
        self.window = metadata.window
        self.starts = start_times
        self.price = price
        self._bucket_count = len(start_times)

    def keys(self, split: str) -> pd.MultiIndex:
        return pd.MultiIndex.from_product([[0], range(self._bucket_count)], names=KEY_COLUMNS)


@dataclass(frozen=True)
class _SinglePartitionRowReader(RowReader):
    """A reader of that directory, in which a bucket's stored time_id is its index in `bucket_keys`."""

    bucket_keys: pd.MultiIndex

    def __call__(self, source: str, keys: pd.MultiIndex) -> pd.DataFrame:
        rows = super().__call__(source, self.get_stored_keys(keys))
        return rows.set_axis(self.bucket_keys[rows.index.get_level_values("time_id")])

    def get_stored_keys(self, keys: pd.MultiIndex) -> pd.MultiIndex:
        """Translate `keys` to (0, index in `bucket_keys`). `kit.features.bins` calls this to read files directly."""
        return pd.MultiIndex.from_product([[0], self.bucket_keys.get_indexer(keys)], names=KEY_COLUMNS)
