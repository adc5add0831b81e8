"""`kit features`, `kit --version`, and the exit status for invalid input."""

import numpy as np
import pandas as pd
import pytest

import kit
from kit.cli import main
from tests.workspaces import run_command


def test_features_command_writes_table_for_each_split(market, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    status = main(["features", "params/clusters.yml", "--data", str(market), "--out", "."])

    assert status == 0
    for split in ("train", "test"):
        table = pd.read_parquet(f"features_{split}.parquet")
        assert table.shape[1] == 89
        assert table.index.equals(kit.DataFolder(market).keys(split))
        assert not np.isinf(table).any().any()


def test_write_features_does_not_replace_other_file(market, tmp_path):
    path = tmp_path / "features_test.parquet"
    path.write_text("mine")

    with pytest.raises(kit.InputError, match="not written by `kit features`"):
        kit.write_features("baseline", market, tmp_path)

    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "mine"


def test_write_features_replaces_earlier_tables(market, tmp_path):
    expected = kit.write_features("baseline", market, tmp_path)

    assert kit.write_features("baseline", market, tmp_path) == expected


def test_version_option_prints_version():
    assert run_command("--version").stdout == f"kit {kit.__version__}\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "--set", "notebooks=[01_ed]"], "Did you mean '01_eda'"),
        (["run", "--data", "nowhere"], "does not exist"),
        (["run", "--set", "data.simulate.buckets=4"], "lower folds.count"),
        (["predict", ".", "--data", ".", "--out", "x.csv"], "no saved forecaster"),
    ],
)
def test_main_returns_2_for_invalid_input(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    status = main(arguments)

    assert status == 2
    assert message in capsys.readouterr().err


def test_process_exits_with_2_for_invalid_input(tmp_path):
    process = run_command("run", "--set", "folds.cuont=3", cwd=tmp_path, status=2)

    assert "Did you mean 'count'" in process.stderr
