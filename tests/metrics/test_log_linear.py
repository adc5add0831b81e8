"""The log-linear regression."""

import numpy as np

import kit
from kit.metrics.log_linear import fit_log_linear
from tests.models.tables import simulate_skewed_variances


def test_fit_log_linear_under_qlike_gives_mean_variance_of_each_group():
    table, variance = simulate_skewed_variances()

    slope, intercept = fit_log_linear(table.to_numpy().T, np.log(variance) / 2, np.zeros(1), kit.qlike)

    group_forecasts = np.exp([intercept, intercept + slope])
    np.testing.assert_allclose(group_forecasts**2, [variance[::2].mean(), variance[1::2].mean()])
