"""Splits a data directory's rows into training and validation rows, in whole time_ids and without overlap.

To purge a fold is to drop its training rows whose input or target window overlaps that of a validation row.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol, Self, runtime_checkable

import numpy as np
import pandas as pd

from kit._runtime.components import is_from_scikit_learn
from kit.data.dataset import DataFolder
from kit.errors import InputError, suggest_choice
from kit.steps.prices import recover_time_positions

FoldIndices = tuple[np.ndarray, np.ndarray]  # the indices in `data.target` of a fold's training and validation rows
FoldKind = Literal["auto", "time_id", "walk_forward", "recovered", "rows"]

FOLD_KIND_DESCRIPTIONS = {
    "time_id": "whole time_ids",
    "walk_forward": "time_ids, walking forward in time",
    "recovered": "time_ids, walking forward in the order recovered from prices",
    "rows": "random rows, which is optimistic",
}


@dataclass(frozen=True)
class Folds:
    """The specification of built-in cross-validation folds.

    Parameters
    ----------
    kind : {"auto", "time_id", "walk_forward", "recovered", "rows"}, default "auto"
        "time_id" shuffles whole time_ids. "walk_forward" cuts time into ``count + 1`` equal blocks, and validates on
        each but the first after training on all before it. "recovered" does the same in the time order that is
        recovered from prices. "rows" shuffles single rows, which is optimistic. "auto" is "walk_forward" where the
        data has times.csv, and else "time_id".
    count : int, default 5
        The number of folds, at least 2.
    seed : int, default 0
        The seed of the shuffle.
    """

    kind: FoldKind = "auto"
    count: int = 5
    seed: int = 0

    def __post_init__(self) -> None:
        if self.kind not in ("auto", *FOLD_KIND_DESCRIPTIONS):
            hint = suggest_choice(str(self.kind), FOLD_KIND_DESCRIPTIONS)
            raise InputError(f"There are no folds of the kind '{self.kind}'. {hint}")
        if self.count < 2:
            raise InputError(f"There must be at least 2 folds, not {self.count}. Raise `count`.")


@runtime_checkable
class CrossValidator(Protocol):
    """A splitter with scikit-learn's interface."""

    def split(self, table: Any, y: Any, groups: Any, /) -> Iterable[tuple[Any, Any]]:
        """Yield (train, validation) indices of `table`, which has one row per time_id, in time order if known."""


@dataclass(frozen=True, repr=False)
class Splitter:
    """A splitting rule that is bound to the rows of one data directory. Iterating yields each fold's `FoldIndices`.

    Attributes
    ----------
    kind, count, seed
        As in `Folds`, with "auto" resolved.
    groups : numpy.ndarray
        Each row's group, which is never split: its time_id or, for the kind "rows", its index.
    start_times : numpy.ndarray or None
        When each row's input window starts, in seconds or in positions of the recovered order.
    row_duration : float
        The time from the start of a row's input window to the end of its target window, in the same unit.
    cross_validator : CrossValidator or None
        A user's splitter, which replaces the rule of `kind`.
    fixed_folds : sequence of FoldIndices or None
        Folds that replace any rule when iterating. Nested splits still follow the rule.
    """

    kind: str
    count: int
    seed: int
    groups: np.ndarray
    start_times: np.ndarray | None = None
    row_duration: float = 0
    cross_validator: CrossValidator | None = None
    fixed_folds: Sequence[FoldIndices] | None = None

    def __repr__(self) -> str:
        return f"<{self.description}>"

    def __iter__(self) -> Iterator[FoldIndices]:
        return iter(self.fixed_folds or self.split_rows(np.arange(len(self.groups))))

    @property
    def walks_forward(self) -> bool:
        """Whether every fold trains only on rows that precede its validation rows."""
        return self.kind in ("walk_forward", "recovered")

    @property
    def description(self) -> str:
        """A phrase such as "5 folds of whole time_ids"."""
        fold_count = len(self.fixed_folds) if self.fixed_folds else self.count
        noun = "fold" if fold_count == 1 else "folds"
        suffix = f", by {type(self.cross_validator).__name__}" if self.cross_validator else ""
        return f"{fold_count} {noun} of {FOLD_KIND_DESCRIPTIONS[self.kind]}{suffix}"

    def with_folds(self, folds: Iterable[FoldIndices]) -> Self:
        """Return a splitter that yields exactly these folds."""
        return replace(self, fixed_folds=list(folds))

    def split_rows(self, rows: np.ndarray) -> list[FoldIndices]:
        """Return the folds of the rows at these indices, as if there were no others."""
        if self.cross_validator:
            return self._apply_cross_validator(self.cross_validator, rows)
        groups = self._order_groups(rows)
        block_count = self.count + 1 if self.walks_forward else self.count
        if len(groups) < block_count:
            raise InputError(
                f"train.csv leaves {len(groups)} time_ids to split, and {self.description} need {block_count}. "
                "Use more data, or lower folds.count."
            )
        if self.walks_forward:
            validation_group_count = len(groups) // block_count * self.count
            blocks = np.split(groups[-validation_group_count:], self.count)
        else:
            blocks = np.array_split(groups, self.count)
        return [self._split_by_groups(rows, block) for block in blocks]

    def split_holdout(self, rows: np.ndarray, fraction: float) -> FoldIndices:
        """Split `rows` once, holding out `fraction` of their time_ids: the latest, when walking forward."""
        groups = self._order_groups(rows)
        holdout_count = max(1, round(fraction * len(groups)))
        return self._split_by_groups(rows, groups[-holdout_count:])

    def limit_rows(self, rows: np.ndarray, max_row_count: int) -> np.ndarray:
        """Keep about `max_row_count` of `rows`, in whole time_ids: the latest, when walking forward."""
        groups = self._order_groups(rows)
        group_count = max(2, round(max_row_count / len(rows) * len(groups)))
        return rows[np.isin(self.groups[rows], groups[-group_count:])]

    def get_start_times(self, keys: pd.Index) -> pd.Series | None:
        """Return `start_times` indexed by the data's `keys`, or None if the time order is unknown."""
        return None if self.start_times is None else pd.Series(self.start_times, keys)

    def validate_fold(self, train: Any, validation: Any) -> FoldIndices:
        """Convert a user's fold, given as indices or masks, to purged `FoldIndices`."""
        all_rows = np.arange(len(self.groups))
        try:
            train_rows = np.unique(all_rows[np.asarray(train)])
            validation_rows = np.unique(all_rows[np.asarray(validation)])
        except IndexError as error:
            raise InputError(f"A fold must be two lists of positions in data.target ({error}).") from error
        shared_groups = np.intersect1d(self.groups[train_rows], self.groups[validation_rows])
        if not len(validation_rows) or len(shared_groups):
            raise InputError(
                "A fold must validate on some time_ids, and train on none of them: stocks at one time_id are "
                "correlated, so the score would be optimistic. Split on whole time_ids."
            )
        return self._purge(train_rows, validation_rows)

    def _order_groups(self, rows: np.ndarray) -> np.ndarray:
        """Return the groups of `rows` in the order in which blocks are cut: by time, or shuffled."""
        groups, first_rows = np.unique(self.groups[rows], return_index=True)
        if self.start_times is not None:
            start_times = self.start_times[rows][first_rows]
            # Overlapping buckets are held out in contiguous blocks. If shuffled, purging would remove all others.
            buckets_overlap = (np.diff(np.sort(start_times)) < self.row_duration).any()
            if self.walks_forward or buckets_overlap:
                return groups[np.argsort(start_times, kind="stable")]
        return np.random.default_rng(self.seed).permutation(groups)

    def _split_by_groups(self, rows: np.ndarray, validation_groups: np.ndarray) -> FoldIndices:
        is_validation = np.isin(self.groups[rows], validation_groups)
        return self._purge(rows[~is_validation], rows[is_validation])

    def _purge(self, train_rows: np.ndarray, validation_rows: np.ndarray) -> FoldIndices:
        """Drop training rows that overlap a validation row in time or, when walking forward, follow one."""
        if self.start_times is not None:
            train_starts = self.start_times[train_rows]
            validation_starts = np.unique(self.start_times[validation_rows])
            if self.walks_forward:
                is_kept = train_starts + self.row_duration <= validation_starts[0]
            else:
                first_overlap = np.searchsorted(validation_starts, train_starts - self.row_duration, "right")
                end_of_overlap = np.searchsorted(validation_starts, train_starts + self.row_duration)
                is_kept = first_overlap == end_of_overlap  # no validation row starts within row_duration
            train_rows = train_rows[is_kept]
        if len(train_rows) < 2:
            raise InputError(
                "train.csv has too few time_ids: a fold is left with nothing to train on. "
                "Use more data, or lower folds.count."
            )
        return train_rows, validation_rows

    def _apply_cross_validator(self, cross_validator: CrossValidator, rows: np.ndarray) -> list[FoldIndices]:
        row_time_ids = self.groups[rows]
        start_times = row_time_ids if self.start_times is None else self.start_times[rows]
        table = pd.DataFrame({"time_id": row_time_ids, "start": start_times}).groupby("time_id").min()
        table = table.sort_values("start", kind="stable")
        time_ids = table.index.to_numpy()
        try:
            splits = cross_validator.split(table, None, time_ids if _takes_groups(cross_validator) else None)
            time_id_folds = [(time_ids[train], time_ids[validation]) for train, validation in splits]
        except (ValueError, IndexError, TypeError) as error:
            raise InputError(
                f"{type(cross_validator).__name__} cannot split the {len(time_ids):,} time_ids ({error}). "
                "To choose rows yourself, give a list of (train, validation) positions in data.target."
            ) from error
        return [
            self.validate_fold(rows[np.isin(row_time_ids, train_ids)], rows[np.isin(row_time_ids, validation_ids)])
            for train_ids, validation_ids in time_id_folds
        ]


FoldsArgument = Folds | Splitter | CrossValidator | Iterable[tuple[Any, Any]] | int | None


def make_splitter(data: DataFolder, folds: FoldsArgument = None) -> Splitter:
    """Bind a `folds` argument to the rows of a data directory.

    Parameters
    ----------
    data : DataFolder
        The data directory.
    folds : Folds, int, scikit-learn splitter or iterable of (train, validation), optional
        As in `cross_validate`.

    Returns
    -------
    Splitter
        An iterable of (train, validation) indices in ``data.target``, which `cross_validate` accepts as `folds`.
    """
    if isinstance(folds, Splitter):
        return folds
    if isinstance(folds, int):
        return _make_built_in_splitter(data, Folds(count=folds))
    if folds is None or isinstance(folds, Folds):
        return _make_built_in_splitter(data, folds or Folds())
    if isinstance(folds, str):
        raise InputError(f"`folds` cannot be text. Write kit.Folds({folds!r}).")

    splitter = _make_built_in_splitter(data, Folds("time_id"))
    if isinstance(folds, CrossValidator):
        splitter = replace(splitter, cross_validator=folds)
        fixed_folds = list(splitter)
    else:
        fixed_folds = [splitter.validate_fold(*fold) for fold in folds]
    if not fixed_folds:
        raise InputError("`folds` holds no fold. A generator can be used only once: make a list of it.")
    times = splitter.start_times
    walks_forward = times is not None and all(
        times[train_rows].max() < times[validation_rows].min() for train_rows, validation_rows in fixed_folds
    )
    return replace(splitter, kind="walk_forward" if walks_forward else "time_id", fixed_folds=fixed_folds)


def _make_built_in_splitter(data: DataFolder, folds: Folds) -> Splitter:
    kind = folds.kind
    if kind == "auto":
        kind = "time_id" if data.starts is None else "walk_forward"
    time_ids = data.target.index.get_level_values("time_id").to_numpy()
    splitter = Splitter(kind, folds.count, folds.seed, groups=time_ids)
    if kind == "rows":
        return replace(splitter, groups=np.arange(len(time_ids)))
    if kind == "recovered":
        return replace(splitter, start_times=recover_time_positions(data)[time_ids].to_numpy(), row_duration=1)
    if data.starts is not None:
        start_seconds = (data.starts - pd.Timestamp(0)).dt.total_seconds()
        return replace(
            splitter, start_times=start_seconds[time_ids].to_numpy(), row_duration=data.window + data.horizon
        )
    if kind == "walk_forward":
        raise InputError("folds.kind is walk_forward, but the data has no times.csv. Add it, or use time_id.")
    return splitter


def _takes_groups(cross_validator: Any) -> bool:
    """Return whether to pass `groups`. Those of scikit-learn's splitters that ignore them would warn."""
    if not is_from_scikit_learn(cross_validator):
        return True
    return bool(cross_validator.get_metadata_routing().consumes("split", ["groups"]))
