"""The speed of ``kit import`` on a CSV file of quotes, against DuckDB merely reading that file."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from benchmarks.timing import Measurements, prefix_labels, run_kit, time_call
from kit.data.tabular import sql

FILE_SIZES = [(2_000_000, 50), (2_000_000, 500), (20_000_000, 50)]  # the row count and the symbol count
CHUNK_ROW_COUNT = 500_000
FIRST_SESSION_START = np.datetime64("2024-01-01T09:30", "ms")
SESSION_MILLISECONDS = 6 * 3_600_000
DAY_MILLISECONDS = 24 * 3_600_000
CENTS_ABOVE_BEST_BID = {"bid_price1": 0, "ask_price1": 1, "bid_price2": -1, "ask_price2": 2}


def write_quotes(path: Path, row_count: int, symbol_count: int) -> None:
    """Write two-level quotes in time order, about one per second and symbol, from 09:30 to 15:30."""
    rng = np.random.default_rng(0)
    symbols = pa.array([f"{index:06d}" for index in range(symbol_count)])
    last_bid_cents = np.full(symbol_count, 10_000)
    with path.open("wb") as file:
        for first_row in range(0, row_count, CHUNK_ROW_COUNT):
            rows = np.arange(first_row, min(first_row + CHUNK_ROW_COUNT, row_count))
            days, milliseconds = np.divmod(rows * 1000 // symbol_count, SESSION_MILLISECONDS)
            symbol_indices = rng.integers(0, symbol_count, len(rows))
            bid_changes = pd.Series(rng.integers(-1, 2, len(rows)))
            bid_cents = last_bid_cents[symbol_indices] + bid_changes.groupby(symbol_indices).cumsum().to_numpy()
            last_bid_cents[symbol_indices] = bid_cents
            columns = {
                "timestamp": FIRST_SESSION_START + days * DAY_MILLISECONDS + milliseconds,
                "symbol": symbols.take(symbol_indices),
            }
            for price_column, offset_cents in CENTS_ABOVE_BEST_BID.items():
                columns[price_column] = (bid_cents + offset_cents) / 100
                columns[price_column.replace("price", "size")] = rng.integers(1, 300, len(rows)) * 100
            options = pyarrow.csv.WriteOptions(include_header=first_row == 0, quoting_style="none")
            pyarrow.csv.write_csv(pa.table(columns), file, options)


def measure_file(directory: Path, row_count: int, symbol_count: int) -> Measurements:
    """Write a file of quotes, and measure DuckDB and ``kit import`` on it."""
    quotes_path = directory / "quotes.csv"
    write_quotes(quotes_path, row_count, symbol_count)
    query = f"CREATE TABLE quotes AS FROM read_csv({sql.quote_path(quotes_path)})"
    with sql.open_database(directory) as database:
        reading_seconds = time_call(lambda: database(query)).seconds
    shutil.rmtree(directory / "data", ignore_errors=True)
    usage = run_kit("import", quotes_path, "--out", directory / "data")
    return {"DuckDB, s": reading_seconds, "import, s": usage.seconds, "import, GB": usage.peak_gigabytes}


def measure_import(scratch_directory: Path) -> Measurements:
    """Measure the import of a file of each size."""
    measurements = {}
    with tempfile.TemporaryDirectory(dir=scratch_directory) as directory:
        measure_file(Path(directory), 100_000, 5)  # compiles the spike filter
        for row_count, symbol_count in FILE_SIZES:
            prefix = f"{row_count / 1e6:g} million rows, {symbol_count} symbols: "
            measurements |= prefix_labels(prefix, measure_file(Path(directory), row_count, symbol_count))
    return measurements
