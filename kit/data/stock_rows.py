"""One stock's book or trade rows as NumPy arrays, cleaned by the rules in docs/formats.md."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from kit.errors import InputError

ColumnArrays = dict[str, np.ndarray]

VALUE_COLUMNS = {
    "book": [
        "bid_price1",
        "ask_price1",
        "bid_price2",
        "ask_price2",
        "bid_size1",
        "ask_size1",
        "bid_size2",
        "ask_size2",
    ],
    "trade": ["price", "size", "order_count"],
}
ROW_KEY_COLUMNS = ["time_id", "seconds_in_bucket"]
DEEP_PRICE_PATTERN = re.compile(r"(bid|ask)_price([2-9]|\d\d+)")  # the price of any book level but the first


@dataclass(frozen=True)
class StockRows:
    """The cleaned rows of whole buckets, sorted by time_id and second, with at most one row per second.

    Attributes
    ----------
    columns : dict of str to numpy.ndarray
        The columns that have been read, each of shape (row_count,).
    starts : numpy.ndarray of shape (bucket_count + 1,)
        Row offsets: bucket ``i``, the rows of one time_id, is the slice ``starts[i]:starts[i + 1]``.
    cleaning_counts : Counter
        The number of rows that each cleaning rule affected.
    read_all_columns : callable or None
        Reads all of the stock's rows with every numeric column. None if `columns` has them all.
    """

    columns: ColumnArrays
    starts: np.ndarray
    cleaning_counts: Counter[str]
    read_all_columns: "Callable[[], StockRows] | None" = None
    _column_cache: ColumnArrays = field(default_factory=dict)

    @classmethod
    def from_raw_columns(
        cls, columns: ColumnArrays, source: str, read_all_columns: "Callable[[], StockRows] | None" = None
    ) -> "StockRows":
        """Drop the invalid rows of a "book" or "trade" source, sort the others and merge repeated seconds."""
        cleaning_counts: Counter[str] = Counter()
        clean_rows = _clean_book if source == "book" else _clean_trades
        with np.errstate(invalid="ignore"):
            columns = clean_rows(columns, cleaning_counts)
        bucket_row_offsets = _find_run_offsets(columns["time_id"])
        if not _is_strictly_sorted(columns, bucket_row_offsets):
            columns = _sort_and_merge_seconds(columns, source, cleaning_counts)
            bucket_row_offsets = _find_run_offsets(columns["time_id"])
        return cls(
            columns, bucket_row_offsets, +cleaning_counts, read_all_columns
        )  # unary plus removes the zero counts

    @cached_property
    def time_ids(self) -> np.ndarray:
        """The time_id of each bucket."""
        return self.columns["time_id"][self.starts[:-1]].astype(np.int64)

    def get_column(self, name: str) -> np.ndarray:
        """Return a column by its case-insensitive name, reading it from the files if it is not in `columns`."""
        normalized_name = name.strip().lower()
        if normalized_name in self.columns:
            return self.columns[normalized_name]
        all_rows = self.read_all_columns() if self.read_all_columns else self
        if normalized_name not in all_rows.columns:
            available = ", ".join(all_rows.columns)
            message = f"A feature reads the column '{name}', and the files' numeric ones are: {available}."
            if normalized_name in VALUE_COLUMNS["book"]:
                message += f" In a trade feature, write trades.book.{normalized_name}."
            raise InputError(message)
        if normalized_name not in self._column_cache:
            row_indices = all_rows.find_latest_rows(self.columns["time_id"], self.columns["seconds_in_bucket"])
            self._column_cache[normalized_name] = all_rows.columns[normalized_name][row_indices]
        return self._column_cache[normalized_name]

    def find_latest_rows(self, time_ids: np.ndarray, query_seconds: np.ndarray) -> np.ndarray:
        """Find, for each (time_id, second), the index of that bucket's last row at or before the second, or -1."""
        search_keys, bucket_stride = self._search_index
        bucket_indices = np.searchsorted(self.time_ids[:-1], time_ids)  # the slice keeps every index in bounds
        query_keys = bucket_indices * bucket_stride + np.minimum(query_seconds, bucket_stride - 1)
        row_indices = np.searchsorted(search_keys, query_keys, "right") - 1
        is_match = (self.time_ids[bucket_indices] == time_ids) & (row_indices >= self.starts[bucket_indices])
        return np.where(is_match, row_indices, -1)

    @cached_property
    def _search_index(self) -> tuple[np.ndarray, np.float64]:
        """Each row's increasing key, ``bucket_index * bucket_stride + second``, and that stride."""
        seconds = self.columns["seconds_in_bucket"]
        bucket_stride = np.float64(seconds.max()) + 2  # leaves a key for queries after a bucket's last second
        search_keys = np.repeat(np.arange(len(self.time_ids)) * bucket_stride, np.diff(self.starts))
        search_keys += seconds
        return search_keys, bucket_stride


def _is_finite_positive(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "f":
        return (values > 0) & (values < np.inf)
    return values > 0


def _are_all_finite_positive(values: np.ndarray) -> bool:
    """Test ``_is_finite_positive(values).all()`` without allocating a mask."""
    if not len(values):
        return True
    return bool(values.min() > 0 and (values.dtype.kind != "f" or values.max() < np.inf))


def _filter_rows(columns: ColumnArrays, is_valid: np.ndarray, reason: str, counts: Counter[str]) -> ColumnArrays:
    """Keep the valid rows, and add the number of the others to ``counts[reason]``."""
    if is_valid.all():
        return columns
    counts[reason] += int((~is_valid).sum())
    return {name: values[is_valid] for name, values in columns.items()}


def _drop_invalid_rows(columns: ColumnArrays, positive_columns: list[str], counts: Counter[str]) -> ColumnArrays:
    """Drop the rows that lack a key, or a finite positive value in one of `positive_columns`."""
    for name in ROW_KEY_COLUMNS:
        if columns[name].dtype.kind == "f":
            columns = _filter_rows(columns, np.isfinite(columns[name]), "dropped: missing time", counts)
    for name in positive_columns:
        if not _are_all_finite_positive(columns[name]):
            quantity = "size" if "size" in name else "price"
            reason = f"dropped: missing or zero {quantity}"
            columns = _filter_rows(columns, _is_finite_positive(columns[name]), reason, counts)
    return columns


def _clean_book(columns: ColumnArrays, counts: Counter[str]) -> ColumnArrays:
    """Drop the rows with an invalid first level. An invalid deeper level gets a price of NaN and a size of 0."""
    columns = _drop_invalid_rows(columns, ["bid_price1", "ask_price1", "bid_size1", "ask_size1"], counts)
    columns = _filter_rows(columns, columns["bid_price1"] <= columns["ask_price1"], "dropped: crossed book", counts)
    for match in filter(None, map(DEEP_PRICE_PATTERN.fullmatch, columns)):
        side, level = match.groups()
        price_column = f"{side}_price{level}"
        size_column = f"{side}_size{level}"
        if size_column not in columns:
            continue
        if _are_all_finite_positive(columns[price_column]) and _are_all_finite_positive(columns[size_column]):
            continue
        is_quoted = _is_finite_positive(columns[price_column]) & _is_finite_positive(columns[size_column])
        if level == "2":
            counts[f"kept: no second {side} level"] += int((~is_quoted).sum())
        columns[price_column] = np.where(is_quoted, columns[price_column], np.nan)
        columns[size_column] = np.where(is_quoted, columns[size_column], 0)
    return columns


def _clean_trades(columns: ColumnArrays, counts: Counter[str]) -> ColumnArrays:
    """Drop the rows with an invalid price or size, and replace an invalid order count with 1."""
    columns = _drop_invalid_rows(columns, ["price", "size"], counts)
    if not _are_all_finite_positive(columns["order_count"]):
        has_order_count = _is_finite_positive(columns["order_count"])
        counts["kept: missing order count taken as 1"] += int((~has_order_count).sum())
        columns["order_count"] = np.where(has_order_count, columns["order_count"], 1)
    return columns


def _find_run_offsets(values: np.ndarray) -> np.ndarray:
    """Return the index at which each run of equal values starts, followed by ``len(values)``."""
    if not len(values):
        return np.zeros(1, np.int64)
    return np.concatenate([[0], np.flatnonzero(values[1:] != values[:-1]) + 1, [len(values)]])


def _is_strictly_sorted(columns: ColumnArrays, bucket_row_offsets: np.ndarray) -> bool:
    """Test whether (time_id, second) increases from each row to the next."""
    seconds = columns["seconds_in_bucket"]
    is_increasing = seconds[1:] > seconds[:-1]
    is_increasing[bucket_row_offsets[1:-1] - 1] = True  # the seconds restart at a bucket boundary
    time_ids = columns["time_id"][bucket_row_offsets[:-1]]
    return bool(is_increasing.all() and (time_ids[1:] > time_ids[:-1]).all())


def _sort_and_merge_seconds(columns: ColumnArrays, source: str, counts: Counter[str]) -> ColumnArrays:
    """Sort the rows. A repeated second keeps its last quote, or its trades' sums and size-weighted mean price."""
    order = np.lexsort((columns["seconds_in_bucket"], columns["time_id"]))
    columns = {name: values[order] for name, values in columns.items()}
    boundaries = np.union1d(_find_run_offsets(columns["time_id"]), _find_run_offsets(columns["seconds_in_bucket"]))
    first_rows = boundaries[:-1]
    last_rows = boundaries[1:] - 1
    merged = {name: values[last_rows] for name, values in columns.items()}
    counts["merged: repeated second"] += len(order) - len(first_rows)
    if source == "trade":
        sizes = columns["size"].astype(float)
        merged["size"] = np.add.reduceat(sizes, first_rows)
        merged["order_count"] = np.add.reduceat(columns["order_count"].astype(float), first_rows)
        mean_prices = np.add.reduceat(sizes * columns["price"], first_rows) / merged["size"]
        merged["price"] = np.where(last_rows > first_rows, mean_prices, merged["price"])
    return merged
