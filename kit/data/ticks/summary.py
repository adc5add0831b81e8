"""The result of an import, and its printed form."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from kit.data.dataset import PRICE_DESCRIPTIONS

MAX_LISTED_SYMBOL_COUNT = 5
MAX_VOLATILITY_LINE_COUNT = 12


@dataclass(frozen=True)
class ImportSummary:
    """What `import_ticks` wrote and dropped. Print it for a report.

    Attributes
    ----------
    out : Path
        The data directory.
    symbols : tuple of str
        The symbols, in the order of their stock_ids.
    train_buckets, test_buckets : int
        The number of buckets in each split.
    buckets_without_trades : int or None
        The number of buckets with no trade in the input window. None unless both quotes and trades were imported.
    dropped : mapping of str to int
        The number of dropped buckets, by reason.
    cleaned : mapping of str to int
        The number of dropped or changed rows, by reason.
    layouts : tuple of str
        The names of the layouts that the files matched.
    price : {"wap", "mid", "trade", "close"}
        The price from which the targets were computed.
    sessions : tuple of str
        The trading hours, such as "09:30-16:00".
    timezone : str or None
        The exchange's time zone. None if the timestamps are naive and no zone was specified.
    dates : tuple of str
        The dates of the first and the last bucket.
    hours_a_year : float
        The trading hours in a year.
    volatility : mapping of str to float
        Each symbol's median training target, annualized: times ``sqrt(3600 * hours_a_year / horizon)``.
    """

    out: Path
    symbols: tuple[str, ...]
    train_buckets: int
    test_buckets: int
    buckets_without_trades: int | None
    dropped: Mapping[str, int]
    cleaned: Mapping[str, int]
    layouts: tuple[str, ...]
    price: str
    sessions: tuple[str, ...]
    timezone: str | None
    dates: tuple[str, str]
    hours_a_year: float
    volatility: Mapping[str, float]

    def __str__(self) -> str:
        listed_symbols = ", ".join(self.symbols[:MAX_LISTED_SYMBOL_COUNT])
        if len(self.symbols) > MAX_LISTED_SYMBOL_COUNT:
            listed_symbols += ", ..."
        bucket_counts = f"{self.train_buckets:,} training, {self.test_buckets:,} test"
        if self.buckets_without_trades:
            bucket_counts += f" ({self.buckets_without_trades:,} without trades)"
        lines = [
            f"Wrote {self.out}",
            f"Layout: {', '.join(self.layouts)}. {PRICE_DESCRIPTIONS[self.price]}",
            f"Symbols: {len(self.symbols):,} ({listed_symbols})",
            f"Dates: {self.dates[0]} to {self.dates[1]}",
            f"Sessions: {', '.join(self.sessions)} ({self.timezone or 'the local time of the timestamps'})",
            f"Buckets kept: {bucket_counts}",
        ]
        lines += _format_counts("Buckets dropped", self.dropped)
        lines += _format_counts("Rows cleaned", self.cleaned)
        lines += self._format_volatility()
        return "\n".join(lines)

    def _format_volatility(self) -> list[str]:
        """List the symbols by volatility. Of many, list only the extremes, where a wrong unit would show."""
        if not self.volatility:
            return []
        sorted_symbols = sorted(self.volatility, key=lambda symbol: self.volatility[symbol])
        lines = [f"{self.volatility[symbol]:>12.1%}  {symbol}" for symbol in sorted_symbols]
        omitted_count = len(lines) - MAX_VOLATILITY_LINE_COUNT
        if omitted_count > 0:
            half_count = MAX_VOLATILITY_LINE_COUNT // 2
            lines[half_count:-half_count] = [f"{'...':>12}  {omitted_count:,} more, in dataset.json"]
        return [f"Median volatility, for a year of {self.hours_a_year:,.0f} trading hours:", *lines]


def _format_counts(title: str, counts: Mapping[str, int]) -> list[str]:
    reason_lines = [f"{count:>12,}  {reason}" for reason, count in counts.items()]
    return [f"{title}: {sum(counts.values()):,}", *reason_lines]
