"""Trains and applies torch modules, on an accelerator if there is one. Inputs and results are NumPy arrays."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from threading import Lock
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from kit.metrics.objectives import MAX_VARIANCE_RATIO, ObjectiveName
from kit.models.networks.batches import NamedArrays
from kit.models.networks.layers import NamedTensors, NetworkModule

WARMUP_FRACTION = 0.15  # of the steps
MAX_GRADIENT_NORM = 2.0
# The fraction of a cross-section's common error that the squared loss ignores. That error is mostly a single draw of
# noise, which would otherwise dominate the differences between stocks.
COMMON_ERROR_DISCOUNT = 0.4

# Folds train in concurrent threads, and torch initializes all layers from one global generator.
_generator_lock = Lock()


def train_module(
    create_module: Callable[[], NetworkModule],
    batches: Iterable[NamedArrays],
    *,
    step_count: int,
    objective: ObjectiveName,
    learning_rate: float,
    weight_decay: float,
    attention_decay: float,
    seed: int,
) -> NamedArrays:
    """Train a new module with AdamW, and return its ``state_dict``.

    Parameters
    ----------
    create_module : callable
        Returns the untrained module.
    batches : iterable of dict
        The module's inputs for each step, with ``y``, ``weight`` and ``is_present``.
    step_count : int
        The number of `batches`.
    objective : {"squared", "gamma", "logistic"}
        The objective to minimize.
    learning_rate : float
        The peak rate. The rate rises linearly during the warmup, and then falls linearly to 0.
    weight_decay, attention_decay : float
        The decay of most parameters, and of those that `NetworkModule.list_attention_parameters` returns.
    seed : int
        The seed of the initial parameters.
    """
    compute_errors = ERROR_FUNCTIONS[objective]
    with _limit_to_one_thread():
        module = _create_seeded_module(create_module, seed)
        parameter_groups = _group_parameters(module, weight_decay, attention_decay)
        optimizer = torch.optim.AdamW(parameter_groups, learning_rate, fused=True)
        for step_index, arrays in enumerate(batches):
            progress = (step_index + 0.5) / step_count
            schedule_factor = min(progress / WARMUP_FRACTION, (1 - progress) / (1 - WARMUP_FRACTION))
            for group in optimizer.param_groups:
                group["lr"] = learning_rate * schedule_factor
            batch = _convert_to_tensors(arrays)
            optimizer.zero_grad()
            weight = batch["weight"] * batch["is_present"]
            loss = (weight * compute_errors(module(batch), batch["y"], weight)).mean()
            loss.backward()
            nn.utils.clip_grad_norm_(module.parameters(), MAX_GRADIENT_NORM)
            optimizer.step()
    return {name: values.cpu().numpy() for name, values in module.state_dict().items()}


def load_module(create_module: Callable[[], NetworkModule], weights: NamedArrays) -> NetworkModule:
    """Create a module in evaluation mode, with the `weights` that `train_module` returned."""
    module = _create_seeded_module(create_module, seed=0).eval()
    module.load_state_dict({name: torch.tensor(values) for name, values in weights.items()})
    return module


def apply_module(method: Callable[[NamedTensors], Tensor], arrays: NamedArrays) -> np.ndarray:
    """Call a module's `method` on one batch, without recording gradients."""
    with _limit_to_one_thread(), torch.no_grad():
        return method(_convert_to_tensors(arrays)).cpu().numpy()


def _compute_squared_errors(score: Tensor, y: Tensor, weight: Tensor) -> Tensor:
    common_error = (weight * (score - y)).sum(1, keepdim=True) / weight.sum(1, keepdim=True).clamp(min=1e-9)
    return (score - y) ** 2 - COMMON_ERROR_DISCOUNT * common_error**2


def _compute_gamma_errors(score: Tensor, y: Tensor, weight: Tensor) -> Tensor:
    """Compute a surrogate loss, whose gradient is the clipped one of `GammaDeviance.compute_gradient`."""
    gradient = 1 - (y * torch.exp(-score)).clamp(max=MAX_VARIANCE_RATIO)
    return score * gradient.detach()


def _compute_logistic_errors(score: Tensor, y: Tensor, weight: Tensor) -> Tensor:
    return nn.functional.binary_cross_entropy_with_logits(score, y, reduction="none")


# Each takes and returns tensors of shape (time_id, stock).
ERROR_FUNCTIONS = {
    "squared": _compute_squared_errors,
    "gamma": _compute_gamma_errors,
    "logistic": _compute_logistic_errors,
}


def _group_parameters(module: NetworkModule, weight_decay: float, attention_decay: float) -> list[dict[str, Any]]:
    attention_parameters = module.list_attention_parameters()
    attention_ids = {id(parameter) for parameter in attention_parameters}
    other_parameters = [parameter for parameter in module.parameters() if id(parameter) not in attention_ids]
    groups: list[dict[str, Any]] = [{"params": other_parameters, "weight_decay": weight_decay}]
    if attention_parameters:
        groups.append({"params": attention_parameters, "weight_decay": attention_decay})
    return groups


def _get_device() -> torch.device | None:
    return torch.accelerator.current_accelerator() if torch.accelerator.is_available() else torch.device("cpu")


def _convert_to_tensors(arrays: NamedArrays) -> NamedTensors:
    device = _get_device()
    return {name: torch.as_tensor(values, device=device) for name, values in arrays.items()}


def _create_seeded_module(create_module: Callable[[], NetworkModule], seed: int) -> NetworkModule:
    """Initialize a module from `seed`, and restore the state of torch's global generator afterwards."""
    with _generator_lock, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return create_module().to(_get_device())


@contextmanager
def _limit_to_one_thread() -> Iterator[None]:
    """Make the order of summation independent of the number of cores. Whole networks run in parallel instead."""
    previous_thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(previous_thread_count)
