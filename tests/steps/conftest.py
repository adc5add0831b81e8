import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def make_table():
    """Return a function that builds a table from columns that are given as stock x time matrices."""

    def make(**columns):
        stock_count, time_count = np.shape(next(iter(columns.values())))
        index = pd.MultiIndex.from_product([range(stock_count), range(time_count)], names=["stock_id", "time_id"])
        return pd.DataFrame({name: np.ravel(values) for name, values in columns.items()}, index, dtype=float)

    return make
