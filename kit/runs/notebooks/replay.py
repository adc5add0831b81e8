"""Replaying a notebook: executing its saved cells up to ``run.use(...)``, to get the components that it registers."""

import ast
import runpy
from collections.abc import Sequence
from contextlib import chdir
from pathlib import Path
from typing import Any

from IPython.utils.capture import capture_output

from kit.errors import InputError
from kit.runs.modules import import_from_directories
from kit.runs.notebooks.cells import UNREPLAYED_TAGS, Cell, read_code_cells
from kit.runs.notebooks.name_check import build_missing_name_error, get_missing_kit_attribute, validate_kit_names
from kit.runs.workspace import Workspace
from kit.storage.pickles import compile_source

FEATURE_NOTEBOOKS = ["02_book_features", "03_trade_features"]


def list_component_notebooks(workspace: Workspace, names: Sequence[str]) -> list[Path]:
    """List the notebooks whose components belong to a run that executes the notebooks `names`.

    Each of `FEATURE_NOTEBOOKS` that is not in `names` is prepended, unless it passes a keyword to ``run.use`` that a
    notebook in `names` also passes.

    Raises
    ------
    InputError
        If two of the named notebooks pass the same keyword to ``run.use``.
    """
    if not names:
        return []
    named_notebooks = [workspace.find_notebook(name) for name in names]
    used_keywords: set[str] = set()
    for notebook in named_notebooks:
        _, keywords = read_replayed_cells(notebook)
        repeated_keywords = sorted(keywords & used_keywords)
        if repeated_keywords:
            raise InputError(
                f"{notebook} passes {repeated_keywords[0]} to run.use, and so does an earlier notebook. "
                "Remove one of the calls."
            )
        used_keywords |= keywords

    implicit_notebooks = []
    for notebook in map(workspace.find_notebook, FEATURE_NOTEBOOKS):
        if notebook not in named_notebooks:
            _, keywords = read_replayed_cells(notebook)
            if keywords.isdisjoint(used_keywords):
                implicit_notebooks.append(notebook)
    return implicit_notebooks + named_notebooks


def read_replayed_cells(notebook: Path) -> tuple[list[Cell], set[str]]:
    """Read the cells that a replay of `notebook` executes.

    Returns
    -------
    cells : list of Cell
        The cells up to the last call of ``run.use``, except those with a tag in `UNREPLAYED_TAGS`.
    keywords : set of str
        The keywords of those calls, such as ``book_features``.
    """
    cells: list[Cell] = []
    keywords: set[str] = set()
    replayed_count = 0
    for cell in read_code_cells(notebook):
        is_skipped = bool(cell.tags & UNREPLAYED_TAGS)
        if not is_skipped:
            cells.append(cell)
        cell_keywords = _list_use_keywords(cell)
        if not cell_keywords:
            continue
        if is_skipped:
            raise InputError(
                f"{cell.location} calls run.use, and its tag hides that from other notebooks. Remove the tag."
            )
        keywords |= cell_keywords
        replayed_count = len(cells)
    return cells[:replayed_count], keywords


def replay_cells(cells: Sequence[Cell], run: Any, directories: Sequence[Path]) -> None:
    """Execute cells in this process, and discard their output and figures.

    Parameters
    ----------
    cells : sequence of Cell
        As from `read_replayed_cells`.
    run : VolatilityRun
        The value of their variable ``run``, which receives the components.
    directories : sequence of Path
        Where to import the user's modules from. The first is the working directory.
    """
    import matplotlib.pyplot as plt  # slow to import, and the export imports this module without replaying

    validate_kit_names(cells)
    namespace: dict[str, Any] = {"__name__": "__main__", "run": run, "display": _ignore_call}
    namespace["get_ipython"] = lambda: _ShellStub(namespace)
    original_figure_numbers = set(plt.get_fignums())
    with chdir(directories[0]), import_from_directories(directories), capture_output():
        for cell in cells:
            _execute_cell(cell, namespace)
    for figure_number in set(plt.get_fignums()) - original_figure_numbers:
        plt.close(figure_number)


class _ShellStub:
    """Replaces IPython's shell. It implements ``%run``, which defines names, and ignores other magics and commands."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self.namespace = namespace

    def run_line_magic(self, name: str, line: str) -> None:
        if name == "run":
            script_path = line.split()[-1]
            self.namespace.update(runpy.run_path(script_path, self.namespace, "__main__"))

    def __getattr__(self, name: str) -> Any:
        return _ignore_call


def _ignore_call(*args: Any, **kwargs: Any) -> None:
    pass


def _execute_cell(cell: Cell, namespace: dict[str, Any]) -> None:
    try:
        exec(compile_source(cell.python), namespace)
    except NameError as error:
        raise InputError(f"{cell.location}: {error}. Define it in an earlier cell with no tag, and save.") from error
    except AttributeError as error:
        missing_name = get_missing_kit_attribute(error)
        if missing_name:
            raise build_missing_name_error(cell.location, missing_name) from error
        raise


def _list_use_keywords(cell: Cell) -> set[str]:
    if "run.use(" not in cell.source:  # avoids parsing most cells
        return set()
    calls = [node for node in ast.walk(ast.parse(cell.python)) if isinstance(node, ast.Call)]
    return {str(keyword.arg) for call in calls if ast.unparse(call.func) == "run.use" for keyword in call.keywords}
