"""Pin the shipped recipes' out-of-fold forecasts on the real data, to verify that a refactoring changes none.

Run ``write`` before the change and ``check`` after it, on one machine::

    python benchmarks/pinned_forecasts.py write DATA_DIRECTORY PIN_DIRECTORY
    python benchmarks/pinned_forecasts.py check DATA_DIRECTORY PIN_DIRECTORY

The script uses only documented names, so it runs against any release from 0.2 on. Pins are not committed: they hold
the data's targets, and the last bits of a forecast depend on the processor.
"""

import argparse
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

import kit

RELATIVE_TOLERANCE = 1e-6
RECIPE_NAMES = ["baseline", "clusters", "forecast", "competition", "models", "networks"]
# The file and the seconds of window and horizon, for the data sets that are imported first.
TICK_FILES = {"crypto-bars": ("bars.parquet", 3600), "fx-ticks": ("quotes.parquet", 600)}


@dataclass(frozen=True)
class Case:
    """One recipe on one data set. With `single_fold`, only every fifth time_id is validated, to save time."""

    data_name: str
    recipe_name: str
    single_fold: bool = False

    @property
    def name(self) -> str:
        """The stem of the pin's file name."""
        return f"{self.data_name}-{self.recipe_name}"


CASES = [
    *(Case("ashare", name) for name in RECIPE_NAMES),
    *(Case(data_name, "forecast") for data_name in TICK_FILES),
    *(Case("optiver-trades", name, single_fold=name != "forecast") for name in RECIPE_NAMES),
]


def open_data(data_directory: Path, data_name: str, scratch_directory: Path) -> kit.DataFolder:
    """Open a data set, after importing it if it holds ticks or bars."""
    if data_name not in TICK_FILES:
        return kit.DataFolder(data_directory / data_name, cache=scratch_directory)
    file_name, seconds = TICK_FILES[data_name]
    output_directory = scratch_directory / data_name
    kit.import_ticks(data_directory / data_name / file_name, out=output_directory, window=seconds, horizon=seconds)
    return kit.DataFolder(output_directory)


def compute_forecasts(case: Case, data: kit.DataFolder) -> pd.DataFrame:
    """Return the out-of-fold table of a case."""
    folds = None
    if case.single_fold:
        is_validation = data.target.index.isin(data.target.index.unique("time_id")[::5], "time_id")
        folds = [(~is_validation, is_validation)]
    return kit.cross_validate(kit.recipe(case.recipe_name), data, folds).oof


def find_changed_rows(actual: pd.DataFrame, expected: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of `actual` in which any column differs from `expected`."""
    pd.testing.assert_index_equal(actual.index, expected.index)
    is_equal = np.isclose(actual[expected.columns], expected, rtol=RELATIVE_TOLERANCE, atol=0, equal_nan=True)
    return actual[~is_equal.all(axis=1)]


def run_cases(mode: str, cases: Sequence[Case], data_directory: Path, pin_directory: Path) -> int:
    """Write or check the pin of each case, and return the number of changed rows.

    Changed rows are saved beside their pin, as ``NAME.changed.parquet``.
    """
    pin_directory.mkdir(parents=True, exist_ok=True)
    changed_row_count = 0
    with tempfile.TemporaryDirectory() as scratch_directory:
        for case in cases:
            data = open_data(data_directory, case.data_name, Path(scratch_directory))
            start_time = time.perf_counter()
            forecasts = compute_forecasts(case, data)
            summary = f"{case.name}: {len(forecasts):,} rows in {time.perf_counter() - start_time:.1f} s"
            pin_path = pin_directory / f"{case.name}.parquet"
            if mode == "write":
                forecasts.to_parquet(pin_path)
            else:
                changed_rows = find_changed_rows(forecasts, pd.read_parquet(pin_path))
                changed_rows.to_parquet(pin_path.with_suffix(".changed.parquet"))
                changed_row_count += len(changed_rows)
                summary += f", {len(changed_rows):,} changed"
            print(summary, flush=True)
    return changed_row_count


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("mode", choices=["write", "check"])
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("pin_directory", type=Path)
    parser.add_argument("--only", default="", metavar="TEXT", help="run the cases whose name contains this text")
    arguments = parser.parse_args()
    selected_cases = [case for case in CASES if arguments.only in case.name]
    raise SystemExit(run_cases(arguments.mode, selected_cases, arguments.data_directory, arguments.pin_directory) > 0)
