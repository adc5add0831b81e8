"""Notebook 08, which goes from ticks to a live forecast."""

from functools import partial

import matplotlib.pyplot as plt
import nbformat
import pytest

import kit
from kit.runs.workspace import DEFAULT_WORKSPACE
from tests.small_recipes import SMALL_MODEL_CHANGES

pytestmark = pytest.mark.xdist_group("own_ticks_notebook")


def execute_notebook(parameters):
    """Execute the code cells in this process, which saves starting a kernel, and return their variables."""
    variables = {}
    for cell in nbformat.read(DEFAULT_WORKSPACE / "notebooks" / "08_own_ticks.ipynb", 4).cells:
        if cell.cell_type == "code":
            exec(cell.source, variables)
        if "parameters" in cell.metadata.get("tags", []):
            variables.update(parameters)
    return variables


@pytest.fixture(scope="module", params=["simulated_ticks", "quotes_file"])
def notebook_variables(request, feed, tmp_path_factory):
    parameters = {}
    if request.param == "quotes_file":
        quotes, _ = feed
        parameters["quotes_file"] = tmp_path_factory.mktemp("ticks") / "quotes.csv"
        quotes.to_csv(parameters["quotes_file"], index=False)
    with pytest.MonkeyPatch.context() as monkeypatch:  # fewer ticks and folds, and smaller models, for speed
        monkeypatch.setattr(kit, "simulate_ticks", lambda: feed)
        monkeypatch.setattr(kit, "recipe", partial(kit.recipe, changes=SMALL_MODEL_CHANGES))
        monkeypatch.setattr(kit, "cross_validate", partial(kit.cross_validate, folds=2))
        variables = execute_notebook(parameters)
    yield variables
    variables["data_directory"].cleanup()
    plt.close("all")


def test_live_forecast_equals_batch_forecast(notebook_variables):
    assert notebook_variables["max_relative_difference"] < 5e-9


def test_outage_flags_symbol_as_stale(notebook_variables):
    flags = notebook_variables["outage_forecasts"].flag

    assert flags[notebook_variables["symbol"]] == "stale"
