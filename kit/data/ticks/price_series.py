"""The cleaned prices from which targets are computed."""

from dataclasses import dataclass

import pandas as pd

from kit.data.tabular import sql

WAP_EXPRESSION = "(bid_price1 * ask_size1 + ask_price1 * bid_size1) / (bid_size1 + ask_size1)"
MAX_ROUNDING_ERROR = 1e-12  # a constant price can give log returns of 1e-16
INFINITE_SECONDS = 2**60  # small enough that sums and differences fit in 64 bits


@dataclass(frozen=True)
class PriceSeries:
    """The table of cleaned rows whose prices define the target.

    Attributes
    ----------
    table : {"book", "trade"}
        The table's name. It is sorted by stock_id and second.
    bar_seconds : int
        The length of a bar, or 1 for ticks.
    """

    table: str
    bar_seconds: int = 1

    @property
    def returns_query(self) -> str:
        """A subquery for each row's log price, log spread and log return, and the seconds of the adjacent rows.

        In a stock's first row, ``previous_second`` is ``-INFINITE_SECONDS`` and ``log_return`` is meaningless. In its
        last row, ``next_second`` is ``INFINITE_SECONDS``.
        """
        log_price = f"ln({WAP_EXPRESSION})" if self.table == "book" else "ln(price)"
        log_spread = "ln(ask_price1 / bid_price1)" if self.table == "book" else "0"
        return f"""(
            SELECT stock_id, second,
                {log_price} AS log_price,
                {log_spread} AS log_spread,
                {log_price} - lag({log_price}) OVER () AS log_return,
                if(lag(stock_id) OVER () = stock_id, lag(second) OVER (), -{INFINITE_SECONDS}) AS previous_second,
                if(lead(stock_id) OVER () = stock_id, lead(second) OVER (), {INFINITE_SECONDS}) AS next_second
            FROM {self.table})"""

    def summarize_minutes(self, database: sql.Database) -> pd.DataFrame:
        """Return ``first_second``, ``last_second`` and ``tick_count`` for each minute that has a row, in time order.

        All stocks are pooled. A bar is stored at its last second, so ``first_second`` is moved back to its open.
        """
        return database(f"""
            SELECT min(second) - {self.bar_seconds - 1} AS first_second,
                max(second) AS last_second,
                count(*) AS tick_count
            FROM {self.table} GROUP BY second // 60 ORDER BY last_second""").df()
