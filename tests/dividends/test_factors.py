"""The engineered factors and the label."""

import numpy as np

from kit.dividends.config import DividendParams
from kit.dividends.factors import build_dataset
from kit.dividends.panel import read_panel

YEARLY_CSV = """\
股票编号,年份（年末）,是否高转送,每股送转,每股资本公积(元/股),每股未分配利润(元/股),未分配利润,每股收益(期末摊薄，元/股),负债合计,资产总计
1,1,1,1.3,4,2,2e8,1,30,100
1,2,0,0.1,1.5,1,2e8,0.6,50,200
2,1,0,0,1,0,0,-0.2,10,0
"""
COMPANY_CSV = "股票编号,上市年限,所属概念板块\n1,9,央企;高送转概念\n2,20,国家队\n"
EXPECTED_FACTORS = {
    "reserves_plus_undistributed": [6, 2.5, 1],
    "debt_ratio": [0.3, 0.25, np.nan],
    "shares": [1e8, 2e8, np.nan],
    "few_shares": [1, 0, np.nan],
    "growing": [np.nan, 1, np.nan],
    "newly_listed": [1, 0, 0],
    "paid_this_year": [1, 0, 0],
    "capacity_after_payout": [3, 2.5, 1],
    "cash_last_year": [np.nan, 0.3, np.nan],
    "share_growth": [0, 1, np.nan],
    "paid_so_far": [1, 0.5, 0],
    "years_since_paid": [0, 1, 99],
}


def read_dataset(directory, **settings):
    params = DividendParams(**settings)
    return build_dataset(read_panel(directory, params), params)


def test_label_and_lags_cross_neither_missing_year_nor_company(write_tables):
    directory = write_tables(
        "股票编号,年份（年末）,是否高转送,每股送转\n1,4,1,1\n1,1,0,0.2\n2,5,1,1\n1,2,1,1\n2,6,0,0\n"
    )

    data = read_dataset(directory)

    assert data.label.dropna().to_dict() == {("1", 2): 1, ("2", 6): 0}
    assert data.label.index[data.label.isna()].tolist() == [("1", 3), ("1", 5), ("2", 7)]
    np.testing.assert_array_equal(data.factors.payout_last_year["1"], [np.nan, 0.2, np.nan])


def test_factors_match_values_computed_by_hand(write_tables):
    factors = read_dataset(write_tables(YEARLY_CSV, COMPANY_CSV)).factors

    for name, expected_values in EXPECTED_FACTORS.items():
        np.testing.assert_allclose(factors[name], expected_values, err_msg=name)


def test_tag_factors_are_unavailable_by_default(write_tables):
    data = read_dataset(write_tables(YEARLY_CSV, COMPANY_CSV))

    assert {"state_owned", "revenue_growth"} <= set(data.unavailable_factors)
    assert "state_owned" not in data.factors
    assert [name for name in data.factors if "tag" in name] == []


def test_state_owned_is_read_from_tags_if_enabled(write_tables):
    data = read_dataset(write_tables(YEARLY_CSV, COMPANY_CSV), leaks={"tags": True})

    assert data.factors.state_owned.tolist() == [1, 1, 0]
