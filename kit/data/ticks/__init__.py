"""The importer, which converts timestamped quotes, trades or bars to a data directory.

Each stage adds tables to one DuckDB database:

1. `loader` reads the files, as their `layout` describes them, into ``quotes``, ``trades`` or ``bars``.
2. `cleaning` reduces those to one valid row per stock and second, in ``book`` and ``trade``.
3. `grid` lists the start times of all possible buckets, and `buckets` selects the valid ones with their targets.
4. `realized_measures` sums the rows over short periods, in ``timeline``.
5. `writer` exports the tables.

Terms:

- tick: one timestamped quote or trade. A bar is the summary of the trades in a fixed interval.
- layout: a TOML file that describes a vendor's files. It has one schema per kind of table.
- session: one continuous range of a day's trading hours.
- stride: the seconds between the start times of consecutive buckets.
- spike: an erroneous tick, after which the price reverts.
- outcome: the target of a test bucket, used only to score forecasts.
"""

from kit.data.ticks.importer import import_ticks
from kit.data.ticks.summary import ImportSummary

__all__ = ["ImportSummary", "import_ticks"]
