"""The built-in feature sets against the reference implementation and against known values of real data."""

import numpy as np
import pytest

import kit
from kit.features.sets import FEATURE_SETS
from tests import reference


def assert_matches_reference(directory, features, row_stride):
    table = kit.build_features(kit.DataFolder(directory, ["book", "trade"]), features, stocks=[0, 5])
    # The statistic "tick" has no reference implementation. Other tests compare it with the true tick size.
    table = table.drop(columns=table.filter(like="_tick").columns).iloc[::row_stride]

    expected = reference.compute_feature_table(directory, table.index, table.columns)

    for column in table:
        np.testing.assert_allclose(table[column], expected[column], rtol=1e-6, atol=1e-13, err_msg=column)


@pytest.mark.parametrize("set_name", FEATURE_SETS)
def test_feature_set_matches_reference_on_simulated_data(market, set_name):
    assert_matches_reference(market, FEATURE_SETS[set_name], row_stride=6)


@pytest.mark.parametrize("set_name", FEATURE_SETS)
def test_feature_set_matches_reference_on_real_data(real_data, set_name):
    assert_matches_reference(real_data / "ashare", FEATURE_SETS[set_name], row_stride=50)


@pytest.mark.parametrize(("set_name", "expected_count"), [("baseline", 26), ("clusters", 89)])
def test_feature_set_has_expected_column_count(set_name, expected_count):
    assert sum(len(feature.columns(600)) for feature in FEATURE_SETS[set_name]) == expected_count


@pytest.fixture(scope="module")
def visible_test_table(real_data):
    return kit.build_features(kit.DataFolder(real_data / "optiver-visible-test"), FEATURE_SETS["clusters"], "test")


def test_realized_volatility_matches_known_values(visible_test_table):
    values = visible_test_table.loc[(0, 4), ["book_wap1_return_rv", "book_wap2_return_rv", "trade_price_return_rv"]]

    np.testing.assert_allclose(values, [0.0002941987, 0.0002519969, 0.0002951509], rtol=1e-6)


def test_empty_bucket_has_zero_sums_and_other_statistics_missing(visible_test_table):
    empty_bucket = visible_test_table.loc[0, 32]
    sums = empty_bucket.filter(regex="_sum|_count")

    assert (sums == 0).all()
    assert empty_bucket.drop(sums.index).isna().all()


@pytest.fixture(scope="module")
def real_trades(real_data):
    return kit.DataFolder(real_data / "optiver-trades", ["trade", "extra"])


def test_trade_features_match_known_values(real_trades):
    expected = {
        "trade_seconds_count": 40,
        "trade_price_return_rv": 0.00200589,
        "trade_seconds_count_last300": 21,
        "trade_price_return_rv_last300": 0.00130800,
        "trade_size_sum": 3179,
        "trade_orders_sum": 110,
        "trade_amount_sum": 3190.139,
        "trade_tendency_sum": 19.26516,
        "trade_above_mean_sum": 24,
        "trade_below_mean_sum": 16,
        "trade_uptick_sum": 22,
        "trade_downtick_sum": 16,
        "trade_squared_size_sum": 799_145,
        "trade_size_iqr": 107.75,
    }

    bucket = kit.build_features(real_trades, FEATURE_SETS["clusters"], stocks=[0]).loc[0, 5]

    assert bucket[list(expected)].to_dict() == pytest.approx(expected, rel=5e-6)


def test_extra_past_rv_has_known_rmspe(real_trades):
    assert kit.rmspe(real_trades.target, real_trades.read_extra("train").past_rv) == pytest.approx(0.3508, abs=5e-5)
