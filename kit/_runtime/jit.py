"""Decorators that compile functions with Numba."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from numba import njit


def compile_kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a function on its first call, to run without the GIL and with NumPy's rules for division by zero.

    The machine code is cached on disk if a cache directory is writable. Otherwise each process compiles it again.
    `options` are passed to ``numba.njit``.
    """
    kernel = njit(function, nogil=True, error_model="numpy", **options)
    with suppress(RuntimeError):  # raised if no cache directory is writable
        kernel.enable_caching()
    return kernel


# Reassociation lets sums use SIMD instructions. The other fastmath flags stay off, so that NaN is still handled.
compile_vectorized_kernel = partial(compile_kernel, fastmath={"reassoc", "nsz"})
