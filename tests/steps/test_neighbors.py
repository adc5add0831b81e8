"""The nearest stocks and time_ids."""

import numpy as np

from kit.steps import NearestStocks, NearestTimes


def test_nearest_stocks_subtract_stock_from_most_correlated_one(make_table):
    wave = np.array([1.0, -1, 1, -1])
    drift = np.array([0.1, 0.1, -0.1, -0.1])
    table = make_table(relative_rv=[wave, 2 * wave + drift, -wave, -2 * wave - drift])

    differences = NearestStocks(count=1).transform(table).alike_rv

    np.testing.assert_allclose(differences[0], wave + drift, rtol=1e-6)
    np.testing.assert_allclose(differences[2], -wave - drift, rtol=1e-6)


def test_nearest_times_find_adjacent_buckets_by_price(make_table):
    rng = np.random.default_rng(0)
    log_prices = np.cumsum(rng.normal(0, 0.004, (30, 13)), axis=1) + np.log(rng.uniform(20, 80, (30, 1)))
    log_rv = rng.normal(-6, 0.5, (30, 12))
    permutation = rng.permutation(12)
    matrices = {"log_opening_price": log_prices[:, :-1], "log_drift": np.diff(log_prices), "relative_rv": log_rv}
    table = make_table(**{name: matrix[:, permutation] for name, matrix in matrices.items()}).assign(past_rv=0.004)

    columns = NearestTimes().transform(table)

    def sort_by_time(name):
        return columns[name].unstack().to_numpy()[:, np.argsort(permutation)]

    rv_changes = np.diff(log_rv)
    np.testing.assert_allclose(sort_by_time("next1_rv")[:, :-1], rv_changes, atol=1e-5)
    np.testing.assert_allclose(sort_by_time("market_next1_rv")[0, :-1], rv_changes.mean(axis=0), atol=1e-5)
    assert np.corrcoef(sort_by_time("previous_rv")[:, 1:].ravel(), -rv_changes.ravel())[0, 1] > 0.95
