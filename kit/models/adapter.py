"""Adapts any estimator with ``fit`` and ``predict`` to the interface of the built-in models."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from kit._runtime.components import declare_fitted_field, get_component_name
from kit.errors import InputError
from kit.metrics.objectives import OBJECTIVES, ObjectiveName
from kit.models.encoding import Encoding, compute_medians
from kit.models.estimator_inspection import accepts_missing_values, find_weight_parameter
from kit.steps.context import DEFAULT_CONTEXT, Context
from kit.steps.leakage import check_no_leakage, sample_time_ids
from kit.steps.panel import broadcast_by_stock
from kit.steps.scaling import subsample_rows

LEAKAGE_CHECK_TIME_ID_COUNT = 16
LEAKAGE_HINT = "Those may be later, which would leak the future. Learn from other buckets in `fit`, and seed any noise."
# A variance forecast is raised to at least this quantile of the stock's training variances. A least-squares estimator
# can otherwise forecast a variance near 0, where QLIKE diverges.
FLOOR_QUANTILE = 0.1
MISSING_CATEGORY_CODE = -1  # as pandas defines it


@dataclass
class EstimatorAdapter:
    """Gives an estimator the loss's sample weights and inputs that it accepts, and checks it for leakage.

    Parameters
    ----------
    estimator : object
        It is fitted in place. If it takes no sample weights, its rows are resampled in proportion to them.

    Attributes
    ----------
    floors_ : pandas.DataFrame or None
        For a forecast of variance, each stock's lowest allowed forecast, in the column ``floor``.
    medians_ : numpy.ndarray or None
        The values that replace missing inputs, or None if the estimator accepts those.
    encoding_ : Encoding
        The training table's columns and category levels.
    objective_ : {"squared", "gamma", "logistic"}
        The objective of the loss.
    """

    estimator: Any

    floors_: pd.DataFrame | None = declare_fitted_field()
    medians_: np.ndarray | None = declare_fitted_field()
    encoding_: Encoding = declare_fitted_field()
    objective_: ObjectiveName = declare_fitted_field()

    @property
    def name(self) -> str:
        """The estimator's component name."""
        return get_component_name(self.estimator)

    def fit(
        self, table: pd.DataFrame, y: np.ndarray, sample_weight: np.ndarray, context: Context = DEFAULT_CONTEXT
    ) -> Self:
        """Fit the estimator, and raise `InputError` if its forecasts depend on the rows of other time_ids."""
        self.encoding_ = Encoding.from_table(table)
        self.objective_ = context.loss.objective
        self.floors_ = None
        if OBJECTIVES[self.objective_].is_variance and "stock_id" in table.index.names:
            self.floors_ = pd.DataFrame({"floor": y}, table.index).groupby("stock_id").quantile(FLOOR_QUANTILE)

        sample = subsample_rows(table)
        encoded_sample = pd.DataFrame(self.encoding_.encode(sample), sample.index, self.encoding_.columns)
        self.medians_ = None
        if not accepts_missing_values(self.estimator, encoded_sample, subsample_rows(y)):
            self.medians_ = compute_medians(encoded_sample).astype(np.float32)

        weight_parameter = find_weight_parameter(self.estimator)
        if weight_parameter:
            context.call(self.estimator.fit, self._prepare_inputs(table), y, **{weight_parameter: sample_weight})
        else:
            rows = _resample_by_weight(sample_weight)
            context.call(self.estimator.fit, self._prepare_inputs(table.take(rows)), y[rows])

        if "time_id" in table.index.names:
            self._check_no_leakage(table, context)
        return self

    def predict(self, table: pd.DataFrame, context: Context = DEFAULT_CONTEXT) -> np.ndarray:
        """Predict y for each row or, for the logistic objective, the probability of class 1."""
        inputs = self._prepare_inputs(table)
        if OBJECTIVES[self.objective_].is_probability:
            return np.asarray(context.call(self.estimator.predict_proba, inputs), float)[:, 1]
        forecast = np.asarray(context.call(self.estimator.predict, inputs), float).ravel()
        if len(forecast) != len(table) or not np.isfinite(forecast).all():
            raise InputError(
                f"The model {self.name} must predict one finite number for each row. For {len(table)} rows it returned "
                f"{len(forecast)} values, of which {np.isfinite(forecast).sum()} are finite. Correct its `predict`."
            )
        if self.floors_ is None:
            return forecast
        floors = broadcast_by_stock(self.floors_, table).floor.fillna(self.floors_.floor.median())
        return np.maximum(forecast, floors.to_numpy())

    def _check_no_leakage(self, table: pd.DataFrame, context: Context) -> None:
        sample = table[sample_time_ids(table, LEAKAGE_CHECK_TIME_ID_COUNT)]
        predict = partial(self.predict, context=context)
        check_no_leakage(self, predict, sample, predict(sample), sample_time_ids(sample), LEAKAGE_HINT)

    def _prepare_inputs(self, table: pd.DataFrame) -> pd.DataFrame:
        """Impute the medians or, if the estimator accepts missing values, restore the training categories."""
        x = self.encoding_.encode(table)
        if self.medians_ is not None:
            return pd.DataFrame(np.where(np.isnan(x), self.medians_, x), table.index, self.encoding_.columns)
        inputs = pd.DataFrame(x, table.index, self.encoding_.columns)
        for name, levels in self.encoding_.levels.items():
            inputs[name] = pd.Categorical.from_codes(inputs[name].fillna(MISSING_CATEGORY_CODE).astype(int), levels)
        return inputs


def _resample_by_weight(weight: np.ndarray) -> np.ndarray:
    """Return as many row indices as there are rows, by systematic sampling in proportion to `weight`."""
    cumulative_weight = np.cumsum(weight)
    quantiles = (np.arange(len(weight)) + 0.5) / len(weight)
    return np.searchsorted(cumulative_weight, quantiles * cumulative_weight[-1])
