"""The arguments, the output directory and the messages of `kit export`. No kernel is started."""

import json
import shutil
from pathlib import Path

import nbformat
import pytest

import kit
from kit.cli import main
from kit.errors import InputError
from kit.runs.kaggle.mounts import COMPETITION_SLUG
from tests.runs.kaggle.exports import RELEASED_FIXTURES, export_baseline, make_code_cell, read_files

RELEASED_RUN = RELEASED_FIXTURES / "0.2" / "ticks"


def test_export_command_writes_directory_for_kaggle_push(workspace, capsys):
    status = main(["export", "baseline", "--out", "out", "--id", "alice/my-first-try"])

    assert status == 0
    assert "kaggle kernels push -p out" in capsys.readouterr().out
    metadata = json.loads((workspace / "out" / "kernel-metadata.json").read_text())
    assert metadata["id"] == "alice/my-first-try"
    assert metadata["title"] == "My first try"
    assert metadata["is_private"] is True
    assert metadata["enable_internet"] is False
    assert metadata["language"] == "python"
    assert metadata["kernel_type"] == "notebook"
    assert metadata["competition_sources"] == [COMPETITION_SLUG]
    assert metadata["dataset_sources"] == []
    notebook = nbformat.read(workspace / "out" / metadata["code_file"], 4)
    nbformat.validate(notebook)
    assert notebook.metadata.kernelspec.name == "python3"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--id", "no-owner"], "OWNER/SLUG"),
        (["--id", "alice/Has Spaces"], "OWNER/SLUG"),
        (["--title", "Tiny"], "5 to 50"),
        (["--title", "x" * 51], "5 to 50"),
        (["--title", "波动率的预测"], "no predictable slug"),
        (["--id", "alice/one-thing", "--title", "Another thing"], "--id alice/another-thing"),
        (["--set", "notebooks=[01_eda]"], "Add 05_lgbm_cv"),
        (["--set", "steps=[tua]"], "there is no 'tua'"),
        (["--from-run", "."], "Omit the params file"),
    ],
)
def test_export_command_rejects_invalid_arguments(workspace, capsys, arguments, message):
    status = main(["export", "baseline", "--out", "out", *arguments])

    assert status == 2
    assert message in capsys.readouterr().err
    assert not (workspace / "out").exists()


def test_export_rejects_params_of_another_study(workspace):
    with pytest.raises(InputError, match="dividends study"):
        kit.export("dividends", "out")


def test_export_rejects_run_of_another_study(tmp_path):
    (tmp_path / "provenance.json").write_text('{"format": 1}')
    (tmp_path / "params.yml").write_text("study: dividends")

    with pytest.raises(InputError, match="dividends study"):
        kit.export(None, tmp_path / "out", from_run=tmp_path)


def test_export_reports_placeholder_owner_unless_user_name_is_set(workspace, monkeypatch):
    assert "placeholder" in str(kit.export("baseline", "out"))

    monkeypatch.setenv("KAGGLE_USERNAME", "alice")
    assert "placeholder" not in str(kit.export("baseline", "out"))


def test_export_warns_of_source_that_competition_lacks(workspace):
    export = kit.export("baseline", "out", changes=["data.sources=[trade,extra]"])

    assert "no `extra` source" in str(export)


def test_export_is_reproducible_and_ignores_cell_outputs(workspace):
    expected_files = read_files(kit.export("baseline", "out").directory)
    path = workspace / "notebooks" / "05_lgbm_cv.ipynb"
    notebook = nbformat.read(path, 4)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.update(execution_count=3, outputs=[nbformat.v4.new_output("stream", text="from a run in Jupyter")])
    nbformat.write(notebook, path)

    assert read_files(kit.export("clusters", "out").directory) != expected_files
    assert read_files(kit.export("baseline", "out").directory) == expected_files
    assert read_files(kit.export("baseline", "other").directory) == expected_files


def test_export_does_not_replace_edited_notebook(workspace):
    notebook = export_baseline()
    notebook.cells.append(make_code_cell("user_variable = 1"))
    nbformat.write(notebook, workspace / "out" / "kernel.ipynb")
    expected_files = read_files(workspace / "out")

    with pytest.raises(InputError, match="Move it away"):
        kit.export("clusters", "out")

    assert read_files(workspace / "out") == expected_files


def test_inference_export_attaches_flat_dataset(tmp_path):
    export = kit.export(None, tmp_path, from_run=RELEASED_RUN, id="alice/pretrained")

    kernel_metadata = json.loads((tmp_path / "kernel-metadata.json").read_text())
    dataset_metadata = json.loads((tmp_path / "dataset" / "dataset-metadata.json").read_text())
    assert dataset_metadata["id"] == "alice/pretrained-models"
    assert len(dataset_metadata["licenses"]) == 1
    assert kernel_metadata["dataset_sources"] == ["alice/pretrained-models"]
    assert all(path.is_file() for path in (tmp_path / "dataset").iterdir())
    assert "kaggle datasets create" in str(export)


def test_inference_export_does_not_replace_dataset_with_foreign_file(tmp_path):
    kit.export(None, tmp_path, from_run=RELEASED_RUN)
    (tmp_path / "dataset" / "notes.txt").write_text("the user's notes")

    with pytest.raises(InputError, match="notes.txt was edited or was not written by an export"):
        kit.export(None, tmp_path, from_run=RELEASED_RUN)


@pytest.mark.parametrize("corrupt", [Path.unlink, lambda path: path.write_text("tree\n")], ids=["missing", "corrupted"])
def test_inference_export_rejects_invalid_model_file(corrupt, tmp_path):
    run = shutil.copytree(RELEASED_RUN, tmp_path / "run")
    corrupt(run / "models" / "parts.parquet")

    with pytest.raises(InputError, match="parts.parquet is missing or damaged"):
        kit.export(None, tmp_path / "out", from_run=run)

    assert not (tmp_path / "out").exists()
