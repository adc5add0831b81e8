"""Prediction intervals, and the fallback forecast for rows whose feed failed."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from kit.models.benchmarks import BenchmarkModels
from kit.steps.panel import broadcast_by_stock

QUANTILE_LEVELS = {"low": 0.1, "high": 0.9}
PRIOR_ROW_COUNT = 200  # a stock with this many rows gets equal weights on its own quantiles and the pooled ones


@dataclass(frozen=True)
class PredictionInterval:
    """An 80% prediction interval, whose ends are multiples of the forecast.

    Attributes
    ----------
    stocks : pandas.DataFrame
        The multiples ``low`` and ``high``, indexed by stock_id.
    overall : dict of str to float
        The pooled multiples, for a stock that was not in training.
    """

    stocks: pd.DataFrame
    overall: dict[str, float]

    @classmethod
    def from_ratios(cls, ratios: pd.Series) -> Self:
        """Estimate the multiples from `ratios` of target over forecast, indexed by (stock_id, time_id).

        A stock with n rows gets ``w * its_quantile + (1 - w) * pooled_quantile``, with ``w = n / (n + 200)``.
        """
        pooled = {name: float(ratios.quantile(level)) for name, level in QUANTILE_LEVELS.items()}
        groups = ratios.groupby("stock_id")
        weight = groups.size() / (groups.size() + PRIOR_ROW_COUNT)
        by_stock = {
            name: weight * groups.quantile(level) + (1 - weight) * pooled[name]
            for name, level in QUANTILE_LEVELS.items()
        }
        return cls(pd.DataFrame(by_stock), pooled)

    def compute_bounds(self, forecast: pd.Series) -> pd.DataFrame:
        """Return the columns ``low`` and ``high``, which always enclose `forecast`."""
        multiples = broadcast_by_stock(self.stocks, forecast.to_frame()).fillna(self.overall)
        multiples = pd.DataFrame({"low": multiples.low.clip(upper=1), "high": multiples.high.clip(lower=1)})
        return multiples.mul(forecast, axis=0)


@dataclass(frozen=True)
class Postprocessor:
    """Adds intervals and benchmarks to a model's predictions, and replaces those of invalid rows by the fallback."""

    benchmarks: BenchmarkModels
    model_interval: PredictionInterval
    fallback_interval: PredictionInterval

    def apply(self, predictions: pd.DataFrame, benchmark_terms: pd.DataFrame, is_invalid: np.ndarray) -> pd.DataFrame:
        """Return `predictions` with the columns ``low`` and ``high``, and a column for each benchmark.

        Parameters
        ----------
        predictions : pandas.DataFrame
            The column ``prediction``, and one for each member of the blend.
        benchmark_terms : pandas.DataFrame
            The benchmarks' regressors, for the same rows.
        is_invalid : numpy.ndarray of bool
            The rows in which the fallback forecast replaces every column of `predictions`.
        """
        benchmark_forecasts = self.benchmarks.predict(benchmark_terms)
        fallback = benchmark_forecasts.pop("history")
        model_table = predictions.join(self.model_interval.compute_bounds(predictions.prediction))
        fallback_table = pd.DataFrame(dict.fromkeys(predictions, fallback))
        fallback_table = fallback_table.join(self.fallback_interval.compute_bounds(fallback))
        table = model_table.mask(pd.Series(is_invalid, predictions.index), fallback_table, axis=0)
        return table.join(benchmark_forecasts)
