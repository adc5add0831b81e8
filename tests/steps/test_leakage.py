"""No built-in step or model reads validation targets or other test buckets, and the checks detect those that do."""

import shutil
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import kit
from kit.data.timeline import Timeline
from kit.features.windows import derive_periods
from kit.models import MODEL_CLASSES, Blend, Linear
from kit.models.networks.network import Network
from kit.runs.recipe_builder import STEP_CLASSES
from kit.steps import ClusterMeans, NearestStocks, TargetEncoding, TargetNorms
from kit.steps.context import DEFAULT_CONTEXT
from kit.steps.pipeline import PipelineState, apply_steps, fit_steps, select_history_columns, split_steps
from kit.steps.spec import get_step_spec

NETWORK_CLASSES = {name: cls for name, cls in MODEL_CLASSES.items() if issubclass(cls, Network)}

RECIPES = {name: kit.recipe(name) for name in ("baseline", "clusters", "forecast", "competition")}
UNLISTED_STEPS = [NearestStocks(), TargetNorms()]  # no shipped recipe has these
RECIPES["competition"] = RECIPES["competition"].replace(steps=[*RECIPES["competition"].steps, *UNLISTED_STEPS])


@pytest.fixture(scope="module")
def target(timed_market):
    return kit.DataFolder(timed_market).target


@pytest.fixture(scope="module")
def get_table(timed_market):
    """Return a function that builds a recipe's table of features once for each split."""
    data = kit.DataFolder(timed_market)
    return cache(lambda name, split: kit.build_table(data, RECIPES[name].features, split))


def make_context(*tables):
    """Return a context whose timeline holds the input windows of these tables."""
    timeline = Timeline()
    for table in tables:
        if "start" in table:
            timeline = timeline.extend(derive_periods(table, table[[]], 600))
    return replace(DEFAULT_CONTEXT, timeline=timeline)


def fit_on_all_rows(steps, state, target, train_rows, context):
    """Leak on purpose: call `fit_steps` with all rows instead of `train_rows`."""
    return fit_steps(steps, state, target, np.arange(len(target)), context)


def assert_columns_ignore_validation_targets(steps, table, target, fit=fit_steps):
    shared_steps, fold_steps = split_steps(steps)
    is_validation = target.index.isin(target.index.unique("time_id")[::5], "time_id")
    train_rows = np.flatnonzero(~is_validation)
    corrupted_target = target.mask(is_validation, target * np.random.default_rng(0).uniform(0.2, 5, len(target)))
    state = apply_steps(shared_steps, PipelineState(table), make_context(table))

    _, original_state = fit(fold_steps, state, target, train_rows, DEFAULT_CONTEXT)
    _, corrupted_state = fit(fold_steps, state, corrupted_target, train_rows, DEFAULT_CONTEXT)

    pd.testing.assert_frame_equal(original_state.table, corrupted_state.table, check_exact=True)


def assert_columns_ignore_other_test_buckets(steps, train_table, test_table, target, has_timestamps):
    """Compare a subset's columns with and without the other rows: later ones, or without timestamps other time_ids."""
    if has_timestamps:
        in_subset = test_table.start <= test_table.start.median()
    else:
        train_table = train_table.drop(columns="start")
        test_table = test_table.drop(columns="start")
        time_ids = test_table.index.get_level_values("time_id")
        in_subset = time_ids == time_ids[3]
    shared_steps, fold_steps = split_steps(steps)
    state = apply_steps(shared_steps, PipelineState(train_table), make_context(train_table))
    fitted_steps, _ = fit_steps(fold_steps, state, target, np.arange(len(target)), DEFAULT_CONTEXT)
    history = select_history_columns(shared_steps, state.table)

    def transform(table):
        context = make_context(train_table, table)
        return apply_steps(shared_steps + fitted_steps, PipelineState(table), context, before=[history]).table

    subset_columns = transform(test_table[in_subset])
    expected_columns = transform(test_table)[in_subset]

    pd.testing.assert_frame_equal(subset_columns, expected_columns, rtol=1e-6, atol=1e-9, check_categorical=False)


def assert_forecasts_have_no_leakage(recipe, market, tmp_path):
    """Check that forecasts stay the same without the other test buckets, and with other validation targets."""
    directory = shutil.copytree(market, tmp_path / "data")
    cv = kit.cross_validate(recipe, directory, 2)
    all_forecasts = cv.forecaster.predict(directory).forecast

    test_rows = pd.read_csv(directory / "test.csv")
    test_rows[test_rows.time_id == test_rows.time_id[0]].to_csv(directory / "test.csv", index=False)
    subset_forecasts = cv.forecaster.predict(directory).forecast
    np.testing.assert_allclose(subset_forecasts, all_forecasts[subset_forecasts.index], rtol=1e-6)

    is_validation = cv.oof.fold == 0
    cv.oof.target.mask(is_validation, cv.oof.target[::-1].to_numpy()).to_csv(directory / "train.csv")
    corrupted_oof = kit.cross_validate(recipe, directory, 2).oof
    pd.testing.assert_frame_equal(
        corrupted_oof[is_validation].drop(columns="target"),
        cv.oof[is_validation].drop(columns="target"),
        check_exact=True,
    )


def test_recipes_cover_every_built_in_step():
    assert {type(step) for recipe in RECIPES.values() for step in recipe.steps} == set(STEP_CLASSES.values())


@pytest.mark.parametrize("name", RECIPES)
def test_steps_ignore_validation_targets(get_table, target, name):
    assert_columns_ignore_validation_targets(RECIPES[name].steps, get_table(name, "train"), target)


@pytest.mark.parametrize("name", ["baseline", "clusters", "forecast"])
def test_recipe_has_no_look_ahead_step(name):
    assert [step for step in RECIPES[name].steps if get_step_spec(step).looks_ahead] == []


@pytest.mark.parametrize("has_timestamps", [False, True])
@pytest.mark.parametrize("name", RECIPES)
def test_causal_steps_ignore_other_test_buckets(get_table, target, name, has_timestamps):
    causal_steps = [step for step in RECIPES[name].steps if not get_step_spec(step).looks_ahead]

    assert_columns_ignore_other_test_buckets(
        causal_steps, get_table(name, "train"), get_table(name, "test"), target, has_timestamps
    )


@pytest.mark.parametrize("step", [TargetEncoding(), ClusterMeans()], ids=lambda step: step.name)
def test_validation_target_check_detects_fit_outside_fold(get_table, target, step):
    with pytest.raises(AssertionError):
        assert_columns_ignore_validation_targets([step], get_table("clusters", "train"), target, fit_on_all_rows)


@pytest.mark.parametrize("has_timestamps", [False, True])
def test_test_bucket_check_detects_look_ahead_steps(get_table, target, has_timestamps):
    train_table = get_table("competition", "train")
    test_table = get_table("competition", "test")

    with pytest.raises(AssertionError):
        assert_columns_ignore_other_test_buckets(
            RECIPES["competition"].steps, train_table, test_table, target, has_timestamps
        )


def test_steps_exclude_early_stopping_set_then_refit_on_all_rows(market):
    recorded_time_ids = []

    class RecordingStep:
        def fit(self, table, target):
            recorded_time_ids.append(set(target.index.unique("time_id")))

        def transform(self, table):
            return table[[]]

    class EarlyStoppingModel(Linear):
        needs_early_stopping_set = True

        def fit(self, table, y, sample_weight, context):
            recorded_time_ids.append(set(context.inner.table.index.unique("time_id")))
            return super().fit(table, y, sample_weight)

        def fix_hyperparameters(self):
            return Linear()

    kit.Recipe([], [RecordingStep()], EarlyStoppingModel()).fit(market)

    first_fit, early_stopping_set, refit, _calibration_fit = recorded_time_ids
    assert len(early_stopping_set) == 6
    assert first_fit.isdisjoint(early_stopping_set)
    assert refit == first_fit | early_stopping_set


def test_models_early_stopping_and_blend_weights_have_no_leakage(market, tmp_path):
    recipe = kit.recipe("models", ["model.rounds=10", "model.patience=2", "model.forest.n_estimators=5"])
    assert set(recipe.model.named_members) == MODEL_CLASSES.keys() - NETWORK_CLASSES.keys()
    blend = replace(recipe.model, members=recipe.model.named_members | {"scikit_learn": Ridge()})

    assert_forecasts_have_no_leakage(recipe.replace(model=blend), market, tmp_path)


@pytest.mark.networks
def test_networks_have_no_leakage(market, tmp_path):
    blend = Blend([network_class(width=16, epochs=2) for network_class in NETWORK_CLASSES.values()])

    assert_forecasts_have_no_leakage(RECIPES["forecast"].replace(model=blend), market, tmp_path)


@pytest.mark.parametrize("name", ["forecast", "competition"])
def test_declared_market_columns_are_those_constant_within_time_id(get_table, target, name):
    table = get_table(name, "train")
    shared_steps, fold_steps = split_steps(RECIPES[name].steps)

    state = apply_steps(shared_steps, PipelineState(table), make_context(table))
    _, state = fit_steps(fold_steps, state, target, np.arange(len(target)), DEFAULT_CONTEXT)

    inputs = state.table[state.input_columns]
    is_constant_within_time_id = inputs.groupby("time_id").nunique().max() == 1
    expected_columns = set(inputs.columns[is_constant_within_time_id & (inputs.nunique() > 1)])
    # `Peers` also declares excess_x, because own_x holds all of it that varies between stocks.
    decomposed_columns = {f"excess_{column.removeprefix('own_')}" for column in inputs if column.startswith("own_")}
    assert state.market_columns - decomposed_columns == expected_columns
