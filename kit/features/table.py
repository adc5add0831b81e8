"""Builds the table that steps (a recipe's table transformers) and models read: one row per (stock_id, time_id)."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from kit.data.dataset import DataFolder
from kit.errors import InputError
from kit.features import book, trade
from kit.features.cache import load_built_in_columns
from kit.features.definition import Feature, compute_window_seconds, format_window_suffix
from kit.features.engine.builder import compute_features, list_column_names, select_available_features

BOOK_RV_COLUMN = "book_wap1_return_rv"
TRADE_RV_COLUMN = "trade_price_return_rv"
TRADE_COUNT_COLUMN = "trade_seconds_count"
METADATA_COLUMNS = ["window", "start"]  # see `build_table`; no model receives them


def build_table(
    data: DataFolder, features: Sequence[Feature], split: str = "train", extra: Sequence[str] | None = None
) -> pd.DataFrame:
    """Build the table that a recipe's first step receives.

    Parameters
    ----------
    data : DataFolder
        The data directory. If it has a cache, the built-in features' columns are cached there.
    features : sequence of Feature
        The features to compute. Those whose source or optional columns the data lacks are skipped.
    split : {"train", "test"}, default "train"
        The split whose buckets to compute.
    extra : sequence of str, optional
        The columns of the ``extra`` source to include. By default, all.

    Returns
    -------
    pandas.DataFrame
        Indexed by (stock_id, time_id). The float32 columns of the features and of ``extra`` are followed by
        ``window``, the input window's length in seconds, and, if the data has times.csv, by its ``start`` time.
        ``past_rv``, the input window's realized volatility, is always present. It comes from the book, where it
        replaces ``book_wap1_return_rv``, else from ``extra``, else from the trades.
    """
    table = _build_feature_columns(data, _resolve_features(data, features), split)
    table = table.rename(columns={BOOK_RV_COLUMN: "past_rv"})
    if "extra" in data.sources:
        extra_table = data.read_extra(split, extra).astype(np.float32)
        table = pd.concat([table, extra_table.drop(columns=table.columns, errors="ignore")], axis=1)

    appended_columns = {}
    if "past_rv" not in table:
        if TRADE_RV_COLUMN not in table:
            extra_path = data.get_source_path("extra", split)
            raise InputError(f"{extra_path} has no column 'past_rv'. Add that column, a book or trades.")
        appended_columns["past_rv"] = table[TRADE_RV_COLUMN]
    appended_columns["window"] = np.int32(data.window)
    if data.starts is not None:
        appended_columns["start"] = data.starts.reindex(table.index.get_level_values("time_id")).to_numpy()
    return pd.concat([table, pd.DataFrame(appended_columns, table.index)], axis=1)


def cleaning_counts(data: DataFolder, features: Sequence[Feature], split: str = "train") -> dict[str, int]:
    """Count the rows that each cleaning rule affects, and the empty buckets, in the sources of built-in features.

    The counts are a by-product of the features' columns, which are computed unless they are cached.

    Parameters
    ----------
    data, features, split
        As in `build_table`.

    Returns
    -------
    dict of str to int
        The nonzero counts, under keys such as "book rows dropped: crossed book" and "trade buckets with no rows".
    """
    features = _resolve_features(data, features)
    counts: dict[str, int] = {}
    for source in data.row_sources:
        _, source_counts = load_built_in_columns(data, features, source, split)
        counts |= source_counts
    return counts


def build_overview(data: DataFolder, ahead: Sequence[Feature] = ()) -> tuple[pd.DataFrame, dict[str, int]]:
    """Build a minimal table of the training buckets, for exploratory analysis.

    Parameters
    ----------
    data : DataFolder
        The data directory.
    ahead : sequence of Feature, optional
        Features to prefetch. The built-in ones are added to the cache, so that the files need not be read again.

    Returns
    -------
    table : pandas.DataFrame
        Indexed by (stock_id, time_id): ``past_rv``, the columns of ``extra`` and, if the data has trades,
        ``trade_price_return_rv`` and ``trade_seconds_count``.
    counts : dict of str to int
        The result of `cleaning_counts`.
    """
    cleaning_counts(data, ahead)  # fills the cache
    features = [trade.price_return, trade.seconds]
    table = build_table(data, features).drop(columns=METADATA_COLUMNS, errors="ignore")
    return table, cleaning_counts(data, features)


def compute_naive_forecast(past_rv: pd.Series, data: DataFolder) -> pd.Series:
    """Compute the persistence forecast, ``past_rv * sqrt(horizon / window)``.

    Parameters
    ----------
    past_rv : pandas.Series
        The realized volatility of each input window. Missing values are replaced by the median.
    data : DataFolder
        The data directory, which gives ``horizon`` and ``window``.

    Returns
    -------
    pandas.Series
        The forecast of realized volatility over the horizon, not annualized.
    """
    return past_rv.astype(float).fillna(past_rv.median()) * (data.horizon / data.window) ** 0.5


def get_window_seconds(table: pd.DataFrame) -> int:
    """Return the length of the table's input windows in seconds."""
    return int(table["window"].iloc[0])


def get_window_column(table: pd.DataFrame, column: str, share: float) -> str:
    """Return the name that the whole-bucket `column` has for the trailing window over the fraction `share`."""
    bucket_seconds = get_window_seconds(table)
    name = column + format_window_suffix(compute_window_seconds(share, bucket_seconds), bucket_seconds)
    return "past_rv" if name == BOOK_RV_COLUMN else name


def _resolve_features(data: DataFolder, features: Sequence[Feature]) -> list[Feature]:
    """Add the feature that yields ``past_rv`` if it is absent, and drop the features that the data cannot supply."""
    rv_feature = book.wap1_return if "book" in data.sources else trade.price_return
    (rv_column,) = rv_feature.columns(data.window)
    if rv_column not in list_column_names(features, data.window):
        features = [rv_feature, *features]
    return select_available_features(data, features)


def _build_feature_columns(data: DataFolder, features: Sequence[Feature], split: str) -> pd.DataFrame:
    column_names = list_column_names(features, data.window)
    tables = [load_built_in_columns(data, features, source, split)[0] for source in data.row_sources]
    # A user-defined formula may read a file or a global variable, so no cache key could cover its inputs.
    user_features = [feature for feature in features if not feature.built_in]
    if user_features:
        user_table, _ = compute_features(data, user_features, split, dtype=np.float32)
        tables.append(user_table)
    if not tables:
        return pd.DataFrame(index=data.keys(split))
    return pd.concat(tables, axis=1)[column_names]
