"""The solver's passes over the joints of one colour.

A substep is one of RATTLE (Andersen 1983): an impulse that keeps the joint closed through the move, and then
one that takes away the velocity which would open it. Each half starts from the impulses of the last.
"""

import functools
from collections.abc import Callable
from typing import Any

from ..._trace.memory import Memory
from ..._trace.ops import Mask, Real, any_of, mapped, multiply_add, only_when, select, when, where
from .. import rotation
from ..algebra import ZERO, Vector
from ..collision.coupling import NO_WRENCH, halves
from ..collision.records import COURSES, MOVERS, VELOCITIES, Course, Mover, Role, Settings, has_role
from ..narrow.pair import lesser
from ..rotation import IDENTITY
from . import wheels
from .block import Block
from .bounds import MOTORISED, Bounds, clamped, length_after
from .flutter import FLUTTERING, Flutter, damped, of_turning
from .gaps import is_giving_way, nudge
from .geometry import Placement, curvatures, geometry, last_angle
from .records import (
    DISTANCE,
    HINGE,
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
from .rows import GIVING_WAY, JOINT_MASKS, Flags, Hold, JointRows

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
            found = geometry(form, placed, last_angle(joint, state))
            rows.write("bounds", Bounds.of(form, joint, state, found.values[-1], settings))
        if form == HINGE:
            rows.write("hold", hold._replace(rows=found))
            rows.write("since aim", 0.0)
        movers, links = rows.gather(MOVERS, Mover()), rows.gather(LINKS, Link())
        rows.write("flutter", _flutter(rows, placed, movers))
        rows.write("last force", state.force.dot(state.force))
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
def aim(rows: JointRows, settings: Settings) -> None:
    """Follow the bodies to where they now are, and apply the last impulses there."""
    first, second = stances = rows.gather(STANCES, Stance())
    placed = rows.read("placement").moved(first.shift - second.shift, (first.turn, second.turn))
    last, motions = rows.read("hold"), rows.motions(VELOCITIES)
    near, spins = last.rows.values[-1], (motions[0][1], motions[1][1])
    if rows.form == HINGE:  # a fast wheel makes whole turns in a substep, and only its spin tells of them
        axis, spin = rotation.matrix(placed.frames[1]).T[2], spins[0] - spins[1]
        near = multiply_add(axis.dot(spin), rows.read("since aim"), near)
        rows.write("since aim", settings.substep)
    found = geometry(rows.form, placed, near)
    hold = Hold(found, tuple(stance[2:] for stance in stances))
    if rows.form == HINGE:
        impulses = wheels.impulses_left_behind(last, hold, spins, rows.read("impulses"), settings.substep)
        rows.write("impulses", impulses)
    rows.write("hold", hold)
    rows.write(
        "block", Block.of(found.directions, hold.coupling.mobility(isotropic=False), rows.flags.locked)
    )
    rows.write_motions(VELOCITIES, hold.pushed(motions, hold.wrench(rows.read("impulses"))))


@_pass
def push(rows: JointRows, settings: Settings) -> None:
    """Before the bodies move: keep the joint from opening on the way, and close some of any gap."""
    hold, motions, substep = rows.read("hold"), rows.motions(VELOCITIES), settings.substep
    if rows.form in FLUTTERING:
        force = halves(hold.wrench(rows.read("impulses")))[0] * (2.0 / substep)
        lasting = lesser(force.dot(force), rows.read("last force"))  # a single jerk starts no flutter
        motions = damped(rows.form, rows.read("flutter"), hold, motions, lasting, substep)
    first, second = rows.gather(NUDGES, Nudge())
    velocities, spins = zip(*motions, strict=True)
    turning = wheels.Turning(spins, spins, (first.wobble, second.wobble))
    if rows.form == HINGE:
        turning = wheels.with_stand_in(hold, turning, rows.flags.locked, substep)
    twist = hold.twist(((velocities[0], turning.for_rates[0]), (velocities[1], turning.for_rates[1])))
    bend = curvatures(rows.form, hold.rows, twist, turning.spins, turning.wobbles, substep)
    if rows.form in MOTORISED:
        give = rows.read("impulses")[-1] * rows.read("block").last_mobility * substep
        bounds = rows.read("bounds")
        bounds = bounds._replace(reckoned=bounds.reckoning(hold.rows.values[-1], give))
        rows.write("bounds", bounds)
    motions = _solve(rows, hold, motions, hold.rates(twist).plus_scaled(bend, substep * 0.5), substep)
    only_when(
        rows.flags.holds, lambda: nudge(rows, hold, (first[:2], second[:2]), turning.has_wheel, substep)
    )
    if rows.form == DISTANCE:
        rows.write("bounds", rows.read("bounds").later(substep))
    elif rows.form in MOTORISED:
        rate = hold.rates(hold.twist(motions)).plus_scaled(bend, substep * 0.5)[-1]
        rows.write("bounds", bounds._replace(reckoned=multiply_add(rate, substep, bounds.reckoned)))


@_pass
def relax(rows: JointRows, settings: Settings) -> None:
    """After they have moved: take away the velocity that would open it."""
    hold, motions = rows.read("hold"), rows.motions(VELOCITIES)
    _solve(rows, hold, motions, hold.rates(hold.twist(motions)), settings.substep)


def _solve(rows: JointRows, hold: Hold, motions: tuple[Any, Any], rates: Vector, substep: Real) -> Any:
    """Return the motions after the impulses of half a substep. One that breaks the joint is cut short."""
    old, total, bounded = rows.read("impulses"), rows.read("total"), None
    if rows.has_coordinate:
        bounded = functools.partial(rows.read("bounds").impulse, hold.rows.values[-1], substep)
    new = select(
        rows.flags.holds, rows.read("block").impulses(rates, old, bounded), mapped(lambda _: 0.0, old)
    )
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
    motions = hold.pushed(motions, hold.wrench(new - old))
    rows.write_motions(VELOCITIES, motions)
    return motions


def finish(memory: Memory, form: int) -> None:
    """Write down what happened, and tell the bodies that they were pushed."""
    rows, settings = JointRows(memory, form), Settings.read(memory)
    last, flags = LAST_STATES.read(memory, rows.place), rows.flags
    force, torque = select(last.broken > 0, (ZERO, ZERO), (last.force, last.torque))

    def outcome() -> JointState:
        total, impulses = rows.read("total"), rows.read("impulses")
        loads = impulses * where(flags.holds, 2.0 / settings.substep, 0.0)
        coordinate = 0.0
        if form in MOTORISED:
            coordinate = rows.read("bounds").reckoning(rows.read("hold").rows.values[-1])
        elif form == DISTANCE:
            coordinate = length_after(PARAMETERS.read(memory, rows.place), last, settings.h)
        rows.write_motions(VELOCITIES, ((0.0,), (0.0,)), VELOCITIES.columns.arrival)
        loads = Vector((*loads, *NO_WRENCH)[: len(NO_WRENCH)])
        return JointState(
            loads, *halves(total * (1.0 / settings.h)), coordinate, 1.0, where(flags.holds, 0.0, 1.0)
        )

    memory.write(GIVING_WAY, (when(flags.holds, lambda: is_giving_way(rows, settings.substep), False),))
    STATES.write(memory, rows.place, when(flags.active, outcome, last._replace(force=force, torque=torque)))
