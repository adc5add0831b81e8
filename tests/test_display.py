"""What notebooks display."""

import numpy as np
import pandas as pd

from kit import display


def test_show_comparison_marks_only_values_beyond_tolerance(monkeypatch):
    displayed_tables = []
    monkeypatch.setattr(display, "show_table", displayed_tables.append)
    by_hand = {"close": 1, "different": 1, "missing": np.nan}
    from_kit = pd.Series({"close": 1.00001, "different": 1.01, "missing": np.nan})

    display.show_comparison(by_hand, from_kit)

    (table,) = displayed_tables
    assert table.verdict.tolist() == ["they agree", "THEY DIFFER", "they agree"]
