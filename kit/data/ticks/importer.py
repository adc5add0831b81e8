"""`import_ticks`, which runs the stages of an import in order."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from kit._runtime.filesystem import create_directory_atomically, write_json
from kit.data.dataset import FORMAT_VERSION
from kit.data.tabular import sql
from kit.data.tabular.timestamps import DateOrder
from kit.data.ticks.buckets import select_buckets, validate_row_count
from kit.data.ticks.cleaning import Cleaner
from kit.data.ticks.clock import ExchangeClock
from kit.data.ticks.files import Source, count_file_bytes
from kit.data.ticks.grid import BucketSettings, Grid, build_grid, parse_bucket_settings
from kit.data.ticks.layout import TableKind, read_schemas
from kit.data.ticks.loader import COMMON_COLUMNS, Loader
from kit.data.ticks.noise import detect_noisy_hours
from kit.data.ticks.price_series import PriceSeries
from kit.data.ticks.realized_measures import compute_realized_measures
from kit.data.ticks.sessions import count_trading_seconds, format_session
from kit.data.ticks.summary import ImportSummary
from kit.data.ticks.writer import write_csv_files, write_input_rows, write_realized_measures
from kit.errors import InputError

MIN_MEMORY_MB = 250
# Files above this fraction of the memory limit would spill to disk, which is slower than a database on disk.
MAX_IN_MEMORY_FRACTION = 0.3
# The columns that the importer's queries add next to those of `keep`.
RESERVED_COLUMNS = {
    *COMMON_COLUMNS,
    "confirmed_second",
    "is_repeated_hour",
    "local_time",
    "occurrence_number",
    "order_in_second",
    "rule_index",
    "second",
    "seconds_in_bucket",
    "source_row",
    "split",
    "start",
    "stock_id",
    "time_block",
    "time_id",
}


def import_ticks(
    quotes: Source | None = None,
    trades: Source | None = None,
    *,
    out: str | Path,
    bars: Source | None = None,
    window: int = 600,
    horizon: int = 600,
    stride: int | None = None,
    sessions: Sequence[str] | None = None,
    timezone: str | None = None,
    layout: str | Path | None = None,
    names: Sequence[str] = (),
    columns: Mapping[str, str] | None = None,
    symbol: str | None = None,
    where: Sequence[str] | Mapping[str, object] = (),
    keep: Sequence[str] = (),
    test_from: str | None = None,
    date_order: DateOrder | None = None,
    memory_mb: int = 1000,
) -> ImportSummary:
    """Create a data directory from timestamped quotes with or without trades, from trades alone, or from bars.

    A bucket is an input window followed by a target window. Its target is the realized volatility
    ``sqrt(sum(r**2))``, over the log returns ``r`` between the seconds of the target window. It is not annualized.
    docs/own-ticks.md has the rules by which rows are cleaned and buckets are dropped.

    Parameters
    ----------
    quotes : DataFrame, path or list of paths, optional
        Rows with ``timestamp``, ``symbol``, ``bid_price1`` and ``ask_price1``, and optionally sizes, level 2 and
        ``venue``. A path is a CSV, Parquet or Databento file, a directory or a glob pattern. Files here that have the
        columns of trades or bars are read as such.
    trades : DataFrame, path or list of paths, optional
        Rows with ``timestamp``, ``symbol``, ``price`` and ``size``, and optionally ``order_count``. Without `quotes`,
        their prices give the target.
    out : path
        The directory to create. It must not exist, or be empty. It appears only when it is complete.
    bars : DataFrame, path or list of paths, optional
        Rows with ``timestamp`` (the opening time), ``symbol`` and ``close``, and optionally ``open``, ``high``,
        ``low``, ``volume`` and ``order_count``. They cannot be combined with quotes or trades.
    window : int, default 600
        The length of the input window, in seconds: from 1 to 86,400.
    horizon : int, default 600
        The length of the target window, in seconds: from 2 to 86,400.
    stride : int, optional
        The seconds between bucket starts. By default, the longer of `window` and `horizon`.
    sessions : sequence of str, optional
        The trading hours in the exchange's local time, such as ``["09:30-11:30", "13:00-15:00"]``. A session may cross
        midnight. By default they are inferred from the ticks.
    timezone : str, optional
        The exchange's IANA time zone, such as "America/New_York". Zone-aware and epoch timestamps are converted to it,
        and naive ones are taken to be in it. By default it is the layout's, or else the timestamps' own, or UTC.
    layout : str or path, optional
        A vendor's name, or a TOML file as docs/vendors.md describes. By default it is detected from the header.
    names : sequence of str, optional
        The column names of a file without a header.
    columns : mapping of str to str, optional
        The files' name for each standard column that differs, such as ``{"bid_price1": "Bid"}``. The value "DATE+TIME"
        joins two columns, and a key such as "trades.timestamp" applies to one table only.
    symbol : str, optional
        The symbol of all rows. By default it comes from a column, a directory such as ``symbol=AAPL``, or a file name.
    where : sequence of str or mapping, optional
        Row filters, such as ``["EX=N,P", "COND!=X"]`` or ``{"EX": "N"}``. Each applies to the files with that column.
    keep : sequence of str, optional
        Further numeric columns to store for features to read, such as "bid_size3". Each second keeps its last value.
    test_from : str, optional
        A date or time in the exchange's local time. Buckets that start from then on form the test split. By default
        there is no test split.
    date_order : {"dmy", "mdy", "ymd"}, optional
        The order of the fields in a date. It is needed only where all dates are ambiguous.
    memory_mb : int, default 1000
        The memory limit of the import's tables, at least 250. The excess is stored on disk, next to `out`.

    Returns
    -------
    ImportSummary
        The directory as ``out``, its symbols and sessions, and the counts of kept and dropped buckets and rows. Print
        it for a report.

    Raises
    ------
    InputError
        If an argument or a file is invalid, or no bucket is valid. Nothing is then written.
    """
    settings = parse_bucket_settings(window, horizon, stride, sessions, test_from, date_order)
    if memory_mb < MIN_MEMORY_MB:
        raise InputError(f"memory_mb is {memory_mb}. Give {MIN_MEMORY_MB} or more.")
    if isinstance(where, Mapping):
        where = [f"{column}={value}" for column, value in where.items()]
    where = [where] if isinstance(where, str) else list(where)
    keep = [keep] if isinstance(keep, str) else list(keep)
    names = names.split(",") if isinstance(names, str) else names
    columns = dict(columns or {})
    _validate_keep(keep)
    schemas = read_schemas(layout, columns, names, keep)

    # A live forecast reads its ticks with the same options.
    read_options: dict[str, object] = {"columns": columns, "where": where, "keep": keep, "date_order": date_order}
    if layout and Path(layout).expanduser().is_file():
        read_options["layout"] = str(Path(layout).expanduser().resolve())

    input_bytes = sum(count_file_bytes(source) for source in (quotes, trades, bars))
    is_on_disk = input_bytes > MAX_IN_MEMORY_FRACTION * memory_mb * 1e6
    with (
        create_directory_atomically(Path(out)) as staging_directory,
        sql.open_database(staging_directory.parent, memory_mb, is_on_disk) as database,
    ):
        loader = Loader(database, ExchangeClock(timezone), schemas, symbol, where, keep, date_order)
        loader.load_sources(quotes, trades, bars)
        _validate_session_zone(settings, loader.clock)
        summary, grid = _write_dataset(loader, settings, staging_directory, Path(out))
        _write_metadata(staging_directory, summary, grid, read_options)
        return summary


def clean_tables(loader: Loader) -> tuple[tuple[str, ...], PriceSeries, Counter[str]]:
    """Clean the tables that `loader` has loaded.

    Returns
    -------
    symbols : tuple of str
        The symbols, in the order of their stock_ids.
    prices : PriceSeries
        The table that gives the target: the quotes if there are any, and otherwise the trades or bars.
    cleaned_counts : Counter
        The number of rows that each rule dropped or changed.
    """
    loaded_kinds = loader.numeric_columns.keys()
    kinds_by_priority: tuple[TableKind, ...] = ("quotes", "trades", "bars")
    price_kind = next(kind for kind in kinds_by_priority if kind in loaded_kinds)

    cleaner = Cleaner(loader.database, loader.clock, loader.numeric_columns)
    symbols = cleaner.assign_stock_ids(price_kind)
    if "quotes" in loaded_kinds:
        cleaner.clean_quotes()
    if "trades" in loaded_kinds:
        cleaner.clean_trades()
    bar_seconds = cleaner.clean_bars() if "bars" in loaded_kinds else 1

    prices = PriceSeries("book" if price_kind == "quotes" else "trade", bar_seconds)
    if not loader.database.fetch_value(f"SELECT count(*) FROM {prices.table}"):
        reasons = _format_reasons(cleaner.row_counts)
        raise InputError(f"There is no usable {price_kind.removesuffix('s')}{reasons}. Check the files and --column.")
    return symbols, prices, cleaner.row_counts


def _write_dataset(
    loader: Loader, settings: BucketSettings, staging_directory: Path, output_directory: Path
) -> tuple[ImportSummary, Grid]:
    """Clean the loaded tables, select the buckets, and write all files but dataset.json to `staging_directory`."""
    database = loader.database
    symbols, prices, cleaned_counts = clean_tables(loader)
    _validate_bar_length(prices.bar_seconds, settings)
    validate_row_count(database, prices, settings)
    detect_noisy_hours(database, prices, symbols)

    grid = build_grid(settings, prices.summarize_minutes(database))
    kept_counts, dropped_counts = select_buckets(database, grid, prices)
    _validate_bucket_counts(kept_counts, dropped_counts, grid)

    write_input_rows(database, staging_directory, prices.table, settings.window)
    untraded_count = None
    if "quotes" in loader.numeric_columns and "trades" in loader.numeric_columns:
        traded_count = write_input_rows(database, staging_directory, "trade", settings.window)
        if not traded_count and not loader.has_embedded_trades:
            raise InputError(
                "No usable trade falls in a bucket. Check that trades and quotes have the same symbols, "
                "dates and time zone, or import the quotes alone."
            )
        untraded_count = kept_counts.total() - traded_count
    write_csv_files(database, staging_directory, symbols, has_test_split=settings.test_from is not None)
    compute_realized_measures(database, prices, settings, grid.sessions, loader.numeric_columns)
    write_realized_measures(database, staging_directory, grid.test_start)

    [(first_start, last_start)] = database.fetch_rows("SELECT min(start), max(start) FROM buckets")
    summary = ImportSummary(
        out=output_directory,
        symbols=symbols,
        train_buckets=kept_counts["train"],
        test_buckets=kept_counts["test"],
        buckets_without_trades=untraded_count,
        dropped=_sort_nonzero_counts(dropped_counts),
        cleaned=_sort_nonzero_counts(cleaned_counts),
        layouts=tuple(dict.fromkeys(schema.layout for schema in loader.used_schemas)),
        price=loader.price_type,
        sessions=tuple(map(format_session, grid.sessions)),
        timezone=loader.clock.zone,
        dates=(_format_time(first_start, unit="D"), _format_time(last_start, unit="D")),
        hours_a_year=grid.seconds_per_year / 3600,
        volatility=_compute_annualized_medians(database, grid, symbols),
    )
    return summary, grid


def _write_metadata(directory: Path, summary: ImportSummary, grid: Grid, read_options: Mapping[str, object]) -> None:
    metadata = {
        "format": FORMAT_VERSION,
        "window": grid.settings.window,
        "horizon": grid.settings.horizon,
        "stride": grid.settings.stride,
        "simulated": False,
        "reading": read_options,
        "seconds_a_day": count_trading_seconds(grid.sessions),
        "timezone": summary.timezone,
        "price": summary.price,
        "sessions": summary.sessions,
        "hours_a_year": summary.hours_a_year,
        "dropped": summary.dropped,
        "cleaned": summary.cleaned,
        "volatility": summary.volatility,
    }
    write_json(directory / "dataset.json", metadata)


def _compute_annualized_medians(database: sql.Database, grid: Grid, symbols: Sequence[str]) -> dict[str, float]:
    """Compute each symbol's median training target, scaled to a year of trading."""
    medians = database.fetch_rows(
        "SELECT stock_id, median(target) FROM buckets WHERE split = 'train' GROUP BY stock_id ORDER BY stock_id"
    )
    annualization_factor = (grid.seconds_per_year / grid.settings.horizon) ** 0.5
    return {symbols[stock_id]: median * annualization_factor for stock_id, median in medians}


def _validate_keep(keep: Sequence[str]) -> None:
    reserved_names = sorted(RESERVED_COLUMNS.intersection(map(str.lower, keep)))
    if reserved_names:
        name = reserved_names[0]
        raise InputError(f"--keep {name}: that name is reserved. Write --keep my_{name} --column my_{name}={name}.")


def _validate_session_zone(settings: BucketSettings, clock: ExchangeClock) -> None:
    if settings.sessions and clock.configured_zone is None and clock.zone == "UTC":
        raise InputError(
            "The timestamps are in UTC or have offsets, so the sessions need a time zone. "
            "Give the exchange's with --timezone, such as America/New_York or UTC."
        )


def _validate_bar_length(bar_seconds: int, settings: BucketSettings) -> None:
    if settings.window < bar_seconds or settings.horizon < 2 * bar_seconds:
        raise InputError(
            f"The bars are {bar_seconds} s long, with window={settings.window} and horizon={settings.horizon}. "
            "Give a --window of at least one bar, and a --horizon of at least two."
        )


def _validate_bucket_counts(kept_counts: Counter[str], dropped_counts: Counter[str], grid: Grid) -> None:
    """Raise InputError if a requested test split or the whole import is empty.

    An empty training split is valid: that is how new data is imported for a forecast.
    """
    reasons = _format_reasons(dropped_counts)
    if grid.settings.test_from is not None and not kept_counts["test"]:
        raise InputError(
            f"There is no bucket from {_format_time(grid.settings.test_from)} on{reasons}; the ticks end "
            f"at {_format_time(grid.last_tick_second)}. Give an earlier --test-from."
        )
    if not kept_counts.total():
        sessions = ", ".join(map(format_session, grid.sessions))
        raise InputError(
            f"No bucket of {grid.settings.window_plus_horizon} s is valid in the sessions {sessions}{reasons}. "
            "Shorten --window and --horizon, or set --sessions and --timezone to match the ticks."
        )


def _sort_nonzero_counts(counts: Counter[str]) -> dict[str, int]:
    return {reason: count for reason, count in sorted(counts.items()) if count > 0}


def _format_reasons(counts: Counter[str]) -> str:
    """Format `counts` as a parenthesis to append to a sentence, or as "" if all are zero."""
    reasons = "; ".join(f"{reason}: {count:,}" for reason, count in _sort_nonzero_counts(counts).items())
    return f" ({reasons})" if reasons else ""


def _format_time(seconds_since_1970: int, unit: str = "s") -> str:
    """Format a local time to the precision of a NumPy `unit`: "D" for the date, or "s" for date and time."""
    return str(np.datetime64(int(seconds_since_1970), "s").astype(f"datetime64[{unit}]")).replace("T", " ")
