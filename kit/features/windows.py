"""A split's input windows: their features, their realized measures, and the detection of feed failures.

An input window is a whole bucket: the rows of one (stock_id, time_id). Realized measures are sums over a period, such
as variance and volume, and a `Timeline` is each stock's history of them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from kit.data.dataset import DataFolder
from kit.data.timeline import Timeline, compute_origin_seconds
from kit.features.definition import Feature
from kit.features.feed_statistics import MAX_ROUNDING_RETURN, compute_feed_statistics
from kit.features.flags import Flag
from kit.features.table import METADATA_COLUMNS, build_table

MIN_OUTAGE_FRACTION = 0.25  # of the window; a shorter outage hardly changes its realized volatility
# A gap is an outage if at least this many events were expected in it. Bars are periodic, and mid moves are clustered.
OUTAGE_TICK_COUNT = 30
OUTAGE_BAR_COUNT = 3
OUTAGE_MOVE_COUNT = 30
OUTAGE_BAR_MOVE_COUNT = 8
OUTAGE_MID_MOVE_COUNT = 60
REFERENCE_WINDOW_COUNT = 6  # the length of the history that gives the expected event rates

# A window whose volatility exceeds this multiple of the rolling median is left out of the timeline, where one bad
# tick would distort weeks of lagged features.
MAX_VOLATILITY_RATIO = 20
ROLLING_MEDIAN_WINDOW_COUNT = 21

# The table's column for each optional column of a timeline. A mean over ticks is converted to a sum.
SUM_COLUMNS = {"volume": "trade_size_sum"}
MEAN_COLUMNS = {"spread": "book_spread1_mean", "depth": "book_top_depth_mean"}


@dataclass(frozen=True)
class InputWindows:
    """Everything that is computed from the input windows of one split.

    Attributes
    ----------
    table : pandas.DataFrame
        The result of `build_table`.
    feed_statistics : pandas.DataFrame
        The result of `compute_feed_statistics`.
    periods : pandas.DataFrame
        Realized measures, as rows of a `Timeline`: those of the data directory or, if it has none, one per window.
    is_bar_data : bool
        Whether the prices are the closes of bars.
    """

    table: pd.DataFrame
    feed_statistics: pd.DataFrame
    periods: pd.DataFrame
    is_bar_data: bool

    @classmethod
    def read(
        cls, data: DataFolder, features: Sequence[Feature], split: str, extra: Sequence[str] | None = None
    ) -> "InputWindows":
        """Read a split's input windows. The parameters are those of `build_table`."""
        table = build_table(data, features, split, extra)
        feed_statistics = compute_feed_statistics(data, split)
        periods = data.read_timeline(split) if "start" in table else Timeline().rows
        if periods is None:
            periods = derive_periods(table, feed_statistics, data.window)
        return cls(table, feed_statistics, periods, is_bar_data=data.price == "close")

    def map_stock_ids(self, stock_ids: Mapping[int, int]) -> "InputWindows":
        """Return a copy in which each stock_id is replaced by its value in `stock_ids`."""
        return InputWindows(
            table=self.table.rename(index=stock_ids, level="stock_id"),
            feed_statistics=self.feed_statistics.rename(index=stock_ids, level="stock_id"),
            periods=map_stock_ids(self.periods, stock_ids),
            is_bar_data=self.is_bar_data,
        )

    def detect_feed_failures(self, timeline: Timeline) -> pd.DataFrame:
        """Detect the windows in which the feed failed, given the stocks' event rates in `timeline`.

        Returns
        -------
        pandas.DataFrame of bool
            For each window, at most one of `Flag.FROZEN` (the price is constant), `Flag.STALE` (the window ends in
            an outage) and `Flag.PARTIAL` (an outage is at its start or inside it).
        """
        statistics = self.feed_statistics
        is_frozen = self.table.past_rv <= MAX_ROUNDING_RETURN
        if statistics.columns.empty or "start" not in self.table:
            return pd.DataFrame({Flag.FROZEN: is_frozen, Flag.STALE: False, Flag.PARTIAL: False})
        is_frozen &= statistics.ticks > 1  # a single tick or bar has no return

        bucket_seconds = timeline.window
        history = self._sum_preceding_events(timeline)
        if "mid_moves" in statistics:  # prices can freeze while changes of size still move the weighted average price
            expected_mid_move_count = history.mid_moves / history.seconds * bucket_seconds
            is_frozen |= (statistics.mid_moves == 0) & (expected_mid_move_count >= OUTAGE_MID_MOVE_COUNT)

        min_tick_gap, min_constant_seconds = self._compute_outage_thresholds(history, bucket_seconds)
        trailing_gap = bucket_seconds - 1 - statistics.last_second
        earlier_gap = np.fmax(statistics.first_second, statistics.max_tick_gap)
        is_stale = (statistics.ticks == 0) | (trailing_gap >= min_tick_gap)
        is_partial = (earlier_gap >= min_tick_gap) & ~is_stale
        is_frozen |= statistics.max_constant_seconds >= min_constant_seconds
        is_frozen &= ~(is_stale | is_partial)
        return pd.DataFrame({Flag.FROZEN: is_frozen, Flag.STALE: is_stale, Flag.PARTIAL: is_partial})

    def _sum_preceding_events(self, timeline: Timeline) -> pd.DataFrame:
        """Return the ``seconds``, ``ticks``, ``moves`` and ``mid_moves`` in the history before each window."""
        spans = {"reference": REFERENCE_WINDOW_COUNT * timeline.window}
        sums = timeline.recent(self.table, spans, ["ticks", "moves", "mid_moves"], back=timeline.window)
        return pd.DataFrame({name: span_sums["reference"] for name, span_sums in sums.items()})

    def _compute_outage_thresholds(self, history: pd.DataFrame, bucket_seconds: int) -> tuple[pd.Series, pd.Series]:
        """Return the seconds without a tick, and those without a price move, that count as an outage."""
        # Without history, the event rates come from the window itself, excluding its longest gap.
        statistics = self.feed_statistics
        longest_gap = np.fmax(statistics.max_tick_gap, statistics.max_constant_seconds)
        active_part = statistics.assign(seconds=statistics.last_second - statistics.first_second - longest_gap)
        reference = history.where(history.moves > 0, active_part.reindex(columns=history.columns))

        tick_count = OUTAGE_BAR_COUNT if self.is_bar_data else OUTAGE_TICK_COUNT
        move_count = OUTAGE_BAR_MOVE_COUNT if self.is_bar_data else OUTAGE_MOVE_COUNT
        min_seconds = MIN_OUTAGE_FRACTION * bucket_seconds
        min_tick_gap = np.fmax(min_seconds, tick_count * reference.seconds / reference.ticks)
        min_constant_seconds = np.fmax(min_seconds, move_count * reference.seconds / reference.moves)
        return min_tick_gap, min_constant_seconds


def mask_invalid_windows(table: pd.DataFrame, is_invalid: np.ndarray) -> pd.DataFrame:
    """Set the features of invalid windows to NaN, so that they do not affect cross-sectional columns."""
    if not is_invalid.any():
        return table
    features = table.drop(columns=METADATA_COLUMNS, errors="ignore")
    masked_features = features.mask(pd.Series(is_invalid, table.index), axis=0)
    return pd.concat([masked_features, table.filter(METADATA_COLUMNS)], axis=1)


def map_stock_ids(periods: pd.DataFrame, stock_ids: Mapping[int, int]) -> pd.DataFrame:
    """Replace each stock_id in a timeline's rows by its value in `stock_ids`, unless that mapping is empty."""
    return periods.assign(stock_id=periods.stock_id.map(stock_ids)) if stock_ids else periods


def derive_periods(table: pd.DataFrame, feed_statistics: pd.DataFrame, bucket_seconds: int) -> pd.DataFrame:
    """Derive a timeline's rows from input windows that last `bucket_seconds`: one period per window.

    Windows with a constant price, no start time or an outlying volatility are left out.
    """
    sums = feed_statistics.filter(["moves", "distance", "change", "mid_moves"])
    sums = sums.assign(variance=table.past_rv**2, ticks=feed_statistics.get("ticks", 1), seconds=bucket_seconds)
    sums = sums.assign(**{name: table[column] for name, column in SUM_COLUMNS.items() if column in table})
    sums = sums.assign(**{name: table[column] * sums.ticks for name, column in MEAN_COLUMNS.items() if column in table})

    periods = sums.assign(until=compute_origin_seconds(table, bucket_seconds)).reset_index("stock_id")
    is_usable = (periods.variance > MAX_ROUNDING_RETURN**2) & periods.until.notna()
    periods = periods[is_usable].sort_values(["stock_id", "until"], ignore_index=True)

    by_stock = periods.groupby("stock_id")
    median_variance = by_stock.variance.rolling(ROLLING_MEDIAN_WINDOW_COUNT, min_periods=1).median().to_numpy()
    is_inlier = periods.variance <= MAX_VOLATILITY_RATIO**2 * median_variance
    # Windows may overlap, so each contributes only the fraction that its predecessor does not cover.
    new_fraction = (by_stock.until.diff() / bucket_seconds).fillna(1).clip(upper=1)
    periods[sums.columns] = periods[sums.columns].mul(new_fraction, axis=0).astype(np.float32)
    return periods[is_inlier].astype({"until": "int64"})
