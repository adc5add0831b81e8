"""The coarseness of the price grid."""

import numpy as np
import pytest

from kit.steps import PriceGrid


@pytest.fixture
def table(make_table):
    """Stock 0 has a fine grid, with one overestimated tick and one missing. Stock 1 has a coarse grid."""
    return make_table(
        relative_tick=np.log([[0.1, 0.1, 0.1, 5, np.nan], [2] * 5]),
        relative_rv=np.zeros((2, 5)),
        surprise_rv=[[0, np.log(2), 0, 0, 0], [0] * 5],
    )


def test_coarseness_is_capped_squared_ratio_of_tick_to_implied_rv(table):
    capped = 0.01 * np.exp(2 * 0.7)
    imputed = 0.01 * np.exp(2 * 0.2)

    columns = PriceGrid().fit(table, None).transform(table)

    np.testing.assert_allclose(columns.coarseness, [0.01, 0.04, 0.01, capped, imputed] + [0.6] * 5, rtol=1e-5)


def test_coarseness_uses_spread_if_smaller_than_tick(table):
    columns = PriceGrid().fit(table, None).transform(table.assign(relative_spread=np.log(0.05)))

    np.testing.assert_allclose(columns.coarseness.iloc[0], 0.0025, rtol=1e-5)


def test_price_grid_adds_no_column_without_tick_or_spread(table):
    table = table.drop(columns="relative_tick")

    columns = PriceGrid().fit(table, None).transform(table)

    assert columns.columns.empty
