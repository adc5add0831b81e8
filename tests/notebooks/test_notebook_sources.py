"""The stored notebooks: they are clean, use only documented names, and match the gallery."""

import ast
import re

import nbformat
import pytest

from kit.runs.workspace import PACKAGE_DIRECTORY

REPOSITORY_ROOT = PACKAGE_DIRECTORY.parent
NOTEBOOK_PATHS = sorted(
    path for path in REPOSITORY_ROOT.glob("notebooks/**/*.ipynb") if ".ipynb_checkpoints" not in path.parts
)
GALLERY_NOTEBOOK_PATHS = sorted(REPOSITORY_ROOT.glob("notebooks/0[1-5]*.ipynb"))
KIT_MODULES = {
    ".".join(path.relative_to(REPOSITORY_ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in PACKAGE_DIRECTORY.rglob("*.py")
}
# The notebooks' variables whose attributes must be documented, as must those of every kit module.
CHECKED_OBJECTS = {"run", "run.folds", "data", "cv", "cv.scores"}

for_each_notebook = pytest.mark.parametrize("path", NOTEBOOK_PATHS, ids=lambda path: path.stem)


def read_code_cells(path):
    return [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]


def read_documentation():
    pages = [REPOSITORY_ROOT / "README.md", *REPOSITORY_ROOT.glob("docs/*.md")]
    return "\n".join(page.read_text(encoding="utf-8") for page in pages)


def find_imports(tree):
    """Map each imported variable to the full name of what it holds."""
    imports = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            imports |= {alias.asname or alias.name: f"{node.module}.{alias.name}" for alias in node.names}
        elif isinstance(node, ast.Import):
            imports |= {alias.asname or alias.name: alias.name for alias in node.names}
    return imports


def find_used_names(source):
    """Return the full names that `source` imports from kit, or reads from a kit module or one of `CHECKED_OBJECTS`."""
    tree = ast.parse(source)
    imports = find_imports(tree)
    names = {name for name in imports.values() if name.startswith("kit.")}
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            variable, *attributes = ast.unparse(node.value).split(".")
            owner = ".".join([imports.get(variable, variable), *attributes])
            if owner == "run.data":
                owner = "data"  # as the documentation calls it
            if owner in KIT_MODULES or owner in CHECKED_OBJECTS:
                names.add(f"{owner}.{node.attr}")
    return names - KIT_MODULES


def find_undocumented_names(source):
    documentation = read_documentation()
    return sorted(name for name in find_used_names(source) if not re.search(rf"\b{re.escape(name)}\b", documentation))


def remove_whitespace(text):
    return "".join(text.split())


@for_each_notebook
def test_notebook_uses_only_documented_names(path):
    source = "\n".join(cell.source for cell in read_code_cells(path))

    assert find_undocumented_names(source) == []


@pytest.mark.parametrize(
    ("source", "expected_names"),
    [
        ("from kit.display import show_table, internal", ["kit.display.internal"]),
        ("from kit.display import internal as show_table", ["kit.display.internal"]),
        ("from kit.display import show", ["kit.display.show"]),  # a prefix of documented names
        ("from kit.display import *", ["kit.display.*"]),
        ("from kit import plots\nplots.create_axes(plots.internal)", ["kit.plots.internal"]),
        ("import kit.plots as charts\ncharts.internal()", ["kit.plots.internal"]),
        ("import kit\nkit.models.internal(kit.recipe, kit.internal)", ["kit.internal", "kit.models.internal"]),
        ("run.internal, run.data.internal, run.data.target.index", ["data.internal", "run.internal"]),
        ("f'{cv.internal} {cv.scores.internal} {cv.oof.fold}'", ["cv.internal", "cv.scores.internal"]),
        ("import numpy as np\nnp.internal", []),
    ],
)
def test_find_undocumented_names_detects_each_kind_of_use(source, expected_names):
    assert find_undocumented_names(source) == expected_names


@for_each_notebook
def test_notebook_stores_no_outputs(path):
    executed_cell_ids = [cell.id for cell in read_code_cells(path) if cell.outputs or cell.execution_count]

    assert executed_cell_ids == []


@for_each_notebook
def test_notebook_has_one_parameters_cell(path):
    parameters_cells = [cell for cell in read_code_cells(path) if "parameters" in cell.metadata.get("tags", [])]

    assert len(parameters_cells) == 1


@pytest.mark.parametrize("path", GALLERY_NOTEBOOK_PATHS, ids=lambda path: path.stem)
def test_gallery_shows_current_notebook(path):
    page = remove_whitespace((REPOSITORY_ROOT / "docs" / "gallery" / f"{path.stem}.md").read_text(encoding="utf-8"))
    cells = nbformat.read(path, 4).cells
    rendered_cells = [cell for cell in cells if {"parameters", "setup"}.isdisjoint(cell.metadata.get("tags", []))]

    missing_cell_ids = [cell.id for cell in rendered_cells if remove_whitespace(cell.source) not in page]

    assert missing_cell_ids == [], "Run `make gallery`."
