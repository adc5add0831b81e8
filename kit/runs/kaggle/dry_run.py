"""Executes an export locally as Kaggle would: in an empty directory, with only the modules that it embeds."""

import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd

from kit._runtime.filesystem import write_text
from kit.data.dataset import DataFolder
from kit.data.simulation.buckets import simulate
from kit.errors import NotebookError
from kit.runs.kaggle.destination import DRY_RUN_FILE
from kit.runs.kaggle.listing import NOTEBOOK_FILE
from kit.runs.kaggle.mounts import DATASET_DIRECTORY
from kit.runs.notebooks.cells import NBFORMAT_VERSION
from kit.runs.notebooks.execution import execute_notebook
from kit.runs.notebooks.kernels import start_kernel
from kit.runs.schema import VolatilityParams

KIT_STUB_CODE = 'raise ImportError("The installed kit is hidden: an export must embed its own copy.")\n'
PRINT_PEAK_MEMORY_CODE = """\
# Added by the dry run: the kernel's peak memory in bytes.
import pathlib
import sys

if sys.platform == "linux":  # where getrusage would count the parent process too
    print(1024 * int(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]))
elif sys.platform == "win32":
    import psutil

    print(psutil.Process().memory_info().peak_wset)
else:
    import resource

    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)"""


@dataclass(frozen=True)
class DryRun:
    """The result of executing an export locally.

    Attributes
    ----------
    submission : pandas.DataFrame
        The validated ``row_id,target`` that the notebook wrote.
    seconds : float
        The wall-clock time, including the kernel's start.
    peak_bytes : int
        The kernel's peak resident memory.
    data_description : str
        The data that it ran on, as a noun phrase.
    """

    submission: pd.DataFrame
    seconds: float
    peak_bytes: int
    data_description: str

    def __str__(self) -> str:
        return (
            f"A dry run, locally and not on Kaggle, with {self.data_description} wrote a valid submission of "
            f"{len(self.submission):,} rows. Time {self.seconds:.1f} s, peak memory {self.peak_bytes / 1e6:,.0f} MB."
        )


def execute_dry_run(
    export_directory: Path, params: VolatilityParams, data_directory: Path | None, has_dataset: bool
) -> DryRun:
    """Execute an export and validate its submission. The executed notebook is saved as `DRY_RUN_FILE`.

    Parameters
    ----------
    export_directory : Path
        The directory that holds the export.
    params : VolatilityParams
        The source of the simulator's settings.
    data_directory : Path or None
        The data, which needs a test split. None simulates a market.
    has_dataset : bool
        Whether the notebook reads fitted models from the export's dataset.

    Raises
    ------
    NotebookError
        If a cell fails or the submission is invalid.
    """
    with tempfile.TemporaryDirectory(prefix="kit-dry-run-") as temporary_name:
        temporary_directory = Path(temporary_name)
        data_path = data_directory or simulate(temporary_directory / "market", **params.data.simulate.model_dump())
        data = DataFolder(data_path)
        row_ids = data.row_ids  # raises before the long execution if there is no test split
        parameters = {"data_dir": str(data.path)}
        if has_dataset:
            parameters["models_dir"] = str((export_directory / DATASET_DIRECTORY).resolve())

        start_time = time.perf_counter()
        submission_path = _execute_in_isolation(export_directory, temporary_directory, parameters)
        seconds = time.perf_counter() - start_time
        submission = read_submission(submission_path, row_ids)

    peak_memory_cell = nbformat.read(export_directory / DRY_RUN_FILE, NBFORMAT_VERSION).cells[-1]
    peak_bytes = int(peak_memory_cell.outputs[-1].text)
    return DryRun(submission, seconds, peak_bytes, _describe_data(data) if data_directory else "simulated data")


def read_submission(path: Path, row_ids: pd.Series) -> pd.DataFrame:
    """Read a submission, or raise `NotebookError` unless it has one positive, finite target for each of `row_ids`."""
    if not path.is_file():
        raise _make_submission_error("is not in the working directory")
    submission = pd.read_csv(path, dtype={"row_id": str})
    if list(submission.columns) != ["row_id", "target"]:
        raise _make_submission_error(f"has the columns {','.join(submission.columns)}, not row_id,target")
    if sorted(submission.row_id.fillna("")) != sorted(row_ids):
        raise _make_submission_error(
            f"has {len(submission):,} rows that do not match the {len(row_ids):,} row_ids of test.csv"
        )
    target = pd.to_numeric(submission.target, errors="coerce").astype(float)
    invalid_row_ids = submission.row_id[~(np.isfinite(target) & (target > 0))]
    if len(invalid_row_ids):
        raise _make_submission_error(
            f"has no positive, finite target for {len(invalid_row_ids):,} rows, such as {invalid_row_ids.iloc[0]}"
        )
    return submission


def _execute_in_isolation(export_directory: Path, temporary_directory: Path, parameters: Mapping[str, str]) -> Path:
    """Execute the export in a kernel that cannot import the installed kit, and return the submission's path."""
    notebook = nbformat.read(export_directory / NOTEBOOK_FILE, NBFORMAT_VERSION)
    notebook.cells.append(nbformat.v4.new_code_cell(PRINT_PEAK_MEMORY_CODE))
    notebook_path = export_directory / DRY_RUN_FILE  # executed in place, so that an error names a file that remains
    write_text(notebook_path, nbformat.writes(notebook))

    working_directory = temporary_directory / "working"
    working_directory.mkdir()
    stub_directory = temporary_directory / "stub"
    write_text(stub_directory / "kit" / "__init__.py", KIT_STUB_CODE)
    environment = {"PYTHONPATH": str(stub_directory), "TMPDIR": str(temporary_directory), "TQDM_DISABLE": "1"}
    try:
        with start_kernel(working_directory, environment) as kernel:
            execute_notebook(notebook_path, notebook_path, parameters, kernel)
    except NotebookError as error:
        raise NotebookError(f"The dry run failed, so do not push this export. {error}") from error
    return working_directory / "submission.csv"


def _describe_data(data: DataFolder) -> str:
    return f"the simulated data in {data.path}" if data.simulated else str(data.path)


def _make_submission_error(problem: str) -> NotebookError:
    return NotebookError(f"The dry run's submission.csv {problem}. Correct the cell that assigns `submission`.")
