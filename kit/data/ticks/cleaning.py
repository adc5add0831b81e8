"""The rules that reduce the loaded ticks to one valid row per stock and second."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from kit.data.stock_rows import DEEP_PRICE_PATTERN, VALUE_COLUMNS
from kit.data.tabular import sql
from kit.data.tabular.tables import FILTERED_ROW
from kit.data.tabular.timestamps import NANOSECONDS_PER_SECOND
from kit.data.ticks.clock import ExchangeClock
from kit.data.ticks.layout import TableKind
from kit.data.ticks.spikes import remove_spikes
from kit.data.timeline import SECONDS_PER_DAY
from kit.errors import InputError

MAX_VALID_VALUE = 1e15  # feeds write larger prices and sizes as sentinels for a missing value
MAX_ASK_TO_BID_RATIO = 10  # a higher ask is a stub quote, which is not meant to be traded
# A date is an outlier if it has at most this many rows, and is more than this many days from all dates with more.
MAX_OUTLIER_DATE_ROW_COUNT = 3
MIN_OUTLIER_DATE_DISTANCE_DAYS = 30
# A venue becomes the primary one when its quote count is the first to reach a new power of this base.
VENUE_COUNT_BASE = 1.25

LOCAL_SECOND = f"local_time // {NANOSECONDS_PER_SECOND}"
PRECEDING_ROWS = "ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING"


@dataclass
class Cleaner:
    """Creates the tables ``book`` and ``trade``, sorted by stock_id and second, from the loaded tables.

    Attributes
    ----------
    database : Database
        It holds the tables of a `Loader`.
    clock : ExchangeClock
        The conversion to the exchange's local time.
    numeric_columns : mapping
        The numeric columns of each loaded table.
    row_counts : Counter
        The number of rows that each rule dropped or changed. dataset.json stores its keys.
    """

    database: sql.Database
    clock: ExchangeClock
    numeric_columns: Mapping[TableKind, Sequence[str]]
    row_counts: Counter[str] = field(default_factory=Counter)

    def assign_stock_ids(self, kind: TableKind) -> tuple[str, ...]:
        """Return the sorted symbols of the table `kind`, and register their indices as the table ``stocks``."""
        rows = self.database.fetch_rows(f"SELECT DISTINCT symbol FROM {kind} WHERE fault IS NULL")
        symbols = sorted(symbol for (symbol,) in rows)
        stocks = pd.DataFrame({"symbol": pd.Series(symbols, dtype=object), "stock_id": range(len(symbols))})
        self.database.register_view("stocks", stocks)
        return tuple(symbols)

    def clean_quotes(self) -> None:
        """Create ``book`` from the last valid quote of each second, using one venue per symbol at a time."""
        self._forward_fill_prices()
        expressions, is_empty = self._build_book_expressions()
        drop_conditions = {
            "with a negative price": "bid_price1 < 0 OR ask_price1 < 0",
            "with an empty side": _build_missing_condition("bid_price1", "ask_price1"),
            "with a zero or missing size": _build_missing_condition("bid_size1", "ask_size1"),
            "with a crossed book": "bid_price1 > ask_price1",
            "with a stub price": f"ask_price1 > {MAX_ASK_TO_BID_RATIO} * bid_price1",
        }
        has_empty_level = f"has_optional_columns AND ({is_empty['bid_price2']} OR {is_empty['ask_price2']})"
        valid_rows, valid_count = self._filter_rows(
            "quotes", drop_conditions, {"with an empty second level, kept": has_empty_level}
        )

        if self.database.fetch_value("SELECT count(DISTINCT venue) FROM quotes") > 1:
            self._select_last_rows(valid_rows, group_by="symbol, venue")
            valid_count -= self._drop_secondary_venues()
        else:
            self._select_last_rows(valid_rows, group_by="symbol")
        self._create_from_last_rows("book", valid_rows, expressions)
        self.database("DROP TABLE quotes")
        self.row_counts["quotes replaced within their second"] = valid_count - self._count_rows("book")
        self._remove_spikes("quotes", "book", "bid_price1", "ask_price1")

    def clean_trades(self) -> None:
        """Create ``trade`` by merging the valid trades of each second into one, at their size-weighted price."""
        columns = self.numeric_columns["trades"]
        order_count = "order_count" if "order_count" in columns else "1"
        drop_conditions = {
            "with a negative price": "price < 0",
            "without a positive price and size": _build_missing_condition("price", "size"),
            "of a symbol without quotes": "symbol NOT IN (SELECT symbol FROM stocks)",
        }
        lacks_order_count = f"has_optional_columns AND {_build_missing_condition(order_count)}"
        valid_rows, valid_count = self._filter_rows(
            "trades", drop_conditions, {"without an order count, taken as 1": lacks_order_count}
        )
        if self._has_overlapping_trade_files():
            valid_rows, valid_count = self._deduplicate_trades(valid_rows, valid_count)

        # A single price is copied, because the weighted mean would add a rounding error to it.
        weighted_price = "fsum(ticks.price * ticks.size) / fsum(ticks.size)"
        price = f"if(min(ticks.price) = max(ticks.price), min(ticks.price), {weighted_price})"
        extra_columns = [sql.quote_identifier(name) for name in columns if name not in VALUE_COLUMNS["trade"]]
        last_extra_values = ", ".join(f"arg_max_null({name}, order_in_second) AS {name}" for name in extra_columns)
        self.database(f"""CREATE TABLE trade AS
            SELECT stock_id,
                {LOCAL_SECOND} AS second,
                {price} AS price,
                fsum(ticks.size) AS size,
                sum({_build_order_count_expression(order_count)})::BIGINT AS order_count,
                {last_extra_values}
            FROM {valid_rows} AS ticks JOIN stocks USING (symbol)
            GROUP BY stock_id, second ORDER BY stock_id, second""")
        self.row_counts["trades merged within their second"] = valid_count - self._count_rows("trade")
        self._remove_spikes("trades", "trade", "price", "price")

    def clean_bars(self) -> int:
        """Create ``trade`` with one row per bar, at its close price and last second. Return the seconds per bar."""
        drop_conditions = {"with a negative price": "close < 0", "without a close": _build_missing_condition("close")}
        valid_rows, valid_count = self._filter_rows("bars", drop_conditions, {})
        self._select_last_rows(valid_rows, group_by="symbol")
        bar_seconds = self._infer_bar_seconds() if valid_count else 1

        columns = self.numeric_columns["bars"]
        volume = "volume" if "volume" in columns else "1"
        order_count = "order_count" if "order_count" in columns else "1"
        expressions = {
            "price": "close",
            "size": f"{volume}::DOUBLE",
            "order_count": f"{_build_order_count_expression(order_count)}::BIGINT",
        }
        for name in columns:
            if name not in ("close", "volume", "size", "order_count"):
                expressions[name] = sql.quote_identifier(name)
        self._create_from_last_rows("trade", valid_rows, expressions, offset_seconds=bar_seconds - 1)
        self.row_counts["bars given twice"] = valid_count - self._count_rows("trade")
        self._remove_spikes("bars", "trade", "price", "price")
        return bar_seconds

    def _filter_rows(
        self, kind: TableKind, drop_conditions: Mapping[str, str], count_conditions: Mapping[str, str]
    ) -> tuple[str, int]:
        """Return a subquery for the valid rows of the table `kind`, and their number.

        Both mappings go from a label to a SQL condition. Each row is counted under the first condition that it meets.
        Rows that meet only one of the `count_conditions` are valid.
        """
        filtered_count = self.database.fetch_value(f"SELECT count(*) FROM {kind} WHERE fault = {FILTERED_ROW}")
        self.row_counts[f"rows that are not {kind} by the layout or --where, left out"] = filtered_count

        drop_conditions = {
            **drop_conditions,
            "in the hour that clocks repeat": "is_repeated_hour",
            "with an outlying date": self._build_outlier_date_condition(kind),
        }
        rules = {f"{kind} {label}, dropped": condition for label, condition in drop_conditions.items()}
        rules |= {f"{kind} {label}": condition for label, condition in count_conditions.items()}
        cases = " ".join(f"WHEN {condition} THEN {index}" for index, condition in enumerate(rules.values()))
        local_rows = self.clock.build_local_time_query(self.database, kind)
        classified_rows = f"(SELECT *, CASE {cases} ELSE {len(rules)} END AS rule_index FROM {local_rows})"

        counts = dict(
            self.database.fetch_rows(f"SELECT rule_index, count(*) FROM {classified_rows} GROUP BY rule_index")
        )
        for index, label in enumerate(rules):
            self.row_counts[label] = counts.get(index, 0)
        first_valid_index = len(drop_conditions)
        valid_count = sum(count for index, count in counts.items() if index >= first_valid_index)
        return f"(FROM {classified_rows} WHERE rule_index >= {first_valid_index})", valid_count

    def _build_outlier_date_condition(self, kind: TableKind) -> str:
        day_expression = f"timestamp // {SECONDS_PER_DAY * NANOSECONDS_PER_SECOND}"
        days = self.database(f"""
            SELECT {day_expression} AS day, count(*) AS row_count FROM {kind} WHERE fault IS NULL GROUP BY ALL""").df()
        is_sparse = days.row_count <= MAX_OUTLIER_DATE_ROW_COUNT
        regular_days = days.day[~is_sparse]
        outlier_days = [
            str(day) for day in days.day[is_sparse] if abs(regular_days - day).min() > MIN_OUTLIER_DATE_DISTANCE_DAYS
        ]
        return f"{day_expression} IN ({', '.join(outlier_days)})" if outlier_days else "false"

    def _build_book_expressions(self) -> tuple[dict[str, str], dict[str, str]]:
        """Return SQL for each column of ``book``, and for whether each price at level 2 or deeper is empty.

        An empty side has a NaN price and a size of 0.
        """
        # The loader always creates the level-1 sizes, with the value 1 where a file has none.
        available_columns = [*self.numeric_columns["quotes"], "bid_size1", "ask_size1"]
        expressions = {
            name: sql.quote_identifier(name) if name in available_columns else "'NaN'::DOUBLE"
            for name in [*VALUE_COLUMNS["book"], *available_columns]
        }
        is_empty = {}
        for price in list(expressions):
            size = price.replace("price", "size")
            if DEEP_PRICE_PATTERN.fullmatch(price) and size in expressions:
                is_empty[price] = _build_missing_condition(expressions[price], expressions[size])
                expressions[price] = f"if({is_empty[price]}, 'NaN', {expressions[price]})"
                expressions[size] = f"if({is_empty[price]}, 0, {expressions[size]})"
        return expressions, is_empty

    def _forward_fill_prices(self) -> None:
        """Fill in the bid or ask in files whose layout leaves an unchanged side blank."""
        if not self.database.fetch_value("SELECT bool_or(blank_is_unchanged) FROM quotes"):
            return
        by_time = "(PARTITION BY symbol ORDER BY timestamp, if(is_newest_first, -rowid, rowid))"
        filled_prices = f"""(
            SELECT rowid AS source_row,
                last_value(bid_price1 IGNORE NULLS) OVER {by_time} AS bid,
                last_value(ask_price1 IGNORE NULLS) OVER {by_time} AS ask
            FROM quotes WHERE blank_is_unchanged AND fault IS NULL)"""
        self.database(f"""UPDATE quotes SET bid_price1 = filled.bid, ask_price1 = filled.ask
            FROM {filled_prices} AS filled WHERE quotes.rowid = filled.source_row""")

    def _select_last_rows(self, valid_rows: str, group_by: str) -> None:
        """Create the table ``last_rows``, which identifies the last row of each group and second."""
        self.database(f"""CREATE OR REPLACE TABLE last_rows AS
            SELECT {group_by},
                {LOCAL_SECOND} AS second,
                arg_max(source_row, order_in_second) AS source_row,
                count(*) AS row_count
            FROM {valid_rows} GROUP BY {group_by}, second""")

    def _drop_secondary_venues(self) -> int:
        """Keep in ``last_rows`` only the venue that has quoted each symbol most so far. Return the dropped count."""
        count_before = self.database.fetch_value("SELECT sum(row_count) FROM last_rows")
        self.database(f"""CREATE OR REPLACE TABLE last_rows AS
            WITH running_counts AS (
                SELECT *, sum(row_count) OVER (PARTITION BY symbol, venue ORDER BY second) AS running_count
                FROM last_rows),
            thresholds_reached AS (
                SELECT symbol, venue,
                    floor(log({VENUE_COUNT_BASE}, running_count)) AS exponent,
                    min(second) AS first_second
                FROM running_counts GROUP BY ALL),
            primary_venues AS (
                SELECT symbol, first_second,
                    first(venue ORDER BY exponent DESC, venue) AS primary_venue,
                    max(exponent) AS max_exponent
                FROM thresholds_reached GROUP BY symbol, first_second
                QUALIFY max_exponent > coalesce(
                    max(max_exponent) OVER (PARTITION BY symbol ORDER BY first_second {PRECEDING_ROWS}), -1))
            SELECT last_rows.* FROM last_rows
            ASOF JOIN primary_venues ON last_rows.symbol = primary_venues.symbol AND second >= first_second
            WHERE venue = primary_venue""")
        dropped_count = int(count_before - self.database.fetch_value("SELECT sum(row_count) FROM last_rows"))
        self.row_counts["quotes of a symbol's lesser venues, dropped"] = dropped_count
        return dropped_count

    def _infer_bar_seconds(self) -> int:
        """Return the most frequent gap between a symbol's consecutive bars in ``last_rows``."""
        gaps = "(SELECT second - lag(second) OVER (PARTITION BY symbol ORDER BY second) AS gap FROM last_rows)"
        bar_seconds = self.database.fetch_value(
            f"SELECT gap FROM {gaps} WHERE gap > 0 GROUP BY gap ORDER BY count(*) DESC, gap"
        )
        if not bar_seconds:
            raise InputError("Each symbol has a single bar, so the bar length cannot be inferred. Give more bars.")
        return bar_seconds

    def _create_from_last_rows(
        self, table: str, valid_rows: str, expressions: Mapping[str, str], offset_seconds: int = 0
    ) -> None:
        """Create `table` from the rows that ``last_rows`` identifies, with a column for each of the `expressions`."""
        columns = ", ".join(f"{value} AS {sql.quote_identifier(name)}" for name, value in expressions.items())
        selected_rows = f"""(
            SELECT *, {LOCAL_SECOND} AS second FROM {valid_rows}
            WHERE source_row IN (SELECT source_row FROM last_rows))"""
        self.database(f"""CREATE TABLE {table} AS
            SELECT stock_id, second + {offset_seconds} AS second, {columns}
            FROM {selected_rows} JOIN stocks USING (symbol) ORDER BY stock_id, second""")
        self.database("DROP TABLE last_rows")

    def _has_overlapping_trade_files(self) -> bool:
        """Return whether two files cover overlapping time ranges for one symbol."""
        return self.database.fetch_value(f"""
            WITH time_ranges AS (
                SELECT symbol, file_number, min(timestamp) AS first_time, max(timestamp) AS last_time
                FROM trades GROUP BY ALL),
            with_previous AS (
                SELECT first_time,
                    max(last_time) OVER (PARTITION BY symbol ORDER BY first_time, file_number {PRECEDING_ROWS})
                        AS previous_last_time
                FROM time_ranges)
            SELECT count_if(first_time <= previous_last_time) > 0 FROM with_previous""")

    def _deduplicate_trades(self, valid_rows: str, valid_count: int) -> tuple[str, int]:
        """Drop the trades that an earlier file also has, and return the table and the number of those that remain."""
        trade_key = "symbol, local_time, price, size"
        # Equal trades within one file are distinct trades, so they are numbered before the files are compared.
        occurrence = f"row_number() OVER (PARTITION BY {trade_key}, file_number ORDER BY order_in_second)"
        self.database(f"""CREATE TABLE unique_trades AS
            FROM (SELECT *, {occurrence} AS occurrence_number FROM {valid_rows})
            QUALIFY row_number() OVER (PARTITION BY {trade_key}, occurrence_number ORDER BY file_number) = 1""")
        unique_count = self._count_rows("unique_trades")
        self.row_counts["trades that another file has too, dropped"] = valid_count - unique_count
        return "unique_trades", unique_count

    def _remove_spikes(self, kind: TableKind, table: str, bid_column: str, ask_column: str) -> None:
        spike_count = remove_spikes(self.database, table, bid_column, ask_column)
        self.row_counts[f"{kind} that spike and do not stay, dropped"] = spike_count

    def _count_rows(self, table: str) -> int:
        return self.database.fetch_value(f"SELECT count(*) FROM {table}")


def _build_missing_condition(*columns: str) -> str:
    """Return a SQL condition that any of `columns` is null, NaN, not positive or a sentinel."""
    all_valid = " AND ".join(f"{column} > 0 AND {column} < {MAX_VALID_VALUE}" for column in columns)
    return f"({all_valid}) IS NOT TRUE"


def _build_order_count_expression(column: str) -> str:
    """Return SQL for `column` rounded up, or 1 where it is missing."""
    return f"if({_build_missing_condition(column)}, 1, ceil({column}))"
