"""The 89 columns of clusters.yml as public notebooks compute them: in pandas, with one Python call per group."""

from pathlib import Path

import numpy as np
import pandas as pd

BUCKET_SECONDS = 600
WINDOW_SECONDS = (500, 400, 300, 200, 100)
WAP_NAMES = ["wap1", "wap2", "wap3", "wap4"]
SUMMED_BOOK_SERIES = ["wap_gap", "spread1", "spread2", "bid_gap", "ask_gap", "gap_difference", "depth", "imbalance"]


def compute_log_returns(prices: pd.Series) -> pd.Series:
    """Compute the log return of each row."""
    return np.log(prices).diff()


def compute_rv(returns: pd.Series) -> float:
    """Compute the realized volatility: the square root of the sum of squared returns."""
    return np.sqrt(np.sum(returns**2))


def compute_stock_columns(data_directory: Path, stock_id: int) -> pd.DataFrame:
    """Compute all columns for one stock's training buckets."""
    book_columns = _compute_book_columns(_read_rows(data_directory, "book", stock_id))
    trade_columns = _compute_trade_columns(_read_rows(data_directory, "trade", stock_id))
    return book_columns.join(trade_columns).rename_axis("time_id").assign(stock_id=stock_id).reset_index()


def _read_rows(data_directory: Path, source: str, stock_id: int) -> pd.DataFrame:
    rows = pd.read_parquet(data_directory / f"{source}_train.parquet" / f"stock_id={stock_id}")
    return rows.astype(float).astype({"time_id": int})


def _aggregate_window(rows: pd.DataFrame, stats: dict[str, list], suffix: str) -> pd.DataFrame:
    table = rows.groupby("time_id").agg(stats).rename(columns={compute_rv.__name__: "rv"}, level=1)
    return table.set_axis([f"{series}_{stat}{suffix}" for series, stat in table.columns], axis=1)


def _aggregate(rows: pd.DataFrame, bucket_stats: dict[str, list], window_stats: dict[str, list]) -> pd.DataFrame:
    tables = [_aggregate_window(rows, bucket_stats, suffix="")]
    for seconds in WINDOW_SECONDS:
        window_rows = rows[rows.seconds_in_bucket >= BUCKET_SECONDS - seconds]
        tables.append(_aggregate_window(window_rows, window_stats, suffix=f"_last{seconds}"))
    return pd.concat(tables, axis=1)


def _compute_book_columns(book: pd.DataFrame) -> pd.DataFrame:
    for level in (1, 2):
        bid_price, ask_price = book[f"bid_price{level}"], book[f"ask_price{level}"]
        bid_size, ask_size = book[f"bid_size{level}"], book[f"ask_size{level}"]
        book[f"wap{level}"] = (bid_price * ask_size + ask_price * bid_size) / (bid_size + ask_size)
        book[f"wap{level + 2}"] = (bid_price * bid_size + ask_price * ask_size) / (bid_size + ask_size)
        book[f"spread{level}"] = (ask_price - bid_price) / ((ask_price + bid_price) / 2)
    for wap in WAP_NAMES:
        book[f"{wap}_return"] = book.groupby("time_id", group_keys=False)[wap].apply(compute_log_returns)
    book["wap_gap"] = abs(book.wap1 - book.wap2)
    book["bid_gap"] = book.bid_price1 - book.bid_price2
    book["ask_gap"] = book.ask_price1 - book.ask_price2
    book["gap_difference"] = abs(book.bid_gap - book.ask_gap)
    book["depth"] = book.ask_size1 + book.ask_size2 + book.bid_size1 + book.bid_size2
    book["imbalance"] = abs(book.ask_size1 + book.ask_size2 - book.bid_size1 - book.bid_size2)

    window_stats = {f"{wap}_return": [compute_rv] for wap in WAP_NAMES}
    bucket_stats = {wap: ["sum", "std"] for wap in WAP_NAMES} | window_stats
    bucket_stats |= {series: ["sum", "max"] for series in SUMMED_BOOK_SERIES}
    return _aggregate(book, bucket_stats, window_stats).add_prefix("book_")


def _compute_distribution_stats(bucket: pd.DataFrame) -> dict[str, float]:
    price = bucket["price"].to_numpy()
    size = bucket["size"].to_numpy()
    return {
        "tendency_sum": np.sum(100 * np.diff(price) / price[1:] * size[1:]),
        "above_mean_sum": np.sum(price > price.mean()),
        "below_mean_sum": np.sum(price < price.mean()),
        "uptick_sum": np.sum(np.diff(price) > 0),
        "downtick_sum": np.sum(np.diff(price) < 0),
        "squared_price_mean": np.mean(price**2),
        "squared_size_sum": np.sum(size**2),
        "price_distance_median": np.median(abs(price - price.mean())),
        "size_distance_median": np.median(abs(size - size.mean())),
        "price_iqr": np.percentile(price, 75) - np.percentile(price, 25),
        "size_iqr": np.percentile(size, 75) - np.percentile(size, 25),
    }


def _compute_trade_columns(trades: pd.DataFrame) -> pd.DataFrame:
    trades["price_return"] = trades.groupby("time_id", group_keys=False).price.apply(compute_log_returns)
    trades["seconds"] = trades.seconds_in_bucket
    trades["orders"] = trades.order_count
    trades["amount"] = trades["price"] * trades["size"]

    window_stats = {"price_return": [compute_rv], "seconds": ["count"], "size": ["sum"], "orders": ["sum"]}
    bucket_stats = window_stats | {
        "size": ["sum", "max", "min"],
        "orders": ["sum", "max"],
        "amount": ["sum", "max", "min"],
    }
    distribution_stats = {time_id: _compute_distribution_stats(bucket) for time_id, bucket in trades.groupby("time_id")}
    tables = [_aggregate(trades, bucket_stats, window_stats), pd.DataFrame(distribution_stats).T]
    return pd.concat(tables, axis=1).add_prefix("trade_")
