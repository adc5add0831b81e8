"""The columns that identify a bucket, and the check that keys are unique."""

from pathlib import Path

import pandas as pd

from kit.errors import InputError

KEY_COLUMNS = ["stock_id", "time_id"]


def set_unique_index(rows: pd.DataFrame, key_columns: list[str], path: Path, row_label: str = "line") -> pd.DataFrame:
    """Index a file's rows by `key_columns`, or raise an `InputError` that locates the first duplicate key.

    The index of `rows` must hold their numbers in the file at `path`. `row_label` is the word for such a number.
    """
    table = rows.set_index(key_columns)
    if not table.index.is_unique:
        position = int(table.index.duplicated().argmax())
        key = ", ".join(f"{name} {rows[name].iloc[position]}" for name in key_columns)
        raise InputError(f"{path}, {row_label} {rows.index[position]}: {key} is repeated. Keep one row for it.")
    return table
