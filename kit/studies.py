"""Loading and running a params file of either study: volatility or dividends."""

from pathlib import Path

from kit.dividends.config import DividendParams as DividendParams
from kit.errors import InputError, suggest_choice
from kit.runs.params import Changes, apply_changes
from kit.runs.schema import DEFAULT_STUDY, RunParams, VolatilityParams
from kit.runs.workspace import Workspace

SCHEMAS: dict[str, type[RunParams]] = {"volatility": VolatilityParams, "dividends": DividendParams}
# Import paths instead of classes, since importing either class takes seconds.
RUN_CLASS_PATHS = {"volatility": "kit.runs.volatility.VolatilityRun", "dividends": "kit.dividends.run.DividendRun"}


def load_params(
    path: str | Path | None = None, data: str | Path | None = None, out: str | Path | None = None, changes: Changes = ()
) -> RunParams:
    """Read a params file, apply overrides, and validate the result.

    Parameters
    ----------
    path : str or Path, optional
        The params file's path, or its name in the workspace's ``params/``. By default, ``demo.yml``.
    data : str or Path, optional
        The data directory, relative to the working directory. It overrides ``data_dir``.
    out : str or Path, optional
        The run directory, relative to the working directory. It overrides ``out_dir``.
    changes : sequence of str or mapping, optional
        Overrides, as ``["folds.count=3"]`` or ``{"folds.count": 3}``.

    Returns
    -------
    RunParams
        Immutable settings with absolute paths, and one attribute for each key.

    Raises
    ------
    InputError
        If the file is missing or malformed, or has an unknown key or an invalid value.
    """
    workspace = Workspace.find(path)
    values = apply_changes(workspace.read_params(path), changes)
    study = str(values.get("study", DEFAULT_STUDY))
    if study not in SCHEMAS:
        hint = suggest_choice(study, SCHEMAS)
        raise InputError(f"{workspace.find_params_file(path)}: there is no study '{study}'. {hint}")
    return workspace.load(SCHEMAS[study], path, data, out, changes)


def run(
    params_file: str | Path | None = None,
    data: str | Path | None = None,
    out: str | Path | None = None,
    changes: Changes = (),
    overwrite: bool = False,
) -> Path:
    """Execute the notebooks of a params file, publish their results, and print the scores.

    Parameters
    ----------
    params_file : str or Path, optional
        The params file's path, or its name in the workspace's ``params/``. By default, ``demo.yml``.
    data : str or Path, optional
        The data directory. By default the file's ``data_dir`` or, without one, simulated data.
    out : str or Path, optional
        The run directory. By default the file's ``out_dir`` or, without one, ``runs/NAME`` in the workspace.
    changes : sequence of str or mapping, optional
        Overrides, as ``["folds.count=3"]`` or ``{"folds.count": 3}``.
    overwrite : bool, default False
        Whether to replace a finished run that has different params or user-defined components.

    Returns
    -------
    Path
        The run directory.

    Raises
    ------
    InputError
        If the params or the data are invalid, or a notebook uses a name that the kit lacks.
    NotebookError
        If a notebook fails for another reason. In both cases, earlier results are intact.
    """
    params = load_params(params_file, data, out, changes)
    params = params.model_copy(update={"overwrite": overwrite or params.overwrite})

    # Imported after validation, so that invalid params are reported without waiting for Jupyter to load.
    from kit.runs.runner import run_notebooks

    workspace = Workspace.find(params_file)
    return run_notebooks(RUN_CLASS_PATHS[params.study], params, workspace, workspace.find_params_file(params_file))
