"""`kit run` on small notebooks, which fail on request in each way that a run can."""

import errno
import os
import shutil
import signal
import subprocess
from pathlib import Path

import nbformat
import psutil
import pytest

import kit
from kit._runtime.filesystem import write_atomically
from kit._runtime.hashing import hash_file_contents
from kit.cli import main
from tests.workspaces import build_command, write_notebook

pytestmark = pytest.mark.xdist_group("runner")

# Saves results, and then executes the code in the environment variable INJECTED_CODE.
SAVING_CELL = """
import os, sys
import kit

run = kit.open_run(params, data_dir, out_dir, changes)
with run.write_results("<b>title</b>", {}, {"summary": [f"seed {run.params.seed}"], "notices": []}, []):
    pass
exec(os.environ.get("INJECTED_CODE", ""))
"""
NOTIFY_AND_SLEEP_CODE = "open('../ready', 'w').close(); import time; time.sleep(600)"
RERUN_ARGUMENTS = ["run", "tiny", "--set", "seed=1", "--overwrite"]
RUN_DIRECTORY = Path("runs/tiny")


@pytest.fixture(scope="module")
def original_workspace(tmp_path_factory, market):
    """A workspace with a finished run of three notebooks."""
    root = tmp_path_factory.mktemp("tiny")
    write_notebook(root / "notebooks" / "untidy.ipynb", "import os; leftover = 1; os.chdir('..')")
    write_notebook(root / "notebooks" / "next.ipynb", "import os; print('leftover' in dir(), os.getcwd())")
    write_notebook(root / "notebooks" / "tiny.ipynb", SAVING_CELL, with_parameters_cell=True)
    (root / "params").mkdir()
    (root / "params" / "tiny.yml").write_text(f"notebooks: [tiny]\ndata_dir: '{market}'")
    kit.run(root / "params" / "tiny.yml", changes={"notebooks": ["untidy", "next", "tiny"]})
    return root


@pytest.fixture(autouse=True)
def enter_workspace_copy(original_workspace, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(original_workspace, tmp_path / "workspace"))


@pytest.fixture(scope="module")
def original_hash(original_workspace):
    return hash_results(original_workspace / RUN_DIRECTORY)


def hash_results(directory=RUN_DIRECTORY):
    paths = [path for path in sorted(directory.rglob("*")) if path.is_file()]
    return hash_file_contents(path for path in paths if not path.is_relative_to(directory / "work"))


def test_report_escapes_html_in_title():
    assert "<h1>&lt;b&gt;title&lt;/b&gt;</h1>" in (RUN_DIRECTORY / "report.html").read_text()


def test_notebook_starts_in_its_directory_without_earlier_variables(original_workspace):
    [cell] = nbformat.read(RUN_DIRECTORY / "notebooks" / "next.ipynb", 4).cells

    assert cell.execution_count == 1
    assert cell.outputs[0].text == f"False {original_workspace / 'notebooks'}\n"


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("sys.exit(0)", "stopped before its end"),
        ("os.kill(os.getpid(), 9)", "kernel of"),
        ("raise OSError(28, 'No space left on device')", "No space left"),
    ],
)
def test_failing_notebook_keeps_earlier_results(original_hash, monkeypatch, capsys, code, message):
    monkeypatch.setenv("INJECTED_CODE", code)

    status = main(RERUN_ARGUMENTS)

    assert status == 1
    assert message in capsys.readouterr().err
    assert hash_results() == original_hash


def test_input_error_subclass_in_notebook_exits_with_status_2(monkeypatch, capsys):
    monkeypatch.setenv("INJECTED_CODE", "raise kit.errors.MissingColumnError('The column is missing.')")

    status = main(RERUN_ARGUMENTS)

    assert status == 2
    assert capsys.readouterr().err.endswith("kit: The column is missing.\n")


def test_kernel_death_between_notebooks_keeps_earlier_results(original_hash, monkeypatch, capsys):
    write_notebook(Path("notebooks/empty.ipynb"))
    monkeypatch.setenv("INJECTED_CODE", "get_ipython().reset = lambda: os.kill(os.getpid(), 9)")

    status = main([*RERUN_ARGUMENTS, "--set", "notebooks=[tiny,empty]"])

    assert status == 1
    assert "empty.ipynb died" in capsys.readouterr().err
    assert hash_results() == original_hash


def test_missing_attribute_of_kit_object_leaves_first_run_unfinished(monkeypatch, capsys):
    monkeypatch.setenv("INJECTED_CODE", "run.refuse_overwrite()")  # a method of release 0.2

    status = main(["run", "tiny", "--out", "first"])

    assert status == 2
    assert "tiny.ipynb, cell 3 uses VolatilityRun.refuse_overwrite" in capsys.readouterr().err
    assert [path.name for path in Path("first").iterdir()] == ["work"]
    with pytest.raises(kit.InputError, match="not a finished run"):
        kit.compare("first")


def test_notebook_of_release_0_2_is_rejected_before_any_notebook_runs(original_hash, monkeypatch, capsys):
    write_notebook(Path("notebooks/old.ipynb"), "import kit", "from kit.display import say")
    monkeypatch.setenv("INJECTED_CODE", "open('../executed', 'w').close()")

    status = main([*RERUN_ARGUMENTS, "--set", "notebooks=[tiny,old]"])

    message = capsys.readouterr().err
    assert status == 2
    assert "old.ipynb, cell 2 uses kit.display.say" in message
    assert '"Upgrading from 0.2" in CHANGELOG.md' in message
    assert not Path("executed").exists()
    assert hash_results() == original_hash


def test_notebook_that_opens_run_without_parameters_cell_is_rejected(capsys):
    write_notebook(Path("notebooks/tiny.ipynb"), "params = 'tiny'", SAVING_CELL)

    status = main(RERUN_ARGUMENTS)

    assert status == 2
    assert "no cell that is tagged `parameters`" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("signal_number", "expected_status", "expected_message"),
    [(signal.SIGINT, 130, "kit: Interrupted. Earlier results are intact.\n"), (signal.SIGKILL, -signal.SIGKILL, None)],
    ids=["SIGINT", "SIGKILL"],
)
def test_signal_keeps_earlier_results_and_releases_lock(
    original_hash, capsys, signal_number, expected_status, expected_message
):
    os.mkfifo("ready")
    environment = os.environ | {"INJECTED_CODE": NOTIFY_AND_SLEEP_CODE}
    command = build_command(*RERUN_ARGUMENTS)
    process = psutil.Popen(command, env=environment, stderr=subprocess.PIPE, text=True, start_new_session=True)
    Path("ready").read_text()  # blocks until the notebook has staged its results
    kernels = process.children()
    concurrent_status = main(RERUN_ARGUMENTS)

    os.killpg(process.pid, signal_number)
    _, stderr = process.communicate(timeout=60)
    _, remaining_kernels = psutil.wait_procs(kernels, timeout=5)

    assert concurrent_status == 2
    assert "Another run is writing" in capsys.readouterr().err
    assert process.returncode == expected_status
    if expected_message:
        assert stderr == expected_message
    assert all(kernel.status() == psutil.STATUS_ZOMBIE for kernel in remaining_kernels)
    assert hash_results() == original_hash
    kit.open_run("tiny")  # raises if the lock is still held


def test_full_disk_while_publishing_keeps_earlier_results(original_hash, monkeypatch, capsys):
    def raise_disk_full(*args):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("kit.runs.run_directory.write_json", raise_disk_full)

    status = main(RERUN_ARGUMENTS)

    assert status == 2
    assert "free space" in capsys.readouterr().err
    assert hash_results() == original_hash


def test_rerun_discards_unpublished_results_and_keeps_user_files(capsys):
    user_paths = [RUN_DIRECTORY / name for name in ("predictions.csv", "notebooks/mine.ipynb", "models/notes.txt")]
    leftover_paths = [RUN_DIRECTORY / "work" / name for name in ("results/notebooks/old.ipynb", "notebooks/old.ipynb")]
    for path in user_paths + leftover_paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")

    status = main(RERUN_ARGUMENTS)

    assert status == 0
    assert "seed 1" in capsys.readouterr().out
    assert [path.read_text() for path in user_paths] == ["mine"] * 3
    assert not (RUN_DIRECTORY / "notebooks" / "old.ipynb").exists()


@pytest.mark.parametrize(("directory", "message"), [(".", "not a run directory"), ("home", "replace its work")])
def test_directory_with_unrelated_files_is_rejected(capsys, directory, message):
    Path("home/work/results").mkdir(parents=True)

    status = main(["run", "tiny", "--out", directory])

    assert status == 2
    assert message in capsys.readouterr().err


def test_write_atomically_keeps_old_file_on_failure():
    path = Path("output/file")
    path.parent.mkdir()
    path.write_text("old")

    with pytest.raises(OSError), write_atomically(path) as staging_path:
        staging_path.write_text("partial")
        raise OSError

    assert [child.read_text() for child in path.parent.iterdir()] == ["old"]
