"""Joints against closed forms, conservation laws and SciPy, at 240 Hz.

Runs of thousands of steps take Numba alone. `test_joint_steps.py` holds NumPy to it for every kind of joint.
"""

import functools
import itertools
import warnings

import numpy as np
import pytest
from helpers import NO_GRAVITY, assert_close, matrices_of, solve, tilted_tensors, turn
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp
from scipy.optimize import brentq
from scipy.spatial.transform import Rotation
from scipy.special import ellipk

import batchphys as bp

G, RATE = 9.81, 240
X, Y, Z = np.eye(3)


@pytest.fixture
def short(make_world):
    return functools.partial(make_world, fixed_dt=1 / RATE)


@pytest.fixture
def long():
    pytest.importorskip("numba")
    return functools.partial(bp.World, fixed_dt=1 / RATE, backend="numba")


def track(world, steps, read, every=1):
    found = []
    for _ in range(steps // every):
        world.step(every)
        found.append(np.array(read()))
    return np.array(found)


def gaps(*batches):
    return np.concatenate([np.linalg.norm(np.diff(x.anchors, axis=1)[:, 0], axis=1) for x in batches])


def energies(world):
    return world.kinetic_energies + world.masses * G * world.positions[:, 2]


def momenta(world):
    """The linear one, and the angular one about the origin."""
    linear = world.linear_momenta
    return linear.sum(axis=0), (world.angular_momenta + np.cross(world.positions, linear)).sum(axis=0)


def add_bars(world, starts, ends, masses=1.0, thinness=1e-3):
    """Slender bodies along their own X, between points."""
    spans = np.atleast_2d(np.subtract(ends, starts))
    lengths = np.linalg.norm(spans, axis=1)
    arcs = np.column_stack((np.cross(X, spans), lengths + spans[:, 0]))
    arcs[~arcs.any(axis=1)] = (0, 1, 0, 0)
    moments = np.outer(masses * lengths**2 / 12, (thinness, 1, 1))
    return world.add(positions=np.add(starts, ends) / 2, quaternions=arcs, masses=masses, inertias=moments)


def rising_zeros(values):
    index = np.flatnonzero((values[:-1] < 0) & (values[1:] >= 0))
    return (index + values[index] / (values[index] - values[index + 1])) / RATE


@pytest.mark.parametrize("kind", [bp.BallJoint, functools.partial(bp.Hinge, axis=Y)], ids=["ball", "hinge"])
def test_a_bar_has_its_elliptic_period_and_keeps_its_energy(long, kind, dtype):
    world, lengths = long(dtype=dtype), np.array([0.005, 0.05, 1.0, 4.0])
    add_bars(world, 0, np.outer(lengths, (np.sin(1), 0, -np.cos(1))), masses=lengths**3)
    world.add_joint(kind(None, second_offsets=0))
    before, swing = energies(world), world.masses * G * lengths / 2 * (1 - np.cos(1))
    periods = 4 * np.sqrt(2 * lengths / (3 * G)) * ellipk(np.sin(0.5) ** 2)
    path = track(world, int(2 * periods.max() * RATE), lambda: (world.positions[:, 0], energies(world)))
    for index, period in enumerate(periods):
        assert np.diff(rising_zeros(path[:, 0, index]))[0] == pytest.approx(period, rel=5e-4)
        # Rapier loses from 2% to 40% in ten periods.
        drift = path[: int(10 * period * RATE), 1, index] - before[index]
        assert np.abs(drift).max() < 5e-3 * swing[index]


def test_a_conical_pendulum_keeps_its_angle(long):
    world, angles, length = long(), np.array([0.2, 0.8, 1.4] * 3), 0.7
    radii, spins = length * np.sin(angles), np.sqrt(G / (length * np.cos(angles)))
    places = np.column_stack((radii, 0 * radii, -length * np.cos(angles)))
    motion = {"linear_velocities": np.outer(radii * spins, Y), "angular_velocities": np.outer(spins, Z)}
    world.add(positions=places, masses=2, inertias=(1e-7,) * 3, **motion)
    batches = bp.Cable([0, 1, 2]), bp.Rod([3, 4, 5]), bp.BallJoint([6, 7, 8], second_offsets=0)
    batches = [world.add_joint(batch) for batch in batches]
    heights = track(world, 10 * RATE, lambda: world.positions[:, 2], every=7)
    assert_close(np.arccos(-heights / length), angles, 1e-3)
    tensions = np.linalg.norm(np.concatenate([batch.forces for batch in batches]), axis=1)
    assert_allclose(tensions, 2 * G / np.cos(angles), rtol=1e-3)


def test_a_hanging_chain_is_a_catenary(long):
    world, count, length, span = long(), 20, 3.0, 2.0
    sag = np.sqrt(length**2 - span**2) / 2
    corners = np.linspace((-span / 2, 0, 0), (span / 2, 0, 0), count + 1)
    corners[:, 2] = -sag * (1 - np.abs(corners[:, 0]) * 2 / span)  # it starts as a V
    rows, half = add_bars(world, corners[:-1], corners[1:]).rows, X * length / count / 2
    world.set(linear_damping=0.95, angular_damping=0.95)
    inner = world.add_joint(bp.BallJoint(rows[:-1], rows[1:], first_offsets=half))
    ends = world.add_joint(bp.BallJoint(rows[[0, -1]], first_offsets=[-half, half]))
    world.step(8 * RATE)
    a = brentq(lambda a: 2 * a * np.sinh(span / 2 / a) - length, 0.1, 10)
    along = np.linspace(-length / 2, length / 2, count + 1)[1:-1]
    curve = a * np.arcsinh(along / a), 0 * along, np.hypot(a, along) - np.hypot(a, length / 2)
    assert_close(inner.anchors[:, 0], np.transpose(curve), 3e-3)
    weight = count * G
    assert_allclose(
        ends.forces[:, ::2], np.array([(-a / length, 0.5), (a / length, 0.5)]) * weight, rtol=5e-3
    )


def test_a_cable_carries_its_load_and_does_nothing_while_slack(short, method):
    world = short(method=method)
    masses = np.array([1e-6, 3.0, 1e5, 2.0])
    world.add(positions=np.outer((2, 2, 2, 1.99), -Z), masses=masses, angular_velocities=(1, 2, 3))
    ropes = world.add_joint(bp.Cable(None, length=2))
    world.step(8)
    assert_allclose(ropes.forces, np.outer(masses * (1, 1, 1, 0), G * Z), rtol=1e-9)
    assert_close(world.positions[3], -(1.99 + G * world.time**2 / 2) * Z)
    assert_close(np.linalg.norm(world.specific_forces, axis=1), (G, G, G, 0), 1e-9)
    world.step(8)
    assert_close(ropes.lengths, 2, 1e-5)
    assert_close(ropes.rates, 0, 1e-3)  # it does not bounce


def test_a_rod_pushes_where_a_cable_gives_way(short):
    world = short()
    world.add(positions=[Z, Z])
    rod, rope = world.add_joint(bp.Rod(0)), world.add_joint(bp.Cable(1))
    world.step(5)
    assert_close((rod.forces[0], rope.forces[0]), (G * Z, 0 * Z), 1e-9)
    assert rope.rates[0] == pytest.approx(-G * world.time)


def every_kind(world, first, second, rng):
    """Join six pairs, each in another way, at points and about axes that are nothing special."""
    offsets = {"first_offsets": rng.normal(scale=0.3, size=3)}
    both = {**offsets, "second_offsets": rng.normal(scale=0.3, size=3)}
    axial = {**offsets, "axis": rng.normal(size=3), "limits": (-0.7, 0.9)}
    kinds = bp.Cable, bp.Rod, bp.BallJoint, bp.Weld, bp.Hinge, bp.Slider
    each = zip(kinds, first, second, (both, both, offsets, offsets, axial, axial), strict=True)
    return [world.add_joint(kind(a, b, **options)) for kind, a, b, options in each]


@pytest.mark.parametrize("kind", range(6))
@pytest.mark.parametrize("slender", [False, True])
def test_a_free_pair_keeps_its_momenta(long, rng, kind, slender):
    world = long(gravity=NO_GRAVITY)
    needles = [np.diag((1e-4, 0.1, 0.1)), np.diag((0.3, 3e-4, 0.3))]
    tensors = needles if slender else tilted_tensors(rng, 2) * 0.1
    motion = {name: rng.normal(size=(2, 3)) * 3 for name in ("linear_velocities", "angular_velocities")}
    world.add(
        positions=[0 * X, X],
        quaternions=rng.normal(size=(2, 4)),
        masses=(1, 3),
        inertia_tensors=tensors,
        **motion,
    )
    world.linear_velocities[:] -= momenta(world)[0] / 4 - 0.01
    batches = every_kind(world, [0] * 6, [1] * 6, rng)
    for other in batches[:kind] + batches[kind + 1 :]:
        world.remove_joint(other)
    (linear, angular), energy = momenta(world), world.kinetic_energies.sum()
    path = track(world, 5 * RATE, lambda: momenta(world), every=20)
    assert_close(path[:, 0], linear, 1e-11)
    assert_close(path[:, 1], angular, (0.02 if slender else 0.002) * np.linalg.norm(angular))
    assert world.kinetic_energies.sum() < energy
    assert kind not in (2, 3, 4) or gaps(batches[kind]) < 1e-5


def test_a_welded_pair_tumbles_as_one_body(long, rng):
    world, spin = long(gravity=NO_GRAVITY), np.array([1.0, 4.0, 0.5])
    places, masses, tensors = (
        np.array([(0.6, 0.3, 0), (-0.2, -0.1, 0)]),
        np.array([1, 3]),
        tilted_tensors(rng, 2) / 9,
    )
    world.add(
        positions=places, masses=masses, inertia_tensors=tensors, linear_velocities=np.cross(spin, places)
    )
    world.set(angular_velocities=spin)
    world.add_joint(bp.Weld(0, 1))
    whole = sum(
        x + m * (r @ r * np.eye(3) - np.outer(r, r)) for x, m, r in zip(tensors, masses, places, strict=True)
    )

    def slope(_, y):
        axes = y.reshape(3, 3)
        return np.cross(axes @ np.linalg.solve(whole, axes.T @ whole @ spin), axes.T).T.ravel()

    world.step(2 * RATE)
    axes = solve(slope, np.eye(3).ravel(), 2).reshape(3, 3)
    assert_close(matrices_of(world.quaternions), axes, 1e-4)
    assert_close(world.positions, places @ axes.T, 1e-4)


def test_a_spinning_top_precesses_steadily(long):
    world, arm, across, axial, spin = long(), 0.05, 4e-4, 7e-4, 150.0
    rate = G * arm / (axial * spin)  # exact with a level axis
    motion = {"angular_velocities": (spin, 0, rate), "linear_velocities": rate * arm * Y}
    world.add(positions=arm * X, inertias=(axial, across, across), **motion)
    world.add_joint(bp.BallJoint(0, second_offsets=0))
    world.step(RATE)
    assert_close(world.positions[0] / arm, (np.cos(rate), np.sin(rate), 0), 0.02)


def test_a_bead_on_a_spinning_rail_runs_out_as_a_cosh(long):
    world, spin = long(), 3.0
    rail = world.add(kinematic=True, angular_velocities=spin * Z)
    bead = world.add(
        positions=0.1 * X, linear_velocities=0.1 * spin * Y, angular_velocities=spin * Z, masses=2
    )
    slider = world.add_joint(bp.Slider(bead, rail, axis=X, first_offsets=0, second_offsets=0))
    world.step(RATE)
    assert_allclose(
        (slider.travels[0], slider.rates[0]), 0.1 * np.array([np.cosh(spin), spin * np.sinh(spin)]), 1e-4
    )
    coriolis = 2 * 2 * spin * slider.rates[0]
    assert_allclose((np.hypot(*slider.forces[0, :2]), slider.forces[0, 2]), (coriolis, 2 * G), rtol=1e-2)


def test_a_four_bar_linkage_follows_its_closed_form(long):
    world, (ground, crank, coupler, rocker) = long(), (1.0, 0.3, 1.1, 0.7)

    def elbow(angle):
        """Where two circles meet, as a complex number."""
        tip = crank * np.exp(1j * angle)
        far = np.abs(ground - tip)
        return tip + (ground - tip) / far * coupler * np.exp(
            1j * np.arccos((coupler**2 + far**2 - rocker**2) / (2 * coupler * far))
        )

    pins = np.array([0 * X, crank * X, (elbow(0).real, 0, elbow(0).imag), ground * X])
    add_bars(world, pins[:-1], pins[1:])
    drive = world.add_joint(bp.Hinge(0, axis=-Y, second_offsets=pins[0], target_speed=2 * np.pi))
    inner = world.add_joint(bp.Hinge([0, 1], [1, 2], axis=Y, first_offsets=np.outer((crank, coupler), X / 2)))
    last = world.add_joint(bp.Hinge(2, axis=-Y, second_offsets=pins[3]))
    angles, rocked, gap = track(
        world, 2 * RATE, lambda: (*drive.angles, *last.angles, gaps(inner, last).max()), 4
    ).T
    assert_close(rocked, np.angle((elbow(angles) - ground) / (elbow(0) - ground)), 2e-3)
    assert angles[-1] == pytest.approx(4 * np.pi, rel=2e-3)
    assert gap.max() < 1e-3


@pytest.mark.parametrize("length", [0.3, 1.0])
@pytest.mark.parametrize("along", [-Z, X], ids=["hanging", "let go level"])
def test_a_heavy_load_hardly_stretches_a_light_link(long, along, length):
    world = long()
    add_bars(world, 0 * X, along * length, thinness=0.02)
    world.add(positions=along * length * 1.2, masses=100, shape=bp.Sphere(0.2 * length))
    top = world.add_joint(bp.BallJoint(0, second_offsets=0))
    hook = world.add_joint(bp.BallJoint(0, 1, first_offsets=X * length / 2))
    assert track(world, 3 * RATE, lambda: gaps(top, hook)).max() < 0.01 * length


def test_a_weld_bears_a_cantilever_and_a_slider_only_what_is_across_it(short):
    world, slope = short(), np.array([0.6, 0, -0.8])
    world.add(positions=[0.5 * X] * 2, masses=3, quaternions=[turn(1, 2, 3), turn(0, 0, 0)])
    weld, rail = world.add_joint(bp.Weld(0, second_offsets=0)), world.add_joint(bp.Slider(1, axis=slope))
    world.step(6)
    assert_close((weld.forces[0], weld.torques[0]), (3 * G * Z, -1.5 * G * Y), 1e-6)
    assert_close(rail.forces[0], 3 * G * (Z + 0.8 * slope), 1e-9)
    assert_close((rail.travels[0], rail.rates[0]), 0.8 * G * np.array([world.time**2 / 2, world.time]))


@pytest.mark.parametrize("kind", [bp.Hinge, bp.Slider])
def test_motors_and_limits(short, kind):
    world, axis = short(gravity=NO_GRAVITY, fixed_dt=1 / 60), np.array([2, -3, -6]) / 7
    world.add(count=6, masses=2, inertias=(2, 2, 2), quaternions=turn(0.3, 0.2, 1))
    limits = [(-np.inf, np.inf)] * 2 + [(-0.1, 0.2)] * 2 + [(-9, 9)] * 2
    joints = world.add_joint(
        kind(None, axis=axis, limits=limits, target_speed=0, max_effort=(3, 50, 40, 40, 400, np.inf))
    )
    joints.set(slice(4), target_speed=(9, -1, 5, -5))
    joints.set([4, 5], target_position=(0.5, -1), max_speed=(np.inf, 0.6))
    world.step(30)
    values, loads = (joints.angles, joints.torques) if kind is bp.Hinge else (joints.travels, joints.forces)
    assert_close(joints.rates, (3 / 2 * 0.5, -1, 0, 0, 0, -0.6), 1e-4)
    assert_close(values, (3 / 2 * 0.5**2 / 2, -0.5 + 1 / 50, 0.2, -0.1, 0.5, -0.3), 1e-4)
    assert_close(loads[0], 3 * matrices_of(turn(0.3, 0.2, 1)) @ axis, 1e-9)
    assert_close(loads[1:4], 0, 1e-6)  # at a limit, that takes all of the motor's effort


def test_a_motor_holds_a_load_up_to_its_effort_and_turns_its_base_the_other_way(long):
    world = long()
    world.add(positions=[X, X], masses=2, inertias=(1, 1, 1))
    arms = world.add_joint(
        bp.Hinge([0, 1], axis=-Y, second_offsets=0, target_position=0, max_effort=(2.02 * G, 1.8 * G))
    )
    base, wheel = (world.add(inertias=(x, x, x), gravity_scale=0) for x in (10, 0.1))
    motor = world.add_joint(bp.Hinge(wheel, base, axis=Z, target_speed=303, max_effort=200))
    world.step(RATE // 5)
    assert_close(arms.angles, (0, -0.2 * G / 3 * 0.2**2 / 2), 1e-5)
    assert_allclose(world.angular_velocities[2:, 2], (-3, 300), rtol=1e-9)
    assert motor.angles[0] == pytest.approx(303 * (0.2 - 0.15 / 2), rel=1e-4)  # six turns


def test_motors_hold_an_arm_of_several_links_and_a_heavy_load_still(long):
    world, places = long(), np.outer(np.arange(5), 0.3 * X)
    add_bars(world, places[:-1], places[1:], thinness=0.05)
    add_bars(world, 0 * X, X, masses=1, thinness=0.02)
    world.add(positions=X, masses=100, inertias=(0.4, 0.4, 0.4))
    shoulders = world.add_joint(bp.Hinge([0, 4], axis=Y, second_offsets=0, target_position=0))
    elbows = world.add_joint(
        bp.Hinge([1, 2, 3], [0, 1, 2], axis=Y, first_offsets=-0.15 * X, target_position=0)
    )
    world.add_joint(bp.Weld(5, 4))
    world.step(5 * RATE)
    assert_close((*shoulders.angles, *elbows.angles), 0, 1e-5)
    assert_allclose(-shoulders.torques[:, 1], (4 * G * 0.6, 100.5 * G), rtol=1e-4)
    assert_allclose(-elbows.torques[:, 1], np.array([3, 2, 1]) ** 2 * G * 0.15, rtol=1e-4)


def test_winding_a_tether_in_keeps_the_angular_momentum(long):
    world = long(gravity=NO_GRAVITY)
    world.add(positions=[2 * X] * 2, linear_velocities=3 * Y)
    batches = [world.add_joint(kind(row, max_speed=0.5)) for row, kind in enumerate((bp.Cable, bp.Rod))]
    world.step()
    for batch in batches:
        batch.set(length=1)
    world.step(RATE)
    assert_close([(*x.lengths, *x.rates) for x in batches], (1.5, -0.5), 1e-4)
    world.step(2 * RATE)
    assert_close([x.lengths for x in batches], 1, 1e-4)
    assert_close(np.cross(world.positions, world.linear_velocities), 6 * Z, 1e-4)


def test_a_joint_breaks_at_its_load_and_takes_no_more_than_that(short):
    world = short()
    world.add(positions=[-Z] * 3 + [X] * 2, linear_velocities=np.outer((0, 0, -5, 0, 0), Z))
    ropes = world.add_joint(bp.Cable([0, 1, 2], break_force=(1.01 * G, 0.99 * G, 120)))
    welds = world.add_joint(bp.Weld([3, 4], second_offsets=0, break_torque=(1.01 * G, 0.99 * G)))
    world.step()
    assert [*ropes.broken, *welds.broken] == [False, True, True, False, True]
    assert_close(ropes.forces[:, 2], (G, 0.99 * G, 120), 1e-9)
    world.step(3)
    assert_close(world.linear_velocities[:3, 2], (0, -3.01 * G / RATE, -5.5 + 1 - 4 * G / RATE), 1e-9)
    assert not ropes.forces[1:].any()


def test_anchors_that_start_apart_come_together_gently(long, rng):
    world = long(gravity=NO_GRAVITY)
    places = rng.normal(size=(12, 3)) * np.tile((1, 30), 6)[:, None]
    world.add(positions=places, quaternions=rng.normal(size=(12, 4)), inertias=(1e-4, 0.1, 0.1))
    apart = {"first_offsets": (0.5, 0, 0), "second_offsets": (-0.3, 0.1, 0)}
    options = [{"length": 1}] * 2 + [{}] * 2 + [{"axis": Y, "limits": (1, 2)}] * 2
    kinds = bp.Cable, bp.Rod, bp.BallJoint, bp.Weld, bp.Hinge, bp.Slider
    batches = [world.add_joint(kind(2 * i, 2 * i + 1, **apart, **options[i])) for i, kind in enumerate(kinds)]
    world.quaternions[:] = rng.normal(size=(12, 4))
    centres = world.positions.reshape(6, 2, 3).mean(axis=1)
    assert track(world, 2 * RATE, lambda: world.kinetic_energies, 10).max() == 0
    assert_close(gaps(*batches[1:5]), (1, 0, 0, 0), 1e-6)
    assert batches[0].lengths[0] < 1 + 1e-6
    assert all(1 - 1e-6 < x < 2 + 1e-6 for x in (*batches[4].angles, *batches[5].travels))
    assert_close(world.positions.reshape(6, 2, 3).mean(axis=1), centres, 1e-9)


def test_a_spring_on_a_rail_converges_at_second_order_with_every_method(long, method):
    def error(rate):
        world = long(method=method, fixed_dt=1 / rate)
        world.add(positions=X)
        world.add_joint(bp.Slider(0, axis=X))
        world.add_force_model(bp.AnchorSpring((0, 1, 1), stiffness=30))
        world.step(2 * rate)
        return abs(world.positions[0, 0] - np.cos(2 * np.sqrt(30)))

    assert error(120) < 4e-3
    assert error(120) / error(240) == pytest.approx(4, rel=0.2)


def test_a_tethered_pair_librates_in_orbit(long, method):
    world, radius, mu = long(method=method, gravity=NO_GRAVITY, fixed_dt=2.0), 7e6, 3.986004418e14
    rate, tilt = np.sqrt(mu / radius**3), 0.05
    places = radius * X + np.outer((500, -500), (np.cos(tilt), np.sin(tilt), 0))
    world.add(positions=places, linear_velocities=np.cross(rate * Z, places), masses=100)
    world.add_force_model(bp.CentralGravity(mu))
    tether = world.add_joint(bp.Cable(0, 1))
    world.step(round(np.pi / (np.sqrt(3) * rate) / 2))  # half a swing
    up, along = world.positions.mean(axis=0), world.positions[0] - world.positions[1]
    assert np.arctan2(np.cross(up, along)[2], up @ along) == pytest.approx(-tilt, rel=0.01)
    assert np.linalg.norm(tether.forces) == pytest.approx(3 * 100 * 500 * rate**2, rel=0.01)
    assert np.linalg.norm(up) == pytest.approx(radius, abs=20)


def test_locks_and_damping_act_on_jointed_bodies(long):
    world = long()
    cart = world.add(masses=3, linear_locks=(False, True, True), angular_locks=True)
    add_bars(world, 0 * X, (np.sin(0.02), 0, -np.cos(0.02)))
    pole = world.add_joint(bp.Hinge(cart, 1, axis=Y))
    world.add(angular_velocities=5 * Z, angular_damping=0.5)
    world.add_joint(bp.Hinge(2, axis=Z))
    angles = track(world, 3 * RATE, lambda: abs(pole.angles[0]) - 0.02)
    period = 2 * np.pi * np.sqrt((1 / 3 - 1 / 4 / 4) / (G / 2))
    assert np.diff(rising_zeros(angles))[0] == pytest.approx(period, rel=1e-3)
    assert not world.positions[0, 1:].any()
    assert world.angular_velocities[2, 2] == pytest.approx(5 / 8)


@pytest.mark.parametrize("method", ["euler", "verlet"])
def test_damping_neither_lightens_a_held_body_nor_spoils_its_swing(method):
    world = bp.World(fixed_dt=1 / 60, method=method, backend="numpy")
    world.add(positions=[-Z, (np.sin(1), 0, -np.cos(1))], linear_damping=0.9)
    rods = world.add_joint(bp.Rod(None))
    world.step(20)
    exact = solve_ivp(
        lambda _, y: (y[1], np.log(0.1) * y[1] - G * np.sin(y[0])), (0, world.time), (1, 0), rtol=1e-9
    )
    assert rods.forces[0, 2] == pytest.approx(G, rel=2e-3)
    assert world.positions[1, 0] == pytest.approx(np.sin(exact.y[0, -1]), abs=1e-3)


def test_a_motor_turns_an_inertia_that_changes():
    world = bp.World(fixed_dt=1 / 60, backend="numpy")
    world.add(inertias=[(3, 2, 4), (4, 3, 2), (2, 4, 3)])
    world.add_mass_model(lambda state: {"inertias": state.inertias + state.time * np.array([1, 2, 6])})
    motors = world.add_joint(bp.Hinge(None, axis=Z, target_speed=100, max_effort=6))
    world.step(12)
    assert_allclose(motors.rates, np.log1p(6 * world.time / np.array([4, 2, 3])), rtol=2e-4)


def test_torques_turn_a_pinned_body_as_they_do_a_free_one(long, rng):
    def torques(state, loads):
        loads.body_torques += (1, -2, 3)
        loads.torques += np.cross(state.matrices[:, 0], (0, 0, 4))

    world = long(method="rk4", gravity=NO_GRAVITY)
    moments = np.tile(list(itertools.permutations((1, 1.5, 2))), (2, 1))
    world.add(inertias=moments, quaternions=rng.normal(size=4), angular_velocities=(2, 1, -1))
    world.add_force_model(bp.jit(torques))
    world.add_joint(bp.BallJoint(np.arange(6)))
    world.step(RATE)
    assert_close(world.angular_velocities[:6], world.angular_velocities[6:], 1e-3)


@pytest.mark.parametrize("wheel_is_first", [True, False])
@pytest.mark.parametrize(
    ("carrier", "wheel", "turns", "axes", "tolerance"),
    [
        ((500, 700, 900), (1, 1, 2), 1.0, [(1, 2, 3)], 2e-3),
        ((500, 700, 900), (1, 1, 2), 1.0, [X, Y, Z], 3e-3),
        ((500, 700, 900), (1, 1, 0.1), 3.0, [(1, 2, 3)], 1e-4),
        ((5, 9, 10), (1, 1, 2), 0.05, [(1, 2, 3)], 2e-3),
    ],
    ids=["disc", "three", "shaft", "heavy"],
)
def test_reaction_wheels_turn_a_satellite_as_a_gyrostat(
    long, carrier, wheel, turns, axes, tolerance, wheel_is_first
):
    """The wheels make so many radians in a substep. Euler's equations gain their constant momentum."""
    world, start, rate = long(gravity=NO_GRAVITY), np.array((0.3, 0.1, 0.2)), turns * 4 * RATE
    satellite = world.add(inertias=carrier, angular_velocities=start)
    inertia, momentum = np.diag(carrier).astype(float), np.zeros(3)
    for axis in axes / np.linalg.norm(axes, axis=1, keepdims=True):
        quaternion = Rotation.align_vectors([axis], [Z])[0]
        disc = world.add(inertias=wheel, quaternions=quaternion, angular_velocities=start + rate * axis)
        ends, own = ((disc, satellite), Z) if wheel_is_first else ((satellite, disc), axis)
        world.add_joint(bp.Hinge(*ends, axis=own, first_offsets=0.5 * own))
        inertia += wheel[0] * (np.eye(3) - np.outer(axis, axis))
        momentum += wheel[2] * (rate + start @ axis) * axis

    def slope(_, rates):
        return np.linalg.solve(inertia, np.cross(inertia @ rates + momentum, rates))

    world.step(RATE)
    expected = solve_ivp(slope, (0, 1), start, "DOP853", rtol=1e-8, atol=1e-10).y[:, -1]
    assert_close(world.body_rates[0], expected, tolerance * np.linalg.norm(expected))


def test_a_heavy_wheel_keeps_the_wobble_of_its_carrier(long):
    world = long(gravity=NO_GRAVITY)
    carrier = world.add(inertias=(5, 5, 10), angular_velocities=(0.3, 0, 2))
    wheel = world.add(inertias=(1, 1, 2), angular_velocities=(0.3, 0, 2 * RATE))
    world.add_joint(bp.Hinge(wheel, carrier, axis=Z))
    world.step(5 * RATE)
    assert_allclose(np.linalg.norm(world.body_rates[0, :2]), 0.3, rtol=0.01)


@pytest.mark.parametrize("order", [1, -1], ids=["wheel first", "wheel second"])
def test_a_gyroscope_precesses_level(long, order):
    """With its axle level, steady precession has exactly the rate of the torque over the wheel's momentum."""
    world, arm, moments, rate = long(), 0.1, np.array((2e-3, 1e-3, 1e-3)), 0.29 * 4 * RATE
    precession = 2 * G * arm / (moments[0] * rate)
    frame, wheel = (
        world.add(
            positions=arm * X,
            inertias=moments,
            linear_velocities=precession * arm * Y,
            angular_velocities=precession * Z + spin * X,
        )
        for spin in (0, rate)
    )
    world.add_joint(bp.BallJoint(frame, first_offsets=-arm * X))
    world.add_joint(bp.Hinge(*(wheel, frame)[::order], axis=X))
    x, y, z = track(world, 3 * RATE, lambda: world.positions[1], every=3).T
    assert_allclose(np.unwrap(np.arctan2(y, x))[-1], 3 * precession, rtol=5e-3)
    assert np.abs(z).max() < 5e-3 * arm


def test_a_wheel_on_a_turntable_stays_on_its_axle_and_takes_the_gyroscopic_torque(long):
    world, slow, fast = long(gravity=NO_GRAVITY), 5.0, 40.0
    table = world.add(kinematic=True, angular_velocities=slow * Z)
    wheel = world.add(inertias=(2, 1, 1), angular_velocities=(fast, 0, slow))
    axle = world.add_joint(bp.Hinge(wheel, table, axis=X))
    world.step(RATE)
    assert_close(world.matrices[1, :, 0], world.matrices[0, :, 0], 1e-5)
    assert np.linalg.norm(axle.torques) == pytest.approx(2 * fast * slow, rel=1e-3)


def test_a_taut_string_of_beads_does_not_flutter_apart(long):
    world = long(fixed_dt=1 / 60)
    places = np.outer(np.arange(1, 12), (0.01, 0, -0.05)) + np.outer(np.arange(11) % 2, 1e-3 * Y)
    world.add(positions=places, masses=[1] * 10 + [500])
    world.add_joint(bp.Rod(0))
    rods = world.add_joint(bp.Rod(np.arange(10), np.arange(1, 11)))
    with warnings.catch_warnings(action="ignore", category=bp.JointWarning):  # so heavy a load bobs on it
        lengths, tensions = track(world, 600, lambda: (rods.lengths.max(), -rods.forces[-1, 2])).T
    assert lengths.max() < 0.051 + 500 * G / 240**2
    assert tensions.mean() == pytest.approx(500 * G, rel=0.03)
