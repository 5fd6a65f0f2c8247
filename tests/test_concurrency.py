"""Ctrl-C, Python threads, and child processes."""

import multiprocessing
import signal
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


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")
@pytest.mark.parametrize("start", sorted({"fork", "spawn"} & set(multiprocessing.get_all_start_methods())))
def test_a_child_process_steps_after_its_parent_has(backend, start):
    expected = simulate(backend, 0)
    with multiprocessing.get_context(start).Pool(1) as pool:
        assert_array_equal(pool.apply_async(simulate, (backend, 0)).get(timeout=120), expected)
    assert_array_equal(simulate(backend, 0), expected)
