"""Blends of models."""

import pytest

import kit
from kit.models import MLP, Blend, Linear
from tests.models.tables import TRAIN_ROWS, fit_model


def test_named_members_numbers_repeated_names():
    assert list(Blend([Linear(), Linear(1.0), MLP()]).named_members) == ["linear", "linear2", "mlp"]


def test_sized_weights_depend_on_row_count():
    row_count = len(TRAIN_ROWS)

    blend = fit_model(Blend([Linear(), Linear(1.0), MLP(epochs=1)], "sized"))

    expected = {"linear": 0.43, "linear2": 0.43, "mlp": 0.7 * row_count / (row_count + 4000)}
    assert blend.weights_ == pytest.approx(expected)


@pytest.mark.parametrize(
    ("members", "weights", "message"),
    [
        ([], "equal", "members is empty"),
        ([Linear], "equal", "is no model"),
        ([Linear()], "learned", "Did you mean 'learnt'"),
    ],
)
def test_blend_rejects_invalid_arguments(members, weights, message):
    with pytest.raises(kit.InputError, match=message):
        Blend(members, weights)
