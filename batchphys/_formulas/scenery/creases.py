"""Where a part touches an edge that bends outwards, or a border, or the vertex at an end of one.

Such a contact only counts if its normal leans away from the surface on every side. Otherwise the part would
meet a face or another crease first, and the false normal would be a bump.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

from ..._trace.ops import Mask, Real, any_of, copysign, not_, when
from .. import rotation, solids
from ..algebra import ZERO, Vector
from ..narrow.balls import ball_and_line, nearest_on_line
from ..narrow.convex import any_solids
from ..narrow.pair import MOST_POINTS, UP, Manifold, Part, direction, frame_about, greater, lesser, lone
from .facets import Facets, with_points
from .probe import Probe
from .tables import CREASES, LEAST_BEND, Coating
from .walk import walk

_LEAN = 2e-3  # radians by which a normal may lean the wrong way; the search finds one to about this


class Crease(NamedTuple):
    """As much of it as is near a part, from the part's centre. The other vectors are of unit length."""

    middle: Vector = ZERO
    half_length: Real = 0.0
    along: Vector = ZERO
    wings: tuple[Vector, Vector] = (ZERO, ZERO)  # into its two faces, square to it; a border has one twice
    onward: tuple[Vector, Vector] = (ZERO, ZERO)  # from its start and its end, along the surface

    @classmethod
    def of(cls, corners: tuple[Vector, ...], travel: Vector, reach: Real) -> "Crease":
        """The corners are its two ends, the far corners of its faces, and a neighbour of each end."""
        a, b, one, other, before, after = corners
        along = rotation.normalised(b - a)
        left, right = (rotation.normalised(along.cross(x - a).cross(along)) for x in (one, other))
        first, ahead = along.dot(a), along.dot(travel)
        start = greater(lesser(ahead, 0.0) - reach, first)
        end = lesser(greater(ahead, 0.0) + reach, along.dot(b))
        onward = rotation.normalised(before - a), rotation.normalised(after - b)
        middle = a.plus_scaled(along, (start + end) * 0.5 - first)
        return cls(middle, (end - start) * 0.5, along, (left, right), onward)

    def normals(self) -> tuple[Vector, Vector]:
        """Return those of its faces, on the side to which it bends outwards."""
        one, other = (self.along.cross(wing) for wing in self.wings)
        side = copysign(1.0, one.dot(self.wings[1]))
        return one * -side, other * side

    def allows(self, normal: Vector) -> Mask:
        """Say whether none of the surface round the touch rises above the plane with that normal."""
        tilt, (before, after) = normal.dot(self.along), (normal.dot(way) > _LEAN for way in self.onward)
        rises = (normal.dot(wing) > _LEAN for wing in self.wings)
        return not_(any_of((*rises, before & (tilt < -_LEAN), after & (tilt > _LEAN))))


def with_creases(probe: Probe, facets: Facets) -> Facets:
    """Add the points that touch creases."""
    sweep, margin = probe.sweep(), probe.pair.margin
    trimmed_at = sweep.high - sweep.low

    def consider(corners: tuple[Vector, ...], _: Real) -> tuple[Crease, Mask]:
        crease = probe.narrowed(Crease.of(corners, sweep.travel, trimmed_at.length()))
        bend, normals = crease.wings[0] + crease.wings[1], crease.normals()
        nearest = nearest_on_line(crease.middle, crease.along, crease.half_length)
        away = direction(-nearest, UP)
        wanted = (bend.dot(bend) > LEAST_BEND**2) & (crease.half_length > 0)
        wanted &= any_of(normal.dot(nearest) <= margin for normal in normals)
        wanted &= probe.may_reach(away, nearest.length() - probe.reach)
        for up in (away, *normals):
            wanted = when(wanted, functools.partial(probe.may_reach_plane, up, -up.dot(nearest)), False)
        return crease, wanted

    def visit(crease: Crease, coating_at: Callable[[Vector], Coating], facets: Facets) -> tuple[Facets, Mask]:
        towards, arms, gaps, shift = _manifold(probe, crease)

        def add() -> Facets:
            return with_points(probe, facets, -towards, arms, gaps, coating_at(arms[0] - shift))

        return when(probe.may_reach(-towards, gaps[0]) & crease.allows(-towards), add, facets), True

    return walk(probe.memory, sweep, CREASES, consider, Crease(), visit, facets)


def _manifold(probe: Probe, crease: Crease) -> Manifold:
    """The crease is a capsule with no radius."""
    sizes = Vector((0.0, 0.0, crease.half_length * 2.0))
    line = Part(float(solids.CAPSULE), sizes, 0.0, frame_about(crease.along).T)
    pair = probe.pair._replace(second=line, offset=crease.middle, reaches=(probe.reach, crease.half_length))
    others = tuple(kind for kind in probe.kinds if kind != solids.SPHERE)
    if not others:
        return ball_and_line(pair)

    def of_ball() -> Manifold:
        normal, (point,), (gap,), shift = ball_and_line(pair)
        return Manifold(normal, *lone(point, gap, MOST_POINTS), shift)

    is_ball = solids.is_kind(pair.first.kind, probe.kinds, solids.SPHERE)
    found = when(is_ball, of_ball, Manifold(ZERO, *lone(ZERO, 0.0, MOST_POINTS), ZERO))
    return when(not_(is_ball), lambda: any_solids(probe.memory, pair, others, (solids.CAPSULE,), ZERO), found)
