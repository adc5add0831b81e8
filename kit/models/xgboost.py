"""XGBoost, which the ``models`` extra installs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from kit._runtime.components import declare_fitted_field
from kit.errors import import_dependency
from kit.models.booster import Booster
from kit.steps.context import Context, WeightedSample

ALIASES = {
    "eta": "learning_rate",
    "random_state": "seed",
    "n_jobs": "nthread",
    "reg_lambda": "lambda",
    "reg_alpha": "alpha",
    "min_split_loss": "gamma",
}
# The valid names are read from XGBoost's scikit-learn wrapper, but training uses its native API. The two differ.
NATIVE_ONLY_PARAMS = {"seed", "nthread", "lambda", "alpha", "quantile_alpha", "huber_slope", "tweedie_variance_power"}
WRAPPER_ONLY_PARAMS = {
    "callbacks",
    "missing",
    "importance_type",
    "enable_categorical",
    "feature_types",
    "feature_weights",
}


@dataclass(repr=False, eq=False)
class XGBoost(Booster):
    """Gradient-boosted trees from XGBoost.

    Parameters
    ----------
    params : dict, optional
        XGBoost's parameters, under any of their aliases. The default ``learning_rate`` is 0.05.
    rounds : int, default 400
        The maximum number of boosting rounds.
    patience : int, optional
        Stop after this many rounds without improvement on the early-stopping set.

    Attributes
    ----------
    model_bytes_ : bytes
        The trees, in UBJSON.
    """

    name = "xgboost"
    description = "XGBoost"
    search_space = {
        "learning_rate": (0.01, 0.2),
        "max_depth": (3, 9),
        "min_child_weight": (1.0, 1000.0),
        "colsample_bytree": (0.15, 1.0),
    }
    objective_param = "objective"
    library_objectives = {"squared": "reg:squarederror", "gamma": "reg:gamma", "logistic": "binary:logistic"}
    squared_error_aliases = ("reg:squarederror",)
    reserved_params = {"n_estimators": "model.rounds", "early_stopping_rounds": "model.patience"}

    model_bytes_: bytes = declare_fitted_field()

    def _train_trees(self, train_set: WeightedSample, stopping_set: WeightedSample | None, context: Context) -> int:
        defaults = {
            "objective": self.library_objectives[self.objective_],
            "learning_rate": 0.05,
            "seed": context.seed,
            "nthread": context.threads,
            "max_delta_step": self._objective.max_leaf_step,
        }
        stopping_options: dict[str, Any] = {}
        if stopping_set:
            stopping_options["evals"] = [(self._build_dmatrix(stopping_set, context.threads), "early_stopping")]
            stopping_options["early_stopping_rounds"] = self.patience
        booster = import_dependency("xgboost").train(
            defaults | self._normalize_params(),
            self._build_dmatrix(train_set, context.threads),
            self.rounds,
            verbose_eval=False,
            **stopping_options,
        )
        round_count = self.rounds
        if stopping_set:
            round_count = booster.best_iteration + 1
            booster = booster[:round_count]
        self.model_bytes_ = bytes(booster.save_raw("ubj"))
        return round_count

    def _predict_matrix(self, x: np.ndarray, thread_count: int) -> np.ndarray:
        xgboost = import_dependency("xgboost")
        booster = xgboost.Booster({"nthread": thread_count}, model_file=bytearray(self.model_bytes_))
        return booster.inplace_predict(x).astype(float)

    def _get_canonical_names(self) -> Mapping[str, str]:
        wrapper_params = import_dependency("xgboost").XGBRegressor().get_params()
        names = (wrapper_params.keys() | NATIVE_ONLY_PARAMS) - WRAPPER_ONLY_PARAMS
        return {name: name for name in names} | ALIASES

    def _build_dmatrix(self, sample: WeightedSample, thread_count: int) -> Any:
        category_indices = self.encoding_.level_counts.keys()
        # XGBoost's codes for categorical and quantitative columns.
        feature_types = ["c" if index in category_indices else "q" for index in range(sample.table.shape[1])]
        return import_dependency("xgboost").DMatrix(
            sample.table,
            sample.y,
            weight=sample.weight,
            feature_types=feature_types,
            enable_categorical=True,
            nthread=thread_count,
        )
