"""Reading a stock's files in chunks."""

import shutil

import pandas as pd
import pytest

import kit
from kit.data import partitions
from kit.features.sets import FEATURE_SETS

pytestmark = pytest.mark.usefixtures("all_cores")


def build_first_stock(directory):
    return kit.build_features(kit.DataFolder(directory), FEATURE_SETS["competition"], stocks=[0])


@pytest.fixture(scope="module")
def single_chunk_table(market):
    return build_first_stock(market)


@pytest.fixture(scope="module")
def shuffled_market(market, tmp_path_factory):
    """A copy of `market` in which the first stock's buckets are not contiguous."""
    directory = shutil.copytree(market, tmp_path_factory.mktemp("shuffled") / "data")
    for path in directory.glob("*_train.parquet/stock_id=0/*.parquet"):
        pd.read_parquet(path).sample(frac=1, random_state=0).to_parquet(path, index=False)
    return directory


@pytest.mark.parametrize("directory_fixture", ["market", "shuffled_market"])
@pytest.mark.parametrize("chunk_row_count", [97, 1000, 4001])
def test_build_features_is_independent_of_chunk_size(
    request, monkeypatch, single_chunk_table, chunk_row_count, directory_fixture
):
    directory = request.getfixturevalue(directory_fixture)
    monkeypatch.setattr(partitions, "CHUNK_ROW_COUNT", chunk_row_count)

    table = build_first_stock(directory)

    pd.testing.assert_frame_equal(table, single_chunk_table, rtol=1e-12)


def test_build_features_reports_file_row_number_of_invalid_row_in_later_chunk(market, tmp_path, monkeypatch):
    directory = shutil.copytree(market, tmp_path / "data")
    (path,) = directory.glob("book_train.parquet/stock_id=0/*.parquet")
    rows = pd.read_parquet(path)
    rows.loc[4321, "seconds_in_bucket"] = 600
    rows.to_parquet(path, index=False)
    monkeypatch.setattr(partitions, "CHUNK_ROW_COUNT", 1000)

    with pytest.raises(kit.InputError, match="row 4322: seconds_in_bucket is 600"):
        kit.build_features(kit.DataFolder(directory), FEATURE_SETS["baseline"])
