"""The 89 columns of clusters.yml in optimized Polars: sorted keys, and each 100-second block summed only once."""

from pathlib import Path

import polars as pl
from polars import col

BUCKET_SECONDS = 600
BLOCK_SECONDS = 100
BLOCK_ID_STRIDE = 8  # a block's id is time_id * BLOCK_ID_STRIDE + its index in the bucket
WINDOW_SECONDS = (600, 500, 400, 300, 200, 100)
WAP_NAMES = ["wap1", "wap2", "wap3", "wap4"]


def compute_stock_columns(data_directory: Path, stock_id: int, split: str = "train") -> pl.DataFrame:
    """Compute all columns for one stock's buckets."""
    book_columns = _add_prefix(_compute_book_columns(_scan_rows(data_directory, "book", split, stock_id)), "book_")
    trade_columns = _add_prefix(_compute_trade_columns(_scan_rows(data_directory, "trade", split, stock_id)), "trade_")
    return book_columns.join(trade_columns, "time_id", how="left").with_columns(stock_id=stock_id)


def _add_prefix(table: pl.DataFrame, prefix: str) -> pl.DataFrame:
    return table.select("time_id", pl.exclude("time_id").name.prefix(prefix))


def _scan_rows(data_directory: Path, source: str, split: str, stock_id: int) -> pl.LazyFrame:
    pattern = data_directory / f"{source}_{split}.parquet" / f"stock_id={stock_id}" / "*.parquet"
    return pl.scan_parquet(pattern, hive_partitioning=False).with_columns(
        pl.exclude("time_id", "seconds_in_bucket").cast(pl.Float64),
        block_id=col("time_id").cast(pl.Int32) * BLOCK_ID_STRIDE + col("seconds_in_bucket") // BLOCK_SECONDS,
        has_previous_row=col("time_id") == col("time_id").shift(),
    )


def _diff_within_bucket(series: pl.Expr) -> pl.Expr:
    return pl.when("has_previous_row").then(series.diff()).otherwise(0.0)


def _make_aggregations(series_names: list[str], *stats: str) -> list[pl.Expr]:
    return [getattr(col(name), stat)().alias(f"{name}_{stat}") for name in series_names for stat in stats]


def _compute_iqr(series: pl.Expr) -> pl.Expr:
    return series.quantile(0.75, "linear") - series.quantile(0.25, "linear")


def _aggregate(
    rows: pl.DataFrame, bucket_stats: list[pl.Expr], block_sums: dict[str, pl.Expr], rv_names: list[str]
) -> pl.DataFrame:
    """Compute `bucket_stats`, and add up `block_sums` in each window. The sums in `rv_names` get a square root."""
    window_stats = []
    for name in block_sums:
        for seconds in WINDOW_SECONDS:
            is_in_window = col("block_id") % BLOCK_ID_STRIDE >= (BUCKET_SECONDS - seconds) // BLOCK_SECONDS
            total = (col(name) * is_in_window).sum()
            if name in rv_names:
                total = pl.when(is_in_window.any()).then(total.sqrt())
            window_stats.append(total.alias(name if seconds == BUCKET_SECONDS else f"{name}_last{seconds}"))
    blocks = rows.lazy().set_sorted("block_id").group_by("block_id").agg(**block_sums)
    time_ids = (col("block_id") // BLOCK_ID_STRIDE).cast(rows.schema["time_id"])
    window_table = blocks.group_by(time_id=time_ids).agg(window_stats)
    bucket_table = rows.lazy().set_sorted("time_id").group_by("time_id").agg(bucket_stats)
    return bucket_table.join(window_table, "time_id").collect(engine="in-memory")


def _compute_book_columns(book: pl.LazyFrame) -> pl.DataFrame:
    for level in (1, 2):
        bid_price, ask_price = col(f"bid_price{level}"), col(f"ask_price{level}")
        bid_size, ask_size = col(f"bid_size{level}"), col(f"ask_size{level}")
        book = book.with_columns(
            ((bid_price * ask_size + ask_price * bid_size) / (bid_size + ask_size)).alias(f"wap{level}"),
            ((ask_price - bid_price) / (ask_price + bid_price) * 2).alias(f"spread{level}"),
        )
        book = book.with_columns((bid_price + ask_price - col(f"wap{level}")).alias(f"wap{level + 2}"))
    bid_gap = col("bid_price1") - col("bid_price2")
    ask_gap = col("ask_price1") - col("ask_price2")
    bid_depth = col("bid_size1") + col("bid_size2")
    ask_depth = col("ask_size1") + col("ask_size2")
    summed_series = {
        "wap_gap": (col("wap1") - col("wap2")).abs(),
        "bid_gap": bid_gap,
        "ask_gap": ask_gap,
        "gap_difference": (bid_gap - ask_gap).abs(),
        "depth": bid_depth + ask_depth,
        "imbalance": (ask_depth - bid_depth).abs(),
        "spread1": col("spread1"),
        "spread2": col("spread2"),
    }
    squared_returns = {f"{wap}_return_rv": _diff_within_bucket(col(wap).log()) ** 2 for wap in WAP_NAMES}
    rows = book.select("time_id", "block_id", *WAP_NAMES, **summed_series, **squared_returns)

    bucket_stats = _make_aggregations(WAP_NAMES, "sum", "std") + _make_aggregations(list(summed_series), "sum", "max")
    block_sums = {name: col(name).sum() for name in squared_returns}
    return _aggregate(rows.collect(engine="in-memory"), bucket_stats, block_sums, rv_names=list(squared_returns))


def _compute_trade_columns(trades: pl.LazyFrame) -> pl.DataFrame:
    price = col("price")
    size = col("size")
    price_change = _diff_within_bucket(price)
    price_deviation = price - price.mean().over("time_id")
    rows = trades.with_columns(
        orders="order_count",
        amount=price * size,
        squared_return=_diff_within_bucket(price.log()) ** 2,
        tendency=100 * price_change / price * size,
        above_mean=price_deviation > 0,
        below_mean=price_deviation < 0,
        uptick=price_change > 0,
        downtick=price_change < 0,
        squared_price=price**2,
        squared_size=size**2,
        price_distance=price_deviation.abs(),
        size_distance=(size - size.mean().over("time_id")).abs(),
    )

    summed_series = ["amount", "tendency", "above_mean", "below_mean", "uptick", "downtick", "squared_size"]
    bucket_stats = _make_aggregations(["size", "amount"], "max", "min")
    bucket_stats += _make_aggregations(["orders"], "max")
    bucket_stats += _make_aggregations(summed_series, "sum")
    bucket_stats += _make_aggregations(["squared_price"], "mean")
    bucket_stats += _make_aggregations(["price_distance", "size_distance"], "median")
    bucket_stats += [_compute_iqr(price).alias("price_iqr"), _compute_iqr(size).alias("size_iqr")]
    block_sums = {
        "price_return_rv": col("squared_return").sum(),
        "seconds_count": pl.len(),
        "size_sum": size.sum(),
        "orders_sum": col("orders").sum(),
    }
    return _aggregate(rows.collect(engine="in-memory"), bucket_stats, block_sums, rv_names=["price_return_rv"])
