"""The solver's passes over the bodies that are in a contact."""

from ..._trace.memory import Memory
from ..._trace.ops import Real, leaves, mapped, where
from ..algebra import ZERO, Vector
from ..narrow.pair import greater, lesser
from .bounds import SAFE_TRAVEL
from .records import COURSES, MOVERS, MOVES, PARTS, VELOCITIES, Move, Settings, Velocities, indices

INVOLVED = "involved"  # rows of indices: a mover, its body, and that body's thinnest part
BEFORE, GONE, STRAYED = "velocities before", "gone", "strayed"
TWINS, SHARES = "twins", "shares"  # rows of indices of two copies of one body, and how they are blended


def _read_pair(memory: Memory, name: str) -> tuple[Vector, Vector]:
    rows = memory.read_rows(name, 6)
    return Vector(rows[:3]), Vector(rows[3:])


def enter(memory: Memory) -> None:
    """Give each the first substep's share of its loads."""
    (index,), share = indices(memory, INVOLVED, 1), 1.0 / Settings.read(memory).substeps
    mover = MOVERS.read(memory, index)
    kicked = mover.velocity.plus_scaled(mover.kick, share), mover.spin.plus_scaled(mover.spin_kick, share)
    VELOCITIES.write(memory, index, Velocities(*kicked))
    memory.write(BEFORE, (*mover.velocity, *mover.spin))
    memory.write(GONE, (*ZERO, *ZERO))


def move(memory: Memory) -> None:
    """Move each through a substep."""
    (index,), substep = indices(memory, INVOLVED, 1), Settings.read(memory).substep
    now = VELOCITIES.read(memory, index)
    step = Move(now.velocity * substep, now.spin * substep)
    MOVES.write(memory, index, step)
    memory.write(GONE, tuple(leaves(mapped(lambda gone, more: gone + more, _read_pair(memory, GONE), step))))


def repeat_impulses(memory: Memory) -> None:
    """Start a substep from the loads and the impulses of the last.

    Together those are just what changed each body's velocity in it, so no contact need be visited.
    """
    (index,) = indices(memory, INVOLVED, 1)
    now = VELOCITIES.read(memory, index)[:2]
    VELOCITIES.write(memory, index, mapped(lambda v, u: v + (v - u), now, _read_pair(memory, BEFORE)))
    memory.write(BEFORE, tuple(leaves(now)))


def blend(memory: Memory) -> None:
    """Give two copies of a body one velocity: the first's, and a share of the way to the second's."""
    twins = indices(memory, TWINS, 2)
    first, second = (VELOCITIES.read(memory, index) for index in twins)
    share = memory.read(SHARES)
    motion = (a.plus_scaled(b - a, share) for a, b in zip(first[:2], second[:2], strict=True))
    record = (
        *motion,
        lesser(first.arrival, second.arrival),
        greater(first.impact_speed, second.impact_speed),
    )
    for index in twins:
        VELOCITIES.write(memory, index, record)


def leave(memory: Memory) -> None:
    """Write the whole move, and how far it is from the body's course if a wall could have been missed."""
    index, body, part = indices(memory, INVOLVED, 3)
    gone = Move(*_read_pair(memory, GONE))
    MOVES.write(memory, index, gone)
    memory.write(STRAYED, (straying(memory, gone.shift, body, part),))


def straying(memory: Memory, shift: Vector, body: Real, thinnest_part: Real) -> Real:
    """Return how far a body has ended from its course, or zero if it cannot have missed a wall."""
    course = COURSES.read(memory, body)
    away = _distance_from_line(shift, course.travel)
    return where(away > course.leeway + PARTS.read(memory, thinnest_part).thickness * SAFE_TRAVEL, away, 0.0)


def _distance_from_line(point: Vector, end: Vector) -> Real:
    along, whole = point.dot(end), end.dot(end)
    return point.plus_scaled(end, -where(along >= whole, 1.0, where(along > 0, along / whole, 0.0))).length()
