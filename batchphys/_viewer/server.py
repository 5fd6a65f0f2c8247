"""A viser server that only its own page on this machine can reach, and that prints nothing."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .._support.extras import require
from .origins import guarded

HOST = "127.0.0.1"
_TITLE = "batchphys"
_CONSOLE = threading.RLock()
_STARTING = threading.Lock()


def require_viser() -> Any:
    """Return the module, or say which extra has it."""
    return require("viser", "view", "The 3D view")


def start_server(port: int, trusted_origins: frozenset[str] = frozenset()) -> Any:
    """Listen on `port` or the next free one. Port 0 is any."""

    class PrivateServer(require_viser().ViserServer):  # type: ignore[misc]
        def request_share_url(self, *_: Any, **__: Any) -> None:
            """Open no public tunnel. Any page can ask for one, whether or not it shows the button."""

    with _quiet(), _checking_origins(trusted_origins):
        server = PrivateServer(host=HOST, port=port, label=_TITLE, verbose=False)
    # viser has no option for the tab's title. A page that plays offline keeps this message too.
    script = require("viser._messages", "view", "The 3D view").RunJavascriptMessage
    server._websock_server.queue_message(script(f"document.title = {_TITLE!r}"))
    return server


def stop_server(server: Any) -> None:
    """Free the port and the threads."""
    with _quiet():
        server.stop()


@contextmanager
def _checking_origins(trusted: frozenset[str]) -> Iterator[None]:
    """Guard the viser server that starts in this block. viser has no option for it, so we wrap its call."""
    library = require("websockets.asyncio.server", "view", "The 3D view")
    serve, wrapped = library.serve, threading.Event()

    def guarded_serve(handler: Any, *arguments: Any, **options: Any) -> Any:
        if getattr(handler, "__module__", "").startswith("viser."):  # not another thread's server
            options["process_request"] = guarded(options.get("process_request"), trusted)
            wrapped.set()
        return serve(handler, *arguments, **options)

    with _STARTING:
        library.serve = guarded_serve
        try:
            yield
        finally:
            library.serve = serve
    if not wrapped.is_set():
        warnings.warn("with this version of viser, any web page can connect to the view", stacklevel=1)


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
