"""The base class of the PyTorch models, which trains on whole cross-sections and stores weights as NumPy arrays."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from kit._runtime.components import declare_fitted_field
from kit._runtime.parallel import map_threads
from kit.errors import import_dependency
from kit.models.base import Model, resolve_sample_weight
from kit.models.encoding import Encoding, Scaling
from kit.models.network_targets import cap_weights, compute_target_transform
from kit.models.networks.batches import (
    PADDING,
    NamedArrays,
    gather_batch,
    group_by_time_id,
    shuffle_into_batches,
    split_into_batches,
)
from kit.steps.context import DEFAULT_CONTEXT, Context
from kit.steps.scaling import subsample_rows

DECAY_REFERENCE_ROW_COUNT = 200_000  # with fewer rows, the weight decay is multiplied by this over the row count
MAX_DECAY_PER_STEP = 0.2  # as a fraction of each weight


@dataclass(repr=False, eq=False)
class Network(Model):
    """The mean of one or more PyTorch networks that differ in their seeds, trained with AdamW.

    A subclass implements ``_get_module_factory``, and may extend ``_build_inputs``, ``_regroup_batch`` and
    ``_add_noise``.

    Parameters
    ----------
    width : int, default 96
        The width of the hidden layers.
    epochs : int, default 10
        The number of passes over the training rows.
    learning_rate : float, default 0.005
        The peak of the learning rate's schedule.
    decay : float, default 0.2
        The weight decay. Below 200,000 rows, it is multiplied by ``200_000 / row_count``.
    networks : int, default 1
        The number of networks.
    jitter : float, default 0.7
        The noise added to market columns in training, in standard deviations.

    Attributes
    ----------
    weights_ : list of dict of str to numpy.ndarray
        Each network's ``state_dict``.
    target_offset_, target_multiplier_ : float
        The networks were trained on ``(y - target_offset_) * target_multiplier_``.
    """

    width: PositiveInt = 96
    epochs: PositiveInt = 10
    learning_rate: PositiveFloat = 0.005
    decay: NonNegativeFloat = 0.2
    networks: PositiveInt = 1
    jitter: NonNegativeFloat = 0.7

    is_network = True
    search_space = {"learning_rate": (0.001, 0.01), "decay": (0.03, 1.0), "epochs": (4, 16)}

    scaling_: Scaling = declare_fitted_field()  # never None, unlike in the base class
    weights_: list[NamedArrays] = declare_fitted_field()
    target_offset_: float = declare_fitted_field()
    target_multiplier_: float = declare_fitted_field()

    def fit(
        self,
        table: pd.DataFrame,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        context: Context = DEFAULT_CONTEXT,
    ) -> Self:
        """Train the networks, each on one thread. The parameters are those of `Model.fit`."""
        import_dependency("torch")
        self.encoding_ = Encoding.from_table(table)
        self.objective_ = context.loss.objective
        self.scaling_ = Scaling.from_matrix(self.encoding_.encode(subsample_rows(table)), self.encoding_.level_counts)
        y = np.asarray(y)
        weight = cap_weights(resolve_sample_weight(sample_weight, len(table)))
        self.target_offset_, self.target_multiplier_ = compute_target_transform(y, weight, self._objective)

        inputs = self._build_inputs(table, context)
        inputs["y"] = ((y - self.target_offset_) * self.target_multiplier_).astype(np.float32)
        inputs["weight"] = (weight / weight.mean()).astype(np.float32)
        train_network = partial(self._train_network, inputs, group_by_time_id(table.index), context)
        self.weights_ = map_threads(train_network, range(self.networks), context.threads)
        return self

    def predict(self, table: pd.DataFrame, context: Context = DEFAULT_CONTEXT) -> np.ndarray:
        """Return the mean of the networks' forecasts. The parameters are those of `Model.predict`."""
        forecast_sum = np.zeros(len(table))
        for batch, outputs in self._iterate_outputs("forward", table, context):
            is_present = batch != PADDING
            scores = outputs[is_present].astype(float) / self.target_multiplier_ + self.target_offset_
            forecast_sum[batch[is_present]] += self._objective.apply_inverse_link(scores)
        return forecast_sum / len(self.weights_)

    def _build_inputs(self, table: pd.DataFrame, context: Context) -> NamedArrays:
        """Build the arrays that the module reads, each with one entry for each row of `table`."""
        return {"x": self.scaling_.standardize(self.encoding_.encode(table), np.float32)}

    def _get_module_factory(self, inputs: NamedArrays) -> Callable[[], Any]:
        """Return a function that creates an untrained `layers.NetworkModule` for inputs of these shapes."""
        raise NotImplementedError

    def _regroup_batch(self, batch: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Augment a training batch by regrouping its rows. By default, it is unchanged."""
        return batch

    def _add_noise(self, arrays: NamedArrays, market_indices: list[int], rng: np.random.Generator) -> None:
        """Augment the arrays of a training batch in place."""
        noise = rng.standard_normal((*arrays["x"].shape[:2], len(market_indices)), np.float32)
        arrays["x"][..., market_indices] += self.jitter * noise

    def _train_network(
        self, inputs: NamedArrays, cross_sections: np.ndarray, context: Context, network_index: int
    ) -> NamedArrays:
        from kit.models.networks.optimization import train_module

        rng = np.random.default_rng([context.seed, network_index])
        market_indices = [self.encoding_.columns.index(name) for name in context.market_columns]
        batches = [
            self._regroup_batch(batch, rng)
            for _ in range(self.epochs)
            for batch in shuffle_into_batches(cross_sections, rng)
        ]

        def iterate_batch_arrays() -> Iterator[NamedArrays]:
            for step_index, batch in enumerate(batches):
                context.progress(f"{self.name} {network_index + 1}, {step_index / len(batches):.0%}")
                arrays = gather_batch(inputs, batch)
                self._add_noise(arrays, market_indices, rng)
                yield arrays

        decay_factor = max(1, DECAY_REFERENCE_ROW_COUNT / len(inputs["x"]))
        return train_module(
            self._get_module_factory(inputs),
            iterate_batch_arrays(),
            step_count=len(batches),
            objective=self.objective_,
            learning_rate=self.learning_rate,
            weight_decay=min(self.decay * decay_factor, MAX_DECAY_PER_STEP / self.learning_rate),
            attention_decay=self.decay,  # the multiplied decay would make attention and masks uniform
            seed=int(rng.integers(2**31)),
        )

    def _iterate_outputs(
        self, method_name: str, table: pd.DataFrame, context: Context
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each network and each batch of `table`, yield the batch and the output of this method of the module."""
        import_dependency("torch")
        from kit.models.networks.optimization import apply_module, load_module

        inputs = self._build_inputs(table, context)
        batches = split_into_batches(group_by_time_id(table.index))
        for weights in self.weights_:
            method = getattr(load_module(self._get_module_factory(inputs), weights), method_name)
            for batch in batches:
                yield batch, apply_module(method, gather_batch(inputs, batch))
