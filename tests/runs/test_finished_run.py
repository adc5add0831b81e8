"""One finished `kit run` with a user-defined feature, and the commands that read or repeat it."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import kit
from kit.cli import main
from tests.workspaces import edit_notebook, replace_use_call, run_command, train_and_save, write_notebook

pytestmark = pytest.mark.xdist_group("finished_run")

PARAMS = """
extends: baseline.yml
notebooks: [features, train]
data: {sources: [book]}
folds: {count: 2}
model: {rounds: 40, lightgbm: {learning_rate: 0.1}}
"""
OPEN_RUN_CELL = "import kit\nrun = kit.open_run(params, data_dir, out_dir, changes)"
FEATURE_CELL = """
import kit
import helpers
POWER = 2

@kit.book_feature(stats=["mean"], last=[100])
def mine(book):
    return helpers.top(book) ** POWER

run.use(book_features=[mine])
"""
TRAIN_CELL = "cv = kit.cross_validate(run.recipe, run.data, run.folds)\nrun.save(cv, *run.forecast(cv))"


@pytest.fixture(scope="module")
def workspace(tmp_path_factory, market):
    root = kit.init(tmp_path_factory.mktemp("work") / "my {kit} a=b 工作")
    notebooks = root / "notebooks"
    shutil.copytree(market, root / "data")
    (root / "params" / "quick.yml").write_text(PARAMS)
    (notebooks / "helpers.py").write_text("def top(book):\n    return book.bid_size1 + book.ask_size1\n")
    write_notebook(notebooks / "features.ipynb", OPEN_RUN_CELL, FEATURE_CELL, with_parameters_cell=True)
    edit_notebook(notebooks / "features.ipynb", lambda cells: cells[1].metadata.update(tags=["setup"]))
    write_notebook(notebooks / "train.ipynb", OPEN_RUN_CELL, TRAIN_CELL, with_parameters_cell=True)
    kit.run(root / "params" / "quick.yml", root / "data")
    return root


@pytest.fixture(scope="module")
def run_directory(workspace):
    return workspace / "runs" / "quick"


@pytest.fixture
def copied_run_directory(workspace, tmp_path, monkeypatch):
    """The run directory in a copy of the workspace, which is the working directory."""
    root = shutil.copytree(workspace, tmp_path / "copy")
    monkeypatch.chdir(root)
    return root / "runs" / "quick"


def read_submission_bytes(directory):
    return (directory / "submission.csv").read_bytes()


def read_all_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_oof_starts_with_documented_columns(run_directory):
    oof = pd.read_parquet(run_directory / "oof.parquet")

    assert list(oof.columns[:5]) == ["stock_id", "time_id", "fold", "target", "prediction"]


@pytest.mark.parametrize(("key", "column"), [("rmspe", "prediction"), ("naive_rmspe", "naive")])
def test_metrics_match_oof(run_directory, key, column):
    oof = pd.read_parquet(run_directory / "oof.parquet")
    metrics = json.loads((run_directory / "metrics.json").read_text())

    relative_errors = (oof.target - oof[column]) / oof.target
    assert metrics[key] == pytest.approx((relative_errors**2).mean() ** 0.5)


def test_submission_has_test_rows_in_order(workspace, run_directory):
    submission = pd.read_csv(run_directory / "submission.csv")

    assert submission.row_id.equals(pd.read_csv(workspace / "data" / "test.csv").row_id)


def test_model_splits_on_user_defined_feature(run_directory):
    assert pd.read_parquet(run_directory / "importance.parquet").split["book_mine_mean_last100"] > 0


def test_provenance_records_inputs_and_kit_version(run_directory):
    provenance = json.loads((run_directory / "provenance.json").read_text())

    assert provenance.keys() >= {"format", "commit", "libraries", "seed", "data_fingerprint"}
    assert provenance["libraries"]["volatility-kit"] == kit.__version__


def test_report_shows_user_defined_feature_and_no_simulation_settings(run_directory):
    report = (run_directory / "report.html").read_text()

    assert "each of 8 numbered stocks would move in the next 10 minutes" in report
    assert "<dt>mine</dt>" in report
    assert "simulate:" not in report


def test_predict_in_new_process_equals_submission(workspace, run_directory, tmp_path):
    directory = shutil.copytree(run_directory, tmp_path / "run", ignore=shutil.ignore_patterns("work"))

    run_command("predict", directory, "--data", workspace / "data", "--out", "forecast.csv", cwd=tmp_path)

    assert (tmp_path / "forecast.csv").read_bytes() == read_submission_bytes(run_directory)


def test_predict_rejects_truncated_model_file(copied_run_directory):
    path = copied_run_directory / "models" / "parts.parquet"
    path.write_bytes(path.read_bytes()[:500])

    with pytest.raises(kit.InputError, match="parts.parquet is missing or"):
        kit.predict(copied_run_directory, "data")


@pytest.mark.parametrize("name", ["data/train.csv", "data/times.csv", "notes.csv"])
def test_predict_does_not_replace_other_files(run_directory, market, tmp_path, name):
    data = shutil.copytree(market, tmp_path / "data")
    (tmp_path / "notes.csv").write_text("mine")
    expected = read_all_files(tmp_path)

    with pytest.raises(kit.InputError, match="Name another"):
        kit.predict(run_directory, data, tmp_path / name)

    assert read_all_files(tmp_path) == expected


def test_predict_replaces_earlier_forecast(run_directory, market, tmp_path):
    kit.predict(run_directory, market, tmp_path / "forecast.csv")

    kit.predict(run_directory, market, tmp_path / "forecast.csv")

    assert (tmp_path / "forecast.csv").read_bytes() == read_submission_bytes(run_directory)


def test_unmodified_papermill_reproduces_submission(run_directory, copied_run_directory, tmp_path):
    (copied_run_directory / "submission.csv").unlink()
    command = [Path(sys.executable).with_name("papermill"), "05_lgbm_cv.ipynb", tmp_path / "out.ipynb"]
    options = ["-f", "../params/quick.yml", "-p", "data_dir", "data", "-p", "name", "quick", "-p", "overwrite", "True"]

    process = subprocess.run([*command, *options], cwd="notebooks", capture_output=True, text=True)

    assert process.returncode == 0, process.stderr
    assert read_submission_bytes(copied_run_directory) == read_submission_bytes(run_directory)
    assert len(list(copied_run_directory.glob("notebooks/*.ipynb"))) == 2


def test_run_with_other_params_requires_overwrite(workspace, copied_run_directory, capsys):
    status = main(["run", "quick", "--data", str(workspace / "data"), "--set", "model.rounds=1"])

    assert status == 2
    assert "differs in model.rounds." in capsys.readouterr().err


@pytest.mark.usefixtures("without_report_sections")
def test_compare_reports_worse_model_and_its_setting(workspace, run_directory, copied_run_directory):
    other = train_and_save("quick", workspace / "data", "other", {"model.rounds": 1})

    comparison = kit.compare(run_directory, other.directory)

    assert comparison.scores.verdict.to_dict() == {"quick": "reference", "other": "worse"}
    assert comparison.params.to_dict("index") == {"model.rounds": {"quick": "40", "other": "1"}}


@pytest.mark.usefixtures("without_report_sections")
def test_model_change_reuses_cached_features(workspace, run_directory, copied_run_directory):
    def get_cache_inodes():
        return {path: path.stat().st_ino for path in Path("other").glob("work/*.parquet")}

    train_and_save("quick", workspace / "data", "other", {"model.rounds": 1})
    expected_inodes = get_cache_inodes()

    train_and_save("quick", workspace / "data", "other", {"overwrite": True})

    assert expected_inodes
    assert get_cache_inodes() == expected_inodes
    assert read_submission_bytes(Path("other")) == read_submission_bytes(run_directory)


@pytest.mark.parametrize(
    ("mismatch", "edit_oof"),
    [("rows", lambda oof: oof.iloc[1:]), ("targets", lambda oof: oof.assign(target=oof.target * 2))],
)
def test_compare_rejects_runs_scored_on_different_data(run_directory, copied_run_directory, mismatch, edit_oof):
    path = copied_run_directory / "oof.parquet"
    edit_oof(pd.read_parquet(path)).to_parquet(path)

    with pytest.raises(kit.InputError, match=f"different {mismatch}"):
        kit.compare(run_directory, copied_run_directory)


def test_added_comment_does_not_require_overwrite(workspace, copied_run_directory):
    replace_use_call(Path("notebooks/features.ipynb"), f"# A comment changes nothing.\n{FEATURE_CELL}")

    kit.open_run("quick", workspace / "data").check_overwrite()


@pytest.mark.usefixtures("without_report_sections")
def test_edited_helper_module_requires_overwrite(workspace, run_directory, copied_run_directory, capsys):
    Path("notebooks/helpers.py").write_text("def top(book):\n    return book.bid_size1\n")

    status = main(["run", "quick", "--data", str(workspace / "data")])
    train_and_save("quick", workspace / "data", None, {"overwrite": True})

    assert status == 2
    assert "differs in feature mine." in capsys.readouterr().err
    assert list(kit.compare(run_directory, copied_run_directory).params.index) == ["feature mine"]
