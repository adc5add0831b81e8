"""The Adam optimizer (Kingma and Ba, 2015) in NumPy, for the MLP."""

from collections.abc import Sequence

import numpy as np

BETA_1 = 0.9  # the decay of the gradient's running mean
BETA_2 = 0.999  # the decay of the squared gradient's running mean
EPSILON = 1e-8
# Smaller values are flushed periodically, before they decay to subnormal numbers, on which processors are slow.
FLUSH_THRESHOLD = 1e-15
FLUSH_INTERVAL_STEPS = 32


class Adam:
    """Holds a model's parameters, and updates them in place.

    Parameters
    ----------
    initial_parameters : sequence of numpy.ndarray
        The starting values, which are copied.
    learning_rate : float
        The step size.

    Attributes
    ----------
    parameters : list of numpy.ndarray
        The current values. They are views of one float32 vector, so that an update takes few NumPy calls.
    """

    def __init__(self, initial_parameters: Sequence[np.ndarray], learning_rate: float) -> None:
        self.learning_rate = learning_rate
        self.step_count = 0
        end_offsets = np.cumsum([array.size for array in initial_parameters])
        self._state = np.zeros((3, end_offsets[-1]), np.float32)  # the values, first moments and second moments
        self._state[0] = np.concatenate(initial_parameters, axis=None)
        views = np.split(self._state[0], end_offsets[:-1])
        self.parameters = [view.reshape(array.shape) for view, array in zip(views, initial_parameters, strict=True)]

    def apply_gradients(self, gradients: Sequence[np.ndarray]) -> None:
        """Take one step, given a gradient for each array in `parameters`."""
        values, first_moment, second_moment = self._state
        gradient = np.concatenate(gradients, axis=None)
        self.step_count += 1
        first_moment += (1 - BETA_1) * (gradient - first_moment)
        second_moment += (1 - BETA_2) * (gradient * gradient - second_moment)
        corrected_rate = self.learning_rate * (1 - BETA_2**self.step_count) ** 0.5 / (1 - BETA_1**self.step_count)
        values -= corrected_rate * first_moment / (np.sqrt(second_moment) + EPSILON)
        if self.step_count % FLUSH_INTERVAL_STEPS == 0:
            values[abs(values) < FLUSH_THRESHOLD] = 0
            first_moment[abs(first_moment) < FLUSH_THRESHOLD] = 0
            np.maximum(second_moment, FLUSH_THRESHOLD**2, out=second_moment)
