"""Outlier clipping, scaling and factor selection, all fitted on training rows.

A factor is a predictor column, and its normal score is the standard normal quantile of its rank. Selection has two
stages: a filter by missing fraction and correlation, then a linear SVM with an L1 penalty.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri
from sklearn.svm import LinearSVC

from kit.dividends.config import SelectionParams
from kit.errors import InputError


@dataclass(frozen=True)
class Preprocessor:
    """Converts factors to model inputs. `fit_preprocessor` returns one.

    Attributes
    ----------
    training_values : dict of str to numpy.ndarray
        The sorted training values of each selected numeric factor.
    categorical_columns : list of str
        The other factors, which are passed through.
    clip : float
        Percentile ranks, as fractions, are clipped to ``[clip, 1 - clip]``.
    correlations : pandas.Series
        The correlation with the label of each factor that passed the filter, by decreasing absolute value.
    """

    training_values: dict[str, np.ndarray]
    categorical_columns: list[str]
    clip: float
    correlations: pd.Series

    def transform(self, factors: pd.DataFrame) -> pd.DataFrame:
        """Return the selected factors' normal scores and the categorical columns. Models handle the missing values."""
        scores = {
            name: compute_normal_scores(factors[name], sorted_values, self.clip)
            for name, sorted_values in self.training_values.items()
        }
        return pd.DataFrame(scores, factors.index).join(factors[self.categorical_columns])


def fit_preprocessor(factors: pd.DataFrame, label: np.ndarray, params: SelectionParams, seed: int = 0) -> Preprocessor:
    """Select numeric factors by a correlation filter, and then by a linear SVM with an L1 penalty.

    Parameters
    ----------
    factors : pandas.DataFrame
        The training rows. Factors that are constant, or missing more often than ``params.max_missing``, are dropped.
    label : array-like
        Their binary labels.
    params : SelectionParams
        The section ``selection`` of the params.
    seed : int, default 0
        The seed of the SVM's solver.

    Returns
    -------
    Preprocessor
        If the SVM selects no factor, it keeps the one with the strongest correlation.
    """
    numeric = factors.select_dtypes("number")
    usable_names = numeric.columns[(numeric.isna().mean() <= params.max_missing) & (numeric.nunique() > 1)]
    if usable_names.empty:
        raise InputError("No factor varies in the first years. Add numeric columns, or raise selection.max_missing.")
    sorted_values = {name: np.sort(numeric[name].dropna().to_numpy()) for name in usable_names}
    scores = pd.DataFrame(
        {name: compute_normal_scores(numeric[name], sorted_values[name], params.clip) for name in usable_names}
    )
    scores = scores.fillna(scores.median())
    correlations = _filter_by_correlation(scores, label, params)

    svm = LinearSVC(C=params.c, penalty="l1", dual=False, class_weight="balanced", tol=1e-2, random_state=seed)
    svm.fit(scores[correlations.index].to_numpy(), label)
    selected_names = correlations.index[svm.coef_[0] != 0]
    if selected_names.empty:
        selected_names = correlations.index[:1]
    return Preprocessor(
        training_values={name: sorted_values[name] for name in selected_names},
        categorical_columns=list(factors.columns.difference(numeric.columns)),
        clip=params.clip,
        correlations=correlations,
    )


def compute_normal_scores(values: pd.Series, sorted_reference: np.ndarray, clip: float) -> np.ndarray:
    """Compute the standard normal quantile of each value's mid-rank in `sorted_reference`. NaN stays NaN.

    The rank is a fraction, and is clipped to ``[clip, 1 - clip]``.
    """
    x = values.to_numpy(float)
    below_counts = np.searchsorted(sorted_reference, x, "left")
    at_most_counts = np.searchsorted(sorted_reference, x, "right")
    ranks = (below_counts + at_most_counts) / (2 * len(sorted_reference))
    return np.where(np.isnan(x), np.nan, ndtri(ranks.clip(clip, 1 - clip)))


def _filter_by_correlation(scores: pd.DataFrame, label: np.ndarray, params: SelectionParams) -> pd.Series:
    """Return the ``params.keep`` strongest correlations with the label, skipping near duplicates of a kept factor."""
    correlations = np.corrcoef(np.column_stack([scores, label]), rowvar=False)
    label_correlations = correlations[-1, :-1]
    kept_indices: list[int] = []
    for index in np.argsort(-abs(label_correlations), kind="stable"):
        if len(kept_indices) == params.keep:
            break
        if (abs(correlations[index, kept_indices]) <= params.max_correlation).all():
            kept_indices.append(index)
    return pd.Series(label_correlations[kept_indices], scores.columns[kept_indices])
