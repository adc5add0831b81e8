"""Walk-forward validation by year: everything that is fitted or chosen for a year uses only earlier years' labels.

Every candidate, which is a model with one setting of its hyperparameters, forecasts every year from the years before.
Those out-of-sample forecasts are the history from which later years are tuned, blended and calibrated. The fusion is
the ensemble: a weighted mean of the models' scores, each with its best setting.
"""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from kit._runtime.components import clone_component
from kit.dividends.config import DividendParams
from kit.dividends.factors import CLASSIC_FACTOR, Dataset
from kit.dividends.scores import compute_metrics, find_best_positive_fraction
from kit.dividends.selection import Preprocessor, fit_preprocessor
from kit.errors import InputError
from kit.metrics.losses import BalancedLogLoss
from kit.models import Blend
from kit.steps.context import Context

# The column names of the blend of all models, and of the two benchmarks.
FUSION = "fusion"
ONE_FACTOR = "one factor"
BASE_RATE = "base rate"
MIN_CLASS_ROW_COUNT = 5
MIN_LABEL_YEAR_COUNT = 3
MIN_PROBABILITY = 1e-6  # keeps a logit finite
FALLBACK_CALIBRATION_SLOPE = 1e-3
LOSS = BalancedLogLoss()

Candidates = dict[str, dict[str, Blend]]  # unfitted models, by model name and then by setting


@dataclass(frozen=True)
class YearResult:
    """One year's forecasts, and everything that was fitted for them on earlier years.

    Attributes
    ----------
    preprocessor : Preprocessor
    settings : dict of str to str
        Each model's best setting, such as ``c=1, gamma=0.01``.
    models : dict of str to Blend
        The fitted models with those settings.
    weights : pandas.Series
        Each model's weight in the fusion.
    forecasts : pandas.DataFrame
        The calibrated probabilities of each model and of the fusion, and the scores of the two benchmarks.
    positive_fractions : dict of str to float
        For each column of `forecasts`, the fraction of companies that F1 counts as predicted positives.
    """

    preprocessor: Preprocessor
    settings: dict[str, str]
    models: dict[str, Blend]
    weights: pd.Series
    forecasts: pd.DataFrame
    positive_fractions: dict[str, float]

    def predict_uncalibrated(self, inputs: pd.DataFrame) -> np.ndarray:
        """Compute the fusion's scores for preprocessed rows. Calibration would not change their order."""
        return np.sum([self.weights[name] * model.predict(inputs) for name, model in self.models.items()], axis=0)


@dataclass(frozen=True)
class WalkForwardResult:
    """The result of `walk_forward`.

    Attributes
    ----------
    data : Dataset
    validation_years : dict of int to YearResult
        The years whose forecasts are evaluated against their labels.
    final_year : YearResult
        The year after the data ends.
    benchmark_factor : str
        The factor by which the one-factor benchmark ranks the companies.
    top_count : int
        The number of companies per year over which the top precision is computed.
    """

    data: Dataset
    validation_years: dict[int, YearResult]
    final_year: YearResult
    benchmark_factor: str
    top_count: int

    @cached_property
    def oof(self) -> pd.DataFrame:
        """The out-of-sample forecasts of the validation years' labeled rows, indexed by (stock_id, year).

        There is a column for each model, `FUSION`, `ONE_FACTOR` and `BASE_RATE`, and the binary ``label``.
        """
        forecasts = pd.concat([result.forecasts for result in self.validation_years.values()])
        return forecasts.join(self.data.label).dropna(subset="label").astype({"label": int})

    @cached_property
    def scores(self) -> pd.DataFrame:
        """The metrics, indexed by (model, year)."""
        metrics = {}
        for name in self.final_year.forecasts:
            for year, rows in self.oof.groupby("year"):
                positive_fraction = self.validation_years[year].positive_fractions[name]
                metrics[name, year] = compute_metrics(rows.label, rows[name], positive_fraction, self.top_count)
        return pd.DataFrame.from_dict(metrics, orient="index").rename_axis(["model", "year"])

    def compare_models(self) -> pd.DataFrame:
        """Tabulate each model's mean metrics over the validation years, and its AUC in each year."""
        yearly_auc = self.scores.AUC.unstack().add_prefix("AUC ")
        return self.scores.groupby("model", sort=False).mean().join(yearly_auc)

    def describe_choices(self) -> pd.DataFrame:
        """Tabulate, with a column for each year, the numbers of selected factors and each model's setting."""
        results = self.validation_years | {int(self.data.years.max()): self.final_year}
        columns = {
            f"year {year}": {
                "after the filter": len(result.preprocessor.correlations),
                "after the L1 SVM": len(result.preprocessor.training_values),
                **{name: setting or "not tuned" for name, setting in result.settings.items()},
            }
            for year, result in results.items()
        }
        return pd.DataFrame(columns)

    def rank_companies(self) -> pd.DataFrame:
        """Return ``stock_id``, ``year``, ``probability`` and ``rank`` for the final year, by decreasing probability."""
        probabilities = self.final_year.forecasts[FUSION].sort_values(ascending=False, kind="stable")
        return probabilities.rename("probability").reset_index().assign(rank=np.arange(1, len(probabilities) + 1))

    def compute_importance(self, seed: int = 0) -> pd.Series:
        """Compute permutation importance: the fusion's AUC loss in the last validation year, per shuffled factor."""
        year = max(self.validation_years)
        result = self.validation_years[year]
        label = self.oof.label.xs(year, level="year", drop_level=False)
        inputs = result.preprocessor.transform(self.data.factors.loc[label.index])
        permutation = np.random.default_rng(seed).permutation(len(label))
        auc_losses = {}
        with threadpool_limits(1):
            original_auc = roc_auc_score(label, result.predict_uncalibrated(inputs))
            for name in inputs:
                shuffled_inputs = inputs.assign(**{name: inputs[name].array[permutation]})
                auc_losses[name] = original_auc - roc_auc_score(label, result.predict_uncalibrated(shuffled_inputs))
        return pd.Series(auc_losses, name="AUC lost").rename_axis("factor").sort_values(ascending=False, kind="stable")


def find_label_years(data: Dataset, origin: str | Path = "The panel") -> list[int]:
    """Find the years with at least 5 companies of each class.

    Parameters
    ----------
    data : Dataset
    origin : str or pathlib.Path, optional
        The name of the data in an error message.

    Returns
    -------
    list of int
        In increasing order. The first is used only for training, the second also for tuning, and the rest are the
        validation years.

    Raises
    ------
    InputError
        If there are fewer than 3.
    """
    counts = data.label.groupby("year").agg(["sum", "count"])
    minority_counts = np.minimum(counts["sum"], counts["count"] - counts["sum"])
    years = counts.index[minority_counts >= MIN_CLASS_ROW_COUNT]
    if len(years) < MIN_LABEL_YEAR_COUNT:
        raise InputError(
            f"{origin} has {len(years)} usable label years, and walk-forward validation needs {MIN_LABEL_YEAR_COUNT}. "
            f"Such a year follows another, and has at least {MIN_CLASS_ROW_COUNT} companies with a high stock dividend "
            "and as many without. Add years or companies, or check columns.label."
        )
    return years.tolist()


def walk_forward(data: Dataset, candidates: Candidates, params: DividendParams) -> WalkForwardResult:
    """Forecast each validation year, and the year after the data ends, from the years before it.

    Parameters
    ----------
    data : Dataset
        The factors and labels, such as ``run.dataset``.
    candidates : dict of str to dict of str to Blend
        The unfitted models by name and setting, such as ``run.candidates``.
    params : DividendParams
        Supplies ``selection``, ``model.blend``, ``top`` and ``seed``.

    Returns
    -------
    WalkForwardResult
    """
    label_years = find_label_years(data)
    final_year = int(data.years.max())
    is_labeled = data.label.notna().to_numpy() & np.isin(data.years, label_years)
    earlier_scores: list[pd.DataFrame] = []  # each year's uncalibrated scores, with the columns (model, setting)
    results: dict[int, YearResult] = {}
    with threadpool_limits(1):  # on tables this small, synchronization costs more than threads save
        in_first_year = is_labeled & (data.years == label_years[0])
        benchmark_factor, benchmark_scores = _compute_one_factor_benchmark(data, in_first_year, params)
        for year in [*label_years[1:], final_year]:
            is_train = is_labeled & (data.years < year)
            is_test = data.years == year
            train_label = data.label[is_train]
            preprocessor = fit_preprocessor(data.factors[is_train], train_label, params.selection, params.seed)
            inputs = preprocessor.transform(data.factors)

            history = pd.concat(earlier_scores) if earlier_scores else None
            settings = {} if history is None else _select_settings(history, data.label[history.index], candidates)
            # The final year's scores tune no later year, so only the selected settings are fitted for it.
            fixed_settings = settings if year == final_year else {}
            models = _fit_candidates(inputs[is_train], train_label.to_numpy(), candidates, fixed_settings, params.seed)
            test_inputs = inputs[is_test]
            scores = pd.DataFrame({key: model.predict(test_inputs) for key, model in models.items()}, test_inputs.index)
            scores[ONE_FACTOR, ""] = benchmark_scores[is_test]
            scores[BASE_RATE, ""] = train_label.mean()

            if history is not None:
                selected_models = {name: models[name, setting] for name, setting in settings.items()}
                weights, forecasts, fractions = _blend_and_calibrate(
                    history, data.label[history.index], scores, settings, params.model.blend
                )
                results[year] = YearResult(preprocessor, settings, selected_models, weights, forecasts, fractions)
            earlier_scores.append(scores[is_labeled[is_test]])
    final_result = results.pop(final_year)
    return WalkForwardResult(data, results, final_result, benchmark_factor, params.top)


def calibrate_scores(history: pd.Series, history_label: pd.Series, scores: pd.Series) -> pd.Series:
    """Convert `scores` to probabilities by Platt scaling, which removes the upward bias from the class weights.

    The result is ``expit(a * logit(scores) + b)``, with ``a`` and ``b`` from a logistic regression of `history_label`
    on the logit of `history`, the same model's scores in earlier years. It always preserves the order of `scores`.
    """
    history_logits = logit(history.clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY))
    logits = logit(scores.clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY))
    regression = LogisticRegression().fit(history_logits.to_frame().to_numpy(), history_label)
    slope = regression.coef_.item()
    if slope > 0:
        return expit(slope * logits + regression.intercept_.item())
    # A negative slope would reverse the ranking, so a model that was worse than chance gets nearly the base rate.
    return expit(FALLBACK_CALIBRATION_SLOPE * logits + logit(history_label.mean()))


def _fit_candidates(
    inputs: pd.DataFrame, label: np.ndarray, candidates: Candidates, fixed_settings: dict[str, str], seed: int
) -> dict[tuple[str, str], Blend]:
    """Fit a copy of each candidate, by (model, setting). `fixed_settings` limits a model to one setting."""
    models = {}
    for name, models_by_setting in candidates.items():
        settings = [fixed_settings[name]] if name in fixed_settings else list(models_by_setting)
        for setting in settings:
            model = clone_component(models_by_setting[setting], seed)
            models[name, setting] = model.fit(inputs, label, LOSS.weights(label), Context(LOSS, seed))
    return models


def _select_settings(history: pd.DataFrame, history_label: pd.Series, candidates: Candidates) -> dict[str, str]:
    """Select each model's setting with the highest mean yearly AUC in `history`."""

    def compute_mean_auc(scores: pd.Series) -> float:
        return float(np.mean([roc_auc_score(history_label[rows.index], rows) for _, rows in scores.groupby("year")]))

    mean_aucs = history.apply(compute_mean_auc).to_dict()
    return {name: max(candidates[name], key=lambda setting: mean_aucs[name, setting]) for name in candidates}


def _blend_and_calibrate(
    history: pd.DataFrame, history_label: pd.Series, scores: pd.DataFrame, settings: dict[str, str], blend: str
) -> tuple[pd.Series, pd.DataFrame, dict[str, float]]:
    """Compute the `weights`, `forecasts` and `positive_fractions` of a `YearResult` from the year's `scores`.

    `history` and `scores` hold the uncalibrated scores of earlier years and of this year. Their columns are
    (model, setting), where a benchmark's setting is "".
    """
    model_names = list(settings)
    selected_keys = [*settings.items(), (ONE_FACTOR, ""), (BASE_RATE, "")]
    history = history[selected_keys].droplevel(1, axis=1)
    scores = scores[selected_keys].droplevel(1, axis=1)
    weights = pd.Series(1 / len(model_names), model_names)
    if blend == "learnt":
        weights[:] = LOSS.blend_weights(history[model_names].to_numpy(), history_label.to_numpy())
    for table in (history, scores):
        table.insert(len(model_names), FUSION, table[model_names] @ weights)
    calibrated = {name: calibrate_scores(history[name], history_label, scores[name]) for name in [*model_names, FUSION]}
    positive_fractions = {name: find_best_positive_fraction(history_label, history[name]) for name in history}
    return weights, scores.assign(**calibrated), positive_fractions


def _compute_one_factor_benchmark(
    data: Dataset, in_first_year: np.ndarray, params: DividendParams
) -> tuple[str, pd.Series]:
    """Return a factor's name, and its percentile rank within each year. Missing values get the lowest rank.

    The factor is `CLASSIC_FACTOR` or, if that is unavailable, the one most correlated with the first year's labels.
    """
    name = CLASSIC_FACTOR
    sign = 1.0
    if CLASSIC_FACTOR in data.unavailable_factors:
        factors = data.factors[in_first_year]
        correlations = fit_preprocessor(factors, data.label[in_first_year], params.selection, params.seed).correlations
        name = correlations.index[0]
        sign = np.sign(correlations.iloc[0])
    return name, (sign * data.factors[name]).groupby("year").rank(pct=True, na_option="top")
