"""Measures the time of a function call, and the time and peak memory of a process."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import psutil

Measurements = dict[str, float]  # the values by label; a label ends in the unit, if there is one

MEMORY_POLL_SECONDS = 0.1


class CallTiming(NamedTuple):
    """The shortest wall-clock time of repeated calls, and the last call's result."""

    seconds: float
    result: Any


class ProcessUsage(NamedTuple):
    """The wall-clock time of a process, and the peak resident memory of it and its children together."""

    seconds: float
    peak_gigabytes: float


def time_call(function: Callable[[], Any], repeat_count: int = 1) -> CallTiming:
    """Call `function` `repeat_count` times, and keep the shortest time."""
    durations = []
    for _ in range(repeat_count):
        start_time = time.perf_counter()
        result = function()
        durations.append(time.perf_counter() - start_time)
    return CallTiming(min(durations), result)


def run_python(
    *arguments: object, expected_status: int = 0, environment: Mapping[str, str] | None = None
) -> ProcessUsage:
    """Run ``python ARGUMENTS`` with the additional variables `environment`, and measure it."""
    start_time = time.perf_counter()
    process = psutil.Popen(
        [sys.executable, *map(str, arguments)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        env=os.environ | dict(environment or {}),
    )
    peak_bytes = 0
    while True:
        try:
            _, error_output = process.communicate(timeout=MEMORY_POLL_SECONDS)
            break
        except subprocess.TimeoutExpired:
            with suppress(psutil.Error):  # a process may exit while it is inspected
                process_tree = [process, *process.children(recursive=True)]
                peak_bytes = max(peak_bytes, sum(member.memory_info().rss for member in process_tree))
    if process.returncode != expected_status:
        raise RuntimeError(error_output.decode())
    return ProcessUsage(time.perf_counter() - start_time, peak_bytes / 1e9)


def run_kit(*arguments: object, expected_status: int = 0) -> ProcessUsage:
    """Run ``kit ARGUMENTS``, and measure it."""
    return run_python("-m", "kit", *arguments, expected_status=expected_status)


def prefix_labels(prefix: str, measurements: Measurements) -> Measurements:
    """Return the measurements with `prefix` before each label."""
    return {prefix + label: value for label, value in measurements.items()}
