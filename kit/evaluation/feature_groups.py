"""Assigns a model's inputs to feature groups with readable labels, for explanations."""

import re
from collections.abc import Mapping, Sequence

from kit._runtime.components import get_component_name
from kit.features.definition import Feature
from kit.forecasting.recipe import Recipe
from kit.steps.base import Step
from kit.steps.spec import get_step_spec

USER_GROUP_PREFIX = "Yours: "
# A built-in column belongs to the first group whose pattern matches "ORIGIN COLUMN". The origin is the name of the step
# that added the column, and is empty for a feature.
GROUP_PATTERNS = {
    "Later buckets (looking ahead)": "^nearest_",
    "Time of day and week": "^lags (season_|market_)",
    "Earlier hours and days": "^lags ",
    "Stock against its peers": "^(peers|cluster_means) ",
    "Market-wide level": "^time_aggregates |^market market_",
    "Stock's long-run level": "^(stock|target)_|^market norm_",
    "Precomputed columns": "^ extra_",
    "Volatility trend in the window": "pace|recent_(rv|step|move|return)|late_move|book_recent",
    "Spread and tick size": "spread|gap|tick|coarseness",
    "Depth and order flow": "depth|liquidity|thin_side|flow|bite|turnover|imbalance",
    "Trading activity": "trades|seconds|volume|order|size|amount|lot|bursts|wait|updates|impact|tau",
    "Volatility in the window": "(past|relative|excess|bar|trade|mid|return)_rv",
    "Jumps, trend and bounce": "",
}


def list_user_components(recipe: Recipe) -> list[Feature | Step]:
    """List the recipe's user-defined features and steps."""
    features = [feature for feature in recipe.features if not feature.built_in]
    steps = [step for step in recipe.steps if get_step_spec(step).is_user_defined]
    return [*features, *steps]


def assign_feature_groups(
    columns: Sequence[str], origins: Mapping[str, str], user_components: Sequence[Feature | Step], bucket_seconds: int
) -> dict[str, str]:
    """Return the label of each column's group.

    Parameters
    ----------
    columns : sequence of str
        The model's inputs.
    origins : mapping of str to str
        For each column that a step added, that step's name.
    user_components : sequence of Feature or Step
        The columns of each form a group, labelled with `USER_GROUP_PREFIX` and its name.
    bucket_seconds : int
        The duration of a bucket, on which a feature's column names depend.
    """
    groups = {column: _match_group(origins.get(column, ""), column) for column in columns}
    for component in user_components:
        name = get_component_name(component)
        if isinstance(component, Feature):
            component_columns = component.columns(bucket_seconds)
        else:
            component_columns = [column for column, origin in origins.items() if origin == name]
        groups |= {column: USER_GROUP_PREFIX + name for column in component_columns if column in groups}
    return groups


def _match_group(origin: str, column: str) -> str:
    return next(label for label, pattern in GROUP_PATTERNS.items() if re.search(pattern, f"{origin} {column}"))
