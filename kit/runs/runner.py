"""``kit run``: validates the inputs, executes the notebooks, and publishes the results."""

import os
import shutil
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jupyter_client import KernelManager

from kit._runtime.filesystem import read_json
from kit._runtime.hashing import hash_file_stats, hash_source
from kit.errors import InputError
from kit.runs.modules import import_object
from kit.runs.notebooks.cells import has_parameters_cell, read_code_cells
from kit.runs.notebooks.execution import execute_notebook
from kit.runs.notebooks.kernels import reset_kernel, start_kernel
from kit.runs.notebooks.name_check import validate_kit_names
from kit.runs.run import RUN_DIRECTORY_VARIABLE, WORKSPACE_VARIABLE, Run
from kit.runs.run_directory import lock_run_directory, publish_results
from kit.runs.schema import RunParams
from kit.runs.workspace import PACKAGE_DIRECTORY, Workspace


def run_notebooks(run_class_path: str, params: RunParams, workspace: Workspace, origin: Path) -> Path:
    """Execute a run's notebooks in order, and publish their results only if all of them succeed.

    Parameters
    ----------
    run_class_path : str
        The import path of the study's subclass of `Run`. This process and the kernel import it concurrently.
    params : RunParams
        The validated settings.
    workspace : Workspace
        Where the notebooks and the user's modules are.
    origin : Path
        The params file, for error messages.

    Returns
    -------
    Path
        The run directory.
    """
    notebooks = [workspace.find_notebook(name) for name in params.notebooks]
    is_parameterized = {notebook: has_parameters_cell(notebook) for notebook in notebooks}
    directory = Path(params.out_dir or workspace.root)
    environment = _build_kernel_environment(directory, workspace)
    preloaded_modules = [run_class_path.rpartition(".")[0], "kit.plots"]

    # The kernel starts first, so that its slow imports overlap with the validation.
    with lock_run_directory(directory), start_kernel(notebooks[0].parent, environment, preloaded_modules) as kernel:
        for notebook in notebooks:
            validate_kit_names(read_code_cells(notebook))
        run: Run = import_object(run_class_path)(params, workspace, origin)
        executed_directory = run.work_directory / "notebooks"
        for leftover in (run.staging_directory, executed_directory, *run.work_directory.glob(".partial-*")):
            shutil.rmtree(leftover, ignore_errors=True)
        run.check()
        run.check_overwrite()

        initial_hashes = _hash_data_and_code(run)
        _execute_notebooks(is_parameterized, run.params, executed_directory, kernel)
        if _hash_data_and_code(run) != initial_hashes:
            raise InputError("The data or the kit changed during the run, so nothing was published. Run it again.")
        if not run.staging_directory.exists():
            print(f"These notebooks saved no results. They are in {executed_directory}")
            return directory
        executed_directory.replace(run.staging_directory / "notebooks")
        publish_results(run.staging_directory, directory)
        shutil.rmtree(run.staging_directory)

    metrics = read_json(directory / "metrics.json")
    print("", *metrics["summary"], *metrics["notices"], sep="\n")
    print(f"Results: {directory}\nReport:  {directory / 'report.html'}")
    return directory


def _execute_notebooks(
    is_parameterized: Mapping[Path, bool], params: RunParams, output_directory: Path, kernel: KernelManager
) -> None:
    """Execute the notebooks that are the keys of `is_parameterized`, and print the time of each."""
    # `params` has every setting, so the other three variables are cleared in case the parameters cell sets them.
    parameters: dict[str, Any] = {
        "data_dir": None,
        "out_dir": None,
        "params": params.model_dump(mode="json"),
        "changes": {},
    }
    for number, notebook in enumerate(is_parameterized, 1):
        start_time = time.perf_counter()
        if number > 1:
            reset_kernel(kernel, notebook.parent)
        notebook_parameters = parameters if is_parameterized[notebook] else {}
        execute_notebook(notebook, output_directory / notebook.name, notebook_parameters, kernel)
        elapsed_seconds = time.perf_counter() - start_time
        print(f"[{number}/{len(is_parameterized)}] {notebook.stem}: {elapsed_seconds:.1f} s", file=sys.stderr)


def _build_kernel_environment(directory: Path, workspace: Workspace) -> dict[str, str]:
    environment = {
        RUN_DIRECTORY_VARIABLE: str(directory),
        WORKSPACE_VARIABLE: str(workspace.root),
        "TQDM_DISABLE": "1",
    }
    is_source_checkout = (PACKAGE_DIRECTORY.parent / "pyproject.toml").exists()
    if is_source_checkout:
        import_paths = [str(PACKAGE_DIRECTORY.parent), os.environ.get("PYTHONPATH")]
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, import_paths))
    return environment


def _hash_data_and_code(run: Run) -> tuple[str, str]:
    return hash_file_stats(run.list_data_files()), hash_source("kit")
