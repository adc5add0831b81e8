"""Selects the cells of the workspace's notebooks that an export includes, and adapts them to one document."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell

from kit.errors import InputError
from kit.runs.notebooks.cells import UNEXPORTED_TAGS, Cell, has_parameters_cell, read_code_cells, read_notebook

# The paragraph that lists a notebook's input and output files, which an export does not have.
READS_PARAGRAPH = re.compile(r"^\*Reads\*.*?(\n\s*\n|\Z)", re.MULTILINE | re.DOTALL)
# Fenced code is matched too, so that a comment in it is not mistaken for a heading.
HEADING_OR_FENCED_CODE = re.compile(r"^(```|~~~).*?^\1|^(?P<heading>#{1,5}) ", re.MULTILINE | re.DOTALL)
INSTALL_COMMAND = re.compile(r"^\s*[!%].*\b(pip3?|conda|mamba|apt|apt-get)\b.*\binstall\b", re.MULTILINE)
SUBMISSION_ASSIGNMENT = re.compile(r"^[\w ,]*\bsubmission\s*=", re.MULTILINE)


@dataclass(frozen=True)
class Section:
    """A numbered section of the exported notebook. Each source notebook becomes one.

    Attributes
    ----------
    title : str
        The heading.
    cells : list of NotebookNode
        The cells under the heading.
    conclusion_cells : list of NotebookNode
        The cells tagged ``conclusion``, which move to the end of the export.
    code_cells : list of Cell
        The code of both lists as it was read, for static analysis.
    """

    title: str
    cells: list[NotebookNode]
    conclusion_cells: list[NotebookNode] = field(default_factory=list)
    code_cells: list[Cell] = field(default_factory=list)


def read_sections(notebook_paths: Sequence[Path]) -> list[Section]:
    """Read one section from each notebook that has cells to export.

    Raises
    ------
    InputError
        If an exported cell installs a package or is invalid Python, or if none assigns ``submission``.
    """
    sections = [section for section in map(_read_section, notebook_paths) if section]
    code_cells = [cell for section in sections for cell in section.code_cells]
    if not any(SUBMISSION_ASSIGNMENT.search(cell.source) for cell in code_cells):
        raise InputError("notebooks: no exported cell assigns the `submission` frame. Add 05_lgbm_cv to the list.")
    return sections


def make_collapsed_cell(source: str, hide_output: bool = True) -> NotebookNode:
    """Make a code cell whose source is hidden, on Kaggle (the ``_kg_`` keys) and in JupyterLab."""
    metadata = {
        "_kg_hide-input": True,
        "_kg_hide-output": hide_output,
        "jupyter": {"source_hidden": True, "outputs_hidden": hide_output},
    }
    return new_code_cell(source, metadata=metadata)


def _read_section(path: Path) -> Section | None:
    has_parameters_cell(path)  # raises if the notebook opens a run but cannot receive params
    all_cells = read_notebook(path).cells
    code_cells = [cell for cell in read_code_cells(path) if not cell.tags & UNEXPORTED_TAGS]
    _reject_install_commands(code_cells)

    statements = [statement for cell in code_cells for statement in ast.parse(cell.python).body]
    has_only_imports = all(isinstance(statement, ast.Import | ast.ImportFrom) for statement in statements)
    if has_only_imports and any("explore" in _get_tags(cell) for cell in all_cells):
        return None  # its Markdown would describe code that is omitted

    exported_cells = [cell for cell in all_cells if cell.cell_type != "raw" and not _get_tags(cell) & UNEXPORTED_TAGS]
    conclusion_cells = [cell for cell in exported_cells if "conclusion" in _get_tags(cell)]
    body_cells = [cell for cell in exported_cells if cell.source.strip() and "conclusion" not in _get_tags(cell)]
    title = _pop_title(body_cells, default=path.stem.replace("_", " "))
    body_cells = _drop_empty_headings(_copy_cells(body_cells))
    if not body_cells:
        return None
    return Section(title, body_cells, _copy_cells(conclusion_cells), code_cells)


def _get_tags(cell: NotebookNode) -> set[str]:
    return set(cell.metadata.get("tags", []))


def _reject_install_commands(code_cells: Sequence[Cell]) -> None:
    for cell in code_cells:
        if INSTALL_COMMAND.search(cell.source):
            raise InputError(
                f"{cell.location} installs a package, but Kaggle runs the export without internet access. "
                "Remove the command, or tag the cell `explore`."
            )


def _pop_title(cells: list[NotebookNode], default: str) -> str:
    """Remove the top-level heading from the first cell and return its text, or `default` if there is none."""
    if not cells or cells[0].cell_type != "markdown" or not cells[0].source.startswith("# "):
        return default
    heading, _, remainder = cells[0].source.partition("\n")
    cells[0].source = remainder
    return heading.removeprefix("# ").strip()


def _copy_cells(cells: Sequence[NotebookNode]) -> list[NotebookNode]:
    """Copy cells without outputs or metadata. Cells of imports are collapsed, and headings move down one level."""
    copies = []
    for cell in cells:
        if cell.cell_type == "code":
            has_only_imports = all(re.match(r"(import|from) |$", line) for line in _list_logical_lines(cell.source))
            copies.append(make_collapsed_cell(cell.source) if has_only_imports else new_code_cell(cell.source))
            continue
        markdown = READS_PARAGRAPH.sub("", cell.source).strip()
        if markdown:
            copy = new_markdown_cell(HEADING_OR_FENCED_CODE.sub(_demote_heading, markdown))
            if "attachments" in cell:
                copy.attachments = cell.attachments
            copies.append(copy)
    return copies


def _list_logical_lines(source: str) -> list[str]:
    """Split `source` into lines, with each parenthesized list of imported names on one line."""
    return re.sub(r"\bimport \([^)]*\)", "import ...", source).splitlines()


def _demote_heading(match: re.Match[str]) -> str:
    return f"#{match[0]}" if match["heading"] else match[0]


def _drop_empty_headings(cells: list[NotebookNode]) -> list[NotebookNode]:
    """Drop each cell that is only a heading, if all the cells under that heading were omitted."""
    kept_cells: list[NotebookNode] = []
    for cell in reversed(cells):  # backwards, since dropping a subheading can leave its parent empty
        level = _get_heading_level(cell)
        is_only_heading = level > 0 and "\n" not in cell.source
        has_no_content = not kept_cells or 0 < _get_heading_level(kept_cells[0]) <= level
        if not (is_only_heading and has_no_content):
            kept_cells.insert(0, cell)
    return kept_cells


def _get_heading_level(cell: NotebookNode) -> int:
    """Return the level of the heading that the cell starts with, or 0 if there is none."""
    match = re.match("(#+) ", cell.source) if cell.cell_type == "markdown" else None
    return len(match[1]) if match else 0
