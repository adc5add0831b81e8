"""Converts an input table's cells to numbers, times and text, with errors that locate the invalid cell."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import duckdb
import pandas as pd

from kit.data.tabular import cells, sql
from kit.data.tabular.timestamps import MAX_EPOCH_NANOSECONDS, DateOrder, TimestampFormat, find_timestamp_formats
from kit.errors import InputError, InvalidNumberError, MissingColumnError, suggest_choice

ColumnType = Literal["int", "float", "text", "key", "time"]  # a key is text that must not be missing

SAMPLE_ROW_COUNT = 1000
MAX_QUOTED_LENGTH = 60  # characters of a cell or a column name in an error message
PANDAS_DTYPES = {"int": "int64", "float": float, "text": str, "key": str, "time": "int64"}

# The negative codes in the column `fault` that `Table.load` writes. Any other code is the index of an invalid column.
BLANK_ROW = -1
FILTERED_ROW = -2
RAGGED_ROW = -3


@dataclass(frozen=True)
class Table:
    """A lazy view in DuckDB of a CSV file, a Parquet file or a DataFrame.

    Attributes
    ----------
    database : Database
        Runs the queries.
    row_location_prefix : str
        The text before a row number in error messages, such as "train.csv, line".
    header_location : str
        The location of the column names in error messages, such as "train.csv, line 1".
    names : sequence of str
        The column names, as written in the input.
    relation_sql : str
        A SQL relation of the cells, whose columns have the identifiers c0, c1 and so on.
    is_ragged_sql : str
        A SQL condition that is true for a row whose field count differs from the header's.
    get_row_numbers : callable
        Returns each row's number for error messages, such as its line number.
    types : mapping of str to {"number", "time"}
        The type of each column that is not text, by identifier.
    zones : mapping of str to str or None
        The time zone of each column of the type "time", by identifier.
    sources : tuple of Table
        The tables that `relation_sql` reads. These references keep their temporary files from being deleted.
    """

    database: sql.Database
    row_location_prefix: str
    header_location: str
    names: Sequence[str]
    relation_sql: str
    is_ragged_sql: str
    get_row_numbers: Callable[[], Sequence[int]]
    types: Mapping[str, Literal["number", "time"]] = field(default_factory=dict)
    zones: Mapping[str, str | None] = field(default_factory=dict)
    sources: tuple["Table", ...] = ()

    @property
    def name(self) -> str:
        """The input's name in error messages."""
        return self.row_location_prefix.rpartition(",")[0]

    @cached_property
    def sample(self) -> pd.DataFrame:
        """The first rows as text, from which number and timestamp formats are inferred."""
        return (
            self.execute(f"SELECT COLUMNS(*)::VARCHAR FROM {self.relation_sql} LIMIT {SAMPLE_ROW_COUNT}")
            .df()
            .fillna("")
        )

    def get_column_identifier(self, name: str) -> str:
        """Return the identifier in `relation_sql` of the column that matches `name`."""
        index = match_columns(self.header_location, self.names, [name])[name]
        return f"c{index}"

    def find_first_value(self, name: str) -> tuple[int, str]:
        """Return the row index and the text of a column's first non-empty cell in `sample`, or ``(0, "")``."""
        for row_index, text in enumerate(self.sample[self.get_column_identifier(name)].str.strip()):
            if text:
                return row_index, text
        return 0, ""

    def format_row_location(self, row_index: int) -> str:
        """Format a row's location for an error message, such as "train.csv, line 7"."""
        return f"{self.row_location_prefix} {self.get_row_numbers()[row_index]}"

    def execute(self, query: str) -> Any:
        """Execute a query that reads `relation_sql`, or raise an `InputError` if DuckDB cannot parse the input."""
        try:
            return self.database(query)
        except duckdb.InvalidInputException as error:
            first_paragraph = str(error).split("\n\n")[0]
            # DuckDB quotes the invalid line, which can be long or binary, after "Original Line".
            reason = " ".join(line for line in first_paragraph.splitlines() if "Original" not in line)
            raise InputError(f"{self.name} cannot be read ({reason}). Save it as UTF-8 CSV.") from None

    def read_frame(self, column_types: Mapping[str, ColumnType]) -> pd.DataFrame:
        """Read columns with the given types, indexed by row number and without the blank rows."""
        self.database("DROP TABLE IF EXISTS loaded")
        # Generated names cannot collide with `fault`, or with each other under DuckDB's case folding.
        self.load("loaded", {f"v{index}": column for index, column in enumerate(column_types.items())})
        rows = self.database("FROM loaded").df()
        rows.index = pd.Index(self.get_row_numbers()[: len(rows)], name="line")
        is_valid = rows.pop("fault").isna()
        rows = rows[is_valid].set_axis(list(column_types), axis=1)
        rows = rows.astype({name: PANDAS_DTYPES[column_type] for name, column_type in column_types.items()})
        time_columns = [name for name, column_type in column_types.items() if column_type == "time"]
        return rows.astype(dict.fromkeys(time_columns, "datetime64[ns]"))

    def with_column(self, name: str, expression: str, column_type: Literal["time"] | None = None) -> "Table":
        """Return a table with one more column, computed by a SQL `expression`, unless `name` exists already."""
        if name in self.names:
            return self
        existing_cells = ", ".join(f"c{index}" for index in range(len(self.names)))
        new_cell = f"c{len(self.names)}"
        selection = f"{existing_cells}, {expression} AS {new_cell}, {self.is_ragged_sql} AS ragged"
        rows = f"(SELECT {selection} FROM {self.relation_sql})"
        types = {**self.types, new_cell: column_type} if column_type else self.types
        return replace(
            self, names=[*self.names, name], relation_sql=rows, is_ragged_sql="ragged", types=types, sources=(self,)
        )

    def load(
        self,
        destination: str,
        columns: Mapping[str, tuple[str, ColumnType]],
        timestamp_format: TimestampFormat | None = None,
        constants: str = "",
        condition: str = "true",
        transforms: Mapping[str, str] | None = None,
        row_offset: int = 0,
    ) -> int:
        """Convert columns and append them to a database table, which is created if necessary.

        Every row is appended, so that ``rowid`` identifies it. The column ``fault`` is `BLANK_ROW` or `FILTERED_ROW`
        for rows to skip, and NULL for the others.

        Parameters
        ----------
        destination : str
            The name of the database table.
        columns : mapping of str to (str, ColumnType)
            For each destination column, the name of the input column and its type.
        timestamp_format : TimestampFormat, optional
            The format of text timestamps. The default is to detect it.
        constants : str, optional
            A SQL select list of additional columns.
        condition : str, optional
            A SQL condition. Rows for which it is false are marked as filtered, and are not validated.
        transforms : mapping of str to str, optional
            For a destination column, SQL for its final value, in which ``{}`` stands for the converted value.
        row_offset : int, default 0
            The number of rows that `destination` has already.

        Returns
        -------
        int
            The number of rows appended.

        Raises
        ------
        InputError
            For the first row that is ragged or has an invalid cell.
        """
        input_columns = list(columns.values())
        numeric_names = [name for name, column_type in input_columns if column_type in ("int", "float")]
        decimal_mark = self._infer_decimal_mark(numeric_names)
        outputs = []
        for index, output_name in enumerate(columns):
            value = (transforms or {}).get(output_name, "{}").replace("{}", f"v{index}")
            outputs.append(f"{value} AS {sql.quote_identifier(output_name)}")
        converted_rows = self._build_conversion_sql(input_columns, decimal_mark, timestamp_format, condition)
        # Only a row that fails validation can be blank, so the others skip this slower test.
        is_blank = self._build_is_blank_sql(name for name, _ in input_columns)
        fault = f"if(fault_code IS NULL, NULL, if({is_blank}, {BLANK_ROW}, fault_code))::INT2"
        query = f"SELECT {', '.join(outputs)}, {fault} AS fault, {constants} FROM ({converted_rows})"

        self.execute(f"CREATE TABLE IF NOT EXISTS {destination} AS {query} LIMIT 0")
        ((row_count,),) = self.execute(f"INSERT INTO {destination} BY NAME {query}").fetchall()
        invalid_rows = self.database.fetch_rows(
            f"""SELECT rowid - {row_offset}, fault FROM {destination}
            WHERE rowid >= {row_offset} AND fault NOT IN ({BLANK_ROW}, {FILTERED_ROW}) LIMIT 1"""
        )
        if not invalid_rows:
            return row_count
        row_index, fault_code = invalid_rows[0]
        if fault_code == RAGGED_ROW:
            raise InputError(
                f"{self.format_row_location(row_index)} does not have the header's {len(self.names)} values. "
                "Complete, correct or remove the line, or close its quote."
            )
        name, column_type = input_columns[fault_code]
        raise self._make_cell_error(row_index, name, column_type, decimal_mark)

    def select_numeric_columns(self, names: Sequence[str]) -> list[str]:
        """Select the columns in which at least half of the non-missing cells are numbers.

        Text in such a column is taken to be a data error, which `load` reports.
        """
        decimal_mark = self._infer_decimal_mark(names) or "."
        tests = []
        for cell in map(self.get_column_identifier, names):
            number_count = f"count({cells.build_float_sql(cell, decimal_mark)})"
            value_count = f"count_if(NOT {cells.build_is_missing_sql(cell)})"
            tests.append(f"coalesce(2 * {number_count} >= {value_count}, true)")  # count_if of no rows is NULL
        (results,) = self.execute(f"SELECT count(*), {', '.join(tests)} FROM {self.relation_sql}").fetchall()
        return [name for name, is_numeric in zip(names, results[1:], strict=True) if is_numeric]

    def _infer_decimal_mark(self, names: Iterable[str]) -> str | None:
        text_cells = [cell for cell in map(self.get_column_identifier, names) if cell not in self.types]
        return cells.infer_decimal_mark(self.sample[text_cells].to_numpy().ravel())

    def _build_conversion_sql(
        self,
        columns: Sequence[tuple[str, ColumnType]],
        decimal_mark: str | None,
        timestamp_format: TimestampFormat | None,
        condition: str,
    ) -> str:
        """Build a query that adds the converted values v0, v1 and so on, and a `fault_code`, to each row."""
        values = []
        fault_cases = [f"WHEN {self.is_ragged_sql} THEN {RAGGED_ROW}", f"WHEN NOT ({condition}) THEN {FILTERED_ROW}"]
        for index, (name, column_type) in enumerate(columns):
            cell = self.get_column_identifier(name)
            if column_type == "time" and self.types.get(cell) != "time" and timestamp_format is None:
                timestamp_format = choose_timestamp_format(self, name, lambda: [self])
            value, is_invalid = self._build_cell_sql(cell, f"v{index}", column_type, decimal_mark, timestamp_format)
            values.append(f"{value} AS v{index}")
            fault_cases.append(f"WHEN {is_invalid} THEN {index}")
        return f"""SELECT *, CASE {" ".join(fault_cases)} END AS fault_code
            FROM (SELECT *, {", ".join(values)} FROM {self.relation_sql})"""

    def _build_cell_sql(
        self,
        cell: str,
        alias: str,
        column_type: ColumnType,
        decimal_mark: str | None,
        timestamp_format: TimestampFormat | None,
    ) -> tuple[str, str]:
        """Build SQL for a cell's converted value, and SQL that tests whether that value, as `alias`, is invalid."""
        text = f"{cell}::VARCHAR"
        if column_type == "time":
            value = timestamp_format.build_parse_sql(text) if timestamp_format else f"try(epoch_ns({cell}))"
            return value, f"({alias} BETWEEN 0 AND {MAX_EPOCH_NANOSECONDS}) IS NOT TRUE"
        if column_type in ("text", "key"):
            is_invalid = f"{alias} = ''" if column_type == "key" else "false"
            return f"trim(coalesce({text}, ''))", is_invalid
        if self.types.get(cell) == "number":
            return f"{cell}::DOUBLE", "false"
        if column_type == "int":
            return cells.build_integer_sql(cell, decimal_mark), f"{alias} IS NULL"
        is_invalid = f"if({alias} IS NULL, NOT {cells.build_is_missing_sql(text)}, false)"
        return cells.build_float_sql(text, decimal_mark), is_invalid

    def _build_is_blank_sql(self, names: Iterable[str]) -> str:
        """Build SQL that tests whether a row is empty in its first column and in all of `names`."""
        checked_cells = sorted({"c0", *map(self.get_column_identifier, names)})
        return " AND ".join(f"trim(coalesce({cell}::VARCHAR, '')) = ''" for cell in checked_cells)

    def _make_cell_error(
        self, row_index: int, name: str, column_type: ColumnType, decimal_mark: str | None
    ) -> InputError:
        query = (
            f"SELECT {self.get_column_identifier(name)}::VARCHAR FROM {self.relation_sql} LIMIT 1 OFFSET {row_index}"
        )
        text = self.database.fetch_value(query) or ""
        subject = f"{self.format_row_location(row_index)}: {name} '{text[:MAX_QUOTED_LENGTH]}'"
        if not text.strip():
            return InputError(f"{subject} is missing. Fill it in or remove the row.")
        if column_type == "time":
            _, first_text = self.find_first_value(name)
            return InputError(
                f"{subject} is not a time from 1970 to 2260 in the format and unit of the first, '{first_text}'. "
                "Correct it."
            )
        if decimal_mark is None and re.fullmatch(cells.AMBIGUOUS_NUMBER_PATTERN, text.strip()):
            return InputError(
                f"{subject} is ambiguous: it may have a decimal mark or a thousands separator. Write 1234 or 1.234."
            )
        if column_type == "int":
            return InputError(f"{subject} is not a whole number. Correct or remove it.")
        return InvalidNumberError(f"{subject} is not a number like 1234{decimal_mark or '.'}5. Correct or remove it.")


def choose_timestamp_format(
    table: Table, name: str, get_all_tables: Callable[[], Iterable[Table]], date_order: DateOrder | None = None
) -> TimestampFormat:
    """Detect the format of a text column of timestamps from its first value.

    Parameters
    ----------
    table : Table
        The table that has the column.
    name : str
        The column's name.
    get_all_tables : callable
        Returns every table with this format. If the first date is ambiguous, as 01/02/2024 is, the format that parses
        the most of their rows is chosen.
    date_order : {"dmy", "mdy", "ymd"}, optional
        The order of an ambiguous date's fields.

    Raises
    ------
    InputError
        If no format matches, or if several match equally well.
    """
    row_index, example = table.find_first_value(name)
    if not example:
        return TimestampFormat("NULL::BIGINT", is_utc=False)  # `load` then reports any row that is not blank
    candidates = find_timestamp_formats(table.database, example, date_order)
    if not candidates:
        raise InputError(
            f"{table.format_row_location(row_index)}: {name} '{example[:MAX_QUOTED_LENGTH]}' "
            "is not a date and time from 1970 to 2260. Write it as 2024-01-31 09:30:00."
        )
    if len(candidates) > 1:
        counts = pd.DataFrame([_count_parsed_rows(other, name, candidates) for other in get_all_tables()]).sum()
        candidates = [candidate for candidate, count in zip(candidates, counts, strict=True) if count == counts.max()]
    if len(candidates) > 1:
        orders = " or ".join(str(candidate.order) for candidate in candidates)
        raise InputError(
            f"{table.format_row_location(row_index)}: {name} '{example}' has an ambiguous date order, {orders}. "
            "Write dates as 2024-01-31 or, when importing ticks, give --date-order."
        )
    return candidates[0]


def _count_parsed_rows(table: Table, name: str, formats: Sequence[TimestampFormat]) -> Sequence[int]:
    """Count the rows of a column that each format parses."""
    text = f"{table.get_column_identifier(name)}::VARCHAR"
    counts = ", ".join(f"count({timestamp_format.build_parse_sql(text)})" for timestamp_format in formats)
    return table.execute(f"SELECT {counts} FROM {table.relation_sql}").fetchall()[0]


def normalize_column_name(name: str) -> str:
    """Fold a column name's case, and remove its whitespace, underscores, hyphens and byte-order mark."""
    return re.sub(r"[\s_\ufeff-]", "", name).casefold()


def match_columns(
    location: str, names: Sequence[str], required: Iterable[str], optional: Iterable[str] = ()
) -> dict[str, int]:
    """Find the index in `names` of each required column, and of each optional one that is present.

    Names are compared after `normalize_column_name`. Error messages begin with `location`.

    Raises
    ------
    MissingColumnError
        If a required column is absent.
    InputError
        If a column occurs more than once.
    """
    normalized_names = [normalize_column_name(name) for name in names]
    required = list(required)
    indices = {}
    for name in (*required, *optional):
        normalized_name = normalize_column_name(name)
        count = normalized_names.count(normalized_name)
        if count > 1:
            raise InputError(f"{location}: the column '{name}' appears {count} times. Keep one.")
        if count == 1:
            indices[name] = normalized_names.index(normalized_name)
        elif name in required:
            hint = _suggest_unused_column(name, names, required)
            raise MissingColumnError(f"{location}: there is no column '{name}'. Add it or rename one. {hint}".strip())
    return indices


def _suggest_unused_column(missing_name: str, names: Sequence[str], required: Sequence[str]) -> str:
    used_names = set(map(normalize_column_name, required))
    unused_names = [
        name[:MAX_QUOTED_LENGTH] for name in names if name.strip() and normalize_column_name(name) not in used_names
    ]
    return suggest_choice(missing_name, unused_names) if unused_names else ""
