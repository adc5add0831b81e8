"""Lags and the timeline that they read: spans count trading time, and include only data up to the forecast origin."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kit
from kit.data.timeline import SECONDS_PER_DAY, Timeline
from kit.forecasting.training_data import TrainingData
from kit.models.benchmarks import compute_benchmark_terms
from kit.steps.seasonality import HALF_LIFE_DAYS, compute_seasonality
from tests.slow_ticks import compute_wap

LAGS_RECIPE = kit.recipe("forecast").replace(steps=[kit.steps.Relative(), kit.steps.Lags()])
BUCKET_SECONDS = 600
NOON_SECONDS = SECONDS_PER_DAY // 2


def make_origin_table(*origin_seconds):
    """Build one stock's buckets, whose windows end at these seconds since 1970."""
    index = pd.MultiIndex.from_product([[0], range(len(origin_seconds))], names=["stock_id", "time_id"])
    start_times = pd.to_datetime(np.array(origin_seconds) - BUCKET_SECONDS, unit="s")
    return pd.DataFrame({"start": start_times, "past_rv": 1.0}, index)


def make_timeline(until, variance, seconds=60.0):
    rows = pd.DataFrame({"stock_id": 0, "until": until, "seconds": seconds, "variance": variance, "ticks": 1.0})
    return Timeline(rows)


def compute_lag_columns(directory):
    """Compute the columns of `Lags`, indexed by stock_id and start."""
    table = TrainingData.build(LAGS_RECIPE, directory).inputs.state.table
    return table.filter(regex="^(lag|season|path)_").rename(kit.DataFolder(directory).starts, level="time_id")


@settings(max_examples=30)
@given(seed=st.integers(0, 1000), origin=st.integers(0, 40_000), span=st.integers(1, 5000))
def test_timeline_sums_match_reference_loop(seed, origin, span):
    rng = np.random.default_rng(seed)
    timeline = make_timeline(np.cumsum(rng.choice([60, 60, 3000], 40)), rng.random(40), rng.integers(1, 90, 40))
    expected_seconds = 0
    expected_variance = 0
    for row in timeline.rows[::-1].itertuples():
        if row.until <= origin and expected_seconds < span:
            expected_seconds += row.seconds
            expected_variance += row.variance

    sums = timeline.recent(make_origin_table(origin), {"span": span}, ["variance"])

    assert sums["seconds"].span.item() == pytest.approx(expected_seconds)
    assert sums["variance"].span.item() == pytest.approx(expected_variance)


def test_timeline_short_span_crosses_weekend_but_not_month():
    table = make_origin_table(3 * SECONDS_PER_DAY, 30 * SECONDS_PER_DAY)

    sums = make_timeline([60], [1.0]).recent(table, {"hour": 3600, "days": 5 * SECONDS_PER_DAY}, [])

    assert sums["seconds"].to_numpy().tolist() == [[60, 60], [0, 60]]


def test_seasonality_averages_same_time_of_earlier_days():
    until = np.arange(60, 4 * SECONDS_PER_DAY, 60)
    seconds_after_noon = until % SECONDS_PER_DAY - NOON_SECONDS
    timeline = make_timeline(until, np.where((seconds_after_noon > 0) & (seconds_after_noon <= 600), 9.0, 1))
    table = make_origin_table(NOON_SECONDS, 2 * SECONDS_PER_DAY + NOON_SECONDS, 2 * SECONDS_PER_DAY + 3600)

    columns = compute_seasonality(table, timeline, ["next_to_now"])

    weight = 1 + 0.5 ** (1 / HALF_LIFE_DAYS)  # of the two earlier days
    np.testing.assert_allclose(columns.next_to_now_all_typical, [0, np.log(3) * weight / (weight + 1), 0], atol=1e-6)
    assert columns.next_to_now_all_mean.iloc[1] == pytest.approx(np.log((9 * weight + 1) / (weight + 1)) / 2)
    # The third day of 1970 was a Saturday, so no earlier day is of its kind.
    assert not columns.filter(regex="_like_|_weekday_").to_numpy().any()


def test_ewma_term_halves_weight_per_half_life():
    terms = compute_benchmark_terms(make_origin_table(1200), make_timeline([600, 1200], [3.0, 12.0], 600.0))

    assert np.exp(2 * terms.ewma1.item()) == pytest.approx((12 + 3 / 2) / (1 + 1 / 2))


def test_timeline_compression_preserves_terms_of_later_buckets():
    until = np.arange(60, 40 * SECONDS_PER_DAY, 60)
    timeline = make_timeline(until, np.random.default_rng(0).lognormal(size=len(until)))
    table = make_origin_table(40 * SECONDS_PER_DAY, 40 * SECONDS_PER_DAY + 4321)

    compressed = timeline.compress()

    assert len(compressed.rows) < 0.61 * len(until)
    expected_terms = compute_benchmark_terms(table, timeline)
    pd.testing.assert_frame_equal(compute_benchmark_terms(table, compressed), expected_terms, rtol=1e-5)


def test_imported_timeline_contains_every_return_of_a_day(feed, imported_feed):
    all_quotes, _ = feed
    end_time = pd.Timestamp("2024-01-03")
    quotes = all_quotes[(all_quotes.symbol == "SIM1") & (all_quotes.timestamp < end_time)]
    returns = np.log(compute_wap(quotes)).diff()

    rows = imported_feed.read_timeline("train").query(f"stock_id == 1 and until < {end_time.timestamp()}")

    assert rows.ticks.sum() == len(quotes)
    assert rows.seconds.sum() == pytest.approx(23_400, abs=30)
    assert rows.variance.sum() == pytest.approx((returns**2).sum(), rel=1e-4)
    assert rows.change.sum() == pytest.approx(returns.sum(), rel=1e-4)


def test_imported_timeline_ignores_kept_columns(feed, imported_feed, tmp_path):
    quotes, trades = feed

    kit.import_ticks(
        quotes.assign(mid=1.0, spread=2.0), trades, out=tmp_path, keep=["mid", "spread"], test_from="2024-01-10"
    )

    pd.testing.assert_frame_equal(kit.DataFolder(tmp_path).read_timeline("train"), imported_feed.read_timeline("train"))


def test_lags_are_independent_of_stride_and_later_ticks(feed, tmp_path):
    expected = compute_lag_columns(kit.import_ticks(*feed, out=tmp_path / "default").out)
    truncated_feed = [ticks[ticks.timestamp < "2024-01-09 12:00"] for ticks in feed]

    for name, ticks, stride in [("sparse", feed, 3000), ("dense", feed, 120), ("truncated", truncated_feed, None)]:
        columns = compute_lag_columns(kit.import_ticks(*ticks, out=tmp_path / name, stride=stride).out)

        common_keys = columns.index.intersection(expected.index)
        assert len(common_keys) > 150, name
        assert len(columns.columns) > 80, name
        pd.testing.assert_frame_equal(columns.loc[common_keys], expected.loc[common_keys], check_exact=True, obj=name)


def test_lags_follow_start_order_without_timeline_file(timed_market):
    table = TrainingData.build(LAGS_RECIPE, timed_market).inputs.state.table.loc[0].sort_values("start")

    two_bucket_rv = np.sqrt((table.past_rv.astype(float) ** 2).rolling(2, 1).mean())
    np.testing.assert_allclose(np.exp(table.lag_rv_2x + table.lag_level), two_bucket_rv, rtol=1e-4)
