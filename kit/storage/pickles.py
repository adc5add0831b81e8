"""Pickles of user-defined objects that load in another process, directory or version of Python.

cloudpickle stores a notebook's or a script's functions and classes by value. This module adds two things: the user's
modules are stored by value too, and bytecode is stored with its source, since it is specific to one version of Python.

Saved pickles refer to `restore_code` and `restore_compiled` by their import paths.
"""

import ast
import dis
import inspect
import io
import linecache
import marshal
import pickle
from collections.abc import Iterator
from importlib.util import MAGIC_NUMBER
from types import CodeType
from typing import Any

import cloudpickle

from kit._runtime.hashing import hash_values
from kit._runtime.user_modules import list_user_modules, pickle_user_modules_by_value
from kit.errors import InputError


def dumps(value: Any) -> bytes:
    """Pickle `value` with all the user-defined code and data that it refers to."""
    buffer = io.BytesIO()
    try:
        with pickle_user_modules_by_value():
            _PortablePickler(buffer).dump(value)
    except (pickle.PicklingError, TypeError) as error:
        raise InputError(
            f"{value!r} cannot be saved ({error}). Remove its references to open files, locks and connections."
        ) from error
    return buffer.getvalue()


def copy_by_value[Value](value: Value) -> Value:
    """Return a deep copy that is bound to the current values of the global variables that its code reads."""
    return pickle.loads(dumps(value))


def is_numba_function(value: Any) -> bool:
    """Return whether `value` is a Numba dispatcher, without importing Numba."""
    return hasattr(type(value), "recompile") and hasattr(value, "py_func")


def get_source(code: CodeType) -> str | None:
    """Return the ``def`` or ``lambda`` that was compiled to `code`, or None if it is unavailable or ambiguous."""
    try:
        tree = ast.parse("".join(inspect.findsource(code)[0]))
    except (OSError, SyntaxError):
        return None
    definitions = [node for node in ast.walk(tree) if _is_definition_of(node, code)]
    return ast.unparse(definitions[0]) if len(definitions) == 1 else None


def compile_source(source: str) -> CodeType:
    """Compile `source` and register its text in ``linecache``, for tracebacks and for `get_source`."""
    file_name = f"<saved code {hash_values(source)}>"
    linecache.cache[file_name] = (len(source), None, source.splitlines(keepends=True), file_name)
    return compile(source, file_name, "exec")


def restore_code(
    magic_number: bytes, bytecode: bytes, source: str | None, name: str, free_variables: tuple[str, ...]
) -> CodeType:
    """Unpickle a function's code: from `bytecode` if this version of Python wrote it, and else from `source`."""
    if magic_number == MAGIC_NUMBER:
        return marshal.loads(bytecode)
    if source is None:
        raise InputError(
            f"The function '{name}' was saved without its source by another version of Python. "
            "Load it with that version."
        )
    # Nested in a function whose arguments are the free variables, the source compiles to the same closure layout.
    tree: Any = ast.parse(f"def _({', '.join(free_variables)}): pass")
    wrapper = tree.body[0]
    wrapper.body = ast.parse(source).body
    if name != "<lambda>" and name not in free_variables:
        wrapper.body.insert(0, ast.parse(f"global {name}").body[0])
    wrapper_code = _list_nested_code(compile(tree, f"<saved {name}>", "exec"))[0]
    return [code for code in _list_nested_code(wrapper_code) if code.co_name == name][-1]


def restore_compiled(function: Any, options: dict[str, Any]) -> Any:
    """Unpickle a Numba function, by compiling the Python `function` with the same `options`."""
    import numba

    return numba.jit(**options)(function)


class _PortablePickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if is_numba_function(value):  # Numba's own reducer stores bytecode without source
            return restore_compiled, (value.py_func, value.targetoptions)
        if isinstance(value, CodeType):
            return _reduce_code(value)
        reduction = super().reducer_override(value)
        if isinstance(value, type) and reduction is not NotImplemented:
            return _remove_class_tracking_id(*reduction)
        return reduction


def _reduce_code(code: CodeType) -> tuple[Any, ...]:
    user_module_names = {module.__name__ for module in list_user_modules()}
    local_imports = sorted(user_module_names.intersection(_iterate_imports(code)))
    if local_imports:
        raise InputError(
            f"The function '{code.co_name}' imports {local_imports[0]} in its body, so that module cannot be saved "
            "with it. Import it at the top of the file."
        )
    return restore_code, (MAGIC_NUMBER, marshal.dumps(code), get_source(code), code.co_name, code.co_freevars)


def _remove_class_tracking_id(constructor: Any, arguments: tuple[Any, ...], *state: Any) -> tuple[Any, ...]:
    """Make a pickled class load as a new class. With cloudpickle's tracking id, it would overwrite the live one."""
    if state:  # only a class that is pickled by value has a state
        arguments = (*arguments[:-2], None, arguments[-1])
    return constructor, arguments, *state


def _is_definition_of(node: ast.AST, code: CodeType) -> bool:
    if isinstance(node, ast.Lambda):
        return code.co_name == "<lambda>" and node.lineno == code.co_firstlineno
    if isinstance(node, ast.FunctionDef):
        first_line = (node.decorator_list[0] if node.decorator_list else node).lineno
        return node.name == code.co_name and first_line == code.co_firstlineno
    return False


def _list_nested_code(code: CodeType) -> list[CodeType]:
    return [constant for constant in code.co_consts if isinstance(constant, CodeType)]


def _iterate_imports(code: CodeType) -> Iterator[str]:
    for instruction in dis.get_instructions(code):
        if instruction.opname == "IMPORT_NAME":
            yield instruction.argval
    for nested_code in _list_nested_code(code):
        yield from _iterate_imports(nested_code)
