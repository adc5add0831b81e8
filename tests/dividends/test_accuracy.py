"""The dividend study's score on the real data."""

import pytest

import kit
from kit.dividends.run import DividendRun
from kit.dividends.walk import FUSION, walk_forward
from kit.runs.workspace import Workspace


def test_auc_on_contest_data(real_data, tmp_path):
    run = DividendRun(kit.load_params("dividends", real_data / "dividends", tmp_path), Workspace(tmp_path))

    auc = walk_forward(run.dataset, run.candidates, run.params).compare_models().AUC

    assert auc[FUSION] == pytest.approx(0.791, abs=0.0015)
