"""scikit-learn's random forest, stored as plain arrays so that it loads without pickle."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from kit._runtime.components import declare_fitted_field
from kit.models.base import Model
from kit.steps.context import Context

DEFAULT_PARAMS = {"n_estimators": 100, "min_samples_leaf": 20, "max_features": 0.2}
MAX_TREE_ROW_COUNT = 40_000  # more rows take much longer, for almost no gain
FOREST_FACTORIES = {
    "squared": RandomForestRegressor,
    # Poisson deviance is the closest criterion to gamma deviance, and a leaf's mean minimizes both.
    "gamma": partial(RandomForestRegressor, criterion="poisson"),
    "logistic": RandomForestClassifier,
}


@dataclass(repr=False, eq=False)
class Forest(Model):
    """A random forest.

    Parameters
    ----------
    params : dict, optional
        Parameters of scikit-learn's ``RandomForestRegressor``. The defaults are 100 trees, ``min_samples_leaf=20``,
        ``max_features=0.2``, and at most 40,000 rows for each tree.

    Attributes
    ----------
    roots_ : numpy.ndarray
        The index of each tree's root. The other arrays hold the nodes of all trees, concatenated.
    children_ : numpy.ndarray of shape (node_count, 2)
        The indices of each node's left and right child.
    column_, threshold_ : numpy.ndarray
        A row goes right at node i if ``x[column_[i]] > threshold_[i]``. At a leaf, ``column_`` is negative.
    value_ : numpy.ndarray
        Each node's forecast.
    """

    params: dict[str, Any] = field(default_factory=dict)

    name = "forest"
    description = "a random forest"
    search_space = {"min_samples_leaf": (3, 200), "max_features": (0.05, 0.6)}

    roots_: np.ndarray = declare_fitted_field()
    children_: np.ndarray = declare_fitted_field()
    column_: np.ndarray = declare_fitted_field()
    threshold_: np.ndarray = declare_fitted_field()
    value_: np.ndarray = declare_fitted_field()

    def __post_init__(self) -> None:
        self._validate_keys(self.params, RandomForestRegressor().get_params())

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any], rounds: int, patience: int | None) -> Self:
        """Create the forest with `settings` as scikit-learn's parameters."""
        return cls(dict(settings))

    def _fit_matrix(self, x: np.ndarray, y: np.ndarray, weight: np.ndarray, context: Context) -> None:
        defaults = DEFAULT_PARAMS | {
            "max_samples": min(len(y), MAX_TREE_ROW_COUNT),
            "random_state": context.seed,
            "n_jobs": context.threads,
        }
        forest = FOREST_FACTORIES[self.objective_]().set_params(**(defaults | self.params))
        forest.fit(x, y, sample_weight=weight)

        trees = [estimator.tree_ for estimator in forest.estimators_]
        self.roots_ = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
        children = [np.column_stack([tree.children_left, tree.children_right]) for tree in trees]
        self.children_ = np.concatenate([pairs + root for pairs, root in zip(children, self.roots_, strict=True)])
        self.column_ = np.concatenate([tree.feature for tree in trees])
        self.threshold_ = np.concatenate([tree.threshold for tree in trees])
        # The last output is a regressor's mean, or a classifier's probability of class 1.
        self.value_ = np.concatenate([tree.value[:, 0, -1] for tree in trees])

    def _predict_matrix(self, x: np.ndarray, thread_count: int) -> np.ndarray:
        # There is one path for each row and tree. Each iteration moves all unfinished paths down one level.
        tree_count = len(self.roots_)
        path_nodes = np.tile(self.roots_, len(x))
        active_paths = np.flatnonzero(self.column_[path_nodes] >= 0)
        while len(active_paths):
            nodes = path_nodes[active_paths]
            goes_right = x[active_paths // tree_count, self.column_[nodes]] > self.threshold_[nodes]
            child_nodes = self.children_[nodes, goes_right.astype(int)]
            path_nodes[active_paths] = child_nodes
            active_paths = active_paths[self.column_[child_nodes] >= 0]
        return self.value_[path_nodes].reshape(len(x), -1).mean(axis=1)
