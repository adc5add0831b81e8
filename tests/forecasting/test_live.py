"""A live forecast equals the batch forecast for the same origin, and falls back on history when a feed fails."""

import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import kit
from kit.models.benchmarks import compute_benchmark_terms
from tests.slow_ticks import compute_wap

pytestmark = pytest.mark.xdist_group("live_forecaster")

RECIPE = kit.recipe("forecast", {"model.rounds": 20, "model.mlp.networks": 1})
TEST_FROM = "2024-01-10"
ORIGIN = pd.Timestamp("2024-01-11 12:00")
WINDOW = pd.Timedelta("10min")
FLOAT32_TOLERANCE = 3e-6  # a few units in the last place of a 32-bit log volatility, which are 5e-7 each
FORECAST_COLUMNS = ["start", "end", "forecast", "low", "high", "annualised", "flag"]
# The expected flags, and the affected period in seconds before the origin.
FEED_FAILURES = {
    "constant_quote": ("frozen", (0, 601)),
    "short_constant_quote": ("frozen", (0, 300)),
    "long_constant_quote": ("frozen", (0, 7200)),
    "constant_price": ("frozen", (0, 601)),
    "outage": ("stale", (0, 300)),
    "long_outage": ("stale, no book", (0, 5000)),
    "earlier_outage": ("partial", (200, 600)),
}


@pytest.fixture(scope="module")
def forecaster(imported_feed, tmp_path_factory):
    return kit.load(RECIPE.fit(imported_feed).save(tmp_path_factory.mktemp("saved")))


@pytest.fixture(scope="module")
def new_ticks(feed):
    """The quotes and trades since the training period."""
    return tuple(table[table.timestamp >= TEST_FROM] for table in feed)


@pytest.fixture(scope="module")
def normal_forecast(forecaster, new_ticks):
    return forecaster.forecast(*new_ticks, at=ORIGIN)


def import_data(directory, *ticks, **options):
    return kit.DataFolder(kit.import_ticks(*ticks, out=directory, test_from=TEST_FROM, **options).out)


def assert_equals_batch_forecast(live_forecast, forecaster, data, origin=ORIGIN):
    batch = forecaster.predict(data)
    expected = batch[batch.start == origin].droplevel("time_id").rename(data.symbols).rename_axis("symbol")
    assert list(live_forecast) == FORECAST_COLUMNS
    assert len(live_forecast) == len(data.symbols)
    pd.testing.assert_frame_equal(live_forecast, expected, rtol=FLOAT32_TOLERANCE, check_index_type=False)


def inject_feed_failure(quotes, failure):
    """Apply one of `FEED_FAILURES` to the quotes of SIM0."""
    flag, period = FEED_FAILURES[failure]
    is_affected = (quotes.symbol == "SIM0") & (ORIGIN - quotes.timestamp).dt.total_seconds().between(*period)
    if flag != "frozen":
        return quotes[~is_affected]
    columns = quotes.filter(like="price" if failure == "constant_price" else "1").columns
    return quotes.assign(
        **{name: quotes[name].mask(is_affected, quotes[name][is_affected].iloc[0]) for name in columns}
    )


def compute_reference_log_volatility(quotes, span_seconds):
    """Compute the log volatility per horizon over the latest whole minutes with `span_seconds` of trading.

    Trading time is the time between price changes, without gaps of over 30 minutes.
    """
    returns = np.log(compute_wap(quotes)).diff().set_axis(quotes.timestamp.dt.floor("s"))
    returns = returns[~(returns.abs() <= 1e-12)]  # keeps the first quote, from which the first gap is measured
    moves = pd.DataFrame({"variance": returns**2, "seconds": returns.index.to_series().diff().dt.total_seconds()})
    moves = moves[moves.seconds <= 1800]
    minutes = moves.groupby(moves.index.floor("min")).sum()[::-1]
    later_seconds = minutes.seconds.cumsum() - minutes.seconds
    sums = minutes[later_seconds < span_seconds].sum()
    return np.log(sums.variance / sums.seconds * 600) / 2


def compute_reference_fallback(forecaster, data, quotes):
    """Compute the fallback forecast of SIM0 by applying the fitted HAR to volatilities from the raw `quotes`."""
    key = pd.MultiIndex.from_tuples([(0, 0)], names=["stock_id", "time_id"])
    invalid_window = pd.DataFrame({"past_rv": np.nan, "start": ORIGIN - WINDOW}, key)
    past_quotes = quotes[(quotes.symbol == "SIM0") & (quotes.timestamp < ORIGIN)]
    span_seconds = {"last": 600, "six": 6 * 600, "day": 23_400, "week": 5 * 23_400}
    volatilities = {name: compute_reference_log_volatility(past_quotes, span) for name, span in span_seconds.items()}
    # Only the time-of-day terms come from `data`. They depend on earlier days alone, which no failure affects.
    timeline = forecaster.metadata.timeline.extend(data.read_timeline("test"))
    terms = compute_benchmark_terms(invalid_window, timeline).assign(**volatilities)
    return forecaster.postprocessor.benchmarks.predict(terms).history.item()


def test_forecast_equals_batch(forecaster, imported_feed, normal_forecast):
    assert_equals_batch_forecast(normal_forecast, forecaster, imported_feed)


def test_forecast_covers_one_horizon_without_flags(normal_forecast):
    assert (normal_forecast.end - normal_forecast.start == pd.Timedelta("10min")).all()
    assert not normal_forecast.flag.any()
    np.testing.assert_allclose(normal_forecast.annualised, normal_forecast.forecast * np.sqrt(252 * 39))


@pytest.mark.parametrize(("first", "stop"), [("2024", "2025"), (TEST_FROM, ORIGIN)], ids=["all_ticks", "fewest_ticks"])
def test_forecast_ignores_training_ticks_and_later_ticks(forecaster, feed, normal_forecast, first, stop):
    ticks = [table[table.timestamp.between(first, stop, inclusive="left")] for table in feed]

    forecast = forecaster.forecast(*ticks, at=ORIGIN)

    pd.testing.assert_frame_equal(forecast, normal_forecast, rtol=FLOAT32_TOLERANCE)


def test_forecast_origin_defaults_to_end_of_ticks(forecaster, new_ticks):
    ticks = [table[table.timestamp < ORIGIN] for table in new_ticks]

    forecast = forecaster.forecast(*ticks)

    last_second = max(table.timestamp.max() for table in ticks).floor("s")
    assert (forecast.start == last_second + pd.Timedelta("1s")).all()


def test_forecast_equals_batch_at_origin_off_training_grid(forecaster, new_ticks, tmp_path):
    origin = pd.Timestamp("2024-01-11 09:40") + 4 * pd.Timedelta(seconds=1001)

    forecast = forecaster.forecast(*new_ticks, at=origin)

    assert_equals_batch_forecast(forecast, forecaster, import_data(tmp_path, *new_ticks, stride=1001), origin)


@pytest.mark.parametrize("duration_after_origin", ["5s", "1D"], ids=["spike", "jump"])
def test_forecast_equals_batch_during_unconfirmed_move(forecaster, new_ticks, tmp_path, duration_after_origin):
    quotes, trades = new_ticks[0].copy(), new_ticks[1]
    is_moved = quotes.timestamp.between(ORIGIN - pd.Timedelta("15s"), ORIGIN + pd.Timedelta(duration_after_origin))
    quotes.loc[is_moved, ["bid_price1", "ask_price1"]] *= 1.2

    forecast = forecaster.forecast(quotes, trades, at=ORIGIN)

    assert_equals_batch_forecast(forecast, forecaster, import_data(tmp_path, quotes, trades))


@pytest.mark.parametrize("failure", FEED_FAILURES)
def test_forecast_flags_and_falls_back_for_failed_symbol_only(
    forecaster, feed, new_ticks, imported_feed, normal_forecast, failure
):
    quotes = inject_feed_failure(feed[0], failure)
    expected_flag, _ = FEED_FAILURES[failure]

    forecast = forecaster.forecast(quotes[quotes.timestamp >= TEST_FROM], new_ticks[1], at=ORIGIN)

    assert forecast.flag.to_dict() == {"SIM0": expected_flag, "SIM1": "", "SIM2": ""}
    expected_fallback = compute_reference_fallback(forecaster, imported_feed, quotes)
    assert forecast.forecast["SIM0"] == pytest.approx(expected_fallback, rel=1e-5)
    np.testing.assert_allclose(forecast.forecast.drop("SIM0"), normal_forecast.forecast.drop("SIM0"), rtol=0.08)


@pytest.mark.parametrize("failure", ["constant_quote", "outage", "earlier_outage"])
def test_forecast_equals_batch_after_feed_failure(forecaster, new_ticks, tmp_path, failure):
    quotes, trades = inject_feed_failure(new_ticks[0], failure), new_ticks[1]

    forecast = forecaster.forecast(quotes, trades, at=ORIGIN)

    assert_equals_batch_forecast(forecast, forecaster, import_data(tmp_path, quotes, trades))


def test_predict_without_timestamps_falls_back_on_stock_median(market, tmp_path):
    directory = shutil.copytree(market, tmp_path / "data")
    [path] = (directory / "book_test.parquet" / "stock_id=2").iterdir()
    book = pd.read_parquet(path)
    first_quote = book.drop(columns=["time_id", "seconds_in_bucket"]).iloc[0]
    book.assign(**first_quote).to_parquet(path)
    data = kit.DataFolder(directory)

    forecast = RECIPE.fit(data).predict(data).loc[2]

    assert forecast.flag.str.startswith("frozen").all()
    assert forecast.forecast.between(*data.target[2].quantile([0.05, 0.6])).all()


def test_forecast_applies_user_defined_components_and_columns(feed, tmp_path):
    @kit.book_feature
    def hidden_size(book):
        return book.iceberg

    @kit.step(history=["past_rv"])
    def lagged_rv(table):
        return table.past_rv.groupby("stock_id").shift(2)

    class RowCountingRidge(Ridge):
        def predict(self, table, context):
            row_counts = context.seconds("book", table.index).groupby(["stock_id", "time_id"]).size()
            return super().predict(table) + row_counts.reindex(table.index).fillna(0).to_numpy() / 1000

    standard_quotes, trades = feed[0].assign(iceberg=feed[0].bid_size1 % 7), feed[1]
    renamed_quotes = standard_quotes.rename(columns={"bid_price1": "Bid"})
    data = import_data(tmp_path, renamed_quotes, trades, keep=["iceberg"], columns={"bid_price1": "Bid"})
    recipe = RECIPE.replace(
        features=[*RECIPE.features, hidden_size], steps=[lagged_rv, *RECIPE.steps], model=RowCountingRidge()
    )
    forecaster = recipe.fit(data)

    forecast = forecaster.forecast(renamed_quotes, trades, at=ORIGIN)

    assert {"lagged_rv", "book_hidden_size_mean"} <= set(forecaster.columns)
    assert_equals_batch_forecast(forecast, forecaster, data)
    pd.testing.assert_frame_equal(forecaster.forecast(standard_quotes, trades, at=ORIGIN), forecast, check_exact=True)


def test_forecast_accepts_utc_bars_without_symbol_column(feed, tmp_path):
    trades = feed[1][feed[1].symbol == "SIM0"]
    prices = trades.set_index("timestamp").price.tz_localize("America/New_York")
    bars = prices.resample("1min").ohlc().dropna().tz_convert("UTC").reset_index()
    data = import_data(tmp_path, bars, symbol="A", timezone="America/New_York")
    forecaster = RECIPE.fit(data)
    utc_origin = pd.Timestamp("2024-01-11 17:00Z")

    with_local_origin = forecaster.forecast(bars, at=ORIGIN)
    with_utc_origin = forecaster.forecast(bars=bars, at="2024-01-11T17:00:00.5Z")
    with_default_origin = forecaster.forecast(bars[bars.timestamp < utc_origin])

    assert_equals_batch_forecast(with_local_origin, forecaster, data)
    assert with_utc_origin.forecast["A"] == with_local_origin.forecast["A"]
    assert with_utc_origin.start["A"] == utc_origin
    assert with_default_origin.start["A"] == ORIGIN


def test_forecast_does_not_flag_single_bar_window_as_frozen(feed, tmp_path):
    bars = feed[1].set_index("timestamp").groupby("symbol").price.resample("5min").ohlc().dropna().reset_index()
    forecaster = RECIPE.fit(import_data(tmp_path, bars, window=300, horizon=1800))

    with_one_bar = forecaster.forecast(bars, at=ORIGIN)
    with_no_bar = forecaster.forecast(bars, at="2024-01-13 12:00")

    assert not with_one_bar.flag.any()
    assert with_no_bar.flag.str.startswith("stale").all()


def test_forecast_handles_single_unseen_symbol_without_trades(forecaster, feed, normal_forecast, tmp_path):
    quotes, trades = (table[table.symbol == "SIM1"].assign(symbol="NEW") for table in feed)

    forecast = forecaster.forecast(quotes, trades[:0], at=ORIGIN)

    assert forecast.flag.to_dict() == {"NEW": "no trades, unseen stock, fewer stocks than in training"}
    # An import requires some trades. Those after the origin cannot affect the forecast.
    data = import_data(tmp_path, quotes, trades[trades.timestamp >= ORIGIN])
    assert_equals_batch_forecast(forecast, forecaster, data)
    assert forecast.forecast["NEW"] == pytest.approx(normal_forecast.forecast["SIM1"], rel=0.1)


@pytest.mark.parametrize(
    ("origin", "message"),
    [("2020-01-01", "no tick before"), ("01/02/2024", "is not a timestamp"), (f"{ORIGIN}Z", "has a time zone")],
)
def test_forecast_rejects_invalid_origin(forecaster, new_ticks, origin, message):
    with pytest.raises(kit.InputError, match=message):
        forecaster.forecast(*new_ticks, at=origin)


def test_forecast_rejects_missing_trades(forecaster, new_ticks):
    with pytest.raises(kit.InputError, match="trained with trades"):
        forecaster.forecast(new_ticks[0], at=ORIGIN)


def test_forecast_rejects_other_price_type(forecaster, new_ticks):
    quotes, trades = new_ticks

    with pytest.raises(kit.InputError, match="give mid prices"):
        forecaster.forecast(quotes.drop(columns=["bid_size1", "ask_size1"]), trades, at=ORIGIN)


def test_forecast_rejects_file_path(forecaster):
    with pytest.raises(kit.InputError, match="takes DataFrames"):
        forecaster.forecast("quotes.csv", at=ORIGIN)


def test_forecast_requires_model_trained_on_imported_ticks(market, new_ticks):
    forecaster = kit.Recipe([], model=Ridge()).fit(market)

    with pytest.raises(kit.InputError, match="trained on imported ticks"):
        forecaster.forecast(*new_ticks)
