"""Summarizes a cross-validation in paragraphs that need no knowledge of the run."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from kit._runtime.components import get_component_name
from kit.data.dataset import PRICE_DESCRIPTIONS
from kit.evaluation.cross_validation import CrossValidation
from kit.evaluation.feature_groups import USER_GROUP_PREFIX, list_user_components
from kit.metrics.losses import rmspe
from kit.models.benchmarks import BENCHMARK_LABELS

MAX_LISTED_SYMBOL_COUNT = 12
SECONDS_PER_UNIT = {"day": 86_400, "hour": 3600, "minute": 60, "second": 1}
BENCHMARK_DESCRIPTIONS = {
    "scaled": "the input window's volatility, times a constant",
    "ewma": "an exponentially weighted average of past volatility",
    "har": "a regression on the volatility of the past hours and days",
}
VALIDATION_DESCRIPTIONS = {  # by the kind of folds
    "time_id": "Each forecast comes from a model that was trained on other time_ids, both earlier and later.",
    "walk_forward": "Each forecast comes from a model that was trained only on earlier data.",
    "recovered": (
        "Each forecast comes from a model that was trained only on earlier data, in the order recovered from prices."
    ),
    "rows": (
        "Each forecast comes from a model that was trained on other stocks' outcomes at the same time_id, "
        "so the score is optimistic."
    ),
}


@dataclass(frozen=True, repr=False)
class ResultSummary:
    """The findings of a cross-validation, as the paragraphs `subject`, `accuracy`, `lead` and `calibration`.

    Parameters
    ----------
    cv : CrossValidation
        The result to describe.
    """

    cv: CrossValidation

    def __repr__(self) -> str:
        return "\n\n".join([self.subject, self.accuracy, self.lead, self.calibration])

    @property
    def subject(self) -> str:
        """A paragraph on what was forecast, from which inputs, and how it was validated."""
        data = self.cv.data
        source_labels = {
            "book": "order book",
            "trade": "bars" if data.price == "close" else "trades",
            "extra": "precomputed columns",
        }
        inputs = join_words([source_labels[source] for source in data.sources])
        sentences = [
            f"We forecast how much the price of {self._describe_stocks()} would move in the next "
            f"{format_duration(data.horizon)}, its realized volatility, from its {inputs} in the "
            f"{format_duration(data.window)} before.",
            f"{len(self.cv.oof):,} forecasts were scored, {self._describe_period()}.",
            VALIDATION_DESCRIPTIONS[self.cv.splitter.kind],
        ]
        if data.price:
            sentences.append(PRICE_DESCRIPTIONS[data.price])
        return " ".join(sentences)

    @property
    def accuracy(self) -> str:
        """A paragraph with the median target, the median absolute percentage error and the score."""
        oof = self.cv.oof
        median_error = (oof.prediction / oof.target - 1).abs().median()
        return (
            f"The median outcome was a volatility of {oof.target.median():.3%}, and half of the forecasts came within "
            f"{median_error:.0%} of their outcome. The score, {self.cv.loss.name.upper()}, is {self.cv.score:.4f}: "
            "lower is better, and 0 is perfect."
        )

    @property
    def lead(self) -> str:
        """A paragraph on the loss differential between the model and the best benchmark, and its significance."""
        scores = self.cv.scores
        benchmark_name = scores.best_benchmark
        benchmark_score = scores.table[scores.loss.name][benchmark_name]
        difference, low, high = scores.lead
        direction = "lower" if difference < 0 else "higher"
        significance = "statistically significant" if low > 0 or high < 0 else "not statistically significant"
        return (
            f"{scores.warning} The best benchmark, {BENCHMARK_LABELS[benchmark_name]} "
            f"({BENCHMARK_DESCRIPTIONS[benchmark_name]}), scores {benchmark_score:.4f}. "
            f"The model's score is {abs(difference) / benchmark_score:.0%} {direction}, which is {significance}: "
            f"the 95% confidence interval of the difference is {low:+.4f} to {high:+.4f}."
        ).strip()

    @property
    def calibration(self) -> str:
        """A paragraph on the coverage of the prediction intervals, and the bias of the forecasts."""
        scores = self.cv.scores
        sentences = [
            f"Each forecast has an 80% prediction interval, and {scores.coverage:.0%} of the outcomes fell in it.",
            f"The variance that followed was on average {scores.table.bias['model']:.2f} times the forecast's, "
            "where 1 means no bias.",
        ]
        if scores.loss == rmspe:
            sentences.append("RMSPE rewards forecasts that are biased low.")
        return " ".join(sentences)

    @property
    def user_groups(self) -> list[str]:
        """The labels that the user-defined features and steps have in ``cv.explanation``."""
        components = list_user_components(self.cv.recipe)
        return [USER_GROUP_PREFIX + get_component_name(component) for component in components]

    def _describe_stocks(self) -> str:
        symbols = self.cv.data.symbols
        names = [symbols.get(stock_id, f"stock {stock_id}") for stock_id in self.cv.oof.index.unique("stock_id")]
        if len(names) == 1:
            return names[0]
        if not symbols:
            return f"each of {len(names):,} numbered stocks"
        listed_names = names[:MAX_LISTED_SYMBOL_COUNT]
        if len(names) > MAX_LISTED_SYMBOL_COUNT:
            listed_names.append(f"{len(names) - MAX_LISTED_SYMBOL_COUNT:,} more")
        return f"each of {join_words(listed_names)}"

    def _describe_period(self) -> str:
        data = self.cv.data
        time_ids = self.cv.oof.index.unique("time_id")
        if data.starts is None:
            return f"at {len(time_ids):,} time_ids whose dates the data does not give"
        start_times = data.starts[time_ids]
        preposition = "on" if start_times.min().date() == start_times.max().date() else "from"
        period = f"{preposition} {format_date_range(start_times)}"
        time_zone = data.grid.get("timezone")
        return f"{period} ({time_zone} time)" if time_zone else period


def format_duration(seconds: int) -> str:
    """Format a duration in the largest unit that divides it, to follow "the next": "10 minutes", or "hour"."""
    unit = next(unit for unit, unit_seconds in SECONDS_PER_UNIT.items() if seconds % unit_seconds == 0)
    unit_count = seconds // SECONDS_PER_UNIT[unit]
    return unit if unit_count == 1 else f"{unit_count:,} {unit}s"


def format_date_range(timestamps: pd.Series) -> str:
    """Format the dates that `timestamps` span, such as "30 Apr to 2 May 2014"."""
    first, last = timestamps.min(), timestamps.max()
    last_date = f"{last.day} {last:%b %Y}"
    if first.date() == last.date():
        return last_date
    first_date = f"{first.day} {first:%b}" if first.year == last.year else f"{first.day} {first:%b %Y}"
    return f"{first_date} to {last_date}"


def join_words(words: Sequence[str]) -> str:
    """Join one or more words as "a, b and c"."""
    if len(words) == 1:
        return words[0]
    return f"{', '.join(words[:-1])} and {words[-1]}"
