"""``kit compare``: ranks finished runs, with a confidence interval for each difference."""

import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kit._runtime.filesystem import read_json
from kit.data.keys import KEY_COLUMNS
from kit.data.partitions import open_parquet
from kit.errors import InputError
from kit.metrics.losses import LOSSES, Loss, qlike, rmspe
from kit.runs.params import flatten_params
from kit.runs.run_directory import read_component_fingerprints, read_run

TARGET_RELATIVE_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Comparison:
    """The result of `compare`. Print it for a report.

    Attributes
    ----------
    scores : pandas.DataFrame
        One row for each run, best first. ``difference`` is its loss minus the reference run's, so negative is better.
        ``low`` and ``high`` bound the 95% bootstrap interval of that difference.
    params : pandas.DataFrame
        One row for each params key or user-defined component that differs, and one column for each run.
    notices : list of str
        Caveats of the runs.
    loss : str
        The name of the loss that ranks the runs.
    """

    scores: pd.DataFrame
    params: pd.DataFrame
    notices: list[str]
    loss: str

    def __str__(self) -> str:
        scores = self.scores.to_string(float_format="{:.4f}".format, na_rep="")
        legend = f"Ranked by {self.loss.upper()}. low and high bound a 95% bootstrap interval of its difference."
        differences = "\n".join(_format_values(str(key), values) for key, values in self.params.iterrows())
        paragraphs = [
            f"{scores}\n{legend}",
            f"Params and user-defined components that differ:\n{differences or 'None.'}",
        ]
        if self.notices:
            paragraphs.append("\n".join(self.notices))
        return "\n\n".join(paragraphs)


@dataclass(frozen=True)
class _FinishedRun:
    directory: Path
    oof: pd.DataFrame  # out-of-fold `prediction` and `target`, indexed by (stock_id, time_id)
    metrics: dict[str, Any]
    settings: dict[str, str]  # flattened params and component fingerprints

    @property
    def loss_name(self) -> str:
        return self.metrics.get("loss", rmspe.name)  # a run directory of format 1 has no such key


def compare(*runs: str | Path) -> Comparison:
    """Rank finished runs by their out-of-fold forecasts. No code that was saved in them is executed.

    Parameters
    ----------
    *runs : str or Path
        Run directories. The first is the reference, and its loss ranks them all (RMSPE if that loss is user-defined).

    Returns
    -------
    Comparison
        The scores, their differences from the reference, and the settings that differ.

    Raises
    ------
    InputError
        If a run is unfinished, or the runs were scored on different rows or targets.
    """
    directories = list(dict.fromkeys(Path(run).resolve() for run in runs))
    if not directories:
        raise InputError("runs is empty. Name at least one run directory.")
    has_unique_names = len({directory.name for directory in directories}) == len(directories)
    runs_by_name = {
        directory.name if has_unique_names else str(directory): _read_finished_run(directory)
        for directory in directories
    }
    reference = next(iter(runs_by_name.values()))
    loss = LOSSES.get(reference.loss_name, rmspe)

    score_rows = {name: _compute_scores(run, reference, loss) for name, run in runs_by_name.items()}
    scores = pd.DataFrame.from_dict(score_rows, orient="index").sort_values(loss.name, kind="stable")
    settings = pd.DataFrame({name: run.settings for name, run in runs_by_name.items()}).fillna("-")
    notices = [f"{name}: {notice}" for name, run in runs_by_name.items() for notice in run.metrics["notices"]]
    for name, run in runs_by_name.items():
        if run.loss_name != loss.name:
            notices.append(f"{name}: It was trained for {run.loss_name}, not {loss.name}.")
    return Comparison(scores, settings[settings.nunique(axis=1) > 1], notices, loss.name)


def _read_finished_run(directory: Path) -> _FinishedRun:
    provenance, params = read_run(directory, study="volatility")
    with open_parquet(directory / "oof.parquet") as file:
        oof = file.read().to_pandas().set_index(KEY_COLUMNS).sort_index(kind="stable")
    settings = {key: str(value) for key, value in flatten_params(params).items() if key != "name"}
    settings |= read_component_fingerprints(directory, provenance)
    return _FinishedRun(directory, oof, read_json(directory / "metrics.json"), settings)


def _compute_scores(run: _FinishedRun, reference: _FinishedRun, loss: Loss) -> dict[str, Any]:
    oof = run.oof
    scores = {
        "rmspe": run.metrics["rmspe"],
        "naive": run.metrics["naive_rmspe"],
        "qlike": qlike(oof.target, oof.prediction),
    }
    if run is reference:
        return scores | {"difference": np.nan, "low": np.nan, "high": np.nan, "verdict": "reference"}
    _validate_comparable(reference, run)
    start_times = reference.oof.get("start", oof.get("start"))
    difference = loss.difference(oof.target, reference.oof.prediction, oof.prediction, start_times)
    return scores | difference._asdict() | {"verdict": difference.verdict}


def _validate_comparable(first: _FinishedRun, second: _FinishedRun) -> None:
    if not first.oof.index.equals(second.oof.index):
        shared_count = second.oof.index.isin(first.oof.index).sum()
        mismatch = f"rows ({len(first.oof):,} and {len(second.oof):,}, of which {shared_count:,} shared)"
    elif not np.allclose(first.oof.target, second.oof.target, rtol=TARGET_RELATIVE_TOLERANCE, atol=0):
        mismatch = "targets"
    else:
        return
    raise InputError(
        f"{first.directory} and {second.directory} were scored on different {mismatch}, so they cannot be ranked. "
        "Run both on the same data and the same kind of folds."
    )


def _format_values(key: str, values_by_run: pd.Series) -> str:
    lines = "\n".join(f"{name}: {value}".replace("'", "") for name, value in values_by_run.items())
    return f"{key}\n{textwrap.indent(lines, '  ')}"
