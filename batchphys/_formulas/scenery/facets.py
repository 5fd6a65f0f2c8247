"""The few flat patches that stand for all of a body's contact with the scenery in one step."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

from ..._trace.ops import Mask, Real, any_of, not_, select, when, where
from ..algebra import ZERO, Vector
from ..narrow.pair import MOST_POINTS, frame_about, lesser
from ..narrow.reduction import Spot, deepest, four_of
from .probe import Probe
from .tables import LEAST_BEND, Coating

MOST_FACETS = 4  # three hold a body, and one more is on its way
_COPLANAR = 2 * LEAST_BEND  # radians


class Facet(NamedTuple):
    """Up to four points of a body that share a normal. All is in world axes."""

    normal: Vector = ZERO  # towards the body; zero if the facet is not used
    arms: tuple[Vector, ...] = (ZERO,) * MOST_POINTS  # from its centre of mass. They go round the patch
    gaps: Vector = Vector((math.inf,) * MOST_POINTS)  # the least first; infinite if not used
    coating: Coating = Coating()


Facets = tuple[Facet, ...]
NO_FACETS = (Facet(),) * MOST_FACETS


def with_points(
    probe: Probe,
    facets: Facets,
    normal: Vector,
    arms: Sequence[Vector],
    gaps: Sequence[Real],
    coating: Coating,
) -> Facets:
    """Add points to the facet of that normal, or in place of the least urgent facet if they are more so."""

    def urgency(normal: Vector, gap: Real) -> Real:
        return -(gap + lesser(normal.dot(probe.travel), 0.0))

    chosen, old, least = -1.0, Facet(), urgency(normal, functools.reduce(lesser, gaps))
    for index, facet in enumerate(facets):
        apart = facet.normal - normal
        differs = any_of(x != y for x, y in zip(facet.coating, coating, strict=True))
        joins = (apart.dot(apart) < _COPLANAR**2) & not_(differs)
        own = urgency(facet.normal, facet.gaps[0])
        chosen = where(joins | (own < least), float(index), chosen)
        least, old = where(joins, -math.inf, lesser(own, least)), select(joins, facet, old)

    normal = select(old.gaps[0] < math.inf, old.normal, normal)
    frame = frame_about(normal)

    def spots(arms: Sequence[Vector], gaps: Sequence[Real]) -> tuple[Spot, ...]:
        return tuple(Spot._make((*(frame @ arm), gap)) for arm, gap in zip(arms, gaps, strict=True))

    earlier = when(old.gaps[0] < math.inf, lambda: spots(old.arms, old.gaps), spots(*Facet()[1:3]))
    every = earlier + spots([arm + probe.lever for arm in arms], gaps)
    first, far, third, fourth = four_of(
        probe.pair, deepest(every), every, probe.pair.margin + probe.travel.length()
    )
    # Opposite corners are not neighbours. Of only two points, the second comes second.
    ordered = first, *select(third.gap < math.inf, (third, far), (far, third)), fourth
    new = Facet(
        normal, tuple(frame.T @ Vector(x[:3]) for x in ordered), Vector(x.gap for x in ordered), coating
    )
    return tuple(select(chosen == float(index), new, facet) for index, facet in enumerate(facets))


def is_used(facet: Facet) -> Mask:
    """Say whether it has a point."""
    return facet.gaps[0] < math.inf
