"""Joints in recordings, in their files and plots, and in the viewer."""

import io
import json
import time

import numpy as np
import pytest
from helpers import DATA, NO_GRAVITY, assert_close, turn
from test_scenery_files import contents
from test_viewer import played  # noqa: F401
from test_viewer_browser import PATIENCE, browser, hide_panels, page  # noqa: F401

import batchphys as bp
from batchphys._viewer.joints import STYLES

QUARTER_TURN = turn(0, 0, np.pi / 2)


def assert_lines(nodes, **expected):
    """The visible lines of joints are these, by style, in any order."""
    drawn = {name[8:]: node["points"] for name, node in nodes.items() if name.startswith("/joints/")}
    assert drawn.keys() == expected.keys()
    for name, points in drawn.items():
        found, wanted = (sorted(np.reshape(x, (-1, 6)).round(3).tolist()) for x in (points, expected[name]))
        assert_close(found, wanted, 1e-3)


def live_nodes(view):
    framing = view._stage.framing
    return {
        name: {"points": node.points / framing.scale + framing.centre}
        for name, node in view._stage._nodes.items()
        if node.visible and name.startswith("/joints/")
    }


def linkage(make_world=bp.World, **options):
    """One joint of each kind. Body 1 is turned, so that its X is the world's Y."""
    world = make_world(**options)
    world.add(
        positions=[(0, 0, 0), (4, 0, 0), (8, 0, 0)], quaternions=[(0, 0, 0, 1), QUARTER_TURN, (0, 0, 0, 1)]
    )
    world.add_joint(bp.Cable(0, None, first_offsets=(0, 0, 1), second_offsets=(0, 0, 5)))
    world.add_joint(bp.Rod(0, 1, second_offsets=(1, 0, 0)))
    world.add_joint(bp.BallJoint(1, 2, first_offsets=(0, -1, 0)))
    world.add_joint(bp.Hinge(2, None, axis=(0, 1, 0), second_offsets=(8, 0, 2)))
    world.add_joint(bp.Slider(0, None, axis=(1, 0, 0), first_offsets=(0, 0, -1), second_offsets=(-3, 0, -1)))
    world.add_joint(bp.Weld(2, 0))  # at the centre of body 2, which so has no arm
    return world


CABLE, ROD = [(0, 0, 1), (0, 0, 5)], [(0, 0, 0), (4, 1, 0)]
ARMS_OF_0 = [[(0, 0, 0), (0, 0, -1)], [(0, 0, -1), (-3, 0, -1)], [(0, 0, 0), (8, 0, 0)]]
ARM_OF_1, ARMS_OF_2 = [(4, 0, 0), (5, 0, 0)], [[(8, 0, 0), (5, 0, 0)], [(8, 0, 0), (8, 0, 2)]]


def test_each_kind_is_drawn(make_world, dtype, played):  # noqa: F811
    world = linkage(make_world, dtype=dtype)
    expected = {"cables": CABLE, "rods": ROD, "arms": [*ARMS_OF_0, ARM_OF_1, *ARMS_OF_2]}
    nodes = played(bp.show(world))
    assert_lines(nodes, **expected)
    assert nodes["/bodies/inertia boxes"]["opacity"] < 1


@pytest.mark.parametrize("how", ["show", "record", "select", "live", "lost"])
def test_a_line_to_a_body_that_is_left_out_is_not_drawn(how, played):  # noqa: F811
    world, chosen = linkage(backend="numpy"), [2, 0]
    if how == "live":
        with bp.LiveView(world, where=chosen, port=0) as view:
            nodes = live_nodes(view)
    elif how == "lost":
        world.quaternions[1] = np.nan
        nodes = played(bp.show(world))
    elif how == "show":
        nodes = played(bp.show(world, where=chosen))
    else:
        path = world.record(0, where=chosen) if how == "record" else world.record(0).select(where=chosen)
        nodes = played(bp.show(path))
    assert_lines(nodes, cables=CABLE, arms=[*ARMS_OF_0, *ARMS_OF_2])


def coming_and_going(file=None):
    """The run in data/recording-v4.*, with a frame each second. `HELD` says which bodies have a cable."""
    world = bp.World(backend="numpy", gravity=NO_GRAVITY, fixed_dt=1)
    world.add(positions=[(x, 0, 0) for x in range(4)], shape=bp.Sphere(0.1))

    def hang(rows):
        return world.add_joint(bp.Cable(rows, None, 2, second_offsets=world.positions[rows] + (0, 0, 1)))

    edits = [
        list,
        lambda: hang([1, 2, 3]),
        lambda: world.remove([0]),
        lambda: world.remove_joint("cable", [0]),
        lambda: world.remove([2]),
        lambda: world.remove_joint("cable"),
        lambda: hang([0]),
    ]
    with bp.Recorder(world, fields=["positions", "quaternions"], file=file) as recorder:
        for edit in edits:
            edit()
            recorder.capture()
            recorder.recording()  # so that a file gets its joints late, and in several batches
            world.step()
    return recorder.recording()


HELD = [[], [1, 2, 3], [1, 2, 3], [2, 3], [2], [], [1]]


def assert_held(nodes, held):
    assert_lines(nodes, **({"cables": [[(x, 0, 0), (x, 0, 1)] for x in held]} if held else {}))


@pytest.mark.parametrize("kept_in", ["memory", "npz", "h5", "recording-v4.npz", "recording-v4.h5"])
def test_joints_show_only_while_they_are_there(kept_in, tmp_path, played):  # noqa: F811
    if "." in kept_in:
        path = bp.Recording.load(DATA / kept_in)
    else:
        path = coming_and_going(tmp_path / "run.h5" if kept_in == "h5" else None)
    if kept_in == "npz":
        path.save(tmp_path / "run.npz")
        path = bp.Recording.load(tmp_path / "run.npz")
    view = bp.show(path)
    for frame, held in enumerate(HELD):
        assert_held(played(view, frame), held)
    assert len(path._tables["joints/kinds"]) == 4  # a change to the others does not list a joint again

    view = bp.show(path.select(frames=[2, 4, 5], where=[3, 2]))
    for seconds, held in [(0, [2, 3]), (2, [2]), (3, [])]:
        assert_held(played(view, seconds), held)


def test_only_recordings_with_joints_have_the_new_version(tmp_path):
    def version_of(path):
        path.save(tmp_path / "run.npz")
        header, tables = contents(tmp_path / "run.npz")
        assert ("joints" in header) == ("joints/kinds" in tables) == (header["version"] == 4)
        return header["version"]

    path, world = coming_and_going(tmp_path / "run.h5"), linkage(backend="numpy")
    world.add()
    assert contents(tmp_path / "run.h5")[0]["version"] == version_of(path) == 4
    assert version_of(path.select(where=[0])) == version_of(world.record(0, where=[3])) == 1


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("joints/kinds", None, "lacks 'joints/kinds'"),
        ("joints/kinds", [0, 0, 0, 6], "unknown kind of joint"),
        ("joints/bodies", np.full((4, 2), -1), "negative id"),
        ("joints/bodies", np.zeros((3, 2), int), "joints/bodies must be"),
        ("joints/offsets", np.full((4, 2, 3), np.nan), "joints/offsets has NaN"),
        ("joints/switches", [(0, 4)], "out of range"),
        ("joints/switches", [(10**15, 0)], "out of range"),
    ],
)
def test_unsound_joints_in_a_file_are_refused(name, value, cause, tmp_path):
    header, tables = contents(DATA / "recording-v4.npz")
    tables = {key: table for key, table in (tables | {name: value}).items() if table is not None}
    np.savez(tmp_path / "run.npz", header=np.frombuffer(json.dumps(header).encode(), np.uint8), **tables)
    with pytest.raises(ValueError, match=f"cannot load.*{cause}"):
        bp.Recording.load(tmp_path / "run.npz")


def test_the_budget_counts_the_lines_of_the_fullest_frame():
    world = bp.World(backend="numpy")
    world.add()
    recorder = bp.Recorder(world)
    for height in range(1, 6):  # 1,000 cables in each frame, which is 24 kB, and 5,000 in all
        points = np.linspace((0, 0, height), (1, 0, height), 1000)
        cables = world.add_joint(bp.Cable(0, None, second_offsets=points))
        recorder.capture()
        world.remove_joint(cables)
        world.step()
    assert len(bp.show(recorder.recording(), max_megabytes=0.13).times) == 5
    with pytest.warns(UserWarning, match="kept 3 of 5 frames"):
        bp.show(recorder.recording(), max_megabytes=0.11)


def two_loads(make_world=bp.World, **options):
    """The second is too heavy for its cable."""
    world = make_world(**options)
    loads = world.add(shape=bp.Sphere(0.1), positions=[(0, 0, 0), (1, 0, 0)], masses=[1, 3])
    world.add_joint(bp.Cable(loads, None, second_offsets=[(0, 0, 1), (1, 0, 1)], break_force=20))
    return world


def test_a_broken_joint_goes_until_it_is_mended(make_world, played):  # noqa: F811
    world = two_loads(make_world)
    recorder = bp.Recorder(world)
    with bp.LiveView(world, port=0) as live:
        for edit, held in [
            (list, [0, 1]),
            (lambda: world.step(3), [0]),
            (lambda: world.set(1, positions=(1, 0, 0)), [0, 1]),
        ]:
            edit()
            recorder.capture()
            live.update()
            assert_held(live_nodes(live), held)
        world.remove_joint("cable")
        live.update()
        assert_held(live_nodes(live), [])
    path = recorder.recording()
    for frame, held in enumerate([[0, 1], [0], [0, 1]]):
        assert_held(played(bp.show(path.select([frame]))), held)


def test_a_break_inside_one_call_shows_in_the_next_frame(make_world, played):  # noqa: F811
    path = two_loads(make_world).record(4, every=2)
    view = bp.show(path)
    for seconds, held in zip(path.times, [[0, 1], [0], [0]], strict=True):
        assert_held(played(view, seconds), held)


def test_cubic_poses_follow_a_swing():
    world = bp.World(backend="numpy")
    world.add(positions=(1, 0, 0))
    world.add_joint(bp.Cable(0, None))
    path = world.record(24, progress=False)
    sparse = path.select(frames=slice(None, None, 6))
    linear, cubic = (
        np.abs(sparse.poses_at(path.times, method=method)[0] - path.positions).max()
        for method in ("linear", "cubic")
    )
    assert cubic < 1e-3 < 1e-2 < linear


def test_drift_says_that_joined_bodies_trade_energy():
    figures = pytest.importorskip("matplotlib.figure")
    world = two_loads(backend="numpy")
    world.add()
    path = world.record(1)

    def notes(**options):
        return [text.get_text() for text in bp.plot.drift(path, ax=figures.Figure().gca(), **options).texts]

    assert "joined bodies trade it" in notes()[0] and "losses in joints" in notes(total=True)[0]
    assert not notes(where=[2])


@pytest.mark.slow
def test_the_page_shows_a_long_cable_whole_until_it_is_removed(page, tmp_path):  # noqa: F811
    from PIL import Image

    world = bp.World(backend="numpy", gravity=NO_GRAVITY, fixed_dt=1)
    world.add(shape=bp.Sphere(0.2))
    world.add_joint(bp.Cable(0, None, second_offsets=(0, 0, 5)))
    recorder = bp.Recorder(world)
    recorder.capture()
    world.remove_joint("cable")
    world.step()
    recorder.capture()
    bp.show(recorder.recording(), tmp_path / "page.html", color=(0, 0, 1))
    page.goto((tmp_path / "page.html").as_uri())
    hide_panels(page)
    page.locator(".tabler-icon-player-pause-filled").click()
    slider = page.locator(".mantine-Slider-root")

    def rows_at(share, has_cable):
        """The rows of pixels that have the cable, and those that have the ball."""
        slider.click(position={"x": share * slider.bounding_box()["width"], "y": 5})
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            pixels = np.asarray(Image.open(io.BytesIO(page.screenshot())).convert("RGB"), int)
            cable = np.abs(pixels - STYLES["cables"][0]).max(axis=2) < 50
            ball = pixels[..., 2] > 3 * pixels[..., :2].max(axis=2) + 30
            if ball.sum() > 50 and cable.any() == has_cable:
                return [np.flatnonzero(mask.any(axis=1)) for mask in (cable, ball)]
        pytest.fail(f"the page never showed the ball {'with' if has_cable else 'without'} its cable")

    cable, ball = rows_at(0.2, has_cable=True)
    assert cable[0] > 0 and len(cable) > 200 and abs(cable[-1] - ball[0]) < 10
    rows_at(0.8, has_cable=False)
    assert not page.errors
