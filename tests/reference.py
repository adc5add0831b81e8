"""Reference implementations of the built-in features: pandas, one bucket at a time, directly from the definitions."""

import re

import numpy as np
import pandas as pd

STATISTICS = {
    "count": lambda x: x.count(),
    "sum": lambda x: x.sum(),
    "mean": lambda x: x.mean(),
    "std": lambda x: x.std(ddof=1),
    "max": lambda x: x.max(),
    "min": lambda x: x.min(),
    "rv": lambda x: np.sqrt((x**2).sum()) if len(x) else np.nan,
    "median": lambda x: x.median() if x.count() else np.nan,
    "iqr": lambda x: x.quantile(0.75) - x.quantile(0.25),
    "first": lambda x: x.dropna().iloc[0] if x.count() else np.nan,
    "last": lambda x: x.dropna().iloc[-1] if x.count() else np.nan,
}
COLUMN_PATTERN = re.compile(rf"(?:book|trade)_(.+)_({'|'.join(STATISTICS)})(?:_last(\d+))?")


def compute_book_series(book, age):
    """Return each book series by name. `age` is the fraction of the bucket that remains after each row."""
    series = {}
    for level in (1, 2):
        bid_price, ask_price = book[f"bid_price{level}"], book[f"ask_price{level}"]
        bid_size, ask_size = book[f"bid_size{level}"], book[f"ask_size{level}"]
        series[f"wap{level}"] = (bid_price * ask_size + ask_price * bid_size) / (bid_size + ask_size)
        series[f"wap{level + 2}"] = (bid_price * bid_size + ask_price * ask_size) / (bid_size + ask_size)
        series[f"spread{level}"] = (ask_price - bid_price) / ((ask_price + bid_price) / 2)
    for wap in ("wap1", "wap2", "wap3", "wap4"):
        series[f"{wap}_return"] = np.log(series[wap]).diff()
    series["wap_gap"] = abs(series["wap1"] - series["wap2"])
    series["bid_gap"] = book.bid_price1 - book.bid_price2
    series["ask_gap"] = book.ask_price1 - book.ask_price2
    series["gap_difference"] = abs(series["bid_gap"] - series["ask_gap"])

    bid_depth = book.bid_size1 + book.bid_size2
    ask_depth = book.ask_size1 + book.ask_size2
    series["top_depth"] = book.bid_size1 + book.ask_size1
    series["depth"] = bid_depth + ask_depth
    series["thin_side"] = np.minimum(ask_depth, bid_depth)
    series["imbalance"] = abs(ask_depth - bid_depth)
    series["liquidity"] = np.log(series["top_depth"] / series["spread1"] ** 2)

    series["move"] = abs(series["wap1_return"])
    series["recent_move"] = series["move"] * np.exp(-2 * age)
    series["mid_return"] = np.log((book.bid_price1 + book.ask_price1) / 2).diff()
    series["mid_moved"] = abs(series["mid_return"]) > 1e-7
    previous = book.shift()
    series["order_flow"] = (
        book.bid_size1 * (book.bid_price1 >= previous.bid_price1)
        - previous.bid_size1 * (book.bid_price1 <= previous.bid_price1)
        - book.ask_size1 * (book.ask_price1 <= previous.ask_price1)
        + previous.ask_size1 * (book.ask_price1 >= previous.ask_price1)
    )
    return series


def compute_trade_series(trades, age):
    """Return each trade series by name. `age` is the fraction of the bucket that remains after each row."""
    price = trades["price"]
    size = trades["size"]
    price_return = np.log(price).diff()
    move = abs(price_return)
    return {
        "price": price,
        "size": size,
        "orders": trades.order_count,
        "seconds": trades.seconds_in_bucket,
        "amount": price * size,
        "price_return": price_return,
        "tendency": 100 * price.diff() / price * size,
        "above_mean": price > price.mean(),
        "below_mean": price < price.mean(),
        "uptick": price.diff() > 0,
        "downtick": price.diff() < 0,
        "squared_price": price**2,
        "squared_size": size**2,
        "price_distance": abs(price - price.mean()),
        "size_distance": abs(size - size.mean()),
        "move": move,
        "root_move": move**0.5,
        "bipower": move * move.shift(),
        "two_step_return": np.log(price).diff(2),
        "moved": (move > 2e-6).astype(float).where(move.notna()),
        "move_per_order": move / trades.order_count**0.5,
        "root_size": size**0.5,
        "round_lot": size % 100 == 0,
        "wait": -age.diff(),
        "recent": np.exp(-2 * age),
        "recent_return": price_return * np.exp(-age),
        "recent_move": move * np.exp(-2 * age),
        "late_move": move * np.exp(-5 * age),
        "late_size": size**0.5 * np.exp(-5 * age),
    }


def compute_statistic(series, seconds, stat, window_seconds, bucket_seconds):
    """Reduce the values of `series` in the bucket's last `window_seconds`."""
    return STATISTICS[stat](series[seconds >= bucket_seconds - window_seconds].astype(float))


def compute_bucket_columns(rows, source, column_names, bucket_seconds=600):
    """Return the value of each named column for one bucket's rows."""
    rows = rows.astype(float)
    compute_series = compute_book_series if source == "book" else compute_trade_series
    series = compute_series(rows, 1 - rows.seconds_in_bucket / bucket_seconds)
    values = {}
    for column_name in column_names:
        series_name, stat, suffix_seconds = COLUMN_PATTERN.fullmatch(column_name).groups()
        window_seconds = int(suffix_seconds or bucket_seconds)
        values[column_name] = compute_statistic(
            series[series_name], rows.seconds_in_bucket, stat, window_seconds, bucket_seconds
        )
    return values


def compute_feature_table(directory, keys, column_names):
    """Return the named columns for the training buckets `keys` of a data directory."""
    values_by_key = {key: {} for key in keys}
    for source in ("book", "trade"):
        source_columns = [name for name in column_names if name.startswith(source)]
        if not source_columns:
            continue
        for stock_id in keys.unique("stock_id"):
            rows = pd.read_parquet(directory / f"{source}_train.parquet" / f"stock_id={stock_id}")
            for _, time_id in keys[keys.isin([stock_id], "stock_id")]:
                bucket_rows = rows[rows.time_id == time_id]
                values_by_key[stock_id, time_id] |= compute_bucket_columns(bucket_rows, source, source_columns)
    return pd.DataFrame(list(values_by_key.values()), keys)[list(column_names)]
