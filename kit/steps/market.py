"""Decomposes each ratio into the stock's mean, the market's deviation, and what the other stocks predict.

A ratio is a column with the prefix ``relative_``, and the market is the mean over the stocks of one time_id.
"""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd

from kit._runtime.components import declare_fitted_field
from kit.steps.context import DEFAULT_CONTEXT, Context
from kit.steps.cross_fitting import cross_fit
from kit.steps.panel import Panel, build_float32_table, drop_index
from kit.steps.relative import Relative

NORM_RATIOS = ("rv", "trades", "trade_rv", "moved", "two_step", "tick", "round_lots", "spread", "mid_rv", "turnover")
MARKET_ONLY_RATIOS = ("return", "pace80", "pace10")  # too noisy for one stock, and informative as a mean over many
MARKET_MEAN_RATIOS = (
    *MARKET_ONLY_RATIOS,
    "rv",
    "rv_per_trade",
    "volume",
    "impact",
    "moved",
    "orders",
    "size",
    "jump",
    "top_orders",
    "small_moves",
    "tick",
    "first_move",
    "recent_rv",
    "recent_step",
    "late_moves",
    "late_size",
    "bursts",
    "book_pace50",
    "book_pace20",
    "book_recent",
    "spread",
    "late_spread",
    "late_depth",
    "turnover",
)
DISPERSION_RATIOS = ("return", "volume")
FACTOR_COUNTS = {"rv": 0, "trades": 4, "rv_per_trade": 4}
MAX_COMPONENT_COUNT = 128
MIN_RIDGE_PENALTY = 1e-9  # avoids 0 / 0 if all idiosyncratic components are 0
SINGULAR_VALUE_TOLERANCE = 1e-6  # relative to the largest; a smaller one is rounding error


@dataclass
class Market:
    """The stock's training mean of each ratio, and the deviations of the stock and of the market from it.

    Every column with the prefix ``relative_`` is a ratio, a user-defined one too. For a ratio ``x``, the step replaces
    ``relative_x`` by:

    - ``norm_x``: the stock's mean over the training rows; for an unseen stock, the median of those means
    - ``excess_x``: ``relative_x - norm_x``
    - ``market_x``, ``market_std_x``: the mean and the standard deviation of ``excess_x`` over the cross-section

    Parameters
    ----------
    norms : tuple of str
        The ratios that get a ``norm_`` column.
    means : tuple of str
        The ratios that get a ``market_`` column.
    dispersions : tuple of str
        Those of `means` that get a ``market_std_`` column.
    market_only : tuple of str
        The ratios that get no ``excess_`` column.

    Attributes
    ----------
    norms_ : pandas.DataFrame
        The mean of each ``relative_`` column, indexed by stock_id.
    """

    name = "market"
    needs = (Relative,)

    norms: tuple[str, ...] = field(default=NORM_RATIOS, repr=False)
    means: tuple[str, ...] = field(default=MARKET_MEAN_RATIOS, repr=False)
    dispersions: tuple[str, ...] = field(default=DISPERSION_RATIOS, repr=False)
    market_only: tuple[str, ...] = field(default=MARKET_ONLY_RATIOS, repr=False)

    norms_: pd.DataFrame = declare_fitted_field()

    @property
    def market_columns(self) -> list[str]:
        """The columns that are constant within a time_id."""
        mean_columns = [f"market_{ratio}" for ratio in self.means]
        std_columns = [f"market_std_{ratio}" for ratio in self.dispersions]
        return mean_columns + std_columns

    def fit(self, table: pd.DataFrame, target: pd.Series) -> Self:
        """Compute each stock's mean of each ratio. `target` is not used."""
        self.norms_ = table.filter(regex="^relative_").groupby("stock_id").mean()
        return self

    def transform(self, table: pd.DataFrame) -> pd.DataFrame:
        """Compute the ``excess_``, ``norm_`` and ``market_`` columns."""
        panel = Panel(table.index)
        stock_norms = self.norms_.reindex(panel.stock_ids)
        if stock_norms.isna().any(axis=None):
            stock_norms = stock_norms.fillna(self.norms_.dropna(axis=1, how="all").median())
        ratios = drop_index(table)
        columns = {}
        for column in stock_norms:
            ratio = column.removeprefix("relative_")
            norm = stock_norms[column].to_numpy()[panel.stock_codes]
            excess = ratios[column].to_numpy() - norm
            if ratio not in self.market_only:
                columns[f"excess_{ratio}"] = excess
            if ratio in self.norms:
                columns[f"norm_{ratio}"] = norm
            if ratio in self.means:
                mean = panel.compute_cross_section_means(excess).astype(np.float32)
                columns[f"market_{ratio}"] = mean
                if ratio in self.dispersions:
                    columns[f"market_std_{ratio}"] = np.sqrt(panel.compute_cross_section_means((excess - mean) ** 2))
        return build_float32_table(columns, table.index)

    def replaces(self, table: pd.DataFrame) -> list[str]:
        """Return the ``relative_`` columns, which models do not receive."""
        return list(self.norms_.columns)


@dataclass
class Peers:
    """The stock's deviation from the market, its prediction by ridge regression on the other stocks, and the residual.

    For each ratio ``x`` in `factors`, adds:

    - ``own_x``: the idiosyncratic component, which is ``excess_x`` minus its cross-sectional mean, or 0 if missing
    - ``peers_x``: the prediction of ``own_x`` from that of all other stocks at the time_id
    - ``surprise_x``: ``own_x - peers_x``
    - ``market_factor{n}_x``: the cross-section's score on principal component ``n`` of ``own_x``

    One precision matrix gives all stocks' regressions. Let ``C`` be the stocks' covariance matrix of ``own_x``, and
    ``s`` the mean of its diagonal. The loadings ``L`` satisfy ``P = I - L @ L.T = s * inv(C + s * I)``, and
    ``surprise_x = own_x @ P / diag(P)``. With more than 128 stocks, ``L`` is truncated to 128 components.

    Parameters
    ----------
    factors : dict of str to int
        For each ratio, the number of ``market_factor`` columns.
    folds : int, default 5
        The number of groups of time_ids, for cross-fitting the training rows.

    Attributes
    ----------
    loadings_ : dict of str to pandas.DataFrame
        For each ratio, the stock x component matrix ``L``.
    """

    name = "peers"
    needs = (Market,)

    factors: dict[str, int] = field(default_factory=FACTOR_COUNTS.copy, repr=False)
    folds: int = 5

    loadings_: dict[str, pd.DataFrame] = declare_fitted_field()

    @property
    def market_columns(self) -> list[str]:
        """The factor columns, and ``excess_x``: it differs from ``own_x`` only by a constant for each time_id."""
        factor_columns = [
            f"market_factor{index}_{ratio}" for ratio, count in self.factors.items() for index in range(count)
        ]
        return factor_columns + [f"excess_{ratio}" for ratio in self.factors]

    def fit(self, table: pd.DataFrame, target: pd.Series) -> Self:
        """Compute the loadings of each ratio. `target` is not used."""
        panel = Panel(table.index)
        self.loadings_ = {}
        for ratio, idiosyncratic in self._compute_idiosyncratic_matrices(table, panel).items():
            singular_values, components = _compute_principal_components(idiosyncratic)
            # Demeaned values of n stocks have rank n - 1. A model would amplify the rounding error in the rest.
            singular_values[singular_values <= SINGULAR_VALUE_TOLERANCE * singular_values[0]] = 0
            variances = singular_values**2 / len(idiosyncratic)
            ridge_penalty = np.mean(idiosyncratic**2) + MIN_RIDGE_PENALTY
            loadings = components.T * np.sqrt(variances / (variances + ridge_penalty))
            self.loadings_[ratio] = pd.DataFrame(loadings, panel.stock_ids).add_prefix("axis")
        return self

    def transform(self, table: pd.DataFrame) -> pd.DataFrame:
        """Compute the columns. An unseen stock has loadings of 0, and so a prediction of 0."""
        panel = Panel(table.index)
        columns = {}
        for ratio, idiosyncratic in self._compute_idiosyncratic_matrices(table, panel).items():
            loadings = self.loadings_[ratio].reindex(panel.stock_ids).fillna(0).to_numpy()
            factor_scores = idiosyncratic @ loadings
            precision_diagonal = 1 - (loadings**2).sum(axis=1)
            residual = (idiosyncratic - factor_scores @ loadings.T) / precision_diagonal
            columns[f"own_{ratio}"] = idiosyncratic
            columns[f"peers_{ratio}"] = idiosyncratic - residual
            columns[f"surprise_{ratio}"] = residual
            for index, scores in enumerate(factor_scores.T[: self.factors[ratio]]):
                columns[f"market_factor{index}_{ratio}"] = scores
        return panel.to_table(columns)

    def fit_transform(self, table: pd.DataFrame, target: pd.Series, context: Context = DEFAULT_CONTEXT) -> pd.DataFrame:
        """Fit on all rows, and return cross-fitted values of the ``peers_`` and ``surprise_`` columns.

        With more stocks than time_ids, the in-sample residuals would be far smaller than those of any other row.
        """
        excess = table.filter([f"excess_{ratio}" for ratio in self.factors])
        self.fit(excess, target)
        columns = cross_fit(self, excess, target, self.folds, context.seed)
        return columns[[f"{prefix}_{ratio}" for ratio in self.loadings_ for prefix in ("peers", "surprise")]]

    def _compute_idiosyncratic_matrices(self, table: pd.DataFrame, panel: Panel) -> dict[str, np.ndarray]:
        """Compute ``own_x`` as a time x stock matrix, for each ratio whose ``excess_x`` the table has."""
        matrices = {}
        for ratio in self.factors:
            if f"excess_{ratio}" in table:
                excess = table[f"excess_{ratio}"].to_numpy()
                matrices[ratio] = np.nan_to_num(panel.to_matrix(excess - panel.compute_cross_section_means(excess)))
        return matrices


def _compute_principal_components(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the largest singular values of a time x stock matrix, and its right singular vectors as rows."""
    from sklearn.utils.extmath import randomized_svd, svd_flip

    time_count, stock_count = matrix.shape
    if stock_count > MAX_COMPONENT_COUNT:
        component_count = min(time_count, MAX_COMPONENT_COUNT)
        _, singular_values, components = randomized_svd(matrix, component_count, n_iter=1, random_state=0)
        return singular_values, components
    _, eigenvalues, components = np.linalg.svd(matrix.T @ matrix, hermitian=True)
    _, components = svd_flip(matrix @ components.T, components)  # makes the signs deterministic
    return np.sqrt(eigenvalues), components
