"""The solver's last pass over the contacts of one colour: bounce, and write down what happened."""

import functools
import math
import operator
from typing import NamedTuple

from ..._trace.memory import Memory
from ..._trace.ops import Mask, Real, any_of, count_up, mapped, sqrt, when, where
from ..algebra import Vector
from ..narrow.pair import greater, lesser
from .constraint import ROUND, Constraint
from .coupling import halves
from .impulses import Friction, Visit
from .records import (
    FURTHER,
    FURTHER_OUTCOMES,
    MEETINGS,
    NOT_PUSHED,
    OUTCOMES,
    VELOCITIES,
    FurtherOutcome,
    Outcome,
    Settings,
)
from .rows import FRESH, ContactRows, Impulses
from .sweeps import approach_speeds, coefficient, finite_gaps, movers_of, points_of, resting_speed, wrench_of

_BOUNCE_ROUNDS = 12  # over the points of one contact, so that a box that lands flat leaves flat
_SOONEST = 1e-30  # the fraction of an arrival at the very start, since zero stands for none


class _Approach(NamedTuple):
    """How the two bodies came together at the start of the step."""

    gaps: Vector
    speeds: Vector
    fall: Real  # what their loads add to those speeds in the step
    resting_speed: Real
    restitution: Real


def finish(memory: Memory, kind: int, resists_turning: bool) -> None:
    """Bounce, tell each body when it was first pushed and how hard it was hit, and write the outcome."""
    rows, settings = ContactRows(memory, kind, resists_turning), Settings.read(memory)
    totals = rows.read("totals")
    pushed = sum(totals.pushes, rows.read("effort")) > 0
    steady = 0.0, 0.0, False, totals
    arrival, hardest, bounced, totals = when(
        pushed & rows.mask(FRESH), lambda: _arrive(rows, settings), steady
    )
    arrival = where(pushed, arrival, NOT_PUSHED)
    for end, old in enumerate(rows.gather(VELOCITIES)):
        marks = lesser(old.arrival, arrival), greater(old.impact_speed, hardest)
        rows.write_velocities(end, marks, VELOCITIES.columns.arrival)
    # The impulses of a bounce say nothing about the next step.
    loads = mapped(lambda x: x * where(bounced, 0.0, 1.0 / settings.substep), rows.read("impulses"))
    means = mapped(lambda total: total * (1.0 / settings.h), rows.trimmed("totals", totals))
    _write_outcome(rows, Constraint.read(memory, kind), loads, means)


def _arrive(rows: ContactRows, settings: Settings) -> tuple[Real, Real, Mask, Impulses]:
    """Return when the first point arrived, the hardest hit, whether it bounced, and the totals after that."""
    constraint = Constraint.read(rows.memory, rows.kind)
    movers, totals = movers_of(rows), rows.read("totals")
    meeting = MEETINGS.read(rows.memory, rows.pair)
    approach = _Approach(
        finite_gaps(points_of(rows, meeting).gaps, meeting.thickness),
        approach_speeds(constraint, movers),
        meeting.normal.dot(movers[0].kick - movers[1].kick),
        resting_speed(movers),
        coefficient("restitution", movers, settings),
    )
    speeds, fractions = _arrivals(approach, settings)
    hits = [(push > 0) & (x > approach.resting_speed) for push, x in zip(totals.pushes, speeds, strict=True)]
    hardest = functools.reduce(greater, (where(hit, x, 0.0) for hit, x in zip(hits, speeds, strict=True)))

    def bounce() -> Impulses:
        motions = rows.gather(VELOCITIES)
        more = _bounce(
            rows, constraint, approach, constraint.coupling.twist(*motions), speeds, hits, settings
        )
        rows.apply(constraint, motions, wrench_of(constraint, more))
        return mapped(operator.add, totals, more)

    bounces = any_of(hits) & (approach.restitution > 0)
    return functools.reduce(lesser, fractions), hardest, bounces, when(bounces, bounce, totals, rare=True)


def _arrivals(approach: _Approach, settings: Settings) -> tuple[list[Real], list[Real]]:
    """Return each point's true speed as it arrives, from v^2 = u^2 + 2 a s, and when in the step that is."""
    speeds, fractions, lag = [], [], approach.fall * settings.velocity_lag
    for gap, stored in zip(approach.gaps, approach.speeds, strict=True):
        first = stored + lag
        gained = greater(gap, 0.0) * approach.fall * (2.0 / settings.h)
        speed = where((first > 0) | (gained > 0), sqrt(greater(first * first + gained, 0.0)), 0.0)
        # A method whose velocities lag moves in a line, at the velocity of the end of the step.
        mean = where(settings.velocity_lag > 0, first + lag, (first + speed) * 0.5)
        fraction = where(mean * settings.h > gap, greater(gap / (mean * settings.h), _SOONEST), 1.0)
        speeds.append(speed)
        fractions.append(where((gap > 0) | (speed > approach.resting_speed), fraction, 0.0))
    return speeds, fractions


def _bounce(
    rows: ContactRows,
    constraint: Constraint,
    approach: _Approach,
    twist: Vector,
    speeds: list[Real],
    hits: list[Mask],
    settings: Settings,
) -> Impulses:
    """Return the impulses of Newton's law, cut short where they would give more energy than was taken."""
    points, targets, wanted, struck, taken = constraint.points, [], 0.0, 0.0, 0.0
    each = zip(
        points, speeds, hits, approach.speeds, rows.read("gaps"), rows.read("totals").pushes, strict=True
    )
    for point, speed, hit, stored, gap, total in each:
        leaving = greater(approach.restitution * speed + approach.fall * settings.velocity_lag, 0.0)
        targets.append(where(hit, leaving, greater(gap, 0.0) * (-1.0 / settings.substep)))
        stopped = stored + approach.fall
        wanted += where(hit & (stopped > 0), total * leaving * (leaving / stopped), 0.0)
        struck += where(hit & (stopped > 0), total * stopped, 0.0)
        taken += total * (stopped - point.direction.dot(twist))
    # All are twice an energy. Points that were parting when the step began have given some back already.
    owed = wanted * where(taken < struck, greater(taken, 0.0) / struck, 1.0)

    def wrench(pushes: Vector) -> Vector:
        return wrench_of(constraint, Impulses(pushes, Friction()))

    def improve(_: Real, old: Vector) -> Vector:
        visit = Visit(constraint.mobility, twist, wrench(old))
        return Vector(
            visit.replace(point.direction, push, greater(visit.rigid_push(point, push, target), 0.0))
            for point, push, target in zip(points, old, targets, strict=True)
        )

    none = Vector(rows.memory.trace.symbol(0.0) for _ in points)
    pushes = improve(0.0, none) if rows.kind == ROUND else count_up(_BOUNCE_ROUNDS, improve, none)
    # Twice the gain, for a share s of them, is a s^2 + 2 b s.
    whole = wrench(pushes)
    a, b = whole.dot(constraint.mobility @ whole), whole.dot(twist)
    share = where(a + 2.0 * b > owed, (sqrt(greater(b / a * (b / a) + owed / a, 0.0)) - b / a), 1.0)
    pushes = pushes * share
    visit = Visit(constraint.mobility, twist, wrench(pushes))
    return Impulses(pushes, visit.rub(points, pushes, constraint.masses, rows.read("limits"), Friction()))


def _write_outcome(rows: ContactRows, constraint: Constraint, loads: Impulses, means: Impulses) -> None:
    memory, coupling, gaps = rows.memory, constraint.coupling, rows.read("gaps")
    to_world = coupling.frame.T
    arms: tuple[Vector, ...] = (coupling.frame[2] * coupling.first.arm[2],)
    if rows.kind != ROUND:
        arms = points_of(rows, MEETINGS.read(memory, rows.pair)).arms
    friction, mean_friction = (to_world @ halves(x.friction.wrench)[0] for x in (loads, means))
    first = (coupling.frame[2], loads.pushes[0], friction, float(rows.has_further), arms[0], gaps[0])
    OUTCOMES.write(memory, rows.contact, Outcome(*first, mean_friction, means.pushes[0]))
    if rows.has_further:
        force, moment = halves(wrench_of(constraint, means))
        further = FurtherOutcome(gaps=Vector((math.inf,) * FURTHER))
        if rows.kind != ROUND:
            further = FurtherOutcome(
                arms[1:], Vector(loads.pushes[1:]), gaps=Vector(gaps[1:]), mean_loads=Vector(means.pushes[1:])
            )
        moment = to_world @ (coupling.first.arm.cross(force) + moment)
        FURTHER_OUTCOMES.write(
            memory,
            rows.contact,
            further._replace(torque=to_world @ loads.friction.torque, mean_moment=moment),
        )
