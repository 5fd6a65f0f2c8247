"""The two ways to run a program: NumPy array operations, or one compiled loop."""

import functools
import importlib.util
from typing import Any

from .._support.checks import one_of
from .._support.extras import require
from .kernel import Kernel
from .numpy_kernel import NumpyKernel


def numba_installed() -> bool:
    """Say whether Numba can be found, without loading it."""
    try:
        return importlib.util.find_spec("numba") is not None
    except ImportError:
        return False


def resolve_backend(backend: str) -> str:
    """Return "numpy" or "numba" for a user's choice, or raise if it cannot be had."""
    if one_of("backend", backend, ("auto", "numpy", "numba")) == "auto":
        return "numba" if numba_installed() else "numpy"
    if backend == "numba":
        kernel_type(backend)
    return backend


@functools.cache
def compiled_edits(dtype: Any) -> Any:
    """Return the short cuts of the Numba back end."""
    from .native_edits import edits

    return edits(dtype)


def prepare_threads() -> None:
    """Compile what shares a Numba kernel among threads."""
    from .threads import helpers

    helpers()


def kernel_type(backend: str) -> type[Kernel]:
    """Return the kernel class of a resolved back end."""
    if backend == "numpy":
        return NumpyKernel
    require("numba", "fast", 'the "numba" back end')
    from .numba_kernel import NumbaKernel

    return NumbaKernel
