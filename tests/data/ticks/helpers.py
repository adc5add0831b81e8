"""Functions that build the importer's input and read its output."""

import pandas as pd

import kit

BEST_PRICE_COLUMNS = ["bid_price1", "ask_price1"]
PRICE_CORRUPTIONS = {
    "hundredfold": lambda bid, ask: (100 * bid, 100 * ask),
    "spike": lambda bid, ask: (1.07 * bid, 1.07 * ask),
    "stub": lambda bid, ask: (0.01, 199_999.99),
    "overflow": lambda bid, ask: (bid, 1.797e308),
    "bid_only": lambda bid, ask: (0.98 * bid, ask),
}


def corrupt_prices(quotes, rows, corruption):
    """Return a copy of `quotes` with one of `PRICE_CORRUPTIONS` applied to the rows with these labels."""
    bids, asks = PRICE_CORRUPTIONS[corruption](*quotes.loc[rows, BEST_PRICE_COLUMNS].to_numpy().T)
    quotes = quotes.copy()
    quotes.loc[rows, "bid_price1"] = bids
    quotes.loc[rows, "ask_price1"] = asks
    return quotes


def shift_timestamps(ticks, **offset):
    return ticks.assign(timestamp=ticks.timestamp + pd.Timedelta(**offset))


def concatenate_as_days(tables):
    """Concatenate `tables` of the same date, moving each one day further than the previous one."""
    return pd.concat([shift_timestamps(table, days=index) for index, table in enumerate(tables)])


def read_targets(summary):
    """Read the training targets of an import, indexed by symbol and bucket start."""
    data = kit.DataFolder(summary.out)
    return data.target.rename(data.symbols, level=0).rename(data.starts, level=1).sort_index()
