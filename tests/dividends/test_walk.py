"""Walk-forward validation and calibration."""

import shutil

import numpy as np
import pandas as pd
import pytest

import kit
from kit.dividends.config import DividendParams
from kit.dividends.run import DividendRun
from kit.dividends.simulate import simulate_panel
from kit.dividends.walk import calibrate_scores, walk_forward
from kit.runs.workspace import Workspace

pytestmark = pytest.mark.xdist_group("dividend_walk_forward")

YEAR_COLUMN = "年份（年末）"
LABEL_COLUMN = "是否高转送"
FAST_SETTINGS = {
    "model": {"use": ["linear", "svm", "lightgbm"], "rounds": 15, "blend": "learnt", "svm": {"centres": 40}},
    "tune": {"svm": {"c": [0.1, 1], "gamma": [0.01, 0.1]}},
}


@pytest.fixture(scope="module")
def panel_directory(tmp_path_factory):
    return simulate_panel(tmp_path_factory.mktemp("dividends") / "panel", companies=300, seed=1)


@pytest.fixture(scope="module")
def original_result(panel_directory):
    return run_walk_forward(panel_directory)


def run_walk_forward(directory, **settings):
    run = DividendRun(DividendParams(data_dir=directory, **FAST_SETTINGS | settings), Workspace(directory))
    return walk_forward(run.dataset, run.candidates, run.params)


def copy_panel(source, destination, edit_yearly_table):
    path = shutil.copytree(source, destination) / "年数据.csv"
    edit_yearly_table(pd.read_csv(path, encoding="gbk")).to_csv(path, index=False, encoding="gbk")
    return destination


@pytest.mark.parametrize("first_corrupted_year", [4, 5])
def test_forecasts_ignore_data_of_same_and_later_years(
    panel_directory, original_result, tmp_path, first_corrupted_year
):
    def corrupt_table(table):
        is_corrupted = table[YEAR_COLUMN] >= first_corrupted_year
        table.loc[is_corrupted, LABEL_COLUMN] = 1 - table[LABEL_COLUMN]
        table.loc[is_corrupted, table.columns[3:]] *= -7
        return table

    corrupted = run_walk_forward(copy_panel(panel_directory, tmp_path / "corrupted", corrupt_table)).validation_years

    original = original_result.validation_years
    for year in range(4, first_corrupted_year + 1):
        pd.testing.assert_frame_equal(corrupted[year].forecasts, original[year].forecasts, check_exact=True)
        assert corrupted[year].settings == original[year].settings
        assert corrupted[year].positive_fractions == original[year].positive_fractions
    next_year = first_corrupted_year + 1
    assert not np.allclose(corrupted[next_year].forecasts.fusion, original[next_year].forecasts.fusion)


def test_final_forecast_equals_validation_forecast_of_longer_panel(panel_directory, original_result, tmp_path):
    directory = copy_panel(panel_directory, tmp_path / "truncated", lambda table: table[table[YEAR_COLUMN] < 6])

    result = run_walk_forward(directory)

    pd.testing.assert_frame_equal(result.final_year.forecasts, original_result.validation_years[6].forecasts)


def test_fusion_mean_probability_matches_observed_rate(original_result):
    assert original_result.oof.fusion.mean() == pytest.approx(original_result.oof.label.mean(), abs=0.04)


def test_fusion_beats_one_factor_benchmark(original_result):
    auc = original_result.compare_models().AUC

    assert auc["one factor"] > 0.55
    assert auc["fusion"] > auc["one factor"]


def test_base_rate_benchmark_scores_as_chance(original_result):
    metrics = original_result.compare_models().loc["base rate"]

    assert metrics["AUC"] == 0.5
    assert metrics["top 50"] == pytest.approx(metrics["PR-AUC"])


def test_walk_forward_accepts_custom_file_and_column_names(tmp_path):
    keys = [(f"T{index}", year) for index in range(80) for year in range(2010, 2015)]
    table = pd.DataFrame(keys, columns=["ticker", "fy"])
    table["small"] = np.random.default_rng(0).normal(size=len(table))  # also the name of an engineered factor
    table["split"] = (table.groupby("ticker").small.shift() < -0.5).astype(int)
    table.to_csv(tmp_path / "panel.csv", index=False)
    files = {"years": "panel.csv", "companies": None, "encoding": "utf-8"}

    result = run_walk_forward(tmp_path, files=files, columns={"stock": "ticker", "year": "fy", "label": "split"})

    assert result.benchmark_factor == "small"
    assert result.compute_importance().index[0] == "small"
    assert result.compare_models().AUC["one factor"] == 1
    assert set(result.rank_companies().year) == {2015}


def test_walk_forward_accepts_user_defined_classifier(panel_directory):
    result = run_walk_forward(panel_directory, model={"use": ["linear", "sklearn.naive_bayes.GaussianNB"]})

    assert result.compare_models().AUC["sklearn.naive_bayes.GaussianNB"] > 0.6


def test_run_rejects_too_few_label_years(panel_directory, tmp_path):
    directory = copy_panel(panel_directory, tmp_path / "truncated", lambda table: table[table[YEAR_COLUMN] < 4])

    with pytest.raises(kit.InputError, match="年数据.csv has 2 usable label years"):
        DividendRun(DividendParams(data_dir=directory), Workspace(tmp_path)).check()


@pytest.mark.parametrize("label", [[1, 0, 0, 0], [0, 0, 0, 1]], ids=["better_than_chance", "worse_than_chance"])
def test_calibration_preserves_order(label):
    probabilities = calibrate_scores(pd.Series([0.9, 0.8, 0.3, 0.1]), pd.Series(label), pd.Series([0.0, 0.5, 1.0]))

    assert (probabilities.diff().dropna() > 0).all()
