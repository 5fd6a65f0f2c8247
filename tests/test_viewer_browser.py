"""The viewer in a real browser, judged by its pixels."""

import functools
import http.server
import io
import os
import shutil
import threading
import time

import numpy as np
import pytest
from helpers import NO_GRAVITY

import batchphys as bp

PATIENCE = 60  # seconds; without a GPU, and on a busy machine, frames are slow


def unavailable(reason):
    (pytest.fail if os.environ.get("BATCHPHYS_REQUIRE_CHROMIUM") == "1" else pytest.skip)(reason)


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        unavailable("Chromium is not installed (Debian's package is 'chromium')")
    try:
        import viser  # noqa: F401
        from playwright.sync_api import sync_playwright
    except ImportError as error:
        unavailable(f"the extra 'test' is not installed: {error}")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=["--enable-unsafe-swiftshader"])
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    page = browser.new_page(viewport={"width": 640, "height": 360})
    page.set_default_timeout(1000 * PATIENCE)
    page.requests, page.errors = [], []
    page.on("request", lambda request: page.requests.append(request.url))
    page.on("websocket", lambda socket: page.requests.append(socket.url))
    page.on("pageerror", lambda error: page.errors.append(error))
    yield page
    page.close()


@pytest.fixture
def world():
    """A red ball that crosses over a floor from left to right in two seconds, and a blue box that stays."""
    world = bp.World(gravity=NO_GRAVITY, backend="numpy")
    world.add(shape=bp.Sphere(0.6), positions=(-3, 0, 1), linear_velocities=(3, 0, 0))
    world.add(shape=bp.Box(1), positions=(0, 0, 3))
    world.add_plane()
    return world


COLOURS = [(1, 0, 0), (0, 0, 1)]


def wait_for_picture(page, good):
    """Return how far across the red and the blue pixels are, once there are both and `good` accepts them."""
    from PIL import Image

    places, deadline = None, time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        red, green, blue = np.asarray(Image.open(io.BytesIO(page.screenshot())).convert("RGB"), int).T
        masks = (
            (red > 60) & (red > 3 * np.maximum(green, blue)),
            (blue > 60) & (blue > 3 * np.maximum(red, green)),
        )
        if all(mask.sum() > 100 for mask in masks):
            places = [np.median(mask.nonzero()[0]) for mask in masks]
            if good(*places):
                return places
    pytest.fail(f"the page never showed what was expected; the ball and the box were last at {places}")


def hide_panels(page):
    """Clear the view of the notice about software rendering, and of the live view's controls."""
    page.add_style_tag(content=".mantine-Notifications-root, .mantine-Paper-root {opacity: 0 !important}")


def test_the_exported_page_plays_pauses_and_seeks_offline(page, world, tmp_path):
    file = tmp_path / "page.html"
    bp.show(world.record(120, every=4), file, color=COLOURS)
    page.context.set_offline(True)
    page.goto(file.as_uri())
    hide_panels(page)
    first, _ = wait_for_picture(page, lambda ball, box: True)
    wait_for_picture(page, lambda ball, box: abs(ball - first) > 20)  # it plays by itself

    page.locator(".tabler-icon-player-pause-filled").click()
    page.locator(".tabler-icon-player-play-filled").wait_for()
    slider = page.locator(".mantine-Slider-root")
    width = slider.bounding_box()["width"]
    slider.click(position={"x": 0.08 * width, "y": 5})
    _, before = wait_for_picture(page, lambda ball, box: ball < box - 50)
    slider.click(position={"x": 0.92 * width, "y": 5})
    _, after = wait_for_picture(page, lambda ball, box: ball > box + 50)
    assert after == pytest.approx(before, abs=3)

    assert "2 bodies; 0 to 2 s; 31 frames" in page.locator("#batchphys-legend").inner_text()
    assert [url for url in page.requests if not url.startswith(("blob:", "data:"))] == [file.as_uri()]
    assert not page.errors


@pytest.mark.slow
def test_the_live_view_follows_the_world_and_obeys_its_controls(page, world):
    with bp.LiveView(world, color=COLOURS, port=0) as view:
        page.goto(view.url)
        hide_panels(page)
        wait_for_picture(page, lambda ball, box: ball < box - 50)
        view.run(2, speed=10)
        wait_for_picture(page, lambda ball, box: ball > box + 50)

        world.positions += (0, 0, 100)  # far out of sight
        world.positions[0, 0] = -3
        page.get_by_role("button", name="Find the bodies").dispatch_event("click")
        page.get_by_role("checkbox").first.dispatch_event("click")
        deadline = time.monotonic() + PATIENCE
        while not view.paused and time.monotonic() < deadline:
            page.wait_for_timeout(50)
        assert view.paused
        view.update()
        wait_for_picture(page, lambda ball, box: ball < box - 50)
    assert all(
        view.url.removeprefix("http://") in url for url in page.requests if not url.startswith("data:")
    )
    assert not page.errors


@pytest.fixture
def notebook(tmp_path):
    """The address of another server on this machine, which serves `tmp_path`."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.slow
def test_another_page_can_frame_the_live_view_but_not_connect_to_it(page, world, notebook, tmp_path):
    import viser

    opens = """([url, protocol]) => new Promise(answer => {
        const socket = new WebSocket(url, protocol);
        socket.onopen = () => answer(true);
        socket.onerror = () => answer(false);
    })"""
    with bp.LiveView(world, port=0) as view:
        (tmp_path / "index.html").write_text(view._repr_html_())
        page.goto(notebook)
        assert "2 bodies" in page.frame_locator("iframe").locator("#batchphys-legend").inner_text()
        socket = [view.url.replace("http", "ws"), f"viser-v{viser.__version__}"]
        assert page.frames[1].evaluate(opens, socket)
        assert not page.evaluate(opens, socket)
