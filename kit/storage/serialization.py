"""Stores a tree of objects as three files: the tree in JSON, its binary blobs in Parquet, and a manifest of checksums.

A built-in dataclass is stored as its fields. Only user-defined objects are pickled.
"""

import dataclasses
import io
import json
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from kit._runtime.components import is_built_in
from kit._runtime.filesystem import list_directory, read_json, write_atomically, write_json
from kit._runtime.hashing import hash_file_contents
from kit.errors import InputError
from kit.storage import pickles
from kit.storage.migrations import MIGRATIONS, Migration

FORMAT_VERSION = 3
MANIFEST_FILE = "forecaster.json"
TREE_FILE = "about.json"
BLOBS_FILE = "parts.parquet"
# Functions of these modules are stored by name. No other module is imported on behalf of the JSON tree.
FORMULA_MODULES = ("kit.features.book", "kit.features.trade")


def write_objects(directory: Path, root: Any, header: Mapping[str, Any]) -> None:
    """Save a tree of objects atomically.

    Parameters
    ----------
    directory : Path
        Must be absent, be empty, or hold an earlier save, which is replaced.
    root : object
        The object to save.
    header : mapping
        JSON values that go at the top level of `TREE_FILE`, where they can be read without loading any object.
    """
    existing_names = {path.name for path in list_directory(directory)}
    if directory.is_file() or existing_names not in (set(), {MANIFEST_FILE, TREE_FILE, BLOBS_FILE}):
        raise InputError(f"{directory} holds something other than a saved forecaster. Choose a new directory.")
    encoder = _Encoder()
    tree = encoder.encode(root)
    with write_atomically(directory) as staging_path:
        write_json(staging_path / TREE_FILE, {**header, "pickles": encoder.has_pickles, "objects": tree})
        blobs = pa.table({"part": pa.array(encoder.blobs, pa.large_binary())})
        pq.write_table(blobs, staging_path / BLOBS_FILE, write_statistics=False)
        checksums = {name: hash_file_contents([staging_path / name]) for name in (TREE_FILE, BLOBS_FILE)}
        write_json(staging_path / MANIFEST_FILE, {"format": FORMAT_VERSION, "files": checksums})


def read_verified_manifest(directory: Path) -> dict[str, Any]:
    """Return the manifest after checking every file's checksum, since a corrupted model can crash its library.

    No code from the directory is executed.
    """
    manifest = read_json(directory / MANIFEST_FILE)
    if manifest["format"] > FORMAT_VERSION:
        raise InputError(f"{directory} was written by a newer kit. Upgrade the kit.")
    for name, expected_checksum in manifest["files"].items():
        path = directory / name
        if not path.is_file() or hash_file_contents([path]) != expected_checksum:
            raise InputError(f"{path} is missing or damaged. Copy it again, or repeat the run.")
    return manifest


def read_objects(directory: Path, classes: Mapping[str, type]) -> Any:
    """Load the tree that `write_objects` saved, in format 2 or later. Any pickles in it are executed.

    Parameters
    ----------
    directory : Path
        The saved directory.
    classes : mapping of str to type
        The built-in dataclasses that the tree may contain, by their current names.
    """
    format_version = read_json(directory / MANIFEST_FILE)["format"]
    blobs = pq.ParquetFile(io.BytesIO((directory / BLOBS_FILE).read_bytes())).read()["part"].to_pylist()
    decoder = _Decoder(directory / TREE_FILE, blobs, classes, MIGRATIONS.get(format_version, Migration()))
    return decoder.decode(read_json(directory / TREE_FILE)["objects"])


@dataclasses.dataclass
class _Encoder:
    """Converts objects to JSON nodes, and collects the binary blobs that the nodes refer to by index."""

    blobs: list[bytes] = dataclasses.field(default_factory=list)
    has_pickles: bool = False

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or type(value) in (bool, int, float, str):
            return value
        if type(value) is list:
            return [self.encode(item) for item in value]
        if type(value) is tuple:
            return {"tuple": self.encode(list(value))}
        if type(value) is dict:
            return {"dict": [self.encode(list(pair)) for pair in value.items()]}
        if type(value) is bytes:
            return {"bytes": self._add_blob(value)}
        if type(value) is np.ndarray:
            buffer = io.BytesIO()
            np.save(buffer, value, allow_pickle=False)
            return {"array": self._add_blob(buffer.getvalue())}
        if type(value) is pd.DataFrame:
            return {"table": self._add_blob(value.to_parquet(index=True))}
        if is_built_in(value) and dataclasses.is_dataclass(value):
            return {"class": type(value).__name__, "state": self._encode_fields(value)}
        if getattr(value, "__module__", None) in FORMULA_MODULES:
            return {"formula": value.__name__, "module": value.__module__}
        self.has_pickles = True
        return {"pickle": self._add_blob(pickles.dumps(value))}

    def _encode_fields(self, instance: Any) -> dict[str, Any]:
        field_names = {field.name for field in dataclasses.fields(instance)}
        state = {name: value for name, value in vars(instance).items() if name in field_names or name.endswith("_")}
        mismatch = _describe_field_mismatch(type(instance), state)
        if mismatch:  # such a file could not be loaded
            raise TypeError(f"{mismatch} Declare each attribute that fit sets with declare_fitted_field().")
        return {name: self.encode(value) for name, value in state.items()}

    def _add_blob(self, content: bytes) -> int:
        self.blobs.append(content)
        return len(self.blobs) - 1


@dataclasses.dataclass
class _Decoder:
    """Converts the JSON nodes of the file at `path` back to objects."""

    path: Path
    blobs: list[bytes]
    classes: Mapping[str, type]
    migration: Migration

    def decode(self, node: Any) -> Any:
        match node:
            case list():
                return [self.decode(item) for item in node]
            case {"tuple": items}:
                return tuple(self.decode(items))
            case {"dict": pairs}:
                return dict(self.decode(pairs))
            case {"bytes": index}:
                return self.blobs[index]
            case {"array": index}:
                return np.load(io.BytesIO(self.blobs[index]), allow_pickle=False)
            case {"table": index}:
                return pd.read_parquet(io.BytesIO(self.blobs[index]))
            case {"formula": name, "module": module_name} if module_name in FORMULA_MODULES:
                return getattr(import_module(module_name), name).formula
            case {"class": class_name, "state": state}:
                return self._decode_instance(class_name, state)
            case {"pickle": index}:
                return self.migration.load_pickle(self.blobs[index])
            case dict():
                raise self._make_error(f"The entry {json.dumps(node)[:80]} is unknown.")
        return node

    def _decode_instance(self, stored_class_name: str, state: Mapping[str, Any]) -> Any:
        class_name = self.migration.get_class_name(stored_class_name)
        if class_name not in self.classes:
            raise self._make_error(f"The class {class_name} is unknown.")
        instance: Any = object.__new__(self.classes[class_name])
        vars(instance).update({name: self.decode(node) for name, node in state.items()})
        self.migration.upgrade_fields(instance)
        mismatch = _describe_field_mismatch(type(instance), vars(instance))
        if mismatch:
            raise self._make_error(mismatch)
        return instance

    def _make_error(self, cause: str) -> InputError:
        return InputError(f"{self.path} cannot be loaded. {cause} Load it with the kit that saved it, or train again.")


def _describe_field_mismatch(dataclass: Any, state: Mapping[str, Any]) -> str:
    """Return a sentence on the unknown and missing fields in `state`, or "" if there are none.

    A missing field must not fall back on its default, which would silently change forecasts. An unfitted object has
    none of its fitted fields, and a fitted one has all.
    """
    fields = dataclasses.fields(dataclass)
    is_fitted = any(field.name in state for field in fields if not field.init)
    expected_names = {field.name for field in fields if field.init or is_fitted}
    unknown_names = sorted(state.keys() - expected_names)
    missing_names = sorted(expected_names - state.keys())
    if not unknown_names and not missing_names:
        return ""
    return f"{dataclass.__name__} has the unknown fields {unknown_names} and lacks the fields {missing_names}."
