"""One triangle, as it is seen from a point."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

from ..._trace.ops import Mask, Real, copysign, precision, where
from .. import rotation
from ..algebra import ZERO, Matrix, Vector
from ..narrow.pair import lesser

_ROUNDINGS = 8  # of its corners, by which a triangle is widened, so that nothing slips between two


class Triangle(NamedTuple):
    """A triangle with no area, or with a NaN, has NaNs here, and so is near nothing."""

    normal: Vector = ZERO  # towards the side that the point is on
    height: Real = 0.0  # of the point
    inward: Matrix = Matrix((ZERO,) * 3)  # for each edge, in the plane
    insets: Vector = ZERO  # how far inside each edge the point is
    skin: Real = 0.0  # a point that came this near would count as being on the other side

    @classmethod
    def of(cls, corners: Sequence[Vector], sunk: Real = 0.0) -> "Triangle":
        """`corners` are from the point. It counts as in front of them up to `sunk` behind."""
        a, b, c = corners
        edges = b - a, c - b, a - c
        front = rotation.normalised(edges[0].cross(edges[1]))
        inward = Matrix(rotation.normalised(front.cross(edge)) for edge in edges)
        rounding = sum(map(abs, (*a, *b, *c))) * (_ROUNDINGS * float(precision(a[0]).eps))
        insets = Vector(rounding - way.dot(corner) for way, corner in zip(inward, corners, strict=True))
        height = -front.dot(a)
        side = copysign(1.0, height + (sunk + rounding))
        return cls(front * side, height * side, inward, insets, where(side < 0, sunk, 0.0))

    def covers(self, place: Vector, spare: Real = 0.0) -> Mask:
        """Say whether a place is straight above or below it, or within `spare` of that."""
        return functools.reduce(lesser, self.inward.add_product(self.insets, place)) >= -spare

    def crossing(self, travel: Vector) -> Real:
        """Return the share of `travel` at which the point passes to the other side, or infinity."""
        closing = -self.normal.dot(travel)
        share = (self.height - self.skin) / closing
        return where((closing > 0) & (share >= 0) & self.covers(travel * share, self.skin), share, math.inf)
