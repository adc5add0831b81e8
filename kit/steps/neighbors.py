"""Columns from the nearest time_ids and stocks. They look ahead: a nearest neighbor is often the next bucket."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from kit.steps.panel import Panel, ignore_numeric_warnings
from kit.steps.prices import PRICE_COLUMNS, RealPrices, RecoveredPrices, clean_prices, find_nearest_rows
from kit.steps.relative import Relative

COMPARED_RATIOS = ("rv", "trades", "rv_per_trade", "volume", "recent_rv")
ADJACENT_RATIOS = ("rv", "trades", "rv_per_trade")  # averaged over the probable previous and next time_ids
# For each number of neighbors by price, the ratios that are averaged over them.
PRICE_NEIGHBOR_RATIOS = {2: ("rv", "trades"), 8: ("rv", "trades", "rv_per_trade", "volume"), 40: ("rv", "trades")}
# For each label, the ratios whose cross-sections define the distance. These need no price grid.
PATTERN_RATIOS = {"like_rv": ("rv",), "like_activity": ("trades", "volume")}
NEIGHBOR_COUNT = 10  # by pattern, and for the medians by price
# The direction penalty is weight * min(softplus(cost difference / width), limit).
DIRECTION_PENALTY_WEIGHT = 0.15
DIRECTION_PENALTY_WIDTH = 0.03
DIRECTION_SOFTPLUS_LIMIT = 14
MAX_IDIOSYNCRATIC_GAP = 10  # in the stock's median past RVs; limits an outlier's influence on the mean gap

Arrays = dict[str, np.ndarray]  # by column name: a time x stock matrix, or a vector with one value per time_id


class _Decomposition(NamedTuple):
    """A ratio minus the stock's mean, as the sum of two components. Missing values are 0."""

    market: np.ndarray  # the mean at each time_id
    idiosyncratic: np.ndarray  # time x stock


@dataclass
class NearestTimes:
    """Volatility and activity of the nearest time_ids by price and by pattern, relative to this bucket.

    For a set of neighbors and a ratio ``x``, the step takes the neighbors' mean minus this bucket's value.
    ``market_{set}_x`` is the market component of that, ``{set}_own_x`` the idiosyncratic one, and ``{set}_rv`` their
    sum for ``rv``. The sets are:

    - ``previous``, ``next``: the candidates for the adjacent time_id, with weights ``exp(-cost / temperature)``, where
      the cost is that of `kit.steps.prices.RecoveredPrices.compute_link_cost`
    - ``next1``: the best candidate for the next time_id
    - ``price2``, ``price8``, ``price40``: that many time_ids with the lowest cost in either direction
    - ``like_rv``, ``like_activity``: the 10 time_ids with the most similar cross-section

    It also adds the best candidates' costs, the return up to the opening price of ``next1``, and the real price.

    Parameters
    ----------
    temperature : float, default 0.2
        A candidate whose cost exceeds the lowest by this much has 1 / e times its weight.
    """

    name = "nearest_times"
    needs = (Relative, RealPrices)
    history = tuple(f"relative_{ratio}" for ratio in COMPARED_RATIOS) + PRICE_COLUMNS
    looks_ahead = True

    temperature: float = 0.2

    @property
    def market_columns(self) -> list[str]:
        """A superset of the added columns that are constant within a time_id."""
        price_labels = [f"price{count}" for count in PRICE_NEIGHBOR_RATIOS]
        labels = ["previous", "next", "next1", *price_labels, *PATTERN_RATIOS]
        suffixes = [*COMPARED_RATIOS, "cost", "return", "gap"]
        return [f"market_{label}_{suffix}" for label in labels for suffix in suffixes]

    @ignore_numeric_warnings()
    def transform(self, table: pd.DataFrame) -> pd.DataFrame:
        """Find the neighbors of each time_id among all those in `table`, and compute the columns."""
        panel = Panel(table.index)
        ratios = _decompose_ratios(table, panel)
        prices = clean_prices(table, panel)
        log_rv = panel.to_matrix(table.relative_rv)
        market_log_rv = ratios["rv"].market
        candidates, next_costs, previous_costs = prices.find_link_candidates()

        columns: Arrays = {}
        directions = {"previous": (previous_costs, next_costs), "next": (next_costs, previous_costs)}
        best_neighbors = {}
        for label, (costs, reverse_costs) in directions.items():
            neighbors, sorted_costs = _sort_by_cost(
                candidates, costs + _compute_direction_penalty(costs, reverse_costs)
            )
            weights = np.exp((sorted_costs[:, :1] - sorted_costs) / self.temperature)
            columns |= _compute_differences(label, ratios, ADJACENT_RATIOS, neighbors, weights)
            columns[f"market_{label}_cost"] = sorted_costs[:, 0] - market_log_rv
            best_neighbors[label] = neighbors[:, :1]
        columns |= _compute_differences("next1", ratios, COMPARED_RATIOS, best_neighbors["next"])
        columns |= _compute_gap_columns(prices, best_neighbors["next"][:, 0], log_rv, market_log_rv)

        neighbors, _ = _sort_by_cost(candidates, np.minimum(next_costs, previous_costs))
        for count, names in PRICE_NEIGHBOR_RATIOS.items():
            columns |= _compute_differences(f"price{count}", ratios, names, neighbors[:, :count])
        columns |= _compute_price_level_columns(prices, neighbors, log_rv, market_log_rv)

        for label, names in PATTERN_RATIOS.items():
            patterns = [ratios[name].idiosyncratic for name in names if name in ratios]
            if patterns:
                neighbors = find_nearest_rows(np.hstack(patterns), NEIGHBOR_COUNT)
                columns |= _compute_differences(label, ratios, ["rv"], neighbors)
        return panel.to_table(columns)


@dataclass
class NearestStocks:
    """Volatility and activity of the stocks that are most correlated over all buckets, relative to this stock.

    Adds ``alike_rv`` and ``alike_trades``: the neighbors' mean idiosyncratic component at the time_id, minus this
    stock's. Each ratio has its own neighbors, by the cosine similarity of that component over all time_ids.

    Parameters
    ----------
    count : int, default 5
        The number of neighbors.
    """

    name = "nearest_stocks"
    needs = (Relative,)
    history = ("relative_rv", "relative_trades")
    looks_ahead = True

    count: int = 5

    @ignore_numeric_warnings()
    def transform(self, table: pd.DataFrame) -> pd.DataFrame:
        """Find the neighbors of each stock, and compute the columns. With a single stock they are missing."""
        panel = Panel(table.index)
        if len(panel.stock_ids) < 2:
            return table.filter(self.history).rename(columns=lambda name: name.replace("relative", "alike")) * np.nan
        columns = {}
        for name, (_, idiosyncratic) in _decompose_ratios(table, panel).items():
            neighbors = find_nearest_rows(idiosyncratic.T, self.count)
            columns[f"alike_{name}"] = idiosyncratic[:, neighbors].mean(axis=2) - idiosyncratic
        return panel.to_table(columns)


def _decompose_ratios(table: pd.DataFrame, panel: Panel) -> dict[str, _Decomposition]:
    """Decompose those of `COMPARED_RATIOS` that the table has."""
    ratios = {}
    for name in COMPARED_RATIOS:
        if f"relative_{name}" in table:
            matrix = panel.to_matrix(table[f"relative_{name}"])
            matrix -= np.nanmean(matrix, axis=0)
            market = np.nan_to_num(np.nanmean(matrix, axis=1))
            ratios[name] = _Decomposition(market, np.nan_to_num(matrix - market[:, None]))
    return ratios


def _sort_by_cost(candidates: np.ndarray, costs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sort each row of two time x candidate matrices by increasing cost."""
    order = np.argsort(costs, axis=1, kind="stable")
    return np.take_along_axis(candidates, order, 1), np.take_along_axis(costs, order, 1)


def _compute_direction_penalty(costs: np.ndarray, reverse_costs: np.ndarray) -> np.ndarray:
    """Compute a capped softplus penalty for the links that cost less in the opposite direction."""
    softplus = np.logaddexp(0, (costs - reverse_costs) / DIRECTION_PENALTY_WIDTH)
    return DIRECTION_PENALTY_WEIGHT * softplus.clip(max=DIRECTION_SOFTPLUS_LIMIT)


def _compute_differences(
    label: str,
    ratios: dict[str, _Decomposition],
    names: Iterable[str],
    neighbors: np.ndarray,
    weights: np.ndarray | None = None,
) -> Arrays:
    """Compute the neighbors' weighted mean minus the time_id's value, for both components of each ratio in `names`.

    `neighbors` and `weights` are time x neighbor matrices. The weights are equal by default.
    """
    if weights is None:
        weights = np.ones(neighbors.shape)
    weights = weights / weights.sum(axis=1, keepdims=True)
    columns = {}
    for name in names:
        if name not in ratios:
            continue
        market_difference, idiosyncratic_difference = (
            np.einsum("tk,tk...->t...", weights, component[neighbors]) - component for component in ratios[name]
        )
        columns[f"market_{label}_{name}"] = market_difference
        columns[f"{label}_own_{name}"] = idiosyncratic_difference
        if name == "rv":
            columns[f"{label}_rv"] = idiosyncratic_difference + market_difference[:, None]
    return columns


def _compute_gap_columns(
    prices: RecoveredPrices, next_time_indices: np.ndarray, log_rv: np.ndarray, market_log_rv: np.ndarray
) -> Arrays:
    """Describe the gap: the return from each closing price to the next opening price, which spans the horizon.

    `next_time_indices` holds the matrix row of each time_id's probable successor. `log_rv` is a time x stock matrix,
    and `market_log_rv` has one value per time_id. The constants inside the logarithms keep them finite at 0.
    """
    gaps = prices.compute_gaps(slice(None), next_time_indices)
    market_gap = np.nanmedian(gaps, axis=1)
    idiosyncratic_gaps = abs(gaps - market_gap[:, None])
    mean_idiosyncratic_gap = np.nanmean(idiosyncratic_gaps.clip(max=MAX_IDIOSYNCRATIC_GAP), axis=1, keepdims=True)
    return {
        "next_gap": np.log(abs(gaps) * prices.unit / np.exp(log_rv) + 0.3),
        "next_own_gap": np.log(idiosyncratic_gaps / mean_idiosyncratic_gap + 0.3),
        "market_next_return": np.arcsinh(market_gap / np.exp(market_log_rv)),
        "market_next_gap": np.log(abs(market_gap) / np.exp(market_log_rv) + 0.2),
    }


def _compute_price_level_columns(
    prices: RecoveredPrices, neighbors: np.ndarray, log_rv: np.ndarray, market_log_rv: np.ndarray
) -> Arrays:
    """Describe the stock's real price, and its volatility net of the market's at time_ids with similar prices."""
    net_log_rv = log_rv - market_log_rv[:, None]
    nearest = neighbors[:, :NEIGHBOR_COUNT]
    opening = prices.opening.to_numpy()
    log_price = np.where(np.isnan(opening), np.nanmedian(opening[nearest], axis=1), opening)
    return {
        "price10_own_median": np.nanmedian(net_log_rv[nearest], axis=1) - net_log_rv,
        "price40_own_std": np.nanstd(net_log_rv[neighbors], axis=1),
        "real_tick": -log_price - log_rv,
        "real_price": log_price - np.nanmean(log_price, axis=0),
    }
