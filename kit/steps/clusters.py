"""Clusters of stocks with correlated volatility, and each cluster's means at a time_id."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from kit._runtime.components import declare_fitted_field
from kit.steps.context import DEFAULT_CONTEXT, Context
from kit.steps.panel import broadcast_by_stock

AVERAGED_COLUMNS = (
    "past_rv",
    "trade_size_sum",
    "trade_orders_sum",
    "tau_orders_100",
    "book_depth_sum",
    "book_spread1_sum",
    "book_bid_gap_sum",
    "book_ask_gap_sum",
    "book_gap_difference_sum",
    "book_imbalance_sum",
)
MAX_UNREDUCED_STOCK_COUNT = 128  # with more stocks, k-means runs on principal components
PRINCIPAL_COMPONENT_COUNT = 32


@dataclass
class ClusterMeans:
    """Mean volatility, volume and book features of each large cluster of stocks, at the same time_id.

    Stocks are clustered by the correlation of their training targets. Adds ``cluster{n}_{column}``, where cluster 0 is
    the largest. Every row gets the means of every kept cluster.

    Parameters
    ----------
    k : int, default 7
        The number of clusters.
    keep : int, default 5
        How many of the largest clusters get columns.
    averaged : tuple of str
        The columns to average. Those that the table lacks are skipped.

    Attributes
    ----------
    stocks_ : pandas.DataFrame
        Each stock's ``cluster``, indexed by stock_id.
    """

    name = "cluster_means"

    k: int = 7
    keep: int = 5
    averaged: tuple[str, ...] = AVERAGED_COLUMNS

    stocks_: pd.DataFrame = declare_fitted_field()

    def fit(self, table: pd.DataFrame, target: pd.Series, context: Context = DEFAULT_CONTEXT) -> Self:
        """Assign each stock to a cluster."""
        self.stocks_ = cluster_stocks(compute_stock_correlation(target), self.k, context.seed).to_frame()
        return self

    def transform(self, table: pd.DataFrame) -> pd.DataFrame:
        """Compute the clusters' means at each row's time_id. An unseen stock belongs to no cluster."""
        row_clusters = broadcast_by_stock(self.stocks_, table).cluster
        values = table.filter(self.averaged).astype(float)
        cluster_count = min(self.keep, self.k, len(self.stocks_))
        means = [
            values[row_clusters == cluster].groupby("time_id").mean().add_prefix(f"cluster{cluster}_")
            for cluster in range(cluster_count)
        ]
        time_ids = table.index.get_level_values("time_id")
        return pd.concat(means, axis=1).astype(np.float32).reindex(time_ids).set_axis(table.index)


def compute_stock_correlation(values: pd.Series) -> pd.DataFrame:
    """Compute the Pearson correlation between each pair of stocks, over time_ids.

    Parameters
    ----------
    values : pandas.Series
        Indexed by (stock_id, time_id). A missing bucket is imputed with the stock's mean.

    Returns
    -------
    pandas.DataFrame
        A stock x stock matrix. A stock with constant values has a correlation of 0, with itself too.
    """
    matrix = values.astype(float).unstack("stock_id")
    centered = (matrix - matrix.mean()).fillna(0).to_numpy()
    norms = np.linalg.norm(centered, axis=0)
    normalized = centered / np.where(norms > 0, norms, 1)
    return pd.DataFrame(normalized.T @ normalized, matrix.columns, matrix.columns)


def cluster_stocks(correlation: pd.DataFrame, k: int, seed: int = 0) -> pd.Series:
    """Cluster stocks by k-means on the rows of their correlation matrix.

    With more than 128 stocks, the rows are first reduced to 32 principal components.

    Parameters
    ----------
    correlation : pandas.DataFrame
        The result of `compute_stock_correlation`.
    k : int
        The number of clusters. It is capped at the number of stocks.
    seed : int, default 0
        The seed of the k-means initialization.

    Returns
    -------
    pandas.Series of int
        Each stock's cluster, indexed by stock_id. Clusters are numbered from 0 by decreasing size.
    """
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    k_means = KMeans(min(k, len(correlation)), n_init=10, random_state=seed)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # raised for identical stocks
        labels = k_means.fit_predict(_embed_stocks(correlation))
    labels_by_size = np.argsort(-np.bincount(labels), kind="stable")
    size_ranks = np.argsort(labels_by_size)
    return pd.Series(size_ranks[labels], correlation.index, name="cluster")


def _embed_stocks(correlation: pd.DataFrame) -> np.ndarray:
    """Return each stock's row of correlations or, with many stocks, that row's leading principal components."""
    points = correlation.to_numpy()
    if len(points) <= MAX_UNREDUCED_STOCK_COUNT:
        return points
    from sklearn.utils.extmath import randomized_svd

    centered = points - points.mean(axis=0)
    left_vectors, singular_values, _ = randomized_svd(centered, PRINCIPAL_COMPONENT_COUNT, random_state=0)
    return left_vectors * singular_values
