"""Params files: parsing, ``extends``, overrides, and validation errors that name the key."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError

from kit.errors import InputError, suggest_choice
from kit.runs.schema import RunParams

MAX_FILE_BYTES = 100_000
MAX_REPORTED_ERROR_COUNT = 5
PATH_KEYS = ("data_dir", "out_dir")

Changes = Sequence[str] | Mapping[str, Any]  # overrides: ["folds.count=3"] or {"folds.count": 3}


class _ParamsLoader(yaml.SafeLoader):
    """Lowercases keys, and rejects a duplicate key, of which PyYAML would silently keep the last."""

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        mapping = {}
        for key_node, value_node in node.value:
            key = str(key_node.value).strip().lower()
            if key in mapping:
                raise yaml.MarkedYAMLError(problem=f"'{key}' is given twice", problem_mark=key_node.start_mark)
            mapping[key] = self.construct_object(value_node, deep=True)
        return mapping


def parse_yaml(text: str | bytes, origin: str | Path) -> Any:
    """Parse YAML that has no aliases or duplicate keys. Error messages name `origin`, the source of the text."""
    try:
        # A few lines of aliases can expand to an exponentially large value.
        has_aliases = any(isinstance(event, yaml.AliasEvent) for event in yaml.parse(text))
        if not has_aliases:
            return yaml.load(text, _ParamsLoader)
    except RecursionError as error:
        raise InputError(f"{origin} is nested too deeply to be params. Is it the right file?") from error
    except yaml.MarkedYAMLError as error:
        line_number = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(
            f"{origin}, line {line_number}: {error.problem}. "
            "Write `key: value`, indent with spaces, and start a comment with #."
        ) from error
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{origin} is not YAML text ({error}). Save it as UTF-8.") from error
    raise InputError(f"{origin}: YAML's aliases are not supported. Write the value out, or use `extends`.")


def to_yaml(values: Mapping[str, Any]) -> str:
    """Serialize params as YAML, keeping the order of their keys."""
    return yaml.safe_dump(dict(values), sort_keys=False, allow_unicode=True, width=100)


def find_params_file(name: str | Path, directories: Sequence[Path]) -> Path:
    """Find a params file by its path or name, with or without ``.yml``, in the first of `directories` that has it."""
    for directory in directories:
        for path in (directory / name, directory / f"{name}.yml"):
            if path.is_file():
                return path.resolve()
    known_names = {path.name for directory in directories for path in directory.glob("*.yml")}
    raise InputError(f"There is no params file {name}. {suggest_choice(Path(name).name, known_names)}")


def read_params_file(path: Path, directories: Sequence[Path], descendants: tuple[Path, ...] = ()) -> dict[str, Any]:
    """Read a params file, and merge its values over those of the file that it extends.

    Parameters
    ----------
    path : Path
        The file.
    directories : sequence of Path
        Where to look for the file that it extends, after its own directory.
    descendants : tuple of Path, optional
        The files that extend this one, to detect a cycle.
    """
    if path in descendants:
        raise InputError(f"{path}: `extends` forms a cycle. Remove it from one of the files.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_FILE_BYTES:,} bytes for params. Is it the right file?")
    values = parse_yaml(path.read_bytes(), path) or {}
    if not isinstance(values, dict):
        raise InputError(f"{path} must contain `key: value` lines. See params/forecast.yml.")

    inherited: dict[str, Any] = {}
    parent_name = values.pop("extends", None)
    if parent_name:
        parent_path = _find_parent_file(path, str(parent_name), directories)
        inherited = read_params_file(parent_path, directories, (*descendants, path))
    default_name = "".join(char if char.isalnum() or char in "_-" else "_" for char in path.stem).lstrip("-")
    return merge_params(inherited | {"name": default_name}, values)


def merge_params(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Merge `overrides` over `base`, recursively for sections. A list replaces a list."""
    merged = dict(base)
    for key, value in overrides.items():
        base_value = merged.get(key)
        if isinstance(base_value, Mapping) and value is None:
            continue  # an empty section overrides nothing
        if isinstance(base_value, Mapping) and isinstance(value, Mapping):
            merged[key] = merge_params(base_value, value)
        else:
            merged.pop(key, None)  # moves the key to the end, since the last alias of a LightGBM parameter wins
            merged[key] = value
    return merged


def apply_changes(values: Mapping[str, Any], changes: Changes) -> dict[str, Any]:
    """Merge overrides with dotted keys over `values`, in order."""
    merged = dict(values)
    for dotted_key, value in _parse_changes(changes):
        override = value
        for key in reversed(dotted_key.split(".")):
            override = {key: override}
        merged = merge_params(merged, override)
    return merged


def flatten_params(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Convert nested sections to one mapping with dotted keys, each of which starts with `prefix`."""
    flattened: dict[str, Any] = {}
    for key, value in values.items():
        if isinstance(value, dict):
            flattened |= flatten_params(value, f"{prefix}{key}.")
        else:
            flattened[f"{prefix}{key}"] = value
    return flattened


def validate_params[AnyParams: RunParams](
    schema: type[AnyParams], values: Mapping[str, Any], origin: str | Path
) -> AnyParams:
    """Build `schema` from `values`, or raise an `InputError` that names `origin` and the invalid keys."""
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        reported_errors = error.errors()[:MAX_REPORTED_ERROR_COUNT]
        lines = [f"{origin}: {_describe_validation_error(schema, details)}" for details in reported_errors]
        raise InputError("\n".join(lines)) from error


def _find_parent_file(path: Path, parent_name: str, directories: Sequence[Path]) -> Path:
    # A file may extend a file of the same name in another directory, so it must not find itself.
    candidates = [directory for directory in (path.parent, *directories) if (directory / parent_name).resolve() != path]
    try:
        return find_params_file(parent_name, candidates or [path.parent])
    except InputError as error:
        raise InputError(f"{path}, extends: {error}") from error


def _parse_changes(changes: Changes) -> list[tuple[str, Any]]:
    if isinstance(changes, Mapping):
        # The round trips convert paths and tuples to plain values, and normalize the keys as in a file.
        plain_values = json.loads(json.dumps(dict(changes), default=str))
        return list(parse_yaml(to_yaml(plain_values), "changes").items())
    assignments = [changes] if isinstance(changes, str) else changes
    return [_parse_assignment(assignment) for assignment in assignments]


def _parse_assignment(assignment: str) -> tuple[str, Any]:
    key, separator, text = assignment.partition("=")
    key = key.strip().lower()
    if not separator or not all(key.split(".")):
        raise InputError(f"--set {assignment}: write it as key=value, such as folds.count=3.")
    value = text if key in PATH_KEYS else parse_yaml(text, f"--set {key}")
    return key, value


def _describe_validation_error(schema: type[BaseModel], details: Any) -> str:
    location = details["loc"]
    dotted_key = ".".join(part for part in location if isinstance(part, str))
    if details["type"] != "extra_forbidden":
        reason = details["msg"].removeprefix("Value error, ")
        return f"{dotted_key} is {details['input']!r}. {reason[0].upper()}{reason[1:]}."

    *section_names, key = location
    if section_names and key in schema.model_fields:
        return f"unknown key '{dotted_key}'. Write `{key}` at the top level."
    section: Any = schema
    for name in section_names:
        section = section.model_fields[name].annotation
    return f"unknown key '{dotted_key}'. {suggest_choice(str(key), [*section.model_fields, 'extends'])}"
