"""The shared plots."""

import pandas as pd
import pytest
from matplotlib.figure import Figure

from kit import plots


@pytest.mark.parametrize(
    ("values", "expected_limits"),
    [([[1, 0.5], [0.5, 1]], (0.5, 1)), ([[1, 0.99], [0.99, 1]], (0.9, 1)), ([[60, 40], [30, 70]], (30, 70))],
    ids=["correlations", "high_correlations", "percentages"],
)
def test_plot_matrix_color_scale_spans_small_matrix(values, expected_limits):
    ax = plots.plot_matrix(Figure().subplots(), pd.DataFrame(values), "title", "unit")

    assert ax.collections[0].get_clim() == expected_limits
