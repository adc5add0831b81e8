"""Detects the format of a timestamp, and builds the SQL that parses it."""

import re
from dataclasses import dataclass
from typing import Literal

from kit.data.tabular import sql

DateOrder = Literal["dmy", "mdy", "ymd"]

NANOSECONDS_PER_SECOND = 10**9
MAX_EPOCH_NANOSECONDS = 9_151_488_000 * NANOSECONDS_PER_SECOND  # the year 2260, near the limit of int64
EPOCH_UNITS_NANOSECONDS = (NANOSECONDS_PER_SECOND, 10**6, 10**3, 1)
# A numeric timestamp must lie from 1980 to 2100, which is narrow enough for its magnitude to determine its unit.
NUMERIC_TIMESTAMP_RANGE_SECONDS = (315_532_800, 4_102_444_800)

UNAMBIGUOUS_DATE_FORMATS = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%Y%m%d",
    "%Y年%m月%d日",
    "%d-%b-%y",
    "%d-%b-%Y",
    "%d %b %Y",
    "%d %B %Y",
    "%d%b%Y",
    "%b %d, %Y",
    "%B %d, %Y",
    "%b %d %Y",
]
AMBIGUOUS_DATE_FORMATS: dict[DateOrder, list[str]] = {
    "dmy": ["%d/%m/%y", "%d/%m/%Y"],
    "mdy": ["%m/%d/%y", "%m/%d/%Y"],
    "ymd": ["%y/%m/%d"],
}
ORDER_BY_DATE_FORMAT: dict[str, DateOrder | None] = dict.fromkeys(UNAMBIGUOUS_DATE_FORMATS)
ORDER_BY_DATE_FORMAT |= {
    date_format.replace("/", separator): order
    for order, date_formats in AMBIGUOUS_DATE_FORMATS.items()
    for date_format in date_formats
    for separator in "/.-"
}
TIME_FORMATS = [
    "%H:%M:%S.%n",
    "%H:%M:%S",
    "%H:%M:%S,%n",
    "%H:%M",
    "%I:%M:%S.%n %p",
    "%I:%M:%S %p",
    "%I:%M %p",
    "%H%M%S",
    "%H%M%S%g",
    "%H%M%S.%n",
]
ZONE_FORMATS = ["Z", "%z", " UTC", " %z"]
ZONE_SUFFIX_PATTERN = re.compile(r"\d\d:?\d\d[.,\d]*\s*(Z|UTC|[+-]\d\d(:?\d\d)?)$")


@dataclass(frozen=True)
class TimestampFormat:
    """One way to parse a column of timestamps.

    Attributes
    ----------
    template : str
        SQL that converts the text ``{cell}`` to nanoseconds since 1970, or to NULL if it has another format.
    is_utc : bool
        Whether the result is in UTC. Otherwise it is in unspecified local time.
    order : {"dmy", "mdy", "ymd"} or None
        The order of the date's fields that this format assumes, or None if the text determines it.
    """

    template: str
    is_utc: bool
    order: DateOrder | None = None

    def build_parse_sql(self, cell: str) -> str:
        """Build SQL that parses the text expression `cell`."""
        return self.template.replace("{cell}", cell)


def find_timestamp_formats(
    database: sql.Database, example: str, date_order: DateOrder | None = None
) -> list[TimestampFormat]:
    """Find the formats that parse `example` as a time from 1970 to 2260.

    There are several if the date is ambiguous, as 01/02/2024 is, and `date_order` is None.
    """
    example = example.strip()
    epoch_format = _find_epoch_format(example)
    if epoch_format:
        return [epoch_format]
    candidates = _list_candidate_formats(example)
    expressions = ", ".join(candidate.build_parse_sql(sql.quote_literal(example)) for candidate in candidates)
    (parsed_times,) = database.fetch_rows(f"SELECT {expressions}")
    matches = [
        candidate
        for candidate, nanoseconds in zip(candidates, parsed_times, strict=True)
        if nanoseconds is not None and 0 <= nanoseconds < MAX_EPOCH_NANOSECONDS
    ]
    if matches and matches[0].order is None:
        return matches[:1]
    if date_order:
        return [match for match in matches if match.order in (None, date_order)]
    return matches


def _list_candidate_formats(example: str) -> list[TimestampFormat]:
    """List a format for each date format whose separators occur in `example`. Each accepts every time format."""
    is_zoned = ":" in example and bool(ZONE_SUFFIX_PATTERN.search(example))
    if re.search(r"\dT\d", example):
        separator = "T"
    elif re.fullmatch(r"\d{9,}", example):
        separator = ""
    else:
        separator = " "

    if is_zoned:
        # Formats are tried in order, so parsing is fastest if the example's own suffix comes first.
        zone_formats = sorted(ZONE_FORMATS, key=lambda zone_format: not example.endswith(zone_format))
        suffixes = [
            separator + time_format + zone_format for zone_format in zone_formats for time_format in TIME_FORMATS
        ]
    else:
        suffixes = [separator + time_format for time_format in TIME_FORMATS]
        suffixes.append("")  # a date without a time

    candidates = []
    for date_format, order in ORDER_BY_DATE_FORMAT.items():
        if set(re.findall(r"[/.年]", date_format)) <= set(example):
            formats = [date_format + suffix for suffix in suffixes]
            candidates.append(TimestampFormat(f"try(epoch_ns(try_strptime({{cell}}, {formats})))", is_zoned, order))
    return candidates


def _find_epoch_format(example: str) -> TimestampFormat | None:
    """Find the format of a number of seconds, milliseconds, microseconds or nanoseconds since 1970."""
    if not re.fullmatch(r"\d+(\.\d*)?([eE]\+?\d+)?", example):
        return None
    for unit in EPOCH_UNITS_NANOSECONDS:
        low, high = (seconds * NANOSECONDS_PER_SECOND // unit for seconds in NUMERIC_TIMESTAMP_RANGE_SECONDS)
        if low <= float(example) < high:
            # A DOUBLE has too few digits for nanoseconds, so it is used only for the range check.
            from_decimal = f"({{cell}}::DECIMAL(28, 9) * {unit})::BIGINT"
            nanoseconds = f"if(contains({{cell}}, '.'), {from_decimal}, {{cell}}::BIGINT * {unit})"
            template = f"try(if({{cell}}::DOUBLE BETWEEN {low} AND {high}, {nanoseconds}, NULL))"
            return TimestampFormat(template, is_utc=True)
    return None
