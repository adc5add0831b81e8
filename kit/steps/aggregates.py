"""Steps that summarize a stock or a cross-section, which is all rows of one time_id.

Most are from the published recipes. Here, a statistic of a stock is fitted on each fold's training rows only. RV is
realized volatility, and WAP 1 and WAP 2 are the weighted average prices of the book's first two levels.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from kit._runtime.components import declare_fitted_field
from kit.features.table import BOOK_RV_COLUMN, TRADE_COUNT_COLUMN, TRADE_RV_COLUMN, get_window_column
from kit.steps.context import DEFAULT_CONTEXT, Context
from kit.steps.cross_fitting import cross_fit
from kit.steps.panel import broadcast_by_stock
from kit.steps.relative import Relative

WINDOW_FRACTIONS = (1, 4 / 6, 3 / 6, 2 / 6)  # the trailing windows, as fractions of the bucket
TAU_ORDER_FRACTIONS = (1, 0.66, 0.5, 0.33)
RV_COLUMNS = (BOOK_RV_COLUMN, "book_wap2_return_rv", TRADE_RV_COLUMN)
STATISTICS = ("mean", "std", "max", "min")


@dataclass
class StockCategory:
    """The stock_id as a categorical column.

    Adds ``stock``.
    """

    name = "stock_category"

    def transform(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return each row's stock_id as a category."""
        return pd.DataFrame({"stock": pd.Categorical(table.index.get_level_values("stock_id"))}, table.index)


@dataclass
class Tau:
    """Inverse square roots of the trade count in each window and of the order count in the bucket.

    Adds those of these columns whose count the table has:

    - ``tau_seconds`` and one such column for each trailing window: ``1 / sqrt(seconds with a trade)``
    - ``tau_orders_100``, ``_66``, ``_50`` and ``_33``: ``sqrt(f / orders)`` for ``f`` of 1, 0.66, 0.5 and 0.33
    - ``tau_orders_change``: ``tau_orders_33 - tau_orders_100``

    A count of 0 gives a missing value.
    """

    name = "tau"

    def transform(self, table: pd.DataFrame) -> pd.DataFrame:
        """Compute the tau columns. A table without trades gets none."""
        if TRADE_COUNT_COLUMN not in table:
            return table[[]]
        columns = {}
        for fraction in WINDOW_FRACTIONS:
            count_column = get_window_column(table, TRADE_COUNT_COLUMN, fraction)
            if count_column in table:
                tau_column = get_window_column(table, "tau_seconds", fraction)
                columns[tau_column] = _mask_non_positive(table[count_column]) ** -0.5
        if "trade_orders_sum" in table:
            order_count = _mask_non_positive(table.trade_orders_sum)
            for fraction in TAU_ORDER_FRACTIONS:
                columns[f"tau_orders_{round(100 * fraction)}"] = np.sqrt(fraction / order_count)
            columns["tau_orders_change"] = columns["tau_orders_33"] - columns["tau_orders_100"]
        return pd.DataFrame(columns)


@dataclass
class TimeAggregates:
    """Mean, std, max and min of each RV over the stocks of the same time_id.

    Adds ``time_{statistic}_{column}`` for the RVs of WAP 1, WAP 2 and the traded price, in each trailing window that
    the table has.
    """

    name = "time_aggregates"

    def transform(self, table: pd.DataFrame) -> pd.DataFrame:
        """Compute the statistics of each row's cross-section."""
        groups = _select_rv_columns(table).groupby("time_id")
        aggregates = [groups.transform(statistic).add_prefix(f"time_{statistic}_") for statistic in STATISTICS]
        return pd.concat(aggregates, axis=1)


@dataclass
class StockAggregates:
    """Mean, std, max and min of each RV over the stock's training buckets.

    Adds ``stock_{statistic}_{column}`` for the same RV columns as `TimeAggregates`.

    Attributes
    ----------
    stocks_ : pandas.DataFrame
        The added columns, indexed by stock_id.
    """

    name = "stock_aggregates"

    stocks_: pd.DataFrame = declare_fitted_field()

    def fit(self, table: pd.DataFrame, target: pd.Series) -> Self:
        """Compute each stock's statistics. `target` is not used."""
        groups = _select_rv_columns(table).groupby("stock_id")
        aggregates = [groups.agg(statistic).add_prefix(f"stock_{statistic}_") for statistic in STATISTICS]
        self.stocks_ = pd.concat(aggregates, axis=1)
        return self

    def transform(self, table: pd.DataFrame) -> pd.DataFrame:
        """Look up the statistics of each row's stock. They are missing for an unseen stock."""
        return broadcast_by_stock(self.stocks_, table)


@dataclass
class TargetEncoding:
    """The stock's mean training target, cross-fitted by time_id for the training rows.

    Adds ``stock_mean_target``.

    Parameters
    ----------
    folds : int, default 10
        The number of groups of time_ids. A training row's value is computed from the other groups.

    Attributes
    ----------
    stocks_ : pandas.DataFrame
        The added column, indexed by stock_id.
    """

    name = "target_encoding"

    folds: int = 10

    stocks_: pd.DataFrame = declare_fitted_field()

    def fit(self, table: pd.DataFrame, target: pd.Series) -> Self:
        """Compute each stock's mean target."""
        self.stocks_ = target.groupby("stock_id").mean().to_frame("stock_mean_target")
        return self

    def transform(self, table: pd.DataFrame) -> pd.DataFrame:
        """Look up the mean target of each row's stock. It is missing for an unseen stock."""
        return broadcast_by_stock(self.stocks_, table)

    def fit_transform(self, table: pd.DataFrame, target: pd.Series, context: Context = DEFAULT_CONTEXT) -> pd.DataFrame:
        """Fit on all rows, and return cross-fitted values, so that no row is encoded with its own target."""
        self.fit(table, target)
        return cross_fit(self, table[[]], target, self.folds, context.seed)


@dataclass
class TargetNorms:
    """Mean and standard deviation of the stock's log ratio of target to past RV, over the training rows.

    With ``r = log(target) - relative_rv``, adds:

    - ``norm_change``: the stock's mean of ``r``
    - ``norm_change_std``: the stock's standard deviation of ``r`` minus its cross-sectional mean

    Attributes
    ----------
    stocks_ : pandas.DataFrame
        The added columns, indexed by stock_id.
    """

    name = "target_norms"
    needs = (Relative,)

    stocks_: pd.DataFrame = declare_fitted_field()

    def fit(self, table: pd.DataFrame, target: pd.Series) -> Self:
        """Compute each stock's mean and standard deviation."""
        log_ratio = np.log(target) - table.relative_rv
        idiosyncratic = log_ratio - log_ratio.groupby("time_id").transform("mean")
        self.stocks_ = pd.DataFrame(
            {
                "norm_change": log_ratio.groupby("stock_id").mean(),
                "norm_change_std": idiosyncratic.groupby("stock_id").std(),
            }
        )
        return self

    def transform(self, table: pd.DataFrame) -> pd.DataFrame:
        """Look up the statistics of each row's stock. They are missing for an unseen stock."""
        return broadcast_by_stock(self.stocks_, table)


def _mask_non_positive(values: pd.Series) -> pd.Series:
    return values.where(values > 0)


def _select_rv_columns(table: pd.DataFrame) -> pd.DataFrame:
    """Select those of `RV_COLUMNS`, over each trailing window, that the table has."""
    names = [get_window_column(table, column, fraction) for column in RV_COLUMNS for fraction in WINDOW_FRACTIONS]
    unique_names = list(dict.fromkeys(names))  # in a short bucket, two fractions can round to one trailing window
    return table.filter(unique_names).astype(float)
