"""Trading hours, parsed from the user's text or inferred from the ticks. One set of sessions applies to all days."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from kit.data.timeline import SECONDS_PER_DAY
from kit.errors import InputError

# The open and the close, in seconds since midnight. A close on the next day exceeds SECONDS_PER_DAY.
Session = tuple[int, int]

MINUTES_PER_DAY = 1440
ALL_DAY = ((0, SECONDS_PER_DAY),)
# A gap between ticks is a trading break if it is this many times the upper quartile of the gaps, within these limits.
BREAK_GAP_RATIO = 10
MIN_BREAK_SECONDS = 300
MAX_BREAK_THRESHOLD_SECONDS = 3 * 3600
# The fraction of days on which a minute must be traded. It is low so that both UTC offsets of a year are covered.
MIN_TRADED_DAY_FRACTION = 0.25
# A session's edge with less than this fraction of the median tick rate is pre-market or after-hours trading.
MIN_TICK_RATE_FRACTION = 0.15
TICK_RATE_SMOOTHING_MINUTES = 5
# A period with less than this fraction of the main session's ticks is not a session.
MIN_SESSION_TICK_FRACTION = 0.02
# In a market that is open at least this long, periods with a low tick rate are regular hours.
CONTINUOUS_MARKET_MINUTES = 20 * 60

TIME_OF_DAY_REGEX = r"([01]?\d|2[0-3]|24(?=:00)):([0-5]\d)(?::([0-5]\d))?"
SESSION_PATTERN = re.compile(rf"{TIME_OF_DAY_REGEX}\s*[-–]\s*{TIME_OF_DAY_REGEX}")


def parse_sessions(texts: Sequence[str]) -> tuple[Session, ...]:
    """Parse texts such as "09:30-11:30", or one comma-separated string of them, to sorted sessions."""
    session_texts = texts.split(",") if isinstance(texts, str) else texts
    sessions = sorted(_parse_session(text) for text in session_texts)
    next_day_sessions = [(start + SECONDS_PER_DAY, end + SECONDS_PER_DAY) for start, end in sessions]
    if any(end > next_start for (_, end), (next_start, _) in pairwise(sessions + next_day_sessions)):
        raise InputError(f"The sessions {texts} overlap. Give each part of the day once.")
    return tuple(sessions)


def format_session(session: Session) -> str:
    """Format a session as text that `parse_sessions` accepts."""
    start, end = session
    if end != SECONDS_PER_DAY:  # a close at midnight is written as 24:00
        end %= SECONDS_PER_DAY
    return f"{_format_time_of_day(start)}-{_format_time_of_day(end)}"


def count_trading_seconds(sessions: Sequence[Session]) -> int:
    """Return the total length of one day's `sessions`."""
    return sum(end - start for start, end in sessions)


def find_active_periods(minutes: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Return the first and the last second of each period without a trading break.

    `minutes` is the result of `PriceSeries.summarize_minutes`.
    """
    first_seconds, last_seconds = minutes.first_second.to_numpy(), minutes.last_second.to_numpy()
    gaps = first_seconds[1:] - last_seconds[:-1]
    threshold = MIN_BREAK_SECONDS
    if len(gaps) > 3:  # enough for a quartile
        threshold = np.clip(BREAK_GAP_RATIO * np.quantile(gaps, 0.75), MIN_BREAK_SECONDS, MAX_BREAK_THRESHOLD_SECONDS)
    is_break = gaps >= threshold
    return first_seconds[np.append(True, is_break)], last_seconds[np.append(is_break, True)]


def infer_sessions(minutes: pd.DataFrame) -> tuple[Session, ...]:
    """Infer the regular trading hours from `minutes`, the result of `PriceSeries.summarize_minutes`.

    They are the minutes of the day that are traded on at least a quarter of the days, without the pre-market and
    after-hours trading at their edges.
    """
    active_periods = zip(*find_active_periods(minutes), strict=True)
    active_minutes = np.concatenate([np.arange(first // 60, last // 60 + 1) for first, last in active_periods])
    day_counts = np.bincount(active_minutes % MINUTES_PER_DAY, minlength=MINUTES_PER_DAY)
    is_open = day_counts >= MIN_TRADED_DAY_FRACTION * day_counts.max()
    if is_open.all():
        return ALL_DAY

    runs = _find_open_runs(is_open)
    has_minute_resolution = (minutes.last_second - minutes.first_second).max() <= 60  # false for longer bars
    if is_open.sum() < CONTINUOUS_MARKET_MINUTES and has_minute_resolution:
        tick_counts = np.bincount(minutes.last_second // 60 % MINUTES_PER_DAY, minutes.tick_count, MINUTES_PER_DAY)
        runs = _remove_extended_hours(runs, tick_rates=tick_counts / np.maximum(day_counts, 1))
    return tuple(sorted((60 * int(run[0]), 60 * int(run[0] + len(run))) for run in runs))


def _find_open_runs(is_open: np.ndarray) -> list[np.ndarray]:
    """Group the open minutes of the day into runs of consecutive minutes, which may cross midnight."""
    first_closed_minute = np.argmin(is_open)
    minutes_of_day = (first_closed_minute + np.arange(MINUTES_PER_DAY)) % MINUTES_PER_DAY
    boundaries = np.flatnonzero(np.diff(is_open[minutes_of_day])) + 1
    return [run for run in np.split(minutes_of_day, boundaries) if is_open[run[0]]]


def _remove_extended_hours(runs: list[np.ndarray], tick_rates: np.ndarray) -> list[np.ndarray]:
    """Trim the edges of `runs` where `tick_rates`, by minute of the day, are low. Drop runs with few ticks."""
    sorted_rates = np.sort(tick_rates[np.concatenate(runs)])
    tick_weighted_median = sorted_rates[np.searchsorted(sorted_rates.cumsum(), sorted_rates.sum() / 2)]
    min_rate = MIN_TICK_RATE_FRACTION * tick_weighted_median

    trimmed_runs = []
    for run in runs:
        from_open = _trim_leading_minutes(run, tick_rates, min_rate)
        from_close = _trim_leading_minutes(from_open[::-1], tick_rates, min_rate)
        if len(from_close):
            trimmed_runs.append(from_close[::-1])
    runs = trimmed_runs or runs

    min_tick_count = MIN_SESSION_TICK_FRACTION * max(tick_rates[run].sum() for run in runs)
    return [run for run in runs if tick_rates[run].sum() >= min_tick_count]


def _trim_leading_minutes(run: np.ndarray, tick_rates: np.ndarray, min_rate: float) -> np.ndarray:
    """Drop the minutes before the tick rate reaches `min_rate`. The rolling median ignores a short burst."""
    rates = tick_rates[run]
    forward_medians = pd.Series(rates[::-1]).rolling(TICK_RATE_SMOOTHING_MINUTES, 1).median().to_numpy()[::-1]
    active_indices = np.flatnonzero((rates >= min_rate) & (forward_medians >= min_rate))
    return run[active_indices[0] :] if len(active_indices) else run[:0]


def _parse_session(text: str) -> Session:
    match = SESSION_PATTERN.fullmatch(text.strip())
    if not match:
        raise InputError(f"'{text}' is not a session. Write it as 09:30-11:30.")
    hours_minutes_seconds = np.array(match.groups("0"), dtype=int).reshape(2, 3)
    start, end = (hours_minutes_seconds @ [3600, 60, 1]).tolist()
    length = (end - start) % SECONDS_PER_DAY or SECONDS_PER_DAY  # equal times mean a session of 24 hours
    start %= SECONDS_PER_DAY
    return start, start + length


def _format_time_of_day(seconds: int) -> str:
    hours_and_minutes = f"{seconds // 3600:02}:{seconds // 60 % 60:02}"
    return f"{hours_and_minutes}:{seconds % 60:02}" if seconds % 60 else hours_and_minutes
