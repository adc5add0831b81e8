"""A slow reference implementation of the importer's targets."""

import numpy as np
import pandas as pd


def compute_wap(quotes):
    weighted_sum = quotes.bid_price1 * quotes.ask_size1 + quotes.ask_price1 * quotes.bid_size1
    return weighted_sum / (quotes.bid_size1 + quotes.ask_size1)


def compute_mid_price(quotes):
    return (quotes.bid_price1 + quotes.ask_price1) / 2


def compute_reference_targets(times, prices, starts, window=600, horizon=600, sizes=None):
    """Compute the target of each bucket start from each second's last price or, with `sizes`, its weighted mean."""
    ticks = pd.DataFrame({"time": np.asarray(times), "price": np.asarray(prices, float)})
    ticks["size"] = 1.0 if sizes is None else np.asarray(sizes, float)
    ticks["notional"] = ticks.price * ticks["size"]
    ticks = ticks.sort_values("time", kind="stable")
    by_second = ticks.groupby(ticks.time.dt.floor("s"))
    second_prices = by_second.price.last() if sizes is None else by_second.notional.sum() / by_second["size"].sum()
    log_prices = np.log(second_prices)

    first_offset = pd.Timedelta(seconds=window)
    last_offset = pd.Timedelta(seconds=window + horizon - 1)
    returns_by_bucket = [log_prices[start + first_offset : start + last_offset].diff() for start in starts]
    return np.array([np.sqrt((returns**2).sum()) for returns in returns_by_bucket])


def assert_targets_match(targets, times, prices, **options):
    """Assert that `targets`, indexed by symbol and bucket start, equal the reference."""
    expected = compute_reference_targets(times, prices, targets.index.get_level_values(1), **options)
    np.testing.assert_allclose(targets, expected, rtol=1e-6)
