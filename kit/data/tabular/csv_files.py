"""Reads CSV files with DuckDB, after detecting their compression, header line and separator."""

import csv
import lzma
import shutil
import weakref
import zipfile
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

import pandas as pd
import pyarrow as pa

from kit.data.tabular import sql
from kit.data.tabular.tables import ColumnType, Table, match_columns, normalize_column_name
from kit.errors import FileEncodingError, InputError

# Takes the detected header's names and the first line's field count. Returns the column names of a file that has no
# header, or None to accept the detected header.
ColumnNameProvider = Callable[[Sequence[str], int], Sequence[str] | None]

SEPARATORS = ",;\t|"
HEADER_SEARCH_LINE_COUNT = 100
MAX_LINE_LENGTH = 2**20
COPY_BUFFER_BYTES = 2**20
# Larger files are read in parallel, in which mode DuckDB rejects a line break inside a quoted cell.
MAX_SERIAL_READ_BYTES = 2**24
ARROW_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
COMPRESSED_SUFFIXES = (*ARROW_CODECS, ".zip", ".xz")


class _Header(NamedTuple):
    line_number: int  # from 1, or 0 if the file has no header line
    separator: str
    names: list[str]


def read_table(
    path: Path,
    columns: Mapping[str, ColumnType],
    optional: Mapping[str, ColumnType] | None = None,
    encoding: str = "utf-8",
) -> pd.DataFrame:
    """Read typed columns of a CSV file.

    Parameters
    ----------
    path : Path
        The file, which may be compressed.
    columns : mapping of str to ColumnType
        The type of each required column. Names match as in `match_columns`.
    optional : mapping of str to ColumnType, optional
        The type of each column to read if it is present.
    encoding : str, default "utf-8"
        The file's text encoding.

    Returns
    -------
    pandas.DataFrame
        The columns under the requested names, indexed by line number. A missing float is NaN and missing text is "".
        A missing integer or time raises an `InputError`. Times with a UTC offset become naive UTC.
    """
    optional = optional or {}
    with sql.open_database() as database:
        table = open_csv(database, path, columns, encoding)
        present_columns = match_columns(table.header_location, table.names, columns, optional)
        column_types = {**columns, **optional}
        return table.read_frame({name: column_types[name] for name in present_columns})


def open_csv(
    database: sql.Database,
    path: Path,
    expected_columns: Iterable[str],
    encoding: str = "utf-8",
    name_columns: ColumnNameProvider | None = None,
) -> Table:
    """Open a CSV file as a `Table` of text.

    Parameters
    ----------
    database : Database
        Runs the table's queries. A file that is compressed or not UTF-8 is converted into its scratch directory, and
        that copy lasts as long as the table.
    path : Path
        The file.
    expected_columns : iterable of str
        The header is the first line that has the most of these names. Any earlier lines are skipped.
    encoding : str, default "utf-8"
        The file's text encoding.
    name_columns : callable, optional
        Supplies the column names of a file without a header.
    """
    copy_path = database.scratch_directory / f"{uuid4().hex}.csv"
    try:
        text_path = _convert_to_plain_utf8(path, encoding, copy_path)
        lines = _read_first_lines(text_path)
    except FileNotFoundError:
        raise InputError(f"{path} does not exist. Check the path.") from None
    except UnicodeError:
        message = f"{path} is not {encoding.upper()} text. Save the file as {encoding.upper()} CSV."
        raise FileEncodingError(message) from None
    except (OSError, EOFError, zipfile.BadZipFile, lzma.LZMAError, zlib.error) as error:
        raise InputError(f"{path} cannot be read ({error}). Restore it or save it again.") from None

    header = _detect_header(path, lines, expected_columns)
    if name_columns:
        header = _apply_column_name_provider(name_columns, header, lines)
    table = Table(
        database,
        row_location_prefix=f"{path}, line",
        header_location=f"{path}, line {header.line_number or 1}",
        names=header.names,
        relation_sql=_build_read_sql(text_path, header),
        is_ragged_sql=_build_is_ragged_sql(header),
        get_row_numbers=partial(_list_row_line_numbers, text_path, header.line_number),
    )
    weakref.finalize(table, copy_path.unlink, missing_ok=True)
    return table


def _read_first_lines(path: Path) -> list[str]:
    with path.open(encoding="utf-8-sig") as file:
        lines = iter(partial(file.readline, MAX_LINE_LENGTH), "")
        return list(islice(lines, HEADER_SEARCH_LINE_COUNT))


def _detect_header(path: Path, lines: Sequence[str], expected_columns: Iterable[str]) -> _Header:
    """Find the first line and separator that yield the most of `expected_columns`, preferring several fields."""
    if not "".join(lines).strip():
        raise InputError(f"{path} is empty. It needs a header line and rows.")
    if max(map(len, lines)) >= MAX_LINE_LENGTH:
        raise InputError(
            f"{path} has a line of over {MAX_LINE_LENGTH:,} characters. Save it with one row on each line."
        )
    candidates = []
    for line_number, line in enumerate(lines, 1):
        if line.strip(f'{SEPARATORS}" \n'):
            for separator in SEPARATORS:
                names = next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator))
                candidates.append(_Header(line_number, separator, names))

    expected_names = set(map(normalize_column_name, expected_columns))

    def score_header(header: _Header) -> tuple[int, bool]:
        match_count = len(expected_names.intersection(map(normalize_column_name, header.names)))
        return match_count, len(header.names) > 1

    # A file of only separators gets a placeholder, so that the caller reports the missing columns.
    return max(candidates, key=score_header, default=_Header(1, ",", ["?"]))


def _apply_column_name_provider(name_columns: ColumnNameProvider, header: _Header, lines: Sequence[str]) -> _Header:
    """Replace the detected header if `name_columns` recognizes the file as one without a header line."""
    first_line = next(line for line in lines if line.strip())
    field_count, separator = max((first_line.count(separator) + 1, separator) for separator in SEPARATORS)
    names = name_columns(header.names, field_count)
    return _Header(0, separator, list(names)) if names else header


def _build_read_sql(path: Path, header: _Header) -> str:
    # With one column more than the header, a row that is too long fills it. No cell equals nullstr, so NULL occurs
    # only as the padding of a row that is too short.
    columns = {f"c{index}": "VARCHAR" for index in range(len(header.names) + 1)}
    is_parallel = path.stat().st_size > MAX_SERIAL_READ_BYTES
    return f"""read_csv({sql.quote_path(path)}, auto_detect=false, header=false, skip={header.line_number},
        columns={columns}, delim={sql.quote_literal(header.separator)}, quote='"', escape='"', strict_mode=false,
        null_padding=true, nullstr=chr(1), parallel={is_parallel}, hive_partitioning=false, compression='none')"""


def _build_is_ragged_sql(header: _Header) -> str:
    """Build SQL that tests whether a row is too short, is too long or has an unclosed quote that spans later rows."""
    last_named_index = max(index for index, name in enumerate(header.names) if name.strip())
    last_cell = f"c{last_named_index}"
    overflow_cell = f"c{len(header.names)}"
    separator = sql.quote_literal(header.separator)
    has_unclosed_quote = f"contains({last_cell}, chr(10)) AND contains({last_cell}, {separator})"
    return f"{last_cell} IS NULL OR trim({overflow_cell}) <> '' OR ({has_unclosed_quote})"


def _list_row_line_numbers(path: Path, header_line_number: int) -> list[int]:
    """List the line number of each row that DuckDB returns. It skips empty lines."""
    with path.open(encoding="utf-8", errors="replace") as file:
        return [number for number, line in enumerate(file, 1) if number > header_line_number and line != "\n"]


def _convert_to_plain_utf8(path: Path, encoding: str, copy_path: Path) -> Path:
    """Return `path` if it is uncompressed UTF-8. Otherwise write such a copy to `copy_path`, and return that."""
    if path.suffix.lower() not in COMPRESSED_SUFFIXES and encoding == "utf-8":
        return path
    with _open_decompressed(path) as source, copy_path.open("wb") as destination:
        stream = source
        if encoding != "utf-8":
            stream = pa.transcoding_input_stream(pa.input_stream(source), encoding, "utf-8")
        shutil.copyfileobj(stream, destination, COPY_BUFFER_BYTES)
    return copy_path


def _open_decompressed(path: Path) -> Any:
    suffix = path.suffix.lower()
    if suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            members = [name for name in archive.namelist() if not name.startswith("__MACOSX")]
            if len(members) != 1:
                raise InputError(f"{path} holds {len(members)} files, not one. Extract it.")
            return archive.open(members[0])
    if suffix == ".xz":
        return lzma.open(path)
    return pa.input_stream(path.open("rb"), compression=ARROW_CODECS.get(suffix))
