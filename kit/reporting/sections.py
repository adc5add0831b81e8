"""Builds the sections of a volatility run's report."""

from collections.abc import Mapping, Sequence

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.axes import Axes

from kit import plots
from kit._runtime.components import get_component_name, get_component_summary
from kit.evaluation.cross_validation import CrossValidation
from kit.evaluation.feature_groups import USER_GROUP_PREFIX, list_user_components
from kit.metrics.losses import compute_bias
from kit.models.benchmarks import BENCHMARK_LABELS
from kit.reporting.html import ReportSection
from kit.reporting.summary import ResultSummary, format_date_range

CHART_WIDTH_INCHES = 4.6  # narrow enough to read on a phone
BAR_HEIGHT_INCHES = 0.24
MAX_PLOTTED_SYMBOL_COUNT = 4
MAX_PLOTTED_FORECAST_COUNT = 100  # for each symbol
MAX_TABULATED_SYMBOL_COUNT = 30
FORECAST_LABELS = {"model": "the model", **BENCHMARK_LABELS}
GLOSSARY = {
    "realized volatility": "How much a price moved, in either direction: the root of its summed squared returns.",
    "bp": "A basis point, 0.01% of the price. Volatility is for the forecast horizon, and is not annualized.",
    "time_id": "The identifier of one input window, which all stocks share.",
    "RMSPE": "The root mean squared percentage error. At 0.25, forecasts miss by about a quarter.",
    "QLIKE": "The mean of u - log(u) - 1, where u is the variance that followed divided by the forecast variance.",
    "bias": "The mean of that u. It is above 1 where forecasts are too low.",
    "benchmark": "A simple, standard forecast that the model must beat.",
    "EWMA, HAR": "Two benchmarks: an exponentially weighted average, and a regression on the past hours and days.",
    "prediction interval": "The interval that should contain 80% of outcomes. Coverage is the fraction that it does.",
    "fold": "A subset of the data, scored by a model that was not trained on it.",
    "LightGBM": "A model of many small decision trees. An MLP is a small neural network, and a blend averages models.",
}


def build_report_sections(
    cv: CrossValidation,
    label: str,
    cleaning_counts: Mapping[str, Mapping[str, int]],
    user_sections: Sequence[ReportSection],
) -> list[ReportSection]:
    """Build the report's sections, in the order of the page.

    Parameters
    ----------
    cv : CrossValidation
        The result to report.
    label : str
        A caveat for the corner of each chart, such as "simulated data".
    cleaning_counts : mapping
        By split (``train`` or ``test``) and then by cleaning rule, the number of rows or of buckets that the rule
        affected. A bucket is the rows of one (stock_id, time_id).
    user_sections : sequence of ReportSection
        They are inserted before the data quality section and the glossary.
    """
    component_descriptions = _describe_user_components(cv)
    return [
        _build_forecast_section(cv, label),
        _build_benchmark_section(cv, label),
        _build_fold_section(cv),
        _build_symbol_section(cv, label),
        _build_importance_section(cv, label),
        ("User-defined features and steps", "", [component_descriptions] if component_descriptions else []),
        _build_member_section(cv),
        *user_sections,
        _build_data_quality_section(cleaning_counts),
        _build_glossary_section(cv, component_descriptions),
    ]


def _create_chart_axes(label: str, height: float = 3.4) -> Axes:
    ax = plots.create_axes(label, height=height, width=CHART_WIDTH_INCHES)
    plt.close(ax.figure)  # pyplot would display it in the notebook too; a closed figure can still be drawn and saved
    return ax


def _build_forecast_section(cv: CrossValidation, label: str) -> ReportSection:
    figures = [
        plots.plot_forecast_path(_create_chart_axes(label), forecasts, plots.shorten_label(symbol)).figure
        for symbol, forecasts in _select_latest_forecasts(cv).items()
    ]
    text = "In each decile of the forecast, the outcomes' error bar should match the shaded prediction interval."
    if figures:
        text = (
            f"The latest out-of-fold forecasts and their outcomes, without the hours when the market is closed. {text}"
        )
    figures.append(plots.plot_calibration(_create_chart_axes(label), cv.oof).figure)
    return "Forecast against outcome", text, figures


def _select_latest_forecasts(cv: CrossValidation) -> dict[str, pd.DataFrame]:
    """Select the latest out-of-fold forecasts of the symbols with the most rows, or none without timestamps."""
    data = cv.data
    if data.starts is None:
        return {}
    forecasts = cv.oof.rename(columns={"prediction": "forecast", "target": "outcome"})
    input_start_times = data.starts[forecasts.index.get_level_values("time_id")].to_numpy()
    horizon_start_times = input_start_times + pd.Timedelta(seconds=data.window)
    forecasts = forecasts.assign(start=horizon_start_times)
    stock_ids = forecasts.groupby("stock_id").size().nlargest(MAX_PLOTTED_SYMBOL_COUNT).index
    latest_forecasts = {}
    for stock_id in stock_ids:
        symbol = data.symbols.get(stock_id, f"Stock {stock_id}")
        latest_forecasts[symbol] = forecasts.loc[stock_id].nlargest(MAX_PLOTTED_FORECAST_COUNT, "start")
    return latest_forecasts


def _build_benchmark_section(cv: CrossValidation, label: str) -> ReportSection:
    loss_name = cv.loss.name.upper()
    loss_headings = {column: column.upper() for column in cv.scores.table.columns.drop("bias")}
    scores = cv.scores.table.rename(index=FORECAST_LABELS, columns=loss_headings)
    ax = _create_chart_axes(label, height=1.4 + BAR_HEIGHT_INCHES * len(cv.ladder))
    plots.plot_ablation(ax, cv.ladder, loss_name)
    text = (
        f"All are fitted for {loss_name} and scored on the same rows. The ablation goes from the simplest benchmark to "
        "the model, adding one component at a time, on validation rows of the last fold."
    )
    return "Against the benchmarks", text, [scores, ax.figure]


def _build_fold_section(cv: CrossValidation) -> ReportSection:
    folds = [rows for _, rows in cv.oof.groupby("fold")]
    table = cv.scores_by(cv.oof.fold)[["model", cv.scores.best_benchmark]].set_axis(["model", "benchmark"], axis=1)
    table["bias"] = [f"{compute_bias(rows.target, rows.prediction):.2f}" for rows in folds]
    table["coverage"] = [f"{rows.target.between(rows.low, rows.high).mean():.0%}" for rows in folds]

    start_times = cv.data.starts
    if cv.splitter.walks_forward and start_times is not None:
        fold_labels = [format_date_range(start_times[rows.index.unique("time_id")]) for rows in folds]
    else:
        fold_labels = [f"fold {fold_index + 1}" for fold_index in table.index]
    heading = "Period by period" if cv.splitter.walks_forward else "Fold by fold"
    text = (
        f"{cv.loss.name.upper()} of the model and of the best benchmark, the model's bias, and the coverage of its "
        "prediction interval."
    )
    return heading, text, [table.set_axis(fold_labels)]


def _build_symbol_section(cv: CrossValidation, label: str) -> ReportSection:
    symbols = cv.data.symbols
    scores = cv.scores_by(cv.oof.index.get_level_values("stock_id"))[["model", cv.scores.best_benchmark]]
    win_count = (scores.idxmin(axis=1) == "model").sum()
    scores = scores.rename(columns=FORECAST_LABELS)
    ax = plots.plot_by_stock(_create_chart_axes(label), scores, "Error by symbol", cv.loss.name.upper(), symbols)
    items = [ax.figure]
    if len(scores) <= MAX_TABULATED_SYMBOL_COUNT:
        items.append(scores.rename(index=lambda stock_id: symbols.get(stock_id, f"stock {stock_id}")))
    return "Symbol by symbol", f"The model beats the best benchmark for {win_count:,} of {len(scores):,}.", items


def _build_importance_section(cv: CrossValidation, label: str) -> ReportSection:
    importance = cv.explanation.importance
    ax = _create_chart_axes(label, height=1.3 + BAR_HEIGHT_INCHES * len(importance))
    plots.plot_importance(ax, importance, "Importance", "mean absolute effect", ResultSummary(cv).user_groups)
    text = (
        "How far each feature group moves a forecast, on average, from the forecast with median inputs. A recipe with "
        "a baseline forecast starts from past volatility, whose level is then not counted here."
    )
    return "What moves the forecast", text, [ax.figure]


def _describe_user_components(cv: CrossValidation) -> dict[str, str]:
    """Describe the purpose and importance of each user-defined feature or step that gives the model an input."""
    importance = cv.explanation.importance
    descriptions = {}
    for component in list_user_components(cv.recipe):
        name = get_component_name(component)
        group = USER_GROUP_PREFIX + name
        if group in importance.index:
            rank = importance.index.get_loc(group) + 1
            descriptions[name] = (
                f"{get_component_summary(component)} It moves a forecast by {importance[group]:.2%} on average, "
                f"which ranks {rank} of {len(importance)}."
            )
    return descriptions


def _build_member_section(cv: CrossValidation) -> ReportSection:
    members = cv.members().rename(columns={cv.loss.name: cv.loss.name.upper()})
    text = "Each member's score, its training time over all folds, and its weight in the blend."
    return "The models", text, [members.round({"seconds": 1, "weight": 2})]


def _build_data_quality_section(cleaning_counts: Mapping[str, Mapping[str, int]]) -> ReportSection:
    table = pd.DataFrame({split: counts for split, counts in cleaning_counts.items() if counts}, dtype=float)
    items = [] if table.empty else [table.fillna(0).map("{:,.0f}".format)]
    return "Data quality", "What was missing or invalid in each split.", items


def _build_glossary_section(cv: CrossValidation, component_descriptions: Mapping[str, str]) -> ReportSection:
    """Define the report's terms, and each step of the ablation that `component_descriptions` does not cover."""
    definitions = dict(GLOSSARY)
    for step in cv.recipe.steps:
        name = get_component_name(step)
        if f"+ {name}" in cv.ladder.index and name not in component_descriptions:
            definitions[name] = f"A step. {get_component_summary(step)}"
    return "Glossary", "", [definitions]
