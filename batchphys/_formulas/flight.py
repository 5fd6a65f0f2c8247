"""One body's way through a span of a step, as it would be with no contact."""

import math
from typing import NamedTuple

from .._trace.ops import Mask, Real, converted, not_, only_when, select, when
from .algebra import ZERO, Vector
from .body import Body, Loads, retention
from .columns import TracedColumns
from .instant import WHOLE_STEP, Instant, Span
from .mass import equivalent_loads
from .methods.problem import Problem, Solution
from .transform import Motion, Turning
from .variant import Variant

_WILD_TURN = 1.0  # radians a step; past this the attitudes and spins of a method's stages mean nothing
EXACTLY = Turning("exp", math.inf)


class Start(NamedTuple):
    """A body as the span finds it."""

    columns: TracedColumns
    variant: Variant
    span: Span
    body: Body
    h: Real
    stored: Motion
    motion: Motion  # the same, with no velocity along a locked axis
    applied: Loads
    stopped: Mask
    movable: Mask

    @property
    def jointed(self) -> Mask:
        """Whether it has a joint."""
        return self.columns.scalar("jointed") if self.variant.joins else False

    @property
    def restrained(self) -> Mask:
        """Whether it has, and its last step was the solver's."""
        return self.columns.scalar("restrained") if self.variant.joins else False

    def last_changes(self, dt: Real) -> tuple[Vector, Vector]:
        """Return what its velocity and its spin would gain in `dt` if it were restrained as it last was."""
        changes = self.columns.vector("restrained_accelerations") * dt
        return Vector(changes[:3]), Vector(changes[3:])


def read_start(columns: TracedColumns, variant: Variant, span: Span, stopped: Mask) -> Start:
    """Return it from what is stored."""
    h, _, *gravity = columns.memory.lookup("step", 5)
    stored = columns.motion(variant.forcing.extra_fields)
    fields = variant.forcing.instant(columns, stored, span.first)
    if span is not WHOLE_STEP:
        h = h * converted(span.length, h.dtype)
        kept = Vector(
            retention(rate, h) if columns.in_use("decay_rates") else 1.0
            for rate in fields.vector("decay_rates")
        )
        fields = Instant(
            fields, {"retention": select(span.length == 1, fields.vector("retention"), kept)}, None
        )
    body = Body(fields, Vector(gravity))
    movable = not_(columns.scalar("anchored") | stopped)
    applied = Loads(columns.vector("forces"), columns.vector("torques"))
    motion = select(movable, body.locked(stored), stored)
    return Start(columns, variant, span, body, h, stored, motion, applied, stopped, movable)


def first_loads(start: Start, held: Motion) -> Loads:
    """Return what the models give at the start, to a body that shows `held`."""
    columns, forcing, fraction = start.columns, start.variant.forcing, start.span.first
    return forcing.loads(columns, forcing.instant(columns, held, fraction), fraction, own_attitude=True)


def integrate(start: Start, moving: Mask, held: Motion, modelled: Loads) -> tuple[Problem, Solution]:
    """Return the method's step. A body shows `held` while it does not fly."""
    columns, variant, forcing = start.columns, start.variant, start.variant.forcing

    def loads_at(fraction: Real, motion: Motion) -> Loads:
        extra = select(start.stopped, start.motion.extra, motion.extra)
        seen = _as_models_see(start, moving, held, fraction, motion)._replace(extra=extra)
        in_step = start.span.at(fraction)
        instant = forcing.instant(columns, seen, in_step)
        loads = forcing.loads(columns, instant, in_step, not variant.touches).plus(start.applied)
        return equivalent_loads(start.body, Body(instant), motion, loads) if forcing.mass_models else loads

    turning = Turning(variant.integrator.turning.rule, columns.memory.lookup("step", 2)[1])
    problem = Problem(start.body, start.motion, modelled.plus(start.applied), loads_at, start.h, turning)
    free = variant.integrator.solve(problem)
    if forcing.mass_models:
        end = _as_models_see(start, moving, held, 1.0, free.end)._replace(extra=free.end.extra)
        massless = modelled.massless | free.massless | forcing.instant(columns, end, start.span.last).massless
        free = free._replace(massless=massless & not_(start.stopped))
    return problem, free


def _as_models_see(start: Start, moving: Mask, held: Motion, fraction: Real, stage: Motion) -> Motion:
    """Return a body's state inside the step. The method's `stage` knows no contact, joint or target."""
    columns, dt = start.columns, start.h * converted(fraction, start.h.dtype)
    touching, changes = False, (*ZERO, *ZERO)
    if start.variant.touches:
        touching, changes = moving & columns.scalar("touching"), columns.vector("contact_accelerations")
        wild = columns.scalar("has_touched") & (held.spin.length() * start.h > _WILD_TURN)
        stage = select(wild, stage._replace(quaternion=held.quaternion, spin=held.spin), stage)

    def carried_on() -> Motion:
        linear, angular = select(touching, (Vector(changes[:3]), Vector(changes[3:])), (ZERO, ZERO))
        velocity, spin = held.velocity.plus_scaled(linear, dt), held.spin.plus_scaled(angular, dt)
        return held.drifted(dt, EXACTLY)[0]._replace(velocity=velocity, spin=spin)

    def held_on() -> Motion:
        linear, angular = start.last_changes(dt)
        midway = held._replace(
            velocity=held.velocity.plus_scaled(linear, 0.5), spin=held.spin.plus_scaled(angular, 0.5)
        )
        return midway.drifted(dt, EXACTLY)[0]._replace(
            velocity=held.velocity + linear, spin=held.spin + angular
        )

    flying = moving & not_(touching)
    seen = select(flying, stage, when(touching | is_driven(start), carried_on, held))
    return when(moving & start.restrained, held_on, seen) if start.variant.joins else seen


def is_driven(start: Start) -> Mask:
    return start.columns.scalar("kinematic") & not_(start.stopped)


def carry_kinematic(start: Start) -> None:
    """Move a kinematic body on along its path."""
    only_when(is_driven(start), lambda: start.columns.write_motion(start.stored.drifted(start.h, EXACTLY)[0]))


def write_extra(start: Start, end: Motion, frozen: Mask) -> None:
    """Write the user's state that has a derivative."""
    names = start.variant.forcing.extra_fields
    fields = start.columns.by_field(select(frozen, start.motion, end), names)
    for name in names:
        start.columns.write(name, fields[name])
