"""Executing one notebook with papermill, and converting each kind of failure to an error."""

import logging
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import nbformat
import papermill
from jupyter_client import KernelManager

from kit._runtime.filesystem import write_atomically
from kit.errors import InputError, NotebookError
from kit.runs.notebooks.cells import read_notebook
from kit.runs.notebooks.kernels import evaluate_expression
from kit.runs.notebooks.name_check import build_missing_name_error, get_missing_kit_attribute

ANSI_COLOR_PATTERN = re.compile(r"\x1b\[[\d;]*m")


def execute_notebook(source: Path, target: Path, parameters: Mapping[str, Any], kernel: KernelManager) -> None:
    """Execute a notebook, and write it with its outputs even if it fails.

    Parameters
    ----------
    source : Path
        The notebook to execute.
    target : Path
        The executed notebook to write.
    parameters : mapping
        The variables that papermill assigns after the cell that is tagged ``parameters``.
    kernel : KernelManager
        A started kernel. It is left running.

    Raises
    ------
    InputError
        If a cell raised one, or read an attribute that one of the kit's objects lacks.
    NotebookError
        If a cell raised another exception, the notebook exited early, or the kernel died.
    """
    notebook = read_notebook(source)
    logging.getLogger("papermill").setLevel(logging.CRITICAL)
    failure: Exception | None = None  # raised after the block, which would otherwise discard the executed notebook
    with write_atomically(target) as staging_path:
        try:
            executed_notebook = papermill.execute_notebook(
                notebook,
                str(staging_path).replace("{", "{{").replace("}", "}}"),  # papermill treats it as a format string
                dict(parameters),
                kernel_name="python3",
                language="python",
                request_save_on_cell_execute=False,
                progress_bar={"desc": source.stem, "leave": False, "disable": not sys.stderr.isatty()},
                km=kernel,
            )
            if not _has_completed(executed_notebook):
                failure = NotebookError(f"{source} was stopped before its end")
        except papermill.PapermillExecutionError as error:
            failure = _convert_cell_error(error, source, kernel)
        except KeyboardInterrupt:
            # The cell's abandoned asyncio task may outlive its kernel, and would log a traceback at exit.
            logging.getLogger("asyncio").setLevel(logging.CRITICAL)
            raise
        except RuntimeError:  # a kernel that is dead before the first cell raises nothing more specific
            if kernel.is_alive():
                raise
            nbformat.write(notebook, staging_path)
            failure = NotebookError(f"The kernel of {source} died, perhaps for lack of memory")
    if isinstance(failure, NotebookError):
        raise NotebookError(f"{failure}.\nSee {target}. Correct that, and repeat the command.")
    if failure:
        raise failure


def _has_completed(notebook: Any) -> bool:
    """Return whether every cell ran without error. papermill also reports success after ``sys.exit(0)`` and Ctrl-C."""
    for cell in notebook.cells:
        if cell.cell_type != "code" or not cell.source.strip():
            continue
        has_error = any(output.output_type == "error" for output in cell.outputs)
        if has_error or cell.metadata.papermill.status != "completed" or not cell.execution_count:
            return False
    return True


def _convert_cell_error(error: papermill.PapermillExecutionError, source: Path, kernel: KernelManager) -> Exception:
    # Jupyter's protocol transmits only the name of the exception's class.
    message = ANSI_COLOR_PATTERN.sub("", error.evalue)
    subclass_names = [subclass.__name__ for subclass in InputError.__subclasses__()]
    if error.ename in (InputError.__name__, *subclass_names):
        return InputError(message)
    location = f"{source}, cell {error.exec_count}"
    if error.ename == AttributeError.__name__:
        # The exception object exists only in the kernel, so it is inspected there.
        inspector = get_missing_kit_attribute
        module = f"__import__('importlib').import_module({inspector.__module__!r})"
        missing_name = evaluate_expression(kernel, f"{module}.{inspector.__name__}(__import__('sys').last_value)")
        if missing_name:
            return build_missing_name_error(location, missing_name)
    return NotebookError(f"{location}: {error.ename}: {message}")
