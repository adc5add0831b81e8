"""The shipped recipes' scores on the real data. A change beyond the tolerance is either intended or a fault."""

import shutil
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyRegressor

import kit
from kit.evaluation.cross_validation import run_folds
from kit.forecasting.splitters import make_splitter
from kit.forecasting.training_data import TrainingData

TOLERANCE = 0.0015  # other processors and library versions change the fourth digit
ASHARE_SCORES = {"baseline": 0.4599, "clusters": 0.5887, "forecast": 0.3924, "competition": 0.3838, "models": 0.3959}
# Of the first of five shuffled folds.
OPTIVER_SCORES = {"baseline": 0.2501, "clusters": 0.2311, "forecast": 0.2143, "competition": 0.1997, "models": 0.2143}

uses_ashare_results = pytest.mark.xdist_group("ashare")  # one worker computes each cached result


def build_recipe(name, loss):
    if name == "baseline_step_only":
        return kit.recipe("forecast").replace(model=DummyRegressor(), loss=loss)
    return kit.recipe(name).replace(loss=loss)


def cross_validate_point_forecasts(recipe, data, folds=None):
    """Cross-validate without the calibration fits, which change no point forecast."""
    return run_folds(TrainingData.build(recipe, data, folds), with_interval=False)


@pytest.fixture(scope="module")
def cross_validate_ashare(real_data):
    data = kit.DataFolder(real_data / "ashare")
    return cache(lambda name, loss: cross_validate_point_forecasts(build_recipe(name, loss), data))


@pytest.fixture(scope="module")
def optiver(real_data):
    return kit.DataFolder(real_data / "optiver-trades")


@uses_ashare_results
@pytest.mark.parametrize("name", ASHARE_SCORES)
def test_rmspe_on_ashare(cross_validate_ashare, name):
    assert cross_validate_ashare(name, "rmspe").rmspe == pytest.approx(ASHARE_SCORES[name], abs=TOLERANCE)


@pytest.mark.networks
def test_rmspe_of_networks_on_ashare(cross_validate_ashare):
    assert cross_validate_ashare("networks", "rmspe").rmspe == pytest.approx(0.3926, abs=TOLERANCE)


def test_qlike_on_ashare_beats_benchmarks_with_nominal_coverage(real_data):
    scores = kit.cross_validate(build_recipe("forecast", "qlike"), real_data / "ashare").scores

    assert scores.table.qlike.model < 0.95 * scores.table.qlike.drop("model").min()
    assert 0.77 < scores.coverage < 0.83


@pytest.mark.parametrize("name", OPTIVER_SCORES)
def test_rmspe_on_optiver(optiver, name):
    cv = cross_validate_point_forecasts(kit.recipe(name), optiver, list(make_splitter(optiver))[:1])

    assert cv.rmspe == pytest.approx(OPTIVER_SCORES[name], abs=TOLERANCE)


def test_rmspe_on_optiver_in_time_order(optiver, real_data):
    time_ids = pd.read_csv(real_data / "optiver-order.csv").sort_values("position").time_id.to_numpy()
    blocks = [np.flatnonzero(optiver.target.index.isin(ids, "time_id")) for ids in np.array_split(time_ids, 6)]
    folds = [(np.concatenate(blocks[:index]), blocks[index]) for index in range(1, 6)]

    cv = cross_validate_point_forecasts(kit.recipe("forecast"), optiver, folds)

    assert cv.rmspe == pytest.approx(0.2228, abs=TOLERANCE)


@pytest.mark.parametrize(
    ("path", "seconds", "expected_model", "expected_har"),
    [("crypto-bars/bars.parquet", 3600, 0.376, 0.433), ("fx-ticks/quotes.parquet", 600, 0.294, 0.341)],
)
def test_qlike_bias_and_coverage_on_imported_ticks(real_data, tmp_path, path, seconds, expected_model, expected_har):
    kit.import_ticks(real_data / path, out=tmp_path, window=seconds, horizon=seconds)

    scores = kit.cross_validate(kit.recipe("forecast"), tmp_path).scores

    assert scores.table.qlike[["model", "har"]].tolist() == pytest.approx([expected_model, expected_har], rel=0.02)
    assert 0.9 < scores.table.bias.model < 1.15
    assert 0.77 < scores.coverage < 0.83
    assert scores.warning == ""


@pytest.fixture(scope="module")
def corrupted_ashare(real_data, tmp_path_factory):
    """A copy of ashare with one early quote multiplied by 100, and one early target set to 1e-7."""
    clean = kit.DataFolder(real_data / "ashare")
    directory = tmp_path_factory.mktemp("corrupted") / "data"
    shutil.copytree(clean.path, directory, copy_function=shutil.copyfile)
    time_ids = clean.starts.sort_values().index

    (book_path,) = (directory / "book_train.parquet" / "stock_id=2").iterdir()
    quotes = pd.read_parquet(book_path)
    quotes.loc[quotes.index[quotes.time_id == time_ids[30]][50], quotes.filter(like="price").columns] *= 100
    quotes.to_parquet(book_path)

    is_corrupted = clean.target.index.isin([(5, time_ids[60])])
    assert is_corrupted.sum() == 1
    clean.target.mask(is_corrupted, 1e-7).to_csv(directory / "train.csv")
    return kit.DataFolder(directory)


@uses_ashare_results
@pytest.mark.parametrize(
    ("name", "loss"),
    [*((name, "rmspe") for name in ("models", "baseline", "clusters", "baseline_step_only")), ("forecast", "qlike")],
)
def test_two_corrupted_buckets_change_no_score_by_two_percent(cross_validate_ashare, corrupted_ashare, name, loss):
    clean = cross_validate_ashare(name, loss)

    corrupted = cross_validate_point_forecasts(build_recipe(name, loss), corrupted_ashare)

    for column in clean.oof.columns.drop(["fold", "target", "naive", "low", "high"]):
        expected = clean.loss(clean.oof.target, clean.oof[column])
        assert clean.loss(corrupted.oof.target, corrupted.oof[column]) == pytest.approx(expected, rel=0.02)
