"""Reading the cells of saved notebooks."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nbformat
from IPython.core.inputtransformer2 import TransformerManager

from kit.errors import InputError

NBFORMAT_VERSION = 4
UNEXPORTED_TAGS = {"parameters", "injected-parameters", "setup", "explore"}  # cells that the Kaggle export omits
UNREPLAYED_TAGS = UNEXPORTED_TAGS | {"show", "conclusion"}  # cells that a replay skips
# Magics that only wrap Python code, which IPython's transformer would turn into a string argument.
WRAPPER_MAGIC_PATTERN = re.compile(r"\A%%(time|capture)\b.*|^\s*%time\s+", re.MULTILINE)
PARAMS_ASSIGNMENT_PATTERN = re.compile(r"^params\s*=", re.MULTILINE)
OPEN_RUN_PATTERN = re.compile(r"\bopen_run\(|Run\.open\(")


@dataclass(frozen=True)
class Cell:
    """A code cell of a saved notebook."""

    source: str
    tags: set[str]
    location: str  # the notebook's path and the cell's number, for error messages

    @property
    def python(self) -> str:
        """The source as valid Python, with IPython's magics converted to calls. A syntax error is an `InputError`."""
        code = TransformerManager().transform_cell(WRAPPER_MAGIC_PATTERN.sub("", self.source))
        try:
            compile(code, self.location, "exec")
        except SyntaxError as error:
            raise InputError(f"{self.location} is not valid Python ({error.msg}). Correct it.") from error
        return code


def read_notebook(path: Path) -> Any:
    """Read a notebook file as an ``nbformat.NotebookNode``."""
    try:
        return nbformat.read(path, NBFORMAT_VERSION)
    except (ValueError, AttributeError, nbformat.ValidationError) as error:
        raise InputError(f"{path} is not a notebook ({error}). Restore it.") from error


def read_code_cells(path: Path) -> list[Cell]:
    """Read the code cells of a notebook file."""
    return [
        Cell(cell.source, set(cell.metadata.get("tags", [])), f"{path}, cell {number}")
        for number, cell in enumerate(read_notebook(path).cells, 1)
        if cell.cell_type == "code"
    ]


def has_parameters_cell(path: Path) -> bool:
    """Return whether a notebook has a cell that is tagged ``parameters`` and assigns ``params``.

    Raises
    ------
    InputError
        If it has none but opens a run, since it would ignore the params that it is executed with.
    """
    cells = read_code_cells(path)
    if any("parameters" in cell.tags and PARAMS_ASSIGNMENT_PATTERN.search(cell.source) for cell in cells):
        return True
    if any(OPEN_RUN_PATTERN.search(cell.source) for cell in cells):
        raise InputError(
            f"{path} has no cell that is tagged `parameters` and sets `params`, so it would ignore your params. "
            "Copy that cell from a notebook that `kit init DIR` writes. CHANGELOG.md says how to upgrade a workspace."
        )
    return False
