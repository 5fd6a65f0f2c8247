"""Tell the front of an obstacle's surface from its back, where a part sees it at a grazing angle.

A triangle pushes towards the side that the centre is on. Beyond a crest that is the back, which would hold
the end of a slender body down. A terrain knows its upper side, and need not ask.
"""

from ..._trace.ops import Mask, Real, any_of, not_, when
from ..algebra import Vector
from ..narrow.sizes import MARGIN
from .facets import MOST_FACETS, Facets
from .probe import Probe
from .triangles import Triangle
from .walk import Site, walk

_GRAZING = 0.5  # reaches; only a surface whose plane passes this near the centre is in doubt
_SAME_SIDE = 0.7  # a cosine, with the normal of a facet that has already been found
_OPPOSITE = -0.5  # a cosine. A floor does not hide a wall from a body that falls into their corner


def is_front(probe: Probe, site: Site, facets: Facets, normal: Vector, height: Real, place: Vector) -> Mask:
    """Say whether a surface may push at a place. The centre is at that height above it."""

    def is_new() -> Mask:
        known = (facets.at(float(slot)).normal for slot in range(MOST_FACETS))
        return not_(any_of(normal.dot(other) > _SAME_SIDE for other in known))

    def is_in_sight() -> Mask:
        lift = probe.pair.thickness * MARGIN - normal.dot(place, height)
        line = probe.travelling(place.plus_scaled(normal, lift)).sweep(of_centre=True)

        def hides(triangle: Triangle) -> tuple[tuple[()], Mask]:
            opposes = normal.dot(probe.narrowed(triangle.normal)) < _OPPOSITE
            return (), opposes & (triangle.crossing(line.travel) <= 1)

        return walk(probe.memory, line, hides, (), lambda *_: (False, False), True)

    is_doubtful = when(not_(site.on_terrain) & (height < probe.reach * _GRAZING), is_new, False)
    return when(is_doubtful, is_in_sight, True)
