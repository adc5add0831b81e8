"""Exploratory summaries of features: their descriptions, and their correlations with the target."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from kit._runtime.components import get_component_summary
from kit.data.dataset import DataFolder
from kit.features.definition import Feature
from kit.features.engine.builder import build_features
from kit.features.table import build_overview

PREVIEW_BUCKET_COUNT = 12_000
PAST_RV_QUANTILE_COUNT = 20  # enough to follow mean reversion, with many buckets in each quantile
MIN_UNEXPLAINED_VARIANCE = 1e-6  # below this, a partial correlation is numerically undefined


def preview_features(data: DataFolder, features: Sequence[Feature]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Compute features on a sample of stocks with about 12,000 training buckets at most.

    Parameters
    ----------
    data : DataFolder
        The data directory.
    features : sequence of Feature
        The features to compute.

    Returns
    -------
    table : pandas.DataFrame
        The features' columns, indexed by (stock_id, time_id).
    outcomes : pandas.DataFrame
        For the same rows: ``target``, ``past_rv`` and ``change``. ``change`` is ``target / past_rv``, divided by its
        median in the same 5% quantile of ``past_rv``, which removes mean reversion.
    """
    stock_stride = len(data.target) // PREVIEW_BUCKET_COUNT + 1
    stock_ids = data.target.index.unique("stock_id")[::stock_stride]
    table = build_features(data, features, stocks=stock_ids)
    overview, _ = build_overview(data)
    past_rv = overview.past_rv[table.index]
    target = data.target[table.index]
    ratio = target / past_rv.where(past_rv > 0)
    quantiles = np.ceil(PAST_RV_QUANTILE_COUNT * past_rv.rank(pct=True))
    change = ratio / ratio.groupby(quantiles).transform("median")
    return table, pd.DataFrame({"target": target, "past_rv": past_rv, "change": change})


def describe_features(features: Sequence[Feature], window: int) -> pd.DataFrame:
    """Tabulate the series that a list of features contains.

    Parameters
    ----------
    features : sequence of Feature
        Features of one source. Those with the same name share a row.
    window : int
        The length of a bucket in seconds.

    Returns
    -------
    pandas.DataFrame
        Indexed by series name: ``meaning`` (the first line of the formula's docstring), ``statistics``, and the
        number of ``columns``.
    """
    records = [
        (feature.name, get_component_summary(feature), ", ".join(feature.stats), len(feature.columns(window)))
        for feature in features
    ]
    table = pd.DataFrame(records, columns=["series", "meaning", "statistics", "columns"])
    return table.groupby("series", sort=False).agg({"meaning": "first", "statistics": ", ".join, "columns": "sum"})


def compute_correlations(table: pd.DataFrame, outcomes: pd.DataFrame) -> pd.DataFrame:
    """Compute each column's Spearman correlation with the target, and its partial correlation given ``past_rv``.

    For a column x, the target y and the past realized volatility p, the partial correlation is
    ``(r_xy - r_xp * r_yp) / sqrt((1 - r_xp**2) * (1 - r_yp**2))``.

    Parameters
    ----------
    table, outcomes : pandas.DataFrame
        The results of `preview_features`.

    Returns
    -------
    pandas.DataFrame
        One row per column of `table`: the correlation ``target``, and the partial correlation ``beyond``. An
        undefined correlation is 0.
    """
    correlations = pd.concat([table, outcomes], axis=1).rank().corr()
    with_target = correlations.target[table.columns]
    with_past_rv = correlations.past_rv[table.columns]
    target_with_past_rv = correlations.target["past_rv"]
    unexplained_variance = (1 - with_past_rv**2) * (1 - target_with_past_rv**2)
    denominator = unexplained_variance.where(unexplained_variance > MIN_UNEXPLAINED_VARIANCE) ** 0.5
    partial_correlation = (with_target - with_past_rv * target_with_past_rv) / denominator
    return pd.DataFrame({"target": with_target, "beyond": partial_correlation}).fillna(0)


def select_strongest_correlations(links: pd.DataFrame, features: Sequence[Feature], window: int) -> pd.DataFrame:
    """Select, among the columns of each series, the correlation with the largest absolute value.

    Parameters
    ----------
    links : pandas.DataFrame
        The result of `compute_correlations`.
    features : sequence of Feature
        The features whose columns index `links`.
    window : int
        The length of a bucket in seconds.

    Returns
    -------
    pandas.DataFrame
        The columns of `links`, with their signs, indexed by series name.
    """
    series_names = {column: feature.name for feature in features for column in feature.columns(window)}
    by_series = links.groupby(series_names)
    highest = by_series.max()
    lowest = by_series.min()
    return highest.where(highest >= -lowest, lowest)


def find_median_bucket(data: DataFolder) -> tuple[int, int]:
    """Find the training bucket with the median target, among those with the most complete data.

    Parameters
    ----------
    data : DataFolder
        The data directory.

    Returns
    -------
    tuple of int
        The bucket's (stock_id, time_id).
    """
    overview, _ = build_overview(data)
    positive_value_counts = overview.gt(0).sum(axis=1)
    targets = data.target[positive_value_counts == positive_value_counts.max()]
    return targets.sort_values(kind="stable").index[len(targets) // 2]


def find_declared_features(variables: Mapping[str, object], source: str) -> list[Feature]:
    """Find the user-defined features in a namespace.

    Parameters
    ----------
    variables : mapping
        The namespace, such as a notebook's ``globals()``. The variables' names are ignored.
    source : {"book", "trade"}
        The source whose features to return.

    Returns
    -------
    list of Feature
        One feature per feature name: the last that has it.
    """
    features_by_name = {
        value.name: value
        for value in variables.values()
        if isinstance(value, Feature) and value.source == source and not value.built_in
    }
    return list(features_by_name.values())
