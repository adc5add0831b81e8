import re

import pytest

import kit
from kit.runs.notebooks.cells import Cell, read_code_cells
from kit.runs.notebooks.name_check import get_missing_kit_attribute, validate_kit_names
from kit.runs.workspace import DEFAULT_WORKSPACE


def build_cells(sources):
    return [Cell(source, set(), f"mine.ipynb, cell {number}") for number, source in enumerate(sources, 1)]


@pytest.mark.parametrize(
    ("sources", "expected"),
    [
        (["from kit.display import say"], "cell 1 uses kit.display.say,"),
        (["from kit.themes import OWN"], "cell 1 uses kit.themes,"),
        (["from kit.themes import *"], "cell 1 uses kit.themes,"),
        (["import kit.steps.declare as declare"], "cell 1 uses kit.steps.declare,"),
        (["from kit import plots", "%%time\nplots.panels(2).legend()"], "cell 2 uses kit.plots.panels,"),
        (["import kit as k", "def f():\n    return k.steps.Nothing"], "cell 2 uses kit.steps.Nothing,"),
    ],
)
def test_validate_kit_names_reports_cell_and_missing_name(sources, expected):
    with pytest.raises(kit.InputError, match=re.escape(f"mine.ipynb, {expected}")):
        validate_kit_names(build_cells(sources))


@pytest.mark.parametrize(
    "source",
    [
        "import kit\nkit.models.LightGBM, kit.steps.Lags().fit, kit.rmspe.difference, kit.__version__",
        "from kit import *\nfrom kit.models import Linear",
        "import nowhere\nnowhere.anything",
        "from kit import steps\ndef extend(steps):\n    steps.append(1)",
        "from kit import models\nmodels = {}\nmodels.items()",
        "from kit import plots\nfrom mine import plots\nplots.panels()",
        "from kit import plots\nplots.MINE = 1\nplots.MINE",
        "try:\n    from kit.display import say\nexcept ImportError:\n    say = print",
        "await something()",
        "!ls kit.themes",
    ],
)
def test_validate_kit_names_accepts_working_code(source):
    validate_kit_names(build_cells([source]))


def test_validate_kit_names_accepts_shipped_notebooks():
    for path in DEFAULT_WORKSPACE.glob("notebooks/**/[0-9]*.ipynb"):
        validate_kit_names(read_code_cells(path))


@pytest.mark.parametrize(
    ("module_name", "source", "expected"),
    [("__main__", "kit.Folds().old", "Folds.old"), ("__main__", "[].old", None), ("library", "kit.Folds().old", None)],
)
def test_get_missing_kit_attribute_detects_only_notebook_access_to_kit_object(module_name, source, expected):
    with pytest.raises(AttributeError) as failure:
        exec(source, {"__name__": module_name, "kit": kit})

    assert get_missing_kit_attribute(failure.value) == expected
