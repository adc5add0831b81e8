"""The plot style, and the plots that the notebooks and the report share.

Each ``plot_`` function draws on the axes ``ax`` and returns them. ``cv`` is a `CrossValidation`, and ``cv.oof`` holds
its out-of-fold forecasts. A basis point (bp) is 0.01%.
"""

from collections.abc import Collection, Sequence
from itertools import cycle
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, PercentFormatter

BLUE = "#2a6fb0"
ORANGE = "#e08a1e"
GREEN = "#2e9470"
RED = "#c8463d"
PURPLE = "#7d5ba6"
GREY = "#8a96a3"
BASIS_POINTS = 10_000  # converts a fraction to basis points
MAX_LABEL_LENGTH = 32  # in characters
MAX_LABELED_STOCK_COUNT = 25
MAX_HORIZONTAL_LABEL_CHARACTERS = 25  # of all tick labels together
MAX_ANNOTATED_ROW_COUNT = 10
WHOLE_PERCENT_THRESHOLD = 0.08  # percent tick labels have no decimals if the largest value exceeds this fraction
DENSE_LOG_TICKS_MAX_RATIO = 1000  # of a log axis's limits; a wider axis has ticks only at powers of 10
STYLE = {
    "axes.prop_cycle": cycler(color=[BLUE, ORANGE, GREEN, RED, PURPLE, "#3aa7b8", "#8c6239", "#d173a8", GREY]),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlelocation": "left",
    "axes.titleweight": "bold",
    "axes.titlesize": 11,
    "grid.color": "#e8edf2",
    "font.size": 10,
    "legend.frameon": False,
    "figure.dpi": 100,
    "text.parse_math": False,  # a "$" in a user's column name must not start a formula
    "axes.formatter.useoffset": False,
}


def create_axes(
    label: str = "", columns: int = 1, rows: int = 1, height: float = 3.6, width: float = 10, **options: Any
) -> Any:
    """Apply `STYLE` to Matplotlib's settings, and create a figure.

    Parameters
    ----------
    label : str, optional
        A caveat for the figure's top right corner, such as ``run.label``.
    columns, rows : int, default 1
        The shape of the grid of subplots.
    height, width : float
        The figure's size in inches.
    **options
        Passed to `matplotlib.pyplot.subplots`.

    Returns
    -------
    matplotlib.axes.Axes or numpy.ndarray of Axes
    """
    plt.rcParams.update(STYLE)  # type: ignore[arg-type]
    figure, axes = plt.subplots(rows, columns, figsize=(width, height), layout="constrained", **options)
    if label:
        figure.suptitle(label, x=0.995, ha="right", fontsize=9, color=ORANGE)
    return axes


def shorten_label(label: object) -> str:
    """Convert `label` to text, and replace its middle with an ellipsis if it is too long for an axis."""
    text = str(label)
    if len(text) <= MAX_LABEL_LENGTH:
        return text
    half_length = MAX_LABEL_LENGTH // 2
    return f"{text[: half_length - 1]}\N{HORIZONTAL ELLIPSIS}{text[-half_length:]}"


def set_log_scale(ax: Axes, axis_names: str) -> None:
    """Switch to a log scale whose ticks are in decimal notation.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
        With its data already drawn, since the ticks depend on the limits.
    axis_names : {"x", "y", "xy"}
    """
    for axis_name in axis_names:
        ax.set(**{f"{axis_name}scale": "log"})
        axis = ax.xaxis if axis_name == "x" else ax.yaxis
        low, high = sorted(axis.get_view_interval())
        tick_multiples = (1, 2, 5) if high < DENSE_LOG_TICKS_MAX_RATIO * low else (1,)
        axis.set_major_locator(LogLocator(subs=tick_multiples))
        axis.set_major_formatter("{x:,.10g}")
        axis.set_minor_formatter(NullFormatter())


def plot_ranking(ax: Axes, values: pd.Series, title: str, xlabel: str, top: int = 15, percent: bool = False) -> Axes:
    """Draw horizontal bars in descending order of absolute value. Negative bars are orange.

    Parameters
    ----------
    values : pandas.Series
        Indexed by the bars' labels. Missing values are omitted.
    title, xlabel : str
    top : int, default 15
        The maximum number of bars.
    percent : bool, default False
        Whether to format the values, which are then fractions, as percentages.
    """
    largest_values = values.dropna().sort_values(key=abs, kind="stable").tail(top)
    positions = range(len(largest_values))
    ax.barh(positions, largest_values, color=np.where(largest_values >= 0, BLUE, ORANGE))
    ax.set_yticks(positions, map(shorten_label, largest_values.index), fontsize=9)
    ax.set(title=title, xlabel=xlabel)
    ax.grid(axis="y", visible=False)
    ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    if percent:
        decimal_count = 0 if largest_values.abs().max() > WHOLE_PERCENT_THRESHOLD else 1
        ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=decimal_count))
    return ax


def plot_importance(
    ax: Axes, importance: pd.Series, title: str, xlabel: str, highlighted: Collection[str] = ()
) -> Axes:
    """Draw every importance as a horizontal bar, in percent.

    Parameters
    ----------
    importance : pandas.Series
        Non-negative fractions, such as ``cv.explanation.importance``.
    title, xlabel : str
    highlighted : collection of str, optional
        The labels whose bars are green, such as the user-defined feature groups.
    """
    importance = importance.sort_values(kind="stable")
    plot_ranking(ax, importance, title, xlabel, top=len(importance), percent=True)
    for bar, label in zip(ax.patches, importance.index, strict=True):
        bar.set_color(GREEN if label in highlighted else BLUE)
    return ax


def plot_ablation(ax: Axes, stages: pd.DataFrame, loss_name: str) -> Axes:
    """Draw the score of each stage of an ablation as a horizontal bar, with the first stage on top.

    Parameters
    ----------
    stages : pandas.DataFrame
        ``cv.ladder``. Its first ``attrs["benchmark_count"]`` rows are benchmarks, whose bars are grey.
    loss_name : str
        The label of the score axis.
    """
    positions = np.arange(len(stages))
    is_benchmark = positions < stages.attrs.get("benchmark_count", 0)
    bars = ax.barh(positions, stages.score, color=np.where(is_benchmark, GREY, BLUE))
    ax.bar_label(bars, fmt="{:.3f}", padding=3, fontsize=9)
    ax.set_yticks(positions, map(shorten_label, stages.index), fontsize=9)
    ax.set(title="Ablation", xlabel=f"{loss_name} (lower is better)", xlim=(0, 1.2 * stages.score.max()))
    ax.invert_yaxis()
    ax.grid(axis="y", visible=False)
    return ax


def plot_waterfall(ax: Axes, start: float, effects: pd.Series, title: str, max_bar_count: int = 8) -> Axes:
    """Draw how one forecast, ``start * exp(effects.sum())``, builds up from its effects, in basis points.

    Parameters
    ----------
    start : float
        The forecast with median inputs: one value of ``cv.explanation.start``.
    effects : pandas.Series
        Each feature group's contribution to the log forecast: one row of ``cv.explanation.effects``.
    title : str
    max_bar_count : int, default 8
        If there are more effects, the smallest are summed into the last bar.
    """
    effects = effects.sort_values(key=abs, ascending=False, kind="stable")
    if len(effects) > max_bar_count:
        remainder = pd.Series({"All other groups": effects.iloc[max_bar_count - 1 :].sum()})
        effects = pd.concat([effects.iloc[: max_bar_count - 1], remainder])
    cumulative_effects = np.r_[0, effects.cumsum()]  # starts at 0, before the first effect
    levels = start * BASIS_POINTS * np.exp(cumulative_effects)
    effect_labels = [f"{shorten_label(group)} ({np.expm1(effect):+.0%})" for group, effect in effects.items()]

    ax.use_sticky_edges = False  # keeps a margin between the bars and the frame
    ax.barh(range(1, len(levels)), np.diff(levels), left=levels[:-1], color=np.where(effects >= 0, BLUE, ORANGE))
    ax.plot(levels[[0, -1]], [0, len(levels)], "o", color="black")
    ax.set_yticks(range(len(levels) + 1), ["With median inputs", *effect_labels, "Forecast"], fontsize=9)
    ax.set(title=title, xlabel="volatility (bp)")
    ax.invert_yaxis()
    return ax


def plot_calibration(ax: Axes, oof: pd.DataFrame) -> Axes:
    """Compare prediction intervals with outcomes, in each decile of the forecast.

    The line and the band are the median forecast and interval. The error bars are the outcomes' 10%, 50% and 90%
    quantiles, and span the band if the intervals are calibrated.

    Parameters
    ----------
    oof : pandas.DataFrame
        The columns ``prediction``, ``low``, ``high`` and ``target``, as in ``cv.oof``.
    """
    volatilities = oof[["prediction", "low", "high", "target"]] * BASIS_POINTS
    by_decile = volatilities.groupby(_assign_deciles(oof.prediction))
    medians = by_decile.median()
    lower_errors = medians.target - by_decile.target.quantile(0.1)
    upper_errors = by_decile.target.quantile(0.9) - medians.target

    ax.fill_between(medians.prediction, medians.low, medians.high, alpha=0.2, lw=0, label="80% prediction interval")
    ax.plot(medians.prediction, medians.prediction, lw=1.2, label="forecast")
    errors = [lower_errors, upper_errors]
    ax.errorbar(medians.prediction, medians.target, errors, fmt="o", ms=4, color=ORANGE, label="outcomes, 10% to 90%")
    ax.set(title="Calibration by forecast decile", xlabel="forecast (bp)", ylabel="outcome (bp)")
    set_log_scale(ax, "xy")
    ax.legend(loc="upper left", fontsize=9)
    return ax


def plot_by_decile(ax: Axes, values: pd.Series, outcome: pd.Series, ylabel: str) -> Axes:
    """Draw the median and the interquartile range of `outcome` in each decile of `values`.

    Parameters
    ----------
    values : pandas.Series
        The explanatory variable. Its name labels the x axis.
    outcome : pandas.Series
        With the same index.
    ylabel : str
    """
    quartiles = outcome.groupby(_assign_deciles(values)).quantile(np.array([0.25, 0.5, 0.75])).unstack()
    ax.fill_between(quartiles.index, quartiles[0.25], quartiles[0.75], alpha=0.2, label="interquartile range")
    ax.plot(quartiles[0.5], marker="o", label="median")
    ax.set(xlabel=f"{values.name} (decile)", ylabel=ylabel, xticks=range(1, 11))
    ax.legend()
    return ax


def plot_learning_curves(ax: Axes, curves: Sequence[pd.DataFrame], loss_name: str) -> Axes:
    """Draw each fold's training loss in grey and its validation loss in blue, by boosting round.

    Parameters
    ----------
    curves : sequence of pandas.DataFrame
        The result of ``cv.learning_curves()``. If it is empty, a note is drawn instead.
    loss_name : str
        The label of the y axis.
    """
    for fold_index, fold_curves in enumerate(curves):
        for column, color in zip(fold_curves.columns, (GREY, BLUE), strict=True):
            ax.plot(fold_curves[column], color=color, lw=1.2, label=column if fold_index == 0 else None)
    ax.set(title="LightGBM's learning curves, by fold", xlabel="boosting round", ylabel=loss_name)
    if curves:
        ax.margins(y=0.2)
        ax.legend(ncols=2, loc="upper right")
    else:
        ax.text(0.5, 0.5, "This run has no LightGBM.", ha="center", transform=ax.transAxes)
    return ax


def plot_scores(ax: Axes, scores: pd.DataFrame, title: str, xlabel: str, loss_name: str) -> Axes:
    """Draw the scores of the model and of one benchmark as pairs of bars.

    Parameters
    ----------
    scores : pandas.DataFrame
        A row for each group, and two columns: the model's and the benchmark's, as from ``cv.scores_by``.
    title, xlabel : str
    loss_name : str
        The label of the y axis.
    """
    scores.plot.bar(ax=ax, color=[BLUE, GREY], rot=0, width=0.8)
    ax.set(title=title, xlabel=xlabel, ylabel=loss_name, ylim=(0, 1.2 * scores.max().max()))
    ax.grid(axis="x", visible=False)
    ax.legend(ncols=2, loc="upper right")
    return ax


def plot_score_against_time(ax: Axes, members: pd.DataFrame, loss_name: str, blend_score: float) -> Axes:
    """Draw each blend member's score against its training time.

    Parameters
    ----------
    members : pandas.DataFrame
        The result of ``cv.members()``.
    loss_name : str
        The column of `members` that holds the scores, such as "rmspe".
    blend_score : float
        Drawn as a horizontal line.
    """
    # Labels beside the markers would overlap, since scores are close together. A legend names the members.
    for (name, member), marker in zip(members.iterrows(), cycle("osD^v"), strict=False):
        ax.plot(member.seconds, member[loss_name], marker, ms=8, label=name)
    ax.axhline(blend_score, color=GREY, ls="--", label="the blend")
    ax.set(title="Score against training time", xlabel="training time (s)", ylabel=loss_name.upper())
    ax.margins(0.12)
    set_log_scale(ax, "x")
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def plot_by_stock(ax: Axes, table: pd.DataFrame, title: str, ylabel: str, symbols: dict[int, str]) -> Axes:
    """Draw a marker for each stock and column, with the stocks sorted by the first column.

    Parameters
    ----------
    table : pandas.DataFrame
        One or two columns of non-negative values, indexed by stock_id.
    title, ylabel : str
    symbols : dict of int to str
        ``data.symbols``. Up to 25 stocks are labeled, by symbol or else by stock_id.
    """
    table = table.sort_values(table.columns[0])
    positions = range(len(table))
    has_labels = len(table) <= MAX_LABELED_STOCK_COUNT
    marker_size = 6 if has_labels else 3
    for column, color, zorder in zip(table.columns, (BLUE, GREY), (3, 2), strict=False):
        ax.plot(positions, table[column], "o", ms=marker_size, color=color, label=column, zorder=zorder)
    if has_labels:
        labels = [shorten_label(symbols.get(stock_id, stock_id)) for stock_id in table.index]
        rotation = 90 if sum(map(len, labels)) > MAX_HORIZONTAL_LABEL_CHARACTERS else 0
        ax.set_xticks(positions, labels, rotation=rotation, fontsize=8)
    xlabel = "stock" if has_labels else "stocks, in rank order"
    ax.set(title=title, xlabel=xlabel, ylabel=ylabel, ylim=(0, 1.1 * table.max().max()))
    ax.legend(loc="lower right", ncols=2)
    return ax


def plot_forecast_path(ax: Axes, forecasts: pd.DataFrame, title: str) -> Axes:
    """Draw one symbol's forecasts, prediction intervals and outcomes in time order, in basis points.

    Rows are evenly spaced, so the hours when the market is closed leave no gap.

    Parameters
    ----------
    forecasts : pandas.DataFrame
        The columns ``start`` (a timestamp), ``forecast``, its interval ``low`` to ``high``, and ``outcome``.
    title : str
    """
    forecasts = forecasts.sort_values("start")
    volatilities = forecasts[["forecast", "low", "high", "outcome"]] * BASIS_POINTS
    positions = np.arange(len(forecasts))
    ax.fill_between(positions, volatilities.low, volatilities.high, alpha=0.2, lw=0, label="80% interval")
    ax.plot(positions, volatilities.forecast, lw=1.2, label="forecast")
    ax.plot(positions, volatilities.outcome, "o", ms=2.5, color=ORANGE, label="outcome")
    tick_positions = np.unique(np.linspace(0, len(forecasts) - 1, 4).astype(int))
    ax.set_xticks(tick_positions, forecasts.start.iloc[tick_positions].dt.strftime("%d %b %Y\n%H:%M"), fontsize=9)
    ax.set(title=title, ylabel="volatility (bp)", ylim=(0, 1.2 * volatilities.max().max()))
    ax.legend(ncols=3, loc="upper right", fontsize=9, columnspacing=1, handlelength=1.2)
    return ax


def plot_matrix(ax: Axes, matrix: pd.DataFrame, title: str, unit: str) -> Axes:
    """Draw a square matrix as a heat map.

    A matrix of up to 10 rows is annotated with its values, and its color scale ends at the largest. The color scale
    of a larger one spans the 1st to the 99th percentile of its off-diagonal values.

    Parameters
    ----------
    matrix : pandas.DataFrame
    title : str
    unit : str
        The label of the color bar.
    """
    import seaborn as sns  # slow to import, and only needed here

    is_off_diagonal = ~np.eye(len(matrix), dtype=bool)
    off_diagonal_values = matrix.to_numpy()[is_off_diagonal] if len(matrix) > 1 else np.array([0, 1])
    is_annotated = len(matrix) <= MAX_ANNOTATED_ROW_COUNT
    if is_annotated:
        max_value = matrix.max().max()
        color_limits = (min(off_diagonal_values.min(), 0.9 * max_value), max_value)
    else:
        color_limits = tuple(np.nanpercentile(off_diagonal_values, [1, 99]))
    sns.heatmap(
        matrix,
        ax=ax,
        cmap="Blues",
        square=True,
        vmin=color_limits[0],
        vmax=color_limits[1],
        annot=is_annotated,
        fmt=".2f",
        annot_kws={"size": 8},
        cbar_kws={"label": unit},
    )
    ax.set_title(title)
    ax.tick_params(labelsize=8)
    ax.grid(visible=False)
    return ax


def _assign_deciles(values: pd.Series) -> pd.Series:
    """Return each value's decile, from 1 to 10."""
    return np.ceil(values.rank(pct=True) * 10)
