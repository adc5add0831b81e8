"""Attributes whole forecasts, baseline and blend together, to groups of model inputs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from kit.errors import InputError, suggest_choice
from kit.evaluation.fold import FoldResult, transform_rows
from kit.forecasting.training_data import TrainingData
from kit.steps.baseline import FirstGuess

EXPLAINED_ROW_COUNT = 2000


@dataclass(frozen=True, repr=False, eq=False)
class Explanation:
    """A decomposition of forecasts: in each row, ``forecast = start * exp(effects.sum())``.

    Attributes
    ----------
    start : pandas.Series
        The forecast with every explained input at its training median. It still depends on past volatility.
    effects : pandas.DataFrame
        Each group's contribution to the log forecast, with a column per group.
    forecast : pandas.Series
        The forecast with the actual inputs.
    """

    start: pd.Series
    effects: pd.DataFrame
    forecast: pd.Series

    def __repr__(self) -> str:
        return self.importance.to_string(float_format="{:.1%}".format)

    @property
    def importance(self) -> pd.Series:
        """Each group's mean absolute effect, which is about a fraction of the forecast. The largest comes first."""
        return self.effects.abs().mean().sort_values(ascending=False, kind="stable")


def explain_fold(training: TrainingData, fold: FoldResult, groups: Mapping[str, str]) -> Explanation:
    """Decompose a sample of the fold's validation forecasts.

    All columns start at their training medians, and their actual values are restored one group at a time, in order
    and then in reverse. A group's effect is the mean of its two changes in the log forecast. That equals its Shapley
    value if no more than two groups interact.

    Parameters
    ----------
    training : TrainingData
        The inputs of the cross-validation.
    fold : FoldResult
        The fold to explain.
    groups : mapping of str to str
        The group of each column to explain.
    """
    pipeline = fold.pipeline
    unknown_columns = sorted(groups.keys() - set(pipeline.columns))
    if unknown_columns:
        hint = suggest_choice(unknown_columns[0], pipeline.columns)
        raise InputError(f"groups contains columns that are not model inputs: {unknown_columns}. {hint}")

    state = transform_rows(training, fold, _select_explainable_rows(training, fold), EXPLAINED_ROW_COUNT)
    reference_values = {name: _compute_reference_value(fold.training_sample.table[name]) for name in groups}
    reference_table = pd.DataFrame(reference_values, state.table.index)
    baseline_steps = [step for step in pipeline.steps if isinstance(step, FirstGuess)]

    def predict_log(restored_groups: list[str]) -> pd.Series:
        columns = [column for column, group in groups.items() if group not in restored_groups]
        table = pd.concat([state.table.drop(columns=columns), reference_table[columns]], axis=1)
        for step in baseline_steps:  # the baseline reads the same inputs as the model
            table = table.assign(**step.transform(table))
        predictions = pipeline.apply_model(replace(state, table=table), np.arange(len(table)), training.context)
        return np.log(predictions.prediction)

    group_names = list(dict.fromkeys(groups.values()))
    with threadpool_limits(1):
        log_start, log_forecast = predict_log([]), predict_log(group_names)
        forward = _compute_increments(predict_log, group_names, log_start, log_forecast)
        backward = _compute_increments(predict_log, group_names[::-1], log_start, log_forecast)
    return Explanation(np.exp(log_start), (forward + backward) / 2, np.exp(log_forecast))


def _select_explainable_rows(training: TrainingData, fold: FoldResult) -> np.ndarray:
    """Select the validation rows that ``fold.pipeline`` forecast alone, without a fallback or a single-asset model."""
    rows = training.select_valid_rows(fold.validation_rows)
    weight = training.metadata.compute_cross_section_weight(training.inputs.state.table.past_rv.notna())
    unmixed_rows = rows[weight[rows] == 1]
    return unmixed_rows if len(unmixed_rows) else rows


def _compute_increments(
    predict_log: Callable[[list[str]], pd.Series], group_names: list[str], log_start: pd.Series, log_end: pd.Series
) -> pd.DataFrame:
    """Compute the change in the log forecast as each group is restored, in this order."""
    intermediate_levels = [predict_log(group_names[:count]) for count in range(1, len(group_names))]
    increments = np.diff([log_start, *intermediate_levels, log_end], axis=0)
    return pd.DataFrame(increments.T, log_start.index, group_names)


def _compute_reference_value(column: pd.Series) -> object:
    """Return the median of a float column, or the mode of any other."""
    values = column.dropna()
    if values.empty:
        return np.nan
    return values.median() if pd.api.types.is_float_dtype(values) else values.mode().iloc[0]
