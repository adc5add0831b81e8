"""CatBoost, which the ``models`` extra installs."""

import inspect
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kit._runtime.components import declare_fitted_field
from kit.errors import import_dependency
from kit.models.booster import Booster
from kit.steps.context import Context, WeightedSample

ALIASES = {
    "eta": "learning_rate",
    "objective": "loss_function",
    "random_state": "random_seed",
    "max_depth": "depth",
    "reg_lambda": "l2_leaf_reg",
    "max_bin": "border_count",
    "colsample_bylevel": "rsm",
    "num_leaves": "max_leaves",
    "min_child_samples": "min_data_in_leaf",
    "n_estimators": "iterations",
    "num_boost_round": "iterations",
    "num_trees": "iterations",
}
LOG_LINK_OBJECTIVES = ("Poisson", "Tweedie")
MISSING_CATEGORY_CODE = -1


@dataclass(repr=False, eq=False)
class CatBoost(Booster):
    """Gradient-boosted trees from CatBoost, which handles categorical columns natively.

    Parameters
    ----------
    params : dict, optional
        CatBoost's parameters, under any of their aliases. The default ``learning_rate`` is 0.08.
    rounds : int, default 400
        The maximum number of boosting rounds, unless `params` sets ``iterations``.
    patience : int, optional
        Stop after this many rounds without improvement on the early-stopping set.

    Attributes
    ----------
    model_bytes_ : bytes
        The trees, in CatBoost's binary format.
    """

    name = "catboost"
    description = "CatBoost"
    search_space = {"learning_rate": (0.02, 0.3), "depth": (4, 8), "l2_leaf_reg": (1.0, 100.0)}
    objective_param = "loss_function"
    # CatBoost has no gamma deviance. That is the limit of the Tweedie deviance as its power approaches 2.
    library_objectives = {"squared": "RMSE", "gamma": "Tweedie:variance_power=1.99", "logistic": "Logloss"}
    squared_error_aliases = ("RMSE",)
    reserved_params = {"early_stopping_rounds": "model.patience", "cat_features": "the stock_category step"}

    model_bytes_: bytes = declare_fitted_field()

    def _train_trees(self, train_set: WeightedSample, stopping_set: WeightedSample | None, context: Context) -> int:
        params = self._normalize_params()
        defaults = {
            "loss_function": self.library_objectives[self.objective_],
            "iterations": self.rounds,
            "learning_rate": 0.08,
            "random_seed": context.seed,
            "thread_count": context.threads,
            "allow_writing_files": False,
        }
        if "verbose" not in params and "silent" not in params:  # CatBoost accepts only one logging parameter
            defaults["logging_level"] = "Silent"
        stopping_options = {}
        if stopping_set:
            stopping_options = {"eval_set": self._build_pool(*stopping_set), "early_stopping_rounds": self.patience}
        model = import_dependency("catboost").CatBoost(defaults | params)
        model.fit(self._build_pool(*train_set), **stopping_options)
        with tempfile.TemporaryDirectory() as directory:  # CatBoost serializes only to a file
            model_path = Path(directory, "model.cbm")
            model.save_model(str(model_path))
            self.model_bytes_ = model_path.read_bytes()
        return model.tree_count_

    def _predict_matrix(self, x: np.ndarray, thread_count: int) -> np.ndarray:
        model = import_dependency("catboost").CatBoost().load_model(blob=self.model_bytes_)
        scores = model.predict(self._build_pool(x), prediction_type="RawFormulaVal", thread_count=thread_count)
        if self._objective.is_probability:
            return self._objective.apply_inverse_link(scores)
        # `params` may have replaced the objective, so the link is that of the fitted model.
        library_objective, _, _ = model.get_all_params()["loss_function"].partition(":")
        return np.exp(scores) if library_objective in LOG_LINK_OBJECTIVES else scores

    def _get_parameter_errors(self) -> tuple[type[Exception], ...]:
        return ValueError, TypeError, import_dependency("catboost").CatBoostError

    def _get_canonical_names(self) -> Mapping[str, str]:
        names = inspect.signature(import_dependency("catboost").CatBoostRegressor).parameters
        return {name: name for name in names} | ALIASES

    def _build_pool(self, x: np.ndarray, y: np.ndarray | None = None, weight: np.ndarray | None = None) -> Any:
        table = pd.DataFrame(x)
        category_indices = list(self.encoding_.level_counts)
        for index in category_indices:  # CatBoost takes neither floats nor NaN as categories
            table[index] = table[index].fillna(MISSING_CATEGORY_CODE).astype(int)
        return import_dependency("catboost").Pool(table, y, cat_features=category_indices, weight=weight)
