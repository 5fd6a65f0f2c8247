"""The few flat patches that stand for all of a body's contact with the scenery in one step."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..._trace.memory import Memory
from ..._trace.nodes import Scratch
from ..._trace.ops import Mask, Real, any_of, count_up, leaves, mapped, not_, only_when, select, when, where
from ..algebra import ZERO, Vector
from ..frames import frame_about
from ..narrow.pair import MOST_POINTS, lesser
from ..narrow.reduction import deepest, four_of
from ..narrow.sizes import MARGIN
from .probe import Probe
from .tables import LEAST_BEND, Coating

MOST_FACETS = 4  # three hold a body, and one more is on its way
_COPLANAR = 2 * LEAST_BEND  # radians
# A stone on rough ground has each corner on another triangle. One solve for them all is several times faster.
_ROUGHLY_COPLANAR = 0.4


class Facet(NamedTuple):
    """Up to four points of a body that share a normal, or nearly. All is in world axes."""

    normal: Vector = ZERO  # towards the body
    gaps: Vector = Vector((math.inf,) * MOST_POINTS)  # the least first; infinite if not used
    arms: tuple[Vector, ...] = (ZERO,) * MOST_POINTS  # from its centre of mass. They go round the patch
    coating: Coating = Coating()
    normals: tuple[Vector, ...] = (ZERO,) * MOST_POINTS  # each point's own

    @property
    def is_used(self) -> Mask:
        """Whether it has a point. If not, the rest of it means nothing."""
        return self.gaps[0] < math.inf


_SIZE = len(leaves(Facet()))
_ROWS = Scratch("facets found", _SIZE * MOST_FACETS)


def over_slots(memory: Memory, visit: Callable[[Real], object]) -> None:
    """Call `visit(slot)` for the place of each facet."""
    count_up(memory.trace.symbol(float(MOST_FACETS)), lambda slot, _: (visit(slot), ())[1], ())


class Facets:
    """Those found so far, which are none at first. Making one replaces the last."""

    def __init__(self, memory: Memory, *, own_normals: bool) -> None:
        """Unless the solver takes each point's own normal, only those on one plane share a facet."""
        self._memory, self._own_normals = memory, own_normals
        for slot in range(MOST_FACETS):
            memory.write(_ROWS, (*ZERO, math.inf), base=self._place(float(slot)))

    def at(self, slot: Real) -> Facet:
        """Return one. All bodies share the `slot`."""
        rows = iter(self._memory.read_rows(_ROWS, _SIZE, base=self._place(slot)))
        return mapped(lambda _: next(rows), Facet())

    def add(
        self, probe: Probe, normal: Vector, arms: Sequence[Vector], gaps: Sequence[Real], coating: Coating
    ) -> None:
        """Add points to the facet of that normal, or in place of the least urgent one if they are more so."""
        arms = [probe.midway(arm) for arm in arms]
        chosen, joined = self._slot_for(probe, normal, arms, gaps, coating)
        lone = Facet(
            normal,
            Vector((gaps[0], *Facet().gaps[1:])),
            (arms[0],) * MOST_POINTS,
            coating,
            (normal,) * MOST_POINTS,
        )

        def merged() -> Facet:
            def earlier() -> Facet:
                return functools.reduce(
                    lambda x, slot: select(chosen == slot, self.at(slot), x),
                    map(float, range(1, MOST_FACETS)),
                    self.at(0.0),
                )

            return _merged(probe, when(joined, earlier, Facet(normal, coating=coating)), normal, arms, gaps)

        new = when(any_of((joined, *(gap < math.inf for gap in gaps[1:]))), merged, lone)

        def write(slot: Real) -> None:
            only_when(
                chosen == slot, lambda: self._memory.write(_ROWS, tuple(leaves(new)), base=self._place(slot))
            )

        over_slots(self._memory, write)

    def _slot_for(
        self, probe: Probe, normal: Vector, arms: Sequence[Vector], gaps: Sequence[Real], coating: Coating
    ) -> tuple[Real, Mask]:
        """Return where new points go, or -1; and whether they join those that are there."""

        def urgency(normal: Vector, gap: Real) -> Real:
            return -(gap + lesser(normal.dot(probe.travel), 0.0))

        gap, arm = functools.reduce(lambda a, b: select(b[0] < a[0], b, a), zip(gaps, arms, strict=True))
        may_spread = probe.has_corners & self._own_normals
        count = sum(where(each < math.inf, 1.0, 0.0) for each in gaps)

        def would_lose(facet: Facet) -> Mask:
            """A body at rest needs every point, and a corner in a groove needs both its normals."""
            is_full = sum((where(each < math.inf, 1.0, 0.0) for each in facet.gaps), count) > MOST_POINTS
            return any_of(
                (is_full, *((own - arm).dot(own - arm) < probe.near * probe.near for own in facet.arms))
            )

        chosen, joined, least = -1.0, False, urgency(normal, gap)
        for slot in map(float, range(MOST_FACETS)):
            facet = self.at(slot)
            apart = (facet.normal - normal).dot(facet.normal - normal)
            rough = may_spread & (apart < _ROUGHLY_COPLANAR**2)
            rough &= not_(when(rough & probe.is_slow, functools.partial(would_lose, facet), False))
            differs = any_of(x != y for x, y in zip(facet.coating, coating, strict=True))
            joins, own = (
                (rough | (apart < _COPLANAR**2)) & not_(differs),
                urgency(facet.normal, facet.gaps[0]),
            )
            chosen, joined = where(joins | (own < least), slot, chosen), joined | joins
            least = where(joins, -math.inf, lesser(own, least))
        return chosen, joined

    def _place(self, slot: Real) -> Real:
        return self._memory.trace.symbol(slot * float(_SIZE))


class _Spot(NamedTuple):
    x: Real
    y: Real
    z: Real
    gap: Real
    normal: Vector


def _merged(probe: Probe, old: Facet, normal: Vector, arms: Sequence[Vector], gaps: Sequence[Real]) -> Facet:
    frame = frame_about(old.normal)
    each = zip((*old.arms, *arms), (*old.gaps, *gaps), (*old.normals, *[normal] * len(arms)), strict=True)
    spots: list[Any] = [_Spot._make((*(frame @ arm), gap, own)) for arm, gap, own in each]
    # Or a point that cannot touch in this step could take the place of one that bears a load.
    near = probe.pair.margin - probe.pair.thickness * MARGIN + probe.travel.length()
    first, far, third, fourth = four_of(probe.pair, deepest(spots), spots, near)
    # Opposite corners are not neighbours. Of only two points, the second comes second.
    ordered: Any = first, *select(third.gap < math.inf, (third, far), (far, third)), fourth
    return old._replace(
        gaps=Vector(spot.gap for spot in ordered),
        arms=tuple(frame.T @ Vector(spot[:3]) for spot in ordered),
        normals=tuple(spot.normal for spot in ordered),
    )
