"""The statistic "tick": a maximum-likelihood estimate of the step of the grid that prices lie on."""

import numpy as np

from kit._runtime.jit import compile_kernel

MAX_SAMPLE_SIZE = 48  # price changes per window; more could overflow the product of their likelihood ratios
MIN_RELATIVE_CHANGE = 5e-6  # a smaller change counts as an unchanged price
ROUNDING_ERROR = 1.5e-7  # of a float32 price near 1
# The prior probabilities that a change is a whole number of steps, halfway between two, or unrelated to the grid.
WHOLE_STEP_PROBABILITY = 0.4
HALF_STEP_PROBABILITY = 0.03
OFF_GRID_PROBABILITY = 1 - WHOLE_STEP_PROBABILITY - HALF_STEP_PROBABILITY
MIN_LOG_LIKELIHOOD_RATIO = 3.0  # against the hypothesis of no grid


def estimate_tick_size(prices: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Estimate the tick size of each trailing window, even if some prices are averages that lie off the grid.

    Parameters
    ----------
    prices : numpy.ndarray
        One price per row.
    edges : numpy.ndarray, shape (buckets, windows + 1)
        The windows' boundaries, as described in `interpreter`.

    Returns
    -------
    numpy.ndarray, shape (windows, buckets)
        The tick size in price units, or NaN where there is too little evidence of a grid.
    """
    tick_sizes = []
    for window_index in range(edges.shape[1] - 1):
        relative_changes, first_prices = _sample_relative_changes(prices, edges, window_index)
        tick_sizes.append(_fit_grid_steps(np.sort(relative_changes, axis=1)) * first_prices)
    return np.array(tick_sizes)


@compile_kernel
def _sample_relative_changes(prices: np.ndarray, edges: np.ndarray, window_index: int) -> tuple[np.ndarray, np.ndarray]:
    """Return an evenly spaced sample of each bucket's absolute price changes, and the window's first price.

    The changes are divided by that price, and padded with infinity to the shape (buckets, MAX_SAMPLE_SIZE).
    """
    samples = np.full((len(edges), MAX_SAMPLE_SIZE), np.inf)
    first_prices = np.empty(len(edges))
    changes = np.empty(len(prices))
    for bucket in range(len(edges)):
        window_prices = prices[edges[bucket, window_index] : edges[bucket, -1]]
        first_prices[bucket] = np.nan
        for price in window_prices:
            if abs(price) < np.inf:
                first_prices[bucket] = price
                break
        change_count = 0
        for row in range(1, len(window_prices)):
            changes[change_count] = abs(window_prices[row] - window_prices[row - 1]) / first_prices[bucket]
            # A change that is too small is not counted, so the next one overwrites it.
            change_count += 1 if changes[change_count] > MIN_RELATIVE_CHANGE else 0
        for index in range(min(change_count, MAX_SAMPLE_SIZE)):
            evenly_spaced_index = index * max(change_count, MAX_SAMPLE_SIZE) // MAX_SAMPLE_SIZE
            samples[bucket, index] = changes[evenly_spaced_index]
    return samples, first_prices


@compile_kernel
def _fit_grid_steps(sorted_samples: np.ndarray) -> np.ndarray:
    steps = np.empty(len(sorted_samples))
    for bucket in range(len(sorted_samples)):
        sample_size = (sorted_samples[bucket] < np.inf).sum()
        steps[bucket] = _fit_grid_step(sorted_samples[bucket, :sample_size])
    return steps


@compile_kernel
def _fit_grid_step(sorted_changes: np.ndarray) -> float:
    """Return the step with the highest likelihood ratio against there being no grid, or NaN if none is significant.

    Each distinct change is a candidate step, which is refined by least squares on the changes that it explains.
    """
    best_step = np.nan
    best_score = MIN_LOG_LIKELIHOOD_RATIO
    previous_candidate = 0.0
    for candidate in sorted_changes:
        if candidate - previous_candidate < ROUNDING_ERROR:
            continue
        previous_candidate = candidate
        # The least-squares step is sum(multiple * change) / sum(multiple**2), with the error ROUNDING_ERROR / norm.
        step = candidate
        product_sum = candidate
        square_sum = 1.0
        norm = 1.0
        # The candidate explains itself, which is no evidence, so its own factor is divided out.
        likelihood_ratio = 1 / (0.5 + WHOLE_STEP_PROBABILITY * step / (4 * ROUNDING_ERROR))
        score = len(sorted_changes) * np.log(OFF_GRID_PROBABILITY)
        for change in sorted_changes:
            multiple = np.rint(2 * change / step) / 2
            if multiple > 0 and abs(change - multiple * step) * norm < ROUNDING_ERROR * (norm + multiple):
                probability = WHOLE_STEP_PROBABILITY if multiple == np.floor(multiple) else HALF_STEP_PROBABILITY
                tolerance_width = 2 * ROUNDING_ERROR * (1 + multiple / norm)
                likelihood_ratio *= 1 + probability * step / (tolerance_width * OFF_GRID_PROBABILITY)
                square_sum += multiple * multiple
                product_sum += multiple * change
                step = product_sum / square_sum
                norm = np.sqrt(square_sum)
        score += np.log(likelihood_ratio)
        if score > best_score:
            best_step = step
            best_score = score
    return best_step
