"""The attribution and the ablation, on forecasts whose causes are known."""

import numpy as np
import pytest

import kit
from kit.evaluation.ablation import LIGHTGBM_PARAMS, LIGHTGBM_ROUNDS
from kit.evaluation.feature_groups import assign_feature_groups
from tests.small_recipes import FunctionModel


@pytest.fixture(scope="module")
def cv(market):
    return kit.cross_validate(kit.recipe("forecast"), market, 2)


def test_effects_sum_to_out_of_fold_forecast(cv):
    explanation = cv.explanation

    reconstructed = explanation.start * np.exp(explanation.effects.sum(axis=1))
    np.testing.assert_allclose(reconstructed, explanation.forecast, rtol=1e-9)
    np.testing.assert_allclose(explanation.forecast, cv.oof.prediction[explanation.forecast.index], rtol=1e-5)


def test_effects_of_multiplicative_model_are_its_log_factors(market):
    model = FunctionModel(lambda table: table.book_depth_mean**0.05 / 1.4 * (table.trade_seconds_count / 100) ** 0.1)
    cv = kit.cross_validate(kit.recipe("baseline").replace(steps=[], model=model), market, 2)

    effects = cv.explanation.effects

    depth = kit.build_table(cv.data, cv.recipe.features).book_depth_mean
    expected = 0.05 * np.log(depth[effects.index] / depth.iloc[cv.folds[-1].train_rows].median())
    np.testing.assert_allclose(effects["Depth and order flow"], expected, atol=1e-5)
    assert set(effects.columns[effects.abs().max() > 0]) == {"Depth and order flow", "Trading activity"}


def test_explain_rejects_unknown_column(cv):
    with pytest.raises(kit.InputError, match="Did you mean 'excess_rv'"):
        cv.explain({"excess_vr": "mine"})


def test_each_user_component_is_group_and_informative_step_is_significant_stage(market):
    data, base = kit.DataFolder(market), kit.recipe("forecast")
    log_target = np.log(data.target)

    @kit.step
    def oracle(table):
        return log_target.reindex(table.index) - table.relative_rv

    noise_features = [kit.book_feature(name=f"noise{n}")(lambda book, n=n: book.bid_size1 % (n + 2)) for n in range(7)]
    recipe = base.replace(features=[*base.features, *noise_features], steps=[*base.steps[:-1], oracle, base.steps[-1]])

    cv = kit.cross_validate(recipe, data, 2)

    assert cv.explanation.importance.index[0] == "Yours: oracle"
    assert cv.explanation.importance.index.str.startswith("Yours: ").sum() == 8
    assert cv.ladder.high["+ oracle"] < 0


def test_ablation_runs_from_past_volatility_to_blend(cv):
    last_fold = cv.oof[cv.oof.fold == 1]
    columns = {"past volatility": "naive", "the recipe's LightGBM": "lightgbm", "the blend": "prediction"}

    benchmarks, modelled = (
        ["past volatility", "scaled past volatility"],
        ["raw LightGBM", "+ relative", "+ first_guess"],
    )
    assert list(cv.ladder.index[:6]) == [*benchmarks, *modelled, "+ market"]
    assert cv.ladder.attrs["benchmark_count"] == len(benchmarks)
    for stage, column in columns.items():
        assert cv.ladder.score[stage] == pytest.approx(kit.rmspe(last_fold.target, last_fold[column]))
    assert cv.ladder.change.iloc[1:].tolist() == pytest.approx(cv.ladder.score.diff().iloc[1:].tolist())


def test_raw_stage_equals_recipe_without_steps(cv, market):
    recipe = kit.recipe("forecast").replace(steps=[], model=kit.models.LightGBM(LIGHTGBM_PARAMS, LIGHTGBM_ROUNDS))

    expected = kit.cross_validate(recipe, market, list(cv.splitter)[-1:]).score

    assert cv.ladder.score["raw LightGBM"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("column", "origin", "expected_group"),
    [
        ("past_rv", "", "Volatility in the window"),
        ("excess_rv", "market", "Volatility in the window"),
        ("market_spread", "market", "Market-wide level"),
        ("excess_book_pace20", "market", "Volatility trend in the window"),
        ("market_hour", "lags", "Time of day and week"),
        ("extra_spread", "", "Precomputed columns"),
    ],
)
def test_built_in_column_has_expected_group(column, origin, expected_group):
    assert assign_feature_groups([column], {column: origin}, [], 600) == {column: expected_group}
