"""Scale-free columns: ratios, mostly in logs, that are comparable across stocks, price levels and bucket lengths.

Each ``_compute_*_ratios`` function takes the table of features and, where it needs it, `rv`: the bucket's realized
volatility (RV) from `compute_floored_rv`. It returns columns without their prefix ``relative_``. Constants that are
added inside a logarithm keep it finite at 0.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy import log, sqrt

from kit.errors import InputError
from kit.features.sets import FEATURE_SETS
from kit.features.table import BOOK_RV_COLUMN, TRADE_RV_COLUMN, get_window_column, get_window_seconds
from kit.steps.panel import build_float32_table, drop_index, ignore_numeric_warnings

Columns = dict[str, pd.Series]

BAR_RV = "trade_bar_range_rv"
MIN_RV_PER_TEN_MINUTES = 1e-4
VARIANCE_FRACTION_OFFSET = 0.02  # keeps the log finite for a trailing window with no variance
MEDIAN_RV_TO_FLOOR = 10  # the floor is at most the cross-section's median RV divided by this
NORMALIZED_PRICE_TOLERANCE = 10  # in past RVs


@dataclass
class Relative:
    """Scale-free ratios, mostly in logs, of recent volatility, jumps, activity, liquidity and order flow.

    Adds ``relative_rv``, the log of `compute_floored_rv`, and the ``relative_`` columns of each source that the data
    has: trades, bars and the book. Their formulas are in this module. Models receive them instead of the built-in
    features from which they are computed, which must be those of forecast.yml.
    """

    name = "relative"

    @ignore_numeric_warnings()
    def transform(self, table: pd.DataFrame) -> pd.DataFrame:
        """Compute the ratios of each source that `table` has."""
        index = table.index
        rv = drop_index(compute_floored_rv(table))
        table = drop_index(table)
        has_trades = TRADE_RV_COLUMN in table
        has_book = "book_move_sum" in table
        columns = {"rv": log(rv)}
        try:
            if has_trades:
                columns |= _compute_activity_ratios(table, rv)
                columns |= _compute_trade_price_ratios(table, rv)
            if BAR_RV in table:
                columns |= _compute_bar_ratios(table, rv)
            if has_book:
                columns |= _compute_book_price_ratios(table, rv)
                columns |= _compute_liquidity_ratios(table, rv)
            if has_trades and has_book:
                columns |= _compute_turnover_ratios(table, rv)
            if "book_thin_side_mean" in table:
                columns |= _compute_thin_side_ratios(table)
        except (AttributeError, KeyError) as error:
            raise InputError(
                f"The step relative reads the features of forecast.yml, and one is missing ({error}). "
                "List them all in `features`."
            ) from error
        return build_float32_table({f"relative_{name}": values for name, values in columns.items()}, index)

    def replaces(self, table: pd.DataFrame) -> list[str]:
        """Return the built-in feature columns, which models do not receive."""
        bucket_seconds = get_window_seconds(table)
        feature_columns = [name for feature in FEATURE_SETS["competition"] for name in feature.columns(bucket_seconds)]
        return ["past_rv", *feature_columns]


def compute_floored_rv(table: pd.DataFrame) -> pd.Series:
    """Compute past RV with a positive lower bound, so that its logarithm is finite for a constant price too.

    The bound is ``1e-4 * sqrt(bucket_seconds / 600)``, which is 1 basis point per ten minutes, or a tenth of the median
    past RV at the time_id if that is positive and smaller.

    Parameters
    ----------
    table : pandas.DataFrame
        The columns ``past_rv`` and ``window`` (the bucket's duration in seconds), as `kit.build_table` returns them.

    Returns
    -------
    pandas.Series of float32
        In the unit of ``past_rv``, and missing where that is.
    """
    absolute_floor = MIN_RV_PER_TEN_MINUTES * sqrt(get_window_seconds(table) / 600)
    median_rv = table.past_rv.groupby("time_id").transform("median")
    floor = np.fmin(median_rv.where(median_rv > 0) / MEDIAN_RV_TO_FLOOR, absolute_floor)
    return np.maximum(table.past_rv, floor).astype(np.float32)


def get_opening_price(table: pd.DataFrame) -> pd.Series:
    """Return each bucket's first weighted average price (WAP) or, without a book, the price of its first trade.

    A first trade within 10 past RVs of 1 indicates prices that were normalized to open at 1, so it is replaced by 1.
    """
    if "book_wap1_first" in table:
        return table.book_wap1_first
    is_normalized = abs(table.trade_price_first - 1) < NORMALIZED_PRICE_TOLERANCE * table.past_rv
    return table.trade_price_first.mask(is_normalized, 1)


def _get_trailing_values(table: pd.DataFrame, column: str, fraction: float) -> pd.Series:
    """Return the values of the feature `column` over the last `fraction` of each bucket."""
    return table[get_window_column(table, column, fraction)]


def _compute_pace(table: pd.DataFrame, rv_column: str, fraction: float, bucket_rv: pd.Series) -> pd.Series:
    """Compute the log ratio of volatility per unit of time in the bucket's last `fraction` to that in all of it."""
    variance_fraction = _get_trailing_values(table, rv_column, fraction).fillna(0) ** 2 / bucket_rv**2
    return log((variance_fraction + VARIANCE_FRACTION_OFFSET) / (fraction + VARIANCE_FRACTION_OFFSET)) / 2


def _compute_activity_ratios(table: pd.DataFrame, rv: pd.Series) -> Columns:
    """Describe the number, the size and the timing of the trades."""
    trade_count = table.trade_seconds_count
    volume = table.trade_size_sum + 1
    return {
        "trades": log(trade_count + 1),
        "volume": log(volume),
        "rv_per_trade": log(rv / sqrt(trade_count + 1)),
        "orders": log(table.trade_orders_sum / trade_count),
        "size": log(table.trade_root_size_sum / trade_count),
        "round_lots": table.trade_round_lot_mean,
        "top_orders": log(table.trade_orders_max / table.trade_orders_sum),
        "top_size": log(table.trade_size_max / volume),
        "bursts": log(table.trade_wait_rv * sqrt(trade_count)),
        "recent_trades": log(table.trade_recent_sum / trade_count),
        "late_size": log(table.trade_late_size_sum / table.trade_root_size_sum + 0.01),
    }


def _compute_trade_price_ratios(table: pd.DataFrame, rv: pd.Series) -> Columns:
    """Describe the path of the traded price."""
    trade_count = table.trade_seconds_count
    trade_rv = table[TRADE_RV_COLUMN]
    opening_price = get_opening_price(table)
    return {
        "trade_rv": log(trade_rv / rv),
        "impact": log(table.trade_move_per_order_mean / rv),
        "moves": log(table.trade_move_sum / sqrt(trade_count) / rv),
        "small_moves": log(table.trade_root_move_sum**2 / trade_count**1.5 / rv),
        "jump": log(table.trade_move_max / trade_rv),
        "bipower": log(table.trade_bipower_sum / trade_rv**2),
        "moved": table.trade_moved_mean,
        "two_step": log(table.trade_two_step_return_rv / rv),
        "range": log(log(table.trade_price_max / table.trade_price_min) / rv),
        "edge": abs(log(table.trade_price_last / table.trade_price_mean)) / rv,
        "return": log(table.trade_price_last / table.trade_price_first) / rv,
        "drift": log(abs(log(table.trade_price_last / opening_price)) / rv + 0.2),
        "first_move": log(abs(log(table.trade_price_first / opening_price)) / rv + 0.2),
        "pace80": _compute_pace(table, TRADE_RV_COLUMN, 0.8, trade_rv),
        "pace10": _compute_pace(table, TRADE_RV_COLUMN, 0.1, trade_rv),
        "recent_rv": log(table.trade_recent_return_rv / trade_rv),
        "recent_step": log(table.trade_recent_move_sum / table.trade_move_sum * trade_count / table.trade_recent_sum),
        "late_moves": log(table.trade_late_move_sum / table.trade_move_sum + 0.01),
        "tick": log(table.trade_price_tick / opening_price / rv),
    }


def _compute_bar_ratios(table: pd.DataFrame, rv: pd.Series) -> Columns:
    """Describe Parkinson's range-based volatility, which only bars have."""
    bar_rv = table[BAR_RV]
    return {
        "bar_pace50": _compute_pace(table, BAR_RV, 0.5, bar_rv),
        "bar_pace20": _compute_pace(table, BAR_RV, 0.2, bar_rv),
        "bar_range": log(bar_rv / rv),
        "bar_rv": log(bar_rv),
    }


def _compute_book_price_ratios(table: pd.DataFrame, rv: pd.Series) -> Columns:
    """Describe the paths of the WAP and the mid price, and the rate of book updates."""
    return {
        "book_pace50": _compute_pace(table, BOOK_RV_COLUMN, 0.5, rv),
        "book_pace20": _compute_pace(table, BOOK_RV_COLUMN, 0.2, rv),
        "book_pace5": _compute_pace(table, BOOK_RV_COLUMN, 0.05, rv),
        "book_recent": log(table.book_recent_move_sum / rv),
        "book_moves": log(table.book_move_sum / rv),
        "book_jump": log(table.book_move_max / rv),
        "book_range": log(log(table.book_wap1_max / table.book_wap1_min) / rv),
        "mid_rv": log(table.book_mid_return_rv / rv + 0.1),
        "mid_moves": log(table.book_mid_moved_sum + 1),
        "updates": log(table.book_spread1_count + 1),
        "late_updates": log(
            (_get_trailing_values(table, "book_spread1_count", 0.2) + 1) / (table.book_spread1_count + 5)
        ),
    }


def _compute_liquidity_ratios(table: pd.DataFrame, rv: pd.Series) -> Columns:
    """Describe the spread, the depth and the order flow."""
    spread = table.book_spread1_mean
    depth = table.book_depth_mean
    return {
        "spread": log(spread / rv),
        "late_spread": log(_get_trailing_values(table, "book_spread1_mean", 0.2) / spread),
        "last_spread": log(table.book_spread1_last / spread),
        "wap_gap": log(table.book_wap_gap_mean / table.book_wap1_first / spread),
        "depth": log(depth),
        "late_depth": log(_get_trailing_values(table, "book_depth_mean", 0.2) / depth),
        "last_depth": log(_get_trailing_values(table, "book_depth_mean", 0.05) / depth),
        "last_liquidity": _get_trailing_values(table, "book_liquidity_mean", 0.05) - table.book_liquidity_mean,
        "flow": log(table.book_order_flow_rv / table.book_top_depth_mean),
        "net_flow": abs(table.book_order_flow_sum) / table.book_order_flow_rv,
    }


def _compute_turnover_ratios(table: pd.DataFrame, rv: pd.Series) -> Columns:
    """Compare the traded volume with the quoted depth."""
    volume = table.trade_size_sum + 1
    return {
        "turnover": log(volume / table.book_top_depth_mean),
        "last_turnover": log(volume / table.book_top_depth_last),
        "liquidity_rv": (log(volume) - _get_trailing_values(table, "book_liquidity_mean", 0.05)) / 2 - log(rv),
    }


def _compute_thin_side_ratios(table: pd.DataFrame) -> Columns:
    """Describe the depth of the book's smaller side, and compare the trade sizes with it."""
    mean_depth = table.book_thin_side_mean
    last_depth = table.book_thin_side_last
    columns = {"thin_side": log(mean_depth), "last_thin_side": log(last_depth)}
    if TRADE_RV_COLUMN in table:
        columns["bite"] = log(table.trade_root_size_sum / sqrt(mean_depth) + 0.1)
        columns["late_bite"] = log(table.trade_late_size_sum / sqrt(last_depth) + 0.1)
    return columns
