"""A simulated panel in the contest's file format, so that the study runs without the contest's data."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from kit._runtime.filesystem import create_directory_atomically
from kit.dividends.config import ColumnParams, FileParams

YEAR_COUNT = 6
INDUSTRIES = ["制造业", "房地产业", "金融业", "建筑业", "采矿业"]
CAPITAL_INCREASE_PROBABILITY = 0.12  # per company and year
MISSING_VALUE_PROBABILITY = 0.02
NOISE_COLUMN = "存货周转率(次)"  # unrelated to the label, so that the factor selection has something to drop


def simulate_panel(directory: Path, companies: int = 600, seed: int = 0) -> Path:
    """Write a simulated yearly table and company table.

    A high stock dividend is more probable for a young, profitable company with few shares and a high book value per
    share. It dilutes the next year's figures per share.

    Parameters
    ----------
    directory : pathlib.Path
        The directory to create.
    companies : int, default 600
        The number of companies.
    seed : int, default 0
        The seed of all random draws.

    Returns
    -------
    pathlib.Path
        `directory`.
    """
    rng = np.random.default_rng(seed)
    columns = ColumnParams()
    ids = np.arange(1, companies + 1)
    listed_years = rng.integers(1, 22, companies)
    shares = rng.lognormal(19.2, 0.8, companies)
    reserves = rng.lognormal(0.5, 0.7, companies)
    undistributed = rng.lognormal(0, 0.6, companies)
    mean_return_on_equity = rng.normal(0.09, 0.05, companies)
    company_effect = rng.normal(0, 0.6, companies)
    debt_ratio = rng.beta(4, 5, companies)

    yearly_tables = []
    for year in range(1, YEAR_COUNT + 1):
        age = listed_years - (YEAR_COUNT + 1 - year)  # `listed_years` is counted in the year after the last
        earnings = (1 + reserves + undistributed) * rng.normal(mean_return_on_equity, 0.04)
        undistributed = undistributed + earnings
        raises_capital = rng.random(companies) < CAPITAL_INCREASE_PROBABILITY
        reserves = reserves + np.where(raises_capital, rng.lognormal(0.3, 0.5, companies), 0.0)
        book_value = 1 + reserves + undistributed
        propensity = (
            1.8 * np.log(book_value.clip(0.5))
            - 0.5 * np.log(shares / 3e8)
            + np.where(age <= 3, 1.0, 0.0)
            + 8 * mean_return_on_equity
            + company_effect
        )
        paid = (rng.random(companies) < expit(1.5 * propensity - 8.2)) & (age >= 1)
        new_shares = np.where(paid, rng.choice([0.6, 1.0, 1.5], companies), 0.0)
        cash = (0.3 * earnings).clip(0, 0.5).round(2)
        figures = pd.DataFrame(
            {
                columns.reserves: reserves,
                columns.undistributed: undistributed,
                columns.earnings: earnings,
                columns.book_value: book_value,
                columns.shares: shares.round(),
                columns.revenue_growth: rng.normal(150 * mean_return_on_equity, 20),
                columns.assets: shares * book_value / (1 - debt_ratio),
                columns.liabilities: shares * book_value * debt_ratio / (1 - debt_ratio),
                columns.payout: new_shares + cash,
                NOISE_COLUMN: rng.lognormal(1, 1, companies),
            }
        )
        figures = figures.round(4).mask(rng.random(figures.shape) < MISSING_VALUE_PROBABILITY)
        figures.loc[age < 1] = np.nan
        labels = pd.DataFrame({columns.stock: ids, columns.year: year, columns.label: paid.astype(int)})
        yearly_tables.append(labels.join(figures))

        dilution = 1 + new_shares
        shares = shares * dilution
        undistributed = (undistributed - cash) / dilution
        reserves = (reserves - new_shares).clip(0) / dilution

    # As in the contest's data, a concept tag (investment-topic label) leaks the last year's label.
    tags = np.where(paid, "高送转概念;融资融券", np.where(company_effect < -0.4, "地方国企", "融资融券"))
    company_table = pd.DataFrame(
        {
            columns.stock: ids,
            columns.listed_years: listed_years,
            columns.industry: rng.choice(INDUSTRIES, companies),
            columns.tags: tags,
        }
    )
    files = FileParams()
    with create_directory_atomically(directory) as staging_path:
        pd.concat(yearly_tables).to_csv(staging_path / files.years, index=False, encoding=files.encoding)
        company_table.to_csv(staging_path / str(files.companies), index=False, encoding=files.encoding)
    return directory
