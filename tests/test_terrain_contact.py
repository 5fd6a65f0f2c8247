"""Contact with terrain and obstacles, with and without collisions."""

import copy
import itertools

import numpy as np
import pytest
from helpers import state_of
from scipy.ndimage import gaussian_filter
from scipy.spatial.transform import Rotation

import batchphys as bp

pytestmark = pytest.mark.slow

trimesh = pytest.importorskip("trimesh")

G, H = 9.81, 1 / 60
MAP = np.array([512_345.0, 5_234_567.0, 1_800.0])
ON_ITS_SIDE = Rotation.from_euler("x", 90, degrees=True).as_quat()
UPRIGHT = (0, 0, 0, 1)
PRISM = bp.Mesh(trimesh.creation.cylinder(0.3, 0.4, sections=7))
DRUM = bp.Mesh(trimesh.creation.cylinder(0.3, 0.4, sections=30))  # too many vertices to keep at hand
TABLE = bp.Compound([(bp.Box((0.2, 0.5, 0.4)), (x, 0, 0)) for x in (-0.3, 0.3)])
ROD = bp.Box((3, 0.04, 0.04))
# How each lies on level ground, and how high its centre then is.
LYING = [
    (None, UPRIGHT, 0.0),
    (bp.Sphere(0.3), UPRIGHT, 0.3),
    (bp.Box((0.9, 0.5, 0.4)), UPRIGHT, 0.2),
    (bp.Box((1.0, 0.7, 0.02)), UPRIGHT, 0.01),
    (bp.Capsule(0.2, 0.6), ON_ITS_SIDE, 0.2),
    (bp.Cylinder(0.3, 0.5), UPRIGHT, 0.25),
    (bp.Cylinder(0.3, 0.5), ON_ITS_SIDE, 0.3),
    (bp.Cone(0.3, 0.6), UPRIGHT, 0.15),
    (PRISM, UPRIGHT, 0.2),
    (DRUM, UPRIGHT, 0.2),
    (TABLE, UPRIGHT, 0.2),
]
SHAPES = [shape for shape, *_ in LYING] + [bp.Capsule(0.02, 1.5)]
SINKING = 3e-4  # metres: with collisions, contact is a stiff spring


@pytest.fixture(params=[False, True], ids=["alone", "collisions"])
def collisions(request):
    return request.param


@pytest.fixture
def world(make_world, collisions):
    """With an obstacle far below, so that on Numba one general step serves every test."""
    world = make_world(collisions=collisions, sleeping=False)
    world.add_obstacle(bp.Box(1), position=(0, 0, -1e4))
    if world.backend == "numba" and not collisions:
        world.prepare()
    return world


@pytest.fixture(params=["terrain", "obstacle"])
def add_ground(request, world):
    """Adds a grid as a terrain, or as a soup of the same triangles, wound at random."""

    def as_obstacle(heights, spacing, origin=(0, 0, 0), **coefficients):
        nodes = np.dstack(
            (*np.indices(heights.shape) * np.reshape(np.broadcast_to(spacing, 2), (2, 1, 1)), heights)
        )
        a, b, c, d = nodes[:-1, :-1], nodes[1:, :-1], nodes[1:, 1:], nodes[:-1, 1:]
        soup = np.stack((a, b, c, a, c, d), axis=2).reshape(-1, 3, 3)
        soup = np.random.default_rng(0).permuted(
            soup[np.isfinite(soup).all(axis=(1, 2))].view("V24")[..., 0], axis=1
        )
        corners = soup.view(float).reshape(-1, 3)
        world.add_obstacle((corners, np.arange(len(corners)).reshape(-1, 3)), origin, **coefficients)

    return world.add_terrain if request.param == "terrain" else as_obstacle


def add(world, shape, **fields):
    return world.add(shape=shape, collides_with=0, **fields)


def longer_if_compiled(world, steps):
    """A step takes NumPy about a tenth of a second, however few the bodies are."""
    return steps * (10 if world.backend == "numba" else 1)


def rough(rng, nodes, height):
    heights = gaussian_filter(rng.normal(size=(nodes, nodes)), 0.7)
    return heights * height / heights.std()


def test_every_shape_slides_over_the_inner_edges_of_flat_ground_at_map_coordinates(world, add_ground):
    add_ground(np.zeros((90, 60)), (0.23, 0.37), MAP - (2, 2, 0), friction=0)
    velocities = np.array([(6, 0, 0), (0, 7, 0), (2.3, 3.7, 0), (0.3, 0.1, 0)])  # along the edges, and across
    for shape, quaternion, height in LYING:
        add(
            world,
            shape,
            positions=np.add(MAP, (0.3, 0.22, height + 1e-6)),
            quaternions=quaternion,
            linear_velocities=velocities,
        )
    start, worst = state_of(world), np.zeros(13)
    for _ in range(longer_if_compiled(world, 8)):
        world.step()
        start[:, :3] += start[:, 7:10] * H
        worst = np.maximum(worst, abs(state_of(world) - start).max(axis=0))
    # A bump of one degree would give the fastest 0.1 m/s.
    tolerance = (SINKING * 3, 2e-3, 0.02, 0.05) if world.collisions else (1e-5, 1e-6, 1e-4, 1e-4)
    assert (worst < np.repeat(tolerance, (3, 4, 3, 3))).all(), worst
    assert world.touching.all()


def test_a_fast_slanting_landing_catches_no_inner_edge(world, add_ground, rng):
    add_ground(np.zeros((40, 40)), 0.25, friction=0)
    places = rng.uniform((2, 2, 0.31), (4, 4, 0.6), (30, 3))
    add(world, bp.Sphere(0.3), positions=places, linear_velocities=(30, 11, -25))
    world.step(4)
    np.testing.assert_allclose(world.linear_velocities, [(30, 11, 0)] * 30, atol=0.02)
    np.testing.assert_allclose(world.positions[:, 2], 0.3, atol=2e-3)


def test_a_fast_slanting_landing_just_short_of_a_crest_does_not_strike_it(world, add_ground):
    add_ground(np.array([[0.0] * 2, [0] * 2, [-0.15] * 2]), 3, friction=0)
    add(
        world,
        bp.Sphere(0.3),
        positions=[(x, 1, 0.31) for x in (2.7, 2.8, 2.9)],
        linear_velocities=(30, 0, -25),
    )
    world.step()
    np.testing.assert_allclose(world.linear_velocities[:, 0], 30, atol=1e-6)


def test_a_box_in_a_shallow_valley_is_pushed_along_the_normal_of_each_side(world, add_ground):
    add_ground(np.array([[0.3] * 2, [0] * 2, [0.3] * 2]), 2, friction=0)
    add(world, bp.Box((1, 0.5, 0.2)), positions=(2, 1, 0.1 + 0.15 * 0.5))
    world.step(6)
    np.testing.assert_allclose(world.contact_forces, [(0, 0, G)], atol=0.01 * G)
    touches = world.contacts()
    inwards = np.sign(2 - touches.points[:, 0])
    np.testing.assert_allclose(touches.normals[:, 0] / touches.normals[:, 2], 0.15 * inwards)
    assert touches.forces[:, 0] @ inwards == pytest.approx(0.15 * G, rel=0.01)


def test_sloping_ground_gives_the_closed_forms_of_the_ramp(world, add_ground):
    angle, heading = np.radians(28), 0.6
    frame = Rotation.from_euler("ZY", (heading, angle))  # its X points down the slope
    down, normal = frame.apply((1, 0, 0)), frame.apply((0, 0, 1))
    x, y = np.indices((50, 40)) * np.reshape((0.4, 0.5), (2, 1, 1)) - 5
    add_ground(-(normal[0] * x + normal[1] * y) / normal[2], (0.4, 0.5), (-5, -5, 0), friction=1)
    sin, cos = np.sin(angle), np.cos(angle)
    cases = [
        (bp.Sphere(0.3), UPRIGHT, 0.3, 1, 5 / 7 * sin),
        (bp.Cylinder(0.3, 0.5), ON_ITS_SIDE, 0.3, 1, 2 / 3 * sin),
        (bp.Box((0.9, 0.5, 0.2)), UPRIGHT, 0.1, 0.3, sin - 0.3 * cos),
        (PRISM, UPRIGHT, 0.2, 0.2, sin - 0.2 * cos),
        (None, UPRIGHT, 1e-6, 0.4, sin - 0.4 * cos),
        (bp.Box((0.9, 0.5, 0.2)), UPRIGHT, 0.1, 0.6, 0),
    ]
    for shape, quaternion, height, friction, _ in cases:
        attitude = frame * Rotation.from_quat(quaternion)
        add(world, shape, positions=normal * height, quaternions=attitude, friction=friction)
    world.step(5)
    before, steps = np.array(world.linear_velocities), longer_if_compiled(world, 8)
    world.step(steps)
    expected = np.outer([case[-1] for case in cases], down) * G
    np.testing.assert_allclose(
        (world.linear_velocities - before) / (steps * H), expected, rtol=0.002, atol=2e-3
    )


def test_bodies_rest_on_a_ridge_a_spike_and_a_rim(world, add_ground):
    heights = np.zeros((25, 5))
    heights[2], heights[6, 2] = 1, 1  # a ridge along y at x = 2, and a spike at x = 6
    heights[9:12, 1:4], heights[10, 2] = 1, np.nan  # a plateau with a shaft in it
    heights[14:16, 1:3] = 1  # and a table top of one cell
    add_ground(heights, 1)
    flat = [(shape, quaternion, height) for shape, quaternion, height in LYING[1:-1] if height > 0.1]
    for (shape, quaternion, height), x in itertools.product(flat, (2, 6)):
        add(world, shape, positions=(x, 2, 1 + height), quaternions=quaternion, masses=2)
    add(
        world, bp.Box((2.5, 2.5, 0.2)), positions=[(10, 2, 1.1), (14.5, 1.5, 1.1), (14.9, 1.8, 1.1)], masses=2
    )
    start = state_of(world)
    world.step(12)  # the balance on a point is unstable, and in time rounding upsets it
    np.testing.assert_allclose(state_of(world)[:, :7], start[:, :7], atol=1e-3)
    np.testing.assert_allclose(world.contact_forces, [(0, 0, 2 * G)] * len(world), atol=0.01 * 2 * G)

    touches = world.contacts()
    assert (touches.second == -1).all()
    np.testing.assert_allclose(np.bincount(touches.first, touches.forces[:, 2]), 2 * G, rtol=0.01)
    np.testing.assert_allclose(touches.points[:, 2], 1, atol=1e-3)
    on_ridge = touches.points[touches.first == 2]  # the first box, at the two ends of its face
    np.testing.assert_allclose(on_ridge[np.argsort(on_ridge[:, 1]), :2], [(2, 1.75), (2, 2.25)], atol=1e-3)


def test_a_spinning_rod_is_borne_by_a_gentle_ridge(world):
    world.add_terrain(np.outer([-0.4, 0, -0.4], np.ones(2)), 4, (-4, -2, 0), friction=0)
    add(world, ROD, positions=(0.02, 0.3, 0.03), linear_velocities=(0, 0, -1), angular_velocities=(12, 0, 0))
    for _ in range(4):
        world.step()
        # It is half a side above the ridge when it lies flat, and half a diagonal on an edge.
        assert 0.02 * 0.95 < world.positions[0, 2] < 0.02 * 2**0.5


def test_the_back_of_a_crest_never_throws_a_rod(world, add_ground):
    if world.backend != "numba":
        pytest.skip("it takes many rods; test_the_back_ends_agree holds NumPy to Numba")
    rng = np.random.default_rng(0)
    add_ground(rough(rng, 12, 0.15), 1, restitution=0.1)
    places, headings = rng.uniform(3, 8, (60, 2)), rng.normal(size=(60, 2))
    add(
        world,
        ROD,
        positions=np.column_stack((places, np.full(60, 0.45))),
        quaternions=np.column_stack((np.zeros((60, 2)), headings)),
        linear_velocities=(2, 0, -4),
    )
    for _ in range(7):
        before = world.positions.copy()
        world.step()
        assert (
            np.linalg.norm(world.positions - before, axis=1).max() < np.hypot(2, 4 + G * world.time) * H * 1.1
        )


def test_a_plank_tips_over_a_ridge_as_a_lever_does(world, add_ground):
    add_ground(np.array([[0.0] * 2, [3] * 2, [0] * 2]), 2, friction=2)
    length, thickness, offset = 2.0, 0.1, 0.25
    add(world, bp.Box((length, 0.5, thickness)), positions=(2 + offset, 1, 3 + thickness / 2))
    world.step(6)
    about_the_ridge = (length**2 + thickness**2) / 12 + offset**2 + thickness**2 / 4
    assert world.angular_velocities[0, 1] == pytest.approx(G * offset / about_the_ridge * 6 * H, rel=0.01)


def test_a_plate_rests_on_top_of_a_finely_divided_dome(world, add_ground):
    x, y = np.indices((21, 21)) * 0.06 - 0.6
    add_ground(-(x**2 + y**2) / 6, 0.06, (-0.6, -0.6, 0))  # each crease is gentle, but together they are not
    add(world, bp.Box((1, 1, 0.1)), positions=(0, 0, 0.05))
    world.step(4 if world.backend == "numpy" else 60)
    assert world.positions[0, 2] == pytest.approx(0.05, abs=1e-3)


def test_a_ball_bounces_off_an_edge_and_a_corner_along_the_line_from_there(world, add_ground):
    world.gravity = (0, 0, 0)
    add_ground(np.zeros((3, 3)), 1, friction=0, restitution=1)
    normals = np.array([(0.6, 0, 0.8), (0.48, 0.6, 0.64), (0, 0, -1), (-0.8, 0, -0.6)])
    touches = np.array([(2, 0.7, 0), (2, 2, 0), (0.4, 0.9, 0), (0, 1, 0)])
    arriving = np.array([(0, 0, -20.0)] * 2 + [(0, 0, 20.0)] * 2)
    add(
        world,
        bp.Sphere(0.25),
        positions=touches + 0.25 * normals - arriving * 1.4 * H,
        linear_velocities=arriving,
    )
    world.step(3)
    approach = -(arriving * normals).sum(axis=1)
    # The touch is found to 0.4% of the radius, which turns the normal by about as much.
    np.testing.assert_allclose(
        world.linear_velocities, arriving + 2 * approach[:, None] * normals, atol=0.004 * 2 * 20
    )
    np.testing.assert_allclose(world.impact_speeds, approach, atol=0.004 * 20)


def thrown(rng, count):
    """In any direction and attitude, at 3 m/s to 3 km/s."""
    directions = Rotation.random(count, rng).apply((1, 0, 0))
    return {
        "quaternions": rng.normal(size=(count, 4)),
        "linear_velocities": directions * 3 * 10 ** rng.uniform(0, 3, (count, 1)),
        "angular_velocities": rng.normal(0, 10, (count, 3)),
    }


def test_nothing_gets_out_of_a_closed_obstacle(world, rng):
    world.add_obstacle(bp.Box(4), restitution=0.8)
    count = longer_if_compiled(world, 6)
    for shape in SHAPES:
        add(world, shape, positions=rng.uniform(-1, 1, (count, 3)), **thrown(rng, count))
    world.step(longer_if_compiled(world, 5))
    assert abs(world.positions).max() < 2


def test_no_part_of_a_compound_that_is_spun_by_its_hits_gets_out(world, rng):
    world.add_obstacle(bp.Box(4), restitution=0.8)
    count = 4000 if world.backend == "numba" else 50
    add(world, TABLE, positions=rng.uniform(-1, 1, (count, 3)), **thrown(rng, count))
    for _ in range(12):
        world.step()
        levers = Rotation.from_quat(world.quaternions).apply((0.3, 0, 0))
        assert (abs(world.positions) + abs(levers)).max() <= 2


def test_nothing_goes_through_rough_terrain_from_either_side(world, rng):
    terrain = world.add_terrain(rough(rng, 30, 0.2), 1, restitution=0.3)
    for axis, (side, place) in itertools.product(np.eye(3)[:2], ((1, 2), (-1, 27))):
        world.add_plane(axis * side, axis * place)
    count = longer_if_compiled(world, 2)
    for shape, side in itertools.product(SHAPES, (1, -1)):
        add(
            world,
            shape,
            positions=rng.uniform((10, 10, 2), (20, 20, 3), (count, 3)) * (1, 1, side),
            **thrown(rng, count),
        )
    above = world.positions[:, 2] > 0
    world.step(longer_if_compiled(world, 3))
    clearances = world.positions[:, 2] - terrain.height(world.positions)
    assert np.array_equal(clearances > -1e-8, above)
    assert np.count_nonzero(world.impact_speeds) > len(world) / 4


def test_bodies_fall_past_the_edge_through_a_hole_and_from_beneath(world):
    heights = np.zeros((9, 5))
    heights[4, 2] = np.nan
    world.add_terrain(heights, 1)
    for shape in (None, bp.Sphere(0.2), bp.Box(0.4)):
        add(
            world, shape, positions=[(8.25, 2, 0.2), (4, 2, 0.2), (1, 2, -0.25)], linear_velocities=(0, 0, -2)
        )
    start = np.array(world.positions)
    world.step(12)
    np.testing.assert_allclose(
        world.positions, start - (0, 0, 2 * 12 * H + G * H * H * 12 * 13 / 2), atol=1e-12
    )


def test_a_body_that_is_put_at_the_height_of_the_ground_comes_up(world):
    terrain = world.add_terrain(np.add.outer(np.arange(9.0), np.zeros(5)) * 0.1, 1, friction=1)
    for shape in (None, bp.Sphere(0.2), bp.Box(0.4)):
        add(world, shape, positions=(4.3, 2.1, terrain.height((4.3, 2.1))))
    world.step(10)
    clearances = world.positions[:, 2] - terrain.height(world.positions)
    assert abs(clearances[0]) < 1e-8
    assert (clearances[1:] > (0.02 if world.collisions else 0.199)).all()  # the springs take their time
    assert (abs(world.linear_velocities[:, 2]) < 0.05).all()


@pytest.mark.parametrize(("shape", "border"), [((8, 3), 3.5), ((7, 2), 4)], ids=["nodes", "cells"])
def test_maps_give_the_coefficients_of_the_place(world, shape, border):
    friction, restitution = np.full(shape, 0.1), np.zeros(shape)
    friction[4:], restitution[4:] = 0.4, 0.5
    world.add_terrain(np.zeros((8, 3)), (1, 5), friction=friction, restitution=restitution)
    places = np.array([(border - 0.1, 1, 0), (border + 0.1, 1, 0)])
    sliding = add(
        world, bp.Box((0.1, 0.1, 0.02)), positions=np.add(places, (0, 0, 0.01)), linear_velocities=(0, 2, 0)
    )
    dropped = add(
        world,
        bp.Sphere(0.5),
        positions=np.add(places, (0, 0, 0.6)),
        linear_velocities=(0, 0, -10),
        gravity_scale=0,
    )
    world.step(6)
    np.testing.assert_allclose(
        2 - world.linear_velocities[sliding, 1], np.array([0.1, 0.4]) * G * 6 * H, rtol=0.01
    )
    np.testing.assert_allclose(world.linear_velocities[dropped, 2], (0, 5), atol=0.02)


def test_rolling_friction_slows_a_ball(world, add_ground):
    add_ground(np.zeros((9, 3)), 1, rolling_friction=0.02)
    add(
        world,
        bp.Sphere(0.25),
        positions=(1, 1, 0.25),
        linear_velocities=(2, 0, 0),
        angular_velocities=(0, 8, 0),
    )
    world.step(10)
    assert 2 - world.linear_velocities[0, 0] == pytest.approx(5 / 7 * G * 0.02 / 0.25 * 10 * H, rel=0.01)


def test_a_ball_is_wedged_between_terrain_a_plane_and_an_obstacle(world):
    normals = np.array([(0.6, 0, 0.8), (-0.3, 0.3 * 3**0.5, 0.8), (-0.3, -0.3 * 3**0.5, 0.8)])
    corners = np.array([(-2.0, -2), (2, -2), (0, 3)])
    add(world, bp.Sphere(0.4), positions=(0, 0, 0.5), masses=3)
    world.add_terrain(np.array([[1.5] * 2, [-1.5] * 2]), 4, (-2, -2, 0), friction=0)
    world.add_obstacle((np.column_stack((corners, -corners @ normals[1, :2] / 0.8)), [(0, 1, 2)]), friction=0)
    world.step(2)
    world.set(positions=(0, 0, 0.5), linear_velocities=0)
    world.add_plane(normals[2], friction=0)  # last, so that what the bodies remember has to make room
    world.step(10)
    touches = world.contacts()
    expected = normals[np.argmax(touches.normals @ normals.T, axis=1)] * 3 * G / (3 * 0.8)
    assert len(touches) == 3
    np.testing.assert_allclose(touches.forces, expected, atol=0.05)
    np.testing.assert_allclose(world.positions, [(0, 0, 0.5)], atol=SINKING)


def test_a_ball_that_does_not_fit_between_two_panels_stays_there(world):
    panel = [(0, -1, -1), (0, 1, -1), (0, 1, 1), (0, -1, 1)], [(0, 1, 2), (0, 2, 3)]
    world.add_obstacle(panel, position=(-0.49, 0, 0))
    world.add_obstacle(panel, (0.49, 0, 0), Rotation.from_euler("y", 0.1, degrees=True).as_quat())
    add(world, bp.Sphere(0.5))
    world.step()
    assert np.linalg.norm(world.positions) < 0.02  # its overlap; the panels' planes part 11 m further up


def test_a_compound_meets_scenery_part_by_part(world):
    world.add_obstacle(bp.Box((0.1, 0.1, 0.5)))  # a post, which fits between its two blocks
    world.add_terrain(np.zeros((2, 2)), 4, (-2, -2, 0))
    add(world, TABLE, positions=(0, 0, 0.5), linear_velocities=(0, 0, -1))
    world.step(20)
    np.testing.assert_allclose(world.positions, [(0, 0, 0.2)], atol=2e-3)


def test_stones_come_to_rest_on_rough_ground(world, add_ground, rng):
    if world.backend == "numpy":
        pytest.skip("it takes hundreds of steps; test_the_back_ends_agree holds NumPy to Numba")
    heights = rough(rng, 40, 0.1)
    add_ground(heights, 1, friction=0.7)
    corners = trimesh.convex.convex_hull(rng.normal(0, 0.25, (30, 3)))
    add(
        world,
        bp.Mesh(corners),
        positions=rng.uniform((10, 10, 1), (30, 30, 2), (200, 3)),
        quaternions=rng.normal(size=(200, 4)),
    )
    world.step(400)
    before = np.array(world.positions)
    world.step(60)
    assert np.mean(np.linalg.norm(world.positions - before, axis=1) < 1e-4) > 0.95
    points = world.positions[:, None] + (corners.vertices - corners.center_mass) @ world.matrices.swapaxes(
        1, 2
    )
    lowest = (points[..., 2] - bp.Terrain(heights, 1).height(points)).min(axis=1)
    assert lowest.min() > -2e-3 and np.median(abs(lowest)) < SINKING


def tumbling_down(make_world, rng, **options):
    world = make_world(**options)
    terrain = world.add_terrain(rough(rng, 20, 0.1) - 0.5 * np.arange(20)[:, None], 1)
    places = rng.uniform(5, 10, (70, 2))
    fields = {
        "positions": np.column_stack((places, terrain.height(places) + 0.5)),
        "quaternions": rng.normal(size=(70, 4)),
        "linear_velocities": rng.normal((3, 0, -4), 1, (70, 3)),
    }
    return world, fields


def test_without_collisions_no_order_split_or_thread_changes_a_bit(make_world, rng):
    world, fields = tumbling_down(make_world, rng, threads=1)
    if world.backend == "numba":
        world.prepare()
    shuffled, order = copy.deepcopy(world), rng.permutation(70)
    shuffled.threads = 2
    shuffled.prepare()
    world.add(shape=PRISM, **fields)
    shuffled.add(shape=PRISM, **{name: values[order] for name, values in fields.items()})
    world.step(4)
    parts = world.split(3)
    for each in (world, *parts):
        each.prepare()
        each.step(4)
    shuffled.step(8)
    assert world.touching.sum() > 20
    assert np.array_equal(state_of(shuffled), state_of(world)[order])
    assert np.array_equal(np.vstack([state_of(part) for part in parts]), state_of(world))


def test_the_back_ends_agree(collisions):
    pytest.importorskip("numba")
    states = []
    for backend in ("numpy", "numba"):
        world, fields = tumbling_down(
            bp.World, np.random.default_rng(0), backend=backend, collisions=collisions
        )
        world.prepare(later_features=not collisions)
        add(world, PRISM, **fields)
        world.step(10)
        states.append(state_of(world))
    # Rounding can tip the choice of a point.
    assert np.mean(abs(states[0] - states[1]).max(axis=1) < 1e-6) > 0.9


def test_a_rolling_stone_runs_about_as_far_at_any_step(rng):
    """Striking with its corners where they were at the start of the step, it would run 25% short."""
    pytest.importorskip("numba")
    runs, spins = [], rng.uniform(5, 10, (200, 1)) * (0, 1, 0)
    stone, attitudes = bp.Mesh(trimesh.creation.icosahedron(), 0.5), rng.normal(size=(200, 4))
    for rate in (60, 960):
        world = bp.World(fixed_dt=1 / rate, backend="numba")
        world.add_terrain(-0.6 * np.indices((100, 60))[0], 1, (-5, -30, 3), friction=1)
        world.prepare()
        world.add(shape=stone, positions=(0, 0, 0.7), quaternions=attitudes, angular_velocities=spins)
        world.step(5 * rate)
        runs.append(world.positions[:, 0].mean())
    assert runs[0] == pytest.approx(runs[1], rel=0.1)


def test_a_body_that_meets_only_planes_keeps_its_bits_beside_scenery(make_world, rng):
    states, fields = [], {"positions": (0, 0, 0.4), "quaternions": rng.normal(size=(8, 4))}
    for has_terrain in (False, True):
        world = make_world()
        world.add_plane(restitution=0.3)
        if has_terrain:
            world.add_terrain(np.zeros((2, 2)), 1, (50, 50, 0))
        world.prepare()
        world.add(shape=bp.Box((0.3, 0.4, 0.5)), linear_velocities=(1, 0, -2), **fields)
        world.step(10)
        states.append(state_of(world))
    assert np.array_equal(*states)


def test_a_lost_body_troubles_no_other(world):
    world.add_terrain(np.zeros((2000, 2000)), 1)
    add(world, bp.Box(1), positions=(5, 5, 0.5), count=4)
    world.positions[0], world.linear_velocities[1], world.angular_velocities[2] = np.nan, np.inf, np.nan
    world.step(3)
    np.testing.assert_allclose(world.positions[3], (5, 5, 0.5), atol=SINKING)


def test_verlet_in_float32_rolls_lands_sleeps_and_sees_the_ground(make_world):
    world = make_world(method="verlet", dtype="float32", sleeping=bp.Sleep(0.01, 0.05, 0.05))
    x = np.indices((40, 4))[0] * 0.5
    terrain = world.add_terrain(np.maximum(10 - x, 0) * 0.75, 0.5, friction=1)
    ball = world.add(shape=bp.Sphere(0.25), positions=(2 + 0.15, 0.8, 6 + 0.2))
    point = world.add(positions=(15, 0.8, 0.02))
    ground = world.add_event(bp.jit(lambda s: s.positions[:, 2] - terrain.height(s.positions)), direction=-1)
    world.step(15)
    np.testing.assert_allclose(
        world.linear_velocities[ball][0], np.array([0.8, 0, -0.6]) * 5 / 7 * G * 0.6 / 4, atol=2e-3
    )
    assert ground.times[point] == pytest.approx((2 * 0.02 / G) ** 0.5, rel=1e-3)
    assert world.asleep.tolist() == [False, True]


def test_sleepers_wake_for_new_scenery_and_keep_their_contacts(world):
    world.sleeping = bp.Sleep(0.05, 0.1, 0.05)
    world.add_terrain(np.zeros((3, 3)), 1)
    add(world, bp.Box(0.5), positions=(1, 1, 0.25))
    assert world.run_until_stopped(1)
    assert world.contacts().forces[:, 2].sum() == pytest.approx(G, rel=0.01)
    world.add_obstacle(bp.Box(1), position=(9, 9, 9))
    assert not world.asleep.any()


def test_round_parts_of_a_compound_need_collisions(make_world):
    world = make_world()
    world.add(shape=bp.Compound([(bp.Sphere(1),), (bp.Box(1), (1, 0, 0))]))
    with pytest.raises(ValueError, match=r"Sphere, can only land in a World\(collisions=True\)"):
        world.add_terrain(np.zeros((2, 2)), 1)
    assert not world.terrains
