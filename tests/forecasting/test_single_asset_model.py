"""At a time_id with fewer stocks than in training, the single-asset model is mixed in."""

import dataclasses
import shutil

import numpy as np
import pandas as pd
import pytest

import kit
from tests.small_recipes import LINEAR_FORECAST_RECIPE, copy_with_test_rows


def test_single_stock_gets_forecast_of_model_without_market_columns(market, tmp_path):
    class MarketWithoutMeans(kit.steps.Market):
        def transform(self, table):
            return super().transform(table).filter(regex="^(excess|norm)_")

    relative, *_, baseline = LINEAR_FORECAST_RECIPE.steps
    reference = LINEAR_FORECAST_RECIPE.replace(steps=[relative, MarketWithoutMeans(), baseline]).fit(market)
    forecaster = LINEAR_FORECAST_RECIPE.fit(market)
    single_stock_directory = copy_with_test_rows(market, tmp_path, lambda rows: rows.stock_id == 3)

    forecast = forecaster.predict(single_stock_directory)

    np.testing.assert_allclose(forecast.forecast, reference.predict(single_stock_directory).forecast, rtol=1e-4)
    assert forecast.flag.str.contains("fewer stocks than in training").all()
    assert set(forecaster.predict(market).flag) <= {"", "no trades"}


@pytest.fixture
def thin_market(market, tmp_path):
    """A copy of `market` whose first time_id has three of the eight stocks, and its two halves of time_ids."""
    directory = shutil.copytree(market, tmp_path / "thin")
    target = kit.DataFolder(market).target
    time_ids = target.index.unique("time_id")
    is_dropped = target.index.isin(time_ids[:1], "time_id") & (target.index.get_level_values("stock_id") > 2)
    target[~is_dropped].to_csv(directory / "train.csv")
    return directory, target.index[~is_dropped].isin(time_ids[:30], "time_id")


def test_fold_forecasts_equal_fit_then_predict(thin_market, tmp_path):
    directory, is_validation = thin_market
    oof = kit.cross_validate(LINEAR_FORECAST_RECIPE, directory, [(~is_validation, is_validation)]).oof

    # The same split, as the training and test splits of another directory.
    split_directory = shutil.copytree(directory, tmp_path / "split", ignore=shutil.ignore_patterns("*test*"))
    for source in ("book", "trade"):
        shutil.copytree(directory / f"{source}_train.parquet", split_directory / f"{source}_test.parquet")
    target = kit.DataFolder(directory).target
    target[~is_validation].to_csv(split_directory / "train.csv")
    target.index[is_validation].to_frame().to_csv(split_directory / "test.csv", index=False)
    expected = LINEAR_FORECAST_RECIPE.fit(split_directory).predict(split_directory)

    assert expected.flag.str.contains("fewer stocks than in training").sum() == 3
    np.testing.assert_allclose(oof[["prediction", "low", "high"]], expected[["forecast", "low", "high"]], rtol=1e-9)


@pytest.mark.parametrize(("validates_thin_time_id", "expected_fit_count"), [(True, 1), (False, 0)])
def test_fold_fits_single_asset_model_only_if_needed(thin_market, validates_thin_time_id, expected_fit_count):
    directory, is_first_half = thin_market
    is_validation = is_first_half if validates_thin_time_id else ~is_first_half
    is_masked_fit = []

    class RecordingLinear(kit.models.Linear):
        def fit(self, table, *args):
            is_masked_fit.append((table.market_rv == 0).all())
            return super().fit(table, *args)

    recipe = LINEAR_FORECAST_RECIPE.replace(model=RecordingLinear())
    kit.cross_validate(recipe, directory, [(~is_validation, is_validation)])

    assert sum(is_masked_fit) == expected_fit_count


def test_cross_section_weight_has_documented_values(market):
    metadata = dataclasses.replace(
        kit.Recipe([], model=kit.models.Linear()).fit(market).metadata, median_stock_count=100
    )
    stock_counts = [1, 7, 90, 100]
    keys = [(stock_id, time_id) for time_id, count in enumerate(stock_counts) for stock_id in range(count)]
    is_valid = pd.Series(True, pd.MultiIndex.from_tuples(keys, names=["stock_id", "time_id"]))

    weights = pd.Series(metadata.compute_cross_section_weight(is_valid), is_valid.index)

    assert weights[0].tolist() == pytest.approx([0, 0.5 * (89**2 + 36) / 89**2, 1, 1])


def test_mix_scores_no_worse_than_single_asset_model_on_real_stocks(real_data, tmp_path):
    source_directory = real_data / "optiver-trades"
    for source in ("trade", "extra"):
        for split in ("train", "test"):
            (tmp_path / f"{source}_{split}.parquet").symlink_to(source_directory / f"{source}_train.parquet")
    target = kit.DataFolder(source_directory).target
    is_holdout = target.index.isin(target.index.unique("time_id")[::5], "time_id")
    target[~is_holdout].to_csv(tmp_path / "train.csv")
    forecaster = kit.recipe("forecast").fit(tmp_path)
    single_asset = dataclasses.replace(forecaster, folds=[forecaster.single_asset_pipeline], single_asset_pipeline=None)

    stock_ids = target.index.unique("stock_id")
    for subset, min_gain in ((stock_ids[:1], -1e-9), (stock_ids[::10], 0.02), (stock_ids[::2], 0.06)):
        outcomes = target[is_holdout & target.index.isin(subset, "stock_id")]
        outcomes.index.to_frame().to_csv(tmp_path / "test.csv", index=False)
        data = kit.DataFolder(tmp_path)
        mixed_score = kit.rmspe(outcomes, forecaster.predict(data).forecast)
        assert mixed_score < (1 - min_gain) * kit.rmspe(outcomes, single_asset.predict(data).forecast)
