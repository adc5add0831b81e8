"""Converts a table to the numeric matrix that a model's library takes."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from kit.steps.panel import drop_index
from kit.steps.scaling import CONSTANT_TOLERANCE, MAX_Z_SCORE, subsample_rows

MAX_ONE_HOT_LEVEL_COUNT = 32
BLOCK_ROW_COUNT = 8192  # a block fits in the processor's cache


@dataclass(frozen=True)
class Encoding:
    """The schema of a training table.

    Attributes
    ----------
    columns : list of str
        The column names, in the order of the matrix.
    levels : dict of str to list
        The sorted values that each categorical column had in training. A value's code is its index in that list.
    """

    columns: list[str]
    levels: dict[str, list[Any]]

    @classmethod
    def from_table(cls, table: pd.DataFrame) -> Self:
        """Record the columns and the category levels of `table`."""
        levels = {name: sorted(table[name].dropna().unique().tolist()) for name in table.select_dtypes("category")}
        return cls(list(table.columns), levels)

    @property
    def level_counts(self) -> dict[int, int]:
        """The number of levels of each categorical column, by column index."""
        return {self.columns.index(name): len(levels) for name, levels in self.levels.items()}

    def encode(self, table: pd.DataFrame) -> np.ndarray:
        """Convert `table` to a float32 matrix with categories as codes. Unseen levels and infinities become NaN."""
        x = np.empty((len(table), len(self.columns)), np.float32, order="F")
        table = drop_index(table)
        for column_index, name in enumerate(self.columns):
            if name in self.levels:
                codes = pd.Index(self.levels[name]).get_indexer(table[name].to_numpy())
                x[:, column_index] = np.where(codes < 0, np.nan, codes)
            else:
                x[:, column_index] = table[name].to_numpy(np.float32, na_value=np.nan)
        x[np.isinf(x)] = np.nan
        return x


@dataclass(frozen=True)
class Scaling:
    """Imputation, standardization and one-hot encoding, for models that need complete inputs on a common scale.

    Attributes
    ----------
    median : numpy.ndarray
        The median of each column.
    inverse_std : numpy.ndarray
        The reciprocal of each column's standard deviation, or 0 for a constant or categorical column.
    levels : numpy.ndarray of shape (one_hot_count, 2)
        The column index and the code that each one-hot column indicates.
    clip : float
        The limit on the absolute z-scores, in standard deviations.
    """

    median: np.ndarray
    inverse_std: np.ndarray
    levels: np.ndarray
    clip: float = MAX_Z_SCORE

    @classmethod
    def from_matrix(cls, x: np.ndarray, level_counts: dict[int, int]) -> Self:
        """Estimate the scaling from a sample of the rows of `x`. `level_counts` is that of its `Encoding`."""
        sample = pd.DataFrame(subsample_rows(x), dtype=float)
        median = compute_medians(sample)
        std = sample.std().fillna(0).to_numpy()
        is_scaled = std > CONSTANT_TOLERANCE * abs(median)
        is_scaled[list(level_counts)] = False
        inverse_std = np.divide(1, std, out=np.zeros_like(std), where=is_scaled)
        one_hot_levels = [
            (column_index, code)
            for column_index, level_count in level_counts.items()
            if level_count <= MAX_ONE_HOT_LEVEL_COUNT
            for code in range(level_count)
        ]
        return cls(median, inverse_std, np.array(one_hot_levels, int).reshape(-1, 2))

    def standardize(self, x: np.ndarray, dtype: type = np.float64) -> np.ndarray:
        """Return the clipped z-scores ``(x - median) / std``, with 0 for NaN, followed by the one-hot columns."""
        column_count = x.shape[1]
        category_indices, codes = self.levels.T
        result: np.ndarray = np.empty((len(x), column_count + len(codes)), dtype)
        for block, result_block in zip(split_into_blocks(x), split_into_blocks(result), strict=True):
            z_scores = (block - self.median.astype(dtype)) * self.inverse_std.astype(dtype)
            z_scores[np.isnan(z_scores)] = 0
            result_block[:, :column_count] = z_scores.clip(-self.clip, self.clip, out=z_scores)
            result_block[:, column_count:] = block[:, category_indices] == codes
        return result


def compute_medians(table: pd.DataFrame) -> np.ndarray:
    """Compute the median of each column, or 0 for a column without values."""
    return table.dropna(axis=1, how="all").median().reindex(table.columns, fill_value=0).to_numpy()


def split_into_blocks(x: np.ndarray) -> list[np.ndarray]:
    """Split `x` into views of at most `BLOCK_ROW_COUNT` rows."""
    return np.split(x, range(BLOCK_ROW_COUNT, len(x), BLOCK_ROW_COUNT))
