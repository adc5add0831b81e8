"""The importer against a slow reference implementation of its rules, on random ticks.

Times are seconds since `SESSION_OPEN`. A bucket is identified by its start instead of its time_id.
"""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kit.errors import InputError
from tests.slow_ticks import compute_wap

SESSION_OPEN = pd.Timestamp("2024-01-15 09:30")
SESSIONS = {"09:30-09:31": (0, 60), "09:31:20-09:32": (80, 120)}
LEVEL_1_COLUMNS = ["bid_price1", "ask_price1", "bid_size1", "ask_size1"]
TRADE_COLUMNS = ["price", "size", "order_count"]
TABLE_NAMES = ["train", "test", "book_train", "book_test", "trade_train", "trade_test"]


def make_random_ticks(seed, row_count):
    """Make unsorted quotes and trades, with duplicate timestamps, missing prices, crossed books and zero sizes."""
    rng = np.random.default_rng(seed)

    def draw_keys():
        timestamps = SESSION_OPEN + pd.to_timedelta(rng.integers(-20, 560, row_count) * 250, "ms")
        return {"timestamp": timestamps, "symbol": rng.choice(["9", "10", "NA"], row_count, p=[0.6, 0.3, 0.1])}

    bids = rng.choice([1e5, 1e5 + 1, 1e5 + 2, np.nan], row_count, p=[0.6, 0.2, 0.15, 0.05])
    asks = bids + rng.integers(-1, 8, row_count)
    bid_sizes, ask_sizes = rng.integers(0, 9, (2, row_count))
    quotes = pd.DataFrame(draw_keys())
    quotes = quotes.assign(bid_price1=bids, ask_price1=asks, bid_size1=bid_sizes, ask_size1=ask_sizes)
    trades = pd.DataFrame(draw_keys()).assign(price=1e5 + rng.random(row_count), size=rng.integers(0, 5, row_count))
    return quotes, trades


def add_second_column(ticks):
    return ticks.assign(second=(ticks.timestamp - SESSION_OPEN) // pd.Timedelta("1s"))


def clean_quotes(quotes):
    is_valid = (quotes[LEVEL_1_COLUMNS] > 0).all(axis=1) & (quotes.bid_price1 <= quotes.ask_price1)
    quotes = add_second_column(quotes[is_valid]).sort_values("timestamp", kind="stable")
    return quotes.assign(wap=compute_wap(quotes)).groupby(["symbol", "second"]).tail(1)


def clean_trades(trades):
    trades = add_second_column(trades[trades["size"] > 0])
    trades = trades.assign(notional=trades.price * trades["size"], order_count=1)
    sums = trades.groupby(["symbol", "second"], as_index=False)[["notional", "size", "order_count"]].sum()
    return sums.assign(price=sums.notional / sums["size"])


def compute_reference_tables(quotes, trades, window, horizon, stride, test_from):
    """Return the rows of each of `TABLE_NAMES`, as lists that begin with the stock_id and the bucket's start."""
    symbols = sorted(set(quotes.symbol))
    quotes, trades = clean_quotes(quotes), clean_trades(trades)
    start_seconds = [
        start
        for session_start, session_end in SESSIONS.values()
        for start in range(session_start, session_end - window - horizon + 1, stride)
    ]
    test_start = min((start for start in start_seconds if test_from is not None and start >= test_from), default=np.inf)
    data_end = quotes.second.max() + 1

    tables = {name: [] for name in TABLE_NAMES}
    for stock_id, symbol in enumerate(symbols):
        stock_quotes = quotes[quotes.symbol == symbol].to_dict("records")
        stock_trades = trades[trades.symbol == symbol].to_dict("records")
        for start in start_seconds:
            origin = start + window
            end = origin + horizon
            if not any(start <= quote["second"] < origin for quote in stock_quotes):
                continue
            target_prices = [quote["wap"] for quote in stock_quotes if origin <= quote["second"] < end]
            target = np.sqrt((np.diff(np.log(target_prices)) ** 2).sum())
            if start >= test_start and origin <= data_end + window // 5:
                split = "test"
                tables[split].append([stock_id, start])
            elif end <= min(test_start, data_end + horizon // 5) and target > 1e-12:
                split = "train"
                tables[split].append([stock_id, start, target])
            else:
                continue
            for source, rows, columns in (
                ("book", stock_quotes, LEVEL_1_COLUMNS),
                ("trade", stock_trades, TRADE_COLUMNS),
            ):
                tables[f"{source}_{split}"] += [
                    [stock_id, start, row["second"] - start, *(row[name] for name in columns)]
                    for row in rows
                    if start <= row["second"] < origin
                ]
    return tables


def read_rows(directory, name, start_seconds):
    """Read one of `TABLE_NAMES` in the format of `compute_reference_tables`."""
    tables = [pd.read_csv(path).drop(columns="row_id", errors="ignore") for path in directory.glob(f"{name}.csv")]
    for path in sorted(directory.glob(f"{name}.parquet/*/part.parquet")):
        without_level_2 = pd.read_parquet(path).filter(regex="[^2]$")
        without_level_2.insert(0, "stock_id", int(path.parent.name.removeprefix("stock_id=")))
        tables.append(without_level_2)
    rows = []
    for table in tables:
        rows += table.assign(time_id=table.time_id.map(start_seconds)).to_numpy(float).tolist()
    return rows


@settings(max_examples=20)
@given(
    seed=st.integers(0, 10**6),
    row_count=st.integers(20, 400),
    window=st.integers(1, 25),
    horizon=st.integers(2, 25),
    stride=st.integers(1, 40),
    test_from=st.none() | st.integers(0, 100),
)
def test_import_matches_reference(run_import, seed, row_count, window, horizon, stride, test_from):
    quotes, trades = make_random_ticks(seed, row_count)
    expected = compute_reference_tables(quotes, trades, window, horizon, stride, test_from)
    options = {"window": window, "horizon": horizon, "stride": stride, "sessions": list(SESSIONS)}
    if test_from is not None:
        options["test_from"] = str(SESSION_OPEN + pd.Timedelta(seconds=test_from))
    lacks_trades = not expected["trade_train"] and not expected["trade_test"]
    lacks_test_buckets = test_from is not None and not expected["test"]
    if lacks_trades or lacks_test_buckets:
        with pytest.raises(InputError, match="bucket"):
            run_import(quotes, trades, **options)
        return

    directory = run_import(quotes, trades, **options).out

    start_times = pd.read_csv(directory / "times.csv", index_col="time_id", parse_dates=["start"]).start
    assert start_times.is_monotonic_increasing
    assert start_times.index.is_monotonic_increasing
    start_seconds = (start_times - SESSION_OPEN).dt.total_seconds()
    for name, expected_rows in expected.items():
        np.testing.assert_allclose(read_rows(directory, name, start_seconds), expected_rows, rtol=1e-7, err_msg=name)
