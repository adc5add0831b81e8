"""Time and memory on other sizes and shapes of data, and the startup time of the command."""

import shutil
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import pandas as pd

import kit
from benchmarks.timing import Measurements, run_kit, run_python, time_call
from kit.features.sets import CLUSTERS

TABLE_BYTES_PER_ROW = 89 * 8  # the float64 columns of clusters.yml
INPUT_ERROR_STATUS = 2
BUILD_FEATURES_SCRIPT = """
import sys
import kit
from kit.features.sets import CLUSTERS

kit.build_features(kit.DataFolder(sys.argv[1]), CLUSTERS)
"""
ALLOCATOR_ENVIRONMENTS = {
    "default": {},
    # glibc then returns each large block to the system immediately, as other systems' allocators do.
    "without retention": {"MALLOC_MMAP_THRESHOLD_": "131072"},
}


def measure_shapes(data_directories: dict[str, Path]) -> Measurements:
    """Measure the columns of clusters.yml on each market: the time in this process, and the memory in a new one."""
    measurements = {}
    for shape, directory in data_directories.items():
        build_table = partial(kit.build_features, kit.DataFolder(directory), CLUSTERS)
        measurements[f"{shape}, s"] = time_call(build_table, repeat_count=3).seconds
        measurements[f"{shape}, GB"] = run_python("-c", BUILD_FEATURES_SCRIPT, directory).peak_gigabytes
    arguments = ["-c", BUILD_FEATURES_SCRIPT, data_directories["competition"]]
    for allocator, environment in ALLOCATOR_ENVIRONMENTS.items():
        durations = [run_python(*arguments, environment=environment).seconds for _ in range(2)]
        measurements[f"new process, glibc {allocator}, s"] = min(durations)
    return measurements


def replicate_stocks(data_directory: Path, output_directory: Path, copy_count: int) -> int:
    """Write a data directory with `copy_count` symbolic links to each stock, and return its number of buckets."""
    shutil.rmtree(output_directory, ignore_errors=True)
    targets = pd.read_csv(data_directory / "train.csv")
    stock_count = targets.stock_id.max() + 1
    for source in ("book_train.parquet", "trade_train.parquet"):
        (output_directory / source).mkdir(parents=True)
        for stock_id in range(copy_count * stock_count):
            partition = data_directory.resolve() / source / f"stock_id={stock_id % stock_count}"
            (output_directory / source / f"stock_id={stock_id}").symlink_to(partition)
    copies = [targets.assign(stock_id=targets.stock_id + index * stock_count) for index in range(copy_count)]
    pd.concat(copies).to_csv(output_directory / "train.csv", index=False)
    return copy_count * len(targets)


def measure_tenfold_data(data_directory: Path, scratch_directory: Path) -> Measurements:
    """Measure the columns of clusters.yml on the market, and on ten times its stocks."""
    measurements = {}
    replicated_directory = scratch_directory / "replicated"
    for copy_count in (1, 10):
        bucket_count = replicate_stocks(data_directory, replicated_directory, copy_count)
        usage = run_python("-c", BUILD_FEATURES_SCRIPT, replicated_directory)
        table_gigabytes = bucket_count * TABLE_BYTES_PER_ROW / 1e9
        measurements[f"{copy_count}x, s"] = usage.seconds
        measurements[f"{copy_count}x, excluding the table, GB"] = usage.peak_gigabytes - table_gigabytes
    return measurements


def measure_commands(data_directory: Path, scratch_directory: Path) -> Measurements:
    """Measure ``kit features``, ``run``, ``predict`` and ``export``."""
    output_directory = scratch_directory / "commands"
    run_directory = output_directory / "run"
    shutil.rmtree(output_directory, ignore_errors=True)
    arguments_by_command = {
        "features": ["params/clusters.yml", "--data", data_directory, "--out", output_directory / "features"],
        "run": ["params/forecast.yml", "--data", data_directory, "--out", run_directory],
        "predict": [run_directory, "--data", data_directory, "--out", output_directory / "forecast.csv"],
        "export": ["--from-run", run_directory, "--out", output_directory / "kaggle"],
    }
    measurements = {}
    for command, arguments in arguments_by_command.items():
        usage = run_kit(command, *arguments)
        measurements[f"kit {command}, s"] = usage.seconds
        measurements[f"kit {command}, GB"] = usage.peak_gigabytes
    return measurements


def measure_networks(data_directory: Path, scratch_directory: Path) -> Measurements:
    """Measure a run of networks.yml, and one of only its CNN."""
    if not find_spec("torch"):
        print("  skipped: PyTorch is not installed")
        return {}
    measurements = {}
    run_directory = scratch_directory / "networks"
    for label, options in {"networks.yml": [], "CNN only": ["--set", "model.use=cnn"]}.items():
        shutil.rmtree(run_directory, ignore_errors=True)
        usage = run_kit("run", "params/networks.yml", "--data", data_directory, "--out", run_directory, *options)
        measurements[f"{label}, s"] = usage.seconds
        measurements[f"{label}, GB"] = usage.peak_gigabytes
    return measurements


def measure_startup() -> Measurements:
    """Time the commands that must respond immediately."""
    cases = [
        ("kit --help, s", ["--help"], 0),
        ("misspelled key, s", ["run", "--set", "folds.cuont=3"], INPUT_ERROR_STATUS),
        ("misspelled LightGBM key, s", ["run", "--set", "model.lightgbm.num_leafs=3"], INPUT_ERROR_STATUS),
    ]
    return {
        label: min(run_kit(*arguments, expected_status=status).seconds for _ in range(3))
        for label, arguments, status in cases
    }
