"""The report's summary and sections, on imported ticks."""

import pandas as pd
import pytest
from matplotlib.colors import to_hex

import kit
from kit import plots
from kit.reporting.sections import build_report_sections
from kit.reporting.summary import ResultSummary, format_date_range, format_duration, join_words

pytestmark = pytest.mark.xdist_group("report")


@kit.step
def rank_in_market(table):
    """Rank past volatility among the stocks."""
    return table.past_rv.groupby("time_id").rank().to_frame("rv_rank")


@pytest.fixture(scope="module")
def cv(imported_feed):
    recipe = kit.recipe("forecast")
    recipe = recipe.replace(steps=[*recipe.steps, rank_in_market], model=kit.models.Linear())
    return kit.cross_validate(recipe, imported_feed, 2)


@pytest.fixture(scope="module")
def section_items(cv):
    """The items of each section, by its heading."""
    return {heading: items for heading, _, items in build_report_sections(cv, "", {}, [])}


def get_labels_of_bars(figure, color):
    """Return the tick labels of a chart's horizontal bars that have this color."""
    (ax,) = figure.axes
    bars = zip(ax.get_yticklabels(), ax.patches, strict=True)
    return [label.get_text() for label, bar in bars if to_hex(bar.get_facecolor()) == color]


@pytest.mark.parametrize(
    "expected_text",
    ["SIM0, SIM1 and SIM2 would move in the next 10 minutes", "from 4 Jan to 9 Jan 2024", "only on earlier data"],
)
def test_subject_names_symbols_dates_and_validation(cv, expected_text):
    assert expected_text in ResultSummary(cv).subject


def test_forecast_section_has_chart_for_each_symbol(section_items):
    titles = [figure.axes[0].get_title("left") for figure in section_items["Forecast against outcome"]]

    assert titles[:3] == ["SIM0", "SIM1", "SIM2"]


def test_fold_section_labels_folds_with_dates(section_items):
    (table,) = section_items["Period by period"]

    assert table.index[-1] == "8 Jan to 9 Jan 2024"


def test_ablation_chart_draws_benchmarks_in_grey(section_items):
    _, figure = section_items["Against the benchmarks"]

    labels = get_labels_of_bars(figure, plots.GREY)

    assert set(labels) == {"past volatility", "scaled past volatility", "the EWMA", "the HAR"}


def test_importance_chart_draws_user_defined_step_in_green(section_items):
    (figure,) = section_items["What moves the forecast"]

    assert get_labels_of_bars(figure, plots.GREEN) == ["Yours: rank_in_market"]


@pytest.mark.parametrize(("seconds", "expected"), [(90, "90 seconds"), (3600, "hour"), (7200, "2 hours")])
def test_format_duration_uses_largest_whole_unit(seconds, expected):
    assert format_duration(seconds) == expected


@pytest.mark.parametrize(
    ("first", "expected"),
    [("2024-01-02", "2 Jan 2024"), ("2024-01-01", "1 Jan to 2 Jan 2024"), ("2023-12-31", "31 Dec 2023 to 2 Jan 2024")],
)
def test_format_date_range_omits_repeated_parts(first, expected):
    timestamps = pd.Series(pd.to_datetime([first, "2024-01-02"]))

    assert format_date_range(timestamps) == expected


@pytest.mark.parametrize(
    ("words", "expected"), [(["a"], "a"), (["a", "b"], "a and b"), (["a", "b", "c"], "a, b and c")]
)
def test_join_words_puts_and_before_last_word(words, expected):
    assert join_words(words) == expected
