"""Functions that find the user's files, and open a file or a DataFrame as a `Table`."""

import glob
import re
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal
from uuid import uuid4

import pandas as pd
import pyarrow as pa

from kit.data.partitions import open_parquet
from kit.data.tabular import sql
from kit.data.tabular.csv_files import ColumnNameProvider, open_csv
from kit.data.tabular.tables import Table
from kit.errors import InputError, import_dependency

type Source = str | Path | Sequence[str | Path] | pd.DataFrame

DATA_FILE_PATTERN = re.compile(r"[^._~].*\.(([ct]sv|dbn)(\.(gz|bz2|xz|zst))?|zip|parquet|pq)", re.IGNORECASE)


def find_files(source: str | Path | Sequence[str | Path]) -> list[Path]:
    """Expand the file paths, directories and glob patterns in `source` to a list of distinct files."""
    files_by_real_path: dict[Path, Path] = {}
    entries = [source] if isinstance(source, str | Path) else source
    for entry in entries:
        path = Path(entry).expanduser()
        # Path.glob does not accept an absolute pattern.
        matches = [path] if path.exists() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
        files = [file for match in sorted(matches) for file in _list_data_files(match)]
        if not files:
            raise InputError(f"There is no CSV or Parquet file at {entry}. Check the path.")
        files_by_real_path |= {file.resolve(): file for file in files}
    return list(files_by_real_path.values())


def count_file_bytes(source: Source | None) -> int:
    """Return the total size of the files of `source`, which is 0 for a DataFrame."""
    if source is None or isinstance(source, pd.DataFrame):
        return 0
    return sum(path.stat().st_size for path in find_files(source))


def open_file(
    database: sql.Database, path: Path, header_names: Iterable[str], name_columns: ColumnNameProvider
) -> Table:
    """Open a Databento, Parquet or CSV file.

    Parameters
    ----------
    database : Database
        The database that will read the file.
    path : Path
        The file. Its suffix determines the format.
    header_names : iterable of str
        Column names by which to recognize the header line of a CSV file.
    name_columns : callable
        It receives a CSV file's presumed header and column count. It returns the column names if the file has no
        header, and None otherwise.
    """
    if ".dbn" in map(str.lower, path.suffixes):
        return _open_parquet(
            database, _convert_databento_to_parquet(path, database.scratch_directory), display_path=path
        )
    if path.suffix.lower() in (".parquet", ".pq"):
        return _open_parquet(database, path, display_path=path)
    return open_csv(database, path, header_names, name_columns=name_columns)


def open_frame(database: sql.Database, frame: pd.DataFrame, label: str) -> Table:
    """Open a DataFrame, with its named index levels as columns. Error messages call it "The `label` DataFrame"."""
    level_names = [name for name in frame.index.names if name is not None and name not in frame.columns]
    columns = [frame.index.get_level_values(name) for name in level_names] + [column for _, column in frame.items()]
    column_names = [str(name) for name in (*level_names, *frame.columns)]
    arrow_table = pa.table([_convert_to_arrow(column) for column in columns], column_names)
    relation = f"frame_{uuid4().hex}"
    database.register_view(relation, arrow_table.rename_columns([f"c{index}" for index in range(len(columns))]))
    return _make_typed_table(database, relation, arrow_table.schema, f"The {label} DataFrame", "position", 0)


def _list_data_files(path: Path) -> list[Path]:
    """Return `path` itself if it is a file, or else the data files below it, without hidden or metadata entries."""
    if not path.is_dir():
        return [path]
    return [
        file
        for file in sorted(path.rglob("*"))
        if DATA_FILE_PATTERN.fullmatch(file.name)
        and file.is_file()
        and not any(part.startswith((".", "_")) for part in file.relative_to(path).parts)
    ]


def _convert_databento_to_parquet(path: Path, output_directory: Path) -> Path:
    databento = import_dependency("databento")
    parquet_path = output_directory / f"{uuid4().hex}.parquet"
    try:
        with warnings.catch_warnings(action="ignore"):  # databento triggers warnings in pandas
            databento.DBNStore.from_file(path).to_parquet(parquet_path)
    except (databento.BentoError, ValueError, OSError) as error:
        raise InputError(f"{path} is not a complete Databento file ({error}). Download it again.") from None
    return parquet_path


def _open_parquet(database: sql.Database, path: Path, display_path: Path) -> Table:
    with open_parquet(path) as file:
        schema = file.schema_arrow
    relation = f"read_parquet({sql.quote_path(path)}, hive_partitioning=false)"
    return _make_typed_table(database, relation, schema, str(display_path), "row", 1)


def _convert_to_arrow(values: pd.Series | pd.Index) -> pa.Array:
    try:
        return pa.array(values, from_pandas=True)
    except pa.ArrowException:  # mixed Python types, which are parsed from their text like CSV cells
        return pa.array(values.astype("string"), from_pandas=True)


def _make_typed_table(
    database: sql.Database, relation: str, schema: pa.Schema, name: str, row_noun: str, first_row_number: int
) -> Table:
    """Wrap a SQL `relation` in a `Table`. Timestamps and numbers keep their types, and other columns become text."""
    columns = [f"c{index}" for index in range(len(schema))]
    types: dict[str, Literal["number", "time"]] = {}
    zones = {}
    for column, arrow_type in zip(columns, schema.types, strict=True):
        if pa.types.is_timestamp(arrow_type):
            types[column] = "time"
            zones[column] = arrow_type.tz
        elif pa.types.is_integer(arrow_type) or pa.types.is_floating(arrow_type):
            types[column] = "number"

    selection = ", ".join(column if column in types else f"{column}::VARCHAR AS {column}" for column in columns)
    rows_query = f"(SELECT {selection} FROM {relation} AS input_rows({', '.join(columns)}))"
    is_ragged = "false"

    def get_row_numbers() -> range:
        return range(first_row_number, 2**62)

    location = f"{name}, {row_noun}"
    return Table(database, location, name, schema.names, rows_query, is_ragged, get_row_numbers, types, zones)
