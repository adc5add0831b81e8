"""``kit tune``: searches on some time_ids, measures the gain on held-out ones, and writes a params file."""

import os
import sqlite3
import sys
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kit._runtime.filesystem import write_text
from kit._runtime.hashing import hash_source, hash_values
from kit._runtime.parallel import on_cluster
from kit.errors import InputError, import_dependency
from kit.evaluation.cross_validation import CrossValidation, cross_validate
from kit.metrics.bootstrap import LossDifference
from kit.metrics.losses import Loss
from kit.models import MODEL_CLASSES, Blend
from kit.runs.params import Changes, apply_changes, merge_params, to_yaml
from kit.runs.recipe_builder import build_member
from kit.runs.run_directory import STATE_DIRECTORY, lock_run_directory
from kit.runs.schema import ModelParams, VolatilityParams
from kit.runs.search import search_hyperparameters
from kit.runs.volatility import VolatilityRun
from kit.runs.workspace import Workspace

HOLDOUT_FRACTION = 0.2
# The prefix of a tuned file's last line. Do not change it: files of earlier releases are recognized by this text.
CHECKSUM_PREFIX = "# Written by kit tune, which replaces it until it is edited: "


@dataclass(frozen=True)
class Tuning:
    """The result of `tune`. Print it for a summary.

    Attributes
    ----------
    path : Path
        The params file that was written.
    trials : int
        The number of trials in the study, including those of earlier calls.
    unseen_time_ids : int
        The number of time_ids that were held out of the search.
    before, after : float
        The loss on those time_ids with the original and with the tuned params.
    difference : LossDifference
        ``after - before``, with its 95% interval.
    notices : list of str
        Caveats of the scores.
    loss : str
        The name of the loss.
    """

    path: Path
    trials: int
    unseen_time_ids: int
    before: float
    after: float
    difference: LossDifference
    notices: list[str]
    loss: str

    def __str__(self) -> str:
        if self.before == self.after:
            outcome = (
                f"In {self.trials} trials, nothing beat the params. They score {self.before:.4f} on held-out time_ids."
            )
        else:
            outcome = (
                f"After {self.trials} trials, {self.loss.upper()} on {self.unseen_time_ids:,} held-out time_ids "
                f"goes from {self.before:.4f} to {self.after:.4f}: {self.difference.verdict} "
                f"(95% interval {self.difference.low:+.4f} to {self.difference.high:+.4f})."
            )
        return "\n".join([outcome, *self.notices, f"Wrote {self.path}"])


@dataclass(frozen=True)
class _SearchResult:
    overrides: dict[str, Any]  # of the `model` section
    trial_count: int
    loss: Loss
    original_holdout: pd.DataFrame  # `target` and `prediction`, indexed by (stock_id, time_id)
    tuned_holdout: pd.DataFrame


def tune(
    params_file: str | Path,
    data: str | Path | None = None,
    out: str | Path | None = None,
    changes: Changes = (),
    minutes: float = 10,
    trials: int | None = None,
    write: str | Path | None = None,
) -> Tuning:
    """Search for better hyperparameters of the built-in models, and write them as a params file.

    A fifth of the time_ids is held out of the search, to measure the gain. Repeating the call resumes the study.

    Parameters
    ----------
    params_file : str or Path
        The params file's path, or its name in the workspace's ``params/``.
    data : str or Path, optional
        The data directory. By default the file's ``data_dir`` or, without one, simulated data.
    out : str or Path, optional
        The directory for the cached features and the study. By default, ``runs/NAME-tuning``.
    changes : sequence of str or mapping, optional
        Overrides, as ``["folds.count=3"]`` or ``{"folds.count": 3}``. They are written to the tuned file too.
    minutes : float, default 10
        The time budget of the search.
    trials : int, optional
        Also stop when the study has this many trials.
    write : str or Path, optional
        The params file to write. By default, ``NAME-tuned.yml`` in `out`. A file that was edited is never replaced.

    Returns
    -------
    Tuning
        The file's path, and the holdout loss before and after tuning.
    """
    workspace = Workspace.find(params_file)
    params = workspace.load(VolatilityParams, params_file, data, out, changes)
    original_path = workspace.find_params_file(params_file)
    if not minutes > 0 or (trials is not None and trials < 1):
        raise InputError(f"--minutes is {minutes} and --trials is {trials}, but both must be above 0.")
    directory = Path(out).resolve() if out else Path(f"{params.out_dir}-tuning")
    tuned_path = Path(write or directory / f"{params.name}-tuned.yml").resolve()
    if tuned_path == original_path or (tuned_path.exists() and not _has_valid_checksum(tuned_path)):
        raise InputError(
            f"{tuned_path} is the file being tuned, or one that you wrote or edited. Name a new file with --write."
        )
    optuna = import_dependency("optuna")
    optuna.logging.set_verbosity(optuna.logging.ERROR)

    # Tuning publishes no results, so a finished run in the directory is safe despite `overwrite`.
    run = VolatilityRun(params.model_copy(update={"out_dir": directory, "overwrite": True}), workspace, original_path)
    with lock_run_directory(directory), on_cluster(params.scheduler):
        run.check()
        result = _search_with_holdout(run, minutes, trials)

    values = apply_changes({}, changes)
    if data:
        values["data_dir"] = str(params.data_dir)
    if result.overrides:
        values = merge_params(values, {"model": result.overrides | {"tuned": True}})
    _write_tuned_params(tuned_path, original_path, workspace, values)

    original = result.original_holdout
    tuned = result.tuned_holdout
    loss = result.loss
    return Tuning(
        path=tuned_path,
        trials=result.trial_count,
        unseen_time_ids=len(original.index.unique("time_id")),
        before=loss(original.target, original.prediction),
        after=loss(tuned.target, tuned.prediction),
        difference=loss.difference(original.target, original.prediction, tuned.prediction, run.data.starts),
        notices=run.notices,
        loss=loss.name,
    )


def _search_with_holdout(run: VolatilityRun, minutes: float, trial_count: int | None) -> _SearchResult:
    recipe = run.recipe
    model_names = [name for name in run.params.model.use if name in MODEL_CLASSES]
    if recipe.model is not run.base.model or not model_names:
        raise InputError(f"{run.origin}: `kit tune` searches only built-in models. Name one in model.use.")

    # The holdout is one more fold after the search's, so that the features and steps are computed only once.
    search_rows, holdout_rows = run.folds.split_holdout(np.arange(len(run.data.target)), HOLDOUT_FRACTION)
    search_folds = run.folds.split_rows(search_rows)
    holdout_fold_index = len(search_folds)
    splitter = run.folds.with_folds([*search_folds, (search_rows, holdout_rows)])
    cv = cross_validate(recipe, run.data, splitter, keep_tables=True)

    def refit_fold(overrides: dict[str, Any], fold_index: int) -> CrossValidation:
        model_params = ModelParams(**merge_params(run.params.model.model_dump(), overrides))
        blend = Blend.from_model(recipe.model)
        members = blend.named_members | {name: build_member(name, model_params) for name in model_names}
        return cv.with_model(replace(blend, members=members), [fold_index])

    def score_fold(overrides: dict[str, Any], fold_index: int) -> float:
        return refit_fold(overrides, fold_index).score if overrides else cv.scores_by(cv.oof.fold).model[fold_index]

    study = _open_study(run, cv)
    print(f"Searching. Budget: {minutes:g} min. Earlier trials: {len(study.trials)}.", file=sys.stderr)
    best_overrides = search_hyperparameters(
        study, score_fold, model_names, len(search_folds), 60 * minutes, trial_count, run.params.seed
    )
    original_holdout = cv.oof[cv.oof.fold == holdout_fold_index]
    tuned_holdout = refit_fold(best_overrides, holdout_fold_index).oof if best_overrides else original_holdout
    return _SearchResult(best_overrides, len(study.trials), cv.loss, original_holdout, tuned_holdout)


def _open_study(run: VolatilityRun, cv: CrossValidation) -> Any:
    """Create or resume the Optuna study of these params, this code and these out-of-fold forecasts."""
    optuna = import_dependency("optuna")
    # The forecasts change with the data and with the user-defined components.
    forecasts_hash = int(pd.util.hash_pandas_object(cv.oof).sum())
    study_name = hash_values(run.params.get_result_settings(), hash_source("kit"), forecasts_hash)
    # SQLite survives a kill during a write, and its locks need no symbolic links, which Windows denies to most users.
    connect = partial(sqlite3.connect, run.work_directory / STATE_DIRECTORY / "study.db", check_same_thread=False)
    storage = optuna.storages.RDBStorage("sqlite://", engine_kwargs={"creator": connect})
    return optuna.create_study(storage=storage, study_name=study_name, load_if_exists=True)


def _write_tuned_params(path: Path, original_path: Path, workspace: Workspace, values: dict[str, Any]) -> None:
    # Unlike a relative path, a bare name still resolves after the tuned file is moved into a workspace.
    is_shadowed = (path.parent / original_path.name).exists()
    resolves_by_name = original_path.parent in workspace.params_directories and not is_shadowed
    parent = original_path.name if resolves_by_name else os.path.relpath(original_path, path.parent)
    write_text(path, _append_checksum(to_yaml({"extends": parent} | values)))


def _append_checksum(text: str) -> str:
    return f"{text}{CHECKSUM_PREFIX}{hash_values(text)}\n"


def _has_valid_checksum(path: Path) -> bool:
    text = path.read_text(encoding="utf-8", errors="replace")
    return text == _append_checksum(text.partition(CHECKSUM_PREFIX)[0])
