"""Imports, QLIKE runs, forecasts and networks through Python, the command, a notebook and the export."""

import tempfile
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import pandas as pd

import kit
from benchmarks.timing import Measurements, prefix_labels, run_kit, run_python, time_call

FEED_SIZES = {"small": (3, 8), "large": (30, 15)}  # the symbol count and the day count
TARDIS_COLUMN_NAMES = {
    "bid_price1": "bid_price",
    "ask_price1": "ask_price",
    "bid_size1": "bid_amount",
    "ask_size1": "ask_amount",
}


def measure_interfaces(scratch_directory: Path) -> Measurements:
    """Measure every interface on a simulated feed of each size."""
    measurements = {}
    for size, (symbol_count, day_count) in FEED_SIZES.items():
        quotes, trades = kit.simulate_ticks(symbol_count, day_count, seed=7)
        with tempfile.TemporaryDirectory(dir=scratch_directory) as temporary_directory:
            directory = Path(temporary_directory).resolve()
            write_tick_files(directory, quotes, trades)
            feed_measurements = {"million quotes": len(quotes) / 1e6}
            feed_measurements |= measure_imports(directory)
            feed_measurements |= measure_runs(directory, quotes, trades)
            if find_spec("torch"):
                feed_measurements |= measure_networks(directory)
        measurements |= prefix_labels(f"{size}: ", feed_measurements)
    return measurements


def write_tick_files(directory: Path, quotes: pd.DataFrame, trades: pd.DataFrame) -> None:
    """Write the feed in each format that the benchmarks read."""
    quotes.to_parquet(directory / "quotes.parquet")
    quotes.rename(columns=TARDIS_COLUMN_NAMES).assign(exchange="x").to_csv(directory / "tardis.csv", index=False)
    trades.to_parquet(directory / "trades.parquet")
    trades.to_csv(directory / "trades.csv", index=False)
    by_minute = trades.groupby(["symbol", pd.Grouper(key="timestamp", freq="min")])
    by_minute.price.ohlc().assign(volume=by_minute["size"].sum()).to_csv(directory / "bars.csv")


def time_notebook(name: str, output_directory: Path, **parameters: object) -> float:
    """Return the seconds that papermill takes to execute a shipped notebook."""
    options = []
    for parameter, value in parameters.items():
        options += ["-p", parameter, value]
    file_name = f"{name}.ipynb"
    return run_python("-m", "papermill", f"notebooks/{file_name}", output_directory / file_name, *options).seconds


def measure_imports(directory: Path) -> Measurements:
    """Time the import of each file format."""
    measurements = {}
    for file_name in ("quotes.parquet", "tardis.csv", "trades.csv", "bars.csv"):
        path = directory / file_name
        call = time_call(partial(kit.import_ticks, path, out=directory / f"{file_name}-python"))
        command = run_kit("import", path, "--out", directory / f"{file_name}-command")
        measurements[f"import {file_name}, Python, s"] = call.seconds
        measurements[f"import {file_name}, command, s"] = command.seconds
    return measurements


def measure_runs(directory: Path, quotes: pd.DataFrame, trades: pd.DataFrame) -> Measurements:
    """Import the feed to the subdirectory ``data``, train forecast.yml in ``run``, and forecast the last day."""
    data_directory = directory / "data"
    run_directory = directory / "run"
    last_day = quotes.timestamp.max().normalize()
    last_day_ticks = [rows[rows.timestamp > last_day] for rows in (quotes, trades)]
    tick_files = {"quotes_file": directory / "quotes.parquet", "trades_file": directory / "trades.parquet"}

    import_call = time_call(lambda: kit.import_ticks(quotes, trades, out=data_directory, test_from=f"{last_day:%F}"))
    validation_call = time_call(partial(kit.cross_validate, kit.recipe("forecast"), data_directory))
    run_command = run_kit("run", "forecast", "--data", data_directory, "--out", run_directory)
    export_command = run_kit("export", "forecast", "--data", data_directory, "--out", directory / "export", "--check")
    notebook_seconds = time_notebook("08_own_ticks", directory, **tick_files)
    forecast_call = time_call(partial(kit.load(run_directory).forecast, *last_day_ticks), repeat_count=3)
    predict_command = run_kit("predict", run_directory, "--data", data_directory, "--out", directory / "forecast.csv")
    return {
        "import DataFrames, Python, s": import_call.seconds,
        "QLIKE, Python, s": validation_call.seconds,
        "QLIKE, command, s": run_command.seconds,
        "QLIKE, export, s": export_command.seconds,
        "notebook 08, s": notebook_seconds,
        "forecast, Python, s": forecast_call.seconds,
        "forecast, command, s": predict_command.seconds,
    }


def measure_networks(directory: Path) -> Measurements:
    """Time networks.yml on the directories that `measure_runs` wrote."""
    data_directory = directory / "data"
    arguments = ["networks", "--data", data_directory, "--out"]
    validation_call = time_call(partial(kit.cross_validate, kit.recipe("networks"), data_directory))
    return {
        "networks.yml, Python, s": validation_call.seconds,
        "networks.yml, kit run, s": run_kit("run", *arguments, directory / "networks-run").seconds,
        "networks.yml, kit export, s": run_kit("export", *arguments, directory / "networks-export", "--check").seconds,
        "notebook 09, s": time_notebook("09_networks", directory, data_dir=data_directory, out_dir=directory / "run"),
    }
