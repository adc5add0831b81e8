"""The networks' inputs: batches of cross-sections, and the CNN's binned series. These need no PyTorch."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kit
from kit.data.keys import KEY_COLUMNS
from kit.features.bins import compute_binned_series
from kit.models.networks.batches import PADDING, group_by_time_id, shuffle_into_batches, split_cross_sections

KEY_SETS = st.sets(st.tuples(st.integers(0, 30), st.integers(0, 30)), min_size=1)
SERIES_COUNT = 12
SPREAD_SERIES_INDEX = 5
TRADE_RETURN_SERIES_INDEX = 9


def assert_partitions_by_time_id(batches, index):
    groups = [rows[rows != PADDING] for batch in batches for rows in batch]
    assert sorted(np.concatenate(groups)) == list(range(len(index)))
    assert all(len(index[rows].unique("time_id")) == 1 for rows in groups)


@given(KEY_SETS, st.integers(1, 8))
@settings(max_examples=30)
def test_batches_contain_each_row_once_and_separate_time_ids(keys, group_size):
    index = pd.MultiIndex.from_tuples(list(keys), names=KEY_COLUMNS)
    rng = np.random.default_rng(0)

    batches = shuffle_into_batches(group_by_time_id(index), rng)
    split_batches = [split_cross_sections(batch, group_size, rng) for batch in batches]

    assert sum(map(len, batches)) == len(index.unique("time_id"))
    assert_partitions_by_time_id(batches, index)
    assert_partitions_by_time_id(split_batches, index)


def compute_reference_series(book, trades, bin_count):
    """Compute the binned relative spread and the binned trade return with pandas."""
    edges = 600 - np.round(np.linspace(600, 0, bin_count + 1))
    spread = (book.ask_price1 - book.bid_price1) / (book.ask_price1 + book.bid_price1)
    mean_spreads = spread.groupby(pd.cut(book.index, edges, right=False), observed=False).mean()
    log_returns = np.log(trades.price).diff()
    net_returns = log_returns.groupby(pd.cut(trades.index, edges, right=False), observed=False).sum()
    scaled_returns = np.sign(net_returns) * np.sqrt(bin_count * abs(net_returns) / abs(net_returns).sum())
    return np.log(mean_spreads / spread.mean()).fillna(0), scaled_returns


@pytest.mark.parametrize("bin_count", [7, 30])
def test_binned_series_match_pandas_and_are_zero_for_absent_buckets(market, bin_count):
    data = kit.DataFolder(market)
    absent_keys = [(0, -1), (99, 0)]
    keys = pd.MultiIndex.from_tuples([data.target.index[70], *absent_keys, data.target.index[3]], names=KEY_COLUMNS)

    series = compute_binned_series(data.seconds("train"), ["book", "trade"], keys, bin_count)

    assert series.shape == (len(keys), SERIES_COUNT, bin_count)
    assert not series[1:3].any()
    for row in (0, 3):
        book = data.bucket("book", *keys[row]).astype(float)
        trades = data.bucket("trade", *keys[row]).astype(float)
        actual = series[row, [SPREAD_SERIES_INDEX, TRADE_RETURN_SERIES_INDEX]]
        np.testing.assert_allclose(actual, compute_reference_series(book, trades, bin_count), rtol=2e-3, atol=1e-3)
