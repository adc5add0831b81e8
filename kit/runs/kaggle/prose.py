"""The Markdown that an export adds to the notebooks' own: the task, the method and the result."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from kit._runtime.components import get_component_name, get_component_summary
from kit.forecasting.recipe import Recipe
from kit.forecasting.splitters import FOLD_KIND_DESCRIPTIONS
from kit.metrics.bootstrap import LossDifference
from kit.models import MODEL_CLASSES
from kit.models.benchmarks import BENCHMARK_LABELS
from kit.reporting.summary import join_words
from kit.runs.schema import VolatilityParams

TASK = (
    "Given ten minutes of a stock's order book and trades, we forecast how much its price will move in the next ten: "
    "its realized volatility."
)
SETTINGS = "These are the experiment's settings. Change one, and run the notebook again."
LIBRARY = """\
The collapsed cells below hold the {file_count} source files that this notebook imports: open them to read any function
that it calls. To fit Kaggle's size limit, the kit's files have no comments or type hints, and few docstrings. They
are written to a temporary directory and imported from there, so nothing is installed."""
FORECAST = """\
Each model file is verified against its checksum. The test split's features are computed here, and pass through the
fitted steps and models. Every row gets a forecast, even if its inputs are missing:"""
INFERENCE_CONCLUSION = """\
`submission.csv` has a forecast for every test row. No model was fitted here, so the cross-validated score at the top is
the best estimate of their accuracy. Expect a worse score on data from a later period than the training data."""
# An underscore between two alphanumeric characters is literal in Markdown.
MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>&#~|]|(?<![^\W_])_|_(?![^\W_])")


def format_introduction(title: str, method: str, notices: Sequence[str]) -> str:
    """Format the notebook's first cell. `method` is Markdown, and `title` and `notices` are plain text."""
    notes = [f"> **Note.** {_escape_markdown(notice)}" for notice in notices]
    return "\n\n".join([f"# {_escape_markdown(title)}", TASK, method, *notes])


def describe_training(params: VolatilityParams, recipe: Recipe) -> str:
    """Describe the method of a notebook that trains, as a numbered list."""
    series_count = len({(feature.source, feature.name) for feature in recipe.features})
    items = [f"Summarize each window by statistics of {series_count} series, such as the price's returns."]
    if recipe.steps:
        lines = ["Add columns that use more than one window:"]
        for step in recipe.steps:
            name = _escape_markdown(get_component_name(step))
            lines.append(f"   - **{name}**: {_escape_markdown(get_component_summary(step))}")
        items.append("\n".join(lines))
    fold_kind = "time_id" if params.folds.kind == "auto" else params.folds.kind
    folds = _describe_folds(fold_kind, params.folds.count)
    items.append(f"Train {_describe_models(params)}.")
    items.append(f"Score it against benchmark forecasts on {folds}, and write `submission.csv`.")
    return "**The method**\n\n" + "\n".join(f"{number}. {item}" for number, item in enumerate(items, 1))


def describe_inference(params: VolatilityParams, dataset_slug: str, metrics: Mapping[str, Any]) -> str:
    """Describe the method and the scores of a finished run. `metrics` is the content of its metrics.json."""
    steps = f", after the steps {_escape_markdown(join_words(params.steps))}" if params.steps else ""
    folds = _describe_folds(metrics["folds"], len(metrics["fold_rmspe"]))
    return (
        f"**The method** is {_describe_models(params)}{steps}. This notebook trains nothing: it applies the models of "
        f"the run **{_escape_markdown(params.name)}**, from the dataset `{dataset_slug}`, and writes `submission.csv`."
        f"\n\n**The result**, cross-validated on that run's data with {folds}: "
        f"{_escape_markdown(_describe_scores(metrics))}"
    )


def _describe_scores(metrics: Mapping[str, Any]) -> str:
    if "lead" not in metrics:  # release 0.1 had one loss and one benchmark
        return f"RMSPE {metrics['rmspe']:.4f} against {metrics['naive_rmspe']:.4f} for the naive forecast."
    loss_name = metrics["loss"]
    benchmark = metrics["lead"]["over"]
    differential = LossDifference(*(metrics["lead"][name] for name in LossDifference._fields))
    sentences = []
    if differential.difference >= 0:
        sentences.append("The model does not beat the best benchmark.")
    elif differential.high >= 0:
        sentences.append("The model is not significantly better than the best benchmark.")
    sentences.append(
        f"{loss_name.upper()} {metrics[loss_name]:.4f} against {metrics['yardsticks'][benchmark][loss_name]:.4f} for "
        f"the best benchmark, {BENCHMARK_LABELS[benchmark]}: a difference of {differential.difference:+.4f} "
        f"(95% interval {differential.low:+.4f} to {differential.high:+.4f})."
    )
    sentences.append(
        f"The realized variance was {metrics['bias']:.2f} times the forecast variance on average, and "
        f"{metrics['coverage']:.0%} of targets fell in the 80% prediction interval."
    )
    return " ".join(sentences)


def _describe_folds(kind: str, count: int) -> str:
    if kind in FOLD_KIND_DESCRIPTIONS:
        return f"{count} folds of {FOLD_KIND_DESCRIPTIONS[kind]}"
    return f"the folds of {_escape_markdown(kind)}"  # the import path of a user-defined splitter


def _describe_models(params: VolatilityParams) -> str:
    descriptions = [
        MODEL_CLASSES[name].description if name in MODEL_CLASSES else _escape_markdown(name)
        for name in params.model.use
    ]
    return f"a blend of {join_words(descriptions)}" if len(descriptions) > 1 else descriptions[0]


def _escape_markdown(text: str) -> str:
    """Return one line of Markdown that renders as `text`."""
    line = " ".join(text.split())
    escaped = MARKDOWN_SYNTAX.sub(lambda match: f"&#{ord(match[0])};", line)
    return escaped.replace("$", "<span>&#36;</span>")  # MathJax does not pair dollar signs across elements
