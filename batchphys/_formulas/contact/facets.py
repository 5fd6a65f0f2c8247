"""The facets that a body finds on terrain and obstacles, as further planes that only it has, for one step.

The field "facets" holds a `Kept` for each. What the body remembers of them follows that of the planes.
"""

import functools
import math
from collections.abc import Iterable
from typing import NamedTuple

from ..._trace.memory import Memory
from ..._trace.ops import (
    Mask,
    Real,
    Tree,
    any_of,
    leaves,
    mapped,
    not_,
    only_when,
    select,
    when,
    where,
)
from .. import rotation
from ..algebra import ZERO, Matrix, Vector
from ..frames import frame_about
from ..narrow.pair import MOST_POINTS, UP, lesser
from ..scenery.facets import MOST_FACETS, Facets, over_slots
from ..scenery.tables import Coating
from ..transform import Motion
from .plane import APART, Planes, PlaneView, Recollection, Surface, plane_count, surface_at
from .points import LEVEL, Patch, Solid, normal_of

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
    lifts: Vector = Vector((0.0,) * MOST_POINTS)  # as in a `Patch`, but infinite for a point that is not used
    tilts: tuple[Vector, ...] = (LEVEL,) * MOST_POINTS


class Pose(NamedTuple):
    """Where a body is."""

    position: Vector
    axes: Matrix

    @classmethod
    def of(cls, motion: Motion) -> "Pose":
        """Return that of a state."""
        return cls(motion.position, rotation.matrix(motion.quaternion))


KEPT_SIZE = len(leaves(Kept()))


def kept_of(rows: Iterable[Real]) -> Kept:
    """Return a facet from its rows of the field."""
    numbers = iter(rows)
    return mapped(lambda _: next(numbers), Kept())


def _kept_at(memory: Memory, slot: Real) -> Kept:
    return kept_of(memory.read_rows(FACETS, KEPT_SIZE, base=slot * float(KEPT_SIZE)))


def _write(memory: Memory, slot: Real, kept: Kept) -> None:
    memory.write(FACETS, tuple(leaves(kept)), base=slot * float(KEPT_SIZE))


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
            tilts = tuple(Vector((frame @ normal)[:2]) for normal in facet.normals)
            kept = Kept(
                facet.normal, facet.normal.dot(position) - heights[0], facet.coating, arms, lifts, tilts
            )
            _write(memory, slot, kept)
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


def _moved(kept: Kept, solid: Solid, first: Pose, now: Pose) -> Kept:
    """Return a facet's points, as they are in a later pose of the body."""
    frame = frame_about(kept.normal)
    arms = solid.carried(kept.arms, frame.times(first.axes), frame.times(now.axes))
    shift = frame @ (now.position - first.position)
    each = zip(kept.lifts, kept.tilts, arms, kept.arms, strict=True)
    lifts = Vector((normal_of(tilt) - UP).dot(arm - old + shift, lift) for lift, tilt, arm, old in each)
    return kept._replace(arms=arms, lifts=lifts)


class PlanesAndFacets(Planes):
    """The planes, and then the facets that were found in the body's `first` pose."""

    def __init__(self, memory: Memory, first: Pose) -> None:
        super().__init__(memory)
        self.count, self._first = self.count + float(MOST_FACETS), first

    def view(self, index: Real) -> PlaneView:
        """Return one of them."""
        return _EitherView(self._memory, index, self._first)

    def any_is_local(self) -> Mask:
        """A facet does."""
        slots = (self._memory.trace.symbol(float(slot)) for slot in range(MOST_FACETS))
        return any_of(_kept_at(self._memory, slot).normal.is_nonzero() for slot in slots)

    def carry(self, solid: Solid, last: Pose) -> None:
        """Keep the points as they are at the end of the step, for the next and for the list of contacts."""

        def one(slot: Real) -> None:
            kept = _kept_at(self._memory, slot)
            only_when(
                kept.normal.is_nonzero(),
                lambda: _write(self._memory, slot, _moved(kept, solid, self._first, last)),
            )

        over_slots(self._memory, one)


class _EitherView(PlaneView):
    """All bodies are at the same index, so which of the two it is costs one test."""

    def __init__(self, memory: Memory, index: Real, first: Pose) -> None:
        self._slot, self._first = index - plane_count(memory), first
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

    def patch(
        self, solid: Solid, position: Vector, axes: Matrix, load: Vector, turn: Matrix | None = None
    ) -> Patch:
        """A facet's points stay the same through the step."""
        of_plane, none = super().patch, solid.no_patch(bool(turn))

        def padded(values: tuple[Tree, ...], blank: tuple[Tree, ...]) -> tuple[Tree, ...]:
            return (*values, *blank[len(values) :])[: len(blank)]

        def of_facet() -> Patch:
            kept, height = _kept_at(self._memory, self._slot), self.height(position)
            if position is not self._first.position:
                kept = _moved(kept, solid, self._first, Pose(position, axes))
            # Leaving along the plane's normal opens a tilted point's gap more slowly.
            each = zip(kept.arms[: solid.point_count], kept.lifts, kept.tilts, strict=False)
            ways_out = ((height + arm[2] + lift) / normal_of(tilt)[2] for arm, lift, tilt in each)
            enabled = tuple(lift < math.inf for lift in kept.lifts)
            now = self.axes.times(axes)
            return Patch(
                padded(kept.arms, none.arms),
                padded(enabled, none.enabled),
                _FEATURE,
                functools.reduce(lesser, ways_out) - height,
                padded(solid.carried(kept.arms, now, turn.times(now)), none.arms) if turn else (),
                padded(
                    tuple(where(on, x, 0.0) for on, x in zip(enabled, kept.lifts, strict=True)), none.lifts
                ),
                padded(kept.tilts, none.tilts),
            )

        patch = when(self._is_facet, of_facet, none)
        return when(not_(self._is_facet), lambda: of_plane(solid, position, axes, load, turn), patch)
