"""One whole step of one body, as a list of stages."""

import functools
import math

from .._trace.operations import WIDE
from .._trace.ops import Mask, leaves, not_, only_when, select, when
from . import error_control, substeps
from .algebra import ZERO, Vector
from .body import Loads
from .columns import TracedColumns
from .contact.resolve import RESULTS, resolve_contact
from .course import Course
from .crossing import Passage
from .events import Cut, Finder
from .flight import Start, carry_kinematic, first_loads, integrate, read_start, write_extra
from .instant import WHOLE_STEP, Span
from .landing import NO_LANDING, Landing
from .methods.problem import DenseOutput, Problem, Solution
from .sleep import Sleeper, Wakeful
from .steering import steer
from .stopping import Failure, fail
from .substeps import Attempt
from .transform import Motion
from .variant import Variant

SLOPES, LANDING = "slopes", "landing"  # what events that are found in Python are told
_SHORTEST_BURN = 1e-3  # of a step; a mass that runs out within this has no action to save it


def step(columns: TracedColumns, variant: Variant) -> None:
    """Advance one body by one step, in place. Nothing is written to the body before the last pause."""
    steer(columns, variant.inputs, variant.controllers, variant.forcing.mass_models)
    stopped = columns.scalar("stopped")
    if variant.has_substeps:
        take = _attempt if variant.integrator.controls_error else _substep
        substeps.cover_step(columns, variant, not_(stopped), functools.partial(take, columns, variant))
    elif variant.forcing.pauses:  # which cannot happen inside a branch
        _advance(read_start(columns, variant, WHOLE_STEP, stopped))
    else:
        only_when(not_(stopped), lambda: _advance(read_start(columns, variant, WHOLE_STEP, False)))


def _advance(start: Start, retried: Mask = False) -> Cut:
    sleeper = _doze(start)
    held = select(sleeper.resting, start.motion._replace(velocity=ZERO, spin=ZERO), start.motion)
    modelled = first_loads(start, held)
    resting = sleeper.resting & not_(modelled.any())  # a load that acts even at rest, unlike drag
    moving = start.movable & not_(resting)
    slopes, landing, massless = _move(start, sleeper, moving, held, modelled)
    carry_kinematic(start)
    sleeper.write_rest(resting)
    span = start.span
    # An action may yet stop the burn before the mass runs out, and a shorter span would find it.
    too_long = massless & (span.length > _SHORTEST_BURN) & start.variant.has_substeps
    fail(start.columns, massless & not_(too_long), float(Failure.MASS), span.first)
    cut = _watch(start, moving, not_(start.stopped | massless), retried, slopes, landing)
    return select(too_long, cut.again(span.first, span.at(0.5)), cut)


def _substep(columns: TracedColumns, variant: Variant, span: Span, last: Attempt) -> Attempt:
    """Advance through a span, or as far as an action."""
    names = (*RESULTS, "sleep_timers") if variant.contact else ()
    untouched = {name: columns.vector(name) for name in names if columns.in_use(name)}
    cut = _advance(read_start(columns, variant, span, False), last.cut.limit < 1)
    only_when(cut.undone, lambda: columns.write_fields(untouched), rare=True)
    return Attempt(cut)


def _attempt(columns: TracedColumns, variant: Variant, span: Span, last: Attempt) -> Attempt:
    """Try a substep of the body's own size, and keep it if it is good enough."""
    start = read_start(columns, variant, error_control.first_part(columns, span), False)
    retried = last.cut.limit < 1
    _, free = integrate(start, start.movable, start.motion, first_loads(start, start.motion))
    accurate, ideal = error_control.judge(columns, start.span, free, last.inaccurate, last.ideal_size)
    limit = columns.memory.trace.symbol(math.inf, WIDE)
    if variant.watches:
        path = Passage(start.motion, free.end, free.slopes, True)
        limit = select(accurate & not_(retried), _finder(start).before_second_crossing(path), limit)

    def keep() -> Cut:
        only_when(start.movable, lambda: columns.write_motion(free.end))
        write_extra(start, free.end, False)
        carry_kinematic(start)
        error_control.count_substep(columns)
        return _watch(start, start.movable, True, retried, free.slopes, NO_LANDING, free.dense)

    cut = when(accurate & (limit > 1), keep, last.cut.again(span.first, limit))
    first_mass = select(span.first == 0, start.body.mass, last.first_mass)
    failure = error_control.failure(start.span, free.massless, start.body.mass / first_mass)
    return Attempt(cut, not_(accurate), ideal, first_mass, select(accurate, 0.0, failure))


def _doze(start: Start) -> Wakeful:
    if not start.variant.sleeping:
        return Wakeful()
    return Sleeper(start.columns, start.motion, start.movable, start.applied.any())


def _move(
    start: Start, sleeper: Wakeful, moving: Mask, held: Motion, modelled: Loads
) -> tuple[Vector, Landing, Mask]:
    """Integrate and write the result. Return how it went, and whether it did not, for want of mass."""
    forcing, integrator = start.variant.forcing, start.variant.integrator
    if forcing.pauses or forcing.extra_fields or forcing.mass_models:  # which all run on at rest
        problem, free = integrate(start, moving, held, modelled)
        finish = functools.partial(_finish, start, sleeper, problem, free)
        course = when(moving & not_(free.massless), finish, (free.slopes, NO_LANDING))
        write_extra(start, free.end, start.stopped | free.massless)
        return *course, free.massless
    still = Vector((*ZERO, *ZERO) * 2 if integrator.keeps_rates else ()), NO_LANDING
    return *when(
        moving, lambda: _finish(start, sleeper, *integrate(start, True, held, modelled)), still
    ), False


def _finish(start: Start, sleeper: Wakeful, problem: Problem, free: Solution) -> tuple[Vector, Landing]:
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


def _finder(start: Start) -> Finder:
    variant = start.variant
    assert variant.watches
    return Finder(
        start.columns, variant.watches, start.span, variant.integrator.cubic_path, bool(variant.contact)
    )


def _watch(
    start: Start,
    moving: Mask,
    watched: Mask,
    retried: Mask,
    slopes: Vector,
    landing: Landing,
    dense: DenseOutput | None = None,
) -> Cut:
    columns, variant = start.columns, start.variant
    if not variant.watches:
        return Cut(start.span.last)
    with columns.memory.trace.setting(label="events"):
        end, cubic_path = columns.motion(variant.forcing.extra_fields), variant.integrator.cubic_path
        course = Course.of(
            start.stored, end, slopes, landing if variant.contact else None, moving, cubic_path
        )
        return _finder(start).find(course, watched, retried, dense)
