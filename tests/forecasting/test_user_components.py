"""User-defined features, steps, models and losses work in a recipe as built-in ones do."""

import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, GroupShuffleSplit
from sklearn.neighbors import RadiusNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import kit
from kit.features.book import spread1
from kit.runs.workspace import DEFAULT_WORKSPACE
from tests.small_recipes import LINEAR_FORECAST_RECIPE

LINEAR_RECIPE = kit.Recipe(kit.recipe("baseline").features, model=kit.models.Linear())
README_ASSERTIONS = """
assert {"spread_rank", "trade_effective_spread_mean"} <= set(cv.columns)
assert cv.rmspe < cv.naive_rmspe
forecaster.predict(data).to_parquet("trained.parquet")
"""


@pytest.fixture(scope="module")
def data(market):
    return kit.DataFolder(market)


@pytest.fixture(scope="module")
def timed_data(timed_market):
    return kit.DataFolder(timed_market)


def compute_rmspe_optimal_constant(target):
    return np.average(target, weights=target**-2)


def test_readme_example_runs_and_reloads_in_another_process(market, tmp_path):
    readme = (DEFAULT_WORKSPACE / "README.md").read_text(encoding="utf-8")
    (example,) = re.findall(r"```python\n(.*?)```", readme, re.DOTALL)
    shutil.copytree(market, tmp_path / "data" / "mine")
    script = tmp_path / "example.py"
    script.write_text(example + README_ASSERTIONS)

    subprocess.run([sys.executable, script], cwd=tmp_path, check=True)
    script.unlink()

    expected = pd.read_parquet(tmp_path / "trained.parquet")
    pd.testing.assert_frame_equal(kit.load(tmp_path / "saved").predict(market), expected, check_exact=True)
    assert expected.forecast.is_unique


def test_auto_loss_is_qlike_only_for_imported_ticks(imported_feed, data, timed_data):
    assert LINEAR_RECIPE.resolve_loss(data) == kit.rmspe
    assert LINEAR_RECIPE.resolve_loss(timed_data) == kit.rmspe
    assert LINEAR_RECIPE.resolve_loss(imported_feed) == kit.qlike
    assert LINEAR_RECIPE.replace(loss="RMSPE").resolve_loss(imported_feed) == kit.rmspe


@pytest.mark.parametrize(
    "constant_model",
    [
        DummyRegressor(),
        make_pipeline(StandardScaler(), DummyRegressor()),
        GridSearchCV(make_pipeline(DummyRegressor()), {}, cv=2),
    ],
    ids=["plain", "pipeline", "search"],
)
def test_estimator_receives_weights_of_loss(data, constant_model):
    for loss, expected in ((kit.rmspe, compute_rmspe_optimal_constant(data.target)), (kit.Loss(), data.target.mean())):
        forecaster = LINEAR_RECIPE.replace(model=constant_model, loss=loss).fit(data)

        np.testing.assert_allclose(forecaster.predict(data).forecast, expected)


def test_estimator_without_sample_weight_receives_rows_resampled_by_weight(data):
    mean_of_all_rows = RadiusNeighborsRegressor(np.inf)

    forecast = LINEAR_RECIPE.replace(model=mean_of_all_rows).fit(data).predict(data).forecast

    np.testing.assert_allclose(forecast, compute_rmspe_optimal_constant(data.target), rtol=0.02)


@pytest.mark.parametrize(
    "model",
    [Ridge(100), HistGradientBoostingRegressor(max_iter=20), RandomForestRegressor(10)],
    ids=lambda model: type(model).__name__,
)
def test_estimator_beats_naive_forecast_reproducibly_and_is_not_modified(timed_data, model):
    steps = [kit.steps.StockCategory(), *LINEAR_FORECAST_RECIPE.steps]
    recipe = LINEAR_FORECAST_RECIPE.replace(steps=steps, model=model)

    first, second = (kit.cross_validate(recipe, timed_data, 2) for _ in range(2))

    assert first.rmspe < 0.9 * first.naive_rmspe
    pd.testing.assert_frame_equal(first.oof, second.oof, check_exact=True)
    assert not hasattr(model, "n_features_in_")


def test_model_reads_cross_sections_and_raw_rows_from_context(data, tmp_path):
    class UpdateCountModel:
        def fit(self, table, y, context):
            cross_section = context.moments(table.iloc[:1])
            assert len(cross_section) == 8
            assert "window" in cross_section

        def predict(self, table, context):
            update_counts = context.seconds("book", table.index).groupby(["stock_id", "time_id"]).size()
            return 1 + update_counts[table.index] / 6000

    saved_directory = LINEAR_RECIPE.replace(model=UpdateCountModel()).fit(data).save(tmp_path / "saved")

    update_counts = kit.build_features(data, [spread1.over("count")], "test").squeeze()
    expected = compute_rmspe_optimal_constant(data.target) * (1 + update_counts / 6000)
    np.testing.assert_allclose(kit.load(saved_directory).predict(data).forecast, expected)


def test_step_is_fitted_on_training_rows_only(data):
    class InTraining:
        def fit(self, table, target):
            self.time_ids = set(target.index.unique("time_id"))

        def transform(self, table):
            return pd.Series(table.index.isin(self.time_ids, "time_id"), table.index)

    folds = GroupShuffleSplit(3, test_size=0.5, random_state=0)
    cv = kit.cross_validate(LINEAR_RECIPE.replace(steps=[InTraining()]), data, folds)

    assert "in_training" in cv.columns
    assert len(cv.oof) == 1.5 * len(data.target)
    for fold in cv.folds:
        expected = set(data.target.index.unique("time_id")) - set(fold.forecasts.index.unique("time_id"))
        assert fold.pipeline.steps[0].time_ids == expected


def test_subclass_of_built_in_step_names_its_columns_after_its_class(data):
    class ArrayTau(kit.steps.Tau):
        def transform(self, table):
            return super().transform(table).to_numpy()

    assert "array_tau_0" in LINEAR_RECIPE.replace(steps=[ArrayTau()]).fit(data).columns


def test_scikit_learn_transformer_is_step(timed_data):
    components = make_pipeline(SimpleImputer(), StandardScaler(), PCA(2))

    assert LINEAR_RECIPE.replace(steps=[components]).fit(timed_data).columns[-2:] == ["pipeline_0", "pipeline_1"]


def test_step_with_history_reads_earlier_buckets_across_splits(timed_data, data):
    @kit.step(history=["past_rv"])
    def previous_rv(table):
        return table.past_rv.groupby("stock_id").shift()

    class PreviousRvModel:
        def fit(self, table, y):
            return self

        def predict(self, table, context):
            return table.previous_rv / context.unit

    base = kit.recipe("baseline")
    recipe = base.replace(steps=[*base.steps, previous_rv], model=PreviousRvModel())

    forecast = recipe.fit(timed_data).predict(timed_data).forecast

    both_splits = pd.concat([kit.build_table(timed_data, [], split) for split in timed_data.splits])
    expected = both_splits.sort_values("start").past_rv.groupby("stock_id").shift()[forecast.index]
    np.testing.assert_allclose(forecast, expected.clip(timed_data.target.min(), timed_data.target.max()), rtol=1e-6)
    with pytest.raises(kit.InputError, match="no times.csv"):
        LINEAR_RECIPE.replace(steps=[previous_rv]).fit(data)


class BatchStandardizer:
    """Learns nothing in `fit`, and divides by the mean of whichever rows it receives."""

    def fit(self, table, y):
        return self

    def transform(self, table):
        return table.past_rv / table.past_rv.mean()

    predict = transform


@pytest.mark.parametrize(
    "changes",
    [
        {"steps": [kit.step(lambda table: table.past_rv.groupby("stock_id").transform("mean"))]},
        {"steps": [kit.step(lambda table: table.past_rv.groupby("stock_id").shift(-1))]},
        {"steps": [kit.step(lambda table: table.past_rv.clip(upper=table.past_rv.quantile(0.99)))]},
        {"steps": [kit.step(history=["past_rv"])(lambda table: table.past_rv.groupby("stock_id").shift(-1))]},
        {"steps": [BatchStandardizer()]},
        {"model": BatchStandardizer()},
    ],
    ids=["mean", "next", "clipped", "history", "fitted", "model"],
)
def test_leaking_component_raises(timed_data, changes):
    with pytest.raises(kit.InputError, match="when other time_ids are removed"):
        LINEAR_RECIPE.replace(**changes).fit(timed_data)


def test_step_that_declares_looks_ahead_adds_notice(data):
    stock_mean = kit.step(looks_ahead=True)(lambda table: table.past_rv.groupby("stock_id").transform("mean"))

    cv = kit.cross_validate(LINEAR_RECIPE.replace(steps=[stock_mean]), data, 2)

    assert "looks ahead" in " ".join(cv.forecaster.notices)


def make_step(**attributes):
    return type("Custom", (), {"transform": lambda self, table: table[[]], **attributes})()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"features": [np.log]}, "is not a feature"),
        ({"steps": [np.log]}, "@kit.step"),
        ({"features": [kit.trade_feature(name="bid")(lambda trades: trades.bid_price1)]}, "trades.book.bid_price1"),
        ({"model": Ridge}, r"such as Ridge\(\)"),
        ({"loss": "rmpse"}, "Did you mean 'rmspe'"),
        ({"steps": [kit.steps.Relative()]}, "features of forecast.yml"),
        ({"steps": [kit.step(lambda table: table.pastrv)]}, "reads 'pastrv'.*Did you mean 'past_rv'"),
        ({"steps": [kit.step(lambda table: table[["past_rv"]])]}, "'past_rv', which exists already"),
        ({"steps": [kit.step(lambda table: table.past_rv.groupby("time_id").mean())]}, "a row for each row"),
        ({"steps": [kit.step(lambda table: table.past_rv.astype(str))]}, "not numeric"),
        ({"steps": [make_step(market_column=["x"])]}, "'market_column'.*Did you mean 'market_columns'"),
        ({"steps": [make_step(look_ahead=True)]}, "Did you mean 'looks_ahead'"),
        ({"steps": [make_step(histroy=["past_rv"])]}, "Did you mean 'history'"),
        ({"steps": [make_step(replace=lambda self, table: [])]}, "Did you mean 'replaces'"),
    ],
)
def test_invalid_component_raises_with_hint(data, changes, message):
    with pytest.raises(kit.InputError, match=message):
        LINEAR_RECIPE.replace(**changes).fit(data)


@pytest.mark.parametrize(
    "attributes", [{"replace": True}, {"history_": [1.0]}, {"bases": 3}, {"basis": "spline"}], ids=str
)
def test_unrelated_step_attribute_is_not_taken_for_misspelling(attributes):
    step = make_step(**attributes)

    assert LINEAR_RECIPE.replace(steps=[step]).steps == [step]
