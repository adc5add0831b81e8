"""The PyTorch models in recipes, runs and the notebook."""

import base64
import io
import json
import re
import subprocess
import sys

import matplotlib.image
import numpy as np
import pandas as pd
import papermill
import pytest

import kit
from kit.models import CNN, Blend, Graph, TabNet
from kit.runs.workspace import DEFAULT_WORKSPACE

pytestmark = pytest.mark.usefixtures("all_cores")

requires_torch = pytest.mark.networks
shares_cross_validation = pytest.mark.xdist_group("network_cross_validation")

NETWORK_NAMES = ["graph", "cnn", "tabnet"]
SMALL_NETWORKS = Blend([network_class(width=16, epochs=2) for network_class in (Graph, CNN, TabNet)])
RECIPE = kit.recipe("forecast").replace(model=SMALL_NETWORKS)
FOLD_COUNT = 2


@pytest.fixture(scope="module")
def cv(market):
    return kit.cross_validate(RECIPE, market, FOLD_COUNT)


def test_run_without_torch_fails_before_any_notebook(market, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)

    with pytest.raises(kit.InputError, match="-m pip install torch"):
        kit.run("networks", market, tmp_path / "run")

    assert not list(tmp_path.rglob("*.ipynb"))


def test_export_works_without_torch(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)

    assert "Warning" not in str(kit.export("networks", tmp_path / "out"))


@requires_torch
def test_torch_is_not_imported_until_network_is_fitted(market):
    script = "import sys, kit; kit.recipe('networks'); kit.recipe().fit(sys.argv[1]); print('torch' in sys.modules)"

    assert subprocess.check_output([sys.executable, "-c", script, market], text=True) == "False\n"


@requires_torch
@shares_cross_validation
def test_cross_validation_importance_averages_tabnet_masks(cv):
    fold_importances = pd.DataFrame([fold.pipeline.model.members_["tabnet"].importance_ for fold in cv.folds])

    importance = cv.importance()

    assert list(importance.columns) == ["mask"]
    assert sorted(importance.index) == sorted(cv.columns)
    assert importance["mask"].to_dict() == pytest.approx(fold_importances.mean().to_dict())
    assert importance["mask"].sum() == pytest.approx(1, abs=0.01)  # a row whose decisions are all 0 has no mask
    assert importance["mask"].is_monotonic_decreasing
    assert importance["mask"].max() > 1.01 * importance["mask"].min()


@requires_torch
@shares_cross_validation
def test_cross_validation_attention_is_distribution_over_stocks(cv):
    stock_ids = sorted(cv.oof.index.unique("stock_id"))

    attention = cv.attention()

    assert attention.shape == (8, 8)
    assert attention.index.tolist() == stock_ids
    assert attention.columns.tolist() == stock_ids
    assert attention.min(axis=None) > 0
    np.testing.assert_allclose(attention.sum(axis=1), 1)
    assert not np.allclose(attention, 1 / len(stock_ids), rtol=0.01)


@requires_torch
@shares_cross_validation
def test_seed_changes_forecasts_and_not_torch_global_state(cv, market):
    import torch

    rng_state = torch.get_rng_state()
    thread_count = torch.get_num_threads()

    reseeded_oof = kit.cross_validate(RECIPE.replace(seed=1), market, FOLD_COUNT).oof

    assert [name for name in NETWORK_NAMES if reseeded_oof[name].equals(cv.oof[name])] == []
    assert torch.equal(torch.get_rng_state(), rng_state)
    assert torch.get_num_threads() == thread_count


@requires_torch
@shares_cross_validation
def test_cluster_reproduces_local_forecasts(cv, market):
    from distributed import LocalCluster

    with (
        LocalCluster(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster,
        kit.on_cluster(cluster.scheduler_address),
    ):
        cluster_oof = kit.cross_validate(RECIPE, market, FOLD_COUNT).oof

    pd.testing.assert_frame_equal(cluster_oof, cv.oof, check_exact=True)


@requires_torch
def test_saved_networks_need_no_pickle_and_reproduce_batch_forecasts(imported_feed, feed, tmp_path):
    forecast_time = pd.Timestamp("2024-01-11 12:00")
    forecaster = RECIPE.fit(imported_feed)
    expected = forecaster.predict(imported_feed)

    directory = forecaster.save(tmp_path / "saved")
    loaded = kit.load(directory)

    assert not json.loads((directory / "about.json").read_text())["pickles"]
    pd.testing.assert_frame_equal(loaded.predict(imported_feed), expected, check_exact=True)
    live_forecast = loaded.forecast(*feed, at=forecast_time).forecast
    np.testing.assert_allclose(live_forecast, expected.forecast[expected.start == forecast_time], rtol=1e-5)


def count_colored_pixels(encoded_png):
    """Count the pixels that are not a shade of gray, as text and empty axes are."""
    pixels = matplotlib.image.imread(io.BytesIO(base64.b64decode(encoded_png)))
    return (np.ptp(pixels[..., :3], axis=-1) > 0.2).sum()


@requires_torch
def test_notebook_compares_each_network_with_lightgbm(market, tmp_path):
    parameters = {"data_dir": str(market), "out_dir": str(tmp_path / "run"), "changes": {"folds.count": FOLD_COUNT}}

    notebook = papermill.execute_notebook(
        DEFAULT_WORKSPACE / "notebooks/09_networks.ipynb", tmp_path / "out.ipynb", parameters
    )

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    displays = [output["data"] for output in outputs if "data" in output]
    figures = [display["image/png"] for display in displays if "image/png" in display]
    text = " ".join(display.get("text/markdown", "") + display.get("text/html", "") for display in displays)
    differences = dict(re.findall(r"Against LightGBM, (\w+) is ([+-]\d\.\d+)", text))
    assert [output for output in outputs if output.get("name") == "stderr"] == []
    assert len(figures) == 4
    assert min(map(count_colored_pixels, figures)) > 100
    for name in NETWORK_NAMES:
        assert 0 < abs(float(differences[name])) < 0.05
