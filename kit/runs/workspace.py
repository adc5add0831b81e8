"""Workspaces: where notebooks, params files and the user's modules are found."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from kit._runtime.filesystem import create_directory_atomically
from kit.errors import InputError, suggest_choice
from kit.runs.params import Changes, apply_changes, find_params_file, merge_params, read_params_file, validate_params
from kit.runs.schema import DEFAULT_STUDY, RunParams

PACKAGE_DIRECTORY = Path(__file__).resolve().parents[1]
# The shipped notebooks and params are inside an installed package, and next to the package in a source checkout.
DEFAULT_WORKSPACE = (
    PACKAGE_DIRECTORY / "workspace" if (PACKAGE_DIRECTORY / "workspace").is_dir() else PACKAGE_DIRECTORY.parent
)
DEMO_PARAMS_FILE = "demo.yml"


@dataclass(frozen=True)
class Workspace:
    """A directory with ``notebooks/`` and ``params/``. A file that it lacks is taken from the shipped ones."""

    root: Path

    @classmethod
    def find(cls, params_file: str | Path | None = None) -> Self:
        """Find the nearest workspace above `params_file`, and then above the working directory.

        If there is none, the working directory is used as the workspace.
        """
        candidates = [Path.cwd(), *Path.cwd().parents]
        if params_file and Path(params_file).is_file():
            candidates[:0] = Path(params_file).resolve().parents
        for directory in candidates:
            if (directory / "params").is_dir() and (directory / "notebooks").is_dir():
                return cls(directory)
        return cls(Path.cwd())

    @property
    def params_directories(self) -> list[Path]:
        """The directories of params files, in order of precedence."""
        return [self.root / "params", DEFAULT_WORKSPACE / "params"]

    @property
    def module_directories(self) -> list[Path]:
        """The directories of the user's modules, in order of precedence."""
        return [self.root, self.root / "notebooks"]

    def find_params_file(self, name: str | Path | None = None) -> Path:
        """Find a params file by its path or name. The default is the demo's."""
        # DEFAULT_WORKSPACE lets `params/NAME.yml` name a shipped file when there is no workspace.
        return find_params_file(name or DEMO_PARAMS_FILE, [Path.cwd(), *self.params_directories, DEFAULT_WORKSPACE])

    def find_notebook(self, name: str) -> Path:
        """Find a notebook by its path relative to ``notebooks/``, with or without ``.ipynb``."""
        directories = [self.root / "notebooks", DEFAULT_WORKSPACE / "notebooks"]
        for directory in directories:
            path = directory / f"{name.removesuffix('.ipynb')}.ipynb"
            if path.is_file():
                return path
        known_names = {path.stem for directory in directories for path in directory.glob("*.ipynb")}
        hint = suggest_choice(name, known_names)
        raise InputError(f"notebooks: there is no {name}.ipynb in {directories[0]}. {hint}")

    def read_params(self, name: str | Path | None = None) -> dict[str, Any]:
        """Read a params file without validating it. One that sets no study, features or steps extends the demo's."""
        values = read_params_file(self.find_params_file(name), self.params_directories)
        if values.keys() & {"study", "features", "steps"}:
            return values
        demo_values = read_params_file(self.find_params_file(DEMO_PARAMS_FILE), self.params_directories)
        return merge_params(demo_values, values)

    def resolve_params[AnyParams: RunParams](
        self, schema: type[AnyParams], values: Mapping[str, Any], origin: str | Path
    ) -> AnyParams:
        """Validate `values` against `schema`, and resolve their paths from the workspace. Errors name `origin`."""
        study = values.get("study", DEFAULT_STUDY)
        expected_study = schema.model_fields["study"].default
        if study != expected_study:
            raise InputError(
                f"{origin} belongs to the {study} study, but params of the {expected_study} study are required."
            )
        params = validate_params(schema, values, origin)
        paths = {"data_dir": params.data_dir, "out_dir": params.out_dir or Path("runs") / params.name}
        absolute_paths = {key: (self.root / path.expanduser()).resolve() for key, path in paths.items() if path}
        return params.model_copy(update=absolute_paths)

    def load[AnyParams: RunParams](
        self,
        schema: type[AnyParams],
        name: str | Path | None = None,
        data: str | Path | None = None,
        out: str | Path | None = None,
        changes: Changes = (),
    ) -> AnyParams:
        """Read and validate a params file with a command's options.

        Parameters
        ----------
        schema : subclass of RunParams
            The schema of the study that the file must belong to.
        name : str or Path, optional
            The file's path or name. The default is the demo's.
        data, out : str or Path, optional
            Overrides of ``data_dir`` and ``out_dir``, relative to the working directory.
        changes : sequence of str or mapping, optional
            Overrides of other keys.
        """
        values = apply_changes(self.read_params(name), changes)
        for key, path in {"data_dir": data, "out_dir": out}.items():
            if path:
                values[key] = Path(path).expanduser().resolve()
        return self.resolve_params(schema, values, self.find_params_file(name))


def init(folder: str | Path) -> Path:
    """Create a workspace with copies of the shipped notebooks and params files.

    Parameters
    ----------
    folder : str or Path
        The workspace's directory, which must be new or empty.

    Returns
    -------
    Path
        That directory.
    """
    ignore = shutil.ignore_patterns(".*", "__pycache__")
    with create_directory_atomically(Path(folder)) as staging_directory:
        for name in ("notebooks", "params"):
            # copyfile leaves out the permissions, which may be read-only in an installed package.
            shutil.copytree(
                DEFAULT_WORKSPACE / name, staging_directory / name, ignore=ignore, copy_function=shutil.copyfile
            )
    return Path(folder)
