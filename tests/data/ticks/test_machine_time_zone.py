"""An import does not depend on the time zone of the machine."""

import os
import subprocess
import sys

import pandas as pd
import pytest

import kit

# DuckDB reads TZ once per process, so each value needs its own interpreter.
IMPORT_SCRIPT = """
import sys, pathlib, kit
for path in pathlib.Path(sys.argv[1]).glob("*.csv"):
    kit.import_ticks(path, out=path.with_suffix(""), timezone="Europe/Berlin")
"""
UTC_SUFFIXES = {"letter": "Z", "name": " UTC", "offset": "+00:00"}


@pytest.mark.parametrize("machine_zone", ["America/New_York", "Asia/Tokyo"])
def test_import_reads_utc_suffix_as_utc(ticks, tmp_path, machine_zone):
    for name, suffix in UTC_SUFFIXES.items():
        timestamps = ticks.timestamp.dt.strftime("%Y-%m-%dT%H:%M:%S.%f") + suffix
        ticks.assign(timestamp=timestamps).to_csv(tmp_path / f"{name}.csv", index=False)

    subprocess.run([sys.executable, "-c", IMPORT_SCRIPT, tmp_path], env=os.environ | {"TZ": machine_zone}, check=True)

    first_starts = {name: kit.DataFolder(tmp_path / name).starts.min() for name in UTC_SUFFIXES}
    assert first_starts == dict.fromkeys(UTC_SUFFIXES, pd.Timestamp("2024-01-16 10:30"))  # 09:30 UTC
