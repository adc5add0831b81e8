"""The tick size relative to the volatility. Where it is large, the price may be constant for a whole horizon."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from kit._runtime.components import declare_fitted_field
from kit.steps.market import Peers
from kit.steps.panel import broadcast_by_stock, build_float32_table

COARSENESS_COLUMN = "coarseness"
MAX_COARSENESS = 0.6  # above this, a constant price is the expected outcome
# Both are offsets from the stock's median log tick.
MAX_LOG_TICK_OFFSET = 0.7  # an estimate from few trades is too large
MISSING_LOG_TICK_OFFSET = 0.2  # if all trades have one price, the tick is probably large


@dataclass
class PriceGrid:
    """Squared ratio of the tick size to the volatility, which is large where the price may stay constant.

    Adds ``coarseness = min((tick / volatility)**2, 0.6)``, which is about one over the expected number of price moves.
    The tick is a fraction of the price, and the volatility is that which the other stocks imply:
    ``exp(relative_rv - surprise_rv)``.

    Attributes
    ----------
    stocks_ : pandas.DataFrame
        Each stock's median log tick, in the column ``usual``.
    """

    name = "price_grid"
    needs = (Peers,)

    stocks_: pd.DataFrame = declare_fitted_field()

    def fit(self, table: pd.DataFrame, target: pd.Series) -> Self:
        """Compute each stock's median log tick. `target` is not used."""
        self.stocks_ = _estimate_log_tick(table).groupby("stock_id").median().to_frame("usual")
        return self

    def transform(self, table: pd.DataFrame) -> pd.DataFrame:
        """Compute ``coarseness``, or no column if the training rows had neither a tick nor a spread."""
        if self.stocks_["usual"].isna().all():
            return table[[]]
        median_log_tick = broadcast_by_stock(self.stocks_, table)["usual"]
        log_tick = _estimate_log_tick(table).fillna(median_log_tick + MISSING_LOG_TICK_OFFSET)
        log_tick = np.fmin(log_tick, median_log_tick + MAX_LOG_TICK_OFFSET)
        implied_log_rv = table.relative_rv - table.surprise_rv
        coarseness = np.exp(2 * (log_tick - implied_log_rv)).clip(upper=MAX_COARSENESS)
        return build_float32_table({COARSENESS_COLUMN: coarseness}, table.index)


def _estimate_log_tick(table: pd.DataFrame) -> pd.Series:
    """Estimate the log of tick over price: the smaller of the trades' price step and the mean spread."""
    log_ratios = table.reindex(columns=["relative_tick", "relative_spread"]).to_numpy(np.float32)
    tick_to_rv, spread_to_rv = log_ratios.T
    return np.fmin(tick_to_rv, spread_to_rv) + table.relative_rv
