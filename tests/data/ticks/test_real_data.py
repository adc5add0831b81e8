"""Imports of the vendors' real sample files, and of long real feeds."""

import shlex

import numpy as np
import pandas as pd
import pytest

import kit
from kit.cli import main
from kit.runs.workspace import DEFAULT_WORKSPACE
from tests.data.ticks.helpers import PRICE_CORRUPTIONS, corrupt_prices, read_targets
from tests.slow_ticks import assert_targets_match, compute_mid_price, compute_reference_targets, compute_wap

pytestmark = pytest.mark.usefixtures("all_cores")


@pytest.fixture
def vendor_directory(real_data):
    return real_data / "vendors"


def read_test_volume(summary):
    return pd.read_parquet(summary.out / "trade_test.parquet")["size"].sum()


def compute_changed_fraction(targets, ticks, prices, **windows):
    """Compute the fraction of `targets` that differ by over 1% from the reference, which does no cleaning."""
    uncleaned_targets = [
        compute_reference_targets(ticks.timestamp[rows], prices[rows], targets[symbol].index, **windows)
        for symbol, rows in ticks.groupby("symbol").groups.items()
    ]
    return np.mean(abs(targets / np.concatenate(uncleaned_targets) - 1) > 0.01)


def test_documented_commands_import_every_sample(vendor_directory, tmp_path, monkeypatch):
    page = (DEFAULT_WORKSPACE / "docs" / "vendors.md").read_text(encoding="utf-8")
    commands = [line for line in page.replace("\\\n", "").splitlines() if line.startswith("kit import ")]
    (tmp_path / "lean.toml").write_text(page.split("```toml\n")[1].split("```")[0])
    for directory in vendor_directory.iterdir():
        (tmp_path / directory.name).symlink_to(directory)
    monkeypatch.chdir(tmp_path)

    imported_names = set()
    for command in commands:
        arguments = shlex.split(command)[1:]
        assert main(arguments) == 0, command
        for argument in arguments:
            paths = [vendor_directory / argument, *vendor_directory.glob(f"{argument}/*")]
            imported_names |= {path.name for path in paths if path.is_file()}

    assert imported_names == {path.name for path in vendor_directory.glob("*/*")}


def test_lobster_gives_known_target_and_volume(vendor_directory, run_import):
    training = run_import(vendor_directory / "lobster", layout="lobster")
    all_test = run_import(vendor_directory / "lobster", layout="lobster", stride=600, test_from="2012-01-01")

    assert read_targets(training)["AMZN", "2012-06-21 09:30"] == pytest.approx(0.005048135, rel=1e-6)
    assert read_test_volume(all_test) == 810_755


@pytest.mark.parametrize("name", ["futures.mbp-1.csv", "futures-raw.mbp-1.csv", "futures.mbp-1.dbn.zst"])
def test_databento_matches_reference(vendor_directory, run_import, name):
    path = vendor_directory / "databento" / name
    quotes = pd.read_csv(vendor_directory / "databento" / "futures.mbp-1.csv")
    quotes.columns = quotes.columns.str.replace("_px_00", "_price1").str.replace("_sz_00", "_size1")
    times = pd.to_datetime(quotes.ts_recv).dt.tz_localize(None)

    as_quotes = run_import(path, window=10, horizon=10)
    as_trades = run_import(trades=path, window=60, horizon=60, stride=60, test_from="2024-01-01")

    assert_targets_match(read_targets(as_quotes), times, compute_wap(quotes), window=10, horizon=10)
    assert read_test_volume(as_trades) == 253


def test_bybit_matches_reference(vendor_directory, run_import):
    path = vendor_directory / "bybit" / "BTCUSD2019-10-01.csv.gz"
    trades = pd.read_csv(path)

    targets = read_targets(run_import(path))

    assert_targets_match(targets, pd.to_datetime(trades.timestamp, unit="s"), trades.price, sizes=trades["size"])


def test_histdata_matches_reference(vendor_directory, run_import):
    path = vendor_directory / "histdata" / "EURUSD.csv"
    quotes = pd.read_csv(path, names=["time", "bid_price1", "ask_price1", "volume"])

    targets = read_targets(run_import(path, layout="histdata"))

    assert_targets_match(targets, pd.to_datetime(quotes.time, format="%Y%m%d %H%M%S%f"), compute_mid_price(quotes))


def test_dukascopy_matches_reference(vendor_directory, run_import):
    [path] = (vendor_directory / "dukascopy").iterdir()
    quotes = pd.read_csv(path, names=["time", "bid_price1", "ask_price1", "bid_size1", "ask_size1"])

    targets = read_targets(run_import(path, layout="dukascopy"))

    assert_targets_match(targets, pd.to_datetime(quotes.time), compute_wap(quotes))


def test_binance_matches_reference(vendor_directory, run_import):
    path = vendor_directory / "binance" / "ADABTC-1m-2021-11-27.csv"
    bars = pd.read_csv(path, header=None, usecols=[0, 4], names=["open_time", "close"])
    windows = {"window": 120, "horizon": 180}

    targets = read_targets(run_import(path, layout="binance", **windows))

    assert_targets_match(targets, pd.to_datetime(bars.open_time, unit="ms"), bars.close, **windows)


def test_raw_taq_agrees_with_cleaned_file(vendor_directory, run_import):
    columns = {
        "timestamp": "DT",
        "bid_price1": "BID",
        "ask_price1": "OFR",
        "bid_size1": "BIDSIZ",
        "ask_size1": "OFRSIZ",
    }
    expected = read_targets(run_import(vendor_directory / "taq" / "cleaned-quotes.csv.gz"))

    for options in ({}, {"columns": columns, "timezone": "America/New_York"}):
        ratios = read_targets(run_import(vendor_directory / "taq" / "quotes.csv.gz", **options)) / expected

        assert ratios.count() == 19
        assert ratios.median() == pytest.approx(1.02, abs=0.01)


@pytest.mark.parametrize("sessions", [None, ["09:40-11:20", "13:10-14:50"]], ids=["inferred", "specified"])
def test_ashare_ticks_give_known_targets(real_data, run_import, sessions):
    tick_directory = real_data / "ashare-ticks"
    if not tick_directory.is_dir():
        pytest.skip("the directory KIT_DATA has no ashare-ticks")
    known = kit.DataFolder(real_data / "ashare")
    expected = known.target.rename(lambda stock_id: f"S{stock_id}", level=0).rename(known.starts, level=1)

    summary = run_import(tick_directory / "quotes.csv.gz", tick_directory / "trades.csv.gz", sessions=sessions)

    targets = read_targets(summary)
    is_imported_symbol = expected.index.get_level_values(0).isin(summary.symbols)
    is_imported_period = expected.index.get_level_values(1) <= targets.index.get_level_values(1).max()
    assert len(targets) == 245
    pd.testing.assert_series_equal(
        targets, expected[is_imported_symbol & is_imported_period].sort_index(), rtol=1e-6, atol=0
    )


def test_cleaning_changes_few_targets_of_real_bars(real_data, run_import):
    path = real_data / "crypto-bars" / "bars.parquet"
    bars = pd.read_parquet(path, columns=["timestamp", "symbol", "close"])
    windows = {"window": 3600, "horizon": 3600}

    targets = read_targets(run_import(path, **windows))

    assert len(targets) > 17_500
    assert compute_changed_fraction(targets, bars, bars.close, **windows) < 0.01


def test_cleaning_keeps_real_quotes_and_removes_injected_errors(real_data, run_import):
    quotes = pd.read_parquet(real_data / "fx-ticks" / "quotes.parquet")
    # Only the last quote of a second can affect a target.
    last_rows = quotes.groupby(["symbol", quotes.timestamp.dt.floor("s")]).tail(1).index
    rows_by_corruption = np.random.default_rng(0).choice(last_rows, (len(PRICE_CORRUPTIONS), 12))
    corrupted_quotes = quotes
    for corruption, rows in zip(PRICE_CORRUPTIONS, rows_by_corruption, strict=True):
        corrupted_quotes = corrupt_prices(corrupted_quotes, rows, corruption)

    targets = read_targets(run_import(quotes))
    ratios = read_targets(run_import(corrupted_quotes)) / targets

    assert compute_changed_fraction(targets, quotes, compute_mid_price(quotes)) < 0.01
    assert ratios.count() >= 0.98 * len(targets)
    assert abs(ratios - 1).max() < 0.1
