"""A whole experiment against the published solution in Polars and LightGBM, and the cost of a quick comparison."""

import json
import shutil
from pathlib import Path

import numpy as np

import kit
from benchmarks.timing import Measurements, prefix_labels, run_kit, run_python, time_call


@kit.book_feature
def top_imbalance(book: kit.Rows) -> np.ndarray:
    """Compute the relative size imbalance of the best quotes: the feature that the quick comparison adds."""
    return abs(book.bid_size1 - book.ask_size1) / (book.bid_size1 + book.ask_size1)


def measure_cold_run(recipe_name: str, data_directory: Path, run_directory: Path) -> Measurements:
    """Measure ``kit run`` of a shipped recipe with an empty cache."""
    shutil.rmtree(run_directory, ignore_errors=True)
    usage = run_kit("run", f"params/{recipe_name}.yml", "--data", data_directory, "--out", run_directory)
    metrics = json.loads((run_directory / "metrics.json").read_text())
    return {"s": usage.seconds, "peak GB": usage.peak_gigabytes, "RMSPE": metrics["rmspe"]}


def measure_published_solution(data_directory: Path, scratch_directory: Path) -> Measurements:
    """Measure `polars_experiment` in a new process."""
    submission_path = scratch_directory / "published.csv"
    usage = run_python("-m", "benchmarks.polars_experiment", data_directory, submission_path)
    rmspe = float(submission_path.with_suffix(".score").read_text())
    return {"s": usage.seconds, "peak GB": usage.peak_gigabytes, "RMSPE": rmspe}


def compare_with_published(data_directory: Path, scratch_directory: Path) -> Measurements:
    """Measure the published solution, two shipped recipes and a quick comparison, with the ratios of their times."""
    runs_directory = scratch_directory / "runs"
    published = measure_published_solution(data_directory, scratch_directory)
    forecast = measure_cold_run("forecast", data_directory, runs_directory / "forecast")
    competition = measure_cold_run("competition", data_directory, runs_directory / "competition")

    data = kit.DataFolder(data_directory, cache=runs_directory / "forecast" / "work")
    recipe = kit.recipe("forecast")
    candidate = recipe.replace(features=[*recipe.features, top_imbalance])
    comparison_seconds = time_call(lambda: kit.quick_compare(recipe, candidate, data)).seconds
    return {
        **prefix_labels("published, ", published),
        **prefix_labels("forecast.yml, ", forecast),
        **prefix_labels("competition.yml, ", competition),
        "quick comparison, s": comparison_seconds,
        "published / forecast.yml": published["s"] / forecast["s"],
        "competition.yml / forecast.yml": competition["s"] / forecast["s"],
        "quick comparison / forecast.yml": comparison_seconds / forecast["s"],
    }
