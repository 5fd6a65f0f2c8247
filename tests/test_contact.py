"""Bodies on planes, against closed forms. The step is 1/240 s."""

import functools

import numpy as np
import pytest
import trimesh
from helpers import (
    NO_GRAVITY,
    assert_close,
    each_contact_step_in_each_dtype,
    matrices_of,
    prepared,
    refused,
    state_of,
    tumbling,
    turn,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import chisquare

import batchphys as bp

G = 9.81
ROCK = trimesh.convex.convex_hull(np.random.default_rng(1).normal(size=(30, 3)) * (0.2, 0.3, 0.15))
PRISM = trimesh.creation.cylinder(0.3, 0.3, sections=24)
# For each shape, how far it reaches from its centre of mass along unit directions in body axes.
SHAPES = {
    "point": (None, lambda u: 0 * u[:, 0]),
    "sphere": (bp.Sphere(0.2), lambda u: 0.2 + 0 * u[:, 0]),
    "box": (bp.Box((0.2, 0.4, 0.6)), lambda u: np.abs(u) @ (0.1, 0.2, 0.3)),
    "capsule": (bp.Capsule(0.1, 0.5), lambda u: 0.1 + 0.25 * np.abs(u[:, 2])),
    "cylinder": (bp.Cylinder(0.2, 0.5), lambda u: 0.2 * np.hypot(*u.T[:2]) + 0.25 * np.abs(u[:, 2])),
    "cone": (
        bp.Cone(0.3, 0.4),
        lambda u: np.maximum(0.3 * np.hypot(*u.T[:2]) - 0.1 * u[:, 2], 0.3 * u[:, 2]),
    ),
    "rock": (bp.Mesh(ROCK), lambda u: (u @ (ROCK.vertices - ROCK.center_mass).T).max(axis=1)),
    "prism": (bp.Mesh(PRISM, scale=0.5), lambda u: (u @ PRISM.vertices.T).max(axis=1) / 2),
}


@pytest.fixture
def make_plain_world(backend):
    """For tests that compare the steps of different mixes, or add functions, which no prepared step has."""
    return functools.partial(bp.World, backend=backend, fixed_dt=1 / 240)


@pytest.fixture
def make_world(make_plain_world):
    return functools.partial(prepared, make_plain_world)


def ramp(degrees):
    """The normal of a plane that falls along +X, the way down it, and the turn that lays a body on it."""
    angle = np.radians(degrees)
    return (
        np.array([np.sin(angle), 0, np.cos(angle)]),
        np.array([np.cos(angle), 0, -np.sin(angle)]),
        turn(0, angle, 0),
    )


def add_every_shape(world, rng, count, **fields):
    for name, (shape, _) in SHAPES.items():
        positions = rng.uniform((-0.2, -0.2, 1), (0.2, 0.2, 1.5), (count, 3))
        given = {
            "quaternions": rng.normal(size=(count, 4)),
            "angular_velocities": rng.normal(size=(count, 3)) * 3,
        }
        world.add(name=name, shape=shape, **{"positions": positions} | given | fields)


def clearances(world):
    """Each body's least distance from any plane, by the support functions above."""
    gaps = []
    for plane in world.planes:
        down = -np.array(plane.normal) @ matrices_of(world.quaternions)
        reach = np.concatenate([SHAPES[name][1](down[group]) for name, group in world.groups.items()])
        gaps.append((world.positions - plane.point) @ plane.normal - reach)
    return np.min(gaps, axis=0)


def energies(world):
    return world.kinetic_energies + world.masses * G * world.positions[:, 2]


@each_contact_step_in_each_dtype
def test_a_skidding_ball_ends_rolling_at_five_sevenths_in_any_direction(make_world, method, dtype):
    world = make_world(method=method, dtype=dtype)
    world.add_plane(friction=0.5)
    headings = np.linspace(0, 3, 7)
    start = 2 * np.column_stack((np.cos(headings), np.sin(headings), 0 * headings))
    world.add(shape=bp.Sphere(0.1), positions=(0, 0, 0.1), linear_velocities=start)
    world.step(12)
    assert_close(world.linear_velocities, start * (1 - 0.5 * G * world.time / 2), atol=1e-4)
    world.step(60)
    assert_close(world.linear_velocities, start * 5 / 7, atol=1e-4)
    assert_close(np.cross(world.angular_velocities, (0, 0, 0.1)), world.linear_velocities, atol=1e-4)


def test_balls_and_cylinders_of_any_size_roll_down_a_ramp(make_world, method):
    normal, downhill, _ = ramp(20)
    world = make_world(method=method)
    world.add_plane(normal, friction=0.5)
    radii = np.array([1e-3, 0.1, 10])
    world.add(shape=bp.Sphere(radii), positions=np.outer(radii, normal))
    world.add(
        shape=bp.Cylinder(radii, radii), positions=np.outer(radii, normal), quaternions=turn(np.pi / 2, 0, 0)
    )
    world.step(120)
    speeds = np.repeat([5 / 7, 2 / 3], 3) * G * normal[0] * world.time
    assert_close(world.linear_velocities, np.outer(speeds, downhill), atol=1e-4)


@each_contact_step_in_each_dtype
def test_a_box_holds_on_a_ramp_of_25_degrees(make_world, method, dtype):
    normal, _, lying = ramp(25)
    world = make_world(method=method, dtype=dtype)
    world.add_plane(normal, friction=0.5)
    world.add(shape=bp.Box((1, 1, 0.2)), positions=0.1 * normal, quaternions=lying)
    world.step(2400 if world.backend == "numba" else 120)
    assert_close(world.positions, 0.1 * normal, atol=1e-6)


def test_a_box_slides_on_a_ramp_of_30_degrees_by_its_own_friction(make_world, method):
    normal, downhill, lying = ramp(30)
    world = make_world(method=method)
    world.add_plane(2 * normal, point=(1, 2, 3), friction=0.5)
    factors = np.array([1, 0.5, 0, 2])
    world.add(
        shape=bp.Box((1, 1, 0.2)), positions=(1, 2, 3) + 0.1 * normal, quaternions=lying, friction=factors
    )
    world.step(120)
    speeds = np.maximum(G * (normal[0] - 0.5 * factors * normal[2]), 0) * world.time
    assert_close(world.linear_velocities, np.outer(speeds, downhill), atol=1e-4)


@each_contact_step_in_each_dtype
def test_a_bounce_rises_to_restitution_squared(make_world, method, dtype):
    world = make_world(method=method, dtype=dtype)
    world.add_plane(restitution=0.8)
    heights, factors = np.array([1, 1.004, 1.008, 1.012, 1, 1]), np.array([1, 1, 1, 1, 0.5, 0])
    world.add(shape=bp.Sphere(0.1), positions=np.outer(heights + 0.1, (0, 0, 1)), restitution=factors)
    world.step(112)
    rises = world.record(100).positions[:, :, 2].max(axis=0) - 0.1
    assert_close(rises, heights * (0.8 * factors) ** 2, atol=1e-3)


def test_a_ball_keeps_its_speed_between_walls_without_gravity(make_world):
    world = make_world(gravity=NO_GRAVITY)
    for normal in np.vstack((np.eye(3), -np.eye(3))):
        world.add_plane(normal, -0.2 * normal, friction=0, restitution=1)
    world.add(shape=bp.Sphere(0.1), linear_velocities=(1, -2, 3))
    path = world.record(100)
    assert_close(np.abs(path.linear_velocities), (1, 2, 3), atol=1e-9)
    assert_close(np.abs(path.positions).max(axis=0), 0.1, atol=1e-9)


@pytest.mark.parametrize("rate", [60, 240])
def test_a_box_rests_under_its_weight(make_world, method, rate):
    world = make_world(method=method, fixed_dt=1 / rate)
    world.add_plane()
    world.add(shape=bp.Box(1), masses=[3, 3, 0], positions=[(0, 0, 0.5), (0, 0, 1e5), (0, 0, 0)])
    world.step(60 * rate if world.backend == "numba" else 60)
    assert_close(world.positions[[0, 2]], [(0, 0, 0.5), (0, 0, 0)], atol=1e-9)
    assert_array_equal(world.touching, [True, False, False])
    assert_close(world.contact_forces, [(0, 0, 3 * G), (0, 0, 0), (0, 0, 0)], atol=1e-8)
    assert_close(world.contact_torques, 0, atol=1e-8)
    assert_close(world.specific_forces[:2], [(0, 0, G), (0, 0, 0)], atol=1e-8)
    rows, points = world.contact_points()
    assert_array_equal(rows, [0, 0, 0, 0])
    assert_close(sorted(points.round(9).tolist()), [(x, y, 0) for x in (-0.5, 0.5) for y in (-0.5, 0.5)])


def test_contact_balances_an_applied_load_and_ends_on_take_off(make_world):
    world = make_world()
    world.add_plane()
    world.add(shape=bp.Box(1), masses=2, positions=(0, 0, 0.5))
    world.apply_force((1, 2, -3), offsets=(0.1, 0.2, 0.3))
    world.step(10)
    assert_close(world.contact_forces, (-1, -2, 3 + 2 * G), atol=1e-8)
    assert_close(world.contact_torques, -np.cross((0.1, 0.2, 0.3), (1, 2, -3)), atol=1e-8)
    world.apply_impulse((0, 0, 2))
    world.step()
    assert not world.touching.any() and len(world.contact_points()[0]) == 0
    assert_close(world.contact_forces, 0)
    assert_close(world.linear_velocities, (0, 0, 1 - G / 240), atol=1e-9)


def test_tall_narrow_bodies_stand_still(make_world):
    world = make_world()
    world.add_plane()
    world.add(
        shape=bp.Box([(0.02, 0.5, 1), (0.01, 0.01, 1)]), positions=(0, 0, 0.6), quaternions=turn(0, 0, 0.3)
    )
    world.add(shape=bp.Cylinder(0.01, 1), positions=(0, 0, 0.6))
    world.add(shape=bp.Cylinder(0.5, 0.02), positions=(0, 0, 0.6), quaternions=turn(np.pi / 2, 0, 0))
    world.step(120)
    assert_close(world.positions, (0, 0, 0.5), atol=1e-9)
    assert_close(world.angular_velocities, 0, atol=1e-9)


def test_a_standing_cylinder_tips_only_when_its_centre_passes_its_rim(make_world):
    normal, _, lying = ramp(20)
    world = make_world()
    world.add_plane(normal, friction=1)
    radii = np.tan(np.radians(20)) / 2 * np.array([1.05, 0.95])
    attitude = bp.quaternion.multiply(lying, turn(0, 0, 0.7))
    world.add(shape=bp.Cylinder(radii, 1), positions=0.5 * normal, quaternions=attitude)
    world.step(120)
    moved = np.linalg.norm(world.positions - 0.5 * normal, axis=1)
    assert moved[0] < 1e-4 and moved[1] > 1e-2
    assert_close(world.linear_velocities[0], 0, atol=1e-9)


def test_rolling_and_spinning_friction_give_constant_torques(make_world):
    world = make_world()
    world.add_plane(rolling_friction=0.01, spinning_friction=0.002)
    world.add(
        shape=bp.Sphere(0.1),
        positions=(0, 0, 0.1),
        linear_velocities=[(0.3, 0.4, 0), (0, 0, 0), (0.3, 0.4, 0)],
        angular_velocities=[(-4, 3, 0), (0, 0, 3), (-4, 3, 0)],
        rolling_friction=[1, 1, 0],
    )
    world.step(60)
    assert_allclose(
        np.linalg.norm(world.linear_velocities[0]), 0.5 - 5 / 7 * 0.01 * G / 0.1 * 0.25, rtol=1e-3
    )
    assert_allclose(world.angular_velocities[1, 2], 3 - 0.002 * G / (0.4 * 0.1**2) * 0.25, rtol=1e-6)
    world.step(150)
    assert_close(state_of(world)[:2, 7:], 0, atol=1e-9)
    assert_close(world.linear_velocities[2], (0.3, 0.4, 0), atol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "dtype", "depth"),
    [("euler", "float64", 1e-12), ("verlet", "float64", 1e-12), ("rk4", "float32", 1e-5)],
)
def test_no_step_ends_inside_a_plane_at_any_speed(make_world, method, rng, dtype, depth):
    world = make_world(method=method, dtype=dtype)
    for normal in [(0, 0, 1), (1, 0, 0), (-1, 0.2, 0.1), (0, 1, 0), (0.3, -1, 0), (0.1, 0, -1)]:
        world.add_plane(normal, (0, 0, 1.2) - np.array(normal), restitution=0.5)
    add_every_shape(world, rng, 4, linear_velocities=rng.normal(size=(4, 3)) * [[10], [30], [100], [1e5]])
    for _ in range(40 if world.backend == "numba" else 1):
        world.step()
        assert clearances(world).min() > -depth


def test_a_body_inside_a_plane_comes_out_without_being_launched(make_world, rng):
    world = make_world(gravity=NO_GRAVITY)
    world.add_plane(restitution=1, friction=0)
    add_every_shape(world, rng, 3, positions=(0, 0, -5), linear_velocities=(1, 0, 0), angular_velocities=0)
    world.step(3)
    assert_close(clearances(world), 0)
    assert_close(state_of(world)[:, 7:], (1, 0, 0, 0, 0, 0))


@pytest.mark.slow
@pytest.mark.parametrize("friction", [0, 0.5, 2])
def test_bouncing_gains_no_energy(make_world, method, rng, friction):
    world = make_world(method=method)
    world.add_plane(friction=friction, restitution=1)
    world.add(shape=bp.Box(0.5), positions=(0, 0, 1.5), quaternions=rng.normal(size=(40, 4)))
    world.add(shape=bp.Box((0.1, 0.1, 2)), positions=(0, 0, 2), quaternions=rng.normal(size=(20, 4)))
    small = bp.Box(np.outer(np.geomspace(0.002, 0.05, 20), (1, 2, 4)))  # impacts spin these by radians a step
    world.add(shape=small, positions=(0, 0, 1.1), quaternions=rng.normal(size=(20, 4)))
    world.add(shape=bp.Cylinder(0.012, 0.002), positions=(0, 0, 1.1), quaternions=rng.normal(size=(60, 4)))
    start, highest = energies(world), 0
    for _ in range(1500 if world.backend == "numba" else 160):
        world.step()
        highest = np.maximum(highest, energies(world) / start)
    assert highest.max() < 1.02
    assert np.median(energies(world)[:40] / start[:40]) > 0.3  # they do bounce


def test_every_shape_comes_to_rest_on_the_floor_and_falls_asleep(make_world, rng):
    world = make_world(fixed_dt=1 / 120, sleeping=bp.Sleep(linear=1e-3, angular=1e-2, time=0.2))
    world.add_plane(restitution=0.2, rolling_friction=0.03, spinning_friction=0.03)
    add_every_shape(world, rng, 20 if world.backend == "numba" else 1)
    world.set(world.groups["point"], inertias=0.01)
    assert world.run_until_stopped(20)
    assert world.asleep.all() and world.touching.all()
    assert_close(clearances(world), 0, atol=1e-6)
    assert_close(world.contact_forces, (0, 0, G), atol=0.05)


def test_a_mesh_of_a_box_moves_as_the_box(make_world):
    world = make_world()
    world.add_plane()
    for shape in (bp.Box((0.2, 0.4, 0.6)), bp.Mesh(trimesh.creation.box((2, 4, 6)), scale=0.1)):
        world.add(
            shape=shape, positions=(0, 0, 0.4), quaternions=turn(0.2, 0.1, 0), linear_velocities=(0.5, 0, 0)
        )
    world.step(60)
    assert world.touching.all()
    assert_close(state_of(world)[0], state_of(world)[1], atol=1e-3)


def test_a_ball_rests_in_a_funnel_of_many_planes(make_world):
    world = make_world()
    for heading in np.arange(9) * 2 * np.pi / 9:
        world.add_plane((np.cos(heading), np.sin(heading), 1), friction=0)
    world.add(shape=bp.Sphere(0.1), positions=(0, 0, 0.15))
    world.step(24)
    assert_close(world.positions, (0, 0, 0.1 * np.sqrt(2)), atol=1e-9)
    assert_close(world.contact_forces, (0, 0, G), atol=1e-6)


def test_locks_hold_against_a_plane(make_world):
    normal, _, _ = ramp(30)
    world = make_world()
    world.add_plane(normal, friction=0.1)
    locks = {"linear_locks": [(1, 1, 0), (0, 0, 0)], "angular_locks": [(0, 0, 0), (1, 1, 1)]}
    world.add(shape=bp.Sphere(0.1), positions=[(0, 0, 0), 0.1 * normal], **locks)
    world.step(60)
    assert_close(world.positions[0], (0, 0, 0.1 / normal[2]), atol=1e-6)
    assert_close(world.angular_velocities[1], 0, atol=0)
    assert_allclose(
        np.linalg.norm(world.linear_velocities[1]), G * (normal[0] - 0.1 * normal[2]) * 0.25, rtol=1e-4
    )


def test_rest_survives_steps_of_changing_length(make_world, rng):
    normal, _, lying = ramp(25)
    world = make_world()
    world.add_plane(normal)
    world.add(shape=bp.Box((1, 1, 0.2)), positions=0.1 * normal, quaternions=lying)
    for dt in rng.uniform(1e-3, 3e-2, 60):
        world.step_simulation(dt, max_substeps=0)
    assert_close(world.positions, 0.1 * normal, atol=1e-7)


def test_away_from_a_plane_no_bit_changes(make_plain_world, method, rng):
    bodies, free, fenced = tumbling(rng, 9), make_plain_world(method=method), make_plain_world(method=method)
    fenced.add_plane(point=(0, 0, -1.3), restitution=0.5)
    for world in (free, fenced):
        world.add(shape=bp.Box(1), **bodies | {"positions": (0, 0, 0)})
        world.step(12)
    assert_array_equal(state_of(free), state_of(fenced))


@pytest.mark.slow
def test_results_do_not_depend_on_threads_row_order_or_other_shapes(make_plain_world, rng):
    def run(rows, threads, others):
        world = make_plain_world(threads=threads)
        world.add_plane(restitution=0.4)
        world.add_plane((1, 0, 1), rolling_friction=0.01)
        world.add(shape=bp.Capsule(0.3, 1), **{name: value[rows] for name, value in bodies.items()})
        if others:
            add_every_shape(world, rng, 1, friction=0.3, linear_locks=(0, 1, 0))
        world.step(15)
        return state_of(world)[np.argsort(rows)]

    bodies = tumbling(rng, 700)
    assert_array_equal(run(rng.permutation(700), 3, True), run(np.arange(700), 1, False))


def test_a_nan_stays_in_its_body_and_set_recovers_it(make_plain_world, rng):
    world = make_plain_world()
    world.add_plane(restitution=0.4)
    add_every_shape(world, rng, 2, positions=(0, 0, 0))
    world.step()
    clean = world.copy()
    world.quaternions[::2] = np.nan
    for each in (world, clean):
        each.step(2)
    assert_array_equal(state_of(world)[1::2], state_of(clean)[1::2])
    world.set(
        world.nonfinite, positions=0, quaternions=(0, 0, 0, 1), linear_velocities=0, angular_velocities=0
    )
    world.step(2)
    assert not world.nonfinite.any()


def test_a_new_plane_wakes_sleepers(make_world):
    world = make_world(gravity=NO_GRAVITY, sleeping=bp.Sleep(time=0))
    world.add(shape=bp.Sphere(1))
    world.step(3)
    assert world.asleep.all()
    world.add_plane()
    world.step()
    assert_close(world.positions, (0, 0, 1))


def test_dice_land_flat_and_fair(make_world, rng):
    world = make_world(sleeping=bp.Sleep(linear=1e-3, angular=0.05, time=0.1))
    world.add_plane(restitution=0.3)
    count = 3000 if world.backend == "numba" else 300
    world.add(shape=bp.Box(0.016), positions=(0, 0, 0.1), quaternions=rng.normal(size=(count, 4)))
    assert world.run_until_stopped(5)
    up = matrices_of(world.quaternions)[:, 2]
    assert_close(np.abs(up).max(axis=1), 1, atol=1e-9)
    assert chisquare(np.bincount(np.hstack((up, -up)).argmax(axis=1), minlength=6)).pvalue > 0.001


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("normal", (0, 0, 0)),
        ("normal", (0, 1)),
        ("point", (0, np.nan, 0)),
        ("friction", -0.1),
        ("restitution", 1.1),
        ("restitution", -0.1),
        ("rolling_friction", -1),
        ("spinning_friction", np.inf),
    ],
)
def test_a_bad_plane_is_refused(make_world, name, value):
    world = make_world()
    with refused(world, ValueError, name):
        world.add_plane(**{name: value})
    assert world.planes == ()


@pytest.mark.parametrize("field", [{"friction": -1}, {"restitution": 1.5}, {"rolling_friction": -1}])
def test_a_bad_factor_is_refused(make_world, field):
    world = make_world()
    with refused(world, ValueError, next(iter(field))):
        world.add(**field)


def test_a_wobbling_disc_settles(make_world):
    world = make_world()
    world.add_plane(rolling_friction=0.01, spinning_friction=0.01)
    world.add(
        shape=bp.Cylinder(0.2, 0.02),
        positions=(0, 0, 0.03),
        quaternions=turn(0.1, 0, 0),
        angular_velocities=(0, 2, 0),
    )
    world.step(480)
    assert_close(world.positions[:, 2], 0.01, atol=1e-9)
    assert_close(state_of(world)[:, 7:], 0, atol=1e-8)


def test_a_narrow_wedge_stops_a_ball_dead(make_world):
    angle = np.radians(3)
    world = make_world()
    for side in (1, -1):
        world.add_plane((side * np.cos(angle), 0, np.sin(angle)), friction=0)
    seat = 0.1 / np.sin(angle)
    world.add(
        shape=bp.Sphere(0.1), positions=(0, 0, seat + 0.05), linear_velocities=[(0, 0, -10), (0, 0, -1000)]
    )
    path = world.record(120 if world.backend == "numba" else 4)
    assert_close(path.positions[2:], (0, 0, seat), atol=1e-9)
    assert path.linear_velocities[..., 2].max() < 1e-9


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_an_event_at_the_plane_sees_every_landing(make_plain_world, rng, dtype):
    world = make_plain_world(dtype=dtype)
    world.add_plane(restitution=0.5)
    radii, drops = rng.uniform(0.1, 0.3, (2, 40)).astype(dtype)
    radii[20:] = 0
    world.add(shape=bp.Sphere(radii[:20]))
    world.add(count=20)
    world.positions[:, 2] = radii + drops
    landing = world.add_event(lambda state: state.positions[:, 2] - radii)
    world.step(62)
    assert_close(landing.times, np.sqrt(2 * drops / G), atol=1 / 240)


def test_force_models_see_a_resting_body_at_rest(make_plain_world, method):
    world = make_plain_world(method=method)
    world.add_plane()
    world.add(shape=bp.Box(1), positions=(0, 0, 0.5), linear_damping=0.5)
    world.add_force_model(bp.AnchorSpring((0, 0, 3), stiffness=0, damping=20))
    world.step(3)
    assert_close(world.contact_forces, (0, 0, G), atol=1e-4)


def test_odd_cases_read_true(make_world):
    world = make_world(dtype="float32")
    world.add_plane(friction=1e39)
    tetrahedron = trimesh.convex.convex_hull(np.vstack((np.zeros(3), np.eye(3))))
    world.add(shape=bp.Mesh(tetrahedron), positions=(0, 0, 0.25), linear_velocities=(0.01, 0, 0))
    world.step(24)
    assert_close(world.linear_velocities, 0, atol=1e-3)
    assert len(world.contact_points()[0]) == 3
    for kinematic in (True, False):
        world.set(0, kinematic=kinematic)
    assert not world.touching.any()


def test_a_disc_rolling_on_its_rim_keeps_its_energy(make_world):
    tilt, radius = np.radians(30), 0.2
    precession = np.sqrt(4 * G / (radius * np.sin(tilt)))  # of Euler's disc
    world = make_world()
    world.add_plane(friction=2)
    world.add(
        shape=bp.Cylinder(radius, 1e-4),
        positions=(0, 0, radius * np.sin(tilt) + 4e-5),
        quaternions=turn(0, tilt, 0),
        angular_velocities=precession * np.sin(tilt) * np.array([-np.cos(tilt), 0, np.sin(tilt)]),
    )
    start = energies(world)
    world.step(120)
    assert_allclose(energies(world), start, rtol=0.02)
