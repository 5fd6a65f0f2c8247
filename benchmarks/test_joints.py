"""Bars on ball joints: chains released level (60 Hz, 5 s), per step; and a pendulum (240 Hz)."""

import pytest

from .linkages import ROUND_STEPS, Ours, Rapier, bar, level_chains, seconds_per_step, states, swing
from .scenes import describe

STEPS = 300
LEAST_SPEED = 3  # times that of Rapier's default solver, with no larger gaps
VARIANTS = [(dtype, substeps) for substeps in (4, 3, 2) for dtype in ("float64", "float32")]
WATCHED_CHAINS = 8  # all move alike, and reading Rapier's bodies takes longer than its step
BROKEN_GAP = 0.5  # of a link's length: no engine that joins bodies comes near this
MOST_PERIOD_ERROR = 0.5  # percent
# The fastest of 40 mixes of substeps and sweeps that leaves no larger gaps than the default does.
CHAIN_SOLVERS = {
    "Rapier": {},
    "Rapier, tuned": {"num_solver_iterations": 2, "num_internal_pgs_iterations": 3},
}
# The sweep that takes back the speed of a correction is what drains a swing.
BAR_SOLVERS = {"Rapier": {}, "Rapier, no relaxing": {"num_internal_stabilization_iterations": 0}}


@pytest.fixture
def backend(quick):
    """A quick run would spend its time compiling."""
    return "numpy" if quick else "numba"


def installed_rapiers(chains, solvers, report):
    try:
        return {name: Rapier(chains, **options) for name, options in solvers.items()}
    except pytest.skip.Exception as missing:
        report.note(f"Skipped: {missing.msg}")
        return {}


def test_chains_against_rapier(report, sized, quick, backend):
    steps, variants = (ROUND_STEPS, VARIANTS[:1]) if quick else (STEPS, VARIANTS)
    timed, watched = level_chains(sized(1_000)), level_chains(WATCHED_CHAINS)

    def engines(chains):
        ours = {(dtype, substeps): Ours(chains, dtype, backend, substeps) for dtype, substeps in variants}
        return ours | installed_rapiers(chains, CHAIN_SOLVERS, report)

    racing = engines(timed)
    seconds = dict(zip(racing, seconds_per_step(list(racing.values()), steps // ROUND_STEPS), strict=True))
    paths = {name: list(states(engine, steps)) for name, engine in engines(watched).items()}
    gaps = {name: max(map(watched.largest_gap, path)) for name, path in paths.items()}
    losses = {name: watched.energy_lost(path) for name, path in paths.items()}
    for name, engine in racing.items():
        assert max(gaps[name], timed.largest_gap(engine.state())) < BROKEN_GAP * timed.length, name
    peers = [name for name in racing if name not in variants]
    for own in variants:
        case = f"chains of five: {describe(timed.count, backend, threads=1, dtype=own[0])}, {own[1]} substeps"
        if not peers:
            report.amount(case, 1e3 * seconds[own], "ms")
            report.amount("  largest gap", 1e3 * gaps[own], "mm")
        for peer in peers:
            speed, error = (None, None) if CHAIN_SOLVERS[peer] else (LEAST_SPEED, 1)
            report.speed(case, seconds[own], peer, seconds[peer], speed)
            report.error("  largest gap", gaps[own], peer, gaps[peer], error)
            report.share("  energy lost", losses[own], peer, losses[peer])
    report.note("Times are totals over interleaved half seconds. Gaps are between anchors, on 0.5 m links")
    report.note("Rapier works in float32, with no colliders. Tuned, it takes 2 substeps of 3 sweeps")


@pytest.mark.parametrize("length", [0.01, 0.1, 1.0, 10.0])
def test_swinging_bar(report, quick, backend, length):
    scene, periods = (bar(0.01), 2) if quick else (bar(length), 10)
    ours = swing(scene, Ours(scene, backend=backend), periods)
    assert abs(ours.period_error) < 0.1
    case = f"a bar of {scene.length:g} m, from 1 rad"
    peers = installed_rapiers(scene, BAR_SOLVERS, report)
    report.amount(f"{case}: error of its period", 100 * abs(ours.period_error), "%", MOST_PERIOD_ERROR)
    if not peers:
        report.amount("  energy lost", 100 * ours.energy_lost, "%")
    for peer, engine in peers.items():
        theirs = swing(scene, engine, periods)
        report.share("  error of its period", ours.period_error, peer, theirs.period_error)
        report.share(
            "  energy lost", ours.energy_lost, peer, theirs.energy_lost, None if BAR_SOLVERS[peer] else 1
        )
    report.note("The first period is held to the elliptic integral. Energy is lost over ten periods")
