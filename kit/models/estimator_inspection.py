"""Determines whether a third-party estimator can take missing values and sample weights."""

import inspect
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from kit._runtime.components import is_from_scikit_learn
from kit.steps.scaling import subsample_rows

IMPUTER_TEST_ROW_COUNT = 2000


def accepts_missing_values(estimator: Any, sample: pd.DataFrame, y: np.ndarray) -> bool:
    """Return whether the estimator's scikit-learn tags allow NaN, or it is a pipeline that contains an imputer.

    Parameters
    ----------
    estimator : object
        It is not modified.
    sample, y : pandas.DataFrame, numpy.ndarray
        Encoded training rows and their targets, on which user-defined transformers are tested.
    """
    if not isinstance(estimator, Pipeline):
        return hasattr(estimator, "__sklearn_tags__") and get_tags(estimator).input_tags.allow_nan
    steps = [step for _, step in estimator.steps if step not in (None, "passthrough")]
    if any(_is_imputer(step, sample, y) for step in steps):
        return True
    return all(accepts_missing_values(step, sample, y) for step in steps)


def find_weight_parameter(estimator: Any) -> str | None:
    """Return the keyword under which the estimator's ``fit`` takes sample weights, or None if it takes none."""
    if isinstance(estimator, Pipeline):
        step_name, final_step = estimator.steps[-1]
        keyword = find_weight_parameter(final_step)
        return f"{step_name}__{keyword}" if keyword else None
    parameters = inspect.signature(estimator.fit).parameters
    if "sample_weight" in parameters:
        return "sample_weight"
    if not any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters.values()):
        return None
    # A search or a TransformedTargetRegressor forwards its keyword arguments to the estimator that it wraps.
    wrapped_estimator = getattr(estimator, "estimator", getattr(estimator, "regressor", None))
    return find_weight_parameter(wrapped_estimator) if hasattr(wrapped_estimator, "fit") else "sample_weight"


def _is_imputer(step: Any, sample: pd.DataFrame, y: np.ndarray) -> bool:
    """Recognize scikit-learn's imputers by their base class, since no tag marks them, and others by their behavior."""
    from sklearn.impute._base import _BaseImputer  # slow to import

    if isinstance(step, _BaseImputer):
        return True
    if is_from_scikit_learn(step) or not hasattr(step, "transform"):
        return False
    incomplete = subsample_rows(sample, IMPUTER_TEST_ROW_COUNT).fillna(0)
    incomplete.iloc[len(incomplete) // 2] = np.nan
    y = subsample_rows(y, IMPUTER_TEST_ROW_COUNT)
    # A step receives a DataFrame or an array, depending on the step before it.
    return any(_fills_missing_values(step, x, y) for x in (incomplete, incomplete.to_numpy()))


def _fills_missing_values(transformer: Any, x: pd.DataFrame | np.ndarray, y: np.ndarray) -> bool:
    """Return whether a copy of `transformer` fills each NaN of `x` and keeps the other values. It may add columns."""
    values = np.asarray(x)
    try:
        copy = clone(transformer, safe=False)
        copy.fit(x.copy(), y)
        output = np.asarray(copy.transform(x.copy()), float)[:, : values.shape[1]]
    except Exception:  # user-defined code can reject NaN, or this type of input, with any exception
        return False
    if output.shape != values.shape or np.isnan(output).any():
        return False
    is_observed = ~np.isnan(values)
    return np.allclose(output[is_observed], values[is_observed])
