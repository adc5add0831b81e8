"""Prepares input windows for training or prediction: everything that needs no fit."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from kit.features.windows import mask_invalid_windows
from kit.models.benchmarks import compute_benchmark_terms
from kit.steps.base import Step
from kit.steps.context import Context
from kit.steps.pipeline import PipelineState, apply_steps


@dataclass(frozen=True, repr=False)
class ForecastInputs:
    """What the models and the benchmarks read, with one row for each bucket.

    Attributes
    ----------
    state : PipelineState
        The table after the recipe's shared steps.
    benchmark_terms : pandas.DataFrame
        The regressors of the benchmarks and of the fallback model.
    is_invalid : numpy.ndarray of bool
        Whether the feed failed in the row's input window. Its features are then missing.
    """

    state: PipelineState
    benchmark_terms: pd.DataFrame
    is_invalid: np.ndarray


def prepare_inputs(
    features: pd.DataFrame,
    is_invalid: np.ndarray,
    shared_steps: Sequence[Step],
    context: Context,
    *,
    before: Sequence[pd.DataFrame] = (),
    after: Sequence[pd.DataFrame] = (),
    check_leakage: bool = False,
    with_ewma: bool = True,
) -> ForecastInputs:
    """Mask the invalid windows, apply the shared steps, and compute the benchmarks' terms.

    Parameters
    ----------
    features : pandas.DataFrame
        The table of features, indexed by (stock_id, time_id).
    is_invalid : numpy.ndarray of bool
        The rows whose feed failed.
    shared_steps : sequence of Step
        The steps that no fold fits.
    context : Context
        Its timeline must cover these windows.
    before, after, check_leakage
        As in `apply_steps`.
    with_ewma : bool, default True
        Whether to compute the terms of the EWMA benchmark, which are slow and which no forecast needs.
    """
    table = mask_invalid_windows(features, is_invalid)
    benchmark_terms = compute_benchmark_terms(table, context.timeline, with_ewma)
    with threadpool_limits(1):
        state = apply_steps(shared_steps, PipelineState(table), context, before, after, check_leakage)
    return ForecastInputs(state, benchmark_terms, is_invalid)
