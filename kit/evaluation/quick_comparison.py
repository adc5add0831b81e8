"""Compares two recipes on the same rows, faster than two full cross-validations."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from kit.data.dataset import DataFolder
from kit.evaluation.cross_validation import run_folds
from kit.forecasting.recipe import Recipe
from kit.forecasting.splitters import FoldsArgument, Splitter, make_splitter
from kit.forecasting.training_data import TrainingData
from kit.metrics.bootstrap import LossDifference

MAX_TRAIN_ROW_COUNT = 110_000
# A fraction of the score, slightly above the largest change that a pure-noise feature caused on real data.
SEED_NOISE_FRACTION = 0.01


@dataclass(frozen=True, repr=False)
class QuickComparison:
    """The result of `quick_compare`.

    Attributes
    ----------
    before, after : float
        The two recipes' scores.
    change : LossDifference
        ``after - before``, with its 95% interval. Negative is better.
    loss : str
        The name of the loss.
    scored_on : str
        A description of the folds.
    notices : list of str
        Caveats on the scores.
    """

    before: float
    after: float
    change: LossDifference
    loss: str
    scored_on: str
    notices: list[str]

    def __repr__(self) -> str:
        difference, low, high = self.change
        sentences = [
            f"{self.change.verdict.capitalize()}: {self.loss.upper()} goes from {self.before:.4f} to {self.after:.4f}, "
            f"by {difference:+.4f} (95% interval {low:+.4f} to {high:+.4f}), on {self.scored_on}."
        ]
        is_significant = low > 0 or high < 0
        if is_significant and abs(difference) < SEED_NOISE_FRACTION * self.before:
            sentences.append("A change this small can be due to the training seed: repeat it with another seed.")
        return " ".join([*sentences, *self.notices])


def quick_compare(
    before: Recipe, after: Recipe, data: DataFolder | Path | str, folds: FoldsArgument = None
) -> QuickComparison:
    """Estimate the change in loss from one recipe to another, without fitting prediction intervals.

    Each fold trains on at most 110,000 rows. On larger data the scores are therefore a little worse than those of
    `cross_validate`, and only their difference is meaningful. Rows whose feed failed are not scored.

    Parameters
    ----------
    before, after : Recipe
        Both are scored by the loss of `before`.
    data : DataFolder or path
        The data directory. Reuse one `DataFolder` to reuse its cached features.
    folds : optional
        As in `cross_validate`. On data of over 110,000 rows, the default is two folds.

    Returns
    -------
    QuickComparison
    """
    data = data if isinstance(data, DataFolder) else DataFolder(data)
    if folds is None and len(data.target) > MAX_TRAIN_ROW_COUNT:
        folds = 2
    splitter = make_splitter(data, folds)
    splitter = splitter.with_folds(
        (splitter.limit_rows(train_rows, MAX_TRAIN_ROW_COUNT), validation_rows)
        for train_rows, validation_rows in splitter
    )
    oof_before, notices_before = _predict_valid_rows(before, data, splitter)
    oof_after, notices_after = _predict_valid_rows(after, data, splitter)

    loss, target = before.resolve_loss(data), oof_before.target
    start_times = splitter.get_start_times(data.target.index)
    return QuickComparison(
        before=loss(target, oof_before.prediction),
        after=loss(target, oof_after.prediction),
        change=loss.difference(target, oof_before.prediction, oof_after.prediction, start_times),
        loss=loss.name,
        scored_on=splitter.description,
        notices=list(dict.fromkeys([*notices_before, *notices_after])),
    )


def _predict_valid_rows(recipe: Recipe, data: DataFolder, splitter: Splitter) -> tuple[pd.DataFrame, list[str]]:
    """Return the out-of-fold forecasts of the rows whose feed did not fail, and the recipe's notices."""
    training = TrainingData.build(recipe, data, splitter)
    oof = run_folds(training, with_interval=False).oof
    invalid_keys = data.target.index[training.inputs.is_invalid]
    return oof[~oof.index.isin(invalid_keys)], training.notices
