"""The scale-free ratios."""

import numpy as np
import pandas as pd
import pytest

import kit
from kit.features.sets import FEATURE_SETS
from kit.steps import Relative


def build_forecast_table(directory):
    return kit.build_table(kit.DataFolder(directory), FEATURE_SETS["forecast"])


def write_single_bucket(directory):
    """Write four quotes with a WAP of 100, 101, 100 and 103, and three trades."""
    mid = np.array([100.0, 101, 100, 103])
    sizes = [10, 10, 10, 40]
    quotes = pd.DataFrame({"bid_price1": mid - 0.5, "ask_price1": mid + 0.5, "bid_size1": sizes, "ask_size1": sizes})
    quotes["seconds_in_bucket"] = [0, 100, 400, 590]
    trades = pd.DataFrame({"price": [100.0, 102, 101], "size": [100, 4, 25], "order_count": [1, 2, 3]})
    trades["seconds_in_bucket"] = [100, 400, 590]
    for source, rows in {"book": quotes, "trade": trades}.items():
        path = directory / f"{source}_train.parquet"
        rows.assign(stock_id=0, time_id=0).to_parquet(path, partition_cols=["stock_id"])
    (directory / "train.csv").write_text("stock_id,time_id,target\n0,0,0.01\n")


def test_relative_matches_values_computed_by_hand(tmp_path):
    write_single_bucket(tmp_path)
    small_return = np.log(1.01)
    large_return = np.log(1.03)
    trade_returns = np.log([102 / 100, 102 / 101])
    rv = np.sqrt(2 * small_return**2 + large_return**2)
    trade_rv = np.sqrt(np.sum(trade_returns**2))
    spread = np.mean([1 / 100, 1 / 101, 1 / 100, 1 / 103])
    expected_ratios = {
        "rv": rv,
        "trades": 3 + 1,
        "volume": 129 + 1,
        "rv_per_trade": rv / 2,
        "orders": 6 / 3,
        "size": (10 + 2 + 5) / 3,
        "top_orders": 3 / 6,
        "top_size": 100 / 130,
        "trade_rv": trade_rv / rv,
        "jump": trade_returns[0] / trade_rv,
        "range": np.log(1.02) / rv,
        "pace10": np.sqrt((trade_returns[1] ** 2 / trade_rv**2 + 0.02) / 0.12),
        "book_pace50": np.sqrt(((small_return**2 + large_return**2) / rv**2 + 0.02) / 0.52),
        "book_moves": (2 * small_return + large_return) / rv,
        "book_jump": large_return / rv,
        "mid_moves": 3 + 1,
        "spread": spread / rv,
        "last_spread": 1 / 103 / spread,
        "depth": 35,
        "last_depth": 80 / 35,
        "turnover": 130 / 35,
        "last_turnover": 130 / 80,
    }

    columns = Relative().transform(build_forecast_table(tmp_path))

    row = columns.iloc[0].rename(lambda name: name.removeprefix("relative_"))
    assert np.exp(row[list(expected_ratios)]).to_dict() == pytest.approx(expected_ratios, rel=1e-4)
    assert row["return"] == pytest.approx(small_return / rv, rel=1e-4)
    assert row["round_lots"] == pytest.approx(1 / 3, rel=1e-4)


def test_relative_is_invariant_to_price_level(market, tmp_path):
    data = kit.DataFolder(market)
    data.target.loc[[0]].to_csv(tmp_path / "train.csv")
    for source in data.sources:
        rows = pd.read_parquet(market / f"{source}_train.parquet" / "stock_id=0")
        scaled_rows = rows.assign(stock_id=0, **rows.filter(like="price") * 64)
        scaled_rows.to_parquet(tmp_path / f"{source}_train.parquet", partition_cols=["stock_id"])

    scaled = Relative().transform(build_forecast_table(tmp_path))
    original = Relative().transform(build_forecast_table(market).loc[[0]])

    pd.testing.assert_frame_equal(scaled, original, atol=1e-4)
