"""The baseline forecast: a log-linear regression, by which the target is divided before a model is fitted."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from kit._runtime.components import declare_fitted_field
from kit.metrics.log_linear import fit_log_linear
from kit.steps.context import Context
from kit.steps.lags import LEVEL_COLUMN
from kit.steps.panel import broadcast_by_stock, drop_index
from kit.steps.price_grid import COARSENESS_COLUMN
from kit.steps.relative import Relative
from kit.steps.scaling import CONSTANT_TOLERANCE, MAX_Z_SCORE, subsample_rows

MAX_FIT_ROW_COUNT = 100_000
# The factor on the regression's prediction. A factor of 1 would leave the model only noise to fit.
SHRINKAGE_WITH_PAST_RV = 0.25
SHRINKAGE_WITH_LAG_LEVEL = 0.75
RIDGE_PENALTIES = {"squared": 600, "gamma": 2000}  # by objective; variance has heavy tails, so it needs a larger one
MARKET_PENALTY_FACTOR = 10  # a market column has only one independent observation per time_id
# A price that stays constant over the horizon gives a target near 0 and a huge relative error. That is too rare to fit
# directly, so the correction is this multiple of a slope that is fitted on ordinary overpredictions.
TICK_CORRECTION_FACTOR = 60
MAX_TICK_CORRECTION = 2.5


@dataclass
class FirstGuess:
    """Baseline forecast from past volatility and a ridge regression. Models forecast the target as a multiple of it.

    List it last among a recipe's steps: it regresses on the numeric columns that the model receives. It adds::

        first_guess = exp(level + shrinkage * (intercept + z @ slopes) - tick_correction * coarseness)

    ``level`` is ``lag_level`` if `Lags` supplies it, else log past RV, else the stock's median log target. ``z`` holds
    the standardized columns, with missing values as 0. The regression of ``log(target) - level`` on ``z`` minimizes the
    recipe's loss.

    Parameters
    ----------
    shrinkage : float, optional
        The factor on the regression's prediction. The default is 0.75 with ``lag_level``, and 0.25 without.
    penalty : float, optional
        The ridge penalty. The default is 600, or 2000 under QLIKE. Market columns get 10 times as much.
    clip : float, default 4
        The limit on the absolute values in ``z``, in standard deviations.

    Attributes
    ----------
    stocks_ : pandas.DataFrame
        Each stock's median log target, in the column ``usual``.
    shrinkage_ : float
        The shrinkage in use.
    tick_correction_ : float
        The decrease of the log forecast per unit of ``coarseness``. It is 0 unless `PriceGrid` supplies that column
        and the loss penalizes overprediction, as RMSPE does.
    columns_ : pandas.DataFrame
        For each regressor, its mean ``centre``, its inverse standard deviation ``gain``, and its ``slope``.
    intercept_ : float
    """

    name = "first_guess"
    needs = (Relative,)
    base = "first_guess"

    shrinkage: float | None = None
    penalty: float | None = None
    clip: float = MAX_Z_SCORE

    stocks_: pd.DataFrame = declare_fitted_field()
    shrinkage_: float = declare_fitted_field()
    tick_correction_: float = declare_fitted_field()
    columns_: pd.DataFrame = declare_fitted_field()
    intercept_: float = declare_fitted_field()

    def fit(self, table: pd.DataFrame, target: pd.Series, context: Context) -> Self:
        """Fit the regression and the tick-size correction on ``context.inputs``, under ``context.loss``."""
        self.stocks_ = np.log(target).groupby("stock_id").median().to_frame("usual")
        default_shrinkage = SHRINKAGE_WITH_LAG_LEVEL if LEVEL_COLUMN in table else SHRINKAGE_WITH_PAST_RV
        self.shrinkage_ = default_shrinkage if self.shrinkage is None else self.shrinkage

        table = subsample_rows(table, MAX_FIT_ROW_COUNT)
        target = subsample_rows(target, MAX_FIT_ROW_COUNT)
        regressors = drop_index(table)[list(context.inputs)].select_dtypes("number")
        scaling = _fit_scaling(regressors)
        z_scores = np.array(
            [
                self._standardize(regressors[name], mean, inverse_std)
                for name, mean, inverse_std in scaling.itertuples()
            ],
            np.float32,
        ).reshape(-1, len(regressors))  # regressor x row, even with no regressors
        y = (np.log(target) - self._compute_log_level(table)).to_numpy(np.float32)

        penalty = RIDGE_PENALTIES[context.loss.objective] if self.penalty is None else self.penalty
        penalties = penalty * np.where(scaling.index.isin(context.market_columns), MARKET_PENALTY_FACTOR, 1)
        coefficients = fit_log_linear(z_scores, y, penalties, context.loss)
        slopes, intercept = coefficients[:-1], coefficients[-1]
        self.columns_ = scaling.assign(slope=slopes)
        self.intercept_ = float(intercept)

        self.tick_correction_ = 0.0
        if COARSENESS_COLUMN in regressors and context.loss.penalizes_overprediction:
            log_errors = slopes.astype(np.float32) @ z_scores + intercept - y
            self.tick_correction_ = _fit_tick_correction(regressors[COARSENESS_COLUMN], log_errors)
        return self

    def transform(self, table: pd.DataFrame) -> pd.DataFrame:
        """Compute each row's baseline forecast, in the unit of the target."""
        log_change = np.full(len(table), self.intercept_)
        regressors = drop_index(table)
        for name, mean, inverse_std, slope in self.columns_.itertuples():
            log_change += self._standardize(regressors[name], mean, inverse_std) * np.float32(slope)
        correction = self.tick_correction_ * table[COARSENESS_COLUMN].fillna(0) if COARSENESS_COLUMN in table else 0
        log_forecast = self._compute_log_level(table) + log_change * self.shrinkage_ - correction
        return np.exp(log_forecast).to_frame(self.base)

    def _standardize(self, values: pd.Series, mean: float, inverse_std: float) -> np.ndarray:
        """Return clipped z-scores in 32 bits, with 0 for a missing or infinite value."""
        z_scores = (values.to_numpy(np.float32, na_value=np.nan) - np.float32(mean)) * np.float32(inverse_std)
        z_scores[~np.isfinite(z_scores)] = 0
        return z_scores.clip(-self.clip, self.clip, out=z_scores)

    def _compute_log_level(self, table: pd.DataFrame) -> pd.Series:
        """Return the first available of: ``lag_level``, log past RV, the stock's ``usual``, the median ``usual``."""
        level = table[LEVEL_COLUMN].fillna(table.relative_rv) if LEVEL_COLUMN in table else table.relative_rv
        fallback = broadcast_by_stock(self.stocks_, table)["usual"].fillna(self.stocks_["usual"].median())
        return level.astype(float).where(level.notna(), fallback.to_numpy())


def _fit_scaling(regressors: pd.DataFrame) -> pd.DataFrame:
    """Estimate each column's mean (``centre``) and inverse standard deviation (``gain``, 0 for a constant column)."""
    sample = subsample_rows(regressors).astype(float).replace([np.inf, -np.inf], np.nan)
    mean = sample.mean()
    std = sample.std()
    std = std.where(std > CONSTANT_TOLERANCE * mean.abs())
    return pd.DataFrame({"centre": mean, "gain": 1 / std}).fillna(0)


def _fit_tick_correction(coarseness: pd.Series, log_errors: np.ndarray) -> float:
    """Estimate the tick-size correction from the slope of the squared overprediction on `coarseness`.

    `log_errors` is the log forecast minus the log target. The overprediction is its excess over its median.
    """
    x = coarseness.fillna(0).to_numpy(float)
    x = x - x.mean()
    overprediction = (log_errors - np.median(log_errors)).clip(0)
    slope = x @ overprediction**2 / (x @ x + 1)  # a ridge penalty of 1, since x is nearly constant on a fine grid
    return float(np.clip(TICK_CORRECTION_FACTOR * slope, 0, MAX_TICK_CORRECTION))
