"""The parameters and objectives of LightGBM, XGBoost and CatBoost."""

import sys

import numpy as np
import pytest

import kit
from kit.models import GOSS, CatBoost, LightGBM, XGBoost
from kit.models.lightgbm import read_canonical_names
from tests.models.tables import MAX_RMSPE, TABLE, compute_validation_rmspe, fit_model


def fit_and_predict(model):
    return fit_model(model).predict(TABLE)


def test_goss_differs_from_plain_lightgbm():
    assert not np.array_equal(fit_and_predict(GOSS(rounds=30)), fit_and_predict(LightGBM(rounds=30)))


def test_later_alias_overrides_earlier_name():
    params = {"learning_rate": 0.5, "eta": 0.1}  # 0.1 is LightGBM's default

    np.testing.assert_array_equal(fit_and_predict(LightGBM(params, 30)), fit_and_predict(LightGBM(rounds=30)))


@pytest.mark.parametrize(
    ("booster_class", "name", "alias", "value"),
    [
        (XGBoost, "learning_rate", "eta", 0.5),
        (XGBoost, "seed", "random_state", 7),
        (XGBoost, "lambda", "reg_lambda", 500),
        (CatBoost, "learning_rate", "eta", 0.5),
        (CatBoost, "random_seed", "random_state", 7),
        (CatBoost, "loss_function", "objective", "MAE"),
        (CatBoost, "iterations", "n_estimators", 3),
    ],
)
def test_alias_has_same_effect_as_name(booster_class, name, alias, value):
    params = {"subsample": 0.5}  # so that the seed matters

    default_forecast = fit_and_predict(booster_class(params, 10))
    named_forecast = fit_and_predict(booster_class(params | {name: value}, 10))
    aliased_forecast = fit_and_predict(booster_class(params | {alias: value}, 10))

    np.testing.assert_array_equal(aliased_forecast, named_forecast)
    assert not np.array_equal(named_forecast, default_forecast)


@pytest.mark.parametrize(
    "model",
    [
        CatBoost({"loss_function": "Poisson"}, 100),
        CatBoost({"loss_function": "Tweedie:variance_power=1.5", "verbose": 0}, 100),
        XGBoost({"objective": "reg:gamma"}, 100),
        LightGBM({"objective": "gamma"}, 60),
        LightGBM({"linear_tree": True}, 60),
    ],
    ids=lambda model: str(model.params),
)
def test_library_objective_forecasts_on_scale_of_target(model):
    assert compute_validation_rmspe(fit_model(model)) < MAX_RMSPE


@pytest.mark.parametrize(
    "model",
    [
        LightGBM({"objective": "quantile", "alpha": 0.9, "num_leaves": 2}, 50),
        XGBoost({"objective": "reg:quantileerror", "quantile_alpha": 0.9, "max_depth": 1}, 50),
        CatBoost({"loss_function": "Quantile:alpha=0.9", "depth": 1}, 50),
    ],
    ids=lambda model: model.name,
)
def test_quantile_objective_has_nominal_coverage(model):
    y = np.random.default_rng(1).lognormal(0, 0.5, len(TABLE))

    quantiles = fit_model(model, y).predict(TABLE)

    assert np.mean(y <= quantiles) == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("constraints", [[-1, 0, 0, 0], "-1,0,0,0", {"a": -1}], ids=str)
def test_monotone_constraints_hold(constraints):
    increasing_rows = TABLE.iloc[[1] * 9].assign(a=np.linspace(-2, 2, 9))

    forecast = fit_model(LightGBM({"monotone_constraints": constraints}, 30)).predict(increasing_rows)

    assert (np.diff(forecast) <= 0).all()


@pytest.mark.parametrize(("constraints", "message"), [([1], "needs 4 values"), ({"nois": 1}, "Did you mean 'noise'")])
def test_monotone_constraints_must_match_columns(constraints, message):
    with pytest.raises(kit.InputError, match=message):
        fit_model(LightGBM({"monotone_constraints": constraints}))


def test_canonical_names_cover_installed_lightgbm():
    from lightgbm.basic import _ConfigAliases

    expected = {alias: name for name, aliases in _ConfigAliases._get_all_param_aliases().items() for alias in aliases}

    assert expected.items() <= read_canonical_names().items()


def test_missing_library_error_gives_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "xgboost", None)

    with pytest.raises(kit.InputError, match="-m pip install xgboost catboost"):
        XGBoost()
