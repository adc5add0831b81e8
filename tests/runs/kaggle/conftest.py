import shutil
from pathlib import Path

import pandas as pd
import pytest

import kit
from tests.runs.kaggle.exports import replace_test_split


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    """A new workspace, which is also the working directory."""
    monkeypatch.delenv("KAGGLE_USERNAME", raising=False)
    monkeypatch.chdir(kit.init(tmp_path / "workspace"))
    return tmp_path / "workspace"


@pytest.fixture(scope="session")
def ipython_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("ipython")
    startup_directory = directory / "profile_default" / "startup"
    startup_directory.mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("kernel_startup.py"), startup_directory)
    return directory


@pytest.fixture(scope="module")
def shared_numba_cache(ipython_directory):
    """Make every kernel run kernel_startup.py, so that only the first executed export compiles the Numba code."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("IPYTHONDIR", str(ipython_directory))
        yield


@pytest.fixture(scope="session")
def irregular_market(market, tmp_path_factory):
    """The training split of `market`, and a larger test split with unseen stocks and missing rows."""
    directory = tmp_path_factory.mktemp("irregular")
    data = shutil.copytree(market, directory / "data")
    replace_test_split(data, kit.simulate(directory / "larger", stocks=10, buckets=150, seed=3))

    partitions = sorted(path.name for path in (data / "book_test.parquet").iterdir())
    late_book_partition, missing_bucket_partition, no_trades_partition = partitions[:3]
    for path in (data / "book_test.parquet" / late_book_partition).iterdir():
        pd.read_parquet(path).query("seconds_in_bucket >= 7").to_parquet(path, index=False)
    for path in (data / "trade_test.parquet" / missing_bucket_partition).iterdir():
        trades = pd.read_parquet(path)
        trades[trades.time_id != trades.time_id.iloc[0]].to_parquet(path, index=False)
    shutil.rmtree(data / "trade_test.parquet" / no_trades_partition)
    return data
