"""Contact between bodies, against closed forms. Cases share a world as environments, to save time."""

import numpy as np
import pytest
from helpers import matrices_of
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

import batchphys as bp

G = 9.81
SPACE = {"gravity": (0, 0, 0)}


def energy(world):
    spins = Rotation.from_quat(world.quaternions).inv().apply(np.array(world.angular_velocities))
    turning = np.einsum("ni,nij,nj->n", spins, world.inertia_tensors, spins)
    speeds = np.square(world.linear_velocities).sum(axis=1)
    return (0.5 * (world.masses * speeds + turning) - world.masses * (world.positions @ world.gravity)).sum()


@pytest.mark.parametrize("size", [0.002, 1.0, 50.0])
def test_balls_hit_head_on_and_obliquely(make_world, size):
    """The impulse is (1 + e) times the reduced mass times the approach, along the line of centres."""
    world = make_world(collisions=bp.Collisions(friction=0, restitution=1), **SPACE)
    cases = [(e, offset, speed) for e in (0, 0.6, 1) for offset in (0, 0.3, 0.9) for speed in (7, 900)]
    axes = Rotation.from_rotvec((0.3, -1.1, 0.5)).as_matrix()
    for index, (e, offset, speed) in enumerate(cases):
        world.add(
            shape=bp.Sphere(size / 2),
            masses=[2, 3],
            positions=np.array([(0, 0, 0), (1.73, offset, 0)]) * size @ axes,
            linear_velocities=np.array([(speed, 0, 0), (0, 0, 0)]) * size @ axes,
            restitution=[e, 1],
            environments=index,
        )
    world.step(14)
    for index, (e, offset, speed) in enumerate(cases):
        normal = np.array([np.sqrt(1 - offset**2), offset, 0])
        impulse = (1 + e) * 6 / 5 * speed * normal[0] * normal
        expected = np.array([(speed, 0, 0) - impulse / 2, impulse / 3])
        found = world.linear_velocities[2 * index : 2 * index + 2] @ axes.T / size
        # Balls that do not bounce go on touching as they slide past, which turns the normal a little.
        assert_allclose(found, expected, atol=speed * (1e-9 if e or not offset else 0.02))
        assert_allclose(world.impact_speeds[2 * index], speed * size * normal[0], rtol=1e-9)


def test_a_fast_near_miss_is_no_hit(make_world):
    world = make_world(collisions=True, **SPACE)
    for index, shape in enumerate([bp.Sphere(0.5), bp.Box(1), bp.Cylinder(0.5, 1)]):
        world.add(shape=shape, positions=[(0, 0, 0), (3, 1.01, 0)], environments=index)
    world.linear_velocities[::2, 0] = 400
    world.step(2)
    assert_array_equal(world.linear_velocities, [(400, 0, 0), (0, 0, 0)] * 3)


def test_friction_in_a_hit_spins_both_balls(make_world):
    """While they slide throughout, the sideways impulse is the friction times the normal one."""
    world = make_world(collisions=bp.Collisions(friction=0.1, restitution=0.5), **SPACE)
    world.add(
        shape=bp.Sphere(0.5), positions=[(0, 0, 0), (1.01, 0, 0)], linear_velocities=[(4, 0, 0), (0, 0, 0)]
    )
    world.angular_velocities[0, 2] = 20
    world.step(2)
    assert_allclose(world.linear_velocities, [(1, -0.3, 0), (3, 0.3, 0)], atol=1e-9)
    assert_allclose(world.angular_velocities[:, 2], [20 - 1.5, -1.5], atol=1e-9)


def test_cubes_hit_face_to_face_and_off_centre(make_world):
    world = make_world(collisions=bp.Collisions(friction=0, restitution=0.8), **SPACE)
    world.add(shape=bp.Box(1), positions=[(0, 0, 0), (1.2, 0, 0)], environments=0)
    world.add(shape=bp.Sphere(0.1), positions=(0, 0.4, 0), environments=1)
    world.add(shape=bp.Box(1), positions=(0.8, 0, 0), environments=1)
    world.linear_velocities[::2, 0] = 5
    world.step(3)
    impulse = 1.8 * 5 / (2 + 0.4**2 * 6)
    assert_allclose(world.linear_velocities[:, 0], [0.5, 4.5, 5 - impulse, impulse], atol=5e-4)
    assert_allclose(world.angular_velocities, [(0, 0, 0)] * 3 + [(0, 0, -impulse * 0.4 * 6)], atol=1e-3)


def test_a_ball_bounces_to_the_square_of_its_restitution(make_world, method):
    world = make_world(collisions=bp.Collisions(restitution=0.8), method=method)
    world.add(shape=bp.Sphere(20), masses=0, positions=(0, 0, -20))
    heights = np.linspace(0.3, 0.35, 5)
    world.add(shape=bp.Sphere(0.1), positions=np.outer(heights + 0.1, (0, 0, 1)), environments=range(5))
    world.step(20)
    lag = G / 120 if method == "euler" else 0
    apex = world.positions[1:, 2] - 0.1 + (world.linear_velocities[1:, 2] - lag) ** 2 / (2 * G)
    assert_allclose(apex, 0.64 * (heights + lag**2 / (2 * G)), rtol=1e-3)


def test_stacks_stand_topple_and_weigh_what_they_should(make_world):
    world = make_world(collisions=True)
    world.add_plane()
    # Three bricks hold while each is less than a third of its length past the one below.
    for index, share in enumerate([0.9, 1.1]):
        places = [(level * share / 3, 0, 0.1 + 0.2 * level) for level in range(3)]
        world.add(shape=bp.Box((1, 0.5, 0.2)), positions=places, environments=index)
    tower = world.add(
        shape=bp.Box(1),
        masses=[4, 1, 3, 2],
        positions=np.outer(np.arange(4) + 0.5, (0, 0, 1)),
        environments=2,
    )
    unequal = world.add(
        shape=bp.Box(1), masses=[1, 100], positions=[(0, 0, 0.5), (0, 0, 1.5)], environments=3
    )
    start = world.positions.copy()
    world.step(90)
    moved = np.linalg.norm(world.positions - start, axis=1)
    assert moved[:3].max() < 0.005
    assert moved[5] > 0.2
    assert moved[tower].max() < 0.005
    # Each contact is a spring of 30 Hz, or 60 on the floor, for the masses that meet there.
    sinks = np.cumsum([101 * G / (2 * np.pi * 60) ** 2, 101 * G / (2 * np.pi * 30) ** 2])
    assert_allclose(moved[unequal], sinks, rtol=0.01)
    assert np.abs(world.linear_velocities[6:]).max() < 1e-3

    touches = world.contacts()
    for row, mass in ((6, 10), (10, 101)):
        foot = (touches.first == row) & (touches.second == -1)
        assert_allclose(touches.forces[foot].sum(axis=0), (0, 0, mass * G), atol=mass * G * 1e-3)
        assert_allclose(np.abs(touches.points[foot]), [(0.5, 0.5, 0)] * 4, atol=0.01)
        assert_allclose(touches.normals[foot], [(0, 0, 1)] * 4, atol=1e-12)
    between = (touches.first == 7) & (touches.second == 8)
    assert_allclose(touches.forces[between].sum(axis=0), (0, 0, -5 * G), atol=0.05)
    overlap = 1 - (world.positions[8, 2] - world.positions[7, 2])
    assert_allclose(touches.depths[between].mean(), overlap, rtol=0.01)
    assert world.touching.all()
    assert_allclose(world.contact_forces[tower, 2], world.masses[tower] * G, rtol=2e-3)
    assert_allclose(world.contact_torques[:3], 0, atol=0.02)
    assert_allclose(world.specific_forces[tower], [(0, 0, G)] * 4, atol=0.03)


def test_friction_on_bodies_belts_and_ramps(make_world):
    world = make_world(collisions=bp.Collisions(friction=0.5))
    flat = {"shape": bp.Box((40, 40, 1)), "positions": (0, 0, -0.5)}
    world.add(**flat, kinematic=True, linear_velocities=(1.2, 0, 0), environments=0)
    carried = world.add(shape=bp.Box(0.4), positions=(0, 0, 0.2), environments=0)
    world.add(**flat, masses=0, friction=0.5, environments=1)
    plank = world.add(
        shape=bp.Box((2, 0.3, 0.1)),
        positions=(0, 0, 0.05),
        linear_velocities=(3, 4, 0),
        friction=0.8,
        environments=1,
    )
    ball = world.add(
        shape=bp.Sphere(0.1), positions=(-5, 0, 0.1), linear_velocities=(1, 0, 0), environments=1
    )
    downhill = []
    for index, (degrees, shape) in enumerate(
        [(25, bp.Box(0.4)), (30, bp.Box(0.4)), (20, bp.Cylinder(0.2, 0.5))], 2
    ):
        tilt = Rotation.from_euler("y", degrees, degrees=True)
        world.add(
            shape=flat["shape"],
            masses=0,
            positions=tilt.apply((0, 0, -0.5)),
            quaternions=tilt,
            environments=index,
        )
        lying = tilt * Rotation.from_euler("x", 90, degrees=True)
        world.add(shape=shape, positions=tilt.apply((0, 0, 0.2)), quaternions=lying, environments=index)
        downhill.append(tilt.apply((1, 0, 0)))
    world.step(6)
    early = world.linear_velocities[6::2].copy()
    world.step(24)

    assert_allclose(world.linear_velocities[carried], [(1.2, 0, 0)], atol=1e-4)
    assert_allclose(world.positions[carried, 0], 0.6 - 1.2**2 / (2 * 0.5 * G), atol=0.005)
    assert_allclose(world.contact_forces[0], (0, 0, -G), atol=0.01)
    assert world.touching[0]
    assert_allclose(world.linear_velocities[plank], [np.array([0.6, 0.8, 0]) * (5 - 0.2 * G / 2)], atol=0.005)
    assert_allclose(world.linear_velocities[ball], [(5 / 7, 0, 0)], atol=1e-4)
    slides, rolls = G * (0.5 - 0.5 * np.cos(np.pi / 6)), G * 2 / 3 * np.sin(np.pi / 9)
    assert_allclose(
        (world.linear_velocities[6::2] - early) / 0.4,
        np.multiply(downhill, [[0], [slides], [rolls]]),
        atol=0.003,
    )
    assert_allclose(world.linear_velocities[6], 0, atol=1e-6)


def test_rolling_and_spinning_friction(make_world):
    world = make_world(collisions=bp.Collisions(rolling_friction=0.004, spinning_friction=0.002))
    world.add(shape=bp.Box((9, 9, 1)), masses=0, positions=(0, 0, -0.5), rolling_friction=0.5)
    world.add(
        shape=bp.Sphere(0.1),
        positions=[(0, 0, 0.1), (0, 1, 0.1)],
        linear_velocities=[(1, 0, 0), (0, 0, 0)],
        angular_velocities=[(0, 10, 0), (0, 0, 10)],
        rolling_friction=3,
    )
    world.step(30)
    assert_allclose(1 - world.linear_velocities[1, 0], 5 / 7 * G * 0.006 / 0.1 / 2, rtol=0.01)
    assert_allclose(10 - world.angular_velocities[2, 2], G * 0.003 / (0.4 * 0.1**2) / 2, rtol=0.01)


def shapes(size=1.0):
    trimesh = pytest.importorskip("trimesh")
    bar = bp.Box(np.array([1, 0.3, 0.3]) * size)
    return [
        bp.Sphere(0.5 * size),
        bp.Box(np.array([1, 0.8, 0.6]) * size),
        bp.Capsule(0.25 * size, 0.6 * size),
        bp.Cylinder(0.45 * size, 0.5 * size),
        bp.Cone(0.5 * size, 0.7 * size),
        bp.Mesh(trimesh.creation.icosahedron(), 0.55 * size),
        bp.Compound([(bar, (0, 0, 0)), (bp.Sphere(0.25 * size), (0.4 * size, 0.3 * size, 0))]),
    ]


def test_every_pair_of_shapes_collides_and_keeps_its_momentum(make_world, rng):
    world = make_world(collisions=bp.Collisions(restitution=0.5), **SPACE)
    pairs = [(a, b) for a in shapes() for b in shapes()]
    for index, pair in enumerate(pairs):
        for side, shape in zip((-1, 1), pair, strict=True):
            motion = {"positions": (0.8 * side, 0, 0), "linear_velocities": (-4 * side, 1, 0)}
            world.add(
                shape=shape, masses=2 + side, quaternions=rng.normal(size=4), environments=index, **motion
            )
    before = energy(world)
    world.step(13)
    assert (world.impact_speeds > 4).all()
    momenta = (world.masses[:, None] * world.linear_velocities).reshape(-1, 2, 3).sum(axis=1)
    assert_allclose(momenta, [(-8, 4, 0)] * len(pairs), atol=1e-12)
    assert energy(world) < 0.9 * before
    assert world.contacts().depths.max(initial=0) < 8 / 60 / 2  # half of what they close in a step


@pytest.mark.parametrize("size", [0.002, 50.0])
def test_every_shape_rests_on_a_huge_body_at_any_size(make_world, size):
    world = make_world(collisions=True, fixed_dt=np.sqrt(size) / 60)
    world.add(shape=bp.Cylinder(400 * size, 100 * size), masses=0, positions=(0, 0, -50 * size))
    heights = np.array([0.5, 0.3, 0.25, 0.25, 0.175]) * size
    lying = Rotation.from_euler("x", [[0], [0], [90], [0], [0]], degrees=True)
    for index, shape in enumerate(shapes(size)[:5]):
        place = (390 * size, 3 * index * size, heights[index] + 0.02 * size)
        world.add(shape=shape, densities=2000, positions=place, quaternions=lying[index])
    world.step(20)
    assert_allclose(world.positions[1:, 2], heights, atol=5e-4 * size)
    assert np.abs(world.linear_velocities).max() < 2e-3 * np.sqrt(size)
    assert_allclose(world.contact_forces[0, 2], -G * world.masses.sum(), rtol=0.01)


def test_fast_bodies_pass_through_nothing_that_is_anchored(make_world, rng):
    world = make_world(collisions=True, **SPACE)
    wall = bp.Box((0.002, 400, 400))
    world.add(shape=wall, masses=0, positions=(3, 0, 0), environments=0)
    world.add(shape=wall, kinematic=True, positions=(-3, 0, 0), linear_velocities=(300, 0, 0), environments=1)
    for shape in [*shapes(0.05), bp.Box((1, 0.02, 0.02)), bp.Cylinder(0.2, 0.004)]:
        for environment in (0, 1):
            world.add(
                shape=shape,
                quaternions=rng.normal(size=(4, 4)),
                linear_velocities=(0 if environment else 1000, 0, 0),
                environments=environment,
                layers=2,
                collides_with=1,
            )
    world.step(4)
    thrown, swatted = (world.positions[2:, 0][world.environments[2:] == index] for index in (0, 1))
    assert thrown.max() < 3
    assert swatted.min() > world.positions[1, 0]


def test_a_struck_ball_does_not_pass_the_wall_behind_it(make_world):
    world = make_world(collisions=True, **SPACE)
    world.add(shape=bp.Sphere(0.05), masses=[100, 1], positions=[(0, 0, 0), (0.2, 0.06, 0)])
    world.add(shape=bp.Box((50, 0.01, 50)), masses=0, positions=(0, 0.5, 0))
    world.linear_velocities[0, 0] = 200
    world.step(2)
    assert world.positions[1, 0] > 1
    assert 0.3 < world.positions[1, 1] < 0.5


def test_overlapped_bodies_come_apart_gently(make_world):
    world = make_world(collisions=True, **SPACE)
    places = [(0.8, 0, 0), (0, 0, 0.45), (0.35, 0, 0), (0, 0, 0.35)]
    for index, shape in enumerate(shapes()[:4]):
        world.add(shape=shape, positions=[(0, 0, 0), places[index]], environments=index)
    world.add(shape=bp.Sphere(0.5), count=2, environments=4)
    world.step(45)
    apart = np.linalg.norm(world.positions[::2] - world.positions[1::2], axis=1)
    assert_allclose(apart[:4], [1, 0.6, 0.5, 0.5], atol=0.01)
    assert 0.2 < apart[4] < 0.4  # from one and the same place, by 0.75% of their size in a step
    assert np.abs(world.linear_velocities).max() < 0.01


@pytest.mark.parametrize("restitution", [0, 1])
def test_a_pile_never_gains_energy(make_world, rng, restitution):
    world = make_world(collisions=bp.Collisions(restitution=restitution), method="verlet")
    world.add_plane(restitution=restitution)
    places = np.indices((3, 3, 4)).reshape(3, -1).T * 1.3 + rng.uniform(-0.05, 0.05, (36, 3)) + (0, 0, 0.7)
    world.add(shape=bp.Sphere(0.55), positions=places[::2])
    world.add(shape=bp.Box((0.9, 0.6, 0.4)), positions=places[1::2], quaternions=rng.normal(size=(18, 4)))
    energies = [energy(world)]
    for _ in range(50):
        world.step()
        energies.append(energy(world))
    assert (energies - np.minimum.accumulate(energies)).max() < 1e-3 * energies[0]
    assert energies[-1] < (0.99 if restitution else 0.8) * energies[0]


def test_one_body_can_have_more_contacts_than_there_are_colours(make_world):
    """A free raft that is hit, a light tray, and a slab on pillars."""
    world = make_world(collisions=True)
    places = (np.indices((9, 9, 1)).reshape(3, -1).T - (4, 4, 0)) * 1.2
    for index, weight in enumerate([0, 1, 1]):
        shared = {"environments": index, "gravity_scale": weight}
        world.add(shape=bp.Box((12, 12, 1)), masses=27, **shared)
        world.add(
            shape=bp.Sphere(0.5),
            positions=np.add(places, (0, 0, 1)),
            linear_velocities=(0, 0, weight - 1),
            **shared,
        )
    floor = world.add(shape=bp.Box((30, 30, 1)), masses=0, positions=(0, 0, -1), environments=1)
    pillars = world.add(shape=bp.Sphere(0.5), masses=0, positions=np.add(places, (0, 0, -1)), environments=2)
    world.step(8)
    assert_allclose(world.masses[:82] @ world.linear_velocities[:82], (0, 0, -81), atol=1e-10)
    assert_allclose(world.linear_velocities[:82, 2].mean(), -0.75, atol=0.05)
    assert np.abs(world.linear_velocities[82:]).max() < 0.01
    assert_allclose(world.positions[[82, 164]], 0, atol=0.001)
    for support in (floor, pillars):
        assert_allclose(world.contact_forces[support].sum(axis=0), (0, 0, -108 * G), atol=5)


def test_a_crushing_load_gains_no_energy(make_world):
    world = make_world(collisions=True)
    world.add_plane()
    world.add(shape=bp.Sphere(0.5), masses=[1, 1000], positions=[(0, 0, 0.5), (0, 0, 1.5)])
    before = energy(world)
    for _ in range(10):
        world.step(10)
        assert energy(world) < before
        assert world.positions[1, 2] > 1.1


def test_locks_hold_in_contact(make_world):
    world = make_world(collisions=bp.Collisions(friction=0), **SPACE)
    world.add(shape=bp.Sphere(0.5), positions=(-0.9, -0.9, 0), linear_velocities=(3, 3, 0))
    world.add(shape=bp.Sphere(0.5), linear_locks=(False, True, True))
    world.add_plane(point=(0, 0, -0.5))
    world.step(4)
    # The normal is at 45 degrees, so the bead on its wire has an inverse mass of a half along it.
    assert_allclose(world.linear_velocities, [(1, 1, 0), (2, 0, 0)], atol=0.05)
    assert_array_equal(world.positions[1, 1:], 0)


def test_bodies_with_no_shape_touch_only_planes(make_world):
    world = make_world(collisions=True)
    world.add_plane()
    world.add(shape=bp.Box((1, 1, 0.1)), masses=0, positions=(0, 0, 0.1))
    world.add(positions=[(0, 0, 0.2), (0, 0, 0.2)])
    world.step(20)
    assert_allclose(world.positions[1:], 0, atol=1e-3)


def test_layers_and_environments_say_who_meets(make_world):
    cases = [  # environments, layers, collides_with
        ((0, 0), (1, 1), (-1, -1), True),
        ((1, 2), (1, 1), (-1, -1), False),
        ((3, -1), (1, 1), (-1, -1), True),
        ((4, 4), (1, 2), (2, 1), True),
        ((5, 5), (1, 2), (2, 2), False),
        ((6, 6), (1 << 62, 1), (1, 1 << 61), False),
        ((2**31 - 1, 2**31 - 2), (1, 1), (-1, -1), False),
    ]
    world = make_world(collisions=True, **SPACE)
    for index, (environments, layers, collides_with, _) in enumerate(cases):
        filters = {"environments": environments, "layers": layers, "collides_with": collides_with}
        world.add(shape=bp.Sphere(0.5), positions=[(0, 2 * index, 0), (1, 2 * index, 0)], **filters)
    world.linear_velocities[::2, 0] = 1
    world.step(2)
    assert_array_equal(world.linear_velocities[1::2, 0] > 0.4, [case[-1] for case in cases])


def test_float32_bounces_and_stacks(make_world):
    world = make_world(collisions=bp.Collisions(restitution=0.5), dtype="float32")
    world.add(shape=bp.Box((9, 9, 1)), masses=0, positions=(0, 0, -0.5))
    world.add(shape=bp.Box(1), positions=[(0, 0, 0.5), (0.2, 0, 1.5)])
    world.add(shape=bp.Box(0.002), positions=[(2, 0, 2), (2.01, 0, 2)], gravity_scale=0, masses=1e-5)
    world.linear_velocities[3, 0] = 0.04
    world.step(20)
    assert_allclose(world.contact_forces[:3, 2], [-2 * G, G, G], rtol=0.01)
    assert_allclose(world.linear_velocities[3:, 0], [0.01, 0.03], rtol=0.01)


def test_a_rod_that_a_hit_rolls_and_turns_gains_no_energy(make_world, rng):
    """Its roll is cheap only about its own axis, which the same hit swings round."""
    world = make_world(collisions=True, **SPACE)
    world.add_plane(restitution=0.8)
    rods = {"shape": bp.Box((1, 0.03, 0.03)), "quaternions": rng.normal(size=(100, 4)), "collides_with": 0}
    world.add(**rods, positions=(0, 0, 0.6), linear_velocities=(3, 0, -12))
    before = world.kinetic_energies
    world.step(8)
    assert (world.impact_speeds > 0).all()
    assert (world.kinetic_energies < before).all()


def rim_depths(world, steps, radius, length, axis):
    """The deepest that each cylinder gets below z = 0."""
    deepest = np.full(len(world), -np.inf)
    for _ in range(steps):
        world.step()
        up = np.abs(matrices_of(world.quaternions)[:, 2, axis]).clip(max=1)
        deepest = np.maximum(deepest, up * length / 2 + np.sqrt(1 - up**2) * radius - world.positions[:, 2])
    return deepest


@pytest.mark.parametrize("axis", [0, 2])
def test_a_pole_that_falls_as_it_rolls_fast_stays_above_the_floor(make_world, axis):
    radius, length, along = 0.03, 3.0, np.eye(3)[axis]
    pole = bp.Cylinder(radius, length)
    if axis == 0:
        pole = bp.Compound([(pole, (0, 0, 0), Rotation.from_euler("y", 90, degrees=True))])
    leaning = np.array([0.0, np.cos(0.2), np.sin(0.2)])
    world = make_world(collisions=True)
    world.add_plane(friction=0.6)
    world.add(
        shape=pole,
        positions=(0, 0, 0.34),
        quaternions=Rotation.align_vectors([leaning], [along])[0],
        angular_velocities=np.outer([60, 130, 300], leaning),
        collides_with=0,
    )
    assert np.abs(rim_depths(world, 45, radius, length, axis)).max() < 0.1 * radius


def test_a_wobbling_disc_does_not_sink(make_world):
    """Euler's disc. Its point of contact runs round the rim at 2 sqrt(g / (r sin(tilt)))."""
    radius, thickness, tilts = 0.5, 0.04, np.radians([15, 25])
    sines, cosines, zeros = np.sin(tilts), np.cos(tilts), np.zeros(2)
    world = make_world(collisions=True)
    world.add_plane(friction=1.0)
    world.add(
        shape=bp.Cylinder(radius, thickness),
        positions=np.c_[zeros, zeros, radius * sines + thickness / 2 * cosines],
        quaternions=Rotation.from_rotvec(np.c_[tilts, zeros, zeros]),
        angular_velocities=np.c_[zeros, cosines, sines] * 2 * np.sqrt(G * sines / radius)[:, None],
        collides_with=0,
    )
    assert rim_depths(world, 45, radius, thickness, 2).max() < 0.5 * thickness


def test_bodies_cross_the_seams_of_a_floor_but_not_a_kerb(make_world):
    world = make_world(collisions=bp.Collisions(friction=0))
    world.add(shape=bp.Box((0.7, 40, 1)), masses=0, positions=[(0.7 * i, 0, -0.5) for i in range(8)])
    world.add(shape=bp.Box((1, 1, 0.04)), masses=0, positions=(1, -3, 0))
    speeds = np.array([0.5, 3, 15] * 3 + [3])
    for index, shape in enumerate([bp.Box(0.5), bp.Sphere(0.25), bp.Cylinder(0.25, 0.5)]):
        world.add(shape=shape, positions=[(0.05, 3 * index + lane, 0.25) for lane in range(3)])
    world.add(shape=bp.Box(0.5), positions=(0.05, -3, 0.25))
    world.step(2)
    world.linear_velocities[9:, 0] = speeds
    world.step(14)
    assert_allclose(world.linear_velocities[9:-1, 0], speeds[:-1], rtol=1e-3)
    assert_allclose(world.positions[9:-1, 2], 0.25, atol=1e-3)
    assert world.linear_velocities[-1, 0] < 2


def test_turning_kinematic_bodies_carry_hold_and_strike(make_world):
    world = make_world(collisions=bp.Collisions(friction=1))
    world.add(
        shape=bp.Box((3, 3, 1)),
        kinematic=True,
        positions=(0, 0, -0.5),
        angular_velocities=(0, 0, 2),
        environments=0,
    )
    rider = world.add(
        shape=bp.Box(0.2),
        positions=(1, 0, 0.1),
        linear_velocities=(0, 2, 0),
        angular_velocities=(0, 0, 2),
        environments=0,
    )
    turns = Rotation.from_rotvec(np.outer(np.arange(12) * np.pi / 6, (0, 1, 0)))
    drum = bp.Compound(
        [(bp.Box((0.7, 2, 0.02)), turn.apply((0, 0, -1.01)), turn.as_quat()) for turn in turns]
    )
    whirling = {"angular_velocities": (0, 10, 0), "environments": 1}
    world.add(shape=drum, kinematic=True, **whirling)
    held = world.add(shape=bp.Box(0.2), positions=(0, 0, -0.9), linear_velocities=(-9, 0, 0), **whirling)
    # A roller's surface turns too, but its top stays where it is.
    lying = Rotation.from_euler("x", 90, degrees=True)
    world.add(
        shape=bp.Cylinder(0.05, 1),
        kinematic=True,
        quaternions=lying,
        angular_velocities=(0, 20, 0),
        environments=2,
    )
    plank = world.add(shape=bp.Box((4, 0.5, 0.1)), positions=(0, 0, 0.1), friction=0, environments=2)
    world.add(shape=bp.Box((4, 0.02, 1)), kinematic=True, angular_velocities=(0, 0, 40), environments=3)
    angles = np.linspace(0.1, 40 / 60, 20)
    places = np.column_stack((1.5 * np.cos(angles), 1.5 * np.sin(angles), 0 * angles))
    apart = {"environments": 3, "layers": 2, "collides_with": 1, "gravity_scale": 0}
    balls = world.add(shape=bp.Sphere(0.03), positions=places, **apart)
    world.step()
    assert (np.arctan2(*world.positions[balls, 1::-1].T) > 40 / 60).all()
    world.step(19)
    assert_allclose(world.positions[rider], [(np.cos(2 / 3), np.sin(2 / 3), 0.1)], atol=1e-3)
    assert_allclose(np.linalg.norm(world.positions[held]), 0.9, atol=0.015)
    assert_allclose(world.positions[plank, 2], 0.1, atol=1e-3)


def test_a_squashed_stack_rises_to_its_height_and_no_further(make_world):
    world = make_world(collisions=True)
    world.add_plane()
    world.add(shape=bp.Sphere(0.5), positions=np.outer(0.4 + 0.8 * np.arange(5), (0, 0, 1)))
    tops = [(world.step(3), world.positions[-1, 2])[1] for _ in range(28)]
    assert_allclose([max(tops), tops[-1]], 4.5, atol=0.05)


def test_a_spinning_cube_is_slowed_by_friction_at_its_corners(make_world):
    world = make_world(collisions=True)
    world.add_plane(friction=0.1)
    world.add(shape=bp.Box(0.4), positions=(0, 0, 0.2), angular_velocities=(0, 0, 5))
    world.step(12)
    assert_allclose(
        5 - world.angular_velocities[0, 2], 0.1 * G * 0.2 * np.sqrt(2) / (0.4**2 / 6) * 0.2, rtol=0.01
    )


def test_elastic_hits_of_tumbling_boxes_give_back_what_they_took(make_world, rng):
    world = make_world(collisions=True, method="verlet", **SPACE)
    world.add_plane(friction=0, restitution=1)
    boxes = {"shape": bp.Box((0.9, 0.6, 0.4)), "quaternions": rng.normal(size=(300, 4)), "collides_with": 0}
    world.add(**boxes, positions=(0, 0, 0.7), linear_velocities=(0, 0, -10))
    before = world.kinetic_energies
    world.step(8)
    # A second corner strikes while the box turns by half a radian a step, which is only of first order.
    assert (world.kinetic_energies < 1.02 * before).all()
    assert_allclose(np.median(world.kinetic_energies / before), 1, atol=0.01)


def test_a_body_that_follows_another_is_stopped_with_it(make_world):
    world = make_world(collisions=True, **SPACE)
    world.add_plane()
    for index, shape in enumerate([bp.Box(1), bp.Sphere(0.5)]):
        world.add(
            shape=shape,
            positions=[(0, 0, 0.51), (0, 0, 1.56)],
            linear_velocities=(0, 0, -12),
            environments=index,
        )
    world.step()
    assert_allclose(world.positions[:, 2], [0.5, 1.5] * 2, atol=0.04)  # it would have gone 0.2 m


def test_a_fast_compound_is_held_by_the_cores_of_all_its_parts(make_world, rng):
    world = make_world(collisions=True, **SPACE)
    world.add(shape=bp.Box((0.002, 400, 400)), masses=0, positions=(3, 0, 0))
    thrown = {"quaternions": rng.normal(size=(300, 4)), "linear_velocities": (1000, 0, 0)}
    world.add(shape=shapes(0.05)[-1], **thrown, layers=2, collides_with=1)
    world.step(2)
    assert world.positions[1:, 0].max() < 3


def test_rounding_does_not_choose_where_boxes_hit(make_world, rng):
    """Both ends of an edge are equally far along a normal across it, so that tie needs a rule."""
    pairs = 2000
    turns, spins = rng.normal(size=(2 * pairs, 4)), rng.normal(0, 5, (2 * pairs, 3))
    speeds = rng.normal(0, 2, (2 * pairs, 3)) + np.tile([(0, 0, 0), (-9, 0, 0)], (pairs, 1))
    ends = []
    for nudge in (0, 1e-13):
        world = make_world(collisions=True, **SPACE)
        world.add(
            shape=bp.Box((0.3, 0.4, 0.5)),
            positions=np.tile([(0, 0, 0), (0.75, 0, 0)], (pairs, 1)),
            quaternions=turns,
            linear_velocities=speeds + nudge * rng.normal(size=speeds.shape),
            angular_velocities=spins,
            environments=np.arange(2 * pairs) // 2,
        )
        world.step(4)
        assert (world.impact_speeds > 0).mean() > 0.5
        ends.append(np.array(world.angular_velocities))
    assert_allclose(*ends, rtol=0, atol=1e-7)
