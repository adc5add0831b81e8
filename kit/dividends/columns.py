"""Column selection, id matching and error hints for the readers of the study's tables."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import pandas as pd

from kit.data.tabular.tables import Table, normalize_column_name
from kit.dividends.config import DividendParams
from kit.errors import FileEncodingError, InputError, InvalidNumberError, MissingColumnError


@contextmanager
def add_params_hints(params: DividendParams) -> Iterator[None]:
    """Catch an error from reading a table, and raise it with a hint that names the relevant params keys."""
    try:
        yield
    except (MissingColumnError, FileEncodingError) as error:  # a wrong encoding can corrupt the header's names
        hint = f"Or change files.encoding (now {params.files.encoding}) or the names under `columns` in the params."
        raise InputError(f"{error} {hint}") from None
    except InvalidNumberError as error:
        raise InputError(f"{error} Or list the column under columns.ignore.") from None


def select_factor_columns(
    table: Table, reserved_columns: Iterable[str], params: DividendParams
) -> tuple[list[str], dict[str, str]]:
    """Select the columns of `table` that can be factors, apart from `reserved_columns`.

    Returns
    -------
    factor_columns : list of str
        The numeric columns that are neither ignored nor adjusted prices.
    excluded_columns : dict of str to str
        The reason for excluding each other column.
    """
    reserved_names = set(map(normalize_column_name, reserved_columns))
    ignored_names = set(map(normalize_column_name, params.columns.ignore))
    price_keywords = [] if params.leaks.prices else list(map(normalize_column_name, params.columns.prices))
    candidates = []
    excluded_columns = {}
    for name in map(str.strip, table.names):
        normalized_name = normalize_column_name(name)
        if not name or normalized_name in reserved_names:
            continue
        if normalized_name in ignored_names:
            excluded_columns[name] = "columns.ignore"
        elif any(keyword in normalized_name for keyword in price_keywords):
            excluded_columns[name] = "adjusted price"
        else:
            candidates.append(name)
    numeric_columns = table.select_numeric_columns(candidates) if candidates else []
    excluded_columns |= {name: "text or dates" for name in candidates if name not in numeric_columns}
    return numeric_columns, excluded_columns


def normalize_stock_ids(ids: pd.Series | pd.Index) -> pd.Index:
    """Map 000001, 1 and 1.0 to the same key, because a spreadsheet may have converted the ids in only one file."""
    codes, unique_ids = pd.factorize(ids)
    keys = pd.Index(unique_ids).str.normalize("NFKC").str.replace(r"^0*(\d+)(\.0+)?$", r"\1", regex=True)
    return keys[codes]
