"""Out-of-fold values of a fitted step's columns, for its own training rows."""

from copy import copy
from typing import Any

import numpy as np
import pandas as pd


def cross_fit(step: Any, table: pd.DataFrame, target: pd.Series, fold_count: int, seed: int) -> pd.DataFrame:
    """Compute a step's columns for each row with a copy of the step that was fitted on other time_ids.

    Parameters
    ----------
    step : Step
        A step whose ``fit`` returns the step. It is not modified.
    table, target : pandas.DataFrame, pandas.Series
        The training rows.
    fold_count : int
        The number of groups into which the time_ids are split at random.
    seed : int
        The seed of that split.

    Returns
    -------
    pandas.DataFrame
        The columns, in the row order of `table`. With a single time_id or fold, all values are missing.
    """
    time_ids, time_codes = np.unique(table.index.get_level_values("time_id"), return_inverse=True)
    time_folds = np.random.default_rng(seed).permutation(len(time_ids)) % fold_count
    row_folds = time_folds[time_codes]
    holdout_masks = [row_folds == fold for fold in np.unique(row_folds)]
    if len(holdout_masks) == 1:
        return copy(step).fit(table, target).transform(table) * np.nan
    fold_columns = [copy(step).fit(table[~mask], target[~mask]).transform(table[mask]) for mask in holdout_masks]
    rows_by_fold = np.argsort(row_folds, kind="stable")
    return pd.concat(fold_columns).take(np.argsort(rows_by_fold))
