"""The `run` object: its components, its scores, and the freshness of its cached features."""

import os
import shutil
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kit
from kit.features import cache
from tests.workspaces import replace_use_call, train_and_save

BOOK_NOTEBOOK = Path("notebooks/02_book_features.ipynb")
BOOK_PARTITION = Path("data/book_train.parquet/stock_id=1/part.parquet")
LINEAR_CHANGES = {"model": {"use": "linear"}, "folds.count": 2}
FEATURE_CELL = """
@kit.book_feature(stats=["max"])
def mine(book):
    return 0 * book.bid_size1 + {value}
run.use(book_features=[mine])
"""
USER_MODULE = """
import kit
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold

depth = kit.book_feature(name="top")(lambda book: book.bid_size1)
model = Ridge(1e9)
folds = KFold(3)

@kit.step
def rank(table):
    return table.past_rv.groupby("time_id").rank()
"""
USER_PARAMS = "features: [baseline, Mine.depth]\nsteps: [Mine:rank]\nmodel: Mine.model\nfolds: {kind: Mine.folds}"


def test_cross_validate_rejects_table_and_suggests_step(current_workspace):
    run = kit.open_run("baseline", "data")
    table = kit.build_table(run.data, run.recipe.features).assign(mine=1)

    with pytest.raises(kit.InputError, match="@kit.step"):
        kit.cross_validate(run.recipe, table)


def test_scored_uses_current_components(current_workspace):
    run = kit.open_run("baseline", "data", changes=LINEAR_CHANGES)
    original_oof, _ = run.scored()

    replace_use_call(BOOK_NOTEBOOK, FEATURE_CELL.format(value="book.ask_size1"))
    oof, _ = run.scored()

    assert not oof.prediction.equals(original_oof.prediction)


def test_params_name_components_of_user_module(current_workspace):
    Path("Mine.py").write_text(USER_MODULE)
    Path("params/mine.yml").write_text(USER_PARAMS)

    run = kit.open_run("mine", "data")
    cv = kit.cross_validate(run.recipe, run.data, run.folds)

    assert set(cv.columns) >= {"book_top_mean", "rank"}
    assert cv.summary.endswith("3 folds of whole time_ids, by KFold.")
    assert kit.recipe("mine").model.named_members["model"].alpha == 1e9


def run_and_predict(directory, seed):
    train_and_save("baseline", "data", directory, LINEAR_CHANGES | {"seed": seed, "overwrite": True})
    return kit.predict(directory, "data"), pd.read_parquet(f"{directory}/oof.parquet")


@pytest.mark.usefixtures("without_report_sections")
@settings(max_examples=4)
@given(st.lists(st.sampled_from(["feature", "helper", "targets", "book", "seed", "run"]), min_size=4, max_size=6))
def test_run_after_any_edits_equals_run_in_new_directory(tmp_path_factory, market, monkeypatch, actions):
    monkeypatch.chdir(kit.init(tmp_path_factory.mktemp("edits") / "workspace"))
    shutil.copytree(market, "data")
    Path("helpers.py").write_text("POWER = 1")
    seed = 0
    for number, action in enumerate(["feature", "run", *actions], 2):
        if action == "feature":
            value = f"(book.ask_size1 % {number}00) ** helpers.POWER"
            replace_use_call(BOOK_NOTEBOOK, "import helpers" + FEATURE_CELL.format(value=value))
        elif action == "helper":
            Path("helpers.py").write_text(f"POWER = 1 / {number}")
        elif action == "targets":
            (kit.DataFolder("data").target ** 1.01).to_csv("data/train.csv")
        elif action == "book":
            pd.read_parquet(BOOK_PARTITION).iloc[::2].to_parquet(BOOK_PARTITION)
        elif action == "seed":
            seed = number
        else:
            run_and_predict("reused", seed)

    forecast, oof = run_and_predict("reused", seed)

    expected_forecast, expected_oof = run_and_predict("new", seed)
    pd.testing.assert_frame_equal(forecast, expected_forecast, check_exact=True)
    pd.testing.assert_frame_equal(oof, expected_oof, check_exact=True)


@pytest.fixture
def is_recomputed(current_workspace, monkeypatch):
    """A function that builds a shipped recipe's feature table, and returns whether the cache missed."""
    calls = []
    compute_features = cache.compute_features

    def record_and_compute(*args, **kwargs):
        calls.append(args)
        return compute_features(*args, **kwargs)

    def build_table(recipe_name):
        calls.clear()
        kit.build_table(kit.DataFolder("data", ["book"], cache="cache"), kit.recipe(recipe_name).features)
        return bool(calls)

    monkeypatch.setattr(cache, "compute_features", record_and_compute)
    return build_table


def test_feature_cache_computes_each_feature_set_once(is_recomputed):
    results = [is_recomputed(name) for name in ("baseline", "baseline", "clusters", "baseline")]

    assert results == [True, False, True, False]


def test_feature_cache_detects_edit_that_keeps_size_and_modification_time(is_recomputed):
    is_recomputed("baseline")
    stat = BOOK_PARTITION.stat()
    content = bytearray(BOOK_PARTITION.read_bytes())

    content[100] ^= 1
    BOOK_PARTITION.write_bytes(content)
    os.utime(BOOK_PARTITION, ns=(stat.st_atime_ns, stat.st_mtime_ns))

    assert is_recomputed("baseline")
    assert not is_recomputed("baseline")


def test_feature_cache_detects_edited_source(is_recomputed, monkeypatch):
    is_recomputed("baseline")

    monkeypatch.setattr(cache, "hash_source", lambda *_: "edited")

    assert is_recomputed("baseline")
