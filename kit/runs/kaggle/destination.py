"""Writes an export's output directory. It replaces the files of an unedited export, and no others."""

import json
import shutil
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from kit._runtime.filesystem import list_directory, read_json, write_atomically, write_json, write_text
from kit.errors import InputError
from kit.forecasting.loading import load
from kit.runs.kaggle.compose import compute_cell_checksum
from kit.runs.kaggle.listing import NOTEBOOK_FILE, Listing
from kit.runs.kaggle.mounts import DATASET_DIRECTORY
from kit.storage.serialization import BLOBS_FILE, FORMAT_VERSION, MANIFEST_FILE, TREE_FILE

KERNEL_METADATA_FILE = "kernel-metadata.json"
DATASET_METADATA_FILE = "dataset-metadata.json"
DRY_RUN_FILE = "rehearsal.ipynb"


def write_export(output_directory: Path, notebook_text: str, listing: Listing, models_directory: Path | None) -> None:
    """Write the notebook, its metadata and any dataset of models. No file is replaced until all are written.

    Parameters
    ----------
    output_directory : Path
        Created if it is absent.
    notebook_text : str
        The serialized notebook.
    listing : Listing
        The names for the metadata files.
    models_directory : Path or None
        A saved forecaster to copy into the dataset, or None for a notebook that trains.

    Raises
    ------
    InputError
        If a file that would be replaced was edited, or was not written by an export.
    """
    has_dataset = models_directory is not None
    _validate_output_directory(output_directory, has_dataset)
    with ExitStack() as staged_writes:
        metadata_path = staged_writes.enter_context(write_atomically(output_directory / KERNEL_METADATA_FILE))
        write_json(metadata_path, listing.build_kernel_metadata(has_dataset))
        notebook_path = staged_writes.enter_context(write_atomically(output_directory / NOTEBOOK_FILE))
        write_text(notebook_path, notebook_text)
        if models_directory:
            dataset_directory = staged_writes.enter_context(write_atomically(output_directory / DATASET_DIRECTORY))
            _copy_models(models_directory, dataset_directory)
            write_json(dataset_directory / DATASET_METADATA_FILE, listing.build_dataset_metadata())
    (output_directory / DRY_RUN_FILE).unlink(missing_ok=True)  # it is the output of the previous notebook


def _validate_output_directory(directory: Path, has_dataset: bool) -> None:
    if directory.is_file():
        raise InputError(f"The output directory {directory} is a file. Choose another with --out.")
    foreign_paths = _list_foreign_notebook_files(directory)
    if has_dataset:
        foreign_paths += _list_foreign_dataset_files(directory / DATASET_DIRECTORY)
    if foreign_paths:
        raise InputError(
            f"{foreign_paths[0]} was edited or was not written by an export, and this export would replace it. "
            "Move it away, or choose another directory with --out."
        )


def _list_foreign_notebook_files(directory: Path) -> list[Path]:
    """List the existing notebooks and metadata that are not an export's unedited output."""
    notebook = _read_json_object(directory / NOTEBOOK_FILE)
    is_exported = {
        NOTEBOOK_FILE: _get_stored_checksum(notebook) == compute_cell_checksum(notebook.get("cells", [])),
        KERNEL_METADATA_FILE: _read_json_object(directory / KERNEL_METADATA_FILE).get("code_file") == NOTEBOOK_FILE,
        DRY_RUN_FILE: bool(_get_stored_checksum(_read_json_object(directory / DRY_RUN_FILE))),
    }
    return [directory / name for name in is_exported if (directory / name).exists() and not is_exported[name]]


def _list_foreign_dataset_files(dataset_directory: Path) -> list[Path]:
    """List the files in the dataset that its manifest does not account for."""
    if dataset_directory.is_file():
        return [dataset_directory]
    manifest = _read_json_object(dataset_directory / MANIFEST_FILE)
    exported_names = {DATASET_METADATA_FILE, MANIFEST_FILE, *manifest.get("files", [])}
    return [path for path in list_directory(dataset_directory) if path.name not in exported_names]


def _copy_models(models_directory: Path, dataset_directory: Path) -> None:
    if read_json(models_directory / MANIFEST_FILE)["format"] < FORMAT_VERSION:
        # Convert to the current format, since format 1 can exceed Kaggle's limit on a dataset's file count.
        load(models_directory).save(dataset_directory)
        return
    dataset_directory.mkdir()
    for name in (MANIFEST_FILE, TREE_FILE, BLOBS_FILE):
        shutil.copyfile(models_directory / name, dataset_directory / name)


def _get_stored_checksum(notebook: dict[str, Any]) -> str | None:
    return notebook.get("metadata", {}).get("kit", {}).get("export")


def _read_json_object(path: Path) -> dict[str, Any]:
    """Return the file's JSON object, or an empty dict if the file is absent or holds anything else."""
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return content if isinstance(content, dict) else {}
