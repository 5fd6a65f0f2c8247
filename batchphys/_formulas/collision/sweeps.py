"""The solver's passes over the contacts of one colour: to start them, and two in each substep."""

import functools
import math

from ..._trace.memory import Memory
from ..._trace.ops import Mask, Real, any_of, mapped, precision, select, sqrt, when, where
from ..algebra import ZERO, Vector
from ..contact.impact import RESTING_STEPS
from ..narrow.pair import greater, lesser
from ..scenery.tables import Coating
from . import meetings
from .constraint import CONSTRAINTS, ROUND, SAME_SIDE, Constraint, general_numbers, round_numbers
from .impulses import Friction, Limits, Softness, Visit
from .records import (
    FACET_COATINGS,
    LAST_FURTHER_OUTCOMES,
    LAST_OUTCOMES,
    MEETINGS,
    MOVERS,
    MOVES,
    VELOCITIES,
    FurtherOutcome,
    FurtherPoints,
    Meeting,
    Mover,
    Outcome,
    Settings,
)
from .rows import MASKS, ContactRows, Impulses

# An eighth of a cycle in a substep is about the stiffest that one sweep holds steady. Against something
# fixed it can be twice that, which keeps a pile from pressing its lowest bodies through the floor.
_BETWEEN_MOVERS, _AGAINST_FIXED = Softness.of(0.125, 10.0), Softness.of(0.25, 5.0)
# A contact bottoms out at this share of the thickness. With short steps it is less: what a body covers in one
# after falling through its own thickness on Earth.
_DEEPEST, _EARTH_GRAVITY = 0.1, 9.81
# Of that depth: the most that a step undoes. Along a chain of overlaps, the bodies keep some of that speed.
_PUSH_OUT = 0.15
_AS_GOOD_AS_FREE = 1e6  # times the speed that would just close a gap in a substep
_FAR = 1e9  # thicknesses
# Rounds over the points of one contact. Three leave a cube that lands flat with 0.1% of its speed.
_PUSH_ROUNDS, _RELAX_ROUNDS = 2, 3


def points_of(rows: ContactRows, meeting: Meeting) -> FurtherPoints:
    """Return the arms and the gaps of a contact."""
    if rows.kind == ROUND:
        return FurtherPoints((meeting.normal * meeting.reaches[0],), gaps=Vector((meeting.gap,)))
    return meetings.points_of(rows.memory, rows.pair, meeting)


def movers_of(rows: ContactRows) -> list[Mover]:
    """Return the two bodies. A facet has the coefficients of the place where it was found."""
    first, second = rows.gather(MOVERS)
    if rows.kind == ROUND:
        return [first, second]
    own = Coating(*(getattr(second, name) for name in Coating._fields))
    coating = when(second.copies < 0, lambda: FACET_COATINGS.read(rows.memory, rows.pair), own)
    return [first, second._replace(**coating._asdict())]


def coefficient(name: str, movers: list[Mover], settings: Settings) -> Real:
    """Return the world's value, or a plane's own, times the bodies' factors."""
    first, second = (getattr(mover, name) for mover in movers)
    return where(movers[1].copies > 0, getattr(settings, name), 1.0) * (first * second)


def resting_speed(movers: list[Mover]) -> Real:
    """Return the speed below which a touch is a rest, not an impact."""
    return greater(movers[0].kick_speed, movers[1].kick_speed) * RESTING_STEPS


def approach_speeds(constraint: Constraint, movers: list[Mover]) -> Vector:
    """Return how fast each point was closing at the start of the step."""
    twist = constraint.coupling.twist(*((mover.velocity, mover.spin) for mover in movers))
    return Vector(-point.direction.dot(twist) for point in constraint.points)


def start(memory: Memory, kind: int, resists_turning: bool) -> None:
    """Fill the rows, and apply the impulses that the last step ended with."""
    rows, settings = ContactRows(memory, kind, resists_turning), Settings.read(memory)
    meeting, movers = MEETINGS.read(memory, rows.pair), movers_of(rows)
    found, thickness = points_of(rows, meeting), meeting.thickness
    last = LAST_OUTCOMES.read(memory, rows.last_contact)
    if kind == ROUND:
        numbers = round_numbers(meeting, movers)
    else:
        numbers = general_numbers(meeting, found, movers, last.normal, settings.h)
    memory.write(CONSTRAINTS, numbers)
    constraint = Constraint.of(kind, numbers)
    slow = resting_speed(movers) * 0.5  # a method's lag adds at most as much again
    each = zip(found.gaps, approach_speeds(constraint, movers), strict=True)
    fresh = any_of(((gap > 0) | (speed > slow)) & (gap < math.inf) for gap, speed in each)
    memory.write(MASKS, (*(mover.inverse_mass > 0 for mover in movers), fresh))
    rows.write("gaps", finite_gaps(found.gaps, thickness))
    rows.write(
        "limits", Limits(*(coefficient(x, movers, settings) for x in ("friction", "rolling", "spinning")))
    )
    rows.write("deepest", lesser(thickness * _DEEPEST, sqrt(thickness * (2 * _EARTH_GRAVITY)) * settings.h))
    further = _last_further(rows, last)
    if kind != ROUND:
        rows.write("sunk", _sunk_by_turning(constraint, movers, last, further, found.gaps, settings.h))
    impulses = _last_impulses(rows, constraint, last, further, found, settings.substep)
    rows.write("impulses", impulses)
    rows.write("totals", mapped(lambda _: 0.0, impulses))
    rows.write("effort", 0.0)
    rows.apply(constraint, rows.gather(VELOCITIES), wrench_of(constraint, impulses))


def finite_gaps(gaps: Vector, thickness: Real) -> Vector:
    """Give the points that are not used a gap that their mass of zero can cancel."""
    return Vector((gaps[0], *(lesser(gap, thickness * _FAR) for gap in gaps[1:])))


def wrench_of(constraint: Constraint, impulses: Impulses) -> Vector:
    """Return the sum of a contact's impulses."""
    wrench = impulses.friction.wrench
    for point, push in zip(constraint.points, impulses.pushes, strict=True):
        wrench = wrench.plus_scaled(point.direction, push)
    return wrench


def _goes_on(constraint: Constraint, last: Outcome) -> Mask:
    """Say whether the two met in the last step, from the same side."""
    return last.normal.dot(constraint.coupling.frame[2]) > SAME_SIDE


def _last_further(rows: ContactRows, last: Outcome) -> FurtherOutcome:
    none = FurtherOutcome()
    if not rows.has_further:
        return none
    return when(
        last.has_further > 0, lambda: LAST_FURTHER_OUTCOMES.read(rows.memory, rows.last_contact), none
    )


def _sunk_by_turning(
    constraint: Constraint, movers: list[Mover], last: Outcome, further: FurtherOutcome, gaps: Vector, h: Real
) -> Real:
    """The lowest point of a wobbling rim runs round it, and ends below the points that were held up."""
    coupling = constraint.coupling
    foreseen = functools.reduce(lesser, (0.0, last.gap, *further.gaps))
    tilts = (Vector((coupling.frame @ mover.spin)[:2]) for mover in movers)
    swung = sqrt(
        sum(x.dot(x) * side.arm.dot(side.arm) for x, side in zip(tilts, coupling.sides, strict=True))
    )
    sunk = lesser(greater(foreseen - functools.reduce(lesser, gaps), 0.0), swung * h)
    return where(_goes_on(constraint, last), sunk, 0.0)


def _last_impulses(
    rows: ContactRows,
    constraint: Constraint,
    last: Outcome,
    further: FurtherOutcome,
    found: FurtherPoints,
    substep: Real,
) -> Impulses:
    """Each of the last step's points hands its push to the nearest of this step's."""
    frame, (arms, _, gaps) = constraint.coupling.frame, found
    pushes = Vector((0.0,) * len(arms))
    for old, load in zip((last.arm, *further.arms), (last.load, *further.loads), strict=True):
        nearest, least = Vector(float(i == 0) for i in range(len(arms))), (arms[0] - old).dot(arms[0] - old)
        for index in range(1, len(arms)):
            distance = (arms[index] - old).dot(arms[index] - old)
            choice = Vector(float(i == index) for i in range(len(arms))), distance
            nearest, least = select((distance < least) & (gaps[index] < math.inf), choice, (nearest, least))
        pushes = pushes.plus_scaled(nearest, load)
    friction = Friction(
        Vector((frame @ last.friction)[:2]), frame @ further.torque if rows.has_further else ZERO
    )
    scale = where(_goes_on(constraint, last), substep, 0.0)
    return rows.trimmed("impulses", mapped(lambda load: load * scale, Impulses(pushes, friction)))


def push(memory: Memory, kind: int, resists_turning: bool) -> None:
    """Before the bodies move: let each point close its gap and no more, and undo some of any overlap.

    The spring bottoms out, so no speed or load forces a body through.
    """
    rows, settings = ContactRows(memory, kind, resists_turning), Settings.read(memory)
    constraint, motions = Constraint.read(memory, kind), rows.gather(VELOCITIES)
    visit = Visit(constraint.mobility, constraint.coupling.twist(*motions))
    both_move = rows.mask(0) & rows.mask(1)
    rate, scale = select(both_move, _BETWEEN_MOVERS, _AGAINST_FIXED)
    gaps, impulses, deepest = rows.read("gaps"), rows.read("impulses"), rows.read("deepest")
    pushes = list(impulses.pushes)
    fastest = deepest * (_PUSH_OUT / settings.h) + rows.read("sunk") * (1.0 / settings.h)
    rounding = deepest * math.sqrt(precision(deepest).eps)  # a point that has just arrived is about here
    for index in _turns(constraint, _PUSH_ROUNDS):
        point, gap, old = constraint.points[index], gaps[index], pushes[index]
        halting, closing = visit.rigid_push(point, old, 0.0), point.mass * (1.0 / settings.substep)
        spring = lesser((halting - closing * (gap * rate)) * scale, halting + point.mass * fastest)
        bottomed = halting - closing * greater(gap + deepest, 0.0)
        new = where(gap > rounding, halting - closing * gap, greater(spring, bottomed))
        pushes[index] = visit.replace(point.direction, old, greater(new, 0.0))
    memory.write("impulses", tuple(pushes))
    rows.apply(constraint, motions, visit.change)


def relax(memory: Memory, kind: int, resists_turning: bool) -> None:
    """After they have moved: take back the speed that undid the overlap, and apply friction."""
    rows, settings = ContactRows(memory, kind, resists_turning), Settings.read(memory)
    constraint, motions = Constraint.read(memory, kind), rows.gather(VELOCITIES)
    visit = Visit(constraint.mobility, constraint.coupling.twist(*motions))
    moved, old = constraint.coupling.twist(*rows.gather(MOVES)), rows.read("impulses")
    gaps = Vector(
        x.direction.dot(moved, gap) for x, gap in zip(constraint.points, rows.read("gaps"), strict=True)
    )
    # A contact that nothing has slowed yet keeps its speed, from which it will bounce.
    held_back = sum(old.pushes) * constraint.mobility[2][2]
    slowed = held_back * (settings.substep * _AS_GOOD_AS_FREE) > abs(gaps[0])
    pushes, haste = list(old.pushes), where(slowed, 1.0, _AS_GOOD_AS_FREE) / settings.substep
    for index in _turns(constraint, _RELAX_ROUNDS):
        point = constraint.points[index]
        rigid = visit.rigid_push(point, pushes[index], -(greater(gaps[index], 0.0) * haste))
        pushes[index] = visit.replace(point.direction, pushes[index], greater(rigid, 0.0))
    friction = visit.rub(
        constraint.points, Vector(pushes), constraint.masses, rows.read("limits"), old.friction
    )
    impulses = Impulses(Vector(pushes), friction)
    totals = mapped(lambda total, more: total + more, rows.read("totals"), impulses)
    rows.write("effort", sum(old.pushes, rows.read("effort")))
    rows.write("gaps", gaps)
    rows.write("impulses", impulses)
    rows.write("totals", totals)
    rows.apply(constraint, motions, visit.change)


def _turns(constraint: Constraint, rounds: int) -> list[int]:
    """Return the order in which the points are visited."""
    count = len(constraint.points)
    return list(range(count)) * (rounds if count > 1 else 1)
