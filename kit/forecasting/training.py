"""The training path: from `TrainingData` and a set of rows to a `Forecaster`.

`Recipe.fit` and each cross-validation fold call the same two functions, `fit_recipe` and `build_forecaster`.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from kit.errors import InputError
from kit.forecasting.fitted_pipeline import FittedPipeline, fit_pipeline
from kit.forecasting.forecaster import Forecaster
from kit.forecasting.intervals import Postprocessor, PredictionInterval
from kit.forecasting.splitters import FoldIndices, Splitter
from kit.forecasting.training_data import TrainingData
from kit.models import Blend
from kit.models.benchmarks import BenchmarkModels
from kit.steps.leakage import sample_time_ids
from kit.steps.pipeline import PipelineState, apply_steps, reads_history, select_history_columns

# The calibration fit refits the model with a holdout, whose errors determine the prediction interval. Given more than
# twice this many rows, it uses only this many, to bound its cost.
CALIBRATION_ROW_COUNT = 40_000
# With a larger holdout, the calibration fit is less accurate than the final model, and its errors are less recent.
CALIBRATION_HOLDOUT_FRACTION = 0.15
PROBED_TIME_ID_COUNT = 20
PROBED_STOCK_COUNT = 3
# A column with at least this fraction of rows unchanged does not count as cross-sectional. It is below 1 because a
# window without price moves takes its volatility floor from the other stocks.
MIN_UNCHANGED_FRACTION = 0.8


def fit_recipe(
    training: TrainingData, rows: np.ndarray, masked_columns: Collection[str] = ()
) -> tuple[FittedPipeline, PipelineState]:
    """Fit the recipe's fold steps and model on the rows at these indices, without invalid rows and outliers.

    A model that needs an early-stopping set is fitted twice: first to choose its rounds and blend weights on time_ids
    that no step was fitted on, and then on all rows with those fixed.

    Parameters
    ----------
    training : TrainingData
        The recipe and its inputs.
    rows : numpy.ndarray of int
        The training rows.
    masked_columns : collection of str, optional
        Model inputs to set to 0.

    Returns
    -------
    pipeline, training_sample
        As from `fit_pipeline`.
    """
    fit = partial(
        fit_pipeline,
        steps=training.fold_steps,
        state=replace(training.inputs.state, masked_columns=frozenset(masked_columns)),
        target=training.data.target,
        context=training.context,
        step_cache=training.step_cache,
    )
    model = Blend.from_model(training.recipe.model)
    rows = training.select_fittable_rows(rows)
    if model.needs_early_stopping_set:
        train_rows, early_stopping_rows = training.splitter.split_holdout(rows, model.inner_share)
        pipeline, training_sample = fit(model=model, train_rows=train_rows, early_stopping_rows=early_stopping_rows)
        model = pipeline.model.fix_hyperparameters()
        if model.needs_early_stopping_set:  # a user's model that cannot be refitted without one
            return pipeline, training_sample
    return fit(model=model, train_rows=rows)


def build_forecaster(
    training: TrainingData,
    pipelines: Sequence[FittedPipeline],
    rows: np.ndarray,
    *,
    prediction_rows: np.ndarray | None = None,
    with_interval: bool = True,
) -> Forecaster:
    """Build a forecaster from fitted pipelines, by fitting a single-asset model, benchmarks and prediction intervals.

    Parameters
    ----------
    training : TrainingData
        The recipe and its inputs.
    pipelines : sequence of FittedPipeline
        The pipelines to average.
    rows : numpy.ndarray of int
        The training rows. Nothing is fitted on any other.
    prediction_rows : numpy.ndarray of int, optional
        If the forecaster will predict only these rows, the single-asset model is skipped unless one of them needs it.
    with_interval : bool, default True
        Whether to run the calibration fit. Without it, the model's ``low`` and ``high`` are missing.
    """
    inputs = training.inputs
    metadata = training.metadata.with_training_keys(training.data.target.index[rows], training.data.starts)

    needs_single_asset_model = metadata.median_stock_count > 1
    if prediction_rows is not None:
        cross_section_weight = metadata.compute_cross_section_weight(inputs.state.table.past_rv.notna())
        is_mixed = (cross_section_weight < 1) & ~inputs.is_invalid
        needs_single_asset_model &= is_mixed[prediction_rows].any()
    masked_columns = _find_cross_sectional_columns(training, pipelines[-1], rows) if needs_single_asset_model else []

    return Forecaster(
        features=training.recipe.features,
        steps=training.shared_steps,
        folds=list(pipelines),
        history=_select_history(training, rows),
        metadata=metadata,
        loss=training.context.loss,
        notices=training.notices,
        single_asset_pipeline=fit_recipe(training, rows, masked_columns)[0] if masked_columns else None,
        postprocessor=_fit_postprocessor(training, pipelines[-1] if with_interval else None, rows),
    )


def fit_final_forecaster(training: TrainingData, pipelines: Sequence[FittedPipeline] = ()) -> Forecaster:
    """Build the forecaster of all training rows. It averages `pipelines` or, without any, uses a new fit."""

    def fit(task_training: TrainingData, rows: np.ndarray) -> Forecaster:
        return build_forecaster(task_training, pipelines or [fit_recipe(task_training, rows)[0]], rows)

    [forecaster] = training.map_tasks(fit, [np.arange(len(training.data.target))], "Final model")
    # New data may lack the training period, so the forecaster carries that period's timeline.
    return replace(forecaster, metadata=replace(forecaster.metadata, timeline=training.context.timeline.compress()))


def _select_history(training: TrainingData, rows: np.ndarray) -> pd.DataFrame:
    """Select what the shared steps read from the training buckets when they transform new ones."""
    history = select_history_columns(training.shared_steps, training.inputs.state.table)
    is_needed = reads_history(training.shared_steps) and ("start" in history or training.recipe.looks_ahead)
    return history.take(rows if is_needed else rows[:0])


def _find_cross_sectional_columns(training: TrainingData, pipeline: FittedPipeline, rows: np.ndarray) -> list[str]:
    """Find the model inputs that depend on other stocks, by transforming a few stocks alone and with the others."""
    sampled_rows = rows[sample_time_ids(training.features[[]].take(rows), PROBED_TIME_ID_COUNT)]
    features = training.inputs.state.table[training.features.columns].take(sampled_rows)

    def compute_inputs(table: pd.DataFrame) -> pd.DataFrame:
        state = apply_steps([*training.shared_steps, *pipeline.steps], PipelineState(table), training.context)
        return state.table.reindex(columns=pipeline.columns).select_dtypes("number")

    stock_ids = features.groupby("stock_id").past_rv.count().nlargest(PROBED_STOCK_COUNT).index
    inputs_alone = pd.concat([compute_inputs(features.loc[[stock_id]]) for stock_id in stock_ids])
    inputs_together = compute_inputs(features).loc[inputs_alone.index]
    is_unchanged = np.isclose(inputs_alone, inputs_together, rtol=1e-4, atol=1e-6, equal_nan=True)
    return list(inputs_alone.columns[is_unchanged.mean(axis=0) < MIN_UNCHANGED_FRACTION])


def _fit_postprocessor(training: TrainingData, pipeline: FittedPipeline | None, rows: np.ndarray) -> Postprocessor:
    """Fit the benchmarks, the fallback's interval and, given its `pipeline`, the model's interval."""
    rows = training.select_fittable_rows(rows)
    terms, target = training.inputs.benchmark_terms.take(rows), training.data.target.iloc[rows]
    benchmarks = BenchmarkModels().fit(terms, target, training.context.loss)
    model_ratios = _compute_holdout_ratios(training, pipeline, rows) if pipeline else target.iloc[:0]
    fallback_ratios = target / benchmarks.predict(terms).history
    return Postprocessor(
        benchmarks, PredictionInterval.from_ratios(model_ratios), PredictionInterval.from_ratios(fallback_ratios)
    )


def _compute_holdout_ratios(training: TrainingData, pipeline: FittedPipeline, rows: np.ndarray) -> pd.Series:
    """Run the calibration fit: refit `pipeline` on most of `rows`, and return target over forecast on the rest."""
    train_rows, holdout_rows = _split_for_calibration(training.splitter, rows)
    subset = np.union1d(train_rows, holdout_rows)
    state, target = training.inputs.state.take(subset), training.data.target.iloc[subset]
    train_rows, holdout_rows = np.searchsorted(subset, train_rows), np.searchsorted(subset, holdout_rows)

    model = pipeline.model.fix_hyperparameters()
    early_stopping_rows = holdout_rows if model.needs_early_stopping_set else None
    refitted, _ = fit_pipeline(
        training.fold_steps, model, state, target, train_rows, training.context, early_stopping_rows
    )
    return target.iloc[holdout_rows] / refitted.predict(state, holdout_rows, training.context).prediction


def _split_for_calibration(splitter: Splitter, rows: np.ndarray) -> FoldIndices:
    subset = splitter.limit_rows(rows, CALIBRATION_ROW_COUNT) if len(rows) > 2 * CALIBRATION_ROW_COUNT else rows
    try:
        return splitter.split_holdout(subset, CALIBRATION_HOLDOUT_FRACTION)
    except InputError:  # too few time_ids to hold any out
        return rows, rows
