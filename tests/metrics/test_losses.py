"""The losses' values, blend weights and confidence intervals."""

import numpy as np
import pandas as pd
import pytest

import kit
from tests.models.tables import simulate_skewed_variances

KEY_NAMES = ["stock_id", "time_id"]


@pytest.fixture
def target():
    """A target of 1 for 50 stocks and 30 time_ids."""
    return pd.Series(1.0, pd.MultiIndex.from_product([range(50), range(30)], names=KEY_NAMES))


def draw_errors(seed, count):
    return np.random.default_rng(seed).normal(0, 0.2, count)


def test_rmspe_has_known_value():
    assert kit.rmspe([1, 2], [1.3, 1.2]) == pytest.approx(np.sqrt((0.09 + 0.16) / 2))


def test_qlike_has_known_values():
    assert kit.qlike([1, 2], [1, 1]) == pytest.approx((4 - np.log(4) - 1) / 2)
    assert kit.qlike([1e-3], [2e-3]) == pytest.approx(0.25 + np.log(4) - 1)


def test_blend_weights_minimize_squared_error_without_negative_weights():
    y = np.ones(4)
    errors = np.array([1.0, -1, 1, -1])
    forecasts = np.column_stack([y + errors, y - 3 * errors, y + 5])

    assert kit.Loss().blend_weights(forecasts, y) == pytest.approx([0.75, 0.25, 0], abs=1e-9)


def test_qlike_blend_weights_give_mean_variance():
    _, variance = simulate_skewed_variances()
    constant_forecasts = [1.0, 3.0]

    weights = kit.qlike.blend_weights(np.tile(constant_forecasts, (len(variance), 1)), variance)

    assert weights @ constant_forecasts == pytest.approx(variance.mean(), rel=0.01)


def test_difference_of_constant_errors_has_zero_width(target):
    assert kit.rmspe.difference(target, target * 1.3, target * 1.1) == pytest.approx((-0.2, -0.2, -0.2))


def test_difference_counts_stocks_with_identical_errors_once(target):
    before = target + np.tile(draw_errors(0, 30), 50)
    after = target + np.tile(draw_errors(1, 30), 50)

    all_stocks = kit.rmspe.difference(target, before, after)
    one_stock = kit.rmspe.difference(target.loc[[0]], before.loc[[0]], after.loc[[0]])

    assert all_stocks == pytest.approx(one_stock)
    assert one_stock.low < one_stock.difference < one_stock.high


def test_difference_interval_widens_with_serially_correlated_errors():
    run_length = 30
    shuffled_time_ids = np.random.default_rng(0).permutation(600)
    index = pd.MultiIndex.from_product([[0], shuffled_time_ids], names=KEY_NAMES)
    target = pd.Series(1.0, index)
    starts = pd.Series(np.arange(600), index.get_level_values("time_id"))
    before = target + draw_errors(0, 20).repeat(run_length)
    after = target + draw_errors(1, 20).repeat(run_length)

    independent = kit.rmspe.difference(target, before, after)
    blocked = kit.rmspe.difference(target, before, after, starts)

    expected_width = run_length**0.5 * (independent.high - independent.low)
    assert blocked.high - blocked.low == pytest.approx(expected_width, rel=0.15)
