"""The study from its params file to its run directory."""

import pandas as pd
import pytest

import kit
from kit._runtime.filesystem import read_json
from kit.runs.workspace import DEFAULT_WORKSPACE

pytestmark = pytest.mark.xdist_group("dividend_run")

PARAMS_PATH = DEFAULT_WORKSPACE / "params" / "dividends.yml"


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory):
    pytest.importorskip("xgboost")
    pytest.importorskip("catboost")
    changes = ["simulate.companies=200", "model.rounds=20", "model.forest.n_estimators=10", "model.svm.centres=40"]
    return kit.run(PARAMS_PATH, out=tmp_path_factory.mktemp("dividends") / "run", changes=changes)


def test_run_scores_every_model_on_validation_years(run_directory):
    metrics = read_json(run_directory / "metrics.json")

    assert metrics["label_years"] == [4, 5, 6]
    assert len(metrics["models"]) == 9
    assert metrics["auc"] > 0.65
    assert metrics["scored_rows"] == len(pd.read_parquet(run_directory / "oof.parquet"))


def test_run_ranks_companies_for_next_year(run_directory):
    predictions = pd.read_csv(run_directory / "predictions.csv")

    assert list(predictions) == ["stock_id", "year", "probability", "rank"]
    assert set(predictions.year) == {7}
    assert predictions.stock_id.is_unique
    assert predictions.probability.is_monotonic_decreasing
    assert predictions.probability.between(0, 1).all()
    assert predictions["rank"].tolist() == list(range(1, len(predictions) + 1))


def test_report_warns_of_simulated_data(run_directory):
    assert "The data is simulated" in (run_directory / "report.html").read_text(encoding="utf-8")


def test_notebooks_emit_no_python_warnings(run_directory):
    for path in (run_directory / "notebooks").iterdir():
        assert "Warning" not in path.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("files.encoding=gkb", "files.encoding is 'gkb'"),
        ("files.years=mine.csv", "Add --data"),
        ("columns.lable=x", "Did you mean 'label'"),
        ("tune.svm.gama=[1]", "Did you mean 'gamma'"),
        ("tune.svm.c=[-1]", "svm.c is -1"),
        ("model.patience=5", "does not stop early"),
    ],
)
def test_run_names_invalid_param(tmp_path, change, message):
    with pytest.raises(kit.InputError, match=message):
        kit.run(PARAMS_PATH, out=tmp_path, changes=["model.use=[svm]", change])
