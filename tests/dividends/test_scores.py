"""The metrics, against values computed by hand."""

import pandas as pd
import pytest

from kit.dividends.scores import compute_metrics, compute_top_precision, find_best_positive_fraction

LABEL = pd.Series([1, 0, 1, 0])
SCORE = pd.Series([0.9, 0.8, 0.7, 0.1])


def test_metrics_match_values_computed_by_hand():
    metrics = compute_metrics(LABEL, SCORE, positive_fraction=0.75, top_count=2)

    assert metrics == pytest.approx({"AUC": 0.75, "PR-AUC": 5 / 6, "F1": 0.8, "top 2": 0.5})


def test_top_precision_counts_ties_fractionally():
    assert compute_top_precision(LABEL, pd.Series([0.9, 0.5, 0.5, 0.5]), 2) == pytest.approx((1 + 1 / 3) / 2)


def test_top_precision_caps_top_count_at_row_count():
    assert compute_top_precision(LABEL, SCORE, 50) == 0.5


def test_best_positive_fraction_is_smallest_that_maximizes_f1():
    assert find_best_positive_fraction(LABEL, SCORE.set_axis(pd.Index([1] * 4, name="year"))) == 0.51
