"""Reading CSV files: dialects, compression, number and timestamp formats, and error messages."""

import bz2
import gzip
import lzma
import zipfile

import numpy as np
import pandas as pd
import pytest

from kit.data.tabular.csv_files import read_table
from kit.errors import FileEncodingError, InputError, InvalidNumberError, MissingColumnError

COLUMN_TYPES = {"stock_id": "int", "symbol": "text", "target": "float"}
PLAIN_CSV = "stock_id,symbol,target\n0,000001,0.25\n7,NA,\n"
CODECS = [("gz", gzip), ("bz2", bz2), ("xz", lzma)]


@pytest.fixture
def read_content(tmp_path):
    """A function that writes text or bytes to a file, and reads that with `read_table`."""

    def write_and_read(content, columns=COLUMN_TYPES, file_name="表 {a}=1.csv", **options):
        path = tmp_path / file_name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, columns, **options)

    return write_and_read


def assert_equals_plain_csv(table):
    expected = pd.DataFrame({"stock_id": [0, 7], "symbol": ["000001", "NA"], "target": [0.25, np.nan]})
    pd.testing.assert_frame_equal(table.reset_index(drop=True), expected)


@pytest.mark.parametrize(
    ("content", "line_numbers"),
    [
        (PLAIN_CSV, [2, 3]),
        (PLAIN_CSV.rstrip(), [2, 3]),
        ("\ufeff" + PLAIN_CSV, [2, 3]),
        (PLAIN_CSV.replace("\n", "\r\n"), [2, 3]),
        (PLAIN_CSV.replace("\n", "\r"), [2, 3]),
        (PLAIN_CSV.replace(",", "\t"), [2, 3]),
        (PLAIN_CSV.replace(",", "|"), [2, 3]),
        (PLAIN_CSV.replace(",", " , "), [2, 3]),
        (PLAIN_CSV.replace(",", ";").replace(".", ","), [2, 3]),
        (PLAIN_CSV.replace("0.25", '"0,25"'), [2, 3]),
        ("sep=;\n" + PLAIN_CSV.replace(",", ";"), [3, 4]),
        ("Targets, by stock\ntarget\n\n" + PLAIN_CSV, [5, 6]),
        (PLAIN_CSV.replace("stock_id,symbol", " Stock ID ,SYMBOL"), [2, 3]),
        (PLAIN_CSV.replace("\n", "\n\n,,\n \n,\n"), [6, 11]),
        (PLAIN_CSV.replace("\n", ",\n"), [2, 3]),
        ('note,target,symbol,stock_id\n"a,\nb",0.25,000001,0.0\n5" disk,#N/A,NA,+7\n', [2, 3]),
        ("My title,,\n,,\n" + PLAIN_CSV, [4, 5]),
        (PLAIN_CSV.replace("\n", "\r\n", 1), [2, 3]),
    ],
)
def test_read_table_accepts_dialect_and_indexes_by_line(read_content, content, line_numbers):
    table = read_content(content)

    assert_equals_plain_csv(table)
    assert table.index.tolist() == line_numbers


@pytest.mark.parametrize(("suffix", "codec"), CODECS)
def test_read_table_decompresses_file(read_content, suffix, codec):
    table = read_content(codec.compress(PLAIN_CSV.encode()), file_name=f"a.csv.{suffix}")

    assert_equals_plain_csv(table)


@pytest.mark.parametrize(("suffix", "codec"), CODECS)
def test_read_table_rejects_truncated_compressed_file(read_content, suffix, codec):
    truncated_content = codec.compress(PLAIN_CSV.encode())[:-12]

    with pytest.raises(InputError, match="cannot be read"):
        read_content(truncated_content, file_name=f"a.csv.{suffix}")


def test_read_table_extracts_zip_archive(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", PLAIN_CSV)

    assert_equals_plain_csv(read_table(tmp_path / "a.zip", COLUMN_TYPES))


@pytest.mark.parametrize("decimal_mark", [".", ","])
def test_read_table_round_trips_floats(read_content, decimal_mark):
    values = np.random.default_rng(0).lognormal(-6, 5, 500).tolist()
    content = "id;x\n" + "".join(f"1;{value!r}\n" for value in values)

    table = read_content(content.replace(".", decimal_mark), {"x": "float"})

    assert table.x.tolist() == values


@pytest.mark.parametrize("row", ["1,234;0.5", "1.234;0,5", "1 234;0,5", "1'234;0.5", "1,234.0;5e-1"])
def test_read_table_infers_decimal_mark_from_other_cells(read_content, row):
    table = read_content(f"a;b\n{row}", {"a": "float", "b": "float"})

    assert table.to_numpy().tolist() == [[1234, 0.5]]


@pytest.mark.parametrize(
    "text",
    [
        "2024-01-31 13:05:00",
        "2024-01-31T21:05:00+08:00",
        "2024-01-31T13:05:00.000Z",
        "2024-01-31 13:05:00 UTC",
        "2024/1/31 13:05",
        "2024/01/31 08:05:00 -0500",
        "31.01.2024 13:05:00",
        "1/31/2024 1:05 PM",
        "1/31/24 13:05",
        "31-Jan-24 13:05",
        "January 31, 2024 1:05:00 pm",
        "2024年1月31日 13:05:00",
        "20240131130500",
        "20240131130500000",
        "1706706300",
        "1706706300000.0",
        "1706706300000000000",
    ],
)
def test_read_table_parses_timestamp_format(read_content, text):
    start_times = read_content(f"id;start\n1;{text}\n", {"start": "time"}).start

    assert start_times.dtype == "datetime64[ns]"
    assert start_times.tolist() == [pd.Timestamp("2024-01-31 13:05")]


def test_read_table_infers_date_order_from_later_row(read_content):
    table = read_content("start\n01/02/2024 12:30 AM\n13/02/2024\n", {"start": "time"})

    assert table.start.tolist() == [pd.Timestamp("2024-02-01 00:30"), pd.Timestamp("2024-02-13")]


@pytest.mark.parametrize(
    ("column_type", "values", "message"),
    [
        ("int", ["1", "2.5"], "line 3: x '2.5' is not a whole number"),
        ("int", ["1", ""], "line 3: x '' is missing"),
        ("int", ["1", "1e30"], "line 3: x '1e30' is not a whole number"),
        ("int", ["1", "0x10"], "line 3: x '0x10' is not a whole number"),
        ("float", ["1", "high"], "line 3: x 'high' is not a number"),
        ("float", ["1", "1,234"], "line 3: x '1,234' is ambiguous"),
        ("float", ["0.5", "0.25", "0,5"], "line 4: x '0,5' is not a number"),
        ("time", ["01/02/2024"], "line 2: x '01/02/2024' has an ambiguous date order"),
        ("time", ["24-01-15"], "ambiguous date order"),
        ("time", ["13/01/2024", "01/14/2024"], "line 3: x '01/14/2024' is not a time"),
        ("time", ["2024-01-01", ""], "line 3: x '' is missing"),
        ("time", ["2024-02-30"], "line 2: x '2024-02-30' is not a date"),
        ("time", ["2024-01-01 25:00"], "is not a date"),
        ("time", ["09:30:00"], "is not a date"),
        ("time", ["45000.5"], "is not a date"),
        ("time", ["1706706300", "1706706300000"], "line 3: .* format and unit of the first"),
        ("time", ["2024-01-01 09:00", "2024-01-01 09:00Z"], "line 3: .* format and unit of the first"),
    ],
)
def test_read_table_locates_invalid_cell(read_content, column_type, values, message):
    content = "id;x\n" + "".join(f"1;{value}\n" for value in values)

    with pytest.raises(InputError, match=message):
        read_content(content, {"x": column_type})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (PLAIN_CSV.replace("target", "targt"), "no column 'target'.*Did you mean 'targt'"),
        ("stock_id,symbol,target,Target\n", "'target' appears 2 times"),
        (PLAIN_CSV + "\n8,X", "line 5 does not have the header's 3 values"),
        (PLAIN_CSV + "8,X,0,5\n", "line 4 does not have the header's 3 values"),
        (PLAIN_CSV + '8,X,"1\n9,Y,2\n', "line 4 .* close its quote"),
        (PLAIN_CSV.encode() + "8,平安,1\n".encode("gbk"), "is not UTF-8"),
        (PLAIN_CSV.encode("utf-16"), "is not UTF-8"),
    ],
)
def test_read_table_names_invalid_file(read_content, content, message):
    with pytest.raises(InputError, match=rf"=1\.csv.*{message}"):
        read_content(content)


@pytest.mark.parametrize(
    ("content", "error_class"),
    [
        (PLAIN_CSV.replace("target", "other"), MissingColumnError),
        (PLAIN_CSV.encode("utf-16"), FileEncodingError),
        (PLAIN_CSV.replace("0.25", "high"), InvalidNumberError),
    ],
)
def test_read_table_raises_specific_error_class(read_content, content, error_class):
    with pytest.raises(error_class):
        read_content(content)


def test_read_table_rejects_missing_file(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        read_table(tmp_path / "a.csv", COLUMN_TYPES)


def test_read_table_rejects_directory(tmp_path):
    with pytest.raises(InputError, match="cannot be read"):
        read_table(tmp_path, COLUMN_TYPES)


def test_read_table_returns_typed_empty_table_without_rows(read_content):
    table = read_content("a,b\n", {"a": "int", "b": "time"})

    assert table.empty
    assert table.dtypes.astype(str).tolist() == ["int64", "datetime64[ns]"]


def test_read_table_reads_optional_columns_in_other_encoding(read_content):
    content = "编号,年份,行业,\n1,2,制造业,\n2,3,,\n".encode("gbk")

    table = read_content(content, {"编号": "int"}, optional={"行业": "text", "x": "int"}, encoding="gbk")

    assert table.to_dict("list") == {"编号": [1, 2], "行业": ["制造业", ""]}
