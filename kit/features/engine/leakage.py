"""Detects a feature whose values depend on other buckets, as with ``np.roll(x, 1)``, ``x.mean()`` or ``np.std(x)``."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from kit.data.stock_rows import StockRows
from kit.errors import InputError
from kit.features.definition import Feature
from kit.features.rows import BookLoader, Rows

REAL_BUCKET_COUNT = 4
SYNTHETIC_ROW_COUNT = 60_000  # enough to dominate any statistic that a formula computes over all its rows
RELATIVE_TOLERANCE = 1e-6  # the rounding error of a cumulative sum over that many rows
MIN_TOLERANCE_SCALE = 1e-3


def check_bucket_independence(
    feature: Feature, stock: StockRows, bucket_seconds: int, load_book: BookLoader | None
) -> None:
    """Raise an InputError if a sample bucket's series differs between evaluation alone and among other buckets."""
    with np.errstate(all="ignore"):
        pairs = list(_evaluate_alone_and_in_context(feature, stock, bucket_seconds, load_book))
    for alone, in_context in pairs:
        scale = abs(alone[np.isfinite(alone)]).max(initial=MIN_TOLERANCE_SCALE)
        if not np.allclose(alone, in_context, rtol=0, atol=RELATIVE_TOLERANCE * scale, equal_nan=True):
            raise InputError(
                f"The feature '{feature.name}' depends on neighbouring buckets, which may be in the future. "
                "To combine rows, use rows.diff(x), rows.previous(x) or rows.per_bucket('std', x)."
            )


def _evaluate_alone_and_in_context(
    feature: Feature, stock: StockRows, bucket_seconds: int, load_book: BookLoader | None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the two series for three contexts: real, constant and extreme neighbouring buckets."""
    select_buckets = partial(Rows.from_stock, stock, window=bucket_seconds, quotes=load_book)
    bucket_count = min(len(stock.time_ids), REAL_BUCKET_COUNT)
    separate_series = [feature(select_buckets(bucket, bucket + 1)) for bucket in range(bucket_count)]
    yield np.concatenate(separate_series), feature(select_buckets(0, bucket_count))

    longest_bucket = int(np.diff(stock.starts).argmax())
    real_rows = select_buckets(longest_bucket, longest_bucket + 1)
    padding_count = max(1, SYNTHETIC_ROW_COUNT // len(real_rows) // 2)
    padded_bucket_count = 2 * padding_count + 1
    bucket_row_offsets = len(real_rows) * np.arange(padded_bucket_count + 1)
    real_slice = slice(bucket_row_offsets[padding_count], bucket_row_offsets[padding_count + 1])
    for is_extreme in (False, True):
        pad_column = partial(_pad_with_synthetic_buckets, padding_count=padding_count, is_extreme=is_extreme)
        yield feature(real_rows), feature(real_rows.map_columns(pad_column, bucket_row_offsets))[real_slice]


def _pad_with_synthetic_buckets(name: str, column: np.ndarray, padding_count: int, is_extreme: bool) -> np.ndarray:
    """Return one bucket's column with `padding_count` synthetic buckets on each side, either constant or extreme."""
    buckets = np.tile(column.astype(float), (2 * padding_count + 1, 1))
    if name == "time_id":
        return (buckets + np.arange(-padding_count, padding_count + 1)[:, None]).ravel()
    noise = np.random.default_rng(0).random(buckets.shape)  # the same for every column, so that no book is crossed
    if name != "seconds_in_bucket" and not is_extreme:
        buckets[:] = column[-1]
    elif "price" in name:
        buckets *= 0.5 + noise
    elif "size" in name or name == "order_count":
        buckets *= np.ceil(100 * noise)
    buckets[padding_count] = column
    return buckets.ravel()
