"""The steps `market` and `peers`."""

import numpy as np
import pytest

from kit.steps import Market, Peers
from kit.steps.context import DEFAULT_CONTEXT
from kit.steps.pipeline import PipelineState, fit_steps


@pytest.fixture
def ratios(make_table):
    return make_table(relative_rv=[[1, 3], [10, 16]], relative_return=[[0, 4], [0, -2]])


def test_market_splits_ratios_into_norm_and_deviations(ratios):
    columns = Market().fit(ratios, None).transform(ratios)

    assert columns.to_dict("list") == {
        "excess_rv": [-1, 1, -3, 3],
        "norm_rv": [2, 2, 13, 13],
        "market_rv": [-2, 2, -2, 2],
        "market_return": [-0.5, 0.5, -0.5, 0.5],
        "market_std_return": [1.5] * 4,
    }


def test_market_uses_median_norm_for_unseen_stock(ratios):
    unseen_stock = ratios.loc[[0]].rename({0: 7}, level="stock_id")

    columns = Market().fit(ratios, None).transform(unseen_stock)

    assert columns.excess_rv.tolist() == [1 - 7.5, 3 - 7.5]


def test_peers_equal_ridge_regression_on_other_stocks(make_table):
    table = make_table(excess_rv=np.random.default_rng(0).normal(size=(4, 30)))

    columns = Peers().fit(table, None).transform(table)

    idiosyncratic = columns.own_rv.unstack("stock_id").to_numpy(float)
    x, y = idiosyncratic[:, 1:], idiosyncratic[:, 0]
    penalty = len(idiosyncratic) * np.mean(idiosyncratic**2)
    slopes = np.linalg.solve(x.T @ x + penalty * np.eye(3), x.T @ y)
    np.testing.assert_allclose(columns.peers_rv[0], x @ slopes, atol=1e-5)


def test_peers_do_not_overfit_training_rows_with_more_stocks_than_time_ids(make_table):
    table = make_table(excess_rv=np.random.default_rng(0).normal(size=(300, 30)))
    is_train = table.index.get_level_values("time_id") < 20

    _, state = fit_steps([Peers()], PipelineState(table), table.excess_rv, np.flatnonzero(is_train), DEFAULT_CONTEXT)

    residuals = state.table.surprise_rv
    assert residuals[is_train].std() == pytest.approx(residuals[~is_train].std(), rel=0.1)
