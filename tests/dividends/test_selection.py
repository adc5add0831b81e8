"""Normal scores and factor selection."""

import numpy as np
import pandas as pd

from kit.dividends.config import SelectionParams
from kit.dividends.selection import compute_normal_scores, fit_preprocessor


def test_normal_scores_clip_outliers():
    scores = compute_normal_scores(pd.Series([2, 1e9, -1e9, np.nan]), np.array([1.0, 2, 3]), clip=0.025)

    np.testing.assert_allclose(scores, [0, 1.96, -1.96, np.nan], atol=1e-3)


def test_filter_drops_redundant_factors_and_svm_drops_noise():
    signal, noise = np.random.default_rng(0).normal(size=(2, 400))
    factors = pd.DataFrame({"signal": signal, "copy": 2 * signal, "noise": noise, "constant": 1.0, "empty": np.nan})

    preprocessor = fit_preprocessor(factors, signal > 1, SelectionParams(c=0.02))

    strongest_name, *other_names = preprocessor.correlations.index
    assert other_names == ["noise"]
    assert list(preprocessor.training_values) == [strongest_name]
