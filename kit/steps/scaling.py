"""Constants and row sampling for standardizing columns, shared by the baseline forecast and the models."""

from typing import Any

MAX_Z_SCORE = 4.0  # standardized inputs are clipped at this many standard deviations
CONSTANT_TOLERANCE = 1e-6  # a column with a smaller ratio of standard deviation to magnitude varies only by rounding
SAMPLE_ROW_COUNT = 20_000  # enough to estimate a median or a standard deviation


def subsample_rows(rows: Any, max_row_count: int = SAMPLE_ROW_COUNT) -> Any:
    """Return at most `max_row_count` evenly spaced rows of an array or a DataFrame."""
    stride = len(rows) // max_row_count + 1
    return rows[::stride]
