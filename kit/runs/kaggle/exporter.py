"""Converts a params file or a finished run to a directory that is ready for ``kaggle kernels push``."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nbformat import NotebookNode

from kit._runtime.filesystem import read_json
from kit.errors import InputError, format_shell_command
from kit.forecasting.notices import select_notices
from kit.runs.kaggle import compose, prose
from kit.runs.kaggle.destination import write_export
from kit.runs.kaggle.dry_run import DryRun, execute_dry_run
from kit.runs.kaggle.library import collect_library
from kit.runs.kaggle.listing import NOTEBOOK_FILE, PLACEHOLDER_OWNER, Listing, make_listing
from kit.runs.kaggle.mounts import DATASET_DIRECTORY
from kit.runs.kaggle.notebook_cells import read_sections
from kit.runs.notebooks.replay import list_component_notebooks
from kit.runs.params import Changes, validate_params
from kit.runs.recipe_builder import build_folds, build_recipe, list_import_paths
from kit.runs.run_directory import read_run
from kit.runs.schema import VolatilityParams
from kit.runs.workspace import Workspace
from kit.storage.serialization import TREE_FILE, read_verified_manifest

COMPETITION_WINDOW_SECONDS = 600  # the duration of both the competition's input and its forecast horizon
# A pickle's imports are unknown until it is loaded. These names import every module that a component can use.
PICKLE_IMPORT_PATHS = ("kit.open_run", "kit.quick_compare", "kit.plots", "kit.features.survey")


@dataclass(frozen=True)
class Export:
    """A written export. Printing it gives its warnings and the commands that upload it.

    Attributes
    ----------
    directory : Path
        The output directory.
    listing : Listing
        The notebook's owner, slug and title on Kaggle.
    size_bytes : int
        The size of the notebook's file.
    has_dataset : bool
        Whether the export includes a dataset of fitted models.
    warnings : list of str
        Caveats about the scores, and reasons why the notebook may fail on Kaggle.
    dry_run : DryRun or None
        The result of ``check=True``.
    """

    directory: Path
    listing: Listing
    size_bytes: int
    has_dataset: bool
    warnings: list[str]
    dry_run: DryRun | None

    def __str__(self) -> str:
        lines = [f"Wrote {self.directory / NOTEBOOK_FILE} ({self.size_bytes // 1000} KB) as {self.listing.kernel_id}."]
        lines += self.warnings
        lines.append(str(self.dry_run or "It has not been run: --check executes it locally."))
        if self.listing.owner == PLACEHOLDER_OWNER:
            lines.append(
                f"Its owner is a placeholder. Set KAGGLE_USERNAME or add --id YOU/{self.listing.slug}, and repeat."
            )
        lines.append("To upload it:")
        if self.has_dataset:
            dataset_directory = self.directory / DATASET_DIRECTORY
            lines.append("  " + format_shell_command("kaggle", "datasets", "create", "-p", dataset_directory))
        lines.append("  " + format_shell_command("kaggle", "kernels", "push", "-p", self.directory))
        return "\n".join(lines)


@dataclass(frozen=True)
class _ExportContent:
    """An export in memory. `models_directory` is None for a notebook that trains."""

    params: VolatilityParams
    listing: Listing
    notebook: NotebookNode
    warnings: list[str]
    models_directory: Path | None = None


def export(
    params_file: str | Path | None,
    out: str | Path,
    *,
    changes: Changes = (),
    from_run: str | Path | None = None,
    id: str | None = None,
    title: str | None = None,
    check: bool = False,
    data: str | Path | None = None,
) -> Export:
    """Write a self-contained Kaggle notebook that trains a recipe, or that forecasts with a finished run's models.

    The notebook embeds the modules that it imports, needs no network, and writes ``submission.csv``.

    Parameters
    ----------
    params_file : str, Path or None
        The path or name of a params file. None selects the demo, and is required with `from_run`.
    out : str or Path
        The output directory. An unedited export in it is replaced.
    changes : mapping or sequence of str, optional
        Overrides of the params, as ``{"model.rounds": 300}`` or ``["model.rounds=300"]``. Not allowed with `from_run`.
    from_run : str or Path, optional
        A finished run directory. Its models are copied to ``out/dataset``, and the notebook trains nothing. Any
        user-defined code in the run may be executed, so export only runs that you trust.
    id : str, optional
        The notebook's ``OWNER/SLUG`` on Kaggle. By default the owner is the environment variable ``KAGGLE_USERNAME``,
        or else a placeholder, and the slug is derived from the title.
    title : str, optional
        The notebook's title, of 5 to 50 characters. By default it is derived from the slug, or from the params' name.
    check : bool, default False
        Whether to execute the notebook locally and validate its submission.
    data : str or Path, optional
        The data directory for `check`. By default it is the params' ``data_dir``, or else their simulated market.

    Returns
    -------
    Export

    Raises
    ------
    InputError
        If an argument is invalid, the notebook could not run on Kaggle, or `out` holds a file that must be kept.
    NotebookError
        If the dry run of `check` fails.
    """
    if from_run is None:
        content = _prepare_training_export(params_file, changes, id, title)
    elif params_file or changes:
        raise InputError("--from-run exports a run as it was trained. Omit the params file and --set.")
    else:
        content = _prepare_inference_export(Path(from_run).expanduser(), id, title)

    output_directory = Path(out).expanduser()
    notebook_text = compose.serialize_notebook(content.notebook)
    write_export(output_directory, notebook_text, content.listing, content.models_directory)

    has_dataset = content.models_directory is not None
    dry_run = None
    if check:
        data_directory = Path(data) if data else content.params.data_dir
        dry_run = execute_dry_run(output_directory, content.params, data_directory, has_dataset)
    size_bytes = len(notebook_text.encode())
    return Export(output_directory, content.listing, size_bytes, has_dataset, content.warnings, dry_run)


def _prepare_training_export(
    params_file: str | Path | None, changes: Changes, kernel_id: str | None, title: str | None
) -> _ExportContent:
    workspace = Workspace.find(params_file)
    params = workspace.load(VolatilityParams, params_file, changes=changes)
    params_path = workspace.find_params_file(params_file)
    listing = make_listing(kernel_id, title, params.name)
    build_folds(params.folds, workspace.module_directories, params_path)  # raises if folds.kind is unknown
    recipe = build_recipe(params, workspace.module_directories, params_path)

    notebook_paths = list_component_notebooks(workspace, params.notebooks)
    sections = read_sections(notebook_paths)
    cell_sources = [cell.python for section in sections for cell in section.code_cells]
    notebook_directories = list(dict.fromkeys(path.parent for path in notebook_paths))
    library = collect_library(
        code="\n".join([compose.OPEN_RUN_CODE, *cell_sources]),
        import_paths=list_import_paths(params),
        module_directories=[*notebook_directories, *workspace.module_directories],
    )

    notices = select_notices(looks_ahead=recipe.looks_ahead, optimistic=params.folds.kind == "rows")
    warnings = notices + _list_data_warnings(params, saved_header=None)
    for name in library.unknown_imports:
        warnings.append(f"Warning: it imports {name}, which Kaggle's image is not known to have.")
    introduction = prose.format_introduction(listing.title, prose.describe_training(params, recipe), notices)
    notebook = compose.build_training_notebook(introduction, params, library.files, sections)
    return _ExportContent(params, listing, notebook, warnings)


def _prepare_inference_export(run_directory: Path, kernel_id: str | None, title: str | None) -> _ExportContent:
    _, params_values = read_run(run_directory, study="volatility")
    params = validate_params(VolatilityParams, params_values, run_directory / "params.yml")
    models_directory = run_directory / "models"
    read_verified_manifest(models_directory)  # raises if a model file is missing or corrupted
    saved_header = read_json(models_directory / TREE_FILE)
    listing = make_listing(kernel_id, title, f"inference {params.name}")

    # Format 1 has no key "pickles", although its user-defined components become pickles when it is converted.
    may_have_pickles = saved_header.get("pickles", True)
    library = collect_library(compose.LOAD_FORECASTER_CODE, PICKLE_IMPORT_PATHS if may_have_pickles else ())

    notices = saved_header["notices"]
    warnings = notices + _list_data_warnings(params, saved_header)
    if saved_header.get("pickles"):
        warnings.append(
            "User-defined components are pickled. Kaggle needs the libraries that they use, in compatible versions."
        )
    method = prose.describe_inference(params, listing.dataset_slug, read_json(run_directory / "metrics.json"))
    introduction = prose.format_introduction(listing.title, method, notices)
    notebook = compose.build_inference_notebook(introduction, params, library.files, listing.dataset_slug)
    return _ExportContent(params, listing, notebook, warnings, models_directory)


def _list_data_warnings(params: VolatilityParams, saved_header: Mapping[str, Any] | None) -> list[str]:
    """List what the export needs and the competition's data lacks. These are not errors: other data can be attached.

    `saved_header` is the saved forecaster's JSON, or None for a notebook that trains.
    """
    problems = []
    if "extra" in params.data.sources:
        problems.append("has no `extra` source")
    if saved_header is None:
        if params.folds.kind == "walk_forward":
            problems.append("has no times.csv for folds.kind walk_forward")
    elif any(saved_header[key] != COMPETITION_WINDOW_SECONDS for key in ("window", "horizon")):
        problems.append(f"has a window and a horizon of {COMPETITION_WINDOW_SECONDS} s, unlike the run")
    return [
        f"Warning: this will fail on the competition's data, which {problem}. Attach your own and set `data_dir`."
        for problem in problems
    ]
