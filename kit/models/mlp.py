"""An ensemble of small multilayer perceptrons in NumPy.

Each layer is one array of shape (network_count, input_count + 1, output_count), whose last input row is the bias.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from kit._runtime.components import declare_fitted_field
from kit.models.adam import Adam
from kit.models.base import Model
from kit.models.network_targets import cap_weights, compute_target_transform
from kit.steps.context import Context

PENALTY_REFERENCE_ROW_COUNT = 800_000 / 3  # with fewer rows, alpha is multiplied by this over the row count
MAX_PENALTY_FACTOR = 10
VARIANCE_PENALTY_FACTOR = 2  # variance is noisier than volatility
INITIAL_BATCHES_PER_EPOCH = 800
INITIAL_BATCH_SIZE_RANGE = (64, 256)
SEGMENTS_PER_EPOCH = 4  # the parameters are recorded after each segment
OUTPUT_LAYER_SCALE = 0.3  # times Glorot's initialization, so that the first forecasts are near the mean
NOISE_ROW_COUNT = 8192  # each batch takes a random slice of these rows, which is much faster than new draws


@dataclass(repr=False, eq=False)
class MLP(Model):
    """The mean of several ReLU networks, which are trained together on the same batches with Adam.

    The fitted parameters are averaged over the second half of training.

    Parameters
    ----------
    layers : tuple of int, default (64, 32)
        The width of each hidden layer.
    epochs : int, default 5
        The number of passes over the training rows.
    learning_rate : float, default 0.005
        Adam's step size.
    alpha : float, default 0.03
        The L2 penalty. It is multiplied by up to 10 below 270,000 rows, and by 2 for the gamma objective.
    networks : int, default 2
        The number of networks, which differ in their initialization.
    jitter : float, default 0.7
        The noise added to market columns in training, in standard deviations.

    Attributes
    ----------
    layers_ : list of numpy.ndarray
        Each layer's weights and biases, of shape (networks, input_count + 1, output_count).
    """

    layers: tuple[PositiveInt, ...] = (64, 32)
    epochs: PositiveInt = 5
    learning_rate: PositiveFloat = 0.005
    alpha: NonNegativeFloat = 0.03
    networks: PositiveInt = 2
    jitter: NonNegativeFloat = 0.7

    name = "mlp"
    description = "a small neural network"
    search_space = {"learning_rate": (3e-4, 0.01), "alpha": (1e-4, 1.0)}
    is_network = True
    fits_concurrently = True

    layers_: list[np.ndarray] = declare_fitted_field()

    def _fit_matrix(self, x: np.ndarray, y: np.ndarray, weight: np.ndarray, context: Context) -> None:
        offset, multiplier = compute_target_transform(y, weight, self._objective)
        scaled_y = ((y - offset) * multiplier).astype(np.float32)[:, None]
        snapshots = self._train_layers(x, scaled_y, cap_weights(weight), context)
        late_snapshots = snapshots[len(snapshots) // 2 :]
        self.layers_ = [np.mean(versions, axis=0) for versions in zip(*late_snapshots, strict=True)]
        # The output layer absorbs the inverse of the target's transform.
        self.layers_[-1] /= multiplier
        self.layers_[-1][:, -1] += offset

    def _predict_matrix(self, x: np.ndarray, thread_count: int) -> np.ndarray:
        scores = _compute_activations(self.layers_, x)[-1]
        return self._objective.apply_inverse_link(scores).mean(axis=0)[:, 0]

    def _train_layers(
        self, x: np.ndarray, y: np.ndarray, weight: np.ndarray, context: Context
    ) -> list[list[np.ndarray]]:
        """Train the networks, and return a copy of their layers after each segment of an epoch."""
        # Batches have their own generator, so that they do not depend on the number of columns.
        rng, batch_rng = np.random.default_rng(context.seed).spawn(2)
        objective = self._objective
        penalty = self._compute_penalty(len(x))
        optimizer = Adam(self._initialize_layers(x.shape[1], rng), self.learning_rate)
        layers = optimizer.parameters
        noise = np.zeros((NOISE_ROW_COUNT, x.shape[1]), np.float32)
        market_indices = [self.encoding_.columns.index(name) for name in context.market_columns]
        noise[:, market_indices] = self.jitter * rng.standard_normal((NOISE_ROW_COUNT, len(market_indices)))

        snapshots = []
        for segment_index, batches in enumerate(_sample_batches(weight, self.epochs, batch_rng)):
            context.progress(f"{self.name}, epoch {segment_index // SEGMENTS_PER_EPOCH + 1}")
            for rows in batches:
                noise_start = rng.integers(NOISE_ROW_COUNT - len(rows))
                noisy_x = x.take(rows, axis=0) + noise[noise_start : noise_start + len(rows)]
                *layer_inputs, scores = _compute_activations(layers, noisy_x)
                score_gradient = objective.compute_gradient(scores, y[rows])
                optimizer.apply_gradients(_backpropagate(layers, layer_inputs, score_gradient, penalty))
            snapshots.append([layer.astype(float) for layer in layers])
        return snapshots

    def _compute_penalty(self, row_count: int) -> float:
        penalty = self.alpha * np.clip(PENALTY_REFERENCE_ROW_COUNT / row_count, 1, MAX_PENALTY_FACTOR)
        if self._objective.is_variance:
            penalty *= VARIANCE_PENALTY_FACTOR
        return float(penalty)

    def _initialize_layers(self, column_count: int, rng: np.random.Generator) -> list[np.ndarray]:
        """Draw the layers from Glorot's uniform distribution."""
        layers = []
        for input_count, output_count in pairwise([column_count, *self.layers, 1]):
            bound = np.sqrt(6 / (input_count + output_count))
            layers.append(rng.uniform(-1, 1, (self.networks, input_count + 1, output_count)) * bound)
        layers[-1] *= OUTPUT_LAYER_SCALE
        return layers


def _sample_batches(weight: np.ndarray, epoch_count: int, rng: np.random.Generator) -> Iterator[list[np.ndarray]]:
    """Yield each segment's batches of row indices, which are sampled systematically in proportion to `weight`.

    The batch size doubles after each quarter of training, which has the effect of a decaying learning rate.
    """
    cumulative_weight = np.cumsum(weight)
    segment_row_count = max(1, len(weight) // SEGMENTS_PER_EPOCH)
    initial_batch_size = int(np.clip(len(weight) // INITIAL_BATCHES_PER_EPOCH, *INITIAL_BATCH_SIZE_RANGE))
    for segment_index in range(SEGMENTS_PER_EPOCH * epoch_count):
        quantiles = (np.arange(segment_row_count) + rng.random()) / segment_row_count
        rows = rng.permutation(np.searchsorted(cumulative_weight, quantiles * cumulative_weight[-1]))
        batch_size = initial_batch_size * 2 ** (segment_index // epoch_count)
        yield np.array_split(rows, math.ceil(segment_row_count / batch_size))


def _compute_activations(layers: Sequence[np.ndarray], x: np.ndarray) -> list[np.ndarray]:
    """Run the forward pass, and return each layer's input followed by the raw scores.

    The first array is `x`, of shape (row_count, column_count). The others have the shape (networks, row_count, width).
    """
    activations = [x]
    for layer in layers:
        output = activations[-1] @ layer[:, :-1]
        output += layer[:, -1:]
        if layer is not layers[-1]:
            np.maximum(output, 0, out=output)
        activations.append(output)
    return activations


def _backpropagate(
    layers: Sequence[np.ndarray], layer_inputs: Sequence[np.ndarray], score_gradient: np.ndarray, penalty: float
) -> list[np.ndarray]:
    """Compute each layer's gradient of ``(sum(objective) + penalty * sum(weights**2) / 2) / row_count``.

    `score_gradient` is the objective's derivative with respect to the scores, of shape (networks, row_count, 1).
    """
    row_count = score_gradient.shape[1]
    averaging_row = np.full((1, row_count), 1 / row_count, score_gradient.dtype)
    output_gradient = score_gradient
    gradients = []
    for layer, inputs in zip(reversed(layers), reversed(layer_inputs), strict=True):
        weights = layer[:, :-1]
        weight_gradient = (inputs.swapaxes(-1, -2) @ output_gradient + penalty * weights) / row_count
        bias_gradient = averaging_row @ output_gradient
        gradients.append(np.concatenate([weight_gradient, bias_gradient], axis=1))
        if layer is layers[0]:
            break
        if layer is layers[-1]:  # with one output, broadcasting equals the matrix product and is faster
            output_gradient = output_gradient * weights.swapaxes(1, 2)
        else:
            output_gradient = output_gradient @ weights.swapaxes(1, 2)
        output_gradient *= inputs > 0  # the derivative of ReLU
    return gradients[::-1]
