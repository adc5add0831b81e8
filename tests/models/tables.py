"""Synthetic tables with a known signal, for the tests of models and metrics."""

import numpy as np
import pandas as pd
from sklearn.base import clone

import kit
from kit.steps.context import WeightedSample

_rng = np.random.default_rng(0)
# The second column's name and the third level would break a library that receives them unencoded.
TABLE = pd.DataFrame(_rng.normal(size=(1500, 3)), columns=["a", "b: [x]", "noise"])
TABLE["kind"] = pd.Categorical(_rng.choice(["x", "y", "工"], len(TABLE)))
SIGNAL = (0.3 * TABLE.a + 0.2 * TABLE["b: [x]"] + 0.3 * (TABLE.kind == "y")).to_numpy()
TABLE.loc[::17, "a"] = np.nan
TARGET = np.exp(SIGNAL + _rng.normal(0, 0.05, len(TABLE)))
TRAIN_ROWS, EARLY_STOPPING_ROWS, VALIDATION_ROWS = np.split(np.arange(len(TABLE)), [1000, 1200])
MAX_RMSPE = 0.22  # a constant forecast scores 0.37


def fit_model(model, y=TARGET, loss=kit.rmspe):
    """Fit a copy of `model` on the training rows of `TABLE`."""
    train_set, early_stopping_set = (
        WeightedSample(TABLE.take(rows), y[rows], loss.weights(y[rows])) for rows in (TRAIN_ROWS, EARLY_STOPPING_ROWS)
    )
    return clone(model).fit(*train_set, kit.Context(loss, inner=early_stopping_set))


def compute_validation_rmspe(fitted_model):
    return kit.rmspe(TARGET[VALIDATION_ROWS], fitted_model.predict(TABLE.take(VALIDATION_ROWS)))


def simulate_skewed_variances():
    """Return a table of two alternating groups, and variances with a median of 1 and the group means 1 and 2."""
    rng = np.random.default_rng(0)
    row_count = 19_000
    is_skewed = np.arange(row_count) % 2
    skewed_variance = rng.choice([0.5, 1, 1, 5.5], row_count)
    symmetric_variance = rng.choice([0.5, 1, 1, 1.5], row_count)
    table = pd.DataFrame({"is_skewed": is_skewed.astype(float)})
    return table, np.where(is_skewed, skewed_variance, symmetric_variance)
