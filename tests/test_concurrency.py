"""Ctrl-C, Python threads, and child processes."""

import contextlib
import io
import multiprocessing
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import NO_GRAVITY, state_of, tumbling
from numpy.testing import assert_array_equal

import batchphys as bp


def simulate(backend, seed):
    world = bp.World(backend=backend, threads=2)
    world.add(**tumbling(np.random.default_rng(seed), 6000))
    for _ in range(10):
        world.step(3)
    return state_of(world)


@pytest.fixture
def ctrl_c_after():
    """Press Ctrl-C later."""
    yield lambda seconds: threading.Timer(seconds, signal.raise_signal, [signal.SIGINT]).start()
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.parametrize("watched", [False, True])
def test_ctrl_c_leaves_all_bodies_at_one_step(make_world, ctrl_c_after, watched):
    world = make_world(fixed_dt=1, gravity=NO_GRAVITY, threads=2)
    world.add(count=12_000, linear_velocities=(1, 0, 0))
    if watched:
        world.add_force_model(bp.Drag(0))
        world.add_event(lambda state: state.positions[:, 0] + 1)
    world.step(20)
    for delay in (0.02, 0.033, 0.051):
        with pytest.raises(KeyboardInterrupt):
            ctrl_c_after(delay)
            world.step(10**12)
        assert_array_equal(world.positions[:, 0], world.steps)
        assert world.time == world.steps
    steps = world.steps
    world.step()
    assert_array_equal(world.positions[:, 0], steps + 1)


@pytest.mark.skipif(not hasattr(signal, "SIGALRM"), reason="this system has no alarms")
def test_a_timeout_leaves_all_bodies_at_one_step(make_world):
    def give_up(*_):
        raise TimeoutError

    world = make_world(fixed_dt=1, gravity=NO_GRAVITY)
    world.add(count=12_000, linear_velocities=(1, 0, 0))
    world.step()
    previous = signal.signal(signal.SIGALRM, give_up)
    try:
        with pytest.raises(TimeoutError):
            signal.setitimer(signal.ITIMER_REAL, 0.02)
            world.step(10**12)
        assert signal.getsignal(signal.SIGALRM) is give_up
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert_array_equal(world.positions[:, 0], world.steps)


def test_separate_worlds_step_in_separate_threads(backend):
    expected = [simulate(backend, seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(simulate, [backend] * 4, range(4))), expected)


def in_another_thread(call):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(call).result()


class Visited(io.BytesIO):
    """A file or a vector that calls `visit` whenever it is used."""

    def __init__(self, visit):
        super().__init__()
        self.visit = visit

    def write(self, data):
        self.visit()
        return super().write(data)

    def __array__(self, dtype=None, copy=None):
        self.visit()
        return np.ones(3)


USES = {
    "save": lambda world, visited: world.save(visited),
    "add": lambda world, visited: world.add(positions=visited),
    "set": lambda world, visited: world.set(positions=visited),
    "set like": lambda world, visited: bp.World().set(like=(world, 0), positions=visited),
    "apply_force": lambda world, visited: world.apply_force(visited),
    "gravity": lambda world, visited: setattr(world, "gravity", visited),
}


@pytest.mark.parametrize("use", USES)
def test_no_step_or_edit_starts_during_a_save_or_an_edit(make_world, use):
    world, visits = make_world(), []
    world.add()

    def visit():
        for call in (world.step, lambda: world.step_simulation(1), lambda: world.record(1), world.add):
            with pytest.raises(RuntimeError, match=r"cannot .* two threads"):
                in_another_thread(call)
        visits.append(world.steps)

    USES[use](world, Visited(visit))
    assert set(visits) == {0}
    in_another_thread(world.step)


@pytest.mark.parametrize("use", USES)
def test_no_save_or_edit_starts_during_a_step(make_world, use):
    def model(state, loads):
        with pytest.raises(RuntimeError, match="while the world is stepping"):
            in_another_thread(lambda: USES[use](world, Visited(lambda: None)))

    world = make_world()
    world.add()
    world.add_force_model(model)
    world.step()


def test_threads_may_save_and_copy_one_world_together(make_world):
    world, copies = make_world(), []
    world.add(count=2)
    world.save(Visited(lambda: copies.append(in_another_thread(world.copy))))
    assert {len(each) for each in copies} == {2}


def test_the_state_for_a_pickle_does_not_follow_later_steps(make_world):
    world = make_world()
    world.add()
    rebuild, arguments, state, *_ = world.__reduce_ex__(4)
    world.step()
    again = rebuild(*arguments)
    again.__setstate__(state)
    assert again.steps == 0 and not again.positions.any()


def test_a_copy_that_races_with_steps_is_whole_or_refused(make_world):
    world = make_world(fixed_dt=1, gravity=NO_GRAVITY)
    world.add(count=500, linear_velocities=(1, 0, 0))
    world.step()

    def succeed(call, times):
        results = []
        while len(results) < times:
            with contextlib.suppress(RuntimeError):
                results.append(call())
        return results

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(2) as pool:
            steppers = [pool.submit(succeed, world.step, 1000) for _ in range(2)]
            copies = succeed(world.copy, 50)
    finally:
        sys.setswitchinterval(interval)
    assert sum(len(stepper.result()) for stepper in steppers) + 1 == world.steps
    for each in (world, *copies):
        assert_array_equal(each.positions[:, 0], each.steps)


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")
@pytest.mark.parametrize("start", sorted({"fork", "spawn"} & set(multiprocessing.get_all_start_methods())))
def test_a_child_process_steps_after_its_parent_has(backend, start):
    expected = simulate(backend, 0)
    with multiprocessing.get_context(start).Pool(1) as pool:
        assert_array_equal(pool.apply_async(simulate, (backend, 0)).get(timeout=120), expected)
    assert_array_equal(simulate(backend, 0), expected)
