"""The baseline forecast."""

import numpy as np
import pandas as pd
import pytest

import kit
from kit.models import FirstGuess
from kit.steps.context import Context


@pytest.fixture
def grid_table(make_table):
    """Stock 0 has a fine price grid, and stock 1 a coarse one."""
    return make_table(relative_rv=np.zeros((2, 200)), coarseness=[[0] * 200, [0.5] * 200])


@pytest.fixture
def log_linear_table(make_table):
    table = make_table(relative_rv=[np.full(200, np.log(0.01))], x=[np.linspace(-1, 1, 200)])
    return table.assign(target=0.01 * np.exp(0.6 * table.x - 0.2))


def make_grid_target(grid_table, low_target):
    """Return a target of 1, apart from `low_target` in every fourth bucket of stock 1."""
    return pd.Series([1] * 200 + [1, 1, 1, low_target] * 50, grid_table.index)


@pytest.mark.parametrize(
    ("loss", "low_target", "expected_log_decrease"), [(kit.rmspe, 0.5, 1.25), (kit.rmspe, 1, 0), (kit.qlike, 0.5, 0)]
)
def test_tick_correction_applies_only_to_low_targets_under_rmspe(grid_table, loss, low_target, expected_log_decrease):
    target = make_grid_target(grid_table, low_target)

    step = FirstGuess(shrinkage=0).fit(grid_table, target, Context(loss, inputs=["coarseness"]))
    baseline = step.transform(grid_table).first_guess

    assert np.log(baseline.iloc[0] / baseline.iloc[-1]) == pytest.approx(expected_log_decrease, abs=1e-6)


@pytest.mark.parametrize("loss", [kit.rmspe, kit.qlike])
def test_tick_correction_is_zero_if_coarseness_is_masked(grid_table, loss):
    target = make_grid_target(grid_table, low_target=0.5)

    step = FirstGuess().fit(grid_table, target, Context(loss, inputs=[]))

    assert step.tick_correction_ == 0


def test_baseline_shrinks_regression_to_a_quarter(log_linear_table):
    step = FirstGuess(penalty=1e-6).fit(log_linear_table, log_linear_table.target, Context(kit.rmspe, inputs=["x"]))

    baseline = step.transform(log_linear_table).first_guess

    np.testing.assert_allclose(baseline, 0.01 * np.exp(0.15 * log_linear_table.x - 0.05), rtol=1e-5)


def test_baseline_falls_back_to_median_target_without_past_rv(log_linear_table):
    step = FirstGuess(penalty=1e-6).fit(log_linear_table, log_linear_table.target, Context(kit.rmspe, inputs=["x"]))

    baseline = step.transform(log_linear_table.assign(relative_rv=np.nan, x=0)).first_guess

    np.testing.assert_allclose(baseline, log_linear_table.target.median() * np.exp(-0.05), rtol=1e-4)


@pytest.mark.parametrize(("loss", "optimum"), [(kit.rmspe, (1 + 1 / 1.5) / (1 + 1 / 1.5**2)), (kit.Loss(), 1.5**0.5)])
def test_baseline_intercept_minimizes_loss(make_table, loss, optimum):
    table = make_table(relative_rv=[[0, 0]], target=[[1, 1.5]])

    step = FirstGuess(shrinkage=1).fit(table, table.target, Context(loss))

    np.testing.assert_allclose(step.transform(table).first_guess, optimum, rtol=1e-4)


@pytest.mark.parametrize(("market_columns", "penalty"), [([], 600), (["x"], 6000)])
def test_baseline_penalizes_market_column_more(make_table, market_columns, penalty):
    row_count = 600
    table = make_table(relative_rv=[np.zeros(row_count)], x=[np.linspace(-1, 1, row_count)])

    step = FirstGuess().fit(table, np.exp(0.1 * table.x), Context(inputs=["x"], market_columns=market_columns))

    slope = step.columns_.slope.x * step.columns_.gain.x
    assert slope == pytest.approx(0.1 * row_count / (row_count + penalty), rel=0.01)
