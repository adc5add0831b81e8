"""New data is checked against the data that a forecaster was trained on."""

import numpy as np
import pandas as pd
import pytest

import kit
from tests.small_recipes import LINEAR_FORECAST_RECIPE

SYMBOLS = ["'@B", "=1+1", "平安"]


@pytest.fixture(scope="module")
def import_quotes(tmp_path_factory):
    """A function that imports four hours of random-walk quotes with the given options."""
    rng = np.random.default_rng(0)
    timestamps = pd.date_range("2024-01-15 09:00", "2024-01-15 13:00", freq="5s", tz="UTC")
    tables = []
    for symbol in SYMBOLS:
        mid = 100 * np.exp(np.cumsum(rng.normal(0, 1e-4, len(timestamps))))
        prices = {"bid_price1": mid - 0.01, "ask_price1": mid + 0.01}
        tables.append(pd.DataFrame({"timestamp": timestamps, "symbol": symbol, **prices}))
    quotes = pd.concat(tables).assign(bid_size1=1, ask_size1=1)

    def import_with(**options):
        defaults = {"window": 120, "horizon": 120, "test_from": "2024-01-15 12:00"}
        return kit.import_ticks(quotes, out=tmp_path_factory.mktemp("imported"), **defaults | options).out

    return import_with


@pytest.fixture(scope="module")
def training_directory(import_quotes):
    return import_quotes()


@pytest.fixture(scope="module")
def forecaster(training_directory):
    return LINEAR_FORECAST_RECIPE.fit(training_directory)


@pytest.mark.parametrize(
    ("options", "message"), [({"timezone": "Asia/Tokyo"}, "--timezone UTC"), ({"window": 600}, "window of 600 s")]
)
def test_predict_rejects_other_grid(forecaster, import_quotes, options, message):
    with pytest.raises(kit.InputError, match=message):
        forecaster.predict(import_quotes(**options))


def test_predict_rejects_other_stride_if_step_reads_history(training_directory, import_quotes):
    @kit.step(history=["past_rv"])
    def previous_rv(table):
        return table.past_rv.groupby("stock_id").shift()

    forecaster = LINEAR_FORECAST_RECIPE.replace(steps=[previous_rv]).fit(training_directory)

    with pytest.raises(kit.InputError, match="--stride 120"):
        forecaster.predict(import_quotes(stride=60))


def test_predict_rejects_symbols_on_one_side_only(forecaster, training_directory, import_quotes):
    without_symbols = import_quotes()
    (without_symbols / "symbols.csv").unlink()

    with pytest.raises(kit.InputError, match=f"{without_symbols.name} has no symbols.csv"):
        forecaster.predict(without_symbols)
    with pytest.raises(kit.InputError, match="the training data has no symbols.csv"):
        LINEAR_FORECAST_RECIPE.fit(without_symbols).predict(training_directory)


def test_predict_flags_rows_inside_training_period(forecaster, import_quotes, tmp_path):
    data = kit.DataFolder(import_quotes(test_from="2024-01-15 11:00"))
    is_inside = data.starts[data.row_ids.index.get_level_values("time_id")] < "2024-01-15 11:58"

    table = kit.predict(forecaster.save(tmp_path / "saved"), data.path)

    assert 0 < is_inside.mean() < 1
    assert table.flag.fillna("").tolist() == np.where(is_inside, "not after the training period", "").tolist()


def test_symbols_are_escaped_on_disk_and_restored(forecaster, training_directory):
    lines = (training_directory / "symbols.csv").read_text(encoding="utf-8").split()

    assert lines == ["stock_id,symbol", "0,''@B", "1,'=1+1", "2,平安"]
    assert list(forecaster.metadata.symbols) == SYMBOLS


def test_naive_forecast_is_scaled_to_horizon(import_quotes):
    directory = import_quotes(window=600, horizon=60, stride=300)

    oof = kit.cross_validate(kit.Recipe([], model=kit.models.Linear()), directory, 2).oof

    assert (oof.naive / oof.target).median() == pytest.approx(1, abs=0.15)
