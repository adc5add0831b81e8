"""Resamples each bucket's rows to a few short, scale-free series: the input of the convolutional network."""

from collections.abc import Sequence
from threading import Lock

import numpy as np
import pandas as pd

from kit.data.partitions import read_stock
from kit.data.row_reader import RowReader
from kit.features import book, trade
from kit.features.engine.program import Program

# For each source, a series that is finite on every row, so that its count is the row count.
ROW_COUNT_FEATURES = {"book": book.spread1, "trade": trade.seconds}
# A flow is summed over a bin, and a level is averaged.
FLOW_FEATURES = {
    "book": [book.move, book.wap1_return, book.mid_moved, book.order_flow],
    "trade": [trade.move, trade.price_return, trade.root_size, trade.orders],
}
LEVEL_FEATURES = {"book": [book.spread1, book.top_depth], "trade": []}

_cache_lock = Lock()  # concurrent folds request the same stock, which is read only once


def compute_binned_series(reader: RowReader, sources: Sequence[str], keys: pd.MultiIndex, count: int) -> np.ndarray:
    """Divide each bucket into equal time bins, and compute scale-free series over the bins.

    Each source yields its row count and four summed series. With ``x`` a bin's sum, each becomes
    ``sign(x) * sqrt(count * abs(x) / sum(abs(x)))``. The book also yields two averaged series (levels), each as
    ``log(mean in the bin / mean in the bucket)``.

    - Book: row count, ``move``, ``wap1_return``, ``mid_moved``, ``order_flow``; levels ``spread1`` and ``top_depth``.
    - Trades: row count, ``move``, ``price_return``, ``root_size``, ``orders``.

    Parameters
    ----------
    reader : RowReader
        The reader of a split's rows, from ``data.seconds(split)``. It caches the bins of each stock.
    sources : sequence of {"book", "trade"}
        The sources, in the order of their series in the result.
    keys : pandas.MultiIndex
        The (stock_id, time_id) of each bucket.
    count : int
        The number of bins. It is reduced to the bucket's length in seconds if it exceeds that.

    Returns
    -------
    numpy.ndarray of float16, shape (buckets, series, bins)
        The latest bin is last. Undefined values, such as those of a bucket without rows, are 0.
    """
    bin_count = min(count, reader.window)
    keys = reader.get_stored_keys(keys)
    time_ids = keys.get_level_values("time_id")
    series_counts = [1 + len(FLOW_FEATURES[source]) + len(LEVEL_FEATURES[source]) for source in sources]
    result = np.zeros((len(keys), sum(series_counts), bin_count), np.float16)
    source_views = np.split(result, np.cumsum(series_counts)[:-1], axis=1)
    for stock_id, key_indices in pd.Series(0, keys).groupby("stock_id").indices.items():
        for source, source_view in zip(sources, source_views, strict=True):
            if stock_id not in reader.partitions.get(source, {}):
                continue
            binned_time_ids, bins = _get_cached_bins(reader, source, stock_id, bin_count)
            bucket_indices = binned_time_ids.get_indexer(time_ids[key_indices])
            has_rows = bucket_indices >= 0
            source_view[key_indices[has_rows]] = bins[bucket_indices[has_rows]]
    return result


def _get_cached_bins(reader: RowReader, source: str, stock_id: int, bin_count: int) -> tuple[pd.Index, np.ndarray]:
    cache_key = (source, stock_id, bin_count)
    with _cache_lock:
        if cache_key not in reader.bin_cache:
            reader.bin_cache[cache_key] = _compute_stock_bins(reader, source, stock_id, bin_count)
    return reader.bin_cache[cache_key]


def _compute_stock_bins(reader: RowReader, source: str, stock_id: int, bin_count: int) -> tuple[pd.Index, np.ndarray]:
    """Return the time_ids of the stock's buckets, and their series in the shape (buckets, series, bins)."""
    stock = read_stock(reader.partitions[source][stock_id], source, reader.window)
    fractions = [(bin_index + 1) / bin_count for bin_index in range(bin_count)]
    features = [ROW_COUNT_FEATURES[source].over("count", share=fractions)]
    features += [feature.over("sum", share=fractions) for feature in FLOW_FEATURES[source] + LEVEL_FEATURES[source]]

    # Every trailing window extends to the bucket's end, so a bin's sum is the difference of two consecutive ones.
    window_sums = Program(features, reader.window).run(stock).reshape(len(features), bin_count, -1)
    bin_sums = -np.diff(window_sums, axis=1, append=0)
    flow_sums, level_sums = np.split(bin_sums, [1 + len(FLOW_FEATURES[source])])
    with np.errstate(all="ignore"):
        row_fractions = flow_sums[0] / flow_sums[0].sum(axis=0)
        flows = np.sign(flow_sums) * np.sqrt(bin_count * abs(flow_sums) / abs(flow_sums).sum(axis=1, keepdims=True))
        levels = np.log(level_sums / level_sums.sum(axis=1, keepdims=True) / row_fractions)
    series = np.nan_to_num(np.concatenate([flows, levels]), posinf=0, neginf=0)
    return pd.Index(stock.time_ids), series.transpose(2, 0, 1).astype(np.float16)
