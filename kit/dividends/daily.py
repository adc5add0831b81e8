"""Summarizes the daily table by company and year."""

from pathlib import Path

import pandas as pd

from kit.data.tabular import sql
from kit.data.tabular.csv_files import open_csv
from kit.data.tabular.tables import ColumnType, match_columns
from kit.dividends.columns import add_params_hints, normalize_stock_ids, select_factor_columns
from kit.dividends.config import DividendParams
from kit.errors import InputError


def summarize_daily_table(path: Path, params: DividendParams) -> tuple[pd.DataFrame, dict[str, str]]:
    """Compute each numeric column's mean over a company's year, and its value on that year's last day.

    Returns
    -------
    summary : pandas.DataFrame
        The columns ``NAME (daily mean)`` and ``NAME (last day)``, indexed by normalized stock id and year.
    excluded_columns : dict of str to str
        The reason for excluding each other column.
    """
    key_columns = [params.columns.stock, *params.columns.date]
    with add_params_hints(params), sql.open_database() as database:
        file = open_csv(database, path, key_columns, params.files.encoding)
        match_columns(file.header_location, file.names, key_columns)
        value_columns, excluded_columns = select_factor_columns(file, key_columns, params)
        # The query refers to columns by these aliases, since the file's names may hold any character.
        date_aliases = {f"date{index}": name for index, name in enumerate(params.columns.date)}
        value_aliases = {f"value{index}": name for index, name in enumerate(value_columns)}
        schema: dict[str, tuple[str, ColumnType]] = {"id": (params.columns.stock, "key")}
        schema |= {alias: (name, "int") for alias, name in date_aliases.items()}
        schema |= {alias: (name, "float") for alias, name in value_aliases.items()}
        file.load("days", schema)

        # `load` adds the column `fault`, which is NULL in a valid row.
        ids = database("SELECT DISTINCT id FROM days WHERE fault IS NULL").df().id
        if ids.empty:
            raise InputError(f"{path} has no rows. Add them below the header, or remove the file.")
        database.register_view("companies", pd.DataFrame({"id": ids, "stock": normalize_stock_ids(ids)}))
        summary = database(_build_summary_query(list(date_aliases), list(value_aliases))).df()
    names = [f"{name} ({statistic})" for statistic in ("daily mean", "last day") for name in value_columns]
    return summary.set_index(["stock", "year"]).set_axis(names, axis=1).astype(float), excluded_columns


def _build_summary_query(date_aliases: list[str], value_aliases: list[str]) -> str:
    """Build the query for ``stock``, ``year``, the mean of each value, and then each value on the last day."""
    year = date_aliases[0]
    sort_key = ", ".join([*date_aliases, "days.rowid"])
    finite_values = [f"if(isfinite({alias}), {alias}, NULL)" for alias in value_aliases]
    means = [f"favg({value})" for value in finite_values]
    last_values = [f"arg_max_null({value}, ({sort_key}))" for value in finite_values]
    selection = ", ".join(["stock", f"{year} AS year", *means, *last_values])
    return f"SELECT {selection} FROM days JOIN companies USING (id) GROUP BY stock, {year}"
