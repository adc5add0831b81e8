"""The ``run`` object of the volatility notebooks.

A component is a feature, a step (a fitted transformer that adds feature columns) or a model. A recipe bundles them with
a loss and a seed.
"""

from collections import defaultdict
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kit._runtime.components import get_component_name
from kit._runtime.filesystem import read_json
from kit._runtime.parallel import on_cluster
from kit.data.dataset import DataFolder
from kit.data.keys import KEY_COLUMNS
from kit.errors import import_dependency
from kit.evaluation.cross_validation import CrossValidation, cross_validate
from kit.features.definition import Feature
from kit.features.sets import FEATURE_SETS
from kit.forecasting.forecaster import count_flags
from kit.forecasting.notices import NOTICES
from kit.forecasting.recipe import Estimator, Recipe, freeze_user_components
from kit.forecasting.splitters import FoldsArgument, Splitter, make_splitter
from kit.models import Blend
from kit.models.networks.network import Network
from kit.reporting.html import ReportSection
from kit.reporting.sections import build_report_sections
from kit.reporting.summary import ResultSummary
from kit.runs.metrics import build_headline, build_metrics
from kit.runs.recipe_builder import build_folds, build_recipe
from kit.runs.run import Run
from kit.runs.schema import VolatilityParams
from kit.steps.base import Step
from kit.storage.fingerprint import compute_fingerprint

PLOT_LABELS = {
    "simulated": "simulated data",
    "looks_ahead": "sees later buckets",
    "tuned": "tuned",
    "optimistic": "optimistic folds",
}


class VolatilityRun(Run[VolatilityParams]):
    """A run of the volatility study, as `kit.open_run` returns it.

    A notebook registers its components with `use`, cross-validates `recipe` on `data` and `folds`, and then calls
    `forecast` and `save`. `params`, `notices`, `label` and `check_overwrite` are inherited from `Run`.
    """

    schema = VolatilityParams
    flag_texts = {name: (PLOT_LABELS[name], notice) for name, notice in NOTICES.items()}

    @cached_property
    def data(self) -> DataFolder:
        """The data of ``data_dir`` or, without one, simulated data. Its built-in features are cached in ``work/``."""
        from kit.data.simulation.buckets import simulate

        path = self.params.data_dir or self.get_simulated_directory(simulate, self.params.data.simulate.model_dump())
        data = DataFolder(path, self.params.data.sources, cache=self.work_directory)
        # The saved params record which sources were read, even if they were detected.
        data_params = self.params.data.model_copy(update={"sources": data.sources})
        self.params = self.params.model_copy(update={"data": data_params})
        return data

    @cached_property
    def base(self) -> Recipe:
        """The recipe of the params alone, without the components that notebooks register."""
        return build_recipe(self.params, self.workspace.module_directories, self.origin)

    @cached_property
    def folds(self) -> Splitter:
        """The folds of the params, which iterate as pairs of training and validation row indices."""
        return make_splitter(self.data, self._folds_argument)

    @property
    def recipe(self) -> Recipe:
        """The recipe to train: `base`, with the components that the run's notebooks pass to `use`.

        Those of other notebooks come from executing their saved, untagged cells up to that call. The cells are
        executed again only if they, or any file that they read, may have changed.
        """
        components = self._load_saved_components() | self._registered_components
        model = components.get("model")
        return self.base.replace(
            features=[*self.base.features, *components.get("book_features", []), *components.get("trade_features", [])],
            steps=[*self.base.steps, *components.get("steps", [])],
            model=self.base.model if model is None else model,
        )

    @property
    def flags(self) -> dict[str, bool]:
        """Whether the data is simulated, a step looks ahead, the model is tuned, and the folds are optimistic."""
        steps = [*self.base.steps, *self._registered_components.get("steps", [])]
        return {
            "simulated": self.data.simulated,
            "looks_ahead": self.base.replace(steps=steps).looks_ahead,
            "tuned": self.params.model.tuned,
            "optimistic": self.params.folds.kind == "rows",
        }

    def use(
        self,
        *,
        book_features: Sequence[Feature] | None = None,
        trade_features: Sequence[Feature] | None = None,
        steps: Sequence[Step] | None = None,
        model: Estimator | None = None,
    ) -> None:
        """Register user-defined components for `recipe`. Save the notebook for other notebooks to get them.

        A later call replaces what an earlier one passed to the same keyword. `steps` and `model` are replaced together.

        Parameters
        ----------
        book_features, trade_features : sequence of Feature, optional
            Features to add after those of the params. They keep the current values of the variables that they read.
        steps : sequence of Step, optional
            Steps to add after those of the params.
        model : estimator, optional
            A model to use instead of that of the params.
        """
        for keyword, features in {"book_features": book_features, "trade_features": trade_features}.items():
            if features is not None:
                self._registered_components[keyword] = freeze_user_components(Recipe(features)).features
        if steps is not None or model is not None:
            self._registered_components.update(steps=list(steps or []), model=model)

    def fingerprint_components(self, recipe: Recipe | None = None) -> dict[str, str]:
        """Compute a fingerprint of each user-defined component of `recipe`, by default the run's.

        The keys are like "feature NAME". Components of one kind and name share a fingerprint.
        """
        recipe = recipe or self.recipe
        is_params_model = recipe.model is self.base.model
        models = list(Blend.from_model(recipe.model).named_members.values()) if is_params_model else [recipe.model]
        built_in_ids = {id(component) for component in self._list_built_in_components()}

        user_components = defaultdict(list)
        for kind, components in {"feature": recipe.features, "step": recipe.steps, "model": models}.items():
            for component in components:
                if id(component) not in built_in_ids:
                    user_components[f"{kind} {get_component_name(component)}"].append(component)
        return {key: compute_fingerprint(components) for key, components in user_components.items()}

    def list_data_files(self) -> list[Path]:
        """List the files of the data directory that the run reads."""
        return self.data.list_files()

    def check(self) -> None:
        """Raise an `InputError` if the params, the data, the folds or the cluster cannot be used."""
        _ = self._folds_argument  # building it validates folds.kind
        members = Blend.from_model(self.base.model).named_members.values()
        if any(isinstance(member, Network) for member in members):
            import_dependency("torch")  # not in the constructor, so that a network can be exported without PyTorch
        self.data.check()
        if self.params.folds.kind != "recovered":  # those folds need features, which are slow to build
            list(self.folds)
        with on_cluster(self.params.scheduler):  # raises if the scheduler is unreachable
            pass

    def forecast(self, cv: CrossValidation) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Forecast the test split.

        Parameters
        ----------
        cv : CrossValidation
            The cross-validation whose forecaster to use.

        Returns
        -------
        forecast : pandas.DataFrame
            The result of `Forecaster.predict`. It is empty if the data has no test split.
        submission : pandas.DataFrame
            The same forecasts as ``row_id`` and ``target``.
        """
        if "test" not in self.data.splits:
            empty_forecast = pd.DataFrame({"forecast": [], "flag": pd.Series(dtype=str)})
            return empty_forecast, pd.DataFrame(columns=["row_id", "target"])
        forecast = cv.forecaster.predict(self.data)
        return forecast, self.data.submission(forecast.forecast)

    def save(
        self,
        cv: CrossValidation,
        forecast: pd.DataFrame,
        submission: pd.DataFrame,
        sections: Sequence[ReportSection] = (),
    ) -> None:
        """Write the models, forecasts, metrics and report to the run directory, atomically.

        Parameters
        ----------
        cv : CrossValidation
            The cross-validation to save.
        forecast, submission : pandas.DataFrame
            As from `forecast`.
        sections : sequence of tuple, optional
            Sections to append to the report. Each is a heading, a sentence, and a list of figures, DataFrames or dicts.
        """
        metrics = build_metrics(cv, self.data, self.flags, count_flags(forecast))
        summary = ResultSummary(cv)
        with self.write_results(
            f"Forecasts of volatility: the run “{self.params.name}”",
            build_headline(cv),
            metrics,
            build_report_sections(cv, self.label, metrics["cleaned"], sections),
            self.fingerprint_components(cv.recipe),
            opening=[summary.subject, summary.accuracy, summary.lead, summary.calibration],
        ) as directory:
            replace(cv.forecaster, notices=metrics["notices"]).save(directory / "models")
            oof = cv.oof.reset_index()
            if self.data.starts is not None:
                oof["start"] = oof.time_id.map(self.data.starts)
            oof.attrs = {"notices": metrics["notices"]}
            oof.to_parquet(directory / "oof.parquet", index=False)
            cv.importance().to_parquet(directory / "importance.parquet")
            if "test" in self.data.splits:
                submission.to_csv(directory / "submission.csv", index=False)

    def scored(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Get the cross-validation results that an earlier notebook of this ``kit run`` saved, or else compute them.

        Returns
        -------
        oof : pandas.DataFrame
            The out-of-fold forecasts, as in ``CrossValidation.oof``.
        members : pandas.DataFrame
            The score of each model in the blend, as from `CrossValidation.members`.
        """
        if self.is_managed and self.staging_directory.exists():
            oof = pd.read_parquet(self.staging_directory / "oof.parquet").set_index(KEY_COLUMNS)
            members = pd.DataFrame(read_json(self.staging_directory / "metrics.json")["members"]).T
            return oof, members
        cv = cross_validate(self.recipe, self.data, self.folds)
        return cv.oof, cv.members()

    @cached_property
    def _registered_components(self) -> dict[str, Any]:
        """The arguments that `use` received on this object, by keyword."""
        return {}

    @cached_property
    def _folds_argument(self) -> FoldsArgument:
        return build_folds(self.params.folds, self.workspace.module_directories, self.origin)

    def _list_built_in_components(self) -> list[Any]:
        """List the components of `base` that the params select by name, and so fully describe."""
        params = self.params
        features = [feature for name in np.ravel(params.features) for feature in FEATURE_SETS.get(name, [])]
        steps = [step for step in self.base.steps if get_component_name(step) in params.steps]
        members = Blend.from_model(self.base.model).named_members
        models = [model for name, model in members.items() if name in params.model.use]
        return [*features, *steps, *models]

    def _load_saved_components(self) -> dict[str, Any]:
        """Get the arguments of `use` in the saved notebooks, by keyword, by replaying (re-executing) their cells.

        A notebook is skipped if `use` has already received one of its keywords on this object.
        """
        if not self.params.notebooks:  # as in a Kaggle export, or during a replay
            return {}
        from kit.runs.notebooks import replay, replay_cache  # slow to import, and absent from an export

        def replay_notebook(cells: Any, directories: Sequence[Path]) -> dict[str, Any]:
            recorder = copy(self)
            recorder._registered_components = {}
            # Without notebooks, a cell that reads `run.recipe` cannot start another replay.
            recorder.params = self.params.model_copy(update={"notebooks": []})
            replay.replay_cells(cells, recorder, directories)
            return recorder._registered_components

        components: dict[str, Any] = {}
        for notebook in replay.list_component_notebooks(self.workspace, self.params.notebooks):
            cells, keywords = replay.read_replayed_cells(notebook)
            if keywords and keywords.isdisjoint(self._registered_components):
                execute = partial(replay_notebook, cells, [notebook.parent, *self.workspace.module_directories])
                watched_directories = [self.workspace.root, self.data.path]
                sources = [cell.source for cell in cells]
                components |= replay_cache.replay_if_changed(execute, self, notebook, sources, watched_directories)
        return components


open_run = VolatilityRun.open
