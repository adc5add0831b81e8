"""The behavior that all built-in models share. The PyTorch models are tested in networks/."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import kit
from kit.forecasting.loading import STORED_CLASSES
from kit.metrics.losses import BalancedLogLoss
from kit.models import GOSS, MLP, MODEL_CLASSES, SVM, CatBoost, Forest, LightGBM, Linear, XGBoost
from kit.storage import serialization
from tests.models.tables import MAX_RMSPE, TABLE, TARGET, VALIDATION_ROWS, compute_validation_rmspe, fit_model

pytestmark = pytest.mark.xdist_group("models")

MODELS = [
    LightGBM(rounds=60, patience=10),
    GOSS(rounds=60, patience=10),
    XGBoost(rounds=60, patience=10),
    CatBoost(rounds=60, patience=10),
    Forest({"n_estimators": 20, "min_samples_leaf": 3}),
    SVM(),
    Linear(),
    MLP(epochs=20),
]
LABELS = (np.median(TARGET) < TARGET).astype(float)

for_each_model = pytest.mark.parametrize("name", [model.name for model in MODELS])
for_each_task = pytest.mark.parametrize("task", ["regression", "classification"])


@pytest.fixture(scope="module")
def fitted_models():
    return {
        "regression": {model.name: fit_model(model) for model in MODELS},
        "classification": {model.name: fit_model(model, LABELS, BalancedLogLoss()) for model in MODELS},
    }


@for_each_model
def test_fit_learns_regression(fitted_models, name):
    assert compute_validation_rmspe(fitted_models["regression"][name]) < MAX_RMSPE


@for_each_model
def test_fit_learns_class_probabilities(fitted_models, name):
    probabilities = fitted_models["classification"][name].predict(TABLE.take(VALIDATION_ROWS))

    assert roc_auc_score(LABELS[VALIDATION_ROWS], probabilities) > 0.9
    assert probabilities.min() >= 0
    assert probabilities.max() <= 1


@for_each_model
@for_each_task
def test_saved_model_loads_without_pickle(fitted_models, task, name, tmp_path, monkeypatch):
    model = fitted_models[task][name]
    monkeypatch.delattr(serialization, "pickles")

    serialization.write_objects(tmp_path / "saved", model, {})
    loaded = serialization.read_objects(tmp_path / "saved", STORED_CLASSES)

    np.testing.assert_array_equal(loaded.predict(TABLE), model.predict(TABLE))


@for_each_model
@for_each_task
def test_predict_ignores_order_of_columns_and_levels(fitted_models, task, name):
    model = fitted_models[task][name]
    reordered = TABLE.iloc[:, ::-1].assign(kind=TABLE.kind.cat.reorder_categories(["工", "y", "x"]))

    np.testing.assert_array_equal(model.predict(reordered), model.predict(TABLE))


@for_each_model
@for_each_task
def test_predict_is_finite_for_unseen_levels_and_non_finite_inputs(fitted_models, task, name):
    table = TABLE.head().assign(kind="unseen", a=np.inf, noise=np.nan)

    assert np.isfinite(fitted_models[task][name].predict(table)).all()


def test_fit_names_model_when_library_rejects_parameter():
    with pytest.raises(kit.InputError, match="The model lightgbm cannot be fitted.*learning_rate"):
        fit_model(LightGBM({"learning_rate": -1}))


@pytest.mark.parametrize("name", MODEL_CLASSES)
def test_from_settings_accepts_bounds_of_search_space(name):
    model_class = MODEL_CLASSES[name]
    settings = {key: lower_bound for key, (lower_bound, _) in model_class.search_space.items()}

    params = model_class.from_settings(settings, rounds=5, patience=None).get_params()

    assert settings.items() <= params.get("params", params).items()


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"epoch": 3}, "unknown key 'model.mlp.epoch'. Did you mean 'epochs'"), ({"networks": 0}, "mlp.networks is 0")],
)
def test_from_settings_rejects_invalid_settings(settings, message):
    with pytest.raises(kit.InputError, match=message):
        MLP.from_settings(settings, rounds=5, patience=None)
