"""The transformations that a schema applies to a file's table while it is loaded."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from kit.data.tabular import sql
from kit.data.tabular.tables import Table, normalize_column_name
from kit.data.tabular.timestamps import NANOSECONDS_PER_SECOND
from kit.data.ticks.layout import TableSchema
from kit.errors import InputError

NANOSECONDS_PER_UNIT = {"s": NANOSECONDS_PER_SECOND, "ms": 10**6, "us": 10**3, "ns": 1}
PRICE_COLUMN_PATTERN = re.compile(r".*price\d*|open|high|low|close")
ROW_FILTER_PATTERN = re.compile(r"(?P<column>.+?)(?P<operator>!?=)(?P<values>.*)")
NUMBER_PATTERN = re.compile(r"-?\d+(\.\d+)?")


def add_timestamp_column(table: Table, schema: TableSchema, path: Path | None) -> Table:
    """Ensure that one column holds the complete timestamp, under the name that `schema` uses for it.

    It concatenates date and time columns, or adds a time since midnight to the date in the name of `path`.
    """
    parts = schema.find_columns("timestamp", table.names)
    file_name_match = schema.match_file_name(path)
    if not (schema.since_midnight and file_name_match):
        return concatenate_columns(table, parts)

    date = pd.to_datetime(file_name_match.groupdict().get("date"), errors="coerce")
    if pd.isna(date):
        raise InputError(
            f"{path}: the layout's `file_name` captures no valid (?P<date>...) in this file's name. "
            "Correct the pattern, or rename the file."
        )
    time_column = parts[0]
    time_of_day = f"try_cast({table.get_column_identifier(time_column)} AS DECIMAL(28, 9))"
    nanoseconds = f"try_cast({time_of_day} * {NANOSECONDS_PER_UNIT[schema.since_midnight]} AS BIGINT)"
    # The original column is renamed, so that the new one can take its name.
    table = replace(table, names=[f"{name} of day" if name == time_column else name for name in table.names])
    return table.with_column("+".join(parts), f"make_timestamp_ns({date.value} + {nanoseconds})", "time")


def concatenate_columns(table: Table, parts: Sequence[str]) -> Table:
    """Add the column "A+B", which joins the columns `parts` with spaces. A single part needs no new column."""
    if len(parts) < 2:
        return table
    texts = ", ".join(f"trim({table.get_column_identifier(part)}::VARCHAR)" for part in parts)
    return table.with_column("+".join(parts), f"trim(concat_ws(' ', {texts}))")


def join_by_position(left: Table, right: Table) -> Table:
    """Append the columns of `right` to those of `left`. Both must have the same number of rows."""
    left_row_count, right_row_count = _count_rows(left), _count_rows(right)
    if left_row_count != right_row_count:
        raise InputError(
            f"{left.name} has {left_row_count:,} rows and {right.name} has {right_row_count:,}, so they do not align. "
            "Copy both files again."
        )
    offset = len(left.names)
    left_columns = ", ".join(f"c{index}" for index in range(offset))
    right_columns = ", ".join(f"c{index} AS c{offset + index}" for index in range(len(right.names)))
    rows_query = f"""(
        FROM (SELECT {left_columns}, {left.is_ragged_sql} AS ragged FROM {left.relation_sql})
        POSITIONAL JOIN (SELECT {right_columns} FROM {right.relation_sql}))"""
    return replace(
        left, names=[*left.names, *right.names], relation_sql=rows_query, is_ragged_sql="ragged", sources=(left, right)
    )


def build_filter_condition(table: Table, row_filters: Sequence[str]) -> tuple[str, list[str]]:
    """Translate `row_filters`, such as "EX=N,P" or "EX!=D", to SQL.

    Returns
    -------
    condition : str
        A SQL condition for the rows that pass. Filters with the same column and operator pool their values.
    applied_filters : list of str
        The filters whose column `table` has. The others are ignored.
    """
    header_names = set(map(normalize_column_name, table.names))
    values_by_comparison: dict[tuple[str, str], list[str]] = defaultdict(list)
    applied_filters = []
    for row_filter in row_filters:
        match = ROW_FILTER_PATTERN.fullmatch(row_filter)
        if not match:
            raise InputError(f"--where {row_filter}: write it as COLUMN=VALUE, such as EX=N.")
        if normalize_column_name(match["column"]) in header_names:
            values = [value.strip() for value in match["values"].split(",")]
            values_by_comparison[table.get_column_identifier(match["column"]), match["operator"]] += values
            applied_filters.append(row_filter)

    conditions = []
    for (column, operator), values in values_by_comparison.items():
        is_listed = _build_membership_condition(column, values)
        conditions.append(f"NOT {is_listed}" if operator == "!=" else is_listed)
    return " AND ".join(conditions) or "true", applied_filters


def build_value_templates(table: Table, schema: TableSchema, columns: Mapping[str, str]) -> dict[str, str]:
    """Return SQL templates that replace the schema's `missing` sentinels by NULL, and scale its integer prices.

    `columns` maps the standard name of each numeric column to its name in `table`. The result has the same keys, or is
    empty if no value changes. In a template, ``{}`` stands for the parsed value.
    """
    price_names = [name for name in columns if PRICE_COLUMN_PATTERN.fullmatch(name)]
    sampled_prices = (
        table.sample[[table.get_column_identifier(columns[name]) for name in price_names]].to_numpy().ravel()
    )
    price_divisor: float = 1
    if schema.whole_prices and not any("." in price for price in sampled_prices):
        price_divisor = schema.whole_prices
    if price_divisor == 1 and not schema.missing:
        return {}
    is_sentinel = " OR ".join(f"{{}} = {sentinel!r}::DOUBLE" for sentinel in schema.missing) or "false"
    divisors = {name: price_divisor if name in price_names else 1 for name in columns}
    return {name: f"if({is_sentinel}, NULL, {{}} / {divisor})" for name, divisor in divisors.items()}


def _count_rows(table: Table) -> int:
    [(row_count,)] = table.execute(f"SELECT count(*) FROM {table.relation_sql}").fetchall()
    return row_count


def _build_membership_condition(column: str, values: Sequence[str]) -> str:
    """Return a SQL condition that `column` equals one of `values`, as case-insensitive text or as a number."""
    texts = ", ".join(sql.quote_literal(value.lower()) for value in values)
    numbers = ", ".join(value for value in values if NUMBER_PATTERN.fullmatch(value)) or "NULL"
    matches_text = f"lower(trim(coalesce({column}::VARCHAR, ''))) IN ({texts})"
    matches_number = f"(try_cast({column} AS DOUBLE) IN ({numbers})) IS TRUE"
    return f"({matches_text} OR {matches_number})"
