"""Quotes without sizes, trades alone and bars each train, forecast and run through the notebooks."""

import matplotlib.pyplot as plt
import nbformat
import numpy as np
import pytest

import kit
from kit.runs.workspace import DEFAULT_WORKSPACE
from tests.data.ticks.helpers import concatenate_as_days, read_targets
from tests.slow_ticks import assert_targets_match

SMALL_RUN_CHANGES = {"folds.count": 2, "model.rounds": 10, "model.mlp.networks": 1}


def aggregate_minute_bars(ticks):
    by_minute = ticks.groupby(ticks.timestamp.dt.floor("min"))
    return by_minute.ask_price1.ohlc().assign(volume=by_minute["size"].sum(), symbol="AAA").reset_index()


def import_four_days(run_import, ticks, kind):
    rows = concatenate_as_days([ticks] * 4)
    tables = {
        "quotes": rows[["timestamp", "symbol", "bid_price1", "ask_price1"]],
        "trades": rows.assign(price=rows.ask_price1),
        "bars": aggregate_minute_bars(rows),
    }
    return run_import(**{kind: tables[kind]}, window=240, horizon=240, stride=120, test_from="2024-01-19 10:00").out


def execute_in_process(notebook_name, parameters):
    """Execute a notebook's code cells without a kernel, with `parameters` overriding those of its parameters cell."""
    namespace = {"__name__": "__main__"}
    with plt.rc_context():
        for cell in nbformat.read(DEFAULT_WORKSPACE / "notebooks" / f"{notebook_name}.ipynb", 4).cells:
            if cell.cell_type == "code":
                exec(cell.source, namespace)
                plt.close("all")
            if "parameters" in cell.metadata.get("tags", []):
                namespace.update(parameters)


def test_bar_is_stored_at_its_close_with_range_and_volume(ticks, run_import):
    bars = aggregate_minute_bars(ticks)

    summary = run_import(bars=bars)

    assert_targets_match(read_targets(summary), bars.timestamp, bars.close)
    assert "bounce" in str(summary)
    data = kit.DataFolder(summary.out)
    assert data.bucket("trade", 0, 0).index.tolist() == list(range(59, 600, 60))
    first_bucket = kit.build_table(data, kit.recipe("forecast").features).iloc[0]
    parkinson_volatility = np.sqrt((np.log(bars.high / bars.low)[:10] ** 2).sum() / (4 * np.log(2)))
    assert first_bucket.trade_bar_range_rv == pytest.approx(parkinson_volatility)
    assert first_bucket.trade_size_sum == pytest.approx(bars.volume[:10].sum())


def test_run_executes_all_notebooks_on_bars(ticks, run_import, tmp_path):
    data_directory = import_four_days(run_import, ticks, "bars")

    run_directory = kit.run("forecast", data_directory, tmp_path / "run", SMALL_RUN_CHANGES)

    assert "Targets are made from the bars" in (run_directory / "report.html").read_text()
    assert "excess_bar_range" in kit.load(run_directory).columns


@pytest.mark.parametrize(("kind", "price_description"), [("quotes", "the mid"), ("trades", "trade")])
def test_training_notebook_runs_on_one_table(kind, price_description, ticks, run_import, tmp_path, monkeypatch):
    data_directory, run_directory = import_four_days(run_import, ticks, kind), tmp_path / "run"
    parameters = {"params": "forecast", "data_dir": data_directory, "out_dir": run_directory}
    monkeypatch.chdir(tmp_path)

    execute_in_process("05_lgbm_cv", parameters | {"changes": SMALL_RUN_CHANGES})

    assert f"Targets are made from {price_description}" in (run_directory / "report.html").read_text()
    assert "excess_bar_range" not in kit.load(run_directory).columns


@pytest.mark.parametrize("kind", ["quotes", "trades", "bars"])
def test_default_recipe_forecasts_every_test_bucket(kind, ticks, run_import):
    data = kit.DataFolder(import_four_days(run_import, ticks, kind))

    forecast = kit.recipe("forecast").fit(data).predict(data).forecast

    assert forecast.index.equals(data.keys("test"))
    assert (forecast > 0).all()
