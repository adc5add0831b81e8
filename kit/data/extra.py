"""Reads the source "extra": a data directory's precomputed columns, with one row per (stock_id, time_id).

The column ``past_rv`` is the realized volatility of the input window.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from kit.data.keys import KEY_COLUMNS, set_unique_index
from kit.data.partitions import resolve_column_names, translate_parquet_errors
from kit.errors import InputError

EXTRA_PREFIX = "extra_"


def read_extra(path: Path, keys: pd.MultiIndex, is_training: bool, columns: Sequence[str] | None) -> pd.DataFrame:
    """Read precomputed columns as float64, under the names ``past_rv`` and ``extra_NAME``.

    Parameters
    ----------
    path : Path
        A Parquet file, or a directory of Hive partitions.
    keys : pandas.MultiIndex
        The index of the result. Keys that the file lacks get NaN, as do infinite values.
    is_training : bool
        Whether this is the training split, in which some key must match and ``past_rv`` must have a positive value.
    columns : sequence of str or None
        The columns to return, all of which must exist. None returns every column.
    """
    table = _read_indexed_table(path)
    if is_training and not table.index.isin(keys).any():
        raise InputError(f"{path} matches none of the keys in train.csv. Check that they belong together.")
    table = table.reindex(keys).replace([np.inf, -np.inf], np.nan)
    if is_training and "past_rv" in table and not (table.past_rv > 0).any():
        raise InputError(f"{path}: past_rv has no value above 0. Fill it in or remove the column.")
    if columns is None:
        return table
    missing_columns = sorted(set(columns) - set(table.columns))
    if missing_columns:
        name = missing_columns[0].removeprefix(EXTRA_PREFIX)
        raise InputError(f"{path} has no column '{name}', which training uses. Add it.")
    return table[list(columns)]


def _read_indexed_table(path: Path) -> pd.DataFrame:
    """Read and validate every column, indexed by (stock_id, time_id)."""
    with translate_parquet_errors(path):
        # Hive partitioning of a single file would turn a parent directory such as year=2024 into a column.
        partitioning = "hive" if path.is_dir() else None
        rows = pq.read_table(path, partitioning=partitioning).to_pandas(ignore_metadata=True)
    stored_key_columns = resolve_column_names(path, rows.columns, KEY_COLUMNS)
    rows = rows.rename(columns=dict(zip(stored_key_columns, KEY_COLUMNS, strict=True)))
    rows = rows.drop(columns=rows.filter(regex="^__index_level_").columns)
    rows.index += 1  # error messages count rows from 1
    for name in rows.columns:
        if name.strip().lower() == "target":
            raise InputError(f"{path} has a column 'target', which would be a model input. Remove it.")
        rows[name] = _convert_to_numbers(rows[name], path)

    rows = rows.rename(columns=_add_extra_prefix)
    duplicate_columns = rows.columns[rows.columns.duplicated()]
    if len(duplicate_columns):
        raise InputError(f"{path} has the column '{duplicate_columns[0]}' twice. Rename one.")
    rows = rows.astype(dict.fromkeys(KEY_COLUMNS, "int64"))
    return set_unique_index(rows, KEY_COLUMNS, path, row_label="row").astype("float64")


def _convert_to_numbers(column: pd.Series, path: Path) -> pd.Series:
    """Convert a column to numbers. Missing values are allowed, except in a key column."""
    numbers = pd.to_numeric(column, errors="coerce")
    is_invalid = numbers.isna() & (column.notna() | (column.name in KEY_COLUMNS))
    if is_invalid.any():
        raise InputError(f"{path}, row {is_invalid.idxmax()}: '{column.name}' is not a number. Encode or remove it.")
    return numbers


def _add_extra_prefix(name: str) -> str:
    """Prefix a user-defined column's name, so that it cannot collide with a built-in one."""
    normalized_name = name.strip().lower()
    if normalized_name in (*KEY_COLUMNS, "past_rv"):
        return normalized_name
    return EXTRA_PREFIX + normalized_name.removeprefix(EXTRA_PREFIX)
