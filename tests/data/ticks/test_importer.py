"""The files that `import_ticks` writes, its input formats, its bucket rules and its errors."""

import json

import numpy as np
import pandas as pd
import pytest
from filelock import FileLock

from kit.data.ticks import import_ticks
from kit.errors import InputError

SESSION_OPEN = pd.Timestamp("2024-01-15 09:30")
EXPECTED_TARGET = np.log(101 / 100) * np.sqrt(5)  # a minute has 6 quotes, and so 5 returns


def make_quotes(symbols=("000001", "NA"), start=SESSION_OPEN, minutes=6):
    """Make a quote every 10 seconds, whose WAP alternates between 100 and 101."""
    indices = np.arange(minutes * 6)
    wap = 100.0 + indices % 2
    quotes = pd.DataFrame(
        {
            "timestamp": pd.Timestamp(start) + pd.to_timedelta(indices * 10, "s"),
            "bid_price1": wap - 0.5,
            "ask_price1": wap + 0.5,
            "bid_size1": 2.0,
            "ask_size1": 2.0,
        }
    )
    return pd.concat([quotes.assign(symbol=symbol) for symbol in symbols], ignore_index=True)


def make_trades(rows=((1, "NA", 100.5, 3.0),)):
    """Make trades from tuples of seconds since the open, symbol, price and size."""
    trades = pd.DataFrame(rows, columns=["timestamp", "symbol", "price", "size"])
    return trades.assign(timestamp=SESSION_OPEN + pd.to_timedelta(trades.timestamp, "s"))


@pytest.fixture
def import_short_buckets(tmp_path):
    """`import_ticks` with a bucket every two minutes, into a path that needs quoting in SQL and in a glob."""

    def import_short_buckets(*sources, out="数据 {a}=[1]/it's", **options):
        defaults = {"window": 60, "horizon": 60, "stride": 120}
        return import_ticks(*sources, out=tmp_path / out, **(defaults | options))

    return import_short_buckets


def read_csv(summary, name):
    return pd.read_csv(summary.out / f"{name}.csv", dtype={"symbol": str}, keep_default_na=False)


def read_partition(summary, name, stock_id=0):
    return pd.read_parquet(summary.out / f"{name}.parquet/stock_id={stock_id}/part.parquet")


def read_start_times(summary):
    """Read the buckets' starts as HH:MM."""
    return read_csv(summary, "times").start.str[11:16].tolist()


def assert_matches_default_quotes(summary):
    assert read_csv(summary, "symbols").to_numpy().tolist() == [[0, "000001"], [1, "NA"]]
    assert read_csv(summary, "times").start.tolist() == [f"2024-01-15 09:3{minute}:00" for minute in (0, 2, 4)]
    expected = [(stock_id, time_id, EXPECTED_TARGET) for stock_id in range(2) for time_id in range(3)]
    np.testing.assert_allclose(read_csv(summary, "train"), expected, rtol=1e-12)
    assert read_partition(summary, "book_train").seconds_in_bucket.tolist() == [0, 10, 20, 30, 40, 50] * 3


def test_import_writes_data_directory(import_short_buckets):
    summary = import_short_buckets(make_quotes())

    assert_matches_default_quotes(summary)
    assert {path.name for path in summary.out.iterdir()} == {
        "train.csv",
        "times.csv",
        "symbols.csv",
        "dataset.json",
        "book_train.parquet",
        "timeline_train.parquet",
    }
    assert list(summary.out.parent.iterdir()) == [summary.out]
    book = read_partition(summary, "book_train")
    assert book.dtypes.astype(str).tolist() == ["int32"] * 2 + ["float64"] * 8
    np.testing.assert_array_equal(book.iloc[0], [0, 0, 99.5, 100.5, np.nan, np.nan, 2, 2, 0, 0])
    metadata = json.loads((summary.out / "dataset.json").read_text())
    assert metadata.items() >= {"format": 1, "window": 60, "simulated": False, "dropped": {}}.items()
    assert "6 training, 0 test" in str(summary)


@pytest.mark.parametrize(("window", "horizon"), [(120, 60), (60, 120)])
def test_default_stride_is_longer_of_window_and_horizon(import_short_buckets, window, horizon):
    summary = import_short_buckets(make_quotes(), window=window, horizon=horizon, stride=None)

    assert read_start_times(summary) == ["09:30", "09:32"]


def test_import_reads_nonstandard_csv_dialect(import_short_buckets, tmp_path):
    quotes = make_quotes().sample(frac=1, random_state=0).assign(venue="X")
    quotes.columns = [name.upper().replace("_", " ") for name in quotes]
    text = quotes.to_csv(sep=";", decimal=",", index=False, date_format="%d.%m.%Y %H:%M:%S", lineterminator="\n")
    path = tmp_path / "行情 {a}=[1].csv"
    path.write_bytes(("\ufeffQuotes\n" + text).replace("\n", "\r\n\r\n").encode())

    assert_matches_default_quotes(import_short_buckets(path))


@pytest.mark.parametrize("source_type", ["directory", "glob", "list"])
def test_import_combines_files_of_different_formats(import_short_buckets, tmp_path, source_type):
    directory = tmp_path / "input"
    directory.mkdir()
    make_quotes()[::2].to_csv(directory / "a.csv.gz")
    make_quotes()[1::2].astype({"bid_price1": "float32", "bid_size1": "int16"}).to_parquet(directory / "b.parquet")
    for ignored_name in (".DS_Store", "._a.csv", "_SUCCESS", "README.txt"):
        (directory / ignored_name).write_bytes(b"\xff")
    sources = {
        "directory": directory,
        "glob": f"{directory}/[ab].*",
        "list": [directory / "b.parquet", directory / "a.csv.gz", directory / "b.parquet"],
    }

    summary = import_short_buckets(sources[source_type])

    assert_matches_default_quotes(summary)
    assert not summary.cleaned


def test_import_takes_symbols_from_partition_directories(import_short_buckets, tmp_path):
    make_quotes().to_parquet(tmp_path / "input", partition_cols=["symbol"])

    assert_matches_default_quotes(import_short_buckets(tmp_path / "input"))


def test_import_maps_columns_and_index_levels(import_short_buckets):
    quotes = make_quotes().rename(columns={"timestamp": "t", "bid_price1": 'b"; --'}).set_index("t")
    trades = make_trades().rename(columns={"timestamp": "at"})
    columns = {"timestamp": "t", "bid_price1": 'b"; --', "trades.timestamp": "at"}

    summary = import_short_buckets(quotes, trades, columns=columns)

    assert_matches_default_quotes(summary)
    assert read_partition(summary, "trade_train", 1).to_numpy().tolist() == [[0, 1, 100.5, 3, 1]]


@pytest.mark.parametrize("representation", ["zone_aware", "text_with_offset", "epoch_seconds", "epoch_nanoseconds"])
def test_import_converts_utc_to_exchange_time(import_short_buckets, representation):
    utc = make_quotes().timestamp.dt.tz_localize("Asia/Shanghai").dt.tz_convert("UTC").dt.as_unit("ns")
    timestamps = {
        "zone_aware": utc,
        "text_with_offset": utc.astype(str),
        "epoch_seconds": utc.astype("int64") / 1e9,
        "epoch_nanoseconds": utc.astype("int64"),
    }
    quotes = make_quotes().assign(timestamp=timestamps[representation])

    summary = import_short_buckets(quotes, timezone="Asia/Shanghai", sessions=["09:30-15:00"])

    assert_matches_default_quotes(summary)


def test_import_drops_repeated_hour_of_utc_timestamps(import_short_buckets):
    quotes = make_quotes(["A"], "2024-11-03 04:58Z", minutes=124)

    summary = import_short_buckets(quotes, timezone="America/New_York")

    assert read_start_times(summary) == ["00:58", "02:00"]
    assert summary.cleaned == {"quotes in the hour that clocks repeat, dropped": 720}


def test_date_order_comes_from_another_file_or_option(import_short_buckets, tmp_path):
    for day in ("01", "13"):
        make_quotes(start=f"2024-02-{day} 09:30").to_csv(tmp_path / f"{day}.csv", date_format="%d/%m/%Y %X")

    with pytest.raises(InputError, match=r"01\.csv, line 2: .*ambiguous date order.*--date-order"):
        import_short_buckets(tmp_path / "01.csv")
    from_both_files = import_short_buckets(tmp_path / "*.csv", out="both_files")
    from_option = import_short_buckets(tmp_path / "01.csv", date_order="mdy")

    assert read_csv(from_both_files, "times").start[0] == "2024-02-01 09:30:00"
    assert read_csv(from_option, "times").start[0] == "2024-01-02 09:30:00"


def test_buckets_stay_within_inferred_sessions(import_short_buckets):
    opens = ["2024-01-15 09:30:03", "2024-01-15 09:41", "2024-01-16 09:30"]

    summary = import_short_buckets(pd.concat([make_quotes(start=start, minutes=5) for start in opens]))

    assert read_start_times(summary) == ["09:30", "09:32", "09:41", "09:43", "09:30", "09:32"]


def test_halt_drops_bucket_of_halted_symbol_only(import_short_buckets):
    halted_quotes = make_quotes(["B"], minutes=40).drop(range(70, 110))
    quotes = pd.concat([make_quotes(["A"], minutes=40), halted_quotes])

    summary = import_short_buckets(quotes, window=600, horizon=600, stride=1200)

    assert read_csv(summary, "train")[["stock_id", "time_id"]].to_numpy().tolist() == [[0, 0], [0, 1], [1, 1]]
    assert summary.dropped == {"a halt, an early close or a hole in the feed": 1}


def test_session_can_cross_midnight(import_short_buckets):
    summary = import_short_buckets(make_quotes(start="2024-01-15 23:56", minutes=9), sessions=["23:57-00:02"])

    assert read_start_times(summary) == ["23:57", "23:59"]


def test_time_id_can_exceed_16_bits(import_short_buckets):
    quotes = pd.concat([make_quotes(["A"]), make_quotes(["A"], "2024-01-16 09:30")])

    summary = import_short_buckets(quotes, stride=1, sessions=["00:00-24:00"])

    max_time_id = read_csv(summary, "times").time_id.max()
    assert max_time_id > 86_400
    assert read_partition(summary, "book_train").time_id.max() == max_time_id


@pytest.mark.parametrize(
    ("column", "value", "reason"),
    [
        ("bid_price1", np.nan, "an empty side"),
        ("ask_price1", 0, "an empty side"),
        ("ask_price1", np.inf, "an empty side"),
        ("bid_size1", 0, "a zero or missing size"),
        ("ask_size1", np.nan, "a zero or missing size"),
        ("bid_price1", 200, "a crossed book"),
    ],
)
def test_import_drops_and_counts_invalid_quotes(import_short_buckets, column, value, reason):
    quotes = make_quotes(["A"])
    quotes.loc[[1, 7], column] = value

    summary = import_short_buckets(quotes)

    assert summary.cleaned == {f"quotes with {reason}, dropped": 2}
    assert read_partition(summary, "book_train").seconds_in_bucket[:2].tolist() == [0, 20]
    assert read_csv(summary, "train").target[0] == pytest.approx(EXPECTED_TARGET * np.sqrt(3 / 5))


def test_import_keeps_quote_with_empty_second_level(import_short_buckets):
    quotes = make_quotes(["A"]).assign(bid_price2=98.0, ask_price2=103.0, bid_size2=0.5, ask_size2=7.0)
    quotes.loc[0, "ask_price2"] = 0

    summary = import_short_buckets(quotes)

    second_level = read_partition(summary, "book_train").loc[0, ["bid_price2", "ask_price2", "bid_size2", "ask_size2"]]
    np.testing.assert_array_equal(second_level, [98, np.nan, 0.5, 0])
    assert summary.cleaned == {"quotes with an empty second level, kept": 1}


@pytest.mark.parametrize("row_step", [1, -1], ids=["oldest_first", "newest_first"])
def test_import_keeps_later_quote_of_equal_timestamps(import_short_buckets, row_step):
    quotes = make_quotes(["A"])
    with_duplicates = pd.concat([quotes, quotes[:1].assign(bid_price1=99.0), quotes[1:2]])

    summary = import_short_buckets(with_duplicates[::row_step])

    assert read_partition(summary, "book_train").bid_price1[0] == 99
    assert summary.cleaned == {"quotes replaced within their second": 2}


def test_import_merges_cleans_and_counts_trades(import_short_buckets):
    rows = [(1.2, "NA", 100, 1), (1.7, "NA", 104, 3), (2, "NA", 9, 0), (60, "NA", 103, 1), (1, "Z", 9, 1)]
    trades = make_trades(rows).assign(order_count=[4, None, 1, 1, 1])

    summary = import_short_buckets(make_quotes(), trades)

    assert read_partition(summary, "trade_train", 1).to_numpy().tolist() == [[0, 1, 103, 4, 5]]
    assert read_partition(summary, "trade_train", 0).empty
    assert summary.buckets_without_trades == 5
    assert summary.cleaned == {
        "trades merged within their second": 1,
        "trades of a symbol without quotes, dropped": 1,
        "trades without a positive price and size, dropped": 1,
        "trades without an order count, taken as 1": 1,
    }


def test_import_counts_dropped_buckets_by_reason(import_short_buckets):
    quotes = make_quotes(["A"], minutes=10)
    # In the third target window, varying sizes give a WAP that is constant except for rounding errors.
    quotes.loc[30:35, ["bid_price1", "ask_price1"]] = 100.1
    quotes.loc[30:35, "bid_size1"] = np.arange(1, 7) / 7
    quotes = quotes.drop([*range(6), *range(19, 24), 57, 58, 59])

    summary = import_short_buckets(quotes, sessions=["09:30-10:00"])

    assert read_start_times(summary) == ["09:36"]
    assert summary.dropped == {
        "no quote in the input window": 1,
        "fewer than two quotes in the target window": 1,
        "zero target": 1,
        "the data ends too soon": 1,
    }


def test_test_split_has_newest_bucket_and_overlaps_no_training_target(import_short_buckets):
    summary = import_short_buckets(make_quotes(["A"]), stride=60, test_from="2024-01-15 09:33")

    assert read_csv(summary, "train").time_id.tolist() == [0, 1]
    assert read_csv(summary, "test").row_id.tolist() == ["0-3", "0-4", "0-5"]
    assert read_partition(summary, "book_test").time_id.unique().tolist() == [3, 4, 5]
    assert summary.dropped == {"the target reaches into the test split": 1}


def test_import_allows_empty_training_split(import_short_buckets):
    summary = import_short_buckets(make_quotes(minutes=1), test_from="2024-01-01")

    assert summary.train_buckets == 0
    assert summary.test_buckets == 2


@pytest.mark.parametrize(
    ("sources", "options", "message"),
    [
        ([make_quotes().drop(columns="ask_size1")], {}, "no column 'ask_size1'.*--column"),
        ([make_quotes().assign(bid_price2=1)], {}, "no column 'ask_price2'"),
        ([make_quotes().assign(bid_size1=[1, "x"] * 36)], {}, "position 1: bid_size1 'x' is not a number"),
        ([make_quotes(["A", None])], {}, "position 36: symbol '' is missing"),
        ([make_quotes().assign(timestamp=pd.NaT)], {}, "position 0: timestamp '' is missing"),
        ([make_quotes().assign(bid_size1=0)], {}, "no usable quote.*size, dropped: 72"),
        ([make_quotes()[:0]], {}, "no usable quote"),
        (["nowhere/*.csv"], {}, "no CSV or Parquet file at nowhere"),
        ([make_quotes(), make_trades([(1, "Z", 1, 1)])], {}, "No usable trade falls in a bucket"),
        ([make_quotes(start="2024-01-15 09:30Z"), make_trades()], {}, "trades DataFrame.*--timezone"),
        ([make_quotes(start="2024-01-15 09:30Z")], {"sessions": ["09:30-11:30"]}, "need a time zone"),
        ([make_quotes()], {"timezone": "Asia/Shangai"}, "Did you mean 'Asia/Shanghai'"),
        ([make_quotes()], {"columns": {"timestmp": "t"}}, "Did you mean 'timestamp'"),
        ([make_quotes()], {"window": 0}, "window is 0"),
        ([make_quotes()], {"stride": 0.5}, "stride is 0.5"),
        ([make_quotes()], {"window": 600}, "No bucket of 660 s"),
        ([make_quotes()], {"sessions": ["13:00-15:00"]}, "No bucket"),
        ([make_quotes()], {"sessions": ["morning"]}, "not a session"),
        ([make_quotes()], {"sessions": ["09:30-09:31"]}, "No session is as long"),
        ([make_quotes()], {"sessions": ["09:30-11:30", "21:00-10:00"]}, "overlap"),
        ([make_quotes()], {"test_from": "soon"}, "test_from 'soon' is not a date"),
        ([make_quotes()], {"test_from": "2025-01-01"}, "earlier --test-from"),
    ],
)
def test_invalid_input_raises_and_writes_nothing(import_short_buckets, tmp_path, sources, options, message):
    with pytest.raises(InputError, match=message):
        import_short_buckets(*sources, out="data", **options)

    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("name", "message"), [("a.parquet", "truncated"), ("a.csv", "line 73 does not have")])
def test_import_rejects_truncated_file(import_short_buckets, tmp_path, name, message):
    content = make_quotes().to_csv().encode() if name.endswith(".csv") else make_quotes().to_parquet()
    (tmp_path / name).write_bytes(content[:-20])

    with pytest.raises(InputError, match=f"{name}.*{message}"):
        import_short_buckets(tmp_path / name)


def test_import_does_not_overwrite_existing_directory(import_short_buckets):
    summary = import_short_buckets(make_quotes())

    with pytest.raises(InputError, match="already exists"):
        import_short_buckets(make_quotes(["B"]))

    assert_matches_default_quotes(summary)


def test_import_removes_only_unlocked_staging_directories(import_short_buckets, tmp_path):
    for name in ("killed", "running"):
        (tmp_path / f".partial-{name}").mkdir()
        (tmp_path / f".partial-{name}" / ".in-use").touch()

    with FileLock(tmp_path / ".partial-running" / ".in-use"):
        import_short_buckets(make_quotes(), out="data")

    assert {path.name for path in tmp_path.iterdir()} == {"data", ".partial-running"}
