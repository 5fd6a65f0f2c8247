"""Rocks of 20 vertices on a rough slope of 500 x 500 nodes (60 Hz, 10 s), per rock and step."""

import time

import numpy as np
import pytest

from .rockfall import Ours, Rapier, depths, rockfall
from .scenes import describe

ROUNDS, ROUND_STEPS = 10, 60  # the engines take turns


@pytest.mark.parametrize("ground", ["rough", "smooth"])
def test_rockfall_against_rapier(report, sized, quick, ground):
    pytest.importorskip("numba")
    if quick and ground == "smooth":
        pytest.skip("a quick run has only the rough slope")
    count, rounds, steps = sized(10_000), 1 if quick else ROUNDS, 3 if quick else ROUND_STEPS
    scene = rockfall(count, ground)
    ours = Ours(scene, backend="numpy" if quick else "numba")  # which would be one more kernel to compile
    engines = [ours, Rapier(scene, as_mesh=False), Rapier(scene, as_mesh=True)]
    seconds, sunk = np.zeros(len(engines)), np.zeros(len(engines))
    for engine in engines:
        engine.step(1)
    for _ in range(rounds):
        for index, engine in enumerate(engines):
            start = time.perf_counter()
            engine.step(steps)
            seconds[index] += (time.perf_counter() - start) / (rounds * steps * count)
            sunk[index] = max(sunk[index], np.nanpercentile(depths(scene, *engine.state()[:2]), 99))
    assert sunk[0] < 0.05
    best = 1 + seconds[1:].argmin()
    report.speed(f"{describe(count, threads=1)}, {ground}", seconds[0], engines[best].name, seconds[best], 3)
    for engine, depth in zip(engines, sunk, strict=True):
        positions, _, _, spins = engine.state()
        run, tumbling = (positions - scene.positions)[:, 0].mean(), np.mean(np.linalg.norm(spins, axis=1) > 2)
        report.note(
            f"On {ground} ground in {engine.name}, they run {run:.1f} m, {tumbling:.0%} tumble at the end, "
            f"and 99% stay under {1e3 * depth:.0f} mm deep"
        )
