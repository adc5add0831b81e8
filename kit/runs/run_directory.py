"""Locking, reading and updating a run directory. Results are staged under ``work/``, and published when complete."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from kit._runtime.filesystem import list_directory, read_json, write_json
from kit._runtime.hashing import hash_values
from kit.errors import InputError
from kit.runs.params import flatten_params, parse_yaml
from kit.runs.schema import EXECUTION_KEYS, RunParams
from kit.storage.serialization import MANIFEST_FILE, TREE_FILE

RUN_FORMAT_VERSION = 2
PROVENANCE_FILE = "provenance.json"  # published last, so it marks a run as finished
WORK_DIRECTORY = "work"
STATE_DIRECTORY = ".kit"  # in WORK_DIRECTORY; it contains the lock, and marks the directory as the kit's
RESULT_NAMES = [
    "params.yml",
    "notebooks",
    "models",
    "metrics.json",
    "oof.parquet",
    "importance.parquet",
    "report.html",
    "submission.csv",
    "predictions.csv",
]
MAX_REPORTED_DIFFERENCE_COUNT = 4


@contextmanager
def lock_run_directory(directory: Path) -> Iterator[None]:
    """Create a run directory if necessary, and hold its lock within the block.

    Raises
    ------
    InputError
        If another process holds the lock, or a run would replace files that the kit did not write.
    """
    if directory.is_file():
        raise InputError(f"{directory} is a file. Choose a directory for the run.")
    state_directory = directory / WORK_DIRECTORY / STATE_DIRECTORY
    if not state_directory.exists() and not (directory / PROVENANCE_FILE).exists():
        for name in (*RESULT_NAMES, WORK_DIRECTORY):
            if (directory / name).is_file() or list_directory(directory / name):
                raise InputError(
                    f"{directory} is not a run directory, and a run would replace its {name}. Choose another."
                )
    state_directory.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(state_directory / "lock").acquire(timeout=0)
    except Timeout as error:
        raise InputError(f"Another run is writing to {directory}. Wait for it, or choose another directory.") from error
    with lock:
        yield


def read_run(directory: Path, study: str | None = None) -> tuple[dict[str, Any], dict[str, Any]]:
    """Read a finished run's provenance and params, without executing any code that was saved in it.

    Parameters
    ----------
    directory : Path
        The run directory.
    study : str, optional
        The study that the run must belong to.

    Returns
    -------
    provenance, params : dict
        The contents of provenance.json and params.yml.
    """
    if not (directory / PROVENANCE_FILE).is_file():
        raise InputError(f"{directory} is not a finished run. Check the path, or repeat its `kit run` to finish it.")
    provenance = read_json(directory / PROVENANCE_FILE)
    if provenance["format"] > RUN_FORMAT_VERSION:
        raise InputError(f"{directory} was written by a newer kit, in format {provenance['format']}. Upgrade the kit.")
    params_path = directory / "params.yml"
    params = parse_yaml(params_path.read_bytes(), params_path)
    if study and params["study"] != study:
        raise InputError(f"{directory} is a run of the {params['study']} study, but a {study} run is required.")
    return provenance, params


def read_component_fingerprints(directory: Path, provenance: Mapping[str, Any]) -> dict[str, str]:
    """Return the fingerprint of each user-defined feature, step and model of a finished run."""
    tree_path = directory / "models" / TREE_FILE
    if provenance["format"] > 1 or not tree_path.exists():
        return provenance.get("own_parts", {})
    # Format 1 recorded no fingerprints, but its forecaster describes each user-defined feature.
    return {f"feature {entry['feature'][1]}": hash_values(entry) for entry in read_json(tree_path)["features"]}


def validate_overwrite(params: RunParams, fingerprints: Mapping[str, str], directory: Path) -> None:
    """Raise if `directory` has a finished run with other params or component `fingerprints`, unless overwriting."""
    if params.overwrite or not (directory / PROVENANCE_FILE).exists():
        return
    provenance, saved_params = read_run(directory)
    differences = _list_changed_keys(flatten_params(saved_params), flatten_params(params.get_result_settings()))
    saved_fingerprints = read_component_fingerprints(directory, provenance)
    for name in {**saved_fingerprints, **fingerprints}:
        if saved_fingerprints.get(name) != fingerprints.get(name):
            differences.append(name)
    if differences:
        raise InputError(
            f"{directory} contains a finished run that differs in "
            f"{', '.join(differences[:MAX_REPORTED_DIFFERENCE_COUNT])}. Use its params, choose another `name` or "
            'directory (--out, `out_dir`), or replace it with --overwrite (`changes = {"overwrite": True}`).'
        )


def publish_results(staging_directory: Path, directory: Path) -> None:
    """Move complete results from `staging_directory` to the run directory.

    The previous run's results are removed, and files that the user added are kept. If there are no new executed
    notebooks, as when a notebook is run interactively, the previous ones are kept too.
    """
    staged_paths = [path for path in staging_directory.rglob("*") if path.is_file()]
    new_names = {path.relative_to(staging_directory).as_posix() for path in staged_paths} - {PROVENANCE_FILE}
    previous_names = _list_result_files(directory) if (directory / PROVENANCE_FILE).exists() else set()
    has_new_notebooks = any(name.startswith("notebooks/") for name in new_names)
    kept_names = set() if has_new_notebooks else {name for name in previous_names if name.startswith("notebooks/")}

    provenance_path = staging_directory / PROVENANCE_FILE
    write_json(provenance_path, read_json(provenance_path) | {"files": sorted(new_names | kept_names)})
    for name in new_names:
        (directory / name).parent.mkdir(exist_ok=True)

    # The remaining operations need no disk space, so a full disk cannot leave a mix of two runs.
    (directory / PROVENANCE_FILE).unlink(missing_ok=True)
    for name in previous_names - kept_names:
        (directory / name).unlink(missing_ok=True)
    for name in new_names:
        (staging_directory / name).replace(directory / name)
    provenance_path.replace(directory / PROVENANCE_FILE)


def _list_changed_keys(saved: Mapping[str, Any], current: Mapping[str, Any]) -> list[str]:
    changed_keys = []
    for key in {**saved, **current}:
        # A key that the saved run lacks was added by a later release, unless it is a hyperparameter (model.NAME.KEY).
        is_hyperparameter = key.count(".") > 1
        is_comparable = key in saved or is_hyperparameter
        if is_comparable and key not in EXECUTION_KEYS and saved.get(key) != current.get(key):
            changed_keys.append(key)
    return changed_keys


def _list_result_files(directory: Path) -> set[str]:
    """List the existing files that a finished run wrote, as relative POSIX paths."""
    provenance, params = read_run(directory)
    names = set(provenance["files"])
    if provenance["format"] == 1:  # its `files` lists `models` as one entry, and omits the notebooks
        manifest_path = directory / "models" / MANIFEST_FILE
        model_files = read_json(manifest_path)["files"] if manifest_path.exists() else []
        names |= {f"models/{name}" for name in (MANIFEST_FILE, *model_files)}
        names |= {f"notebooks/{Path(name).stem}.ipynb" for name in params["notebooks"]}
    # These files are going to be deleted, so a name that points outside the results is ignored.
    safe_names = [name for name in names if Path(name).parts[0] in RESULT_NAMES and ".." not in Path(name).parts]
    return {name for name in safe_names if (directory / name).is_file()}
