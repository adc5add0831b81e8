"""Saving and loading a forecaster in the current format."""

import json

import pytest

import kit
from kit._runtime.hashing import hash_file_contents, hash_source
from kit.storage import pickles
from tests.small_recipes import LINEAR_FORECAST_RECIPE


@pytest.fixture(scope="module")
def forecaster(market):
    return LINEAR_FORECAST_RECIPE.fit(market)


@pytest.mark.parametrize("recipe_name", ["competition", "clusters", "baseline"])
def test_built_in_components_are_saved_without_pickles(timed_market, tmp_path, monkeypatch, recipe_name):
    monkeypatch.delattr(pickles, "dumps")
    forecaster = kit.recipe(recipe_name, {"model.rounds": 2}).fit(timed_market)

    assert kit.load(forecaster.save(tmp_path / "saved")).columns == forecaster.columns


def test_save_does_not_replace_other_files(forecaster, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")

    with pytest.raises(kit.InputError, match="something other than a saved forecaster"):
        forecaster.save(tmp_path)

    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


@pytest.mark.parametrize(
    ("old_text", "new_text", "message"),
    [
        ('"target_power"', '"power"', r"unknown fields \['power'\] and lacks the fields \['target_power'\]"),
        ('"shrinkage": null,', "", r"lacks the fields \['shrinkage'\]"),
        ('"tick_correction_"', '"correction_"', r"lacks the fields \['tick_correction_'\]"),
        ('"class": "Postprocessor"', '"class": "Other"', "The class Other is unknown"),
        ('"module": "kit.features.book"', '"module": "os"', "is unknown"),
    ],
)
def test_load_rejects_unknown_and_missing_names(forecaster, tmp_path, old_text, new_text, message):
    directory = forecaster.save(tmp_path / "saved")
    tree_path, manifest_path = directory / "about.json", directory / "forecaster.json"
    tree_path.write_text(tree_path.read_text().replace(old_text, new_text))
    manifest = json.loads(manifest_path.read_text())
    manifest["files"]["about.json"] = hash_file_contents([tree_path])
    manifest_path.write_text(json.dumps(manifest))

    with pytest.raises(kit.InputError, match=message):
        kit.load(directory)


def test_save_rejects_undeclared_fitted_attribute(market, tmp_path):
    forecaster = LINEAR_FORECAST_RECIPE.fit(market)
    forecaster.folds[0].steps[0].undeclared_ = 1

    with pytest.raises(TypeError, match="undeclared_"):
        forecaster.save(tmp_path / "saved")

    assert not (tmp_path / "saved").exists()


@pytest.mark.parametrize("package_name", ["kit.moved_away", "kit.errors"])
def test_hash_source_rejects_name_without_package_files(package_name):
    with pytest.raises(FileNotFoundError, match=package_name):
        hash_source("kit.data", package_name)
