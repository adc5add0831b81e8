"""A model's scores beside those of the benchmarks, on the same rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from kit.metrics.bootstrap import LossDifference
from kit.metrics.losses import Loss, compute_bias, qlike, rmspe
from kit.models.benchmarks import BENCHMARK_LABELS


@dataclass(frozen=True, repr=False, eq=False)
class Scores:
    """The accuracy and calibration of forecasts.

    Attributes
    ----------
    rows : pandas.DataFrame
        ``target``, ``prediction``, ``low``, ``high`` and each benchmark's forecast, indexed by (stock_id, time_id).
    loss : Loss
        The loss by which forecasts are ranked.
    starts : pandas.Series or None
        Each row's start time, if known. The bootstrap then resamples blocks of time too.
    """

    rows: pd.DataFrame
    loss: Loss
    starts: pd.Series | None = None

    def __repr__(self) -> str:
        return "\n".join([*self.sentences, self.table.to_string(float_format="{:.4f}".format)])

    @cached_property
    def table(self) -> pd.DataFrame:
        """The loss, RMSPE, QLIKE and bias as columns, with a row for the ``model`` and for each benchmark."""
        metrics = {loss.name: loss for loss in (self.loss, rmspe, qlike)} | {"bias": compute_bias}
        forecasts = select_forecasts(self.rows)
        columns = {
            name: [metric(self.rows.target, forecast) for _, forecast in forecasts.items()]
            for name, metric in metrics.items()
        }
        return pd.DataFrame(columns, forecasts.columns)

    @property
    def best_benchmark(self) -> str:
        """The name of the benchmark with the least loss."""
        return str(self.table[self.loss.name].drop("model").idxmin())

    @cached_property
    def lead(self) -> LossDifference:
        """The model's loss minus the best benchmark's, with its 95% interval. Negative favors the model."""
        return self.loss.difference(self.rows.target, self.rows[self.best_benchmark], self.rows.prediction, self.starts)

    @property
    def coverage(self) -> float:
        """The fraction of targets inside the prediction interval, whose nominal level is 0.8."""
        rows = self.rows.dropna(subset="low")
        return float(rows.target.between(rows.low, rows.high).mean())

    @property
    def warning(self) -> str:
        """A sentence that precedes any score if the model is not significantly ahead of every benchmark, or ""."""
        benchmark_label = BENCHMARK_LABELS[self.best_benchmark]
        if self.lead.difference >= 0:
            loses_to_zero = self.loss == rmspe and self.table.rmspe["model"] > 1
            suffix = ", and to a forecast of 0" if loses_to_zero else ""
            return f"The model does not lead: it loses to {benchmark_label}{suffix}."
        return "" if self.lead.verdict == "better" else f"The model has no clear lead over {benchmark_label}."

    @property
    def sentences(self) -> list[str]:
        """Any warning, the comparison with the best benchmark, and the calibration, as text."""
        losses, lead = self.table[self.loss.name], self.lead
        comparison = (
            f"{self.loss.name.upper()} {losses['model']:.4f} against {losses[self.best_benchmark]:.4f} for the best "
            f"benchmark, {BENCHMARK_LABELS[self.best_benchmark]}: a difference of {lead.difference:+.4f} "
            f"(95% interval {lead.low:+.4f} to {lead.high:+.4f})."
        )
        calibration = (
            f"The variance that followed was {self.table.bias['model']:.2f} times the forecast's on average, "
            f"and {self.coverage:.0%} of outcomes fell in the 80% prediction interval."
        )
        return [sentence for sentence in (self.warning, comparison, calibration) if sentence]

    def to_dict(self) -> dict[str, Any]:
        """Return the scores under their keys in metrics.json."""
        benchmark_scores = self.table.to_dict("index")
        model_scores = benchmark_scores.pop("model")
        return {
            "loss": self.loss.name,
            **model_scores,
            "coverage": self.coverage,
            "yardsticks": benchmark_scores,
            "lead": {"over": self.best_benchmark, **self.lead._asdict()},
        }


def select_forecasts(rows: pd.DataFrame) -> pd.DataFrame:
    """Select the model's forecast, as the column ``model``, and the benchmarks' forecasts."""
    return rows.filter(["prediction", *BENCHMARK_LABELS]).rename(columns={"prediction": "model"})
