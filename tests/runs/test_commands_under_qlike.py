"""Saving, comparing, tuning and predicting on imported ticks, whose default loss is QLIKE."""

import json

import pandas as pd
import pytest

import kit
from kit.cli import main
from tests.workspaces import train_and_save

pytestmark = pytest.mark.xdist_group("commands_under_qlike")

CHANGES = ["model.use=linear", "folds.count=2"]


@pytest.fixture(scope="module")
def runs_directory(imported_feed, tmp_path_factory):
    """A directory with two runs, which are named after their losses."""
    root = tmp_path_factory.mktemp("losses")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        train_and_save("forecast", imported_feed.path, "qlike", CHANGES)
        patch.setattr("kit.runs.volatility.build_report_sections", lambda *_: [])  # one full report is enough
        train_and_save("forecast", imported_feed.path, "rmspe", [*CHANGES, "loss=rmspe"])
    return root


def test_metrics_use_qlike_by_default(runs_directory):
    metrics = json.loads((runs_directory / "qlike" / "metrics.json").read_text())
    oof = pd.read_parquet(runs_directory / "qlike" / "oof.parquet")

    assert metrics["loss"] == "qlike"
    assert "for the best benchmark" in " ".join(metrics["summary"])
    assert metrics["yardsticks"]["har"]["bias"] == pytest.approx(((oof.target / oof.har) ** 2).mean())
    assert metrics["coverage"] == oof.target.between(oof.low, oof.high).mean()


@pytest.mark.parametrize(("first", "second"), [("qlike", "rmspe"), ("rmspe", "qlike")])
def test_compare_ranks_by_loss_of_first_run(runs_directory, first, second):
    comparison = kit.compare(runs_directory / first, runs_directory / second)

    losses = comparison.scores[first]
    assert comparison.scores.difference[second] == pytest.approx(losses[second] - losses[first])
    assert losses.is_monotonic_increasing
    assert f"Ranked by {first.upper()}" in str(comparison)


def test_tune_uses_qlike_by_default(imported_feed, tmp_path):
    tuning = kit.tune("forecast", imported_feed.path, tmp_path, CHANGES, trials=2)

    assert tuning.loss == "qlike"


def test_predict_writes_intervals_and_prints_qlike(runs_directory, feed, imported_feed, tmp_path, capsys):
    path = tmp_path / "forecast.csv"
    unsplit_data = kit.DataFolder(kit.import_ticks(*feed, out=tmp_path / "unsplit").out)
    horizon_starts = unsplit_data.starts + pd.Timedelta("10min")
    outcomes = unsplit_data.target.rename(unsplit_data.symbols, level=0).rename(horizon_starts, level=1)

    status = main(["predict", str(runs_directory / "qlike"), "--data", str(imported_feed.path), "--out", str(path)])

    table = pd.read_csv(path, parse_dates=["start"])
    expected_qlike = kit.qlike(outcomes[list(zip(table.symbol, table.start, strict=True))], table.forecast)
    assert status == 0
    assert " ".join(table) == "row_id target symbol start end forecast low high annualised flag"
    assert f"QLIKE {expected_qlike:.4f}" in capsys.readouterr().out
