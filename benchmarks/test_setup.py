"""Getting started: compiling, and adding bodies."""

import functools

import pytest

import batchphys as bp

from . import fresh_process


@pytest.mark.parametrize(
    ("work", "case", "target"),
    [
        (fresh_process.seconds_to_first_step, "first step", 5),
        (fresh_process.seconds_to_first_flight, "the drone's first rk4 step", 3),
        (fresh_process.seconds_to_prepare, "prepare", None),
    ],
)
def test_compiling_in_a_new_process(report, sized, tmp_path, work, case, target):
    pytest.importorskip("numba")
    for cache, most in [("empty Numba cache", target), ("cached", None)]:
        seconds = fresh_process.call(work, sized(10_000), NUMBA_CACHE_DIR=str(tmp_path))
        report.amount(f"{case}, {cache}", seconds, "s", most)
    report.note("Each of these is timed once, in a new process. A first step includes importing Numba")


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
