"""Assembles the exported notebook: the introduction, the setup, the numbered sections and the conclusion."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import nbformat
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from kit._runtime.hashing import hash_values
from kit.display import RESULT_DISPLAY_ID
from kit.errors import InputError
from kit.runs.kaggle import prose
from kit.runs.kaggle.notebook_cells import Section, make_collapsed_cell
from kit.runs.schema import VolatilityParams

MAX_NOTEBOOK_BYTES = 900_000
MAX_LINE_LENGTH = 100  # of the params, in characters
FILE_SEPARATOR = "#" * 20 + " file "
LOCAL_PARAMS_KEYS = ("study", "data_dir", "out_dir", "overwrite", "notebooks", "scheduler")

# The source of the generated cells.
DATA_DIR_CODE = "data_dir = None  # a data directory; None finds the competition's on Kaggle"
MODELS_DIR_CODE = "models_dir = None  # the fitted models; None finds the attached dataset"
RESULT_PLACEHOLDER_CODE = f"""\
from IPython.display import display

placeholder = {{"text/plain": "It appears here once the notebook has run."}}
_ = display(placeholder, raw=True, display_id="{RESULT_DISPLAY_ID}")  # the conclusion updates this output"""
CREATE_DIRECTORY_CODE = """\
import atexit
import shutil
import sys
import tempfile
from pathlib import Path

library_directory = Path(tempfile.mkdtemp())
_ = atexit.register(shutil.rmtree, library_directory, ignore_errors=True)"""
WRITE_SOURCES_CODE = """\
%%writefile "{library_directory}/sources.txt"
# The library's files, concatenated.
"""
UNPACK_SOURCES_CODE = f"""\
sources = (library_directory / "sources.txt").read_text(encoding="utf-8")
for entry in sources.split("\\n{FILE_SEPARATOR}")[1:]:
    relative_path, _, text = entry.partition("\\n")
    (library_directory / relative_path).parent.mkdir(parents=True, exist_ok=True)
    (library_directory / relative_path).write_text(text, encoding="utf-8")
sys.path.insert(0, str(library_directory))  # takes precedence over any installed copy"""
OPEN_RUN_CODE = """\
from kit.runs.kaggle.mounts import find_competition_data
from kit.runs.schema import VolatilityParams
from kit.runs.volatility import VolatilityRun
from kit.runs.workspace import Workspace

settings = VolatilityParams(**params, data_dir=data_dir or find_competition_data())
run = VolatilityRun(settings.model_copy(update={"notebooks": []}), Workspace(library_directory))
run.check()"""
LOAD_FORECASTER_CODE = """\
import kit
from kit.display import format_counts, show_conclusion
from kit.forecasting.forecaster import count_flags
from kit.runs.kaggle.mounts import find_competition_data, find_model_dataset

forecaster = kit.load(models_dir or find_model_dataset("{dataset_slug}"))
data = forecaster.metadata.open_compatible_data(data_dir or find_competition_data())"""
FORECAST_CODE = """\
forecast = forecaster.predict(data)
submission = data.submission(forecast.forecast)
show_conclusion(f"There are {len(submission):,} forecasts.", *forecaster.notices)
format_counts(count_flags(forecast), "test split")"""
WRITE_SUBMISSION_CODE = """\
submission.to_csv("submission.csv", index=False)
print(f"Wrote submission.csv: {len(submission):,} rows.")"""


def build_training_notebook(
    introduction: str, params: VolatilityParams, library_files: Mapping[str, str], sections: Sequence[Section]
) -> NotebookNode:
    """Build a notebook that trains on Kaggle.

    Parameters
    ----------
    introduction : str
        The Markdown of the first cell.
    params : VolatilityParams
        The experiment, which the parameters cell holds as a dict.
    library_files : mapping of str to str
        The text of each file to embed, by its relative path.
    sections : sequence of Section
        The cells of the workspace's notebooks.
    """
    conclusion_cells = [cell for section in sections for cell in section.conclusion_cells]
    opening_cells = [new_markdown_cell(introduction)]
    if conclusion_cells:
        opening_cells.append(new_markdown_cell("**The result**"))
        opening_cells.append(make_collapsed_cell(RESULT_PLACEHOLDER_CODE, hide_output=False))
    setup_cells = [
        new_markdown_cell(prose.SETTINGS),
        _make_parameters_cell(f"{DATA_DIR_CODE}\nparams = {_format_params(params)}"),
        *_make_library_cells(library_files),
        make_collapsed_cell(OPEN_RUN_CODE),
    ]
    return _assemble_notebook(opening_cells, [Section("Setup", setup_cells), *sections], conclusion_cells)


def build_inference_notebook(
    introduction: str, params: VolatilityParams, library_files: Mapping[str, str], dataset_slug: str
) -> NotebookNode:
    """Build a notebook that only forecasts, with the fitted models in the Kaggle dataset `dataset_slug`.

    The other parameters are those of `build_training_notebook`. `params` are only displayed.
    """
    setup_cells = [
        _make_parameters_cell(f"{DATA_DIR_CODE}\n{MODELS_DIR_CODE}"),
        new_markdown_cell(f"The models were trained with these settings:\n\n```python\n{_format_params(params)}\n```"),
        *_make_library_cells(library_files),
        make_collapsed_cell(LOAD_FORECASTER_CODE.format(dataset_slug=dataset_slug)),
    ]
    sections = [
        Section("Setup", setup_cells),
        Section("The forecast", [new_markdown_cell(prose.FORECAST), new_code_cell(FORECAST_CODE)]),
    ]
    conclusion_cells = [new_markdown_cell(prose.INFERENCE_CONCLUSION)]
    return _assemble_notebook([new_markdown_cell(introduction)], sections, conclusion_cells)


def serialize_notebook(notebook: NotebookNode) -> str:
    """Return the text of the notebook's file, or raise `InputError` if it is too large for Kaggle."""
    text = nbformat.writes(notebook, split_lines=False) + "\n"  # a JSON list of lines costs 8 more bytes per line
    upload_bytes = len(json.dumps(notebook))  # Kaggle's client sends non-ASCII characters as \u escapes
    size_bytes = max(len(text.encode()), upload_bytes)
    if size_bytes >= MAX_NOTEBOOK_BYTES:
        largest_cell = max(notebook.cells, key=lambda cell: len(json.dumps(cell)))
        raise InputError(
            f"The notebook's size would be {size_bytes // 1000:,} KB, and it must stay under "
            f"{MAX_NOTEBOOK_BYTES // 1000} KB for Kaggle. Its largest cell starts with {largest_cell.source[:60]!r}. "
            "Shorten that cell, or tag it `explore`."
        )
    return text


def compute_cell_checksum(cells: Sequence[Mapping[str, Any]]) -> str:
    """Hash the cells' source. An export stores the hash in its metadata, so that a later edit can be detected."""
    return hash_values(["".join(cell["source"]) for cell in cells])


def _assemble_notebook(
    opening_cells: list[NotebookNode], sections: Sequence[Section], conclusion_cells: list[NotebookNode]
) -> NotebookNode:
    sections = [*sections, Section("Conclusion", [new_code_cell(WRITE_SUBMISSION_CODE), *conclusion_cells])]
    links = [f"{number}. [{section.title}](#part-{number})" for number, section in enumerate(sections, 1)]
    cells = [*opening_cells, new_markdown_cell("**Contents**\n\n" + "\n".join(links))]
    for number, section in enumerate(sections, 1):
        cells.append(new_markdown_cell(f'<a id="part-{number}"></a>\n\n## {number}. {section.title}'))
        cells.extend(section.cells)
    for index, cell in enumerate(cells):
        cell.id = f"cell-{index}"  # the default is random, and the same input must give the same bytes
    metadata = {
        "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
        "language_info": {"name": "python"},
        "kit": {"export": compute_cell_checksum(cells)},
    }
    return new_notebook(cells=cells, metadata=metadata)


def _make_library_cells(library_files: Mapping[str, str]) -> list[NotebookNode]:
    sources = "".join(f"\n{FILE_SEPARATOR}{path}\n{text}" for path, text in library_files.items())
    return [
        new_markdown_cell(prose.LIBRARY.format(file_count=len(library_files))),
        make_collapsed_cell(CREATE_DIRECTORY_CODE),
        make_collapsed_cell(WRITE_SOURCES_CODE + sources.removesuffix("\n")),  # %%writefile appends a newline
        make_collapsed_cell(UNPACK_SOURCES_CODE),
    ]


def _make_parameters_cell(source: str) -> NotebookNode:
    return new_code_cell(source, metadata={"tags": ["parameters"]})


def _format_params(params: VolatilityParams) -> str:
    """Format the params that determine the forecasts as a Python dict, without local paths or a scheduler."""
    excluded_keys: dict[str, Any] = dict.fromkeys(LOCAL_PARAMS_KEYS, True)
    excluded_keys["data"] = {"simulate"}
    values = params.model_dump(mode="json", exclude=excluded_keys)
    model_values = values.pop("model")  # the longest entry goes last
    values["model"] = {key: value for key, value in model_values.items() if value != {}}
    return _format_literal(values)


def _format_literal(value: Any, indent: str = "") -> str:
    """Format a JSON-like value as Python source. A container that exceeds one line has one item per line."""
    item_indent = indent + "    "
    if isinstance(value, dict):
        opening, closing = "{", "}"
        items = [f"{_format_literal(key)}: {_format_literal(item, item_indent)}" for key, item in value.items()]
    elif isinstance(value, list):
        opening, closing = "[", "]"
        items = [_format_literal(item, item_indent) for item in value]
    elif isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    else:
        return repr(value)
    content = ", ".join(items)
    if len(item_indent + content) > MAX_LINE_LENGTH or "\n" in content:
        content = "\n" + "".join(f"{item_indent}{item},\n" for item in items) + indent
    return opening + content + closing
