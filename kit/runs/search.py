"""The Optuna search over the hyperparameters of the built-in models."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kit.errors import import_dependency
from kit.models import MODEL_CLASSES

UNPRUNED_TRIAL_COUNT = 2  # completed trials before the pruner starts


def search_hyperparameters(
    study: Any,
    score_fold: Callable[[dict[str, Any], int], float],
    model_names: Sequence[str],
    fold_count: int,
    timeout_seconds: float,
    trial_count: int | None,
    seed: int,
) -> dict[str, Any]:
    """Add trials to a study, sampling from each model's ``search_space`` and pruning after each fold.

    Parameters
    ----------
    study : optuna.Study
        A new or resumed study.
    score_fold : callable
        ``score_fold(overrides, fold_index)`` is the loss to minimize. ``overrides`` maps a model's name to its
        hyperparameters.
    model_names : sequence of str
        Keys of `MODEL_CLASSES`.
    fold_count : int
        The number of folds whose scores a trial averages.
    timeout_seconds : float
        The time budget. The first trial finishes even if it exceeds this.
    trial_count : int or None
        Also stop when the study has this many completed or pruned trials.
    seed : int
        The seed of the sampler.

    Returns
    -------
    dict
        The best trial's overrides. It is empty if none beat the original params.
    """
    optuna = import_dependency("optuna")
    deadline = time.monotonic() + timeout_seconds
    states = optuna.trial.TrialState

    def evaluate_trial(trial: Any) -> float:
        # The first trial has the original params. It is the reference for the best trial and for pruning.
        is_reference = not study.get_trials(states=[states.COMPLETE])
        overrides = {} if is_reference else {name: _suggest_hyperparameters(trial, name) for name in model_names}
        trial.set_user_attr("changes", overrides)
        scores = []
        for fold_index in range(fold_count):
            scores.append(score_fold(overrides, fold_index))
            trial.report(np.mean(scores), fold_index)
            is_prunable = not is_reference and fold_index + 1 < fold_count
            if is_prunable and (trial.should_prune() or time.monotonic() > deadline):
                raise optuna.TrialPruned
        return float(np.mean(scores))

    finished_count = len(study.get_trials(states=[states.COMPLETE, states.PRUNED]))
    remaining_count = None if trial_count is None else max(0, trial_count - finished_count)
    study.sampler = optuna.samplers.TPESampler(seed=seed + len(study.trials))  # a resumed study draws new values
    study.pruner = optuna.pruners.MedianPruner(n_startup_trials=UNPRUNED_TRIAL_COUNT)
    study.optimize(evaluate_trial, n_trials=remaining_count, timeout=timeout_seconds)
    return study.best_trial.user_attrs["changes"]


def _suggest_hyperparameters(trial: Any, model_name: str) -> dict[str, Any]:
    """Sample each range on a log scale: an integer for integer bounds, else a float with three significant digits."""
    hyperparameters = {}
    for key, (low, high) in MODEL_CLASSES[model_name].search_space.items():
        if isinstance(low, int):
            hyperparameters[key] = trial.suggest_int(f"{model_name}.{key}", low, high, log=True)
        else:
            value = trial.suggest_float(f"{model_name}.{key}", low, high, log=True)
            hyperparameters[key] = float(f"{value:.3g}")
    return hyperparameters
