"""Metrics for a rare event. Accuracy is omitted, because always predicting 0 scores about 85%."""

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, f1_score, roc_auc_score


def compute_metrics(label: pd.Series, score: pd.Series, positive_fraction: float, top_count: int) -> dict[str, float]:
    """Compute AUC, PR-AUC, F1 and top precision for one year.

    Parameters
    ----------
    label, score : pandas.Series
        Each company's binary outcome, and its forecast.
    positive_fraction : float
        The fraction of companies, from the highest score, that F1 counts as predicted positives.
    top_count : int
        The number of companies for `compute_top_precision`.
    """
    return {
        "AUC": float(roc_auc_score(label, score)),
        "PR-AUC": float(average_precision_score(label, score)),
        "F1": float(f1_score(label, _compute_fraction_above(score) < positive_fraction)),
        f"top {top_count}": compute_top_precision(label, score, top_count),
    }


def compute_top_precision(label: pd.Series, score: pd.Series, top_count: int) -> float:
    """Compute the fraction of positives among the `top_count` highest scores. Ties at the cutoff count fractionally."""
    top_count = min(top_count, len(score))
    higher_counts = score.rank(ascending=False, method="min") - 1
    tie_counts = score.groupby(score).transform("size")
    weights = ((top_count - higher_counts) / tie_counts).clip(0, 1)
    return float((label * weights).sum() / top_count)


def find_best_positive_fraction(label: pd.Series, score: pd.Series) -> float:
    """Find the `positive_fraction`, in steps of 0.01, that maximizes F1 over these rows. Scores are ranked by year."""
    fraction_above = score.groupby("year").transform(_compute_fraction_above).to_numpy()
    fractions = np.arange(1, 101) / 100
    predictions = fraction_above < fractions[:, None]  # shape (fraction_count, row_count)
    true_positive_counts = predictions @ label.to_numpy()
    # F1 = 2 * true positives / (predicted positives + actual positives)
    half_f1 = true_positive_counts / (predictions.sum(axis=1) + label.sum())
    return float(fractions[np.argmax(half_f1)])


def _compute_fraction_above(score: pd.Series) -> pd.Series:
    """Compute, for each score, the fraction of all scores that are strictly higher."""
    return (score.rank(ascending=False, method="min") - 1) / len(score)
