"""The source files that an export embeds, and the export's size."""

import ast
import re
import shutil

import pytest

import kit
from kit._runtime.components import get_component_summary
from kit.features.sets import FEATURE_SETS
from kit.runs.kaggle.library import UNREACHED_MODULES, collect_library, minify_source
from kit.runs.workspace import PACKAGE_DIRECTORY
from tests.runs.kaggle.exports import (
    RELEASED_FIXTURES,
    add_to_book_notebook,
    export_baseline,
    get_embedded_files,
    list_shipped_recipes,
    make_code_cell,
    read_exported_notebook,
)

MAX_SHIPPED_EXPORT_BYTES = 700_000  # leaves 200 KB of Kaggle's limit for the user's cells and modules


@pytest.mark.parametrize("recipe", list_shipped_recipes())
def test_training_export_is_under_size_limit(recipe, tmp_path):
    export = kit.export(recipe, tmp_path)

    assert export.size_bytes == (tmp_path / "kernel.ipynb").stat().st_size
    assert export.size_bytes < MAX_SHIPPED_EXPORT_BYTES


def test_inference_export_is_under_size_limit(tmp_path):
    # The library depends only on whether the run has pickles, which add modules.
    run = shutil.copytree(RELEASED_FIXTURES / "0.2" / "ticks", tmp_path / "run")
    without_pickles = kit.export(None, tmp_path / "without", from_run=run)
    shutil.copytree(RELEASED_FIXTURES / "0.2" / "user-components", run / "models", dirs_exist_ok=True)
    with_pickles = kit.export(None, tmp_path / "with", from_run=run)

    assert without_pickles.size_bytes < with_pickles.size_bytes < MAX_SHIPPED_EXPORT_BYTES


def test_export_embeds_kit_modules_that_it_imports(workspace):
    files = get_embedded_files(export_baseline())

    assert {"kit/evaluation/cross_validation.py", "kit/models/lightgbm_names.json"} <= files.keys()
    assert [path for path in files if re.search("runner|ticks/|dividends/|cli|exporter", path)] == []
    for path, text in files.items():
        source = (PACKAGE_DIRECTORY.parent / path).read_text(encoding="utf-8")
        assert text == (minify_source(source) if path.endswith(".py") else source)


def test_export_embeds_source_that_python_3_13_parses(tmp_path):
    files = get_embedded_files(read_exported_notebook(kit.export("competition", tmp_path)))

    for path, text in files.items():
        if path.endswith(".py"):
            ast.parse(text, path, feature_version=(3, 13))


def test_export_keeps_summaries_of_built_in_components(tmp_path):
    features = [feature for feature_set in FEATURE_SETS.values() for feature in feature_set]
    components = [*features, *kit.recipe("competition").steps]

    source = "".join(get_embedded_files(read_exported_notebook(kit.export("competition", tmp_path))).values())

    assert [summary for summary in map(get_component_summary, components) if summary not in source] == []


def test_export_embeds_only_imported_user_modules_unchanged(workspace):
    imported_files = {"ideas/__init__.py": "", "ideas/a.py": "from . import b  # a comment\n", "ideas/b.py": ""}
    (workspace / "notebooks" / "ideas").mkdir()
    for name, text in (imported_files | {"unused.py": "import skops"}).items():
        (workspace / "notebooks" / name).write_text(text)
    add_to_book_notebook(workspace, make_code_cell("from ideas import a"))

    files = get_embedded_files(export_baseline())

    user_files = {path: text.strip() for path, text in files.items() if not path.startswith("kit/")}
    assert user_files == {path: text.strip() for path, text in imported_files.items()}


@pytest.mark.parametrize("source", ["import skops.io", "%%time\nfrom skops import io", "import mine"])
def test_export_warns_of_library_that_kaggle_may_lack(workspace, source):
    (workspace / "notebooks" / "mine.py").write_text("import json, duckdb, skops")
    add_to_book_notebook(workspace, make_code_cell(source), make_code_cell("import omitted", "explore"))

    export = kit.export("baseline", "out")

    assert export.warnings == ["Warning: it imports skops, which Kaggle's image is not known to have."]


@pytest.mark.parametrize(
    "code",
    [
        "import kit\nkit.InputError",
        "import kit as k\nk.InputError",
        "from kit import InputError",
        "def check():\n    import kit.errors",
        "import mine",
    ],
)
def test_collect_library_follows_each_form_of_import(code, tmp_path):
    (tmp_path / "mine.py").write_text("import kit\nkit.InputError")

    files = collect_library(code, module_directories=[tmp_path]).files

    assert files.keys() - {"mine.py"} == {"kit/__init__.py", "kit/errors.py"}


@pytest.mark.parametrize("module_name", UNREACHED_MODULES)
def test_collect_library_omits_unreached_module_unless_imported_directly(module_name):
    path = module_name.replace(".", "/") + ".py"

    assert path not in collect_library("from kit import Forecaster, open_run").files
    assert path in collect_library(f"import {module_name}").files


def test_collect_library_includes_data_files_in_subdirectories():
    assert "kit/data/ticks/layouts/binance.toml" in collect_library("from kit import import_ticks").files


def test_minify_source_keeps_summaries_fields_and_strings():
    source = '''
class Point:
    """A point.

    Details.
    """

    x: float = 0  # a comment

    def describe(self, prefix: str = "# ") -> str:
        """A method's docstring."""
        return prefix + """a
    b""" + f"""{self.x}
    c"""
'''
    namespace = {}

    minified = minify_source(source)
    exec(minified, namespace)

    point = namespace["Point"]()
    assert point.__doc__ == "A point."
    assert point.describe() == "# a\n    b0\n    c"
    assert "x: float" in minified
    assert not re.search("comment|str|method", minified)
