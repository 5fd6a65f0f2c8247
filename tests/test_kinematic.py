"""Kinematic bodies: their path through a call, the velocities given to them, and how they are drawn."""

import io

import numpy as np
import pytest
from helpers import NO_GRAVITY, assert_close, state_of, turn

import batchphys as bp


def test_a_towed_body_stays_with_its_tug(make_world, method):
    world = make_world(method=method, fixed_dt=1 / 240, gravity=NO_GRAVITY)
    tug, load = world.add(kinematic=True), world.add(linear_velocities=(10, 0, 0))
    world.add_force_model(bp.Spring(tug, load, stiffness=400, damping=40))
    for frame in range(1, 21):
        world.move_kinematic(positions=(10 * frame / 60, 0, 0), where=tug)
        world.step(4)
    assert_close(world.positions, (10 / 3, 0, 0), 1e-9)


@pytest.mark.parametrize("mark", [bp.jit, lambda function: function])
def test_derivatives_events_and_recordings_see_the_path(make_world, mark):
    world = make_world(method="rk4", fixed_dt=0.125)
    world.add_state(
        "swept", np.zeros(2), mark(lambda s: np.column_stack([s.positions[:, 0], s.matrices[:, 0, 0]]))
    )
    world.add(kinematic=True)
    gate = world.add_event(mark(lambda state: state.positions[:, 0] - 0.6))
    world.move_kinematic((2, 0, 0), turn(0, 0, 1))
    assert_close(world.record(8).positions[:, 0, 0], np.linspace(0, 2, 9))
    assert_close(world.state["swept"], (1, np.sin(1)), 1e-7)
    assert_close(gate.times, 0.3)
    assert world.positions.tolist() == [[2, 0, 0]]


def test_a_call_that_fails_midway_leaves_the_body_on_its_way(make_world):
    world = make_world(fixed_dt=1)
    world.add(kinematic=True)
    name = world.add_force_model(lambda state, loads: None if state.time < 1 else 1 / 0)
    world.move_kinematic((4, 0, 0))
    with pytest.raises(ZeroDivisionError):
        world.step(4)
    assert_close(world.positions, (1, 0, 0))
    world.remove_force_model(name)
    world.step()
    assert_close(world.positions, (4, 0, 0))


def reloaded(world):
    world.save(file := io.BytesIO())
    return bp.World.load(file)


def test_a_given_velocity_is_used_until_a_target_replaces_it(make_world, method):
    world = make_world(method=method, fixed_dt=0.5)
    world.add(kinematic=True, count=3, linear_velocities=(1, 0, 0), angular_velocities=(0, 0, 2))
    world = reloaded(world)
    world.step(2)
    assert_close(state_of(world), (1, 0, 0, *turn(0, 0, 2), 1, 0, 0, 0, 0, 2))
    world.move_kinematic((2, 0, 0))
    world.step()
    world.set(1, linear_velocities=world.linear_velocities[1])
    world.linear_velocities[2] = 0, 4, 0
    world = reloaded(world)
    world.step()
    assert_close(world.positions, [(2, 0, 0), (3, 0, 0), (2, 2, 0)])


def test_a_moving_body_that_is_made_kinematic_stops(make_world):
    world = make_world()
    world.add(count=2, linear_velocities=(60, 0, 0))
    world.set(0, kinematic=True)
    world.set(1, kinematic=True, linear_velocities=(0, 60, 0))
    world.step()
    assert_close(world.positions, [(0, 0, 0), (0, 1, 0)])


@pytest.mark.parametrize("interpolation", ["extrapolate", "latency"])
@pytest.mark.parametrize("rate", [144, 50])
def test_it_is_drawn_smoothly_when_frames_and_steps_do_not_line_up(make_world, interpolation, rate):
    world, drawn = make_world(interpolation=interpolation), []
    world.add(kinematic=True, count=2, linear_velocities=(1, 0, 0))
    for frame in range(1, 40):
        world.move_kinematic((frame / rate, 0, 0), where=0)
        world.step_simulation(1 / rate, None)
        drawn.append(world.motion_states()[0][:, 0])
    assert_close(np.diff(drawn, axis=0), 1 / rate)
