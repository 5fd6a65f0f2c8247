"""Find which of the pairs of nearby parts may touch in this step, and where."""

import math

from ..._trace.memory import Memory
from ..._trace.ops import Mask, Real, any_of, leaves, not_, only_when, when, where
from .. import narrow, rotation
from ..algebra import ZERO, Vector
from ..narrow.pair import greater, lesser
from ..narrow.sizes import MARGIN
from ..solids import BOX, CAPSULE, CONE, CYLINDER, MESH, POINT, SPHERE
from .records import (
    FURTHER,
    FURTHER_POINTS,
    LAST_OUTCOMES,
    MEETINGS,
    MOST_POINTS,
    PARTS,
    FurtherPoints,
    Meeting,
    Placed,
    indices,
)

PAIRS, LAST_CONTACTS, MEETS = "pairs", "last contacts", "meets"
_SOLIDS = (SPHERE, BOX, CAPSULE, CYLINDER, CONE, MESH)
# Each has its own kernel. A pair goes to the first that takes its lesser kind and its greater.
PAIRINGS = (
    ((SPHERE,), (SPHERE,)),
    ((SPHERE,), (BOX,)),
    ((BOX,), (BOX,)),
    (_SOLIDS, _SOLIDS[2:]),
    ((POINT, SPHERE), (narrow.PLANE,)),
    ((BOX,), (narrow.PLANE,)),
    (_SOLIDS[2:], (narrow.PLANE,)),
    ((POINT, *_SOLIDS), (narrow.FACET,)),
)
BALLS, BALL_ON_PLANE = 0, 4
ON_FACET = 7  # whose kernel is in `scenery`
SEARCHED = 3  # the pairing whose normal is searched for, from that of the last step


def meet(memory: Memory, pairing: int, compounds: bool) -> None:
    """Say whether each pair meets, and if so write its points.

    The list may hold any other pairs too, depending on what went before. That must change nothing, so no two
    parts meet unless their tight boxes overlap.
    """
    first, second = (PARTS.read(memory, index) for index in indices(memory, PAIRS, 2))
    if not compounds:
        first, second = (x._replace(lever=ZERO) for x in (first, second))
    if pairing == BALLS:
        meets = _meet(
            memory, pairing, *(x._replace(sizes=Vector((x.thickness,) * 3)) for x in (first, second))
        )
    elif narrow.PLANE in PAIRINGS[pairing][1]:  # whose box is all of space
        meets = _meet(memory, pairing, first, second)
    else:
        sides = zip((*first.low, *second.low), (*second.high, *first.high), strict=True)
        near = not_(any_of(low > high for low, high in sides))
        meets = when(near, lambda: _meet(memory, pairing, first, second), False)
    memory.write(MEETS, (meets,))


def _meet(memory: Memory, pairing: int, first: Placed, second: Placed) -> Mask:
    (lesser_kinds, greater_kinds), travel = PAIRINGS[pairing], second.travel - first.travel
    a, b = (narrow.Part(x.kind, x.sizes, x.mesh, rotation.matrix(x.quaternion)) for x in (first, second))
    offset, thickness = second.position - first.position, lesser(first.thickness, second.thickness)
    boxes = 1 if greater_kinds == (narrow.PLANE,) else 2  # each of which holds a margin
    margin = thickness * (boxes * MARGIN) + (first.slack + second.slack)
    hint = ZERO
    if pairing == SEARCHED:
        hint = LAST_OUTCOMES.read(memory, *indices(memory, LAST_CONTACTS, 1)).normal
    widest = margin + lesser(sum(map(abs, leaves((first.travel, second.travel)))), thickness)
    ledge = where(lesser(first.ledge, second.ledge) > 0, 0.0, first.ledge + second.ledge)
    manifold = narrow.touch(memory, a, b, lesser_kinds, greater_kinds, offset, travel, widest, hint, ledge)
    normal, gap = manifold.normal, manifold.gaps[0]
    meets = gap + lesser(normal.dot(travel), 0.0) <= margin
    # Of two that travel together, the leader may be stopped by a third.
    if pairing == BALLS:  # in a form that implies that their rounded boxes overlap
        ends = offset + second.travel, offset - first.travel
        reach = first.thickness + second.thickness + margin
        meets = meets | (lesser(*(end.dot(end) for end in ends)) <= reach * reach)
    else:
        closing = greater(normal.dot(first.travel), 0.0) + greater(-normal.dot(second.travel), 0.0)
        meets = meets | (gap <= margin + lesser(closing, thickness))
    only_when(meets, lambda: _write(memory, pairing, first, second, manifold, thickness))
    return meets


def _write(
    memory: Memory, pairing: int, first: Placed, second: Placed, manifold: narrow.Manifold, thickness: Real
) -> None:
    normal, points, gaps, shift = manifold
    arms, spare = [point + first.lever for point in points], MOST_POINTS - len(points)
    between = (second.position - first.position) + (first.lever - second.lever) + shift
    between = between.plus_scaled(normal, -normal.dot(shift))
    reach = normal.dot(arms[0])
    reaches, further = Vector((reach, reach + gaps[0] - normal.dot(between))), True
    if pairing in (BALLS, BALL_ON_PLANE):
        further = first.lever.is_nonzero() | second.lever.is_nonzero()
        reaches = Vector((first.sizes[0], -second.sizes[0]))
    MEETINGS.write(memory, None, Meeting(normal, gaps[0], reaches, thickness, where(further, 1.0, 0.0)))
    record = FurtherPoints((*arms, *[ZERO] * spare), between, Vector((*gaps[1:], *[math.inf] * spare)))
    only_when(further, lambda: FURTHER_POINTS.write(memory, None, record))


def points_of(memory: Memory, pair: Real, meeting: Meeting) -> FurtherPoints:
    """Return all the points of a pair that meets, with all their gaps."""
    normal, gap, (first, second), *_ = meeting
    lone = FurtherPoints(
        (normal * first,) * MOST_POINTS, normal * (first + gap - second), Vector((math.inf,) * FURTHER)
    )
    points = when(meeting.has_further > 0, lambda: FURTHER_POINTS.read(memory, pair), lone)
    return points._replace(gaps=Vector((gap, *points.gaps)))
