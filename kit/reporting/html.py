"""Renders a run's report as one self-contained HTML page."""

import base64
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from kit._runtime.filesystem import write_text

TEMPLATE_PATH = Path(__file__).with_name("report.html")
IMAGE_DPI = 140
UNLISTED_PROVENANCE_KEYS = ("libraries", "notices", "files")

# (heading, introductory text, items). An item is a Matplotlib figure, a DataFrame, or a dict of terms and definitions.
ReportSection = tuple[str, str, Sequence[Any]]


def write_report(
    path: Path,
    title: str,
    notices: Sequence[str],
    headline: Mapping[str, str],
    opening: Sequence[str],
    sections: Sequence[ReportSection],
    params: str,
    provenance: Mapping[str, Any],
) -> None:
    """Write the report, with its figures embedded and all text HTML-escaped.

    Parameters
    ----------
    path : Path
        The output file.
    title : str
        The page's title and heading.
    notices : sequence of str
        Caveats, which are highlighted under the title.
    headline : mapping of str to str
        The caption and the formatted value of each key metric.
    opening : sequence of str
        The paragraphs before the key metrics.
    sections : sequence of ReportSection
        A section without items is omitted.
    params : str
        The run's params as YAML.
    provenance : mapping
        The content of provenance.json.
    """
    from jinja2 import Template

    template = Template(TEMPLATE_PATH.read_text(encoding="utf-8"), autoescape=True)
    metadata = {key: value for key, value in provenance.items() if key not in UNLISTED_PROVENANCE_KEYS}
    page = template.render(
        title=title,
        notices=notices,
        headline=headline,
        opening=opening,
        sections=sections,
        params=params,
        provenance=metadata | provenance["libraries"],
        encode_png=_encode_png,
    )
    write_text(path, page)


def _encode_png(figure: Any) -> str:
    """Render a Matplotlib figure as a base64-encoded PNG."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=IMAGE_DPI)
    return base64.b64encode(buffer.getvalue()).decode()
