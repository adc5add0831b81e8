"""What each PyTorch model learns from a target with a known signal."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.metrics import roc_auc_score

import kit
from kit.data.keys import KEY_COLUMNS
from kit.metrics.losses import BalancedLogLoss, compute_bias
from kit.models import CNN, Graph, TabNet

pytestmark = [pytest.mark.networks, pytest.mark.xdist_group("network_learning")]

STOCK_COUNT = 5
INDEX = pd.MultiIndex.from_product([range(STOCK_COUNT), range(1200)], names=KEY_COLUMNS)
TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(len(INDEX), 4)), INDEX, ["a", "b", "noise", "more noise"])
IS_TRAIN = INDEX.get_level_values("time_id") < 1000
VALIDATION_TABLE = TABLE[~IS_TRAIN]

SIGNAL = np.exp(0.3 * TABLE.a + 0.2 * TABLE.b).to_numpy()
NOISE_STD = 0.3
NOISY_TARGET = SIGNAL * np.exp(np.random.default_rng(1).normal(0, NOISE_STD, len(SIGNAL)))

# Every stock has the same target at a time_id, and only the row of stock 0 reveals it.
LEADER_TARGET = pd.Series(np.exp(0.2 * np.tile(TABLE.a[0], STOCK_COUNT)), INDEX)
MAX_RMSPE_WITH_LEADER = 0.08  # without the other stocks' rows, the least possible is 0.17

for_each_table_network = pytest.mark.parametrize("network_class", [Graph, TabNet])


def fit_network(network, y, loss=kit.rmspe):
    return network.fit(TABLE[IS_TRAIN], y[IS_TRAIN] ** loss.power, loss.weights(y[IS_TRAIN]), kit.Context(loss))


def fit_and_forecast(network_class, y, loss):
    return fit_network(network_class(decay=0.02), y, loss).predict(VALIDATION_TABLE) ** (1 / loss.power)


def compute_leader_rmspe(forecast):
    return kit.rmspe(LEADER_TARGET[forecast.index], forecast)


def predict_series(network, table):
    return pd.Series(network.predict(table), table.index)


@pytest.fixture(scope="module")
def graph():
    return fit_network(Graph(decay=0), LEADER_TARGET.to_numpy())


@given(arrays(float, st.integers(1, 20), elements=st.floats(-3, 3)))
@settings(max_examples=40)
def test_sparsemax_matches_projection_by_sorting(scores):
    import torch

    from kit.models.networks.layers import sparsemax

    threshold = max((np.cumsum(np.sort(scores)[::-1]) - 1) / np.arange(1, len(scores) + 1))

    np.testing.assert_allclose(sparsemax(torch.tensor(scores)), (scores - threshold).clip(0), atol=1e-12)


@for_each_table_network
def test_fit_under_rmspe_is_near_optimal(network_class):
    target = NOISY_TARGET[~IS_TRAIN]
    optimal_forecast = SIGNAL[~IS_TRAIN] * np.exp(-1.5 * NOISE_STD**2)  # for lognormal noise

    forecast = fit_and_forecast(network_class, NOISY_TARGET, kit.rmspe)

    assert kit.rmspe(target, forecast) < 1.05 * kit.rmspe(target, optimal_forecast)


@for_each_table_network
def test_fit_under_qlike_is_near_optimal_and_unbiased(network_class):
    target = NOISY_TARGET[~IS_TRAIN]
    optimal_forecast = SIGNAL[~IS_TRAIN] * np.exp(NOISE_STD**2)  # for lognormal noise

    forecast = fit_and_forecast(network_class, NOISY_TARGET, kit.qlike)

    assert kit.qlike(target, forecast) < 1.05 * kit.qlike(target, optimal_forecast)
    assert compute_bias(target, forecast) == pytest.approx(1, abs=0.06)


@for_each_table_network
def test_fit_under_log_loss_separates_classes(network_class):
    labels = (SIGNAL > 1).astype(float)

    probabilities = fit_and_forecast(network_class, labels, BalancedLogLoss())

    assert roc_auc_score(labels[~IS_TRAIN], probabilities) > 0.98


def test_graph_learns_from_other_stock(graph):
    assert compute_leader_rmspe(predict_series(graph, VALIDATION_TABLE)) < MAX_RMSPE_WITH_LEADER


def test_graph_attention_identifies_leading_stock(graph):
    attention = graph.attention(VALIDATION_TABLE)

    np.testing.assert_allclose(attention.sum(axis=1), 1)
    assert attention.idxmax(axis=1).tolist() == [0] * STOCK_COUNT


def test_graph_ignores_row_order(graph):
    np.testing.assert_allclose(graph.predict(VALIDATION_TABLE[::-1])[::-1], graph.predict(VALIDATION_TABLE), rtol=1e-5)


def test_graph_forecasts_single_stock_about_as_well_as_constant(graph):
    forecast = predict_series(graph, VALIDATION_TABLE.loc[[3]])

    constant_forecast = pd.Series(1.0, forecast.index)
    assert compute_leader_rmspe(forecast) < 1.1 * compute_leader_rmspe(constant_forecast)


def test_graph_uses_leading_stock_in_incomplete_cross_sections(graph):
    table = VALIDATION_TABLE.sample(frac=0.5, random_state=0)
    has_leader = table.index.isin(table.xs(0, level="stock_id").index, "time_id")

    forecast = predict_series(graph, table)

    constant_forecast = pd.Series(1.0, forecast.index[~has_leader])
    assert compute_leader_rmspe(forecast[has_leader]) < MAX_RMSPE_WITH_LEADER
    assert compute_leader_rmspe(forecast[~has_leader]) < 1.1 * compute_leader_rmspe(constant_forecast)


def test_graph_uses_leading_stock_among_unseen_stocks(graph):
    copy_count = 9  # the first copy keeps the training stock_ids
    copies = [
        VALIDATION_TABLE.rename(index={stock: stock + offset for stock in range(STOCK_COUNT)}, level="stock_id")
        for offset in range(0, copy_count * STOCK_COUNT, STOCK_COUNT)
    ]

    forecasts = graph.predict(pd.concat(copies)).reshape(copy_count, -1)

    losses = [kit.rmspe(LEADER_TARGET[~IS_TRAIN], forecast) for forecast in forecasts]
    assert max(losses) < 0.12  # stock 0 is one of 45, which dilutes the attention


def test_graph_ignores_stock_with_invalid_window(graph):
    is_valid = VALIDATION_TABLE.index.get_level_values("stock_id") != 0
    context = kit.Context(_full_table=VALIDATION_TABLE.assign(past_rv=np.where(is_valid, 1, np.nan)))

    forecast = graph.predict(VALIDATION_TABLE, context)

    np.testing.assert_allclose(forecast[is_valid], graph.predict(VALIDATION_TABLE[is_valid]), rtol=1e-5)


def test_tabnet_masks_identify_informative_columns():
    tabnet = fit_network(TabNet(decay=0.02), SIGNAL)

    np.testing.assert_allclose(tabnet.masks(TABLE.head(50)).sum(axis=1), 1, rtol=1e-5)
    assert set(pd.Series(tabnet.importance_).nlargest(2).index) == {"a", "b"}


def test_cnn_learns_from_raw_rows(market):
    data = kit.DataFolder(market)
    context = kit.Context(seconds=data.seconds("train"))
    trades = context.seconds("trade", data.target.index)
    early_trade_fraction = (trades.seconds_in_bucket < 100).groupby(KEY_COLUMNS).mean()
    y = 1 + early_trade_fraction.reindex(data.target.index, fill_value=0).to_numpy()
    table = pd.DataFrame({"constant": 0.0}, data.target.index)
    is_train = np.arange(len(y)) % 4 > 0

    cnn = CNN(epochs=150, decay=0).fit(table[is_train], y[is_train], context=context)

    assert np.corrcoef(cnn.predict(table[~is_train], context), y[~is_train])[0, 1] > 0.8


def test_cnn_requires_raw_rows():
    with pytest.raises(kit.InputError, match="cnn reads a book or trades"):
        CNN().fit(TABLE, SIGNAL)
