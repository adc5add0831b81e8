"""Directories that release 0.2 wrote still open and forecast the same. The fixtures must never be rewritten."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import kit
from kit._runtime.components import get_component_name
from kit.storage.migrations import FORMAT_2

FIXTURES = Path(__file__).parents[1] / "released" / "0.2"
BUCKET_DATA = FIXTURES.parent / "0.1" / "data"
DATA_DIRECTORIES = {
    "ticks": FIXTURES / "tick-data",
    "bars": FIXTURES / "bar-data",
    "every-step": BUCKET_DATA,
    "user-components": FIXTURES / "tick-data",
    "object-references": BUCKET_DATA,
    "resaved": BUCKET_DATA,
    "networks": FIXTURES / "tick-data",
}
LIVE_TABLES = {name: ["quotes", "trades"] for name in ("ticks", "user-components", "networks")} | {"bars": ["bars"]}
LIVE_ORIGIN = "2024-01-05 10:00"


def mark_networks(names):
    return [pytest.param(name, marks=[pytest.mark.networks] if name == "networks" else []) for name in names]


def assert_equals_released(actual, name):
    expected = pd.read_parquet(FIXTURES / "expected" / f"{name}.parquet")
    pd.testing.assert_frame_equal(actual, expected, rtol=1e-6, atol=0, check_freq=False)


def test_fixtures_cover_each_model_and_step_of_release():
    forecasters = [kit.load(FIXTURES / name) for name in ("bars", "every-step", "networks")]

    model_names = {name for forecaster in forecasters for name in forecaster.folds[0].model.members_}
    steps = [step for forecaster in forecasters for step in [*forecaster.steps, *forecaster.folds[0].steps]]
    assert len(model_names) == 11
    assert len(set(map(get_component_name, steps))) == 16
    assert [forecaster.loss for forecaster in forecasters] == [kit.qlike, kit.rmspe, kit.qlike]


@pytest.mark.parametrize("name", mark_networks(DATA_DIRECTORIES))
def test_forecaster_predicts_as_released_before_and_after_saving(name, tmp_path):
    forecaster, data = kit.load(FIXTURES / name), kit.DataFolder(DATA_DIRECTORIES[name])
    resaved = kit.load(forecaster.save(tmp_path / "saved"))

    assert_equals_released(forecaster.predict(data, yardsticks=True), name)
    assert_equals_released(resaved.predict(data, yardsticks=True), name)


@pytest.mark.parametrize("name", mark_networks(LIVE_TABLES))
def test_forecaster_forecasts_live_as_released(name):
    tables = {table: pd.read_parquet(FIXTURES / "live" / f"{table}.parquet") for table in LIVE_TABLES[name]}

    assert_equals_released(kit.load(FIXTURES / name).forecast(**tables, at=LIVE_ORIGIN), f"{name}-live")


def test_pickled_subclass_of_built_in_step_has_current_field_names():
    step = kit.load(FIXTURES / "user-components").folds[0].steps[-1]

    assert type(step).__name__ == "DampedGuess"
    assert (step.shrinkage, step.shrinkage_) == (0.6, 0.6)
    assert not hasattr(step, "reach")


def test_migration_names_only_existing_modules_and_objects():
    for old_name, new_name in FORMAT_2.modules.items():
        assert FORMAT_2.import_module(old_name).__name__ == new_name
    for old_path in FORMAT_2.objects:
        assert callable(FORMAT_2.import_object(*old_path.rsplit(".", 1)))


def test_compare_reads_released_run(tmp_path):
    copy = shutil.copytree(FIXTURES / "ticks", tmp_path / "copy")

    scores = kit.compare(FIXTURES / "ticks", copy).scores

    expected = json.loads((FIXTURES / "ticks" / "metrics.json").read_text())["qlike"]
    assert scores.qlike.tolist() == pytest.approx([expected, expected])


def test_data_directory_keeps_its_targets_and_trains():
    expected = pd.read_parquet(FIXTURES / "ticks" / "oof.parquet").set_index(["stock_id", "time_id"])
    recipe = kit.recipe("forecast").replace(model=kit.models.Linear())

    oof = kit.cross_validate(recipe, FIXTURES / "tick-data", 2).oof

    columns = ["fold", "target", "naive", "scaled", "ewma", "har"]
    pd.testing.assert_frame_equal(oof[columns], expected[columns], rtol=1e-6, atol=0)
