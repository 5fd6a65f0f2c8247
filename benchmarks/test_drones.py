"""Real work with drones, whose functions are marked."""

import functools
import os
import tracemalloc

import pytest

from . import drone, fresh_process, one_core
from .scenes import describe


@pytest.mark.parametrize(
    ("work", "count", "dtype", "target"),
    [
        (one_core.euler_flight, 4096, "float64", 1.5),
        (one_core.rk4_flight, 4096, "float64", 2),
        (one_core.environment_step, 4096, "float32", 3),
        (one_core.environment_step_with_ground, 4096, "float32", 1.5),
        (one_core.planner_tick, 1024, "float32", 1.5),
        (one_core.euler_gradient, 4096, "float64", 1.3),
        (one_core.rk4_gradient, 4096, "float64", 3),
        (one_core.exported_flight, 4096, "float64", None),
        (one_core.bare_step, 10_000, "float64", 1),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_against_jax_on_one_core(report, sized, quick, work, count, dtype, target):
    if quick and work not in (one_core.euler_flight, one_core.euler_gradient):
        pytest.skip("JAX takes long to compile, so a quick run has only two of these")
    for module in ("numba", "jax"):
        pytest.importorskip(module)
    if not hasattr(os, "sched_setaffinity"):
        pytest.skip("this system cannot hold a process to one core")
    count = sized(count)
    ours, theirs = fresh_process.call(work, count, cores={min(os.sched_getaffinity(0))})
    case = f"{describe(count, threads=1, dtype=dtype)}, {work.__name__.replace('_', ' ')}"
    report.speed(case, ours / count, "JAX", theirs / count, target)


def test_memory_of_a_gradient(report, sized, quick):
    count, peaks = sized(256), {}
    world = drone.drones(count, backend="numpy" if quick else "numba")
    for steps in (4,) if quick else (4**6, 4**7, 4**8):
        for _ in range(2):  # the first compiles
            tracemalloc.stop()
            tracemalloc.start()
            path, pull = world.vjp(steps, steps, of="positions", wrt="masses")
            pull(positions=path.positions)
        peaks[steps] = tracemalloc.get_traced_memory()[1] / count
        tracemalloc.stop()
    for steps, peak in peaks.items():
        report.amount(f"{count:,}, peak memory of a gradient over {steps:,} steps", peak, "B")


def flight(count, **options):
    world = drone.drones(count, **options)
    world.set(commands=drone.commands(1))
    return functools.partial(world.step, 50)


def test_two_threads(race, report, sized):
    pytest.importorskip("numba")
    count = sized(4096)
    two, one = race.medians(flight(count, threads=2), flight(count, threads=1))
    report.speed(
        f"{describe(count, threads=2)}, euler flight", two / 50 / count, "1 thread", one / 50 / count, 1.7
    )


@pytest.mark.parametrize(("backend", "count"), [("numba", 4096), ("numpy", 4096), ("numpy", 16)])
def test_marked_against_unmarked(race, report, sized, backend, count):
    pytest.importorskip(backend)
    count = sized(count)
    flights = (
        flight(count, drag=drone.rotor_drag, backend=backend, **how) for how in ({}, {"mark": lambda f: f})
    )
    marked, plain = (seconds / 50 / count for seconds in race.medians(*flights))
    report.speed(f"{describe(count, backend, 1)}, euler flight", marked, "unmarked", plain, 1)
