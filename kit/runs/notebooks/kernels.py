"""A Jupyter kernel of the current interpreter, which several notebooks can use in turn."""

import ast
import os
import tempfile
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import Empty
from typing import Any

from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpecManager

MAX_TEMP_DIRECTORY_BYTES = 60  # the whole path of a Unix socket is limited to about 100 bytes
LIVENESS_POLL_SECONDS = 1


@contextmanager
def start_kernel(directory: Path, env: Mapping[str, str], preload: Sequence[str] = ()) -> Iterator[KernelManager]:
    """Start a kernel without waiting for it to be ready, and kill it after the block.

    Parameters
    ----------
    directory : Path
        The kernel's working directory.
    env : mapping of str to str
        Environment variables to add to this process's.
    preload : sequence of str, optional
        Modules that the kernel imports at startup.
    """
    # MPLBACKEND would override the inline backend, and silently remove every plot from the outputs.
    inherited_env = {key: value for key, value in os.environ.items() if key != "MPLBACKEND"}
    arguments = [
        "--HistoryManager.hist_file=:memory:",
        f"--IPKernelApp.code_to_run=all(map(__import__, {list(preload)})) and None",  # binds and displays nothing
    ]
    with tempfile.TemporaryDirectory(prefix="kit-", dir=_choose_socket_parent_directory()) as socket_directory:
        # Unlike TCP ports, sockets in a private directory are inaccessible to other users.
        transport = {} if os.name == "nt" else {"transport": "ipc", "ip": f"{socket_directory}/kernel"}
        kernel = KernelManager(
            kernel_spec_manager=KernelSpecManager(kernel_dirs=[]),  # ignores installed kernels of other interpreters
            client_class="jupyter_client.asynchronous.AsyncKernelClient",
            **transport,
        )
        kernel.start_kernel(cwd=str(directory), env=inherited_env | dict(env), extra_arguments=arguments)
        try:
            yield kernel
        finally:
            kernel.shutdown_kernel(now=True)


def reset_kernel(kernel: KernelManager, directory: Path) -> None:
    """Delete the kernel's variables and change to `directory`. Modules stay imported, which saves seconds."""
    _execute_silently(kernel, f"import os; os.chdir({str(directory)!r}); get_ipython().reset()", {})


def evaluate_expression(kernel: KernelManager, expression: str) -> Any:
    """Evaluate an expression whose value is a Python literal. Return None if it raises or the kernel is dead."""
    reply = _execute_silently(kernel, "", {"value": expression})
    result = reply.get("user_expressions", {}).get("value", {})
    return ast.literal_eval(result["data"]["text/plain"]) if result.get("status") == "ok" else None


def _execute_silently(kernel: KernelManager, code: str, expressions: dict[str, str]) -> dict[str, Any]:
    """Execute `code`, evaluate `expressions`, and return the reply's content, which is empty if the kernel died."""
    reply = {}
    client = kernel.blocking_client()
    client.start_channels(hb=False)
    try:
        client.execute(code, silent=True, user_expressions=expressions)
        while kernel.is_alive():  # a dead kernel never replies, and executing the next notebook reports it
            with suppress(Empty):
                reply = client.get_shell_msg(timeout=LIVENESS_POLL_SECONDS)["content"]
                break
    finally:
        client.stop_channels()
    kernel.session.session = str(uuid.uuid4())  # with the same id, replies could be routed to an earlier client
    return reply


def _choose_socket_parent_directory() -> str | None:
    """Return "/tmp" if the default temporary directory's path is too long for a socket, and else None."""
    is_too_long = len(os.fsencode(tempfile.gettempdir())) > MAX_TEMP_DIRECTORY_BYTES
    return "/tmp" if is_too_long and os.name != "nt" else None
