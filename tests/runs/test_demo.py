"""The five shipped notebooks, executed once by `python -m kit run`."""

import json
from types import SimpleNamespace

import nbformat
import pytest

from tests.workspaces import run_command

pytestmark = pytest.mark.xdist_group("demo")

NOTEBOOK_NAMES = ["01_eda", "02_book_features", "03_trade_features", "04_clustering", "05_lgbm_cv"]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    root = tmp_path_factory.mktemp("demo")
    changes = ["data.simulate={stocks: 3, buckets: 40}", "model.rounds=20", "folds.count=2"]
    process = run_command("run", *(f"--set={change}" for change in changes), cwd=root)
    return SimpleNamespace(directory=root / "runs" / "demo", stdout=process.stdout, stderr=process.stderr)


def test_demo_prints_score_and_run_directory(demo):
    assert "RMSPE" in demo.stdout
    assert str(demo.directory) in demo.stdout


def test_demo_executes_five_notebooks_with_one_progress_line_each(demo):
    assert sorted(path.stem for path in demo.directory.glob("notebooks/*.ipynb")) == NOTEBOOK_NAMES
    assert len(demo.stderr.splitlines()) == len(NOTEBOOK_NAMES)


def test_demo_labels_results_as_simulated(demo):
    assert "simulated" in demo.stdout
    assert json.loads((demo.directory / "metrics.json").read_text())["simulated"]
    assert "data is simulated" in (demo.directory / "report.html").read_text()


@pytest.mark.parametrize("name", NOTEBOOK_NAMES)
def test_demo_notebook_shows_plots_and_passing_checks_without_warnings(demo, name):
    path = demo.directory / "notebooks" / f"{name}.ipynb"

    outputs = [output for cell in nbformat.read(path, 4).cells for output in cell.get("outputs", [])]
    text = path.read_text()

    assert [output for output in outputs if output.output_type in ("stream", "error")] == []
    assert any("image/png" in output.data for output in outputs)
    assert "data is simulated" in text
    assert "they agree" in text
    assert "THEY DIFFER" not in text
