"""A viser server that only this machine can reach, and that prints nothing."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .._support.extras import require

HOST = "127.0.0.1"
_CONSOLE = threading.RLock()


def require_viser() -> Any:
    """Return the module, or say which extra has it."""
    return require("viser", "view", "The 3D view")


def start_server(port: int) -> Any:
    """Listen on `port` or the next free one. Port 0 is any."""
    viser = require_viser()
    with _quiet():
        return viser.ViserServer(host=HOST, port=port, label="batchphys", verbose=False)


def stop_server(server: Any) -> None:
    """Free the port and the threads."""
    with _quiet():
        server.stop()


@contextmanager
def _quiet() -> Iterator[None]:
    # viser prints a banner through rich whatever `verbose` says, and its last word comes from another thread.
    console = require("rich", "view", "The 3D view").get_console()
    with _CONSOLE:
        before, console.quiet = console.quiet, True
        try:
            yield
        finally:
            console.quiet = before
