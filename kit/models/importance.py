"""Feature importance from the LightGBM and TabNet members of fitted blends."""

from collections.abc import Sequence

import pandas as pd

from kit.models.ensemble import Blend
from kit.models.lightgbm import LightGBM
from kit.models.networks.tabnet import TabNet

LIGHTGBM_IMPORTANCE_TYPES = ["gain", "split"]


def find_member[Member](blend: Blend, member_class: type[Member]) -> Member | None:
    """Return the blend's first fitted member that is an instance of `member_class`, or None."""
    return next((member for member in blend.members_.values() if isinstance(member, member_class)), None)


def compute_importance(blends: Sequence[Blend]) -> pd.DataFrame:
    """Compute each input's fraction of the total importance, averaged over `blends`.

    Returns
    -------
    pandas.DataFrame
        A row for each input, in descending order of the first column. The columns are ``gain`` and ``split`` for a
        LightGBM member, and ``mask`` for a TabNet member. With neither, there are no rows.
    """
    tables = []
    for blend in blends:
        lightgbm = find_member(blend, LightGBM)
        if lightgbm is not None:
            booster = lightgbm.booster
            values = pd.DataFrame({name: booster.feature_importance(name) for name in LIGHTGBM_IMPORTANCE_TYPES})
            tables.append(values.set_axis(lightgbm.encoding_.columns) / values.sum())
        tabnet = find_member(blend, TabNet)
        if tabnet is not None:
            tables.append(pd.DataFrame({"mask": tabnet.importance_}))
    if not tables:
        return pd.DataFrame(columns=LIGHTGBM_IMPORTANCE_TYPES, dtype=float)
    fractions = pd.concat(tables).groupby(level=0).mean().fillna(0)
    return fractions.sort_values(fractions.columns[0], ascending=False, kind="stable").rename_axis("column")
