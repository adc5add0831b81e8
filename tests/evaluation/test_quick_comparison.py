"""`kit.quick_compare`."""

import numpy as np
import pytest

import kit
from kit.evaluation import quick_comparison
from kit.features import cache, trade
from kit.metrics.bootstrap import LossDifference
from kit.models import Linear

BASE_RECIPE = kit.recipe("forecast").replace(model=Linear(alpha=1))


def test_scores_equal_cross_validation_on_small_data(market):
    recipes = [BASE_RECIPE.replace(steps=BASE_RECIPE.steps[:step_count]) for step_count in (0, 1)]
    data = kit.DataFolder(market)
    before, after = (kit.cross_validate(recipe, data) for recipe in recipes)

    comparison = kit.quick_compare(*recipes, data)

    expected_change = kit.rmspe.difference(before.oof.target, before.oof.prediction, after.oof.prediction)
    assert (comparison.before, comparison.after) == pytest.approx((before.score, after.score))
    assert comparison.change == pytest.approx(expected_change)


def test_verdict_follows_informative_column(market):
    data = kit.DataFolder(market)
    log_target = np.log(data.target)

    @kit.step
    def oracle(table):
        return log_target.reindex(table.index) - table.relative_rv

    with_oracle = BASE_RECIPE.replace(steps=[BASE_RECIPE.steps[0], oracle, *BASE_RECIPE.steps[1:]])

    assert repr(kit.quick_compare(BASE_RECIPE, with_oracle, data, 2)).startswith("Better: RMSPE goes from")
    assert kit.quick_compare(with_oracle, BASE_RECIPE, data, 2).change.verdict == "worse"
    assert kit.quick_compare(BASE_RECIPE, BASE_RECIPE, data, 2).change == (0, 0, 0)


def test_large_data_gets_two_folds_with_limited_training_rows(market, monkeypatch):
    row_counts = []

    class RecordingLinear(Linear):
        def fit(self, table, *args):
            row_counts.append(len(table))
            return super().fit(table, *args)

    monkeypatch.setattr(quick_comparison, "MAX_TRAIN_ROW_COUNT", 160)

    kit.quick_compare(BASE_RECIPE, BASE_RECIPE.replace(model=RecordingLinear()), market)

    assert row_counts == pytest.approx([150, 150], abs=10)


def test_only_uncached_features_are_computed(market, monkeypatch):
    data, computed_features = kit.DataFolder(market), []
    compute_features = cache.compute_features

    def record_features(data, features, *args, **kwargs):
        computed_features.extend(features)
        return compute_features(data, features, *args, **kwargs)

    kit.cross_validate(BASE_RECIPE, data, 2)
    monkeypatch.setattr(cache, "compute_features", record_features)

    kit.quick_compare(BASE_RECIPE, BASE_RECIPE.replace(features=[*BASE_RECIPE.features, trade.uptick]), data, 2)

    assert computed_features == [trade.uptick]


@pytest.mark.parametrize(
    ("change", "expects_warning"),
    [
        ((0.0024, 0.0006, 0.0044), True),
        ((-0.0003, -0.0006, -0.0001), True),
        ((-0.02, -0.03, -0.01), False),
        ((0.001, -0.001, 0.003), False),
    ],
)
def test_small_significant_change_has_seed_warning(change, expects_warning):
    comparison = quick_comparison.QuickComparison(0.39, 0.39 + change[0], LossDifference(*change), "rmspe", "", [])

    assert ("another seed" in repr(comparison)) == expects_warning
