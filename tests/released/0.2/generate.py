"""Write this directory's fixtures from simulated data. It records how they were made, and runs only on release 0.2.

Usage, with that release's kit importable: python generate.py OUTPUT_DIRECTORY
"""

import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from kit.context import PLAIN
from kit.features.book import wap1
from kit.steps.panel import by_stock
from sklearn.linear_model import Ridge

import kit

SMALL_MODELS = {
    "model.rounds": 6,
    "model.mlp": {"layers": [4], "epochs": 1},
    "model.forest": {"n_estimators": 3},
    "model.svm": {"centres": 5},
    "model.catboost": {"depth": 2},
    "folds.count": 2,
}
SMALL_NETWORK = {"width": 4, "epochs": 2, "networks": 1}
IMPORT_OPTIONS = {"window": 300, "horizon": 300, "test_from": "2024-01-05"}
LIVE_START, LIVE_ORIGIN = "2024-01-05 09:30", "2024-01-05 10:00"


@kit.book_feature(stats=["mean", "max"], last=[300, 100])
def wap_distance(book):
    return abs(wap1(book) / book.bid_price1 - 1)


@kit.trade_feature
def effective_spread(trades):
    return abs(2 * trades.price / (trades.book.bid_price1 + trades.book.ask_price1) - 1)


@kit.step(market_columns=["rv_rank"])
def rv_rank(table):
    return table.past_rv.groupby("time_id").rank(pct=True).to_frame("rv_rank")


@kit.step(history=["past_rv"])
def rv_before(table):
    return table.past_rv.groupby("stock_id").shift()


class MedianTarget:
    """A fitted step that refers to the kit's package and to a function in one of its modules."""

    def fit(self, table, target):
        self.folds = 1  # with `kit`, this name makes cloudpickle store a reference to the module kit.folds
        self.medians = target.groupby("stock_id").median().to_frame("median_target")
        self.error = kit.rmspe(target, table.past_rv.fillna(1))

    def transform(self, table, context=PLAIN):
        variance = context.timeline.recent(table, {"hour": 3600}, ["variance"])["variance"]
        return by_stock(self.medians, table).assign(hour_variance=variance.hour)


class DampedGuess(kit.models.FirstGuess):
    """A subclass of a built-in step, whose pickle holds the built-in's attributes."""

    name = "first_guess"


class TreesOnRanks:
    """An estimator that holds built-in models."""

    def fit(self, table, y, sample_weight, context):
        members = [kit.models.LightGBM({"min_data_in_leaf": 5}, rounds=4), kit.models.MLP(layers=(3,), epochs=1)]
        self.blend = kit.models.Blend(members).fit(table, y, sample_weight, context)
        return self

    def predict(self, table, context):
        return self.blend.predict(table, context) * (1 + 0.01 * context.moments(table).past_rv.notna().loc[table.index])


class AbsoluteError(kit.Loss):
    name = "mae"

    def errors(self, target, forecast):
        return abs(forecast - target)

    def score(self, mean_error):
        return mean_error

    def weights(self, target, unit=1.0):
        return unit / target


class ArrayTau(kit.steps.Tau):
    """A subclass of a built-in step, whose columns are named after its class."""

    def transform(self, table):
        return super().transform(table).to_numpy()


class ScaledXGBoost(kit.models.XGBoost):
    """A subclass with an attribute whose name a different built-in model uses."""

    def fit(self, *args):
        self.unit_ = 1.01
        return super().fit(*args)

    def predict(self, *args):
        return super().predict(*args) * self.unit_


def write_object_references(directory, data_directory):
    """Save a forecaster whose step refers to a DataFolder, a CrossValidation and, by accident, a submodule."""
    data = kit.DataFolder(data_directory)
    features = kit.recipe("baseline").features
    cv = kit.cross_validate(kit.Recipe([], model=kit.models.Linear()), data, 2)

    @kit.step
    def earlier_result(table):
        if "runs" in table:  # with `kit`, these names make cloudpickle store a reference to kit.runs.config
            raise kit.InputError(table.runs.config)
        return table.past_rv * cv.score * len(data.splits)

    recipe = kit.Recipe(features, [ArrayTau(), earlier_result], ScaledXGBoost({"min_child_weight": 0}, rounds=5))
    recipe.fit(data).save(directory / "object-references")
    write_expected(directory, "object-references", data_directory)


def make_bars(trades):
    grouped = trades.set_index("timestamp").groupby("symbol").resample("1min")
    return grouped["price"].ohlc().assign(volume=grouped["size"].sum()).dropna().reset_index()


def select_live_rows(table):
    return table[table.timestamp.between(LIVE_START, LIVE_ORIGIN)]


def write_expected(directory, name, data_directory, live_arguments=None):
    forecaster = kit.load(directory / name)
    forecaster.predict(data_directory, yardsticks=True).to_parquet(directory / "expected" / f"{name}.parquet")
    if live_arguments:
        live_forecast = forecaster.forecast(**live_arguments, at=LIVE_ORIGIN)
        live_forecast.to_parquet(directory / "expected" / f"{name}-live.parquet")


def write_run(directory, name, params_name, data_directory, changes):
    changes = SMALL_MODELS | {"notebooks": ["05_lgbm_cv"]} | changes
    kit.run(params_name, data_directory, directory / name, changes)
    for unneeded in ("work", "notebooks"):
        shutil.rmtree(directory / name / unneeded)
    (directory / name / "report.html").unlink()


def write_fixtures(directory):
    (directory / "expected").mkdir(parents=True)
    (directory / "live").mkdir()
    quotes, trades = (table[table.timestamp.dt.hour < 11].iloc[::3] for table in kit.simulate_ticks(3, 4))
    bars = make_bars(trades)
    live_tables = {name: select_live_rows(table) for name, table in {"quotes": quotes, "trades": trades, "bars": bars}.items()}
    for name, table in live_tables.items():
        table.to_parquet(directory / "live" / f"{name}.parquet", index=False)
    live_bars = {"bars": live_tables.pop("bars")}
    tick_data = kit.import_ticks(quotes, trades, out=directory / "tick-data", **IMPORT_OPTIONS).out
    bar_data = kit.import_ticks(bars=bars, out=directory / "bar-data", **IMPORT_OPTIONS).out
    bucket_data = directory.parent / "0.1" / "data"

    write_run(directory, "ticks", "forecast", tick_data, {})
    write_expected(directory, "ticks", tick_data, live_tables)

    kit.recipe("models", SMALL_MODELS).fit(bar_data).save(directory / "bars")
    write_expected(directory, "bars", bar_data, live_bars)

    every_step = ["stock_category", "tau", "time_aggregates", "stock_aggregates", "target_encoding", "cluster_means"]
    every_step += ["real_prices", "relative", "lags", "nearest_times", "nearest_stocks", "market", "peers"]
    every_step += ["price_grid", "target_norms", "first_guess"]
    changes = {"features": "competition", "steps": every_step, "folds.kind": "time_id", "model.blend": "equal"}
    write_run(directory, "every-step", "models", bucket_data, changes | {"model.patience": 2})
    write_expected(directory, "every-step", bucket_data)

    network_changes = {f"model.{name}": SMALL_NETWORK for name in ("graph", "cnn", "tabnet")}
    network_recipe = kit.recipe("forecast", network_changes | {"model.use": ["graph", "cnn", "tabnet"]})
    network_recipe.fit(tick_data).save(directory / "networks")
    write_expected(directory, "networks", tick_data, live_tables)

    base = kit.recipe("forecast")
    user_recipe = kit.Recipe(
        [*base.features, wap_distance, effective_spread],
        [rv_rank, rv_before, *base.steps[:-1], MedianTarget(), DampedGuess(reach=0.6)],
        kit.models.Blend([Ridge(), TreesOnRanks()]),
        AbsoluteError(),
    )
    user_recipe.fit(tick_data).save(directory / "user-components")
    write_expected(directory, "user-components", tick_data, live_tables)

    write_object_references(directory, bucket_data)

    # A forecaster of 0.1 that 0.2 saved again lacks the attributes that 0.1 did not have.
    kit.load(directory.parent / "0.1" / "every-family").save(directory / "resaved")
    write_expected(directory, "resaved", bucket_data)

    for path in (directory / "expected").iterdir():
        assert np.isfinite(pd.read_parquet(path).forecast).all(), path


if __name__ == "__main__":
    write_fixtures(Path(sys.argv[1]).resolve())
