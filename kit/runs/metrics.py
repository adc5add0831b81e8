"""The contents of a volatility run's metrics.json, and the headline of its report."""

from collections.abc import Mapping
from typing import Any

from kit.data.dataset import PRICE_DESCRIPTIONS, DataFolder
from kit.evaluation.cross_validation import CrossValidation
from kit.features.table import cleaning_counts
from kit.forecasting.notices import select_notices
from kit.metrics.losses import rmspe
from kit.models.benchmarks import BENCHMARK_LABELS

SPLIT_LABELS = {"train": "Training", "test": "Test"}


def build_metrics(
    cv: CrossValidation, data: DataFolder, flags: Mapping[str, bool], test_counts: Mapping[str, int]
) -> dict[str, Any]:
    """Build the contents of metrics.json.

    Parameters
    ----------
    cv : CrossValidation
        The run's cross-validation.
    data : DataFolder
        The run's data.
    flags : mapping of str to bool
        Whether each key of `NOTICES` applies, according to the params.
    test_counts : mapping of str to int
        The result of `count_flags` for the test split's forecasts.
    """
    # A notebook may have cross-validated another recipe or other folds than those of the params.
    flags = {**flags, "looks_ahead": cv.recipe.looks_ahead, "optimistic": cv.splitter.kind == "rows"}
    nonempty_splits = [split for split in data.splits if len(data.keys(split))]
    counts_by_split = {
        split: cleaning_counts(data, cv.recipe.features, split) if split in nonempty_splits else {}
        for split in SPLIT_LABELS
    }

    summary = _describe_scores(cv)
    if data.price:
        summary.append(PRICE_DESCRIPTIONS[data.price])
    if "test" in nonempty_splits:
        formatted_counts = ", ".join(f"{description}: {count:,}" for description, count in test_counts.items())
        summary.append(f"Test {formatted_counts}.")
    for split, label in SPLIT_LABELS.items():
        summary += [f"{label} {description}: {count:,}." for description, count in counts_by_split[split].items()]

    return {
        **cv.scores.to_dict(),
        "naive_rmspe": cv.naive_rmspe,
        "scored_rows": len(cv.oof),
        "model_inputs": len(cv.columns),
        "folds": cv.splitter.kind,
        "fold_scores": cv.scores_by(cv.oof.fold).model.tolist(),
        "fold_rmspe": [rmspe(rows.target, rows.prediction) for _, rows in cv.oof.groupby("fold")],
        "members": cv.members().to_dict("index"),
        "training_seconds": cv.seconds,
        **flags,
        "notices": select_notices(**flags),
        "cleaned": counts_by_split,
        "test": test_counts,
        "summary": summary,
    }


def build_headline(cv: CrossValidation) -> dict[str, str]:
    """Format the report's key figures, by caption."""
    scores = cv.scores
    loss_name = scores.loss.name
    return {
        f"{loss_name.upper()} of the model": f"{cv.score:.4f}",
        f"of {BENCHMARK_LABELS[scores.best_benchmark]}": f"{scores.table[loss_name][scores.best_benchmark]:.4f}",
        "bias, where 1 is none": f"{scores.table.bias['model']:.2f}",
        "of outcomes in the prediction interval": f"{scores.coverage:.0%}",
    }


def _describe_scores(cv: CrossValidation) -> list[str]:
    sentences = [*cv.scores.sentences, f"Scored on {cv.splitter.description}."]
    for name, row in cv.scores.table.iterrows():
        sentences.append(f"Scores of {name}: RMSPE {row.rmspe:.4f}, QLIKE {row.qlike:.4f}, bias {row.bias:.2f}.")
    return sentences
