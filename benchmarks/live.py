"""A live forecast against what release 0.1 needed for the same ticks: an import, and then ``predict``."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

import kit
from benchmarks.timing import Measurements, prefix_labels, time_call

REPOSITORY_DIRECTORY = Path(__file__).resolve().parents[1]
RELEASE_COMMIT = "81b1699"  # release 0.1
SYMBOL_COUNTS = (4, 100)
FORECAST_DAY = "2024-01-08"
FORECAST_TIME = pd.Timestamp("2024-01-08 11:00")
IN_PROCESS_SCRIPT = f"""
import time
import pandas as pd
import kit

ticks = [pd.read_parquet("live-quotes.parquet"), pd.read_parquet("live-trades.parquet")]
durations = []
for attempt in range(4):
    start_time = time.perf_counter()
    kit.import_ticks(*ticks, out=f"attempt{{attempt}}", test_from="{FORECAST_DAY}")
    kit.predict("run", f"attempt{{attempt}}")
    durations.append(time.perf_counter() - start_time)
print(min(durations))
"""


def measure_live_forecast(scratch_directory: Path) -> Measurements:
    """Compare both versions for each number of symbols."""
    measurements = {}
    for symbol_count in SYMBOL_COUNTS:
        with tempfile.TemporaryDirectory(dir=scratch_directory) as directory:
            comparison = compare_with_release(Path(directory).resolve(), symbol_count)
        measurements |= prefix_labels(f"{symbol_count} symbols: ", comparison)
    return measurements


def compare_with_release(directory: Path, symbol_count: int) -> Measurements:
    """Train both versions on four days, and time a forecast from the first 90 minutes of the fifth."""
    ticks = kit.simulate_ticks(symbol_count, days=5)
    training_ticks = [rows[rows.timestamp < FORECAST_DAY] for rows in ticks]
    live_ticks = [rows[rows.timestamp.between(FORECAST_DAY, FORECAST_TIME, "left")] for rows in ticks]
    for period, (quotes, trades) in {"training": training_ticks, "live": live_ticks}.items():
        quotes.to_parquet(directory / f"{period}-quotes.parquet", index=False)
        trades.to_parquet(directory / f"{period}-trades.parquet", index=False)

    extract_release(directory)
    run_release(directory, "-m", "kit", "import", "training-quotes.parquet", "training-trades.parquet", "--out", "data")
    run_release(directory, "-m", "kit", "run", "params/forecast.yml", "--data", "data", "--out", "run")
    forecaster = kit.recipe("forecast").fit(kit.import_ticks(*training_ticks, out=directory / "current-data").out)
    return {
        "forecast, s": time_call(lambda: forecaster.forecast(*live_ticks, at=FORECAST_TIME), repeat_count=4).seconds,
        "0.1, two commands, s": time_call(lambda: forecast_with_release(directory), repeat_count=3).seconds,
        "0.1, two calls in one process, s": float(run_release(directory, "-c", IN_PROCESS_SCRIPT).split()[-1]),
    }


def extract_release(directory: Path) -> None:
    """Extract the source of release 0.1 from the git history into `directory`."""
    archive = subprocess.check_output(["git", "archive", RELEASE_COMMIT], cwd=REPOSITORY_DIRECTORY)
    subprocess.run(["tar", "x"], input=archive, cwd=directory, check=True)


def run_release(directory: Path, *arguments: str) -> str:
    """Run ``python ARGUMENTS`` with the release that is extracted in `directory`, and return its output."""
    environment = os.environ | {"PYTHONPATH": str(directory)}
    command = [sys.executable, *arguments]
    return subprocess.check_output(command, cwd=directory, env=environment, stderr=subprocess.DEVNULL, text=True)


def forecast_with_release(directory: Path) -> None:
    """Import the live ticks and predict them with the commands of release 0.1."""
    data_directory = tempfile.mkdtemp(dir=directory)
    tick_files = ["live-quotes.parquet", "live-trades.parquet"]
    run_release(directory, "-m", "kit", "import", *tick_files, "--out", data_directory, "--test-from", FORECAST_DAY)
    run_release(directory, "-m", "kit", "predict", "run", "--data", data_directory, "--out", "forecast.csv")
