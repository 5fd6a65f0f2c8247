"""Falling asleep, and waking."""

import numpy as np
import pytest
from helpers import NO_GRAVITY, assert_close, state_of
from numpy.testing import assert_array_equal

import batchphys as bp


@pytest.fixture
def sleepers(make_world):
    world = make_world(fixed_dt=0.25, gravity=(0, 0, -0.01), sleeping=True)
    world.add(count=2)
    world.step(12)
    assert world.asleep.all()
    return world


def test_a_slow_body_sleeps_in_the_step_after_its_time_is_up(make_world, method, dtype):
    sleep = bp.Sleep(linear=0.5, angular=2, time=1)
    world = make_world(fixed_dt=0.25, gravity=NO_GRAVITY, sleeping=sleep, method=method, dtype=dtype)
    world.add(
        linear_velocities=np.outer((0.4, 0.6, 0.4), (1, 0, 0)),
        angular_velocities=np.outer((1.9, 0, 2.1), (0, 1, 0)),
    )
    world.step(5)
    assert not world.asleep.any()
    pose = state_of(world)[0, :7]
    for _ in range(3):
        world.step()
        assert world.asleep.tolist() == [True, False, False]
        assert_array_equal(state_of(world)[0], [*pose, *[0] * 6])


WAKERS = {
    "force": lambda world: world.apply_force([(0, 0, 0), (0.01, 0, 0)]),
    "torque": lambda world: world.apply_torque((0.01, 0, 0), 1),
    "impulse": lambda world: world.apply_impulse((0.01, 0, 0), 1),
    "torque impulse": lambda world: world.apply_torque_impulse((0.01, 0, 0), 1),
    "set": lambda world: world.set(1, masses=2),
    "written velocity": lambda world: world.linear_velocities[1].fill(0.01),
    "written spin": lambda world: world.angular_velocities[1].fill(0.01),
}


@pytest.mark.parametrize("waker", WAKERS)
def test_one_body_wakes_for_a_whole_sleep_time(sleepers, waker):
    heights = sleepers.positions[:, 2].copy()
    WAKERS[waker](sleepers)
    for _ in range(9):
        assert sleepers.asleep.tolist() == [True, False]
        sleepers.step()
    assert (sleepers.positions[:, 2] != heights).tolist() == [False, True]
    sleepers.step()
    assert sleepers.asleep.all()


@pytest.mark.parametrize(("name", "value"), [("gravity", (0, 0, -0.02)), ("sleeping", False)])
def test_a_new_setting_wakes_everything(sleepers, name, value):
    setattr(sleepers, name, getattr(sleepers, name))
    assert sleepers.asleep.all()
    setattr(sleepers, name, value)
    assert not sleepers.asleep.any()
    sleepers.step()
    assert_close(sleepers.linear_velocities, sleepers.gravity * 0.25)


def test_sleep_can_be_turned_on_again_and_starts_afresh(sleepers):
    sleepers.sleeping = False
    sleepers.step()
    sleepers.sleeping = bp.Sleep(time=0.5)
    sleepers.step(3)
    assert not sleepers.asleep.any()
    sleepers.step()
    assert sleepers.asleep.all()


def test_sleep_follows_added_and_removed_bodies(sleepers):
    sleepers.add()
    sleepers.remove(0)
    sleepers.step()
    assert sleepers.asleep.tolist() == [True, False]


def test_drag_lets_a_body_sleep_and_a_push_from_a_model_wakes_it(make_world, method):
    def late_push(state, loads):
        loads.forces[1, 0] += state.time > 4

    world = make_world(fixed_dt=0.25, gravity=NO_GRAVITY, sleeping=True, method=method)
    world.add(count=2, linear_velocities=(0.5, 0, 0))
    world.add_force_model(bp.Drag(1))
    world.add_force_model(late_push)
    world.step(12)
    assert world.asleep.all()
    world.step(20)
    assert world.asleep.tolist() == [True, False]
    assert world.linear_velocities[1, 0] > 1


def test_a_gentle_push_keeps_a_body_awake_and_its_time_starts_in_the_last_step_of_it(make_world, method):
    world = make_world(fixed_dt=0.25, gravity=NO_GRAVITY, sleeping=bp.Sleep(time=1), method=method)
    world.add(count=3)
    world.apply_force((0.01, 0, 0), 0)
    world.apply_torque((0.01, 0, 0), 1)
    world.step(8)
    assert_close(state_of(world)[[0, 1], [7, 10]], 0.02)
    world.step(4)
    assert world.asleep.tolist() == [False, False, True]
    world.step()
    assert world.asleep.all()


def test_a_pushed_body_stays_awake_however_short_its_time(make_world):
    world = make_world(fixed_dt=0.25, gravity=NO_GRAVITY, sleeping=bp.Sleep(time=0.1))
    world.add()
    world.apply_force((0.01, 0, 0))
    world.step(8)
    assert_close(world.linear_velocities, (0.02, 0, 0))
