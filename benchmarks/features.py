"""The 89 per-bucket columns of clusters.yml: the kit against Polars, pandas and merely reading the files."""

from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow.parquet as pq

import kit
from benchmarks import pandas_features, polars_features
from benchmarks.timing import Measurements, time_call
from kit._runtime.parallel import get_core_count
from kit.features import book
from kit.features.sets import CLUSTERS

PANDAS_STOCK_COUNT = 6


def map_on_all_cores(function: Callable, items: list) -> list:
    """Apply `function` to each item, with one thread per core."""
    with ThreadPoolExecutor(get_core_count()) as pool:
        return list(pool.map(function, items))


def assert_tables_match(kit_table: pd.DataFrame, other_table: pd.DataFrame) -> None:
    """Check that another implementation's rows equal the kit's."""
    other_table = other_table.set_index(["stock_id", "time_id"])[kit_table.columns].astype(float)
    # The other implementations leave an empty window's counts and sums missing.
    other_table = other_table.fillna(dict.fromkeys(other_table.filter(regex="_sum|_count").columns, 0))
    np.testing.assert_allclose(kit_table.loc[other_table.index], other_table, rtol=1e-6, atol=1e-9)


def time_polars(data_directory: Path, kit_table: pd.DataFrame) -> float:
    """Return the seconds that Polars takes for the stocks of `kit_table`."""
    stock_ids = kit_table.index.unique("stock_id").tolist()
    compute_stock = partial(polars_features.compute_stock_columns, data_directory)
    seconds, table = time_call(lambda: pl.concat(map_on_all_cores(compute_stock, stock_ids)), repeat_count=2)
    assert_tables_match(kit_table, table.to_pandas())
    return seconds


def estimate_pandas_seconds(data_directory: Path, kit_table: pd.DataFrame) -> float:
    """Time pandas on a few stocks, with one process per core, and extrapolate to all stocks by file size."""
    stock_ids = kit_table.index.unique("stock_id")[:PANDAS_STOCK_COUNT]
    compute_stock = partial(pandas_features.compute_stock_columns, data_directory)
    with ProcessPoolExecutor(get_core_count(), get_context("spawn")) as pool:
        list(pool.map(pandas_features.compute_rv, [np.ones(1)] * get_core_count()))  # starts the workers, untimed
        seconds, tables = time_call(lambda: list(pool.map(compute_stock, stock_ids)))
    assert_tables_match(kit_table, pd.concat(tables))

    partitions = kit.DataFolder(data_directory).find_partitions("book", "train")
    file_sizes = {stock_id: paths[0].stat().st_size for stock_id, paths in partitions.items()}
    return seconds * sum(file_sizes.values()) / sum(file_sizes[stock_id] for stock_id in stock_ids)


def time_reading(data: kit.DataFolder) -> float:
    """Return the seconds that PyArrow takes to read every training file."""

    def read_row_count(path: Path) -> int:
        return len(pq.ParquetFile(path, pre_buffer=False).read(use_threads=False))

    files = [
        path for source in data.sources for paths in data.find_partitions(source, "train").values() for path in paths
    ]
    return time_call(lambda: map_on_all_cores(read_row_count, files), repeat_count=3).seconds


def compare_implementations(data_directory: Path) -> Measurements:
    """Time each implementation, and check that all have the same values."""
    data = kit.DataFolder(data_directory)
    kit_seconds, kit_table = time_call(lambda: kit.build_features(data, CLUSTERS), repeat_count=3)
    polars_seconds = time_polars(data_directory, kit_table)
    reading_seconds = time_reading(data)
    pandas_seconds = estimate_pandas_seconds(data_directory, kit_table)
    return {
        "kit, s": kit_seconds,
        "Polars, s": polars_seconds,
        f"pandas (extrapolated from {PANDAS_STOCK_COUNT} stocks), s": pandas_seconds,
        "reading only, s": reading_seconds,
        "Polars / kit": polars_seconds / kit_seconds,
        "pandas / kit": pandas_seconds / kit_seconds,
        "kit / reading only": kit_seconds / reading_seconds,
    }


def measure_user_feature(data_directory: Path) -> Measurements:
    """Time a built-in feature and an identical user-defined one."""

    @kit.book_feature(stats=["sum", "max"])
    def imbalance(rows: kit.Rows) -> np.ndarray:
        return abs(rows.ask_size1 + rows.ask_size2 - rows.bid_size1 - rows.bid_size2)

    data = kit.DataFolder(data_directory)
    built_in = time_call(lambda: kit.build_features(data, [book.imbalance.over("sum", "max")]), repeat_count=3)
    user_defined = time_call(lambda: kit.build_features(data, [imbalance]), repeat_count=3)
    pd.testing.assert_frame_equal(user_defined.result, built_in.result)
    return {"built-in, s": built_in.seconds, "user-defined, s": user_defined.seconds}
