"""Recovery of prices and of the time order, on real data for which both are known."""

import numpy as np
import pandas as pd

import kit
from kit.features import book, trade
from kit.steps.prices import recover_order, recover_prices
from tests import reference


def test_tick_statistic_recovers_real_opening_price(real_data):
    data = kit.DataFolder(real_data / "ashare")
    quotes = pd.read_csv(real_data / "ashare-ticks" / "quotes.csv.gz", parse_dates=["timestamp"])
    quotes["stock_id"] = quotes.symbol.str[1:].astype(int)
    quotes["wap"] = reference.compute_book_series(quotes, 0)["wap1"]
    features = [book.quote, book.wap1.over("first"), trade.price.over("tick")]

    buckets = kit.build_features(data, features, stocks=[0, 5, 9]).reset_index()

    buckets["timestamp"] = data.starts[buckets.time_id].to_numpy()
    quotes["timestamp"] = quotes.timestamp.astype(buckets.timestamp.dtype)
    matched = pd.merge_asof(
        buckets.sort_values("timestamp"), quotes, on="timestamp", by="stock_id", direction="forward"
    ).dropna(subset="wap")
    assert len(matched) == 245
    np.testing.assert_allclose(0.01 * matched.book_wap1_first / matched.book_quote_tick, matched.wap, rtol=1e-3)
    np.testing.assert_allclose(0.01 * matched.book_wap1_first / matched.trade_price_tick, matched.wap, rtol=1e-3)


def test_recover_order_matches_timestamps(real_data):
    data = kit.DataFolder(real_data / "ashare")

    order = recover_order(recover_prices(data))

    true_ranks = data.starts[order].rank()
    assert np.corrcoef(true_ranks, np.arange(len(order)))[0, 1] > 0.8
    assert (true_ranks.diff() == 1).mean() > 0.7


def test_recover_order_from_trades_matches_known_order(real_data):
    known_positions = pd.read_csv(real_data / "optiver-order.csv", index_col="time_id").position

    order = recover_order(recover_prices(kit.DataFolder(real_data / "optiver-trades")))

    assert np.corrcoef(known_positions[order], np.arange(len(order)))[0, 1] > 0.9
