"""The engineered factors and next year's label. A row's factors depend only on its own year and earlier ones.

A factor is a predictor column. The parameter `figures` is a table with a column for each field of
`FinancialColumnParams`, plus ``years_listed`` and ``paid``, which is 1 in a year with a high stock dividend (at least 5
new shares per 10 held). Its rows are sorted by company and year. A column that the data lacks is all NaN.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from kit.dividends.config import DividendParams, FinancialColumnParams
from kit.dividends.panel import CompanyPanel

CLASSIC_FACTOR = "reserves_plus_undistributed"
LOW_SHARE_COUNT = 150e6
MAX_NEWLY_LISTED_YEARS = 3
MAX_YOUNG_COMPANY_YEARS = 6
NEVER_PAID_YEARS = 99  # the value of years_since_paid before a company's first high stock dividend
SMALL_COMPANY_QUANTILE = 0.3
CASH_PAYOUT_FRACTION = 0.3  # the assumed cash dividend, as a fraction of earnings
SMALL_SHARE_GROWTH = 0.05  # a smaller change of the share count suggests an employee stock plan
MIN_TAG_FREQUENCY = 0.02  # the fraction of rows that a concept tag (investment-topic label) needs to become a factor
REVENUE_GROWTH_BOUNDS_PERCENT = (-50, 100)
# The published study's factors, and the roles under `columns` from which each is computed.
PUBLISHED_FACTOR_INPUTS = {
    CLASSIC_FACTOR: "reserves and undistributed",
    "debt_ratio": "liabilities and assets",
    "few_shares": "shares, or undistributed_total and undistributed",
    "growing": "revenue_growth or earnings",
    "small": "assets, or shares and book_value",
    "newly_listed": "listed_years",
    "state_owned": "tags, with leaks.tags",
    "paid_this_year": "label",
}


@dataclass(frozen=True)
class Dataset:
    """Factors and labels, indexed by (stock_id, year), where ``year`` is the one to forecast.

    Attributes
    ----------
    factors : pandas.DataFrame
        The values from the year before.
    label : pandas.Series
        1 for a high stock dividend, 0 for none, and NaN if unknown.
    unavailable_factors : list of str
        The engineered factors whose inputs the data lacks.
    """

    factors: pd.DataFrame
    label: pd.Series
    unavailable_factors: list[str]

    @property
    def years(self) -> np.ndarray:
        """The forecast year of each row."""
        return self.label.index.get_level_values("year").to_numpy()


def build_dataset(panel: CompanyPanel, params: DividendParams) -> Dataset:
    """Compute the engineered factors, append the panel's other columns, and pair each row with next year's label."""
    role_columns = panel.role_columns
    engineered = _compute_financial_factors(role_columns).join(_compute_tag_factors(role_columns, params))
    unavailable_factors = [name for name in engineered if engineered[name].isna().all()]
    engineered = engineered.drop(columns=unavailable_factors)
    if "industry" in role_columns:
        engineered["industry"] = role_columns.industry.replace("", None).astype("category")
    names_on_collision = {name: f"{name} (file)" for name in engineered}
    factors = engineered.join(panel.other_columns.rename(columns=names_on_collision))
    label = _lag(role_columns.paid, year_count=-1).rename("label")
    forecast_index = _add_years(label.index, 1)
    return Dataset(factors.set_axis(forecast_index), label.set_axis(forecast_index), unavailable_factors)


def _compute_financial_factors(role_columns: pd.DataFrame) -> pd.DataFrame:
    figures = role_columns.reindex(columns=[*FinancialColumnParams.model_fields, "paid", "years_listed"]).astype(float)
    implied_shares = figures.undistributed_total / figures.undistributed
    figures["shares"] = _mask_non_positive(figures.shares).fillna(_mask_non_positive(implied_shares))
    groups = [
        figures.drop(columns=["paid", "undistributed_total", "liabilities", "assets"]),
        _compute_published_factors(figures),
        _compute_post_payout_factors(figures),
        _compute_growth_factors(figures),
        _compute_payout_history_factors(figures),
    ]
    factors = pd.concat(groups, axis=1)
    factors["usual_cash"] = factors.cash_last_year.fillna(factors.cash_payout)
    return factors.replace([np.inf, -np.inf], np.nan)


def _compute_tag_factors(role_columns: pd.DataFrame, params: DividendParams) -> pd.DataFrame:
    """Compute ``state_owned`` and an indicator for each frequent concept tag, if ``leaks.tags`` allows it."""
    if not params.leaks.tags or "tags" not in role_columns:
        return pd.DataFrame({"state_owned": np.nan}, role_columns.index)
    tags = role_columns.tags.fillna("").str.replace(r"\s*[;；]\s*", ";", regex=True)
    indicators = tags.str.get_dummies(";").astype(float)
    state_owned = indicators.reindex(columns=params.state_tags, fill_value=0.0).max(axis=1)
    frequent_indicators = indicators.loc[:, indicators.mean() >= MIN_TAG_FREQUENCY]
    return frequent_indicators.add_prefix("tag ").assign(state_owned=state_owned)


def _compute_published_factors(figures: pd.DataFrame) -> pd.DataFrame:
    size = figures.assets.fillna(figures.shares * figures.book_value)
    size_quantile = size.groupby("year").rank(pct=True)
    profit = (figures.earnings * figures.shares).fillna(figures.earnings)
    min_growth = np.fmin(figures.revenue_growth, profit - _lag(profit))  # only its sign is used
    factors = {
        CLASSIC_FACTOR: figures.reserves + figures.undistributed,
        "debt_ratio": figures.liabilities / _mask_non_positive(figures.assets),
        "few_shares": _to_indicator(figures.shares < LOW_SHARE_COUNT, figures.shares),
        "growing": _to_indicator(min_growth > 0, min_growth),
        "small": _to_indicator(size_quantile <= SMALL_COMPANY_QUANTILE, size),
        "newly_listed": _to_indicator(figures.years_listed <= MAX_NEWLY_LISTED_YEARS, figures.years_listed),
        "paid_this_year": figures.paid,
    }
    return pd.DataFrame(factors)


def _compute_post_payout_factors(figures: pd.DataFrame) -> pd.DataFrame:
    """Adjust the year-end figures for the dilution by the announced payout, which precedes next year's decision.

    ``payout`` is the sum of cash and new shares, so the cash in a high stock dividend is estimated as
    `CASH_PAYOUT_FRACTION` of earnings. Capacity is reserves plus undistributed profit per share, which fund new shares.
    """
    assumed_cash = CASH_PAYOUT_FRACTION * figures.earnings.clip(lower=0)
    new_shares = (figures.payout - assumed_cash).clip(lower=0).where(figures.paid == 1, 0)
    dilution = 1 + new_shares.where(figures.payout.notna())
    capacity = (figures.reserves + figures.undistributed) / dilution
    earnings = figures.earnings / dilution
    is_young = _to_indicator(figures.years_listed <= MAX_YOUNG_COMPANY_YEARS, figures.years_listed)
    factors = {
        "cash_payout": figures.payout - new_shares,
        "shares_after_payout": figures.shares * dilution,
        "reserves_after_payout": figures.reserves / dilution,
        "capacity_after_payout": capacity,
        "earnings_after_payout": earnings,
        "book_value_after_payout": figures.book_value / dilution,
        "earnings_above_one": (earnings - 1).clip(lower=0),  # here a cash dividend alone can exceed 0.5 per share
        # Interactions: capacity is more predictive for a company that has an incentive to use it.
        "capacity_if_just_paid": capacity * figures.paid,
        "capacity_if_young": capacity * is_young,
        "earnings_times_book_value": earnings.clip(lower=0) * figures.book_value / dilution,
    }
    return pd.DataFrame(factors)


def _compute_growth_factors(figures: pd.DataFrame) -> pd.DataFrame:
    """Compute company totals, profitability, and changes since the previous year."""
    equity = figures.book_value * figures.shares
    profit = figures.earnings * figures.shares
    paid_in_capital = (1 + figures.reserves) * figures.shares  # a share's par value is 1 yuan
    share_change = _compute_yearly_change(figures.shares)
    share_growth = share_change / (figures.shares - share_change)
    is_small_share_change = (share_growth != 0) & (share_growth.abs() < SMALL_SHARE_GROWTH)
    revenue_growth = figures.revenue_growth.clip(*REVENUE_GROWTH_BOUNDS_PERCENT)
    factors = {
        "equity": equity,
        "profit": profit,
        "return_on_equity": figures.earnings / _mask_non_positive(figures.book_value),
        "made_a_loss": _to_indicator(figures.earnings < 0, figures.earnings),
        "in_deficit": _to_indicator(figures.undistributed < 0, figures.undistributed),
        "share_growth": share_growth,
        "small_share_change": _to_indicator(is_small_share_change, figures.shares),
        "equity_growth": equity / _mask_non_positive(_lag(equity)) - 1,
        "profit_growth": (profit - _lag(profit)) / _lag(profit).abs(),
        "revenue_growth_2_years": (revenue_growth + _lag(revenue_growth).fillna(revenue_growth)) / 2,
        "earnings_change": _compute_yearly_change(figures.earnings),
        "reserves_change": _compute_yearly_change(figures.reserves),
        "capital_raised": _compute_yearly_change(paid_in_capital) / equity.abs(),
    }
    return pd.DataFrame(factors)


def _compute_payout_history_factors(figures: pd.DataFrame) -> pd.DataFrame:
    year = pd.Series(figures.index.get_level_values("year"), figures.index)
    last_paid_year = year.where(figures.paid == 1).groupby("stock_id").ffill()
    profit = figures.earnings * figures.shares
    retained_profit = figures.undistributed * figures.shares
    previous_shares = _lag(figures.shares)
    share_growth = (figures.shares / previous_shares - 1).clip(lower=0)
    factors = {
        "paid_so_far": _compute_expanding_mean(figures.paid),
        "payout_so_far": _compute_expanding_mean(figures.payout),
        "years_since_paid": (year - last_paid_year).fillna(NEVER_PAID_YEARS),
        "paid_anything": _to_indicator(figures.payout > 0, figures.payout),
        "payout_last_year": _lag(figures.payout),
        "cash_last_year": (_lag(figures.payout) - share_growth).clip(lower=0),
        "profit_not_retained": (profit - retained_profit + _lag(retained_profit)) / previous_shares,
        "payout_over_earnings": figures.payout / _mask_non_positive(figures.earnings),
    }
    return pd.DataFrame(factors)


def _lag(values: pd.Series, year_count: int = 1) -> pd.Series:
    """Return the same company's value `year_count` years earlier, or NaN if that year has no row."""
    return values.reindex(_add_years(values.index, -year_count)).set_axis(values.index)


def _add_years(index: pd.Index, year_count: int) -> pd.MultiIndex:
    return pd.MultiIndex.from_arrays([index.get_level_values("stock_id"), index.get_level_values("year") + year_count])


def _compute_yearly_change(values: pd.Series) -> pd.Series:
    """Subtract the previous year's value. Without one the change is 0, since NaN would identify the first year."""
    return values - _lag(values).fillna(values)


def _compute_expanding_mean(values: pd.Series) -> pd.Series:
    return values.fillna(0).groupby("stock_id").cumsum() / values.notna().groupby("stock_id").cumsum()


def _to_indicator(condition: pd.Series, source: pd.Series) -> pd.Series:
    """Convert `condition` to 0 or 1, with NaN where `source`, from which it was computed, is missing."""
    return condition.astype(float).where(source.notna())


def _mask_non_positive(values: pd.Series) -> pd.Series:
    """Replace the values that are not positive and finite by NaN."""
    return values.where((values > 0) & np.isfinite(values))
