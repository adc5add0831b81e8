"""Importing the user's modules from a workspace, and finding the modules that some code imports."""

import ast
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module, invalidate_caches
from pathlib import Path
from types import ModuleType
from typing import Any

from kit.errors import InputError, suggest_choice


@contextmanager
def import_from_directories(directories: Sequence[Path]) -> Iterator[None]:
    """Within the block, import the modules in `directories` from their current source. Unload them afterwards."""
    original_modules = _unload_modules(directories)
    original_path = sys.path.copy()
    original_dont_write_bytecode = sys.dont_write_bytecode
    sys.path[:0] = map(str, directories)
    sys.dont_write_bytecode = True  # cached bytecode would hide an edit made in the same second
    invalidate_caches()
    try:
        yield
    finally:
        _unload_modules(directories)
        sys.modules.update(original_modules)
        sys.path[:] = original_path
        sys.dont_write_bytecode = original_dont_write_bytecode


@contextmanager
def resolve_user_modules(directories: Sequence[Path], origin: str | Path) -> Iterator[None]:
    """Apply `import_from_directories`, and prefix any `InputError` with `origin`, the source of the params."""
    try:
        with import_from_directories(directories):
            yield
    except InputError as error:
        raise InputError(f"{origin}: {error}") from error


def import_object(import_path: str) -> Any:
    """Import the object that is named as ``module.name`` or ``module:name``."""
    module_name, _, attribute = import_path.replace(":", ".").rpartition(".")
    if not all(part.isidentifier() for part in [*module_name.split("."), attribute]):
        raise InputError(f"'{import_path}' is not an import path. Write it as mine.spread, for `spread` in mine.py.")
    try:
        module = import_module(module_name)
    except ModuleNotFoundError as error:
        raise InputError(
            f"'{import_path}' needs the module {error.name}. Put it in the workspace, or install it."
        ) from error
    if not hasattr(module, attribute):
        public_names = [name for name in vars(module) if not name.startswith("_")]
        raise InputError(f"{module.__file__} has no '{attribute}'. {suggest_choice(attribute, public_names)}")
    return getattr(module, attribute)


def iterate_imported_names(source: str, package: str = "") -> Iterator[str]:
    """Yield the absolute dotted name of everything that `source` imports. Relative imports start from `package`."""
    package_parts = package.split(".")
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            # `node.level` counts the leading dots: 0 is an absolute import, 1 is `package`, and 2 is its parent.
            parent_parts = package_parts[: len(package_parts) + 1 - node.level] if node.level else []
            module_name = ".".join(filter(None, [*parent_parts, node.module]))
            yield from (f"{module_name}.{alias.name}" for alias in node.names)


def collect_user_modules(names: Iterable[str], directories: Sequence[Path]) -> tuple[dict[str, str], set[str]]:
    """Find the user's modules that importing `names` executes, directly or indirectly.

    Parameters
    ----------
    names : iterable of str
        Dotted names of modules, or of objects in them.
    directories : sequence of Path
        Where the user's modules are, in order of precedence.

    Returns
    -------
    sources : dict of str to str
        The source of each module, by its POSIX path relative to its directory.
    libraries : set of str
        The top-level packages that are imported and are not in `directories`.
    """
    sources: dict[str, str] = {}
    libraries = set()
    pending_names = list(names)
    while pending_names:
        name = pending_names.pop()
        top_level_name = name.partition(".")[0]
        module_files = {} if top_level_name == "kit" else _find_module_files(name, directories)
        if not module_files:
            libraries.add(top_level_name)
        for relative_path in module_files.keys() - sources.keys():
            sources[relative_path] = module_files[relative_path].read_text(encoding="utf-8-sig")
            package = ".".join(relative_path.split("/")[:-1])
            pending_names += iterate_imported_names(sources[relative_path], package)
    return dict(sorted(sources.items())), libraries


def _find_module_files(name: str, directories: Sequence[Path]) -> dict[str, Path]:
    """Find the file of each prefix of the dotted `name`, by its relative path."""
    parts = name.split(".")
    files: dict[str, Path] = {}
    for depth in range(1, len(parts) + 1):
        stem = "/".join(parts[:depth])
        for relative_path in (f"{stem}/__init__.py", f"{stem}.py"):
            for directory in directories:
                if (directory / relative_path).is_file():
                    files.setdefault(relative_path, directory / relative_path)
    return files


def _unload_modules(directories: Sequence[Path]) -> dict[str, ModuleType]:
    names = [name for name, module in list(sys.modules.items()) if _is_loaded_from(name, module, directories)]
    return {name: sys.modules.pop(name) for name in names}


def _is_loaded_from(name: str, module: ModuleType, directories: Sequence[Path]) -> bool:
    top_level_name = name.partition(".")[0]
    file_path = getattr(module, "__dict__", {}).get("__file__")
    if top_level_name in ("kit", "__main__") or not isinstance(file_path, str):
        return False
    # Paths are compared as strings, since pathlib is too slow for the thousands of loaded modules.
    return file_path.startswith(tuple(f"{directory}{os.sep}{top_level_name}" for directory in directories))
