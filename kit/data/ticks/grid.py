"""The start times of the buckets. All times are whole seconds since 1970, in the exchange's local time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np
import pandas as pd

from kit.data.tabular import sql
from kit.data.tabular.timestamps import NANOSECONDS_PER_SECOND, DateOrder, find_timestamp_formats
from kit.data.ticks.sessions import (
    ALL_DAY,
    MINUTES_PER_DAY,
    Session,
    count_trading_seconds,
    find_active_periods,
    infer_sessions,
    parse_sessions,
)
from kit.data.timeline import SECONDS_PER_DAY, infer_days_per_year
from kit.errors import InputError

NO_TEST_START = 2**62  # later than any tick
MAX_WINDOW_TO_STRIDE_RATIO = 1500  # allows a window of one day with a stride of one minute
MAX_EDGE_TOLERANCE_SECONDS = 60
MIN_ASSUMED_TRADING_SECONDS = 23_400  # 6.5 hours, for data of one day, which may cover only part of the session
MAX_UNFINISHED_SESSION_GAP_SECONDS = 120  # see _find_unfinished_session


@dataclass(frozen=True)
class BucketSettings:
    """The validated options that define the buckets.

    Attributes
    ----------
    window, horizon, stride : int
        The seconds of the input window, of the target window, and between bucket starts.
    sessions : tuple of Session
        The trading hours. If empty, they are inferred from the ticks.
    test_from : int or None
        The earliest start of a test bucket, or None for no test split.
    """

    window: int
    horizon: int
    stride: int
    sessions: tuple[Session, ...]
    test_from: int | None

    @property
    def window_plus_horizon(self) -> int:
        """The length of the input and target windows together, in seconds."""
        return self.window + self.horizon


@dataclass(frozen=True)
class Grid:
    """All buckets that fit in a session, whether or not a stock has ticks in them.

    Attributes
    ----------
    settings : BucketSettings
        The options that define the buckets.
    starts : numpy.ndarray of int
        The sorted start times, in seconds since 1970. A bucket's time_id is its index here.
    last_tick_second : int
        The time of the last tick of any stock.
    sessions : tuple of Session
        The trading hours, as specified or inferred.
    seconds_per_year : int
        The trading time in a year, by which volatility is annualized.
    """

    settings: BucketSettings
    starts: np.ndarray
    last_tick_second: int
    sessions: tuple[Session, ...]
    seconds_per_year: int

    @property
    def test_start(self) -> int:
        """The start of the first test bucket, or `NO_TEST_START` if there is none."""
        if self.settings.test_from is None:
            return NO_TEST_START
        return int(self.starts[self.starts >= self.settings.test_from].min(initial=NO_TEST_START))


def parse_bucket_settings(
    window: int,
    horizon: int,
    stride: int | None,
    sessions: Sequence[str] | None,
    test_from: str | None,
    date_order: DateOrder | None,
) -> BucketSettings:
    """Validate and parse these arguments of `import_ticks`."""
    _validate_duration("window", window, min_seconds=1)
    _validate_duration("horizon", horizon, min_seconds=2)  # a return needs prices at two seconds
    _validate_duration("stride", stride, min_seconds=1)
    if date_order not in (None, "dmy", "mdy", "ymd"):
        raise InputError(f"date_order is {date_order!r}. Give dmy, mdy or ymd.")
    settings = BucketSettings(
        window=int(window),
        horizon=int(horizon),
        stride=int(stride or max(window, horizon)),
        sessions=parse_sessions(sessions or ()),
        test_from=None if test_from is None else _parse_test_from(str(test_from), date_order),
    )
    if settings.sessions and all(end - start < settings.window_plus_horizon for start, end in settings.sessions):
        raise InputError(
            f"No session is as long as window + horizon ({settings.window_plus_horizon} s). Shorten window or horizon."
        )
    if settings.window > MAX_WINDOW_TO_STRIDE_RATIO * settings.stride:
        min_stride = math.ceil(settings.window / MAX_WINDOW_TO_STRIDE_RATIO)
        raise InputError(
            f"With window={settings.window} and stride={settings.stride}, each second would be written "
            f"{settings.window // settings.stride:,} times, and the limit is {MAX_WINDOW_TO_STRIDE_RATIO:,}. "
            f"Give a --stride of {min_stride} or more."
        )
    return settings


def build_grid(settings: BucketSettings, minutes: pd.DataFrame) -> Grid:
    """Build the grid for the period that `minutes`, the result of `PriceSeries.summarize_minutes`, covers."""
    sessions = settings.sessions or infer_sessions(minutes)
    tick_seconds = minutes.last_second.to_numpy()
    if sessions == ALL_DAY and not settings.sessions:
        start_ranges = _list_continuous_starts(settings, minutes)
    else:
        start_ranges = _list_session_starts(settings, sessions, tick_seconds)
    start_seconds = np.unique(np.concatenate(start_ranges)) if start_ranges else np.arange(0)
    seconds_per_year = _infer_seconds_per_year(sessions, tick_seconds)
    return Grid(settings, start_seconds, int(tick_seconds[-1]), sessions, seconds_per_year)


def compute_edge_tolerance(window_seconds: int) -> int:
    """Compute how many seconds at the edge of a window may lack ticks. Few feeds have a tick in every second."""
    return min(MAX_EDGE_TOLERANCE_SECONDS, window_seconds // 5)


def _list_continuous_starts(settings: BucketSettings, minutes: pd.DataFrame) -> list[np.ndarray]:
    """For a market that never closes, list the multiples of the stride whose input window overlaps active trading."""
    first_seconds, last_seconds = find_active_periods(minutes)
    earliest_starts = first_seconds - settings.window + 1
    first_multiples = (earliest_starts + settings.stride - 1) // settings.stride  # rounds up
    last_multiples = last_seconds // settings.stride
    return [
        np.arange(first, last + 1) * settings.stride
        for first, last in zip(first_multiples, last_multiples, strict=True)
    ]


def _list_session_starts(
    settings: BucketSettings, sessions: Sequence[Session], tick_seconds: np.ndarray
) -> list[np.ndarray]:
    """List the starts for each session that has ticks, from its open until a bucket no longer fits."""
    opens, closes = _find_traded_sessions(sessions, tick_seconds)
    if not settings.sessions:
        closes += compute_edge_tolerance(settings.horizon)
        # The newest bucket has no outcome yet, so only its input window has to fit.
        closes[_find_unfinished_session(opens, closes, tick_seconds)] += settings.horizon
    return [
        np.arange(open_second, close_second - settings.window_plus_horizon + 1, settings.stride)
        for open_second, close_second in zip(opens, closes, strict=True)
    ]


def _find_traded_sessions(sessions: Sequence[Session], tick_seconds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Repeat `sessions` on each day, and return the open and close times of those that contain a tick."""
    days = np.unique(tick_seconds // SECONDS_PER_DAY)
    # A session that crosses midnight may have opened on the previous day.
    midnights = np.union1d(days, days - 1)[:, np.newaxis] * SECONDS_PER_DAY
    open_offsets, close_offsets = np.array(sessions).T
    opens = (midnights + open_offsets).ravel()
    closes = (midnights + close_offsets).ravel()
    # tick_seconds has only the last tick of each minute, which may follow a close within that minute.
    has_ticks = np.searchsorted(tick_seconds, opens) < np.searchsorted(tick_seconds, closes + 60)
    return opens[has_ticks], closes[has_ticks]


def _find_unfinished_session(opens: np.ndarray, closes: np.ndarray, tick_seconds: np.ndarray) -> np.ndarray:
    """Mark the session whose inferred close may only be the end of the data, because no earlier day confirms it."""
    last_tick = tick_seconds[-1]
    earlier_day_ticks = tick_seconds[tick_seconds < last_tick - SECONDS_PER_DAY // 2]
    is_close_confirmed = np.any(earlier_day_ticks // 60 % MINUTES_PER_DAY == last_tick // 60 % MINUTES_PER_DAY)
    contains_last_tick = (opens <= last_tick) & (last_tick < closes)
    return contains_last_tick & (closes - last_tick <= MAX_UNFINISHED_SESSION_GAP_SECONDS) & ~is_close_confirmed


def _infer_seconds_per_year(sessions: Sequence[Session], tick_seconds: np.ndarray) -> int:
    seconds_per_day = count_trading_seconds(sessions)
    if np.ptp(tick_seconds) <= SECONDS_PER_DAY:
        seconds_per_day = max(seconds_per_day, MIN_ASSUMED_TRADING_SECONDS)
    return infer_days_per_year(tick_seconds) * seconds_per_day


def _validate_duration(name: str, seconds: int | None, min_seconds: int) -> None:
    if seconds is None:
        return
    if not isinstance(seconds, Integral) or not min_seconds <= int(seconds) <= SECONDS_PER_DAY:
        raise InputError(f"{name} is {seconds!r}. Give whole seconds from {min_seconds} to {SECONDS_PER_DAY}.")


def _parse_test_from(text: str, date_order: DateOrder | None) -> int:
    literal = sql.quote_literal(text)
    with sql.open_database() as database:
        formats = find_timestamp_formats(database, text, date_order)
        timestamps = {
            database.fetch_value(f"SELECT {timestamp_format.build_parse_sql(literal)}") for timestamp_format in formats
        }
    if len(timestamps) != 1:
        problem = "has an ambiguous date order" if timestamps else "is not a date"
        raise InputError(f"test_from '{text}' {problem}. Write it as 2024-01-31 or 2024-01-31 09:30.")
    if formats[0].is_utc:
        raise InputError(f"test_from '{text}' has a time zone. Give the exchange's local time, without a zone.")
    return timestamps.pop() // NANOSECONDS_PER_SECOND
