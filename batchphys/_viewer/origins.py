"""Which web pages may connect to a view. A browser lets any page open a websocket to this machine."""

import ipaddress
import logging
from collections.abc import Callable, Iterable
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

_USUAL_PORTS = {"http": ":80", "https": ":443"}  # which browsers leave out


def as_origins(origins: str | Iterable[str]) -> frozenset[str]:
    """Return the origins of a user's addresses, as a browser writes them."""
    found = set()
    for address in origins if isinstance(origins, Iterable) and not isinstance(origins, str) else [origins]:
        if not isinstance(address, str):
            raise TypeError(f"origins must be addresses, as strings; got {address!r}")
        parts = urlsplit(address.lower())
        if parts.scheme not in _USUAL_PORTS or not parts.hostname:
            raise ValueError(f"origins must be addresses such as 'https://hub.example.org'; got {address!r}")
        found.add(f"{parts.scheme}://{parts.netloc.removesuffix(_USUAL_PORTS[parts.scheme])}")
    return frozenset(found)


def guarded(process_request: Callable[..., Any] | None, trusted: frozenset[str]) -> Callable[..., Any]:
    """Wrap a server's hook for requests, so that only the view's own page and `trusted` get a websocket."""
    reported: set[str] = set()

    def process(connection: Any, request: Any) -> Any:
        headers = request.headers
        # Browsers always name the origin of a websocket. What names none is a program on this machine.
        for origin in headers.get_all("Origin") if "Upgrade" in headers else ():
            if origin not in trusted and not _is_own_page(origin, headers.get_all("Host")):
                if origin not in reported:  # a page tries again every second
                    reported.add(origin)
                    logging.getLogger("batchphys").warning(
                        "The view refused a page from %r. If that is yours, list it in LiveView's origins.",
                        origin,
                    )
                return connection.respond(HTTPStatus.FORBIDDEN, "This page may not connect to the view.\n")
        return process_request(connection, request) if process_request else None

    return process


def _is_own_page(origin: str, hosts: list[str]) -> bool:
    """Say whether the page came from the address that it connects to, which may be a forwarded port."""
    try:
        parts = urlsplit(origin)
        name = parts.hostname or ""
        if name != "localhost" and not name.endswith(".localhost"):
            ipaddress.ip_address(name)  # any other name's owner could point it at this machine
    except ValueError:
        return False
    return [parts.netloc] == hosts
