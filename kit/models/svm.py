"""A support vector machine with an RBF kernel."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from pydantic import PositiveFloat, PositiveInt
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import GammaRegressor, LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import LinearSVC, LinearSVR

from kit._runtime.components import declare_fitted_field
from kit.models.base import Model
from kit.steps.context import Context

# The default gamma is this divided by the number of columns. Two random standardized rows then have a kernel of 2/3.
DEFAULT_GAMMA_NUMERATOR = 0.2
EPSILON = 0.01  # the half-width of the regression's insensitive band, for a target near 1


@dataclass(repr=False, eq=False)
class SVM(Model):
    """A linear support vector machine on Nystroem features of the kernel ``exp(-gamma * |x - x'|**2)``.

    Parameters
    ----------
    c : float, default 0.1
        scikit-learn's ``C``: the weight of the training error relative to the L2 penalty. Lower regularizes more.
    gamma : float, optional
        The kernel's coefficient. By default, 0.2 divided by the number of columns.
    centres : int, default 400
        The number of rows that span the approximation. With no more training rows than that, the kernel is exact.
    max_rows : int, default 100000
        The maximum number of training rows, which are sampled at random.

    Attributes
    ----------
    gamma_ : float
        The kernel's coefficient.
    centres_, slope_, intercept_ : numpy.ndarray
        The raw score is ``kernel(x, centres_) @ slope_ + intercept_``.
    """

    c: PositiveFloat = 0.1
    gamma: PositiveFloat | None = None
    centres: PositiveInt = 400
    max_rows: PositiveInt = 100_000

    name = "svm"
    description = "a support vector machine"
    search_space = {"c": (0.003, 10.0), "gamma": (1e-4, 0.1)}

    gamma_: float = declare_fitted_field()
    centres_: np.ndarray = declare_fitted_field()
    slope_: np.ndarray = declare_fitted_field()
    intercept_: np.ndarray = declare_fitted_field()

    def _fit_matrix(self, x: np.ndarray, y: np.ndarray, weight: np.ndarray, context: Context) -> None:
        rows = np.random.default_rng(context.seed).permutation(len(y))[: self.max_rows]
        self.gamma_ = self.gamma or DEFAULT_GAMMA_NUMERATOR / x.shape[1]
        nystroem = Nystroem(gamma=self.gamma_, n_components=min(self.centres, len(rows)), random_state=context.seed)
        features = nystroem.fit_transform(x[rows].astype(float))
        estimator, multiplier, offset = FIT_FUNCTIONS[self.objective_](features, y[rows], weight[rows], self.c)
        # The three linear maps are composed, so that prediction needs only the kernel and one product.
        self.centres_ = nystroem.components_
        self.slope_ = multiplier * nystroem.normalization_.T @ np.ravel(estimator.coef_)
        self.intercept_ = multiplier * np.ravel(estimator.intercept_) + offset

    def _predict_matrix(self, x: np.ndarray, thread_count: int) -> np.ndarray:
        kernel = rbf_kernel(x, self.centres_, gamma=float(self.gamma_))
        return self._objective.apply_inverse_link(kernel @ self.slope_ + self.intercept_)


class _LinearFit(NamedTuple):
    """A fitted linear estimator whose output, times `multiplier` plus `offset`, is the objective's raw score."""

    estimator: Any
    multiplier: float = 1.0
    offset: float = 0.0


def _fit_regressor(features: np.ndarray, y: np.ndarray, weight: np.ndarray, c: float) -> _LinearFit:
    mean = np.average(y, weights=weight)  # y is centered, because LinearSVR also penalizes its intercept
    regressor = LinearSVR(C=c, loss="squared_epsilon_insensitive", epsilon=EPSILON, dual=False)
    return _LinearFit(regressor.fit(features, y - mean, sample_weight=weight), offset=mean)


def _fit_gamma_regressor(features: np.ndarray, y: np.ndarray, weight: np.ndarray, c: float) -> _LinearFit:
    """Fit gamma deviance, with the penalty of a support vector machine."""
    regressor = GammaRegressor(alpha=1 / (c * len(y)), max_iter=1000)
    return _LinearFit(regressor.fit(features, y, sample_weight=weight))


def _fit_classifier(features: np.ndarray, y: np.ndarray, weight: np.ndarray, c: float) -> _LinearFit:
    """Fit a classifier, and convert its margin to log odds by Platt scaling."""
    classifier = LinearSVC(C=c, dual=False).fit(features, y, sample_weight=weight)
    margins = classifier.decision_function(features)
    calibration = LogisticRegression().fit(margins[:, None], y, sample_weight=weight)
    return _LinearFit(classifier, calibration.coef_.item(), calibration.intercept_.item())


FIT_FUNCTIONS = {"squared": _fit_regressor, "gamma": _fit_gamma_regressor, "logistic": _fit_classifier}
