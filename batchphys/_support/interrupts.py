"""Keep Ctrl-C from leaving a world between two consistent states."""

import _signal  # what `signal` wraps; turning its results into enums costs more than the system calls
import ctypes
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

# Handlers of the last two commonly raise as well, for timeouts and for batch schedulers.
_SIGNALS = [getattr(_signal, name) for name in ("SIGINT", "SIGALRM", "SIGTERM") if hasattr(_signal, name)]
_MOST_TRIES = 10  # each one fails only if Ctrl-C comes again in the microseconds before it is held back
_Action = ctypes.c_int64 * 32  # room for a `struct sigaction`, which has 152 bytes on Linux and 16 on macOS
_sigaction = None if sys.platform == "win32" else getattr(ctypes.PyDLL(None), "sigaction", None)


def in_full(*writes: Callable[[], object]) -> None:
    """Make some writes. If an exception cuts them short, make them all again before it is passed on.

    They must check nothing, and running them again from any point must give what running them once does.
    Unlike `uninterrupted`, this costs nothing until Ctrl-C comes.
    """
    try:
        for write in writes:
            write()
    except BaseException:
        for _ in range(_MOST_TRIES):
            try:
                with uninterrupted():
                    for write in writes:
                        write()
                break
            except KeyboardInterrupt:  # pressed again, and the first is about to be raised
                continue
        raise


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Run the Python handlers of signals that arrive inside the block when the block ends."""
    watched = _SIGNALS if threading.current_thread() is threading.main_thread() else []
    handlers = {number: handler for number in watched if callable(handler := _signal.getsignal(number))}
    held: dict[int, Any] = {}
    try:
        for number in handlers:
            _set_python_handler(number, held.__setitem__)
        yield
    finally:
        for number, handler in reversed(handlers.items()):  # Ctrl-C last, or it could cut this short
            _set_python_handler(number, handler)
        for number, frame in held.items():
            handlers[number](number, frame)


def _set_python_handler(number: int, handler: Callable[..., Any]) -> None:
    """Like `signal.signal`, but keep a handler that C code has put in front of Python's, and its flags."""
    action = _Action()
    known = _sigaction is not None and _sigaction(number, None, action) == 0
    try:
        _signal.signal(number, handler)
    finally:
        if known and _sigaction:
            _sigaction(number, action, None)
