"""Prepares targets and sample weights for stochastic gradient descent, in the MLP and the PyTorch networks."""

import numpy as np

from kit.metrics.objectives import Objective, SquaredError

TARGET_MULTIPLIER = 4.0  # brings the standard deviation of a target near 1 to about that of the standardized inputs
MAX_WEIGHT_TO_MEDIAN = 25  # a heavier row would dominate its batches, or be sampled over and over


def compute_target_transform(y: np.ndarray, weight: np.ndarray, objective: Objective) -> tuple[float, float]:
    """Return the offset and the multiplier for training on ``(y - offset) * multiplier``.

    Only squared error keeps its minimizer under such a transform, so other objectives get the identity.
    """
    if isinstance(objective, SquaredError):
        return float(np.average(y, weights=weight)), TARGET_MULTIPLIER
    return 0.0, 1.0


def cap_weights(weight: np.ndarray) -> np.ndarray:
    """Cap sample weights at `MAX_WEIGHT_TO_MEDIAN` times their median."""
    return np.minimum(weight, MAX_WEIGHT_TO_MEDIAN * np.median(weight))
