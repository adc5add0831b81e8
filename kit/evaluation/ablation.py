"""A forward ablation: from past volatility to the full model, one step at a time, scored on the same rows."""

from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd

from kit._runtime.components import get_component_name
from kit.evaluation.fold import FoldResult
from kit.forecasting.fitted_pipeline import fit_pipeline
from kit.forecasting.splitters import FoldIndices
from kit.forecasting.training_data import TrainingData
from kit.models import Blend, LightGBM
from kit.models.benchmarks import BENCHMARK_LABELS
from kit.steps.base import Step
from kit.steps.baseline import FirstGuess
from kit.steps.pipeline import PipelineState

# With these limits, the whole ablation takes less time than one large fold.
MAX_TRAIN_ROW_COUNT = 20_000
MAX_VALIDATION_ROW_COUNT = 10_000
LIGHTGBM_ROUNDS = 50
LIGHTGBM_PARAMS = {
    "learning_rate": "auto",
    "num_leaves": "auto",
    "min_data_in_leaf": "auto",
    "max_bin": 63,
    "feature_fraction": 0.3,
    "bin_construct_sample_cnt": 5000,
}


def compute_ablation(training: TrainingData, fold: FoldResult, oof: pd.DataFrame) -> pd.DataFrame:
    """Score past volatility, the benchmarks, a small LightGBM with each further step, and the recipe's model.

    Parameters
    ----------
    training : TrainingData
        The inputs of the cross-validation.
    fold : FoldResult
        The fold whose rows are used.
    oof : pandas.DataFrame
        That fold's rows of `CrossValidation.oof`. ``target``, ``prediction``, ``naive``, the benchmarks and any
        ``lightgbm`` are read.

    Returns
    -------
    pandas.DataFrame
        A row for each stage: its ``score``, and the ``change`` from the stage before with a 95% interval from ``low``
        to ``high``. ``attrs["benchmark_count"]`` is the number of leading stages that use no model.
    """
    splitter, loss = training.splitter, training.context.loss
    train_rows = splitter.limit_rows(training.select_fittable_rows(fold.train_rows), MAX_TRAIN_ROW_COUNT)
    validation_rows = splitter.limit_rows(fold.validation_rows, MAX_VALIDATION_ROW_COUNT)
    oof = oof.loc[training.data.target.index[validation_rows]]

    benchmark_names = sorted(oof.filter(list(BENCHMARK_LABELS)), key=lambda name: -loss(oof.target, oof[name]))
    stages = {"past volatility": oof.naive} | {BENCHMARK_LABELS[name]: oof[name] for name in benchmark_names}
    benchmark_count = len(stages)

    is_invalid = training.inputs.is_invalid[validation_rows]
    for label, forecast in _predict_step_stages(training, fold, (train_rows, validation_rows)).items():
        stages[label] = forecast.mask(is_invalid, oof.prediction)  # every stage uses the same fallback

    member_names = list(fold.pipeline.model.members_)
    if len(member_names) == 1:
        stages[f"the recipe's {member_names[0]}"] = oof.prediction
    else:
        if "lightgbm" in member_names:
            stages["the recipe's LightGBM"] = oof.lightgbm
        stages["the blend"] = oof.prediction

    table = _score_stages(training, stages, oof.target)
    table.attrs["benchmark_count"] = benchmark_count
    return table


def _predict_step_stages(training: TrainingData, fold: FoldResult, indices: FoldIndices) -> dict[str, pd.Series]:
    """Return the small LightGBM's forecasts without any step, and after adding each step that changes them."""
    contributing_names = set(fold.training_sample.origins.values())
    steps = _order_steps([step for step in training.recipe.steps if get_component_name(step) in contributing_names])
    step_lists = [steps[:count] for count in range(len(steps) + 1)]
    forecasts = training.map_tasks(partial(_predict_with_steps, indices=indices), step_lists, "Ablation")
    stages = {"raw LightGBM": forecasts[0]}
    for step, (previous, current) in zip(steps, pairwise(forecasts), strict=True):
        if not current.equals(previous):  # some steps only provide columns for later steps
            stages[f"+ {get_component_name(step)}"] = current
    return stages


def _order_steps(steps: list[Step]) -> list[Step]:
    """Move the baseline from the end to right after the steps that it needs, since others gain little without it."""
    baseline_steps = [step for step in steps if isinstance(step, FirstGuess)]
    other_steps = [step for step in steps if not isinstance(step, FirstGuess)]
    prerequisite_indices = [index for index, step in enumerate(other_steps) if isinstance(step, FirstGuess.needs)]
    insert_index = max(prerequisite_indices, default=-1) + 1
    return [*other_steps[:insert_index], *baseline_steps, *other_steps[insert_index:]]


def _predict_with_steps(training: TrainingData, steps: list[Step], indices: FoldIndices) -> pd.Series:
    """Fit the small LightGBM with only these of the recipe's steps, and forecast the validation rows."""
    step_names = set(map(get_component_name, steps))
    subset = np.union1d(*indices)
    train_rows, validation_rows = (np.searchsorted(subset, rows) for rows in indices)

    # The shared steps' columns are copied from the inputs, and not computed again.
    shared = training.inputs.state.take(subset)
    state = PipelineState(shared.table[training.features.columns])
    for step in training.shared_steps:
        name = get_component_name(step)
        if name in step_names:
            columns = [column for column, origin in shared.origins.items() if origin == name]
            state = state.add_columns(step, shared.table[columns].drop(columns=state.table.columns, errors="ignore"))

    fold_steps = [step for step in training.fold_steps if get_component_name(step) in step_names]
    jitter = Blend.from_model(training.recipe.model).jitter
    model = Blend([LightGBM(LIGHTGBM_PARAMS, LIGHTGBM_ROUNDS)], jitter=jitter)
    pipeline, _ = fit_pipeline(
        fold_steps, model, state, training.data.target.iloc[subset], train_rows, training.context
    )
    return pipeline.predict(state, validation_rows, training.context).prediction


def _score_stages(training: TrainingData, stages: dict[str, pd.Series], target: pd.Series) -> pd.DataFrame:
    loss, labels = training.context.loss, list(stages)
    start_times = training.splitter.get_start_times(training.data.target.index)
    scores = pd.DataFrame({"score": [loss(target, forecast) for forecast in stages.values()]}, labels)
    changes = [loss.difference(target, before, after, start_times) for before, after in pairwise(stages.values())]
    return scores.join(pd.DataFrame(changes, labels[1:], ["change", "low", "high"]))
