"""Forecast short-term realized volatility from order books and trades."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.3.0.dev0"

# Each name is imported on first use, so that `kit --help` is instant. Editors read the imports below.
_MODULES = {
    "kit.steps.context": ["Context"],
    "kit.data.dataset": ["DataFolder"],
    "kit.data.simulation.buckets": ["simulate"],
    "kit.data.simulation.ticks": ["simulate_ticks"],
    "kit.data.ticks": ["import_ticks"],
    "kit.errors": ["InputError"],
    "kit.features.definition": ["Feature", "book_feature", "trade_feature"],
    "kit.features.engine.builder": ["build_features"],
    "kit.features.rows": ["Rows"],
    "kit.features.table": ["build_table"],
    "kit.forecasting.splitters": ["Folds"],
    "kit.forecasting.forecaster": ["Forecaster"],
    "kit.forecasting.loading": ["load"],
    "kit.metrics.losses": ["Loss", "qlike", "rmspe"],
    "kit._runtime.parallel": ["on_cluster"],
    "kit.evaluation.quick_comparison": ["quick_compare"],
    "kit.forecasting.recipe": ["Recipe"],
    "kit.runs.commands": ["predict", "write_features"],
    "kit.runs.compare": ["compare"],
    "kit.runs.kaggle.exporter": ["export"],
    "kit.runs.recipe_builder": ["recipe"],
    "kit.runs.tuning": ["tune"],
    "kit.runs.volatility": ["open_run"],
    "kit.runs.workspace": ["init"],
    "kit.steps.base": ["step"],
    "kit.studies": ["load_params", "run"],
    "kit.evaluation.cross_validation": ["CrossValidation", "cross_validate"],
}
_MODULE_OF_NAME = {name: module for module, names in _MODULES.items() for name in names}

if TYPE_CHECKING:
    from kit import models as models
    from kit import steps as steps
    from kit._runtime.parallel import on_cluster as on_cluster
    from kit.data.dataset import DataFolder as DataFolder
    from kit.data.simulation.buckets import simulate as simulate
    from kit.data.simulation.ticks import simulate_ticks as simulate_ticks
    from kit.data.ticks import import_ticks as import_ticks
    from kit.errors import InputError as InputError
    from kit.evaluation.cross_validation import CrossValidation as CrossValidation
    from kit.evaluation.cross_validation import cross_validate as cross_validate
    from kit.evaluation.quick_comparison import quick_compare as quick_compare
    from kit.features.definition import Feature as Feature
    from kit.features.definition import book_feature as book_feature
    from kit.features.definition import trade_feature as trade_feature
    from kit.features.engine.builder import build_features as build_features
    from kit.features.rows import Rows as Rows
    from kit.features.table import build_table as build_table
    from kit.forecasting.forecaster import Forecaster as Forecaster
    from kit.forecasting.loading import load as load
    from kit.forecasting.recipe import Recipe as Recipe
    from kit.forecasting.splitters import Folds as Folds
    from kit.metrics.losses import Loss as Loss
    from kit.metrics.losses import qlike as qlike
    from kit.metrics.losses import rmspe as rmspe
    from kit.runs.commands import predict as predict
    from kit.runs.commands import write_features as write_features
    from kit.runs.compare import compare as compare
    from kit.runs.kaggle.exporter import export as export
    from kit.runs.recipe_builder import recipe as recipe
    from kit.runs.tuning import tune as tune
    from kit.runs.volatility import open_run as open_run
    from kit.runs.workspace import init as init
    from kit.steps.base import step as step
    from kit.steps.context import Context as Context
    from kit.studies import load_params as load_params
    from kit.studies import run as run
else:
    __all__ = sorted(_MODULE_OF_NAME)

    def __getattr__(name: str) -> Any:
        if name in ("models", "steps"):
            return import_module(f"kit.{name}")
        if name not in _MODULE_OF_NAME:
            raise AttributeError(f"module 'kit' has no attribute '{name}'")
        return getattr(import_module(_MODULE_OF_NAME[name]), name)

    def __dir__() -> list[str]:
        return [*__all__, "models", "steps"]
