"""Recovers real prices from the tick size of normalized prices, and the order of the time_ids from those prices."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from kit.data.dataset import DataFolder
from kit.errors import InputError
from kit.features import book, trade
from kit.features.table import build_table
from kit.steps.panel import Panel, ignore_numeric_warnings
from kit.steps.relative import get_opening_price

DEFAULT_TICK_SIZE = 0.01  # in the currency
PRICE_COLUMNS = ("log_opening_price", "log_drift", "past_rv")  # those that `clean_prices` reads
PRICE_FEATURES = [book.quote, book.wap1.over("first", "last"), trade.price.over("first", "last", "tick")]

LINK_CANDIDATE_COUNT = 40
LINK_FREQUENCIES = (2, 4, 8, 16)  # see `_find_neighbors_by_price`
MISSING_LINK_COST = 5.0  # for two time_ids with no stock that has a price in both

CLEANING_NEIGHBOR_COUNT = 15
CLEANING_FREQUENCIES = (1, 2, 4)
CLEANING_PASS_COUNT = 2
# An estimated tick can be an integer multiple or fraction of the true one, and the price is then off by that factor.
LOG_TICK_ERRORS = np.log([1, 2, 3, 4, 5, 6, 1 / 2, 1 / 3, 1 / 4, 1 / 5, 1 / 6])
MAX_LOG_PRICE_DEVIATION = 0.12  # from the neighbors' median
MIN_VOLATILITY = 1e-6
NO_SUCCESSOR = -1  # marks the tail, or last time_id, of a chain in `recover_order`

TimeIndexer = np.ndarray | np.integer | slice  # selects rows of a time x stock matrix


@dataclass(frozen=True)
class RecoveredPrices:
    """The real prices of each bucket. A link is the hypothesis that one time_id directly follows another.

    Attributes
    ----------
    opening : pandas.DataFrame
        The log opening prices, with a row for each time_id and a column for each stock_id. NaN where none was found.
    closing : numpy.ndarray
        The log closing prices, in the same layout.
    unit : numpy.ndarray
        Each stock's median past RV, of shape (stock_count,). Its gaps, the returns between buckets, are divided by it.
    """

    opening: pd.DataFrame
    closing: np.ndarray
    unit: np.ndarray

    def compute_gaps(self, earlier: TimeIndexer, later: TimeIndexer) -> np.ndarray:
        """Compute each stock's log return from the close of the rows `earlier` to the open of `later`, over `unit`."""
        return (self.opening.to_numpy()[later] - self.closing[earlier]) / self.unit

    @ignore_numeric_warnings()
    def compute_link_cost(self, earlier: TimeIndexer, later: TimeIndexer) -> np.ndarray:
        """Compute the cost of the links from the rows `earlier` to `later`. A lower cost is a more probable link.

        The cost is the mean over stocks of ``log(abs(gap - median gap) + 0.5)``.
        """
        gaps = self.compute_gaps(earlier, later)
        idiosyncratic_gaps = abs(gaps - np.nanmedian(gaps, axis=-1, keepdims=True))
        return np.nan_to_num(np.nanmean(np.log(idiosyncratic_gaps + 0.5), axis=-1), nan=MISSING_LINK_COST)

    def find_link_candidates(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Find the time_ids with the most similar prices to each, and the costs of linking them.

        Returns
        -------
        candidates : numpy.ndarray of int
            A time x candidate matrix of row indices.
        next_costs, previous_costs : numpy.ndarray
            The cost of each candidate as the next time_id, and as the previous one.
        """
        candidates = _find_neighbors_by_price(self.opening.to_numpy(), LINK_CANDIDATE_COUNT, LINK_FREQUENCIES)
        all_rows = slice(None)
        next_costs = np.column_stack([self.compute_link_cost(all_rows, rows) for rows in candidates.T])
        previous_costs = np.column_stack([self.compute_link_cost(rows, all_rows) for rows in candidates.T])
        return candidates, next_costs, previous_costs


@dataclass
class RealPrices:
    """The bucket's real opening price, inferred from the tick size, and its log return. Only later steps receive them.

    Adds, from the book or else from the trades:

    - ``log_opening_price``: ``log(tick * opening price / observed tick)``, with the last two in the data's scale
    - ``log_drift``: ``log(closing price / opening price)``

    Parameters
    ----------
    tick : float, default 0.01
        The exchange's tick size, in the currency.
    """

    name = "real_prices"

    tick: float = DEFAULT_TICK_SIZE

    @ignore_numeric_warnings()
    def transform(self, table: pd.DataFrame) -> pd.DataFrame:
        """Compute the two columns."""
        if "book_quote_tick" in table:
            observed_tick = table.book_quote_tick
            closing_price = table.book_wap1_last
        elif "trade_price_tick" in table:
            observed_tick = table.trade_price_tick
            closing_price = table.trade_price_last
        else:
            raise InputError(
                "The step real_prices needs the column book_quote_tick or trade_price_tick. "
                "Use data with a book or trades, and the features of competition.yml."
            )
        opening_price = get_opening_price(table)
        return pd.DataFrame(
            {
                "log_opening_price": np.log(self.tick * opening_price / observed_tick),
                "log_drift": np.log(closing_price / opening_price),
            }
        )

    def replaces(self, table: pd.DataFrame) -> list[str]:
        """Return both columns, which models do not receive."""
        return ["log_opening_price", "log_drift"]


@ignore_numeric_warnings()
def clean_prices(table: pd.DataFrame, panel: Panel) -> RecoveredPrices:
    """Correct the prices that differ from those of similar time_ids by an integer factor, and drop other outliers.

    `table` has the `PRICE_COLUMNS`, and `panel` is built from its index.
    """
    log_prices = panel.to_matrix(table.log_opening_price)
    neighbors = _find_neighbors_by_price(log_prices, CLEANING_NEIGHBOR_COUNT, CLEANING_FREQUENCIES)
    for _ in range(CLEANING_PASS_COUNT):
        # sorted_prices is time x neighbor x stock, with NaN last.
        # The upper median is used, because the mean of two prices with different tick errors would match neither.
        sorted_prices = np.sort(log_prices[neighbors], axis=1)
        middle_indices = np.isfinite(sorted_prices).sum(axis=1, keepdims=True) // 2
        median_prices = np.take_along_axis(sorted_prices, middle_indices, axis=1)[:, 0]
        residuals = abs((log_prices - median_prices)[..., None] - LOG_TICK_ERRORS)
        log_prices = log_prices - LOG_TICK_ERRORS[np.nan_to_num(residuals).argmin(axis=-1)]
    opening = np.where(abs(log_prices - median_prices) < MAX_LOG_PRICE_DEVIATION, log_prices, np.nan)
    return RecoveredPrices(
        opening=pd.DataFrame(opening, panel.time_ids, panel.stock_ids),
        closing=opening + panel.to_matrix(table.log_drift),
        unit=np.fmax(np.nanmedian(panel.to_matrix(table.past_rv), axis=0), MIN_VOLATILITY),
    )


def recover_prices(data: DataFolder) -> RecoveredPrices:
    """Recover the real prices of the training buckets, for data whose prices were normalized in each bucket.

    Real prices move in steps of 0.01, so the step of a bucket's normalized prices gives its scale. Estimates that are
    off by an integer factor are corrected against time_ids with similar prices, and other outliers are dropped.

    Parameters
    ----------
    data : DataFolder
        Data with a book or trades.

    Returns
    -------
    RecoveredPrices
        Its attribute ``opening`` is a time_id x stock_id table of log prices, with NaN where none was recovered.
    """
    table = build_table(data, PRICE_FEATURES)
    return clean_prices(table.join(RealPrices().transform(table)), Panel(table.index))


def recover_order(prices: RecoveredPrices) -> pd.Index:
    """Estimate the chronological order of the time_ids from the continuity of prices.

    Every time_id starts as a chain of its own. In order of increasing cost, a link from one chain's closing prices to
    another's opening prices joins the two, until one chain remains.

    Parameters
    ----------
    prices : RecoveredPrices
        The result of `recover_prices`.

    Returns
    -------
    pandas.Index
        The time_ids, from the earliest to the latest.
    """
    time_count = len(prices.opening)
    successors = np.full(time_count, NO_SUCCESSOR)
    is_head = np.ones(time_count, bool)  # a head is the first time_id of a chain
    opposite_ends = np.arange(time_count)  # for a chain's head its tail, and for its tail its head
    tails = np.arange(time_count)
    candidates, costs, _ = prices.find_link_candidates()
    while is_head.sum() > 1:
        for link_index in np.argsort(costs, axis=None, kind="stable"):
            tail = tails[link_index // candidates.shape[1]]
            head = candidates.flat[link_index]
            if successors[tail] == NO_SUCCESSOR and is_head[head] and opposite_ends[tail] != head:
                successors[tail] = head
                is_head[head] = False
                joined_head = opposite_ends[tail]
                joined_tail = opposite_ends[head]
                opposite_ends[joined_head] = joined_tail
                opposite_ends[joined_tail] = joined_head
        tails = np.flatnonzero(successors == NO_SUCCESSOR)
        candidates, costs = _find_best_heads(prices, tails, np.flatnonzero(is_head))
    order = [is_head.argmax()]
    while successors[order[-1]] != NO_SUCCESSOR:
        order.append(successors[order[-1]])
    return prices.opening.index[order]


def recover_time_positions(data: DataFolder) -> pd.Series:
    """Return each training time_id's position in the recovered order, as a float from 0."""
    order = recover_order(recover_prices(data))
    return pd.Series(np.arange(len(order), dtype=float), order)


def find_nearest_rows(vectors: np.ndarray, count: int) -> np.ndarray:
    """Find the indices of each row's `count` nearest other rows, by cosine similarity with NaN as 0.

    The result has the shape (row_count, min(count, row_count - 1)), with the nearest first.
    The search runs in chunks, so its memory is linear in the number of rows.
    """
    from sklearn.neighbors import NearestNeighbors
    from sklearn.preprocessing import normalize

    search = NearestNeighbors(n_neighbors=min(count, len(vectors) - 1), algorithm="brute")
    return search.fit(normalize(np.nan_to_num(vectors))).kneighbors(return_distance=False)


def _find_best_heads(prices: RecoveredPrices, tails: np.ndarray, heads: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return, as tail x candidate matrices, the `heads` with the lowest link cost from each tail, and those costs."""
    candidates, costs = [], []
    for tail in tails:
        order = np.argsort(prices.compute_link_cost(tail, heads), kind="stable")
        best_heads = heads[order[:LINK_CANDIDATE_COUNT]]
        candidates.append(best_heads)
        costs.append(prices.compute_link_cost(tail, best_heads))
    return np.array(candidates), np.array(costs)


def _find_neighbors_by_price(log_prices: np.ndarray, count: int, frequencies: tuple[int, ...]) -> np.ndarray:
    """Find the `count` nearest rows of a time x stock matrix, in a periodic embedding of the log prices.

    Each frequency is a whole number of cycles per doubling of the price. The embedding therefore bounds an outlier's
    influence, and is the same for a tick that was estimated at half or twice its size.
    """
    angles = np.hstack([log_prices * (2 * np.pi * frequency / np.log(2)) for frequency in frequencies])
    return find_nearest_rows(np.hstack([np.cos(angles), np.sin(angles)]), count)
