"""One whole step of one body, as a list of stages."""

import math
from typing import NamedTuple

from .._trace.ops import Mask, Real, leaves, not_, only_when, select, when
from .algebra import ZERO, Vector
from .body import Body, Loads
from .columns import TracedColumns
from .contact.manifold import ContactOptions
from .contact.resolve import resolve_contact
from .events import Course, Watches, find_events
from .forcing import Forcing
from .landing import NO_LANDING, Landing
from .methods.integrator import Integrator
from .methods.problem import Problem, Solution
from .sleep import Sleeper, Wakeful
from .steering import Controller, Input, steer
from .transform import Motion, Turning

SLOPES, LANDING = "slopes", "landing"  # what events that are found in Python are told
_WILD_TURN = 1.0  # radians a step; past this the attitudes and spins of a method's stages mean nothing
_EXACTLY = Turning("exp", math.inf)


class Variant(NamedTuple):
    """With the fields in use, this decides which operations a step is made of."""

    integrator: Integrator
    sleeping: bool
    contact: ContactOptions | None
    forcing: Forcing
    inputs: tuple[Input, ...]
    controllers: tuple[Controller, ...]
    watches: Watches | None
    keeps_slopes: bool  # for events that are found in Python


class _Start(NamedTuple):
    """A body as the step finds it."""

    columns: TracedColumns
    variant: Variant
    body: Body
    h: Real
    stored: Motion
    motion: Motion  # the same, with no velocity along a locked axis
    applied: Loads
    stopped: Mask
    movable: Mask


def step(columns: TracedColumns, variant: Variant) -> None:
    """Advance one body by one step, in place. Nothing is written to the body before the last pause."""
    steer(columns, variant.inputs, variant.controllers)
    stopped = columns.scalar("stopped")
    if variant.forcing.pauses:  # which cannot happen inside a branch
        _advance(columns, variant, stopped)
    else:
        only_when(not_(stopped), lambda: _advance(columns, variant, False))


def _advance(columns: TracedColumns, variant: Variant, stopped: Mask) -> None:
    start = _read_start(columns, variant, stopped)
    sleeper = _doze(start)
    held = select(sleeper.resting, start.motion._replace(velocity=ZERO, spin=ZERO), start.motion)
    modelled = variant.forcing.loads(columns, 0.0, held, own_attitude=True)
    resting = sleeper.resting & not_(modelled.any())  # a load that acts even at rest, unlike drag
    moving = start.movable & not_(resting)
    slopes, landing = _move(start, sleeper, moving, held, modelled)
    _carry_kinematic(start)
    sleeper.write_rest(resting)
    _watch(start, moving, slopes, landing)


def _read_start(columns: TracedColumns, variant: Variant, stopped: Mask) -> _Start:
    h, _, *gravity = columns.memory.lookup("step", 5)
    body, stored = Body(columns, Vector(gravity)), columns.motion(variant.forcing.extra_fields)
    movable = not_(columns.scalar("anchored") | stopped)
    applied = Loads(columns.vector("forces"), columns.vector("torques"))
    motion = select(movable, body.locked(stored), stored)
    return _Start(columns, variant, body, h, stored, motion, applied, stopped, movable)


def _doze(start: _Start) -> Wakeful:
    if not start.variant.sleeping:
        return Wakeful()
    return Sleeper(start.columns, start.motion, start.movable, start.applied.any())


def _move(
    start: _Start, sleeper: Wakeful, moving: Mask, held: Motion, modelled: Loads
) -> tuple[Vector, Landing]:
    """Integrate, write the result, and say how it went. A body shows `held` while it does not fly."""
    forcing, integrator = start.variant.forcing, start.variant.integrator
    if forcing.pauses or forcing.extra_fields:  # the user's state runs on at rest
        problem, free = _integrate(start, moving, held, modelled)
        course = when(moving, lambda: _finish(start, sleeper, problem, free), (free.slopes, NO_LANDING))
        _write_extra(start, free.end)
        return course
    still = Vector((*ZERO, *ZERO) * 2 if integrator.keeps_rates else ()), NO_LANDING
    return when(moving, lambda: _finish(start, sleeper, *_integrate(start, True, held, modelled)), still)


def _integrate(start: _Start, moving: Mask, held: Motion, modelled: Loads) -> tuple[Problem, Solution]:
    """Return the step as it would be with no planes."""
    columns, variant = start.columns, start.variant

    def loads_at(fraction: float, motion: Motion) -> Loads:
        extra = select(start.stopped, start.motion.extra, motion.extra)
        seen = _as_models_see(start, moving, held, fraction, motion)._replace(extra=extra)
        return variant.forcing.loads(columns, fraction, seen, not variant.contact).plus(start.applied)

    turning = Turning(variant.integrator.turning.rule, columns.memory.lookup("step", 2)[1])
    problem = Problem(start.body, start.motion, modelled.plus(start.applied), loads_at, start.h, turning)
    return problem, variant.integrator.solve(problem)


def _as_models_see(start: _Start, moving: Mask, held: Motion, fraction: float, stage: Motion) -> Motion:
    """Return a body's state inside the step. The method's `stage` knows nothing of planes or of targets."""
    columns, dt = start.columns, start.h * fraction
    touching, changes = False, (*ZERO, *ZERO)
    if start.variant.contact:
        touching, changes = moving & columns.scalar("touching"), columns.vector("contact_accelerations")
        wild = columns.scalar("has_touched") & (held.spin.length() * start.h > _WILD_TURN)
        stage = select(wild, stage._replace(quaternion=held.quaternion, spin=held.spin), stage)

    def carried_on() -> Motion:
        linear, angular = select(touching, (Vector(changes[:3]), Vector(changes[3:])), (ZERO, ZERO))
        velocity, spin = held.velocity.plus_scaled(linear, dt), held.spin.plus_scaled(angular, dt)
        return held.drifted(dt, _EXACTLY)[0]._replace(velocity=velocity, spin=spin)

    flying = moving & not_(touching)
    return select(flying, stage, when(touching | _is_driven(start), carried_on, held))


def _is_driven(start: _Start) -> Mask:
    return start.columns.scalar("kinematic") & not_(start.stopped)


def _carry_kinematic(start: _Start) -> None:
    only_when(
        _is_driven(start), lambda: start.columns.write_motion(start.stored.drifted(start.h, _EXACTLY)[0])
    )


def _finish(start: _Start, sleeper: Wakeful, problem: Problem, free: Solution) -> tuple[Vector, Landing]:
    """Meet the planes, write the end of the step, and say how it went."""
    columns, variant = start.columns, start.variant
    solution, landing = (
        resolve_contact(columns, problem, free, variant.contact) if variant.contact else (free, NO_LANDING)
    )
    columns.write_motion(solution.end)
    only_when(solution.clamped, lambda: columns.write("clamped", (True,)), rare=True)
    sleeper.write_timer(solution.end, start.h)
    if variant.keeps_slopes:
        columns.memory.write(SLOPES, solution.slopes)
        columns.memory.write(LANDING, tuple(leaves(landing)) if variant.contact else ())
    return solution.slopes, landing


def _write_extra(start: _Start, end: Motion) -> None:
    names = start.variant.forcing.extra_fields
    fields = start.columns.by_field(select(start.stopped, start.motion, end), names)
    for name in names:
        start.columns.write(name, fields[name])


def _watch(start: _Start, moving: Mask, slopes: Vector, landing: Landing) -> None:
    columns, variant = start.columns, start.variant
    if variant.watches:
        cubic_path, has_planes = variant.integrator.cubic_path, bool(variant.contact)
        with columns.memory.trace.setting(label="events"):
            end = columns.motion(variant.forcing.extra_fields)
            course = Course.of(start.stored, end, slopes, landing if has_planes else None, moving, cubic_path)
            find_events(columns, variant.watches, course, not_(start.stopped), cubic_path, has_planes)
