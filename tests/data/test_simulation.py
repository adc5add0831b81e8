"""The simulator of data directories."""

import numpy as np
import pandas as pd
import pytest

import kit
from kit._runtime.hashing import hash_file_contents
from kit.features.table import build_overview


def test_simulate_matches_competition_statistics(tmp_path):
    data = kit.DataFolder(kit.simulate(tmp_path / "market", stocks=14, buckets=600))

    overview, _ = build_overview(data)

    target = data.target
    assert target.quantile([0.25, 0.5, 0.75]).tolist() == pytest.approx([0.0020, 0.0030, 0.0047], rel=0.3)
    assert overview.past_rv.corr(target) == pytest.approx(0.87, abs=0.06)
    assert kit.rmspe(target, overview.past_rv) == pytest.approx(0.341, abs=0.04)
    assert overview.trade_seconds_count.mean() == pytest.approx(89, rel=0.3)
    assert target.unstack("stock_id").corr().to_numpy().mean() == pytest.approx(0.8, abs=0.12)


def test_simulate_writes_two_splits_without_times(market):
    data = kit.DataFolder(market)

    assert [len(data.keys(split).unique("time_id")) for split in data.splits] == [60, 20]
    assert data.simulated
    assert data.starts is None


def test_simulate_puts_prices_on_tick_grid(market):
    rows = pd.read_parquet(market / "book_train.parquet" / "stock_id=0")
    first_bucket = rows[rows.time_id == rows.time_id[0]]

    price_steps = np.diff(np.unique(first_bucket.filter(like="price")).astype(float))

    steps_in_ticks = price_steps / price_steps.min()
    np.testing.assert_allclose(steps_in_ticks, steps_in_ticks.round(), atol=0.02)


def test_simulate_output_depends_only_on_seed(tmp_path):
    def hash_simulation(name, seed):
        directory = kit.simulate(tmp_path / name, stocks=2, buckets=6, seed=seed)
        return hash_file_contents(kit.DataFolder(directory).list_files())

    first_hash = hash_simulation("first", seed=0)

    assert hash_simulation("repeat", seed=0) == first_hash
    assert hash_simulation("other", seed=1) != first_hash


def test_simulate_does_not_overwrite_existing_files(tmp_path):
    (tmp_path / "train.csv").write_text("existing")

    with pytest.raises(kit.InputError, match="already exists"):
        kit.simulate(tmp_path)

    assert (tmp_path / "train.csv").read_text() == "existing"
