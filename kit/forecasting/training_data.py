"""A recipe bound to a data directory: the inputs that all folds share, computed once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from kit._runtime.parallel import choose_worker_count, get_core_count, map_parallel
from kit._runtime.progress import Progress
from kit.data.dataset import DataFolder
from kit.features.windows import InputWindows
from kit.forecasting.fitted_pipeline import StepCache
from kit.forecasting.inputs import ForecastInputs, prepare_inputs
from kit.forecasting.metadata import TrainingMetadata
from kit.forecasting.notices import select_notices
from kit.forecasting.recipe import Recipe, freeze_user_components
from kit.forecasting.splitters import FoldsArgument, Splitter, make_splitter
from kit.metrics.outliers import find_inliers
from kit.steps.base import Step
from kit.steps.context import Context
from kit.steps.pipeline import extract_history, split_steps
from kit.storage.fingerprint import requires_single_thread


@dataclass(frozen=True, repr=False, eq=False)
class TrainingData:
    """The immutable input of every fit. Row indices refer to ``data.target``.

    Attributes
    ----------
    recipe : Recipe
        With its user-defined functions frozen.
    data : DataFolder
    splitter : Splitter
        The folds, and the rule for the early-stopping and calibration splits inside them.
    metadata : TrainingMetadata
    inputs : ForecastInputs
        Of all training rows.
    features : pandas.DataFrame
        The table of features before any masking or step.
    context : Context
        The loss, the seed, the raw rows and the timeline.
    step_cache : dict or None
        If not None, it keeps each fold's fitted steps, so that another model can reuse them.
    """

    recipe: Recipe
    data: DataFolder
    splitter: Splitter
    metadata: TrainingMetadata
    inputs: ForecastInputs
    features: pd.DataFrame
    context: Context
    step_cache: StepCache | None = None

    @classmethod
    def build(cls, recipe: Recipe, data: DataFolder | Path | str, folds: FoldsArgument = None) -> Self:
        """Compute the recipe's features and shared steps on the training split of `data`."""
        data = data if isinstance(data, DataFolder) else DataFolder(data)
        recipe = freeze_user_components(recipe)
        splitter = make_splitter(data, folds)
        metadata = TrainingMetadata.from_data(data, recipe.steps)
        windows = InputWindows.read(data, recipe.features, "train")
        timeline = metadata.timeline.extend(windows.periods)
        context = Context(recipe.resolve_loss(data), recipe.seed, seconds=data.seconds("train"), timeline=timeline)

        shared_steps, _ = split_steps(recipe.steps)
        test_history = []
        if recipe.looks_ahead and "test" in data.splits and len(data.keys("test")):
            test_features = metadata.read_windows(data, recipe.features, "test").table
            with threadpool_limits(1):
                test_history.append(extract_history(shared_steps, test_features, context))
        is_invalid = windows.detect_feed_failures(timeline).any(axis=1).to_numpy()
        inputs = prepare_inputs(
            windows.table, is_invalid, shared_steps, context, after=test_history, check_leakage=True
        )
        return cls(recipe, data, splitter, metadata, inputs, windows.table, context)

    @property
    def shared_steps(self) -> list[Step]:
        """The steps that `inputs` has been through."""
        return split_steps(self.recipe.steps)[0]

    @property
    def fold_steps(self) -> list[Step]:
        """The steps that each fit runs."""
        return split_steps(self.recipe.steps)[1]

    @property
    def notices(self) -> list[str]:
        """The caveats that follow from the data, the recipe and the folds."""
        return select_notices(
            simulated=self.data.simulated,
            looks_ahead=self.recipe.looks_ahead,
            optimistic=self.splitter.kind == "rows",
        )

    def select_valid_rows(self, rows: np.ndarray) -> np.ndarray:
        """Drop the rows whose feed failed, unless that leaves none."""
        is_invalid = self.inputs.is_invalid[rows]
        return rows if is_invalid.all() else rows[~is_invalid]

    def select_fittable_rows(self, rows: np.ndarray) -> np.ndarray:
        """Drop the rows whose feed failed, and those whose target is an outlier."""
        rows = self.select_valid_rows(rows)
        return rows[find_inliers(self.data.target.iloc[rows], self.inputs.state.table.past_rv.iloc[rows])]

    def map_tasks[Item, Result](
        self, task: Callable[[Self, Item], Result], items: Sequence[Item], label: str
    ) -> list[Result]:
        """Run ``task(training, item)`` for each item in parallel, under a progress bar with this `label`.

        The context of the training data that a task receives holds that bar and the task's number of threads.
        """
        progress = Progress(label)
        thread_count = max(1, get_core_count() // len(items))  # parallel tasks scale better than threads within one
        training = replace(self, context=replace(self.context, threads=thread_count, progress=progress))
        worker_count = 1 if requires_single_thread(self.recipe) else choose_worker_count(len(items))
        with threadpool_limits(1):
            return list(map_parallel(partial(task, training), items, progress, worker_count))
