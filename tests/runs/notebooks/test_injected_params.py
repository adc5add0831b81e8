"""How `kit.open_run` combines a notebook's parameters cell with the values that papermill injects."""

from types import SimpleNamespace

import nbformat
import pytest
from papermill.iorw import load_notebook_node
from papermill.parameterize import parameterize_notebook

import kit
from tests.workspaces import edit_notebook, write_notebook

PARAMETERS = "params = 'demo'\ndata_dir = 'data'\nout_dir = None\nchanges = {}"


@pytest.fixture
def load_params_after(current_workspace, monkeypatch):
    """A function that executes cells as IPython would, opens the run, and returns its params."""

    def load(*sources):
        variables = {"In": ["", *sources]}
        for source in sources:
            exec(source, variables)
        monkeypatch.setattr("IPython.get_ipython", lambda: SimpleNamespace(user_ns=variables))
        arguments = [variables[name] for name in ("params", "data_dir", "out_dir", "changes")]
        return kit.open_run(*arguments).params

    return load


def inject_with_papermill(path, parameters, tags):
    """Return the sources of a notebook whose only cell is `PARAMETERS`, after papermill has injected `parameters`."""
    write_notebook(path)
    edit_notebook(path, lambda cells: cells.append(nbformat.v4.new_code_cell(PARAMETERS, metadata={"tags": tags})))
    notebook = load_notebook_node(str(path))
    notebook = parameterize_notebook(notebook, parameters, kernel_name="python3", language="python")
    return [cell.source for cell in notebook.cells]


@pytest.mark.parametrize(
    ("sources", "expected_changes"),
    [
        ([PARAMETERS.replace("demo", "mine")], {"seed": 1}),
        ([PARAMETERS.replace("{}", "{'Seed': 1}")], {"seed": 1}),
        ([f"{PARAMETERS}\nfeatures = 'competition'"], {"features": "competition"}),
        ([PARAMETERS, "# Parameters\nfeatures = 'forecast'"], {}),
    ],
    ids=["params file", "changes", "variable", "injected"],
)
def test_one_setting_changes_only_its_key(current_workspace, load_params_after, sources, expected_changes):
    (current_workspace / "params" / "mine.yml").write_text("seed: 1")
    defaults = load_params_after(PARAMETERS).get_result_settings()

    settings = load_params_after(*sources).get_result_settings()

    assert settings == defaults | expected_changes


def test_variables_of_other_cells_are_ignored(load_params_after):
    params = load_params_after("seed = 3", PARAMETERS, "name, data = 'x', 1", "# Parameters\nseed = 4")

    assert params == load_params_after(PARAMETERS)


def test_injected_params_file_replaces_default_file(load_params_after):
    params = load_params_after(PARAMETERS, "# Parameters\nname = 'mine'\nfeatures = 'baseline'\nsteps = []")

    assert params.name == "mine"
    assert params.steps == []
    assert params.model.use == ["lightgbm"]


@pytest.mark.parametrize(
    ("parameters", "tags", "message"),
    [({"sead": 1}, ["parameters"], "Did you mean 'seed'"), ({"seed": 1}, [], "no cell is tagged `parameters`")],
)
def test_injected_value_that_would_be_ignored_is_rejected(load_params_after, tmp_path, parameters, tags, message):
    sources = inject_with_papermill(tmp_path / "mine.ipynb", parameters, tags)

    with pytest.raises(kit.InputError, match=message):
        load_params_after(*sources)
