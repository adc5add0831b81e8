"""What a step or a model can access besides its table."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kit._runtime.progress import Progress
from kit.data.row_reader import RowReader
from kit.data.timeline import Timeline
from kit.metrics.losses import Loss


class WeightedSample(NamedTuple):
    """A model's inputs, as a DataFrame or a matrix, with the scaled target `y` and a sample weight for each row."""

    table: Any
    y: np.ndarray
    weight: np.ndarray


@dataclass(frozen=True, repr=False, eq=False)
class Context:
    """Passed to each method of a step or a model that has a parameter named ``context``.

    Attributes
    ----------
    loss : Loss
        The recipe's loss.
    seed : int
        The recipe's seed.
    threads : int
        The number of threads that the component may use.
    inputs : sequence of str
        The columns that a model would receive at this point of the pipeline.
    market_columns : sequence of str
        The subset of `inputs` that describes a whole time_id, and so has few independent observations.
    unit : float
        The constant by which the target was divided, after any baseline forecast, to bring it near 1.
    inner : WeightedSample or None
        The early-stopping set, for a model whose ``needs_early_stopping_set`` is true.
    seconds : RowReader
        A reader, not a duration. ``seconds("book", table.index)`` returns the raw book rows of those buckets, and
        ``seconds("trade", table.index)`` their trades.
    timeline : Timeline
        With times.csv, each stock's realized measures over time.
    progress : Progress
        Call it with a short status during a long fit. That updates the progress bar, and lets an interrupt end the fit.
    """

    loss: Loss = Loss()
    seed: int = 0
    threads: int = 1
    inputs: Sequence[str] = ()
    market_columns: Sequence[str] = ()
    unit: float = 1.0
    inner: WeightedSample | None = None
    seconds: RowReader = RowReader({}, 0)
    timeline: Timeline = Timeline()
    progress: Progress = Progress()
    _full_table: pd.DataFrame = field(default_factory=pd.DataFrame)

    def moments(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return the full cross-section at each time_id of `table`.

        Parameters
        ----------
        table : pandas.DataFrame
            Any rows, indexed by (stock_id, time_id).

        Returns
        -------
        pandas.DataFrame
            Every stock's row at those time_ids, with all columns, including those that models do not receive.
        """
        time_ids = table.index.unique("time_id")
        return self._full_table[self._full_table.index.isin(time_ids, "time_id")]

    def has_valid_window(self, table: pd.DataFrame) -> np.ndarray:
        """Return whether each row of `table` has a valid input window. A failed feed leaves ``past_rv`` missing."""
        if "past_rv" not in self._full_table:
            return np.ones(len(table), bool)
        return self._full_table.past_rv.reindex(table.index).notna().to_numpy()

    def call(self, method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Call a component's `method`, and pass this context too if the method has a parameter ``context``."""
        if "context" in inspect.signature(method).parameters:
            kwargs["context"] = self
        return method(*args, **kwargs)


DEFAULT_CONTEXT = Context()  # for a component that is used outside a recipe
