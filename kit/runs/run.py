"""The base class of the ``run`` object, through which a notebook gets its params and saves its results."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, Self

from kit._runtime.filesystem import write_atomically, write_json, write_text
from kit._runtime.hashing import hash_source, hash_values
from kit.reporting.html import ReportSection, write_report
from kit.runs.notebooks.injected_params import read_injected_params
from kit.runs.params import Changes, apply_changes, to_yaml
from kit.runs.provenance import build_provenance
from kit.runs.run_directory import (
    PROVENANCE_FILE,
    WORK_DIRECTORY,
    lock_run_directory,
    publish_results,
    validate_overwrite,
)
from kit.runs.schema import RunParams
from kit.runs.workspace import Workspace

# Environment variables that `kit run` sets in its kernel.
RUN_DIRECTORY_VARIABLE = "KIT_RUN_DIRECTORY"
WORKSPACE_VARIABLE = "KIT_WORKSPACE"


class Run[AnyParams: RunParams]:
    """One run of a study. It behaves the same in JupyterLab, under papermill and under ``kit run``.

    A study's subclass sets `schema` and `flag_texts`, and implements `flags`, `list_data_files` and `check`.

    Parameters
    ----------
    params : RunParams
        The validated settings.
    workspace : Workspace
        Where the run's notebooks and the user's modules are.
    origin : str or Path, optional
        The source of the params, for error messages.

    Attributes
    ----------
    params : RunParams
        The settings, with one attribute for each key of a params file.
    directory : Path
        The run directory.
    work_directory : Path
        Its subdirectory for caches and unpublished results.
    """

    schema: ClassVar[Any]  # the study's subclass of RunParams
    flag_texts: ClassVar[Mapping[str, tuple[str, str]]]  # (plot label, notice sentence), by caveat name

    def __init__(self, params: AnyParams, workspace: Workspace, origin: str | Path = "The params") -> None:
        self.params = params
        self.workspace = workspace
        self.origin = origin
        self.directory = Path(params.out_dir or workspace.root)
        self.work_directory = self.directory / WORK_DIRECTORY

    def __repr__(self) -> str:
        return f"<Run {self.params.name} in {self.directory}>"

    @classmethod
    def open(
        cls,
        params: str | Path | Mapping[str, Any],
        data_dir: str | Path | None = None,
        out_dir: str | Path | None = None,
        changes: Changes = (),
    ) -> Self:
        """Open the run of a params file in a notebook, and validate its params and data.

        Settings that papermill passed with ``-f`` or ``-p`` are applied too.

        Parameters
        ----------
        params : str, Path or mapping
            A params file's path or name, or its values.
        data_dir : str or Path, optional
            The data directory, relative to the workspace. By default the file's or, without one, simulated data.
        out_dir : str or Path, optional
            The run directory, relative to the workspace. By default the file's or, without one, ``runs/NAME``.
        changes : sequence of str or mapping, optional
            Overrides, as ``["folds.count=3"]`` or ``{"folds.count": 3}``. They take precedence over all else.

        Returns
        -------
        Run
            From `kit.open_run`, a `VolatilityRun`.
        """
        if os.environ.get(RUN_DIRECTORY_VARIABLE):
            workspace = Workspace(Path(os.environ[WORKSPACE_VARIABLE]))
            injected = {}  # `kit run` passes all settings in `params`
        else:
            workspace = Workspace.find()
            injected = read_injected_params(["extends", *cls.schema.model_fields])

        parent_name = injected.pop("extends", None)
        if parent_name:
            values = workspace.read_params(parent_name)
        elif _is_complete_params_file(injected):
            values = {}
        else:
            values = dict(params) if isinstance(params, Mapping) else workspace.read_params(params)
        paths = {key: path for key, path in {"data_dir": data_dir, "out_dir": out_dir}.items() if path}
        values = apply_changes(values, injected | paths)
        values = apply_changes(values, changes)

        origin = "The notebook's parameters"
        run = cls(workspace.resolve_params(cls.schema, values, origin), workspace, origin)
        if not run.is_managed:
            with lock_run_directory(run.directory):
                run.check()
        return run

    @property
    def is_managed(self) -> bool:
        """Whether ``kit run`` is executing this run. It then holds the lock, and publishes after the last notebook."""
        return os.environ.get(RUN_DIRECTORY_VARIABLE) == str(self.directory)

    @property
    def staging_directory(self) -> Path:
        """The directory in which results wait for ``kit run`` to publish them."""
        return self.work_directory / "results"

    @property
    def flags(self) -> dict[str, bool]:
        """Whether each caveat in `flag_texts`, such as ``simulated``, applies to this run."""
        raise NotImplementedError

    @property
    def notices(self) -> list[str]:
        """One sentence for each caveat that applies, such as that the data is simulated."""
        return [self.flag_texts[name][1] for name, is_set in self.flags.items() if is_set]

    @property
    def label(self) -> str:
        """The caveats in a few words, for the corner of a plot. It is empty if there are none."""
        return ", ".join(self.flag_texts[name][0] for name, is_set in self.flags.items() if is_set)

    def list_data_files(self) -> list[Path]:
        """List the input files, whose contents make up the data fingerprint."""
        raise NotImplementedError

    def check(self) -> None:
        """Raise an `InputError` if the params or the data are invalid, without doing any slow work."""
        raise NotImplementedError

    def fingerprint_components(self) -> dict[str, str]:
        """Compute a fingerprint of each user-defined component, since the params do not determine its code."""
        return {}

    def check_overwrite(self) -> None:
        """Raise an `InputError` if saving would replace a finished run with other params or components.

        Saving makes the same check. Call this before training to fail early. It passes if ``overwrite`` is set.
        """
        validate_overwrite(self.params, self.fingerprint_components(), self.directory)

    def get_simulated_directory(self, simulate: Callable[..., Any], settings: Mapping[str, Any]) -> Path:
        """Return the directory that ``simulate(directory, **settings)`` writes, calling it unless it is cached."""
        simulator_package = simulate.__module__.rpartition(".")[0]
        cache_key = hash_values(settings, hash_source("kit.data", simulator_package))
        directory = self.work_directory / f"simulated-{cache_key}"
        if not directory.exists():
            for outdated_directory in self.work_directory.glob("simulated-*"):
                shutil.rmtree(outdated_directory)
            simulate(directory, **settings)
        return directory

    @contextmanager
    def write_results(
        self,
        title: str,
        headline: Mapping[str, str],
        metrics: Mapping[str, Any],
        sections: Sequence[ReportSection],
        fingerprints: Mapping[str, str] | None = None,
        opening: Sequence[str] = (),
    ) -> Iterator[Path]:
        """Write the run's results atomically: the study's files, then the metrics, report, params and provenance.

        Parameters
        ----------
        title : str
            The report's title.
        headline : mapping of str to str
            The report's key figures, by caption.
        metrics : mapping
            The contents of metrics.json. ``summary`` and ``notices`` are required, as lists of sentences.
        sections : sequence of ReportSection
            The report's body.
        fingerprints : mapping of str to str, optional
            As from `fingerprint_components`.
        opening : sequence of str, optional
            The report's first paragraphs. By default, ``metrics["summary"]``.

        Yields
        ------
        Path
            An empty directory, in which the block writes the study's files.
        """
        fingerprints = fingerprints or {}
        staging = write_atomically(self.staging_directory) if self.is_managed else self._stage_and_publish(fingerprints)
        with staging as directory:
            directory.mkdir(exist_ok=True)
            yield directory

            notices = metrics["notices"]
            provenance = build_provenance(self.params.seed, self.list_data_files(), notices)
            settings = self.params.model_dump(mode="json", exclude={"overwrite", "out_dir"})
            reported_settings = _drop_simulation_settings(settings) if self.params.data_dir else settings
            write_json(directory / "metrics.json", metrics)
            write_report(
                directory / "report.html",
                title,
                notices,
                headline,
                opening or metrics["summary"],
                sections,
                to_yaml(reported_settings),
                provenance,
            )
            write_text(directory / "params.yml", to_yaml(settings))
            write_json(directory / PROVENANCE_FILE, provenance | {"own_parts": fingerprints})

    @contextmanager
    def _stage_and_publish(self, fingerprints: Mapping[str, str]) -> Iterator[Path]:
        with (
            lock_run_directory(self.directory),
            tempfile.TemporaryDirectory(dir=self.work_directory, prefix=".partial-") as staging_directory,
        ):
            validate_overwrite(self.params, fingerprints, self.directory)
            yield Path(staging_directory)
            publish_results(Path(staging_directory), self.directory)


def _drop_simulation_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: _drop_simulation_settings(value) if isinstance(value, dict) else value
        for key, value in settings.items()
        if key != "simulate"
    }


def _is_complete_params_file(injected: Mapping[str, Any]) -> bool:
    """Return whether `injected` is a file's contents, as from ``papermill -f``, and not a few overrides."""
    defining_keys = injected.keys() & {"name", "features", "steps"}  # one of them alone may be an override
    return "study" in injected or len(defining_keys) > 1
