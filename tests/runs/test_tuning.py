import subprocess
import sys

import pytest

import kit
from tests.workspaces import QUICK_PARAMS

# Exits at once, like a killed process, in the first trial that builds a model.
KILLED_TUNING_SCRIPT = """
import os, kit.runs.tuning
kit.runs.tuning.build_member = lambda *_: os._exit(9)
kit.tune("quick", "data")
"""


def test_tune_resumes_after_kill_and_writes_extending_params(current_workspace, monkeypatch):
    monkeypatch.delattr("os.symlink")  # Windows denies symbolic links to most users
    (current_workspace / "params" / "quick.yml").write_text(QUICK_PARAMS)
    first_tuning = kit.tune("quick", "data", trials=2)
    killed_process = subprocess.run([sys.executable, "-c", KILLED_TUNING_SCRIPT], capture_output=True, text=True)

    tuning = kit.tune("quick", "data", trials=4)

    assert first_tuning.trials == 2
    assert killed_process.returncode == 9, killed_process.stderr
    assert tuning.trials == 5  # including the one that was killed
    assert tuning.unseen_time_ids == 12
    assert tuning.difference.difference == pytest.approx(tuning.after - tuning.before)
    assert tuning.path.read_text().startswith("extends: quick.yml")
    assert kit.load_params(tuning.path).model.rounds == 40


def test_tune_does_not_replace_other_file(market, tmp_path):
    path = tmp_path / "notes.csv"
    path.write_text("mine")

    with pytest.raises(kit.InputError, match="Name a new file with --write"):
        kit.tune("baseline", market, tmp_path / "tuning", write=path)

    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "mine"
