"""A 1D convolutional network over the book and the trades of the input window."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import pandas as pd
from numpy.typing import ArrayLike
from pydantic import PositiveInt

from kit._runtime.components import declare_fitted_field
from kit.errors import InputError
from kit.features.bins import compute_binned_series
from kit.models.networks.batches import NamedArrays
from kit.models.networks.network import Network
from kit.steps.context import DEFAULT_CONTEXT, Context


@dataclass(repr=False, eq=False)
class CNN(Network):
    """A network that reads a window's book and trades as binned time series, in addition to the table.

    Parameters
    ----------
    width : int, default 96
        The width of the dense layers.
    epochs : int, default 10
        The number of passes over the training rows.
    learning_rate : float, default 0.005
        The peak learning rate of AdamW.
    decay : float, default 0.2
        The weight decay, which is increased below 200,000 rows.
    networks : int, default 1
        The number of networks whose forecasts are averaged.
    jitter : float, default 0.7
        The noise added to market columns in training, in standard deviations.
    bins : int, default 30
        The number of equal intervals in a window. Memory depends on it, and not on the number of raw rows.
    channels : int, default 12
        The number of output channels of each convolution.

    Attributes
    ----------
    sources_ : list of str
        Those of "book" and "trade" that the training data had.
    """

    bins: PositiveInt = 30
    channels: PositiveInt = 12

    name = "cnn"
    description = "a convolutional network over the seconds"

    sources_: list[str] = declare_fitted_field()

    def fit(
        self,
        table: pd.DataFrame,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        context: Context = DEFAULT_CONTEXT,
    ) -> Self:
        """Train as in `Model.fit`, with the raw rows that ``context.seconds`` reads."""
        self.sources_ = list(context.seconds.partitions)
        if not self.sources_:
            raise InputError(
                "The model cnn reads a book or trades, and context.seconds has neither. "
                "Fit it in a recipe, on a data directory that has one of them."
            )
        return super().fit(table, y, sample_weight, context)

    def _build_inputs(self, table: pd.DataFrame, context: Context) -> NamedArrays:
        inputs = super()._build_inputs(table, context)
        inputs["bins"] = compute_binned_series(context.seconds, self.sources_, table.index, self.bins)
        return inputs

    def _get_module_factory(self, inputs: NamedArrays) -> Callable[[], Any]:
        from kit.models.networks.layers import CNNModule

        _, series_count, bin_count = inputs["bins"].shape
        return partial(CNNModule, inputs["x"].shape[1], series_count, bin_count, self.channels, self.width)
