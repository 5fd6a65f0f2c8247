"""Plots."""

import functools

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from .bullet import BulletLoop
from .engines import MujocoEuler, MujocoRk4, Newton, PyBullet
from .jax_step import Jax64
from .peer import STEPS_PER_RESET, angles_between
from .scenes import STATE_FIELDS, make_world, tumbling_boxes

MOMENTS, SPIN, SECONDS = (2.0, 3.0, 4.0), (3.0, 4.0, 5.0), 10


@pytest.fixture
def draw(request, report):
    """Draws `{name: [(x, y), ...]}` on log axes. Our own curves are solid, and the peers' dashed."""
    folder = request.config.getoption("plots")
    if folder is None:
        pytest.skip("pass --plots DIR to draw them")
    figure = pytest.importorskip("matplotlib.figure").Figure(figsize=(8, 4), layout="constrained")

    def draw(file_name, curves, **labels):
        axes = figure.subplots()
        for name, points in curves.items():
            style = "o-" if name.startswith("batchphys") else "s--"
            axes.loglog(*zip(*points, strict=True), style, markersize=4, label=name)
        axes.set(**labels)
        axes.grid(alpha=0.3)
        figure.legend(loc="outside right center", frameon=False, fontsize="small")
        folder.mkdir(parents=True, exist_ok=True)
        figure.savefig(folder / file_name, dpi=100)
        report.note(f"Wrote {folder / file_name}")

    return draw


def build_if_installed(report, engine, *arguments):
    try:
        return engine(*arguments)
    except pytest.skip.Exception as missing:
        report.note(f"Left out {engine.name}: {missing.msg}")


def test_cost_against_size(draw, race, report, quick):
    options = {
        "Numba": {},
        "Numba, 1 thread": {"threads": 1},
        "NumPy": {"backend": "numpy"},
    }
    runs, peers = {}, []
    for count in (10, 100) if quick else (100, 1_000, 10_000, 100_000, 1_000_000):
        bodies = tumbling_boxes(count)
        for name, option in options.items():
            runs[f"batchphys, {name}", count] = make_world(bodies, **option).step
        for engine in (PyBullet, BulletLoop, MujocoEuler, Newton, Jax64):
            if count <= engine.largest and (peer := build_if_installed(report, engine, bodies)):
                runs[peer.name, count] = peer.step
                peers.append(peer)
    seconds = race.medians(
        *runs.values(), reset=lambda: [peer.reset() for peer in peers], most_calls=STEPS_PER_RESET, rounds=7
    )
    curves = {}
    for (name, count), each in zip(runs, seconds, strict=True):
        curves.setdefault(name, []).append((count, each / count * 1e9))
    title = "One step of tumbling boxes, in float64 (Newton: float32)"
    draw("cost-against-size.png", curves, title=title, xlabel="bodies", ylabel="nanoseconds per body")


def free_bodies(count):
    start = ((0.0, 0.0, 0.0), (0.0, 0.0, 0.0, 1.0), (0.0, 0.0, 0.0), SPIN, MOMENTS)
    fields = zip((*STATE_FIELDS, "inertias"), start, strict=True)
    return {name: np.tile(value, (count, 1)) for name, value in fields} | {"masses": np.ones(count)}


def solve_with_scipy(count, tolerance):
    """The end attitude from Euler's equations, with the whole batch as one system, which is fastest."""
    a, b, c = MOMENTS

    def rates(_, state):
        x, y, z, w, p, q, r = state.reshape(7, count)
        turning = [
            w * p + y * r - z * q,
            w * q + z * p - x * r,
            w * r + x * q - y * p,
            -x * p - y * q - z * r,
        ]
        spinning = [(b - c) / a * q * r, (c - a) / b * r * p, (a - b) / c * p * q]
        return np.concatenate([0.5 * np.concatenate(turning), *spinning])

    start = np.repeat([0, 0, 0, 1, *SPIN], count)
    result = solve_ivp(rates, (0, SECONDS), start, "DOP853", t_eval=[SECONDS], rtol=tolerance, atol=tolerance)
    return result.y.reshape(7, count)[:4, 0]


def solve_with_world(world, bodies, steps):
    world.set(None, **{name: bodies[name] for name in STATE_FIELDS})
    world.step(steps)
    return world.quaternions[0]


def solve_with_mujoco(peer, steps):
    peer.reset()
    peer.step(steps)
    return peer.poses()[1][0]


def test_error_against_time(draw, race, report, sized, quick):
    count = sized(256)
    bodies = free_bodies(count)
    runs = []
    for rate in (30, 60) if quick else (30, 60, 120, 240, 480):
        steps = rate * SECONDS
        for method in ("euler", "verlet", "rk4"):
            world = make_world(bodies, dt=1 / rate, method=method, threads=1)
            runs.append((f"batchphys, {method}", functools.partial(solve_with_world, world, bodies, steps)))
        if peer := build_if_installed(report, MujocoRk4, bodies, 1 / rate):
            runs.append((peer.name, functools.partial(solve_with_mujoco, peer, steps)))
    for tolerance in (1e-3, 1e-5, 1e-7, 1e-9, 1e-11):
        runs.append(("solve_ivp, DOP853", functools.partial(solve_with_scipy, count, tolerance)))

    exact = solve_with_scipy(1, 1e-13)
    curves = {}
    for (name, run), seconds in zip(runs, race.medians(*(run for _, run in runs), rounds=3), strict=True):
        curves.setdefault(name, []).append((seconds / count * 1e6, np.degrees(angles_between(run(), exact))))
    draw(
        "error-against-time.png",
        curves,
        title=f"A free body after {SECONDS} s, in a batch of {count}, on one thread",
        xlabel="run time per body (microseconds)",
        ylabel="attitude error (degrees)",
    )
