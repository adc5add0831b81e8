"""Calls a step's methods, validates what they return, and turns common mistakes into clear errors."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from kit._runtime.components import get_component_name, is_from_scikit_learn
from kit.errors import InputError, suggest_choice
from kit.features.table import METADATA_COLUMNS
from kit.steps.base import Step
from kit.steps.context import Context


def call_step(step: Step, method: Callable[..., Any], context: Context, table: pd.DataFrame, *target: pd.Series) -> Any:
    """Call a `method` of `step` on a shallow copy of `table`, so that the step's assignments do not alter it.

    Raises
    ------
    InputError
        If the step reads a column that `table` lacks.
    """
    # scikit-learn's transformers treat every column as a numeric input.
    step_table = table.drop(columns=METADATA_COLUMNS, errors="ignore") if is_from_scikit_learn(step) else table
    try:
        return context.call(method, step_table.copy(deep=False), *target)
    except (AttributeError, KeyError) as error:
        column = _get_requested_column(error)
        if not isinstance(column, str) or column in table:
            raise
        raise InputError(
            f"The step {get_component_name(step)} reads '{column}', which is not in its table. "
            f"{suggest_choice(column, table.columns)} List the feature or the step that makes it first. "
            "Steps up to the last with `history` precede fitted ones."
        ) from error


def compute_step_columns(
    step: Step, method: Callable[..., Any], context: Context, table: pd.DataFrame, *target: pd.Series
) -> pd.DataFrame:
    """Call the step's ``transform`` or ``fit_transform``, and return its result as a DataFrame aligned with `table`.

    Raises
    ------
    InputError
        If the result has other rows than `table`, or a column that is neither numeric nor categorical.
    """
    step_name = get_component_name(step)
    result = call_step(step, method, context, table, *target)
    if isinstance(result, pd.Series):
        has_new_name = isinstance(result.name, str) and result.name not in table
        result = result.to_frame(result.name if has_new_name else step_name)
    elif isinstance(result, np.ndarray) and len(result) == len(table):
        result = pd.DataFrame(result, table.index).add_prefix(f"{step_name}_")
    if not isinstance(result, pd.DataFrame) or len(result) != len(table):
        raise InputError(f"The step {step_name} must return new columns, with a row for each row of its table.")
    if not result.index.equals(table.index):
        if result.index.names != table.index.names or not table.index.isin(result.index).all():
            raise InputError(f"The step {step_name} must keep its table's index, (stock_id, time_id). Use `transform`.")
        result = result.reindex(table.index)
    invalid_columns = result.select_dtypes(exclude=["number", "bool", "category"]).columns
    if len(invalid_columns):
        raise InputError(
            f"The step {step_name} makes the column '{invalid_columns[0]}', which is not numeric. Make it a category."
        )
    return result.rename(columns=str)


def _get_requested_column(error: AttributeError | KeyError) -> Any:
    """Return the name in a failed ``table[name]`` or ``table.name``, or None for another kind of lookup."""
    if isinstance(error, KeyError):
        return error.args[0]
    return error.name if hasattr(error.obj, "columns") else None
