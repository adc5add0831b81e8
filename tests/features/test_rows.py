"""The columns that a formula can read, and the values that it may return."""

import numpy as np
import pandas as pd
import pytest

import kit


@pytest.fixture
def two_buckets(tmp_path):
    """A data directory with non-standard columns. Each bucket's first trade precedes its first quote."""
    quotes = pd.DataFrame({"time_id": [1, 1, 2], "seconds_in_bucket": [2, 7, 5], "bid_price1": [10.0, 11, 12]})
    quotes = quotes.assign(ask_price1=20.0, bid_size1=1, ask_size1=1, Bid_Size5=[50, 60, 70])
    trades = pd.DataFrame({"time_id": [1, 1, 1, 1, 2], "seconds_in_bucket": [1, 2, 6, 9, 4], "side": [1, -1, 1, 1, 1]})
    trades = trades.assign(price=15.0, size=1, order_count=1)
    for source, rows in {"book": quotes, "trade": trades}.items():
        rows.assign(stock_id=0).to_parquet(tmp_path / f"{source}_train.parquet", partition_cols=["stock_id"])
    (tmp_path / "train.csv").write_text("stock_id,time_id,target\n0,1,1\n0,2,1\n")
    return kit.DataFolder(tmp_path)


def test_trade_rows_read_prevailing_quote(two_buckets):
    @kit.trade_feature(stats=["sum", "count"])
    def signed_bid(trades):
        return trades.side * trades.book.bid_price1

    table = kit.build_features(two_buckets, [signed_bid])

    np.testing.assert_array_equal(table, [[-10 + 10 + 11, 3], [0, 0]])


def test_rows_read_non_standard_book_column(two_buckets):
    features = [
        kit.trade_feature(stats=["last"], name="level5")(lambda trades: trades.book.bid_size5),
        kit.book_feature(name="level5")(lambda book: book.bid_size5),
    ]

    table = kit.build_features(two_buckets, features)

    np.testing.assert_array_equal(table, [[60, 55], [np.nan, 70]])


@pytest.mark.parametrize(
    ("formula", "expected_message"),
    [
        (lambda book: book.bid_size1.mean(), "one value for each row"),
        (lambda book: book.bid_sise1, "'bid_sise1', and the files' numeric ones are: .*bid_size1"),
        (lambda book: book.bid_size3, "'bid_size3', and the files' numeric ones are"),
    ],
    ids=["scalar_result", "misspelled_column", "absent_column"],
)
def test_rows_reject_invalid_formula(market, formula, expected_message):
    feature = kit.book_feature(name="invalid")(formula)

    with pytest.raises(kit.InputError, match=expected_message):
        kit.build_features(kit.DataFolder(market), [feature])


def test_rows_columns_are_read_only(market):
    @kit.book_feature
    def doubled_size(book):
        sizes = book.bid_size1
        sizes *= 2
        return sizes

    with pytest.raises(ValueError, match="read-only"):
        kit.build_features(kit.DataFolder(market), [doubled_size])
