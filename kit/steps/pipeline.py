"""Runs a recipe's steps over a table, in the same way for training and for forecasting."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import takewhile
from typing import Self

import numpy as np
import pandas as pd

from kit._runtime.components import clone_component
from kit.errors import InputError
from kit.features.table import METADATA_COLUMNS
from kit.steps.base import Step
from kit.steps.calls import call_step, compute_step_columns
from kit.steps.context import DEFAULT_CONTEXT, Context
from kit.steps.leakage import check_no_leakage, sample_time_ids
from kit.steps.spec import get_step_spec

LEAKAGE_HINT = (
    "Those may be later, which would leak the future. Group by time_id; learn from other buckets in "
    "`fit(table, target)`; or read earlier ones with `@kit.step(history=[COLUMNS])`."
)


@dataclass(frozen=True)
class PipelineState:
    """A table after some of the steps, with the roles that those steps declared for its columns.

    Attributes
    ----------
    table : pandas.DataFrame
        The features and the steps' columns, indexed by (stock_id, time_id).
    origins : dict of str to str
        For each column that a step added, that step's name.
    hidden_columns : frozenset of str
        Columns that later steps receive, and models do not.
    market_columns : frozenset of str
        Columns that describe a whole time_id.
    base_column : str or None
        The baseline forecast, by which the target is divided.
    masked_columns : frozenset of str
        Model inputs that are set to 0, for the model that forecasts a stock without the other stocks.
    """

    table: pd.DataFrame
    origins: dict[str, str] = field(default_factory=dict)
    hidden_columns: frozenset[str] = frozenset(METADATA_COLUMNS)
    market_columns: frozenset[str] = frozenset()
    base_column: str | None = None
    masked_columns: frozenset[str] = frozenset()

    @property
    def input_columns(self) -> list[str]:
        """The columns that a model receives."""
        return [name for name in self.table.columns.tolist() if name not in self.hidden_columns]

    @property
    def baseline(self) -> np.ndarray:
        """Each row's baseline forecast, or 1 if no step declared a ``base``."""
        return self.table[self.base_column].to_numpy(float) if self.base_column else np.ones(len(self.table))

    def take(self, rows: np.ndarray) -> Self:
        """Return the state of the rows at these indices."""
        return replace(self, table=self.table.take(rows))

    def find_cross_section_rows(self, rows: np.ndarray) -> np.ndarray:
        """Return the sorted indices of all rows that share a time_id with one of `rows`. A step may read these."""
        time_ids = self.table.index.get_level_values("time_id")
        return np.flatnonzero(time_ids.isin(time_ids[rows].unique()))

    def bind_context(self, context: Context) -> Context:
        """Return a copy of `context` that describes this table."""
        inputs = [name for name in self.input_columns if name not in self.masked_columns]
        market_columns = [name for name in inputs if name in self.market_columns]
        return replace(context, inputs=inputs, market_columns=market_columns, _full_table=self.table)

    def add_columns(self, step: Step, columns: pd.DataFrame) -> Self:
        """Return the state after `step`, which computed `columns`. All but a baseline are stored in 32 bits."""
        spec = get_step_spec(step)
        duplicates = columns.columns.intersection(self.table.columns)
        if len(duplicates):
            raise InputError(
                f"The step {spec.name} makes the column '{duplicates[0]}', which exists already. Rename yours."
            )
        narrow_dtypes = {name: np.float32 for name in columns.select_dtypes("float64") if name != spec.base}
        table = pd.concat([self.table, columns.astype(narrow_dtypes) if narrow_dtypes else columns], axis=1)
        replaced_columns = spec.replaces(table) if spec.replaces else []
        # A step may declare an earlier column a market column: `Peers` declares excess_rv, since its own_rv holds the
        # stock-specific part. If any of the step's columns is masked, that part may be lost, so only they are eligible.
        eligible_columns = table.columns if self.masked_columns.isdisjoint(columns.columns) else columns.columns
        return replace(
            self,
            table=table,
            origins=self.origins | dict.fromkeys(columns.columns, spec.name),
            hidden_columns=self.hidden_columns.union(replaced_columns, [spec.base] if spec.base else []),
            market_columns=self.market_columns.union(eligible_columns.intersection(spec.market_columns)),
            base_column=spec.base or self.base_column,
        )


def reads_history(steps: Sequence[Step]) -> bool:
    """Return whether any of the steps reads columns of other buckets."""
    return any(get_step_spec(step).history for step in steps)


def split_steps(steps: Sequence[Step]) -> tuple[list[Step], list[Step]]:
    """Split a recipe's steps into those that run once and those that run in each fold.

    Returns
    -------
    shared_steps : list of Step
        The steps without ``fit`` up to and including the last step with ``history``, with those that have ``history``
        moved to the end. Then any further steps that precede the first fitted step.
    fold_steps : list of Step
        The fitted steps, and the later steps, which may depend on them.
    """
    last_history_index = max((index for index, step in enumerate(steps) if reads_history([step])), default=-1)
    shared_steps, fold_steps = list[Step](), list[Step]()
    for step in steps[: last_history_index + 1]:
        if get_step_spec(step).fit:
            fold_steps.append(step)
        else:
            shared_steps.append(step)
    shared_steps.sort(key=lambda step: reads_history([step]))
    for step in steps[last_history_index + 1 :]:
        if fold_steps or get_step_spec(step).fit:
            fold_steps.append(step)
        else:
            shared_steps.append(step)
    return shared_steps, fold_steps


def extract_history(steps: Sequence[Step], table: pd.DataFrame, context: Context = DEFAULT_CONTEXT) -> pd.DataFrame:
    """Compute, from a table of features, the columns that `steps` read from other buckets."""
    leading_steps = list(takewhile(lambda step: not reads_history([step]), steps))
    state = apply_steps(leading_steps, PipelineState(table), context)
    return select_history_columns(steps, state.table)


def select_history_columns(steps: Sequence[Step], table: pd.DataFrame) -> pd.DataFrame:
    """Select ``start`` and the columns that `steps` read from other buckets, skipping any that `table` lacks."""
    names = ["start", *(name for step in steps for name in get_step_spec(step).history)]
    return table.filter(list(dict.fromkeys(names)))


def apply_steps(
    steps: Sequence[Step],
    state: PipelineState,
    context: Context,
    before: Sequence[pd.DataFrame] = (),
    after: Sequence[pd.DataFrame] = (),
    check_leakage: bool = False,
) -> PipelineState:
    """Add the columns of each step, without fitting.

    Parameters
    ----------
    steps : sequence of Step
        Steps that are fitted already, or that need no fit.
    state : PipelineState
        The rows to transform.
    context : Context
        Passed to the steps that take one.
    before, after : sequence of pandas.DataFrame
        The `extract_history` of earlier and of later buckets, for the steps with ``history``.
    check_leakage : bool, default False
        Whether to run the leakage check on user-defined steps.
    """
    for step in steps:
        step_context = state.bind_context(context)
        if not reads_history([step]):
            state = state.add_columns(step, _transform(step, state.table, step_context, check_leakage))
            continue
        history = _stack_tables([select_history_columns([step], table) for table in (*before, state.table, *after)])
        first_row = sum(map(len, before))
        current_keys = history.index[first_row : first_row + len(state.table)]
        if "start" in history:
            history = history.sort_values("start", kind="stable")
        columns = _transform(step, history, step_context, check_leakage)
        state = state.add_columns(step, columns.reindex(current_keys).set_axis(state.table.index))
    return state


def fit_steps(
    steps: Sequence[Step], state: PipelineState, target: pd.Series, train_rows: np.ndarray, context: Context
) -> tuple[list[Step], PipelineState]:
    """Fit a copy of each step on the training rows, and add its columns to all rows.

    Parameters
    ----------
    steps : sequence of Step
        Unfitted steps, without ``history``.
    state : PipelineState
        The rows to transform.
    target : pandas.Series
        The target of each row of `state`. Steps receive only that of `train_rows`.
    train_rows : numpy.ndarray of int
        The indices of the training rows.
    context : Context
        Passed to the steps that take one.

    Returns
    -------
    fitted_steps : list of Step
    state : PipelineState
    """
    fitted_steps = []
    train_table, train_target = state.table[[]].take(train_rows), target.iloc[train_rows]
    for step in steps:
        context.progress(f"step {get_step_spec(step).name}")
        step_context = state.bind_context(context)
        train_columns = pd.DataFrame()
        if get_step_spec(step).fit:
            # Steps only append columns, so each column of the training rows is copied once.
            new_columns = state.table.iloc[:, train_table.shape[1] :].take(train_rows)
            train_table = pd.concat([train_table, new_columns.set_axis(train_table.index)], axis=1)
            step = clone_component(step, context.seed)
            spec = get_step_spec(step)
            if spec.fit_transform:
                train_columns = compute_step_columns(step, spec.fit_transform, step_context, train_table, train_target)
            elif spec.fit:
                call_step(step, spec.fit, step_context, train_table, train_target)
        columns = _transform(step, state.table, step_context, check_leakage=True)
        state = state.add_columns(step, _overwrite_rows(columns, train_rows, train_columns))
        fitted_steps.append(step)
    return fitted_steps, state


def _transform(step: Step, table: pd.DataFrame, context: Context, check_leakage: bool) -> pd.DataFrame:
    """Compute the step's columns and, if asked, check that a user-defined step has no leakage."""
    spec = get_step_spec(step)
    transform = partial(compute_step_columns, step, step.transform, context)
    if not check_leakage or not spec.is_user_defined or spec.looks_ahead:
        return transform(table)
    if spec.history and "start" not in table:
        raise InputError(f"The step {spec.name} reads earlier buckets, and the data has no times.csv. Add it.")
    subset_mask = (table.start <= table.start.median()).to_numpy() if spec.history else sample_time_ids(table)
    columns = transform(table)
    check_no_leakage(step, transform, table, columns, subset_mask, LEAKAGE_HINT)
    return columns


def _overwrite_rows(table: pd.DataFrame, rows: np.ndarray, values: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with the columns of `values` written into the rows at these indices."""
    for name in values:
        column = table[name].copy()
        column.iloc[rows] = values[name].to_numpy()
        table = table.assign(**{name: column})
    return table


def _stack_tables(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate tables, with time_ids renumbered so that those of different tables cannot collide."""
    renumbered_tables, offset = [], 0
    for table in tables:
        time_ids, codes = np.unique(table.index.get_level_values("time_id"), return_inverse=True)
        levels = [table.index.get_level_values("stock_id"), codes + offset]
        renumbered_tables.append(table.set_axis(pd.MultiIndex.from_arrays(levels, names=table.index.names)))
        offset += len(time_ids)
    return pd.concat([table for table in renumbered_tables if len(table)])
