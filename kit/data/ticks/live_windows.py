"""The input windows of a live forecast, computed from ticks in memory by the importer's stages.

The *origin* is the time at which the input windows end and the forecast period starts.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kit.data.tabular import sql
from kit.data.tabular.tables import FILTERED_ROW, normalize_column_name
from kit.data.tabular.timestamps import NANOSECONDS_PER_SECOND
from kit.data.ticks.clock import ExchangeClock
from kit.data.ticks.grid import BucketSettings, build_grid
from kit.data.ticks.importer import clean_tables
from kit.data.ticks.layout import read_schemas
from kit.data.ticks.loader import Loader
from kit.data.ticks.realized_measures import compute_realized_measures
from kit.data.ticks.sessions import ALL_DAY
from kit.data.ticks.writer import collect_input_rows, write_partition, write_realized_measures
from kit.errors import InputError

TickFrames = tuple[pd.DataFrame | None, pd.DataFrame | None, pd.DataFrame | None]  # quotes, trades and bars


@dataclass(frozen=True)
class LiveBuckets:
    """The buckets that `write_live_windows` wrote.

    Attributes
    ----------
    symbols : tuple of str
        The symbols, in the order of their stock_ids.
    table : pandas.DataFrame
        The ``stock_id``, ``time_id`` and ``start`` of each bucket. The largest time_id ends at the origin.
    """

    symbols: tuple[str, ...]
    table: pd.DataFrame


def load_frames(
    database: sql.Database,
    frames: TickFrames,
    timezone: str | None,
    read_options: Mapping[str, Any],
    training_symbols: Sequence[str],
) -> Loader:
    """Load DataFrames of ticks with the options of an earlier import.

    Parameters
    ----------
    database : Database
        It receives the tables.
    frames : tuple
        The quotes, trades and bars, each a DataFrame or None.
    timezone : str or None
        The exchange's time zone.
    read_options : mapping
        The entry ``reading`` of the import's dataset.json. Column mappings and row filters apply only if a frame has
        their column, so the frames may also have the standard column names.
    training_symbols : sequence of str
        The import's symbols. If there is only one, the frames need no symbol column.
    """
    present_frames = [frame for frame in frames if frame is not None]
    if not present_frames or not all(isinstance(frame, pd.DataFrame) for frame in present_frames):
        raise InputError("`forecast` takes DataFrames of quotes, trades or bars. For files, use `kit import`.")
    header = [str(name) for frame in present_frames for name in (*frame.index.names, *frame.columns)]
    header_names = set(map(normalize_column_name, header))

    def has_column(name: str) -> bool:
        return normalize_column_name(name) in header_names

    columns = {
        standard_name: name
        for standard_name, name in read_options.get("columns", {}).items()
        if has_column(name.partition("+")[0])
    }
    row_filters = [text for text in read_options.get("where", []) if has_column(text.partition("=")[0].rstrip("!"))]
    keep = read_options.get("keep", [])
    schemas = read_schemas(None, columns, (), keep)
    if Path(read_options.get("layout", "")).is_file():
        schemas = read_schemas(read_options["layout"], columns, (), keep) + schemas

    has_symbol_column = any(schema.find_columns("symbol", header) for schema in schemas)
    symbol = training_symbols[0] if len(training_symbols) == 1 and not has_symbol_column else None
    date_order = read_options.get("date_order")
    loader = Loader(database, ExchangeClock(timezone), schemas, symbol, row_filters, keep, date_order)
    loader.load_sources(*frames)
    return loader


def parse_origin(at: Any) -> pd.Timestamp:
    """Convert the argument `at` of `Forecaster.forecast`, a timestamp or ISO 8601 text, to a Timestamp."""
    with suppress(ValueError):
        origin = datetime.fromisoformat(at.strip()) if isinstance(at, str) else at
        if isinstance(origin, datetime | np.datetime64) and not pd.isna(origin):
            return pd.Timestamp(origin)
    raise InputError(f"at={at!r} is not a timestamp. Give one, or text such as '2024-01-31 09:30:00'.")


def write_live_windows(
    loader: Loader,
    settings: BucketSettings,
    origin: pd.Timestamp | None,
    history_end: pd.Timestamp | None,
    directory: Path,
) -> LiveBuckets:
    """Clean the loaded ticks, and write each symbol's input windows and realized measures as a test split.

    All windows are stored under stock_id 0, with their row index in `LiveBuckets.table` as the time_id. Features are
    computed one stock at a time, so any number of symbols then takes a single pass.

    Parameters
    ----------
    loader : Loader
        The result of `load_frames`.
    settings : BucketSettings
        The settings of the training data.
    origin : pandas.Timestamp or None
        The end of the windows. By default it is the end of the last tick's second, or of the last bar.
    history_end : pandas.Timestamp or None
        If given, the windows of the grid that start after it are written too, for steps that read earlier buckets.
    directory : Path
        The directory to write to.
    """
    database = loader.database
    if origin is None:
        last_second = _find_last_second(loader)
        symbols, prices, _ = clean_tables(loader)
        origin_second = last_second + prices.bar_seconds
    else:
        origin_second = _exclude_ticks_from(loader, origin)
        symbols, prices, _ = clean_tables(loader)

    last_start = origin_second - settings.window
    start_seconds = np.array([last_start])
    if history_end is not None:
        # Only an inferred all-day session gives a grid that continues through midnight.
        grid_settings = replace(settings, sessions=()) if settings.sessions == ALL_DAY else settings
        grid_starts = build_grid(grid_settings, prices.summarize_minutes(database)).starts
        is_new = (grid_starts > history_end.timestamp()) & (grid_starts < last_start)
        start_seconds = np.append(grid_starts[is_new], last_start)
    grid_table = pd.DataFrame({"time_id": np.arange(len(start_seconds)), "start": start_seconds})
    buckets = pd.DataFrame({"stock_id": range(len(symbols))}).merge(grid_table, how="cross")
    database.register_view("grid", grid_table)
    database.register_view("buckets", buckets.assign(split="test"))

    bucket_index = f"stock_id * {len(start_seconds)} + time_id"
    rows_query = f"SELECT {bucket_index} AS time_id, * EXCLUDE (split, stock_id, time_id) FROM input_rows"
    for kind in loader.numeric_columns:
        source = "book" if kind == "quotes" else "trade"
        collect_input_rows(database, source, settings.window)
        write_partition(database, rows_query, directory / f"{source}_test.parquet", stock_id=0)
    compute_realized_measures(database, prices, settings, settings.sessions, loader.numeric_columns)
    write_realized_measures(database, directory, test_start=0)

    start_times = pd.to_datetime(buckets.start, unit="s").astype("datetime64[ns]")
    return LiveBuckets(symbols, buckets.assign(start=start_times))


def _find_last_second(loader: Loader) -> int:
    """Return the second of the last loaded tick, in the exchange's local time."""
    last_seconds = []
    for kind in loader.numeric_columns:
        local_rows = loader.clock.build_local_time_query(loader.database, kind)
        last_second = loader.database.fetch_value(
            f"SELECT max(local_time) // {NANOSECONDS_PER_SECOND} FROM {local_rows}"
        )
        last_seconds.append(last_second or 0)
    return max(last_seconds)


def _exclude_ticks_from(loader: Loader, origin: pd.Timestamp) -> int:
    """Mark the ticks from the second of `origin` on as filtered, and return that second in local time."""
    database, zone = loader.database, loader.clock.zone
    if origin.tz and not zone:
        raise InputError(
            f"at={origin} has a time zone, and the ticks have none. Give it in the ticks' local time, without a zone."
        )
    if origin.tz:
        aware_origin = origin
        local_origin = origin.tz_convert(zone).tz_localize(None)
    else:
        aware_origin = origin.tz_localize(zone or "UTC", ambiguous=True, nonexistent="shift_forward")
        local_origin = origin
    utc_second = aware_origin.value // NANOSECONDS_PER_SECOND
    local_second = local_origin.value // NANOSECONDS_PER_SECOND

    is_excluded = f"timestamp // {NANOSECONDS_PER_SECOND} >= if(is_zone_aware, {utc_second}, {local_second})"
    for kind in loader.numeric_columns:
        database(f"UPDATE {kind} SET fault = {FILTERED_ROW} WHERE {is_excluded}")
    if not any(database.fetch_value(f"SELECT bool_or(fault IS NULL) FROM {kind}") for kind in loader.numeric_columns):
        raise InputError(f"There is no tick before {origin}. Check `at` and its time zone.")
    return local_second
