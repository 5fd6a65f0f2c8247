"""Whole missions under error control."""

import numpy as np
import pytest

from . import orbits, rocket, rocket_by_hand
from .scenes import describe

ROUNDS = 3  # the rivals take seconds
TIGHTER = 1e4  # than the study's tolerances, for a reference that is right to about a millimetre
BY_HAND_ERROR = 5.0  # metres; it is of first order, because a fixed step straddles the end of the rail
PERIODS = 10
TOLERANCES = 1e-7 / 2 ** np.arange(24)  # ours is the first of these whose errors are no worse than the peer's


def mean_seconds(race, quick, *runs):
    """Return the mean time of each run, and the last result of each."""
    rounds, results = 1 if quick else ROUNDS, {}
    totals = race.totals(*(lambda run=run: results.update({run: run()}) for run in runs), rounds=rounds)
    return [total / rounds for total in totals], [results[run] for run in runs]


def test_rocket_study(race, report, sized, quick):
    pytest.importorskip("numba")
    count = sized(5000)
    fine = rocket.fly(count, TIGHTER)
    if not quick:
        rocket_by_hand.fly(1)  # compiles
    seconds, landings = mean_seconds(
        race, quick, lambda: rocket.fly(count), lambda: rocket_by_hand.fly(count)
    )
    error, error_by_hand = (np.linalg.norm(points - fine, axis=1).max() for points in landings)
    assert error < 1
    assert error_by_hand < BY_HAND_ERROR
    case = f"{describe(count, threads=1)}, a rocket's flight"
    report.speed(case, seconds[0] / count, "by hand", seconds[1] / count, 10)
    report.note(f"The worst landing is {error:.2f} m off; by hand, {error_by_hand:.2f} m.")


@pytest.mark.parametrize(
    ("peer", "integrator", "tolerance", "in_step", "target"),
    [
        ("SciPy", orbits.with_scipy, 1e-11, False, 4),
        ("SciPy", orbits.with_scipy, 1e-9, True, None),
        ("heyoka", orbits.with_heyoka, 1e-8, False, None),
    ],  # each tolerance leaves a worst error near a millionth of an orbit's size
    ids=["scipy", "scipy-in-step", "heyoka"],
)
def test_eccentric_orbits(race, report, sized, quick, peer, integrator, tolerance, in_step, target):
    for module in ("numba", peer.lower()):
        pytest.importorskip(module)
    count = sized(1000)
    swarm = orbits.Orbits(count, 1 if quick else PERIODS, in_step)
    theirs = integrator(swarm, tolerance)
    allowed = swarm.errors(theirs())
    assert allowed[0] < 1e-4
    candidates = (orbits.with_batchphys(swarm, each) for each in TOLERANCES)
    ours = next(run for run in candidates if (swarm.errors(run()) <= allowed).all())

    seconds, ends = mean_seconds(race, quick, ours, theirs)
    kind = "orbits in step" if in_step else "orbits"
    case = f"{describe(count, threads=1)}, {kind}"
    report.speed(case, seconds[0] / count, peer, seconds[1] / count, target)
    errors = ["{:.1e} and {:.1e}".format(*swarm.errors(end)) for end in ends]
    report.note(f"The worst and median errors of {kind} are {errors[0]}; {peer}'s, {errors[1]}.")
