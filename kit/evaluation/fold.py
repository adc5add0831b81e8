"""Trains and evaluates one cross-validation fold."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from kit.forecasting.fitted_pipeline import FittedPipeline
from kit.forecasting.splitters import FoldIndices
from kit.forecasting.training import build_forecaster, fit_recipe
from kit.forecasting.training_data import TrainingData
from kit.steps.pipeline import PipelineState, apply_steps


@dataclass(frozen=True, repr=False)
class FoldResult:
    """What one fold produced.

    Attributes
    ----------
    train_rows, validation_rows : numpy.ndarray of int
        Indices in ``data.target``.
    pipeline : FittedPipeline
        The fold's fitted steps and model. Its single-asset model, if any, is not kept.
    forecasts : pandas.DataFrame
        The result of `Forecaster.predict_rows` on the validation rows.
    training_sample : PipelineState
        A sample of the training rows after all the steps.
    """

    train_rows: np.ndarray
    validation_rows: np.ndarray
    pipeline: FittedPipeline
    forecasts: pd.DataFrame
    training_sample: PipelineState


def run_fold(training: TrainingData, indices: FoldIndices, with_interval: bool) -> FoldResult:
    """Train a forecaster on the fold's training rows, and forecast its validation rows."""
    train_rows, validation_rows = indices
    pipeline, training_sample = fit_recipe(training, train_rows)
    forecaster = build_forecaster(
        training, [pipeline], train_rows, prediction_rows=validation_rows, with_interval=with_interval
    )
    forecasts = forecaster.predict_rows(training.inputs, validation_rows, training.context)
    return FoldResult(train_rows, validation_rows, pipeline, forecasts, training_sample)


def transform_rows(
    training: TrainingData, fold: FoldResult, rows: np.ndarray, max_row_count: int | None = None
) -> PipelineState:
    """Apply the fold's steps to the rows at these indices.

    Given `max_row_count`, only evenly spaced time_ids are kept, which hold about that many rows or fewer.
    """
    state = training.inputs.state
    if max_row_count is not None:
        keys = state.table.index[rows]
        time_id_stride = len(rows) // max_row_count + 1
        time_ids = keys.unique("time_id")[::time_id_stride]
        rows = rows[keys.isin(time_ids, "time_id")]
    cross_section_rows = state.find_cross_section_rows(rows)
    transformed = apply_steps(fold.pipeline.steps, state.take(cross_section_rows), training.context)
    return transformed.take(np.searchsorted(cross_section_rows, rows))
