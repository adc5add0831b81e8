"""The NumPy multilayer perceptron."""

import numpy as np
import pytest

from kit.models import MLP
from kit.models.mlp import _backpropagate, _compute_activations
from tests.models.tables import TABLE, fit_model


def test_alpha_changes_forecast_on_small_data():
    weakly_penalized = fit_model(MLP(alpha=0.001)).predict(TABLE)
    strongly_penalized = fit_model(MLP(alpha=0.1)).predict(TABLE)

    assert not np.allclose(weakly_penalized, strongly_penalized)


def test_backpropagate_matches_finite_differences():
    rng = np.random.default_rng(1)
    penalty = 0.3
    perturbation = 1e-7
    layers = MLP(layers=(4, 3))._initialize_layers(5, rng)
    x = rng.normal(size=(7, 5))
    y = rng.normal(size=(7, 1))

    def compute_loss():
        squared_error = ((_compute_activations(layers, x)[-1] - y) ** 2).sum()
        squared_norm = sum((layer[:, :-1] ** 2).sum() for layer in layers)
        return (squared_error + penalty * squared_norm) / 2 / len(x)

    *layer_inputs, scores = _compute_activations(layers, x)
    gradients = _backpropagate(layers, layer_inputs, scores - y, penalty)

    for layer, gradient in zip(layers, gradients, strict=True):
        for index in np.ndindex(layer.shape):
            loss_before = compute_loss()
            layer[index] += perturbation
            assert (compute_loss() - loss_before) / perturbation == pytest.approx(gradient[index], abs=1e-4)
