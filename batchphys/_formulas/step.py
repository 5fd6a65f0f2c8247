"""One whole step of one body, as a list of stages."""

from typing import NamedTuple

from .._trace.ops import Mask, Real, not_, only_when, select, when
from .algebra import ZERO, Vector
from .body import Body, Loads
from .columns import TracedColumns
from .contact.resolve import ContactOptions, resolve_contact
from .events import Passage, Watches, find_events
from .forcing import Forcing
from .methods.integrator import Integrator
from .methods.problem import Problem, Solution
from .sleep import Sleeper, Wakeful
from .steering import Controller, Input, steer
from .transform import Motion, Turning

SLOPES = "slopes"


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
    slopes = _move(start, sleeper, moving, held, modelled)
    sleeper.write_rest(resting)
    _watch(start, moving, slopes)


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


def _move(start: _Start, sleeper: Wakeful, moving: Mask, held: Motion, modelled: Loads) -> Vector:
    """Integrate, write the result, and return its slopes. A body shows `held` while it does not fly."""
    forcing, integrator = start.variant.forcing, start.variant.integrator
    if forcing.pauses or forcing.extra_fields:  # the user's state runs on at rest
        problem, free = _integrate(start, moving, held, modelled)
        only_when(moving, lambda: _finish(start, sleeper, problem, free))
        _write_extra(start, free.end)
        return free.slopes
    unknown = Vector((*ZERO, *ZERO) * 2 if integrator.keeps_rates else ())
    return when(moving, lambda: _finish(start, sleeper, *_integrate(start, True, held, modelled)), unknown)


def _integrate(start: _Start, moving: Mask, held: Motion, modelled: Loads) -> tuple[Problem, Solution]:
    """Return the step as it would be with no planes."""
    columns, variant = start.columns, start.variant
    # A method's stages know nothing of planes, and would show the models a resting body falling.
    flying = moving & not_(columns.scalar("touching") if variant.contact else False)

    def loads_at(fraction: float, motion: Motion) -> Loads:
        extra = select(start.stopped, start.motion.extra, motion.extra)
        seen = select(flying, motion, held)._replace(extra=extra)
        loads = variant.forcing.loads(columns, fraction, seen, not variant.contact)
        return loads.plus(start.applied)

    turning = Turning(variant.integrator.turning.rule, columns.memory.lookup("step", 2)[1])
    problem = Problem(start.body, start.motion, modelled.plus(start.applied), loads_at, start.h, turning)
    return problem, variant.integrator.solve(problem)


def _finish(start: _Start, sleeper: Wakeful, problem: Problem, free: Solution) -> Vector:
    """Meet the planes, write the end of the step, and return its slopes."""
    columns, variant = start.columns, start.variant
    solution = resolve_contact(columns, problem, free, variant.contact) if variant.contact else free
    columns.write_motion(solution.end)
    only_when(solution.clamped, lambda: columns.write("clamped", (True,)), rare=True)
    sleeper.write_timer(solution.end, start.h)
    if variant.keeps_slopes:
        columns.memory.write(SLOPES, solution.slopes)
    return solution.slopes


def _write_extra(start: _Start, end: Motion) -> None:
    names = start.variant.forcing.extra_fields
    fields = start.columns.by_field(select(start.stopped, start.motion, end), names)
    for name in names:
        start.columns.write(name, fields[name])


def _watch(start: _Start, moving: Mask, slopes: Vector) -> None:
    columns, variant = start.columns, start.variant
    if variant.watches:
        smooth = moving & not_(columns.scalar("touching")) & variant.integrator.cubic_path
        passage = Passage(start.stored, columns.motion(variant.forcing.extra_fields), slopes, smooth)
        with columns.memory.trace.setting(label="events"):
            find_events(columns, variant.watches, passage, not_(start.stopped))
