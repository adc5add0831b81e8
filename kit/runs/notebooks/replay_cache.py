"""Caching the result of a notebook's replay until anything that it may have read changes.

A scan of the workspace and the data directory covers every way of reading their files, and an audit hook records the
other files that Python opens. The hook cannot see compiled code, so a replay that may use a compiled reader, such as
``pandas.read_parquet``, is not cached.
"""

import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from kit._runtime.user_modules import INSTALL_DIRECTORIES
from kit.runs.run_directory import STATE_DIRECTORY
from kit.runs.workspace import PACKAGE_DIRECTORY

MAX_SCANNED_ENTRY_COUNT = 10_000  # a larger scan would be slower than most replays, so nothing is cached
READ_EVENTS = {"open", "os.listdir", "os.scandir", "sqlite3.connect"}  # audit events whose first argument is a path
# Names in the user's code that indicate a library that opens files in compiled code.
COMPILED_READER_PATTERN = re.compile(
    r"parquet|feather|read_orc|read_hdf|pyarrow|duckdb|polars|h5py|xarray|safetensors|Booster|load_model|subprocess"
)

FileStates = dict[str, object]  # the result of `_get_file_state`, by absolute path


@dataclass(frozen=True)
class _CacheEntry:
    result: Any
    sources: Sequence[str]
    params: object
    environment: dict[str, str]
    scanned_files: FileStates
    opened_files: FileStates


# Not an attribute of the run, since a user's function that refers to the run is pickled and fingerprinted with it.
_entries_by_run: WeakKeyDictionary[Any, dict[Path, _CacheEntry]] = WeakKeyDictionary()
_active_recordings: list[FileStates] = []


def replay_if_changed[Result](
    replay: Callable[[], Result], run: Any, notebook: Path, sources: Sequence[str], directories: Sequence[Path]
) -> Result:
    """Call `replay`, or return its previous result if the code, params, files and environment are unchanged.

    Parameters
    ----------
    replay : callable
        Replays the notebook.
    run : Run
        The owner of the cached result, which is released with it.
    notebook : Path
        The key of the cached result.
    sources : sequence of str
        The source of each cell that it executes.
    directories : sequence of Path
        The directories whose files the replay may depend on.
    """
    entries = _entries_by_run.setdefault(run, {})
    scanned_files = _scan_directories(directories)  # before the replay, so that a concurrent edit is not missed
    if scanned_files is None:
        return replay()
    entry = entries.get(notebook)
    if (
        entry is not None
        and entry.sources == sources
        and entry.params == run.params
        and entry.environment == dict(os.environ)
        and entry.scanned_files == scanned_files
        and all(_get_file_state(path) == state for path, state in entry.opened_files.items())
    ):
        return entry.result
    with _record_opened_files() as opened_files:
        result = replay()
    if not _may_use_compiled_reader(sources, opened_files):
        entries[notebook] = _CacheEntry(result, sources, run.params, dict(os.environ), scanned_files, opened_files)
    return result


def _may_use_compiled_reader(cell_sources: Sequence[str], opened_files: FileStates) -> bool:
    """Return whether the cells, or the user's modules that they opened, match `COMPILED_READER_PATTERN`."""
    sources = list(cell_sources)
    for path in map(Path, opened_files):
        if path.suffix == ".py" and path.is_file() and not path.is_relative_to(PACKAGE_DIRECTORY):
            sources.append(path.read_text(encoding="utf-8", errors="replace"))
    return any(COMPILED_READER_PATTERN.search(source) for source in sources)


def _get_file_state(path: str) -> object:
    """Return a value that changes when a file is written or a directory's listing changes. None means missing."""
    try:
        if Path(path).is_dir():
            return sorted(Path(path).iterdir())
        stat = Path(path).stat()
    except (OSError, ValueError):
        return None
    return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def _scan_directories(directories: Sequence[Path]) -> FileStates | None:
    """Return the state of the files under `directories`, or None if there are too many."""
    paths = []
    entry_count = 0
    for root in directories:
        for directory, subdirectory_names, file_names in root.walk(follow_symlinks=True):
            entry_count += len(subdirectory_names) + len(file_names)
            if entry_count > MAX_SCANNED_ENTRY_COUNT:
                return None
            # Work directories and virtual environments contain only generated files.
            if STATE_DIRECTORY in subdirectory_names or "pyvenv.cfg" in file_names:
                subdirectory_names.clear()
                continue
            subdirectory_names[:] = [name for name in subdirectory_names if not name.startswith((".", "__pycache__"))]
            # Jupyter saves an open notebook every few minutes. The replayed cells are compared instead.
            paths += [str(directory / name) for name in file_names if not name.endswith(".ipynb")]
    return {path: _get_file_state(path) for path in paths}


@contextmanager
def _record_opened_files() -> Iterator[FileStates]:
    """Yield a dict that gets the state of each path as it was when the block first opened or listed it."""
    _install_audit_hook()
    _active_recordings.append({})
    try:
        yield _active_recordings[-1]
    finally:
        _active_recordings.pop()


@cache
def _install_audit_hook() -> None:
    sys.addaudithook(_record_read_event)  # once, since a hook cannot be removed


def _record_read_event(event: str, arguments: tuple[Any, ...]) -> None:
    if not _active_recordings or event not in READ_EVENTS or not isinstance(arguments[0], str | bytes | os.PathLike):
        return
    path = str(Path(os.fsdecode(arguments[0])).absolute())
    opened_files = _active_recordings[-1]
    if path in opened_files or path.startswith(INSTALL_DIRECTORIES) or "__pycache__" in path:
        return
    opened_files[path] = None  # set first, since listing a directory calls this hook again
    opened_files[path] = _get_file_state(path)
