"""The built-in steps, which add columns that depend on other stocks, other times or the training rows.

`Step` documents the protocol. scikit-learn is imported inside the functions that use it, since it takes a second to
load.

Terms:

- bucket: the raw rows of one (stock_id, time_id). The table has one row for each bucket.
- trailing window: the last part of a bucket, such as its last 20%.
- origin: the end of a bucket, at which its forecast is made. The horizon is the period after it.
- RV: realized volatility, ``sqrt(sum(log_return**2))``. ``past_rv`` is the bucket's, and the target is the horizon's.
- WAP: the size-weighted average of the bid and ask prices.
- step: an object whose ``transform`` computes new columns from the table.
- cross-section: the rows of all stocks at one time_id.
- market column: a column that describes a whole cross-section, and not one stock.
- ratio: a column with the prefix ``relative_``, usually the log of a quotient. Docstrings omit the prefix.
- idiosyncratic component: a stock's value minus the mean over its cross-section.
- cross-fitting: computing a training row's value from a fit on other time_ids.
"""

from kit.steps.aggregates import StockAggregates, StockCategory, TargetEncoding, TargetNorms, Tau, TimeAggregates
from kit.steps.base import Step
from kit.steps.clusters import ClusterMeans
from kit.steps.lags import Lags
from kit.steps.market import Market, Peers
from kit.steps.neighbors import NearestStocks, NearestTimes
from kit.steps.price_grid import PriceGrid
from kit.steps.prices import RealPrices
from kit.steps.relative import Relative

__all__ = [
    "ClusterMeans",
    "Lags",
    "Market",
    "NearestStocks",
    "NearestTimes",
    "Peers",
    "PriceGrid",
    "RealPrices",
    "Relative",
    "Step",
    "StockAggregates",
    "StockCategory",
    "TargetEncoding",
    "TargetNorms",
    "Tau",
    "TimeAggregates",
]
