"""Reading and joining the study's tables."""

import numpy as np
import pytest

from kit.dividends.config import DividendParams
from kit.dividends.panel import read_panel
from kit.errors import InputError

HEADER = "股票编号,年份（年末）,是否高转送"
YEARLY_CSV = f"{HEADER}\n1,1,0\n2,1,1\n"
DAILY_CSV = """\
股票编号,年,月,日,收盘价,总市值,状态
1,1,12,30,9,40,正常
1,1,2,1,8,10,正常
1,2,1,4,7,99,正常
1,1,3,1,8,,停牌
"""


def test_read_panel_drops_years_before_listing(write_tables):
    yearly_csv = HEADER + "".join(f"\n1,{year},0" for year in range(1, 7))

    panel = read_panel(write_tables(yearly_csv, "股票编号,上市年限\n1,3\n"), DividendParams())

    assert panel.role_columns.years_listed.to_dict() == {("1", 5): 1, ("1", 6): 2}


def test_read_panel_excludes_dates_and_adjusted_prices(write_tables):
    yearly_csv = f"{HEADER},高转送除权日,前复权收盘价,存货\n1,1,1,4月25日,3,7\n2,1,0,,4,\n"

    panel = read_panel(write_tables(yearly_csv), DividendParams())

    assert panel.excluded_columns == {"高转送除权日": "text or dates", "前复权收盘价": "adjusted price"}
    assert list(panel.other_columns) == ["存货"]


def test_read_panel_accepts_variants_of_labels_and_headers(write_tables):
    yearly_csv = f"{HEADER},营业总收入同比增长（%）\n1,1,是,12\n2,1,否,\n"

    panel = read_panel(write_tables(yearly_csv), DividendParams())

    assert panel.role_columns.paid.tolist() == [1, 0]
    assert panel.role_columns.revenue_growth.iloc[0] == 12
    assert panel.other_columns.columns.empty


@pytest.mark.parametrize("ratio_per", [1, 10])
def test_read_panel_labels_five_new_shares_per_ten_as_high(write_tables, ratio_per):
    yearly_csv = (
        f"股票编号,年份（年末）,送转\n1,1,{0.5 * ratio_per}\n2,1,{0.49 * ratio_per}\n1,2,\n2,2,{ratio_per}\n1,3,\n"
    )

    panel = read_panel(write_tables(yearly_csv), DividendParams(columns={"share_ratio": "送转"}, ratio_per=ratio_per))

    np.testing.assert_array_equal(panel.role_columns.paid, [1, 0, np.nan, 0, 1])


def test_read_panel_matches_ids_without_leading_zeros(write_tables):
    panel = read_panel(write_tables(f"{HEADER}\n000001,6,0\n1.0,7,0\n"), DividendParams())

    assert panel.role_columns.years_listed.to_dict() == {("000001", 6): 19, ("000001", 7): 20}


def test_read_panel_summarizes_daily_table_by_year(write_tables):
    daily_csv = DAILY_CSV + "".join(f"2,1,1,{day},5,{day},正常\n" for day in range(21, 0, -1))

    panel = read_panel(write_tables(YEARLY_CSV, days=daily_csv), DividendParams())

    assert panel.other_columns.to_dict("list") == {"总市值 (daily mean)": [25, 11], "总市值 (last day)": [40, 21]}
    assert panel.excluded_columns == {"收盘价": "adjusted price", "状态": "text or dates"}


def test_read_panel_includes_prices_if_enabled(write_tables):
    panel = read_panel(write_tables(YEARLY_CSV, days=DAILY_CSV), DividendParams(leaks={"prices": True}))

    assert panel.other_columns["收盘价 (last day)"].iloc[0] == 9


@pytest.mark.parametrize(
    ("tables", "settings", "message"),
    [
        ({"years": None}, {}, "年数据.csv does not exist"),
        ({"years": HEADER}, {}, "has no rows"),
        ({"years": "股票编号,年份（年末）\n1,1\n"}, {}, "no column '是否高转送'.*the names under `columns`"),
        ({"years": YEARLY_CSV + "01,1,0\n"}, {}, "line 4 repeats .* line 2"),
        ({"years": YEARLY_CSV + ",2,0\n"}, {}, "line 4: 股票编号 '' is missing"),
        ({"years": YEARLY_CSV + "1,2,0.8\n"}, {}, "line 4: .* is not 0 or 1.*share_ratio"),
        (
            {"years": f"{HEADER},存货\n1,1,0,5\n1,2,0,6\n1,3,0,7万\n"},
            {},
            "line 4: 存货 '7万' is not a number.*columns.ignore",
        ),
        ({"years": f"{HEADER}\n1,2015,0\n"}, {}, "listed_as_of is 7"),
        ({"companies": "股票编号,上市年限\n8,1\n"}, {}, "No row of .*基础数据.csv matches"),
        ({"days": DAILY_CSV + "1,x,1,1,1,1,1\n"}, {}, "日数据.csv, line 6"),
        ({"encoding": "utf-8"}, {}, "files.encoding"),
        ({}, {"columns": {"assets": "total"}}, "columns.assets: there is no column 'total'"),
        ({}, {"columns": {"ignore": "total"}}, "columns.ignore: .* 'total'"),
        ({}, {"files": {"days": "daily.csv"}}, "daily.csv does not exist"),
    ],
)
def test_read_panel_names_cause_of_invalid_input(write_tables, tables, settings, message):
    directory = write_tables(**{"years": YEARLY_CSV} | tables)

    with pytest.raises(InputError, match=message):
        read_panel(directory, DividendParams(**settings))
