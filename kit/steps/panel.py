"""Conversions between the table's columns and time x stock matrices, and other utilities of the built-in steps."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike


class Panel:
    """Maps the rows of a table to the cells of a time x stock matrix.

    Parameters
    ----------
    index : pandas.MultiIndex
        The table's (stock_id, time_id).

    Attributes
    ----------
    time_ids, stock_ids : pandas.Index
        The sorted labels of the matrix's rows and columns.
    time_codes, stock_codes : numpy.ndarray of int
        For each row of the table, its row and its column in the matrix.
    """

    def __init__(self, index: pd.MultiIndex) -> None:
        self.index = index
        self.stock_codes, self.stock_ids = pd.factorize(index.get_level_values("stock_id"), sort=True)
        self.time_codes, self.time_ids = pd.factorize(index.get_level_values("time_id"), sort=True)

    def to_matrix(self, values: ArrayLike) -> np.ndarray:
        """Convert a column of the table to a time x stock matrix, with NaN for the buckets that the table lacks."""
        matrix = np.full((len(self.time_ids), len(self.stock_ids)), np.nan)
        matrix[self.time_codes, self.stock_codes] = values
        return matrix

    def to_table(self, arrays: Mapping[str, np.ndarray]) -> pd.DataFrame:
        """Convert time x stock matrices, or vectors with one value per time_id, to float32 columns of the table."""
        columns = {
            name: array[self.time_codes, self.stock_codes] if array.ndim == 2 else array[self.time_codes]
            for name, array in arrays.items()
        }
        return build_float32_table(columns, self.index)

    def compute_cross_section_means(self, values: np.ndarray) -> np.ndarray:
        """Compute, for each row of the table, the mean of `values` over its time_id. NaN is skipped."""
        is_valid = ~np.isnan(values)
        counts = np.bincount(self.time_codes, is_valid)
        sums = np.bincount(self.time_codes, np.where(is_valid, values, 0))
        means = sums / np.where(counts > 0, counts, np.nan)
        return means[self.time_codes]


def build_float32_table(columns: Mapping[str, ArrayLike], index: pd.Index) -> pd.DataFrame:
    """Build a table that is backed by one float32 array, with infinite values replaced by NaN."""
    block = np.empty((len(columns), len(index)), np.float32)
    for column, values in zip(block, columns.values(), strict=True):
        column[:] = values
        column[np.isinf(column)] = np.nan
    return pd.DataFrame(block.T, index, pd.Index(list(columns), dtype=str), copy=False)


def drop_index[Data: (pd.DataFrame, pd.Series)](data: Data) -> Data:
    """Return a view with a range index, for code that reads many columns.

    pandas copies a MultiIndex for each column access and each operation, which dominates the time on small tables.
    """
    return data.reset_index(drop=True)


def broadcast_by_stock(stocks: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """Look up each row of `table` in `stocks`, which is indexed by stock_id. An unseen stock gets missing values."""
    return stocks.reindex(table.index.get_level_values("stock_id")).set_axis(table.index)


@contextmanager
def ignore_numeric_warnings() -> Iterator[None]:
    """Suppress NumPy's warnings about log(0), division by 0 and empty means, whose results become missing values."""
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        yield
