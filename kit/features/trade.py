"""The built-in series of the trades.

The first line of each docstring is the series' entry in the catalogue. Prices are in the unit of the files. In the
formulas, ``age = 1 - seconds_in_bucket / window``. Saved forecasters refer to the functions in this module by name.
RV is realized volatility, ``sqrt(sum(x**2))``.
"""

import numpy as np

from kit.features.definition import trade_feature
from kit.features.rows import Rows

MIN_PRICE_RETURN = 2e-6  # a smaller absolute return counts as an unchanged price
ROUND_LOT_SHARES = 100


@trade_feature(stats=["rv"])
def price_return(trades: Rows) -> np.ndarray:
    """Log return of the traded price.

    ``log(price / previous(price))``, dimensionless.
    """
    return trades.log_return(trades.price)


@trade_feature(stats=["count"])
def seconds(trades: Rows) -> np.ndarray:
    """The second of the trade. Its count is the number of seconds with a trade.

    ``seconds_in_bucket``, in seconds.
    """
    return trades.seconds_in_bucket


@trade_feature(stats=["sum"])
def size(trades: Rows) -> np.ndarray:
    """Shares traded.

    ``size``, in shares.
    """
    return trades.size


@trade_feature(stats=["sum"])
def orders(trades: Rows) -> np.ndarray:
    """Orders filled.

    ``order_count``, in orders.
    """
    return trades.order_count


@trade_feature(stats=["sum"])
def amount(trades: Rows) -> np.ndarray:
    """Price times size.

    ``price * size``, in price units times shares.
    """
    return trades.price * trades.size


@trade_feature(stats=["iqr"])
def price(trades: Rows) -> np.ndarray:
    """The traded price.

    ``price``, in price units.
    """
    return trades.price


@trade_feature()
def price_change(trades: Rows) -> np.ndarray:
    """Change in price since the previous trade.

    ``price - previous(price)``, in price units.
    """
    return trades.diff(trades.price)


@trade_feature()
def price_deviation(trades: Rows) -> np.ndarray:
    """Price minus the bucket's mean price.

    ``price - mean(price)``, in price units.
    """
    # Subtracting the first price makes the result exactly 0 in a bucket of equal prices.
    offset = trades.price - trades.per_bucket("first", trades.price)
    return offset - trades.per_bucket("mean", offset)


@trade_feature(stats=["sum"])
def tendency(trades: Rows) -> np.ndarray:
    """Percentage price change times size: the direction of the volume.

    ``100 * price_change / price * size``, in percent times shares.
    """
    return 100 * price_change(trades) / trades.price * trades.size


@trade_feature(stats=["sum"])
def above_mean(trades: Rows) -> np.ndarray:
    """1 for a trade above the bucket's mean price.

    The indicator of ``price_deviation > 0``.
    """
    return price_deviation(trades) > 0


@trade_feature(stats=["sum"])
def below_mean(trades: Rows) -> np.ndarray:
    """1 for a trade below the bucket's mean price.

    The indicator of ``price_deviation < 0``.
    """
    return price_deviation(trades) < 0


@trade_feature(stats=["sum"])
def uptick(trades: Rows) -> np.ndarray:
    """1 for a trade above the previous price.

    The indicator of ``price_change > 0``.
    """
    return price_change(trades) > 0


@trade_feature(stats=["sum"])
def downtick(trades: Rows) -> np.ndarray:
    """1 for a trade below the previous price.

    The indicator of ``price_change < 0``.
    """
    return price_change(trades) < 0


@trade_feature()
def squared_price(trades: Rows) -> np.ndarray:
    """The price, squared.

    ``price**2``, in squared price units.
    """
    return trades.price**2


@trade_feature(stats=["sum"])
def squared_size(trades: Rows) -> np.ndarray:
    """The size, squared: large when the volume is concentrated in few trades.

    ``size**2``, in squared shares.
    """
    return trades.size**2


@trade_feature(stats=["median"])
def price_distance(trades: Rows) -> np.ndarray:
    """Absolute deviation from the bucket's mean price.

    ``abs(price - mean(price))``, in price units.
    """
    return abs(price_deviation(trades))


@trade_feature(stats=["median"])
def size_distance(trades: Rows) -> np.ndarray:
    """Absolute deviation from the bucket's mean size.

    ``abs(size - mean(size))``, in shares.
    """
    return abs(trades.size - trades.per_bucket("mean", trades.size))


@trade_feature(stats=["sum", "max"])
def move(trades: Rows) -> np.ndarray:
    """Absolute return.

    ``abs(price_return)``, dimensionless.
    """
    return abs(price_return(trades))


@trade_feature(stats=["sum"])
def root_move(trades: Rows) -> np.ndarray:
    """Square root of the absolute return, which is robust to jumps.

    ``sqrt(abs(price_return))``, dimensionless.
    """
    return np.sqrt(move(trades))


@trade_feature(stats=["sum"])
def bipower(trades: Rows) -> np.ndarray:
    """Product of consecutive absolute returns: a measure of variance that is robust to jumps.

    ``move * previous(move)``, dimensionless. Its sum is the bipower variation without the factor ``pi / 2``.
    """
    return move(trades) * trades.previous(move(trades))


@trade_feature(stats=["rv"])
def two_step_return(trades: Rows) -> np.ndarray:
    """Return over two trades, in which the bid-ask bounce cancels.

    ``price_return + previous(price_return)``, dimensionless.
    """
    return price_return(trades) + trades.previous(price_return(trades))


@trade_feature()
def moved(trades: Rows) -> np.ndarray:
    """1 for a trade at a new price; missing for the first.

    The indicator of ``abs(price_return) > 2e-6``.
    """
    # A comparison with NaN is false, so the second term restores the missing values.
    return (move(trades) > MIN_PRICE_RETURN) + 0 * move(trades)


@trade_feature()
def move_per_order(trades: Rows) -> np.ndarray:
    """Absolute return over the square root of the orders filled.

    ``abs(price_return) / sqrt(order_count)``, per square root of an order.
    """
    return move(trades) / np.sqrt(trades.order_count)


@trade_feature(stats=["sum"])
def root_size(trades: Rows) -> np.ndarray:
    """Square root of the size, which is robust to block trades.

    ``sqrt(size)``, in square roots of shares.
    """
    return np.sqrt(trades.size)


@trade_feature()
def round_lot(trades: Rows) -> np.ndarray:
    """1 for a size that is a multiple of 100.

    The indicator of ``size % 100 == 0``.
    """
    # The interpreter has no modulo operation.
    return np.rint(trades.size / ROUND_LOT_SHARES) * ROUND_LOT_SHARES == trades.size


@trade_feature(stats=["rv"])
def wait(trades: Rows) -> np.ndarray:
    """Time since the previous trade, as a fraction of the bucket. Its RV grows when trades cluster.

    ``diff(seconds_in_bucket) / window``, dimensionless.
    """
    return trades.diff(trades.seconds_in_bucket) / trades.window


@trade_feature(stats=["rv"])
def recent_return(trades: Rows) -> np.ndarray:
    """Return, weighted towards the bucket's end.

    ``price_return * exp(-age)``, dimensionless.
    """
    return price_return(trades) * trades.recency(1)


@trade_feature(stats=["sum"])
def recent(trades: Rows) -> np.ndarray:
    """A count of trades, weighted towards the bucket's end.

    ``exp(-2 * age)``, dimensionless.
    """
    return trades.recency(2)


@trade_feature(stats=["sum"])
def recent_move(trades: Rows) -> np.ndarray:
    """Absolute return, weighted towards the bucket's end.

    ``abs(price_return) * exp(-2 * age)``, dimensionless.
    """
    return move(trades) * recent(trades)


@trade_feature(stats=["sum"])
def late_move(trades: Rows) -> np.ndarray:
    """Absolute return, weighted steeply towards the bucket's end.

    ``abs(price_return) * exp(-5 * age)``, dimensionless.
    """
    return move(trades) * trades.recency(5)


@trade_feature(stats=["sum"])
def late_size(trades: Rows) -> np.ndarray:
    """Square root of the size, weighted steeply towards the bucket's end.

    ``sqrt(size) * exp(-5 * age)``, in square roots of shares.
    """
    return root_size(trades) * trades.recency(5)


@trade_feature(stats=["rv"], share=[1, 0.5, 0.2])
def bar_range(bars: Rows) -> np.ndarray:
    """For bars only: the log of high over low, scaled so that its RV is Parkinson's estimate of volatility.

    ``log(high / low) / sqrt(4 * log(2))``, dimensionless.
    """
    return np.log(bars.high / bars.low) / np.sqrt(4 * np.log(2))
