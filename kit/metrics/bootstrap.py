"""Block-bootstrap confidence intervals for the difference between two forecasts' losses."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

RESAMPLE_COUNT = 2000
# Numbers of contiguous time blocks. With fewer than 20, a percentile interval is too narrow.
TIME_BLOCK_COUNTS = (20, 60)
MAX_BLOCK_COUNT = 4000  # more blocks only take longer


class LossDifference(NamedTuple):
    """A loss differential with its 95% confidence interval. Negative is better."""

    difference: float
    low: float
    high: float

    @property
    def verdict(self) -> str:
        """One of "better", "worse" and, if the interval contains 0, "no clear difference"."""
        if self.high < 0:
            return "better"
        return "worse" if self.low > 0 else "no clear difference"


def compute_difference_interval(
    errors_before: pd.Series,
    errors_after: pd.Series,
    score: Callable[[np.ndarray], np.ndarray],
    start_times: pd.Series | None = None,
) -> tuple[float, float]:
    """Compute a 95% percentile interval of ``score(mean(errors_after)) - score(mean(errors_before))``.

    Errors at one time_id are correlated, so whole time_ids are resampled. Errors that are close in time are correlated
    too. Given `start_times`, 20 and 60 contiguous blocks are also resampled, and the widest interval is returned.

    Parameters
    ----------
    errors_before, errors_after : pandas.Series
        Each row's term of the loss, indexed by (stock_id, time_id).
    score : callable
        Converts mean errors to scores, such as `numpy.sqrt` for RMSPE.
    start_times : pandas.Series, optional
        Start times, with the index level ``time_id``.
    """
    rows = pd.DataFrame({"before": errors_before, "after": errors_after, "row_count": 1.0})
    sums = rows.groupby("time_id").sum()
    block_counts = {min(len(sums), MAX_BLOCK_COUNT)}
    if start_times is not None:
        time_id_start_times = start_times.groupby("time_id").first()[sums.index]
        sums = sums.iloc[np.argsort(time_id_start_times.to_numpy())]
        block_counts |= {min(len(sums), count) for count in TIME_BLOCK_COUNTS}
    intervals = [_resample_blocks(sums.to_numpy(), count, score) for count in sorted(block_counts)]
    return max(intervals, key=lambda interval: interval[1] - interval[0])


def _resample_blocks(
    sums: np.ndarray, block_count: int, score: Callable[[np.ndarray], np.ndarray]
) -> tuple[float, float]:
    """Bootstrap contiguous blocks of `sums`, shape (time_ids, 3): the errors before, those after and the row count."""
    block_sums = np.array([block.sum(axis=0) for block in np.array_split(sums, block_count)])
    rng = np.random.default_rng(0)
    resamples = [block_sums[rng.integers(block_count, size=block_count)].sum(axis=0) for _ in range(RESAMPLE_COUNT)]
    before, after, row_count = np.transpose(resamples)
    low, high = np.percentile(score(after / row_count) - score(before / row_count), [2.5, 97.5])
    return float(low), float(high)
