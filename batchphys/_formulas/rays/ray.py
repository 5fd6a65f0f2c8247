"""A ray, the stretches of it that lie in a region, and the nearest hit so far."""

import math
from typing import NamedTuple

import numpy as np

from ..._trace.memory import Memory
from ..._trace.ops import Mask, Real, leaves, only_when, where
from ..algebra import ZERO, Vector
from ..narrow.pair import greater, lesser

RAYS, HITS = "rays", "hits"  # rows of a `Ray` and of a `Hit`
NOTHING = -(2**31)  # in place of a row, for a miss. As an index it raises, where -2 would pick a body
SCENERY = -1
# Of the numbers that went into a result: by so much, neighbouring regions overlap, and leave no crack.
ROUNDING = 16 * float(np.finfo(float).eps)
_SLOWEST = 1e-100  # in place of a rate of zero, so that no product is NaN


class Ray(NamedTuple):
    """Its direction has unit length."""

    origin: Vector
    direction: Vector

    @classmethod
    def read(cls, memory: Memory) -> "Ray":
        """Return each lane's."""
        return cls(Vector(memory.read_rows(RAYS, 3)), Vector(memory.read(RAYS, 3 + i) for i in range(3)))

    def at(self, distance: Real) -> Vector:
        """Return a point on it."""
        return self.origin.plus_scaled(self.direction, distance)

    def facing(self, normal: Vector) -> Vector:
        """Return a normal of a sheet, on the side that the ray comes from."""
        return normal * where(normal.dot(self.direction) > 0.0, -1.0, 1.0)


class Hit(NamedTuple):
    """Until there is one, `distance` is the ray's range. `normal` has any length."""

    distance: Real
    row: Real = float(NOTHING)
    normal: Vector = ZERO

    def write(self, memory: Memory, mask: Mask) -> None:
        """Make it the nearest so far, in some lanes."""
        only_when(mask, lambda: memory.write(HITS, tuple(leaves(self))))


def nearest_so_far(memory: Memory) -> Real:
    """Return the distance beyond which nothing counts."""
    return memory.read(HITS)


class Span(NamedTuple):
    """The part of a line between two distances. With a NaN at either end it is empty."""

    near: Real = -math.inf
    far: Real = math.inf

    @classmethod
    def between(cls, low: Real, high: Real, slowness: Real) -> "Span":
        """Return where a quantity has changed by `low` to `high`. `slowness` is that of its rate."""
        rises = slowness > 0.0
        return cls(where(rises, low, high) * slowness, where(rises, high, low) * slowness)

    @property
    def exists(self) -> Mask:
        """Whether it holds any point."""
        return self.near <= self.far

    def within(self, *others: "Span") -> "Span":
        """Return what it shares with the others. Only a NaN in the last is sure to be kept."""
        near, far = self
        for other in others:
            near, far = greater(near, other.near), lesser(far, other.far)
        return Span(near, far)


def slowness_of(rate: Real) -> Real:
    """Return the distance along a ray for each unit of a quantity. It is finite, unless `rate` is NaN."""
    return 1.0 / where(abs(rate) < _SLOWEST, _SLOWEST, rate)
