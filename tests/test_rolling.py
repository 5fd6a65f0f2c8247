"""What rolls, spins or rocks on a plane."""

import functools

import numpy as np
import pytest
import trimesh
from helpers import NO_GRAVITY, assert_close, prepared, solve, state_of, turn
from scipy.optimize import nnls
from scipy.spatial.transform import Rotation

import batchphys as bp

pytestmark = pytest.mark.slow

G, UP = 9.81, np.array([0.0, 0, 1])


@pytest.fixture
def make_world(make_world):
    return functools.partial(prepared, make_world)


@pytest.fixture(params=["verlet", "rk4"])
def floor(request, make_world):
    def floor(rate, **options):
        world = make_world(method=request.param, fixed_dt=1 / rate, **options)
        world.add_plane(friction=2)
        return world

    return floor


def energies(world):
    return world.kinetic_energies + world.masses * G * world.positions[:, 2]


def roll(world, shape, attitude, spin, arm, **fields):
    """Add a body whose point at `arm` is on the floor, and does not slip."""
    velocity = -np.cross(spin, arm)
    world.add(
        shape=shape,
        quaternions=attitude,
        positions=-arm[2] * UP,
        angular_velocities=spin,
        linear_velocities=velocity,
        **fields,
    )


def lowest_of_rim(axis, radius, height):
    down = axis * axis[2] - UP
    return radius * down / np.linalg.norm(down) + height * axis


def skewed(moments, *rotation_vector):
    axes = Rotation.from_rotvec(rotation_vector).as_matrix()
    return axes @ np.diag(moments) @ axes.T


@pytest.mark.parametrize(("rate", "seconds", "degrees"), [(1000, 0.05, 0.03), (240, 0.15, 0.5)])
def test_a_top_precesses_steadily(floor, rate, seconds, degrees):
    radius, length, spin, tilt = 0.03, 0.04, 150.0, np.radians(20)
    arm, axis = 0.75 * length, np.array([np.sin(tilt), 0, np.cos(tilt)])
    axial, across = 0.3 * radius**2 * spin, (0.15 * radius**2 + 3 / 80 * length**2 + arm**2) * np.cos(tilt)
    precession = (axial - np.sqrt(axial**2 - 4 * across * G * arm)) / (2 * across)
    world = floor(rate)
    omega = precession * UP + (spin - precession * np.cos(tilt)) * axis
    roll(world, bp.Cone(radius, length), turn(0, tilt + np.pi, 0), omega, -arm * axis)
    steps = round(rate * (3 if world.backend == "numba" else seconds))
    axes = bp.quaternion.rotate(world.record(steps, every=5).quaternions[:, 0], -UP)
    assert_close(np.degrees(np.arccos(axes[:, 2])), 20, degrees)


def rollers(world):
    """A leaning disc, Euler's disc, a cone on its side, a rattleback, and a ball on a damped spring."""
    lean = Rotation.from_rotvec((1.2, 0, 0))
    roll(
        world,
        bp.Cylinder(0.1, 0.01),
        lean,
        lean.apply(15 * UP) + UP,
        lowest_of_rim(lean.apply(UP), 0.1, -0.005),
    )
    lean = Rotation.from_rotvec((0, 0.5, 0))
    spin = lean.apply((-np.sqrt(4 * G * np.sin(0.5) / 0.2), 0, 0))
    roll(world, bp.Cylinder(0.2, 1e-3), lean, spin, lowest_of_rim(lean.apply(UP), 0.2, -5e-4))
    lean = Rotation.from_rotvec((0, np.pi / 2 + np.arctan(1 / 3), 0))
    roll(world, bp.Cone(0.05, 0.15), lean, (10, 0, 0), lowest_of_rim(lean.apply(UP), 0.05, -0.15 / 4))
    tensor = skewed((2e-3, 3e-3, 4e-3), 0.3, 0.5, 0.3)
    roll(world, bp.Sphere(0.1), turn(0, 0, 0), (3, 4, 5), -0.1 * UP, inertia_tensors=tensor)
    roll(world, bp.Sphere(0.1), turn(0, 0, 0), (0, 3, 0), -0.1 * UP)
    world.add_force_model(bp.AnchorSpring((1, 0, 0.1), stiffness=9, damping=1.5, rest_length=0.8, where=[4]))
    return world


def test_sustained_contact_is_of_second_order_and_keeps_energy(floor):
    worlds = [rollers(floor(rate)) for rate in (120, 240, 480)]
    start = energies(worlds[0])
    for world in worlds:
        world.step(round(0.25 / world.fixed_dt))
    coarse, fine = abs(np.diff([state_of(world) for world in worlds], axis=0)).max(axis=2)
    assert (np.log2(coarse / fine) > 1.8).all()
    # A rolling ball has 7/5 of its mass.
    spring = solve(lambda _, y: (y[1], (9 * (0.2 - y[0]) - 1.5 * y[1]) / 1.4), (0, 0.3), 0.25)
    assert_close(state_of(worlds[2])[4, [0, 7]], spring, 2e-5)
    worlds[1].step(2400 if worlds[1].backend == "numba" else 60)
    np.testing.assert_allclose(energies(worlds[1])[:4], start[:4], rtol=2e-4)


@pytest.mark.parametrize("spin", [20, 63, 900, 1e5])
def test_a_body_that_has_landed_keeps_its_momentum_and_energy_at_any_spin(floor, rng, spin, dtype):
    world = floor(120, gravity=NO_GRAVITY, dtype=dtype)
    sizes = [(0.1, 0.1, 0.2), (0.002, 0.2, 0.004), (0.1, 0.15, 0.002), (0.03, 0.05, 0.08)] * 4
    spins = rng.normal(size=(16, 3)) * spin / 2
    world.add(
        shape=bp.Box(sizes),
        quaternions=rng.normal(size=(16, 4)),
        positions=0.15 * UP,
        linear_velocities=-5 * UP,
    )
    world.step(8)
    world.positions[:, 2], world.linear_velocities[:], world.angular_velocities[:] = 1e4, 0, spins
    momenta, start = world.angular_momenta, world.kinetic_energies
    world.step(240)
    assert (
        np.linalg.norm(world.angular_momenta - momenta, axis=1) < 1e-3 * np.linalg.norm(momenta, axis=1)
    ).all()
    np.testing.assert_allclose(world.kinetic_energies, start, rtol=0.02)


def test_a_fast_body_that_has_landed_still_wobbles_and_feels_torques(floor):
    moments, rates, torque = np.array([2.0, 3, 4]), np.array([10.0, 12, 14]), np.array([3.0, -2, 1])
    world = floor(60)
    world.add(inertias=moments)
    world.step()
    world.positions[:, 2], world.angular_velocities[:] = 1e3, rates
    world.add_force_model(bp.jit(lambda state, loads: loads.body_torques.fill(torque)))
    world.step(12)
    expected = solve(lambda _, b: (torque - np.cross(b, moments * b)) / moments, rates, 0.2)
    assert_close(world.body_rates, expected, 0.03)


@pytest.mark.parametrize(("method", "plane"), [("euler", {}), ("rk4", {"friction": 1.2, "restitution": 0.3})])
def test_every_hull_comes_to_rest_on_a_face(make_world, method, rng, plane):
    world, hulls = make_world(method=method), []
    world.add_plane(**plane)
    compiled = world.backend == "numba"
    for index in range(300 if compiled else 3):
        points = rng.uniform(-1, 1, (rng.choice([6, 12, 30, 100]), 3))
        points /= np.linalg.norm(points, axis=1, keepdims=True) ** (index % 2)
        stretch = 10 ** rng.uniform(-1.5, 0, 3)
        hulls.append(
            trimesh.convex.convex_hull(points * stretch / stretch.max() * 10 ** rng.uniform(-2, -0.7))
        )
        world.add(shape=bp.Mesh(hulls[-1]), positions=0.3 * UP, quaternions=rng.normal(size=4))
    world.step(1800 if compiled else 120)
    before = world.positions.copy()
    world.step(600 if compiled else 5)
    assert_close(world.positions, before, 1e-8)
    for hull, matrix, position in zip(hulls, world.matrices, world.positions, strict=True):
        arms = (hull.vertices - hull.center_mass) @ matrix.T
        feet = arms[abs(arms[:, 2] + position[2]) < 1e-7, :2]
        assert nnls(np.vstack([feet.T, np.ones(len(feet))]), (0, 0, 1))[1] < 1e-7  # they hold its centre


def test_a_hull_stands_on_a_vertex_that_is_no_corner_of_its_points(make_world):
    """Four of a cap's 24 vertices stand for it, so most of these prisms touch with a fifth."""
    prism, headings = trimesh.creation.cylinder(0.3, 0.3, sections=24), np.arange(24) * np.pi / 12
    attitudes = Rotation.from_rotvec((0, 0.2, 0)) * Rotation.from_rotvec(np.outer(headings, UP))
    world = make_world(fixed_dt=1 / 240)
    world.add_plane()
    world.add(
        shape=bp.Mesh(prism), quaternions=attitudes, positions=(0.3 * np.sin(0.2) + 0.15 * np.cos(0.2)) * UP
    )
    world.step()
    assert world.touching.all()
    assert_close(world.contact_forces, world.contact_forces[0], 1e-3)


def test_the_contact_force_of_a_bounce_is_its_change_of_momentum(make_world, method):
    world = make_world(method=method)
    world.add_plane(restitution=0.8)
    world.add(shape=bp.Sphere(0.1), masses=2, positions=0.12 * UP, linear_velocities=(1, 0, -3))
    world.step()
    assert world.linear_velocities[0, 2] > 2
    change = (world.linear_velocities - (1, 0, -3)) / world.fixed_dt
    assert_close(world.contact_forces, 2 * (change + G * UP), 1e-9)


def test_impact_speeds_keep_the_hardest_arrival_of_a_call(make_world, method):
    heights = np.linspace(0.5, 2, 40)
    world = make_world(method=method, fixed_dt=1 / 240)
    world.add_plane(restitution=0.3)
    world.add(shape=bp.Sphere(0.1), positions=np.outer([*heights + 0.1, 0.1, 99], UP))
    world.step(240)
    assert_close(world.impact_speeds, [*np.sqrt(2 * G * heights), 0, 0], 1e-3)
    assert_close(world.copy().impact_speeds, world.impact_speeds)
    world.step_simulation(1e-9)
    assert not world.impact_speeds.any()
