"""The same ticks in each vendor's file format, and the options that describe other formats."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pytest

import kit
from kit.cli import main
from kit.data.ticks.layout import LAYOUT_DIRECTORY, STANDARD_LAYOUT
from tests.data.ticks.helpers import read_targets
from tests.slow_ticks import assert_targets_match, compute_mid_price, compute_wap

VENDOR_LAYOUTS = sorted({path.stem for path in LAYOUT_DIRECTORY.iterdir()} - {STANDARD_LAYOUT})
PRICE_FUNCTIONS = {"wap": compute_wap, "mid": compute_mid_price, "trade": lambda ticks: ticks.ask_price1}


@dataclass
class VendorSample:
    """A vendor's files, the options that they need, and what an import should find in them."""

    paths: list
    options: dict = field(default_factory=dict)
    price: str = "wap"
    has_trades: bool = False  # at the ask of every odd row, in addition to the quotes


def write_csv(path, columns, **options):
    """Write a dict of columns with a header, or a list of columns without one."""
    has_header = not isinstance(columns, list)
    table = pd.DataFrame(columns if has_header else dict(enumerate(columns)))
    table.to_csv(path, index=False, header=has_header, **options)
    return path


def get_epoch_nanoseconds(ticks):
    return ticks.timestamp.dt.as_unit("ns").astype("int64")


def format_milliseconds(ticks, time_format):
    return ticks.timestamp.dt.strftime(time_format).str[:-3]


def scale_to_integer(prices, factor):
    return (prices * 1e4).round().astype(int) * (factor // 10**4)


def write_taq(ticks, directory):
    times = ticks.timestamp.dt.strftime("%H:%M:%S.%f").str.lstrip("0")
    common = {"DATE": 20240116, "TIME_M": times, "EX": "N", "SYM_ROOT": "AAA", "SYM_SUFFIX": ""}
    quotes = {"BID": ticks.bid_price1, "BIDSIZ": ticks.bid_size1, "ASK": ticks.ask_price1, "ASKSIZ": ticks.ask_size1}
    trades = {"SIZE": ticks["size"], "PRICE": ticks.ask_price1, "TR_CORR": np.where(ticks.index % 2, "00", "08")}
    quotes_path = write_csv(directory / "quotes.csv", common | quotes | {"QU_COND": "R"})
    trades_path = write_csv(directory / "trades.csv", common | trades)
    return VendorSample([quotes_path, trades_path], has_trades=True)


def write_lobster(ticks, directory):
    stem = "AAA_2024-01-16_34200000_57600000"
    bids, asks = scale_to_integer(ticks.bid_price1, 10**4), scale_to_integer(ticks.ask_price1, 10**4)
    seconds_since_midnight = get_epoch_nanoseconds(ticks) % (86_400 * 10**9) / 1e9
    event_types = np.where(ticks.index % 2, 4, 1)
    empty_level = [9999999999, 0, -9999999999, 0]
    write_csv(directory / f"{stem}_message_2.csv", [seconds_since_midnight, event_types, 7, ticks["size"], asks, 1])
    write_csv(directory / f"{stem}_orderbook_2.csv", [asks, ticks.ask_size1, bids, ticks.bid_size1, *empty_level])
    return VendorSample([directory], {"layout": "lobster"}, has_trades=True)


def write_databento(ticks, directory):
    columns = {
        "ts_recv": get_epoch_nanoseconds(ticks),
        "instrument_id": "AAA",
        "action": np.where(ticks.index % 2, "T", "C"),
        "price": scale_to_integer(ticks.ask_price1, 10**9),
        "size": ticks["size"],
        "bid_sz_00": ticks.bid_size1,
        "ask_sz_00": ticks.ask_size1,
        "bid_px_00": scale_to_integer(ticks.bid_price1, 10**9),
        "ask_px_00": scale_to_integer(ticks.ask_price1, 10**9),
    }
    return VendorSample([write_csv(directory / "mbp.csv", columns)], has_trades=True)


def write_tardis(ticks, directory):
    columns = {
        "exchange": "x",
        "symbol": "AAA",
        "timestamp": get_epoch_nanoseconds(ticks) // 1000,
        "asks[0].price": ticks.ask_price1,
        "asks[0].amount": ticks.ask_size1 / 1e3,
        "bids[0].price": ticks.bid_price1,
        "bids[0].amount": ticks.bid_size1 / 1e3,
    }
    return VendorSample([write_csv(directory / "snapshots.csv", columns)])


def write_binance(ticks, directory):
    quotes = {
        "best_bid_price": ticks.bid_price1,
        "best_bid_qty": ticks.bid_size1,
        "best_ask_price": ticks.ask_price1,
        "best_ask_qty": ticks.ask_size1,
        "transaction_time": get_epoch_nanoseconds(ticks) // 10**6,
    }
    odd_rows = ticks[1::2]
    trades = [1, odd_rows.ask_price1, odd_rows["size"], 1, 1, get_epoch_nanoseconds(odd_rows) // 10**3, True, True]
    quotes_path = write_csv(directory / "AAA-bookTicker-2024-01-16.csv", quotes)
    trades_path = write_csv(directory / "AAA-aggTrades-2024-01-16.csv", trades)
    return VendorSample([quotes_path, trades_path], {"layout": "binance"}, has_trades=True)


def write_bybit(ticks, directory):
    newest_first = ticks[::-1]
    columns = {
        "timestamp": get_epoch_nanoseconds(newest_first) / 1e9,
        "symbol": "AAA",
        "side": "Buy",
        "size": newest_first["size"],
        "price": newest_first.ask_price1,
    }
    return VendorSample([write_csv(directory / "AAA.csv.gz", columns)], price="trade")


def write_polygon(ticks, directory):
    columns = {
        "ticker": "AAA",
        "ask_exchange": 1,
        "ask_price": ticks.ask_price1,
        "ask_size": ticks.ask_size1,
        "bid_price": ticks.bid_price1,
        "bid_size": ticks.bid_size1,
        "sip_timestamp": get_epoch_nanoseconds(ticks) + 5 * 3600 * 10**9,  # from New York time to UTC
    }
    return VendorSample([write_csv(directory / "quotes.csv", columns)])


def write_dukascopy(ticks, directory):
    times = format_milliseconds(ticks, "%Y.%m.%d %H:%M:%S.%f")
    columns = [times, ticks.bid_price1, ticks.ask_price1, ticks.bid_size1, ticks.ask_size1]
    return VendorSample([write_csv(directory / "09h_ticks.csv", columns)], {"layout": "dukascopy", "symbol": "AAA"})


def write_histdata(ticks, directory):
    columns = [format_milliseconds(ticks, "%Y%m%d %H%M%S%f"), ticks.bid_price1, ticks.ask_price1, 0]
    return VendorSample([write_csv(directory / "AAA.csv", columns)], {"layout": "histdata"}, price="mid")


def write_metatrader(ticks, directory):
    columns = {
        "<DATE>": ticks.timestamp.dt.strftime("%Y.%m.%d"),
        "<TIME>": format_milliseconds(ticks, "%H:%M:%S.%f"),
        "<BID>": ticks.bid_price1.mask(ticks.bid_price1.diff() == 0),
        "<ASK>": ticks.ask_price1.mask(ticks.ask_price1.diff() == 0),
        "<LAST>": None,
    }
    return VendorSample([write_csv(directory / "AAA_202401160930_202401161030.csv", columns, sep="\t")], price="mid")


SAMPLE_WRITERS = {
    "binance": write_binance,
    "bybit": write_bybit,
    "databento": write_databento,
    "dukascopy": write_dukascopy,
    "histdata": write_histdata,
    "lobster": write_lobster,
    "metatrader": write_metatrader,
    "polygon": write_polygon,
    "taq": write_taq,
    "tardis": write_tardis,
}


@pytest.mark.parametrize("layout", VENDOR_LAYOUTS)
def test_vendor_layout_gives_same_targets_prices_and_trades(layout, ticks, run_import, tmp_path):
    sample = SAMPLE_WRITERS[layout](ticks, tmp_path)

    summary = run_import(*sample.paths, **sample.options)

    assert summary.price == sample.price
    assert summary.symbols == ("AAA",)
    assert summary.sessions == ("09:30-10:30",)
    targets = read_targets(summary)
    assert len(targets) == 3
    assert_targets_match(targets, ticks.timestamp, PRICE_FUNCTIONS[sample.price](ticks))
    data = kit.DataFolder(summary.out)
    if sample.price != "trade":
        assert data.bucket("book", 0, 0).bid_price1.tolist() == ticks.bid_price1[:200].tolist()
    if sample.has_trades:
        expected_trades = ticks[1:200:2][["ask_price1", "size"]].to_numpy()
        np.testing.assert_allclose(data.bucket("trade", 0, 0)[["price", "size"]], expected_trades)


def test_where_option_does_not_override_layout_filter(ticks, run_import, tmp_path):
    _, trades_path = write_taq(ticks, tmp_path).paths

    with pytest.raises(kit.InputError, match="no usable trade"):
        run_import(trades=trades_path, where=["TR_CORR=8"])


def test_user_defined_layout_takes_date_from_file_name(ticks, run_import, tmp_path):
    layout_path = tmp_path / "lean.toml"
    layout_path.write_text(r"""
        [[table]]
        kind = 'quotes'
        names = ['timestamp', 'bid_price1', 'ask_price1']
        file_name = '(?P<date>\d{8})'
        since_midnight = 'ms'
    """)
    milliseconds = (ticks.timestamp - pd.Timestamp("2024-01-16")) // pd.Timedelta("1ms")
    path = write_csv(tmp_path / "20240116_quote.zip", [milliseconds, ticks.bid_price1, ticks.ask_price1])

    summary = run_import(path, layout=layout_path, symbol="EURUSD")

    assert_targets_match(read_targets(summary), ticks.timestamp, compute_mid_price(ticks))


def test_import_command_applies_format_options(ticks, tmp_path, capsys):
    quotes = ticks.assign(date=ticks.timestamp.dt.date, time=ticks.timestamp.dt.time, kind="Q", depth=7.5)
    rows = pd.concat([quotes, quotes.assign(kind="X", bid_price1="none")])
    path = tmp_path / "feed.csv"
    rows[["date", "time", "kind", "bid_price1", "ask_price1", "depth"]].to_csv(path, index=False, header=False)
    options = "--names D,T,kind,bid_price1,ask_price1,L3 --column timestamp=D+T --symbol A --where kind=q --keep L3"

    exit_status = main(["import", str(path), "--out", str(tmp_path / "out"), *options.split()])

    assert exit_status == 0
    output = capsys.readouterr().out
    for expected_text in ("mid price", "09:30-10:30", "2024-01-16", "1,200  rows that are not quotes"):
        assert expected_text in output
    # Two of three quotes move the price of 50 by a cent. A horizon has 200 quotes, and a day has 39 horizons.
    annualized_volatility = np.sqrt(2 / 3 * 200 * 39 * 252) * 0.01 / 50
    printed_percentage = float(output.split()[-2].rstrip("%"))
    assert printed_percentage == pytest.approx(100 * annualized_volatility, rel=0.05)
    depth_feature = kit.book_feature(name="depth")(lambda book: book.l3)
    assert kit.build_features(kit.DataFolder(tmp_path / "out"), [depth_feature]).squeeze().tolist() == [7.5] * 5


@pytest.mark.parametrize(
    ("file_text", "options", "message"),
    [
        ("20240116 093000250,1.1,1.2,0\n", {}, "has no header. Give --layout NAME, or its columns with --names"),
        ("1,2\n", {"layout": "histdata"}, "has 2 columns, not the 3"),
        ("1,2\n", {"layout": "lobster"}, "does not match the layout's `file_name`"),
        ("1,2\n", {"layout": "tak"}, "Did you mean 'taq'"),
        ("timestamp,price,size\n2024-01-16 09:30,1,1\n", {}, "no column 'symbol'.*--symbol"),
        (
            "timestamp,price,size\n1705397400000,1,1\n1705397400000000,1,1\n",
            {"symbol": "A"},
            "line 3.*unit of the first",
        ),
        ("timestamp,price,size\n9999-12-31 00:00:00,1,1\n", {"symbol": "A"}, "from 1970 to 2260"),
        ("timestamp,price,size\n2024-01-16 09:30,-37.6,1\n", {"symbol": "A"}, "negative price"),
        ("timestamp,price,size" + ",1" * 600_000, {}, "one row on each line"),
        ("timestamp,price,size\n", {"symbol": "A", "where": ["ex=N"]}, "--where ex=N: no file has that column"),
        ("timestamp,price,size\n", {"symbol": "A", "keep": ["side"]}, "--keep side: no file has that column"),
        ("timestamp,price,size\n", {"symbol": "A", "keep": ["Start"]}, "--keep start: that name is reserved"),
        ("timestamp,symbol,bid,ask_price1,price,size\n", {"columns": {"bid_price1": "bidd"}}, "=bidd: no file has"),
        ("", {"window": 86_400, "stride": 1}, "--stride of 58"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_import_error_names_cause(tmp_path, run_import, file_text, options, message):
    path = tmp_path / "ticks.csv"
    path.write_text(file_text)

    with pytest.raises(kit.InputError, match=message):
        run_import(path, **options)
