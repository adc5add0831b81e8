"""Groups rows into batches of whole cross-sections.

A batch is a matrix of row indices. Each of its rows is a cross-section, the stocks of one time_id, padded with
`PADDING`.
"""

import math

import numpy as np
import pandas as pd

type NamedArrays = dict[str, np.ndarray]

PADDING = -1
BATCHES_PER_EPOCH = 250
TRAINING_BATCH_ROW_RANGE = (160, 800)
INFERENCE_BATCH_ROW_COUNT = 4096


def group_by_time_id(index: pd.Index) -> np.ndarray:
    """Return all rows as one batch. If `index` has no time_id, each row is its own cross-section."""
    if "time_id" not in index.names:
        return np.arange(len(index))[:, None]
    time_codes, _ = pd.factorize(index.get_level_values("time_id"), sort=True)
    column_indices = pd.Series(time_codes).groupby(time_codes).cumcount().to_numpy()
    cross_sections = np.full((time_codes.max(initial=-1) + 1, column_indices.max(initial=0) + 1), PADDING)
    cross_sections[time_codes, column_indices] = np.arange(len(index))
    return cross_sections


def shuffle_into_batches(cross_sections: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Return the training batches of one epoch, with the cross-sections in random order."""
    row_count = (cross_sections != PADDING).sum()
    batch_row_count = int(np.clip(row_count // BATCHES_PER_EPOCH, *TRAINING_BATCH_ROW_RANGE))
    return split_into_batches(rng.permutation(cross_sections), batch_row_count)


def split_into_batches(
    cross_sections: np.ndarray, batch_row_count: int = INFERENCE_BATCH_ROW_COUNT
) -> list[np.ndarray]:
    """Split consecutive cross-sections into batches of about `batch_row_count` rows, without all-padding columns."""
    row_count = int((cross_sections != PADDING).sum())
    batch_count = min(len(cross_sections), math.ceil(row_count / batch_row_count))
    if batch_count == 0:
        return []
    return [batch[:, (batch != PADDING).any(axis=0)] for batch in np.array_split(cross_sections, batch_count)]


def split_cross_sections(batch: np.ndarray, group_size: int, rng: np.random.Generator) -> np.ndarray:
    """Split each cross-section of `batch` into random groups of at most `group_size` stocks, as a new batch."""
    group_count = math.ceil(batch.shape[1] / group_size)
    padding_width = group_count * group_size - batch.shape[1]
    padded = np.pad(rng.permuted(batch, axis=1), [(0, 0), (0, padding_width)], constant_values=PADDING)
    groups = padded.reshape(-1, group_size)
    return groups[(groups != PADDING).any(axis=1)]


def gather_batch(inputs: NamedArrays, batch: np.ndarray) -> NamedArrays:
    """Copy the batch's rows of each array, and add the mask ``is_present``. Values under padding are arbitrary.

    An array of shape (row_count, ...) becomes one of shape (time_id, stock, ...).
    """
    return {name: values[batch] for name, values in inputs.items()} | {"is_present": batch != PADDING}
