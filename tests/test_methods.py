"""The accuracy and the order of each method."""

import functools

import numpy as np
import pytest
from helpers import (
    NO_GRAVITY,
    ORDERS,
    angle_between,
    assert_close,
    assert_same_attitude,
    matrices_of,
    refused,
    solve,
    state_of,
    tumbling,
    turn,
)

import batchphys as bp

TOP = {"inertias": (2, 3, 4), "angular_velocities": (3, 4, 5)}
TENSOR = np.array([(2, 0.3, -0.2), (0.3, 3, 0.4), (-0.2, 0.4, 4)])
START = np.array([1, 0, 0, *turn(0.3, -0.5, 0.2), 0, 1, 2, 1, 2, -1.5])
MASS = 2


def no_loads(time, position, velocity, spin):
    return np.zeros((4, 3))


def steady_loads(time, position, velocity, spin):
    return np.array([(1, 2, 3), (3, -2, 1), (0, 0, 0), (0, 0, 0)])


def varying_loads(time, position, velocity, spin):
    """A force and a torque in world axes, then in body axes."""
    return np.array(
        [-4 * position - velocity, np.cos(3 * time) * velocity - spin, (0, time, 3), (2, 0, -time)]
    )


def reference(start, inertia, duration, loads=no_loads, damping=(0, 0), gravity=NO_GRAVITY):
    def slope(time, state):
        position, axis, scalar, velocity, spin = state[:3], state[3:6], state[6], state[7:10], state[10:]
        axes = matrices_of((*axis, scalar))
        tensor = axes @ inertia @ axes.T
        force, torque, body_force, body_torque = loads(time, position, velocity, spin)
        linear = gravity + (force + axes @ body_force) / MASS + np.log(1 - damping[0]) * velocity
        angular = np.linalg.solve(tensor, torque + axes @ body_torque - np.cross(spin, tensor @ spin))
        turning = np.array([*(scalar * spin + np.cross(spin, axis)), -spin @ axis]) / 2
        return [*velocity, *turning, *linear, *(angular + np.log(1 - damping[1]) * spin)]

    return solve(slope, start, duration)


@functools.cache
def end_of_top():
    return reference([0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 3, 4, 5], np.diag(TOP["inertias"]), 10)


@functools.cache
def end_after_a_second(loads, damping):
    return reference(START, TENSOR, 1, loads, damping, (0, 0, -9.81))


@pytest.mark.parametrize(
    ("loads", "damping"),
    [
        (no_loads, (0, 0)),
        (no_loads, (0.6, 0.4)),
        (steady_loads, (0, 0)),
        (varying_loads, (0, 0)),
        (varying_loads, (0.6, 0.4)),
    ],
)
def test_order(make_world, method, loads, damping):
    def model(state, sums):
        terms = loads(state.time, state.positions[0], state.linear_velocities[0], state.angular_velocities[0])
        sums.forces, sums.torques, sums.body_forces, sums.body_torques = terms

    def errors_at(rate):
        world = make_world(fixed_dt=1 / rate, method=method)
        world.add(masses=MASS, inertia_tensors=TENSOR, linear_damping=damping[0], angular_damping=damping[1])
        world.positions, world.quaternions, world.linear_velocities, world.angular_velocities = np.split(
            START, [3, 7, 10]
        )
        if loads is varying_loads:
            world.add_force_model(model)
        if loads is steady_loads:
            world.apply_force((1, 2, 3))
            world.apply_torque((3, -2, 1))
        world.step(rate)
        error = state_of(world)[0] - end_after_a_second(loads, damping)
        return np.array([np.linalg.norm(part) for part in np.split(error, [3, 7, 10])])

    coarse, fine = errors_at(40), errors_at(80)
    inexact = coarse > 1e-12  # a steady force is integrated exactly
    assert inexact[[1, 3]].all()
    assert_close(np.log2(coarse[inexact] / fine[inexact]), ORDERS[method], 0.15)


@pytest.mark.parametrize(("name", "degrees"), [("verlet", 0.3), ("rk4", 2e-4)])
def test_a_free_top_after_ten_seconds(make_world, name, degrees):
    world = make_world(method=name)
    world.add(**TOP)
    world.step(600)
    assert np.degrees(angle_between(world.quaternions[0], end_of_top()[3:7])) < degrees
    if name == "verlet":
        assert_close(world.angular_momenta, (6, 12, 20), 1e-12 * np.linalg.norm((6, 12, 20)))


def test_euler_has_bullets_error_on_that_top(make_world):
    world = make_world(gravity=NO_GRAVITY)
    world.add(**TOP)
    world.step(600)
    assert np.degrees(angle_between(world.quaternions[0], end_of_top()[3:7])) == pytest.approx(22.7, abs=0.05)
    assert 1 - world.kinetic_energies[0] / 83 == pytest.approx(0.29, abs=0.005)


def test_float32_follows_float64_on_that_top(make_world, method):
    """A rounding of the spin in each step adds up to at most steps * eps / 2 of the whole turn."""
    worlds = [make_world(method=method, dtype=dtype) for dtype in ("float32", "float64")]
    for world in worlds:
        world.add(**TOP)
        world.step(600)
    whole_turn = 10 * np.linalg.norm(TOP["angular_velocities"])
    assert (
        angle_between(*(world.quaternions for world in worlds)) < 300 * np.finfo("float32").eps * whole_turn
    )


def test_verlet_over_a_million_steps():
    pytest.importorskip("numba")
    world = bp.World(method="verlet", gravity=NO_GRAVITY, backend="numba")
    world.add(**TOP)
    for _ in range(100):
        world.step(10_000)
        assert_close(world.angular_momenta, (6, 12, 20), 1e-9 * np.linalg.norm((6, 12, 20)))
        assert_close(world.kinetic_energies, 83, 3e-4 * 83)
    assert_close(np.linalg.norm(world.quaternions), 1, 1e-15)


def test_nasas_tumbling_brick(make_world):
    """NESC 6-DOF check cases, atmospheric case 2."""
    world = make_world(method="rk4")
    world.add(inertias=(0.00189422, 0.006211019, 0.007194665), angular_velocities=np.radians((10, 20, 30)))
    world.step(30 * 60)
    assert_close(np.degrees(world.body_rates), (12.6183907757, -17.3974747619, 31.1195888868), 1e-7)


@pytest.mark.parametrize("name", ["verlet", "rk4"])
class TestHigherOrders:
    def test_spin_is_not_clamped(self, make_world, name):
        world = make_world(fixed_dt=1, method=name)
        world.add(angular_velocities=(0, 2.5, 0), inertias=(2, 3, 4))
        world.step_simulation(1.9)
        assert_same_attitude(world.quaternions, turn(0, 2.5, 0), atol=1e-14)
        assert_same_attitude(world.motion_states()[1], turn(0, 2.5 * 1.9, 0), atol=1e-14)
        assert not world.clamped.any()

    def test_locks(self, make_world, name, rng):
        world = make_world(method=name)
        world.add(**tumbling(rng, 3), angular_locks=True, linear_locks=(False, False, True))
        before = state_of(world)
        world.apply_force(np.outer(world.masses, (2, 0, 5)), offsets=(1, 1, 1))
        world.step(60)
        assert_close(world.positions, before[:, :3] + before[:, 7:10] * (1, 1, 0) + (1, 0, 0))
        assert_close(world.quaternions, before[:, 3:7], 1e-14)
        assert not world.angular_velocities.any()

    @pytest.mark.parametrize("fields", [{"angular_locks": (1, 0, 0)}, {"linear_damping": 1}], ids=str)
    def test_what_only_euler_can_do_is_refused(self, make_world, name, fields):
        world = make_world(method=name)
        world.add()
        for change in (world.add, world.set):
            with refused(world, ValueError, f"{next(iter(fields))} must .* {name!r}"):
                change(**fields)


def test_a_quaternion_scaled_in_place_moves_as_the_unit_one(make_world, method):
    world = make_world(method=method)
    world.add(count=2, inertias=(2, 3, 4), angular_velocities=(3, 4, 5), quaternions=(1, 2, 3, 4))
    world.quaternions[1] *= 1.1
    world.step()
    assert_close(world.angular_velocities[1], world.angular_velocities[0])
    assert_close(world.quaternions[1], world.quaternions[0])


def test_rk4_gives_the_spin_inside_a_step_at_its_order(make_world):
    """An event in the middle of a step reads it from the slopes at both ends."""

    def error_at(rate):
        when = 1 + 0.5 / rate
        world = make_world(fixed_dt=1 / rate, method="rk4", gravity=NO_GRAVITY)
        world.add(inertia_tensors=TENSOR, quaternions=START[3:7], angular_velocities=START[10:])
        event = world.add_event(lambda state: np.full(len(state), state.time - when))
        world.step(rate + 1)
        return np.linalg.norm(event.angular_velocities[0] - reference(START, TENSOR, when)[10:])

    assert_close(np.log2(error_at(40) / error_at(80)), 4, 0.15)
