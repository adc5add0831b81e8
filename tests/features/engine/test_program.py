"""Compiled programs on small, explicit buckets."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kit
from kit.data.stock_rows import StockRows
from kit.features import trade
from kit.features.engine import program
from kit.features.engine.program import Program
from kit.features.rows import STATISTIC_NAMES
from tests import reference

BUCKET_SECONDS = 50
EXACT_FLOATS = st.integers(-999, 999).map(lambda numerator: numerator / 8)
BUCKETS = st.dictionaries(st.integers(0, BUCKET_SECONDS - 1), EXACT_FLOATS, min_size=1)


def make_trades(buckets):
    """Build one stock's trades from a {second: value} dict per bucket. The value is both the price and the size."""
    rows = [
        (time_id, second, value) for time_id, bucket in enumerate(buckets) for second, value in sorted(bucket.items())
    ]
    time_ids, seconds, values = map(np.array, zip(*rows, strict=True))
    columns = {"time_id": time_ids, "seconds_in_bucket": seconds, "price": values, "size": values}
    return StockRows(columns, np.cumsum([0, *map(len, buckets)]), Counter())


@settings(max_examples=60)
@given(
    buckets=st.lists(BUCKETS, min_size=1, max_size=5),
    window_lengths=st.sets(st.integers(1, BUCKET_SECONDS), min_size=1, max_size=3),
    batch_row_count=st.integers(1, 40),
)
def test_statistics_match_reference_for_any_window_and_batch_size(buckets, window_lengths, batch_row_count):
    stats = list(reference.STATISTICS)
    feature = kit.trade_feature(stats=stats, last=list(window_lengths), name="value")(lambda trades: trades.price)
    bucket_series = [pd.Series(bucket).sort_index() for bucket in buckets]
    expected = [
        [reference.compute_statistic(series, series.index, stat, seconds, BUCKET_SECONDS) for series in bucket_series]
        for stat in stats
        for seconds in sorted(window_lengths, reverse=True)
    ]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(program, "BATCH_ROW_COUNT", batch_row_count)
        patch.setattr(program, "REGISTER_ROW_COUNT", batch_row_count // 2)
        values = Program([feature], BUCKET_SECONDS).run(make_trades(buckets))

    np.testing.assert_allclose(values, expected, rtol=1e-9, atol=1e-9)


def test_reference_covers_every_statistic_except_tick():
    assert set(reference.STATISTICS) == set(STATISTIC_NAMES) - {"tick"}


def test_log_return_crosses_window_boundary_but_not_bucket_boundary():
    @kit.trade_feature(stats=["rv"], last=[10, 5])
    def log_return(trades):
        return trades.log_return(trades.price)

    values = Program([log_return], 10).run(make_trades([{0: 1.0, 7: np.e}, {1: 50.0}]))

    np.testing.assert_allclose(values, [[1, 0], [1, np.nan]])


def test_division_by_zero_yields_missing_value():
    feature = kit.trade_feature(stats=["sum", "max", "rv"], name="inverse")(lambda trades: 1 / trades.size)

    values = Program([feature], 10).run(make_trades([{0: 0.0, 1: 2.0}, {0: 0.0, 1: 0.0}]))

    np.testing.assert_array_equal(values, [[0.5, np.nan]] * 3)


def test_squared_int32_size_does_not_overflow():
    values = Program([trade.squared_size], 600).run(make_trades([{0: np.int32(725_709)}]))

    assert values.item() == 725_709**2
