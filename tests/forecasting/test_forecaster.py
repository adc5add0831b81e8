"""Predictions of whole recipes on damaged and unusual test splits."""

import shutil

import numpy as np
import pandas as pd
import pytest

import kit
from kit.forecasting.forecaster import count_flags
from tests.small_recipes import LINEAR_FORECAST_RECIPE, SMALL_MODEL_CHANGES, copy_with_test_rows, cross_validate_small

RECIPE_NAMES = ["baseline", "clusters", "forecast", "competition"]


def assert_complete(forecast, data_directory):
    """Assert that every test row has a positive forecast inside its interval."""
    assert forecast.index.equals(kit.DataFolder(data_directory).keys("test"))
    assert (forecast.low > 0).all()
    assert forecast.forecast.between(forecast.low, forecast.high).all()
    assert (forecast.low < forecast.high).all()


def compute_log_ratio_to_past_rv(forecast, data):
    past_rv = kit.build_table(data, [], "test").past_rv
    return np.log(forecast.forecast / past_rv.where(past_rv > 0))


@pytest.fixture(scope="module")
def damaged_directory(timed_market, tmp_path_factory):
    """Stocks 0 and 2 have no test book, 1 and 2 no test trades. One row has a new stock, and one a new time_id."""
    directory = shutil.copytree(timed_market, tmp_path_factory.mktemp("damaged") / "data")
    for source, stock_id in [("book", 0), ("trade", 1), ("book", 2), ("trade", 2)]:
        shutil.rmtree(directory / f"{source}_test.parquet" / f"stock_id={stock_id}")
    for source in ("book", "trade"):
        partitions = directory / f"{source}_test.parquet"
        shutil.copytree(partitions / "stock_id=3", partitions / "stock_id=70000")
    time_id = pd.read_csv(directory / "test.csv").time_id[0]
    with (directory / "test.csv").open("a") as file:
        file.write(f"70000,{time_id},70000-{time_id}\n4,99999,4-99999\n")
    return directory


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("recipe_name", RECIPE_NAMES)
def test_predict_forecasts_and_flags_every_row_of_damaged_split(recipe_name, damaged_directory, timed_market, tmp_path):
    intact_data, damaged_data = kit.DataFolder(timed_market), kit.DataFolder(damaged_directory)
    forecaster = kit.recipe(recipe_name, SMALL_MODEL_CHANGES).fit(intact_data)

    forecast = forecaster.predict(damaged_data)

    assert_complete(forecast, damaged_directory)
    expected_counts = {"rows": 162, "no book": 41, "no trades": 41, "no start time": 1, "unseen stock": 1}
    assert count_flags(forecast).items() >= expected_counts.items()
    # Intact stocks are affected only through the market columns, and damaged ones stay at their own level.
    intact = forecaster.predict(intact_data).forecast
    log_change = np.log(forecast.forecast[intact.index] / intact)
    assert log_change.drop([0, 1, 2], level="stock_id").abs().mean() < 0.06
    assert log_change.groupby("stock_id").mean().abs().max() < 0.5
    reloaded = kit.load(forecaster.save(tmp_path / "saved"))
    pd.testing.assert_frame_equal(reloaded.predict(damaged_data), forecast, check_exact=True)


@pytest.mark.parametrize("recipe_name", RECIPE_NAMES)
def test_predict_on_competition_three_row_split(recipe_name, market, real_data, tmp_path):
    directory = shutil.copytree(market, tmp_path / "data", ignore=shutil.ignore_patterns("*test*"))
    shutil.copytree(real_data / "optiver-visible-test", directory, dirs_exist_ok=True, copy_function=shutil.copyfile)

    forecast = cross_validate_small(recipe_name, directory).forecaster.predict(directory)

    assert_complete(forecast, directory)
    # Only time_id 4 has data. The other two rows have identical inputs, so they get one forecast.
    assert forecast.flag.str.contains("no book, no trades").tolist() == [False, True, True]
    assert forecast.forecast[0, 32] == pytest.approx(forecast.forecast[0, 34], rel=0.05)
    target = kit.DataFolder(directory).target
    assert target.quantile(0.05) < forecast.forecast[0, 32] < target.quantile(0.95)
    # The past volatility of time_id 4, 0.00029, is far below the stock's training targets.
    assert forecast.forecast[0, 4] < target[0].median()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("sources", "kind"), [(["book"], "auto"), (["trade"], "auto"), (None, "recovered"), (None, "rows")], ids=str
)
def test_predict_with_other_sources_and_fold_kinds(sources, kind, market):
    data = kit.DataFolder(market, sources)
    cv = cross_validate_small("competition", data, kind=kind)

    forecast = cv.forecaster.predict(data)

    assert_complete(forecast, market)
    assert compute_log_ratio_to_past_rv(forecast, kit.DataFolder(market)).abs().median() < 0.25
    assert len(cv.forecaster.folds) == (1 if cv.splitter.walks_forward else 2)
    assert any("optimistic" in notice for notice in cv.forecaster.notices) == (kind == "rows")


def test_predict_with_one_stock(tmp_path):
    data = kit.DataFolder(kit.simulate(tmp_path / "data", stocks=1, buckets=30))
    for recipe_name in RECIPE_NAMES:
        forecast = cross_validate_small(recipe_name, data).forecaster.predict(data)

        assert_complete(forecast, data.path)
        assert abs(compute_log_ratio_to_past_rv(forecast, data).median()) < 0.5


def test_predict_ignores_later_test_buckets(tmp_path):
    directory = kit.simulate(tmp_path / "data", stocks=3, buckets=90, times=True)
    forecaster = kit.recipe("forecast", {"model.rounds": 20, "model.mlp.networks": 1}).fit(directory)
    starts = kit.DataFolder(directory).starts
    expected = forecaster.predict(directory).forecast

    for count in (1, 2, 7):
        truncated_directory = copy_with_test_rows(
            directory, tmp_path / "truncated", lambda rows, n=count: rows.time_id.map(starts).rank(method="dense") <= n
        )
        actual = forecaster.predict(truncated_directory).forecast
        np.testing.assert_allclose(actual, expected[actual.index], rtol=1e-6)

    # Three stocks have two factors. A third would amplify rounding errors, which depend on the batch.
    assert not forecaster.folds[0].steps[1].loadings_["trades"].axis2.any()


def test_fit_never_reads_test_period(imported_feed, tmp_path):
    directory = shutil.copytree(imported_feed.path, tmp_path / "data")
    for name in ("outcomes.csv", "timeline_test.parquet"):
        (directory / name).write_bytes(b"\xff")

    actual = LINEAR_FORECAST_RECIPE.fit(directory).predict(imported_feed)

    pd.testing.assert_frame_equal(actual, LINEAR_FORECAST_RECIPE.fit(imported_feed).predict(imported_feed))


def test_predict_matches_real_symbols_across_imports(real_data, tmp_path):
    tables = [pd.read_csv(real_data / "ashare-ticks" / f"{name}.csv.gz") for name in ("quotes", "trades")]

    def import_renamed(name, new_symbols):
        renamed_tables = [table.assign(symbol=table.symbol.replace(new_symbols)) for table in tables]
        options = {"window": 300, "horizon": 420, "stride": 300, "test_from": "2020-01-09"}
        return kit.DataFolder(kit.import_ticks(*renamed_tables, out=tmp_path / name, **options).out)

    def predict_by_symbol(data):
        return cv.forecaster.predict(data).rename(data.symbols, level="stock_id").sort_index()

    original = import_renamed("original", {})
    renumbered = import_renamed("renumbered", {"S9": "A9"})  # sorts first, so every stock_id changes
    cv = cross_validate_small("forecast", original, "steps=[relative,lags,target_norms,stock_category]")
    expected, actual = predict_by_symbol(original), predict_by_symbol(renumbered)

    assert cv.score < cv.naive_score
    pd.testing.assert_series_equal(actual.forecast.loc[["S0", "S5"]], expected.forecast.loc[["S0", "S5"]])
    assert count_flags(actual)["unseen stock"] == len(actual.loc["A9"])
