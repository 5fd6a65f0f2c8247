"""Decide which back end "auto" means."""

import importlib
import importlib.util
import os
import sys
import warnings

from .._support.checks import one_of
from .._support.extras import require

_CHOICES = ("auto", "numpy", "numba")
_PACKAGE = __name__.rsplit(".", 2)[0]
_JIT_IS_OFF = "Numba's compiler is switched off by NUMBA_DISABLE_JIT"

_import_failures: dict[str | None, str] = {}  # by Numba's path; trying again would be slow, and tell less


def check_backend(backend: str) -> str:
    """Raise if a user's choice cannot be had. Resolve "auto" too, unless that takes importing Numba."""
    if one_of("backend", backend, _CHOICES) == "auto" and "numba" not in sys.modules and not _jit_is_off():
        return backend
    return resolve_backend(backend)


def resolve_backend(backend: str) -> str:
    """Return "numpy" or "numba" for a user's choice, or raise if it cannot be had."""
    if one_of("backend", backend, _CHOICES) == "auto":
        return _best_backend()
    if backend == "numba":
        require("numba", "fast", 'the "numba" back end')
        if _jit_is_off():
            raise RuntimeError(f'the "numba" back end cannot run: {_JIT_IS_OFF}. Unset it, or use "numpy"')
    return backend


def _best_backend() -> str:
    try:
        installed = importlib.util.find_spec("numba")
    except (ImportError, ValueError):
        installed = None
    if installed is None:
        return "numpy"
    # Importing Numba may switch its compiler off, since it also reads a file of settings.
    obstacle = None if _jit_is_off() else _import_failure(installed.origin)
    if obstacle is None and not _jit_is_off():
        return "numba"
    warnings.warn(
        f'batchphys is using its slower "numpy" back end, because {obstacle or _JIT_IS_OFF}. '
        'Pass backend="numpy" to choose that without this warning.',
        RuntimeWarning,
        stacklevel=_level_of_caller(),
    )
    return "numpy"


def _import_failure(path: str | None) -> str | None:
    if path not in _import_failures:
        try:
            importlib.import_module("numba")
            importlib.import_module(".native", __package__)  # the parts of Numba that we build on
        except Exception as error:  # a library that does not load is an OSError, a wrong NumPy is anything
            _import_failures[path] = f"Numba cannot be imported ({type(error).__name__}: {error})"
    return _import_failures.get(path)


def _jit_is_off() -> bool:
    if getattr(sys.modules.get("numba.core.config"), "DISABLE_JIT", False):
        return True
    try:
        return int(os.environ.get("NUMBA_DISABLE_JIT", 0)) != 0
    except ValueError:  # Numba ignores what is not a number
        return False


def _level_of_caller() -> int:
    """Return the `stacklevel` of the user's own line, which may be any that first needs the back end."""
    frame, level = sys._getframe(1), 1
    inside = (_PACKAGE, "contextlib", "copy", "functools")
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in inside:
        frame, level = frame.f_back, level + 1
    return level
