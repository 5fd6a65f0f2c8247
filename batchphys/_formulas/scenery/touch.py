"""All of a part's contact with the scenery in one step, and the last guard against passing through."""

import functools
import math
from typing import NamedTuple

from ..._trace.ops import Mask, Real, not_, only_when, repeat, select, when, where
from ..algebra import ZERO, Vector
from ..narrow.pair import greater, lesser
from .creases import add_creases
from .faces import add_face
from .facets import Facets
from .probe import Probe
from .triangles import Triangle
from .walk import Site, walk

_FAST = 0.8  # of the thickness: a centre that moves less reaches no surface that the part was clear of
_STUCK = 1.1  # thicknesses: a centre this near a surface was stopped by it before


class _Crossing(NamedTuple):
    share: Real = math.inf  # of the travel
    height: Real = 0.0  # of the centre, at the start


def is_near(probe: Probe) -> Mask:
    """Say whether any triangle may be within the part's reach during the step."""

    def consider(triangle: Triangle) -> tuple[tuple[()], Mask]:
        up, height = probe.narrowed(triangle[:2])
        return (), probe.may_reach(up, height - probe.reach)

    return walk(probe.memory, probe.sweep(), consider, (), lambda *_: (True, False), False)


def _within_reach(probe: Probe, triangle: Triangle) -> Mask:
    ahead = Vector(greater(way.dot(probe.travel), 0.0) for way in triangle.inward)
    over = functools.reduce(lesser, triangle.insets + ahead) >= -(probe.reach + probe.pair.margin)
    return over & probe.may_reach(triangle.normal, triangle.height - probe.reach)


def add_part(probe: Probe, facets: Facets) -> None:
    """Add the part's points. Nothing is looked for beyond the first surface that its centre would meet."""
    is_fast = probe.travel.length() > probe.pair.thickness * _FAST
    share = when(is_fast, lambda: lesser(_first_crossing(probe).share, 1.0), 1.0)
    probe = probe.travelling(probe.travel * share).with_core()

    def consider(triangle: Triangle) -> tuple[Triangle, Mask]:
        triangle = probe.narrowed(triangle)
        reaches = functools.partial(probe.may_reach_plane, triangle.normal, triangle.height)
        return triangle, when(_within_reach(probe, triangle), reaches, False)

    def visit(triangle: Triangle, site: Site, _: tuple[()]) -> tuple[tuple[()], Mask]:
        only_when(site.can_push(triangle.normal), lambda: add_face(probe, triangle, site, facets))
        only_when(not_(probe.is_point), lambda: add_creases(probe, triangle, site, facets))
        return (), True

    walk(probe.memory, probe.sweep(), consider, Triangle(), visit, ())


class Allowed(NamedTuple):
    """The shares of a body's step that it may keep. For a compound, each is the least over its parts."""

    shift: Real = 1.0
    turn: Real = 1.0  # all or nothing
    velocity: Real = 1.0  # the same


def allowed(probe: Probe, swing: Vector) -> Allowed:
    """Return how much of the step that the solve has chosen takes the part's centre through nothing.

    The body's turn adds `swing` to the part's travel. A body that was deflected may meet a surface that was
    not on its course. It waits there for the next step, and is halted if that has not stopped it either.
    """
    thickness, swings = probe.pair.thickness, swing.is_nonzero()

    def check(state: tuple[Allowed, Mask]) -> tuple[tuple[Allowed, Mask], Mask]:
        before, turned = state
        share, height = _first_crossing(probe.travelling(probe.travel + select(turned, swing, ZERO)))
        short = where(height > thickness, share * (1.0 - thickness / height), 0.0)
        straight = Allowed(short, where(swings, 0.0, 1.0), where(height < thickness * _STUCK, 0.0, 1.0))
        after = select(share < math.inf, select(turned, before._replace(turn=0.0), straight), before)
        return (after, True), swings & not_(turned)

    return repeat(thickness > 0, check, (Allowed(), False))[0]


def _first_crossing(probe: Probe) -> _Crossing:
    """Return where the centre first meets a triangle."""
    sweep = probe.sweep(of_centre=True)

    def consider(triangle: Triangle) -> tuple[_Crossing, Mask]:
        share = triangle.crossing(sweep.travel)
        return probe.narrowed(_Crossing(share, triangle.height - triangle.skin)), share <= 1

    def visit(crossing: _Crossing, _: Site, first: _Crossing) -> tuple[_Crossing, Mask]:
        return select(crossing.share < first.share, crossing, first), True

    return walk(probe.memory, sweep, consider, _Crossing(), visit, _Crossing())
