"""A data directory in the competition's layout, which docs/formats.md describes."""

import shutil
import tempfile
import weakref
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from kit._runtime.filesystem import escape_formulas, read_json, unescape_formulas
from kit.data.extra import read_extra
from kit.data.keys import KEY_COLUMNS, set_unique_index
from kit.data.partitions import find_partitions, list_parquet_files, open_parquet, validate_stock_files
from kit.data.row_reader import RowReader
from kit.data.tabular.csv_files import read_table
from kit.errors import InputError, suggest_choice

FORMAT_VERSION = 1
DEFAULT_WINDOW_SECONDS = 600
DEFAULT_HORIZON_SECONDS = 600
SOURCES = ["book", "trade", "extra"]
RESERVED_FILE_NAMES = ["dataset.json", "train.csv", "test.csv", "times.csv", "symbols.csv", "outcomes.csv"]
TIMELINE_FILE_NAMES = {"train": "timeline_train.parquet", "test": "timeline_test.parquet"}
GRID_KEYS = ("stride", "timezone")
IMPORT_SETTING_KEYS = ("sessions", "seconds_a_day", "hours_a_year", "reading")
PRICE_DESCRIPTIONS = {
    "wap": "Targets are made from the best quotes' weighted average price.",
    "mid": "Targets are made from the mid price.",
    "trade": "Targets are made from trade prices, whose bounce between bid and ask adds to their volatility.",
    "close": "Targets are made from the bars' closes: trade prices, which bounce between bid and ask.",
}


class DataFolder:
    """A data directory of buckets and their targets. Each file is read on first use.

    A bucket is one stock's input window at one time_id. Its target is the realized volatility over the horizon that
    follows. Buckets belong to the split "train" or "test".

    Parameters
    ----------
    path : path
        The data directory.
    sources : sequence of {"book", "trade", "extra"}, optional
        The sources to read. The default is the book and the trades if present, with "extra" if there is no book.
    cache : path, optional
        The directory that caches built-in features. The default is a temporary one that lasts as long as this object.

    Attributes
    ----------
    window, horizon : int
        The lengths of the input window and of the target window, in seconds.
    simulated, imported : bool
        Whether the data was simulated, and whether it was imported from ticks.
    price : str or None
        The price from which an import computed the targets: "wap", "mid", "trade" or "close".
    grid, import_settings : dict
        The entries of dataset.json that `GRID_KEYS` and `IMPORT_SETTING_KEYS` name, if an import wrote them.
    """

    def __init__(self, path: Path | str, sources: Sequence[str] | None = None, cache: Path | str | None = None) -> None:
        if isinstance(path, pd.DataFrame):
            raise InputError(
                "The kit reads a data directory, not a table. To add a column, list a @kit.step in the recipe."
            )
        self.path = Path(path).expanduser().resolve()
        if not self.path.is_dir():
            raise InputError(f"The data directory {self.path} does not exist. Check the path.")
        self._paths_by_name = {entry.name.lower(): entry for entry in self.path.iterdir()}
        self._cache_directory = cache

        self.sources = list(sources or self._choose_default_sources())
        unknown_sources = [source for source in self.sources if source not in SOURCES]
        if unknown_sources:
            hint = suggest_choice(unknown_sources[0], SOURCES)
            raise InputError(f"There is no source '{unknown_sources[0]}'. {hint}")

        metadata = read_json(self.get_file("dataset.json")) if self.has_file("dataset.json") else {}
        if metadata.get("format", FORMAT_VERSION) > FORMAT_VERSION:
            raise InputError(f"{self.path} was written by a newer kit. Upgrade the kit.")
        self.window = metadata.get("window", DEFAULT_WINDOW_SECONDS)
        self.horizon = metadata.get("horizon", DEFAULT_HORIZON_SECONDS)
        if not all(isinstance(seconds, int) and seconds > 0 for seconds in (self.window, self.horizon)):
            raise InputError(
                f"{self.path / 'dataset.json'}: window and horizon must be whole seconds above 0, "
                f"not {self.window!r} and {self.horizon!r}."
            )
        self.simulated = bool(metadata.get("simulated", False))
        self.imported = "stride" in metadata and self.has_file("times.csv")
        self.price = metadata.get("price")
        self.grid = {key: metadata[key] for key in GRID_KEYS if key in metadata}
        self.import_settings = {key: metadata[key] for key in IMPORT_SETTING_KEYS if key in metadata}

    def __repr__(self) -> str:
        return f"DataFolder({str(self.path)!r}, sources={self.sources})"

    @property
    def splits(self) -> list[str]:
        """The splits that the directory has, of "train" and "test"."""
        return [split for split in ("train", "test") if self.has_file(f"{split}.csv")]

    @property
    def row_sources(self) -> list[str]:
        """The sources that have per-second rows."""
        return [source for source in self.sources if source != "extra"]

    @cached_property
    def cache(self) -> Path | None:
        """The directory that caches built-in features. A subclass disables the cache with None."""
        if self._cache_directory:
            return Path(self._cache_directory)
        directory = Path(tempfile.mkdtemp(prefix="kit-features-"))
        weakref.finalize(self, shutil.rmtree, directory, ignore_errors=True)
        return directory

    @cached_property
    def has_training_rows(self) -> bool:
        """Whether train.csv has rows. A directory that was imported only to be forecast has none."""
        return "train" in self.splits and len(read_table(self.get_file("train.csv"), {"stock_id": "int"})) > 0

    @cached_property
    def target(self) -> pd.Series:
        """The training targets, indexed by sorted (stock_id, time_id)."""
        path = self.get_file("train.csv")
        target = _read_targets(path)
        if target.empty:
            raise InputError(f"{path} has no rows. Add the training targets.")
        return target

    @cached_property
    def outcomes(self) -> pd.Series | None:
        """The test targets that an import could compute, or None. They are used only to score forecasts."""
        return _read_targets(self.get_file("outcomes.csv")) if self.has_file("outcomes.csv") else None

    @cached_property
    def row_ids(self) -> pd.Series:
        """Each test bucket's row_id in the order of test.csv. A missing one is "STOCK_ID-TIME_ID"."""
        path = self.get_file("test.csv", "Add a test split, for instance with `kit import --test-from`.")
        rows = read_table(path, {"stock_id": "int", "time_id": "int"}, optional={"row_id": "text"})
        default_ids = rows.stock_id.astype(str) + "-" + rows.time_id.astype(str)
        stored_ids = rows.get("row_id", default_ids).fillna("")
        rows = rows.assign(row_id=stored_ids.where(stored_ids != "", default_ids))
        return set_unique_index(rows, KEY_COLUMNS, path).row_id

    @cached_property
    def starts(self) -> pd.Series | None:
        """The time at which each time_id's input window starts, or None without times.csv."""
        if not self.has_file("times.csv"):
            return None
        path = self.get_file("times.csv")
        rows = read_table(path, {"time_id": "int", "start": "time"})
        set_unique_index(rows, ["start"], path)  # raises if two time_ids share a start
        start_times = set_unique_index(rows, ["time_id"], path).start.sort_index()
        if self.has_training_rows:
            missing_time_ids = self.keys("train").unique("time_id").difference(start_times.index)
            if len(missing_time_ids):
                raise InputError(f"{path} has no start for time_id {missing_time_ids[0]} of train.csv. Add its row.")
        return start_times

    @cached_property
    def symbols(self) -> dict[int, str]:
        """The symbol of each stock_id. It is empty without symbols.csv, which an import writes."""
        if not self.has_file("symbols.csv"):
            return {}
        path = self.get_file("symbols.csv")
        rows = read_table(path, {"stock_id": "int", "symbol": "text"})
        set_unique_index(rows, ["symbol"], path)  # raises if two stocks share a symbol
        return unescape_formulas(set_unique_index(rows, ["stock_id"], path).symbol).to_dict()

    def has_file(self, name: str) -> bool:
        """Test whether the directory has an entry whose name, in lowercase, is `name`."""
        return name in self._paths_by_name

    def get_file(self, name: str, hint: str = "See docs/formats.md for the layout.") -> Path:
        """Return the path of an entry by its lowercase name, or raise an `InputError` that ends with `hint`."""
        if not self.has_file(name):
            raise InputError(f"{self.path} has no {name}. {hint}")
        return self._paths_by_name[name]

    def keys(self, split: str) -> pd.MultiIndex:
        """Return the sorted (stock_id, time_id) of a split's buckets."""
        return self.target.index if split == "train" else self.row_ids.index.sort_values()

    def submission(self, forecast: pd.Series) -> pd.DataFrame:
        """Format forecasts of the test split as a competition submission.

        Parameters
        ----------
        forecast : pandas.Series
            The forecasts, indexed by (stock_id, time_id).

        Returns
        -------
        pandas.DataFrame
            The columns ``row_id`` and ``target``, in the order of test.csv.
        """
        table = pd.DataFrame({"row_id": escape_formulas(self.row_ids), "target": forecast.reindex(self.row_ids.index)})
        return table.reset_index(drop=True)

    def read_timeline(self, split: str) -> pd.DataFrame | None:
        """Read the rows of a split's `Timeline`, or return None if no import has written them."""
        if not self.has_file(TIMELINE_FILE_NAMES[split]):
            return None
        with open_parquet(self.get_file(TIMELINE_FILE_NAMES[split])) as file:
            return file.read().to_pandas()

    def get_source_path(self, source: str, split: str) -> Path:
        """Return the path of ``SOURCE_SPLIT.parquet``, or raise an `InputError` if it is absent."""
        present_sources = [name for name in SOURCES if self._has_source_files(name, split)]
        hint = f"Add it, or list only the sources that exist: --set 'data.sources=[{','.join(present_sources)}]'."
        return self.get_file(f"{source}_{split}.parquet", hint)

    def find_partitions(self, source: str, split: str) -> dict[int, list[Path]]:
        """Return each stock's Parquet files of "book" or "trade" rows."""
        root = self.get_source_path(source, split)
        if not root.is_dir() or list_parquet_files(root):
            raise InputError(
                f"{root} must hold one stock_id=N directory per stock. "
                "Write it with DataFrame.to_parquet(path, partition_cols=['stock_id'])."
            )
        return find_partitions(root)

    def has_source(self, source: str, columns: Sequence[str] = ()) -> bool:
        """Test whether `source` is one of `sources`, and its first file has all of `columns`."""
        if source not in self.sources:
            return False
        if not columns:
            return True
        for split in self.splits:
            partitions = self.find_partitions(source, split) if self._has_source_files(source, split) else {}
            if partitions:
                first_stock_files = next(iter(partitions.values()))
                with open_parquet(first_stock_files[0]) as file:
                    return set(columns) <= {name.strip().lower() for name in file.schema.names}
        return False

    def seconds(self, split: str) -> RowReader:
        """Return a `RowReader` of a split's book and trade rows, of which there is at most one per second."""
        return RowReader({source: self.find_partitions(source, split) for source in self.row_sources}, self.window)

    def bucket(self, source: str, stock_id: int, time_id: int, split: str = "train") -> pd.DataFrame:
        """Read one bucket's cleaned rows, for inspection.

        Parameters
        ----------
        source : {"book", "trade"}
            The rows to read.
        stock_id, time_id : int
            The bucket's key.
        split : {"train", "test"}, default "train"
            The split that has the bucket.

        Returns
        -------
        pandas.DataFrame
            The files' numeric columns, indexed by ``seconds_in_bucket``. It is empty if the bucket has no rows.
        """
        key = pd.MultiIndex.from_tuples([(stock_id, time_id)], names=KEY_COLUMNS)
        read_rows = self.seconds(split)
        return read_rows(source, key).set_index("seconds_in_bucket")

    def read_extra(self, split: str, columns: Sequence[str] | None = None) -> pd.DataFrame:
        """Read a split's precomputed columns, or only `columns`, as ``past_rv`` and ``extra_NAME`` on its keys."""
        path = self.get_source_path("extra", split)
        return read_extra(path, self.keys(split), is_training=split == "train", columns=columns)

    def list_files(self) -> list[Path]:
        """List every file that this object can read, in a deterministic order."""
        names = [*RESERVED_FILE_NAMES, *TIMELINE_FILE_NAMES.values()]
        paths = [self.get_file(name) for name in names if self.has_file(name)]
        for source in self.sources:
            for split in self.splits:
                paths += self._list_source_files(source, split)
        return paths

    def check(self) -> None:
        """Raise an `InputError` for any invalid input that can be detected without reading book or trade rows."""
        stock_ids_without_data = set(self.target.index.unique("stock_id"))
        _ = self.starts, self.symbols  # reading a file validates it
        for split in self.splits:
            self.keys(split)
            for source in self.sources:
                stock_ids = self._validate_source(source, split)
                if split == "train":
                    stock_ids_without_data -= stock_ids
        if "extra" in self.sources and "test" in self.splits:
            self.read_extra("test", columns=list(self.read_extra("train")))
        if stock_ids_without_data:
            path = self.get_file("train.csv")
            rows = read_table(path, {"stock_id": "int"})
            line_number = rows.stock_id.isin(stock_ids_without_data).idxmax()
            raise InputError(
                f"{path}, line {line_number}: stock {rows.stock_id[line_number]} has no data in "
                f"{' or '.join(self.sources)}. Add its files or remove its rows."
            )

    def _has_source_files(self, source: str, split: str) -> bool:
        return self.has_file(f"{source}_{split}.parquet")

    def _choose_default_sources(self) -> list[str]:
        sources = [
            source
            for source in SOURCES
            if self._has_source_files(source, "train") or self._has_source_files(source, "test")
        ]
        if "book" in sources and "extra" in sources:
            sources.remove("extra")
        return sources or ["book", "trade"]

    def _list_source_files(self, source: str, split: str) -> list[Path]:
        if source != "extra":
            return [path for files in self.find_partitions(source, split).values() for path in files]
        path = self.get_source_path(source, split)
        return sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]

    def _validate_source(self, source: str, split: str) -> set[int]:
        """Validate a source's files, and return the stock_ids for which they have data."""
        if source == "extra":
            return set(self.read_extra(split).dropna(how="all").index.unique("stock_id"))
        partitions = self.find_partitions(source, split)
        for files in partitions.values():
            validate_stock_files(files, source)
        return set(partitions)


def _read_targets(path: Path) -> pd.Series:
    """Read a CSV file of positive targets, indexed by sorted (stock_id, time_id)."""
    rows = read_table(path, {"stock_id": "int", "time_id": "int", "target": "float"})
    is_invalid = ~((rows.target > 0) & np.isfinite(rows.target))
    if is_invalid.any():
        line_number = is_invalid.idxmax()
        value = "missing" if np.isnan(rows.target[line_number]) else rows.target[line_number]
        raise InputError(
            f"{path}, line {line_number}: the target is {value}. The losses divide by the target, "
            "so it must be above 0: remove such rows."
        )
    return set_unique_index(rows, KEY_COLUMNS, path).target.sort_index()
