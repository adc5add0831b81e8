"""Test settings, and the data that many test modules share."""

import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import kit

os.environ["TQDM_DISABLE"] = "1"
# Each pytest worker has one core. Threads would only compete with the other worker, so a test opts in with `all_cores`.
os.environ["LOKY_MAX_CPU_COUNT"] = "1"
settings.register_profile(
    "kit", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("kit")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark the tests that use the fixture `real_data`, so that `-m real_data` selects them."""
    for item in items:
        if "real_data" in item.fixturenames:
            item.add_marker("real_data")


@pytest.fixture
def all_cores(monkeypatch):
    """Let the kit, and the processes that the test starts, run tasks on several threads."""
    monkeypatch.delenv("LOKY_MAX_CPU_COUNT")


@pytest.fixture(scope="session")
def real_data():
    """The directory of real data sets that KIT_DATA names. Without it, the test is skipped."""
    if not Path(os.environ.get("KIT_DATA", ""), "ashare").is_dir():
        pytest.skip("set KIT_DATA to the directory of real data sets")
    return Path(os.environ["KIT_DATA"]).resolve()


@pytest.fixture(scope="session")
def market(tmp_path_factory):
    """A small simulated data directory without times.csv. Copy it before changing it."""
    return kit.simulate(tmp_path_factory.mktemp("data") / "market", stocks=8, buckets=60, seed=1)


@pytest.fixture(scope="session")
def feed():
    """Simulated quotes and trades of three symbols, from 2 to 11 January."""
    return kit.simulate_ticks(symbols=3, days=8)


@pytest.fixture(scope="session")
def imported_feed(feed, tmp_path_factory):
    """The ticks of `feed` as a DataFolder, whose test split is the last two days."""
    summary = kit.import_ticks(*feed, out=tmp_path_factory.mktemp("feed"), test_from="2024-01-10")
    return kit.DataFolder(summary.out)


@pytest.fixture(scope="session")
def timed_market(tmp_path_factory):
    """A small simulated data directory with times.csv. Copy it before changing it."""
    return kit.simulate(tmp_path_factory.mktemp("data") / "timed", stocks=8, buckets=60, seed=2, times=True)
