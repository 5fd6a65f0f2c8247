"""Close the gap in a joint without giving its bodies speed, and notice one that opens all the same."""

from typing import Any

from ..._trace.ops import Mask, Real, mapped, multiply_add, sqrt, where
from ..algebra import ZERO, Vector
from ..collision.coupling import halves, symmetric
from ..collision.records import VELOCITIES
from ..narrow.pair import greater
from . import wheels
from .block import Bounded
from .bounds import clamped
from .geometry import FADING_TURN, geometry
from .records import DISTANCE, HINGE, NUDGES
from .rows import Hold, JointRows

_CLOSING = 0.4  # of a gap, in one substep. Neighbours nudge a body as well, so the whole would overshoot
# A nudge moves a body at no more than this speed plus this rate times the gap, so that wide gaps close in a
# fraction of a second; and turns it by no more than so many radians, for which it is still linear.
_NUDGE_SPEED, _NUDGE_RATE, _NUDGE_TURN = 3.0, 10.0, 0.05
# Of the size of a joint and its bodies. An anchor on the axis of a wheel does not whirl at all.
_WIDE_GAP, _WIDE_WHIRL = 0.25, 0.002


def _errors(rows: JointRows, hold: Hold) -> Vector:
    """Return how far each row is from what it allows."""
    values = hold.rows.values
    if not rows.has_coordinate:
        return values
    lower, upper, *_ = rows.read("bounds")
    return Vector((*values[:-1], values[-1] - clamped(values[-1], lower, upper)))


def _gap(rows: JointRows, hold: Hold) -> Real:
    return halves(hold.wrench(_errors(rows, hold)))[0].length()


def nudge(rows: JointRows, hold: Hold, nudges: tuple[Any, Any], leaves_tilt: Mask, substep: Real) -> None:
    """Add to the bodies' nudges, which are shared out as an impulse would be."""
    errors, bounded = hold.rows.values, None
    if rows.form == HINGE:
        errors = errors.zeroed((False, False, False, leaves_tilt, leaves_tilt, False))
    if rows.has_coordinate:
        bounded = _within(*((limit - errors[-1]) * _CLOSING for limit in rows.read("bounds")[:2]))
        errors = Vector((*errors[:-1], 0.0))
    rates = hold.rates(hold.twist(nudges)).plus_scaled(errors, _CLOSING)
    impulses = rows.read("block").impulses(rates, Vector((0.0,) * len(errors)), bounded)
    steps = hold.pushed(((ZERO, ZERO),) * 2, hold.wrench(impulses))
    farthest = (_gap(rows, hold) * _NUDGE_RATE + _NUDGE_SPEED) * substep
    shift, turn = (greater(a.dot(a), b.dot(b)) for a, b in zip(*steps, strict=True))
    share = 1.0 / sqrt(greater(greater(shift / (farthest * farthest), turn * _NUDGE_TURN**-2), 1.0))
    rows.write_motions(NUDGES, mapped(lambda old, step: multiply_add(step, share, old), nudges, steps))


def _within(least: Real, most: Real) -> Bounded:
    return lambda change, mass: clamped(0.0, (least - change) * mass, (most - change) * mass)


def is_giving_way(rows: JointRows, substep: Real) -> Mask:
    """Say whether its gap is wide and has grown in this step, or something whirls too fast to be followed."""
    hold, placed = rows.read("hold"), rows.read("placement")
    size = rows.read("bounds").upper if rows.form == DISTANCE else 0.0
    for arm, (masses, inertia) in zip(placed.arms, hold.responses, strict=True):
        trace = sum(row[axis] for axis, row in enumerate(symmetric(inertia, 3)))
        size += sqrt(arm.dot(arm, where(trace > 0, sum(masses) / trace, 0.0)))  # with its radius of gyration
    before = _gap(rows, hold._replace(rows=geometry(rows.form, placed)))
    lost, wide = _gap(rows, hold) > greater(before, size * _WIDE_GAP), size * _WIDE_WHIRL
    (_, first), (_, second) = rows.motions(VELOCITIES)
    for arm, spin in zip(hold.rows.arms, (first, second), strict=True):
        turn = spin * substep
        lost = lost | (
            (turn.dot(turn) > FADING_TURN**2) & (turn.cross(arm).dot(turn.cross(arm)) > wide * wide)
        )
    if rows.form == HINGE:
        lost = lost | wheels.is_lost(hold, (first, second), rows.flags.locked, substep)
    return lost & (size > 0)
