"""Marked functions in a step: against the same functions unmarked, and with the other features."""

import copy
import io
import pickle
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
from helpers import NO_GRAVITY, assert_close, compiling, refused, state_of, tilted_tensors, tumbling, turn
from numpy.testing import assert_array_equal

import batchphys as bp

MIXER = np.array([[1, 1, 1, 1], [1, 1, -1, -1], [-1, 1, 1, -1], [1, -1, 1, -1]]) * 0.3


def spool(state):
    return (np.cos(state.time) * state.commands - state.rotors) / 0.2


def rotors(state, loads):
    wrench = state.rotors**2 @ MIXER.T
    loads.body_forces -= 0.1 * state.body_velocities
    loads.body_forces[:, 2] += wrench[:, 0]
    loads.body_torques += wrench[:, 1:]
    loads.torques -= 0.1 * state.angular_velocities


def halve(state, loads):
    loads.forces *= 0.5
    loads.body_torques[:, 0] = 0


def low(state):
    return state.positions[:, 2] + 1.5 + 0.1 * state.rotors[:, 0]


def apex(state):
    return state.linear_velocities[:, 2]


@bp.jit
def decorated(state, loads):
    loads.forces += (1, 2, 3)


def unmarked(function):
    return function


def fleet(make_world, marks=(bp.jit,) * 5, count=21, **options):
    rng = np.random.default_rng(3)
    world = make_world(**options)
    world.add_state("commands", np.ones(4))
    world.add_state("rotors", np.ones(4), marks[0](spool))
    bodies = tumbling(rng, count) | {"inertias": None, "inertia_tensors": tilted_tensors(rng, count)}
    world.add(**bodies, commands=rng.uniform(0, 2, (count, 4)))
    world.add_force_model(marks[1](rotors))
    world.add_force_model(bp.Drag(0.2))
    world.add_force_model(marks[2](halve))
    world.add_event(marks[3](low), terminal=True)
    world.add_event(marks[4](apex), direction=-1)
    return world


def results(world):
    events = [
        np.column_stack([e.times, e.positions, e.angular_velocities, e.rotors, e.commands])
        for e in world.events.values()
    ]
    parts = [state_of(world), world.state["rotors"], world.stopped[:, None], world.specific_forces, *events]
    return np.nan_to_num(np.hstack(parts), nan=-99)


@pytest.mark.slow
def test_marking_changes_only_the_rounding(make_world, method, dtype):
    worlds = [
        fleet(make_world, marks, method=method, dtype=dtype) for marks in ((bp.jit,) * 5, (unmarked,) * 5)
    ]
    for world in worlds:
        world.step(30)
    assert 0 < worlds[0].stopped.sum() < 21
    assert 0 < worlds[0].events["apex"].occurred.sum() < 21
    assert_close(*map(results, worlds), 2000 * np.finfo(dtype).eps)


@pytest.mark.parametrize("alone", range(5))
def test_marked_and_unmarked_functions_mix_in_any_order(make_world, alone):
    marks = [unmarked if index == alone else bp.jit for index in range(5)]
    worlds = [fleet(make_world, each, method="verlet") for each in (marks, (unmarked,) * 5)]
    for world in worlds:
        world.step(30)
    assert_close(*map(results, worlds))


@pytest.mark.slow
def test_with_planes_sleep_locks_and_static_bodies(make_world, method):
    worlds = [
        fleet(make_world, marks, method=method, sleeping=True) for marks in ((bp.jit,) * 5, (unmarked,) * 5)
    ]
    for world in worlds:
        world.add_plane(point=(0, 0, -1))
        world.set([0, 1], masses=0, kinematic=(True, False))
        world.set([2, 3], angular_locks=True, linear_locks=(1, 0, 0), angular_damping=0.3)
        world.apply_torque((1, 0, 0))
        world.step(25)
    assert worlds[0].touching.any()
    assert_close(*map(results, worlds), 1e-9)


@pytest.mark.parametrize("frame", ["forces", "torques", "body_forces", "body_torques"])
def test_a_marked_model_wakes_a_sleeper(make_world, frame):
    world = make_world(gravity=NO_GRAVITY, fixed_dt=0.5, sleeping=bp.Sleep(time=0.1))
    world.add()
    world.add_force_model(bp.jit(lambda state, loads: getattr(loads, frame).fill(state.time > 2)))
    world.step(4)
    assert world.asleep.all()
    world.step(2)
    assert_close(world.linear_velocities + world.angular_velocities, 0.5)


def test_a_step_calls_no_python(backend):
    world, calls = fleet(lambda **options: bp.World(backend=backend, threads=1), count=3), []
    world.add_controller(lambda state: {"commands": state.rotors}, every=3)
    world.step()
    for steps in (1, 200):
        calls.append([])
        sys.setprofile(lambda frame, event, _: event == "call" and calls[-1].append(frame.f_code))
        world.step(steps)
        sys.setprofile(None)
    assert not [code for code in calls[1] if code.co_filename == __file__]
    assert backend == "numpy" or len(calls[0]) == len(calls[1])


def test_threads_calls_and_splits_keep_the_bits(make_world, method):
    world = fleet(make_world, count=3001, method=method, threads=1)
    threaded, parts = world.copy(), world.split([1, 1700])
    threaded.threads = 3
    world.step(30)
    for _ in range(10):
        threaded.step(3)
    for part in parts:
        part.step(30)
    assert_array_equal(results(threaded), results(world))
    assert_array_equal(results(bp.World.merge(parts)), results(world))


def test_add_force_has_the_moment_of_its_offset(make_world):
    def thruster(state, loads):
        loads.add_force((0, 0, 2), offsets=(1, 0, 0), frame="body")
        loads.add_force(state.masses[:, None] * (3, 0, 0), offsets=(0, 0, 1))

    for model in (thruster, bp.jit(thruster)):
        world = make_world(gravity=NO_GRAVITY, fixed_dt=0.01)
        world.add(quaternions=turn(0, 0, np.pi / 2), masses=2)
        world.add_force_model(model)
        world.step()
        assert_close(world.linear_velocities, (0.03, 0, 0.01))
        assert_close(world.angular_velocities, (0.02, 0.06, 0))


def test_body_velocities_and_matrices(make_world):
    world = make_world()
    world.add(quaternions=turn(0, 0, np.pi / 2), linear_velocities=(1, 2, 3))
    assert_close(world.body_velocities, (2, -1, 3))
    assert_close(world.matrices, [(0, -1, 0), (1, 0, 0), (0, 0, 1)])


@pytest.mark.parametrize("name", ["matrices", "stopped", "body_velocities", "like", "inputs"])
@pytest.mark.parametrize("mark", [bp.jit, unmarked])
def test_state_may_keep_a_name_that_the_library_now_uses(name, mark):
    world = bp.World(backend="numpy", fixed_dt=1, gravity=NO_GRAVITY)
    world.add_state(name)
    world.add()
    world.set(0, **{name: 4})
    world.add_force_model(
        mark(lambda state, loads: loads.add_force(getattr(state, name)[:, None] * (1, 0, 0)))
    )
    world.step()
    assert_close(world.linear_velocities, (4, 0, 0))


def test_what_is_captured_is_read_once_and_a_new_value_compiles_nothing(make_world):
    def flown(gain, vector, power):
        world, calls = make_world(fixed_dt=1, gravity=NO_GRAVITY), []

        def push(state, loads):
            calls.append(1)
            loads.forces += gain * vector * state.masses[:, None] ** power

        world.add(masses=(4, 4), linear_velocities=(0, 0, 1))
        world.add_force_model(bp.jit(push), name=f"push {gain}")
        world.add_force_model(bp.Drag([gain, 0], density=2, wind=(0, 0, 1 - power)))
        expected = gain * vector * 4**power / 4 + (0, 0, 1 - gain * power**2 / 4)
        vector[...] = 99
        twin = world.copy()
        twin.step()
        assert_close(twin.linear_velocities[0], expected)
        assert calls == [1]

    flown(2.5, np.array([1.0, 2, 3]), 1.5)
    with compiling(False):
        flown(0.0, np.ones(3), 2.0)
        flown(1, np.array([0.0, -1, 1]), 0.5)


def test_derivatives_may_read_each_other(make_world):
    world = make_world(method="rk4")
    world.add()
    world.add_state("x", 1, bp.jit(lambda state: state.v))
    with refused(world, AttributeError, "no attribute 'v'.*derivative of 'x'"):
        world.step()
    with refused(world, TypeError, "derivative of 'v'.*mixes rows"):
        world.add_state("v", 0, bp.jit(lambda state: -state.x.sum()))
    world.add_state("v", 0, bp.jit(lambda state: -state.x))
    world.step(60)
    assert_close([*world.state["x"], *world.state["v"]], (np.cos(1), -np.sin(1)), 1e-8)


def test_a_wrong_event_or_derivative_is_refused_when_it_is_added():
    world = bp.World()
    with refused(world, TypeError, "change sign.*event 'ground'"):
        world.add_event(bp.jit(lambda state: state.positions[:, 2] < 0), name="ground")
    with refused(world, ValueError, r"shape \(\), or \(N,\)"):
        world.add_event(bp.jit(lambda state: state.positions))
    with refused(world, ValueError, r"shape \(4,\).*derivative of 'rotors'"):
        world.add_state("rotors", np.ones(4), bp.jit(lambda state: state.masses))
    with refused(world, RuntimeError, "cannot add bodies"):
        world.add_force_model(bp.jit(lambda state, loads: world.add()))
    with pytest.raises(TypeError, match="function must be a function"):
        bp.jit(bp.Drag(1))


def with_handles(make_world):
    world = make_world(fixed_dt=1, gravity=NO_GRAVITY)
    world.add(count=2)
    engines = world.add(masses=(1, 2, 4))
    world.add()

    @bp.jit
    def push(state, loads):
        loads.forces[engines, 0] += state.masses[engines] ** 2

    world.add_force_model(push)
    return world, push


def reloaded(world, push):
    file = io.BytesIO()
    world.save(file)
    return bp.World.load(file, force_models={"push": push})


@pytest.mark.parametrize(
    "journey",
    [
        lambda world, _: world,
        lambda world, _: copy.deepcopy(world),
        lambda world, _: pickle.loads(pickle.dumps(world)),
        lambda world, _: bp.World.merge(world.split([2, 4])),
        lambda world, _: bp.run_parts(world, 0, parts=3),
        reloaded,
    ],
)
def test_a_captured_handle_follows_its_bodies(make_world, journey):
    world, push = with_handles(make_world)
    world.remove(0)
    world = journey(journey(world, push), push)
    world.remove(2)
    world.add()
    parts = world.split([2])
    for each in (world, *parts):
        each.step()
    assert world.linear_velocities[:, 0].tolist() == [0, 1, 4, 0, 0]
    assert_array_equal(state_of(bp.World.merge(parts)), state_of(world))
    assert_array_equal(world.specific_forces[:, 0], (0, 1, 4, 0, 0))


def test_a_handle_of_another_world_is_refused():
    world, (_, push) = bp.World(), with_handles(bp.World)
    with refused(world, ValueError, "handle must be of this world"):
        world.add_force_model(push)


def test_marked_worlds_run_in_other_processes(make_world):
    distributed = pytest.importorskip("dask.distributed")
    world = fleet(make_world)
    world.add_force_model(
        bp.jit(lambda state, loads: loads.add_force((0, 1, 0)))
    )  # pickle could not send this
    with (
        ProcessPoolExecutor(1) as pool,
        distributed.Client(processes=False, n_workers=1, dashboard_address=None) as client,
    ):
        stepped = [bp.run_parts(world, 30, executor, parts=2) for executor in (pool, client)]
    world.step(30)
    for other in stepped:
        assert_array_equal(results(other), results(world))


class Engine:
    thrust = 3

    @bp.jit
    def push(self, state, loads):
        loads.forces += (self.thrust, 0, 0)


def test_a_marked_function_is_still_a_function(make_world):
    assert bp.jit(np.hypot)(3, np.array([4])).tolist() == [5]
    assert (decorated.__name__, bp.jit(decorated)) == ("decorated", decorated)
    world, engine = make_world(fixed_dt=1, gravity=NO_GRAVITY), Engine()
    world.add()
    models = [decorated, bp.jit(halve), engine.push]
    for model in pickle.loads(pickle.dumps(models)):
        world.add_force_model(model)
    world.step()
    assert_close(world.linear_velocities, (3.5, 1, 1.5))
    world = pickle.loads(pickle.dumps(world))
    world.add_force_model(engine.push, name="again")
    for model in (decorated, halve, "push", engine.push):
        world.remove_force_model(model)
    assert world.force_models == ()


def test_a_marked_density_is_fused(make_world):
    def thin(heights):
        return np.interp(heights, (0, 10), (2, 1))

    ends = []
    for density in (thin, bp.jit(thin)):
        world = make_world(method="rk4")
        world.add(positions=(0, 0, 8), linear_velocities=np.eye(3))
        world.add_force_model(bp.Drag((1, 2), density=density, scale_height=9, where=[2, 0]))
        world = world.copy()
        world.step(60)
        ends.append(np.hstack([state_of(world), world.specific_forces]))
    assert_close(*ends)
    assert not next(iter(world._stepper._plans.values())).calls_python


def test_the_profiler_shares_fused_time_out_and_changes_no_bits(make_world):
    world, plain = fleet(make_world), fleet(make_world)
    with world.profiler as profiler:
        world.step(20)
    plain.step(20)
    assert_array_equal(results(world), results(plain))
    stages = (
        "integrate",
        "force model rotors",
        "force model drag",
        "force model halve",
        "user state",
        "events",
    )
    assert all(profiler.seconds[stage] > 0 for stage in stages)
    assert profiler.seconds["force model rotors"] > profiler.seconds["force model drag"]
    assert "~ fused" in repr(profiler)
