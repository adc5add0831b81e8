"""The loading of files and DataFrames into the database's tables ``quotes``, ``trades`` and ``bars``."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

import pandas as pd

from kit._runtime.progress import Progress
from kit.data.tabular import sql
from kit.data.tabular.tables import ColumnType, Table, choose_timestamp_format
from kit.data.tabular.timestamps import DateOrder, TimestampFormat
from kit.data.ticks.clock import ExchangeClock
from kit.data.ticks.files import Source, find_files
from kit.data.ticks.layout import OPTIONAL_COLUMN_GROUPS, STANDARD_LAYOUT, TableKind, TableSchema
from kit.data.ticks.schema_matching import MatchedTable, infer_symbol, map_columns, open_and_match, require_column
from kit.data.ticks.table_transforms import (
    add_timestamp_column,
    build_filter_condition,
    build_value_templates,
    concatenate_columns,
)
from kit.errors import InputError

NON_NUMERIC_COLUMN_TYPES: dict[str, ColumnType] = {"timestamp": "time", "symbol": "key", "venue": "text"}
# The columns that every loaded table has, with their SQL types. Numeric columns are added as the files supply them.
COMMON_COLUMNS = {
    "timestamp": "BIGINT",  # nanoseconds since 1970: in UTC if is_zone_aware, and otherwise in local time
    "symbol": "VARCHAR",
    "venue": "VARCHAR",
    "file_number": "INT",
    "fault": "INT2",  # null for a row to use, and otherwise a code from `Table.load`
    "is_zone_aware": "BOOL",
    "has_optional_columns": "BOOL",  # whether the file has level 2 (quotes) or order_count (trades and bars)
    "blank_is_unchanged": "BOOL",
    "is_newest_first": "BOOL DEFAULT false",  # if so, of two rows with equal timestamps the first is the later tick
}
BEST_SIZE_COLUMNS = ("bid_size1", "ask_size1")
# A file is sorted newest first if, in this many rows, the timestamp falls this many times as often as it rises.
SORT_ORDER_SAMPLE_ROW_COUNT = 100_000
MIN_DESCENDING_RATIO = 3


@dataclass
class Loader:
    """Loads the files of one import, and records what they contained.

    Attributes
    ----------
    database : Database
        It receives the tables.
    clock : ExchangeClock
        It records the time zone of each file.
    schemas : sequence of TableSchema
        The schemas that a file may match, in order of preference.
    symbol, where, keep, date_order
        As in `import_ticks`.
    numeric_columns : dict
        The numeric columns of each table that has been loaded.
    used_schemas : list of TableSchema
        The schema of each file that has been loaded.
    has_embedded_trades : bool
        Whether trades were taken from the files of quotes, without the user asking for them.
    """

    database: sql.Database
    clock: ExchangeClock
    schemas: Sequence[TableSchema]
    symbol: str | None = None
    where: Sequence[str] = ()
    keep: Sequence[str] = ()
    date_order: DateOrder | None = None
    numeric_columns: dict[TableKind, list[str]] = field(default_factory=dict, init=False)
    used_schemas: list[TableSchema] = field(default_factory=list, init=False)
    has_embedded_trades: bool = field(default=False, init=False)
    _row_counts: Counter[TableKind] = field(default_factory=Counter, init=False)
    _timestamp_formats: dict[str, TimestampFormat] = field(default_factory=dict, init=False)
    _applied_options: set[str] = field(default_factory=set, init=False)  # the entries of `keep` and `where`

    @property
    def price_type(self) -> str:
        """The price from which the loaded tables give targets: "wap", "mid", "trade" or "close"."""
        if "quotes" in self.numeric_columns:
            return "wap" if "bid_size1" in self.numeric_columns["quotes"] else "mid"
        return "close" if "bars" in self.numeric_columns else "trade"

    def load_sources(self, quotes: Source | None, trades: Source | None, bars: Source | None) -> None:
        """Load the arguments of `import_ticks`, and validate their combination.

        The command line passes its positional files as `quotes` and `trades`. So `quotes` may hold any kind of table,
        and so may `trades` if there are `quotes`. A file's columns decide its kind.
        """
        if quotes is not None:
            self._load_source(quotes, ["quotes", "trades", "bars"], with_embedded_trades=trades is None)
        if trades is not None:
            self._load_source(trades, ["trades"] if quotes is None else ["trades", "quotes", "bars"])
        if quotes is not None:
            self._validate_quote_mapping()
        if bars is not None:
            self._load_source(bars, ["bars"])

        if not self.numeric_columns:
            raise InputError("There is nothing to import. Name a file of quotes, or give --trades or --bars.")
        if "bars" in self.numeric_columns and len(self.numeric_columns) > 1:
            raise InputError("The files hold both bars and ticks. Import each kind into a separate directory.")
        for option, values in (("--keep", self.keep), ("--where", self.where)):
            unapplied_values = [value for value in values if value not in self._applied_options]
            if unapplied_values:
                raise InputError(f"{option} {unapplied_values[0]}: no file has that column. Check the name.")

    def _load_source(self, source: Source, kinds: Sequence[TableKind], with_embedded_trades: bool = False) -> None:
        """Load each file of `source` as the first of `kinds` that it matches."""
        files = [source] if isinstance(source, pd.DataFrame) else find_files(source)

        def open_tables() -> Iterator[MatchedTable]:
            for file in files:
                yield open_and_match(self.database, file, self.schemas, kinds)

        for matched in Progress("Reading").track(open_tables(), len(files)):
            schemas = matched.schemas[:1]
            trade_schema = _find_embedded_trade_schema(matched.schemas) if with_embedded_trades else None
            if trade_schema:
                schemas.append(trade_schema)
                self.has_embedded_trades = True
            for schema in schemas:
                table = add_timestamp_column(matched.table, schema, matched.path)
                symbol = self.symbol or infer_symbol(matched.path, schema, is_only_file=len(files) == 1)
                # This generator is consumed only if the dates of `table` have an ambiguous order.
                all_tables = (add_timestamp_column(other.table, schema, other.path) for other in open_tables())
                self._insert_table(table, schema, symbol, all_tables)

    def _validate_quote_mapping(self) -> None:
        """Raise InputError if the user mapped a bid or an ask, and no file was loaded as quotes.

        A file of quotes may also have the last trade. With a misspelled --column it would be loaded as trades, which
        silently changes the target.
        """
        mappings = [
            f"{name}={schema.columns[name]}"
            for schema in self.schemas
            if schema.layout == STANDARD_LAYOUT and schema.kind == "quotes"
            for name in ("bid_price1", "ask_price1")
            if name in schema.columns
        ]
        if mappings and "quotes" not in self.numeric_columns:
            raise InputError(f"--column {', '.join(mappings)}: no file has both a bid and an ask. Check the names.")

    def _insert_table(
        self, table: Table, schema: TableSchema, default_symbol: str | None, all_tables: Iterator[Table]
    ) -> None:
        """Append the rows of one file to the table for its kind. `default_symbol` applies if it has no such column."""
        table, columns = self._resolve_columns(table, schema, default_symbol)
        typed_columns = {
            name: (column, NON_NUMERIC_COLUMN_TYPES.get(name, "float")) for name, column in columns.items()
        }
        numeric_columns = {name: column for name, column in columns.items() if name not in NON_NUMERIC_COLUMN_TYPES}
        self._add_columns(schema.kind, numeric_columns)

        timestamp_format, zone = self._detect_timestamp_format(table, columns["timestamp"], all_tables)
        self.clock.set_default_zone(schema.timezone)
        _, first_timestamp = table.find_first_value(columns["timestamp"])
        if first_timestamp:
            self.clock.record_zone(zone, location=table.format_row_location(0))

        self.used_schemas.append(schema)
        constants = self._build_constant_columns(schema, columns, default_symbol, is_zone_aware=zone is not None)
        layout_condition, _ = build_filter_condition(table, schema.where)
        user_condition, applied_filters = build_filter_condition(table, self.where)
        self._applied_options.update(applied_filters)
        condition = f"{layout_condition} AND {user_condition}"
        value_templates = build_value_templates(table, schema, numeric_columns)

        first_row = self._row_counts[schema.kind]
        self._row_counts[schema.kind] += table.load(
            schema.kind, typed_columns, timestamp_format, constants, condition, value_templates, first_row
        )
        if self._is_sorted_newest_first(schema.kind, first_row):
            self.database(f"UPDATE {schema.kind} SET is_newest_first = true WHERE rowid >= {first_row}")

    def _resolve_columns(
        self, table: Table, schema: TableSchema, default_symbol: str | None
    ) -> tuple[Table, dict[str, str]]:
        """Return `table` with multi-part columns concatenated, and its column for each name in the loaded table."""
        extra_names = list(self.keep) if self.symbol else [*self.keep, "symbol"]
        column_parts = map_columns(table, schema, extra_names)
        self._applied_options.update(name for name in self.keep if name in column_parts)
        if not default_symbol and "symbol" not in column_parts:
            require_column(table, schema, "symbol", hint="Or give --symbol.")
        for parts in column_parts.values():
            table = concatenate_columns(table, parts)
        return table, {name.lower(): "+".join(parts) for name, parts in column_parts.items()}

    def _add_columns(self, kind: TableKind, numeric_names: Collection[str]) -> None:
        """Create the table `kind` if it does not exist, and add those of `numeric_names` that it lacks."""
        if kind not in self.numeric_columns:
            self.numeric_columns[kind] = []
            definitions = [f"{name} {sql_type}" for name, sql_type in COMMON_COLUMNS.items()]
            if kind == "quotes":
                definitions += [f"{name} DOUBLE" for name in BEST_SIZE_COLUMNS]
            self.database(f"CREATE TABLE {kind} ({', '.join(definitions)})")
        for name in numeric_names:
            if name not in self.numeric_columns[kind]:
                self.numeric_columns[kind].append(name)
                self.database(f"ALTER TABLE {kind} ADD COLUMN IF NOT EXISTS {sql.quote_identifier(name)} DOUBLE")

    def _build_constant_columns(
        self, schema: TableSchema, present_names: Collection[str], default_symbol: str | None, is_zone_aware: bool
    ) -> str:
        """Return a SQL select list for the columns that have one value in the whole file."""
        constants: dict[str, object] = {
            "is_zone_aware": is_zone_aware,
            "file_number": len(self.used_schemas),
            "blank_is_unchanged": schema.blank_is_unchanged,
            "has_optional_columns": all(name in present_names for name in OPTIONAL_COLUMN_GROUPS[schema.kind][-1]),
        }
        if schema.kind == "quotes":  # with equal sizes, the WAP is the mid price
            constants |= {name: 1 for name in BEST_SIZE_COLUMNS if name not in present_names}
        if "symbol" not in present_names:
            constants["symbol"] = sql.quote_literal(default_symbol)
        return ", ".join(f"{value} AS {name}" for name, value in constants.items())

    def _detect_timestamp_format(
        self, table: Table, column: str, all_tables: Iterator[Table]
    ) -> tuple[TimestampFormat | None, str | None]:
        """Return the text format of the timestamps in `column`, or None if they are typed, and their time zone."""
        sql_column = table.get_column_identifier(column)
        if table.types.get(sql_column) == "time":
            return None, table.zones.get(sql_column)
        # Files whose timestamps differ only in their digits share one format, and so one date order.
        _, first_timestamp = table.find_first_value(column)
        digit_pattern = re.sub(r"\d", "9", first_timestamp)
        if digit_pattern not in self._timestamp_formats:
            self._timestamp_formats[digit_pattern] = choose_timestamp_format(
                table, column, lambda: all_tables, self.date_order
            )
        timestamp_format = self._timestamp_formats[digit_pattern]
        return timestamp_format, "UTC" if timestamp_format.is_utc else None

    def _is_sorted_newest_first(self, kind: TableKind, first_row: int) -> bool:
        """Return whether the timestamps of the table `kind` mostly descend from `first_row` on."""
        return self.database.fetch_value(f"""
            WITH sampled_rows AS (
                SELECT timestamp FROM {kind}
                WHERE rowid >= {first_row} AND fault IS NULL LIMIT {SORT_ORDER_SAMPLE_ROW_COUNT}),
            gaps AS (SELECT timestamp - lag(timestamp) OVER () AS gap FROM sampled_rows)
            SELECT count_if(gap < 0) > {MIN_DESCENDING_RATIO} * count_if(gap > 0) FROM gaps""")


def _find_embedded_trade_schema(matching_schemas: Sequence[TableSchema]) -> TableSchema | None:
    """Return the schema for the trades in a vendor's file of quotes, such as Databento's mbp-1, if it has any."""
    best_schema, *other_schemas = matching_schemas
    if best_schema.kind != "quotes" or best_schema.layout == STANDARD_LAYOUT:
        return None
    for schema in other_schemas:
        if schema.layout == best_schema.layout and schema.kind == "trades":
            return schema
    return None
