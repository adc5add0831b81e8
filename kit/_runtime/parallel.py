"""Runs tasks on local threads or, inside `on_cluster`, on a Dask cluster."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from joblib import Parallel, cpu_count, delayed, parallel_config

from kit._runtime.progress import Progress
from kit._runtime.user_modules import pickle_user_modules_by_value
from kit.errors import InputError, import_dependency

CONNECT_TIMEOUT_SECONDS = 5
ONE_WORKER_PER_CORE = -1  # joblib's convention


def get_core_count() -> int:
    """Return the number of CPU cores that this process may use."""
    return cpu_count()


def choose_worker_count(task_count: int) -> int:
    """Choose the number of workers for a few long tasks, so that no core is idle during the last ones.

    Five tasks on two cores get three workers: they run three and then two at a time. The limit is two per core.
    """
    core_count = get_core_count()
    round_count = max(1, task_count // core_count)
    return min(math.ceil(task_count / round_count), 2 * core_count)


def map_parallel[Item, Result](
    task: Callable[[Item], Result], items: Sequence[Item], progress: Progress, worker_count: int = ONE_WORKER_PER_CORE
) -> Iterator[Result]:
    """Yield ``task(item)`` for each item in order, computed on threads or on the cluster of `on_cluster`."""
    if len(items) <= 1:  # a live forecast has one task, which takes less time than starting threads
        return progress.track(map(task, items), len(items))
    parallel = Parallel(worker_count, prefer="threads", return_as="generator", batch_size=1)
    return progress.track(parallel(map(delayed(task), items)), len(items))


def map_threads[Item, Result](task: Callable[[Item], Result], items: Iterable[Item], thread_count: int) -> list[Result]:
    """Return ``task(item)`` for each item in order, computed on this process's threads even inside `on_cluster`."""
    return Parallel(thread_count, backend="threading")(map(delayed(task), items))


@contextmanager
def on_cluster(scheduler: str | None) -> Iterator[None]:
    """Run each stock's features and each fold as a Dask task, for the duration of a ``with`` block.

    Parameters
    ----------
    scheduler : str or None
        The address of a Dask scheduler, such as ``"tcp://127.0.0.1:8786"``. With None, tasks run locally.

    Raises
    ------
    InputError
        If ``distributed`` is not installed, or the scheduler does not answer.
    """
    if scheduler is None:
        yield
        return
    distributed = import_dependency("distributed")
    try:
        client = distributed.Client(scheduler, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {scheduler} ({error}). "
            "Start one with `dask scheduler`, or remove `scheduler` from the params."
        ) from error
    with client, parallel_config("dask", client=client), pickle_user_modules_by_value(), warnings.catch_warnings():
        # Tasks embed their tables on purpose: the scheduler can then rerun those of a worker that died.
        warnings.filterwarnings("ignore", "Sending large graph")
        yield
