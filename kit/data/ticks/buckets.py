"""The selection of valid buckets, and the computation of their targets."""

from collections import Counter

import numpy as np
import pandas as pd

from kit.data.partitions import MAX_STOCK_ROW_COUNT
from kit.data.tabular import sql
from kit.data.ticks.grid import BucketSettings, Grid, compute_edge_tolerance
from kit.data.ticks.price_series import MAX_ROUNDING_ERROR, PriceSeries
from kit.data.ticks.sessions import MIN_BREAK_SECONDS
from kit.errors import InputError

MIN_OUTAGE_SECONDS = 60
# A gap between rows is an outage (a trading halt or missing data) if it is this many times the bucket's mean gap.
SHORT_OUTAGE_GAP_RATIO = 30
# For a gap of at least MIN_BREAK_SECONDS, these lower ratios suffice. Bars arrive at regular intervals.
LONG_OUTAGE_GAP_RATIO_FOR_TICKS = 10
LONG_OUTAGE_GAP_RATIO_FOR_BARS = 3
# An outage that crosses a bucket's edge counts only if more than this many mean gaps of it lie inside.
MIN_EDGE_OVERLAP_GAP_RATIO = 3


def join_with_grid(rows_query: str, length_seconds: int) -> str:
    """Return a SQL join of `rows_query` with each bucket of ``grid`` whose first `length_seconds` contain the row."""
    # The equality on time_block makes this a hash join, whose cost is proportional to its result.
    blocks = f"unnest([start // {length_seconds}, start // {length_seconds} + 1])"
    return f"""{rows_query} JOIN (SELECT *, {blocks} AS time_block FROM grid)
        ON second // {length_seconds} = time_block AND second >= start AND second < start + {length_seconds}"""


def validate_row_count(database: sql.Database, prices: PriceSeries, settings: BucketSettings) -> None:
    """Raise InputError if overlapping input windows would give one symbol more rows than can be read back."""
    counts_query = f"SELECT count(*) AS row_count FROM {prices.table} GROUP BY stock_id"
    max_row_count = database.fetch_value(f"SELECT max(row_count) FROM ({counts_query})")
    output_row_count = max_row_count * settings.window // settings.stride
    if output_row_count > MAX_STOCK_ROW_COUNT:
        raise InputError(
            f"With --stride {settings.stride}, overlapping windows would give one symbol {output_row_count:,} rows, "
            f"and the limit is {MAX_STOCK_ROW_COUNT:,}. Increase --stride, or import a shorter period."
        )


def select_buckets(database: sql.Database, grid: Grid, prices: PriceSeries) -> tuple[Counter[str], Counter[str]]:
    """Create the tables ``grid``, ``buckets`` and ``outcomes``. The table ``noisy_hours`` must exist.

    The target is ``sqrt(sum(r**2))`` over the log returns between rows that both lie in the target window. A test
    bucket is validated on its input window alone. It has an outcome if it also passes the rules for training.

    Returns
    -------
    kept_counts : Counter
        The number of valid buckets, by split.
    dropped_counts : Counter
        The number of invalid buckets, by the first rule that they fail.
    """
    _create_candidates(database, grid, prices)
    drop_cases = " ".join(
        f"WHEN {condition} THEN {sql.quote_literal(reason)}"
        for reason, condition in _build_drop_conditions(grid, prices).items()
    )
    split = f"if(is_test, 'test', if(start < {grid.test_start}, 'train', 'outcome'))"
    with_split = f"(SELECT *, rowid AS candidate_id, {split} AS split FROM candidates)"
    validated = f"(SELECT *, CASE {drop_cases} END AS drop_reason FROM {with_split})"

    select_valid = f"SELECT stock_id, time_id, start, split, target FROM {validated} WHERE drop_reason IS NULL"
    database(f"CREATE TABLE buckets AS {select_valid} AND split <> 'outcome'")
    database(f"CREATE TABLE outcomes AS {select_valid} AND split = 'outcome'")

    kept_counts = database.fetch_rows("SELECT split, count(*) FROM buckets GROUP BY split")
    dropped_counts = database.fetch_rows(f"""
        SELECT drop_reason, count(*) FROM {validated}
        WHERE drop_reason IS NOT NULL AND split <> 'outcome' GROUP BY drop_reason""")
    return Counter(dict(kept_counts)), Counter(dict(dropped_counts))


def _create_candidates(database: sql.Database, grid: Grid, prices: PriceSeries) -> None:
    """Create the table ``candidates``, with the target, row counts and gaps of each bucket that contains a row.

    ``leading_gap`` is the gap that crosses the bucket's start, and ``leading_overlap`` is its part inside the bucket.
    The ``trailing_`` columns are the same for its end. ``mean_gap`` excludes the bucket's longest gap.
    """
    window_seconds = grid.settings.window
    window_plus_horizon = grid.settings.window_plus_horizon
    grid_rows = pd.DataFrame({"time_id": np.arange(len(grid.starts), dtype=np.int32), "start": grid.starts})
    grid_rows["is_test"] = grid.starts >= grid.test_start
    # Each test bucket is a candidate twice: with its input window only, and with both windows for its outcome.
    outcome_rows = grid_rows[grid_rows.is_test].assign(is_test=False)
    database.register_view("grid", pd.concat([grid_rows, outcome_rows]))

    bucket_rows = f"""(
        SELECT *, if(is_test, {window_seconds}, {window_plus_horizon}) AS length_seconds
        FROM {join_with_grid(prices.returns_query, window_plus_horizon)})"""
    database(f"""CREATE TABLE candidates AS
        SELECT stock_id, time_id, start, is_test, length_seconds,
            count_if(second < start + {window_seconds}) AS input_row_count,
            count(*) - input_row_count AS target_row_count,
            sqrt(fsum(log_return * log_return) FILTER (previous_second >= start + {window_seconds})) AS target,
            coalesce(max(second - previous_second) FILTER (previous_second >= start), 0) AS max_inner_gap,
            min(second) - start AS leading_overlap,
            min(second) - min(previous_second) AS leading_gap,
            start + length_seconds - max(second) AS trailing_overlap,
            max(next_second) - max(second) AS trailing_gap,
            (length_seconds - greatest(max_inner_gap, leading_overlap, trailing_overlap)) / count(*) AS mean_gap
        FROM {bucket_rows}
        WHERE second < start + length_seconds
        GROUP BY stock_id, time_id, start, is_test, length_seconds""")
    database.register_view("grid", grid_rows)


def _build_drop_conditions(grid: Grid, prices: PriceSeries) -> dict[str, str]:
    """Return a SQL condition on ``candidates`` for each reason to drop one. dataset.json stores the reasons."""
    settings = grid.settings
    row_noun = "trade" if prices.bar_seconds == 1 else "bar"
    if prices.table == "book":
        row_noun = "quote"
    end = "start + length_seconds"
    tolerance = f"if(is_test, {compute_edge_tolerance(settings.window)}, {compute_edge_tolerance(settings.horizon)})"
    noisy_candidate_ids = """
        SELECT candidate.rowid FROM candidates AS candidate JOIN noisy_hours
        ON candidate.stock_id = noisy_hours.stock_id
            AND candidate.start < 3600 * (hour + 1)
            AND candidate.start + candidate.length_seconds > 3600 * hour"""
    has_outage = _build_outage_condition(settings, prices)
    return {
        "the data ends too soon": f"{end} > {grid.last_tick_second} + 1 + {tolerance}",
        "the target reaches into the test split": f"split = 'train' AND {end} > {grid.test_start}",
        f"no {row_noun} in the input window": "input_row_count = 0",
        f"fewer than two {row_noun}s in the target window": "NOT is_test AND target_row_count < 2",
        "a halt, an early close or a hole in the feed": f"NOT is_test AND ({has_outage})",
        "an hour of extreme noise": f"NOT is_test AND candidate_id IN ({noisy_candidate_ids})",
        "zero target": f"NOT is_test AND target <= {MAX_ROUNDING_ERROR}",
    }


def _build_outage_condition(settings: BucketSettings, prices: PriceSeries) -> str:
    """Return a SQL condition for a gap that is long for this feed, and that covers a material part of the bucket."""
    shorter_window = min(settings.window, settings.horizon)
    min_outage = int(np.clip(shorter_window // 5, MIN_OUTAGE_SECONDS, MIN_BREAK_SECONDS))
    long_ratio = LONG_OUTAGE_GAP_RATIO_FOR_TICKS if prices.bar_seconds == 1 else LONG_OUTAGE_GAP_RATIO_FOR_BARS
    long_threshold = f"greatest({MIN_BREAK_SECONDS}, {long_ratio} * mean_gap)"
    threshold = f"greatest({min_outage}, least({SHORT_OUTAGE_GAP_RATIO} * mean_gap, {long_threshold}))"
    min_overlap = f"greatest({compute_edge_tolerance(shorter_window)}, {MIN_EDGE_OVERLAP_GAP_RATIO} * mean_gap)"
    return f"""max_inner_gap >= {threshold}
        OR (leading_gap >= {threshold} AND leading_overlap > {min_overlap})
        OR (trailing_gap >= {threshold} AND trailing_overlap > {min_overlap})"""
