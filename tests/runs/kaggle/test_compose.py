"""The cells and the prose of an exported notebook. No kernel is started."""

import json
import re
import shutil

import nbformat
import pytest
from nbformat.v4 import new_markdown_cell, new_notebook

import kit
from kit.errors import InputError
from kit.forecasting.notices import NOTICES
from tests.runs.kaggle.exports import (
    RELEASED_FIXTURES,
    add_to_book_notebook,
    export_baseline,
    get_markdown,
    list_shipped_recipes,
    make_code_cell,
    read_exported_notebook,
)

LOCAL_DATA_DIRECTORY = "/home/alice/private-data"
LOCAL_SCHEDULER = "tcp://scheduler.invalid:1"


@pytest.fixture(scope="module")
def notebook(tmp_path_factory):
    changes = [f"data_dir={LOCAL_DATA_DIRECTORY}", f"scheduler={LOCAL_SCHEDULER}", "folds.kind=rows", "seed=7"]
    return read_exported_notebook(kit.export("baseline", tmp_path_factory.mktemp("export"), changes=changes))


def test_notebook_opens_with_title_method_notices_and_result(notebook):
    introduction = notebook.cells[0].source

    assert introduction.startswith("# Realized volatility baseline")
    assert "**The method**" in introduction
    assert "Train LightGBM." in introduction
    assert NOTICES["optimistic"] in introduction
    assert notebook.cells[1].source == "**The result**"


def test_notebook_ends_with_conclusion(notebook):
    section_headings = re.findall("^## .*", get_markdown(notebook), re.MULTILINE)

    assert section_headings[-1].endswith("Conclusion")
    assert notebook.cells[-1].cell_type == "markdown"


def test_notebook_has_one_title_and_links_each_section(notebook):
    markdown = get_markdown(notebook)
    anchors = re.findall(r'<a id="(.*?)">', markdown)

    assert len(re.findall("^# ", markdown, re.MULTILINE)) == 1
    assert anchors != []
    assert re.findall(r"\(#(part-\d+)\)", markdown) == anchors


def test_notebook_prose_does_not_refer_to_workspace(notebook):
    pattern = r"docs/|\.ipynb|\.yml|kit (?:run|predict)|\*\*save\*\*|report|\*Reads\*"

    assert re.findall(pattern, get_markdown(notebook)) == []


def test_notebook_has_params_in_its_only_tagged_cell(notebook):
    (parameters_cell,) = [cell for cell in notebook.cells if cell.metadata.get("tags")]
    namespace = {}

    exec(parameters_cell.source, namespace)

    assert parameters_cell.metadata.tags == ["parameters"]
    assert namespace["data_dir"] is None
    assert namespace["params"]["seed"] == 7


@pytest.mark.parametrize("local_setting", [LOCAL_DATA_DIRECTORY, LOCAL_SCHEDULER])
def test_notebook_omits_local_setting(notebook, local_setting):
    assert local_setting not in json.dumps(notebook)


def test_notebook_shows_analysis_and_collapses_setup(notebook):
    visible_source = "\n".join(cell.source for cell in notebook.cells if not cell.metadata.get("_kg_hide-input"))

    assert "plots.plot_importance(" in visible_source
    assert "fill_between(book.index" in visible_source
    assert "plots.plot_by_decile(" in visible_source
    assert re.findall(r"%%writefile|open_run|run\.save|\bdel |from kit\.display", visible_source) == []


@pytest.mark.parametrize("recipe", list_shipped_recipes())
def test_introduction_has_look_ahead_notice_only_if_recipe_looks_ahead(recipe, tmp_path):
    introduction = read_exported_notebook(kit.export(recipe, tmp_path)).cells[0].source

    assert (NOTICES["looks_ahead"] in introduction) == kit.recipe(recipe).looks_ahead


def test_introduction_escapes_markdown_in_title(workspace):
    heading = export_baseline(title="<b>Bold</b> *claims* _a_ [x](y)").cells[0].source.splitlines()[0]

    assert set("<>*_[]") & set(heading) == set()


@pytest.mark.parametrize(
    ("run", "expected"),
    [
        ("0.1/every-family", "2 folds of whole time_ids: RMSPE 0.2350 against 0.2895 for the naive forecast."),
        ("0.2/ticks", "walking forward in time: QLIKE 0.1379 against 0.1552 for the best benchmark"),
    ],
)
def test_inference_introduction_gives_scores_of_released_run(run, expected, tmp_path):
    export = kit.export(None, tmp_path, from_run=RELEASED_FIXTURES / run)

    assert expected in read_exported_notebook(export).cells[0].source


@pytest.mark.parametrize(("difference", "expected"), [(0.01, "does not beat"), (-0.01, "not significantly better")])
def test_inference_introduction_warns_unless_model_beats_benchmark(difference, expected, tmp_path):
    run = shutil.copytree(RELEASED_FIXTURES / "0.2" / "ticks", tmp_path / "run")
    metrics = json.loads((run / "metrics.json").read_bytes())
    metrics["lead"].update(difference=difference, low=-0.02, high=0.02)
    (run / "metrics.json").write_text(json.dumps(metrics))

    export = kit.export(None, tmp_path / "out", from_run=run)

    assert expected in read_exported_notebook(export).cells[0].source


def test_export_omits_notebook_that_only_explores(workspace):
    cells = [
        new_markdown_cell("# A digression\n\nWhy?"),
        make_code_cell("import skops"),
        make_code_cell("1", "explore"),
    ]
    nbformat.write(new_notebook(cells=cells), workspace / "notebooks" / "extra.ipynb")

    notebook = export_baseline(changes=["notebooks=[02_book_features,03_trade_features,05_lgbm_cv,extra]"])

    assert "digression" not in get_markdown(notebook)


def test_export_drops_empty_headings_and_demotes_others(workspace):
    heading_with_code = new_markdown_cell("## Kept\n```\n# a comment\n```")
    add_to_book_notebook(workspace, new_markdown_cell("## Emptied"), make_code_cell("1", "explore"), heading_with_code)

    markdown = get_markdown(export_baseline())

    assert "Emptied" not in markdown
    assert "### Kept\n```\n# a comment" in markdown


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        (make_code_cell("%pip install skops"), r"02_book_features.ipynb, cell \d+ installs a package"),
        (make_code_cell("def broken(:"), "not valid Python"),
        (new_markdown_cell("x" * 900_000), "under 900 KB"),
        (new_markdown_cell("é" * 100_000), "under 900 KB"),  # only when escaped, as Kaggle's client sends it
        (make_code_cell("run.use(book_features=[top_imbalance])", "explore"), "Remove the tag"),
    ],
)
def test_export_rejects_cell_that_would_fail_or_differ_on_kaggle(workspace, cell, message):
    add_to_book_notebook(workspace, cell)

    with pytest.raises(InputError, match=message):
        export_baseline()

    assert not (workspace / "out").exists()
