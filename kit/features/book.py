"""The built-in series of the order book.

The first line of each docstring is the series' entry in the catalogue. Prices are in the unit of the files.
Saved forecasters refer to the functions in this module by name. RV is realized volatility, ``sqrt(sum(x**2))``.
"""

import numpy as np

from kit.features.definition import book_feature
from kit.features.rows import Rows

MIN_MID_RETURN = 1e-7  # a smaller absolute return is float32 rounding error


def _both_prices1(book: Rows) -> np.ndarray:
    """Twice the mid price of level 1."""
    return book.bid_price1 + book.ask_price1


def _both_prices2(book: Rows) -> np.ndarray:
    """Twice the mid price of level 2."""
    return book.bid_price2 + book.ask_price2


@book_feature()
def wap1(book: Rows) -> np.ndarray:
    """Weighted average price (WAP) of the best quotes: each price weighted by the other side's size.

    ``(bid_price1 * ask_size1 + ask_price1 * bid_size1) / top_depth``, in price units.
    """
    return (book.bid_price1 * book.ask_size1 + book.ask_price1 * book.bid_size1) / top_depth(book)


@book_feature()
def wap2(book: Rows) -> np.ndarray:
    """Weighted average price of the second level.

    ``(bid_price2 * ask_size2 + ask_price2 * bid_size2) / second_depth``, in price units.
    """
    return (book.bid_price2 * book.ask_size2 + book.ask_price2 * book.bid_size2) / second_depth(book)


@book_feature()
def wap3(book: Rows) -> np.ndarray:
    """The best prices, each weighted by its own side's size: WAP 1 mirrored around the mid.

    ``(bid_price1 * bid_size1 + ask_price1 * ask_size1) / top_depth``, in price units.
    """
    return book.series(_both_prices1) - wap1(book)


@book_feature()
def wap4(book: Rows) -> np.ndarray:
    """The second level's prices, each weighted by its own side's size.

    ``(bid_price2 * bid_size2 + ask_price2 * ask_size2) / second_depth``, in price units.
    """
    return book.series(_both_prices2) - wap2(book)


@book_feature(stats=["rv"])
def wap1_return(book: Rows) -> np.ndarray:
    """Log return of WAP 1. Its RV over the whole bucket is `past_rv`.

    ``log(wap1 / previous(wap1))``, dimensionless.
    """
    return book.log_return(wap1(book))


@book_feature(stats=["rv"])
def wap2_return(book: Rows) -> np.ndarray:
    """Log return of WAP 2.

    ``log(wap2 / previous(wap2))``, dimensionless.
    """
    return book.log_return(wap2(book))


@book_feature(stats=["rv"])
def wap3_return(book: Rows) -> np.ndarray:
    """Log return of WAP 3.

    ``log(wap3 / previous(wap3))``, dimensionless.
    """
    return book.log_return(wap3(book))


@book_feature(stats=["rv"])
def wap4_return(book: Rows) -> np.ndarray:
    """Log return of WAP 4.

    ``log(wap4 / previous(wap4))``, dimensionless.
    """
    return book.log_return(wap4(book))


@book_feature()
def wap_gap(book: Rows) -> np.ndarray:
    """Absolute difference between WAP 1 and WAP 2.

    ``abs(wap1 - wap2)``, in price units.
    """
    return abs(wap1(book) - wap2(book))


@book_feature()
def spread1(book: Rows) -> np.ndarray:
    """Best ask minus best bid, relative to the mid price.

    ``2 * (ask_price1 - bid_price1) / (ask_price1 + bid_price1)``, dimensionless.
    """
    return (book.ask_price1 - book.bid_price1) / book.series(_both_prices1) * 2


@book_feature()
def spread2(book: Rows) -> np.ndarray:
    """The second level's spread, relative to its mid price.

    ``2 * (ask_price2 - bid_price2) / (ask_price2 + bid_price2)``, dimensionless.
    """
    return (book.ask_price2 - book.bid_price2) / book.series(_both_prices2) * 2


@book_feature()
def bid_gap(book: Rows) -> np.ndarray:
    """Best bid minus second bid.

    ``bid_price1 - bid_price2``, in price units.
    """
    return book.bid_price1 - book.bid_price2


@book_feature()
def ask_gap(book: Rows) -> np.ndarray:
    """Best ask minus second ask, which is negative.

    ``ask_price1 - ask_price2``, in price units.
    """
    return book.ask_price1 - book.ask_price2


@book_feature()
def gap_difference(book: Rows) -> np.ndarray:
    """Absolute difference between the bid gap and the ask gap.

    ``abs(bid_gap - ask_gap)``, in price units. The gaps have opposite signs, so their magnitudes add.
    """
    return abs(bid_gap(book) - ask_gap(book))


@book_feature()
def top_depth(book: Rows) -> np.ndarray:
    """Shares quoted at the best bid and ask.

    ``bid_size1 + ask_size1``, in shares.
    """
    return book.bid_size1 + book.ask_size1


@book_feature()
def second_depth(book: Rows) -> np.ndarray:
    """Shares quoted at the second bid and ask.

    ``bid_size2 + ask_size2``, in shares.
    """
    return book.bid_size2 + book.ask_size2


@book_feature()
def depth(book: Rows) -> np.ndarray:
    """Shares quoted on both levels.

    ``top_depth + second_depth``, in shares.
    """
    return top_depth(book) + second_depth(book)


@book_feature()
def thin_side(book: Rows) -> np.ndarray:
    """Shares on the side that has fewer, over both levels: the side that is depleted first.

    ``min(bid_size1 + bid_size2, ask_size1 + ask_size2)``, in shares.
    """
    return np.minimum(book.bid_size1 + book.bid_size2, book.ask_size1 + book.ask_size2)


@book_feature()
def imbalance(book: Rows) -> np.ndarray:
    """Absolute difference between the ask size and the bid size, over both levels.

    ``abs(ask_size1 + ask_size2 - bid_size1 - bid_size2)``, in shares.
    """
    return abs(book.ask_size1 + book.ask_size2 - book.bid_size1 - book.bid_size2)


@book_feature(stats=["sum", "max"])
def move(book: Rows) -> np.ndarray:
    """Absolute return of WAP 1. Relative to RV, its sum and maximum distinguish diffusion from jumps.

    ``abs(wap1_return)``, dimensionless.
    """
    return abs(wap1_return(book))


@book_feature(stats=["sum"])
def recent_move(book: Rows) -> np.ndarray:
    """Absolute return of WAP 1, weighted towards the bucket's end.

    ``move * exp(-2 * (1 - seconds_in_bucket / window))``, dimensionless.
    """
    return move(book) * book.recency(2)


@book_feature(stats=["rv"])
def mid_return(book: Rows) -> np.ndarray:
    """Log return of the mid price, which changes of size do not affect.

    ``log(mid / previous(mid))`` with ``mid = (bid_price1 + ask_price1) / 2``, dimensionless.
    """
    return book.log_return(book.series(_both_prices1))


@book_feature(stats=["sum"])
def mid_moved(book: Rows) -> np.ndarray:
    """1 for an update that moved the mid price.

    The indicator of ``abs(mid_return) > 1e-7``.
    """
    return abs(mid_return(book)) > MIN_MID_RETURN


@book_feature()
def liquidity(book: Rows) -> np.ndarray:
    """Log of the best quotes' shares over the squared spread: high where price impact is low.

    ``log(top_depth / spread1**2)``, in log shares.
    """
    return np.log(top_depth(book) / spread1(book) ** 2)


@book_feature(stats=["sum"])
def order_flow(book: Rows) -> np.ndarray:
    """Shares added to the best bid or taken from the best ask, less the reverse (Cont, Kukanov and Stoikov).

    ``bid_flow - ask_flow``, in shares. A side's flow is ``size`` if its price improved, ``-previous(size)`` if it
    worsened, and ``size - previous(size)`` if it is unchanged.
    """

    def compute_side_flow(size: np.ndarray, price_improvement: np.ndarray) -> np.ndarray:
        # Each comparison acts as 0 or 1, so an unchanged price keeps both terms.
        return (price_improvement >= 0) * size - (price_improvement <= 0) * book.previous(size)

    bid_flow = compute_side_flow(book.bid_size1, book.diff(book.bid_price1))
    ask_flow = compute_side_flow(book.ask_size1, -book.diff(book.ask_price1))
    return bid_flow - ask_flow


@book_feature(stats=["tick"])
def quote(book: Rows) -> np.ndarray:
    """The best bid and ask in alternation, so that even constant quotes reveal the price grid.

    ``ask_price1`` in odd seconds and ``bid_price1`` in even seconds, in price units.
    """
    is_odd_second = book.seconds_in_bucket.astype(int) & 1
    return np.where(is_odd_second, book.ask_price1, book.bid_price1)
