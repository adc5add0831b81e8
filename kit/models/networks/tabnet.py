"""TabNet, which the kit implements itself because Kaggle's image has no package for it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pydantic import Field, PositiveInt

from kit._runtime.components import declare_fitted_field
from kit.models.networks.batches import PADDING, NamedArrays
from kit.models.networks.network import Network
from kit.steps.context import DEFAULT_CONTEXT, Context
from kit.steps.scaling import subsample_rows


@dataclass(repr=False, eq=False)
class TabNet(Network):
    """TabNet (Arik and Pfister, 2021), without batch normalization or a penalty on the masks' entropy.

    Parameters
    ----------
    width : int, default 48
        The combined width of a step's decision and of the state that sets the next mask. At least 2.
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
    steps : int, default 2
        The number of decision steps, each of which selects columns with a sparse mask.

    Attributes
    ----------
    importance_ : dict of str to float
        Each column's mean of `masks` over a sample of the training rows.
    """

    width: Annotated[int, Field(ge=2)] = 48
    steps: PositiveInt = 2

    name = "tabnet"
    description = "TabNet"

    importance_: dict[str, float] = declare_fitted_field()

    def fit(
        self,
        table: pd.DataFrame,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        context: Context = DEFAULT_CONTEXT,
    ) -> Self:
        """Train as in `Model.fit`, and compute `importance_`."""
        super().fit(table, y, sample_weight, context)
        self.importance_ = self.masks(subsample_rows(table)).mean().to_dict()
        return self

    def masks(self, table: pd.DataFrame) -> pd.DataFrame:
        """Compute how much each row's forecast attends to each column.

        Parameters
        ----------
        table : pandas.DataFrame
            The inputs.

        Returns
        -------
        pandas.DataFrame
            Fractions that sum to 1 in each row, or to 0 if all of its decisions are 0. A categorical column gets the
            sum over its one-hot columns.
        """
        columns = self.encoding_.columns
        one_hot_sources = [columns[column_index] for column_index, _ in self.scaling_.levels]
        input_names = columns + one_hot_sources
        fractions = np.zeros((len(table), len(input_names)))
        for batch, masks in self._iterate_outputs("compute_masks", table, DEFAULT_CONTEXT):
            is_present = batch != PADDING
            fractions[batch[is_present]] += masks[is_present] / len(self.weights_)
        return pd.DataFrame(fractions.T, input_names, table.index).groupby(level=0, sort=False).sum().T

    def _get_module_factory(self, inputs: NamedArrays) -> Callable[[], Any]:
        from kit.models.networks.layers import TabNetModule

        return partial(TabNetModule, inputs["x"].shape[1], self.steps, self.width)
