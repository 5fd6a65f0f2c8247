"""The warning that float32 rounds slow motion away."""

import functools
import warnings

import numpy as np
import pytest
from helpers import NO_GRAVITY

import batchphys as bp


@pytest.fixture
def narrow(make_world):
    return functools.partial(make_world, dtype="float32", gravity=NO_GRAVITY)


@pytest.mark.parametrize(
    ("position", "speed", "rate"),
    [(1e4, 0.01, 60), (-1e4, 0.08, 60), (1e4, -0.04, 60), (1e3, 1e-4, 60), (50, 0.0015, 1000), (1e6, 3, 60)],
)
def test_lost_motion_warns_once_with_the_cause_and_the_remedy(narrow, method, position, speed, rate):
    world = narrow(method=method, fixed_dt=1 / rate)
    world.add(positions=[(0, 0, 0), (0, position, 0)], linear_velocities=(0, speed, 0))
    with pytest.warns(bp.RoundingWarning, match='row 1 .* along Y.* apart.*dtype="float64"') as caught:
        world.step(600)
    assert [each.filename for each in caught] == [__file__]
    assert abs((world.positions[1, 1] - position) / (speed * world.time) - 1) > 0.02
    world.set(0, positions=(position, 0, 0), linear_velocities=(speed, 0, 0))
    world.step(600)


@pytest.mark.parametrize(
    "run",
    [
        lambda world: world.step(),
        lambda world: world.step_simulation(1 / 60),
        lambda world: world.record(2),
        lambda world: world.run_until_stopped(0.1),
    ],
)
def test_the_first_call_after_an_edit_warns(narrow, run):
    world = narrow()
    world.add(linear_velocities=(0.01, 0, 0))
    world.step(10)
    world.set(0, positions=(1e4, 0, 0))
    with pytest.warns(bp.RoundingWarning):
        run(world)
    assert world.steps > 10


@pytest.mark.parametrize("edits", [False, True])
def test_a_long_loop_notices_a_write_to_the_live_arrays(narrow, edits):
    world = narrow()
    world.add(linear_velocities=(0.01, 0, 0))
    with pytest.warns(bp.RoundingWarning):
        for step in range(1200):
            world.positions[0, 0] += 1e4 * (step == 600)
            if edits:
                world.apply_torque((0, 0, 0))
            world.step()


@pytest.mark.parametrize(
    "fields",
    [
        {"linear_velocities": (0.01, 0, 0), "gravity_scale": 1},
        {"linear_velocities": (0.02, 0, 0), "linear_damping": 0.5},
        {"gravity_scale": 1e-4, "positions": (0, 0, 1e4)},
    ],
    ids=["drifting while it falls", "slowing down", "speeding up"],
)
def test_motion_under_forces_warns(narrow, fields):
    world = narrow(gravity=(0, 0, -9.81))
    world.add()
    world.positions[0] = np.nan  # it must not hide the other
    world.add(**{"positions": (1e4, 0, 0), "gravity_scale": 0, **fields})
    with pytest.warns(bp.RoundingWarning, match="row 1"):
        world.step(600)


def resting(make, rng):
    world = make(gravity=(0, 0, -9.81))
    world.add_plane(point=(0, 0, 2000))
    places = np.column_stack((rng.uniform(-1e4, 1e4, (50, 2)), np.full(50, 2000.5)))
    world.add(shape=bp.Box(1), positions=places)
    return world


def noise(make, rng):
    world = make()
    world.add(positions=(1e4, 0, 0), linear_velocities=rng.normal(scale=1e-6, size=(50, 3)))
    return world


def held(make, rng):
    world = make()
    world.add(positions=(1e4, 0, 0), linear_velocities=(0.01, 0, 0), masses=0)
    return world


def thrown(make, rng):
    world = make(gravity=(0, 0, -9.81))
    world.add(positions=(0, 0, 1e4), linear_velocities=np.outer(rng.uniform(0, 30, 500), (0, 0, 1)))
    return world


def drones(make, rng):
    world = make(fixed_dt=1e-3)
    homes = rng.uniform(-60, 60, (500, 3))
    world.add(positions=homes + rng.normal(scale=0.1, size=(500, 3)))
    world.add_force_model(bp.AnchorSpring(homes, stiffness=25, damping=7))
    return world


def orbits(make, rng):
    world = make(method="rk4")
    angles = rng.uniform(0, 2 * np.pi, 500)
    outward = np.column_stack((np.cos(angles), np.sin(angles), 0 * angles))
    world.add(positions=7e6 * outward, linear_velocities=np.cross((0, 0, np.sqrt(4e14 / 7e6)), outward))
    world.add_force_model(bp.CentralGravity(4e14))
    return world


def wide(make, rng):
    world = make(dtype="float64")
    world.add(positions=(1e4, 0, 0), linear_velocities=(0.01, 0, 0))
    return world


@pytest.mark.parametrize("build", [resting, noise, held, thrown, drones, orbits, wide])
def test_ordinary_worlds_do_not_warn(narrow, rng, build):
    world = build(narrow, rng)
    with warnings.catch_warnings(action="error"):
        for steps in [1] * 20 + [10] * 10 + [600] * 2:
            world.threads = None  # an edit, which brings the next look forward
            world.step(steps)
