"""The live view keeps bodies and ground in sight, and answers clicks. Both views draw a planet."""

import gc
import io
import time

import numpy as np
import pytest
from helpers import NO_GRAVITY, assert_close, turn
from test_viewer import played  # noqa: F401
from test_viewer_browser import PATIENCE, browser, page  # noqa: F401

import batchphys as bp
from batchphys._models.planets import planet_of
from batchphys._viewer import globe
from batchphys._viewer.framing import FIELD_OF_VIEW, Framing

RED, NO_PLANES = (1, 0, 0), np.empty((0, 2, 3))
MU, ORBIT = 3.986004418e14, 7e6


def gliding(shape, positions, velocities=(0, 0, 0)):
    """Bodies just over a floor. They never touch it, since contact is slow on NumPy."""
    world = bp.World(backend="numpy", gravity=NO_GRAVITY, fixed_dt=0.25)
    world.add_plane()
    world.add(shape=shape, positions=positions, linear_velocities=velocities, name="herd")
    return world


def satellites():
    tilts = np.radians(np.linspace(0, 90, 30))
    velocities = np.sqrt(MU / ORBIT) * np.stack((0 * tilts, np.cos(tilts), np.sin(tilts)), axis=1)
    world = bp.World(backend="numpy", method="rk4", gravity=NO_GRAVITY, fixed_dt=60)
    world.add(positions=(ORBIT, 0, 0), linear_velocities=velocities)
    world.add_force_model(bp.CentralGravity())
    return world


def advance(view, world, steps):
    for _ in range(steps):
        world.step()
        view.update()


class Picture:
    """The pixels of the scene, without the panel. The ground is all that is neither body nor white."""

    def __init__(self, tab):
        from PIL import Image

        shot = tab.screenshot(clip=tab.locator("canvas").first.bounding_box())
        red, green, blue = np.asarray(Image.open(io.BytesIO(shot)).convert("RGB"), int).T
        self.bodies = (red > 60) & (red > green + 40) & (red > blue + 40)
        self.ground = ~self.bodies & (red < 245)
        self.places = np.argwhere(self.bodies)

    def has_bodies_on_ground(self):
        """Whether there are bodies, none at the edge, and ground in front of every one."""
        margin = 4
        inside = (self.places >= margin) & (self.places < np.subtract(self.bodies.shape, margin))
        if len(self.places) < 20 or not inside.all():
            return False
        return (self.ground | self.bodies)[tuple(np.add(self.places, (0, margin)).T)].all()

    def has_a_body_in_the_middle(self):
        return self.bodies[tuple(np.floor_divide(self.bodies.shape, 2))]

    def off_centre(self):
        return np.linalg.norm(np.median(self.places, axis=0) - np.divide(self.bodies.shape, 2))


def wait_for(tab, good):
    deadline = time.monotonic() + PATIENCE
    while not good(picture := Picture(tab)):
        assert time.monotonic() < deadline, (
            f"{len(picture.places)} pixels of bodies, {picture.ground.sum()} of ground"
        )
    return picture


def wait_until(tab, is_done):
    deadline = time.monotonic() + PATIENCE
    while not is_done():
        assert time.monotonic() < deadline
        tab.wait_for_timeout(20)


def load(tab, view):
    tab.set_viewport_size({"width": 640, "height": 280})
    tab.goto(view.url)
    tab.add_style_tag(content=".mantine-Notifications-root {display: none}")
    tab.locator("#batchphys-clock").wait_for()


def tick(tab, view, name):
    box = getattr(view._controls, name)
    before = box.value
    tab.get_by_role("checkbox").nth(["pause", "follow", "hold"].index(name)).dispatch_event("click")
    wait_until(tab, lambda: box.value != before)


def find(tab):
    tab.get_by_role("button", name="Find the bodies").dispatch_event("click")


@pytest.mark.slow
def test_travelling_balls_are_on_screen_after_find_follow_and_a_reload(page):  # noqa: F811
    world = gliding(bp.Sphere(0.1), [(x, y, 0.11) for x in (-1, 0, 1) for y in (-1, 0, 1)], (5, 0, 0))
    with bp.LiveView(world, color=RED, port=0) as view:
        load(page, view)
        assert page.title() == "batchphys"
        tick(page, view, "hold")
        advance(view, world, 12)
        page.get_by_text("Simulated time: 3.0 s").wait_for()
        wait_for(page, lambda picture: not picture.bodies.any() and picture.ground.mean() > 0.3)
        find(page)  # with no frame to come, as in a notebook between cells
        wait_for(page, Picture.has_bodies_on_ground)

        tick(page, view, "follow")
        advance(view, world, 12)
        page.get_by_text("Simulated time: 6.0 s").wait_for()
        wait_for(page, lambda picture: picture.has_bodies_on_ground() and picture.has_a_body_in_the_middle())

        tick(page, view, "follow")
        tick(page, view, "hold")
        advance(view, world, 12)
        load(page, view)
        wait_for(page, Picture.has_bodies_on_ground)
    assert not page.errors


@pytest.mark.slow
def test_spreading_dice_stay_on_the_floor_and_one_can_be_clicked_and_followed(page):  # noqa: F811
    ways = np.array([(np.cos(angle), np.sin(angle), 0) for angle in np.linspace(0, 6, 20)])
    world = gliding(bp.Box(0.016), 0.05 * ways + (0, 0, 0.02), 0.2 * ways + (1, 0, 0))
    with bp.LiveView(world, color=RED, port=0) as view:
        load(page, view)
        first = wait_for(page, Picture.has_bodies_on_ground)
        advance(view, world, 4)
        picture = wait_for(page, lambda x: x.has_bodies_on_ground() and len(x.places) < len(first.places) / 2)

        page.mouse.click(*picture.places[picture.places[:, 1].argmax()].tolist())
        row = np.argmax(ways @ (0.6, -0.8, 0))  # the nearest to the camera is the lowest in the picture
        page.get_by_text("group 'herd'").wait_for()
        words = page.locator("#batchphys-body").inner_text()
        assert words.startswith(f"Row {row},")
        assert "velocity: {:.6g}, {:.6g}, 0 m/s".format(*world.linear_velocities[row]) in words

        world.linear_velocities[row] = (0, -40, 0)
        tick(page, view, "follow")
        advance(view, world, 4)
        wait_for(page, lambda picture: picture.has_bodies_on_ground() and picture.off_centre() < 4)
    assert not page.errors


@pytest.mark.slow
def test_satellites_that_start_at_one_point_are_seen_round_the_earth(page):  # noqa: F811
    def shows_an_arc_and_a_planet(picture):
        return (
            len(picture.places) and np.ptp(picture.places, axis=0).max() > 30 and picture.ground.mean() > 0.03
        )

    world = satellites()
    with bp.LiveView(world, color=RED, port=0) as view:
        advance(view, world, 20)
        load(page, view)
        whole = wait_for(page, shows_an_arc_and_a_planet)
        tick(page, view, "follow")
        find(page)
        wait_for(page, lambda x: shows_an_arc_and_a_planet(x) and x.off_centre() < whole.off_centre() / 2)
    assert not page.errors


def is_in_sight(view, points):
    """Whether the camera of a newly opened page has these drawn points within its narrower angle."""
    eye = view._server.initial_camera.position
    ways = (points - eye) / np.linalg.norm(points - eye, axis=1, keepdims=True)
    return (ways @ -eye / np.linalg.norm(eye) > np.cos(FIELD_OF_VIEW * 0.8)).all()


def test_the_picture_is_still_while_bodies_stay_in_it_and_never_grows_without_bound():
    world = gliding(bp.Sphere(0.1), [(-1, -1, 2), (1, 1, 2)], [(0.2, 0.2, -0.4), (-0.2, -0.2, -0.4)])
    with bp.LiveView(world, port=0) as view:
        first = view._stage.framing
        advance(view, world, 16)
        assert view._stage.framing.scale == first.scale
        assert view._stage.framing.centre.tolist() == first.centre.tolist()
        world.linear_velocities = (4, 0, 0)
        for _ in range(40):
            advance(view, world, 1)
            assert is_in_sight(view, view._stage._nodes["/bodies/spheres"].batched_positions)
        assert view._stage.framing.radius < 2 * first.radius
        grid = view._stage.floors.nodes[0][1].points / view._stage.framing.scale + view._stage.framing.centre
        cells = grid[..., :2] / view._stage.grid_cell
        assert_close(np.abs(cells - cells.round()).min(axis=-1), 0, 1e-3)  # the grid has not slid


def test_bodies_added_to_an_empty_view_are_framed_at_their_own_size():
    world = bp.World(backend="numpy")
    with bp.LiveView(world, port=0) as view:
        world.add(shape=bp.Sphere(0.001), positions=(0.5, 0, 0))
        view.update()
        assert view._stage.framing.radius < 0.01


def test_a_click_takes_the_surface_that_it_hits_and_keeps_its_body_through_removals():
    world = bp.World(backend="numpy")
    world.add(shape=bp.Sphere(0.5), positions=(0, 0, -3))
    world.add(shape=bp.Box((4, 0.2, 0.2)), quaternions=turn(0, 0, np.pi / 2), name="<bar>")

    with bp.LiveView(world, port=0) as view:

        def click(x, y):
            view._screen.pick(view._stage.framing.drawn(np.array((x, y, 9.0))), np.array((0, 0, -1.0)))
            return view._controls.body.content

        assert "Row 0, no group" in click(0.3, 0)  # through the bar's bounding sphere
        assert "Click a body" in click(3, 3)
        assert "Row 1, group &#x27;&lt;bar&gt;&#x27;" in click(0, 0.1)
        world.remove(0)
        view.update()
        assert "Row 0, group" in view._controls.body.content
        world.remove(0)
        view.update()
        assert "Click a body" in view._controls.body.content


@pytest.mark.parametrize("follow", [False, True])
def test_strays_are_counted_and_a_run_that_blows_up_is_still_drawn(rng, follow):
    world = gliding(bp.Sphere(0.1), rng.uniform(1, 2, (100, 3)))
    with bp.LiveView(world, follow=follow, port=0) as view:
        world.positions[0] = 1e6
        view.update()
        assert "1 stray left out" in view._controls.panel.content and view._stage.framing.radius < 5
        for far in (1e20, 1e300, np.nan, 1):
            world.positions[:] = far
            view.update()
            view._screen.find()
        assert "stray" not in view._controls.panel.content
        assert is_in_sight(view, view._stage._nodes["/bodies/spheres"].batched_positions)


def test_a_dropped_view_stops_its_server():
    view = bp.LiveView(bp.World(backend="numpy"), port=0)
    finalizer = view._finalizer
    del view
    gc.collect()
    assert not finalizer.alive


def test_a_lone_box_is_as_wide_as_its_longest_side():
    world = bp.World(backend="numpy")
    world.add(shape=bp.Box((1, 3, 2)))
    assert "; 3 m across" in bp.show(world).html
    with bp.LiveView(world, port=0) as view:
        assert view._screen.stage.framing.width == pytest.approx(3)


def test_the_width_is_the_longest_side_and_strays_are_counted(rng):
    places = rng.uniform(-1, 1, (60, 3))
    places[:4] = (-9, -5, 0), (-9, 5, 0), (9, 5, 0), (9, -5, 0)
    places[4], places[5] = (1e6, 0, 0), np.nan
    framing = Framing([places], np.full(60, 0.5), NO_PLANES, (), None)
    assert (framing.width, framing.strays) == (19, 1)


@pytest.mark.parametrize(
    ("model", "planet"),
    [
        (bp.CentralGravity(), bp.WGS84),
        (bp.CentralGravity(3.986e14), bp.WGS84),
        (bp.CentralGravity(mu=1), None),
        (bp.CentralGravity(4.9e12, radius=1.737e6), bp.Planet(1.737e6)),
        (bp.Drag(1), None),
        (bp.Drag(1, planet_radius=3.4e6), bp.Planet(3.4e6)),
        (bp.Drag(1, planet=bp.Planet(5, 0.1, 2)), bp.Planet(5, 0.1, 2)),
    ],
)
def test_the_force_models_say_which_planet_there_is(model, planet):
    world = bp.World(backend="numpy")
    world.add()
    world.add_force_model(model)
    assert planet_of(world._simulation) == planet


@pytest.mark.parametrize("suffix", ["npz", "h5"])
def test_a_saved_recording_shows_its_planet_or_the_one_given(played, tmp_path, suffix):  # noqa: F811
    satellites().record(2).save(tmp_path / "orbit.npz")
    satellites().record(2, file=tmp_path / "orbit.h5")
    path = bp.Recording.load(tmp_path / f"orbit.{suffix}")

    nodes = played(bp.show(path))
    metres = nodes["/planet/lines"]["scale"] / bp.WGS84.radius  # the lines are of a planet of radius 1
    assert np.ptp(nodes["/planet/surface"]["vertices"][:, 1]) / metres == pytest.approx(12.756e6, rel=0.01)
    assert "1.34e+07 m across" in bp.show(path).html
    assert "/planet/surface" not in played(bp.show(path, planet=False))
    assert "2e+07 m across" in bp.show(path, planet=bp.Planet(1e7)).html
    for make in (bp.show, bp.LiveView):
        with pytest.raises(TypeError, match="planet must be True, False or a Planet"):
            make(satellites(), planet=6.4e6)


def test_near_the_ground_the_camera_is_upright_and_the_ground_is_true():
    world = bp.World(backend="numpy")
    world.add(shape=bp.Sphere(1))
    world.positions = bp.WGS84.position(0.3, 0, 3)
    with bp.LiveView(world, planet=bp.WGS84, port=0) as view:
        for latitude in (0.3, -1.2):
            world.positions = place = bp.WGS84.position(latitude, 0, 3)
            view.update()
            framing, camera, (node,) = (
                view._stage.framing,
                view._server.initial_camera,
                view._stage.globe.nodes,
            )
            assert_close(camera.up, bp.WGS84.local_axes(place)[:, 2], 1e-6)
            assert 3 < bp.WGS84.height(framing.centre + camera.position / framing.scale) < 30
            ground = (node.vertices * node.scale + node.position) / framing.scale + framing.centre
            assert np.linalg.norm(ground - place, axis=1).min() == pytest.approx(3, abs=0.05)
            assert node.opacity is None
        world.positions /= 10
        view.update()
        assert view._stage.globe.nodes[0].opacity < 1


def test_the_planet_is_closed_outward_and_hides_its_far_side():
    planet = bp.Planet(2, 0.25)
    vertices, faces = globe.surface(planet, np.array((1.0, 2, -3)))
    assert np.linalg.det(vertices[faces]).sum() / 6 == pytest.approx(4 / 3 * np.pi * 2 * 2 * 1.5, rel=0.01)
    places = np.array([(-3.0, 0, 0), (3, 0, 0), (-3, 0, 3), (0, 0, 0)])
    assert globe.is_behind(planet, places, np.array((9.0, 0, 0))).tolist() == [True, False, False, False]
