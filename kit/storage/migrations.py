"""Maps the names in a saved forecaster of an earlier format to the current ones.

To rename or add a stored class, field or import path: raise ``serialization.FORMAT_VERSION``, add a `Migration` for
the format that it replaces, and update the older migrations, each of which leads directly to the current names.
Format 1 has another layout, which ``kit.forecasting.format1`` reads.
"""

import importlib
import io
import pickle
import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from operator import attrgetter
from types import ModuleType
from typing import Any

from kit._runtime.components import is_built_in


@dataclass(frozen=True)
class Migration:
    """The differences between one stored format and the current one. The default has none.

    Attributes
    ----------
    modules : mapping of str to str
        The current import path of each module that moved.
    objects : mapping of str to str
        The current import path of each class or function that was renamed, or that left its module.
    fields : mapping of str to mapping
        For a class, by its current name: the current name of each renamed field. A dotted old name is copied from a
        nested object. Subclasses inherit the entry.
    fitted_defaults : mapping of str to mapping
        For a class, in the same way: the value of each fitted field that a fitted object of that format can lack.
    """

    modules: Mapping[str, str] = field(default_factory=dict)
    objects: Mapping[str, str] = field(default_factory=dict)
    fields: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    fitted_defaults: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    def get_class_name(self, stored_name: str) -> str:
        """Return the current name of a class that the JSON tree names without its module."""
        for old_path, new_path in self.objects.items():
            if old_path.endswith(f".{stored_name}"):
                return new_path.rpartition(".")[2]
        return stored_name

    def import_module(self, stored_name: str) -> ModuleType:
        """Import a module by the name that it had in this format."""
        return importlib.import_module(self.modules.get(stored_name, stored_name))

    def import_object(self, module_name: str, qualified_name: str) -> Any:
        """Import a class or a function by the module and the name that it had in this format."""
        new_path = self.objects.get(f"{module_name}.{qualified_name}")
        if new_path:
            return pkgutil.resolve_name(new_path)
        return attrgetter(qualified_name)(self.import_module(module_name))

    def upgrade_fields(self, instance: Any) -> None:
        """Rename and add fields in place, if `instance` is of a built-in class or of a user's subclass of one."""
        for base_class in filter(is_built_in, type(instance).__mro__):
            for old_name, new_name in self.fields.get(base_class.__name__, {}).items():
                if old_name in vars(instance):
                    vars(instance)[new_name] = vars(instance).pop(old_name)
                elif old_name.partition(".")[0] in vars(instance):
                    vars(instance)[new_name] = attrgetter(old_name)(instance)
            for name, value in self.fitted_defaults.get(base_class.__name__, {}).items():
                if any(attribute.endswith("_") for attribute in vars(instance)):
                    vars(instance).setdefault(name, value)

    def load_pickle(self, content: bytes) -> Any:
        """Unpickle a user-defined object, and upgrade the built-in objects inside it."""
        unpickler = _MigratingUnpickler(content, self)
        root = unpickler.load()
        for instance in unpickler.memo.copy().values():  # the memo holds every object that was unpickled
            self.upgrade_fields(instance)
        return root


class _MigratingUnpickler(pickle.Unpickler):
    def __init__(self, content: bytes, migration: Migration) -> None:
        super().__init__(io.BytesIO(content))
        self.migration = migration

    def find_class(self, module_name: str, name: str) -> Any:
        if (module_name, name) == ("cloudpickle.cloudpickle", "subimport"):  # how cloudpickle refers to a module
            return self._import_referenced_module
        if module_name.startswith("kit."):
            return self.migration.import_object(module_name, name)
        return super().find_class(module_name, name)

    def _import_referenced_module(self, name: str) -> ModuleType | None:
        """Import a module, or return None for one that the kit no longer has.

        cloudpickle also lists each loaded submodule whose name happens to occur in a function, though it is not used.
        """
        try:
            return self.migration.import_module(name)
        except ModuleNotFoundError as error:
            if not str(error.name).startswith("kit."):
                raise
            return None


FORMAT_2 = Migration(
    modules={
        "kit.compiling": "kit._runtime.jit",
        "kit.context": "kit.steps.context",
        "kit.data.cells": "kit.data.tabular.cells",
        "kit.data.csv_files": "kit.data.tabular.csv_files",
        "kit.data.dates": "kit.data.tabular.timestamps",
        "kit.data.folder": "kit.data.dataset",
        "kit.data.seconds": "kit.data.row_reader",
        "kit.data.simulate": "kit.data.simulation.buckets",
        "kit.data.simulate_ticks": "kit.data.simulation.ticks",
        "kit.data.sql": "kit.data.tabular.sql",
        "kit.data.stock": "kit.data.stock_rows",
        "kit.data.tables": "kit.data.tabular.tables",
        "kit.explaining": "kit.evaluation.attribution",
        "kit.features.declare": "kit.features.definition",
        "kit.features.engine": "kit.features.engine.builder",
        "kit.features.machine": "kit.features.engine.interpreter",
        "kit.features.probe": "kit.features.engine.leakage",
        "kit.features.program": "kit.features.engine.program",
        "kit.features.pulse": "kit.features.feed_statistics",
        "kit.features.tick": "kit.features.engine.tick_size",
        "kit.features.tracing": "kit.features.engine.tracing",
        "kit.files": "kit._runtime.filesystem",
        "kit.fitting": "kit.forecasting.fitted_pipeline",
        "kit.folds": "kit.forecasting.splitters",
        "kit.forecaster": "kit.forecasting.forecaster",
        "kit.format1": "kit.forecasting.format1",
        "kit.ladder": "kit.evaluation.ablation",
        "kit.live": "kit.forecasting.live",
        "kit.loading": "kit.forecasting.loading",
        "kit.losses": "kit.metrics.losses",
        "kit.models.blend": "kit.models.ensemble",
        "kit.models.cat": "kit.models.catboost",
        "kit.models.first_guess": "kit.steps.baseline",
        "kit.models.guest": "kit.models.adapter",
        "kit.models.lgbm": "kit.models.lightgbm",
        "kit.models.log_linear": "kit.metrics.log_linear",
        "kit.models.networks.descent": "kit.models.networks.optimization",
        "kit.models.xgb": "kit.models.xgboost",
        "kit.models.yardsticks": "kit.models.benchmarks",
        "kit.outliers": "kit.metrics.outliers",
        "kit.parallel": "kit._runtime.parallel",
        "kit.parts": "kit._runtime.components",
        "kit.progress": "kit._runtime.progress",
        "kit.quick": "kit.evaluation.quick_comparison",
        "kit.reach": "kit.storage.fingerprint",
        "kit.recipes": "kit.forecasting.recipe",
        "kit.rehearsing": "kit.forecasting.training",
        "kit.safeguards": "kit.forecasting.intervals",
        "kit.scores": "kit.forecasting.scores",
        "kit.steps.chain": "kit.steps.pipeline",
        "kit.steps.crossfit": "kit.steps.cross_fitting",
        "kit.steps.declare": "kit.steps.base",
        "kit.steps.neighbours": "kit.steps.neighbors",
        "kit.steps.seasons": "kit.steps.seasonality",
        "kit.storage.objects": "kit.storage.serialization",
        "kit.themes": "kit.evaluation.feature_groups",
        "kit.training": "kit.forecasting.training",
        "kit.training_set": "kit.forecasting.metadata",
        "kit.validation": "kit.evaluation.cross_validation",
    },
    objects={
        "kit.training.Training": "types.SimpleNamespace",  # only a pickled CrossValidation holds one
        "kit.validation.Fold": "kit.evaluation.fold.FoldResult",
        "kit.folds.Splits": "kit.forecasting.splitters.CrossValidator",
        "kit.features.declare.Declare": "kit.features.definition.FeatureDecorator",
        "kit.compiling.compiled": "kit._runtime.jit.compile_kernel",
        "kit.compiling.vectorised": "kit._runtime.jit.compile_vectorized_kernel",
        "kit.context.Sample": "kit.steps.context.WeightedSample",
        "kit.data.seconds.Seconds": "kit.data.row_reader.RowReader",
        "kit.data.timeline.closing": "kit.data.timeline.compute_origin_seconds",
        "kit.data.timeline.days_a_year": "kit.data.timeline.infer_days_per_year",
        "kit.data.timeline.trading_day": "kit.data.timeline.infer_seconds_per_day",
        "kit.data.timeline.trading_year": "kit.data.timeline.infer_seconds_per_year",
        "kit.features.table.last": "kit.features.table.get_window_column",
        "kit.features.table.naive_forecast": "kit.features.table.compute_naive_forecast",
        "kit.features.table.overview": "kit.features.table.build_overview",
        "kit.features.table.window_of": "kit.features.table.get_window_seconds",
        "kit.fitting.FoldModel": "kit.forecasting.fitted_pipeline.FittedPipeline",
        "kit.losses.Difference": "kit.metrics.bootstrap.LossDifference",
        "kit.losses.bias": "kit.metrics.losses.compute_bias",
        "kit.models.encoding.sampled": "kit.steps.scaling.subsample_rows",
        "kit.models.guest.Guest": "kit.models.adapter.EstimatorAdapter",
        "kit.models.importance.importance": "kit.models.importance.compute_importance",
        "kit.models.importance.member_of": "kit.models.importance.find_member",
        "kit.models.log_linear.fit_in_logs": "kit.metrics.log_linear.fit_log_linear",
        "kit.models.yardsticks.Yardsticks": "kit.models.benchmarks.BenchmarkModels",
        "kit.models.yardsticks.yardstick_terms": "kit.models.benchmarks.compute_benchmark_terms",
        "kit.outliers.believable": "kit.metrics.outliers.find_inliers",
        "kit.outliers.capped": "kit.metrics.outliers.cap_extremes",
        "kit.outliers.typical": "kit.metrics.outliers.fit_constant",
        "kit.safeguards.Range": "kit.forecasting.intervals.PredictionInterval",
        "kit.safeguards.Safeguards": "kit.forecasting.intervals.Postprocessor",
        "kit.steps.chain.Stage": "kit.steps.pipeline.PipelineState",
        "kit.steps.chain.history": "kit.steps.pipeline.extract_history",
        "kit.steps.chain.remembered": "kit.steps.pipeline.select_history_columns",
        "kit.steps.clusters.stock_correlation": "kit.steps.clusters.compute_stock_correlation",
        "kit.steps.declare.catalogue": "kit.steps.spec.describe_steps",
        "kit.steps.panel.by_stock": "kit.steps.panel.broadcast_by_stock",
        "kit.steps.panel.frame": "kit.steps.panel.build_float32_table",
        "kit.steps.panel.missing_is_expected": "kit.steps.panel.ignore_numeric_warnings",
        "kit.steps.prices.Prices": "kit.steps.prices.RecoveredPrices",
        "kit.steps.prices.recovered_clock": "kit.steps.prices.recover_time_positions",
        "kit.steps.relative.floored_rv": "kit.steps.relative.compute_floored_rv",
        "kit.steps.seasons.seasons": "kit.steps.seasonality.compute_seasonality",
        "kit.training_set.TrainingSet": "kit.forecasting.metadata.TrainingMetadata",
    },
    fields={
        "Forecaster": {"trained_on": "metadata", "lone": "single_asset_pipeline", "safeguards": "postprocessor"},
        "TrainingMetadata": {
            "extra": "extra_columns",
            "stocks": "stock_ids",
            "timed": "has_timestamps",
            "usual_stocks": "median_stock_count",
            "until": "end_time",
            "hours_a_year": "hours_per_year",
            "ticks": "import_settings",
        },
        "FittedPipeline": {"unit": "target_scale", "withheld": "masked_columns", "power": "target_power"},
        "Postprocessor": {
            "yardsticks": "benchmarks",
            "model_range": "model_interval",
            "history_range": "fallback_interval",
        },
        # Only a user's pickle can hold the next six.
        "DataFolder": {"_entries": "_paths_by_name", "_cache": "_cache_directory", "ticks": "import_settings"},
        "CrossValidation": {
            "training.recipe": "recipe",
            "training.data": "data",
            "training.splitter": "splitter",
            "training.loss": "loss",
        },
        "FoldResult": {"model": "pipeline"},
        "Splitter": {"clock": "start_times", "span": "row_duration", "own": "cross_validator", "pairs": "fixed_folds"},
        "Context": {"_everything": "_full_table"},
        "RowReader": {"binned": "bin_cache"},
        "FirstGuess": {"reach": "shrinkage", "reach_": "shrinkage_", "caution_": "tick_correction_"},
        "NearestTimes": {"softness": "temperature"},
        "Scaling": {"gain": "inverse_std"},
        "LightGBM": {"text_": "model_bytes_", "unit_": "target_scale_"},
        "XGBoost": {"raw_": "model_bytes_"},
        "CatBoost": {"raw_": "model_bytes_"},
        "Network": {"shift_": "target_offset_", "stretch_": "target_multiplier_"},
    },
    # Boosters had no scaling_. The other fields are absent from a forecaster of format 1 that was saved in format 2.
    fitted_defaults={
        "Booster": {"scaling_": None, "rounds_": None},
        "LightGBM": {"learning_rate_": None},
        "Blend": {"seconds_": {}},
        "FirstGuess": {"tick_correction_": 0.0},
    },
)
MIGRATIONS = {2: FORMAT_2}
