"""Clustering of stocks, and the clusters' means."""

import numpy as np

from kit.steps import ClusterMeans


def test_cluster_means_average_each_correlated_group(make_table):
    rng = np.random.default_rng(0)
    groups = [0, 1, 0, 1, 0]
    table = make_table(past_rv=rng.normal(size=(2, 50))[groups] + rng.normal(0, 0.05, (5, 50)))

    step = ClusterMeans(k=2).fit(table, table.past_rv)
    columns = step.transform(table)

    assert step.stocks_.cluster.tolist() == groups
    np.testing.assert_allclose(columns.cluster1_past_rv[0], (table.past_rv[1] + table.past_rv[3]) / 2, rtol=1e-6)
