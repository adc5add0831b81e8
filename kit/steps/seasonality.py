"""Time-of-day seasonality of a stock's variance, estimated from earlier days.

A slot is one of the equal intervals, of ``timeline.slot_seconds`` each, into which a day is divided.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from kit.data.timeline import SATURDAY_DAY_INDEX, SECONDS_PER_DAY, Timeline

HALF_LIFE_DAYS = 180
MAX_VARIANCE_RATIO = 30  # limits the influence of one day
PRIOR_DAY_COUNT = 1  # pseudo-observations with a ratio of 1, which shrink an estimate from few days
DAY_GROUPS = ("all", "like", "weekday")
STATISTICS = ("typical", "mean")


class _VarianceRatio(NamedTuple):
    """The two intervals whose variances per second are divided, as (start, stop) in seconds after the time of day."""

    numerator: tuple[int, int]
    denominator: tuple[int, int]


def compute_seasonality(table: pd.DataFrame, timeline: Timeline, ratio_names: Sequence[str]) -> pd.DataFrame:
    """Compute log volatility ratios at each row's time of day, as exponentially weighted means over earlier days.

    Parameters
    ----------
    table : pandas.DataFrame
        Rows with the column ``start``. A row's time of day is that of its forecast origin, rounded down to a slot.
    timeline : Timeline
        The stocks' realized measures.
    ratio_names : sequence of str
        Any of ``next_to_day``, ``next_to_week``, ``next_to_now``, ``around_to_day`` and ``now_to_week``. The numerator
        is the ``next`` horizon, the previous one (``now``), or three horizons ``around`` the next. The denominator is
        the previous ``day``, ``week`` or three horizons (``now``).

    Returns
    -------
    pandas.DataFrame
        The columns ``{ratio}_{days}_{statistic}``, which are 0 without history. The days are ``all``, those of the same
        kind (``like``: working days or weekends), or the same ``weekday``. For variance ratios ``r``, ``typical`` is
        ``mean(log(r)) / 2``, and ``mean`` is ``log(mean(r)) / 2``, which gives rare jumps more weight.
    """
    ratios = _define_ratios(timeline, ratio_names)
    offsets = {offset for ratio in ratios.values() for interval in ratio for offset in interval}
    values = np.zeros((len(table), len(ratios), len(DAY_GROUPS), len(STATISTICS)), np.float32)
    for stock in timeline.iterate_cumulative_sums(table, ["seconds", "variance"]):
        row_days, origin_seconds_of_day = np.divmod(stock.origins.astype(int), SECONDS_PER_DAY)
        slot_start_seconds, row_slots = np.unique(
            origin_seconds_of_day // timeline.slot_seconds * timeline.slot_seconds, return_inverse=True
        )
        first_day = min(int(stock.end_times[0]) // SECONDS_PER_DAY, row_days.min())
        days = np.arange(first_day, row_days.max() + 1)
        timestamps = days[:, None] * SECONDS_PER_DAY + slot_start_seconds
        cumulative_sums = {offset: stock.sums[:, stock.count_periods_until(timestamps + offset)] for offset in offsets}
        for ratio_index, ratio in enumerate(ratios.values()):
            numerator = _compute_variance_rate(cumulative_sums, *ratio.numerator)
            denominator = _compute_variance_rate(cumulative_sums, *ratio.denominator)
            averages = _average_earlier_days(numerator / denominator, days)
            values[stock.row_indices, ratio_index] = averages[..., row_days - first_day, row_slots].transpose(2, 0, 1)
    names = pd.MultiIndex.from_product([ratios, DAY_GROUPS, STATISTICS]).map("_".join)
    return pd.DataFrame(values.reshape(len(table), -1), table.index, names)


def _define_ratios(timeline: Timeline, names: Sequence[str]) -> dict[str, _VarianceRatio]:
    horizon_slot_count = math.ceil(timeline.horizon / timeline.slot_seconds)
    horizon = horizon_slot_count * timeline.slot_seconds
    previous_day = (-SECONDS_PER_DAY, 0)
    previous_week = (-7 * SECONDS_PER_DAY, 0)
    ratios = {
        "next_to_day": _VarianceRatio((0, horizon), previous_day),
        "next_to_week": _VarianceRatio((0, horizon), previous_week),
        "next_to_now": _VarianceRatio((0, horizon), (-3 * horizon, 0)),
        "around_to_day": _VarianceRatio((-horizon, min(2 * horizon, SECONDS_PER_DAY)), previous_day),
        "now_to_week": _VarianceRatio((-horizon, 0), previous_week),
    }
    return {name: ratios[name] for name in names}


def _compute_variance_rate(cumulative_sums: dict[int, np.ndarray], start: int, stop: int) -> np.ndarray:
    """Compute the variance per second of trading between two offsets, as a day x slot matrix.

    `cumulative_sums` maps an offset in seconds to an array of shape (2, day_count, slot_count): the trading seconds and
    the variance up to each slot's start plus that offset. The result is NaN where either does not increase.
    """
    trading_seconds, variance = cumulative_sums[stop] - cumulative_sums[start]
    return np.where(variance > 0, variance, np.nan) / np.where(trading_seconds > 0, trading_seconds, np.nan)


def _average_earlier_days(ratios: np.ndarray, days: np.ndarray) -> np.ndarray:
    """Average a day x slot matrix over each day's predecessors. The result is day group x statistic x day x slot."""
    ratios = ratios.clip(1 / MAX_VARIANCE_RATIO**2, MAX_VARIANCE_RATIO)
    # Summed over days, these give the count of observed days, the sum of logs and the sum of excesses over 1.
    terms = np.nan_to_num([~np.isnan(ratios), np.log(ratios), ratios - 1])
    is_weekend = (days - SATURDAY_DAY_INDEX) % 7 < 2
    group_labels = [np.zeros(len(days)), is_weekend, days % 7]  # in the order of DAY_GROUPS
    sums = np.zeros((len(group_labels), *terms.shape))
    for group_sums, labels in zip(sums, group_labels, strict=True):
        for label in np.unique(labels):
            in_group = labels == label  # as a factor, it sets the terms of other days to 0
            group_sums[:, in_group] = _sum_earlier_days(terms * in_group[:, None])[:, in_group]
    day_counts, log_sums, excess_sums = sums.swapaxes(0, 1)
    total_weights = day_counts + PRIOR_DAY_COUNT
    return np.stack([log_sums / total_weights, np.log1p(excess_sums / total_weights)], axis=1) / 2


def _sum_earlier_days(terms: np.ndarray) -> np.ndarray:
    """Compute exponentially weighted sums over the days of a term x day x slot array. Each excludes its own day."""
    from scipy.signal import lfilter  # slow to import, and only data with timestamps needs it

    decay = 0.5 ** (1 / HALF_LIFE_DAYS)
    return lfilter([0, 1], [1, -decay], terms, axis=1)
