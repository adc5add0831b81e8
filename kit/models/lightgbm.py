"""LightGBM, plain and with gradient-based one-side sampling (GOSS)."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from kit._runtime.components import declare_fitted_field
from kit._runtime.filesystem import read_json
from kit.errors import InputError, import_dependency, suggest_choice
from kit.metrics.objectives import Objective
from kit.models.booster import Booster
from kit.steps.context import Context, WeightedSample

LOG_LINK_OBJECTIVES = ("gamma", "poisson", "tweedie")
REFERENCE_ROUND_COUNT = 150  # the automatic learning rate is calibrated at this many rounds
VARIANCE_LEARNING_RATE_FACTOR = 0.75  # a heavy-tailed target overfits sooner


@dataclass(repr=False, eq=False)
class LightGBM(Booster):
    """Gradient-boosted trees from LightGBM.

    Parameters
    ----------
    params : dict, optional
        LightGBM's parameters, under any of their aliases. ``learning_rate``, ``num_leaves`` and ``min_data_in_leaf``
        may be "auto", which derives them from the number of rows. ``monotone_constraints`` may be a dict by column.
    rounds : int, default 400
        The maximum number of boosting rounds.
    patience : int, optional
        Stop after this many rounds without improvement on the early-stopping set.

    Attributes
    ----------
    target_scale_ : float
        The factor by which y was multiplied for training.
    model_bytes_ : bytes
        The trees, in LightGBM's text format.
    learning_rate_ : float or None
        The learning rate that was used, or None for LightGBM's default.
    """

    name = "lightgbm"
    description = "LightGBM"
    search_space = {
        "learning_rate": (0.01, 0.3),
        "num_leaves": (7, 127),
        "min_data_in_leaf": (10, 1000),
        "feature_fraction": (0.15, 1.0),
        "lambda_l2": (0.01, 100.0),
    }
    objective_param = "objective"
    library_objectives = {"squared": "l2", "gamma": "gamma", "logistic": "binary"}
    squared_error_aliases = ("l2", "regression", "regression_l2", "mse", "mean_squared_error", "rmse")
    reserved_params = {
        "num_iterations": "model.rounds",
        "early_stopping_round": "model.patience",
        "categorical_feature": "the stock_category step",
        "metric": "the top-level key loss, which determines the metric",
    }

    target_scale_: float = declare_fitted_field()
    model_bytes_: bytes = declare_fitted_field()
    learning_rate_: float | None = declare_fitted_field()

    @property
    def booster(self) -> Any:
        """The fitted ``lightgbm.Booster``, which is parsed on each access."""
        return import_dependency("lightgbm").Booster(model_str=self.model_bytes_.decode())

    def fix_hyperparameters(self) -> Self:
        """Return an unfitted copy with the fitted number of rounds and learning rate, and without early stopping."""
        params = self._normalize_params()
        if params.get("learning_rate") == "auto":  # it depends on `rounds`, which differs in the copy
            params["learning_rate"] = self.learning_rate_
        return replace(super().fix_hyperparameters(), params=params)

    def staged_predict(self, table: pd.DataFrame, stages: int) -> pd.DataFrame:
        """Predict with increasing numbers of boosting rounds.

        Parameters
        ----------
        table : pandas.DataFrame
            The inputs.
        stages : int
            The maximum number of evenly spaced round counts.

        Returns
        -------
        pandas.DataFrame
            The forecasts of y, with one column for each round count.
        """
        booster = self.booster
        x = self.encoding_.encode(table)
        round_counts = np.unique(np.linspace(1, booster.current_iteration(), stages).astype(int))
        increments = [
            booster.predict(x, start_iteration=start, num_iteration=stop - start, raw_score=True)
            for start, stop in pairwise([0, *round_counts.tolist()])
        ]
        scores = np.cumsum(increments, axis=0)
        library_objective = self._normalize_params().get("objective", self.library_objectives[self.objective_])
        forecasts = np.exp(scores) if library_objective in LOG_LINK_OBJECTIVES else scores
        return pd.DataFrame(forecasts.T / self.target_scale_, table.index, round_counts)

    def _train_trees(self, train_set: WeightedSample, stopping_set: WeightedSample | None, context: Context) -> int:
        lightgbm = import_dependency("lightgbm")
        # The published recipes' penalties assume the unscaled target, so the division by `context.unit` is undone.
        scale = context.unit if self._uses_loss_weights and not self._objective.is_variance else 1.0
        self.target_scale_ = scale
        # LightGBM bins an Arrow table faster than a matrix.
        columns = pa.table({f"Column_{index}": values for index, values in enumerate(train_set.table.T)})
        dataset = lightgbm.Dataset(
            columns,
            train_set.y * scale,
            weight=train_set.weight / scale**2,
            categorical_feature=list(self.encoding_.level_counts),
        )
        callbacks = [lambda state: context.progress(f"{self.name}, round {state.iteration + 1}")]
        valid_sets = None
        if stopping_set:
            x, y, weight = stopping_set
            valid_sets = [dataset.create_valid(x, y * scale, weight / scale**2)]
            callbacks.append(lightgbm.early_stopping(self.patience, verbose=False))
        params = self._build_params(len(train_set.y), context)
        booster = lightgbm.train(params, dataset, self.rounds, valid_sets, callbacks=callbacks)
        self.model_bytes_ = booster.model_to_string().encode()
        self.learning_rate_ = params.get("learning_rate")
        return booster.best_iteration or self.rounds

    def _predict_matrix(self, x: np.ndarray, thread_count: int) -> np.ndarray:
        return self.booster.predict(x, num_threads=thread_count) / self.target_scale_

    def _get_parameter_errors(self) -> tuple[type[Exception], ...]:
        return ValueError, TypeError, import_dependency("lightgbm").basic.LightGBMError

    def _get_canonical_names(self) -> Mapping[str, str]:
        import_dependency("lightgbm")  # reports a missing OpenMP runtime before any work is done
        return read_canonical_names()

    def _build_params(self, row_count: int, context: Context) -> dict[str, Any]:
        """Build the complete parameters for ``lightgbm.train``."""
        params = self._normalize_params()
        for name, value in compute_auto_params(row_count, self.rounds, self._objective).items():
            if params.get(name) == "auto":
                params[name] = value
        if params.get("data_sample_strategy") == "goss":  # LightGBM does not allow bagging with it
            params |= {"bagging_freq": 0, "bagging_fraction": 1.0}
        if "monotone_constraints" in params:
            params["monotone_constraints"] = self._resolve_constraints(params["monotone_constraints"])
        defaults = {
            "objective": self.library_objectives[self.objective_],
            "max_delta_step": self._objective.max_leaf_step,
            "seed": context.seed,
            "deterministic": True,
            "force_col_wise": not params.get("force_row_wise"),
            "num_threads": context.threads,
            "verbosity": -1,  # fatal errors only
        }
        return defaults | params

    def _resolve_constraints(self, constraints: Any) -> Any:
        """Validate ``monotone_constraints``, and convert a dict by column name to one value for each column."""
        columns = self.encoding_.columns
        if isinstance(constraints, Mapping):
            unknown_names = [name for name in constraints if name not in columns]
            if unknown_names:
                hint = suggest_choice(unknown_names[0], columns)
                raise InputError(f"monotone_constraints names '{unknown_names[0]}', which is no model input. {hint}")
            return [int(constraints.get(name, 0)) for name in columns]
        value_count = len(constraints.split(",") if isinstance(constraints, str) else constraints)
        if value_count != len(columns):
            raise InputError(
                f"monotone_constraints needs {len(columns)} values, one for each model input, and has {value_count}. "
                "You can also name columns, as in {past_rv: 1}."
            )
        return constraints


class GOSS(LightGBM):
    """LightGBM with gradient-based one-side sampling: each tree uses the largest gradients and a sample of the rest.

    Parameters
    ----------
    params : dict, optional
        As for `LightGBM`. ``top_rate`` and ``other_rate`` are the two fractions of rows. Bagging is disabled.
    rounds : int, default 400
        The maximum number of boosting rounds.
    patience : int, optional
        Stop after this many rounds without improvement on the early-stopping set.
    """

    name = "goss"
    description = "LightGBM with one-side sampling"
    search_space = {**LightGBM.search_space, "top_rate": (0.1, 0.5)}

    def _normalize_params(self) -> dict[str, Any]:
        return super()._normalize_params() | {"data_sample_strategy": "goss"}


def compute_auto_params(row_count: int, round_count: int, objective: Objective) -> dict[str, float]:
    """Compute the values that replace "auto". More rows support larger trees and a higher learning rate."""
    # The cumulative rate is the learning rate times the number of rounds, if that number is REFERENCE_ROUND_COUNT.
    min_cumulative_rate = min(6, row_count / 120)  # lower for very few rows
    cumulative_rate = np.clip(row_count**0.5 / 30, min_cumulative_rate, 15)
    if objective.is_variance:
        cumulative_rate *= VARIANCE_LEARNING_RATE_FACTOR
    return {
        "learning_rate": float(cumulative_rate / np.sqrt(REFERENCE_ROUND_COUNT * round_count)),
        "num_leaves": int(np.clip(row_count**0.5 / 7, 4, 63)),
        "min_data_in_leaf": max(20, row_count // 1000),
    }


@cache
def read_canonical_names() -> dict[str, str]:
    """Read each parameter's canonical name by alias from a file, since LightGBM has no public list of them."""
    aliases_by_name = read_json(Path(__file__).with_name("lightgbm_names.json"))
    return {alias: name for name, aliases in aliases_by_name.items() for alias in (name, *aliases)}
