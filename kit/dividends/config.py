"""The params schema of the dividend study. The defaults describe the files of the 8th Teddy Cup.

A high stock dividend is at least 5 new shares per 10 held, and a factor is a predictor column. The default files number
their years from 1, not by the calendar.
"""

import codecs
from itertools import product
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator

from kit.runs.schema import ModelParams, ParamsSection, RunParams, Seed


def _to_list(value: Any) -> Any:
    """Accept null or a single value where a list is expected."""
    if value is None:
        return []
    return value if isinstance(value, list | tuple) else [value]


NameList = Annotated[list[str], BeforeValidator(_to_list)]
ModelName = Literal["lightgbm", "goss", "xgboost", "catboost", "forest", "svm", "linear", "mlp"]
TuningGrid = dict[str, Annotated[list[Any], BeforeValidator(_to_list)]]


class FileParams(ParamsSection):
    """The section ``files``: the names and the encoding of the tables."""

    encoding: str = Field("gbk", description="The text encoding of all the files.")
    years: str = Field("年数据.csv", description="The CSV file with one row per company and year.")
    companies: str | None = Field("基础数据.csv", description="The CSV file with one row per company, or null.")
    days: str | None = Field(
        "日数据.csv",
        description="The CSV file with one row per company and day, or null. The default file may be absent.",
    )

    @field_validator("encoding")
    @classmethod
    def _normalize_encoding(cls, name: str) -> str:
        """Reject an unknown encoding, and map UTF-8's variants (utf8, utf-8-sig) to the CSV reader's name, utf-8."""
        try:
            "".encode(name)
        except LookupError:
            raise ValueError("use the name of a text encoding, such as gbk or utf-8") from None
        return "utf-8" if codecs.lookup(name).name.startswith("utf-8") else name


class FinancialColumnParams(ParamsSection):
    """The names of the yearly columns from which the engineered factors are computed. Any may be absent."""

    payout: str | None = Field(
        "每股送转",
        description="New shares per share plus cash in yuan per share, added as plain numbers despite their units.",
    )
    shares: str | None = Field("实收资本(或股本)", description="The number of shares.")
    reserves: str | None = Field("每股资本公积(元/股)", description="Capital reserves per share.")
    undistributed: str | None = Field("每股未分配利润(元/股)", description="Undistributed profit per share.")
    undistributed_total: str | None = Field("未分配利润", description="Undistributed profit of the whole company.")
    earnings: str | None = Field("每股收益(期末摊薄，元/股)", description="Earnings per share.")
    book_value: str | None = Field("每股净资产(元/股)", description="Net assets per share.")
    cash_flow: str | None = Field("每股现金流量净额(元/股)", description="Net cash flow per share.")
    revenue_growth: str | None = Field("营业总收入同必增长(%)", description="Growth of revenue, in percent.")
    liabilities: str | None = Field("负债合计", description="Total liabilities.")
    assets: str | None = Field("资产总计", description="Total assets.")


class ColumnParams(FinancialColumnParams):
    """The section ``columns``: the name of the column for each role."""

    stock: str = Field("股票编号", description="The company's id, in every table.")
    year: str = Field("年份（年末）", description="The year, in the yearly table.")
    label: str = Field("是否高转送", description="1 if the row's own year had a high stock dividend, else 0.")
    share_ratio: str | None = Field(
        None,
        description="New (bonus and converted) shares per `ratio_per` held. If set, `label` is not read, and the label "
        "is share_ratio / ratio_per >= 0.5.",
    )
    listed_years: str | None = Field(
        "上市年限",
        description="The number of years listed as of the year `listed_as_of`, counting the listing year as 1.",
    )
    industry: str | None = Field("所属行业", description="The industry, in the company table.")
    tags: str | None = Field(
        "所属概念板块", description="Concept tags (investment-topic labels), separated by `;`, in the company table."
    )
    date: NameList = Field(
        ["年", "月", "日"], min_length=1, max_length=3, description="Year, month and day, in the daily table."
    )
    prices: NameList = Field(
        ["开盘价", "最高价", "最低价", "收盘价", "均价", "复权", "adjusted", "adjclose"],
        description="Name substrings that mark adjusted price columns, which are excluded without `leaks.prices`.",
    )
    ignore: NameList = Field([], description="Yearly or daily columns to exclude.")


class LeakParams(ParamsSection):
    """The section ``leaks``: whether to use the columns that contain future information."""

    tags: bool = Field(False, description="Use the concept tags, a snapshot taken after the last year.")
    prices: bool = Field(False, description="Use adjusted prices, which reveal later stock dividends.")


class SelectionParams(ParamsSection):
    """The section ``selection``: outlier clipping and factor selection.

    Selection has two stages: a filter by missing fraction and correlation, then a linear SVM with an L1 penalty.
    """

    clip: float = Field(
        0.005, gt=0, lt=0.5, description="A factor's percentile rank, as a fraction, is clipped to [clip, 1 - clip]."
    )
    max_missing: float = Field(
        0.8,
        ge=0,
        lt=1,
        description="The filter drops a factor that is missing in more than this fraction of training rows.",
    )
    max_correlation: float = Field(
        0.98,
        gt=0,
        le=1,
        description="Of two factors whose absolute correlation exceeds this, the filter drops the one that is less "
        "correlated with the label.",
    )
    keep: int = Field(
        80,
        ge=1,
        description="The maximum number of factors that the filter keeps, by absolute correlation with the label.",
    )
    c: float = Field(
        0.1, gt=0, description="The SVM's C, the inverse strength of its L1 penalty. Smaller keeps fewer factors."
    )


class PanelSimulationParams(ParamsSection):
    """The section ``simulate``: the arguments of `kit.dividends.simulate.simulate_panel`."""

    companies: int = Field(600, ge=100, description="Companies in the panel simulated when there is no `data_dir`.")
    seed: Seed = Field(0, description="The seed of the simulation.")


class DividendParams(RunParams):
    """The params of the high stock dividend study."""

    study: str = Field("dividends", description="Which study the other keys belong to.")
    notebooks: list[str] = Field(
        ["dividends/01_factors", "dividends/02_models"],
        min_length=1,
        description="The notebooks that a run executes, in order.",
    )
    files: FileParams = Field(FileParams(), description="The files in the data directory.")
    columns: ColumnParams = Field(ColumnParams(), description="The column names in the files.")
    listed_as_of: int = Field(
        7, description="The year in which `columns.listed_years` was counted, in the numbering of `columns.year`."
    )
    ratio_per: int = Field(1, ge=1, description="`columns.share_ratio` counts new shares per this many held.")
    state_tags: NameList = Field(["地方国企", "央企"], description="The concept tags that mark a state-owned company.")
    leaks: LeakParams = Field(LeakParams(), description="Columns with look-ahead bias. They are off by default.")
    selection: SelectionParams = Field(SelectionParams(), description="Cleaning and factor selection.")
    tune: dict[ModelName, TuningGrid] = Field(
        {}, description="For each model, the values to try for each key. A key set under `model` is not tuned."
    )
    top: int = Field(
        50, ge=1, description="The number of highest-ranked companies per year over which precision is computed."
    )
    simulate: PanelSimulationParams = Field(PanelSimulationParams(), description="The simulated panel.")

    def expand_tuning_grids(self) -> dict[str, dict[str, ModelParams]]:
        """Build the params of every combination of `tune` values, for each model in ``model.use``.

        Returns
        -------
        dict of str to dict of str to ModelParams
            By model name, and then by a setting such as ``c=1, gamma=0.01``. An untuned model has the setting "".
        """
        grids = self.model_dump()["tune"]
        candidates: dict[str, dict[str, ModelParams]] = {}
        for name in self.model.use:
            fixed_values = getattr(self.model, name, {})
            grid = {key: values for key, values in grids.get(name, {}).items() if values and key not in fixed_values}
            candidates[name] = {}
            for combination in product(*grid.values()):
                tuned_values = dict(zip(grid, combination, strict=True))
                model_params = self.model.model_dump() | {"use": [name]}
                if tuned_values:
                    model_params[name] = fixed_values | tuned_values
                setting = ", ".join(f"{key}={value}" for key, value in tuned_values.items())
                candidates[name][setting] = ModelParams(**model_params)
        return candidates
