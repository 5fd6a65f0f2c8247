"""The solver's passes over the joints of one colour.

A substep is one of RATTLE (Andersen 1983): an impulse that keeps the joint closed through the move, and then
one that takes away the velocity which would open it. Each half starts from the impulses of the last.
"""

import functools
from collections.abc import Callable
from typing import Any

from ..._trace.memory import Memory
from ..._trace.ops import Mask, Real, any_of, mapped, multiply_add, only_when, select, sqrt, when, where
from ..algebra import ZERO, Vector
from ..collision.coupling import NO_WRENCH, halves
from ..collision.records import COURSES, MOVERS, VELOCITIES, Course, Mover, Role, Settings, has_role
from ..narrow.pair import greater, lesser
from .block import Block, Bounded
from .bounds import Bounds, clamped, length_after
from .flutter import FLUTTERING, Flutter, damped, of_turning
from .geometry import Placement, curvatures, geometry, last_angle
from .records import (
    DISTANCE,
    HINGE,
    IDENTITY,
    LAST_STATES,
    LINKS,
    NUDGES,
    PARAMETERS,
    STANCES,
    STATES,
    JointState,
    Link,
    Nudge,
    Stance,
)
from .rows import JOINT_MASKS, Flags, Hold, JointRows

_CLOSING = 0.4  # of a gap, in one substep. Neighbours nudge a body as well, so the whole would overshoot
# A nudge moves a body at no more than this speed plus this rate times the gap, so that wide gaps close in a
# fraction of a second; and turns it by no more than so many radians, for which it is still linear.
_NUDGE_SPEED, _NUDGE_RATE, _NUDGE_TURN = 3.0, 10.0, 0.05
_WORLD = Course(quaternion=IDENTITY, role=float(Role.PRESENT))


def start(memory: Memory, form: int) -> None:
    """Fill the rows."""
    rows, settings = JointRows(memory, form), Settings.read(memory)
    state, courses = LAST_STATES.read(memory, rows.place), rows.gather(COURSES, _WORLD)
    dynamic = [has_role(course.role, Role.DYNAMIC) for course in courses]
    moves = any_of(x & has_role(course.role, Role.LIVE) for x, course in zip(dynamic, courses, strict=True))
    active = moves & (lesser(courses[0].role, courses[1].role) > 0) & (state.broken == 0)

    def fill() -> Mask:
        joint, (first, second) = PARAMETERS.read(memory, rows.place), courses
        between, quaternions = first.position - second.position, (first.quaternion, second.quaternion)
        placed = Placement.of(joint, between, quaternions)
        rows.write("placement", placed)
        hold, impulses = rows.read("hold"), Vector(state.loads[: len(rows.read("impulses"))])
        rows.write("impulses", impulses * (settings.substep * 0.5))
        rows.write("total", NO_WRENCH)
        rows.write("strength", (joint.break_force * settings.h, joint.break_torque * settings.h))
        if rows.has_coordinate:
            rows.write("bounds", Bounds.of(form, joint, state, settings.h))
        if form == HINGE:
            values = Vector((*hold.rows.values[:-1], last_angle(joint, state)))
            rows.write("hold", hold._replace(rows=hold.rows._replace(values=values)))
        movers, links = rows.gather(MOVERS, Mover()), rows.gather(LINKS, Link())
        rows.write("flutter", _flutter(rows, placed, movers))
        locks = (sum(x.angular_locks) + (3.0 - sum(y.free_axes)) for x, y in zip(links, movers, strict=True))
        return any_of(x & (count > 0) for x, count in zip(dynamic, locks, strict=True))

    memory.write(JOINT_MASKS, Flags(active, active, when(active, fill, False), *dynamic))


def _flutter(rows: JointRows, placed: Placement, movers: tuple[Mover, Mover]) -> Flutter:
    first, second = (of_turning(arm, x.inverse_inertia) for arm, x in zip(placed.arms, movers, strict=True))
    if rows.form == DISTANCE:
        inverse_mass, length = movers[0].inverse_mass + movers[1].inverse_mass, placed.gap.length()
        in_line = (rows.ends.first_is_shared | rows.ends.second_is_shared) & (length > 0)
        return Flutter(first, second, where(in_line, 2.0 * inverse_mass / length, 0.0))
    # A body with no other joint can only swing about this one, with all its mass.
    return Flutter(
        where(rows.ends.first_is_shared, first, 0.0), where(rows.ends.second_is_shared, second, 0.0)
    )


def _pass(visit: Callable[[JointRows, Settings], None]) -> Callable[[Memory, int], None]:
    """Make a formula of something that is done for the joints that are active."""

    @functools.wraps(visit)
    def formula(memory: Memory, form: int) -> None:
        rows = JointRows(memory, form)
        only_when(rows.flags.active, lambda: visit(rows, Settings.read(memory)))

    return formula


@_pass
def aim(rows: JointRows, _: Settings) -> None:
    """Follow the bodies to where they now are, and apply the last impulses there."""
    first, second = stances = rows.gather(STANCES, Stance())
    placed = rows.read("placement").moved(first.shift - second.shift, (first.turn, second.turn))
    found = geometry(rows.form, placed, rows.read("hold").rows.values[-1])
    hold = Hold(found, tuple(stance[2:] for stance in stances))
    rows.write("hold", hold)
    rows.write(
        "block", Block.of(found.directions, hold.coupling.mobility(isotropic=False), rows.flags.locked)
    )
    rows.write_motions(VELOCITIES, hold.pushed(rows.motions(VELOCITIES), hold.wrench(rows.read("impulses"))))


@_pass
def push(rows: JointRows, settings: Settings) -> None:
    """Before the bodies move: keep the joint from opening on the way, and close some of any gap."""
    hold, motions, substep = rows.read("hold"), rows.motions(VELOCITIES), settings.substep
    if rows.form in FLUTTERING:
        impulse = halves(hold.wrench(rows.read("impulses")))[0]
        motions = damped(rows.form, rows.read("flutter"), hold, motions, impulse, substep)
    twist = hold.twist(motions)
    first, second = rows.gather(NUDGES, Nudge())
    spins, wobbles = (motions[0][1], motions[1][1]), (first.wobble, second.wobble)
    bend = curvatures(rows.form, hold.rows, twist, spins, wobbles, substep)
    _solve(rows, hold, motions, hold.rates(twist).plus_scaled(bend, substep * 0.5), substep)
    only_when(rows.flags.holds, lambda: _nudge(rows, hold, (first[:2], second[:2]), substep))
    if rows.form == DISTANCE:
        rows.write("bounds", rows.read("bounds").later(substep))


@_pass
def relax(rows: JointRows, settings: Settings) -> None:
    """After they have moved: take away the velocity that would open it."""
    hold, motions = rows.read("hold"), rows.motions(VELOCITIES)
    _solve(rows, hold, motions, hold.rates(hold.twist(motions)), settings.substep)


def _solve(rows: JointRows, hold: Hold, motions: tuple[Any, Any], rates: Vector, substep: Real) -> None:
    """Find the impulses of half a substep. One that would break the joint is cut short."""
    old, total, bounded = rows.read("impulses"), rows.read("total"), None
    if rows.has_coordinate:
        bounded = functools.partial(rows.read("bounds").impulse, hold.rows.values[-1], substep)
    new = select(rows.flags.holds, rows.read("block").impulses(rates, old, bounded), _zeros(old))
    parts = zip(halves(total), halves(hold.wrench(new)), rows.read("strength"), strict=True)
    loads = [(before, more, most) for before, more, most in parts if not isinstance(before[0], float)]
    over = [(before + more).dot(before + more) > most * most for before, more, most in loads]

    def snap() -> Vector:
        rows.memory.write(JOINT_MASKS, (False,))
        shares = (
            where(passed, clamped((most - before.length()) / more.length(), 0.0, 1.0), 1.0)
            for passed, (before, more, most) in zip(over, loads, strict=True)
        )
        return new * functools.reduce(lesser, shares)

    new = when(any_of(over), snap, new, rare=True)
    rows.write("impulses", new)
    rows.write("total", total + hold.wrench(new))
    rows.write_motions(VELOCITIES, hold.pushed(motions, hold.wrench(new - old)))


def _zeros(like: Vector) -> Vector:
    return mapped(lambda _: 0.0, like)


def _nudge(rows: JointRows, hold: Hold, nudges: tuple[Any, Any], substep: Real) -> None:
    errors, bounded = hold.rows.values, None
    if rows.has_coordinate:
        bounds, value = rows.read("bounds"), errors[-1]
        errors = Vector((*errors[:-1], value - clamped(value, bounds.lower, bounds.upper)))
        bounded = _within(*((limit - value) * _CLOSING for limit in bounds[:2]))
    to_close = Vector((*errors[:-1], 0.0)) if bounded else errors
    rates = hold.rates(hold.twist(nudges)).plus_scaled(to_close, _CLOSING)
    impulses = rows.read("block").impulses(rates, _zeros(errors), bounded)
    steps = hold.pushed(((ZERO, ZERO),) * 2, hold.wrench(impulses))
    farthest = (halves(hold.wrench(errors))[0].length() * _NUDGE_RATE + _NUDGE_SPEED) * substep
    shift, turn = (greater(a.dot(a), b.dot(b)) for a, b in zip(*steps, strict=True))
    excess = greater(greater(shift / (farthest * farthest), turn * _NUDGE_TURN**-2), 1.0)
    share = 1.0 / sqrt(excess)
    rows.write_motions(NUDGES, mapped(lambda old, step: multiply_add(step, share, old), nudges, steps))


def _within(least: Real, most: Real) -> Bounded:
    return lambda change, mass: clamped(0.0, (least - change) * mass, (most - change) * mass)


def finish(memory: Memory, form: int) -> None:
    """Write down what happened, and tell the bodies that they were pushed."""
    rows, settings = JointRows(memory, form), Settings.read(memory)
    last, flags = LAST_STATES.read(memory, rows.place), rows.flags
    force, torque = select(last.broken > 0, (ZERO, ZERO), (last.force, last.torque))

    def outcome() -> JointState:
        total, impulses = rows.read("total"), rows.read("impulses")
        loads = impulses * where(flags.holds, 2.0 / settings.substep, 0.0)
        coordinate = rows.read("hold").rows.values[-1] if rows.has_coordinate else 0.0
        if form == DISTANCE:
            coordinate = length_after(PARAMETERS.read(memory, rows.place), last, settings.h)
        rows.write_motions(VELOCITIES, ((0.0,), (0.0,)), VELOCITIES.columns.arrival)
        loads = Vector((*loads, *NO_WRENCH)[: len(NO_WRENCH)])
        return JointState(
            loads, *halves(total * (1.0 / settings.h)), coordinate, 1.0, where(flags.holds, 0.0, 1.0)
        )

    STATES.write(memory, rows.place, when(flags.active, outcome, last._replace(force=force, torque=torque)))
