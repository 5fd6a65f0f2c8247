"""The facets that a body finds on terrain and obstacles, as further planes that only it has, for one step.

The field "facets" holds a `Kept` for each. What the body remembers of them follows that of the planes.
"""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

from ..._trace.memory import Memory
from ..._trace.ops import (
    Mask,
    Real,
    leaves,
    mapped,
    not_,
    only_when,
    select,
    when,
    where,
)
from ..algebra import ZERO, Matrix, Vector
from ..narrow.pair import MOST_POINTS, frame_about
from ..scenery.facets import MOST_FACETS, Facets, over_slots
from ..scenery.tables import Coating
from .plane import APART, Planes, PlaneView, Recollection, Surface, plane_count, surface_at
from .points import Patch, Solid

FACETS = "facets"
_FEATURE = 1.0  # points are matched by where they are, so one number serves for all
_SAME_FACET = 0.9  # a cosine; a facet that has turned further says nothing about this step's
_ROUNDING = 1e-10  # metres, of a gap that was measured from the far corner of a large triangle


class Kept(NamedTuple):
    """One facet, as a plane through its deepest point. Arms are in that plane's axes."""

    normal: Vector = ZERO
    offset: Real = 0.0
    coating: Coating = Coating()
    arms: tuple[Vector, ...] = (ZERO,) * MOST_POINTS
    lifts: Vector = Vector((0.0,) * MOST_POINTS)  # how far under the plane each point's own surface is


KEPT_SIZE, _FIRST_ARM = len(leaves(Kept())), float(len(leaves(Kept()[:3])))


def kept_of(rows: Iterable[Real]) -> Kept:
    """Return a facet from its rows of the field."""
    numbers = iter(rows)
    return mapped(lambda _: next(numbers), Kept())


def _kept_at(memory: Memory, slot: Real) -> Kept:
    return kept_of(memory.read_rows(FACETS, KEPT_SIZE, base=slot * float(KEPT_SIZE)))


def keep(memory: Memory, facets: Facets, position: Vector, points: int) -> None:
    """Write this step's facets. Each starts from the impulses of the last step's that is most like it."""
    slots = [memory.trace.symbol(float(slot)) for slot in range(MOST_FACETS)]
    memories = [Recollection(memory, plane_count(memory) + slot) for slot in slots]
    last = [
        (_kept_at(memory, x), y.feature(), y.impulses(points)) for x, y in zip(slots, memories, strict=True)
    ]

    def one(slot: Real) -> None:
        facet, memory_now = facets.at(slot), Recollection(memory, plane_count(memory) + slot)

        def write() -> None:
            frame, likeness, chosen = frame_about(facet.normal), _SAME_FACET, last[0]
            for each in last:
                cosine = where(each[1] > 0, each[0].normal.dot(facet.normal), 0.0)
                likeness, chosen = select(cosine > likeness, (cosine, each), (likeness, chosen))
            arms = tuple(frame @ arm for arm in facet.arms)
            heights = Vector(gap - arm[2] for gap, arm in zip(facet.gaps, arms, strict=True))
            lifts = Vector(height - heights[0] for height in heights)
            kept = Kept(facet.normal, facet.normal.dot(position) - heights[0], facet.coating, arms, lifts)
            memory.write(FACETS, tuple(leaves(kept)), base=slot * float(KEPT_SIZE))
            memory_now.remember_feature(where(likeness > _SAME_FACET, _FEATURE, APART))
            memory_now.remember_impulses(_handed_on(chosen[0], chosen[2], kept))

        memory.write(FACETS, ZERO, base=slot * float(KEPT_SIZE))
        only_when(facet.is_used, write)

    over_slots(memory, one)


def _handed_on(old: Kept, impulses: tuple[Vector, ...], new: Kept) -> tuple[Vector, ...]:
    """Each old point hands its impulse to the nearest new one."""
    torque, *pushes = impulses
    handed, count = [ZERO] * len(pushes), min(len(pushes), MOST_POINTS)
    for arm, push in zip(old.arms, pushes, strict=False):
        nearest, least = 0.0, math.inf
        for index in range(count):
            apart = new.arms[index] - arm
            closer = (apart.dot(apart) < least) & (new.lifts[index] < math.inf)
            nearest, least = select(closer, (float(index), apart.dot(apart)), (nearest, least))
        for index in range(count):
            handed[index] = handed[index] + select(nearest == float(index), push, ZERO)
    return torque, *handed


class PlanesAndFacets(Planes):
    """The planes, and then the facets that were found when the body had the attitude `first_axes`."""

    def __init__(self, memory: Memory, first_axes: Matrix) -> None:
        super().__init__(memory)
        self.count, self._first_axes = self.count + float(MOST_FACETS), first_axes

    def view(self, index: Real) -> PlaneView:
        """Return one of them."""
        return _EitherView(self._memory, index, self._first_axes)

    def carry(self, solid: Solid, last_axes: Matrix) -> None:
        """Keep the points as they are at the end of the step, for the next and for the list of contacts."""

        def one(slot: Real) -> None:
            kept = _kept_at(self._memory, slot)

            def write() -> None:
                frame = frame_about(kept.normal)
                arms = solid.carried(kept.arms, frame.times(self._first_axes), frame.times(last_axes))
                self._memory.write(FACETS, tuple(leaves(arms)), base=slot * float(KEPT_SIZE) + _FIRST_ARM)

            only_when(kept.normal.is_nonzero(), write)

        over_slots(self._memory, one)


class _EitherView(PlaneView):
    """All bodies are at the same index, so which of the two it is costs one test."""

    def __init__(self, memory: Memory, index: Real, first_axes: Matrix) -> None:
        self._slot, self._first_axes = index - plane_count(memory), first_axes
        self._is_facet = self._slot >= 0

        def of_facet() -> Surface:
            kept = _kept_at(memory, self._slot)
            offset = where(kept.normal.is_nonzero(), kept.offset, math.nan)  # which nothing is near
            return Surface(frame_about(kept.normal), offset, *kept.coating)

        super().__init__(memory, index, when(self._is_facet, of_facet, surface_at(memory, index)))

    def is_within(self, position: Vector, distance: Real) -> Mask:
        """A facet is only kept if it is near."""
        height = self.height(position)
        return (height <= distance) | (self._is_facet & (height < math.inf))

    def rounding(self, position: Vector, reach: Real) -> Real:
        """Return how uncertain a gap is."""
        return super().rounding(position, reach) + where(self._is_facet, _ROUNDING, 0.0)

    def patch(self, solid: Solid, axes: Matrix, load: Vector, turn: Matrix | None = None) -> Patch:
        """A facet's points stay the same through the step."""
        of_plane: Callable[..., Patch] = super().patch

        def of_facet() -> Patch:
            kept, count = _kept_at(self._memory, self._slot), solid.point_count
            spare, now = max(count - MOST_POINTS, 0), self.axes.times(axes)
            enabled = tuple(lift < math.inf for lift in kept.lifts[:count])
            lifts = tuple(where(on, lift, 0.0) for on, lift in zip(enabled, kept.lifts, strict=False))
            first = self.axes.times(self._first_axes)
            arms = solid.carried(kept.arms[:count], first, now)
            lowest = math.inf
            for arm, lift in zip(arms, kept.lifts, strict=False):
                lowest = where(arm[2] + lift < lowest, arm[2] + lift, lowest)
            later = solid.carried(arms, now, turn.times(now)) + (ZERO,) * spare if turn else ()
            return Patch(
                arms + (ZERO,) * spare,
                enabled + (False,) * spare,
                _FEATURE,
                lowest,
                later,
                lifts + (0.0,) * spare,
            )

        patch = when(self._is_facet, of_facet, solid.no_patch(bool(turn)))
        return when(not_(self._is_facet), lambda: of_plane(solid, axes, load, turn), patch)
