"""A corrupted feed gives the targets of the clean one, loses the affected buckets, or raises an error."""

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kit
from kit.data.ticks import spikes
from tests.data.ticks.helpers import (
    BEST_PRICE_COLUMNS,
    PRICE_CORRUPTIONS,
    concatenate_as_days,
    corrupt_prices,
    read_targets,
    shift_timestamps,
)
from tests.slow_ticks import assert_targets_match, compute_wap

OUTAGE_REASON = "a halt, an early close or a hole in the feed"


def is_between(ticks, first_time, last_time):
    return ticks.timestamp.between(f"2024-01-16 {first_time}", f"2024-01-16 {last_time}")


def add_second_venue(ticks):
    """Add half as many quotes from a venue whose prices are 10 cents higher."""
    second_venue = shift_timestamps(ticks[::2], seconds=1).assign(EX="P")
    second_venue[BEST_PRICE_COLUMNS] += 0.1
    return pd.concat([ticks.assign(EX="N"), second_venue], ignore_index=True)


@pytest.mark.parametrize("corruption", PRICE_CORRUPTIONS)
def test_import_drops_and_counts_corrupted_ticks(ticks, run_import, corruption):
    rows = [100, 300, 301, 700, 1100]

    summary = run_import(corrupt_prices(ticks, rows, corruption))

    targets = read_targets(summary)
    assert_targets_match(targets, ticks.timestamp.drop(rows), compute_wap(ticks).drop(rows))
    assert len(targets) == 3
    assert sum(summary.cleaned.values()) == len(rows)


def test_spike_filter_drops_first_tick_and_long_spike(ticks, run_import):
    rows = [0, *range(300, 312)]

    summary = run_import(corrupt_prices(ticks, rows, "hundredfold"))

    assert_targets_match(read_targets(summary), ticks.timestamp.drop(rows), compute_wap(ticks).drop(rows))
    assert kit.DataFolder(summary.out).bucket("book", 0, 0).index[0] == 3


@pytest.mark.parametrize("jump_row", [300, 399])
def test_spike_filter_keeps_persistent_jump(ticks, run_import, jump_row):
    quotes = corrupt_prices(ticks, ticks.index[jump_row:], "spike")

    summary = run_import(quotes)

    targets = read_targets(summary)
    assert_targets_match(targets, quotes.timestamp, compute_wap(quotes))
    assert targets.iloc[0] > 0.06
    assert not summary.cleaned


def test_spike_filter_is_independent_of_batch_size(ticks, run_import, monkeypatch):
    with_spikes = corrupt_prices(ticks, [249, 250, 499], "spike")
    quotes = corrupt_prices(with_spikes, ticks.index[748:], "spike")
    expected = read_targets(run_import(quotes))

    monkeypatch.setattr(spikes, "BATCH_ROW_COUNT", 250)

    pd.testing.assert_series_equal(read_targets(run_import(quotes)), expected)


@settings(max_examples=15)
@given(
    corruptions=st.lists(
        st.tuples(st.integers(560, 610), st.integers(1, 40), st.sampled_from(list(PRICE_CORRUPTIONS))), max_size=3
    )
)
def test_input_window_is_independent_of_later_ticks(ticks, run_import, corruptions):
    """The window ends at row 600. Corruptions surround that row, and a second venue dominates after it."""
    # Without this symbol, dropping the last ticks would end the data before the window does, which drops the bucket.
    other_symbol = ticks[::10].assign(symbol="B", venue="N")
    for first_row, row_count, corruption in corruptions:
        if ticks.ask_price1.max() < 1e9:  # multiplying the "overflow" price would overflow
            ticks = corrupt_prices(ticks, range(first_row, first_row + row_count), corruption)
    second_venue = shift_timestamps(ticks, seconds=1).assign(venue="P", ask_size1=5)
    quotes = pd.concat([other_symbol, ticks.assign(venue="N"), second_venue[::2]] + [second_venue[620:]] * 9)

    def import_window(quotes):
        summary = run_import(quotes, test_from="2024-01-16", sessions=["09:30-10:30"])
        return kit.DataFolder(summary.out).bucket("book", 0, 1, "test")

    truncated_quotes = quotes[is_between(quotes, "09:30", "09:59:59.9")]
    pd.testing.assert_frame_equal(import_window(quotes), import_window(truncated_quotes))


def test_import_keeps_only_primary_venue(ticks, run_import):
    summary = run_import(add_second_venue(ticks))

    assert_targets_match(read_targets(summary), ticks.timestamp, compute_wap(ticks))
    assert summary.cleaned == {"quotes of a symbol's lesser venues, dropped": 600}


def test_import_drops_buckets_of_rare_noisy_hour(ticks, run_import):
    days = [ticks] * 60
    days[5] = add_second_venue(ticks).drop(columns="EX")

    summary = run_import(concatenate_as_days(days))

    assert summary.dropped == {"an hour of extreme noise": 3}
    assert len(read_targets(summary)) == 177


def test_import_rejects_mixed_venues_until_column_is_mapped(ticks, run_import):
    quotes = add_second_venue(ticks).rename(columns={"EX": "origin"})

    with pytest.raises(kit.InputError, match="AAA is .* times as volatile by the second.*--column venue=COLUMN"):
        run_import(quotes)
    summary = run_import(quotes, columns={"venue": "origin"})

    assert_targets_match(read_targets(summary), ticks.timestamp, compute_wap(ticks))


@pytest.mark.parametrize("sessions", [None, ["09:30-10:30"]], ids=["inferred", "specified"])
@pytest.mark.parametrize(
    "gap", [("10:00:20", "10:10"), ("10:03", "10:07"), ("10:07", "10:30")], ids=["halt", "outage", "early_close"]
)
def test_import_drops_bucket_with_long_gap(ticks, run_import, sessions, gap):
    quotes = pd.concat([ticks[~is_between(ticks, *gap)], ticks.assign(symbol="B")])

    summary = run_import(quotes, sessions=sessions)

    targets = read_targets(summary)
    assert pd.Timestamp("2024-01-16 09:50") not in targets["AAA"].index
    assert summary.dropped == {OUTAGE_REASON: 1}
    assert_targets_match(targets[["AAA"]], ticks.timestamp, compute_wap(ticks))


def test_import_treats_sparse_feed_as_one_session_without_outages(ticks, run_import):
    days = [ticks.sample(30, random_state=seed) for seed in range(8)]

    summary = run_import(concatenate_as_days(days))

    assert len(summary.sessions) == 1
    assert summary.dropped.get(OUTAGE_REASON, 0) <= 1
    assert len(read_targets(summary)) >= 14


def test_import_drops_repeated_hour_of_naive_timestamps(ticks, run_import):
    elapsed = ticks.timestamp - ticks.timestamp[0].floor("s")
    hours = [ticks.assign(timestamp=pd.Timestamp(2024, 11, 3, hour) + elapsed) for hour in (0, 1, 1, 2)]

    summary = run_import(pd.concat(hours), timezone="America/New_York")

    assert set(read_targets(summary).index.get_level_values(1).hour) == {0, 2}
    assert summary.cleaned == {"quotes in the hour that clocks repeat, dropped": 2400}


def test_import_does_not_take_outlier_date_for_end_of_data(ticks, run_import):
    outlier = ticks[:1].assign(timestamp=pd.Timestamp("2204-01-02 10:00"))

    summary = run_import(pd.concat([ticks[:1020], outlier]), sessions=["09:30-10:30"])

    assert len(read_targets(summary)) == 2  # the third bucket is incomplete
    assert summary.cleaned == {"quotes with an outlying date, dropped": 1}


def test_import_deduplicates_trades_between_files_only(ticks, run_import, tmp_path):
    trades = pd.concat([ticks, ticks[::10]]).sort_index().rename(columns={"ask_price1": "price"})
    trades.loc[:150].to_csv(tmp_path / "a.csv")
    trades.loc[50:].to_csv(tmp_path / "b.csv")

    summary = run_import(trades=tmp_path)

    first_window = kit.DataFolder(summary.out).bucket("trade", 0, 0)
    assert first_window["size"].sum() == trades.loc[:199, "size"].sum()


def test_session_inference_ignores_pre_market_quotes(ticks, run_import):
    days = []
    for minutes_early in (37, 52, 11):
        pre_market = shift_timestamps(ticks[: minutes_early * 20 : 40], minutes=-minutes_early)
        days.append(pd.concat([pre_market, ticks]))

    summary = run_import(concatenate_as_days(days))

    assert summary.sessions == ("09:30-10:30",)
    assert len(read_targets(summary)) == 9
