"""The price grid and the random process that both simulators use."""

import numpy as np
from scipy.signal import lfilter

TICK_SIZE = 0.01


def simulate_ar1(rng: np.random.Generator, shape: tuple[int, ...], persistence: float, std: float) -> np.ndarray:
    """Simulate ``x[t] = persistence * x[t - 1] + shock[t]`` along the last axis, stationary with deviation `std`."""
    shock_scale = np.sqrt(1 - persistence**2)
    shocks = rng.normal(0, std * shock_scale, shape)
    shocks[..., 0] /= shock_scale  # the first value is drawn from the stationary distribution
    return lfilter([1], [1, -persistence], shocks)
