"""Converting the names in params to features, steps, models, losses and folds.

A recipe bundles features, steps, a model and a loss. A step is a fitted transformer that adds feature columns.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from kit import steps
from kit._runtime.components import get_component_name
from kit.errors import InputError, suggest_choice
from kit.features.sets import FEATURE_SETS
from kit.forecasting.recipe import NAMED_LOSSES, Recipe
from kit.forecasting.splitters import FOLD_KIND_DESCRIPTIONS, Folds, FoldsArgument
from kit.models import MODEL_CLASSES, Blend, FirstGuess
from kit.runs.modules import import_object, resolve_user_modules
from kit.runs.params import Changes
from kit.runs.schema import FoldParams, ModelParams, VolatilityParams, is_import_path
from kit.runs.workspace import Workspace

# The built-in step classes by their name in a params file, in the order of the docs.
STEP_CLASSES: dict[str, Any] = {
    get_component_name(step_class): step_class
    for step_class in (
        steps.StockCategory,
        steps.Tau,
        steps.TimeAggregates,
        steps.StockAggregates,
        steps.TargetEncoding,
        steps.ClusterMeans,
        steps.Relative,
        steps.Lags,
        steps.Market,
        steps.Peers,
        steps.PriceGrid,
        steps.TargetNorms,
        FirstGuess,
        steps.RealPrices,
        steps.NearestTimes,
        steps.NearestStocks,
    )
}


def recipe(params: str | Path = "forecast", changes: Changes = ()) -> Recipe:
    """Build the recipe of a params file.

    Parameters
    ----------
    params : str or Path, default "forecast"
        The params file's path, or its name in the workspace's ``params/`` or among the shipped files.
    changes : sequence of str or mapping, optional
        Overrides, as ``["model.rounds=300"]`` or ``{"model.rounds": 300}``.

    Returns
    -------
    Recipe
        The file's features, steps, model, loss and seed. Components that notebooks register are not included.
    """
    workspace = Workspace.find(params)
    settings = workspace.load(VolatilityParams, params, changes=changes)
    return build_recipe(settings, workspace.module_directories, workspace.find_params_file(params))


def build_recipe(params: VolatilityParams, directories: Sequence[Path], origin: str | Path) -> Recipe:
    """Build the recipe of `params`. The user's modules are in `directories`, and error messages name `origin`."""
    with resolve_user_modules(directories, origin):
        features = []
        for name in _to_list(params.features):
            features += _to_list(_resolve_name("features", name, FEATURE_SETS))
        recipe_steps = []
        for name in params.steps:
            recipe_steps += _to_list(_build_step(name, params))
        model = build_model(params.model)
        loss = _instantiate(_resolve_name("loss", params.loss, NAMED_LOSSES))
        return Recipe(features, recipe_steps, model, loss, params.seed)


def build_folds(params: FoldParams, directories: Sequence[Path], origin: str | Path) -> FoldsArgument:
    """Build the folds of `params`. The user's modules are in `directories`, and error messages name `origin`."""
    kinds: list[Any] = ["auto", *FOLD_KIND_DESCRIPTIONS]
    built_in_folds = {kind: Folds(kind, params.count, params.seed) for kind in kinds}
    with resolve_user_modules(directories, origin):
        return _instantiate(_resolve_name("folds.kind", params.kind, built_in_folds))


def build_model(params: ModelParams) -> Blend:
    """Build the blend of the models in ``params.use``, which may be just one."""
    if params.lightgbm:
        build_member("lightgbm", params)  # reports a misspelled key even if LightGBM is not in use
    members = {}
    for name in params.use:
        member_name = name.replace(":", ".").rpartition(".")[2]  # of an import path, the part after the module
        members[member_name] = build_member(name, params)
    if len(members) < len(params.use):
        raise InputError(f"model.use is {params.use}, in which two models have the same name. Rename yours.")
    return Blend(members, params.blend, params.jitter, params.inner_share)


def build_member(name: str, params: ModelParams) -> Any:
    """Build one model, from the name of a built-in one or from an import path."""
    model = _resolve_name("model.use", name, MODEL_CLASSES)
    if is_import_path(name):
        return _instantiate(model)
    return model.from_settings(params.get_hyperparameters(name), params.rounds, params.patience)


def list_import_paths(params: VolatilityParams) -> list[str]:
    """List the dotted import paths of the user-defined components that `params` name."""
    names = [*_to_list(params.features), *params.steps, *params.model.use, params.loss, params.folds.kind]
    return [name.replace(":", ".") for name in names if is_import_path(name)]


def _build_step(name: str, params: VolatilityParams) -> Any:
    if STEP_CLASSES.get(name) is steps.ClusterMeans:  # the only step that has a section in the params
        return steps.ClusterMeans(params.clusters.k, params.clusters.keep)
    return _instantiate(_resolve_name("steps", name, STEP_CLASSES))


def _resolve_name(key: str, name: str, built_ins: Mapping[str, Any]) -> Any:
    """Return the object that `name`, a value of the params key `key`, refers to."""
    if is_import_path(name):
        return import_object(name)
    if name not in built_ins:
        hint = suggest_choice(name, built_ins)
        raise InputError(f"{key}: there is no '{name}'. {hint} Name a user-defined one as MODULE.NAME.")
    return built_ins[name]


def _instantiate(component: Any) -> Any:
    """Return an instance with default settings if `component` is a class, and else `component`."""
    return component() if isinstance(component, type) else component


def _to_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]
