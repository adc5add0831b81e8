"""Folds hold whole time_ids, and training rows never overlap validation rows."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.model_selection import GroupKFold, KFold, LeaveOneGroupOut, StratifiedKFold, TimeSeriesSplit

import kit
from kit import Folds
from kit.forecasting.splitters import make_splitter

ROW_SECONDS = 1200


def make_keys(time_ids, stock_count=3):
    return pd.MultiIndex.from_product([range(stock_count), time_ids], names=["stock_id", "time_id"])


def split_keys(keys, folds, start_seconds=None):
    starts = None if start_seconds is None else pd.to_datetime(start_seconds, unit="s")
    data = SimpleNamespace(target=pd.Series(1.0, keys), starts=starts, window=ROW_SECONDS, horizon=0)
    return make_splitter(data, folds)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "folds", [Folds(), 3, KFold(4, shuffle=True, random_state=0), GroupKFold(3), LeaveOneGroupOut()], ids=str
)
def test_each_time_id_is_validated_once_and_not_trained_on_in_that_fold(folds):
    keys = make_keys(range(23))
    time_ids = keys.get_level_values("time_id")

    splits = list(split_keys(keys, folds))

    assert sorted(np.concatenate([validation for _, validation in splits])) == list(range(len(keys)))
    for train, validation in splits:
        assert set(time_ids[train]).isdisjoint(time_ids[validation])


@pytest.mark.parametrize("folds", [Folds(count=3), TimeSeriesSplit(3)], ids=["built-in", "scikit-learn"])
def test_walk_forward_expands_in_time_order(folds):
    start_seconds = pd.Series(np.arange(12.0) * ROW_SECONDS, np.random.default_rng(0).permutation(12))

    splitter = split_keys(make_keys(range(12), 1), folds, start_seconds)

    positions = [[sorted(start_seconds[rows] // ROW_SECONDS) for rows in fold] for fold in splitter]
    assert splitter.walks_forward
    assert positions == [[list(range(stop)), [stop, stop + 1, stop + 2]] for stop in (3, 6, 9)]


@settings(max_examples=40)
@given(stride=st.integers(200, 1500), kind=st.sampled_from(["walk_forward", "time_id"]), count=st.integers(2, 5))
def test_no_training_row_overlaps_validation_row(stride, kind, count):
    start_seconds = pd.Series(np.arange(90.0) * stride)
    keys = make_keys(start_seconds.index)
    row_starts = start_seconds[keys.get_level_values("time_id")].to_numpy()

    splitter = split_keys(keys, Folds(kind=kind, count=count), start_seconds)

    for fold in splitter:
        for train, validation in (fold, splitter.split_holdout(fold[0], 0.1)):
            gaps = row_starts[validation][:, None] - row_starts[train]
            assert (gaps if kind == "walk_forward" else abs(gaps)).min() >= ROW_SECONDS


def test_random_rows_share_time_ids_and_are_described_as_optimistic():
    keys = make_keys(range(20))

    splitter = split_keys(keys, Folds(kind="rows"))

    train, validation = next(iter(splitter))
    assert set(keys[train].unique("time_id")) & set(keys[validation].unique("time_id"))
    assert "optimistic" in splitter.description


def test_user_defined_fold_is_purged():
    start_seconds = pd.Series(np.arange(10.0) * 600)
    is_train = ~start_seconds.index.isin([4, 5])

    [(train, validation)] = split_keys(make_keys(start_seconds.index, 1), [(is_train, [4, 5])], start_seconds)

    assert train.tolist() == [0, 1, 2, 7, 8, 9]
    assert validation.tolist() == [4, 5]


@pytest.mark.parametrize(
    ("folds", "message"),
    [
        (Folds(), "4 time_ids.*need 5"),
        (Folds(kind="walk_forward"), "times.csv"),
        ([([0, 1, 2, 3], [4, 5])], "Split on whole time_ids"),
        ([([0, 1], [99])], "positions in data.target"),
        ([], "no fold"),
        (StratifiedKFold(2), "StratifiedKFold cannot split"),
    ],
)
def test_invalid_folds_raise(folds, message):
    with pytest.raises(kit.InputError, match=message):
        list(split_keys(make_keys(range(4)), folds))
