"""Inspects everything that a component refers to: its code, its settings, and the globals and helpers that it reads."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

import joblib
import numpy as np
import pandas as pd

from kit._runtime.hashing import hash_values
from kit._runtime.user_modules import is_installed_module
from kit.storage.pickles import is_numba_function


def compute_fingerprint(component: Any) -> str:
    """Hash a component's code and values. Comments, line numbers and the process do not affect the result."""
    return hash_values([_describe(value) for value in _walk_references(component, (), {})])


def requires_single_thread(component: Any) -> bool:
    """Return whether the component refers to a Numba function with ``parallel=True``.

    Without TBB or OpenMP, Numba aborts the process when two threads enter such a function.
    """
    references = _walk_references(component, (), {})
    return any(is_numba_function(value) and value.targetoptions.get("parallel") for value in references)


def _describe(value: Any) -> Any:
    """Return a JSON-like description of `value` itself, without the objects that it refers to."""
    if isinstance(value, np.ndarray):
        return joblib.hash(value)
    if isinstance(value, pd.DataFrame | pd.Series):
        return joblib.hash(pd.util.hash_pandas_object(value).to_numpy())
    if isinstance(value, CodeType):
        return value.co_code.hex(), value.co_names
    if value is None or isinstance(value, bool | int | float | str | bytes | np.generic):
        return repr(value)
    return getattr(value, "__name__", type(value).__name__)


def _walk_references(value: Any, used_names: tuple[str, ...], visited: dict[int, Any]) -> Iterator[Any]:
    """Yield `value` and, depth first, all that it refers to.

    `used_names` are the names in the referring function's code. Only those attributes of a module are followed.
    """
    yield value
    # Whether equal constants are one object varies between processes, so they are always expanded.
    if not isinstance(value, tuple | frozenset | CodeType | ModuleType):
        if id(value) in visited:
            return
        visited[id(value)] = value
    references = _list_direct_references(value, used_names)
    if isinstance(value, FunctionType):
        used_names = tuple(_iterate_names(value.__code__))
    elif isinstance(value, ModuleType):
        used_names = ()
    for reference in references:
        yield from _walk_references(reference, used_names, visited)


def _list_direct_references(value: Any, used_names: tuple[str, ...]) -> list[Any]:
    if isinstance(value, Mapping):
        return [*value.keys(), *value.values()]
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, CodeType):
        return list(value.co_consts)
    if isinstance(value, partial | staticmethod | classmethod | property):
        return [getattr(value, name, None) for name in ("func", "args", "keywords", "__func__", "fget")]
    if is_numba_function(value):
        return [value.py_func]
    if isinstance(value, FunctionType | ModuleType | type) and is_installed_module(inspect.getmodule(value)):
        return []
    if isinstance(value, FunctionType):
        return _list_function_references(value)
    if isinstance(value, ModuleType):
        return [vars(value)[name] for name in used_names if name in vars(value)]
    if isinstance(value, type):
        members = [member for name, member in vars(value).items() if not name.startswith("_") or callable(member)]
        return [*value.__bases__, *members]
    if isinstance(value, np.ndarray | pd.DataFrame | pd.Series | pd.Index):
        return []
    return [type(value), vars(value)] if hasattr(value, "__dict__") else []


def _list_function_references(function: FunctionType) -> list[Any]:
    namespace = function.__globals__
    variables = [namespace[name] for name in _iterate_names(function.__code__) if name in namespace]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # the closure variable is not assigned yet
            variables.append(cell.cell_contents)
    return [function.__code__, function.__defaults__, function.__kwdefaults__, *variables]


def _iterate_names(code: CodeType) -> Iterator[str]:
    """Yield the global and attribute names in `code` and in the functions nested in it."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iterate_names(constant)
