"""Directories that release 0.1 wrote still open and forecast the same. The fixtures must never be rewritten."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import kit
from kit._runtime.components import get_component_name
from kit.steps.context import DEFAULT_CONTEXT
from kit.steps.pipeline import PipelineState, apply_steps, extract_history
from tests.workspaces import train_and_save

FIXTURES = Path(__file__).parents[1] / "released" / "0.1"
RUN_NAMES = ["every-family", "published", "walking"]


def assert_equals_released_submission(table, run_name):
    expected = pd.read_csv(FIXTURES / run_name / "submission.csv")
    assert table.row_id.tolist() == expected.row_id.tolist()
    np.testing.assert_allclose(table.target, expected.target, rtol=1e-6)


def test_fixtures_cover_each_model_and_step_of_release():
    forecasters = [kit.load(FIXTURES / run_name) for run_name in RUN_NAMES]

    model_names = {name for forecaster in forecasters for name in forecaster.folds[0].model.members_}
    steps = [step for forecaster in forecasters for step in [*forecaster.steps, *forecaster.folds[0].steps]]
    assert len(model_names) == 8
    assert len(set(map(get_component_name, steps))) == 15
    assert {"book_own_depth_mean", "book_own_depth_max_last200"} <= set(forecasters[0].columns)


@pytest.mark.parametrize("run_name", RUN_NAMES)
def test_run_forecasts_as_released_before_and_after_saving(run_name, tmp_path):
    saved_directory = kit.load(FIXTURES / run_name).save(tmp_path / "saved")

    assert_equals_released_submission(kit.predict(FIXTURES / run_name, FIXTURES / "data"), run_name)
    assert_equals_released_submission(kit.predict(saved_directory, FIXTURES / "data"), run_name)


@pytest.mark.parametrize("run_name", RUN_NAMES[:2])
def test_each_member_reproduces_its_out_of_fold_forecasts(run_name):
    """A learnt blend weight can be 0, so the submission alone does not cover every member."""
    forecaster, data = kit.load(FIXTURES / run_name), kit.DataFolder(FIXTURES / "data")
    oof = pd.read_parquet(FIXTURES / run_name / "oof.parquet").set_index(["stock_id", "time_id"]).query("fold == 0")
    train_table, test_table = (kit.build_table(data, forecaster.features, split) for split in data.splits)
    test_history = [extract_history(forecaster.steps, test_table)] if run_name == "every-family" else []
    state = apply_steps(forecaster.steps, PipelineState(train_table), DEFAULT_CONTEXT, after=test_history)

    actual = forecaster.folds[0].predict(state, np.flatnonzero(train_table.index.isin(oof.index)), DEFAULT_CONTEXT)

    assert len(actual.columns) > 4
    np.testing.assert_allclose(actual, oof.loc[actual.index, actual.columns], rtol=1e-6)


def test_compare_reads_released_runs():
    scores = kit.compare(FIXTURES / "every-family", FIXTURES / "published").scores

    for run_name in scores.index:
        assert scores.rmspe[run_name] == json.loads((FIXTURES / run_name / "metrics.json").read_text())["rmspe"]
    assert scores.difference["published"] == pytest.approx(scores.rmspe["published"] - scores.rmspe["every-family"])


def test_new_run_replaces_only_files_of_released_run(tmp_path, monkeypatch):
    directory = shutil.copytree(FIXTURES / "walking", tmp_path / "run")
    (directory / "models" / "notes.txt").write_text("mine")
    monkeypatch.chdir(tmp_path)
    changes = ["steps=[]", "model.use=lightgbm", "model.rounds=3", "overwrite=true"]

    train_and_save(directory / "params.yml", FIXTURES / "data", directory, changes)

    model_files = {path.name for path in directory.glob("models/*")}
    assert model_files == {"forecaster.json", "about.json", "parts.parquet", "notes.txt"}
    assert "model.rounds" in kit.compare(FIXTURES / "walking", directory).params.index


def test_imported_data_directory_opens():
    data = kit.DataFolder(FIXTURES / "imported")

    data.check()

    assert (data.window, data.splits, len(data.symbols)) == (60, ["train", "test"], 2)
    assert data.target.tolist() == pytest.approx(pd.read_csv(data.path / "train.csv").target.tolist())
    assert kit.build_table(data, kit.recipe("forecast").features).past_rv.gt(0).all()
