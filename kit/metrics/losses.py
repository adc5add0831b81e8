"""The losses that score a forecast, and that determine how models are trained for it."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from kit.metrics.bootstrap import LossDifference, compute_difference_interval
from kit.metrics.objectives import MAX_VARIANCE_RATIO, OBJECTIVES, ObjectiveName

# In a Gauss-Newton step, a forecast that is more than about three times too high counts as three times too high.
MAX_LOG_ERROR = 1.1


@dataclass(frozen=True)
class Loss:
    """Root mean squared error, and the base class of all losses.

    ``loss(target, forecast)`` is ``score(mean(errors(target, forecast)))``, and lower is better. A subclass overrides
    `errors` and `score` to define its value. To train for that value, it also sets `objective` and overrides:

    - `weights`, so that the weighted objective equals or approximates the loss;
    - `linearised`, which fits the baseline forecast and the HAR (heterogeneous autoregressive) benchmark;
    - `blend_weights`, unless its default of weighted least squares suits the loss.

    Attributes
    ----------
    name : str
        The label in scores and reports.
    objective : {"squared", "gamma", "logistic"}
        What models minimize under `weights`: the squared error of volatility, the gamma deviance of variance, or
        the cross-entropy of a probability.
    penalizes_overprediction : bool
        Whether one target far below its forecast can outweigh thousands of other rows.
    """

    name: ClassVar[str] = "rmse"
    objective: ClassVar[ObjectiveName] = "squared"
    penalizes_overprediction: ClassVar[bool] = False

    @property
    def power(self) -> int:
        """The power of the target that models learn: 2 (variance) for the gamma objective, and otherwise 1."""
        return OBJECTIVES[self.objective].target_power

    def errors(self, target: np.ndarray, forecast: np.ndarray) -> np.ndarray:
        """Compute each row's term of the loss, ``(forecast - target)**2``."""
        return (forecast - target) ** 2

    def score(self, mean_error: np.ndarray) -> np.ndarray:
        """Convert means of `errors` to values of the loss, elementwise: ``sqrt(mean_error)``."""
        return np.sqrt(mean_error)

    def weights(self, target: np.ndarray, unit: float = 1.0) -> np.ndarray:
        """Compute the sample weights for training, which are all 1.

        Parameters
        ----------
        target : numpy.ndarray
            The targets, divided by the baseline forecast if the recipe has one.
        unit : float, default 1
            The model learns ``target / unit``. Use it to keep the weights near 1.

        Returns
        -------
        numpy.ndarray
            A positive weight for each row.
        """
        return np.ones(len(target))

    def linearised(self, log_error: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Linearize the loss for a Gauss-Newton step. The default is least squares in logs.

        Parameters
        ----------
        log_error : numpy.ndarray
            ``log(forecast / target)`` for each row.

        Returns
        -------
        residual, derivative : numpy.ndarray
            Up to a common factor, ``residual * derivative`` is the first derivative of the row's term with respect
            to `log_error`, and ``derivative**2`` approximates the second.
        """
        return log_error, np.ones_like(log_error)

    def blend_weights(self, forecasts: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Find the convex combination ``w`` that minimizes ``sum(weights(target) * (forecasts @ w - target)**2)``.

        Parameters
        ----------
        forecasts : numpy.ndarray of shape (row_count, member_count)
            Each ensemble member's forecasts of `target`.
        target : numpy.ndarray
            The scaled target that the members learned, which has been raised to `power`.

        Returns
        -------
        numpy.ndarray of shape (member_count,)
            Non-negative weights that sum to 1.
        """
        from scipy.optimize import nnls  # slow to import

        row_count, member_count = forecasts.shape
        residuals = (forecasts - target[:, None]) * np.sqrt(self.weights(target) / row_count)[:, None]
        # The last equation penalizes a sum other than 1. After rescaling, its optimum is that of the exact constraint.
        coefficients = np.vstack([residuals, np.ones(member_count)])
        solution, _ = nnls(coefficients, np.append(np.zeros(row_count), 1))
        return solution / solution.sum()

    def __call__(self, target: ArrayLike, forecast: ArrayLike) -> float:
        """Compute the loss of `forecast`. The two arrays are matched by position."""
        errors = self.errors(np.asarray(target, float), np.asarray(forecast, float))
        return float(self.score(errors.mean()))

    def difference(
        self, target: pd.Series, before: pd.Series, after: pd.Series, starts: pd.Series | None = None
    ) -> LossDifference:
        """Compute ``loss(target, after) - loss(target, before)``, with a 95% block-bootstrap confidence interval.

        Parameters
        ----------
        target, before, after : pandas.Series
            The target and two forecasts of it, indexed by (stock_id, time_id). Whole time_ids are resampled, since
            their stocks' errors are correlated.
        starts : pandas.Series, optional
            Start times, with the index level ``time_id``. If given, contiguous blocks of time are also resampled, and
            the widest interval is returned.

        Returns
        -------
        LossDifference
            ``difference``, ``low`` and ``high``. Negative values favor `after`.
        """
        errors_before = self.errors(target, before)
        errors_after = self.errors(target, after)
        low, high = compute_difference_interval(errors_before, errors_after, self.score, starts)
        return LossDifference(self(target, after) - self(target, before), low, high)


class RMSPE(Loss):
    """Root mean squared percentage error, the competition's metric: ``sqrt(mean((forecast / target - 1)**2))``.

    It is squared error under the weights ``1 / target**2``. Dividing the target and the forecast by the same baseline
    does not change it.
    """

    name = "rmspe"
    penalizes_overprediction = True

    def errors(self, target: np.ndarray, forecast: np.ndarray) -> np.ndarray:
        """Compute ``(forecast / target - 1)**2``."""
        return (forecast / target - 1) ** 2

    def weights(self, target: np.ndarray, unit: float = 1.0) -> np.ndarray:
        """Compute ``(unit / target)**2``."""
        return target**-2.0 * unit**2

    def linearised(self, log_error: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the residual ``exp(log_error) - 1`` and its derivative, with `log_error` clipped from above."""
        ratio = np.exp(log_error.clip(max=MAX_LOG_ERROR))
        return ratio - 1, ratio


class QLIKE(Loss):
    """The quasi-likelihood loss: ``mean(u - log(u) - 1)``, with ``u = (target / forecast)**2`` (Patton, 2011).

    It is half the gamma deviance of the variance, so its optimal forecast is the root of the expected variance.
    Dividing the target and the forecast by the same baseline does not change it.
    """

    name = "qlike"
    objective = "gamma"

    def errors(self, target: np.ndarray, forecast: np.ndarray) -> np.ndarray:
        """Compute ``u - log(u) - 1``."""
        variance_ratio = (target / forecast) ** 2
        return variance_ratio - np.log(variance_ratio) - 1

    def score(self, mean_error: np.ndarray) -> np.ndarray:
        """Return `mean_error` unchanged."""
        return mean_error

    def linearised(self, log_error: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the residual ``(1 - u) / 2``, with u clipped from above, and its expected derivative, which is 1."""
        variance_ratio = np.exp(-2 * log_error).clip(max=MAX_VARIANCE_RATIO)
        return (1 - variance_ratio) / 2, np.ones_like(log_error)

    def blend_weights(self, forecasts: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Find the convex combination with the least QLIKE. `forecasts` and `target` are variances."""
        from scipy.optimize import minimize  # slow to import

        member_count = forecasts.shape[1]
        result = minimize(
            lambda weights: self(np.sqrt(target), np.sqrt(forecasts @ weights)),
            np.full(member_count, 1 / member_count),
            bounds=[(0, 1)] * member_count,
            constraints={"type": "eq", "fun": lambda weights: weights.sum() - 1},
        )
        solution = result.x.clip(0)
        return solution / solution.sum()


class BalancedLogLoss(Loss):
    """Log loss for a target of 0 or 1 and a forecast probability. In training, both classes have equal total weight."""

    name = "log_loss"
    objective = "logistic"

    def errors(self, target: np.ndarray, forecast: np.ndarray) -> np.ndarray:
        """Compute the negative log of the probability that `forecast` assigns to the true class."""
        return -np.log(np.where(target == 1, forecast, 1 - forecast))

    def score(self, mean_error: np.ndarray) -> np.ndarray:
        """Return `mean_error` unchanged."""
        return mean_error

    def weights(self, target: np.ndarray, unit: float = 1.0) -> np.ndarray:
        """Compute ``row_count / (2 * class_size)``, where ``class_size`` counts the rows of the same class."""
        positive_count = target.sum()
        class_sizes = np.where(target == 1, positive_count, len(target) - positive_count)
        return len(target) / (2 * class_sizes)


def compute_bias(target: ArrayLike, forecast: ArrayLike) -> float:
    """Compute ``mean((target / forecast)**2)``: 1 for an unbiased forecast of variance, and above 1 for a low one."""
    return float(np.mean((np.asarray(target, float) / np.asarray(forecast, float)) ** 2))


rmspe = RMSPE()
qlike = QLIKE()
LOSSES = {loss.name: loss for loss in (rmspe, qlike)}
