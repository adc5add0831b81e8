"""User-defined code can be saved and restored, whatever it refers to."""

import pickle
import threading
from functools import partial

import numba
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import kit
from kit.features.book import spread1, wap1
from kit.models import Linear
from kit.storage import pickles

WEIGHTS = np.array([0.25, 0.75])
SIZE_COLUMNS = {"top": ("bid_size1", "ask_size1")}
halve = partial(np.multiply, 0.5)


@numba.njit
def square(values):
    return values * values


def sum_sizes(book, level="top"):
    return sum(weight * book[name] for weight, name in zip(WEIGHTS, SIZE_COLUMNS[level], strict=True))


def make_feature(power):
    """Return a feature that refers to a closure, globals, a partial, a Numba function and a built-in feature."""

    @kit.book_feature(stats=["mean", "max"], last=[200], name=f"mixed{power}")
    def mixed(book: "Undefined") -> np.ndarray:  # noqa: F821
        return expit(halve(np.log(sum_sizes(book)))) ** power * square(wap1(book))

    return mixed


@pytest.mark.parametrize("is_other_python", [False, True])
@pytest.mark.parametrize("feature", [make_feature(2), spread1.over("std")], ids=["user-defined", "built-in"])
def test_unpickled_feature_computes_same_columns(market, feature, is_other_python, monkeypatch):
    content, data = pickles.dumps(feature), kit.DataFolder(market)
    if is_other_python:
        monkeypatch.setattr(pickles, "MAGIC_NUMBER", b"")

    restored = pickle.loads(content)

    pd.testing.assert_frame_equal(kit.build_features(data, [restored]), kit.build_features(data, [feature]))


def test_forecaster_keeps_globals_from_training(market, monkeypatch):
    forecaster = kit.Recipe([make_feature(2)], model=Linear()).fit(market)
    expected = forecaster.predict(market)

    monkeypatch.setitem(globals(), "WEIGHTS", np.array([5.0, 0.0]))

    pd.testing.assert_frame_equal(forecaster.predict(market), expected)


def test_unpickling_does_not_modify_live_class(monkeypatch):
    class WeightSum:
        def compute(self):
            return WEIGHTS.sum()

    copy = pickles.copy_by_value(WeightSum())
    monkeypatch.setitem(globals(), "WEIGHTS", np.array([5.0]))

    assert WeightSum().compute() == 5
    assert copy.compute() == 1


def test_dumps_rejects_reference_to_lock():
    lock = threading.Lock()

    @kit.book_feature
    def locked(book):
        with lock:
            return book.bid_size1

    with pytest.raises(kit.InputError, match="feature locked.* cannot be saved"):
        pickles.dumps(locked)


def test_dumps_rejects_local_import_of_user_module():
    import tests.small_recipes  # noqa: F401

    @kit.book_feature
    def with_local_import(book):
        from tests.small_recipes import SMALL_MODEL_CHANGES

        return book.bid_size1 * len(SMALL_MODEL_CHANGES)

    with pytest.raises(kit.InputError, match="Import it at the top"):
        pickles.dumps(with_local_import)
