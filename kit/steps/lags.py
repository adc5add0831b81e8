"""Columns from a stock's realized measures, such as variance and volume, up to the end of each bucket.

They are read from the timeline, so they do not depend on the stride, which is the time between bucket starts.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from kit.data.timeline import SECONDS_PER_DAY, Timeline, compute_origin_seconds
from kit.steps.context import Context
from kit.steps.panel import build_float32_table, ignore_numeric_warnings
from kit.steps.relative import Relative
from kit.steps.seasonality import compute_seasonality

LEVEL_COLUMN = "lag_level"
# A span is a trailing period of trading time. In its label, "x" counts horizons and "d" counts trading days.
SPAN_HORIZON_COUNTS = (0.1, 0.3, 1, 2, 4, 12)
SPAN_DAY_COUNTS = (1, 2, 5, 20)
LEVEL_SPANS = ["1x", "4x", "1d", "5d"]
REFERENCE_SPAN = "5d"  # rates and means are relative to their value over this span
PRICE_MEASURES = ("ranges", "distance", "moves", "change")
RATE_MEASURES = ("volume", "ticks", "mid_moves")  # divided by the time
RATE_SPANS = ["0.3x", "1x"]  # rates over longer spans identify the training day, and lower the accuracy on later days
MEAN_MEASURES = ("spread", "depth")  # divided by the tick count
MEAN_SPANS = ["0.3x", "1x", "4x", "1d", "20d"]
SEASONAL_RATIOS = ("next_to_day", "next_to_week", "next_to_now", "now_to_week")
PATH_HORIZON_COUNTS = (1, 4, 16, 64, 256)
PATH_SAMPLE_LAGS = 2 ** np.arange(-4, 8.1, 0.25)  # in horizons before the origin: where the price is sampled
EPOCH_WEEKDAY = 3  # 1970-01-01 was a Thursday, and Monday is 0


@dataclass
class Lags:
    """Lagged volatility, activity and price path of the stock, and its time-of-day seasonality. Needs times.csv.

    A span is a trailing period of trading time: ``4x`` is 4 horizons, and ``5d`` is 5 trading days.
    Volatility over a span is scaled to one horizon. ``lag_level`` is the mean log RV over 1 and 4 horizons and 1 and 5
    days. Later steps receive it, and models do not. The other columns are added if the data has their measures:

    - ``lag_rv_{span}``, ``lag_range_{span}``, ``lag_steady_{span}``: log volatility from squared returns, bar ranges
      and absolute returns, minus ``lag_level``
    - ``lag_trend_{span}``: the absolute log return, over ``exp(lag_level)``
    - ``lag_{measure}_{span}``: the log of volume, ticks or mid moves per horizon, or of the mean spread or depth, minus
      that over 5 days
    - ``lag_window``: ``relative_rv - lag_level``
    - ``path_range_{n}x``, ``path_edge_{n}x``, ``path_room_{n}x``: the price's range over ``n`` horizons, its distance
      from the middle of that range, and its distance from the nearer end
    - ``season_...``: see `kit.steps.seasonality.compute_seasonality`
    - ``market_hour``, ``market_weekday``: of the forecast origin, with Monday as 0
    """

    name = "lags"
    needs = (Relative,)
    reads_timeline = True
    market_columns = ("market_hour", "market_weekday")

    @ignore_numeric_warnings()
    def transform(self, table: pd.DataFrame, context: Context) -> pd.DataFrame:
        """Compute the columns from ``context.timeline``. A table without ``start`` gets none."""
        if "start" not in table:
            return table[[]]
        timeline = context.timeline
        sums = _sum_measures(table, timeline)
        horizon_counts = sums["seconds"] / timeline.horizon
        log_rv = _log_positive(sums["variance"] / horizon_counts) / 2
        level = log_rv[LEVEL_SPANS].mean(axis=1)

        lags = {"rv": log_rv.sub(level, axis=0)}
        lags |= _compute_price_lags(sums, horizon_counts, level)
        lags |= _compute_activity_lags(sums, horizon_counts)
        columns = {f"lag_{name}_{span}": values for name in sorted(lags) for span, values in lags[name].items()}
        columns[LEVEL_COLUMN] = level
        columns["lag_window"] = table.relative_rv - level
        if "change" in sums:
            columns |= _compute_path_columns(table, timeline, np.exp(level.to_numpy()))
        for name, values in compute_seasonality(table, timeline, SEASONAL_RATIOS).items():
            columns[f"season_{name}"] = values

        origin_seconds = compute_origin_seconds(table, timeline.window)
        columns["market_hour"] = origin_seconds % SECONDS_PER_DAY / 3600
        columns["market_weekday"] = (origin_seconds // SECONDS_PER_DAY + EPOCH_WEEKDAY) % 7
        return build_float32_table(columns, table.index)

    def replaces(self, table: pd.DataFrame) -> list[str]:
        """Return the column that models do not receive, because it is not scale-free."""
        return [LEVEL_COLUMN]


def _sum_measures(table: pd.DataFrame, timeline: Timeline) -> dict[str, pd.DataFrame]:
    """Sum ``seconds``, ``variance`` and each other available measure over each span, as row x span tables."""
    span_seconds = {f"{count:g}x": count * timeline.horizon for count in SPAN_HORIZON_COUNTS}
    span_seconds |= {f"{count}d": count * timeline.day for count in SPAN_DAY_COUNTS}
    measures = [name for name in PRICE_MEASURES + RATE_MEASURES + MEAN_MEASURES if name in timeline.rows]
    return timeline.recent(table, span_seconds, ["variance", *measures])


def _compute_price_lags(
    sums: dict[str, pd.DataFrame], horizon_counts: pd.DataFrame, level: pd.Series
) -> dict[str, pd.DataFrame]:
    """Compute the range-based and absolute-return volatilities and the trend, relative to `level`."""
    lags = {}
    if "ranges" in sums:
        log_volatility = _log_positive(sums["ranges"] / horizon_counts) / 2
        lags["range"] = log_volatility.sub(level, axis=0)
    if "distance" in sums:
        log_volatility = _log_positive(sums["distance"] / np.sqrt(sums["moves"] * horizon_counts))
        lags["steady"] = log_volatility.sub(level, axis=0)
    if "change" in sums:
        absolute_return = abs(sums["change"]) / np.sqrt(horizon_counts)
        lags["trend"] = absolute_return.div(np.exp(level), axis=0)
    return lags


def _compute_activity_lags(sums: dict[str, pd.DataFrame], horizon_counts: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Compute the log of each rate and mean, relative to its value over `REFERENCE_SPAN`."""
    lags = {}
    for name in RATE_MEASURES:
        if name in sums:
            log_rate = _log_positive(sums[name] / horizon_counts)
            lags[name] = log_rate[RATE_SPANS].sub(log_rate[REFERENCE_SPAN], axis=0)
    for name in MEAN_MEASURES:
        if name in sums:
            log_mean = _log_positive(sums[name] / sums["ticks"])
            lags[name] = log_mean[MEAN_SPANS].sub(log_mean[REFERENCE_SPAN], axis=0)
    return lags


def _compute_path_columns(table: pd.DataFrame, timeline: Timeline, volatility: np.ndarray) -> dict[str, np.ndarray]:
    """Compute the ``path_`` columns, which locate the price between its recent high and low.

    Near either, a move tends to become a larger one. `volatility` holds each row's ``exp(lag_level)``. The constants
    that are added inside the logarithms keep them finite at 0.
    """
    span_seconds = {str(lag): lag * timeline.horizon for lag in PATH_SAMPLE_LAGS}
    sums = timeline.recent(table, span_seconds, ["change", "variance"])
    log_prices = -sums["change"].to_numpy()  # row x lag, relative to the price at the origin
    variances = sums["variance"].to_numpy()
    columns = {}
    for horizon_count in PATH_HORIZON_COUNTS:
        lag_count = np.searchsorted(PATH_SAMPLE_LAGS, horizon_count, "right")
        to_high = log_prices[:, :lag_count].max(axis=1, initial=0)
        to_low = -log_prices[:, :lag_count].min(axis=1, initial=0)
        price_range = to_high + to_low
        columns[f"path_range_{horizon_count}x"] = np.log(price_range / np.sqrt(variances[:, lag_count - 1]) + 0.1)
        columns[f"path_edge_{horizon_count}x"] = abs(to_high - to_low) / price_range
        columns[f"path_room_{horizon_count}x"] = np.log(np.minimum(to_high, to_low) / volatility + 0.5)
    return columns


def _log_positive(values: pd.DataFrame) -> pd.DataFrame:
    """Return the logarithm, with a missing value where the argument is not positive."""
    return np.log(values.where(values > 0))
