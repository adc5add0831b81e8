"""A disk cache of the built-in features' columns, keyed by the data and by the code that computed them."""

import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from kit._runtime.filesystem import write_atomically
from kit._runtime.hashing import hash_file_stats, hash_source, hash_values
from kit.data.dataset import DataFolder
from kit.data.partitions import open_parquet
from kit.features.definition import Feature
from kit.features.engine.builder import compute_features, list_column_names

# Enough for the feed statistics, the book and the trades, in two splits, for a few lists of features.
MAX_CACHE_FILE_COUNT = 20
HASHED_PACKAGES = ("kit.data", "kit.features")
CLEANING_COUNTS_KEY = b"cleaned"  # in a cache file's Parquet metadata


def load_built_in_columns(
    data: DataFolder, features: Sequence[Feature], source: str, split: str
) -> tuple[pd.DataFrame, dict[str, int]]:
    """Return the float32 columns of the built-in `features` of one source, and the source's cleaning counts.

    Columns that the cache lacks are computed and added to it.
    """
    features = [feature for feature in features if feature.source == source and feature.built_in]
    if not features:
        return pd.DataFrame(index=data.keys(split)), {}
    # If the source code was edited after this process loaded it, no hash identifies the running code.
    if data.cache is None or _get_initial_code_hash() != hash_source(*HASHED_PACKAGES):
        return compute_features(data, features, split, dtype=np.float32)

    file_prefix = f"features-{source}-{split}-{_compute_cache_key(data, source, split)}"
    cache_names = _list_cache_names(features, data.window)
    columns, cleaning_counts = _read_cached_columns(data.cache.glob(f"{file_prefix}-*.parquet"), cache_names)

    single_stat_features = [replace(feature, stats=(stat,)) for feature in features for stat in feature.stats]
    missing_features = [
        feature
        for feature in single_stat_features
        if any(name not in columns for name in _list_cache_names([feature], data.window))
    ]
    if missing_features:
        table, cleaning_counts = compute_features(data, missing_features, split, dtype=np.float32)
        new_names = _list_cache_names(missing_features, data.window)
        new_columns = dict(zip(new_names, table.to_numpy().T, strict=True))
        _evict_least_recently_used(data.cache)
        _write_cache_file(data.cache / f"{file_prefix}-{hash_values(new_names)}.parquet", new_columns, cleaning_counts)
        columns |= new_columns

    values = np.array([columns[name] for name in cache_names]).T
    table = pd.DataFrame(values, data.keys(split), list_column_names(features, data.window), copy=False)
    return table, cleaning_counts


@cache
def _get_initial_code_hash() -> str:
    """Return the hash that the source code had at this process's first use of the cache."""
    return hash_source(*HASHED_PACKAGES)


def _compute_cache_key(data: DataFolder, source: str, split: str) -> str:
    files = [path for paths in data.find_partitions(source, split).values() for path in paths]
    index_hash = int(pd.util.hash_pandas_object(data.keys(split)).sum())
    return hash_values(hash_file_stats(files), index_hash, data.window, _get_initial_code_hash())


def _list_cache_names(features: Sequence[Feature], bucket_seconds: int) -> list[str]:
    """Qualify each column name by its formula, because a feature's name does not identify its formula."""
    # Parquet readers interpret a dot as the path of a nested field.
    return [
        f"{column} by {feature.formula.__module__}:{feature.formula.__name__}".replace(".", "/")
        for feature in features
        for column in feature.columns(bucket_seconds)
    ]


def _read_cached_columns(paths: Iterable[Path], names: Sequence[str]) -> tuple[dict[str, np.ndarray], dict[str, int]]:
    """Return those of the named columns that the files contain, and the cleaning counts stored with them."""
    columns: dict[str, np.ndarray] = {}
    cleaning_counts: dict[str, int] = {}
    for path in paths:
        with open_parquet(path) as file:
            names_to_read = [name for name in file.schema.names if name in names and name not in columns]
            if not names_to_read:
                continue
            for name, column in zip(names_to_read, file.read(names_to_read).columns, strict=True):
                columns[name] = column.to_numpy()
            cleaning_counts = json.loads(file.schema_arrow.metadata[CLEANING_COUNTS_KEY])
            os.utime(path)  # eviction is by modification time
    return columns, cleaning_counts


def _evict_least_recently_used(directory: Path) -> None:
    """Delete cache files until there is room for one more."""
    newest_first = sorted(directory.glob("features-*-*-*.parquet"), key=lambda path: -path.stat().st_mtime_ns)
    for path in newest_first[MAX_CACHE_FILE_COUNT - 1 :]:
        path.unlink(missing_ok=True)


def _write_cache_file(path: Path, columns: dict[str, np.ndarray], cleaning_counts: dict[str, int]) -> None:
    table = pa.table(columns, metadata={CLEANING_COUNTS_KEY: json.dumps(cleaning_counts)})
    with write_atomically(path) as staging_path:
        pq.write_table(table, staging_path, compression="none", use_dictionary=False, write_statistics=False)
