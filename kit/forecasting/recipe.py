"""A recipe specifies how to forecast: features, steps, a model and a loss."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, Self, TypedDict, Unpack

from kit._runtime.components import get_component_name
from kit.data.dataset import DataFolder
from kit.errors import InputError, suggest_choice
from kit.features.definition import Feature
from kit.metrics.losses import LOSSES, Loss, qlike, rmspe
from kit.models import Blend, LightGBM
from kit.steps.base import FunctionStep, Step
from kit.steps.spec import get_step_spec, validate_step
from kit.storage.pickles import copy_by_value

if TYPE_CHECKING:
    from kit.forecasting.forecaster import Forecaster

NAMED_LOSSES: dict[str, Loss | str] = {"auto": "auto", **LOSSES}


class Estimator(Protocol):
    """A regressor with scikit-learn's interface."""

    def fit(self, table: Any, y: Any, /) -> Any:
        """Fit on the indexed table and a target near 1. ``sample_weight`` and ``context`` are passed if accepted."""

    def predict(self, table: Any, /) -> Any:
        """Return one finite number for each row, on the scale of ``y``."""


class RecipeChanges(TypedDict, total=False):
    """The keyword arguments of `Recipe.replace`."""

    features: Sequence[Feature]
    steps: Sequence[Step]
    model: Estimator
    loss: Loss | str
    seed: int


@dataclass(frozen=True, repr=False)
class Recipe:
    """The specification of a forecast. Fitting works on copies, so a recipe and its components can be reused.

    Parameters
    ----------
    features : sequence of Feature
        Columns that are computed from the raw rows of each bucket.
    steps : sequence of Step, optional
        Transformations of the table of buckets, in order.
    model : estimator, default ``kit.models.LightGBM()``
        Any object with ``fit`` and ``predict``.
    loss : Loss or {"auto", "rmspe", "qlike"}, default "auto"
        What is minimized and scored. "auto" is QLIKE for imported ticks, and else RMSPE.
    seed : int, default 0
        The seed of the steps and the model.

    Raises
    ------
    InputError
        If a component is of the wrong kind, or a step precedes one that it needs.
    """

    features: Sequence[Feature]
    steps: Sequence[Step] = ()
    model: Estimator = field(default_factory=LightGBM)
    loss: Loss | str = "auto"
    seed: int = 0

    def __post_init__(self) -> None:
        vars(self).update(features=_to_list(self.features), steps=_to_list(self.steps), loss=_parse_loss(self.loss))
        for feature in self.features:
            if not isinstance(feature, Feature):
                raise InputError(
                    f"{feature!r} is not a feature. Decorate it with @kit.book_feature or @kit.trade_feature."
                )
        for index, step in enumerate(self.steps):
            validate_step(step, self.steps[:index])
        Blend.from_model(self.model)  # raises if the model lacks fit or predict

    def __repr__(self) -> str:
        step_names = ", ".join(map(get_component_name, self.steps))
        model_names = " + ".join(Blend.from_model(self.model).named_members)
        loss_name = getattr(self.loss, "name", self.loss)
        return f"Recipe({len(self.features)} features, steps=[{step_names}], model={model_names}, loss={loss_name})"

    @property
    def looks_ahead(self) -> bool:
        """Whether a step reads buckets that may be later than the one being forecast."""
        return any(get_step_spec(step).looks_ahead for step in self.steps)

    def resolve_loss(self, data: DataFolder) -> Loss:
        """Return the loss that applies to `data`: the recipe's or, for "auto", the default of that kind of data."""
        if isinstance(self.loss, Loss):
            return self.loss
        return qlike if data.imported else rmspe

    def replace(self, **changes: Unpack[RecipeChanges]) -> Self:
        """Return a copy with some fields replaced.

        Parameters
        ----------
        **changes
            New values of ``features``, ``steps``, ``model``, ``loss`` or ``seed``.

        Returns
        -------
        Recipe
        """
        return dataclasses.replace(self, **changes)

    def fit(self, data: DataFolder | Path | str) -> "Forecaster":
        """Train on all training rows of a data directory.

        Parameters
        ----------
        data : DataFolder or path
            The data directory.

        Returns
        -------
        Forecaster
        """
        # Both modules import this one.
        from kit.forecasting.training import fit_final_forecaster
        from kit.forecasting.training_data import TrainingData

        return fit_final_forecaster(TrainingData.build(self, data))


def freeze_user_components(recipe: Recipe) -> Recipe:
    """Return a copy whose user-defined functions are bound to the current values of the variables that they read.

    A forecaster then keeps the values that it was trained with, whatever is assigned to those variables later.
    """
    return recipe.replace(
        features=[feature if feature.built_in else copy_by_value(feature) for feature in recipe.features],
        steps=[copy_by_value(step) if isinstance(step, FunctionStep) else step for step in recipe.steps],
    )


def _to_list(components: Any) -> list[Any]:
    is_single = isinstance(components, str | Feature) or hasattr(components, "transform")
    return [components] if is_single else list(components)


def _parse_loss(loss: Any) -> Loss | str:
    if isinstance(loss, Loss):
        return loss
    if str(loss).lower() not in NAMED_LOSSES:
        hint = suggest_choice(str(loss), NAMED_LOSSES)
        raise InputError(f"loss is {loss!r}, which is neither a kit.Loss nor the name of one. {hint}")
    return NAMED_LOSSES[loss.lower()]
