"""One whole step of one body, as a list of stages."""

from typing import NamedTuple

from .._trace.memory import Memory
from .._trace.ops import Mask, not_, select, when
from . import rotation
from .algebra import ZERO, Vector
from .body import Body, Loads
from .columns import Layout, TracedColumns
from .contact.resolve import ContactOptions, resolve_contact
from .methods.euler import euler_step
from .methods.problem import Problem, Solution
from .methods.rk4 import rk4_step
from .methods.verlet import verlet_step
from .sleep import Sleeper
from .transform import Motion, Turning

STAGE = "stage_"  # the prefix of the arrays that force models read
MODEL_LOADS = ("model_forces", "model_torques", "model_body_forces", "model_body_torques")
EXTRA_RATES = "extra_rates"
SLOPES = "slopes"


class Variant(NamedTuple):
    """Everything that decides which operations a step is made of."""

    layout: Layout
    method: str
    gyroscopic: str
    turning_rule: str
    sleeping: bool
    calls_python: bool  # for force models, or for the derivatives of the user's state
    extra_fields: tuple[str, ...]  # the user's state that has a derivative
    keeps_slopes: bool  # for events
    contact: ContactOptions | None


def step(memory: Memory, variant: Variant) -> None:
    """Advance one body by one step, in place. Nothing is written to the body before the last pause."""
    columns = TracedColumns(memory, variant.layout)
    h, turn_limit, *gravity = memory.lookup("step", 5)
    body = Body(columns, Vector(gravity))
    extras = [columns.vector(name) for name in variant.extra_fields]
    stored = columns.motion()._replace(extra=Vector(value for extra in extras for value in extra))
    applied = Loads(columns.vector("forces"), columns.vector("torques"))
    stopped = columns.scalar("stopped")
    moving = not_(columns.scalar("anchored") | stopped)
    start = select(moving, body.locked(stored), stored)

    def loads_at(fraction: float, motion: Motion) -> Loads:
        if not variant.calls_python:
            return applied
        # A method's stages know nothing of planes, and would show the models a resting body falling.
        flying = moving & not_(columns.scalar("touching"))
        held = select(stopped, start.extra, motion.extra)
        return _add(
            applied, _ask_python(columns, fraction, select(flying, motion, seen)._replace(extra=held))
        )

    seen, loads = start, applied
    if variant.sleeping:
        sleeper = Sleeper(columns, start, moving, _is_loaded(applied))
        seen = select(sleeper.resting, start._replace(velocity=ZERO, spin=ZERO), start)
    if variant.calls_python:
        modelled = _ask_python(columns, 0.0, seen)
        loads = _add(applied, modelled)
        if variant.sleeping:
            sleeper.wake(_is_loaded(modelled))  # a load that acts even at rest, unlike drag
    if variant.sleeping:
        moving = moving & not_(sleeper.resting)
    problem = Problem(body, start, loads, loads_at, h, Turning(variant.turning_rule, turn_limit))

    def finish(solution: Solution) -> tuple[()]:
        if variant.contact:
            solution = resolve_contact(columns, problem, solution, variant.contact)
        columns.write_motion(solution.end)
        when(solution.clamped, lambda: _mark_clamped(memory), ())
        if variant.sleeping:
            sleeper.write_timer(solution.end, h)
        if variant.keeps_slopes:
            memory.write(SLOPES, solution.slopes)
        return ()

    if variant.calls_python:  # a pause cannot sit inside a branch, and the user's state runs on at rest
        solution = _solve(problem, variant)
        when(moving, lambda: finish(solution), ())
        values = iter(select(stopped, start.extra, solution.end.extra))
        for name, extra in zip(variant.extra_fields, extras, strict=True):
            memory.write(name, tuple(next(values) for _ in extra))
    else:
        when(moving, lambda: finish(_solve(problem, variant)), ())
    if variant.sleeping:
        sleeper.write_rest()


def _solve(problem: Problem, variant: Variant) -> Solution:
    if variant.method == "euler":
        return euler_step(problem, variant.gyroscopic)
    return verlet_step(problem) if variant.method == "verlet" else rk4_step(problem)


def _ask_python(columns: TracedColumns, fraction: float, motion: Motion) -> Loads:
    memory = columns.memory
    columns.write_motion(motion, STAGE)
    memory.write(STAGE + "extra", motion.extra)
    memory.pause(fraction, (*MODEL_LOADS, EXTRA_RATES))
    loads = model_loads(motion.quaternion, *(Vector(memory.read_rows(name, 3)) for name in MODEL_LOADS))
    return loads._replace(extra_rates=Vector(memory.read_rows(EXTRA_RATES, len(motion.extra))))


def model_loads(
    quaternion: Vector, force: Vector, torque: Vector, body_force: Vector, body_torque: Vector
) -> Loads:
    """Sum what force models gave in world axes and in body axes."""
    axes = rotation.matrix(quaternion)
    return Loads(axes.add_product(force, body_force), axes.add_product(torque, body_torque))


def _add(applied: Loads, modelled: Loads) -> Loads:
    return Loads(modelled.force + applied.force, modelled.torque + applied.torque, modelled.extra_rates)


def _is_loaded(loads: Loads) -> Mask:
    return loads.force.is_nonzero() | loads.torque.is_nonzero()


def _mark_clamped(memory: Memory) -> tuple[()]:
    memory.write("clamped", (True,))
    return ()
