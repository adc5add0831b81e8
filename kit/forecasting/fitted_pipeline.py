"""Fits steps and a model together, and predicts with them. Every fit and every prediction goes through this module."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from kit.metrics.outliers import cap_extremes, fit_constant
from kit.models.benchmarks import BENCHMARK_LABELS
from kit.models.ensemble import Blend
from kit.steps.base import Step
from kit.steps.context import Context, WeightedSample
from kit.steps.pipeline import PipelineState, apply_steps, fit_steps
from kit.steps.scaling import subsample_rows

# The columns of `CrossValidation.oof` that precede those of a blend's members.
RESULT_COLUMNS = ["fold", "target", "prediction", "low", "high", "naive", *BENCHMARK_LABELS]
TRAINING_SAMPLE_ROW_COUNT = 3000

# The key is (bytes of the transformed rows' indices, bytes of the training rows' indices, masked columns). The value is
# the result of `fit_steps`.
StepCache = dict[object, tuple[list[Step], PipelineState]]


@dataclass(frozen=True)
class FittedPipeline:
    """The fold steps and the model of a recipe, fitted on one set of rows.

    The model predicts ``y = (target / baseline / target_scale) ** target_power``.

    Attributes
    ----------
    steps : sequence of Step
        The fitted steps.
    model : Blend
        The fitted model. A single model is a blend of one.
    columns : list of str
        The model's inputs.
    target_scale : float
        The constant forecast of ``target / baseline`` with the least training loss, so that y is near 1.
    bounds : tuple of float
        The range of ``target / baseline`` in training. Predictions are clipped to it, which keeps them positive.
    masked_columns : tuple of str
        The inputs that are set to 0.
    target_power : int
        1 for a model of volatility, and 2 for a model of variance.
    """

    steps: Sequence[Step]
    model: Blend
    columns: list[str]
    target_scale: float
    bounds: tuple[float, float]
    masked_columns: tuple[str, ...]
    target_power: int

    def predict(self, state: PipelineState, rows: np.ndarray, context: Context) -> pd.DataFrame:
        """Apply the steps and the model.

        Parameters
        ----------
        state : PipelineState
            A table after the recipe's shared steps.
        rows : numpy.ndarray of int
            The sorted indices of the rows to predict. The steps also receive the other rows of their time_ids.
        context : Context
            Passed to the components that take one.

        Returns
        -------
        pandas.DataFrame
            Volatilities: the blend's as ``prediction``, and each member's under `get_member_column`.
        """
        cross_section_rows = state.find_cross_section_rows(rows)
        transformed = apply_steps(self.steps, state.take(cross_section_rows), context)
        return self.apply_model(transformed, np.searchsorted(cross_section_rows, rows), context)

    def apply_model(self, state: PipelineState, rows: np.ndarray, context: Context) -> pd.DataFrame:
        """Apply the model only, to a `state` that has been through all the steps. The result is as in `predict`."""
        context = replace(state.bind_context(context), unit=self.target_scale)
        inputs = _select_inputs(state, self.columns, self.masked_columns).take(rows)
        member_outputs = self.model.predict_members(inputs, context)
        blend_output = self.model.combine_members(member_outputs).rename("prediction")
        outputs = pd.concat([blend_output, member_outputs.rename(columns=get_member_column)], axis=1)
        return self.convert_to_volatility(outputs, state.baseline[rows])

    def convert_to_volatility(self, outputs: pd.DataFrame, baseline: np.ndarray) -> pd.DataFrame:
        """Convert a model's `outputs`, which are on the scale of y, to volatilities."""
        ratios = outputs.clip(lower=0) ** (1 / self.target_power) * self.target_scale
        return ratios.clip(*self.bounds).mul(baseline, axis=0)


def get_member_column(member_name: str) -> str:
    """Return the column of a blend member's forecasts. A user's model may have a reserved name, such as ``har``."""
    return f"{member_name}_model" if member_name in RESULT_COLUMNS else member_name


def fit_pipeline(
    steps: Sequence[Step],
    model: Blend,
    state: PipelineState,
    target: pd.Series,
    train_rows: np.ndarray,
    context: Context,
    early_stopping_rows: np.ndarray | None = None,
    step_cache: StepCache | None = None,
) -> tuple[FittedPipeline, PipelineState]:
    """Fit copies of `steps` and `model` on the training rows.

    Parameters
    ----------
    steps : sequence of Step
        The fold steps.
    model : Blend
        The unfitted model.
    state : PipelineState
        A table after the recipe's shared steps.
    target : pandas.Series
        The target of each row of `state`.
    train_rows : numpy.ndarray of int
        The sorted indices of the training rows.
    context : Context
        The loss, the seed and the number of threads.
    early_stopping_rows : numpy.ndarray of int, optional
        Rows on which the model chooses its rounds and blend weights. No step is fitted on them.
    step_cache : dict, optional
        Keeps the fitted steps and their output between calls with the same `steps` and `state`.

    Returns
    -------
    pipeline : FittedPipeline
    training_sample : PipelineState
        At most `TRAINING_SAMPLE_ROW_COUNT` training rows after all the steps, for diagnostics.
    """
    # Only the time_ids that are fitted on go through the steps. From here on, indices refer to that subset.
    used_rows = train_rows if early_stopping_rows is None else np.union1d(train_rows, early_stopping_rows)
    subset = state.find_cross_section_rows(used_rows)
    target = target.iloc[subset]
    train_rows = np.searchsorted(subset, train_rows)
    if early_stopping_rows is not None:
        early_stopping_rows = np.searchsorted(subset, early_stopping_rows)

    step_cache = {} if step_cache is None else step_cache
    cache_key = (subset.tobytes(), train_rows.tobytes(), state.masked_columns)
    if cache_key not in step_cache:
        with threadpool_limits(1, "openmp"):  # an OpenMP limit applies to the calling thread only
            step_cache[cache_key] = fit_steps(steps, state.take(subset), target, train_rows, context)
    fitted_steps, transformed = step_cache[cache_key]

    with threadpool_limits(context.threads, "openmp"):
        pipeline = _fit_model(fitted_steps, model, transformed, target, train_rows, early_stopping_rows, context)
    return pipeline, transformed.take(subsample_rows(train_rows, TRAINING_SAMPLE_ROW_COUNT))


def _fit_model(
    fitted_steps: Sequence[Step],
    model: Blend,
    state: PipelineState,
    target: pd.Series,
    train_rows: np.ndarray,
    early_stopping_rows: np.ndarray | None,
    context: Context,
) -> FittedPipeline:
    loss = context.loss
    inputs = _select_inputs(state, state.input_columns, state.masked_columns)
    ratios = target.to_numpy() / state.baseline
    target_scale = fit_constant(ratios[train_rows], loss)

    def make_sample(rows: np.ndarray) -> WeightedSample:
        y = ratios[rows] / target_scale
        if loss.power != 1:  # variance is heavy-tailed
            y = cap_extremes(y**loss.power)
        return WeightedSample(inputs.take(rows), y, cap_extremes(loss.weights(ratios[rows], target_scale)))

    early_stopping_set = None if early_stopping_rows is None else make_sample(early_stopping_rows)
    context = replace(state.bind_context(context), unit=target_scale, inner=early_stopping_set)
    return FittedPipeline(
        steps=fitted_steps,
        model=replace(model).fit(*make_sample(train_rows), context=context),
        columns=state.input_columns,
        target_scale=target_scale,
        bounds=(float(ratios[train_rows].min()), float(ratios[train_rows].max())),
        masked_columns=tuple(sorted(state.masked_columns)),
        target_power=loss.power,
    )


def _select_inputs(state: PipelineState, columns: list[str], masked_columns: Iterable[str]) -> pd.DataFrame:
    """Select a model's inputs. A masked column is set to 0 and not dropped, since a model may read it by name."""
    return state.table[columns].assign(**dict.fromkeys(masked_columns, np.float32(0)))
