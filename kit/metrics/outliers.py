"""Limits the influence of a single training row on a fit. Validation rows are never changed or dropped."""

import numpy as np
import pandas as pd

from kit.metrics.losses import Loss

TAIL_FRACTION = 0.01
MIN_TAIL_ROW_COUNT = 3  # so that an outlier never sets its own threshold
OUTLIER_LOG_MARGIN = np.log(20)  # beyond the start of the tail. None of 260,000 real buckets exceeds it
# The cap is this multiple of the third largest value. A lower one costs accuracy on heavy-tailed targets.
CAP_MULTIPLIER = 2


def find_inliers(target: pd.Series, past_rv: pd.Series) -> np.ndarray:
    """Return a mask of the rows whose target is no outlier.

    Three ratios are tested: the target to its stock's median, the inverse of that, and `past_rv` to the target. An
    outlier has a ratio of more than 20 times the 99th percentile of that ratio.

    Parameters
    ----------
    target, past_rv : pandas.Series
        The realized volatility of each horizon and of its input window, indexed by (stock_id, time_id).
    """
    log_target = np.log(target)
    above_median = (log_target - log_target.groupby("stock_id").transform("median")).to_numpy()
    below_past_rv = (np.log(past_rv.where(past_rv > 0)) - log_target).to_numpy()
    is_outlier = np.zeros(len(target), bool)
    for log_ratios in (above_median, -above_median, below_past_rv):
        is_outlier |= log_ratios > _find_tail_start(log_ratios, TAIL_FRACTION) + OUTLIER_LOG_MARGIN
    return ~is_outlier


def cap_extremes(values: np.ndarray) -> np.ndarray:
    """Cap sample weights or variances at twice the third largest."""
    return np.minimum(values, CAP_MULTIPLIER * _find_tail_start(values, tail_fraction=0))


def fit_constant(ratios: np.ndarray, loss: Loss) -> float:
    """Return the constant forecast of `ratios` that minimizes `loss`, after capping extreme weights or variances."""
    if loss.power == 2:
        return float(np.sqrt(np.mean(cap_extremes(ratios**2))))
    return float(np.average(ratios, weights=cap_extremes(loss.weights(ratios))))


def _find_tail_start(values: np.ndarray, tail_fraction: float) -> float:
    """Return the smallest value of the upper tail, ignoring NaN, or infinity if there are too few values."""
    sorted_values = np.sort(values[~np.isnan(values)])
    tail_count = max(MIN_TAIL_ROW_COUNT, round(tail_fraction * len(sorted_values)))
    return sorted_values[-tail_count] if len(sorted_values) > 2 * tail_count else np.inf
