"""A network with attention between the stocks of one time_id."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from kit._runtime.components import declare_fitted_field
from kit.data.keys import KEY_COLUMNS
from kit.errors import InputError
from kit.models.networks.batches import PADDING, NamedArrays, split_cross_sections
from kit.models.networks.network import Network
from kit.steps.context import DEFAULT_CONTEXT, Context

# Training simulates smaller cross-sections and unseen stocks, so that the network can forecast with both.
SPLIT_BATCH_PROBABILITY = 0.1
UNSEEN_STOCK_PROBABILITY = 0.05
UNSEEN_STOCK_CODE = 0


@dataclass(repr=False, eq=False)
class Graph(Network):
    """A graph attention network (Velickovic et al., 2018) that links all the stocks of a time_id.

    Parameters
    ----------
    width : int, default 96
        The width of the hidden layers.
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

    Attributes
    ----------
    stocks_ : numpy.ndarray
        The sorted stock_ids of the training rows, each of which has an embedding.
    """

    name = "graph"
    description = "a network that attends to other stocks"

    stocks_: np.ndarray = declare_fitted_field()

    def fit(
        self,
        table: pd.DataFrame,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        context: Context = DEFAULT_CONTEXT,
    ) -> Self:
        """Train as in `Model.fit`, on a `table` that is indexed by (stock_id, time_id)."""
        index_names = list(table.index.names)
        if index_names != KEY_COLUMNS:
            raise InputError(
                f"The model graph needs a table indexed by (stock_id, time_id), and its levels are {index_names}. "
                "Choose another model."
            )
        self.stocks_ = np.unique(table.index.get_level_values("stock_id"))
        return super().fit(table, y, sample_weight, context)

    def attention(self, table: pd.DataFrame, context: Context = DEFAULT_CONTEXT) -> pd.DataFrame:
        """Compute the mean attention between stocks.

        Parameters
        ----------
        table : pandas.DataFrame
            The inputs, indexed by (stock_id, time_id).
        context : Context, optional
            It identifies the rows with an invalid window, which are not attended to.

        Returns
        -------
        pandas.DataFrame
            The fraction of each row's stock's attention that goes to each column's stock. Each row sums to 1.
        """
        stock_codes, stock_ids = pd.factorize(table.index.get_level_values("stock_id"), sort=True)
        totals = np.zeros((len(stock_ids), len(stock_ids)))
        for batch, batch_weights in self._iterate_outputs("compute_attention", table, context):
            for rows, weights in zip(batch, batch_weights, strict=True):
                is_present = rows != PADDING
                codes = stock_codes[rows[is_present]]
                totals[np.ix_(codes, codes)] += weights[np.ix_(is_present, is_present)]
        fractions = totals / totals.sum(axis=1, keepdims=True)
        return pd.DataFrame(fractions, stock_ids.rename("stock_id"), stock_ids.rename("attends to"))

    def _build_inputs(self, table: pd.DataFrame, context: Context) -> NamedArrays:
        inputs = super()._build_inputs(table, context)
        # get_indexer returns -1 for an unseen stock, which becomes UNSEEN_STOCK_CODE.
        inputs["stock"] = pd.Index(self.stocks_).get_indexer(table.index.get_level_values("stock_id")) + 1
        inputs["is_valid"] = context.has_valid_window(table)
        return inputs

    def _get_module_factory(self, inputs: NamedArrays) -> Callable[[], Any]:
        from kit.models.networks.layers import GraphModule

        return partial(GraphModule, inputs["x"].shape[1], len(self.stocks_), self.width)

    def _regroup_batch(self, batch: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if rng.random() >= SPLIT_BATCH_PROBABILITY:
            return batch
        group_size = int(batch.shape[1] ** rng.random())  # log-uniform between 1 and the number of stocks
        return split_cross_sections(batch, group_size, rng)

    def _add_noise(self, arrays: NamedArrays, market_indices: list[int], rng: np.random.Generator) -> None:
        is_unseen = rng.random(arrays["stock"].shape) < UNSEEN_STOCK_PROBABILITY
        arrays["stock"][is_unseen] = UNSEEN_STOCK_CODE
        super()._add_noise(arrays, market_indices, rng)
