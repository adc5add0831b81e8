"""Prediction intervals."""

import numpy as np
import pandas as pd

from kit.forecasting.intervals import PredictionInterval

NORMAL_90TH_PERCENTILE = 1.2816


def test_interval_has_each_stocks_lognormal_quantiles():
    row_count, sigmas = 20_000, np.array([0.1, 0.5])
    keys = pd.MultiIndex.from_product([[0, 1], range(row_count)], names=["stock_id", "time_id"])
    ratios = pd.Series(np.random.default_rng(0).lognormal(0, np.repeat(sigmas, row_count)), keys)

    bounds = PredictionInterval.from_ratios(ratios).compute_bounds(pd.Series(1.0, keys))

    expected = NORMAL_90TH_PERCENTILE * np.outer(sigmas, [-1, 1])
    np.testing.assert_allclose(np.log(bounds.groupby("stock_id").first()), expected, atol=0.02)
