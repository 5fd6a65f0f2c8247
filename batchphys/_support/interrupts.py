"""Hold Ctrl-C back while the world is between two consistent states."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

# Handlers of the last two commonly raise as well, for timeouts and for batch schedulers.
_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGALRM", "SIGTERM") if hasattr(signal, name)]


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Run the Python handlers of signals that arrive inside the block when the block ends."""
    watched = _SIGNALS if threading.current_thread() is threading.main_thread() else []
    handlers = {number: handler for number in watched if callable(handler := signal.getsignal(number))}
    held: dict[int, Any] = {}
    try:
        for number in handlers:
            signal.signal(number, held.__setitem__)
        yield
    finally:
        for number, handler in reversed(handlers.items()):  # Ctrl-C last, or it could cut this short
            signal.signal(number, handler)
        for number, frame in held.items():
            handlers[number](number, frame)
