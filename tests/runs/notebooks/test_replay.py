"""How `run.recipe` gets the components that other notebooks register, and when it executes their cells again."""

import os
import traceback
from pathlib import Path

import pandas as pd
import pytest

import kit
from kit.runs.notebooks import replay, replay_cache
from tests.workspaces import add_cell, replace_use_call, write_notebook

pytestmark = pytest.mark.usefixtures("current_workspace")

BOOK_NOTEBOOK = Path("notebooks/02_book_features.ipynb")
FEATURE_CELL = """
@kit.book_feature(stats=["max"])
def mine(book):
    return 0 * book.bid_size1 + {value}
run.use(book_features=[mine])
"""


def register_feature(value, preamble=""):
    """Save notebook 02 with a feature that equals the expression `value`."""
    replace_use_call(BOOK_NOTEBOOK, preamble + FEATURE_CELL.format(value=value))


def compute_user_features(run):
    features = [feature for feature in run.recipe.features if not feature.built_in]
    return kit.build_features(run.data, features, stocks=[0]).max().to_dict()


@pytest.fixture
def run(current_workspace):
    return kit.open_run("baseline", "data")


@pytest.fixture
def executions(monkeypatch):
    """The source of each cell that a replay executes and that defines the feature `mine`."""
    sources = []
    compile_source = replay.compile_source

    def record_and_compile(source):
        if "def mine" in source:
            sources.append(source)
        return compile_source(source)

    monkeypatch.setattr(replay, "compile_source", record_and_compile)
    return sources


def test_recipe_executes_cells_once_until_module_changes(run, executions):
    register_feature("helpers.VALUE", "import helpers")
    Path("helpers.py").write_text("VALUE = 1")

    for _ in range(3):
        compute_user_features(run)
    count_before_edit = len(executions)
    Path("helpers.py").write_text("VALUE = 2")
    for _ in range(3):
        compute_user_features(run)

    assert count_before_edit == 1
    assert len(executions) == 2


def test_recipe_ignores_edits_to_cells_that_are_not_replayed(run, executions):
    register_feature(1)
    compute_user_features(run)

    add_cell(BOOK_NOTEBOOK, "1 + 1", position=1000)
    add_cell(Path("notebooks/05_lgbm_cv.ipynb"), "1 + 1")
    compute_user_features(run)

    assert len(executions) == 1


def test_recipe_is_not_cached_in_workspace_too_large_to_scan(run, executions, monkeypatch):
    register_feature(1)
    monkeypatch.setattr(replay_cache, "MAX_SCANNED_ENTRY_COUNT", 3)

    compute_user_features(run)
    compute_user_features(run)

    assert len(executions) == 2


def test_recipe_follows_edits_to_saved_notebook(run):
    for value in (1, 2, 1):
        register_feature(value)
        assert compute_user_features(run) == {"book_mine_max": value}

    replace_use_call(BOOK_NOTEBOOK, "run.use(book_features=[])")
    assert compute_user_features(run) == {}


@pytest.mark.parametrize(
    ("path", "preamble"),
    [
        ("notebooks/helpers.py", "from helpers import VALUE"),
        ("notebooks/helpers.py", "%run helpers.py"),
        ("notebooks/helpers.py", "exec(open('helpers.py').read())"),
        ("../outside.py", "exec(open('../../outside.py').read())"),
    ],
)
def test_recipe_follows_edits_to_loaded_source(run, path, preamble):
    register_feature("VALUE", preamble)

    for value in (1, 2):
        Path(path).write_text(f"VALUE = {value}")
        assert compute_user_features(run) == {"book_mine_max": value}


@pytest.mark.parametrize(
    ("path", "expression"),
    [
        ("data/values.parquet", "pd.read_parquet('../data/values.parquet')"),
        ("../outside.parquet", "pd.read_parquet('../../outside.parquet')"),
        ("../outside.parquet", "helpers.read_values()"),
    ],
)
def test_recipe_follows_edits_to_loaded_table(run, path, expression):
    Path("helpers.py").write_text("import pandas as pd\nread_values = lambda: pd.read_parquet('../../outside.parquet')")
    register_feature("VALUE", f"import helpers, pandas as pd\nVALUE = {expression}.value[0]")

    for value in (1, 2):
        pd.DataFrame({"value": [value]}).to_parquet(path)
        assert compute_user_features(run) == {"book_mine_max": value}


def test_recipe_follows_new_file(run):
    register_feature("VALUE", "import os\nVALUE = int(os.path.exists('switch'))")
    compute_user_features(run)

    Path("notebooks/switch").touch()

    assert compute_user_features(run) == {"book_mine_max": 1}


def test_recipe_follows_environment_variable(run, monkeypatch):
    register_feature("VALUE", "import os\nVALUE = int(os.environ['MY_VALUE'])")

    for value in (1, 2):
        monkeypatch.setitem(os.environ, "MY_VALUE", str(value))
        assert compute_user_features(run) == {"book_mine_max": value}


def test_recipe_rejects_keyword_used_by_two_notebooks(run):
    add_cell(Path("notebooks/04_clustering.ipynb"), "run.use(book_features=[])")

    with pytest.raises(kit.InputError, match="04_clustering.ipynb passes book_features to run.use, and so does"):
        compute_user_features(run)


def test_recipe_rejects_name_from_tagged_cell(run):
    write_notebook(BOOK_NOTEBOOK, "run.use(book_features=[changes])", with_parameters_cell=True)

    with pytest.raises(kit.InputError, match=r"02_book_features.ipynb, cell 2: name 'changes'.*no tag"):
        compute_user_features(run)


@pytest.mark.parametrize(
    ("source", "name"), [("from kit.display import say", "kit.display.say"), ("run.listed", "VolatilityRun.listed")]
)
def test_recipe_rejects_name_of_release_0_2(run, source, name):
    register_feature(1, source)

    with pytest.raises(kit.InputError, match=rf"02_book_features.ipynb, cell \d+ uses {name}.*Upgrading from 0.2"):
        compute_user_features(run)


def test_feature_notebook_counts_even_if_not_executed():
    register_feature(1)
    changes = {"notebooks": ["05_lgbm_cv"]}

    run = kit.open_run("baseline", "data", changes=changes)
    kit.export("baseline", "out", changes=changes)

    assert compute_user_features(run) == {"book_mine_max": 1}
    assert "def mine(book)" in Path("out/kernel.ipynb").read_text()


def test_traceback_of_replayed_feature_shows_source_line(run):
    register_feature("1 / len([])")

    with pytest.raises(ZeroDivisionError) as failure:
        compute_user_features(run)

    assert "1 / len([])" in "".join(traceback.format_exception(failure.value))
