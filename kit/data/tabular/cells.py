"""SQL expressions that parse a text cell as a number in any common locale, and give NULL on failure."""

import re
from collections.abc import Iterable

from kit.data.tabular import sql

MISSING_VALUE_TOKENS = ["", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", r"\n"]
# In 1,234 or 1.234, the mark may be a decimal mark or a thousands separator.
AMBIGUOUS_NUMBER_PATTERN = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"
# By decimal mark: the other mark, an apostrophe and three kinds of space.
THOUSANDS_SEPARATORS = {".": ",' \u00a0\u202f", ",": ".' \u00a0\u202f"}
NUMBER_PATTERNS = {
    mark: rf"[+-]?((\d+|[1-9]\d{{0,2}}([{separators}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?"
    for mark, separators in THOUSANDS_SEPARATORS.items()
}


def infer_decimal_mark(texts: Iterable[str]) -> str | None:
    """Return the decimal mark of the first text that is a number under only one mark, such as 0,5 or 1,234.5."""
    for text in texts:
        matching_marks = [mark for mark, pattern in NUMBER_PATTERNS.items() if re.fullmatch(pattern, text.strip())]
        if len(matching_marks) == 1:
            return matching_marks[0]
    return None


def build_float_sql(cell: str, decimal_mark: str | None) -> str:
    """Build SQL that parses the expression `cell` as a DOUBLE. Without a `decimal_mark`, a comma gives NULL."""
    plain_cast = f"try_cast({cell} AS DOUBLE)"
    if decimal_mark is None:
        return plain_cast
    separator_pattern = sql.quote_literal(f"[{THOUSANDS_SEPARATORS[decimal_mark]}]")
    number_pattern = sql.quote_literal(NUMBER_PATTERNS[decimal_mark])
    normalized = f"replace(regexp_replace({cell}, {separator_pattern}, '', 'g'), ',', '.')"
    localized_cast = f"if(regexp_full_match(trim({cell}), {number_pattern}), try_cast({normalized} AS DOUBLE), NULL)"
    if decimal_mark == ",":  # the plain cast would read the thousands separator in 1.234 as a decimal mark
        return localized_cast
    return f"coalesce({plain_cast}, {localized_cast})"


def build_integer_sql(cell: str, decimal_mark: str | None) -> str:
    """Build SQL that parses the expression `cell` as a BIGINT. It accepts 2.0, and gives NULL for 2.5."""
    value = build_float_sql(cell, decimal_mark)
    # From 2^53, a DOUBLE cannot hold every integer, so the text is cast directly.
    return (
        f"CASE WHEN abs({value}) >= 2^53 THEN try_cast({cell} AS BIGINT) WHEN {value} % 1 = 0 THEN {value}::BIGINT END"
    )


def build_is_missing_sql(cell: str) -> str:
    """Build SQL that tests whether the expression `cell` is NULL or one of `MISSING_VALUE_TOKENS`."""
    tokens = ", ".join(map(sql.quote_literal, MISSING_VALUE_TOKENS))
    return f"lower(trim(coalesce({cell}, ''))) IN ({tokens})"
