"""The leakage check: a user-defined component must give a row the same values when other time_ids are removed."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from kit._runtime.components import get_component_name
from kit.errors import InputError

SAMPLED_TIME_ID_COUNT = 4
# Far above the rounding error of 32-bit sums, and far below the effect of another bucket.
RELATIVE_TOLERANCE = 1e-4


def sample_time_ids(table: pd.DataFrame, count: int = SAMPLED_TIME_ID_COUNT) -> np.ndarray:
    """Return a mask of the rows of about `count` evenly spaced time_ids, and of at most every second one."""
    time_ids = table.index.unique("time_id")
    stride = max(2, len(time_ids) // count)
    return table.index.isin(time_ids[::stride], "time_id")


def check_no_leakage(
    component: Any,
    compute: Callable[[pd.DataFrame], Any],
    table: pd.DataFrame,
    full_result: Any,
    subset_mask: np.ndarray,
    hint: str,
) -> None:
    """Raise `InputError` if a component's values on a subset of rows depend on the other rows.

    Parameters
    ----------
    component : object
        The step or model, which the error names.
    compute : callable
        Runs the component on a table, and returns an array or a DataFrame with a row for each of its rows.
    table : pandas.DataFrame
        The full input.
    full_result : array or pandas.DataFrame
        ``compute(table)``.
    subset_mask : numpy.ndarray of bool
        The rows on which `compute` runs again.
    hint : str
        The error's advice on how to remove the leakage.
    """
    expected = pd.DataFrame(full_result[subset_mask])
    actual = pd.DataFrame(compute(table[subset_mask]))
    if not all(name in actual and _are_close(expected[name], actual[name]) for name in expected):
        name = get_component_name(component)
        raise InputError(f"'{name}' gives a bucket other values when other time_ids are removed. {hint}")


def _are_close(expected: pd.Series, actual: pd.Series) -> bool:
    if isinstance(expected.dtype, pd.CategoricalDtype):
        return expected.astype(str).fillna("").tolist() == actual.astype(str).fillna("").tolist()
    expected_values = expected.to_numpy(float)
    finite_values = expected_values[np.isfinite(expected_values)]
    magnitude = np.median(abs(finite_values)) if len(finite_values) else 0
    absolute_tolerance = RELATIVE_TOLERANCE * magnitude
    return np.allclose(expected_values, actual.to_numpy(float), RELATIVE_TOLERANCE, absolute_tolerance, equal_nan=True)
