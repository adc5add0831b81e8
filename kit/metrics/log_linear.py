"""Ridge regression of the log target, fitted for a given loss."""

import numpy as np

from kit.metrics.losses import Loss
from kit.metrics.objectives import OBJECTIVES


def fit_log_linear(regressors: np.ndarray, log_target: np.ndarray, penalties: np.ndarray, loss: Loss) -> np.ndarray:
    """Fit ``log(forecast) = slopes @ regressors + intercept`` by least squares, then by Gauss-Newton steps on `loss`.

    Parameters
    ----------
    regressors : numpy.ndarray of shape (regressor_count, row_count)
        One regressor in each row. Products are computed in this array's dtype.
    log_target : numpy.ndarray of shape (row_count,)
        The log of the target.
    penalties : numpy.ndarray of shape (regressor_count,)
        The L2 penalty on each slope. The intercept has none.
    loss : Loss
        Its `linearised` method defines the steps.

    Returns
    -------
    numpy.ndarray of shape (regressor_count + 1,)
        The slopes, followed by the intercept.
    """
    design = np.vstack([regressors, np.ones(len(log_target), regressors.dtype)])
    ridge = np.diag([*penalties, 0]).astype(float)
    coefficients = np.linalg.solve(design @ design.T + ridge, design @ log_target)
    for _ in range(OBJECTIVES[loss.objective].gauss_newton_step_count):
        log_error = coefficients.astype(design.dtype) @ design - log_target
        residual, derivative = loss.linearised(log_error)
        jacobian = design * derivative
        hessian = jacobian @ jacobian.T + ridge
        gradient = jacobian @ residual + ridge @ coefficients
        coefficients -= np.linalg.solve(hessian, gradient)
    return coefficients
