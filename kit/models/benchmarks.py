"""The benchmark forecasts that a model must beat, and the fallback for a row whose input window is invalid.

EWMA is an exponentially weighted moving average, and HAR is a heterogeneous autoregression. A term is one of their
inputs.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from kit._runtime.components import declare_fitted_field
from kit.data.timeline import Timeline
from kit.metrics.log_linear import fit_log_linear
from kit.metrics.losses import Loss
from kit.metrics.outliers import fit_constant
from kit.steps.panel import broadcast_by_stock, ignore_numeric_warnings
from kit.steps.seasonality import compute_seasonality

BENCHMARK_LABELS = {"scaled": "scaled past volatility", "ewma": "the EWMA", "har": "the HAR"}
# The half-life of each EWMA term, in horizons.
EWMA_HALF_LIVES = {f"ewma{half_life}": half_life for half_life in (0.25, 0.5, 1, 2, 4, 8, 16, 32, 64)}
SEASONAL_RATIOS = ("next_to_day", "around_to_day")
SEASONAL_TERMS = [f"{ratio}_all_typical" for ratio in SEASONAL_RATIOS]
# The volatility terms of each regression, apart from ``day``, against which the others are measured.
REGRESSION_TERMS = {"har": ["last", "six", "week"], "history": ["six", "week"]}
# This only keeps the regression solvable when two spans coincide, or when a seasonal term is constant.
RIDGE_PENALTY = 0.5
STOCK_MEDIAN_PENALTY = 40  # a few days of data give a poor estimate of a stock's median


@ignore_numeric_warnings()
def compute_benchmark_terms(table: pd.DataFrame, timeline: Timeline, with_ewma: bool = True) -> pd.DataFrame:
    """Compute the benchmarks' inputs: logs of past volatilities that are scaled to the length of the horizon.

    Parameters
    ----------
    table : pandas.DataFrame
        It has the column ``past_rv`` and, if the data has timestamps, ``start``.
    timeline : Timeline
        The stocks' realized measures, and the lengths of the window, the horizon and a trading day.
    with_ewma : bool, default True
        Whether to compute the terms of `EWMA_HALF_LIVES`, which the fallback does not use.

    Returns
    -------
    pandas.DataFrame
        Without timestamps, only ``window`` (the bucket itself). With them: the EWMA terms, ``window``, ``last`` (one
        horizon), ``six`` (six horizons), ``day``, ``week`` (five days) and `SEASONAL_TERMS`. A volatility of 0 is NaN.
    """
    variance_rates = {"window": table.past_rv.astype(float) ** 2 / timeline.window}
    has_timestamps = "start" in table
    if has_timestamps:
        spans = {"last": timeline.horizon, "six": 6 * timeline.horizon, "day": timeline.day, "week": 5 * timeline.day}
        sums = timeline.recent(table, spans, ["variance"])
        variance_rates |= dict((sums["variance"] / sums["seconds"]).items())
        if with_ewma:
            variance_rates = _compute_ewma_variance_rates(table, timeline) | variance_rates
    rates = pd.DataFrame(variance_rates, table.index)
    terms = np.log(rates.where(rates > 0) * timeline.horizon) / 2
    if not has_timestamps:
        return terms
    return terms.join(compute_seasonality(table, timeline, SEASONAL_RATIOS)[SEASONAL_TERMS])


@dataclass
class BenchmarkModels:
    """Four simple forecasts from the terms of `compute_benchmark_terms`, fitted for the recipe's loss.

    - ``scaled``: the window's volatility times a constant.
    - ``ewma``: the exponentially weighted volatility with the best half-life, times a constant.
    - ``har``: a regression in logs, after Corsi (2009), on the volatility of the last horizon, six horizons, day and
      five days, on the time of day, and on the stock's median target.
    - ``history``: the fallback, which is ``har`` without the last horizon.

    Without timestamps there is no ``ewma`` or ``har``, and ``history`` is the stock's median target times a constant.

    Attributes
    ----------
    stocks_ : pandas.DataFrame
        Each stock's median log target, in the column ``usual``.
    scales_ : dict of str to tuple
        For each forecast that is a multiple of one volatility: the name of that term, and the constant.
    slopes_ : dict of str to dict
        For each regression: its coefficients by term, with the intercept under ``one``.
    """

    stocks_: pd.DataFrame = declare_fitted_field()
    scales_: dict[str, tuple[str, float]] = declare_fitted_field()
    slopes_: dict[str, dict[str, float]] = declare_fitted_field()

    def fit(self, terms: pd.DataFrame, target: pd.Series, loss: Loss) -> Self:
        """Fit each forecast that `terms` supports."""
        self.stocks_ = np.log(target).groupby("stock_id").median().to_frame("usual")
        terms = self._fill_missing_terms(terms)
        y = target.to_numpy()

        def fit_scale(term: str) -> tuple[str, float]:
            return term, fit_constant(y / np.exp(terms[term].to_numpy()), loss)

        def compute_loss(candidate: tuple[str, float]) -> float:
            term, scale = candidate
            return loss(y, np.exp(terms[term]) * scale)

        self.scales_ = {"scaled": fit_scale("window")}
        self.slopes_ = {}
        has_timestamps = "last" in terms
        if not has_timestamps:
            self.scales_["history"] = fit_scale("usual")
            return self

        candidates = [fit_scale(term) for term in EWMA_HALF_LIVES if term in terms]
        self.scales_["ewma"] = min(candidates, key=compute_loss)

        regressors = self._build_regressors(terms)
        log_ratio_to_day = np.log(y) - terms.day.to_numpy()
        for name, volatility_terms in REGRESSION_TERMS.items():
            x = regressors[[*volatility_terms, *SEASONAL_TERMS, "usual"]]
            penalties = np.where(x.columns == "usual", STOCK_MEDIAN_PENALTY, RIDGE_PENALTY)
            coefficients = fit_log_linear(x.to_numpy().T, log_ratio_to_day, penalties, loss)
            self.slopes_[name] = dict(zip([*x.columns, "one"], coefficients.tolist(), strict=True))
        return self

    def predict(self, terms: pd.DataFrame) -> pd.DataFrame:
        """Return a column of volatilities for each forecast. Without the EWMA terms, ``ewma`` is omitted."""
        terms = self._fill_missing_terms(terms)
        forecasts = {name: np.exp(terms[term]) * scale for name, (term, scale) in self.scales_.items() if term in terms}
        for name, coefficients in self.slopes_.items():
            x = self._build_regressors(terms)[list(coefficients)]
            forecasts[name] = np.exp(terms.day + x @ pd.Series(coefficients))
        return pd.DataFrame(forecasts)

    def _fill_missing_terms(self, terms: pd.DataFrame) -> pd.DataFrame:
        """Replace a missing volatility with the next column's, and ultimately with the stock's median target."""
        stock_medians = broadcast_by_stock(self.stocks_, terms).usual.fillna(self.stocks_.usual.median())
        volatilities = terms.drop(columns=SEASONAL_TERMS, errors="ignore").assign(usual=stock_medians)
        return volatilities.bfill(axis=1).join(terms.filter(SEASONAL_TERMS))

    def _build_regressors(self, terms: pd.DataFrame) -> pd.DataFrame:
        """Subtract the day's log volatility, so that one regression suits stocks at any level of volatility."""
        log_volatilities = terms[REGRESSION_TERMS["har"]].join(broadcast_by_stock(self.stocks_, terms))
        return log_volatilities.sub(terms.day, axis=0).fillna(0).join(terms[SEASONAL_TERMS]).assign(one=1.0)


def _compute_ewma_variance_rates(table: pd.DataFrame, timeline: Timeline) -> dict[str, np.ndarray]:
    """Compute each row's exponentially weighted variance per second, for each half-life in trading time."""
    rates = {term: np.full(len(table), np.nan) for term in EWMA_HALF_LIVES}
    for stock in timeline.iterate_cumulative_sums(table, ["seconds", "variance"]):
        periods = pd.DataFrame(np.diff(stock.sums, prepend=0).T, columns=["seconds", "variance"])
        trading_times = pd.to_datetime(stock.sums[0], unit="s")
        completed_period_counts = stock.count_periods_until(stock.origins)
        for term, half_life in EWMA_HALF_LIVES.items():
            means = periods.ewm(halflife=pd.Timedelta(seconds=half_life * timeline.horizon), times=trading_times).mean()
            rates[term][stock.row_indices] = (means["variance"] / means["seconds"]).to_numpy()[completed_period_counts]
    return rates
