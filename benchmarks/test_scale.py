"""Large worlds: time and memory, per body."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from . import fresh_process
from .scenes import describe, make_world, many_tumbling_boxes


def touch(state, inertias):
    """Read and write 13 rows, and read 3, each once, with next to no arithmetic."""
    state[:3] += inertias
    state[3:] += 1.0


@pytest.mark.parametrize("threads", [1, 2])
def test_step_against_memory_pass(race, report, sized, threads):
    count = sized(1_000_000)
    world = make_world(many_tumbling_boxes(count), threads=threads)
    states, inertias = (np.ones((threads, rows, count // threads)) for rows in (13, 3))
    with ThreadPoolExecutor(threads) as pool:  # NumPy releases the GIL
        ours, floor = race.medians(world.step, lambda: list(pool.map(touch, states, inertias)))
    report.cost(describe(count, threads=threads), ours / count, "one pass over its bytes", floor / count, 1.5)


def test_time_per_body_as_the_world_grows(race, report, sized):
    counts = [sized(count) for count in (10_000_000, 1_000_000, 100_000)]
    seconds = race.medians(*(make_world(many_tumbling_boxes(count)).step for count in counts))
    largest, middle, smallest = np.divide(seconds, counts)
    report.cost(describe(counts[1]), middle, f"{counts[2]:,} bodies", smallest, 2)
    report.cost(describe(counts[0]), largest, f"{counts[2]:,} bodies", smallest, 2)


def test_peak_memory(report, sized):
    pytest.importorskip("numba")
    if sys.platform != "linux":
        pytest.skip("peak memory is read from Linux's /proc")
    count = sized(10_000_000)
    world, inputs = fresh_process.call(fresh_process.peak_bytes_per_body, count)
    report.amount(f"{count:,}, peak while adding and stepping", world, "B", 400)
    report.amount("the same, with the caller's input arrays", world + inputs, "B")
