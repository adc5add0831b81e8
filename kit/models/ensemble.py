"""A weighted mean of models."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin

from kit._runtime.components import clone_component, declare_fitted_field, get_component_name
from kit._runtime.parallel import map_threads
from kit.errors import InputError, suggest_choice
from kit.models.adapter import EstimatorAdapter
from kit.models.base import Model, resolve_sample_weight
from kit.steps.context import DEFAULT_CONTEXT, Context
from kit.steps.scaling import subsample_rows

WEIGHTING_METHODS = ("equal", "sized", "learnt")
# Neural networks need more rows than trees do, so their "sized" weight grows with the training set.
MAX_NETWORK_WEIGHT = 0.7
HALF_WEIGHT_ROW_COUNT = 4000  # with this many training rows, the networks get half of MAX_NETWORK_WEIGHT


@dataclass(repr=False, eq=False)
class Blend(RegressorMixin, BaseEstimator):
    """A weighted mean of the forecasts of several estimators.

    Parameters
    ----------
    members : sequence or mapping of estimators
        Built-in models, or any objects with ``fit`` and ``predict``. A mapping gives them their names.
    weights : {"equal", "sized", "learnt"} or mapping of str to float, default "equal"
        With "sized" and n training rows, the neural networks share ``0.7 * n / (n + 4000)`` equally, and the other
        members the rest. "learnt" minimizes the loss on the early-stopping set. A mapping is normalized to sum to 1.
    jitter : float, default 0
        The noise added to market columns in training, in standard deviations, so that a member cannot identify a
        time_id by them. Neural networks use their own ``jitter`` instead.
    inner_share : float, default 0.1
        The fraction of the training time_ids that form the early-stopping set, if one is needed.

    Attributes
    ----------
    members_ : dict of str to estimator
        A fitted copy of each member. One that is not built in is wrapped in an `EstimatorAdapter`.
    seconds_ : dict of str to float
        The time that each member took to fit.
    weights_ : dict of str to float
        Each member's weight.
    """

    members: Sequence[Any] | Mapping[str, Any]
    weights: Literal["equal", "sized", "learnt"] | Mapping[str, float] = "equal"
    jitter: float = 0
    inner_share: float = 0.1

    name = "blend"

    members_: dict[str, "Model | Blend | EstimatorAdapter"] = declare_fitted_field()
    seconds_: dict[str, float] = declare_fitted_field()
    weights_: dict[str, float] = declare_fitted_field()

    def __post_init__(self) -> None:
        if isinstance(self.weights, str) and self.weights not in WEIGHTING_METHODS:
            hint = suggest_choice(self.weights, WEIGHTING_METHODS)
            raise InputError(f"weights is '{self.weights}', which is no weighting method of a blend. {hint}")
        if not self.named_members:
            raise InputError("members is empty. Give the blend at least one model.")
        for member in self.named_members.values():
            if isinstance(member, type) or not (hasattr(member, "fit") and hasattr(member, "predict")):
                raise InputError(f"{member!r} is no model. Give an object with `fit` and `predict`, such as Ridge().")

    @classmethod
    def from_model(cls, model: Any) -> "Blend":
        """Return `model` if it is a blend, and otherwise a blend with `model` as its only member."""
        return model if isinstance(model, Blend) else cls([model])

    @property
    def named_members(self) -> dict[str, Any]:
        """The unfitted members by name. A repeated name gets a number, as in ``linear`` and ``linear2``."""
        if isinstance(self.members, Mapping):
            return dict(self.members)
        members = {}
        name_counts = Counter[str]()
        for member in self.members:
            name = get_component_name(member)
            name_counts[name] += 1
            members[name if name_counts[name] == 1 else f"{name}{name_counts[name]}"] = member
        return members

    @property
    def needs_early_stopping_set(self) -> bool:
        """Whether the weights or any member use ``context.inner``."""
        if self.weights == "learnt" and len(self.members) > 1:
            return True
        return any(getattr(member, "needs_early_stopping_set", False) for member in self.named_members.values())

    def fit(
        self,
        table: pd.DataFrame,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        context: Context = DEFAULT_CONTEXT,
    ) -> Self:
        """Fit a copy of each member, and determine the weights.

        Parameters
        ----------
        table : pandas.DataFrame
            The inputs.
        y : array-like
            The target.
        sample_weight : array-like, optional
            The weight of each row. By default, 1.
        context : Context, optional
            The loss, the seed, the number of threads, the market columns and the early-stopping set.

        Returns
        -------
        self
        """
        members = self.named_members
        weight = resolve_sample_weight(sample_weight, len(table))
        jittered_table = self._add_jitter(table, context)
        # The MLP uses one core, so fitting it at the same time as the boosters keeps the other cores busy.
        is_concurrent = all(isinstance(member, Model) and member.fits_concurrently for member in members.values())
        worker_count = min(len(members), context.threads) if is_concurrent else 1
        member_context = replace(context, threads=context.threads // worker_count)

        def fit_member(name: str) -> tuple[Any, float]:
            context.progress(name)
            start_time = time.perf_counter()
            member = clone_component(members[name], context.seed)
            if not isinstance(member, Model | Blend):
                member = EstimatorAdapter(member)
            inputs = table if _is_network(member) else jittered_table
            fitted_member = member.fit(inputs, np.asarray(y), weight, member_context)
            return fitted_member, time.perf_counter() - start_time

        fitted_members, durations = zip(*map_threads(fit_member, members, worker_count), strict=True)
        self.members_ = dict(zip(members, fitted_members, strict=True))
        self.seconds_ = dict(zip(members, durations, strict=True))
        self.weights_ = dict(zip(members, self._compute_weights(len(table), context).tolist(), strict=True))
        return self

    def predict(self, table: pd.DataFrame, context: Context = DEFAULT_CONTEXT) -> np.ndarray:
        """Predict y for each row.

        Parameters
        ----------
        table : pandas.DataFrame
            It must contain the training columns, in any order.
        context : Context, optional
            Passed to the members.

        Returns
        -------
        numpy.ndarray
            The weighted mean of the members' forecasts.
        """
        return self.combine_members(self.predict_members(table, context)).to_numpy()

    def predict_members(self, table: pd.DataFrame, context: Context = DEFAULT_CONTEXT) -> pd.DataFrame:
        """Return each member's forecasts of y, in a column with the member's name."""
        forecasts = {name: member.predict(table, context) for name, member in self.members_.items()}
        return pd.DataFrame(forecasts, table.index)

    def combine_members(self, forecasts: pd.DataFrame) -> pd.Series:
        """Compute the weighted mean of the columns that `predict_members` returned."""
        return sum(weight * forecasts[name] for name, weight in self.weights_.items())

    def fix_hyperparameters(self) -> "Blend":
        """Return an unfitted copy with the fitted rounds and weights, which needs no early-stopping set."""
        members = self.named_members
        for name, member in self.members_.items():
            estimator = member.estimator if isinstance(member, EstimatorAdapter) else member
            if hasattr(estimator, "fix_hyperparameters"):
                members[name] = estimator.fix_hyperparameters()
        return replace(self, members=members, weights=self.weights_ if self.weights == "learnt" else self.weights)

    def _add_jitter(self, table: pd.DataFrame, context: Context) -> pd.DataFrame:
        if not self.jitter:
            return table
        market_table = table[list(context.market_columns)].astype(np.float32)
        row_count, column_count = market_table.shape
        noise = np.random.default_rng(context.seed).standard_normal((column_count, row_count), np.float32).T
        noise_scale = self.jitter * subsample_rows(market_table).std().fillna(0).to_numpy()
        return table.assign(**(market_table + noise_scale * noise))

    def _compute_weights(self, row_count: int, context: Context) -> np.ndarray:
        if isinstance(self.weights, Mapping):
            return np.array([self.weights[name] for name in self.members_]) / sum(self.weights.values())
        member_count = len(self.members_)
        if self.weights == "learnt" and member_count > 1:
            if context.inner is None:
                raise InputError(
                    "weights='learnt' needs an early-stopping set. Fit this blend as the model of a kit.Recipe."
                )
            forecasts = self.predict_members(context.inner.table, context)
            return context.loss.blend_weights(forecasts.to_numpy(), context.inner.y)
        is_network = np.array([_is_network(member) for member in self.members_.values()])
        network_count = is_network.sum()
        if self.weights == "sized" and 0 < network_count < member_count:
            network_weight = MAX_NETWORK_WEIGHT * row_count / (row_count + HALF_WEIGHT_ROW_COUNT)
            other_count = member_count - network_count
            return np.where(is_network, network_weight / network_count, (1 - network_weight) / other_count)
        return np.full(member_count, 1 / member_count)


def _is_network(member: Any) -> bool:
    return isinstance(member, Model) and member.is_network
