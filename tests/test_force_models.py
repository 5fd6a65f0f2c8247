"""How the user's force models are called, and what happens when they fail."""

import numpy as np
import pytest
from helpers import NO_GRAVITY, STATE, assert_close, refused, state_of, tumbling
from numpy.testing import assert_array_equal

import batchphys as bp

STAGES = {"euler": [0], "verlet": [0, 1], "rk4": [0, 0.5, 0.5, 1]}


def push(state, loads):
    loads.forces += (1, 0, 0)


def test_a_model_sees_every_stage_and_fresh_loads(make_world, method):
    seen, dtype = [], "float32"

    def spy(state, loads):
        seen.append((state.time, *state.positions[:, 0], *state.masses))
        for total in (loads.forces, loads.torques, loads.body_forces, loads.body_torques):
            assert (total.shape, total.dtype, total.any()) == ((2, 3), dtype, False)
            total[0] = 1
        assert not any(getattr(state, name).flags.writeable for name in (*STATE, "masses", "inertias"))

    world = make_world(fixed_dt=0.5, method=method, dtype=dtype)
    world.add(masses=(0, 2), linear_velocities=(1, 0, 0))
    world.add_force_model(spy)
    world.step_simulation(1, None)
    times = [(step + stage) / 2 for step in range(2) for stage in STAGES[method]]
    assert seen == [(time, 0, time, 0, 2) for time in times]


def test_models_add_to_each_other_and_to_applied_forces_until_removed(make_world):
    world = make_world(fixed_dt=0.5, gravity=NO_GRAVITY, method="verlet")
    world.add()
    assert [world.add_force_model(push), world.add_force_model(push)] == ["push", "push_2"]
    world.apply_force((10, 0, 0))
    for model, speed in (("push_2", 12), (push, 13)):
        world.step(2)
        assert_close(world.linear_velocities, (speed, 0, 0))
        world.remove_force_model(model)
    world.step(2)
    assert_close(world.linear_velocities, (13, 0, 0))
    with refused(world, ValueError, "model must be one of"):
        world.remove_force_model(push)


def test_a_model_follows_the_number_of_bodies(make_world):
    world = make_world(fixed_dt=1, gravity=NO_GRAVITY)
    world.add_force_model(push)
    for count in (2, 300):
        world.add(count=count)
        world.step()
        world.remove(0)
    assert world.linear_velocities[:, 0].tolist() == [1] * 300


@pytest.mark.slow
@pytest.mark.parametrize(
    ("error", "with_event"),
    [(ValueError("no table"), False), (KeyError(3), True), (KeyboardInterrupt(), True)],
)
def test_a_failure_at_any_stage_leaves_the_last_completed_step(make_world, method, rng, error, with_event):
    bodies = tumbling(rng, 3)

    def build(failing_call):
        calls = iter(range(1000))

        def thruster(state, loads):
            loads.body_forces += (1, 2, 3)
            if next(calls) == failing_call:
                raise type(error)(*error.args)

        world = make_world(method=method, sleeping=with_event)
        world.add(**bodies)
        world.add_state("fuel", 1, lambda state: -state.fuel)
        world.add_force_model(thruster)
        if with_event:
            world.add_event(lambda state: state.positions[:, 2] + 100)
        return world

    def contents(world):
        return world.time, state_of(world), world.state["fuel"].copy()

    for stage in range(len(STAGES[method])):
        world, unbroken = build(2 * len(STAGES[method]) + stage), build(None)
        with pytest.raises(
            type(error), match="force model 'thruster'" if isinstance(error, Exception) else None
        ):
            world.step(5)
        for _ in range(2):
            unbroken.step(2)
            np.testing.assert_equal(contents(world), contents(unbroken))
            world.step(2)


def test_a_failure_in_the_first_step_keeps_forces_and_targets(make_world):
    world = make_world(fixed_dt=1, gravity=NO_GRAVITY)
    world.add(kinematic=(True, False))
    world.move_kinematic((5, 0, 0), where=0)
    world.apply_force((2, 0, 0))
    name = world.add_force_model(lambda state, loads: 1 / 0)
    with refused(world, ZeroDivisionError, name):
        world.step_simulation(1.5)
    world.remove_force_model(name)
    world.step()
    assert_array_equal(world.positions[:, 0], (5, 2))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (
            lambda state, loads: setattr(loads, "forces", np.ones((5, 3))),
            r"loads\.forces.*\(2, 3\).*\(5, 3\)",
        ),
        (lambda state, loads: loads.forces.__iadd__(np.ones(2)), "broadcast"),
        (lambda state, loads: -state.positions, "must add to `loads` and return None"),
        (lambda state, loads: state.positions.fill(0), "read-only"),
        (lambda state, loads: setattr(loads, "force", 0), "no attribute 'force'"),
        (lambda state, loads: state.velocities, "no attribute 'velocities'"),
        (lambda state: None, "positional argument"),
    ],
)
def test_a_wrong_model_is_named(make_world, model, message):
    world = make_world()
    world.add(count=2)
    world.add_force_model(model, name="wing")
    with refused(world, (ValueError, TypeError, AttributeError), f"(?s){message}.*force model 'wing'"):
        world.step()


@pytest.mark.parametrize(
    "meddle",
    [
        lambda world: world.step(),
        lambda world: world.step_simulation(0),
        lambda world: world.add(),
        lambda world: world.remove(0),
        lambda world: world.set(0, masses=2),
        lambda world: world.apply_force((1, 0, 0)),
        lambda world: world.remove_force_model("meddler"),
        lambda world: setattr(world, "gravity", NO_GRAVITY),
        lambda world: world.specific_forces,
    ],
)
def test_a_model_cannot_step_or_change_the_world(make_world, meddle):
    world = make_world()
    world.add()
    world.add_force_model(lambda state, loads: meddle(world), name="meddler")
    for call in (world.step, lambda: world.specific_forces):
        with refused(world, RuntimeError, "cannot .*force model 'meddler'"):
            call()
    world.remove_force_model("meddler")
    world.step()
    assert world.steps == 1


def test_what_is_not_a_model_is_refused():
    world = bp.World()
    for model in (bp.Drag, "drag"):
        with refused(world, TypeError, "model must be a function"):
            world.add_force_model(model)
