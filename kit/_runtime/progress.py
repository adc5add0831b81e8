"""A progress bar for terminals and notebooks, which also cancels tasks after an interrupt."""

import os
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from tqdm import tqdm

BAR_FORMAT = "{desc}: {n_fmt} of {total_fmt} |{bar:20}| {elapsed}{postfix}"
REFRESH_INTERVAL_SECONDS = 0.3
SINGLE_TASK_DELAY_SECONDS = 0.5  # a live forecast ends sooner, and so shows no bar


class TaskCancelledError(Exception):
    """Stops a task whose result is not awaited any more, as after a keyboard interrupt."""


@dataclass(eq=False)
class Progress:
    """A progress bar that long tasks call periodically, as in ``progress("epoch 3")``.

    Parameters
    ----------
    label : str, optional
        The text to the left of the bar.
    """

    label: str = ""
    _bar: Any = None
    _abandoned: bool = False

    def __call__(self, status: str) -> None:
        """Show `status` beside the bar, or raise `TaskCancelledError` if the results are not awaited any more."""
        if self._abandoned:
            raise TaskCancelledError
        if self._bar is not None:
            self._bar.set_postfix_str(status, refresh=False)
            self._bar.update(0)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Progress, ()  # a cluster's worker has no display

    def track[Item](self, results: Iterable[Item], total: int) -> Iterator[Item]:
        """Yield the `total` results, advancing the bar for each. An exception cancels the tasks that still run.

        The bar is hidden if the output is neither a terminal nor a notebook, or if ``TQDM_DISABLE`` is set.
        """
        is_notebook = type(sys.stdout).__module__.startswith("ipykernel")
        stream = sys.stdout if is_notebook else sys.stderr
        is_visible = (stream is sys.stdout or stream.isatty()) and not os.environ.get("TQDM_DISABLE")
        self._bar = tqdm(
            desc=self.label,
            total=total,
            file=stream,
            disable=not is_visible,
            leave=False,
            miniters=0,
            mininterval=REFRESH_INTERVAL_SECONDS,
            delay=SINGLE_TASK_DELAY_SECONDS if total == 1 else 0,
            bar_format=BAR_FORMAT,
        )
        with self._bar:
            try:
                for result in results:
                    self._bar.update()
                    yield result
            except BaseException:
                self._abandoned = True
                raise
