"""Atomic writes, directory listings, JSON files and the escaping of text for spreadsheets."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from kit.errors import InputError

STAGING_PREFIX = ".partial-"
LOCK_FILE_NAME = ".in-use"
FILE_BROWSER_FILE_NAMES = {".DS_Store", "Thumbs.db", "desktop.ini"}
# The start of text that a spreadsheet evaluates. It does not match "-1-5", the row_id of a negative stock_id.
FORMULA_PATTERN = r"(?:[=+@\t\r]|-.*[^\d-])"


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a staging path at which to create a file or directory. It replaces `path` unless the block raises."""
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise InputError(f"{path} is a device or a pipe. Name a regular file.")
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=STAGING_PREFIX) as staging_directory:
        staging_path = Path(staging_directory) / path.name
        yield staging_path
        if staging_path.is_dir() and path.is_dir():  # a rename cannot replace a directory that is not empty
            shutil.move(path, Path(staging_directory) / f"{path.name}.old")
        staging_path.replace(path)


@contextmanager
def create_directory_atomically(path: Path) -> Iterator[Path]:
    """Yield an empty staging directory that becomes `path`, which must be absent or an empty directory."""
    if path.exists() and (path.is_file() or list_directory(path)):
        raise InputError(f"{path} already exists and is not an empty directory. Remove it or choose another.")
    if path.resolve() == Path.cwd():
        raise InputError(f"{path} is the working directory. Name a new directory instead.")
    _remove_stale_staging_directories(path.resolve().parent)
    with write_atomically(path) as staging_path, FileLock(staging_path.parent / LOCK_FILE_NAME):
        staging_path.mkdir()
        yield staging_path


def _remove_stale_staging_directories(parent_directory: Path) -> None:
    """Remove the staging directories of killed processes, which are those whose lock can be acquired."""
    for lock_path in parent_directory.glob(f"{STAGING_PREFIX}*/{LOCK_FILE_NAME}"):
        with suppress(Timeout, OSError):
            FileLock(lock_path).acquire(timeout=0).lock.release()
            shutil.rmtree(lock_path.parent)


def list_directory(directory: Path) -> list[Path]:
    """List a directory's entries in sorted order, without the metadata files that file browsers create."""
    return sorted(
        path
        for path in directory.glob("*")
        if path.name not in FILE_BROWSER_FILE_NAMES and not path.name.startswith("._")
    )


def escape_formulas(texts: Any) -> Any:
    """Prefix an apostrophe to each string of a Series that a spreadsheet would evaluate as a formula."""
    return texts.str.replace(f"^('*{FORMULA_PATTERN})", r"'\1", regex=True)


def unescape_formulas(texts: Any) -> Any:
    """Remove the apostrophes that `escape_formulas` added."""
    return texts.str.replace(f"^'('*{FORMULA_PATTERN})", r"\1", regex=True)


def write_text(path: Path, text: str) -> None:
    """Write a UTF-8 text file atomically, with LF line endings on every platform."""
    with write_atomically(path) as staging_path:
        staging_path.write_text(text, encoding="utf-8", newline="\n")


def write_json(path: Path, value: Any) -> None:
    """Write an indented JSON file atomically."""
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False) + "\n")


def read_json(path: Path) -> Any:
    """Read a JSON file, or raise an `InputError` if it is missing or invalid."""
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{path} is missing or damaged ({error}). Restore it or create it again.") from error
