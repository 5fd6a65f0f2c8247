"""Error control, against closed forms and SciPy."""

import numpy as np
import pytest
from helpers import NO_GRAVITY, angle_between, assert_close, refused, solve, state_of, tumbling, turn
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import solve_ivp
from scipy.spatial.transform import Rotation

import batchphys as bp

PLANE = Rotation.from_rotvec((0.3, -0.7, 0.2))


def kepler(eccentricities, anomalies):
    """Positions, velocities and times at eccentric anomalies, with unit mu and semi-major axis."""
    cosines, sines, minor = np.cos(anomalies), np.sin(anomalies), np.sqrt(1 - eccentricities**2)
    positions = np.column_stack((cosines - eccentricities, minor * sines, 0 * minor))
    velocities = (
        np.column_stack((-sines, minor * cosines, 0 * minor)) / (1 - eccentricities * cosines)[:, None]
    )
    return PLANE.apply(positions), PLANE.apply(velocities), anomalies - eccentricities * sines


def orbits(make_world, eccentricities, tolerance, dt=2 * np.pi, **options):
    world = make_world(method=bp.Adaptive(tolerance, tolerance), gravity=NO_GRAVITY, fixed_dt=dt, **options)
    positions, velocities, _ = kepler(eccentricities, np.full(len(eccentricities), -np.pi))
    world.add(positions=positions, linear_velocities=velocities)
    world.add_force_model(bp.CentralGravity(1.0))
    return world


@pytest.mark.parametrize(("tolerance", "dtype"), [(1e-6, "float64"), (1e-11, "float64"), (1e-6, "float32")])
def test_orbits_close_to_the_tolerance_and_each_takes_its_own_substeps(make_world, tolerance, dtype):
    world = orbits(make_world, np.array([0, 0.5, 0.9]), tolerance, dtype=dtype)
    start = state_of(world).astype(float)
    world.step()
    assert_close(world.positions, start[:, :3], 100 * tolerance)
    assert (np.diff(world.substeps) > 0).all()

    def slope(_, y):
        return *y[3:], *(-y[:3] / np.linalg.norm(y[:3]) ** 3)

    by_scipy = solve_ivp(
        slope, (0, 2 * np.pi), start[2, [0, 1, 2, 7, 8, 9]], "DOP853", rtol=tolerance, atol=tolerance
    )
    assert world.substeps[2] < 2 * len(by_scipy.t)
    assert world.steps == 1 and world.time == 2 * np.pi


def test_events_are_located_to_the_tolerance(make_world):
    eccentricities = np.array([0.3, 0.6, 0.9])
    world = orbits(make_world, eccentricities, 1e-11)
    radius = bp.jit(lambda state: np.linalg.norm(state.positions, axis=1) - 1)
    corner = bp.jit(lambda state: np.maximum(state.time - 1.2345, 30 * (state.time - 1.2345)))
    inwards, kinked = world.add_event(radius, terminal=True), world.add_event(corner)
    assert world.run_until_stopped(10)
    positions, velocities, times = kepler(eccentricities, np.full(3, -np.pi / 2))
    assert_close(inwards.times, times + np.pi, 1e-10)
    assert_close(
        np.hstack((world.positions, world.linear_velocities)), np.hstack((positions, velocities)), 2e-10
    )
    assert_close(kinked.times, 1.2345, 1e-13)


def test_the_order_is_eight_in_position_attitude_and_state(make_world):
    moments = np.array([0.05, 1, 1.02])  # slender

    def slope(time, y):
        rates, velocity = y[4:7], y[7:10]
        torque = (0.02 * np.cos(time), 0.3, 0) - np.cross(rates, moments * rates)
        turning = np.append(y[3] * rates + np.cross(y[:3], rates), -y[:3] @ rates) / 2
        push = Rotation.from_quat(y[:4]).apply((1, 0, 0))
        return *turning, *(torque / moments), *push, *velocity, rates[1] * y[13]

    @bp.jit
    def pushed(state, loads):
        loads.body_torques[:, 0] += 0.02 * np.cos(state.time)
        loads.body_torques[:, 1] += 0.3
        loads.body_forces[:, 0] += 1

    exact = solve(slope, (0, 0, 0, 1, 3, 1, 2, *np.zeros(6), 1), 4)

    def errors(steps):
        world = make_world(method=bp.Adaptive(1e9, 1e9), gravity=NO_GRAVITY, fixed_dt=1e-9)
        world.add_state("growth", 1.0, bp.jit(lambda state: state.body_rates[:, 1] * state.growth))
        world.add(inertias=moments, angular_velocities=(3, 1, 2))
        world.add_force_model(pushed)
        while world.time < 4 / steps / 100:  # so that the substeps grow past the step
            world.step()
            world.fixed_dt *= 8
        world.fixed_dt, before = 4 / steps - world.time, world.substeps[0]
        world.step()
        world.fixed_dt = 4 / steps
        world.step(steps - 1)
        assert world.substeps[0] - before <= steps + 2
        found = world.positions[0] - exact[10:13], world.state["growth"] - exact[13]
        return np.array([*angle_between(world.quaternions, exact[:4]), *map(np.linalg.norm, found)])

    assert_close(np.log2(errors(12) / errors(24)), 8, 0.9)


def test_no_place_of_a_corner_in_a_load_escapes_the_estimate(make_world):
    corners = np.linspace(0.001, 0.999, 4000)
    world = make_world(method=bp.Adaptive(1e-15, 1e-6), gravity=NO_GRAVITY, fixed_dt=1)
    world.add_state("corner")
    world.add_state("area", 0.0, bp.jit(lambda state: np.maximum(state.time - state.corner, 0)))
    world.add(corner=2 + corners)
    world.step(3)
    assert_close(world.state["area"], (1 - corners) ** 2 / 2, 15e-6)


@bp.jit
def height(state):
    return state.positions[:, 2] - 100


def deploy(state):
    return {"area": state.canopy}


def test_a_parachute_that_opens_at_speed_needs_no_chosen_step(make_world):
    world = make_world(method=bp.Adaptive(1e-8, 1e-8), fixed_dt=4)
    world.add_state("area")
    world.add_state("canopy")
    canopies = np.array([1, 10, 100])
    world.add(positions=(0, 0, 400), linear_velocities=(0, 0, -200), masses=20, canopy=canopies)
    world.add_force_model(bp.Drag("area"))
    opening = world.add_event(height, action=deploy, delay=0.1)
    world.step()
    arrival = (np.sqrt(200**2 + 2 * 9.81 * 300) - 200) / 9.81
    then, limit = arrival + 0.1, np.sqrt(2 * 20 * 9.81 / (1.225 * canopies))
    first = np.arctanh(limit / (200 + 9.81 * then))
    last = first + 9.81 / limit * (4 - then)
    fallen = 200 * then + 9.81 / 2 * then**2 + limit**2 / 9.81 * np.log(np.sinh(last) / np.sinh(first))
    assert_close(opening.times, arrival)
    assert_allclose(world.linear_velocities[:, 2], -limit / np.tanh(last), rtol=1e-7)
    assert_close(world.positions[:, 2], 400 - fallen, 1e-6)


def test_two_crossings_in_what_could_be_one_substep_are_both_found(make_world):
    world = make_world(method="adaptive", fixed_dt=10)
    speeds = np.linspace(46, 49, 7)
    world.add(count=7)
    world.step(2)  # by now a substep is the whole step
    world.positions, world.linear_velocities = (0, 0, 0), np.outer(speeds, (0, 0, 1))
    event = world.add_event(height, repeat=True)
    world.step()
    assert_array_equal(event.counts, 2)
    assert_close(event.times - 20, (speeds + np.sqrt(speeds**2 - 2 * 9.81 * 100)) / 9.81)


def test_a_body_that_cannot_meet_the_tolerance_is_marked_and_leaves_the_rest_alone(make_world):
    worlds = [
        make_world(method=bp.Adaptive(max_substeps=30), gravity=NO_GRAVITY, fixed_dt=1) for _ in range(2)
    ]
    for world, count in zip(worlds, (3, 1), strict=True):
        world.add(positions=(1, 0, 0), linear_velocities=(0, 1, 0), count=count)
        world.add_force_model(bp.CentralGravity(1.0))
    world, alone = worlds
    world.angular_velocities[1], world.positions[2] = 1e4, 0
    with pytest.warns(
        bp.FailureWarning, match="2 of 3 .* row 1: it could not meet the tolerance within max_sub"
    ):
        world.step(2)
    alone.step(2)
    assert world.failures.tolist() == ["", "tolerance", "tolerance"] and not world.nonfinite.any()
    assert_array_equal(state_of(world)[:1], state_of(alone))
    assert 0 < world.substeps[1] <= 30 and world.substeps[2] == 0
    world.set(1)
    assert world.substeps[1] == 0 and world.failed.tolist() == [False, False, True]


def test_controllers_loads_damping_locks_and_anchored_bodies(make_world):
    world = make_world(method="adaptive", fixed_dt=0.5, gravity=(0, 0, -2))
    world.add_state("turns")
    world.add_state("travel", 0.0, bp.jit(lambda state: state.positions[:, 0] + np.cos(state.time)))
    world.add(linear_velocities=(1, 1, 0), linear_damping=0.5, linear_locks=(0, 1, 0), gravity_scale=0)
    world.add(angular_locks=True, angular_velocities=(1, 0, 0), masses=2)
    world.add(masses=[0, 1], kinematic=[False, True])
    world.add_controller(lambda state: {"turns": state.turns + 1}, every=2)
    world.apply_force((0, 0, 6), where=1, offsets=(1, 0, 0))
    world.move_kinematic((4, 0, 0), turn(0, 0, 1), where=3)
    past = world.add_event(bp.jit(lambda state: state.positions[:, 0] - 1.5))
    world.step(4)
    assert_close(world.positions, [(0.75 / np.log(2), 0, 0), (0, 0, 2), (0, 0, 0), (4, 0, 0)], 1e-9)
    assert_close(world.quaternions, [turn(0, 0, 0)] * 3 + [turn(0, 0, 1)])
    assert_close(world.state["travel"][1:], np.sin(2) + np.array([0, 0, 4]), 1e-9)
    assert_array_equal(world.state["turns"], 2)
    assert_close(past.times[3], 0.75)


def test_batches_follow_the_time_that_steps_take_so_that_ctrl_c_is_prompt(make_world, monkeypatch):
    world, batches = make_world(method="adaptive"), []
    world.add()
    world.step()
    (plan,) = world._stepper._plans.values()
    clock, run = iter(range(10**6)), plan.run
    monkeypatch.setattr("time.perf_counter", lambda: next(clock))  # each batch takes a second
    monkeypatch.setattr(
        plan, "run", lambda count, steps, first: (batches.append(steps), run(count, steps, first))
    )
    world.step(5, progress=False)
    assert batches == [1] * 5


def test_prepare_gives_the_same_bits(make_world, rng):
    bodies, worlds = tumbling(rng, 5), [make_world(method="adaptive") for _ in range(2)]
    worlds[0]._stepper.prepare(later_features=True)
    for world in worlds:
        world.add(**bodies, angular_damping=0.1)
        world.step(3)
    assert_array_equal(*map(state_of, worlds))


def test_what_it_cannot_do_is_refused_by_name(make_world):
    for options, message in (
        ({"rtol": 0}, "rtol must be"),
        ({"atol": np.nan}, "atol must be"),
        ({"max_substeps": 0}, "max_substeps must be"),
    ):
        with pytest.raises(ValueError, match=message):
            bp.Adaptive(**options)
    with pytest.raises(ValueError, match=r"rtol must be at least 4.8e-07 in float32"):
        make_world(method="adaptive", dtype="float32")
    with pytest.raises(ValueError, match="Adaptive does not work with sleeping"):
        make_world(method="adaptive", sleeping=True)
    world = make_world(method="adaptive")
    with refused(world, ValueError, "Adaptive does not work with sleeping"):
        world.sleeping = True
    with refused(world, ValueError, "Adaptive does not work with planes"):
        world.add_plane()
