"""Applied forces, torques and impulses."""

import numpy as np
import pytest
from helpers import NO_GRAVITY, assert_close, matrices_of, state_of, tilted_tensors
from numpy.testing import assert_array_equal


@pytest.mark.parametrize("where", [None, slice(1, 4), [3, 0, 3, 3], -1, np.arange(5) % 2 == 0, []], ids=str)
@pytest.mark.parametrize("frame", ["world", "body"])
@pytest.mark.parametrize("at_once", [False, True])
def test_momentum_gained_is_the_sum_of_the_loads(make_world, rng, where, frame, at_once, dtype):
    world = make_world(fixed_dt=1, gravity=NO_GRAVITY, dtype=dtype)
    masses, tensors = rng.uniform(1, 3, 5), tilted_tensors(rng, 5)
    world.add(quaternions=rng.normal(size=(5, 4)), masses=masses, inertia_tensors=tensors)
    axes = matrices_of(world.quaternions)
    rows = np.arange(5)[slice(None) if where is None else where].reshape(-1)
    pushes, offsets, twists = rng.normal(size=(3, len(rows), 3))
    push, twist = (
        (world.apply_impulse, world.apply_torque_impulse)
        if at_once
        else (world.apply_force, world.apply_torque)
    )
    push(pushes, where, offsets, frame)
    push((1, 2, 3), where, frame=frame)
    twist(twists, where, frame)
    if not at_once:
        assert not world.linear_velocities.any()
        world.step()

    linear, angular = np.zeros((2, 5, 3))
    for row, force, offset, torque in zip(rows, pushes, offsets, twists, strict=True):
        to_world = axes[row] if frame == "body" else np.eye(3)
        linear[row] += to_world @ np.add(force, (1, 2, 3))
        angular[row] += to_world @ (np.cross(offset, force) + torque)
    spins = np.linalg.solve(axes @ tensors @ axes.swapaxes(1, 2), angular[..., None])[..., 0]
    assert_close(
        state_of(world)[:, 7:], np.hstack([linear / masses[:, None], spins]), 100 * np.finfo(dtype).eps
    )


def test_loads_act_in_every_substep_and_are_then_cleared(make_world, method):
    world = make_world(fixed_dt=0.1, gravity=NO_GRAVITY, method=method)
    world.add(count=2, masses=2, inertias=4)
    world.apply_force((2, 0, 0))
    world.apply_torque((0, 0, 4))
    world.step_simulation(0.3, None)
    world.step(5)
    world.apply_force((2, 0, 0), where=1)
    world.step(2)
    assert_close(world.linear_velocities[:, 0], (0.3, 0.5))
    assert_close(world.angular_velocities, (0, 0, 0.3))


@pytest.mark.parametrize("idle", [lambda world: world.step_simulation(0.001), lambda world: world.step(0)])
def test_loads_are_cleared_even_if_no_step_runs(make_world, idle):
    world = make_world(gravity=NO_GRAVITY)
    world.add()
    world.apply_force((1, 0, 0), offsets=(0, 1, 0))
    idle(world)
    world.step()
    assert not state_of(world)[:, 7:].any()


def test_pending_loads_stay_with_their_bodies(make_world):
    world = make_world(fixed_dt=1, gravity=NO_GRAVITY)
    world.add(count=3)
    forces = np.diag([1.0, 2, 3])
    world.apply_force(forces)
    forces[...] = 0
    world.remove(0)
    world.add(count=200)
    world.apply_force((1, 0, 0))
    world.step()
    assert_array_equal(world.linear_velocities, [(1, 2, 0), (1, 0, 3), *[(1, 0, 0)] * 200])


def test_a_live_array_can_be_the_load(make_world):
    world = make_world(fixed_dt=1, gravity=NO_GRAVITY)
    world.add(linear_velocities=np.eye(3))
    world.apply_impulse(world.linear_velocities[::-1])
    world.apply_force(world.linear_velocities)
    world.step()
    assert_array_equal(world.linear_velocities, 2 * (np.eye(3) + np.eye(3)[::-1]))


def test_gravity_scales_and_changes_between_steps(make_world, method):
    world = make_world(fixed_dt=0.5, gravity=(0, 0, -2), method=method)
    world.add(gravity_scale=(1, 0, -0.5), masses=(1, 2, 3))
    world.step(2)
    world.gravity = (4, 0, 0)
    world.step(2)
    assert_close(world.linear_velocities, np.outer((1, 0, -0.5), (4, 0, -2)))
