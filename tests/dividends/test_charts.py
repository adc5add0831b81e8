"""The study's plots."""

import warnings

import matplotlib.pyplot as plt
import pandas as pd

from kit import plots
from kit.dividends import charts

VALUES = pd.Series([4, 3, 2, 1], ["存货周转率(次)", "bénéfice $", "매출", "long" * 20])


def test_factor_ranking_numbers_names_that_are_too_long_or_lack_glyphs():
    ax = charts.plot_factor_ranking(plots.create_axes(), VALUES, "title", "value")
    with warnings.catch_warnings(action="error"):
        ax.figure.canvas.draw()
    plt.close(ax.figure)

    assert [text.get_text() for text in ax.get_yticklabels()] == ["factor #4", "factor #3", "bénéfice $", "factor #1"]


def test_describe_numbered_factors_lists_only_replaced_names():
    assert charts.describe_numbered_factors(VALUES[:2]) == "In the plot, factor #1 is 存货周转率(次)."
