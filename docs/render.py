"""Runs the demo, and writes its notebooks with their plots to docs/gallery as Markdown."""

import re
import shutil
import tempfile
from pathlib import Path

import nbformat
from nbconvert import MarkdownExporter

import kit

GALLERY_DIRECTORY = Path(__file__).with_name("gallery")
OMITTED_TAGS = {"parameters", "injected-parameters", "setup"}  # these cells contain local paths
HTML_STYLING = re.compile(r"<style.*?</style>\n?| style=\"[^\"]*\"| (class|border)=\"[^\"]*\"", re.DOTALL)
CODE_BLOCK_OR_BLANK_LINES = re.compile(r"(?P<code>```python.*?```)|\n\s*\n", re.DOTALL)


def render_gallery() -> None:
    """Replace the gallery with the notebooks of a new demo run."""
    with tempfile.TemporaryDirectory() as output_directory:
        run_directory = kit.run(out=output_directory)
        notebook_paths = sorted(run_directory.glob("notebooks/*.ipynb"))
        shutil.rmtree(GALLERY_DIRECTORY, ignore_errors=True)
        GALLERY_DIRECTORY.mkdir()
        links = [f"[Next: {path.stem}]({path.stem}.md)" for path in notebook_paths[1:]]
        links.append("[Back to the README](../../README.md)")
        for notebook_path, link in zip(notebook_paths, links, strict=True):
            render_notebook(notebook_path, link)


def render_notebook(notebook_path: Path, footer: str) -> None:
    """Write an executed notebook's images, and its Markdown followed by `footer`, to the gallery."""
    notebook = nbformat.read(notebook_path, 4)
    notebook.cells = [cell for cell in notebook.cells if OMITTED_TAGS.isdisjoint(cell.metadata.get("tags", []))]
    markdown, resources = MarkdownExporter().from_notebook_node(notebook, {"output_files_dir": notebook_path.stem})
    for relative_path, image in resources["outputs"].items():
        image_path = GALLERY_DIRECTORY / relative_path
        image_path.parent.mkdir(exist_ok=True)
        image_path.write_bytes(image)
    markdown = collapse_blank_lines(HTML_STYLING.sub("", markdown)).strip()
    (GALLERY_DIRECTORY / f"{notebook_path.stem}.md").write_text(f"{markdown}\n\n{footer}\n", encoding="utf-8")


def collapse_blank_lines(markdown: str) -> str:
    """Reduce consecutive blank lines to one, except in Python code blocks, whose formatting ruff checks."""
    return CODE_BLOCK_OR_BLANK_LINES.sub(lambda match: match["code"] or "\n\n", markdown)


if __name__ == "__main__":
    render_gallery()
