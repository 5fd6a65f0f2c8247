"""The loops that users run, per turn."""

import itertools

import numpy as np
import pytest

from .scenes import DT, STATE_FIELDS, describe, make_world, tumbling_boxes


def control(world, bodies):
    """Act in body axes, step, copy the state into one observation array, and reset 1% of the bodies."""
    forces, torques = np.random.default_rng(1).normal(scale=0.1, size=(2, len(world), 3))
    masks = [np.arange(len(world)) % 100 == turn for turn in range(100)]
    resets = itertools.cycle([(mask, {name: bodies[name][mask] for name in STATE_FIELDS}) for mask in masks])

    def turn():
        world.apply_force(forces, frame="body")
        world.apply_torque(torques, frame="body")
        world.step()
        observation = np.concatenate([getattr(world, name) for name in STATE_FIELDS], axis=1)
        mask, start = next(resets)
        world.set(mask, **start)
        return observation

    return turn


def drawing(world, bodies):
    """One step_simulation that runs one step, then the motion states."""
    world.step_simulation(DT / 2)  # so that there is always a remainder to carry the poses over

    def turn():
        world.step_simulation(DT)
        return world.motion_states()

    return turn


@pytest.mark.parametrize("loop", [control, drawing])
@pytest.mark.parametrize(("backend", "target"), [("numba", 5), ("numpy", None)])
def test_loop_against_bare_step(race, report, sized, loop, backend, target):
    count = sized(4_096)
    bodies = tumbling_boxes(count)
    ours, bare = race.medians(loop(make_world(bodies, backend), bodies), make_world(bodies, backend).step)
    report.cost(f"{describe(count, backend)}, {loop.__name__}", ours, "the bare step", bare, target)
    report.note(f"{loop.__name__}: {loop.__doc__}")
