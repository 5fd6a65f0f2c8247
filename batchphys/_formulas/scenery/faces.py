"""Where a part touches the inside of a triangle: with the points that it would offer the triangle's plane.

The normal is always the triangle's, so nothing catches on the edges between two.
"""

import functools
import math
from typing import NamedTuple

from ..._trace.ops import Mask, Real, any_of, only_when, select, when, where
from ..algebra import ZERO, Vector
from ..contact.points import Solid
from ..frames import frame_about
from ..narrow.pair import greater, lesser
from .facets import Facets
from .probe import Probe
from .sight import is_front
from .tables import LEAST_BEND
from .triangles import Triangle
from .walk import Site

_JUST_PAST = 1.001  # of the travel, which may have been cut to end just at a triangle


class _Point(NamedTuple):
    arm: Vector = ZERO
    gap: Real = math.inf


def add_face(probe: Probe, triangle: Triangle, site: Site, facets: Facets) -> None:
    """Add the points that are over a triangle when they reach its plane."""
    assert probe.core
    blank = (_Point(),) * _solid(probe).point_count
    points, has_more = when(probe.core.has_few, lambda: _of_corners(probe, triangle, blank), (blank, True))
    points = when(has_more, lambda: _of_patch(probe, triangle), points)

    def add() -> None:
        first = functools.reduce(lambda one, other: select(other.gap < one.gap, other, one), points)
        arms, gaps = zip(*points, strict=True)
        place = _landing(probe, triangle, *first)[1]
        only_when(
            is_front(probe, site, facets, triangle.normal, triangle.height, place),
            lambda: facets.add(probe, triangle.normal, arms, gaps, site.coating(place)),
        )

    only_when(any_of(probe.may_land(triangle.normal, *point) for point in points), add)


def _solid(probe: Probe) -> Solid:
    kind, sizes, mesh, _ = probe.pair.first
    return Solid(probe.memory, kind, sizes, mesh, probe.kinds)


def _of_patch(probe: Probe, triangle: Triangle) -> tuple[_Point, ...]:
    frame = frame_about(triangle.normal)
    patch, points = _solid(probe).patch(frame.times(probe.pair.first.axes), ZERO), []
    for local, enabled in zip(patch.arms, patch.enabled, strict=True):
        arm, gap = frame.T @ local, local[2] + triangle.height
        points.append(_Point(arm, where(_landing(probe, triangle, arm, gap)[0] & enabled, gap, math.inf)))
    return tuple(points)


def _of_corners(
    probe: Probe, triangle: Triangle, none: tuple[_Point, ...]
) -> tuple[tuple[_Point, ...], Mask]:
    """Return the lowest corners that land. If more than those are level, a patch makes a better choice."""
    core = probe.core
    assert core
    up = triangle.normal
    tilted, within = up.cross(probe.turn), probe.near + greater(-probe.rise(up), 0.0)

    def visit(index: Real, corner: Vector, lowest: tuple[_Point, ...]) -> tuple[_Point, ...]:
        gap = triangle.normal.dot(corner, triangle.height)

        def insert() -> tuple[_Point, ...]:
            lands = _landing(probe, triangle, corner, gap)[0] & (index < core.count)
            new, points = _Point(corner, where(lands, gap, math.inf)), list(lowest)
            for place, old in enumerate(points):
                points[place], new = select(new.gap < old.gap, (new, old), (old, new))
            return tuple(points)

        return when(gap + lesser(tilted.dot(corner), 0.0) <= within, insert, lowest)

    points = core.over_corners(visit, none)
    return points, points[-1].gap - points[0].gap <= probe.near


def _landing(probe: Probe, triangle: Triangle, arm: Vector, gap: Real) -> tuple[Mask, Vector]:
    """Say whether a point is over the triangle as it nears the plane or as it meets it, and where."""
    closing, spare = -triangle.normal.dot(probe.travel), probe.reach * LEAST_BEND
    # A point that is behind the plane may have gone round the triangle. The line to it shows if it has.
    arm = arm * where(gap < 0, greater(triangle.height / (triangle.height - gap), 0.0), 1.0)
    early, late = (
        arm.plus_scaled(probe.travel, where(room > 0, where(closing > room, room / closing, 1.0), 0.0))
        for room in (gap - probe.near, gap)
    )
    # A point has no creases to meet, so one that skims over a crest must find the face beyond it.
    lands = triangle.covers(late, spare) | (probe.is_point & (triangle.crossing(probe.travel) < _JUST_PAST))
    return lands | triangle.covers(early, spare), select(lands, late, early)
