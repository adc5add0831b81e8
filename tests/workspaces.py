"""Helpers to run the `kit` command as a user does, and to write and edit a workspace's notebooks."""

import subprocess
import sys

import nbformat

import kit

QUICK_PARAMS = """
extends: baseline.yml
notebooks: [02_book_features, 05_lgbm_cv]
data: {sources: [book]}
folds: {count: 2}
model: {rounds: 40, lightgbm: {learning_rate: 0.1}}
"""
PARAMETERS_CELL = "params = 'demo'\ndata_dir = None\nout_dir = None\nchanges = {}"


def build_command(*arguments):
    return [sys.executable, "-m", "kit", *map(str, arguments)]


def run_command(*arguments, cwd=None, status=0):
    """Run `kit` in a new process, and assert its exit status and the absence of a traceback."""
    process = subprocess.run(build_command(*arguments), cwd=cwd, capture_output=True, text=True)
    assert process.returncode == status, process.stderr
    assert "Traceback" not in process.stderr
    return process


def train_and_save(*open_run_arguments):
    """Do in this process what notebook 05 does, and return the run."""
    run = kit.open_run(*open_run_arguments)
    cv = kit.cross_validate(run.recipe, run.data, run.folds)
    run.save(cv, *run.forecast(cv))
    return run


def write_notebook(path, *sources, with_parameters_cell=False):
    """Write a notebook with one code cell for each source."""
    cells = [nbformat.v4.new_code_cell(source) for source in sources]
    if with_parameters_cell:
        cells.insert(0, nbformat.v4.new_code_cell(PARAMETERS_CELL, metadata={"tags": ["parameters"]}))
    path.parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(nbformat.v4.new_notebook(cells=cells), path)


def edit_notebook(path, edit_cells):
    notebook = nbformat.read(path, 4)
    edit_cells(notebook.cells)
    nbformat.write(notebook, path)


def add_cell(path, source, position=-1):
    edit_notebook(path, lambda cells: cells.insert(position, nbformat.v4.new_code_cell(source)))


def replace_use_call(path, source):
    """Replace the cell that calls `run.use` with `source`."""

    def edit_cells(cells):
        (cell,) = [cell for cell in cells if cell.cell_type == "code" and "run.use(" in cell.source]
        cell.source = f"own_features = []\n{source}"

    edit_notebook(path, edit_cells)
