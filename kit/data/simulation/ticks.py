"""Simulates timestamped quotes and trades, on which to try an import and a live forecast."""

import numpy as np
import pandas as pd

from kit.data.simulation.processes import TICK_SIZE, simulate_ar1
from kit.errors import InputError

SESSION_OPEN = pd.Timedelta("09:30:00")
SESSION_SECONDS = 23_400
SESSION_MINUTES = SESSION_SECONDS // 60
BASE_VOLATILITY_PER_SECOND = 1e-4  # about 25% annualized
BASE_QUOTES_PER_SECOND = 0.3
TRADES_PER_QUOTE = 0.25
MAX_SYMBOL_DAY_COUNT = 10_000


def simulate_ticks(symbols: int = 4, days: int = 20, seed: int = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Simulate quotes and trades from 09:30 to 16:00, on weekdays from 2 January 2024.

    Volatility is highest at the open, and clusters over minutes, hours and days. Scores on this data say nothing about
    real markets.

    Parameters
    ----------
    symbols : int, default 4
        The number of symbols, which are named SIM0, SIM1 and so on.
    days : int, default 20
        The number of trading days.
    seed : int, default 0
        The random seed.

    Returns
    -------
    quotes : pandas.DataFrame
        ``timestamp``, ``symbol``, ``bid_price1``, ``ask_price1``, ``bid_size1`` and ``ask_size1``, sorted by time.
    trades : pandas.DataFrame
        ``timestamp``, ``symbol``, ``price`` and ``size``, sorted by time.
    """
    if symbols < 1 or days < 1 or seed < 0 or symbols * days > MAX_SYMBOL_DAY_COUNT:
        raise InputError(
            f"Simulated ticks need a seed of 0 or more, and 1 to {MAX_SYMBOL_DAY_COUNT:,} symbols x days, "
            f"not {seed=}, {symbols=} and {days=}."
        )
    rng = np.random.default_rng(seed)
    open_times = (pd.bdate_range("2024-01-02", periods=days) + SESSION_OPEN).to_numpy("datetime64[ms]")
    session_fraction = np.linspace(0, 1, SESSION_MINUTES)
    seasonality = np.tile(0.8 * np.exp(-10 * session_fraction) + 0.3 * session_fraction**6, days)
    market_log_volatility = seasonality + simulate_ar1(rng, seasonality.shape, persistence=0.999, std=0.3)

    quote_tables = []
    trade_tables = []
    for symbol_index in range(symbols):
        log_volatility = market_log_volatility + rng.normal(0, 0.2)
        log_volatility += simulate_ar1(rng, seasonality.shape, persistence=0.99, std=0.2)
        log_volatility += simulate_ar1(rng, seasonality.shape, persistence=0.7, std=0.3)
        quotes = _simulate_quotes(rng, f"SIM{symbol_index}", log_volatility, open_times)
        quote_tables.append(quotes)
        trade_tables.append(_simulate_trades(rng, quotes))
    return _merge_by_time(quote_tables), _merge_by_time(trade_tables)


def _simulate_quotes(
    rng: np.random.Generator, symbol: str, log_volatility: np.ndarray, open_times: np.ndarray
) -> pd.DataFrame:
    """Simulate quotes with a one-tick spread around a random walk. `log_volatility` has one value per minute."""
    volatility = BASE_VOLATILITY_PER_SECOND * np.exp(log_volatility).repeat(60)
    initial_price_in_ticks = rng.uniform(50, 150) / TICK_SIZE
    price_path = initial_price_in_ticks * np.exp(np.cumsum(volatility * rng.standard_normal(len(volatility))))

    quote_probability = BASE_QUOTES_PER_SECOND * np.exp(log_volatility / 2).repeat(60)
    trading_seconds = np.flatnonzero(rng.random(len(price_path)) < quote_probability)
    quote_count = len(trading_seconds)
    day_index, seconds_since_open = np.divmod(trading_seconds, SESSION_SECONDS)
    milliseconds_since_open = seconds_since_open * 1000 + rng.integers(1000, size=quote_count)

    efficient_price = price_path[trading_seconds]
    bid = np.floor(efficient_price)
    depth = rng.integers(2, 20, quote_count) * 100
    bid_size = np.ceil(depth * (efficient_price - bid).clip(0.05, 0.95))  # so that the WAP follows the efficient price
    return pd.DataFrame(
        {
            "timestamp": open_times[day_index] + milliseconds_since_open,
            "symbol": symbol,
            "bid_price1": bid * TICK_SIZE,
            "ask_price1": (bid + 1) * TICK_SIZE,
            "bid_size1": bid_size,
            "ask_size1": depth - bid_size,
        }
    )


def _simulate_trades(rng: np.random.Generator, quotes: pd.DataFrame) -> pd.DataFrame:
    """Simulate trades at the bid or the ask of a random subset of the quotes."""
    traded_quotes = quotes[rng.random(len(quotes)) < TRADES_PER_QUOTE]
    is_sell = rng.random(len(traded_quotes)) < 0.5
    prices = traded_quotes.bid_price1.where(is_sell, traded_quotes.ask_price1)
    sizes = np.ceil(rng.lognormal(4.5, 1, len(traded_quotes)))
    return traded_quotes[["timestamp", "symbol"]].assign(price=prices, size=sizes)


def _merge_by_time(tables: list[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables).sort_values("timestamp", ignore_index=True)
