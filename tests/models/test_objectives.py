"""Training under QLIKE. The PyTorch models are tested in networks/."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge

import kit
from kit.models import GOSS, MLP, SVM, Blend, CatBoost, Forest, LightGBM, Linear, XGBoost
from tests.models.tables import simulate_skewed_variances

MODELS = [
    LightGBM(),
    GOSS(),
    XGBoost(),
    CatBoost(),
    Forest(),
    SVM(),
    Linear(),
    MLP(alpha=0.001),  # the default penalty is meant for a hundred noisy columns
    Ridge(),
]


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_fit_under_qlike_forecasts_mean_variance(model):
    table, variance = simulate_skewed_variances()

    blend = Blend([model]).fit(table, variance, context=kit.Context(kit.qlike))

    np.testing.assert_allclose(blend.predict(table[:2]), [1, 2], rtol=0.1)
