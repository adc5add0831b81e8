"""Locates an exported notebook's inputs on Kaggle. The export embeds this module."""

import os
from pathlib import Path

from kit.errors import InputError
from kit.storage.serialization import MANIFEST_FILE

COMPETITION_SLUG = "optiver-realized-volatility-prediction"
DATASET_DIRECTORY = "dataset"  # the subdirectory of an export that holds the fitted models


def find_competition_data() -> Path:
    """Return the competition's data directory, in either of Kaggle's mount layouts."""
    input_root = _get_input_root()
    candidates = [input_root / COMPETITION_SLUG, input_root / "competitions" / COMPETITION_SLUG]
    hint = f"Attach the competition {COMPETITION_SLUG} to the notebook, or set `data_dir`."
    return _find_directory_with_file("test.csv", candidates, hint)


def find_model_dataset(slug: str) -> Path:
    """Return the directory of fitted models: Kaggle's mount of the dataset `slug`, or else ``./dataset``."""
    input_root = _get_input_root()
    candidates = [input_root / slug, *sorted(input_root.glob(f"datasets/*/{slug}")), Path(DATASET_DIRECTORY)]
    hint = f"Attach the dataset {slug} to the notebook, or set `models_dir`."
    return _find_directory_with_file(MANIFEST_FILE, candidates, hint)


def _get_input_root() -> Path:
    return Path(os.environ.get("KIT_KAGGLE_INPUT", "/kaggle/input"))


def _find_directory_with_file(file_name: str, candidates: list[Path], hint: str) -> Path:
    for directory in candidates:
        if (directory / file_name).is_file():
            return directory
    raise InputError(f"There is no {file_name} in {' or '.join(map(str, candidates))}. {hint}")
