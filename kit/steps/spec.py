"""Reads and validates the optional attributes of a step. No other module inspects them."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import pandas as pd

from kit._runtime.components import get_component_name, get_component_summary, is_built_in
from kit.errors import InputError
from kit.steps.base import FunctionStep, Step

MISSPELLING_SIMILARITY = 0.85  # difflib's ratio
# The type of each optional attribute. An attribute of another type is not taken for a misspelling of it.
OPTIONAL_ATTRIBUTE_TYPES: dict[str, Any] = {
    "fit_transform": Callable,
    "replaces": Callable,
    "history": list | tuple | property,
    "market_columns": list | tuple | property,
    "needs": list | tuple,
    "looks_ahead": bool | property,
    "base": str,
}


@dataclass(frozen=True)
class StepSpec:
    """A step's optional attributes, with defaults for those that it lacks. `Step` documents them."""

    name: str
    fit: Callable[..., Any] | None
    fit_transform: Callable[..., Any] | None
    history: list[str]
    looks_ahead: bool
    replaces: Callable[[pd.DataFrame], Sequence[str]] | None
    market_columns: list[str]
    base: str | None
    needs: tuple[type, ...]
    is_user_defined: bool
    reads_timeline: bool  # declared by built-in steps only, for `describe_steps`


def get_step_spec(step: Any) -> StepSpec:
    """Read the optional attributes of `step`."""
    base = getattr(step, "base", None)
    market_columns = getattr(step, "market_columns", None)
    return StepSpec(
        name=get_component_name(step),
        fit=getattr(step, "fit", None),
        fit_transform=getattr(step, "fit_transform", None),
        history=list(getattr(step, "history", [])),
        looks_ahead=bool(getattr(step, "looks_ahead", False)),
        replaces=getattr(step, "replaces", None),
        market_columns=[] if market_columns is None else list(market_columns),
        base=base if isinstance(base, str) else None,
        needs=tuple(getattr(step, "needs", ())),
        is_user_defined=isinstance(step, FunctionStep) or not is_built_in(step),
        reads_timeline=getattr(step, "reads_timeline", False),
    )


def validate_step(step: Any, earlier_steps: Sequence[Step]) -> None:
    """Raise `InputError` if `step` breaks the `Step` protocol, or cannot follow `earlier_steps`."""
    if isinstance(step, type) or not hasattr(step, "transform"):
        raise InputError(
            f"{step!r} is not a step. Give an object with `transform`, or decorate a function with @kit.step."
        )
    _check_attribute_names(step)
    spec = get_step_spec(step)
    if spec.fit and spec.history:
        raise InputError(f"The step {spec.name} has both `fit` and `history`. Split it into two steps.")
    for required_class in spec.needs:
        if not any(isinstance(earlier_step, required_class) for earlier_step in earlier_steps):
            required_name = get_component_name(required_class)
            raise InputError(f"steps: {spec.name} reads the columns of {required_name}. Put that step before it.")


def describe_steps(steps: Sequence[Step]) -> pd.DataFrame:
    """Tabulate which data each step reads and what it adds.

    Parameters
    ----------
    steps : sequence of Step
        Such as ``recipe.steps``.

    Returns
    -------
    pandas.DataFrame
        The text columns ``sees`` and ``adds``, indexed by the steps' names.
    """
    specs = [get_step_spec(step) for step in steps]
    columns = {"sees": map(_describe_scope, specs), "adds": map(get_component_summary, steps)}
    return pd.DataFrame({name: list(values) for name, values in columns.items()}, [spec.name for spec in specs])


def _describe_scope(spec: StepSpec) -> str:
    if spec.history:
        return "later buckets too" if spec.looks_ahead else "earlier buckets"
    if spec.fit:
        return "the training rows"
    return "earlier times" if spec.reads_timeline else "one time_id"


def _check_attribute_names(step: Any) -> None:
    """Raise `InputError` for an attribute that resembles an absent optional one, and would be silently ignored."""
    attributes = dict(inspect.getmembers_static(step))
    absent_names = [name for name in OPTIONAL_ATTRIBUTE_TYPES if name not in attributes]
    for name, value in attributes.items():
        if name.startswith("_") or name.endswith("_"):  # private or fitted
            continue
        matches = get_close_matches(name.lower(), absent_names, n=1, cutoff=MISSPELLING_SIMILARITY)
        if matches and isinstance(value, OPTIONAL_ATTRIBUTE_TYPES[matches[0]]):
            raise InputError(
                f"The step {get_component_name(step)} has the attribute '{name}', which the kit would ignore. "
                f"Did you mean '{matches[0]}'? If not, rename it to '_{name}'."
            )
