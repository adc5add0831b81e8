"""Reads the company, yearly and daily tables into one panel, indexed by (stock_id, year).

A role is a key under ``columns`` in the params, such as ``reserves``. Its value is a column's name in the files.
"""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from kit.data.tabular import sql
from kit.data.tabular.cells import MISSING_VALUE_TOKENS
from kit.data.tabular.csv_files import open_csv
from kit.data.tabular.tables import ColumnType, match_columns, normalize_column_name
from kit.dividends.columns import add_params_hints, normalize_stock_ids, select_factor_columns
from kit.dividends.config import ColumnParams, DividendParams, FileParams, FinancialColumnParams
from kit.dividends.daily import summarize_daily_table
from kit.errors import InputError, suggest_choice

MIN_HIGH_SHARE_RATIO = 0.5  # new shares per share held
SHARE_RATIO_TOLERANCE = 1e-9  # for floating-point rounding
BOOLEAN_TOKENS = {"是": "1", "否": "0", "yes": "1", "no": "0", "true": "1", "false": "0"}
COMPANY_COLUMN_TYPES: dict[str, ColumnType] = {"listed_years": "float", "industry": "text", "tags": "text"}  # by role


@dataclass(frozen=True)
class CompanyPanel:
    """The data of each company and year.

    Attributes
    ----------
    role_columns : pandas.DataFrame
        The columns that have a role, named by it. ``paid`` is 1 if the row's own year had a high stock dividend (at
        least 5 new shares per 10 held), and ``years_listed`` is 1 in the year of listing.
    other_columns : pandas.DataFrame
        Every other numeric column, under its name in the file.
    excluded_columns : dict of str to str
        The reason for excluding each remaining column.
    row_counts : dict of str to int
        The numbers of rows that were read, incomplete or dropped, under keys such as "rows read".
    """

    role_columns: pd.DataFrame
    other_columns: pd.DataFrame
    excluded_columns: dict[str, str]
    row_counts: dict[str, int]


def find_data_files(directory: Path, params: DividendParams) -> dict[str, Path]:
    """Return the path of each table, by its key under ``files``. Only the default daily table may be absent."""
    if not directory.is_dir():
        raise InputError(f"{directory} is not a directory. Give the directory that holds {params.files.years}.")
    file_names = params.files.model_dump(exclude={"encoding"})
    paths = {key: directory / name for key, name in file_names.items() if name}
    if params.files.days == FileParams().days and not paths["days"].exists():
        del paths["days"]
    for key, path in paths.items():
        if not path.is_file():
            raise InputError(f"{path} does not exist. Add it, or give the table's name as files.{key}.")
    return paths


def read_panel(directory: Path, params: DividendParams) -> CompanyPanel:
    """Read and join the tables in `directory`, and drop the years before each company's listing."""
    paths = find_data_files(directory, params)
    yearly = _read_yearly_table(paths["years"], params)
    role_columns = yearly.role_columns
    other_columns = yearly.other_columns
    excluded_columns = yearly.excluded_columns
    row_counts = yearly.row_counts
    index = role_columns.index
    stock_keys = normalize_stock_ids(index.get_level_values("stock_id"))
    years = index.get_level_values("year")

    if "companies" in paths:
        companies = _read_company_table(paths["companies"], params)
        is_matched = stock_keys.isin(companies.index)
        row_counts["rows with no company record"] = _count_unmatched(is_matched, paths["companies"], paths["years"])
        role_columns = role_columns.join(companies.reindex(stock_keys).set_axis(index))
    if "days" in paths:
        daily_summary, excluded_daily_columns = summarize_daily_table(paths["days"], params)
        keys = pd.MultiIndex.from_arrays([stock_keys, years])
        is_matched = keys.isin(daily_summary.index)
        row_counts["rows with no daily data"] = _count_unmatched(is_matched, paths["days"], paths["years"])
        excluded_columns |= excluded_daily_columns
        other_columns = other_columns.join(daily_summary.reindex(keys).set_axis(index))
    _check_ignored_columns_exist(directory, params, excluded_columns, other_columns.columns)

    is_listed = np.ones(len(index), bool)
    if "listed_years" in role_columns:
        role_columns["years_listed"] = role_columns.pop("listed_years") - (params.listed_as_of - years)
        is_listed = ~(role_columns.years_listed < 1).to_numpy()  # a company without a record counts as listed
        if params.listed_as_of < years.min() or not is_listed.any():
            raise InputError(
                f"{paths['years']} has the years {years.min()} to {years.max()}, but listed_as_of is "
                f"{params.listed_as_of}. Set it to the year in which '{params.columns.listed_years}' was counted."
            )
    row_counts["rows before listing, dropped"] = int((~is_listed).sum())
    return CompanyPanel(role_columns[is_listed], other_columns[is_listed], excluded_columns, row_counts)


def _read_yearly_table(path: Path, params: DividendParams) -> CompanyPanel:
    """Read the yearly table, with its rows sorted by company and year."""
    columns = params.columns
    label_column = columns.share_ratio or columns.label
    required_types: dict[str, ColumnType] = {
        columns.stock: "key",
        columns.year: "int",
        label_column: "float" if columns.share_ratio else "text",
    }
    with add_params_hints(params), sql.open_database() as database:
        file = open_csv(database, path, required_types, params.files.encoding)
        match_columns(file.header_location, file.names, required_types)
        names_by_role = _match_roles(path, file.names, columns, FinancialColumnParams.model_fields)
        other_names, excluded_columns = select_factor_columns(file, [*required_types, *names_by_role.values()], params)
        numeric_types: dict[str, ColumnType] = dict.fromkeys([*names_by_role.values(), *other_names], "float")
        table = file.read_frame(numeric_types | required_types)
    _check_unique_keys(path, table, columns.stock, columns.year)

    role_columns = pd.DataFrame({role: table[name] for role, name in names_by_role.items()}, table.index)
    if columns.share_ratio:
        share_ratio = table[label_column] / params.ratio_per
        role_columns["paid"] = _derive_labels(share_ratio, table[columns.year])
        is_blank = share_ratio.isna()
    else:
        role_columns["paid"] = _parse_labels(path, table[label_column])
        is_blank = role_columns.paid.isna()

    ids = table[columns.stock].str.replace(r"^(\d+)\.0+$", r"\1", regex=True)
    ids = ids.groupby(normalize_stock_ids(ids)).transform("min")  # one id per company, with its leading zeros
    index = pd.MultiIndex.from_arrays([ids, table[columns.year]], names=["stock_id", "year"])
    return CompanyPanel(
        role_columns.set_axis(index).sort_index().replace([np.inf, -np.inf], np.nan),
        table[other_names].set_axis(index).sort_index().replace([np.inf, -np.inf], np.nan),
        excluded_columns,
        {"rows read": len(table), "rows with a blank label or share ratio": int(is_blank.sum())},
    )


def _read_company_table(path: Path, params: DividendParams) -> pd.DataFrame:
    """Read the company table's columns that have a role, indexed by normalized stock id."""
    columns = params.columns
    expected_names = [name for name in (columns.stock, columns.listed_years, columns.industry, columns.tags) if name]
    with add_params_hints(params), sql.open_database() as database:
        file = open_csv(database, path, expected_names, params.files.encoding)
        names_by_role = _match_roles(path, file.names, columns, COMPANY_COLUMN_TYPES)
        column_types = {name: COMPANY_COLUMN_TYPES[role] for role, name in names_by_role.items()}
        table = file.read_frame({columns.stock: "key", **column_types})
    _check_unique_keys(path, table, columns.stock)
    companies = pd.DataFrame({role: table[name] for role, name in names_by_role.items()}, table.index)
    return companies.set_axis(normalize_stock_ids(table[columns.stock]))


def _match_roles(path: Path, header: Iterable[str], columns: ColumnParams, roles: Iterable[str]) -> dict[str, str]:
    """Find each role's column in `header`. A default name may be absent, but one that the params set must exist."""
    header_names = {_normalize_header_name(name): name.strip() for name in header}
    ignored_names = set(map(normalize_column_name, columns.ignore))
    names_by_role = {}
    for role in roles:
        name = getattr(columns, role)
        if not name or normalize_column_name(name) in ignored_names:
            continue
        normalized_name = _normalize_header_name(name)
        if normalized_name in header_names:
            names_by_role[role] = header_names[normalized_name]
        elif name != ColumnParams.model_fields[role].default:
            match_columns(f"{path}, for columns.{role}", list(header_names.values()), [name])  # raises the error
    return names_by_role


def _normalize_header_name(name: str) -> str:
    """Normalize a name, including full-width brackets and the contest's typo of 必 for 比."""
    return normalize_column_name(unicodedata.normalize("NFKC", name)).replace("必", "比")


def _derive_labels(share_ratio: pd.Series, years: pd.Series) -> pd.Series:
    """Convert new shares per share held to labels.

    A blank ratio is 0, since vendors write none if no shares were distributed. A year with only blanks is unknown.
    """
    labels = (share_ratio >= MIN_HIGH_SHARE_RATIO - SHARE_RATIO_TOLERANCE).astype(float)
    is_year_reported = share_ratio.notna().groupby(years).transform("any")
    return labels.where(is_year_reported)


def _parse_labels(path: Path, cells: pd.Series) -> pd.Series:
    """Parse text cells, indexed by line number, as 0, 1 or NaN."""
    tokens = cells.str.lower()
    labels = pd.to_numeric(tokens.replace(BOOLEAN_TOKENS).str.replace(",", "."), errors="coerce").astype(float)
    is_invalid = ~labels.isin([0, 1]) & ~tokens.isin(MISSING_VALUE_TOKENS)
    if is_invalid.any():
        line_number = is_invalid.idxmax()
        raise InputError(
            f"{path}, line {line_number}: {cells.name} '{cells[line_number][:60]}' is not 0 or 1. "
            "Correct it, or if the column counts shares, name it as columns.share_ratio."
        )
    return labels


def _check_unique_keys(path: Path, table: pd.DataFrame, stock_column: str, year_column: str | None = None) -> None:
    """Raise `InputError` if `table`, indexed by line number, is empty or has two rows with the same key."""
    if table.empty:
        raise InputError(f"{path} has no rows. Add them below the header.")
    keys = pd.DataFrame({stock_column: normalize_stock_ids(table[stock_column])}, table.index)
    if year_column:
        keys[year_column] = table[year_column]
    is_duplicate = keys.duplicated()
    if is_duplicate.any():
        line_number = is_duplicate.idxmax()
        first_line_number = (keys == keys.loc[line_number]).all(axis=1).idxmax()
        raise InputError(
            f"{path}, line {line_number} repeats the {' and '.join(keys)} of line {first_line_number}. "
            "Keep one of them."
        )


def _check_ignored_columns_exist(
    directory: Path, params: DividendParams, excluded_columns: Iterable[str], factor_columns: pd.Index
) -> None:
    """Raise `InputError` for a name in ``columns.ignore`` that excluded no column."""
    excluded_names = set(map(normalize_column_name, excluded_columns))
    for name in params.columns.ignore:
        if normalize_column_name(name) not in excluded_names:
            hint = suggest_choice(name, factor_columns) if len(factor_columns) else "Remove it."
            raise InputError(f"columns.ignore: no yearly or daily table in {directory} has a factor '{name}'. {hint}")


def _count_unmatched(is_matched: np.ndarray, path: Path, yearly_path: Path) -> int:
    """Count the yearly rows with no match in the table at `path`. Raise `InputError` if that is all of them."""
    if not is_matched.any():
        raise InputError(f"No row of {path} matches one of {yearly_path}. Use the same ids and years in both.")
    return int((~is_matched).sum())
