"""Reads the ``models`` directory of a run in format 1, which release 0.1 wrote.

about.json holds the params and the list of folds. Each fold N has foldN.json, a Parquet file for each table of a fitted
step, and a file for each model.
"""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from kit import models, steps
from kit._runtime.components import get_component_name
from kit._runtime.filesystem import read_json
from kit.data.timeline import Timeline, infer_seconds_per_year
from kit.features.definition import Feature
from kit.features.sets import FEATURE_SETS
from kit.forecasting.fitted_pipeline import FittedPipeline
from kit.forecasting.forecaster import Forecaster
from kit.forecasting.metadata import TrainingMetadata
from kit.metrics.losses import rmspe
from kit.models.encoding import Encoding, Scaling
from kit.steps.bucket_lags import BucketLags
from kit.steps.pipeline import reads_history
from kit.steps.spec import get_step_spec
from kit.storage.migrations import FORMAT_2
from kit.storage.pickles import compile_source, restore_compiled

_EXPORTED_CLASSES = [getattr(package, name) for package in (models, steps) for name in package.__all__]
COMPONENT_CLASSES: dict[str, Any] = {get_component_name(cls): cls for cls in _EXPORTED_CLASSES} | {"lags": BucketLags}
CONTAINER_TYPES = {container.__name__: container for container in (list, tuple, set, frozenset)}
BOOSTER_SUFFIXES = {"lightgbm": ".txt", "goss": ".txt", "xgboost": ".ubj", "catboost": ".cbm"}
HISTORY_COLUMNS = {"_start": "start", "_opening": "log_opening_price", "_drift": "log_drift", "_past_rv": "past_rv"}
# Constants of release 0.1, which its files do not store.
BASELINE_SHRINKAGE = 0.5
MAX_Z_SCORE = 4.0


def read_forecaster(directory: Path) -> Forecaster:
    """Convert the files in `directory` to a `Forecaster`. The source code of user-defined features is executed."""
    header = read_json(directory / "about.json")
    params = header["params"]
    recipe_steps = [COMPONENT_CLASSES[name]() for name in params["steps"]]
    shared_steps = [step for step in recipe_steps if not get_step_spec(step).fit]
    history = _read_history(directory / "history.parquet", header["timed"])
    return Forecaster(
        features=[*FEATURE_SETS[params["features"]], *map(_decode_user_object, header["features"])],
        steps=sorted(shared_steps, key=lambda step: reads_history([step])),
        folds=[_read_pipeline(directory / f"fold{index}", fold, params) for index, fold in enumerate(header["folds"])],
        history=history,
        metadata=_infer_metadata(header, history),
        loss=rmspe,
        notices=header["notices"],
        single_asset_pipeline=None,
        postprocessor=None,
    )


def _read_history(path: Path, has_timestamps: bool) -> pd.DataFrame:
    table = pd.read_parquet(path).rename(columns=lambda name: HISTORY_COLUMNS.get(name, f"relative{name}"))
    if not has_timestamps or "start" not in table:
        return table.drop(columns="start", errors="ignore")
    return table.assign(start=pd.to_datetime((table.start * 1e6).round(), unit="us"))


def _infer_metadata(header: Mapping[str, Any], history: pd.DataFrame) -> TrainingMetadata:
    """Build the metadata. What format 1 does not store is inferred from the training buckets in `history`."""
    grid, end_time, hours_per_year = {}, None, None
    if header["timed"] and len(history):
        start_times = history.start.drop_duplicates().sort_values()
        window_and_horizon_seconds = header["window"] + header["horizon"]
        end_time = str(start_times.max() + pd.Timedelta(seconds=window_and_horizon_seconds))
        hours_per_year = infer_seconds_per_year(start_times, window_and_horizon_seconds) / 3600
        if header["symbols"]:
            grid["stride"] = int(start_times.diff().min().total_seconds())
    stock_count = float(history.groupby("time_id").size().median()) if len(history) else len(header["stocks"])
    return TrainingMetadata(
        window=header["window"],
        horizon=header["horizon"],
        sources=header["params"]["data"]["sources"],
        extra_columns=header["extra"] or [],
        stock_ids=header["stocks"],
        symbols=header["symbols"],
        has_timestamps=header["timed"],
        median_stock_count=stock_count,
        grid=grid,
        end_time=end_time,
        timeline=Timeline(window=header["window"], horizon=header["horizon"]),
        hours_per_year=hours_per_year,
        price=None,
        import_settings={},
    )


def _read_pipeline(prefix: Path, fold: Mapping[str, Any], params: Mapping[str, Any]) -> FittedPipeline:
    """Read the fold whose files' paths start with `prefix`."""
    fitted_steps = []
    for step_name, table_names in fold["states"].items():
        tables = {name: pd.read_parquet(f"{prefix}-{step_name}-{name}.parquet") for name in table_names}
        fitted_steps.append(_restore_step(step_name, tables, params))
    header = read_json(Path(f"{prefix}.json"))
    members = {name: _read_member(name, Path(f"{prefix}-{name}"), header, params) for name in header["weights"]}
    blend: Any = models.Blend(members)
    vars(blend).update(members_=members, weights_=header["weights"], seconds_={})
    return FittedPipeline(
        fitted_steps,
        blend,
        header["columns"],
        header["scale"],
        tuple(fold["bounds"]),
        masked_columns=(),
        target_power=1,
    )


def _restore_step(name: str, tables: dict[str, pd.DataFrame], params: Mapping[str, Any]) -> Any:
    settings = params["clusters"] if name == "cluster_means" else {}
    step = COMPONENT_CLASSES[name](**settings)
    if name == "peers":
        step.loadings_ = tables
    else:
        vars(step).update({f"{table_name}_": table for table_name, table in tables.items()})
    if name == "first_guess":
        intercept = float(step.stocks_.intercept.iloc[0])
        vars(step).update(intercept_=intercept, shrinkage_=BASELINE_SHRINKAGE, tick_correction_=0.0)
    return step


def _read_member(name: str, prefix: Path, header: Mapping[str, Any], params: Mapping[str, Any]) -> Any:
    if name in ("lightgbm", "goss"):
        settings = params["model"]["lightgbm"] | (params["model"]["goss"] if name == "goss" else {})
        model = COMPONENT_CLASSES[name](settings)
        vars(model).update(target_scale_=header["scale"], learning_rate_=None)
    else:
        model = COMPONENT_CLASSES[name]()
    vars(model).update(encoding_=Encoding(header["columns"], header["levels"]), objective_="squared")
    if name in BOOSTER_SUFFIXES:
        model_bytes = prefix.with_suffix(BOOSTER_SUFFIXES[name]).read_bytes()
        vars(model).update(model_bytes_=model_bytes, scaling_=None, rounds_=None)
        return model

    record = np.load(prefix.with_suffix(".npy"), allow_pickle=False)
    arrays = {key: record[key].copy() for key in record.dtype.names if key != "classifies"}
    model.scaling_ = Scaling(arrays.pop("median"), arrays.pop("gain"), arrays.pop("levels"), MAX_Z_SCORE)
    if name == "mlp":
        model.layers_ = list(arrays.values())
    else:
        vars(model).update({f"{key}_": array for key, array in arrays.items()})
    return model


def _decode_user_object(node: Any) -> Any:
    """Rebuild a user-defined feature, or a value that it refers to, from its JSON description."""
    match node:
        case {"array": values, "dtype": dtype}:
            return np.array(values, dtype)[()]
        case {"container": type_name, "items": items}:
            return CONTAINER_TYPES[type_name](map(_decode_user_object, items))
        case {"dict": pairs}:
            return {_decode_user_object(key): _decode_user_object(value) for key, value in pairs}
        case {"feature": fields}:
            return Feature(*map(_decode_user_object, fields))
        case {"partial": fields}:
            function, args, kwargs = _decode_user_object(fields)
            return partial(function, *args, **kwargs)
        case {"namespace": attributes}:
            return SimpleNamespace(**_decode_user_object(attributes))
        case {"module": module_name, "name": name, "formula": is_formula}:
            value = FORMAT_2.import_object(module_name, name)
            return value.formula if is_formula else value
        case {"module": module_name}:
            return FORMAT_2.import_module(module_name)
        case {"compiled": function, "options": options}:
            return restore_compiled(_decode_user_object(function), _decode_user_object(options))
        case {"code": source, "scope": scope, "defaults": defaults}:
            namespace = _decode_user_object(scope) | {"__name__": "__main__"}
            exec(compile_source(source), namespace)
            function = namespace["_function"]
            function.__defaults__, function.__kwdefaults__ = _decode_user_object(defaults)
            return function
    return node
