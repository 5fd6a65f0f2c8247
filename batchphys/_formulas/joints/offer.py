"""What a jointed body adds to its offer to the solver."""

from typing import NamedTuple

from ..._trace.ops import Mask, select, when, where
from .. import rotation
from ..algebra import ZERO, Vector
from ..body import Body, retention
from ..flight import Start
from ..methods.problem import Problem, Solution
from ..spinning import with_rising_moments
from .records import LINKS, UNCHANGED, Link

RESULTS = ("restrained", "restrained_accelerations")  # the fields that say what the solver did to it


class MeanLoads(NamedTuple):
    """Those of a step, by the trapezoidal rule."""

    further_kick: Vector = ZERO  # what the free step's change of velocity lacks of that
    torque: Vector = ZERO
    body_torque: Vector = ZERO
    lightening: Vector = UNCHANGED  # its first mass and moments over their means


def mean_loads(start: Start, problem: Problem, free: Solution) -> MeanLoads:
    """Return them. Euler has asked only for the first, and spread over substeps those would feed a spring."""
    forcing, first = start.variant.forcing, problem.loads

    def mean() -> MeanLoads:
        last, further = free.last_loads, ZERO
        if not start.variant.integrator.symmetric_contact:
            last = problem.loads_at(1.0, free.end) if forcing.models or forcing.mass_models else first
            further = (last.force - first.force) * (start.h * 0.5 / start.body.mass)
        further = (further + _further_damping(start, free)).zeroed(start.body.linear_locks)
        torques = (first.torque + last.torque) * 0.5, (first.body_torque + last.body_torque) * 0.5
        return MeanLoads(further, *torques, _lightening(start, free) if forcing.mass_models else UNCHANGED)

    return mean() if forcing.pauses else when(start.jointed, mean, MeanLoads())


def _lightening(start: Start, free: Solution) -> Vector:
    first, last = start.body, Body(start.variant.forcing.instant(start.columns, free.end, start.span.last))
    pairs = zip((first.mass, *first.moments), (last.mass, *last.moments), strict=True)
    return Vector((a + a) / (a + b) for a, b in pairs)


def _further_damping(start: Start, free: Solution) -> Vector:
    """The method damps a free fall, but a body that is held gains speed more as it did in its last step."""
    if not start.columns.in_use("decay_rates"):
        return ZERO
    loss, velocity = retention(start.body.linear_decay, start.h) - 1.0, start.motion.velocity
    damped = free.end.velocity - velocity if start.variant.integrator.symmetric_contact else velocity * loss
    share = loss * (1.0 + loss) * 0.5  # it fades where the damping is so strong that this would overshoot
    return select(start.restrained, (start.last_changes(start.h)[0] - damped) * share, ZERO)


def offer_link(start: Start, loads: MeanLoads, moving: Mask, resting: Mask) -> None:
    """Write its `Link`."""
    body, per_mass = start.body, 1.0 / start.body.mass
    own_torque = rotation.matrix(body.principal).T @ loads.body_torque
    torque, own_torque = select(moving, (loads.torque * per_mass, own_torque * per_mass), (ZERO, ZERO))
    moments, decay = select(
        moving | resting, (body.moments * per_mass, body.angular_decay), (Vector((1.0,) * 3), 0.0)
    )
    locks = Vector(where(lock & (moving | resting), 1.0, 0.0) for lock in body.angular_locks)
    attitude = rotation.normalised(body.to_principal(start.motion.quaternion))
    lightening = UNCHANGED
    if start.variant.forcing.mass_models:
        of_mass, *of_moments = select(moving, loads.lightening, UNCHANGED)
        lightening = Vector(
            (of_mass, *map(abs, with_rising_moments(attitude, moments, Vector(of_moments))[2]))
        )
    attitude, moments, own_torque = with_rising_moments(attitude, moments, own_torque)
    link = Link(attitude, moments, decay, torque, own_torque, locks, lightening)
    LINKS.write(start.columns.memory, None, link)
