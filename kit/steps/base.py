"""The step protocol, and the decorator that turns a function into a step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, overload

import pandas as pd

StepFunction = Callable[[pd.DataFrame], pd.DataFrame | pd.Series]


class Step(Protocol):
    """Adds columns to the table of buckets. Only `transform` is required.

    A misspelled optional attribute is an error when the step is put in a recipe.

    Attributes
    ----------
    name : str
        The name in reports and errors. By default it is the class name in snake case.
    fit : method, ``fit(table, target)``
        Called on a new copy of the step, with each fold's training rows.
    fit_transform : method, ``fit_transform(table, target)``
        Called instead of `fit`. The columns that it returns replace the training rows' values.
    history : sequence of str
        The columns that the step reads from earlier buckets. Its table holds these and ``start``, in time order.
    looks_ahead : bool
        Whether it reads later buckets too. Every result then carries a notice.
    replaces : method, ``replaces(table)``
        Returns the columns that models no longer receive. Later steps still receive them.
    market_columns : sequence of str
        The columns that describe the market at a time_id, and not a single stock. Models add noise to them in training.
    base : str
        One of the step's columns, by which the target is divided before a model is fitted.
    needs : tuple of type
        The classes of the steps that must precede it.
    """

    def transform(self, table: Any, /) -> Any:
        """Return new columns for the rows of `table`. A row's values may depend on all stocks of its time_id."""


@dataclass(frozen=True, repr=False)
class FunctionStep:
    """The step that `step` makes of the function `formula`."""

    name: str
    formula: StepFunction
    history: tuple[str, ...] = ()
    market_columns: tuple[str, ...] = ()
    looks_ahead: bool = False

    def transform(self, table: pd.DataFrame) -> pd.DataFrame | pd.Series:
        """Return ``formula(table)``."""
        return self.formula(table)

    __call__ = transform

    def __repr__(self) -> str:
        return f"<step {self.name}>"


@overload
def step(formula: StepFunction, /) -> FunctionStep: ...


@overload
def step(
    *, history: Sequence[str] = (), market_columns: Sequence[str] = (), looks_ahead: bool = False
) -> Callable[[StepFunction], FunctionStep]: ...


def step(
    formula: StepFunction | None = None,
    /,
    *,
    history: Sequence[str] = (),
    market_columns: Sequence[str] = (),
    looks_ahead: bool = False,
) -> FunctionStep | Callable[[StepFunction], FunctionStep]:
    """Turn a function into a step. Use it as ``@kit.step`` or ``@kit.step(history=[...])``.

    Parameters
    ----------
    formula : callable
        Takes the table, indexed by (stock_id, time_id), and returns a Series or a DataFrame of new columns.
    history : sequence of str, optional
        The columns that the function reads from earlier buckets. Its table then holds only these and ``start``, in
        time order. The data must have times.csv.
    market_columns : sequence of str, optional
        The new columns that describe a whole time_id. Models add noise to them in training.
    looks_ahead : bool, default False
        Whether the function reads later buckets. This skips the leakage check, and adds a notice to every result.

    Returns
    -------
    Step
        A step with the function's name.
    """
    if formula is None:
        return partial(step, history=history, market_columns=market_columns, looks_ahead=looks_ahead)
    return FunctionStep(formula.__name__, formula, _to_tuple(history), _to_tuple(market_columns), looks_ahead)


def _to_tuple(names: Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)
