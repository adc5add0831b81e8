"""Layouts: TOML files that describe a vendor's tick files. See ``layouts/``, and docs/vendors.md for the keys.

A *standard* column name is the one that the importer uses, such as ``bid_price1``. A layout maps it to a file's name.
"""

import re
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, PositiveFloat, ValidationError

from kit.data.tabular.tables import normalize_column_name
from kit.errors import InputError, suggest_choice

TableKind = Literal["quotes", "trades", "bars"]

LAYOUT_DIRECTORY = Path(__file__).with_name("layouts")
STANDARD_LAYOUT = "kit"  # the layout whose files have the standard column names
REQUIRED_COLUMNS: dict[TableKind, list[str]] = {
    "quotes": ["timestamp", "bid_price1", "ask_price1"],
    "trades": ["timestamp", "price", "size"],
    "bars": ["timestamp", "close"],
}
# A file must have all columns of a group, or none.
OPTIONAL_COLUMN_GROUPS: dict[TableKind, list[list[str]]] = {
    "quotes": [["venue"], ["bid_size1", "ask_size1"], ["bid_price2", "ask_price2", "bid_size2", "ask_size2"]],
    "trades": [["order_count"]],
    "bars": [["open"], ["high", "low"], ["volume"], ["order_count"]],
}
VENUE_COLUMN_NAMES = ["venue", "exchange", "ex", "exch", "exchange_code", "market_center", "publisher_id"]
BOOK_COLUMN_PATTERN = re.compile(r"(?P<prefix>(?:bid|ask)_(?:price|size))(?P<level>\d+)")


class CompanionFile(BaseModel):
    """A second file without a header, whose rows align with those of the main file.

    Attributes
    ----------
    swap : tuple of str
        Replacing the first string by the second in the main file's name gives this file's name.
    names : list of str
        The names of its first columns.
    """

    swap: tuple[str, str]
    names: list[str]

    def name_columns(self, column_count: int) -> list[str]:
        """Return `names`, padded with placeholders to `column_count`."""
        return self.names + [f"other{index}" for index in range(len(self.names), column_count)]


class TableSchema(BaseModel):
    """One ``[[table]]`` of a layout. docs/vendors.md describes the fields, except `layout`, the TOML file's stem."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    kind: TableKind
    columns: dict[str, str | list[str]] = {}
    names: list[str] = []
    needs: list[str] = []
    where: list[str] = []
    file_name: re.Pattern[str] | None = None
    since_midnight: Literal["s", "ms", "us", "ns"] | None = None
    whole_prices: PositiveFloat | None = None
    missing: list[float] = []
    blank_is_unchanged: bool = False
    beside: CompanionFile | None = None
    timezone: str | None = None
    layout: str = ""

    @property
    def header_names(self) -> list[str]:
        """The column names by which a CSV file's header line is recognized."""
        names = []
        for standard_name in REQUIRED_COLUMNS[self.kind]:
            for candidate in self.list_candidate_names(standard_name):
                names += [candidate, *candidate.split("+")]
        return names

    def list_candidate_names(self, standard_name: str) -> list[str]:
        """List the names that a file may use for a standard column, in order of preference."""
        candidates = self.columns.get(standard_name)
        book_column = BOOK_COLUMN_PATTERN.fullmatch(standard_name)
        if candidates is None and book_column:
            template = self.columns.get(book_column["prefix"] + "{level}")
            level = int(book_column["level"])
            candidates = str(template).format(level=level, from_zero=level - 1) if template else None
        if not candidates:
            return VENUE_COLUMN_NAMES if standard_name == "venue" else [standard_name]
        return [candidates] if isinstance(candidates, str) else candidates

    def find_columns(self, standard_name: str, header: Sequence[str]) -> list[str]:
        """Find the columns of `header` for a standard column: one, several for a name like DATE+TIME, or none."""
        header_names = set(map(normalize_column_name, header))
        for candidate in self.list_candidate_names(standard_name):
            parts = [candidate] if normalize_column_name(candidate) in header_names else candidate.split("+")
            present_parts = [part for part in parts if normalize_column_name(part) in header_names]
            has_symbol_root = standard_name == "symbol" and present_parts[:1] == parts[:1]  # a suffix is optional
            if present_parts == parts or has_symbol_root:
                return present_parts
        return []

    def find_missing_columns(self, header: Sequence[str]) -> list[str]:
        """Find the columns that this schema requires and `header` lacks. If there are none, `header` matches."""
        missing_columns = [
            self.list_candidate_names(standard_name)[0]
            for standard_name in REQUIRED_COLUMNS[self.kind]
            if not self.find_columns(standard_name, header)
        ]
        header_names = set(map(normalize_column_name, header))
        return missing_columns + [name for name in self.needs if normalize_column_name(name) not in header_names]

    def name_columns(self, column_count: int) -> list[str]:
        """Name the columns of a file without a header. Names with ``{level}`` repeat for each level of the book."""
        if any("{level}" in name for name in self.names):
            level_count = column_count // len(self.names)
            return [name.format(level=level) for level in range(1, level_count + 1) for name in self.names]
        return self.names + [f"column{index + 1}" for index in range(len(self.names), column_count)]

    def match_file_name(self, path: Path | None) -> re.Match[str] | None:
        """Match the start of a file's name against `file_name`. Return None if there is no pattern or no `path`."""
        return self.file_name.match(path.name) if self.file_name and path else None


def list_standard_columns(kind: TableKind) -> list[str]:
    """List the required and the optional columns of a table, without ``symbol``."""
    return REQUIRED_COLUMNS[kind] + [name for group in OPTIONAL_COLUMN_GROUPS[kind] for name in group]


def read_schemas(
    layout: str | Path | None, columns: Mapping[str, str], names: Sequence[str], keep: Sequence[str]
) -> list[TableSchema]:
    """Read the schemas that a file may match, in order of preference, and apply the user's options to them.

    The parameters are those of `import_ticks`. Without `layout` and `names`, all built-in layouts are candidates.
    """
    standard_path = LAYOUT_DIRECTORY / f"{STANDARD_LAYOUT}.toml"
    if layout is not None:
        paths = [_find_layout_file(str(layout))]
    elif names:
        paths = [standard_path]
    else:
        vendor_paths = sorted(path for path in LAYOUT_DIRECTORY.glob("*.toml") if path != standard_path)
        paths = [standard_path, *vendor_paths]
    _validate_column_mapping(columns, keep)

    # A key for one kind of table, such as trades.timestamp, sorts last and so overrides the general key.
    sorted_keys = sorted(columns, key=lambda key: "." in key)
    schemas = []
    for path in paths:
        for schema in _read_layout_file(path):
            user_columns = {key.removeprefix(f"{schema.kind}."): columns[key] for key in sorted_keys}
            # Nothing identifies a file without a header, so a layout's names apply only if the user chose it.
            column_names = list(names) or (schema.names if layout else [])
            schemas.append(schema.model_copy(update={"columns": schema.columns | user_columns, "names": column_names}))
    return schemas


def _find_layout_file(layout: str) -> Path:
    for path in (Path(layout).expanduser(), LAYOUT_DIRECTORY / f"{layout.lower()}.toml"):
        if path.is_file():
            return path
    hint = suggest_choice(layout, [path.stem for path in LAYOUT_DIRECTORY.glob("*.toml")])
    raise InputError(f"There is no layout '{layout}'. {hint} Or copy a file from {LAYOUT_DIRECTORY} and give its path.")


def _read_layout_file(path: Path) -> list[TableSchema]:
    """Read a schema from each ``[[table]]``. Keys above the first one are defaults for all."""
    try:
        defaults = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        tables = defaults.pop("table", [{}])
        return [TableSchema(**(defaults | table | {"layout": path.stem})) for table in tables]
    except ValidationError as error:
        first_error = error.errors()[0]
        key = str(first_error["loc"][0])
        is_unknown_key = first_error["type"] == "extra_forbidden"
        hint = suggest_choice(key, TableSchema.model_fields) if is_unknown_key else f"{first_error['msg']}."
        raise InputError(f"{path}: the key '{key}' is invalid. {hint}") from None
    except (ValueError, TypeError) as error:
        raise InputError(
            f"{path} is not a layout ({error}). Start from a copy of a file in {LAYOUT_DIRECTORY}."
        ) from None


def _validate_column_mapping(columns: Mapping[str, str], keep: Sequence[str]) -> None:
    valid_keys = set()
    for kind in REQUIRED_COLUMNS:
        for name in ["symbol", *list_standard_columns(kind), *keep]:
            valid_keys |= {name, f"{kind}.{name}"}
    unknown_keys = sorted(columns.keys() - valid_keys)
    if unknown_keys:
        key = unknown_keys[0]
        hint = suggest_choice(key, valid_keys)
        raise InputError(f"--column: '{key}' is not a column that can be mapped. {hint} Or add --keep {key}.")
