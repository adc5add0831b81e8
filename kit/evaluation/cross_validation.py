"""Cross-validation: each fold trains a `Forecaster`, which forecasts the fold's validation rows."""

import html
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import pandas as pd
from numpy.typing import ArrayLike

from kit.data.dataset import DataFolder
from kit.evaluation.ablation import compute_ablation
from kit.evaluation.attribution import Explanation, explain_fold
from kit.evaluation.feature_groups import assign_feature_groups, list_user_components
from kit.evaluation.fold import FoldResult, run_fold
from kit.evaluation.model_diagnostics import compute_attention, compute_learning_curves
from kit.features.table import compute_naive_forecast
from kit.forecasting.fitted_pipeline import RESULT_COLUMNS, get_member_column
from kit.forecasting.forecaster import Forecaster
from kit.forecasting.recipe import Estimator, Recipe
from kit.forecasting.scores import Scores, select_forecasts
from kit.forecasting.splitters import FoldsArgument, Splitter
from kit.forecasting.training import fit_final_forecaster
from kit.forecasting.training_data import TrainingData
from kit.metrics.losses import Loss, rmspe
from kit.models.benchmarks import BENCHMARK_LABELS
from kit.models.importance import compute_importance


@dataclass(frozen=True, repr=False, eq=False)
class CrossValidation:
    """The result of `cross_validate`.

    Attributes
    ----------
    oof : pandas.DataFrame
        The out-of-fold forecasts, indexed by (stock_id, time_id): ``fold``, ``target``, ``prediction``, the interval
        ``low`` to ``high``, ``naive`` (past volatility, scaled to the horizon), each benchmark and, for a blend, each
        member.
    recipe : Recipe
        The recipe that was validated.
    data : DataFolder
        Its data.
    splitter : Splitter
        The folds' row indices.
    loss : Loss
        The loss that was minimized and scored.
    notices : list of str
        Caveats on the score.
    folds : list of FoldResult
        Each fold's fitted pipeline and forecasts.
    seconds : float
        The wall-clock time of the folds.
    """

    oof: pd.DataFrame
    recipe: Recipe
    data: DataFolder
    splitter: Splitter
    loss: Loss
    notices: list[str]
    folds: list[FoldResult]
    seconds: float
    _training: TrainingData  # for the diagnostics that fit or transform again

    def __repr__(self) -> str:
        return f"<CrossValidation: {self.summary}>"

    def _repr_html_(self) -> str:
        text = " ".join([*self.scores.sentences, f"Scored on {self.splitter.description}.", *self.notices])
        fold_scores = self.scores_by(self.oof.fold).T.add_prefix("fold ")
        return f"<p>{html.escape(text)}</p>{self.scores.table.join(fold_scores).round(4).to_html(border=0)}"

    @property
    def summary(self) -> str:
        """The score, the best benchmark's score and the folds, in one sentence after any warning."""
        benchmark_name = self.scores.best_benchmark
        benchmark = f"{BENCHMARK_LABELS[benchmark_name]} {self.scores.table[self.loss.name][benchmark_name]:.4f}"
        sentence = f"{self.loss.name.upper()} {self.score:.4f} ({benchmark}) on {self.splitter.description}."
        return f"{self.scores.warning} {sentence}".strip()

    @cached_property
    def scores(self) -> Scores:
        """The model beside the benchmarks: their ``table``, the model's ``lead`` and its interval's ``coverage``."""
        return Scores(self.oof, self.loss, self.splitter.get_start_times(self.data.target.index))

    @property
    def score(self) -> float:
        """The loss of the out-of-fold forecasts."""
        return self.loss(self.oof.target, self.oof.prediction)

    @property
    def naive_score(self) -> float:
        """The loss of past volatility as the forecast."""
        return self.loss(self.oof.target, self.oof.naive)

    @property
    def rmspe(self) -> float:
        """The RMSPE of the out-of-fold forecasts, whatever the recipe's loss."""
        return rmspe(self.oof.target, self.oof.prediction)

    @property
    def naive_rmspe(self) -> float:
        """The RMSPE of past volatility as the forecast."""
        return rmspe(self.oof.target, self.oof.naive)

    @property
    def columns(self) -> list[str]:
        """The model's inputs."""
        return self.folds[-1].pipeline.columns

    @cached_property
    def forecaster(self) -> Forecaster:
        """The mean of the folds' models or, when walking forward, a model that the first access fits on all rows."""
        pipelines = [] if self.splitter.walks_forward else [fold.pipeline for fold in self.folds]
        return fit_final_forecaster(self._training, pipelines)

    @cached_property
    def ladder(self) -> pd.DataFrame:
        """An ablation on the last fold: the score of past volatility, each benchmark, each added step and the model.

        The columns are each stage's ``score``, and its ``change`` from the stage before with a 95% interval from
        ``low`` to ``high``. The first access fits a small LightGBM for each step.
        """
        return compute_ablation(self._training, self.folds[-1], self.oof[self.oof.fold == len(self.folds) - 1])

    @cached_property
    def explanation(self) -> Explanation:
        """The result of `explain` for the built-in feature groups, with one more for each user-defined component."""
        origins = self.folds[-1].training_sample.origins
        user_components = list_user_components(self.recipe)
        return self.explain(assign_feature_groups(self.columns, origins, user_components, self.data.window))

    def explain(self, groups: Mapping[str, str]) -> Explanation:
        """Attribute a sample of the last fold's forecasts to groups of model inputs.

        Parameters
        ----------
        groups : mapping of str to str
            The group of each column. Other columns keep their values, and count towards the explanation's ``start``.

        Returns
        -------
        Explanation
        """
        return explain_fold(self._training, self.folds[-1], groups)

    def scores_by(self, groups: ArrayLike) -> pd.DataFrame:
        """Score the model and each benchmark within groups of validation rows.

        Parameters
        ----------
        groups : array-like
            A label for each row of `oof`, such as ``cv.oof.fold``.

        Returns
        -------
        pandas.DataFrame
            The loss, with a row for each group, and a column for the ``model`` and for each benchmark.
        """
        forecasts = select_forecasts(self.oof)
        errors = {name: self.loss.errors(self.oof.target, forecast) for name, forecast in forecasts.items()}
        return self.loss.score(pd.DataFrame(errors).groupby(groups, observed=True).mean())

    def members(self) -> pd.DataFrame:
        """Return each blend member's loss, its training ``seconds`` over all folds, and its mean ``weight``."""
        blends = [fold.pipeline.model for fold in self.folds]
        losses = {
            name: self.loss(self.oof.target, self.oof.get(get_member_column(name), self.oof.prediction))
            for name in blends[0].members_
        }
        seconds = pd.DataFrame([blend.seconds_ for blend in blends]).sum()
        weights = pd.DataFrame([blend.weights_ for blend in blends]).mean()
        return pd.DataFrame({self.loss.name: losses, "seconds": seconds, "weight": weights})

    def importance(self) -> pd.DataFrame:
        """Return each input's fraction of LightGBM's ``gain`` and ``split`` count, and of TabNet's ``mask``."""
        return compute_importance([fold.pipeline.model for fold in self.folds])

    def attention(self) -> pd.DataFrame:
        """Return the graph network's mean attention from each stock (row) to each stock (column), in the last fold."""
        return compute_attention(self._training, self.folds[-1])

    def learning_curves(self) -> list[pd.DataFrame]:
        """Return, for each fold, LightGBM's loss by boosting round on samples of training and validation rows."""
        return compute_learning_curves(self._training, self.folds)

    def with_model(self, model: Estimator, folds: Iterable[int] | None = None) -> "CrossValidation":
        """Cross-validate another model on the same inputs, without prediction intervals.

        After ``cross_validate(..., keep_tables=True)``, the steps are not fitted again.

        Parameters
        ----------
        model : estimator
            It replaces the recipe's.
        folds : iterable of int, optional
            The indices of the folds to run. By default, all.

        Returns
        -------
        CrossValidation
        """
        all_folds = list(self.splitter)
        splitter = self.splitter.with_folds(all_folds if folds is None else [all_folds[index] for index in folds])
        training = replace(self._training, recipe=self.recipe.replace(model=model), splitter=splitter)
        return run_folds(training, with_interval=False)


def cross_validate(
    recipe: Recipe, data: DataFolder | Path | str, folds: FoldsArgument = None, *, keep_tables: bool = False
) -> CrossValidation:
    """Score a recipe on rows that it was not trained on.

    Each fold fits the steps, the model, the benchmarks and the prediction interval on its training rows only.

    Parameters
    ----------
    recipe : Recipe
        What to validate.
    data : DataFolder or path
        The data directory, whose training split is used.
    folds : Folds, int, scikit-learn splitter or iterable of (train, validation), optional
        By default ``Folds()``. An int is the number of folds. A scikit-learn splitter splits whole time_ids. Pairs hold
        indices in ``data.target``, or masks. Training rows that overlap a validation row in time are always dropped.
    keep_tables : bool, default False
        Whether to keep each fold's transformed table in memory, which speeds up `CrossValidation.with_model`.

    Returns
    -------
    CrossValidation
    """
    training = TrainingData.build(recipe, data, folds)
    return run_folds(replace(training, step_cache={}) if keep_tables else training)


def run_folds(training: TrainingData, with_interval: bool = True) -> CrossValidation:
    """Run every fold of ``training.splitter`` in parallel, with or without prediction intervals."""
    start_time = time.perf_counter()
    folds = training.map_tasks(partial(run_fold, with_interval=with_interval), list(training.splitter), "Folds")
    return CrossValidation(
        oof=_collect_forecasts(training, folds),
        recipe=training.recipe,
        data=training.data,
        splitter=training.splitter,
        loss=training.context.loss,
        notices=training.notices,
        folds=folds,
        seconds=time.perf_counter() - start_time,
        _training=training,
    )


def _collect_forecasts(training: TrainingData, folds: list[FoldResult]) -> pd.DataFrame:
    forecasts = pd.concat([fold.forecasts.assign(fold=index) for index, fold in enumerate(folds)])
    naive_forecast = compute_naive_forecast(training.features.past_rv, training.data)
    table = forecasts.join(pd.DataFrame({"target": training.data.target, "naive": naive_forecast}))
    member_columns = [get_member_column(name) for name in folds[0].pipeline.model.members_]
    columns = RESULT_COLUMNS + member_columns if len(member_columns) > 1 else RESULT_COLUMNS
    return table.filter(columns).sort_index(kind="stable")
