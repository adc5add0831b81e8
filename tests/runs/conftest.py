import shutil

import pytest

import kit


@pytest.fixture
def current_workspace(tmp_path, market, monkeypatch):
    """A new workspace that is the working directory, with a copy of the small market in data/."""
    root = kit.init(tmp_path / "workspace")
    shutil.copytree(market, root / "data")
    monkeypatch.chdir(root)
    return root


@pytest.fixture
def without_report_sections(monkeypatch):
    """Skip the report's ablation and charts, which take most of the time of `run.save`."""
    monkeypatch.setattr("kit.runs.volatility.build_report_sections", lambda *_: [])
