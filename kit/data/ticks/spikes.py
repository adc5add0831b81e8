"""The spike filter, which separates bad ticks, after which the price reverts, from jumps that persist.

Only later ticks can separate the two. So a suspect tick is delayed until they confirm it, and an input window that
ends earlier excludes it. A window's content therefore never depends on a tick after the window.
"""

import numpy as np
import pandas as pd

from kit._runtime.jit import compile_kernel
from kit.data.tabular import sql

# The special results of `classify_ticks`. Any other result is the second at which a jump was confirmed.
SPIKE = -1
NOT_SUSPECT = 0

# A move is a relative price change. It is suspect above a threshold, which is a multiple of the recent moves' RMS.
THRESHOLD_TO_RMS_RATIO = 15
MIN_THRESHOLD = 0.001
DEFAULT_THRESHOLD = 0.05  # applies while there are too few moves for an RMS
MIN_RMS_MOVE_COUNT = 5
MAX_RMS_MOVE_COUNT = 30
MAX_RMS_LOOKBACK_ROW_COUNT = 300

REVERSION_FRACTION = 0.25  # the price has reverted when at most this fraction of the move remains
CONFIRMATION_ROW_COUNT = 3
# A large move must also persist for this time, because a feed can be wrong for many consecutive ticks.
LARGE_MOVE_CONFIRMATION_SECONDS = 60
MIN_LARGE_MOVE = 0.01

BATCH_ROW_COUNT = 2**21
BATCH_OVERLAP_ROW_COUNT = 2000  # context on each side, so that batch boundaries do not change the result


def remove_spikes(database: sql.Database, table: str, bid_column: str, ask_column: str) -> int:
    """Delete the spikes from `table`, and return their number.

    It also creates ``{table}_delayed``, with the ``confirmed_second`` of each suspect row that was kept.

    Parameters
    ----------
    database : Database
        The database that holds `table`.
    table : str
        The name of a table that is sorted by stock_id and second.
    bid_column, ask_column : str
        Its price columns. For trades, both are the trade price.
    """
    batches = [pd.DataFrame({"row_index": [], "confirmed_second": []}, dtype="int64")]
    for batch_start in range(0, database.fetch_value(f"SELECT count(*) FROM {table}"), BATCH_ROW_COUNT):
        batch_stop = batch_start + BATCH_ROW_COUNT
        read_start = max(0, batch_start - BATCH_OVERLAP_ROW_COUNT)
        columns = database(f"""
            SELECT stock_id, second, {bid_column} AS bid, {ask_column} AS ask FROM {table}
            WHERE rowid >= {read_start} AND rowid < {batch_stop + BATCH_OVERLAP_ROW_COUNT}""").fetchnumpy()
        statuses = classify_ticks(*(np.asarray(values) for values in columns.values()))
        statuses = statuses[batch_start - read_start : batch_stop - read_start]
        offsets = np.flatnonzero(statuses != NOT_SUSPECT)
        batches.append(pd.DataFrame({"row_index": batch_start + offsets, "confirmed_second": statuses[offsets]}))

    suspect_rows = pd.concat(batches)
    database.register_view("suspect_rows", suspect_rows)
    database(f"""CREATE TABLE {table}_delayed AS
        SELECT stock_id, second, confirmed_second
        FROM {table} JOIN suspect_rows ON {table}.rowid = suspect_rows.row_index WHERE confirmed_second <> {SPIKE}""")
    database(f"""DELETE FROM {table}
        WHERE rowid IN (SELECT row_index FROM suspect_rows WHERE confirmed_second = {SPIKE})""")
    return int((suspect_rows.confirmed_second == SPIKE).sum())


@compile_kernel
def classify_ticks(stock_ids: np.ndarray, seconds: np.ndarray, bids: np.ndarray, asks: np.ndarray) -> np.ndarray:
    """Return for each row `NOT_SUSPECT`, `SPIKE`, or the second at which later ticks confirmed it as a jump.

    All arrays have the shape (row_count,), and must be sorted by stock_id and second.
    """
    row_count = len(stock_ids)
    statuses = np.full(row_count, NOT_SUSPECT, np.int64)
    row = 0
    last_valid_row = -1
    first_stock_row = 0
    while row < row_count:
        if last_valid_row < 0 or stock_ids[row] != stock_ids[last_valid_row]:
            first_stock_row = row
            if _is_opening_spike(stock_ids, bids, asks, row):
                statuses[row] = SPIKE
                row += 1
        else:
            move = _compute_move(bids, asks, last_valid_row, row)
            threshold = MIN_THRESHOLD
            if move > MIN_THRESHOLD:  # skips the costly RMS for most rows
                threshold = _compute_threshold(bids, asks, statuses, first_stock_row, last_valid_row)
            if move > threshold:
                min_seconds = LARGE_MOVE_CONFIRMATION_SECONDS if move > max(MIN_LARGE_MOVE, 2 * threshold) else 0
                stop_row, is_confirmed = _follow_move(stock_ids, seconds, bids, asks, last_valid_row, row, min_seconds)
                if not is_confirmed:
                    statuses[row:stop_row] = SPIKE
                    row = stop_row
                    continue
                for delayed_row in range(row, stop_row):
                    statuses[delayed_row] = max(statuses[delayed_row], seconds[stop_row])
        last_valid_row = row
        row += 1
    return statuses


@compile_kernel
def _follow_move(
    stock_ids: np.ndarray,
    seconds: np.ndarray,
    bids: np.ndarray,
    asks: np.ndarray,
    base_row: int,
    suspect_row: int,
    min_seconds: int,
) -> tuple[int, bool]:
    """Return the first row that decides the move from `base_row` to `suspect_row`, and whether it confirms the move.

    The move is not confirmed if the price reverts, or if the stock's rows end first.
    """
    max_reverted_move = REVERSION_FRACTION * _compute_move(bids, asks, base_row, suspect_row)
    row = suspect_row + 1
    while row < len(stock_ids) and stock_ids[row] == stock_ids[suspect_row]:
        if _compute_move(bids, asks, base_row, row) <= max_reverted_move:
            break
        if row - suspect_row >= CONFIRMATION_ROW_COUNT and seconds[row] - seconds[suspect_row] >= min_seconds:
            return row, True
        row += 1
    return row, False


@compile_kernel
def _compute_move(bids: np.ndarray, asks: np.ndarray, from_row: int, to_row: int) -> float:
    """Compute the larger relative change of the bid and the ask. It is symmetric in the two rows."""
    bid_ratio = bids[to_row] / bids[from_row]
    ask_ratio = asks[to_row] / asks[from_row]
    return max(bid_ratio, 1 / bid_ratio, ask_ratio, 1 / ask_ratio) - 1


@compile_kernel
def _compute_threshold(
    bids: np.ndarray, asks: np.ndarray, statuses: np.ndarray, first_stock_row: int, last_valid_row: int
) -> float:
    """Compute the threshold from the latest moves up to `last_valid_row`, without spikes, jumps and zero moves."""
    sum_of_squares = 0.0
    move_count = 0
    next_row = last_valid_row
    oldest_row = max(first_stock_row, last_valid_row - MAX_RMS_LOOKBACK_ROW_COUNT)
    for row in range(last_valid_row - 1, oldest_row - 1, -1):
        if statuses[row] != SPIKE and move_count < MAX_RMS_MOVE_COUNT:
            is_jump = statuses[next_row] != NOT_SUSPECT and statuses[row] == NOT_SUSPECT
            move = 0.0 if is_jump else _compute_move(bids, asks, row, next_row)
            sum_of_squares += move**2
            if move > 0:
                move_count += 1
            next_row = row
    if move_count < MIN_RMS_MOVE_COUNT:
        return DEFAULT_THRESHOLD
    return max(MIN_THRESHOLD, THRESHOLD_TO_RMS_RATIO * (sum_of_squares / move_count) ** 0.5)


@compile_kernel
def _is_opening_spike(stock_ids: np.ndarray, bids: np.ndarray, asks: np.ndarray, row: int) -> bool:
    """Test a stock's first row, which has no history, against the next two."""
    if row + 2 >= len(stock_ids) or stock_ids[row + 2] != stock_ids[row]:
        return False
    threshold = DEFAULT_THRESHOLD + THRESHOLD_TO_RMS_RATIO * _compute_move(bids, asks, row + 1, row + 2)
    return _compute_move(bids, asks, row, row + 1) > threshold
