"""What the narrow phase is given, and what it gives."""

import math
from typing import NamedTuple

from ..._trace.ops import Mask, Real, precision, select, sqrt, where
from ..algebra import ZERO, Matrix, Vector

PLANE = 7  # a kind, beside those in `solids`: the half space below a part's XY plane. It is always second
FACET = 8  # and one that stands for whichever patch of terrain or of an obstacle the first part finds
MOST_POINTS = 4
TINY = 1e-30  # keeps a divisor from zero; it is far below the fourth power of any length that matters
UP = Vector((0.0, 0.0, 1.0))  # also the normal of parts whose centres coincide
LEAN = 1e-4  # radians, well above the rounding of float32: enough to choose among corners that are level
_ROUNDINGS = 4  # a coordinate has been through about this many


class Part(NamedTuple):
    """One convex shape. The first three are as the fields shape_kinds, shape_sizes and shape_meshes."""

    kind: Real
    sizes: Vector
    mesh: Real
    axes: Matrix  # turns the part's axes into the world's


class Manifold(NamedTuple):
    """The contact of two parts, in world axes.

    From its own centre, the second's point is `point + normal * (gap + normal.dot(shift)) - offset - shift`.
    """

    normal: Vector  # from the first towards the second
    points: tuple[Vector, ...]  # on the first's surface, from its centre
    gaps: tuple[Real, ...]  # along the normal at the start of the step, the least first; infinite if unused
    shift: Vector  # how much of the travel had been made where the points were taken


class Separation(NamedTuple):
    """A direction from the first part to the second, and the room between the two along it."""

    normal: Vector
    gap: Real
    witness: Vector = ZERO  # the first's point that is nearest the second, if it is known


class View(NamedTuple):
    """A part in a frame whose Z points from the contact into it. The first's frame is a mirror image."""

    axes: Matrix
    centre: Vector


class Pair(NamedTuple):
    """Two parts during one step."""

    first: Part
    second: Part
    offset: Vector  # from the first's centre to the second's
    travel: Vector  # of the second, as the first sees it
    margin: Real
    thickness: Real  # the lesser of the inner radii; tolerances are shares of it
    reaches: tuple[Real, Real]  # of the two parts; a plane has none
    ledge: Real = 0.0  # an edge that stands less than this in the way is passed over

    @property
    def rounding(self) -> Real:
        """How uncertain a coordinate is."""
        extent = sum(self.reaches)
        return extent * (_ROUNDINGS * float(precision(extent).eps))

    def may_touch(self, normal: Vector, gap: Real) -> Mask:
        """Say whether a gap at the start comes within the margin during the step."""
        return gap + lesser(normal.dot(self.travel), 0.0) <= self.margin


def lesser(a: Real, b: Real) -> Real:
    """Return the minimum, or `b` if either is NaN. That is one instruction, where `minimum` is three."""
    return where(a < b, a, b)


def greater(a: Real, b: Real) -> Real:
    """Return the maximum, or `b` if either is NaN."""
    return where(a > b, a, b)


def direction(vector: Vector, otherwise: Vector) -> Vector:
    """Scale to unit length, unless the vector is too short to have a direction."""
    squared = vector.dot(vector)
    scaled = vector * (1.0 / sqrt(squared))
    return select(squared > TINY, scaled, otherwise)


def lone(point: Vector, gap: Real, places: int) -> tuple[tuple[Vector, ...], tuple[Real, ...]]:
    """Return the points and gaps of a manifold that uses only its first place."""
    return (point,) * places, (gap, *(math.inf,) * (places - 1))
