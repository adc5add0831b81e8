"""Displays conclusions and tables in a notebook."""

import html
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from IPython.display import display, update_display

RESULT_DISPLAY_ID = "kit-result"  # the display_id of the placeholder at the top of a Kaggle export
RELATIVE_TOLERANCE = 1e-4  # the kit's tables are float32
BLOCKQUOTE_STYLE = "border-left: 4px solid #2a6fb0; padding: 0.3em 0.8em; margin: 0.4em 0"


def show_conclusion(*sentences: str) -> None:
    """Display sentences as one highlighted paragraph.

    Parameters
    ----------
    *sentences : str
        Plain text, in which HTML is escaped. Empty strings are skipped, and if all are empty nothing is displayed.
    """
    if any(sentences):
        display(_build_mime_bundle(sentences), raw=True)


def show_final_conclusion(*sentences: str) -> None:
    """Display sentences in the current cell, and in the placeholder at the top of a Kaggle export.

    Parameters
    ----------
    *sentences : str
        As in `show_conclusion`.
    """
    show_conclusion(*sentences)
    update_display(_build_mime_bundle(sentences), raw=True, display_id=RESULT_DISPLAY_ID)


def show_comparison(by_hand: Mapping[str, Any], from_kit: Mapping[str, Any]) -> None:
    """Display values that a notebook computed by hand beside the kit's, and whether they agree.

    Two values agree if their relative difference is at most 1e-4, or if both are NaN.

    Parameters
    ----------
    by_hand : mapping of str to float
        Each key becomes a row.
    from_kit : mapping or pandas.Series
        It must have every key of `by_hand`, and may have others.
    """
    kit_values = {name: from_kit[name] for name in by_hand}
    table = pd.DataFrame({"by hand": by_hand, "the kit": kit_values}, dtype=float)
    is_close = np.isclose(table["by hand"], table["the kit"], rtol=RELATIVE_TOLERANCE, atol=0, equal_nan=True)
    verdicts = np.where(is_close, "they agree", "THEY DIFFER")
    show_table(table.map("{:.6g}".format).assign(verdict=verdicts))


def show_table(table: pd.DataFrame) -> None:
    """Display a table with its cells left-aligned and not truncated.

    Parameters
    ----------
    table : pandas.DataFrame
        Backticks are removed from its text, which often comes from docstrings.
    """
    markup = table.replace("`", "", regex=True).to_html(border=0, index_names=False)
    left_aligned_markup = re.sub("<(t[hd])>", r'<\1 style="text-align: left">', markup)
    display({"text/html": left_aligned_markup}, raw=True)


def format_counts(counts: Mapping[str, int], heading: str = "count") -> pd.DataFrame:
    """Format counts as a table with thousands separators.

    Parameters
    ----------
    counts : mapping of str to int
        Each key becomes a row.
    heading : str, default "count"
        The name of the only column.

    Returns
    -------
    pandas.DataFrame
    """
    return pd.Series(counts, dtype=int).map("{:,}".format).to_frame(heading)


def _build_mime_bundle(sentences: Sequence[str]) -> dict[str, str]:
    text = " ".join(sentence for sentence in sentences if sentence)
    return {"text/html": f'<blockquote style="{BLOCKQUOTE_STYLE}">{html.escape(text)}</blockquote>', "text/plain": text}
