"""What makes a view readable: its clock, keys, labels, trails and notes, and bodies large enough to see."""

import html
import io
import re
import time
import warnings

import numpy as np
import pytest
from helpers import NO_GRAVITY, assert_close
from test_viewer import played, resting_balls  # noqa: F401
from test_viewer_browser import PATIENCE, browser, hide_panels, page  # noqa: F401

import batchphys as bp
from batchphys._viewer.colours import LINEAR


def legend_of(view):
    """The HTML of a page's caption, or of a live view's."""
    text = view.html if isinstance(view, bp.View) else view._controls.panel.content
    return re.search(r'id="batchphys-legend"[^>]*>(.*?)</div>', text)[1]


def words_of(view):
    return html.unescape(re.sub(r"<[^>]*>|&#9632;", "", legend_of(view).replace("<br>", "\n")))


def live_words(world, **options):
    with bp.LiveView(world, port=0, **options) as view:
        return words_of(view)


def drifting(count=2, **options):
    """Balls side by side along Y, which move along X at 1 m/s."""
    world = bp.World(backend="numpy", gravity=NO_GRAVITY, **options)
    world.add(shape=bp.Sphere(0.4), positions=[(0, y, 0) for y in range(count)], linear_velocities=(1, 0, 0))
    return world


@pytest.mark.parametrize(("seconds", "speed"), [(30, 1), (40, 2), (5800, 200), (86400, 5000)])
def test_a_long_recording_is_sped_up_unless_a_speed_is_given(played, seconds, speed):  # noqa: F811
    path = drifting(fixed_dt=seconds / 4).record(4)
    view = bp.show(path)
    assert (f"at {speed} times real time" in words_of(view)) == (speed != 1)
    assert_close(
        played(view, 0.6 * seconds / speed)["/bodies/spheres"]["batched_positions"][0, 0], seconds / 2, 0.1
    )
    assert "real time" not in words_of(bp.show(path, speed=1))


def test_default_colours_have_a_key(played):  # noqa: F811
    world = drifting()
    world.add(shape=bp.Cone(1, 1))
    view = bp.show(world)
    key = {name: rgb for rgb, name in re.findall(r'rgb\(([\d,]+)\)">&#9632;</span> (\w+)', legend_of(view))}
    assert key.keys() == {"spheres", "cones"}
    for name, rgb in key.items():
        assert (
            played(view)[f"/bodies/{name}"]["batched_colors"] == LINEAR[list(map(int, rgb.split(",")))]
        ).all()
    assert "cones" not in words_of(bp.show(world, where=[0])) + words_of(bp.show(world, color="speed"))
    world.add(shape=bp.Box(1))
    world.add()
    assert "boxes and bodies with no shape" in live_words(world)


@pytest.mark.parametrize(("dtype", "noise"), [("float64", 7e-11), ("float32", 1e-7)])
def test_rounding_noise_is_not_stretched_over_the_scale(played, dtype, noise):  # noqa: F811
    world = drifting(dtype=dtype)
    world.linear_velocities[:, 0] = 4e-24, noise
    view = bp.show(world, color="speed")
    assert len(np.unique(played(view)["/bodies/spheres"]["batched_colors"], axis=0)) == 1
    assert "speed (m/s): all 0" in words_of(view)
    assert "speed (m/s): all 0" in live_words(world, color="speed")
    assert f"0  {noise:g}" in words_of(bp.show(world, color="speed", color_range=(0, noise)))


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        ((1000.01, 1000.04), "1000.01  1000.04"),
        ((1e-20, 3e-20), "1e-20  3e-20"),  # with no units, small values are not noise
        ((0.3, 0.1 + 0.2), "all 0.3"),
        ((4e-24, 2.345), "0  2.35"),
        ((0.9996, 1.0004), "0.9996  1.0004"),
    ],
)
def test_the_labels_of_a_scale_tell_its_ends_apart(values, labels):
    assert words_of(bp.show(drifting(), color=values)).endswith(f"value: {labels}")


@pytest.mark.parametrize("make", [bp.show, lambda *x, **options: bp.LiveView(*x, port=0, **options).close()])
def test_three_numbers_for_three_bodies_are_not_guessed_at_in_silence(make):
    with pytest.warns(UserWarning, match=r"taken as one RGB colour.*all 5 bodies") as caught:
        make(drifting(5), where=[0, 1, 2], color=np.array([0.1, 0.5, 0.9]))
    assert caught[0].filename == __file__
    with pytest.warns(UserWarning, match=r"taken as values of the 3 bodies.*\(3, 3\)"):
        make(drifting(3), color=(255, 0, 0))
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        make(drifting(5), color=(1, 0, 0))
        make(drifting(5), where=[0, 1, 2], color=[(1, 0, 0)] * 5)
        make(drifting(3), color=np.array([0.1, 0.5, 0.9]))
        make(drifting(3), color=(1, 0, 0), color_range=(0, 1))


def test_labels_ride_above_their_bodies_while_those_are_there(played):  # noqa: F811
    world = drifting(4, fixed_dt=1)
    pair = world.add(shape=bp.Sphere(0.4), positions=[(0, 5, 0), (0, 6, 0)])
    recorder = bp.Recorder(world)
    for change in (world.step, lambda: (world.remove(3), world.step()), lambda: None):
        recorder.capture()
        change()
    view = bp.show(recorder.recording(), where=[3, 1, 4, 5], labels={3: "<last>", pair: "buoy"})

    def labels(at):
        return {node["text"]: node["position"] for node in played(view, at).values() if "text" in node}

    assert labels(1).keys() == {"<last>", "buoy 4", "buoy 5"}
    assert_close([labels(1)["<last>"], labels(1)["buoy 5"]], [(1, 3, 0.4), (0, 6, 0.4)], 1e-5)
    assert labels(2).keys() == {"buoy 4", "buoy 5"}
    for chosen, texts in ((True, ["2", "0"]), ([2], ["2"]), (0, ["0"])):
        nodes = played(bp.show(world, where=[2, 0], labels=chosen)).values()
        assert [node["text"] for node in nodes if "text" in node] == texts


@pytest.mark.parametrize(
    ("options", "error", "match"),
    [
        ({"labels": {0: 1}}, TypeError, "labels must map bodies to strings"),
        ({"labels": [300]}, IndexError, "labels must choose"),
        ({"labels": ["Earth", "Moon"]}, (TypeError, IndexError), "labels must .* map them to text"),
        ({"labels": [1], "where": [0]}, ValueError, r"labels .* leaves out \[1\]"),
        ({"labels": True}, ValueError, "labels .* at most 200"),
        ({"trails": -1}, ValueError, "trails"),
        ({"trails": "long"}, TypeError, "trails"),
    ],
)
def test_bad_labels_and_trails_are_explained(options, error, match):
    with pytest.raises(error, match=match):
        bp.show(drifting(201), **options)


def assert_trails(points, start, end, sides, slack=0.0):
    """Check that segments join up, along X, from `start` or up to `slack` before it, to `end`."""
    segments = np.reshape(points, (-1, 2, 3))
    assert_close(segments[:, 0, 1], segments[:, 1, 1], 1e-4)
    assert set(segments[:, 0, 1].round()) == set(sides)
    for side in sides:
        own = np.sort(segments[segments[:, 0, 1].round() == side, :, 0], axis=0)
        assert_close(own[1:, 0], own[:-1, 1], 1e-4)
        assert start - slack - 1e-4 <= own[0, 0] <= start + 1e-4
        assert own[-1, 1] == pytest.approx(end, abs=1e-4)


def test_a_page_draws_trails_as_far_as_the_bodies_have_come(played):  # noqa: F811
    path = drifting().record(540)  # more frames than a trail has samples

    def trails(view, at):
        return np.concatenate([x["points"] for name, x in played(view, at).items() if "trails" in name])

    whole = bp.show(path, trails=True)
    assert_trails(trails(whole, 61 / 60), 0, 61 / 60, (0, 1))
    assert_trails(trails(whole, 9), 0, 9, (0, 1))
    assert_trails(trails(bp.show(path, trails=0.5), 9), 8.5, 9, (0, 1), slack=0.1)


def test_trails_count_towards_the_budget():
    path = drifting(100).record(60)
    assert len(bp.show(path, max_megabytes=0.3).times) == 61
    with pytest.warns(UserWarning, match="show kept 13 of 61"):
        bp.show(path, max_megabytes=0.3, trails=True)


def test_live_trails_keep_to_their_bodies_as_the_picture_moves():
    world = drifting(3, fixed_dt=0.5)
    with bp.LiveView(world, port=0, trails=True, follow=True) as view:

        def trails():
            nodes, framing = view._screen._trails._nodes.values(), view._stage.framing
            return [node.points / framing.scale + framing.centre for node in nodes if node.visible]

        def run(steps):
            for _ in range(steps):
                world.step()
                view.update()

        run(10)
        world.remove(0)
        run(10)
        segments = np.concatenate(trails())
        removed = segments[:, 0, 1] < 0.5
        assert_trails(segments[removed], 0, 5, [0])
        assert_trails(segments[~removed], 0, 10, [1, 2])
        view._controls.trails.value = False
        view.update()
        assert not trails()


def test_small_bodies_are_enlarged_beside_a_large_one_which_is_not(played):  # noqa: F811
    world = bp.World(backend="numpy")
    world.add(shape=bp.Sphere(6.4e6))
    world.add(shape=bp.Box(1), positions=[(7e6, 0, 0), (-7e6, 0, 0)])
    world.add(shape=bp.Capsule(1, 4), positions=(0, 7e6, 0))
    view = bp.show(world)
    nodes, stated = played(view), re.search(r"small bodies drawn up to ([\d,]+) times", words_of(view))[1]
    sides = nodes["/bodies/boxes"]["batched_scales"]
    assert sides.min() > 14e6 / 200
    assert sides == pytest.approx(float(stated.replace(",", "")), rel=0.05)
    assert nodes["/bodies/spheres"]["batched_scales"] == pytest.approx(6.4e6)
    radius, _, length = nodes["/bodies/capsules"]["batched_scales"][0]
    assert np.ptp(nodes["/bodies/capsule ends"]["batched_positions"][:, 2]) == pytest.approx(
        4 * radius, rel=1e-4
    )
    assert length == pytest.approx(4 * radius)
    assert "small bodies drawn up to" in live_words(world)
    assert "their size" not in words_of(bp.show(world, magnify=1)) + live_words(world, magnify=1)


@pytest.mark.parametrize(("apart", "is_enlarged"), [(2, False), (20, True)])
def test_dice_are_enlarged_once_they_are_spread_out(played, apart, is_enlarged):  # noqa: F811
    world = bp.World(backend="numpy")
    world.add(shape=bp.Box(0.016), positions=[(0, 0, 0), (apart, 0, 0)])
    view = bp.show(world)
    assert played(view)["/bodies/boxes"]["batched_scales"].min() > apart / 200
    assert ("their size" in words_of(view)) == ("their size" in live_words(world)) == is_enlarged


def test_the_caption_counts_strays(rng):
    world = bp.World(backend="numpy")
    world.add(shape=bp.Box(0.2), positions=rng.uniform(-1, 1, (500, 3)))
    assert "stray" not in words_of(bp.show(world))
    world.positions[:2] += 100
    assert "2 strays left out of the frame" in words_of(bp.show(world))


def test_an_overlay_with_nothing_to_show_says_why():
    def blank(world):
        offline, live = (
            dict(re.findall("(.*): none, since (.*)", words))
            for words in (words_of(bp.show(world, debug=True)), live_words(world, debug=True))
        )
        assert offline == live
        return live

    world = drifting()
    assert blank(world) == {
        "spins": "no body spins",
        "asleep": "sleeping is off",
        "contacts": "collisions are off, and there is no plane or scenery",
    }
    world.add_plane(point=(0, 0, -5))
    assert blank(world)["contacts"] == "the world has not been stepped"
    world.step()
    assert blank(world)["contacts"].startswith("nothing is pushed")
    assert blank(resting_balls()).keys() == {"velocities", "spins", "asleep"}


def test_a_recording_is_blank_only_if_every_frame_is():
    world, poses = bp.World(backend="numpy"), ["positions", "quaternions"]
    world.add()
    words = words_of(bp.show(world.record(1), debug=["velocities", "spins"]))  # at rest in the first frame
    assert re.findall("(.*): none", words) == ["spins"]
    assert "velocities and spins were not recorded" in words_of(
        bp.show(world.record(1, fields=poses), debug=True)
    )


@pytest.mark.slow
def test_a_browser_shows_the_time_of_the_frame_and_a_contact_under_a_ball(page, tmp_path):  # noqa: F811
    from PIL import Image
    from playwright.sync_api import expect

    world = bp.World(backend="numpy")
    world.add_plane()
    world.add(shape=bp.Sphere(0.5), positions=(0, 0, 0.5))
    world.step(60)
    path = world.record(120, every=30, fields=["positions", "quaternions", "contact_points"])
    bp.show(path, tmp_path / "page.html", speed=0.5, debug="contacts", color=(0, 0, 1))
    page.goto((tmp_path / "page.html").as_uri())
    hide_panels(page)

    def reads(seconds):
        clock = page.locator("#batchphys-clock")
        expect(clock).to_have_text(re.compile(f"^Simulated time: {seconds} s$"), timeout=1000 * PATIENCE)

    reads(r"(1\.5|2\.\d)")  # it plays by itself
    assert page.title() == "batchphys"
    assert not page.locator(".mantine-NumberInput-root").is_visible()
    slider = page.locator(".mantine-Slider-root").bounding_box()
    page.mouse.move(slider["x"] + 0.3 * slider["width"], slider["y"] + 5)
    page.keyboard.press("Space")
    page.locator(".tabler-icon-player-play-filled").wait_for()
    page.mouse.down()
    reads(r"1\.5")
    page.mouse.move(639, slider["y"] + 5)  # past its end
    reads(r"3\.0")
    page.mouse.up()

    orange, deadline = 0, time.monotonic() + PATIENCE
    while orange < 30 and time.monotonic() < deadline:
        picture = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
        red, green, blue = np.asarray(picture, int)[100:].T  # below the caption, which has the same colour
        orange = ((red > green + 40) & (red > blue + 20)).sum()
    assert orange >= 30
    assert not page.errors
