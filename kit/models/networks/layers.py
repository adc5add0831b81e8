"""The networks' torch modules.

The names of their attributes are ``state_dict`` keys in saved forecasters, and must not change. The order in which
submodules are created determines their seeded initial values.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import glu, normalize, relu, scaled_dot_product_attention, silu

type NamedTensors = dict[str, Tensor]

EMBEDDING_WIDTH = 24
HEAD_COUNT = 2
HEAD_WIDTH = 16
MESSAGE_WIDTH = HEAD_COUNT * HEAD_WIDTH
UNGATED_MESSAGE_WIDTH = 8  # this part of a message is not multiplied by the receiving stock's gate
# Embeddings are initialized near 0. These factors amplify them in queries and keys, and in gates.
QUERY_KEY_EMBEDDING_GAIN = 3
GATE_EMBEDDING_GAIN = 10
CONVOLUTION_COUNT = 3  # each halves the number of bins
MASK_LOGIT_GAIN = 3  # with 1, TabNet's masks stay nearly uniform
MASK_RELAXATION = 1.5  # with 1, a column that one TabNet decision step uses fully is unavailable to later ones


class NetworkModule(nn.Module):
    """A module that maps named tensors of shape (time_id, stock, ...) to raw scores of shape (time_id, stock)."""

    def list_attention_parameters(self) -> list[nn.Parameter]:
        """Return the parameters that select which stocks or columns are attended to, which decay less than others."""
        return []


class ResidualRegressor(nn.Module):
    """A residual hidden layer of `width` units, and a head that also takes `extra_width` further inputs."""

    def __init__(self, width: int, extra_width: int = 0) -> None:
        super().__init__()
        head_width = width // 2 + 1
        self.middle = nn.Linear(width, width)
        self.head = nn.Sequential(
            nn.Linear(width + extra_width, head_width), nn.SiLU(), _create_zero_linear(head_width, 1)
        )

    def compute_state(self, preactivation: Tensor) -> Tensor:
        """Compute each row's hidden state from the output of a network's first linear layer."""
        hidden = silu(preactivation)
        return hidden + silu(self.middle(hidden))

    def compute_score(self, *features: Tensor) -> Tensor:
        """Compute each row's raw score from its hidden state and the further inputs."""
        return self.head(torch.cat(features, -1))[..., 0]


class _AttentionInputs(NamedTuple):
    """`query`, `key` and `value` have the shape (time_id, head, stock, HEAD_WIDTH)."""

    state: Tensor
    query: Tensor
    key: Tensor
    value: Tensor
    receiver_gate: Tensor


class GraphModule(NetworkModule):
    """Multi-head attention between the stocks of a time_id. It reads ``x``, ``stock``, ``is_present``, ``is_valid``.

    Each stock sends a message, and receives an attention-weighted mean of the messages. Both ends are gated by a
    stock's embedding. Embedding 0 represents an unseen stock.
    """

    def __init__(self, column_count: int, stock_count: int, width: int) -> None:
        super().__init__()
        self.embedding = _create_embedding(stock_count + 1, EMBEDDING_WIDTH)
        self.first = nn.Linear(column_count + EMBEDDING_WIDTH, width)
        self.body = ResidualRegressor(width, MESSAGE_WIDTH)
        self.of_state = nn.Linear(width, 3 * MESSAGE_WIDTH)  # the query, the key and the value
        self.of_stock = nn.Linear(EMBEDDING_WIDTH, 2 * MESSAGE_WIDTH, bias=False)  # the sender's and receiver's gates
        self.choosing = _create_embedding(stock_count + 1, 2 * MESSAGE_WIDTH)  # a stock's query and key offsets

    def list_attention_parameters(self) -> list[nn.Parameter]:
        """Return the stocks' query and key offsets."""
        return list(self.choosing.parameters())

    def forward(self, batch: NamedTensors) -> Tensor:
        """Compute the raw scores."""
        inputs = self._compute_attention_inputs(batch)
        attended = scaled_dot_product_attention(inputs.query, inputs.key, inputs.value, _build_key_mask(batch))
        message = attended.transpose(1, 2).flatten(2)
        gated_message = (message * GATE_EMBEDDING_GAIN * inputs.receiver_gate)[..., UNGATED_MESSAGE_WIDTH:]
        return self.body.compute_score(inputs.state, message[..., :UNGATED_MESSAGE_WIDTH], gated_message)

    def compute_attention(self, batch: NamedTensors) -> Tensor:
        """Compute the attention weights, averaged over heads, with the shape (time_id, receiver, sender)."""
        inputs = self._compute_attention_inputs(batch)
        logits = inputs.query @ inputs.key.mT / HEAD_WIDTH**0.5
        return logits.masked_fill(~_build_key_mask(batch), -torch.inf).softmax(-1).mean(1)

    def _compute_attention_inputs(self, batch: NamedTensors) -> _AttentionInputs:
        embedding = self.embedding(batch["stock"])
        state = self.body.compute_state(self.first(torch.cat([batch["x"], embedding], -1)))
        query, key, value = self.of_state(state).chunk(3, -1)
        query_offset, key_offset = self.choosing(batch["stock"]).chunk(2, -1)
        sender_gate, receiver_gate = self.of_stock(embedding).chunk(2, -1)
        query = query + QUERY_KEY_EMBEDDING_GAIN * query_offset
        key = key + QUERY_KEY_EMBEDDING_GAIN * key_offset
        value = value * (1 + GATE_EMBEDDING_GAIN * sender_gate)
        return _AttentionInputs(state, _split_heads(query), _split_heads(key), _split_heads(value), receiver_gate)


class CNNModule(NetworkModule):
    """Strided convolutions over ``bins``, whose flattened output is concatenated with the columns of ``x``."""

    def __init__(self, column_count: int, series_count: int, bin_count: int, channel_count: int, width: int) -> None:
        super().__init__()
        self.convolutions = nn.Sequential()
        input_channel_count = series_count
        for _ in range(CONVOLUTION_COUNT):
            self.convolutions.append(nn.Conv1d(input_channel_count, channel_count, 3, stride=2, padding=1))
            self.convolutions.append(nn.SiLU())
            input_channel_count = channel_count
        output_bin_count = math.ceil(bin_count / 2**CONVOLUTION_COUNT)
        self.first = nn.Linear(column_count + channel_count * output_bin_count, width)
        self.body = ResidualRegressor(width)

    def forward(self, batch: NamedTensors) -> Tensor:
        """Compute the raw scores."""
        series = batch["bins"].flatten(0, 1).float()
        series_features = self.convolutions(series).reshape(*batch["x"].shape[:2], -1)
        state = self.body.compute_state(self.first(torch.cat([batch["x"], series_features], -1)))
        return self.body.compute_score(state)


class TabNetModule(NetworkModule):
    """Decision steps, in each of which a sparse mask selects columns of ``x``.

    A feature transformer turns those columns into the step's decision, and into the state that sets the next mask.
    """

    def __init__(self, column_count: int, step_count: int, width: int) -> None:
        super().__init__()
        state_width = width // 2
        self.shared = nn.Linear(column_count, 2 * width)  # the feature transformer's first layer, for all steps
        self.last = _create_zero_linear(width - state_width, 1)
        # The feature transformer's second layer: one for the initial state, and one for each step.
        self.own = nn.ModuleList(nn.Linear(width, 2 * width) for _ in range(step_count + 1))
        # The layer that computes each step's mask.
        self.choosing = nn.ModuleList(_create_zero_linear(state_width, column_count) for _ in range(step_count))

    def list_attention_parameters(self) -> list[nn.Parameter]:
        """Return the parameters of the layers that compute the masks."""
        return list(self.choosing.parameters())

    def forward(self, batch: NamedTensors) -> Tensor:
        """Compute the raw scores."""
        return self.last(sum(decision for decision, _ in self._run_steps(batch["x"])))[..., 0]

    def compute_masks(self, batch: NamedTensors) -> Tensor:
        """Compute each row's mean of the steps' masks, weighted by the sum of each step's decision."""
        weighted_masks = [decision.sum(-1, keepdim=True) * mask for decision, mask in self._run_steps(batch["x"])]
        return normalize(torch.stack(weighted_masks).sum(0), p=1, dim=-1)

    def _run_steps(self, x: Tensor) -> list[tuple[Tensor, Tensor]]:
        """Return the decision and the mask of each step."""
        column_count = x.shape[-1]
        prior = torch.ones_like(x)  # lower for the columns that earlier steps used
        _, state = self._transform_features(x, self.own[0])
        results = []
        for mask_layer, step_layer in zip(self.choosing, self.own[1:], strict=True):
            # The scaling by column_count, here and below, replaces batch normalization.
            mask = sparsemax(MASK_LOGIT_GAIN * mask_layer(state) * prior / column_count)
            prior = prior * (MASK_RELAXATION - mask)
            decision, state = self._transform_features(x * mask * column_count, step_layer)
            results.append((relu(decision), mask))
        return results

    def _transform_features(self, x: Tensor, step_layer: nn.Module) -> tuple[Tensor, ...]:
        """Apply the feature transformer, and split its output into the decision and the state."""
        hidden = glu(self.shared(x))
        output = (hidden + glu(step_layer(hidden))) * 0.5**0.5
        return output.tensor_split([self.last.in_features], -1)


def sparsemax(scores: Tensor) -> Tensor:
    """Project the last dimension onto the probability simplex (Martins and Astudillo, 2016).

    The result is ``max(scores - threshold, 0)``, with the threshold at which it sums to 1.
    """
    support = torch.ones_like(scores)
    # Dropping the scores below the threshold raises it. Iterating to the fixed point is faster than sorting.
    while True:
        threshold = ((scores * support).sum(-1, keepdim=True) - 1) / support.sum(-1, keepdim=True)
        next_support = support * (scores > threshold)
        if torch.equal(next_support, support):
            return relu(scores - threshold)
        support = next_support


def _create_embedding(entry_count: int, width: int) -> nn.Embedding:
    return nn.Embedding.from_pretrained(0.1 * torch.randn(entry_count, width), freeze=False)


def _create_zero_linear(input_count: int, output_count: int) -> nn.Linear:
    """Create a layer whose output starts at 0, which gives a constant forecast or a uniform mask."""
    layer = nn.Linear(input_count, output_count)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


def _split_heads(values: Tensor) -> Tensor:
    return values.unflatten(-1, (HEAD_COUNT, HEAD_WIDTH)).transpose(1, 2)


def _build_key_mask(batch: NamedTensors) -> Tensor:
    """Allow attention to the stocks with a valid window or, at a time_id that has none, to all that are present."""
    is_valid = batch["is_present"] & batch["is_valid"]
    return torch.where(is_valid.any(1, keepdim=True), is_valid, batch["is_present"])[:, None, None, :]
