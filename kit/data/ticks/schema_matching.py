"""Functions that decide which schema a file has, and where its columns and its symbol are."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.parse import unquote

import pandas as pd

from kit.data.tabular import sql
from kit.data.tabular.csv_files import open_csv
from kit.data.tabular.tables import Table, match_columns, normalize_column_name
from kit.data.ticks.files import open_file, open_frame
from kit.data.ticks.layout import (
    OPTIONAL_COLUMN_GROUPS,
    REQUIRED_COLUMNS,
    STANDARD_LAYOUT,
    CompanionFile,
    TableKind,
    TableSchema,
    list_standard_columns,
)
from kit.data.ticks.table_transforms import join_by_position
from kit.errors import InputError

COLUMN_MAPPING_HINT = "To use your own names, give --column kit_name=your_name."


@dataclass(frozen=True)
class MatchedTable:
    """An open `table`, with its `path`, which is None for a DataFrame, and its matching `schemas`, the best first."""

    table: Table
    path: Path | None
    schemas: list[TableSchema]


def open_and_match(
    database: sql.Database, file: Path | pd.DataFrame, schemas: Sequence[TableSchema], kinds: Sequence[TableKind]
) -> MatchedTable:
    """Open `file`, and find the `schemas` of these `kinds` that it matches. Raise InputError if there are none.

    Schemas that match the file's name are preferred. After that, the order of `kinds` and of `schemas` decides.
    """
    path = None if isinstance(file, pd.DataFrame) else file
    schemas = [schema for kind in kinds for schema in schemas if schema.kind == kind]
    candidates = [schema for schema in schemas if schema.match_file_name(path)]
    # A schema with since_midnight takes the date from the file's name, so it cannot apply without a matching name.
    candidates += [schema for schema in schemas if not schema.since_midnight]
    if not candidates:
        raise InputError(
            f"{path or 'The DataFrame'} does not match the layout's `file_name` for {kinds[0]}. Rename the file."
        )

    if path is None:
        table = open_frame(database, file, kinds[0])
    else:
        header_names = [name for schema in candidates for name in schema.header_names]
        table = open_file(database, path, header_names, partial(_name_headerless_columns, candidates))
        if candidates[0].beside:
            table = join_by_position(table, _open_companion_file(database, path, candidates[0].beside))

    matching_schemas = [schema for schema in candidates if not schema.find_missing_columns(table.names)]
    if not matching_schemas:
        raise InputError(_describe_mismatch(table, candidates))
    return MatchedTable(table, path, matching_schemas)


def infer_symbol(path: Path | None, schema: TableSchema, is_only_file: bool) -> str | None:
    """Infer the symbol from a parent directory such as ``symbol=AAPL``, or else from the file's name."""
    if path is None:
        return None
    partition_values = {}
    for part in path.parts:
        key, _, value = part.partition("=")
        partition_values[normalize_column_name(key)] = unquote(value)
    symbol_key = normalize_column_name(schema.list_candidate_names("symbol")[0])
    if partition_values.get(symbol_key):
        return partition_values[symbol_key]

    file_name_match = schema.match_file_name(path)
    if file_name_match and file_name_match.groupdict().get("symbol"):
        return file_name_match["symbol"]
    # The stem is only a label. It is never used for trades, whose symbol must equal that of their quotes.
    if is_only_file and schema.layout != STANDARD_LAYOUT and schema.kind != "trades":
        return path.name.partition(".")[0]
    return None


def map_columns(table: Table, schema: TableSchema, extra_names: Sequence[str]) -> dict[str, list[str]]:
    """Map each standard column and each of `extra_names` that `table` has to its column, or to the parts of one.

    Raise InputError if `table` lacks an optional column that the user mapped, or has only part of a group.
    """
    columns = {}
    for name in [*list_standard_columns(schema.kind), *extra_names]:
        parts = schema.find_columns(name, table.names)
        if parts:
            columns[name] = parts

    # The standard layout maps no columns itself, so its mappings are the user's.
    user_mapped_names = set(schema.columns) if schema.layout == STANDARD_LAYOUT else set()
    for group in OPTIONAL_COLUMN_GROUPS[schema.kind]:
        if any(name in columns or name in user_mapped_names for name in group):
            for name in group:
                if name not in columns:
                    require_column(table, schema, name, COLUMN_MAPPING_HINT)
    return columns


def require_column(table: Table, schema: TableSchema, standard_name: str, hint: str) -> None:
    """Raise InputError, ending in `hint`, unless `table` has the schema's preferred column for `standard_name`."""
    try:
        match_columns(table.header_location, table.names, schema.list_candidate_names(standard_name)[:1])
    except InputError as error:
        raise InputError(f"{error} {hint}") from None


def _name_headerless_columns(
    schemas: Sequence[TableSchema], first_row: Sequence[str], column_count: int
) -> list[str] | None:
    """Return the longest `names` that fit `column_count`, or None if none fit or `first_row` is a valid header."""
    fitting_schemas = [schema for schema in schemas if 0 < len(schema.names) <= column_count]
    if not fitting_schemas or any(not schema.find_missing_columns(first_row) for schema in schemas):
        return None
    return max(fitting_schemas, key=lambda schema: len(schema.names)).name_columns(column_count)


def _open_companion_file(database: sql.Database, main_path: Path, companion: CompanionFile) -> Table:
    path = main_path.with_name(main_path.name.replace(*companion.swap))
    return open_csv(database, path, [], name_columns=lambda _, column_count: companion.name_columns(column_count))


def _describe_mismatch(table: Table, schemas: Sequence[TableSchema]) -> str:
    """Return the error message for a `table` that matches none of `schemas`."""
    is_numeric_name = pd.to_numeric(pd.Series(table.names), errors="coerce").notna()
    if is_numeric_name.mean() >= 0.5:  # the first row is data
        name_counts = [len(schema.names) for schema in schemas if schema.names]
        cause = "has no header"
        if name_counts:
            cause = f"has {len(table.names)} columns, not the {name_counts[0]} that were named"
        return f"{table.header_location}: the file {cause}. Give --layout NAME, or its columns with --names a,b,c."

    def compute_missing_fraction(schema: TableSchema) -> float:
        return len(schema.find_missing_columns(table.names)) / len(REQUIRED_COLUMNS[schema.kind])

    closest_schema = min(schemas, key=compute_missing_fraction)
    try:
        match_columns(table.header_location, table.names, closest_schema.find_missing_columns(table.names))
    except InputError as error:
        return f"{error} {COLUMN_MAPPING_HINT}"
    return f"{table.header_location}: these are not the columns of {closest_schema.kind}. {COLUMN_MAPPING_HINT}"
