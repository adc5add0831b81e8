"""The benchmark models."""

import numpy as np
import pandas as pd
import pytest

import kit
from kit.models.benchmarks import BenchmarkModels


@pytest.fixture
def terms():
    index = pd.MultiIndex.from_product([[0], range(5000)], names=["stock_id", "time_id"])
    columns = ["ewma1", "ewma8", "window", "last", "six", "day", "week", "next_to_day_all_typical"]
    values = np.random.default_rng(0).normal(0, 0.3, (len(index), len(columns)))
    return pd.DataFrame(values, index, columns).assign(around_to_day_all_typical=0.0)


def test_har_recovers_true_coefficients(terms):
    coefficients = pd.Series({"last": 0.4, "six": 0.3, "day": 0.2, "week": 0.1, "next_to_day_all_typical": 1})
    target = np.exp(terms[coefficients.index] @ coefficients)

    forecasts = BenchmarkModels().fit(terms, target, kit.qlike).predict(terms)

    np.testing.assert_allclose(forecasts.har, target, rtol=0.01)


def test_ewma_recovers_true_half_life_and_scale(terms):
    target = 2 * np.exp(terms.ewma8)

    forecasts = BenchmarkModels().fit(terms, target, kit.qlike).predict(terms)

    np.testing.assert_allclose(forecasts.ewma, target)
