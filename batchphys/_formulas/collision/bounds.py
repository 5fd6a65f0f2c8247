"""Place each part, and keep a loose box round it, so that its neighbours need not be sought in every step."""

import math
from typing import NamedTuple

from ..._trace.memory import Memory
from ..._trace.operations import INDEX, MASK, WIDE
from ..._trace.ops import (
    Real,
    any_of,
    converted,
    leaves,
    maximum,
    minimum,
    only_when,
    select,
    when,
    where,
)
from .. import narrow, rotation, solids
from ..algebra import ZERO, Vector
from ..narrow.pair import TINY
from ..narrow.sizes import MARGIN, ledge_of, swing_of
from .records import COURSES, PARTS, Placed, Role, Settings, has_role, indices

OWNERS, SHAPES, IN_COMPOUND = "owners", "part shapes", "in compound"
SHAPE_ROWS = 12  # the kind and the mesh; then within a compound of scale 1 its position, quaternion and sizes
LOOSE_BOXES, ROLES, LAST_ROLES, MOVED = "loose boxes", "roles", "last roles", "moved"
ALL_KINDS = tuple(range(solids.MESH + 1))

SAFE_TRAVEL = 0.8  # of its thickness; the centre of a part that moves less cannot cross a surface unseen
_POINT_THICKNESS = 0.5  # metres; a body with no shape has no size of its own, and only planes to sink into
_SKIN = 0.1  # of its reach. More finds needless pairs, and less seeks them more often
# A loose box also holds so many steps' travel, up to so many reaches.
_STEPS_AHEAD, _FARTHEST_AHEAD = 3.0, 2.0
_MOST_SPARE = 2.0  # a box that is this much wider than a new one would be is renewed


class Box(NamedTuple):
    """Along the world's axes."""

    low: Vector
    radius: Real  # of a ball, whose box has corners so rounded; or zero
    high: Vector


def place_parts(memory: Memory) -> None:
    """Write each part's record and role. Mark it as moved if that changed, or if it left its loose box."""
    course = COURSES.read(memory, *indices(memory, OWNERS, 1))
    kind, mesh = memory.read_rows(SHAPES, 2)

    def within_compound() -> tuple[Vector, Vector, Vector]:
        own, scale = memory.read_rows(SHAPES, SHAPE_ROWS), course.sizes[0]
        lever = rotation.matrix(course.quaternion) @ (Vector(own[2:5]) * scale)
        return lever, rotation.multiply(course.quaternion, Vector(own[5:9])), Vector(own[9:]) * scale

    in_compound = memory.read(IN_COMPOUND, dtype=MASK)
    lever, quaternion, sizes = when(in_compound, within_compound, (ZERO, course.quaternion, course.sizes))
    part = narrow.Part(kind, sizes, mesh, rotation.matrix(quaternion))
    reach, inner = narrow.reach(memory, part, ALL_KINDS), narrow.inner_radius(memory, part, ALL_KINDS)
    thickness = where(kind > solids.POINT, inner, _POINT_THICKNESS)
    swing = swing_of(kind, reach, lever, course.turn)
    slack, position = swing + course.leeway, course.position + lever
    spare = slack + thickness * MARGIN
    near, far = narrow.extents(memory, part, ALL_KINDS)
    low = Vector(
        x + e + minimum(t, 0.0) - spare for x, e, t in zip(position, near, course.travel, strict=True)
    )
    high = Vector(
        x + e + maximum(t, 0.0) + spare for x, e, t in zip(position, far, course.travel, strict=True)
    )
    ledge = ledge_of(thickness, course.leeway)
    placed = Placed(
        position, thickness, course.travel, slack, sizes, kind, quaternion, low, high, lever, mesh
    )
    placed = placed._replace(ledge=where(has_role(course.role, Role.DYNAMIC), ledge, 0.0))
    PARTS.write(memory, None, placed, slice(2))
    only_when(
        Settings.read(memory).only_balls == 0, lambda: PARTS.write(memory, None, placed, slice(2, None))
    )

    distance = course.travel.length()
    fast = (distance + slack > thickness * SAFE_TRAVEL) & (course.role > 0)
    role = course.role + where(fast, float(Role.FAST), 0.0)
    ahead = course.travel * minimum(_FARTHEST_AHEAD * reach / maximum(distance, TINY), _STEPS_AHEAD)
    skin = maximum(reach, thickness) * _SKIN
    loose_low = Vector(x + minimum(t, 0.0) - skin for x, t in zip(low, ahead, strict=True))
    loose_high = Vector(x + maximum(t, 0.0) + skin for x, t in zip(high, ahead, strict=True))
    radius = where(kind == solids.SPHERE, thickness, 0.0)
    _renew(memory, role, Box(low, radius, high), Box(loose_low, radius, loose_high))


def _renew(memory: Memory, role: Real, tight: Box, loose: Box) -> None:
    rows = [converted(x, role.dtype) for x in memory.read_rows(LOOSE_BOXES, 7, dtype=WIDE)]
    old = Box(Vector(rows[:3]), rows[3], Vector(rows[4:]))
    widths = zip(old.high - old.low, loose.high - loose.low, strict=True)
    outgrown = any_of(x < y for x, y in zip((*tight.low, *old.high), (*old.low, *tight.high), strict=True))
    outgrown = outgrown | (tight.radius != old.radius) | any_of(x > y * _MOST_SPARE for x, y in widths)
    moved = (outgrown & (role > 0)) | (role != memory.read(LAST_ROLES))

    def write() -> None:
        box = select(role > 0, loose, Box(Vector((math.inf,) * 3), 0.0, Vector((-math.inf,) * 3)))
        memory.write(LOOSE_BOXES, tuple(converted(x, WIDE) for x in leaves(box)))
        memory.write(LAST_ROLES, (role,))
        memory.write(ROLES, (converted(role, INDEX),))

    only_when(moved, write)
    memory.write(MOVED, (moved,))
