"""Getting started: compiling, and adding bodies."""

import functools

import pytest

import batchphys as bp

from . import fresh_process


def test_first_step_in_a_new_process(report, sized, tmp_path):
    pytest.importorskip("numba")
    for case, target in [("first step, empty Numba cache", 5), ("first step, cached", None)]:
        seconds = fresh_process.call(
            fresh_process.seconds_to_first_step, sized(10_000), NUMBA_CACHE_DIR=str(tmp_path)
        )
        report.amount(case, seconds, "s", target)
    report.note("A first step is timed once, in a new process, and includes importing Numba")


def add_one_at_a_time(count):
    world = bp.World(backend="numpy")
    for index in range(count):
        world.add(positions=(index, 0, 0), masses=2.0, inertias=(2, 3, 4))
    assert len(world) == count


def test_adding_one_at_a_time_is_linear(race, report, sized):
    many, few = sized(10_000), sized(1_000)
    long, short = race.medians(*(functools.partial(add_one_at_a_time, n) for n in (many, few)), rounds=3)
    report.cost(f"each of {many:,} calls of add", long / many, f"each of {few:,}", short / few)
    report.note(f"Linear time makes that ratio 1, and quadratic time {many / few:.0f}")
