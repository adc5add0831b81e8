"""The isolation and the validation of `kit export --check`."""

import pandas as pd
import pytest

import kit
from kit.errors import NotebookError
from kit.runs.kaggle import exporter
from kit.runs.kaggle.dry_run import read_submission
from kit.runs.kaggle.library import Library


def test_dry_run_cannot_import_installed_kit(market, tmp_path, monkeypatch):
    monkeypatch.setattr(exporter, "collect_library", lambda **_: Library(files={}, unknown_imports=[]))

    with pytest.raises(NotebookError, match="dry run failed.*installed kit is hidden"):
        kit.export("baseline", tmp_path / "out", check=True, data=market)

    assert "ImportError" in (tmp_path / "out" / "rehearsal.ipynb").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,target\n0-4,1\n0-5,1", "columns"),
        ("row_id,target\n0-4,1", "row_ids"),
        ("row_id,target\n0-4,1\n0-4,1", "row_ids"),
        ("row_id,target\n0-4,1\n0-5,", "such as 0-5"),
        ("row_id,target\n0-4,inf\n0-5,1", "such as 0-4"),
    ],
)
def test_read_submission_rejects_invalid_file(tmp_path, text, message):
    (tmp_path / "submission.csv").write_text(text)

    with pytest.raises(NotebookError, match=message):
        read_submission(tmp_path / "submission.csv", pd.Series(["0-4", "0-5"]))
