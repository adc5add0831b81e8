"""Describes the data that a forecaster was trained on, and checks new data against it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from kit.data.dataset import DataFolder
from kit.data.timeline import Timeline, infer_seconds_per_day, infer_seconds_per_year
from kit.errors import InputError
from kit.features.definition import Feature
from kit.features.flags import Flag
from kit.features.table import TRADE_COUNT_COLUMN
from kit.features.windows import InputWindows
from kit.steps.base import Step
from kit.steps.pipeline import reads_history

FULL_CROSS_SECTION_FRACTION = 0.9  # of the median number of stocks in training
# With this many other stocks at a time_id, a model that was trained on a large market scored about the same as the
# single-asset model, which reads no other stock.
HALF_WEIGHT_STOCK_COUNT = 6


@dataclass(frozen=True)
class TrainingMetadata:
    """The properties of the training data that prediction depends on.

    Attributes
    ----------
    window, horizon : int
        The seconds of a bucket's input window and of its target window.
    sources : list of str
        What was read, of "book", "trade" and "extra".
    extra_columns : list of str
        The columns of the source "extra".
    stock_ids : list of int
        The training stocks.
    symbols : dict of str to int
        Each symbol's stock_id. Empty without symbols.csv.
    has_timestamps : bool
        Whether the data had times.csv.
    median_stock_count : float
        The median number of stocks at a time_id.
    grid : dict
        The import's ``timezone`` and, if a step reads earlier buckets, its ``stride``.
    end_time : str or None
        When the last training target ended.
    timeline : Timeline
        The stocks' realized measures up to then.
    hours_per_year : float or None
        The hours of trading in a year, for annualization.
    price : str or None
        The kind of price from which the import computed the targets.
    import_settings : dict
        The import's sessions and its options for reading files.
    """

    window: int
    horizon: int
    sources: list[str]
    extra_columns: list[str]
    stock_ids: list[int]
    symbols: dict[str, int]
    has_timestamps: bool
    median_stock_count: float
    grid: dict[str, Any]
    end_time: str | None
    timeline: Timeline
    hours_per_year: float | None
    price: str | None
    import_settings: dict[str, Any]

    @classmethod
    def from_data(cls, data: DataFolder, steps: Sequence[Step]) -> Self:
        """Describe all training rows of `data`, for a recipe with these `steps`. The timeline has no rows."""
        timeline, hours_per_year = Timeline(window=data.window, horizon=data.horizon), None
        if data.starts is not None:
            start_times = data.starts[data.target.index.unique("time_id")]
            # The trading time that each time_id accounts for.
            covered_seconds = max(data.window + data.horizon, data.grid.get("stride", 0))
            settings = data.import_settings
            seconds_per_day = settings.get("seconds_a_day") or infer_seconds_per_day(start_times, covered_seconds)
            hours_per_year = settings.get("hours_a_year") or infer_seconds_per_year(start_times, covered_seconds) / 3600
            timeline = replace(timeline, day=seconds_per_day)
        metadata = cls(
            window=data.window,
            horizon=data.horizon,
            sources=data.sources,
            extra_columns=list(data.read_extra("train").columns) if "extra" in data.sources else [],
            stock_ids=[],
            symbols={symbol: stock_id for stock_id, symbol in data.symbols.items()},
            has_timestamps=data.starts is not None,
            median_stock_count=0,
            grid={key: value for key, value in data.grid.items() if key != "stride" or reads_history(steps)},
            end_time=None,
            timeline=timeline,
            hours_per_year=hours_per_year,
            price=data.price,
            import_settings=data.import_settings,
        )
        return metadata.with_training_keys(data.target.index, data.starts)

    def with_training_keys(self, keys: pd.Index, start_times: pd.Series | None) -> Self:
        """Return a copy that describes the rows with these `keys`. `start_times` is indexed by time_id."""
        stock_counts = keys.get_level_values("time_id").value_counts()
        end_time = None
        if start_times is not None:
            end_time = str(start_times[stock_counts.index].max() + pd.Timedelta(seconds=self.window + self.horizon))
        return replace(
            self,
            stock_ids=keys.unique("stock_id").tolist(),
            median_stock_count=float(stock_counts.median()),
            end_time=end_time,
        )

    def open_compatible_data(self, data: DataFolder | Path | str) -> DataFolder:
        """Open a data directory with the training sources, and raise `InputError` if it cannot be forecast."""
        if not isinstance(data, DataFolder):
            data = DataFolder(data, self.sources)
        elif data.sources != self.sources:
            data = DataFolder(data.path, self.sources, data.cache)
        data.keys("test")  # raises without a test split
        for source in self.sources:
            data.get_file(
                f"{source}_test.parquet", f"The model was trained with {source} data: add it, or train without."
            )
        self._check_grid(data)
        if self.price and data.price and self.price != data.price:
            raise InputError(
                f"{data.path} has {data.price} prices, but the model was trained on {self.price} prices. "
                "Import the same kind of file, or train again."
            )
        if bool(self.symbols) != bool(data.symbols):
            without_symbols, action = (data.path, "Add") if self.symbols else ("the training data", "Remove")
            raise InputError(
                f"{data.path}: stocks cannot be matched with the model's, as {without_symbols} has no symbols.csv. "
                f"{action} that file if you know which stock is which, or train again."
            )
        return data

    def match_stock_ids(self, symbols: Mapping[int, str]) -> dict[int, int]:
        """Map the stock_ids of new data to those of training, by symbol. A new symbol gets an unused id.

        Each import numbers its own symbols, so the ids can differ. Without training symbols, the result is empty.
        """
        if not self.symbols:
            return {}
        first_unused_id = max([*self.symbols.values(), *self.stock_ids]) + 1
        return {stock_id: self.symbols.get(symbol, first_unused_id + stock_id) for stock_id, symbol in symbols.items()}

    def read_windows(self, data: DataFolder, features: Sequence[Feature], split: str) -> InputWindows:
        """Read a split's input windows, with the columns and the stock_ids of training."""
        windows = InputWindows.read(data, features, split, self.extra_columns)
        windows = windows.map_stock_ids(self.match_stock_ids(data.symbols))
        if not self.has_timestamps:
            return replace(windows, table=windows.table.drop(columns="start", errors="ignore"), periods=Timeline().rows)
        if "start" not in windows.table:
            return replace(windows, table=windows.table.assign(start=pd.NaT))
        return windows

    def compute_cross_section_weight(self, is_valid: pd.Series) -> np.ndarray:
        """Compute each row's weight on the cross-sectional model. The single-asset model gets the rest.

        The weight is ``min(1, w(n) / w(n_full))``, with ``w(n) = (n - 1)**2 / ((n - 1)**2 + 36)``. ``n`` counts the
        valid stocks at the row's time_id, and ``n_full`` is 90% of `median_stock_count`, and at least 2.

        Parameters
        ----------
        is_valid : pandas.Series of bool
            Whether each (stock_id, time_id) has a valid input window.
        """
        stock_counts = is_valid.groupby("time_id").transform("sum").to_numpy()
        full_stock_count = max(2, np.floor(FULL_CROSS_SECTION_FRACTION * self.median_stock_count))
        return np.minimum(1, _compute_raw_weight(stock_counts) / _compute_raw_weight(full_stock_count))

    def compute_flags(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return a boolean column for each `Flag` that marks a missing input or a difference from training."""
        flags = {Flag.NO_BOOK if "book" in self.sources else Flag.NO_PAST_VOLATILITY: table.past_rv.isna()}
        if TRADE_COUNT_COLUMN in table:
            flags[Flag.NO_TRADES] = table[TRADE_COUNT_COLUMN] == 0
        if self.has_timestamps:
            flags[Flag.NO_START_TIME] = table.start.isna()
        if self.end_time:
            origins = table.start + pd.Timedelta(seconds=self.window)
            flags[Flag.NOT_AFTER_TRAINING] = origins < pd.Timestamp(self.end_time)
        flags[Flag.UNSEEN_STOCK] = ~table.index.isin(self.stock_ids, "stock_id")
        return pd.DataFrame(flags)

    def _check_grid(self, data: DataFolder) -> None:
        if (data.window, data.horizon) != (self.window, self.horizon):
            raise InputError(
                f"{data.path} has a window of {data.window} s and a horizon of {data.horizon} s, but the model was "
                f"trained with {self.window} s and {self.horizon} s. Import the ticks again with those."
            )
        for key, expected in self.grid.items():
            if data.grid.get(key, expected) != expected:
                option = f"with --{key} {expected}" if expected else f"on the wall clock, without --{key}"
                raise InputError(
                    f"{data.path} has the {key} {data.grid[key]}, but the model was trained with {expected}. "
                    f"Import the ticks again {option}."
                )


def _compute_raw_weight(stock_count: Any) -> Any:
    other_count = np.maximum(stock_count - 1, 0)
    return other_count**2 / (other_count**2 + HALF_WEIGHT_STOCK_COUNT**2)
