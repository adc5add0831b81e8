"""Each stock's history of realized measures, and their sums up to a bucket's forecast origin.

A realized measure is a sum over a short period, such as of squared returns or of volume. The forecast origin is the
time at which a bucket's input window ends. Times are seconds since 1970 in the exchange's local time.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

SECONDS_PER_DAY = 86_400
MINUTES_PER_DAY = 1440
TRADING_DAYS_PER_YEAR = 252
CALENDAR_DAYS_PER_YEAR = 365
SATURDAY_DAY_INDEX = 2  # as days since 1970 modulo 7, since 1970 began on a Thursday
SLOT_LENGTHS_SECONDS = (3600, 1800, 900, 600, 300, 120, 60)
# A span of trading time extends back across nights and weekends, but not across months without ticks: its
# calendar length is at most MAX_CLOSURE_SECONDS + MAX_CALENDAR_TO_TRADING_RATIO * span.
MAX_CLOSURE_SECONDS = 5 * SECONDS_PER_DAY
MAX_CALENDAR_TO_TRADING_RATIO = 30


class CumulativeSums(NamedTuple):
    """One stock's cumulative realized measures, and the rows of a table that query them.

    Attributes
    ----------
    row_indices : numpy.ndarray
        The indices of the stock's rows in the table.
    origins : numpy.ndarray
        The forecast origin of each of those rows.
    end_times : numpy.ndarray
        The end time of each period.
    sums : numpy.ndarray of shape (measure_count, period_count + 1)
        Column ``k`` is each measure's sum over the first ``k`` periods.
    """

    row_indices: np.ndarray
    origins: np.ndarray
    end_times: np.ndarray
    sums: np.ndarray

    def count_periods_until(self, times: np.ndarray) -> np.ndarray:
        """Count the periods that end at or before each time. The counts are column indices of `sums`."""
        return np.searchsorted(self.end_times, times, "right")


@dataclass(frozen=True, repr=False, eq=False)
class Timeline:
    """Every stock's realized measures, summed over short periods.

    Attributes
    ----------
    rows : pandas.DataFrame
        One row per period, sorted by ``stock_id`` and ``until``, the period's end time. docs/formats.md lists the
        measures, of which ``seconds`` is the trading time.
    window, horizon : int
        The lengths of a bucket's input window and target window, in seconds.
    day : int
        The trading seconds per day.
    """

    rows: pd.DataFrame = field(default_factory=lambda: pd.DataFrame({"stock_id": [], "until": []}, dtype="int64"))
    window: int = 600
    horizon: int = 600
    day: int = SECONDS_PER_DAY

    @property
    def full_resolution_seconds(self) -> int:
        """The length of the most recent trading time that `compress` leaves unmerged."""
        return max(20 * self.day, 256 * self.horizon, 8 * self.window)

    @property
    def slot_seconds(self) -> int:
        """The length in seconds of a time-of-day bin for seasonality: up to half the horizon, from 60 to 3,600."""
        lengths = [length for length in SLOT_LENGTHS_SECONDS if 2 * length <= self.horizon]
        return max(lengths, default=min(SLOT_LENGTHS_SECONDS))

    def extend(self, new_rows: pd.DataFrame) -> "Timeline":
        """Return a timeline with each stock's later periods appended.

        Periods before a stock's last are ignored. If both tables have that last period, the row with more ticks is
        kept, and the existing one in a tie.
        """
        if new_rows.empty:
            return self
        if self.rows.empty:
            return replace(self, rows=new_rows.sort_values("stock_id", kind="stable"))
        last_end_times = new_rows.stock_id.map(self.rows.groupby("stock_id").until.max())
        is_outdated = new_rows.until < last_end_times  # False for a new stock, whose last end time is NaN
        rows = pd.concat([self.rows, new_rows[~is_outdated]], ignore_index=True)
        rows = rows.take(np.argsort(rows.stock_id.to_numpy(), kind="stable"))

        first_of_pair = np.flatnonzero((np.diff(rows.until) == 0) & (np.diff(rows.stock_id) == 0))
        second_of_pair = first_of_pair + 1
        tick_counts = rows.ticks.to_numpy()
        dropped = np.where(tick_counts[first_of_pair] < tick_counts[second_of_pair], first_of_pair, second_of_pair)
        return replace(self, rows=rows.drop(rows.index[dropped]))

    def compress(self) -> "Timeline":
        """Return a timeline in which periods older than `full_resolution_seconds` are merged into one row per slot.

        A slot is an interval of `slot_seconds`. Only the time-of-day seasonality reads that far back, so the built-in
        features of later buckets do not change.
        """
        if self.rows.empty:
            return self
        rows = self.rows.reset_index(drop=True)
        slot_ends = rows.until + (-rows.until) % self.slot_seconds  # rounds up to a multiple of slot_seconds
        seconds_newest_first = rows.seconds.astype(float).groupby([rows.stock_id, slot_ends]).sum()[::-1]
        seconds_after_slot = seconds_newest_first.groupby("stock_id").cumsum() - seconds_newest_first
        is_old = seconds_after_slot.reindex([rows.stock_id, slot_ends]).to_numpy() > self.full_resolution_seconds
        merged = rows.assign(until=slot_ends.where(is_old, rows.until)).groupby(["stock_id", "until"]).sum()
        return replace(self, rows=merged.reset_index())

    def recent(
        self, table: pd.DataFrame, spans: Mapping[str, float], names: Sequence[str], back: int = 0
    ) -> dict[str, pd.DataFrame]:
        """Sum realized measures over spans of trading time that end at each row's forecast origin.

        Only whole periods count, so a sum can cover more than its span, or less if the history is short.

        Parameters
        ----------
        table : pandas.DataFrame
            Buckets, with the index level ``stock_id`` and the column ``start``.
        spans : mapping of str to float
            The length of each span in trading seconds, by its label.
        names : sequence of str
            The measures to sum, such as "variance".
        back : int, default 0
            The number of seconds before the forecast origin at which the spans end.

        Returns
        -------
        dict of str to pandas.DataFrame
            For each name, and for "seconds" (the trading time covered), the sums with the index of `table` and one
            column per span. They are 0 for a row without history.
        """
        span_lengths = np.array(list(spans.values()))
        names = ["seconds", *names]
        sums = np.zeros((len(names), len(table), len(spans)))
        for stock in self.iterate_cumulative_sums(table, names):
            trading_seconds = stock.sums[0]
            stop = stock.count_periods_until(stock.origins - back)[:, None]
            start = np.searchsorted(trading_seconds, trading_seconds[stop] - span_lengths, "right") - 1
            earliest_times = stock.origins[:, None] - MAX_CLOSURE_SECONDS - MAX_CALENDAR_TO_TRADING_RATIO * span_lengths
            start = np.minimum(np.maximum(start, stock.count_periods_until(earliest_times)), stop)
            sums[:, stock.row_indices] = stock.sums[:, stop] - stock.sums[:, start]
        return {name: pd.DataFrame(values, table.index, list(spans)) for name, values in zip(names, sums, strict=True)}

    def iterate_cumulative_sums(self, table: pd.DataFrame, names: Sequence[str]) -> Iterator[CumulativeSums]:
        """Yield the cumulative sums of `names` for each stock that has periods, and rows with a start in `table`.

        A measure that the timeline lacks sums to 0.
        """
        origins = compute_origin_seconds(table, self.window)
        stock_ids = self.rows.stock_id.to_numpy()
        end_times = self.rows.until.to_numpy()
        measures = {index: self.rows[name].to_numpy() for index, name in enumerate(names) if name in self.rows}
        for stock_id, stock_row_indices in table.groupby("stock_id").indices.items():
            start, stop = np.searchsorted(stock_ids, np.array([stock_id, stock_id + 1], stock_ids.dtype))
            row_indices = stock_row_indices[~np.isnan(origins[stock_row_indices])]
            if stop <= start or not len(row_indices):
                continue
            sums = np.zeros((len(names), stop - start + 1))
            for index, values in measures.items():
                np.nancumsum(values[start:stop], dtype=float, out=sums[index, 1:])
            yield CumulativeSums(row_indices, origins[row_indices], end_times[start:stop].astype(float), sums)


def compute_origin_seconds(table: pd.DataFrame, bucket_seconds: int) -> np.ndarray:
    """Compute each row's forecast origin, ``start + bucket_seconds``, in seconds since 1970, or NaN without a start."""
    return _convert_to_epoch_seconds(table.start) + bucket_seconds


def infer_seconds_per_day(start_times: pd.Series, duration_seconds: int) -> int:
    """Infer the trading seconds per day, as the time of day that intervals from `start_times` cover, to the minute."""
    start_minutes = np.unique(start_times.dt.hour * 60 + start_times.dt.minute)
    seconds_to_next_start = 60 * np.diff(start_minutes, append=start_minutes[0] + MINUTES_PER_DAY)
    return int(np.minimum(seconds_to_next_start, max(duration_seconds, 60)).sum())


def infer_seconds_per_year(start_times: pd.Series, duration_seconds: int) -> int:
    """Infer the trading seconds per year from intervals of `duration_seconds` that begin at `start_times`."""
    days_per_year = infer_days_per_year(_convert_to_epoch_seconds(start_times))
    return days_per_year * infer_seconds_per_day(start_times, duration_seconds)


def infer_days_per_year(epoch_seconds: np.ndarray) -> int:
    """Infer the trading days per year from times in seconds since 1970: 365 if any is a Saturday afternoon, else 252.

    Saturday mornings do not count, because a Friday session may run past midnight.
    """
    is_saturday = epoch_seconds // SECONDS_PER_DAY % 7 == SATURDAY_DAY_INDEX
    is_afternoon = epoch_seconds % SECONDS_PER_DAY > SECONDS_PER_DAY // 2
    return CALENDAR_DAYS_PER_YEAR if np.any(is_saturday & is_afternoon) else TRADING_DAYS_PER_YEAR


def _convert_to_epoch_seconds(timestamps: pd.Series) -> np.ndarray:
    return (timestamps - pd.Timestamp(0)).dt.total_seconds().to_numpy()
