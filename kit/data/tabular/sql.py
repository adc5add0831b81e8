"""A DuckDB database with a memory limit, and the quoting of values for its queries."""

import glob
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
from joblib import cpu_count

MEMORY_PER_THREAD_MB = 250  # each sorting thread has its own buffers, so the memory limit caps the thread count


class Database:
    """A DuckDB connection in UTC. Call it with a query and its parameters to execute that query.

    Parameters
    ----------
    scratch_directory : Path
        A temporary directory, to which data that exceeds the memory limit is spilled.
    memory_mb : int
        The memory limit, in megabytes.
    on_disk : bool
        Whether to store tables compressed in `scratch_directory`, instead of in memory.
    """

    def __init__(self, scratch_directory: Path, memory_mb: int, on_disk: bool) -> None:
        settings = {
            "memory_limit": f"{memory_mb}MB",
            "temp_directory": str(scratch_directory / "spill"),
            "threads": max(1, min(cpu_count(), memory_mb // MEMORY_PER_THREAD_MB)),
            # DuckDB underestimates the number of filtered ticks, and would build a join's hash table from them.
            # Without these optimizers, every query must name the larger table of a join first.
            "disabled_optimizers": "join_order,build_side_probe_side",
        }
        self.scratch_directory = scratch_directory
        self.connection = duckdb.connect(str(scratch_directory / "tables") if on_disk else "", config=settings)
        self("SET TimeZone = 'UTC'")  # the default is the local time zone, in which DuckDB would parse a literal "Z"
        show_progress = sys.stdout.isatty() and not os.environ.get("TQDM_DISABLE")
        # Setting this can fail in a notebook, so it is set only if it differs.
        if self.fetch_value("SELECT current_setting('enable_progress_bar')") != show_progress:
            self(f"SET enable_progress_bar = {show_progress}")

    def __call__(self, query: str, *parameters: Any) -> Any:
        """Execute a query, and return the connection from which to fetch its result."""
        return self.connection.execute(query, parameters)

    def fetch_rows(self, query: str, *parameters: Any) -> list[Any]:
        """Execute a query, and return its rows as tuples."""
        return self(query, *parameters).fetchall()

    def fetch_value(self, query: str, *parameters: Any) -> Any:
        """Execute a query, and return the first value of its first row, or None if it has no rows."""
        rows = self.fetch_rows(query, *parameters)
        return rows[0][0] if rows else None

    def register_view(self, name: str, table: Any) -> None:
        """Register a DataFrame or an Arrow table as a view with this name."""
        self.connection.register(name, table)


@contextmanager
def open_database(
    parent_directory: Path | None = None, memory_mb: int = 1000, on_disk: bool = False
) -> Iterator[Database]:
    """Open a `Database` in a temporary directory, under `parent_directory` if given, and delete it afterwards."""
    with tempfile.TemporaryDirectory(dir=parent_directory, prefix="kit-") as scratch_directory:
        database = Database(Path(scratch_directory), memory_mb, on_disk)
        with database.connection:
            yield database


def quote_literal(value: object) -> str:
    """Quote a value as a SQL string literal. Every user-supplied value in a query must pass through this."""
    return "'" + str(value).replace("'", "''") + "'"


def quote_identifier(name: str) -> str:
    """Quote the name of a column or table as a SQL identifier."""
    return '"' + name.replace('"', '""') + '"'


def quote_path(path: Path) -> str:
    """Quote a path as a SQL literal, escaping the characters that DuckDB would expand as a glob pattern."""
    return quote_literal(glob.escape(str(path)))
