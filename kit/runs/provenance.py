"""The contents of provenance.json: the code, libraries, data and seed that produced a run."""

import platform
import shutil
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from kit import __version__
from kit._runtime.hashing import hash_file_contents, hash_source
from kit.runs.run_directory import RUN_FORMAT_VERSION
from kit.runs.workspace import PACKAGE_DIRECTORY

RECORDED_LIBRARIES = [
    "numpy",
    "pandas",
    "pyarrow",
    "duckdb",
    "numba",
    "scikit-learn",
    "lightgbm",
    "xgboost",
    "xgboost-cpu",
    "catboost",
    "torch",
]


def build_provenance(seed: int, data_files: Sequence[Path], notices: Sequence[str]) -> dict[str, Any]:
    """Describe a run that finishes now, with a hash of the contents of its `data_files`."""
    return {
        "format": RUN_FORMAT_VERSION,
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
        "commit": _get_git_commit(),
        "code": hash_source("kit"),
        "seed": seed,
        "data_fingerprint": hash_file_contents(data_files),
        "libraries": _get_library_versions(),
        "notices": notices,
    }


def _get_library_versions() -> dict[str, str]:
    # The kit's package metadata can be outdated in an editable install, and is absent on Kaggle.
    versions = {"python": platform.python_version(), "volatility-kit": __version__}
    for library in RECORDED_LIBRARIES:
        with suppress(PackageNotFoundError):
            versions[library] = version(library)
    return versions


def _get_git_commit() -> str | None:
    if not (PACKAGE_DIRECTORY.parent / ".git").exists() or not shutil.which("git"):
        return None
    command = ["git", "-C", str(PACKAGE_DIRECTORY), "describe", "--always", "--dirty", "--abbrev=40"]
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip() or None
