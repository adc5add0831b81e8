"""Helpers to write, inspect and execute exports."""

import json
import shutil
from pathlib import Path

import nbformat
import numpy as np
from nbformat.v4 import new_code_cell

import kit
from kit.runs.kaggle.compose import FILE_SEPARATOR
from kit.runs.workspace import DEFAULT_WORKSPACE

RELEASED_FIXTURES = Path(__file__).parents[2] / "released"
SMALL_MODEL = [
    "model.rounds=8",
    "folds.count=2",
    "model.lightgbm.min_data_in_leaf=5",
    "model.forest.n_estimators=4",
    "model.catboost.depth=2",
    "model.mlp.epochs=2",
]


def list_shipped_recipes():
    """List the names of the volatility params files, apart from those that only rename another."""
    name_by_settings = {}
    for path in sorted((DEFAULT_WORKSPACE / "params").glob("*.yml")):
        params = kit.load_params(path)
        if params.study == "volatility":
            name_by_settings.setdefault(json.dumps(params.get_result_settings()), path.stem)
    return list(name_by_settings.values())


def make_code_cell(source, *tags):
    return new_code_cell(source, metadata={"tags": list(tags)})


def add_to_book_notebook(workspace, *cells):
    path = workspace / "notebooks" / "02_book_features.ipynb"
    notebook = nbformat.read(path, 4)
    notebook.cells[-1:-1] = cells
    nbformat.write(notebook, path)


def read_exported_notebook(export, name="kernel.ipynb"):
    return nbformat.read(export.directory / name, 4)


def export_baseline(**options):
    """Export the baseline recipe to ./out, and return the notebook."""
    return read_exported_notebook(kit.export("baseline", "out", **options))


def get_embedded_files(notebook):
    (sources,) = [cell.source + "\n" for cell in notebook.cells if cell.source.startswith("%%writefile")]
    return dict(entry.split("\n", 1) for entry in sources.split(f"\n{FILE_SEPARATOR}")[1:])


def get_markdown(notebook):
    return "\n\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")


def list_outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def list_stderr(notebook):
    return [output.text for output in list_outputs(notebook) if output.get("name") == "stderr"]


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def replace_test_split(data, source):
    for name in ("book_test.parquet", "trade_test.parquet"):
        shutil.rmtree(data / name)
        shutil.copytree(source / name, data / name, copy_function=shutil.copyfile)
    shutil.copyfile(source / "test.csv", data / "test.csv")


def assert_submissions_equal(actual, expected, rtol=1e-9):
    assert actual.row_id.tolist() == expected.row_id.tolist()
    np.testing.assert_allclose(actual.target, expected.target, rtol=rtol, atol=0)
