"""What the viewer sends to the page. test_viewer_browser.py checks what the page makes of it."""

import base64
import re
import socket
import sys

import numpy as np
import pytest
from helpers import DATA, NO_GRAVITY, assert_close, matrices_of, state_of, tumbling, turn

import batchphys as bp
from batchphys._viewer import page as page_module
from batchphys._viewer.patches import patch

viser = pytest.importorskip("viser")
trimesh = pytest.importorskip("trimesh")


@pytest.fixture
def played(monkeypatch):
    """A function that replays a view up to a time, and returns the visible nodes, with lengths in metres."""
    import msgspec
    import zstandard

    framings, stage = [], page_module.Stage
    monkeypatch.setattr(page_module, "Stage", lambda *given: framings.append(given[1]) or stage(*given))

    def play(view, until=0.0):
        packed = base64.b64decode(re.search(r'EMBED_DATA__="([^"]+)"', view.html)[1])
        data = zstandard.ZstdDecompressor().decompress(packed[8:])
        end = 8 + int.from_bytes(data[:8], "little")
        content, buffers, nodes, hidden = msgspec.msgpack.decode(data[8:end]), [], {}, set()
        for length in content["binaryBufferLengths"]:
            end += -end % 8 + length
            buffers.append(data[end - length : end])
        for time, message in content["messages"]:
            if time > until + 1e-9:
                break
            for key, value in (message.get("props") or message.get("updates") or {}).items():
                if isinstance(value, dict):
                    array = np.frombuffer(buffers[value["__binary_index"]], value["dtype"])
                    value = array.reshape(-1, 4 if key == "batched_wxyzs" else 3)
                    if key in ("batched_positions", "points", "batched_scales"):
                        value = value.astype(float) / framings[-1].scale
                        value += 0 if key == "batched_scales" else framings[-1].centre
                nodes.setdefault(message["name"], {})[key] = value
            if "position" in message and "text" in nodes.get(message.get("name"), ()):  # of a label
                place = np.array(message["position"]) / framings[-1].scale + framings[-1].centre
                nodes[message["name"]]["position"] = place
            if "visible" in message:
                (hidden.discard if message["visible"] else hidden.add)(message["name"])
        hidden |= {name for name, node in nodes.items() if "show_axes" in node}  # mere folders
        return {name: node for name, node in nodes.items() if name not in hidden}

    return play


def solids(node):
    """The copies in a node, as meshes in world axes."""
    axes = matrices_of(node["batched_wxyzs"][:, [1, 2, 3, 0]])
    return [
        trimesh.Trimesh((node["vertices"] * scale) @ turned.T + position, node["faces"])
        for scale, turned, position in zip(
            node["batched_scales"], axes, node["batched_positions"], strict=True
        )
    ]


def test_every_frame_holds_the_recorded_poses(make_world, rng, played):
    world = make_world()
    world.add(shape=bp.Box(1), **tumbling(rng, 4))
    world.positions += (7e6, 0, 0)  # float32 alone would be good to half a metre here
    path = world.record(6, every=2)
    view = bp.show(path, speed=0.5)
    for frame, time in enumerate(path.times):
        boxes = played(view, 2 * time)["/bodies/boxes"]
        assert_close(boxes["batched_positions"], path.positions[frame], 1e-5)
        assert_close(boxes["batched_wxyzs"][:, [1, 2, 3, 0]], path.quaternions[frame], 1e-6)


@pytest.mark.parametrize(
    "shape",
    [
        bp.Box((1, 2, 3)),
        bp.Sphere(2),
        bp.Cylinder(1, 3),
        bp.Cone(1, 3),
        bp.Capsule(0.5, 3),
        bp.Mesh(trimesh.creation.cone(1, 2, sections=3), scale=0.01),
    ],
    ids=lambda shape: type(shape).__name__,
)
def test_a_drawn_shape_has_the_bodys_volume_and_centre(played, shape):
    world = bp.World(backend="numpy")
    world.add(shape=shape, densities=1, positions=(1, 2, 3), quaternions=turn(0.3, 1, 0))
    parts = [solid for node in played(bp.show(world)).values() for solid in solids(node)]
    solid = trimesh.util.concatenate(parts).convex_hull if len(parts) > 1 else parts[0]
    assert solid.is_watertight
    assert solid.volume == pytest.approx(world.masses[0], rel=0.05)  # facets lie inside round shapes
    assert_close(solid.center_mass, (1, 2, 3), 1e-4)


def test_a_body_with_no_shape_is_a_box_of_the_same_inertia(played):
    world, axes = bp.World(backend="numpy"), matrices_of(turn(0.2, 0.5, 0.9))
    tensor = axes @ np.diag((2.0, 3, 4)) @ axes.T
    world.add(masses=7, inertia_tensors=tensor)
    (box,) = solids(played(bp.show(world))["/bodies/inertia boxes"])
    assert_close(7 * box.moment_inertia / box.volume, tensor, 1e-5)


def test_odd_bodies_and_empty_worlds_are_drawn_or_left_out(played):
    world = bp.World(backend="numpy")
    assert not played(bp.show(world, debug=True, color=[]))
    world.add(masses=[0, 1, 1, 1], inertias=[(0, 0, 0), (1, 1, 9), (1, 1, 1), (1, 1, 1)])
    world.positions[2], world.quaternions[3], world.linear_velocities[0] = np.inf, np.nan, np.inf
    scales = played(bp.show(world, debug=True, color="speed"))["/bodies/inertia boxes"]["batched_scales"]
    assert scales.shape == (2, 3)
    assert (scales > 0.1).all()


@pytest.mark.parametrize("suffix", ["npz", "h5"])
def test_a_loaded_recording_shows_shapes_planes_contacts_and_who_is_there(played, suffix):
    view = bp.show(bp.Recording.load(DATA / f"recording-v1.{suffix}"), debug="contacts")
    always = {"/bodies/spheres", "/planes/surface 0", "/planes/grid 0"}
    assert played(view, 0).keys() == always | {"/bodies/boxes"}
    last = played(view, 0.3)
    assert last.keys() == always | {"/bodies/mesh 0", "/debug/contacts"}
    assert_close(last["/debug/contacts"]["points"], (0, 0, 0), 1e-5)
    assert_close(last["/planes/grid 0"]["points"][:, 2], 0, 1e-5)


def resting_balls():
    world = bp.World(backend="numpy")
    world.add_plane()
    world.add(shape=bp.Sphere(0.5), positions=[(x, 0, 0.5) for x in range(3)], masses=[1, 2, 4])
    world.step(2)
    return world


def test_contact_forces_are_drawn_to_the_scale_in_the_legend(played):
    world = resting_balls()
    for source in (world, world.record(0, fields=["positions", "quaternions", "contacts"])):
        view = bp.show(source, debug="contacts", where=[0, 2])
        scale, nodes = float(re.search(r"forces \((\S+) m per N", view.html)[1]), played(view)
        assert_close(nodes["/debug/contacts"]["points"], [(0, 0, 0), (2, 0, 0)], 1e-5)
        ends = [(x, 0, side * mass * 9.81 * scale / 2) for x, mass in ((0, 1), (2, 4)) for side in (-1, 1)]
        assert_close(nodes["/debug/forces"]["points"], ends, 1e-5)
    with bp.LiveView(world, debug="contacts", port=0) as live:
        lengths = np.ptp(live._stage._nodes["/debug/forces"].points[..., 2], axis=1)
        assert_close(lengths / lengths[0], (1, 2, 4), 1e-5)


def test_the_page_says_what_the_contact_overlay_lacks(played):
    world, poses = resting_balls(), ["positions", "quaternions"]
    assert "contacts were not recorded" in bp.show(world.record(0, fields=poses), debug=True).html
    world.add_state("contacts")  # which hides the field, so that only the points can be drawn
    for source in (world, world.record(0, fields=[*poses, "contacts", "contact_points"])):
        view = bp.show(source, debug="contacts", color="contacts")
        assert "no contact forces" in view.html
        assert {"/debug/contacts", "/debug/forces"} & played(view).keys() == {"/debug/contacts"}


def test_a_world_is_coloured_by_the_impacts_of_its_last_call():
    world = bp.World(backend="numpy")
    world.add_plane()
    world.add(positions=[(0, 0, 0.2), (5, 0, 9)])
    world.step(30)
    assert re.search(r"impact_speeds \(m/s\): 0 <.*</span> 1.98", bp.show(world, color="impact_speeds").html)


def test_planes_are_cut_off_where_they_meet():
    planes = np.array([[(0, 0, 1), (0, 0, 0)], [(1, 0, 0), (-1.5, 0, 0)], [(-1, 0, 0), (0.5, 0, 0)]], float)
    outline, lines = patch(planes, 0, np.array((0, 0, 9.0)), 1.0, 3)
    assert_close(np.cross(outline, np.roll(outline, -1, axis=0)).sum(axis=0) / 2, (0, 0, 2 * 6))
    assert np.linalg.norm(lines[:, 1] - lines[:, 0], axis=1).sum() == pytest.approx(7 * 2 + 2 * 6)


def test_the_overlay_shows_axes_velocities_spins_and_sleep(make_world, played):
    world = make_world(gravity=NO_GRAVITY, sleeping=bp.Sleep(time=0.1))
    world.add(shape=bp.Sphere(1), count=2, quaternions=turn(0, 0, np.pi / 2))
    world.step(10)
    world.set(1, positions=(5, 0, 0), linear_velocities=(0, 3, 4), angular_velocities=(-2, 0, 0))
    view = bp.show(world, debug=True, color=(1, 0, 0))
    nodes = played(view)

    def line(name):
        start, end = nodes[f"/debug/{name}"]["points"][2:]
        assert_close(start, (5, 0, 0), 1e-5)
        return end - start

    assert_close([line(f"axes/{axis}") / 1.4 for axis in "xyz"], [(0, 1, 0), (-1, 0, 0), (0, 0, 1)], 1e-5)
    for name, vector in (("velocities", (0, 3, 4)), ("spins", (-2, 0, 0))):
        stated = float(re.search(rf"{name} \(([\d.]+) m per", view.html)[1])
        assert_close(line(name) / stated, vector, 1e-4)
    asleep, awake = nodes["/bodies/spheres"]["batched_colors"].tolist()
    assert (len(set(asleep)), awake) == (1, [255, 0, 0])


def test_colours_follow_any_value(played):
    world = bp.World(backend="numpy", gravity=NO_GRAVITY)
    world.add(shape=bp.Sphere(1), linear_velocities=[(0, 0, 0), (3, 4, 0), (0, 0, 10)])
    path = world.record(1)

    def colours(color, source=path, at=0, **options):
        return played(bp.show(source, color=color, **options), at)["/bodies/spheres"][
            "batched_colors"
        ].tolist()

    low, middle, high = colours("speed")
    assert (np.argmax(low), np.argmax(middle), np.argmin(high)) == (2, 1, 2)  # purple, green, yellow
    assert colours([2, 0, 1]) == [high, low, middle]
    assert colours([[0, 0, 0], [4, 2, 0]], at=1) == [high, middle, low]
    assert colours(lambda world: world.linear_velocities[:, 0], world, color_range=(0, 6), where=[1]) == [
        middle
    ]
    assert colours(255 * np.eye(3, dtype=int)) == colours(np.eye(3)) == (255 * np.eye(3)).tolist()
    assert "speed (m/s): 0 " in bp.show(path, color="speed").html


def test_frames_are_thinned_to_the_budget_and_it_says_so(rng):
    world = bp.World(backend="numpy")
    world.add(**tumbling(rng, 1000))
    path = world.record(100)
    with pytest.warns(UserWarning, match="kept 16 of 101 frames to fit max_megabytes=0.5"):
        view = bp.show(path, max_megabytes=0.5)
    assert_close(view.times, np.r_[0:100:7, 100] / 60)
    assert "16 of 101 frames; thinned to fit 500 kB" in view.html
    assert len(view.html) - len(bp.show(bp.World(backend="numpy")).html) < 0.5e6 * 4 / 3  # in base 64
    assert len(bp.show(path, speed=10).times) == 11  # no screen shows 600 a second


def test_bodies_too_small_to_see_are_magnified_and_it_says_so(played):
    world = bp.World(backend="numpy")
    world.add(shape=bp.Sphere(1), positions=[(-7e6, 0, 0), (7e6, 0, 0)])
    view = bp.show(world)
    assert "bodies drawn 50,000 times their size" in view.html
    assert_close(played(view)["/bodies/spheres"]["batched_scales"], 50_000, 0.1)
    assert "times their size" not in bp.show(world, magnify=1).html


def test_show_leaves_no_server_prints_nothing_and_does_not_step(make_world, tmp_path, monkeypatch, capfd):
    servers, start = [], page_module.start_server
    monkeypatch.setattr(page_module, "start_server", lambda port: servers.append(start(port)) or servers[-1])
    world = make_world()
    world.add()
    view = bp.show(world, tmp_path / "page.html")
    assert (world.steps, capfd.readouterr().out, servers[0].get_host()) == (0, "", "127.0.0.1")
    socket.create_server(("127.0.0.1", servers[0].get_port())).close()  # it is free again
    assert (tmp_path / "page.html").read_bytes() == view.html.encode()
    assert view._repr_html_().startswith('<div><iframe srcdoc="&lt;')
    assert repr(view).startswith("<View: 1 body at 0 s;")


@pytest.mark.parametrize(
    ("options", "error", "match"),
    [
        ({"source": [1]}, TypeError, "Recording or a World"),
        ({"file": 3}, TypeError, "file"),
        ({"color": "red"}, ValueError, "color must be .*speed"),
        ({"color": [1, 2, 3, 4]}, ValueError, r"color must be .*\(2,\)"),
        ({"color": (0.5, 2, 0)}, ValueError, "RGB in"),
        ({"color_range": (1, 1)}, ValueError, "color_range"),
        ({"debug": "forces"}, ValueError, "debug"),
        ({"debug": "contacts"}, ValueError, "needs the field 'contact_points'"),
        ({"where": [2]}, IndexError, "where"),
        ({"speed": 0}, ValueError, "speed"),
        ({"max_megabytes": 1e-4}, ValueError, "max_megabytes is too small.*where="),
    ],
)
def test_bad_input_is_explained(options, error, match):
    world = bp.World(backend="numpy")
    world.add(count=2)
    with pytest.raises(error, match=match):
        bp.show(**{"source": world.record(2), **options})


@pytest.mark.parametrize("use", [bp.show, bp.LiveView])
def test_a_missing_extra_is_named(monkeypatch, use):
    monkeypatch.setitem(sys.modules, "viser", None)
    with pytest.raises(ImportError, match=r"batchphys\[view\]"):
        use(bp.World(backend="numpy"))


def drawn_positions(view, name):
    framing = view._stage.framing
    return view._stage._nodes[f"/bodies/{name}"].batched_positions / framing.scale + framing.centre


def test_the_live_view_runs_whole_steps_and_draws_motion_states(make_world, rng):
    bodies = tumbling(rng, 3)
    world, twin = make_world(), make_world()
    world.add(shape=bp.Box(1), **bodies)
    twin.add(shape=bp.Box(1), **bodies)
    twin.step(6)
    with bp.LiveView(world, port=0, debug=True, color="speed") as view:
        assert view.url.startswith("http://127.0.0.1:")
        assert view.url in view._repr_html_()
        view.run(0.11)
        np.testing.assert_array_equal(state_of(world), state_of(twin))
        assert_close(drawn_positions(view, "boxes"), twin.positions + 0.01 * twin.linear_velocities, 1e-5)
    with pytest.raises(ValueError, match="closed"):
        view.update()


def test_the_live_view_keeps_to_the_clock_and_drops_no_step(make_world, monkeypatch):
    world, clock = make_world(), [0.0]

    class Time:
        perf_counter = staticmethod(lambda: clock[0])
        sleep = staticmethod(lambda seconds: clock.append(clock.pop() + seconds))

    monkeypatch.setattr("batchphys._viewer.live.time", Time)
    with bp.LiveView(world, port=0) as view:
        view.run(1, speed=2)
        assert (world.steps, clock[0]) == (60, pytest.approx(0.5, abs=0.02))
        view.run(1, callback=lambda world: Time.sleep(5))
        assert (world.steps, world.dropped_time) == (120, 0)

        view.paused = True
        monkeypatch.setattr(view, "update", view.close)
        view.run()
        assert world.steps == 120


def test_the_live_view_follows_bodies_as_they_come_go_and_change(make_world):
    world = make_world()
    balls = world.add(shape=bp.Sphere(1), positions=[(0, 0, 0), (3, 0, 0)])
    with bp.LiveView(world, port=0, color=[0, 1]) as view:
        high = view._stage._nodes["/bodies/spheres"].batched_colors[1].tolist()
        world.remove(0)
        world.add(shape=bp.Cone(1, 1), positions=(0, 5, 0))
        world.add_plane(point=(0, 0, -2))
        view.update()
        assert_close(drawn_positions(view, "spheres"), (3, 0, 0), 1e-5)
        assert_close(drawn_positions(view, "cones"), (0, 5, 0), 1e-5)
        assert view._stage._nodes["/bodies/spheres"].batched_colors.tolist() == [high]
        assert len(view._stage.floors.nodes) == 1
        for mesh in (trimesh.creation.box(), trimesh.creation.icosahedron()):
            world.set(balls, shape=bp.Mesh(mesh))
            view.update()
            assert len(view._stage._nodes["/bodies/mesh 0"].faces) == len(mesh.faces)
        assert not view._stage._nodes["/bodies/spheres"].visible


def test_the_live_view_can_follow_falling_bodies(make_world):
    world = make_world()
    world.add(shape=bp.Sphere(1), positions=[(-2, 0, 0), (2, 0, 0)])
    world.add_plane(point=(0, 0, -1e4))
    with bp.LiveView(world, port=0, follow=True) as view:
        stage = view._stage
        before = stage._nodes["/bodies/spheres"].batched_positions.copy()
        world.step(600)
        view.update()
        assert_close(stage._nodes["/bodies/spheres"].batched_positions, before, 1e-6)
        _, grid = stage.floors.nodes[0]
        assert_close(grid.points[..., 2] / stage.framing.scale, -1e4 - world.positions[0, 2], 1e-2)


def test_ctrl_c_is_the_quiet_end_of_an_endless_run_only():
    def interrupt(world):
        raise KeyboardInterrupt

    with bp.LiveView(bp.World(backend="numpy"), port=0) as view:
        view.run(callback=interrupt)
        with pytest.raises(KeyboardInterrupt):
            view.run(1, callback=interrupt)
