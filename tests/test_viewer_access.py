"""Who may connect to a live view. Every connection here goes to the test's own server, on loopback."""

import queue
import socket
from unittest import mock

import pytest

import batchphys as bp

viser = pytest.importorskip("viser")
client = pytest.importorskip("websockets.sync.client")


@pytest.fixture
def view():
    with bp.LiveView(bp.World(backend="numpy"), port=0, origins="https://Hub.example.org:443/user") as view:
        yield view


def connect(view, host, origin):
    """Connect as a page from `origin` that believes the view to be at `host`."""
    port = view._server.get_port()
    return client.connect(
        f"ws://{host.format(port)}",
        sock=socket.create_connection(("127.0.0.1", port)),
        origin=origin and origin.format(port),
        subprotocols=[f"viser-v{viser.__version__}"],
        max_queue=None,
    )


def test_its_own_page_connects_also_through_a_forwarded_port(view):
    for host in ("127.0.0.1:{}", "localhost:{}", "localhost:9999", "localhost", "[::1]:99", "192.0.2.1:99"):
        with connect(view, host, f"http://{host}") as connection:
            assert connection.recv(timeout=60)


def test_a_listed_page_and_a_program_connect(view):
    for origin in ("https://hub.example.org", None):
        with connect(view, "127.0.0.1:{}", origin) as connection:
            assert connection.recv(timeout=60)


def test_other_pages_are_refused_and_each_is_reported_once(view, caplog):
    origins = ["https://example.org", "http://hub.example.org", "http://127.0.0.1:1", "null", "http://["]
    attempts = [("127.0.0.1:{}", origin) for origin in origins]
    attempts += [(host, f"http://{host}") for host in ("example.org:{}", "localhost.example.org:{}")]
    for host, origin in attempts * 2:
        with pytest.raises(Exception, match="HTTP 403"):
            connect(view, host, origin)
    assert not view._server.get_clients()
    assert caplog.text.count("list it in LiveView's origins") == len(attempts)


def test_a_request_for_a_public_tunnel_opens_none(view, monkeypatch):
    import msgspec

    tunnel = mock.Mock(side_effect=RuntimeError("a tunnel was asked for"))
    monkeypatch.setattr("viser._viser.ViserTunnel", tunnel)
    pool, jobs = view._server._thread_executor, queue.Queue()
    submit = pool.submit
    monkeypatch.setattr(pool, "submit", lambda *call: jobs.put(job := submit(*call)) or job)
    with connect(view, "127.0.0.1:{}", "http://127.0.0.1:{}") as connection:
        connection.send(msgspec.msgpack.encode({"type": "ShareUrlRequest"}))
        assert jobs.get(timeout=60).result(60) is None
    assert not tunnel.called


def test_other_servers_are_left_as_they_were():
    from websockets.asyncio import server

    before = server.serve
    with bp.LiveView(bp.World(backend="numpy"), port=0):
        assert server.serve is before


@pytest.mark.parametrize(
    ("origins", "error"), [("example.org", ValueError), ("*", ValueError), (3, TypeError)]
)
def test_bad_origins_are_refused(origins, error):
    with pytest.raises(error, match="origins"):
        bp.LiveView(bp.World(backend="numpy"), port=0, origins=origins)
