"""The conversion of timestamps to the exchange's local time."""

from dataclasses import dataclass, field
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

import numpy as np
import pandas as pd

from kit.data.tabular import sql
from kit.data.tabular.timestamps import NANOSECONDS_PER_SECOND
from kit.errors import InputError, suggest_choice

NANOSECONDS_PER_MINUTE = 60 * NANOSECONDS_PER_SECOND
MAX_ROW_COUNT = 2**33  # a row's index and its nanosecond within the second fit in one 64-bit sort key


@dataclass
class ExchangeClock:
    """Converts zone-aware timestamps to the exchange's time zone. Naive timestamps are taken to be in it already.

    Attributes
    ----------
    configured_zone : str or None
        The IANA time zone from the ``timezone`` option or, without that, from a layout.
    observed_zones : set
        The time zones of the timestamps that have been loaded, with None for naive ones.
    """

    configured_zone: str | None
    observed_zones: set[str | None] = field(default_factory=set)

    def __post_init__(self) -> None:
        _validate_zone(self.configured_zone)

    @property
    def zone(self) -> str | None:
        """The exchange's time zone: the configured one, or else that of the timestamps."""
        return self.configured_zone or next(iter(self.observed_zones), None)

    def set_default_zone(self, zone: str | None) -> None:
        """Use a layout's `zone`, unless one is configured already."""
        self.configured_zone = self.configured_zone or zone
        _validate_zone(self.configured_zone)

    def record_zone(self, zone: str | None, location: str) -> None:
        """Record the `zone` of a file's timestamps, and raise InputError at `location` if it conflicts with others."""
        self.observed_zones.add(zone)
        if self.configured_zone is None and len(self.observed_zones) > 1:
            raise InputError(
                f"{location}: the timestamps are not in the same time zone as those read before. "
                "Give the exchange's time zone with --timezone."
            )

    def build_local_time_query(self, database: sql.Database, table: str) -> str:
        """Return a subquery for the rows of a loaded `table` that have no ``fault``, with four more columns.

        ``source_row`` is the rowid in `table`. ``order_in_second`` sorts the rows of one second by timestamp, and then
        by file order. ``local_time`` is in nanoseconds. ``is_repeated_hour`` marks the local times that occur twice
        when daylight saving time ends.
        """
        file_order = f"if(is_newest_first, {MAX_ROW_COUNT - 1} - ticks.rowid, ticks.rowid)"
        order_in_second = f"timestamp % {NANOSECONDS_PER_SECOND} * {MAX_ROW_COUNT} + {file_order}"
        common_columns = f"ticks.*, ticks.rowid AS source_row, {order_in_second} AS order_in_second"
        if self.zone in (None, "UTC"):
            return f"""(
                SELECT {common_columns}, timestamp AS local_time, false AS is_repeated_hour
                FROM {table} AS ticks WHERE fault IS NULL)"""

        epoch_minute = f"timestamp // {NANOSECONDS_PER_MINUTE}"
        minutes = database(f"SELECT DISTINCT {epoch_minute} AS minute FROM {table} WHERE fault IS NULL").df().minute
        database.register_view(f"{table}_offsets", self._compute_offsets(minutes))
        return f"""(
            SELECT {common_columns},
                timestamp + if(is_zone_aware, offsets.utc_offset, 0) AS local_time,
                if(is_zone_aware, offsets.is_repeated_if_aware, offsets.is_repeated_if_naive) AS is_repeated_hour
            FROM {table} AS ticks JOIN {table}_offsets AS offsets ON offsets.minute = {epoch_minute}
            WHERE fault IS NULL)"""

    def _compute_offsets(self, minutes: pd.Series) -> pd.DataFrame:
        """Compute the zone's UTC offset in nanoseconds for each of `minutes`, which count from 1970."""
        times = pd.DatetimeIndex((minutes.to_numpy("int64") * NANOSECONDS_PER_MINUTE).view("M8[ns]"))
        converted_times = times.tz_localize("UTC").tz_convert(self.zone).tz_localize(None)
        return pd.DataFrame(
            {
                "minute": minutes,
                "utc_offset": (converted_times - times).to_numpy().view("int64"),
                "is_repeated_if_aware": self._is_ambiguous(converted_times),
                "is_repeated_if_naive": self._is_ambiguous(times),
            }
        )

    def _is_ambiguous(self, local_times: pd.DatetimeIndex) -> np.ndarray:
        return local_times.tz_localize(self.zone, ambiguous="NaT", nonexistent="shift_forward").isna()


def _validate_zone(zone: str | None) -> None:
    if zone is None:
        return
    try:
        ZoneInfo(zone)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(f"'{zone}' is not a time zone. {suggest_choice(zone, available_timezones())}") from None
