"""Computes features for the train or test split: one row per bucket, which is the rows of one (stock_id, time_id)."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

from kit._runtime.parallel import map_parallel
from kit._runtime.progress import Progress
from kit.data.dataset import DataFolder
from kit.data.partitions import read_chunks, read_stock
from kit.data.stock_rows import StockRows
from kit.errors import InputError
from kit.features.definition import Feature
from kit.features.engine.leakage import check_bucket_independence
from kit.features.engine.program import Program
from kit.features.rows import BookLoader
from kit.storage.fingerprint import requires_single_thread

LEAKAGE_CHECK_STOCK_COUNT = 3
ALL_THREADS = -1  # as the thread count of `map_parallel`
EMPTY_BUCKETS_LABEL = "buckets with no rows"  # as in "trade buckets with no rows", a key of the cleaning counts


@dataclass(frozen=True)
class _StockTask:
    """One stock's files by source, and the sorted time_ids to compute."""

    files: dict[str, list[Path]]
    time_ids: np.ndarray
    bucket_seconds: int
    data_has_book: bool  # whether the data directory has a book, even if this stock has no book files

    def read_rows(self, source: str) -> StockRows | None:
        return read_stock(self.files[source], source, self.bucket_seconds) if source in self.files else None

    def make_book_loader(self, source: str) -> BookLoader | None:
        """Return the loader behind `Rows.book`, which reads at most once, or None if `source` cannot use it."""
        return cache(partial(self.read_rows, "book")) if source == "trade" and self.data_has_book else None


class _NonContiguousBucketError(Exception):
    """A bucket's rows are not contiguous in the files, so they appear in several chunks."""


def build_features(
    data: DataFolder, features: Sequence[Feature], split: str = "train", stocks: Sequence[int] | None = None
) -> pd.DataFrame:
    """Compute the features' columns in float64, without the cache.

    Unlike `compute_features`, it skips the features that the data cannot supply, and returns only the table.

    Parameters
    ----------
    data : DataFolder
        The data directory.
    features : sequence of Feature
        The features to compute. Those whose source or optional columns the data lacks are skipped.
    split : {"train", "test"}, default "train"
        The split whose buckets to compute.
    stocks : sequence of int, optional
        The stock_ids to compute. By default, all.

    Returns
    -------
    pandas.DataFrame
        One row per (stock_id, time_id) of the split, and one column per feature, statistic and trailing window.

    Raises
    ------
    InputError
        If two features yield the same column, or a formula reads an unknown column or depends on other buckets.
    """
    table, _ = compute_features(data, select_available_features(data, features), split, stocks)
    return table


def select_available_features(data: DataFolder, features: Sequence[Feature]) -> list[Feature]:
    """Return the features whose source and optional columns the data directory has."""
    return [feature for feature in features if data.has_source(feature.source, feature.needs)]


def list_column_names(features: Sequence[Feature], bucket_seconds: int) -> list[str]:
    """Return the features' column names, and raise if any is repeated."""
    names = [name for feature in features for name in feature.columns(bucket_seconds)]
    duplicate_names = [name for name, count in Counter(names).items() if count > 1]
    if duplicate_names:
        raise InputError(f"Two features yield the column '{duplicate_names[0]}'. Rename one, or list it only once.")
    return names


def compute_features(
    data: DataFolder,
    features: Sequence[Feature],
    split: str = "train",
    stocks: Sequence[int] | None = None,
    dtype: type = np.float64,
) -> tuple[pd.DataFrame, dict[str, int]]:
    """Compute the features' columns in `dtype`, and return them with the cleaning counts.

    Unlike `build_features`, whose other parameters it shares, it requires that the data can supply every feature.
    The counts are of rows, as in "book rows dropped: crossed book", or of buckets, as in "trade buckets with no rows".
    """
    column_names = list_column_names(features, data.window)
    keys = data.keys(split)
    if stocks is not None:
        keys = keys[keys.isin(stocks, "stock_id")].remove_unused_levels()
    tasks = _make_stock_tasks(data, split, keys)
    programs = {
        source: Program([feature for feature in features if feature.source == source], data.window)
        for source in dict.fromkeys(feature.source for feature in features)
    }
    user_features = [feature for feature in features if not feature.built_in]
    stock_stride = len(tasks) // LEAKAGE_CHECK_STOCK_COUNT + 1
    for task in tasks[::stock_stride]:
        _check_leakage(user_features, task)

    thread_count = 1 if requires_single_thread(user_features) else ALL_THREADS
    results = map_parallel(partial(_compute_stock, programs), tasks, Progress(f"Features, {split}"), thread_count)
    column_sources = np.array([feature.source for feature in features for _ in feature.columns(data.window)])
    values: np.ndarray = np.empty((len(column_names), len(keys)), dtype)
    cleaning_counts: Counter[str] = Counter()
    first_row = 0
    for task, (values_by_source, stock_counts) in zip(tasks, results, strict=True):
        stop_row = first_row + len(task.time_ids)
        for source, source_values in values_by_source.items():
            values[column_sources == source, first_row:stop_row] = source_values
        cleaning_counts += stock_counts
        first_row = stop_row

    if split == "train" and stocks is None:
        _validate_sources_match_keys(data, cleaning_counts, len(keys))
    return pd.DataFrame(values.T, keys, column_names, copy=False), dict(sorted(cleaning_counts.items()))


def _make_stock_tasks(data: DataFolder, split: str, keys: pd.MultiIndex) -> list[_StockTask]:
    """Return one task per stock in the sorted `keys`."""
    stock_ids, first_rows = np.unique(keys.get_level_values("stock_id"), return_index=True)
    time_ids_by_stock = np.split(keys.get_level_values("time_id").to_numpy(), first_rows[1:])
    partitions = {source: data.find_partitions(source, split) for source in data.row_sources}
    tasks = []
    for stock_id, time_ids in zip(stock_ids, time_ids_by_stock, strict=False):  # np.split never returns an empty list
        files = {source: paths[stock_id] for source, paths in partitions.items() if stock_id in paths}
        tasks.append(_StockTask(files, time_ids, data.window, data_has_book="book" in partitions))
    return tasks


def _validate_sources_match_keys(data: DataFolder, cleaning_counts: Counter[str], bucket_count: int) -> None:
    for source in data.row_sources:
        if cleaning_counts[f"{source} {EMPTY_BUCKETS_LABEL}"] == bucket_count:
            raise InputError(
                f"{data.get_source_path(source, 'train')} has no usable row for any key of train.csv. "
                "Check that both belong to the same data set."
            )


def _check_leakage(features: Sequence[Feature], task: _StockTask) -> None:
    read_rows = cache(task.read_rows)
    for feature in features:
        stock = read_rows(feature.source)
        if stock is not None and len(stock.time_ids):
            load_book = partial(read_rows, "book") if feature.source == "trade" and task.data_has_book else None
            check_bucket_independence(feature, stock, task.bucket_seconds, load_book)


def _compute_stock(programs: dict[str, Program], task: _StockTask) -> tuple[dict[str, np.ndarray], Counter[str]]:
    """Return each source's values in the shape (columns, time_ids), and the stock's cleaning counts."""
    values_by_source = {}
    cleaning_counts: Counter[str] = Counter()
    for source, program in programs.items():
        load_book = task.make_book_loader(source)
        chunks = read_chunks(task.files.get(source, []), source, task.bucket_seconds)
        try:
            values, source_counts = _run_on_chunks(program, chunks, load_book, task.time_ids)
        except _NonContiguousBucketError:
            all_rows = read_stock(task.files[source], source, task.bucket_seconds)
            values, source_counts = _run_on_chunks(program, [all_rows], load_book, task.time_ids)
        values_by_source[source] = values
        cleaning_counts.update({f"{source} {label}": count for label, count in source_counts.items()})
    return values_by_source, cleaning_counts


def _run_on_chunks(
    program: Program, chunks: Iterable[StockRows], load_book: BookLoader | None, time_ids: np.ndarray
) -> tuple[np.ndarray, Counter[str]]:
    """Return the values in the shape (columns, time_ids), and the cleaning counts."""
    values = np.tile(program.empty_bucket_values, (len(time_ids), 1))
    has_rows = np.zeros(len(time_ids), bool)
    cleaning_counts: Counter[str] = Counter()
    for chunk in chunks:
        # Omitting the last time_id keeps every index in bounds.
        indices = np.searchsorted(time_ids[:-1], chunk.time_ids)
        is_requested = time_ids[indices] == chunk.time_ids
        indices = indices[is_requested]
        if has_rows[indices].any():
            raise _NonContiguousBucketError
        values[indices] = program.run(chunk, load_book).T[is_requested]
        has_rows[indices] = True
        cleaning_counts.update({f"rows {reason}": count for reason, count in chunk.cleaning_counts.items()})
    cleaning_counts[EMPTY_BUCKETS_LABEL] = int((~has_rows).sum())
    return values.T, cleaning_counts
