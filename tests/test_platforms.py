"""Conditions of macOS, Windows and restricted installations, as far as Linux can imitate them."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import kit
from kit import errors
from kit.models import LightGBM, Linear
from kit.runs.notebooks.kernels import start_kernel
from kit.runs.workspace import DEFAULT_WORKSPACE, PACKAGE_DIRECTORY
from tests.workspaces import build_command

RELEASED_RUN_DIRECTORY = Path(__file__).parent / "released/0.1/walking"

BUILD_TABLE_SCRIPT = """
import os, sys

os.chdir(sys.argv[1])
import kit

print(kit.__file__, len(kit.build_table(kit.DataFolder(sys.argv[2]), [])))
"""

# Numba's workqueue threading layer, the default on macOS, aborts the process if two threads enter it at once.
PARALLEL_FUNCTION_SCRIPT = """
import sys, kit, numba, numpy as np

@numba.njit("float64[::1](float64[::1])", parallel=True, nogil=True)
def compute_slowly(x):
    result = np.empty(len(x))
    for i in numba.prange(len(x)):
        result[i] = 0
        for _ in range(4_000_000 // len(x)):
            result[i] = np.sqrt(abs(x[i]) + 0 * result[i])
    return result

feature = kit.book_feature(name="root_size")(lambda book: compute_slowly(np.array(book.bid_size1, float)))
step = kit.step(lambda table: compute_slowly(np.array(table.past_rv, float)))
recipe = kit.Recipe([feature], [kit.steps.TargetEncoding(), step], kit.models.Linear())
forecasts = kit.cross_validate(recipe, sys.argv[1]).forecaster.predict(sys.argv[1])
print(len(forecasts), numba.threading_layer())
"""


def run_python(script, *arguments, **environment):
    """Run a script in a new interpreter, assert that it succeeds, and return its output."""
    command = [sys.executable, "-c", script, *arguments]
    process = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr[-2000:]
    return process.stdout


def add_finder_metadata(*directories):
    for directory in directories:
        directory.mkdir(exist_ok=True)
        (directory / ".DS_Store").touch()


def test_import_dependency_names_openmp_package_on_macos(monkeypatch):
    def fail_to_load(name):
        raise OSError("Library not loaded: @rpath/libomp.dylib")

    monkeypatch.setattr(errors, "import_module", fail_to_load)
    monkeypatch.setattr(sys, "platform", "darwin")

    with pytest.raises(kit.InputError, match="brew install libomp"):
        LightGBM()


def test_save_ignores_finder_metadata(market, tmp_path):
    forecaster = kit.Recipe([], model=Linear()).fit(market)

    for _ in range(2):  # the second call replaces the output of the first
        add_finder_metadata(tmp_path / "saved")
        forecaster.save(tmp_path / "saved")


def test_export_ignores_finder_metadata(tmp_path):
    for _ in range(2):  # the second call replaces the output of the first
        add_finder_metadata(tmp_path / "export", tmp_path / "export/dataset")
        kit.export(None, tmp_path / "export", from_run=RELEASED_RUN_DIRECTORY)


def test_init_ignores_finder_metadata(tmp_path):
    add_finder_metadata(tmp_path / "workspace")

    assert (kit.init(tmp_path / "workspace") / "params").is_dir()


def test_format_shell_command_quotes_for_windows(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")

    assert errors.format_shell_command("kaggle", "-p", r"C:\My runs\out") == r'kaggle -p "C:\My runs\out"'


def test_command_escapes_characters_outside_code_page(tmp_path):
    command = build_command("simulate", tmp_path / "平安", "--stocks", "1", "--buckets", "3")

    process = subprocess.run(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True)

    assert process.returncode == 0
    assert rb"\u5e73\u5b89" in process.stdout


def test_build_table_needs_no_writable_cache_directory(market, tmp_path):
    package = shutil.copytree(PACKAGE_DIRECTORY, tmp_path / "kit", ignore=shutil.ignore_patterns("__pycache__"))
    # A file at the path of each cache directory blocks even root, which permissions would not.
    for init_path in list(package.rglob("__init__.py")):
        init_path.with_name("__pycache__").touch()
    home = tmp_path / "home"
    home.touch()

    # Without a cache every kernel is compiled, which is faster without optimization.
    environment = {"HOME": str(home), "XDG_CACHE_HOME": str(home), "NUMBA_CACHE_DIR": "", "NUMBA_OPT": "0"}
    output = run_python(BUILD_TABLE_SCRIPT, tmp_path, market, **environment)

    assert output == f"{package / '__init__.py'} 480\n"


@pytest.mark.usefixtures("all_cores")
def test_user_defined_parallel_function_does_not_abort_process(market):
    output = run_python(PARALLEL_FUNCTION_SCRIPT, market, NUMBA_THREADING_LAYER="workqueue")

    assert output == "160 workqueue\n"


def test_start_kernel_accepts_long_temporary_directory(tmp_path, monkeypatch):
    temporary_directory = tmp_path / ("x" * 80)  # exceeds the length limit of a Unix socket's path
    temporary_directory.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary_directory))

    with start_kernel(tmp_path, {}) as kernel:
        client = kernel.blocking_client()
        client.start_channels()
        client.wait_for_ready(timeout=60)
        client.stop_channels()

        assert kernel.is_alive()


@pytest.fixture
def outdated_interpreter(tmp_path):
    """The interpreter of a virtual environment beside the Makefile, which fails the version check."""
    shutil.copy(DEFAULT_WORKSPACE / "Makefile", tmp_path)
    interpreter = tmp_path / ".venv" / "bin" / "python"
    interpreter.parent.mkdir(parents=True)
    interpreter.symlink_to(shutil.which("false"))
    return interpreter


def test_make_venv_rejects_outdated_python(tmp_path, outdated_interpreter):
    process = subprocess.run(["make", "venv", "PYTHON=false"], cwd=tmp_path, capture_output=True, text=True)

    assert "needs Python 3.14" in process.stderr


def test_make_venv_replaces_outdated_environment(tmp_path, outdated_interpreter):
    subprocess.run(["make", "venv", f"PYTHON={sys.executable}"], cwd=tmp_path, check=True, capture_output=True)

    assert subprocess.run([outdated_interpreter, "-c", "pass"]).returncode == 0
