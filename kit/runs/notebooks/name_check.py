"""Detecting names that a notebook uses and the kit lacks, as in a workspace from an earlier release."""

import ast
import traceback
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

import kit
from kit._runtime.components import is_built_in
from kit.errors import InputError
from kit.runs.notebooks.cells import Cell


def validate_kit_names(cells: Sequence[Cell]) -> None:
    """Raise an `InputError` if a cell imports a name from the kit, or reads one from its modules, that is missing.

    No cell is executed. The body of a ``try`` statement is exempt, since it may handle the error.
    """
    trees = {}
    with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
        for cell in cells:
            with suppress(InputError):  # the kernel reports syntax errors, and accepts top-level await
                trees[cell.location] = ast.parse(cell.python)
    assigned_names = {name for tree in trees.values() for name in _iterate_assigned_names(tree)}

    import_paths: dict[str, str] = {}  # by imported variable, such as {"plots": "kit.plots"}
    for location, tree in trees.items():
        for dotted_name in _iterate_used_names(tree, import_paths, assigned_names):
            missing_name = _find_missing_prefix(dotted_name)
            if missing_name:
                raise build_missing_name_error(location, missing_name)


def get_missing_kit_attribute(error: AttributeError) -> str | None:
    """Return ``Class.attribute`` if a notebook's own code raised `error` on one of the kit's objects, and else None.

    This complements `validate_kit_names`, which cannot know the type of a variable.
    """
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    is_raised_by_notebook = bool(frames) and frames[-1].f_globals.get("__name__") == "__main__"
    if is_raised_by_notebook and is_built_in(type(error.obj)):
        return f"{type(error.obj).__name__}.{error.name}"
    return None


def build_missing_name_error(location: str, name: str) -> InputError:
    """Build the error for a `name` that the cell at `location` uses and the kit lacks."""
    return InputError(
        f"{location} uses {name}, which does not exist in kit {kit.__version__}. If the notebook was written for "
        'release 0.2, the table under "Upgrading from 0.2" in CHANGELOG.md gives the new name.'
    )


def _iterate_used_names(node: ast.AST, import_paths: dict[str, str], assigned_names: set[str]) -> Iterator[str]:
    """Yield, in source order, the absolute dotted names that `node` imports or reads, and update `import_paths`."""
    if isinstance(node, ast.Import):
        for alias in node.names:
            top_level_name = alias.name.partition(".")[0]
            import_paths[alias.asname or top_level_name] = alias.name if alias.asname else top_level_name
            yield alias.name
    elif isinstance(node, ast.ImportFrom):
        module_name = "." * node.level + (node.module or "")
        for alias in node.names:
            import_path = module_name if alias.name == "*" else f"{module_name}.{alias.name}"
            import_paths[alias.asname or alias.name] = import_path
            yield import_path
    elif isinstance(node, ast.Attribute):
        dotted_name = _resolve_attribute(node, import_paths, assigned_names)
        if dotted_name:
            yield dotted_name
        else:
            yield from _iterate_used_names(node.value, import_paths, assigned_names)
    elif not (isinstance(node, ast.Try) and node.handlers):
        for child in ast.iter_child_nodes(node):
            yield from _iterate_used_names(child, import_paths, assigned_names)


def _resolve_attribute(node: ast.expr, import_paths: Mapping[str, str], assigned_names: set[str]) -> str | None:
    """Return the absolute name of a chain such as ``plots.BLUE``, or None if it is assigned or not imported."""
    if isinstance(node, ast.Name):
        return None if node.id in assigned_names else import_paths.get(node.id)
    if isinstance(node, ast.Attribute) and ast.unparse(node) not in assigned_names:
        parent_name = _resolve_attribute(node.value, import_paths, assigned_names)
        return f"{parent_name}.{node.attr}" if parent_name else None
    return None


def _iterate_assigned_names(tree: ast.AST) -> Iterator[str]:
    """Yield the variables and attributes that anything but an import binds, in any scope."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Store):
            yield ast.unparse(node)
        elif isinstance(node, ast.arg):
            yield node.arg
        elif isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name


def _find_missing_prefix(dotted_name: str) -> str | None:
    """Return the shortest prefix of a name in the kit that is neither a module nor an attribute of one."""
    prefix, *attributes = dotted_name.split(".")
    if prefix != "kit":
        return None
    value: object = kit
    for attribute in attributes:
        if not isinstance(value, ModuleType):
            break
        prefix = f"{prefix}.{attribute}"
        submodule_name = f"{value.__name__}.{attribute}"
        try:
            if hasattr(value, attribute):
                value = getattr(value, attribute)
            elif hasattr(value, "__path__") and find_spec(submodule_name):
                value = import_module(submodule_name)
            else:
                return prefix
        except ImportError:  # the module exists but needs an optional library, which the notebook may never reach
            break
    return None
