"""Where a part touches the inside of a triangle: with the points that it would offer the triangle's plane.

The normal is always the triangle's, so nothing catches on the edges between two.
"""

import functools
import math
from collections.abc import Callable

from ..._trace.ops import Mask, Real, select, when, where
from ..algebra import ZERO, Vector
from ..contact.points import Solid
from ..narrow.pair import frame_about, greater, lesser
from .facets import Facets, with_points
from .probe import Probe
from .tables import LEAST_BEND, TRIANGLES, Coating
from .triangles import Triangle
from .walk import walk


def is_near(probe: Probe) -> Mask:
    """Say whether any triangle is within the part's reach during the step."""

    def consider(corners: tuple[Vector, ...], sunk: Real) -> tuple[tuple[()], Mask]:
        return (), _within_reach(probe, probe.narrowed(Triangle.of(corners, sunk)))

    return walk(probe.memory, probe.sweep(), TRIANGLES, consider, (), lambda *_: (True, False), False)


def _within_reach(probe: Probe, triangle: Triangle) -> Mask:
    ahead = Vector(greater(way.dot(probe.travel), 0.0) for way in triangle.inward)
    over = functools.reduce(lesser, triangle.insets + ahead) >= -(probe.reach + probe.pair.margin)
    return over & probe.may_reach(triangle.normal, triangle.height - probe.reach)


def first_crossing(probe: Probe) -> tuple[Real, Vector, Real]:
    """Return the share of the travel that takes the centre to a triangle, and its normal and distance."""
    sweep = probe.sweep(of_centre=True)

    def consider(corners: tuple[Vector, ...], sunk: Real) -> tuple[tuple[Real, Vector, Real], Mask]:
        triangle = Triangle.of(corners, sunk)
        share = triangle.crossing(sweep.travel)
        return probe.narrowed((share, triangle.normal, triangle.height)), share <= 1

    def visit(crossing: tuple[Real, Vector, Real], _: object, first: tuple[Real, Vector, Real]) -> tuple:
        return select(crossing[0] < first[0], crossing, first), True

    none = math.inf, ZERO, 0.0
    return walk(probe.memory, sweep, TRIANGLES, consider, none, visit, none)


def with_faces(probe: Probe, facets: Facets) -> Facets:
    """Add the points that are over a triangle when they reach its plane."""
    memory, part = probe.memory, probe.pair.first

    def consider(corners: tuple[Vector, ...], sunk: Real) -> tuple[Triangle, Mask]:
        triangle = probe.narrowed(Triangle.of(corners, sunk))
        reaches = functools.partial(probe.may_reach_plane, triangle.normal, triangle.height)
        return triangle, when(_within_reach(probe, triangle), reaches, False)

    def visit(
        triangle: Triangle, coating_at: Callable[[Vector], Coating], facets: Facets
    ) -> tuple[Facets, Mask]:
        frame = frame_about(triangle.normal)
        patch = Solid(memory, part.kind, part.sizes, part.mesh, probe.kinds).patch(
            frame.times(part.axes), ZERO
        )
        arms, gaps, first, least = [frame.T @ arm for arm in patch.arms], [], ZERO, math.inf
        for arm, (_, _, z), enabled in zip(arms, patch.arms, patch.enabled, strict=True):
            gap = z + triangle.height
            lands, place = _landing(probe, triangle, arm, gap)
            gaps.append(where(lands & enabled, gap, math.inf))
            first, least = select(gaps[-1] < least, (place, gap), (first, least))

        def add() -> Facets:
            return with_points(probe, facets, triangle.normal, arms, gaps, coating_at(first))

        return when(probe.may_reach(triangle.normal, least), add, facets), True

    return walk(memory, probe.sweep(), TRIANGLES, consider, Triangle(), visit, facets)


def _landing(probe: Probe, triangle: Triangle, arm: Vector, gap: Real) -> tuple[Mask, Vector]:
    """Say whether a point is over the triangle as it nears the plane or as it meets it, and where."""
    closing, spare = -triangle.normal.dot(probe.travel), probe.reach * LEAST_BEND
    # A point that is behind the plane may have gone round the triangle. The line to it shows if it has.
    arm = arm * where(gap < 0, greater(triangle.height / (triangle.height - gap), 0.0), 1.0)
    early, late = (
        arm.plus_scaled(probe.travel, where(room > 0, where(closing > room, room / closing, 1.0), 0.0))
        for room in (gap - probe.pair.margin, gap)
    )
    lands = triangle.covers(late, spare)
    return lands | triangle.covers(early, spare), select(lands, late, early)
