"""A generalized linear model with an L2 penalty."""

from dataclasses import dataclass

import numpy as np
from pydantic import NonNegativeFloat
from sklearn.linear_model import GammaRegressor, LogisticRegression, Ridge

from kit._runtime.components import declare_fitted_field
from kit.models.base import Model
from kit.steps.context import Context

VARIANCE_PENALTY_FACTOR = 300  # variance is much noisier than volatility


@dataclass(repr=False, eq=False)
class Linear(Model):
    """Ridge, gamma or logistic regression on standardized inputs, according to the loss's objective.

    Parameters
    ----------
    alpha : float, default 10
        The L2 penalty. It is multiplied by 300 for the gamma objective.

    Attributes
    ----------
    slope_, intercept_ : numpy.ndarray
        The raw score is ``x @ slope_ + intercept_``.
    """

    alpha: NonNegativeFloat = 10.0

    name = "linear"
    description = "a linear regression"
    search_space = {"alpha": (0.01, 1e4)}

    slope_: np.ndarray = declare_fitted_field()
    intercept_: np.ndarray = declare_fitted_field()

    def _fit_matrix(self, x: np.ndarray, y: np.ndarray, weight: np.ndarray, context: Context) -> None:
        if self._objective.is_probability:
            regression = LogisticRegression(alpha=self.alpha, max_iter=1000)
        elif self._objective.is_variance:  # this estimator adds its penalty to the mean loss, and not to the sum
            regression = GammaRegressor(alpha=VARIANCE_PENALTY_FACTOR * self.alpha / len(y), max_iter=1000)
        else:
            regression = Ridge(self.alpha)
        regression.fit(x.astype(float), y, sample_weight=weight)
        self.slope_ = np.ravel(regression.coef_)
        self.intercept_ = np.ravel(regression.intercept_)

    def _predict_matrix(self, x: np.ndarray, thread_count: int) -> np.ndarray:
        return self._objective.apply_inverse_link(x @ self.slope_ + self.intercept_)
