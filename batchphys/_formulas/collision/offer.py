"""A body's side of a collision step: what it offers the solver, and what it takes from it."""

import math
from typing import NamedTuple

from ..._trace.operations import MASK
from ..._trace.ops import (
    Mask,
    Real,
    any_of,
    leaves,
    maximum,
    not_,
    only_when,
    precision,
    select,
    sqrt,
    when,
    where,
)
from .. import rotation, solids
from ..algebra import ZERO, Vector
from ..body import Body
from ..columns import TracedColumns
from ..flight import Start, is_driven
from ..joints.offer import MeanLoads, offer_link
from ..landing import Landing
from ..transform import Motion
from .coupling import upper_triangle
from .records import COURSES, MOVERS, MOVES, NOT_PUSHED, SWINGS, VELOCITIES, Course, Mover, Role, Swing
from .swing import long_axis, rolled_and_swung

COLLIDE = "collide"  # the request of the pause in which the solver runs
# Rows of masks that the step writes, and those that are written for it.
DYNAMIC, LIVE, RESTING, RESTLESS = "dynamic", "live", "resting", "restless"
MAY_REST, WOKEN, STIRRED, SOLVED = "may_rest", "woken", "stirred", "solved"
FILLED = (WOKEN, STIRRED, SOLVED, VELOCITIES.name, MOVES.name)  # in the pause
# The fields that say what contact did. The last is only for a symmetric method.
RESULTS = ("touching", "has_touched", "impact_speeds", "contact_accelerations")
_NOISE_OF_KICK = 1e-2  # what the solver leaves of one step's fall in a body at rest
_NOISE_ULPS = 16.0


def flag(columns: TracedColumns, name: str) -> Mask:
    """Return one of those masks."""
    return columns.memory.read(name, dtype=MASK)


def is_offered(start: Start) -> Mask:
    """Say whether the solver deals with the body."""
    return start.variant.collides or start.jointed


def is_displaced(start: Start) -> Mask:
    """Say whether the user has moved such a body since its last step. Only a world with sleep keeps track."""
    columns = start.columns
    now = (*columns.vector("positions"), *columns.vector("quaternions"))
    differs = any_of(x != y for x, y in zip(now, columns.vector("last_poses"), strict=True))
    return differs & is_offered(start) & (columns.memory.lookup("sleep", 1, first=2)[0] < math.inf)


def note_pose(columns: TracedColumns) -> None:
    """Keep the pose for `is_displaced`."""
    columns.write("last_poses", (*columns.vector("positions"), *columns.vector("quaternions")))


def offer(start: Start, free: Motion, moving: Mask, resting: Mask, loads: MeanLoads) -> None:
    """Write the body's records. It would end at `free` if it is `moving`, and feels only gravity at rest."""
    columns, body, h, motion = start.columns, start.body, start.h, start.motion
    driven, dynamic = is_driven(start), moving | resting
    velocity, spin = select(dynamic | driven, (motion.velocity, motion.spin), (ZERO, ZERO))
    weight = select(resting, body.acceleration(ZERO) * h, ZERO)
    free_spin = _carried(body, moving & not_(start.jointed), free.spin, free.quaternion, motion.quaternion)
    kick, spin_kick = select(moving, (free.velocity - velocity, free_spin - spin), (weight, ZERO))
    swerve: Real = 0.0
    if start.variant.joins:
        only_when(start.jointed, lambda: offer_link(start, loads, moving, resting))
        linear, angular = start.last_changes(h)
        kick = select(moving & start.jointed, kick + loads.further_kick, kick)
        spin_kick, swerve = select(moving & start.jointed, (angular, linear.length()), (spin_kick, swerve))
    # One that is held up will not fall. If it were thought to, it would strike every seam of a floor.
    held_up = columns.scalar("touching") | start.restrained
    travel = select(moving & not_(held_up), free.position - motion.position, velocity * h)
    turn = maximum(spin.length(), (spin + spin_kick).length()) * h

    # Sums of such numbers, and their products, stay finite.
    largest = float(precision(h).max) ** 0.4
    numbers = (motion.position, motion.quaternion, velocity, spin, kick, spin_kick, travel)
    present = (sum(map(abs, leaves(numbers))) < largest) & motion.quaternion.is_nonzero()
    live = moving | (driven & (velocity.is_nonzero() | spin.is_nonzero()))
    if start.variant.sleeping:
        slow = moving & (columns.scalar("sleep_timers") > 0)
        columns.memory.write(RESTLESS, ((live & not_(slow)) | is_displaced(start),))
        live = live | is_displaced(start)
    x, y, z = body.moments
    locked = any_of((*body.linear_locks, *body.angular_locks))
    ball = (columns.scalar("shape_kinds") <= solids.SPHERE) & not_(locked | (dynamic & ((x != y) | (y != z))))
    roles = {Role.DYNAMIC: dynamic, Role.LIVE: live, Role.ROUND: ball | not_(dynamic | driven)}
    role = sum((where(mask, float(bit), 0.0) for bit, mask in roles.items()), float(Role.PRESENT))

    sizes, leeway = columns.vector("shape_sizes"), (kick.length() + swerve) * h
    course = Course(
        motion.position,
        turn,
        travel,
        leeway,
        motion.quaternion,
        sizes,
        where(present, role, 0.0),
    )
    COURSES.write(columns.memory, None, course)

    def write_swing() -> None:
        free_turn = select(moving, rotation.between(motion.quaternion, free.quaternion), rotation.IDENTITY)
        SWINGS.write(columns.memory, None, Swing(free_turn, _long_axis(start)))

    only_when(columns.scalar("shape_kinds") >= solids.MESH, write_swing)

    _, inverse = body.constrain_spin(body.axes(motion.quaternion), ZERO)
    inverse_mass = where(dynamic, 1.0 / body.mass, 0.0)
    inverse_inertia = Vector(where(dynamic, x * inverse_mass, 0.0) for x in upper_triangle(inverse))
    rolling = columns.scalar("rolling_friction")
    mover = Mover(
        velocity=velocity,
        inverse_mass=inverse_mass,
        spin=spin,
        kick=kick,
        kick_speed=kick.length(),
        friction=columns.scalar("friction"),
        restitution=columns.scalar("restitution"),
        rolling=rolling,
        spinning=rolling,
        inverse_moment=inverse_inertia[0],
        inverse_inertia=inverse_inertia,
        free_axes=Vector((1.0, 1.0, 1.0)).zeroed(body.linear_locks),
        spin_kick=spin_kick,
    )
    MOVERS.write(columns.memory, None, mover)
    columns.memory.write(DYNAMIC, (dynamic,))
    columns.memory.write(LIVE, (live,))
    columns.memory.write(RESTING, (resting,))


def _long_axis(start: Start) -> Vector:
    return long_axis(start.body, start.motion.quaternion, not_(start.jointed))


def _carried(body: Body, wanted: Mask, spin: Vector, start: Vector, end: Vector) -> Vector:
    """The solver sees only the first attitude. Turned from it, a rod's roll would become a tumble."""
    x, y, z = body.moments
    wanted = wanted & ((x != y) | (y != z)) & not_(any_of(body.angular_locks))
    return when(wanted, lambda: body.spin_carried(spin, start, end), spin)


class Solved(NamedTuple):
    """How contact ended a body's step."""

    pushed: Mask
    end: Motion  # the free one, unless it was pushed
    landing: Landing


def is_pushed(columns: TracedColumns) -> Mask:
    """Say whether the solver's result stands for the body."""
    arrival = when(flag(columns, SOLVED), lambda: VELOCITIES.read(columns.memory, None).arrival, NOT_PUSHED)
    return arrival < NOT_PUSHED


def take(start: Start, free: Motion, woken: Mask) -> Solved:
    """Return the end of a moving body's step, and record its contact. One just `woken` has no free step."""
    columns, memory, motion, h = start.columns, start.columns.memory, start.motion, start.h

    def solved() -> tuple[Mask, Motion, Real, Real]:
        now, gone = VELOCITIES.read(memory, None), MOVES.read(memory, None)
        quaternion = rolled_and_swung(motion.quaternion, _long_axis(start), gone.turn)
        spin = _carried(start.body, not_(start.jointed), now.spin, motion.quaternion, quaternion)
        end = start.body.locked(
            Motion(motion.position + gone.shift, quaternion, now.velocity, spin, free.extra)
        )
        pushed = now.arrival < NOT_PUSHED
        return pushed, select(pushed | woken, end, free), where(pushed, now.arrival, 0.0), now.impact_speed

    pushed, end, arrival, speed = when(flag(columns, SOLVED), solved, (False, free, 0.0, 0.0))
    variant, changes = start.variant, (*(end.velocity - motion.velocity), *(end.spin - motion.spin))

    def accelerations(mask: Mask) -> tuple[Real, ...]:
        return tuple(where(mask & (speed <= 0), x / h, 0.0) for x in changes)

    if variant.touches:
        columns.write("impact_speeds", (maximum(columns.scalar("impact_speeds"), speed),))
    if variant.joins:
        columns.write("restrained", (pushed & start.jointed,))
        columns.write("restrained_accelerations", accelerations(pushed & start.jointed))
    if variant.collides:
        touching = pushed & not_(start.jointed)
        columns.write("touching", (touching,))
        columns.write("has_touched", (touching | columns.scalar("has_touched"),))
        if variant.integrator.symmetric_contact:
            columns.write("contact_accelerations", accelerations(touching))

    rounding = sum(map(abs, motion.position)) * (_NOISE_ULPS * float(precision(h).eps))
    noise = (
        (free.velocity - motion.velocity).length() * _NOISE_OF_KICK + rounding / h + float(precision(h).tiny)
    )
    noise = where(pushed, noise, 0.0)
    radius = sqrt(sum(start.body.moments) / start.body.mass)
    return Solved(pushed, end, Landing(free._replace(extra=Vector()), arrival, noise, noise / radius, speed))
