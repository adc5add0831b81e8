"""Outlier detection and capping."""

import numpy as np
import pandas as pd

from kit.metrics.outliers import cap_extremes, find_inliers


def test_find_inliers_excludes_only_outliers():
    index = pd.MultiIndex.from_product([range(200), range(10)], names=["stock_id", "time_id"])
    past_rv = pd.Series(np.random.default_rng(0).lognormal(-6, 0.3, len(index)), index)
    past_rv.loc[[7]] /= 100  # a low-volatility stock is no outlier
    target = past_rv * np.random.default_rng(1).lognormal(0, 0.3, len(index))
    target[3, 3] = 1e-7
    target[4, 4] = 5.0
    past_rv[5, 5] = 5.0
    past_rv[6, 6] = 0.0  # nor is a window with a constant price

    is_inlier = find_inliers(target, past_rv)

    assert list(index[~is_inlier]) == [(3, 3), (4, 4), (5, 5)]


def test_cap_extremes_caps_at_twice_third_largest():
    assert cap_extremes(np.array([1, 1, 1, 1, 1, 2, 3, 1e9])).tolist() == [1, 1, 1, 1, 1, 2, 3, 4]
