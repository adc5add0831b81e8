"""Statistics of when ticks arrived and the price moved, which distinguish a quiet market from a feed outage.

A tick is one row of the book or of the trades.
"""

import numpy as np
import pandas as pd

from kit.data.dataset import DataFolder
from kit.features import book, trade
from kit.features.cache import load_built_in_columns
from kit.features.definition import Feature
from kit.features.rows import Rows

MAX_ROUNDING_RETURN = 1e-9  # an absolute return up to this is rounding error, not a price move


def compute_feed_statistics(data: DataFolder, split: str) -> pd.DataFrame:
    """Compute each input window's feed statistics, from the source that ``past_rv`` comes from.

    Returns
    -------
    pandas.DataFrame
        Indexed by (stock_id, time_id). It has no columns if ``past_rv`` comes from ``extra``, or if the data has no
        timestamps and thus no history to compare with. Otherwise:

        - ``first_second``, ``last_second``: the times of the first and the last tick.
        - ``ticks``: the number of seconds with a tick.
        - ``max_tick_gap``: the longest inter-arrival time, in seconds.
        - ``max_constant_seconds``: the longest time from a price move, or the first tick, to a tick at the same price.
        - ``moves``, ``distance``, ``change``: the count, absolute sum and signed sum of the price's log returns.
        - ``mid_moves``, for a book: the number of changes of the mid price.
    """
    source = "book" if "book" in data.sources else "trade"
    has_tick_prices = source == "book" or ("trade" in data.sources and "extra" not in data.sources)
    if data.starts is None or not has_tick_prices:
        return pd.DataFrame(index=data.keys(split))
    features = _define_features(source)
    table, _ = load_built_in_columns(data, features, source, split)
    return table.set_axis([feature.name for feature in features], axis=1)


def _define_features(source: str) -> list[Feature]:
    """Return one single-column feature per feed statistic, named after it."""
    log_return = book.wap1_return if source == "book" else trade.price_return
    absolute_return = book.move if source == "book" else trade.move

    def compute_tick_gap(rows: Rows) -> np.ndarray:
        return rows.diff(rows.seconds_in_bucket)

    def compute_constant_seconds(rows: Rows) -> np.ndarray:
        # The return of a bucket's first row is NaN, so that row counts as a move.
        is_constant = absolute_return(rows) <= MAX_ROUNDING_RETURN
        latest_move_rows = np.maximum.accumulate(np.where(is_constant, 0, np.arange(len(rows))))
        return rows.seconds_in_bucket - rows.seconds_in_bucket[latest_move_rows]

    def is_price_move(rows: Rows) -> np.ndarray:
        return absolute_return(rows) > MAX_ROUNDING_RETURN

    features = [
        Feature(source, "first_second", trade.seconds.formula, ("first",)),
        Feature(source, "last_second", trade.seconds.formula, ("last",)),
        Feature(source, "ticks", trade.seconds.formula, ("count",)),
        Feature(source, "max_tick_gap", compute_tick_gap, ("max",)),
        Feature(source, "max_constant_seconds", compute_constant_seconds, ("max",)),
        Feature(source, "moves", is_price_move, ("sum",)),
        Feature(source, "distance", absolute_return.formula, ("sum",)),
        Feature(source, "change", log_return.formula, ("sum",)),
    ]
    if source == "book":
        features.append(Feature(source, "mid_moves", book.mid_moved.formula, ("sum",)))
    return features
