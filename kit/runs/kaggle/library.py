"""Collects the source files that an export embeds, by following imports from its cells."""

import ast
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from kit import _MODULE_OF_NAME
from kit.runs.modules import collect_user_modules
from kit.runs.workspace import PACKAGE_DIRECTORY

# The kit imports these inside functions that an export never reaches: a live forecast, and the replay of a notebook.
UNREACHED_MODULES = ["kit.forecasting.live", "kit.runs.notebooks.replay", "kit.runs.notebooks.replay_cache"]
PACKAGE_DATA_SUFFIXES = (".html", ".json", ".toml")
# The kit's dependencies, and the common data libraries of Kaggle's image (github.com/Kaggle/docker-python).
KAGGLE_LIBRARIES = {
    *("IPython", "PIL", "catboost", "category_encoders", "cloudpickle", "cycler", "dateutil", "duckdb", "filelock"),
    *("ipywidgets", "jinja2", "joblib", "keras", "lightgbm", "matplotlib", "mpl_toolkits", "networkx", "numba"),
    *("numpy", "optuna", "packaging", "pandas", "plotly", "polars", "psutil", "pyarrow", "pydantic", "pytz"),
    *("requests", "scipy", "seaborn", "shap", "sklearn", "statsmodels", "tensorflow", "threadpoolctl", "torch"),
    *("tqdm", "xgboost", "yaml"),
}


@dataclass(frozen=True)
class Library:
    """The code that an exported notebook needs.

    Attributes
    ----------
    files : dict of str to str
        The text of each embedded file, by its POSIX path relative to the import root.
    unknown_imports : list of str
        The third-party libraries that user code imports and that Kaggle's image is not known to have.
    """

    files: dict[str, str]
    unknown_imports: list[str]


def collect_library(code: str, import_paths: Iterable[str] = (), module_directories: Sequence[Path] = ()) -> Library:
    """Collect the built-in and user-defined modules that `code` imports, directly or indirectly.

    Built-in modules are shortened with `minify_source`. User-defined modules are unchanged.

    Parameters
    ----------
    code : str
        The Python source of the notebook's cells.
    import_paths : iterable of str
        Dotted names that are imported dynamically, such as ``mine.spread`` in the params.
    module_directories : sequence of Path
        The directories of user-defined modules, in import order.
    """
    names = [*import_paths, *_list_dependencies(code)]
    user_files, third_party_libraries = collect_user_modules(names, module_directories)
    for source in user_files.values():
        names += _list_dependencies(source)

    module_paths = _find_kit_modules(names)
    kit_files = {}
    for path in sorted(module_paths | _find_package_data(module_paths)):
        text = path.read_text(encoding="utf-8")
        relative_path = path.relative_to(PACKAGE_DIRECTORY.parent).as_posix()
        kit_files[relative_path] = minify_source(text) if path.suffix == ".py" else text
    unknown_imports = third_party_libraries - KAGGLE_LIBRARIES - sys.stdlib_module_names - {"kit"}
    return Library(kit_files | user_files, sorted(unknown_imports))


@cache
def minify_source(source: str) -> str:
    """Shorten a module's source to fit Kaggle's size limit, without changing its names or its behavior.

    Comments, the type annotations of functions, and the docstrings of methods and private functions are removed. Other
    docstrings are cut to their first line, which feature catalogs and reports display. The annotations of class
    attributes stay, since they declare dataclass fields. The indentation is two spaces.
    """
    tree = ast.parse(source)
    _shorten_docstring(tree, keep_summary=True)
    for parent in ast.walk(tree):
        for node in ast.iter_child_nodes(parent):
            if isinstance(node, ast.arg):
                node.annotation = None
            elif isinstance(node, ast.ClassDef):
                _shorten_docstring(node, keep_summary=True)
            elif isinstance(node, ast.FunctionDef):
                node.returns = None
                is_method = isinstance(parent, ast.ClassDef)
                _shorten_docstring(node, keep_summary=not is_method and not node.name.startswith("_"))
    # `unparse` escapes the newlines in string literals, so leading spaces are always indentation.
    return re.sub(r"(?m)^ +", lambda match: " " * (len(match[0]) // 2), ast.unparse(tree)) + "\n"


def _shorten_docstring(node: ast.Module | ast.ClassDef | ast.FunctionDef, keep_summary: bool) -> None:
    docstring = ast.get_docstring(node)
    if not docstring:
        return
    if keep_summary or len(node.body) == 1:  # a body cannot be empty
        node.body[0] = ast.Expr(ast.Constant(docstring.partition("\n")[0]))
    else:
        del node.body[0]


def _find_kit_modules(names: Iterable[str]) -> set[Path]:
    """Find the files of all built-in modules that importing the dotted `names` can execute."""
    unvisited_modules = _index_kit_modules()
    module_paths = set()
    pending_names = set(names)
    while pending_names:
        for module_name in _list_module_candidates(pending_names.pop()):
            path = unvisited_modules.pop(module_name, None)
            if path:
                module_paths.add(path)
                dependencies = _list_dependencies(path.read_text(encoding="utf-8"))
                pending_names.update(name for name in dependencies if not _is_unreached(name))
    return module_paths


def _is_unreached(name: str) -> bool:
    return not set(UNREACHED_MODULES).isdisjoint(_list_module_candidates(name))


def _index_kit_modules() -> dict[str, Path]:
    """Return the file of every built-in module and package, by its dotted name."""
    index = {}
    for path in PACKAGE_DIRECTORY.rglob("*.py"):
        components = path.relative_to(PACKAGE_DIRECTORY.parent).with_suffix("").parts
        index[".".join(components).removesuffix(".__init__")] = path
    return index


def _list_module_candidates(name: str) -> list[str]:
    """List the modules that importing a dotted name may execute: "a.b.c" gives "a", "a.b" and "a.b.c"."""
    components = name.split(".")
    if len(components) > 1 and components[0] == "kit" and components[1] in _MODULE_OF_NAME:
        components = _MODULE_OF_NAME[components[1]].split(".")  # `kit.__getattr__` imports it on first use
    return [".".join(components[:depth]) for depth in range(1, len(components) + 1)]


@cache
def _list_dependencies(source: str) -> tuple[str, ...]:
    """List the dotted names that `source` imports in any scope, and the attributes of ``kit`` that it reads.

    Relative imports are ignored: the kit has none, and `collect_user_modules` follows those of user-defined modules.
    """
    names = []
    kit_aliases = {"kit"}
    attributes = []  # (variable, attribute), such as ("kit", "load")
    for node in _walk_runtime_nodes(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
            kit_aliases.update(alias.asname for alias in node.names if alias.name == "kit" and alias.asname)
        elif isinstance(node, ast.ImportFrom) and node.level == 0:
            names += [f"{node.module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            attributes.append((node.value.id, node.attr))
    names += [f"kit.{attribute}" for variable, attribute in attributes if variable in kit_aliases]
    return tuple(names)


def _walk_runtime_nodes(tree: ast.AST) -> Iterator[ast.AST]:
    """Yield every node, apart from the bodies of ``if TYPE_CHECKING:``."""
    pending_nodes = [tree]
    while pending_nodes:
        node = pending_nodes.pop()
        yield node
        if isinstance(node, ast.If) and isinstance(node.test, ast.Name) and node.test.id == "TYPE_CHECKING":
            pending_nodes += node.orelse
        else:
            pending_nodes += ast.iter_child_nodes(node)


def _find_package_data(module_paths: set[Path]) -> set[Path]:
    """Find the data files whose innermost package is among `module_paths`."""
    data_paths = set()
    for path in PACKAGE_DIRECTORY.rglob("*"):
        if path.suffix in PACKAGE_DATA_SUFFIXES:
            package_files = (directory / "__init__.py" for directory in path.parents)
            if next(filter(Path.is_file, package_files)) in module_paths:
                data_paths.add(path)
    return data_paths
