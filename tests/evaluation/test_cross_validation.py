"""The result of `kit.cross_validate`, and its independence of the validation targets."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import kit
from kit.models import Blend, Linear
from tests.small_recipes import LINEAR_FORECAST_RECIPE, SMALL_MODEL_CHANGES, FunctionModel, cross_validate_small

SMALL_FORECAST_RECIPE = kit.recipe("forecast", SMALL_MODEL_CHANGES)


@pytest.mark.parametrize("kind", ["walk_forward", "time_id"])
def test_validation_targets_change_no_forecast_interval_or_benchmark(imported_feed, tmp_path, kind):
    folds = kit.Folds(kind, 3)
    expected = kit.cross_validate(SMALL_FORECAST_RECIPE, imported_feed, folds).oof.query("fold == 1")
    directory = shutil.copytree(imported_feed.path, tmp_path / "data")
    target = imported_feed.target
    target.mask(target.index.isin(expected.index), 3 * target).to_csv(directory / "train.csv")

    actual = kit.cross_validate(SMALL_FORECAST_RECIPE, directory, folds).oof.query("fold == 1")

    assert {"low", "high", "scaled", "ewma", "har", "lightgbm", "mlp"} <= set(expected)
    pd.testing.assert_frame_equal(actual.drop(columns="target"), expected.drop(columns="target"), check_exact=True)


def test_threads_change_no_forecast(timed_market, request):
    def compute_forecasts():
        data = kit.DataFolder(timed_market)
        cv = kit.cross_validate(SMALL_FORECAST_RECIPE, data, kit.Folds("time_id", 3))
        return cv.oof, cv.forecaster.predict(data)

    expected_tables = compute_forecasts()
    request.getfixturevalue("all_cores")

    for actual, expected in zip(compute_forecasts(), expected_tables, strict=True):
        pd.testing.assert_frame_equal(actual, expected, check_exact=True)


@pytest.fixture(scope="module")
def baseline_cv(market):
    return cross_validate_small("baseline", market, "model.lightgbm.learning_rate=0.3")


def test_repr_is_short_and_names_best_benchmark(baseline_cv):
    benchmark = f"scaled past volatility {kit.rmspe(baseline_cv.oof.target, baseline_cv.oof.scaled):.4f}"

    assert repr(baseline_cv).endswith(f"RMSPE {baseline_cv.rmspe:.4f} ({benchmark}) on 2 folds of whole time_ids.>")
    assert "fold 1" in baseline_cv._repr_html_()
    assert len(repr(baseline_cv.forecaster)) < 200
    assert len(repr(baseline_cv.recipe)) < 200


def test_learning_curves_end_at_fold_scores(baseline_cv):
    final_losses = [curves["validation rows"].iloc[-1] for curves in baseline_cv.learning_curves()]

    assert final_losses == pytest.approx(baseline_cv.scores_by(baseline_cv.oof.fold).model.tolist(), rel=1e-6)


def test_with_model_on_kept_tables_equals_new_cross_validation(market):
    actual = kit.cross_validate(SMALL_FORECAST_RECIPE, market, 2, keep_tables=True).with_model(Linear()).oof

    expected = kit.cross_validate(LINEAR_FORECAST_RECIPE, market, 2).oof
    pd.testing.assert_frame_equal(actual.drop(columns=["low", "high"]), expected.drop(columns=["low", "high"]))


def test_member_named_har_does_not_replace_benchmark(imported_feed):
    recipe = LINEAR_FORECAST_RECIPE.replace(model=Blend({"har": Ridge(), "linear": Linear()}))

    cv = kit.cross_validate(recipe, imported_feed, 2)

    assert cv.members().qlike.har == kit.qlike(cv.oof.target, cv.oof.har_model)
    assert cv.members().qlike.har != cv.scores.table.qlike.har


def test_summary_starts_with_warning_if_model_loses(market):
    recipe = kit.Recipe([], model=FunctionModel(lambda table: np.full(len(table), 100)))

    summary = kit.cross_validate(recipe, market, 2).summary

    assert summary.startswith("The model does not lead: it loses to scaled past volatility, and to a forecast of 0.")


def test_sentences_start_with_warning_only_if_lead_is_insignificant(imported_feed):
    scores = kit.cross_validate(LINEAR_FORECAST_RECIPE, imported_feed, 2).scores
    rows = scores.rows
    better_in_one_row = rows[scores.best_benchmark].mask(np.arange(len(rows)) == 5, rows.target)

    insignificant = replace(scores, rows=rows.assign(prediction=better_in_one_row))
    perfect = replace(scores, rows=rows.assign(prediction=rows.target))

    assert insignificant.sentences[0].startswith("The model has no clear lead")
    assert perfect.sentences[0].startswith("QLIKE 0.0000")
