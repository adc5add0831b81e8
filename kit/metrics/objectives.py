"""The training objectives. A `Loss` names one, and every model minimizes it under that loss's sample weights.

This module holds what depends on the objective alone. A model keeps only what is particular to its library.
"""

from typing import ClassVar, Literal

import numpy as np

type ObjectiveName = Literal["squared", "gamma", "logistic"]

# Gradients are clipped at this ratio of realized to forecast variance, so that one extreme row cannot dominate a step.
MAX_VARIANCE_RATIO = 50


class Objective:
    """A per-row function of a model's raw score ``s`` and its target ``y``.

    Attributes
    ----------
    target_power : int
        Models learn the volatility raised to this power.
    is_variance : bool
        Whether y is a variance. Its heavy tail needs stronger regularization, and its forecast must be positive.
    is_probability : bool
        Whether y is 0 or 1, and the forecast is a probability.
    gauss_newton_step_count : int
        The iterations that a log-linear regression needs to converge.
    max_leaf_step : float
        The limit on the score that one leaf of a boosted tree adds. 0 is no limit.
    """

    target_power: ClassVar[int] = 1
    is_variance: ClassVar[bool] = False
    is_probability: ClassVar[bool] = False
    gauss_newton_step_count: ClassVar[int] = 3
    max_leaf_step: ClassVar[float] = 0

    def apply_inverse_link(self, score: np.ndarray) -> np.ndarray:
        """Convert raw scores to forecasts of y."""
        raise NotImplementedError

    def compute_gradient(self, score: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Compute each row's derivative with respect to its score. For a canonical link, that is the residual."""
        return self.apply_inverse_link(score) - y


class SquaredError(Objective):
    """``(s - y)**2 / 2``, with the identity link."""

    def apply_inverse_link(self, score: np.ndarray) -> np.ndarray:
        """Return the scores unchanged."""
        return score


class GammaDeviance(Objective):
    """``y * exp(-s) + s``, which is half the gamma deviance up to a constant, with the log link."""

    target_power = 2
    is_variance = True
    gauss_newton_step_count = 8
    max_leaf_step = 0.4

    def apply_inverse_link(self, score: np.ndarray) -> np.ndarray:
        """Return ``exp(score)``."""
        return np.exp(score)

    def compute_gradient(self, score: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Compute ``1 - min(y * exp(-score), MAX_VARIANCE_RATIO)``."""
        return 1 - (y * np.exp(-score)).clip(max=MAX_VARIANCE_RATIO)


class CrossEntropy(Objective):
    """``log(1 + exp(s)) - y * s``, with the logit link."""

    is_probability = True

    def apply_inverse_link(self, score: np.ndarray) -> np.ndarray:
        """Return ``1 / (1 + exp(-score))``."""
        from scipy.special import expit  # slow to import

        return expit(score)


OBJECTIVES: dict[ObjectiveName, Objective] = {
    "squared": SquaredError(),
    "gamma": GammaDeviance(),
    "logistic": CrossEntropy(),
}
