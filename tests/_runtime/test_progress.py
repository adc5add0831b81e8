"""The progress bar, and the cancellation of tasks after an interrupt."""

import os
import pty
import subprocess
import sys
import termios

import numpy as np
import pandas as pd
import pytest

import kit
from kit._runtime.progress import Progress, TaskCancelledError

# Importing ipykernel must not make a terminal get a notebook's output.
SHOW_PROGRESS_SCRIPT = """
import time
import ipykernel
from kit._runtime.progress import Progress

list(Progress("Working").track(map(time.sleep, [0.6]), 1))
"""


def yield_then_interrupt():
    yield
    raise KeyboardInterrupt


@pytest.mark.parametrize("model_class", [kit.models.LightGBM, kit.models.MLP])
def test_progress_cancels_fit_after_interrupt(model_class):
    table = pd.DataFrame({"x": np.arange(100.0)})
    progress = Progress()
    with pytest.raises(KeyboardInterrupt):
        for _ in progress.track(yield_then_interrupt(), 2):
            progress("before the interrupt")

    with pytest.raises(TaskCancelledError):
        model_class().fit(table, table.x, context=kit.Context(progress=progress))


def test_progress_shows_text_bar_in_terminal():
    reader, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    environment = {name: value for name, value in os.environ.items() if name != "TQDM_DISABLE"}

    command = [sys.executable, "-c", SHOW_PROGRESS_SCRIPT]
    subprocess.run(command, stdout=terminal, stderr=terminal, env=environment, check=True)

    output = os.read(reader, 10_000).decode()
    assert "Working: 1 of 1 |" in output
    assert "html" not in output
