"""Inputs and controllers, against the loops that they replace."""

import io

import numpy as np
import pytest
from helpers import DATA, NO_GRAVITY, assert_close, compiling, refused, state_of
from numpy.testing import assert_array_equal

import batchphys as bp


def push(state, loads):
    loads.forces += state.force


def pilot(state):
    """It has a memory, so a turn too many or too few shows."""
    total = state.total + state.positions[:, 0]
    return {"total": total, "force": -4 * state.positions - 0.1 * total[:, None] + np.sin(state.time)}


@pytest.fixture(params=[bp.jit, lambda function: function], ids=["marked", "unmarked"])
def carts(request, make_world):
    def carts(count=70, **options):
        world = make_world(gravity=NO_GRAVITY, **options)
        world.add_state("force", np.zeros(3))
        world.add_state("total")
        world.add(positions=np.outer(np.linspace(1, 2, count), (1, 0, 0)))
        world.add_force_model(request.param(push))
        return world

    return carts


def everything(world):
    return np.column_stack([state_of(world), *world.state.values()])


def test_inputs_equal_a_loop(carts, rng, dtype):
    world, looped = carts(1100, dtype=dtype), carts(1100, dtype=dtype)
    forces, totals = rng.normal(size=(4, 1100, 3)), rng.normal(size=6)
    world.step(5), looped.step(5)
    world.step(12, inputs={"force": forces, "total": totals})
    for step in range(12):
        looped.set(force=forces[step // 3], total=totals[step // 2])
        looped.step()
    world.step(2), looped.step(2)
    assert_array_equal(everything(world), everything(looped))


@pytest.mark.parametrize("shape", [(2, 3), (2, 1, 3), (2, 70, 3)])
def test_inputs_in_a_recording(carts, shape):
    world = carts(fixed_dt=1)
    plan = np.broadcast_to(np.reshape([1, -2], (2,) + (1,) * (len(shape) - 1)), shape)
    path = world.record(4, inputs={"force": plan})
    assert path.linear_velocities[:, 69, 1].tolist() == [0, 1, 2, 0, -2]
    with compiling(False):
        world.step(6, inputs={"force": np.zeros((3, *shape[1:]))})


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([1], "inputs must be a dict"),
        ({"forces": np.zeros((1, 3))}, "must name state"),
        ({"age": np.zeros(1)}, "has no derivative"),
        ({"total": np.zeros(1)}, "which the controller 'controller' sets"),
        ({"force": np.zeros((2, 69, 3))}, r"shape \(T, 70, 3\), or \(T, 3\)"),
        ({"force": 0}, "must have shape"),
        ({"force": np.zeros((4, 3))}, "divides the 6 steps; got 4"),
        ({"force": np.zeros((0, 3))}, "divides"),
        ({"force": [(0, 0, 0), (0, np.nan, 0)]}, "finite.*row 1"),
    ],
)
def test_bad_inputs(carts, inputs, message):
    world = carts()
    world.add_state("age", derivative=lambda state: 1)
    world.add_controller(lambda state: {"total": 1})
    for call in (world.step, world.record):
        with refused(world, (TypeError, ValueError), message):
            call(6, inputs=inputs)


def test_inputs_may_be_views_of_each_others_state(carts):
    world = carts()
    world.add_state("other", 2)
    world.step(inputs={"total": world.state["other"][None], "other": world.state["total"][None]})
    assert (world.state["total"][0], world.state["other"][0]) == (2, 0)


def test_a_controller_equals_a_loop_however_the_steps_are_grouped(carts, method):
    world, looped = carts(method=method), carts(method=method)
    world.step(3), looped.step(3)
    assert world.add_controller(pilot, every=4) == "pilot"
    for steps in (1, 6, 2, 11):
        world.step(steps)
        world = world.copy()
    for _ in range(5):
        looped.set(**looped.evaluate(pilot))
        looped.step(4)
    assert_array_equal(everything(world), everything(looped))
    world.remove_controller(pilot)
    world.step(8), looped.step(8)
    assert world.controllers == ()
    assert_array_equal(everything(world), everything(looped))


def test_inputs_come_before_controllers_and_those_come_in_order(carts):
    world = carts(fixed_dt=1)
    world.add_state("goal")
    world.add_controller(lambda state: {"total": 2 * state.goal})
    world.add_controller(lambda state: {"force": state.total[:, None] * (0, 1, 0)})
    world.step(2, inputs={"goal": (1, 10)})
    assert_close(world.linear_velocities, (0, 22, 0))


@pytest.mark.parametrize("mark", [bp.jit, lambda function: function])
def test_a_stopped_body_is_left_alone_and_a_jump_is_no_crossing(carts, mark):
    world = carts(2, fixed_dt=1)
    world.add_controller(lambda state: {"total": state.total + 1})
    jump = world.add_event(mark(lambda state: state.total - 2.5))
    world.add_event(mark(lambda state: state.time - 2.5 * state.positions[:, 0] ** 2), terminal=True)
    world.step(6)
    assert world.state["total"].tolist() == [3, 6]
    assert not jump.occurred.any()


def test_a_failed_step_takes_its_controllers_turn_back(carts):
    world = carts()
    world.add_controller(lambda state: {"total": state.total + 1})
    world.add_force_model(lambda state, loads: None if state.total[0] < 3 else 1 / 0)
    with pytest.raises(ZeroDivisionError):
        world.step(5)
    assert (world.steps, world.state["total"][0]) == (2, 2)


@pytest.mark.parametrize(
    ("controller", "every", "message"),
    [
        (lambda state: state.positions, 1, "must return a dict"),
        (lambda state: {"positions": state.positions}, 1, "can set only state"),
        (lambda state: {"force": state.masses}, 1, r"force must have shape \(3,\)"),
        (pilot, 0, "every must be at least 1"),
        ("pilot", 1, "controller must be a function"),
    ],
)
def test_bad_controllers(carts, controller, every, message):
    world = carts()
    with refused(world, (TypeError, ValueError), message):
        world.add_controller(controller, every=every)
    assert world.controllers == ()


def test_a_controller_is_saved_in_mid_turn(carts):
    world, file = carts(), io.BytesIO()
    world.step()
    world.add_controller(pilot, every=4)
    world.step(6)
    world.save(file)
    with pytest.raises(ValueError, match=r"controllers=\{'pilot'"):
        bp.World.load(file, force_models={"push": push})
    again = bp.World.load(file, force_models={"push": bp.jit(push)}, controllers={"pilot": pilot})
    parts = world.split(2)
    for each in (world, again, *parts):
        each.step(7)
    assert_close(everything(again), everything(world))
    assert_array_equal(everything(bp.World.merge(parts)), everything(world))


def test_the_sample_of_format_2_opens(backend):
    """Three carts, of which a handle holds the last two, one step after the first turn of three."""
    rows = bp.World().add(count=0)

    def count_turns(state):
        turns = state.turns.copy()
        turns[rows] += 1
        return {"turns": turns}

    world = bp.World.load(DATA / "world-v2.npz", backend=backend, controllers={"count_turns": count_turns})
    assert [world.step() or world.state["turns"].tolist() for _ in range(3)] == [
        [0, 1, 1],
        [0, 1, 1],
        [0, 2, 2],
    ]
