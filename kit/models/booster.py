"""The base class of the gradient boosting models: LightGBM, XGBoost and CatBoost."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from kit._runtime.components import declare_fitted_field
from kit.errors import InputError
from kit.metrics.objectives import ObjectiveName, SquaredError
from kit.models.base import Model
from kit.steps.context import Context, WeightedSample


@dataclass(repr=False, eq=False)
class Booster(Model):
    """Gradient-boosted trees from an external library.

    Parameters
    ----------
    params : dict, optional
        The library's parameters, under any of their aliases. If two keys name the same parameter, the later one wins.
    rounds : int, default 400
        The maximum number of boosting rounds.
    patience : int, optional
        Stop after this many rounds without improvement on the early-stopping set.

    Attributes
    ----------
    rounds_ : int or None
        The number of rounds that were kept. It is None for a model that release 0.1 saved.
    """

    params: dict[str, Any] = field(default_factory=dict)
    rounds: int = 400
    patience: int | None = None

    accepts_missing_values = True
    fits_concurrently = True
    reserved_params: ClassVar[Mapping[str, str]]  # the keys that `params` must not contain, and what replaces each
    objective_param: ClassVar[str]  # the library's parameter that selects the objective
    library_objectives: ClassVar[Mapping[ObjectiveName, str]]  # its value for each of the kit's objectives
    squared_error_aliases: ClassVar[tuple[str, ...]]  # all of its values that mean squared error

    rounds_: int | None = declare_fitted_field()

    def __post_init__(self) -> None:
        canonical_names = self._get_canonical_names()
        for key in self.params:
            replacement = self.reserved_params.get(canonical_names.get(key, key))
            if replacement:
                raise InputError(f"{key} cannot be set under model.{self.name}. Use {replacement}.")
        self._validate_keys(self.params, canonical_names)

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any], rounds: int, patience: int | None) -> Self:
        """Create the booster with `settings` as its library's parameters."""
        return cls(dict(settings), rounds, patience)

    @property
    def needs_early_stopping_set(self) -> bool:
        """Whether `fit` uses ``context.inner``."""
        return self.patience is not None

    def fix_hyperparameters(self) -> Self:
        """Return an unfitted copy that trains for `rounds_` rounds, without early stopping."""
        params = self._normalize_params()
        params.pop("iterations", None)  # CatBoost's parameter, which would override `rounds`
        return replace(self, params=params, rounds=self.rounds_ or self.rounds, patience=None)

    def _get_canonical_names(self) -> Mapping[str, str]:
        """Return the canonical name of each of the library's parameters, by every name and alias."""
        raise NotImplementedError

    def _train_trees(self, train_set: WeightedSample, stopping_set: WeightedSample | None, context: Context) -> int:
        """Train on encoded matrices, stop early on `stopping_set` if given, and return the number of rounds kept."""
        raise NotImplementedError

    def _normalize_params(self) -> dict[str, Any]:
        """Return a copy of `params` with canonical names as its keys."""
        return {self._get_canonical_names()[key]: value for key, value in self.params.items()}

    @property
    def _uses_loss_weights(self) -> bool:
        """Whether to pass the sample weights to the library.

        They make squared error equal to the loss. If `params` selects another objective, such as a quantile, in place
        of squared error, they would bias it.
        """
        if not isinstance(self._objective, SquaredError):
            return True
        library_objective = self._normalize_params().get(self.objective_param, self.library_objectives[self.objective_])
        return library_objective in self.squared_error_aliases

    def _fit_matrix(self, x: np.ndarray, y: np.ndarray, weight: np.ndarray, context: Context) -> None:
        train_set = self._build_sample(x, y, weight)
        stopping_set = None
        if self.patience and context.inner:
            stopping_x = self.encoding_.encode(context.inner.table)
            stopping_set = self._build_sample(stopping_x, context.inner.y, context.inner.weight)
        self.rounds_ = self._train_trees(train_set, stopping_set, context)

    def _build_sample(self, x: np.ndarray, y: np.ndarray, weight: np.ndarray) -> WeightedSample:
        return WeightedSample(x, y, weight if self._uses_loss_weights else np.ones(len(y)))
