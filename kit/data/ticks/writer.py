"""Functions that export the database's tables as the files of a data directory."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from kit._runtime.filesystem import escape_formulas
from kit.data.tabular import sql
from kit.data.ticks.buckets import join_with_grid


def collect_input_rows(database: sql.Database, source: str, window_seconds: int) -> None:
    """Create the table ``input_rows``, with the rows of the table `source` in each bucket's first `window_seconds`.

    A row that `remove_spikes` confirmed as valid only after the window's end is excluded.
    """
    rows_with_grid = join_with_grid(f"{source} AS ticks", window_seconds)
    database(f"""CREATE OR REPLACE TABLE input_rows AS
        SELECT split, stock_id, time_id, (second - start)::INT AS seconds_in_bucket, ticks.* EXCLUDE (stock_id, second)
        FROM {rows_with_grid}
        JOIN buckets USING (stock_id, time_id, start)
        LEFT JOIN {source}_delayed USING (stock_id, second)
        WHERE coalesce(confirmed_second, 0) < start + {window_seconds}
        ORDER BY stock_id, time_id, second""")


def write_input_rows(database: sql.Database, directory: Path, source: str, window_seconds: int) -> int:
    """Write the input windows of `source`, "book" or "trade", and return the number of buckets that have rows.

    A stock without rows gets an empty file, which distinguishes it from a missing partition.
    """
    collect_input_rows(database, source, window_seconds)
    for split, stock_id in database.fetch_rows("SELECT DISTINCT split, stock_id FROM buckets"):
        query = f"SELECT * EXCLUDE (split, stock_id) FROM input_rows WHERE stock_id = {stock_id} AND split = '{split}'"
        write_partition(database, query, directory / f"{source}_{split}.parquet", stock_id)
    return database.fetch_value("SELECT count(*) FROM (SELECT DISTINCT stock_id, time_id FROM input_rows)")


def write_partition(database: sql.Database, query: str, dataset_directory: Path, stock_id: int) -> None:
    """Write the result of `query` as one stock's partition of a Parquet dataset."""
    path = dataset_directory / f"stock_id={stock_id}" / "part.parquet"
    path.parent.mkdir(parents=True)
    database(f"COPY ({query}) TO {sql.quote_literal(path)} (FORMAT parquet)")


def write_csv_files(database: sql.Database, directory: Path, symbols: Sequence[str], has_test_split: bool) -> None:
    """Write train.csv, times.csv and symbols.csv and, with a test split, test.csv and outcomes.csv."""
    queries = {
        "train.csv": "SELECT stock_id, time_id, target FROM buckets WHERE split = 'train'",
        "times.csv": "SELECT DISTINCT time_id, make_timestamp(start * 1000000) AS start FROM buckets",
    }
    if has_test_split:
        row_id = "stock_id || '-' || time_id"
        queries["test.csv"] = f"SELECT stock_id, time_id, {row_id} AS row_id FROM buckets WHERE split = 'test'"
        queries["outcomes.csv"] = "SELECT stock_id, time_id, target FROM outcomes"
    for file_name, query in queries.items():
        database(f"COPY ({query} ORDER BY ALL) TO {sql.quote_literal(directory / file_name)}")
    escaped_symbols = escape_formulas(pd.Series(symbols, name="symbol"))
    escaped_symbols.to_csv(directory / "symbols.csv", index_label="stock_id", lineterminator="\n")


def write_realized_measures(database: sql.Database, directory: Path, test_start: int) -> None:
    """Write the table ``timeline`` as two files, divided at `test_start`, so that training never opens later data."""
    conditions = {"train": f"until <= {test_start}", "test": f"until > {test_start}"}
    for split, condition in conditions.items():
        if database.fetch_value(f"SELECT count(*) FROM timeline WHERE {condition}"):
            path = directory / f"timeline_{split}.parquet"
            database(f"COPY (FROM timeline WHERE {condition}) TO {sql.quote_literal(path)} (FORMAT parquet)")
