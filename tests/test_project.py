"""Project-wide rules: one Python version, unique class names, and docs that match the code."""

import ast
import json
import re
import tomllib
from collections import defaultdict

import pytest
import yaml
from pydantic import BaseModel

import kit
from kit.features.sets import FEATURE_SETS
from kit.features.survey import describe_features
from kit.runs.recipe_builder import STEP_CLASSES
from kit.runs.schema import VolatilityParams
from kit.runs.workspace import PACKAGE_DIRECTORY
from kit.steps.spec import describe_steps

REPOSITORY_ROOT = PACKAGE_DIRECTORY.parent
WINDOW_SECONDS = 600
RELATIVE_LINK = re.compile(r"\]\((?!http)([^)#]*)#?([^)]*)\)")  # the path and the anchor


def read_text(relative_path):
    return (REPOSITORY_ROOT / relative_path).read_text(encoding="utf-8")


def generate_params_rows(schema=VolatilityParams, key_prefix=""):
    for name, field in schema.model_fields.items():
        if isinstance(field.default, BaseModel):
            yield from generate_params_rows(type(field.default), f"{key_prefix}{name}.")
        else:
            yield f"| `{key_prefix}{name}` | `{json.dumps(field.default)}` | {field.description} |".replace('"', "")


def generate_feature_rows():
    for source in ("book", "trade"):
        meanings = {}
        set_names = defaultdict(list)
        for set_name, features in FEATURE_SETS.items():
            source_features = [feature for feature in features if feature.source == source]
            for series, meaning in describe_features(source_features, WINDOW_SECONDS).meaning.items():
                meanings[series] = meaning
                set_names[series].append(set_name)
        for series, meaning in meanings.items():
            yield f"| `{source}_{series}` | {meaning} | {', '.join(set_names[series])} |"


def generate_step_rows():
    steps = [step_class() for step_class in STEP_CLASSES.values()]
    for name, scope, summary in describe_steps(steps).itertuples():
        yield f"| `{name}` | {scope} | {summary} |"


def test_installation_files_name_same_python_version():
    version = read_text(".python-version").strip()

    assert tomllib.loads(read_text("pyproject.toml"))["project"]["requires-python"] == f">={version}"
    assert f"python={version}" in yaml.safe_load(read_text("environment.yml"))["dependencies"]
    assert f"python{version}" in read_text("Makefile")


def test_class_names_are_unique():
    locations = defaultdict(list)
    for path in PACKAGE_DIRECTORY.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ClassDef):
                locations[node.name].append(f"{path.relative_to(REPOSITORY_ROOT)}:{node.lineno}")

    duplicates = {name: definitions for name, definitions in locations.items() if len(definitions) > 1}

    assert duplicates == {}


@pytest.mark.parametrize(
    ("page", "heading", "generate_rows"),
    [
        ("params.md", "Keys", generate_params_rows),
        ("features.md", "Catalogue", generate_feature_rows),
        ("features.md", "Steps", generate_step_rows),
    ],
)
def test_reference_table_matches_code(page, heading, generate_rows):
    text_after_heading = read_text(f"docs/{page}").split(f"## {heading}\n")[1]
    section = text_after_heading.split("\n## ")[0]

    documented_rows = [line for line in section.splitlines() if line.startswith("| `")]

    assert documented_rows == list(generate_rows())


def test_python_page_shows_every_public_name():
    page = read_text("docs/python.md")

    undocumented_names = [name for name in dir(kit) if not re.search(rf"\bkit\.{name}\b", page)]

    assert undocumented_names == []


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_relative_links_in_docs_resolve():
    broken_links = []
    for page in [*REPOSITORY_ROOT.glob("*.md"), *REPOSITORY_ROOT.glob("docs/**/*.md")]:
        for path, anchor in RELATIVE_LINK.findall(page.read_text(encoding="utf-8")):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in list_anchors(target)):
                broken_links.append(f"{page} links to {path}#{anchor}")

    assert broken_links == []
