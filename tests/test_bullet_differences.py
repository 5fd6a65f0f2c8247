"""Each place where batchphys departs from Bullet on purpose."""

import warnings

import numpy as np
import pytest
from helpers import NO_GRAVITY, assert_close, assert_same_attitude, refused, state_of, tumbling, turn

import batchphys as bp


def test_rounding_does_not_delay_a_step(make_world):
    world = make_world(fixed_dt=0.1)
    assert world.step_simulation(0.3, None) == 3
    assert world.step_simulation(0.1 * (1 - 1e-7)) == 0


def test_time_does_not_drift(make_world):
    world = make_world(fixed_dt=0.1)
    assert {world.step_simulation(0.3, None) for _ in range(2000)} == {3}
    assert world.time == 600
    for dt in (0.1, 0.7) * 1000:
        world.step_simulation(dt, 0)
    assert world.time == pytest.approx(1400, abs=3e-13)


def test_dropped_time_is_counted_and_each_world_warns_once(make_world):
    for world in (make_world(fixed_dt=0.1), make_world(fixed_dt=0.1)):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            world.step_simulation(0.3)
            world.step_simulation(0.5)
        assert [(warning.category, warning.filename) for warning in caught] == [
            (bp.DroppedTimeWarning, __file__)
        ]
        assert "Raise max_substeps" in str(caught[0].message)
        assert_close((world.time, world.dropped_time), (0.2, 0.6))


@pytest.mark.parametrize("rule", [bp.Euler(), bp.Euler(gyroscopic="explicit"), "verlet", "rk4"], ids=str)
def test_motion_is_the_same_at_any_scale_of_inertia(make_world, rule, dtype):
    world = make_world(method=rule, dtype=dtype)
    world.add(inertias=np.outer([1, 1e-25, 1e-9, 1e9, 1e25], (2, 3, 4)), angular_velocities=(3, 4, 5))
    world.step(30)
    assert abs(world.angular_velocities[0] - (3, 4, 5)).max() > 0.1
    assert_close(state_of(world), state_of(world)[0], 1000 * np.finfo(dtype).eps)


def test_a_step_back_undoes_a_clamped_step(make_world, rng):
    world = make_world(interpolation="latency")
    world.add(**tumbling(rng, 5) | {"angular_velocities": rng.normal(scale=200, size=(5, 3))})
    before = state_of(world)
    world.step_simulation(1 / 60)
    assert world.clamped.all()
    assert_close(np.hstack(world.motion_states()), before[:, :7])


def test_sleep_is_off_by_default(make_world):
    world = make_world(gravity=NO_GRAVITY)
    world.add(linear_velocities=(0.1, 0, 0))
    world.step(600)
    assert not world.asleep.any()
    assert_close(world.positions, (1, 0, 0))


@pytest.mark.parametrize("interpolation", ["extrapolate", "latency"])
def test_sleepers_and_teleported_bodies_are_drawn_where_they_are(make_world, interpolation):
    world = make_world(gravity=NO_GRAVITY, sleeping=True, interpolation=interpolation)
    world.add(count=2, linear_velocities=(0.5, 0, 0), angular_velocities=(0, 0.5, 0))
    world.step_simulation(3.01, None)
    world.set(1, positions=(7, 8, 9), quaternions=turn(1, 0, 0))
    assert world.asleep.tolist() == [True, False]
    assert_close(np.hstack(world.motion_states()), state_of(world)[:, :7])


@pytest.mark.parametrize(("yaw", "shortest"), [(1e-9, 1e-9), (3, 3), (4, 4 - 2 * np.pi)])
@pytest.mark.parametrize("sign", [1, -1])
def test_kinematic_spin_takes_the_shortest_arc(make_world, yaw, shortest, sign):
    world = make_world(fixed_dt=0.5)
    world.add(kinematic=True, quaternions=turn(0, 0, 1))
    world.move_kinematic((0, 0, 0), sign * turn(0, 0, 1 + yaw))
    world.step()
    assert_close(world.angular_velocities, (0, 0, shortest / 0.5), 4e-15)


def test_kinematic_bodies_never_sleep(make_world):
    world = make_world(fixed_dt=0.5, sleeping=True)
    world.add(kinematic=True)
    for step in range(1, 12):
        world.move_kinematic((step * 0.01, 0, 0))
        world.step()
    assert not world.asleep.any()
    assert_close(world.linear_velocities, (0.02, 0, 0))


@pytest.mark.parametrize("locks", [(1, 0, 0), (0, 1, 1), (1, 1, 1)])
def test_a_locked_axis_stays_locked(make_world, rng, locks):
    locks = np.array(locks, bool)
    world = make_world()
    world.add(**tumbling(rng, 5), linear_locks=locks, angular_locks=locks)
    before = state_of(world)
    world.apply_force((1, 2, 3), offsets=(3, 1, 2))
    world.step(50)
    world.apply_impulse((1, 2, 3), offsets=(3, 1, 2))
    assert not world.angular_velocities[:, locks].any()
    assert not world.linear_velocities[:, locks].any()
    assert world.angular_velocities[:, ~locks].all()
    assert_close(world.positions[:, locks], before[:, :3][:, locks], 0)
    if locks.all():
        assert_same_attitude(world.quaternions, before[:, 3:7], atol=1e-15)


def test_capsule_and_cone_inertias_are_exact(make_world):
    world = make_world()
    world.add(shape=bp.Capsule(radius=1, length=2))
    world.add(shape=bp.Cone(radius=1, length=2))
    assert_close(world.inertias, [(1.21, 1.21, 0.46), (0.3, 0.3, 0.3)])


def test_bad_input_is_refused_and_changes_nothing(make_world):
    world = make_world()
    world.add()
    with refused(world, ValueError, "masses"):
        world.set(positions=(1, 2, 3), masses=-1)
