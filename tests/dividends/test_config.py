"""The study's params."""

from kit.dividends.config import DividendParams


def test_tuning_grid_excludes_key_set_under_model():
    params = DividendParams(model={"use": "svm", "svm": {"c": 3}}, tune={"svm": {"c": [1, 2], "gamma": ["1e-2", 0.1]}})

    candidates = params.expand_tuning_grids()["svm"].values()

    assert [(candidate.svm["c"], candidate.svm["gamma"]) for candidate in candidates] == [(3, 0.01), (3, 0.1)]
