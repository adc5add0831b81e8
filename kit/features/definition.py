"""Defines a feature: a formula with one value per row, and the statistics that reduce it to per-bucket columns."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import overload

import numpy as np

from kit._runtime.components import is_built_in
from kit.errors import InputError, suggest_choice
from kit.features.rows import STATISTIC_NAMES, Formula, Rows


@dataclass(frozen=True)
class Feature:
    """A series with one value per row, and the statistics and trailing windows that reduce it to per-bucket columns.

    Create one with the decorator `book_feature` or `trade_feature`. It yields one column per statistic and window,
    named ``{source}_{name}_{statistic}``, with the suffix ``_last{seconds}`` if the window is shorter than the bucket.
    A bucket is the rows of one (stock_id, time_id), and every window ends where the bucket ends. Without `last` and
    `share`, the only window is the whole bucket.

    Parameters
    ----------
    source : {"book", "trade"}
        The rows that `formula` receives.
    name : str
        The name of the series, in letters, digits and underscores.
    formula : callable
        Takes a `Rows` and returns an array with one value per row.
    stats : tuple of str
        The statistics of each window, as in `book_feature`.
    last : tuple of int, optional
        Window lengths in seconds. A length above the bucket's is reduced to it.
    share : tuple of float, optional
        Window lengths as fractions of the bucket, above 0 and at most 1.
    needs : tuple of str, optional
        Optional columns that `formula` reads. The feature is skipped for data that lacks any of them.
    """

    source: str
    name: str
    formula: Formula
    stats: tuple[str, ...]
    last: tuple[int, ...] = ()
    share: tuple[float, ...] = ()
    needs: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\w+", self.name):
            raise InputError(
                f"'{self.name}' is not a valid feature name. Define the function with `def`, "
                "or pass a `name` of letters, digits and underscores."
            )
        prefix = f"The feature '{self.name}' has"
        if not self.stats:
            raise InputError(f"{prefix} empty `stats`. Choose from: {', '.join(STATISTIC_NAMES)}.")
        unknown_stats = [stat for stat in self.stats if stat not in STATISTIC_NAMES]
        if unknown_stats:
            hint = suggest_choice(unknown_stats[0], STATISTIC_NAMES)
            raise InputError(f"{prefix} the unknown statistic '{unknown_stats[0]}' in `stats`. {hint}")
        if any(seconds < 1 or seconds % 1 for seconds in self.last):
            raise InputError(f"{prefix} last={list(self.last)}. Use whole seconds, at least 1.")
        if not all(0 < fraction <= 1 for fraction in self.share):
            raise InputError(f"{prefix} share={list(self.share)}. Use fractions above 0 and at most 1.")

    def __call__(self, rows: Rows) -> np.ndarray:
        """Return the series of `rows`, one value per row, so that another formula can use it."""
        return rows.series(self.formula)

    def __repr__(self) -> str:
        return f"<{self.source} feature {self.name}: {', '.join(self.stats)}>"

    @property
    def built_in(self) -> bool:
        """Whether the formula is part of the kit, as opposed to user-defined."""
        return is_built_in(self.formula)

    def over(self, *stats: str, share: Sequence[float] = ()) -> "Feature":
        """Return a feature of the same series with other statistics and trailing windows.

        Parameters
        ----------
        *stats : str
            The new statistics. By default they are unchanged.
        share : sequence of float, optional
            The new windows, as fractions of the bucket. By default, the whole bucket.

        Returns
        -------
        Feature
        """
        return replace(self, stats=stats or self.stats, last=(), share=tuple(share))

    def windows(self, bucket: int) -> tuple[int, ...]:
        """Return the distinct trailing window lengths in seconds, longest first.

        Parameters
        ----------
        bucket : int
            The length of a bucket in seconds.
        """
        lengths = {min(int(seconds), bucket) for seconds in self.last}
        lengths |= {compute_window_seconds(fraction, bucket) for fraction in self.share}
        return tuple(sorted(lengths or {bucket}, reverse=True))

    def columns(self, bucket: int) -> list[str]:
        """Return the column names, ordered by statistic and then by window.

        Parameters
        ----------
        bucket : int
            The length of a bucket in seconds.
        """
        suffixes = [format_window_suffix(seconds, bucket) for seconds in self.windows(bucket)]
        return [f"{self.source}_{self.name}_{stat}{suffix}" for stat in self.stats for suffix in suffixes]


def compute_window_seconds(fraction: float, bucket_seconds: int) -> int:
    """Convert a fraction of the bucket to whole seconds, at least 1."""
    return max(1, round(fraction * bucket_seconds))


def format_window_suffix(window_seconds: int, bucket_seconds: int) -> str:
    """Return the suffix of a trailing window's column names, such as "_last300". The whole bucket has none."""
    return "" if window_seconds == bucket_seconds else f"_last{window_seconds}"


@dataclass(frozen=True)
class FeatureDecorator:
    """A decorator, `book_feature` or `trade_feature`, that turns a function of `Rows` into a `Feature`.

    Apply it bare or with keyword arguments. The feature yields one column per statistic and trailing window, which
    ends where the bucket ends. Without `last` and `share`, the only window is the whole bucket.

    Parameters
    ----------
    formula : callable
        The decorated function. It takes the `Rows` of several whole buckets, and returns one value per row. A value
        must not depend on other buckets. The first line of its docstring describes the feature in notebooks.
    stats : sequence of str, default ("mean",)
        Any of "count", "sum", "mean", "std", "max", "min", "first", "last", "median", "iqr", "rv" (the square root of
        the sum of squares) and "tick" (the step of a price grid). They skip NaN and infinite values.
    last : sequence of int, optional
        Window lengths in seconds.
    share : sequence of float, optional
        Window lengths as fractions of the bucket, above 0 and at most 1.
    name : str, optional
        The name of the series. By default, the function's.

    Examples
    --------
    >>> @kit.book_feature(stats=["max"], last=[600, 200])
    ... def bid_fraction(book):
    ...     return book.bid_size1 / (book.bid_size1 + book.ask_size1)
    >>> bid_fraction.columns(600)
    ['book_bid_fraction_max', 'book_bid_fraction_max_last200']
    """

    source: str

    @overload
    def __call__(self, formula: Formula, /) -> Feature: ...

    @overload
    def __call__(
        self, /, *, stats: Sequence[str] = ..., last: Sequence[int] = (), share: Sequence[float] = (), name: str = ""
    ) -> Callable[[Formula], Feature]: ...

    def __call__(
        self,
        formula: Formula | None = None,
        /,
        *,
        stats: Sequence[str] = ("mean",),
        last: Sequence[int] = (),
        share: Sequence[float] = (),
        name: str = "",
    ) -> Feature | Callable[[Formula], Feature]:
        """Return the `Feature` of `formula` or, without `formula`, a decorator that creates it."""

        def create_feature(formula: Formula) -> Feature:
            feature_name = name or formula.__name__
            return Feature(self.source, feature_name, formula, _to_tuple(stats), _to_tuple(last), _to_tuple(share))

        return create_feature(formula) if formula else create_feature


def _to_tuple(values: Sequence) -> tuple:
    """Convert a scalar, a sequence or an array to a tuple of Python scalars."""
    return tuple(np.atleast_1d(values).tolist())


book_feature = FeatureDecorator("book")
trade_feature = FeatureDecorator("trade")
