"""One whole step of one body, as a list of stages."""

import functools
import math
from typing import Any, NamedTuple

from .._trace.operations import WIDE
from .._trace.ops import Mask, leaves, not_, only_when, select, when
from . import error_control, substeps
from .algebra import ZERO, Vector
from .body import Loads
from .collision import offer
from .columns import TracedColumns
from .contact.resolve import RESULTS, resolve_contact, steadied
from .course import Course
from .crossing import Passage
from .events import Cut, Finder
from .flight import Start, carry_kinematic, first_loads, integrate, read_start, write_extra
from .instant import WHOLE_STEP, Span
from .joints.offer import RESULTS as JOINT_RESULTS
from .joints.offer import MeanLoads, mean_loads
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
    if variant.couples:
        _step_among_others(columns, variant, stopped)
    elif variant.has_substeps:
        take = _attempt if variant.integrator.controls_error else _substep
        substeps.cover_step(columns, variant, not_(stopped), functools.partial(take, columns, variant))
    elif variant.forcing.pauses:  # which cannot happen inside a branch
        _advance(read_start(columns, variant, WHOLE_STEP, stopped))
    else:
        only_when(not_(stopped), lambda: _advance(read_start(columns, variant, WHOLE_STEP, False)))


class _Outset(NamedTuple):
    """Whether a body moves in a span, and what acts on it as it sets out."""

    sleeper: Wakeful
    resting: Mask
    moving: Mask
    held: Motion  # what it shows to models while it does not fly
    modelled: Loads


def _set_out(start: Start) -> _Outset:
    sleeper = _doze(start)
    held = select(sleeper.resting, start.motion._replace(velocity=ZERO, spin=ZERO), start.motion)
    modelled = first_loads(start, held)
    resting = sleeper.resting & not_(modelled.any())  # a load that acts even at rest, unlike drag
    return _Outset(sleeper, resting, start.movable & not_(resting), held, modelled)


def _advance(start: Start, retried: Mask = False) -> Cut:
    outset = _set_out(start)
    return _conclude(start, outset, *_move(start, outset), retried)


def _step_among_others(columns: TracedColumns, variant: Variant, stopped: Mask) -> None:
    """Offer the free step to the solver, and then keep it unless something has pushed the body."""
    start = read_start(columns, variant, WHOLE_STEP, stopped)
    outset = _set_out(start)
    flight = _fly(start, outset)
    free, moving = flight.free.end, outset.moving & not_(flight.free.massless)
    only_when(offer.is_offered(start), lambda: offer.offer(start, free, moving, outset.resting, flight.loads))
    columns.memory.pause(offer.COLLIDE, offer.FILLED)
    if variant.has_substeps:
        whole = offer.is_pushed(columns) | offer.flag(columns, offer.WOKEN)
        substeps.cover_step(
            columns, variant, not_(stopped), functools.partial(_substep, columns, variant), whole
        )
    else:
        _take_result(start, outset, flight, False)
    if variant.sleeping:
        offer.note_pose(columns)


class _Flight(NamedTuple):
    """A body's step before the solver has had its say."""

    free: Solution
    loads: MeanLoads
    problem: Problem | None  # for meeting scenery alone, in a world without collisions


def _fly(start: Start, outset: _Outset) -> _Flight:
    variant = start.variant

    def fly(moving: Mask) -> _Flight:
        problem, free = integrate(start, moving, outset.held, outset.modelled)
        loads = mean_loads(start, problem, free) if variant.joins else MeanLoads()
        if variant.collides:
            free = steadied(start.columns, problem, free, variant.integrator)
        return _Flight(free, loads, problem)

    def fly_if_moving() -> tuple[tuple[Any, ...], MeanLoads]:
        free, loads, _ = fly(True)
        return free[:3], loads

    if _runs_at_rest(start) or not variant.collides:
        return fly(outset.moving)
    free, loads = when(outset.moving, fly_if_moving, ((start.motion, False, _no_slopes(start)), MeanLoads()))
    return _Flight(Solution(*free), loads, None)


def _take_result(start: Start, outset: _Outset, flight: _Flight, retried: Mask) -> Cut:
    free, _, problem = flight
    woken = offer.flag(start.columns, offer.WOKEN) if start.variant.sleeping else False
    outset.sleeper.stir(offer.flag(start.columns, offer.STIRRED))
    outset = outset._replace(resting=outset.resting & not_(woken), moving=outset.moving | woken)

    def finish() -> tuple[Vector, Landing, Mask]:
        pushed, end, landing = offer.take(start, free.end, woken)
        solution = free._replace(end=end, clamped=free.clamped & not_(pushed))
        return *_write_end(start, outset.sleeper, solution, landing), pushed | woken

    moves, offered = outset.moving & not_(free.massless), offer.is_offered(start)
    slopes, landing, whole = when(moves & offered, finish, (free.slopes, NO_LANDING, False))
    if problem and not start.variant.collides:
        alone = functools.partial(_finish, start, outset.sleeper, problem, free)
        slopes, landing = when(moves & not_(offered), alone, (slopes, landing))
    write_extra(start, free.end, start.stopped | free.massless)
    return _conclude(start, outset, slopes, landing, free.massless, retried, whole)


def _conclude(
    start: Start,
    outset: _Outset,
    slopes: Vector,
    landing: Landing,
    massless: Mask,
    retried: Mask,
    whole: Mask = False,
) -> Cut:
    """Do what follows the move."""
    carry_kinematic(start)
    outset.sleeper.write_rest(outset.resting)
    span = start.span
    # An action may yet stop the burn before the mass runs out, and a shorter span would find it.
    too_long = massless & (span.length > _SHORTEST_BURN) & start.variant.has_substeps
    fail(start.columns, massless & not_(too_long), float(Failure.MASS), span.first)
    cut = _watch(start, outset.moving, not_(start.stopped | massless), retried, slopes, landing, whole=whole)
    return select(too_long, cut.again(span.first, span.at(0.5)), cut)


def _substep(columns: TracedColumns, variant: Variant, span: Span, last: Attempt) -> Attempt:
    """Advance through a span, or as far as an action."""
    names: tuple[str, ...] = (*RESULTS, "sleep_timers") if variant.touches else ()
    names += JOINT_RESULTS if variant.joins else ()
    untouched = {name: columns.vector(name) for name in names if columns.in_use(name)}
    start, retried = read_start(columns, variant, span, False), last.cut.limit < 1
    if variant.couples:
        outset = _set_out(start)
        cut = _take_result(start, outset, _fly(start, outset), retried)
    else:
        cut = _advance(start, retried)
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
    columns, pushed, may_rest = start.columns, start.applied.any(), True
    if start.variant.couples:
        pushed, may_rest = offer.is_displaced(start) | pushed, offer.flag(columns, offer.MAY_REST)
    return Sleeper(columns, start.motion, start.movable, pushed, may_rest)


def _runs_at_rest(start: Start) -> bool:
    """Say whether the method is needed even for a body that does not move."""
    forcing = start.variant.forcing
    return bool(forcing.pauses or forcing.extra_fields or forcing.mass_models)


def _no_slopes(start: Start) -> Vector:
    return Vector((*ZERO, *ZERO) * 2 if start.variant.integrator.keeps_rates else ())


def _move(start: Start, outset: _Outset) -> tuple[Vector, Landing, Mask]:
    """Integrate and write the result. Return how it went, and whether it did not, for want of mass."""
    sleeper, _, moving, held, modelled = outset
    if _runs_at_rest(start):
        problem, free = integrate(start, moving, held, modelled)
        finish = functools.partial(_finish, start, sleeper, problem, free)
        course = when(moving & not_(free.massless), finish, (free.slopes, NO_LANDING))
        write_extra(start, free.end, start.stopped | free.massless)
        return *course, free.massless
    still = _no_slopes(start), NO_LANDING
    return *when(
        moving, lambda: _finish(start, sleeper, *integrate(start, True, held, modelled)), still
    ), False


def _finish(start: Start, sleeper: Wakeful, problem: Problem, free: Solution) -> tuple[Vector, Landing]:
    """Meet the planes, write the end of the step, and say how it went."""
    contact = start.variant.contact
    solution, landing = (
        resolve_contact(start.columns, problem, free, contact) if contact else (free, NO_LANDING)
    )
    return _write_end(start, sleeper, solution, landing)


def _write_end(
    start: Start, sleeper: Wakeful, solution: Solution, landing: Landing
) -> tuple[Vector, Landing]:
    columns, variant = start.columns, start.variant
    columns.write_motion(solution.end)
    only_when(solution.clamped, lambda: columns.write("clamped", (True,)), rare=True)
    sleeper.write_timer(solution.end, start.h)
    if variant.keeps_slopes:
        columns.memory.write(SLOPES, solution.slopes)
        columns.memory.write(LANDING, tuple(leaves(landing)) if variant.lands else ())
    return solution.slopes, landing


def _finder(start: Start) -> Finder:
    variant = start.variant
    assert variant.watches
    return Finder(start.columns, variant.watches, start.span, variant.integrator.cubic_path, variant.touches)


def _watch(
    start: Start,
    moving: Mask,
    watched: Mask,
    retried: Mask,
    slopes: Vector,
    landing: Landing,
    dense: DenseOutput | None = None,
    whole: Mask = False,
) -> Cut:
    columns, variant = start.columns, start.variant
    if not variant.watches:
        return Cut(start.span.last)
    with columns.memory.trace.setting(label="events"):
        end, cubic_path = columns.motion(variant.forcing.extra_fields), variant.integrator.cubic_path
        course = Course.of(start.stored, end, slopes, landing if variant.lands else None, moving, cubic_path)
        return _finder(start).find(course._replace(whole=whole), watched, retried, dense)
