"""Irregular and invalid data directories give the same result, a counted cleaning rule or a located error."""

import shutil
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import kit
from kit.data import partitions
from kit.features.sets import CLUSTERS
from kit.features.table import cleaning_counts

pytestmark = pytest.mark.xdist_group("dataset")

BOOK_FILE = "book_train.parquet/stock_id=0/part.parquet"
TRADE_FILE = "trade_train.parquet/stock_id=0/part.parquet"
SOURCE_FILES = {"book": BOOK_FILE, "trade": TRADE_FILE}


class Contents(NamedTuple):
    table: pd.DataFrame
    row_ids: pd.Series
    cleaning_counts: dict[str, int]


def read_contents(directory):
    data = kit.DataFolder(directory, ["book", "trade"])
    data.check()
    table = kit.build_table(data, CLUSTERS).assign(target=data.target)
    return Contents(table, data.row_ids.sort_index(), cleaning_counts(data, CLUSTERS))


@pytest.fixture(scope="module")
def original_directory(tmp_path_factory):
    return kit.simulate(tmp_path_factory.mktemp("dataset") / "original", stocks=2, buckets=12, seed=2, times=True)


@pytest.fixture(scope="module")
def original(original_directory):
    return read_contents(original_directory)


@pytest.fixture
def directory(original_directory, tmp_path):
    """A copy to edit, whose path has characters that are special in format strings and Hive partitions."""
    return shutil.copytree(original_directory, tmp_path / "my {data} a=b 数据")


def edit_file(path, transform):
    if path.suffix == ".csv":
        transform(pd.read_csv(path, dtype=str)).to_csv(path, index=False)
    else:
        transform(pd.read_parquet(path)).to_parquet(path, index=False)


def set_values(rows, row_index, **values):
    rows = rows.astype(dict.fromkeys(values, object))
    rows.loc[row_index, list(values)] = list(values.values())
    return rows.infer_objects()


def shuffle_rows(directory):
    for path in [directory / BOOK_FILE, directory / TRADE_FILE, *directory.glob("*.csv")]:
        edit_file(path, lambda rows: rows.sample(frac=1, random_state=0))


def split_book_file(directory):
    path = directory / BOOK_FILE
    rows = pd.read_parquet(path)
    assert len(rows) > 1000
    rows.iloc[1000:].to_parquet(path)
    rows.iloc[:1000].astype(float).to_parquet(path.with_name("z.PARQUET"))


def change_book_schema(directory):
    """Change the columns' types, order and case, and add a text column."""
    edit_file(
        directory / BOOK_FILE,
        lambda rows: rows.astype(float).assign(venue="X").iloc[:, ::-1].rename(columns=str.upper),
    )


def add_unrelated_files(directory):
    partition = (directory / BOOK_FILE).parent
    for parent in (directory, partition.parent, partition):
        for name in (".DS_Store", "_SUCCESS", "._part.parquet", "notes.txt"):
            (parent / name).write_text("unrelated")


def save_as_spreadsheet_export(directory):
    for path in directory.glob("*.csv"):
        header, *lines = path.read_text().replace(",", ";").splitlines()
        path.write_text("\r\n".join(["My export", "", header.upper(), *lines[:3], "", *lines[3:], ";;"]), "utf-8-sig")
    (directory / "train.csv").rename(directory / "Train.CSV")


@pytest.mark.parametrize(
    "edit_directory",
    [shuffle_rows, split_book_file, change_book_schema, add_unrelated_files, save_as_spreadsheet_export],
)
def test_data_folder_reads_equivalent_layouts_identically(original, directory, edit_directory):
    edit_directory(directory)

    contents = read_contents(directory)

    pd.testing.assert_frame_equal(contents.table, original.table, check_exact=True)
    pd.testing.assert_series_equal(contents.row_ids, original.row_ids)
    assert contents.cleaning_counts == original.cleaning_counts


@pytest.fixture(scope="module")
def tables_without_row_5(original_directory, tmp_path_factory):
    """For each source, the feature table when row 5 of stock 0 is absent from that source."""
    tables = {}
    for source, file_name in SOURCE_FILES.items():
        directory = shutil.copytree(original_directory, tmp_path_factory.mktemp(source) / "data")
        edit_file(directory / file_name, lambda rows: rows.drop(index=5))
        tables[source] = read_contents(directory).table
    return tables


@pytest.mark.parametrize(
    ("source", "values", "reason"),
    [
        ("book", {"bid_price1": np.nan}, "missing or zero price"),
        ("book", {"ask_price1": 0.0}, "missing or zero price"),
        ("book", {"ask_price1": np.inf}, "missing or zero price"),
        ("book", {"bid_size1": 0, "ask_size1": 0}, "missing or zero size"),
        ("book", {"bid_price1": 2.0}, "crossed book"),
        ("book", {"seconds_in_bucket": np.nan}, "missing time"),
        ("trade", {"size": 0}, "missing or zero size"),
        ("trade", {"price": np.nan}, "missing or zero price"),
    ],
)
def test_cleaning_drops_and_counts_invalid_row(directory, tables_without_row_5, source, values, reason):
    edit_file(directory / SOURCE_FILES[source], lambda rows: set_values(rows, 5, **values))

    contents = read_contents(directory)

    pd.testing.assert_frame_equal(contents.table, tables_without_row_5[source])
    assert contents.cleaning_counts[f"{source} rows dropped: {reason}"] == 1


@pytest.mark.parametrize(
    "remove_second_level",
    [
        lambda rows: rows.assign(bid_price2=0.0, ask_price2=np.nan, bid_size2=0, ask_size2=0),
        lambda rows: rows.filter(regex="[^2]$"),
    ],
    ids=["empty values", "absent columns"],
)
def test_cleaning_makes_only_second_level_features_missing(original, directory, remove_second_level):
    edit_file(directory / BOOK_FILE, remove_second_level)

    contents = read_contents(directory)

    stock_table = contents.table.loc[0]
    assert stock_table.filter(regex="wap2|wap4|spread2|gap").isna().all().all()
    pd.testing.assert_series_equal(stock_table.past_rv, original.table.loc[0].past_rv)
    row_count = len(pd.read_parquet(directory / BOOK_FILE))
    assert contents.cleaning_counts["book rows kept: no second bid level"] == row_count


def test_cleaning_keeps_last_quote_of_repeated_second(original, directory):
    edit_file(directory / BOOK_FILE, lambda rows: pd.concat([rows.iloc[[3]].assign(bid_size1=99_999), rows]))

    contents = read_contents(directory)

    pd.testing.assert_frame_equal(contents.table.filter(like="book"), original.table.filter(like="book"))
    assert contents.cleaning_counts["book rows merged: repeated second"] == 1


def test_cleaning_sums_trades_of_repeated_second(directory):
    trade = pd.read_parquet(directory / TRADE_FILE).iloc[0]
    edit_file(directory / TRADE_FILE, lambda rows: pd.concat([rows, rows.iloc[[0]].assign(price=3 * trade.price)]))

    merged_trade = kit.DataFolder(directory).bucket("trade", 0, trade.time_id).iloc[0]

    columns = ["price", "size", "order_count"]
    assert merged_trade[columns].tolist() == pytest.approx((2 * trade[columns]).tolist())
    assert read_contents(directory).cleaning_counts["trade rows merged: repeated second"] == 1


def test_stock_without_trades_has_zero_count_and_missing_volatility(directory):
    shutil.rmtree((directory / TRADE_FILE).parent)

    contents = read_contents(directory)

    stock_table = contents.table.loc[0]
    assert (stock_table.trade_seconds_count == 0).all()
    assert stock_table.trade_price_return_rv.isna().all()
    assert contents.cleaning_counts["trade buckets with no rows"] >= len(stock_table)


def repeat_first_row(rows):
    return rows.iloc[[0, 0, 1]]


def set_ambiguous_starts(rows):
    return rows.iloc[:2].assign(start=["01/02/2024 10:00", "01/03/2024 10:00"])


@pytest.mark.parametrize(
    ("file_name", "transform", "message"),
    [
        ("train.csv", partial(set_values, row_index=2, target="0"), "train.csv, line 4: the target is 0"),
        ("train.csv", partial(set_values, row_index=2, target="-1"), "train.csv, line 4: the target is -1"),
        ("train.csv", partial(set_values, row_index=2, target=""), "train.csv, line 4: the target is missing"),
        ("train.csv", partial(set_values, row_index=2, stock_id="77"), "train.csv, line 4: stock 77 has no data"),
        ("train.csv", repeat_first_row, "train.csv, line 3: stock_id 0, time_id .* repeated"),
        ("train.csv", lambda rows: rows.drop(columns="target"), "train.csv.*target"),
        ("test.csv", repeat_first_row, "test.csv, line 3: .* repeated"),
        ("times.csv", lambda rows: rows.iloc[1:], "times.csv has no start for time_id"),
        ("times.csv", set_ambiguous_starts, "times.csv.*01/02/2024"),
        (BOOK_FILE, lambda rows: rows.drop(columns="ask_size1"), "part.parquet has no column 'ask_size1'"),
        (
            BOOK_FILE,
            partial(set_values, row_index=5, seconds_in_bucket=600),
            "part.parquet, row 6: seconds_in_bucket is 600",
        ),
    ],
)
def test_data_folder_locates_invalid_rows(directory, file_name, transform, message):
    edit_file(directory / file_name, transform)

    with pytest.raises(kit.InputError, match=message):
        read_contents(directory)


def truncate_book_file(directory):
    path = directory / BOOK_FILE
    path.write_bytes(path.read_bytes()[:-100])


def shift_book_time_ids(directory):
    for path in directory.glob("book_train.parquet/*/*"):
        edit_file(path, lambda rows: rows.assign(time_id=rows.time_id.astype(int) + 100_000))


def remove_book(directory):
    shutil.rmtree(directory / "book_train.parquet")


@pytest.mark.parametrize(
    ("edit_directory", "message"),
    [
        (truncate_book_file, "part.parquet is truncated"),
        (shift_book_time_ids, "book_train.parquet has no (usable|valid) row for any key"),
        (remove_book, r"no book_train.parquet.*data.sources=\[trade\]"),
    ],
)
def test_data_folder_names_invalid_source(directory, edit_directory, message):
    edit_directory(directory)

    with pytest.raises(kit.InputError, match=message):
        read_contents(directory)


def test_check_rejects_stock_above_row_limit(original_directory, monkeypatch):
    monkeypatch.setattr(partitions, "MAX_STOCK_ROW_COUNT", 1000)

    with pytest.raises(kit.InputError, match="limit for one stock is 1,000"):
        kit.DataFolder(original_directory).check()


def test_past_rv_comes_from_book_then_extra_then_trades(directory):
    (directory / "test.csv").unlink()
    data = kit.DataFolder(directory)
    data.target.to_frame("custom").assign(past_rv=0.5).iloc[::-1].to_parquet(directory / "extra_train.parquet")
    features = kit.build_features(data, CLUSTERS).astype(np.float32)
    expected_by_sources = {
        ("book", "extra"): features.book_wap1_return_rv,
        ("trade", "extra"): 0.5,
        ("trade",): features.trade_price_return_rv,
    }

    for sources, expected in expected_by_sources.items():
        table = kit.build_table(kit.DataFolder(directory, sources), CLUSTERS)

        np.testing.assert_array_equal(table.past_rv, expected)
        assert ("extra_custom" in table) == ("extra" in sources)


@pytest.fixture
def extra_test_rows(directory):
    """Write partitioned extra columns for the training split, and return matching rows for the test split."""
    data = kit.DataFolder(directory)
    values = {"past_rv": 0.5, "Market_cap ": 2}
    train_rows = pd.DataFrame(values, data.keys("train")).reset_index()
    train_rows.to_parquet(directory / "extra_train.parquet", partition_cols=["stock_id"])
    return pd.DataFrame(values, data.keys("test")).reset_index()


def test_extra_normalizes_names_and_selects_training_columns(directory, extra_test_rows):
    extra_test_rows.assign(**{"Market_cap ": None, "unused": 1}).to_parquet(directory / "extra_test.parquet")

    data = kit.DataFolder(directory, ["extra"])

    assert data.read_extra("train").mean().to_dict() == {"past_rv": 0.5, "extra_market_cap": 2}
    assert list(data.read_extra("test", ["past_rv", "extra_market_cap"])) == list(data.read_extra("train"))


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (lambda rows: rows.drop(columns="past_rv"), "no column 'past_rv'"),
        (lambda rows: rows.assign(**{"Target ": 1}), "'target'"),
    ],
)
def test_check_rejects_invalid_extra_test_columns(directory, extra_test_rows, transform, message):
    transform(extra_test_rows).to_parquet(directory / "extra_test.parquet")

    with pytest.raises(kit.InputError, match=f"extra_test.parquet.*{message}"):
        kit.DataFolder(directory, ["trade", "extra"]).check()


def test_extra_does_not_read_parent_directory_as_partition(original_directory, tmp_path):
    directory = shutil.copytree(original_directory, tmp_path / "year=2024" / "data")
    keys = kit.DataFolder(directory).keys("train")
    pd.DataFrame({"past_rv": 1.0}, keys).to_parquet(directory / "extra_train.parquet")

    assert list(kit.DataFolder(directory).read_extra("train")) == ["past_rv"]
