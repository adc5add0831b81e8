"""The dividend study's plots. Each draws on the axes `ax` and returns them.

The parameter `oof` is `kit.dividends.walk.WalkForwardResult.oof`: out-of-sample forecasts, indexed by (stock_id, year).
It has a column for each model, the fusion (their ensemble) and each benchmark, and the binary ``label``.
"""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.ticker import MaxNLocator
from sklearn.metrics import precision_recall_curve, roc_curve

from kit import plots
from kit.dividends.walk import BASE_RATE, FUSION, ONE_FACTOR

DEFAULT_LINE_STYLE: dict[str, Any] = {"lw": 1}
LINE_STYLES: dict[str, dict[str, Any]] = {
    FUSION: {"color": "black", "lw": 2},
    ONE_FACTOR: {"color": plots.GREY, "lw": 1.5},
    BASE_RATE: {"color": plots.GREY, "lw": 1, "ls": "--"},
}


def plot_factor_ranking(ax: Axes, values: pd.Series, title: str, xlabel: str) -> Axes:
    """Plot `values`, indexed by factor, as bars.

    A name that is too long, or has a character that the font lacks, is replaced by ``factor #N``.
    """
    return plots.plot_ranking(ax, values.set_axis(_make_tick_labels(values.index)), title, xlabel, top=len(values))


def describe_numbered_factors(values: pd.Series) -> str:
    """Return a sentence with the names that `plot_factor_ranking` replaces by numbers, or "" if there are none."""
    pairs = zip(_make_tick_labels(values.index), values.index, strict=True)
    replacements = [f"{tick_label} is {name}" for tick_label, name in pairs if tick_label != name]
    return f"In the plot, {'; '.join(replacements)}." if replacements else ""


def plot_positive_rate(ax: Axes, label: pd.Series, groups: pd.Series | np.ndarray, title: str, xlabel: str) -> Axes:
    """Plot the mean of the binary `label` as a bar for each value of `groups`, which holds one number per row."""
    rates = label.groupby(groups).mean().dropna()
    ax.bar([f"{group:g}" for group in rates.index], rates)
    ax.set(title=title, xlabel=xlabel, ylabel="with a high stock dividend")
    ax.yaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))
    ax.yaxis.set_major_formatter("{x:.0%}")
    ax.grid(axis="x", visible=False)
    return ax


def plot_roc_curves(ax: Axes, oof: pd.DataFrame) -> Axes:
    """Plot each model's ROC curve, averaged over the years as its AUC is."""
    rate_grid = np.linspace(0, 1, 201)
    for name in oof.columns.drop("label"):
        curves = []
        for _, rows in oof.groupby("year"):
            false_positive_rates, true_positive_rates, _ = roc_curve(rows.label, rows[name])
            curves.append(np.interp(rate_grid, false_positive_rates, true_positive_rates))
        ax.plot(rate_grid, np.mean(curves, axis=0), label=name, **LINE_STYLES.get(name, DEFAULT_LINE_STYLE))
    ax.set(title="ROC, mean of the years", xlabel="false positive rate", ylabel="true positive rate")
    ax.legend(loc="lower right", fontsize=9)
    return ax


def plot_precision_recall_curves(ax: Axes, oof: pd.DataFrame) -> Axes:
    """Plot each model's precision at the threshold that first reaches each recall, averaged over the years."""
    recall_grid = np.linspace(0.02, 1, 99)
    for name in oof.columns.drop("label"):
        curves = []
        for _, rows in oof.groupby("year"):
            precision, recall, _ = precision_recall_curve(rows.label, rows[name])
            indices = np.searchsorted(recall[::-1], recall_grid)  # scikit-learn returns recall in decreasing order
            curves.append(precision[::-1][indices])
        ax.plot(recall_grid, np.mean(curves, axis=0), label=name, **LINE_STYLES.get(name, DEFAULT_LINE_STYLE))
    ax.set(title="Precision and recall, mean of the years", xlabel="recall", ylabel="precision", ylim=(0, 1.02))
    return ax


def plot_calibration(ax: Axes, oof: pd.DataFrame) -> Axes:
    """Plot the observed rate against the fusion's mean probability, in each decile of each year."""
    for year, rows in oof.groupby("year"):
        deciles = np.ceil(rows[FUSION].rank(pct=True) * 10)
        decile_means = rows.groupby(deciles).mean()
        ax.plot(decile_means[FUSION], decile_means.label, marker="o", ms=4, label=f"year {year}")
    ax.axline((0, 0), slope=1, label="perfect", **LINE_STYLES[BASE_RATE])
    ax.set(title="Calibration of the fusion", xlabel="forecast probability", ylabel="observed rate")
    ax.legend()
    return ax


def _make_tick_labels(names: pd.Index) -> list[str]:
    """Return each name, or its position from 1 if it is too long or has a character that the font lacks."""
    font = get_font(findfont(FontProperties()))

    def is_usable_tick_label(name: str) -> bool:
        return len(name) <= plots.MAX_LABEL_LENGTH and all(font.get_char_index(ord(character)) for character in name)

    return [
        name if is_usable_tick_label(name) else f"factor #{position}" for position, name in enumerate(names, start=1)
    ]
