"""Where a part touches an edge that bends outwards, or a border, or the vertex at an end of one.

Such a contact only counts if its normal leans away from the surface on every side. Otherwise the part would
meet a face or another crease first, and the false normal would be a bump.
"""

import functools
import math
from typing import NamedTuple

from ..._trace.ops import Mask, Real, any_of, copysign, count_up, not_, only_when, when, where
from .. import rotation, solids
from ..algebra import ZERO, Vector
from ..frames import frame_about
from ..narrow.balls import ball_and_line, nearest_on_line
from ..narrow.convex import any_cores
from ..narrow.cores import Core
from ..narrow.pair import MOST_POINTS, UP, Manifold, Part, direction, greater, lesser, lone
from .facets import Facets
from .probe import Probe
from .sight import is_front
from .tables import LEAST_BEND
from .triangles import Triangle
from .walk import Site, from_edge, wide

_LEAN = 2e-3  # radians by which a normal may lean the wrong way; the search finds one to about this
_LEAN_AT_REST = 0.06  # or a stone would lose and find such a contact in turn, and rock for ever
# A box or a hull meets a gentle crease only with its corners. One that bends by so many radians reaches
# into it by under 1% of its length. If it tumbles, that is raised to so many steps' turn, up to a limit: the
# crease then reaches in by no more than a corner moves in half a step.
_GENTLE, _STEPS_OF_TURN, _MOST_GENTLE = 0.035, 2.0, 0.3
_RIM = 1.0  # the bend of 60 degrees
_TRIMMED_AT = 1.5  # reaches; a longer line would only cost precision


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

    @property
    def bend(self) -> Real:
        """The chord of the angle between its faces' normals: 2 for a border."""
        return (self.wings[0] + self.wings[1]).length()

    def normals(self) -> tuple[Vector, Vector]:
        """Return those of its faces, on the side to which it bends outwards."""
        one, other = (self.along.cross(wing) for wing in self.wings)
        side = copysign(1.0, one.dot(self.wings[1]))
        return one * -side, other * side

    def allows(self, normal: Vector, lean: Real) -> Mask:
        """Say whether none of the surface round the touch rises from the plane with that normal by `lean`."""
        tilt, (before, after) = normal.dot(self.along), (normal.dot(way) > lean for way in self.onward)
        rises = (normal.dot(wing) > lean for wing in self.wings)
        return not_(any_of((*rises, before & (tilt < -_LEAN), after & (tilt > _LEAN))))


def add_creases(probe: Probe, triangle: Triangle, site: Site, facets: Facets) -> None:
    """Add the points that touch the creases of one triangle."""
    travel, trimmed_at = wide(probe.memory, (probe.travel, probe.reach * _TRIMMED_AT + probe.pair.margin))
    tumbling = lesser(triangle.normal.cross(probe.turn).length() * _STEPS_OF_TURN, _MOST_GENTLE)
    halfway = probe.pair.thickness / probe.reach  # the bend that would reach half way to its centre
    gentle = where(probe.has_corners, lesser(greater(tumbling, _GENTLE), halfway), 0.0)

    def of_edge(edge: Real, _: tuple[()]) -> tuple[()]:
        def is_sharp(wing: Vector) -> Mask:
            wing = probe.narrowed(wing)
            width = -from_edge(triangle.inward, edge)[0].dot(wing)
            least = greater(gentle * lesser(width / probe.reach, 1.0), LEAST_BEND)
            return abs(triangle.normal.dot(wing)) > width * least

        is_crease, corners = site.crease(edge, is_sharp)

        def consider() -> None:
            crease = probe.narrowed(Crease.of(corners, travel, trimmed_at))
            only_when(_is_in_the_way(probe, crease), lambda: _add_crease(probe, crease, site, facets))

        only_when(is_crease, consider)
        return ()

    count_up(wide(probe.memory, 3.0), of_edge, ())


def _lean(probe: Probe) -> Real:
    return where(probe.has_corners & probe.is_slow, _LEAN_AT_REST, _LEAN)


def _add_crease(probe: Probe, crease: Crease, site: Site, facets: Facets) -> None:
    towards, arms, gaps, shift = _manifold(probe, crease)
    # A face that is seen edge on gives points that are nowhere near the part.
    gaps = tuple(
        where(arm.length() < probe.reach * _TRIMMED_AT, gap, math.inf)
        for arm, gap in zip(arms, gaps, strict=True)
    )
    lands = any_of(probe.may_land(-towards, arm, gap) for arm, gap in zip(arms, gaps, strict=True))
    place = arms[0] - shift

    def is_in_sight() -> Mask:
        on_line = nearest_on_line(crease.middle - place, crease.along, crease.half_length) + place
        return is_front(probe, site, facets, -towards, towards.dot(on_line), on_line)

    only_when(
        when(lands & crease.allows(-towards, _lean(probe)) & site.can_push(-towards), is_in_sight, False),
        lambda: facets.add(probe, -towards, arms, gaps, site.coating(place)),
    )


def _is_in_the_way(probe: Probe, crease: Crease) -> Mask:
    """Rule out most creases by a few planes that they lie behind."""
    normals, nearest = crease.normals(), nearest_on_line(crease.middle, crease.along, crease.half_length)
    away = direction(-nearest, UP)
    wanted = (crease.half_length > 0) & probe.may_reach(away, nearest.length() - probe.reach)
    wanted &= any_of(normal.dot(nearest) <= probe.pair.rounding for normal in normals)
    for up in (away, normals[1]):
        wanted = when(wanted, functools.partial(probe.may_reach_plane, up, -up.dot(nearest)), False)
    is_narrow = probe.has_corners & (crease.bend < _MOST_GENTLE)
    return when(wanted & is_narrow, lambda: _may_be_straddled(probe, crease), wanted)


def _may_be_straddled(probe: Probe, crease: Crease) -> Mask:
    """A part meets the middle of a crease only if its lowest point on each face is over the other one."""
    core, straddles = probe.core, True
    assert core
    for up, wing in zip(crease.normals(), crease.wings, strict=True):
        lowest = core.support(-up.plus_scaled(wing, abs(up.cross(probe.turn).dot(wing)) + _lean(probe)))
        straddles &= wing.dot(lowest - crease.middle, lesser(wing.dot(probe.travel), 0.0)) <= probe.near
    for side, onward in zip((-1.0, 1.0), crease.onward, strict=True):
        end = crease.middle.plus_scaled(crease.along, crease.half_length * side)
        up, distance = direction(-end, UP), end.length()
        is_peak = lesser(*(normal.dot(onward) for normal in crease.normals())) < -_LEAN
        may_poke = is_peak & not_(straddles) & probe.may_reach(up, distance - probe.reach)
        straddles |= when(may_poke, functools.partial(probe.may_reach_plane, up, distance), False)
    return straddles


def _manifold(probe: Probe, crease: Crease) -> Manifold:
    """The crease is a capsule with no radius."""
    sizes = Vector((0.0, 0.0, crease.half_length * 2.0))
    line = Part(float(solids.CAPSULE), sizes, 0.0, frame_about(crease.along).T)
    pair = probe.pair._replace(second=line, offset=crease.middle, reaches=(probe.reach, crease.half_length))
    # Only the rim of a slab can be a ledge. Any gentler crease is part of the ground that bears the body.
    pair = pair._replace(ledge=where(crease.bend > _RIM, pair.ledge, 0.0))
    others = tuple(kind for kind in probe.kinds if kind != solids.SPHERE)
    if not others:
        return ball_and_line(pair)

    def of_ball() -> Manifold:
        normal, (point,), (gap,), shift = ball_and_line(pair)
        return Manifold(normal, *lone(point, gap, MOST_POINTS), shift)

    is_ball = solids.is_kind(pair.first.kind, probe.kinds, solids.SPHERE)
    found = when(is_ball, of_ball, Manifold(ZERO, *lone(ZERO, 0.0, MOST_POINTS), ZERO))
    assert probe.core
    cores, (one, other) = (probe.core, Core(probe.memory, line, (solids.CAPSULE,))), crease.normals()
    # A hull's axes say nothing about its faces.
    return when(not_(is_ball), lambda: any_cores(pair, cores, -(one + other), not_(cores[0].is_hull)), found)
