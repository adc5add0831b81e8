"""Executed exports. Those that use `kaggle_python` run on Kaggle's library versions."""

import json
import os
import shutil
import subprocess
import sys

import nbformat
import pandas as pd
import pytest

import kit
from kit.models import MODEL_CLASSES
from kit.models.networks.network import Network
from kit.runs.kaggle.dry_run import read_submission
from kit.runs.kaggle.mounts import COMPETITION_SLUG
from kit.runs.workspace import DEFAULT_WORKSPACE
from tests.runs.kaggle.exports import (
    RELEASED_FIXTURES,
    SMALL_MODEL,
    assert_submissions_equal,
    list_outputs,
    list_shipped_recipes,
    list_stderr,
    read_exported_notebook,
    read_files,
    replace_test_split,
)
from tests.workspaces import replace_use_call

# One worker runs them all, so that `user_run` and the Numba cache are built once.
pytestmark = [pytest.mark.xdist_group("export"), pytest.mark.usefixtures("shared_numba_cache")]

KAGGLE_PYTHON = DEFAULT_WORKSPACE / ".venv-kaggle" / "bin" / "python"
# The export adds the two feature notebooks. The remaining ones do not affect the forecasts.
TRAINING_NOTEBOOK_ONLY = "notebooks=[05_lgbm_cv]"
USER_CHANGES = [
    *SMALL_MODEL,
    TRAINING_NOTEBOOK_ONLY,
    "model.use=[lightgbm,goss,forest,svm,linear,mlp,mine.ScaledPast]",
    "folds.kind=mine.two_folds",
]
USER_MODULE = """
import numba
import numpy as np
from sklearn.model_selection import GroupKFold

two_folds = GroupKFold(2)

@numba.njit
def compress(x):
    return np.log1p(x)

class ScaledPast:
    def fit(self, table, y, sample_weight):
        self.factor = np.average(y / table.past_rv.clip(lower=1e-4), weights=sample_weight)

    def predict(self, table):
        return self.factor * table.past_rv
"""
USER_CELLS = {
    "02_book_features": """
from mine import compress
POWER = 2
@kit.book_feature
def user_depth(book):
    return compress(book.bid_size1) ** POWER
run.use(book_features=[user_depth])""",
    "03_trade_features": """
POWER = 0.5  # separate notebooks may reuse a name, but the export has one namespace
@kit.trade_feature(stats=["sum"])
def user_size(trades):
    return trades.size**POWER * trades.book.bid_price1
run.use(trade_features=[user_size])""",
    "05_lgbm_cv": """
@kit.step
def user_rank(table):
    return table.book_user_depth_mean.groupby("time_id").rank()
run.use(steps=[user_rank])""",
}


def needs_torch(recipe):
    return any(issubclass(MODEL_CLASSES[name], Network) for name in kit.load_params(recipe).model.use)


def needs_optional_library(recipe):
    return needs_torch(recipe) or bool({"xgboost", "catboost"} & set(kit.load_params(recipe).model.use))


def assign_tier(recipe):
    """Return a test parameter. The default tier executes one training export, that of `user_params_file`."""
    return pytest.param(recipe, marks=pytest.mark.networks if needs_torch(recipe) else pytest.mark.kaggle)


# The environment with Kaggle's versions has no optional library.
KAGGLE_RECIPES = [recipe for recipe in list_shipped_recipes() if not needs_optional_library(recipe)]


@pytest.fixture(scope="module")
def user_params_file(tmp_path_factory):
    """A params file in a workspace with user-defined features, a step, a model and a splitter."""
    workspace = kit.init(tmp_path_factory.mktemp("user") / "workspace")
    (workspace / "notebooks" / "mine.py").write_text(USER_MODULE)
    for name, source in USER_CELLS.items():
        replace_use_call(workspace / "notebooks" / f"{name}.ipynb", source)
    return workspace / "params" / "baseline.yml"


@pytest.fixture(scope="module")
def user_run(user_params_file, irregular_market, tmp_path_factory):
    return kit.run(user_params_file, irregular_market, tmp_path_factory.mktemp("user") / "run", USER_CHANGES)


@pytest.fixture(scope="module")
def kaggle_python():
    if not KAGGLE_PYTHON.exists():
        pytest.skip("`make test-kaggle` builds the environment")
    return KAGGLE_PYTHON


class KaggleSession:
    """Kaggle's input and working directories, and its way to execute a notebook: papermill with no parameters."""

    def __init__(self, directory, data, python=sys.executable, layout=f"competitions/{COMPETITION_SLUG}"):
        self.python = python
        self.input_root = directory / "input"
        self.data_directory = shutil.copytree(data, self.input_root / layout)
        self.working_directory = directory / "working"
        self.working_directory.mkdir()

    def execute(self, export):
        """Execute `export`, assert that it leaves no warning and no other file, and return its valid submission."""
        environment = {key: value for key, value in os.environ.items() if key not in ("PYTHONPATH", "MPLBACKEND")}
        environment |= {"KIT_KAGGLE_INPUT": str(self.input_root), "JUPYTER_PREFER_ENV_PATH": "1"}
        arguments = ["--no-request-save-on-cell-execute", export.directory / "kernel.ipynb", "executed.ipynb"]
        process = subprocess.run(
            [self.python, "-m", "papermill", *arguments],
            cwd=self.working_directory,
            env=environment,
            capture_output=True,
            text=True,
        )
        assert process.returncode == 0, process.stderr[-3000:]
        notebook = nbformat.read(self.working_directory / "executed.ipynb", 4)
        if self.python == KAGGLE_PYTHON:
            assert notebook.metadata.language_info.version.startswith("3.13.")
        assert list_stderr(notebook) == []
        assert "THEY DIFFER" not in str(list_outputs(notebook))
        assert {path.name for path in self.working_directory.iterdir()} == {"executed.ipynb", "submission.csv"}
        return read_valid_submission(self.working_directory, self.data_directory)


def read_valid_submission(directory, data_directory):
    return read_submission(directory / "submission.csv", kit.DataFolder(data_directory).row_ids)


def cross_validate_recipe(recipe, data_directory):
    """Return the cross-validation and the submission that `kit run` makes, without starting a kernel."""
    data = kit.DataFolder(data_directory)
    folds = kit.load_params(recipe, changes=SMALL_MODEL).folds
    cv = kit.cross_validate(kit.recipe(recipe, SMALL_MODEL), data, kit.Folds(folds.kind, folds.count, folds.seed))
    return cv, data.submission(cv.forecaster.predict(data).forecast)


@pytest.mark.parametrize("recipe", [assign_tier(recipe) for recipe in list_shipped_recipes()])
def test_dry_run_of_shipped_recipe_equals_cross_validation(recipe, irregular_market, tmp_path):
    cv, expected = cross_validate_recipe(recipe, irregular_market)

    changes = [*SMALL_MODEL, TRAINING_NOTEBOOK_ONLY] if recipe in KAGGLE_RECIPES else SMALL_MODEL
    export = kit.export(recipe, tmp_path, changes=changes, check=True, data=irregular_market)

    assert_submissions_equal(export.dry_run.submission, expected)
    assert export.dry_run.submission.target.nunique() > 50
    assert 50e6 < export.dry_run.peak_bytes < 4e9
    assert "peak memory" in str(export)
    notebook = read_exported_notebook(export, "rehearsal.ipynb")
    assert list_stderr(notebook) == []
    assert sum("image/png" in output.get("data", {}) for output in list_outputs(notebook)) >= 5
    assert f"is {cv.score:.4f}" in notebook.cells[2].outputs[0].data["text/plain"]
    assert "THEY DIFFER" not in str(list_outputs(notebook))


def test_user_run_covers_user_components_and_irregular_rows(user_run):
    model_inputs = pd.read_parquet(user_run / "importance.parquet").index
    flag_counts = json.loads((user_run / "metrics.json").read_bytes())["test"]

    assert {"book_user_depth_mean", "trade_user_size_sum", "user_rank"} <= set(model_inputs)
    assert flag_counts["no trades"] > 50
    assert flag_counts["unseen stock"] > 50


def test_training_export_equals_kit_run_and_rereads_swapped_test_split(
    user_params_file, user_run, irregular_market, market, tmp_path
):
    export = kit.export(user_params_file, tmp_path / "out", changes=USER_CHANGES)
    session = KaggleSession(tmp_path, irregular_market, layout=COMPETITION_SLUG)

    assert_submissions_equal(session.execute(export), read_valid_submission(user_run, irregular_market))

    replace_test_split(session.data_directory, market)
    assert_submissions_equal(session.execute(export), kit.predict(user_run, market))


def test_inference_export_equals_kit_run(user_run, irregular_market, tmp_path):
    expected_files = read_files(kit.export(None, tmp_path, from_run=user_run).directory)

    export = kit.export(None, tmp_path, from_run=user_run, check=True)

    assert_submissions_equal(export.dry_run.submission, read_valid_submission(user_run, irregular_market))
    assert {path: (tmp_path / path).read_bytes() for path in expected_files} == expected_files
    assert "The data is simulated" in read_exported_notebook(export).cells[0].source
    assert "User-defined components are pickled" in str(export)


@pytest.mark.parametrize(("run", "data"), [("0.1/every-family", "0.1/data"), ("0.2/ticks", "0.2/tick-data")])
def test_inference_export_of_released_run_equals_its_submission(run, data, tmp_path):
    export = kit.export(None, tmp_path, from_run=RELEASED_FIXTURES / run, check=True, data=RELEASED_FIXTURES / data)

    expected = pd.read_csv(RELEASED_FIXTURES / run / "submission.csv")
    assert_submissions_equal(export.dry_run.submission, expected, rtol=1e-6)
    assert len(list(tmp_path.glob("dataset/*"))) == 4  # Kaggle limits a dataset's file count


@pytest.mark.kaggle
def test_kaggle_environment_has_pinned_versions_and_no_kit(kaggle_python, tmp_path):
    code = (
        "import importlib.util, sys, pandas; print(*sys.version_info[:2], pandas.__version__, "
        "*filter(importlib.util.find_spec, ['kit', 'distributed', 'skops']))"
    )

    assert subprocess.check_output([kaggle_python, "-I", "-c", code], cwd=tmp_path, text=True) == "3 13 2.3.3\n"


@pytest.mark.kaggle
@pytest.mark.parametrize("recipe", KAGGLE_RECIPES)
def test_shipped_recipe_trains_on_kaggle_versions(recipe, kaggle_python, irregular_market, tmp_path):
    # The exploratory notebooks are the same for every recipe, so they run only once.
    changes = SMALL_MODEL if recipe == "demo" else [*SMALL_MODEL, TRAINING_NOTEBOOK_ONLY]
    export = kit.export(recipe, tmp_path / "out", changes=changes)

    submission = KaggleSession(tmp_path, irregular_market, kaggle_python).execute(export)

    _, expected = cross_validate_recipe(recipe, irregular_market)
    assert submission.target.nunique() > 50
    assert kit.rmspe(expected.target, submission.target) < 0.05  # other library versions fit slightly different models


@pytest.mark.kaggle
def test_training_export_forecasts_real_three_row_test_split(kaggle_python, market, real_data, tmp_path):
    # The recipe with the most steps is the most likely to fail on a single bucket.
    recipe = max(KAGGLE_RECIPES, key=lambda name: len(kit.load_params(name).steps))
    export = kit.export(recipe, tmp_path / "out", changes=SMALL_MODEL)
    session = KaggleSession(tmp_path, market, kaggle_python)
    replace_test_split(session.data_directory, real_data / "optiver-visible-test")

    assert session.execute(export).row_id.tolist() == ["0-4", "0-32", "0-34"]


@pytest.mark.kaggle
def test_user_components_train_on_kaggle_versions(
    kaggle_python, user_params_file, user_run, irregular_market, tmp_path
):
    export = kit.export(user_params_file, tmp_path / "out", changes=USER_CHANGES)

    submission = KaggleSession(tmp_path, irregular_market, kaggle_python).execute(export)

    expected = read_valid_submission(user_run, irregular_market)
    assert kit.rmspe(expected.target, submission.target) < 0.05  # other library versions fit slightly different models


@pytest.mark.kaggle
def test_inference_export_equals_kit_run_on_kaggle_versions(kaggle_python, user_run, irregular_market, tmp_path):
    export = kit.export(None, tmp_path / "out", from_run=user_run, id="alice/pretrained")
    session = KaggleSession(tmp_path, irregular_market, kaggle_python)
    shutil.copytree(export.directory / "dataset", session.input_root / "datasets" / "alice" / "pretrained-models")

    submission = session.execute(export)

    assert_submissions_equal(submission, read_valid_submission(user_run, irregular_market), rtol=1e-6)
