"""The detection of prices that alternate between levels further apart than a bid and an ask.

Mixed venues or instruments cause such noise. It raises the volatility of returns between seconds far above that of
returns between minutes. Each hour is measured by its median minute, so a single extreme return has no effect.
"""

from collections.abc import Sequence

from kit.data.tabular import sql
from kit.data.ticks.price_series import PriceSeries
from kit.data.ticks.sessions import MIN_BREAK_SECONDS
from kit.errors import InputError

MAX_VOLATILITY_RATIO = 3  # of volatility by the second to that by the minute, which is 1 for a random walk
# For a random walk, the median squared change between two minutes' mean log prices, in units of one minute's variance.
# That change has a variance of 2/3, and the median of a squared standard normal variable is 0.455.
MEDIAN_SQUARED_CHANGE = 0.455 * 2 / 3
MIN_MINUTE_COUNT = 15  # an hour with fewer is not tested
# Bid-ask bounce is real, however large relative to the drift. Returns up to these sizes are never noise.
MAX_BOUNCE_SPREAD_RATIO = 2
MAX_TRADE_BOUNCE = 0.004  # a log return, for trades, whose spread is unknown
MAX_NOISY_HOUR_FRACTION = 0.02


def detect_noisy_hours(database: sql.Database, prices: PriceSeries, symbols: Sequence[str]) -> None:
    """Create the table ``noisy_hours``, and raise InputError if a symbol has too many. Bars are not tested."""
    is_tick_data = prices.bar_seconds == 1
    max_bounce = f"{MAX_BOUNCE_SPREAD_RATIO} * median(min_spread)" if prices.table == "book" else MAX_TRADE_BOUNCE
    database(f"""CREATE TABLE hours AS
        WITH minutes AS (
            SELECT stock_id,
                second // 60 AS minute,
                avg(log_price) AS mean_log_price,
                min(log_spread) FILTER (log_spread > 0) AS min_spread,
                sum(log_return * log_return) FILTER (second - previous_second < {MIN_BREAK_SECONDS}) AS variance,
                count(*) AS tick_count
            FROM {prices.returns_query} WHERE {is_tick_data} GROUP BY stock_id, minute),
        minute_changes AS (
            SELECT *,
                mean_log_price - lag(mean_log_price) OVER by_time AS price_change,
                minute - lag(minute) OVER by_time AS gap_minutes
            FROM minutes WINDOW by_time AS (PARTITION BY stock_id ORDER BY minute))
        SELECT stock_id,
            minute // 60 AS hour,
            sqrt(median(variance) * {MEDIAN_SQUARED_CHANGE} / median(price_change * price_change)) AS volatility_ratio,
            volatility_ratio > {MAX_VOLATILITY_RATIO} AND sqrt(median(variance / tick_count)) > {max_bounce} AS is_noisy
        FROM minute_changes WHERE gap_minutes * 60 < {MIN_BREAK_SECONDS}
        GROUP BY stock_id, hour HAVING count(*) >= {MIN_MINUTE_COUNT}""")
    database("CREATE TABLE noisy_hours AS FROM hours WHERE is_noisy")

    noisy_stocks = database.fetch_rows(f"""
        SELECT stock_id, median(volatility_ratio) FILTER (is_noisy) FROM hours
        GROUP BY stock_id HAVING count_if(is_noisy) > {MAX_NOISY_HOUR_FRACTION} * count(*) ORDER BY stock_id""")
    if noisy_stocks:
        stock_id, ratio = noisy_stocks[0]
        raise InputError(
            f"{symbols[stock_id]} is {ratio:.1f} times as volatile by the second as by the minute, so its targets "
            "would be noise. The rows may mix venues (give --column venue=COLUMN), instruments or event types (give "
            "--where COLUMN=VALUE), or contain the repeated hour at the end of daylight saving time (give --timezone)."
        )
