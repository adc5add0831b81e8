"""Each stock's realized measures: sums over short periods, which do not depend on the buckets' stride.

They are stored in timeline_train.parquet and timeline_test.parquet, whose columns docs/formats.md lists.
"""

from collections.abc import Mapping, Sequence

from kit.data.tabular import sql
from kit.data.ticks.grid import BucketSettings
from kit.data.ticks.layout import TableKind
from kit.data.ticks.price_series import MAX_ROUNDING_ERROR, PriceSeries
from kit.data.ticks.sessions import Session
from kit.data.timeline import SECONDS_PER_DAY

PERIOD_CHOICES_SECONDS = (60, 30, 20, 10, 5, 2, 1)
MIN_PERIODS_PER_WINDOW = 10  # so that the latest complete period is always recent
MAX_MOVE_GAP_SECONDS = 1800  # a price that is constant for longer indicates a closed market or a frozen feed
MAX_MOVE_GAP_BAR_COUNT = 3  # replaces that limit for long bars
# Parkinson's estimate of a bar's variance, or 0 for an invalid high or low.
PARKINSON_VARIANCE = "if(low > 0 AND high BETWEEN low AND 2 * low, ln(high / low) ** 2 / (4 * ln(2)), 0)"


def compute_realized_measures(
    database: sql.Database,
    prices: PriceSeries,
    settings: BucketSettings,
    sessions: Sequence[Session],
    numeric_columns: Mapping[TableKind, Sequence[str]],
) -> None:
    """Create the table ``timeline``, with a row for each stock_id and period. ``until`` is the period's end.

    A row that `remove_spikes` suspected belongs to the period in which later ticks confirmed it as valid.

    Parameters
    ----------
    database : Database
        It holds the cleaned tables.
    prices : PriceSeries
        The table from which returns are computed.
    settings : BucketSettings
        The shorter of its two windows determines the period length.
    sessions : sequence of Session
        Rows outside these hours are ignored. If it is empty, all rows count.
    numeric_columns : mapping
        The numeric columns of each loaded table.
    """
    max_period = min(settings.window, settings.horizon) / MIN_PERIODS_PER_WINDOW
    period = next((seconds for seconds in PERIOD_CHOICES_SECONDS if seconds <= max_period), 1)
    session_conditions = [f"(second - {start}) % {SECONDS_PER_DAY} < {end - start}" for start, end in sessions]
    is_in_session = " OR ".join(session_conditions) or "true"

    def sum_by_period(table: str, rows_query: str, measures: Mapping[str, str]) -> str:
        sums = ", ".join(f"sum({expression})::FLOAT AS {name}" for name, expression in measures.items())
        period_end = f"(greatest(second, confirmed_second) // {period} + 1) * {period}"
        return f"""(
            SELECT stock_id, {period_end} AS until, {sums}
            FROM {rows_query} LEFT JOIN {table}_delayed USING (stock_id, second)
            WHERE {is_in_session} GROUP BY ALL)"""

    has_bar_ranges = "high" in numeric_columns.get("bars", [])
    subqueries = [
        sum_by_period(prices.table, *_define_tick_measures(prices, has_bar_ranges)),
        sum_by_period(prices.table, *_define_move_measures(prices, is_in_session)),
    ]
    if "trades" in numeric_columns or "bars" in numeric_columns:
        subqueries.append(sum_by_period("trade", "trade", {"volume": "size"}))
    joins = " ".join(f"FULL JOIN {subquery} USING (stock_id, until)" for subquery in subqueries[1:])
    database(f"CREATE TABLE timeline AS FROM {subqueries[0]} {joins} ORDER BY stock_id, until")


def _define_tick_measures(prices: PriceSeries, has_bar_ranges: bool) -> tuple[str, dict[str, str]]:
    """Return a subquery for all rows of `prices`, and the SQL expression to sum over it for each measure."""
    measures = {"ticks": "1"}
    if has_bar_ranges:
        measures["ranges"] = PARKINSON_VARIANCE
    if prices.table != "book":
        return prices.table, measures

    measures["spread"] = "ln(ask_price1 / bid_price1)"
    measures["depth"] = "bid_size1 + ask_size1"
    measures["mid_moves"] = "has_mid_moved::INT"
    twice_mid = "bid_price1 + ask_price1"
    has_mid_moved = f"coalesce(lag(stock_id) OVER () = stock_id AND lag({twice_mid}) OVER () <> {twice_mid}, false)"
    rows_query = f"""(
        SELECT stock_id, second, bid_price1, ask_price1, bid_size1, ask_size1, {has_mid_moved} AS has_mid_moved
        FROM book)"""
    return rows_query, measures


def _define_move_measures(prices: PriceSeries, is_in_session: str) -> tuple[str, dict[str, str]]:
    """Return a subquery for the rows whose price changed, and the SQL expression to sum over it for each measure.

    Elapsed time is counted at the next price change, so a frozen feed adds none.
    """
    is_first_stock_row = "previous_second < 0"
    # A stock's first row is not a move, but the gap to its first move is measured from it.
    moves_and_first_rows = f"""(
        SELECT *, second - lag(second) OVER () AS move_gap FROM {prices.returns_query}
        WHERE ({is_in_session}) AND (abs(log_return) > {MAX_ROUNDING_ERROR} OR {is_first_stock_row}))"""
    max_gap = max(MAX_MOVE_GAP_SECONDS, MAX_MOVE_GAP_BAR_COUNT * prices.bar_seconds)
    rows_query = f"(FROM {moves_and_first_rows} WHERE previous_second > 0 AND move_gap BETWEEN 1 AND {max_gap})"
    measures = {
        "seconds": "move_gap",
        "variance": "log_return * log_return",
        "change": "log_return",
        "distance": "abs(log_return)",
        "moves": "1",
    }
    return rows_query, measures
