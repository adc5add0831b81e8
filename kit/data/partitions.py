"""Finds, validates and reads the Parquet files of each stock's book or trade rows.

The rows of one (stock_id, time_id) are a bucket.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from kit.data.stock_rows import ROW_KEY_COLUMNS, VALUE_COLUMNS, ColumnArrays, StockRows
from kit.errors import InputError

ChunkReader = Callable[[pq.ParquetFile, list[str]], Iterator[pa.Table]]  # yields the named columns of a file

PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")
MAX_STOCK_ROW_COUNT = 100_000_000
CHUNK_ROW_COUNT = 400_000  # the chunk size: small enough that the allocator reuses one chunk's memory for the next
READ_BUFFER_BYTES = 2**20  # without a buffer, Arrow loads each column whole


def list_parquet_files(directory: Path) -> list[Path]:
    """List a directory's Parquet files, without the hidden ones that operating systems and Spark create."""
    return sorted(
        path
        for path in directory.iterdir()
        if path.name.lower().endswith(PARQUET_SUFFIXES) and not path.name.startswith((".", "_"))
    )


def find_partitions(root: Path) -> dict[int, list[Path]]:
    """Find each stock's Parquet files under ``root/stock_id=N/``."""
    files_by_stock: dict[int, list[Path]] = {}
    for entry in sorted(os.scandir(root), key=lambda entry: entry.name):
        match = re.fullmatch(r"stock_id=(-?\d+)", entry.name, re.IGNORECASE)
        if not match or not entry.is_dir():
            continue
        files = list_parquet_files(root / entry.name)
        if files:
            files_by_stock.setdefault(int(match[1]), []).extend(files)
    return files_by_stock


@contextmanager
def open_parquet(path: Path) -> Iterator[pq.ParquetFile]:
    """Open a Parquet file for buffered reading. A read error inside the block becomes an `InputError`."""
    with translate_parquet_errors(path), pa.OSFile(str(path)) as file:
        yield pq.ParquetFile(file, pre_buffer=False, buffer_size=READ_BUFFER_BYTES)


@contextmanager
def translate_parquet_errors(path: Path) -> Iterator[None]:
    """Convert an Arrow or I/O error inside the block into an `InputError` that names `path`."""
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise InputError(
            f"{path} is truncated, damaged or holds text in a numeric column ({error}). Copy or write it again."
        ) from error


def resolve_column_names(path: Path, stored_names: Iterable[str], required_names: list[str]) -> list[str]:
    """Return the name under which a file stores each required column, ignoring case and surrounding spaces."""
    stored_name_by_normalized = {name.strip().lower(): name for name in stored_names}
    for name in required_names:
        if name not in stored_name_by_normalized:
            raise InputError(f"{path} has no column '{name}'. It needs: {', '.join(required_names)}.")
    return [stored_name_by_normalized[name] for name in required_names]


def validate_stock_files(files: list[Path], source: str) -> None:
    """Raise an `InputError` if the Parquet footers show a truncated file, a missing column or too many rows."""
    row_count = 0
    for path in files:
        with open_parquet(path) as file:
            resolve_column_names(path, file.schema.names, _list_required_columns(file.schema.names, source))
            row_count += file.metadata.num_rows
    _validate_row_count(row_count, files[0])


def read_stock(files: list[Path], source: str, bucket_seconds: int, all_columns: bool = False) -> StockRows:
    """Read and clean all rows of one stock.

    Parameters
    ----------
    files : list of Path
        The stock's Parquet files.
    source : {"book", "trade"}
        The kind of rows in the files.
    bucket_seconds : int
        The length of a bucket's input window in seconds, which ``seconds_in_bucket`` must stay below.
    all_columns : bool, default False
        Whether to read the non-standard numeric columns at once. Otherwise they are read on first use.
    """
    chunks = list(_read_raw_chunks(files, source, bucket_seconds, _read_whole_file, all_columns))
    columns = chunks[0] if len(chunks) == 1 else _concatenate_chunks(chunks)
    read_all_columns = (
        None if all_columns else cache(partial(read_stock, files, source, bucket_seconds, all_columns=True))
    )
    return StockRows.from_raw_columns(columns, source, read_all_columns)


def read_chunks(files: list[Path], source: str, bucket_seconds: int) -> Iterator[StockRows]:
    """Yield the rows of `read_stock` in chunks, to bound memory use.

    A bucket whose rows are not contiguous in the files may appear in several chunks.
    """
    read_all_columns = cache(partial(read_stock, files, source, bucket_seconds, all_columns=True))
    chunks = _read_raw_chunks(files, source, bucket_seconds, _read_bucket_aligned_batches)
    return (StockRows.from_raw_columns(columns, source, read_all_columns) for columns in chunks)


def read_buckets(
    partitions: Mapping[int, list[Path]], source: str, bucket_seconds: int, keys: pd.MultiIndex
) -> pd.DataFrame:
    """Read the cleaned rows of the buckets in `keys`, with every numeric column, indexed by (stock_id, time_id)."""
    tables = []
    for stock_id, time_ids in keys.to_frame(index=False).groupby("stock_id").time_id:
        if stock_id in partitions:
            rows = pd.DataFrame(read_stock(partitions[stock_id], source, bucket_seconds, all_columns=True).columns)
            tables.append(rows[rows.time_id.isin(time_ids)].assign(stock_id=stock_id))
    if tables:
        rows = pd.concat(tables)
    else:
        rows = pd.DataFrame(columns=["stock_id", *ROW_KEY_COLUMNS, *VALUE_COLUMNS[source]], dtype=float)
    return rows.astype(dict.fromkeys(keys.names, "int64")).set_index(keys.names)


def _list_required_columns(stored_names: Iterable[str], source: str) -> list[str]:
    """List the standard columns, without those of the book's second level if the file has none of them."""
    names = ROW_KEY_COLUMNS + VALUE_COLUMNS[source]
    second_level_names = {name for name in names if name.endswith("2")}
    if second_level_names.isdisjoint(name.strip().lower() for name in stored_names):
        return [name for name in names if name not in second_level_names]
    return names


def _read_raw_chunks(
    files: list[Path], source: str, bucket_seconds: int, chunk_reader: ChunkReader, all_columns: bool = False
) -> Iterator[ColumnArrays]:
    """Yield the files' rows before cleaning, under lowercase column names. An absent standard column is NaN."""
    if len(files) > 1:
        validate_stock_files(files, source)
    for path in files:
        with open_parquet(path) as file:
            _validate_row_count(file.metadata.num_rows, path)
            names = _list_required_columns(file.schema.names, source)
            if all_columns:
                numeric_names = [field.name.strip().lower() for field in file.schema_arrow if _is_numeric(field.type)]
                names = list(dict.fromkeys(names + numeric_names))
            stored_names = resolve_column_names(path, file.schema.names, names)
            absent_names = [name for name in VALUE_COLUMNS[source] if name not in names]
            row_offset = 0
            for chunk in chunk_reader(file, stored_names):
                columns = {
                    name: _convert_to_numpy(chunk[stored_name])
                    for name, stored_name in zip(names, stored_names, strict=True)
                }
                _validate_seconds(columns["seconds_in_bucket"], bucket_seconds, path, row_offset)
                yield columns | {name: np.full(len(chunk), np.nan) for name in absent_names}
                row_offset += len(chunk)


def _read_whole_file(file: pq.ParquetFile, names: list[str]) -> Iterator[pa.Table]:
    yield file.read(names, use_threads=False)


def _read_bucket_aligned_batches(file: pq.ParquetFile, names: list[str]) -> Iterator[pa.Table]:
    """Yield batches that end at bucket boundaries. ``names[0]`` must be the time_id column.

    A bucket that spans two batches is yielded by itself, so that only its rows are copied.
    """
    remaining_row_count = file.metadata.num_rows
    previous_tail = None
    for batch in file.iter_batches(CHUNK_ROW_COUNT, columns=names, use_threads=False):
        remaining_row_count -= len(batch)
        time_ids = batch[names[0]].to_numpy(zero_copy_only=False)
        # The head is the rows of the batch's first time_id, and the tail is those of its last.
        head_length = np.argmax(time_ids != time_ids[0]) if previous_tail else 0
        tail_length = np.argmax(time_ids[::-1] != time_ids[-1]) if remaining_row_count else 0
        tail_start = len(batch) - tail_length
        if previous_tail:
            yield pa.Table.from_batches([previous_tail, batch[:head_length]])
        yield batch[head_length:tail_start]
        previous_tail = batch[tail_start:]


def _concatenate_chunks(chunks: list[ColumnArrays]) -> ColumnArrays:
    """Concatenate chunks. A column that a chunk lacks is NaN in that chunk's rows."""
    names = dict.fromkeys(name for chunk in chunks for name in chunk)
    columns = {}
    for name in names:
        arrays = [chunk[name] if name in chunk else np.full(len(chunk["time_id"]), np.nan) for chunk in chunks]
        columns[name] = np.concatenate(arrays)
    return columns


def _validate_row_count(row_count: int, path: Path) -> None:
    if row_count > MAX_STOCK_ROW_COUNT:
        raise InputError(
            f"{path.parent} has {row_count:,} rows, and the limit for one stock is {MAX_STOCK_ROW_COUNT:,}. "
            "Use a shorter period or fewer overlapping buckets."
        )


def _validate_seconds(row_seconds: np.ndarray, bucket_seconds: int, path: Path, row_offset: int) -> None:
    # fmin and fmax ignore NaN, whose rows are dropped in cleaning.
    if len(row_seconds) and (np.fmin.reduce(row_seconds) < 0 or np.fmax.reduce(row_seconds) >= bucket_seconds):
        row_index = int(np.argmax((row_seconds < 0) | (row_seconds >= bucket_seconds)))
        raise InputError(
            f"{path}, row {row_offset + row_index + 1}: seconds_in_bucket is {row_seconds[row_index]}, "
            f"outside the {bucket_seconds}-second bucket. "
            'For longer buckets, put {"window": SECONDS} in the data directory\'s dataset.json.'
        )


def _is_numeric(data_type: pa.DataType) -> bool:
    predicates = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    return any(predicate(data_type) for predicate in predicates)


def _convert_to_numpy(column: pa.ChunkedArray) -> np.ndarray:
    if not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
        column = column.cast(pa.float64())
    return column.to_numpy(zero_copy_only=False)
