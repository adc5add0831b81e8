"""Training on a real Dask cluster of two worker processes on loopback."""

import os
import signal
import socket
from contextlib import suppress

import pandas as pd
import pytest
from distributed import LocalCluster

import kit
from kit._runtime import parallel
from kit._runtime.progress import Progress

pytestmark = pytest.mark.xdist_group("cluster")


@pytest.fixture(scope="module")
def scheduler_address():
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        yield cluster.scheduler_address


def test_map_parallel_runs_in_cluster_workers(scheduler_address):
    with kit.on_cluster(scheduler_address):
        process_ids = list(parallel.map_parallel(lambda _: os.getpid(), range(4), Progress()))

    assert os.getpid() not in process_ids


@pytest.mark.usefixtures("all_cores")
@pytest.mark.parametrize(
    "models", ["[lightgbm,mlp]", pytest.param("[graph,cnn,tabnet]", marks=pytest.mark.networks)], ids=["mlp", "torch"]
)
def test_on_cluster_trains_networks_bit_identically(scheduler_address, timed_market, models):
    data = kit.DataFolder(timed_market)

    def compute_forecasts():
        recipe = kit.recipe("forecast", [f"model.use={models}", "loss=qlike", "model.rounds=15"])
        cv = kit.cross_validate(recipe, data, 2)
        return cv.oof, cv.forecaster.predict(data)

    expected_oof, expected_test_forecasts = compute_forecasts()

    with kit.on_cluster(scheduler_address):
        oof, test_forecasts = compute_forecasts()

    pd.testing.assert_frame_equal(oof, expected_oof, check_exact=True)
    pd.testing.assert_frame_equal(test_forecasts, expected_test_forecasts, check_exact=True)


def test_on_cluster_gives_same_results_after_worker_is_killed(scheduler_address, market, tmp_path):
    client_process_id = os.getpid()
    kill_marker = tmp_path / "kill-one-worker"
    kill_marker.touch()

    @kit.book_feature
    def size_ratio(book):
        # The row count excludes the small inputs on which a feature is traced and checked.
        if len(book) > 5000 and os.getpid() != client_process_id:
            with suppress(FileNotFoundError):  # only the worker that removes the marker is killed
                kill_marker.unlink()
                os.kill(os.getpid(), signal.SIGKILL)
        return book.bid_size1 / book.ask_size1

    base_recipe = kit.recipe("clusters", {"model.rounds": 10, "model.lightgbm.min_data_in_leaf": 20})
    recipe = base_recipe.replace(features=[*base_recipe.features, size_ratio])

    with kit.on_cluster(scheduler_address):
        oof = kit.cross_validate(recipe, market, 2).oof

    assert not kill_marker.exists()
    pd.testing.assert_frame_equal(oof, kit.cross_validate(recipe, market, 2).oof, check_exact=True)


def test_on_cluster_reports_unreachable_scheduler(monkeypatch):
    monkeypatch.setattr(parallel, "CONNECT_TIMEOUT_SECONDS", 0.2)
    with socket.socket() as reserved_socket:
        reserved_socket.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved_socket.getsockname()[1]}"

        with pytest.raises(kit.InputError, match="No Dask scheduler answers at"), kit.on_cluster(address):
            pass
