"""A traced formula has the same result as in NumPy, and an untraceable one falls back to NumPy."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kit
from kit.data.partitions import read_stock
from kit.features.engine.program import Program

BUCKET_SECONDS = 600
LEAF_EXPRESSIONS = ["rows.price", "rows.size", "rows.seconds_in_bucket", "rows.diff(rows.price)", "rows.book.bid_size1"]
UNARY_TEMPLATES = [
    "-{}",
    "abs({})",
    "np.sqrt({})",
    "np.log({})",
    "np.rint({})",
    "({})**2",
    "({})**0.5",
    "2 / ({})",
    "rows.previous({})",
    "rows.log_return({})",
    "rows.per_bucket('max', {})",
]
BINARY_TEMPLATES = [
    "({}) + ({})",
    "({}) - ({})",
    "({}) * ({})",
    "({}) / ({})",
    "np.minimum({}, {})",
    "np.maximum({}, {})",
    "1.0 * (({}) < ({}))",
    "1.0 * (({}) != ({}))",
    "np.where(({}) > 1, {}, 0)",
    "0.0 + ((({}) > 0) & (({}) >= 1))",
]


def apply_templates(operands):
    unary_expressions = st.builds(str.format, st.sampled_from(UNARY_TEMPLATES), operands)
    binary_expressions = st.builds(str.format, st.sampled_from(BINARY_TEMPLATES), operands, operands)
    return unary_expressions | binary_expressions


def compile_formula(expression):
    return eval(f"lambda rows: {expression}", {"np": np})


def make_feature(formula):
    stats = ["sum", "count", "min", "last", "median"]
    return kit.trade_feature(stats=stats, last=[BUCKET_SECONDS, 100], name="x")(formula)


def is_fully_traced(program):
    return all(isinstance(program_input.name_or_formula, str) for program_input in program.inputs)


@pytest.fixture(scope="module")
def data(market):
    return kit.DataFolder(market)


@pytest.fixture(scope="module")
def first_stock(data):
    return {
        source: read_stock(data.find_partitions(source, "train")[0], source, BUCKET_SECONDS) for source in data.sources
    }


@settings(max_examples=60)
@given(expression=st.recursive(st.sampled_from(LEAF_EXPRESSIONS), apply_templates, max_leaves=4))
def test_traced_formula_matches_numpy(data, first_stock, expression):
    formula = compile_formula(expression)
    feature = make_feature(formula)
    # len() needs real arrays, which forces the fallback.
    numpy_program = Program([make_feature(lambda rows: len(rows) and formula(rows))], BUCKET_SECONDS)
    expected = numpy_program.run(first_stock["trade"], lambda: first_stock["book"]).T

    table = kit.build_features(data, [feature], stocks=[0])

    assert is_fully_traced(Program([feature], BUCKET_SECONDS))
    assert not is_fully_traced(numpy_program)
    np.testing.assert_allclose(table, expected, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize(
    "expression",
    [
        "(rows.size > 99) + (rows.size > 9)",
        "rows.size.astype(int) % 7",
        "np.tanh(rows.size / 99)",
        "rows.size.clip(5, 50)",
    ],
)
def test_untraceable_formula_keeps_numpy_semantics(data, expression):
    formula = compile_formula(expression)

    table = kit.build_features(data, [make_feature(formula)], stocks=[0])

    trades = data.seconds("train")("trade", table.index)
    values = formula(SimpleNamespace(size=trades["size"].to_numpy(float)))
    expected = pd.Series(values, trades.index, dtype=float).groupby(trades.index.names).sum()
    np.testing.assert_allclose(table.trade_x_sum[expected.index], expected)
