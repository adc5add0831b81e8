"""Diagnostics of particular model families: LightGBM's learning curves and the graph network's attention."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from kit.errors import InputError
from kit.evaluation.fold import FoldResult, transform_rows
from kit.forecasting.fitted_pipeline import TRAINING_SAMPLE_ROW_COUNT
from kit.forecasting.training_data import TrainingData
from kit.models import Graph, LightGBM
from kit.models.importance import find_member
from kit.steps.scaling import subsample_rows

CURVE_POINT_COUNT = 50
# Errors within a time_id are correlated. Transforming 4 times the sample's size and then subsampling spreads the
# validation sample over 4 times as many time_ids.
TRANSFORMED_ROW_COUNT = 4 * TRAINING_SAMPLE_ROW_COUNT


def compute_learning_curves(training: TrainingData, folds: Sequence[FoldResult]) -> list[pd.DataFrame]:
    """Compute LightGBM's loss by boosting round, on samples of each fold's training and validation rows.

    Returns
    -------
    list of pandas.DataFrame
        One for each fold, indexed by round. The list is empty if the model has no LightGBM member.
    """
    curves = []
    for fold in folds:
        lightgbm = find_member(fold.pipeline.model, LightGBM)
        if lightgbm is None:
            continue
        valid_rows = training.select_valid_rows(fold.validation_rows)
        validation = transform_rows(training, fold, valid_rows, TRANSFORMED_ROW_COUNT)
        validation = validation.take(subsample_rows(np.arange(len(validation.table)), TRAINING_SAMPLE_ROW_COUNT))
        losses = {}
        for name, sample in {"training rows": fold.training_sample, "validation rows": validation}.items():
            outputs = lightgbm.staged_predict(sample.table, CURVE_POINT_COUNT)
            forecasts = fold.pipeline.convert_to_volatility(outputs, sample.baseline)
            losses[name] = forecasts.apply(partial(training.context.loss, training.data.target[forecasts.index]))
        curves.append(pd.DataFrame(losses))
    return curves


def compute_attention(training: TrainingData, fold: FoldResult) -> pd.DataFrame:
    """Compute the graph network's mean attention between stocks, over the fold's validation rows."""
    graph = find_member(fold.pipeline.model, Graph)
    if graph is None:
        raise InputError("Only the model graph has attention. Add it to the recipe's models.")
    state = transform_rows(training, fold, fold.validation_rows)
    return graph.attention(state.table, state.bind_context(training.context))
