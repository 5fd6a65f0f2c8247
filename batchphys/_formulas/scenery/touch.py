"""All of a part's contact with the scenery in one step, and the last guard against passing through."""

import math

from ..._trace.ops import Mask, Real, not_, select, when, where
from ..algebra import ZERO, Vector
from ..narrow.pair import lesser
from .creases import with_creases
from .faces import first_crossing, with_faces
from .facets import Facets
from .probe import Probe

_SAFE_TRAVEL = 0.5  # of the thickness: a centre that moves less reaches no surface that the part was clear of
_STUCK = 1.1  # thicknesses: a centre this near a surface was stopped by it before


def with_part(probe: Probe, facets: Facets) -> Facets:
    """Add the part's points. Nothing is looked for beyond the first surface that its centre would meet."""
    probe = probe.travelling(probe.travel * lesser(_first_crossing(probe)[0], 1.0))
    facets = with_faces(probe, facets)
    return when(not_(probe.is_point), lambda: with_creases(probe, facets), facets)


def safe_share(probe: Probe) -> tuple[Real, Vector]:
    """Return how much of the travel that the solve has chosen takes the centre through nothing.

    A body that was deflected may meet a surface that was not on its course. It waits there for the next
    step. If that has not stopped it either, the normal is returned too, to take away its approach.
    """
    share, normal, height = _first_crossing(probe)
    thickness, crosses = probe.pair.thickness, share < math.inf
    kept = where(height > thickness, share * (1.0 - thickness / height), 0.0)
    return where(crosses, kept, 1.0), select(crosses & (height < thickness * _STUCK), normal, ZERO)


def without_approach(velocity: Vector, normal: Vector) -> Vector:
    """Return a velocity less any part of it against that normal."""
    return velocity.plus_scaled(normal, -lesser(normal.dot(velocity), 0.0))


def _first_crossing(probe: Probe) -> tuple[Real, Vector, Real]:
    is_fast: Mask = probe.travel.length() > probe.pair.thickness * _SAFE_TRAVEL
    return when(is_fast, lambda: first_crossing(probe), (math.inf, ZERO, 0.0))
