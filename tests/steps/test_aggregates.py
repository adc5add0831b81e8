"""The aggregate steps, against values computed by hand."""

import numpy as np
import pytest

import kit
from kit.steps import StockAggregates, TargetEncoding, TargetNorms, Tau, TimeAggregates
from kit.steps.context import DEFAULT_CONTEXT
from kit.steps.pipeline import PipelineState, fit_steps


@pytest.fixture
def table(make_table):
    columns = make_table(
        past_rv=[[1, 3], [5, 11]], trade_seconds_count=[[4, 0], [1, 16]], trade_orders_sum=[[33, 0], [1, 1]]
    )
    return columns.assign(window=600)


@pytest.mark.parametrize(("name", "expected_count"), [("baseline", 28), ("clusters", 245)])
def test_published_recipe_has_published_input_count(timed_market, name, expected_count):
    forecaster = kit.recipe(name, {"model.rounds": 1}).fit(timed_market)

    assert len(forecaster.columns) == expected_count


def test_tau_is_inverse_square_root_of_counts(table):
    columns = Tau().transform(table)

    np.testing.assert_array_equal(columns.tau_seconds, [0.5, np.nan, 1, 0.25])
    assert columns.tau_orders_change[0, 0] == pytest.approx(0.1 - 33**-0.5)


def test_time_aggregates_summarize_cross_section(table):
    columns = TimeAggregates().transform(table)

    assert columns.loc[0, 0].tolist() == pytest.approx([3, 8**0.5, 5, 1])


def test_stock_aggregates_summarize_training_buckets(table):
    columns = StockAggregates().fit(table, None).transform(table)

    assert columns.loc[1, 0].tolist() == pytest.approx([8, 18**0.5, 11, 5])


def test_target_norms_summarize_log_ratio_to_past_rv(make_table):
    table = make_table(relative_rv=[[0, 1], [0, 0]], target=np.exp([[1, 4], [-1, -1]]))

    columns = TargetNorms().fit(table, table.target).transform(table)

    np.testing.assert_allclose(columns.loc[[(0, 0), (1, 0)]], [[2, 0.5**0.5], [-1, 0.5**0.5]])


def test_target_encoding_of_training_row_excludes_its_time_id(make_table):
    table = make_table(past_rv=np.random.default_rng(0).uniform(0.001, 0.01, (8, 60)))
    is_changed = table.index.get_level_values("time_id") == 0

    def encode(target):
        _, state = fit_steps([TargetEncoding()], PipelineState(table), target, np.arange(len(table)), DEFAULT_CONTEXT)
        return state.table.stock_mean_target

    before = encode(table.past_rv)
    after = encode(table.past_rv.mask(is_changed, 1.0))

    assert before[is_changed].equals(after[is_changed])
    assert not before.equals(after)
