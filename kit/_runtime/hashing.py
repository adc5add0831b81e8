"""Short hashes of values, files and source code, used as cache keys and checksums."""

import hashlib
import json
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

HASH_LENGTH = 16  # hexadecimal digits
READER_THREAD_COUNT = 4


def hash_values(*values: Any) -> str:
    """Hash JSON-like values. Any other value is hashed by its ``str``."""
    text = json.dumps(values, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:HASH_LENGTH]


def hash_file_contents(paths: Iterable[Path]) -> str:
    """Hash the bytes of the files, in the order given. Their names and locations do not count."""
    with ThreadPoolExecutor(READER_THREAD_COUNT) as pool:
        return hash_values(list(pool.map(_compute_sha256, paths)))


def hash_file_stats(paths: Iterable[Path]) -> str:
    """Hash the files' paths, sizes and change times, which detects any write without reading the files."""
    stats = [(path.resolve(), path.stat()) for path in paths]
    return hash_values([(path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for path, stat in stats])


def hash_source(*package_names: str) -> str:
    """Hash the Python source of packages, so that an edit invalidates the results that were cached with it.

    Parameters
    ----------
    *package_names : str
        Importable names, such as ``"kit.features"``.

    Raises
    ------
    FileNotFoundError
        If a package has no source file. A constant hash would silently disable the invalidation.
    """
    paths: list[Path] = []
    for package_name in package_names:
        spec = find_spec(package_name)
        directories = (spec and spec.submodule_search_locations) or []
        package_paths = sorted(path for directory in directories for path in Path(directory).rglob("*.py"))
        if not package_paths:
            raise FileNotFoundError(f"package_names contains {package_name!r}, which has no source files.")
        paths += package_paths
    return _hash_source_files(tuple(paths), hash_file_stats(paths))


@lru_cache(maxsize=8)
def _hash_source_files(paths: tuple[Path, ...], stats_hash: str) -> str:
    """Hash the files' contents. `stats_hash` is only a cache key, so that they are read again only after a write."""
    return hash_file_contents(paths)


def _compute_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
