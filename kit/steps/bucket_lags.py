"""The step ``lags`` as release 0.1 defined it. Forecasters saved in storage format 1 need exactly these columns."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from kit.data.timeline import SECONDS_PER_DAY
from kit.steps.panel import Panel, build_float32_table

LAGGED_RATIOS = ("rv", "rv_per_trade", "volume", "mid_moves", "depth", "turnover", "spread", "book_moves", "bar_rv")
HALF_LIVES = {"latest": 0.5, "short": 2, "medium": 8, "long": 40}  # in time_ids


@dataclass
class BucketLags:
    """Time of day, and exponentially weighted means of the stock's earlier buckets. Needs times.csv.

    Adds ``market_hour``, and ``lag_{label}_{ratio}``: the mean over earlier buckets minus this bucket's value.

    Parameters
    ----------
    ratios : tuple of str
        The columns of `Relative` to average, without the prefix ``relative_``.
    half_lives : dict of str to float
        For each label, the half-life of the weights in time_ids.
    """

    name = "lags"
    market_columns = ("market_hour",)

    ratios: tuple[str, ...] = LAGGED_RATIOS
    half_lives: dict[str, float] = field(default_factory=HALF_LIVES.copy)

    @property
    def history(self) -> list[str]:
        """The columns that the step reads from earlier buckets."""
        return [f"relative_{ratio}" for ratio in self.ratios]

    def transform(self, table: pd.DataFrame) -> pd.DataFrame:
        """Compute the lag columns. A table without ``start`` gets none."""
        if "start" not in table:
            return table[[]]
        start_epoch_seconds = (table.start - pd.Timestamp(0)).dt.total_seconds().to_numpy()
        # The start replaces the time_id, so that the panel's rows are in time order.
        keys = [table.index.get_level_values("stock_id"), np.nan_to_num(start_epoch_seconds, nan=np.inf)]
        panel = Panel(pd.MultiIndex.from_arrays(keys, names=table.index.names))
        columns = {"market_hour": start_epoch_seconds % SECONDS_PER_DAY / 3600}
        for ratio, column in zip(self.ratios, self.history, strict=True):
            if column not in table:
                continue
            current = np.where(np.isnan(start_epoch_seconds), np.nan, table[column])
            previous = pd.DataFrame(panel.to_matrix(current)).shift()
            for label, half_life in self.half_lives.items():
                means = previous.ewm(halflife=half_life).mean().to_numpy()
                columns[f"lag_{label}_{ratio}"] = means[panel.time_codes, panel.stock_codes] - current
        return build_float32_table(columns, table.index)
