"""Where a line is inside each kind of solid, in the solid's own axes, and the normal where it enters."""

import math
from typing import NamedTuple

from ..._trace.ops import Real, copysign, equal, multiply_add, select, sqrt, where
from .. import solids
from ..algebra import ZERO, Vector, determinant
from ..narrow.pair import greater
from .ray import Ray, Span, slowness_of

_FLATTEST = 1e-200  # in place of a square that is zero, for a line along an axis or a cone's side
_HAIR = 1e-50  # metres: a line that runs exactly along a face is inside


class Passage(NamedTuple):
    """A line's way through a convex solid. The normal has any length."""

    span: Span = Span(math.inf, -math.inf)
    normal: Vector = ZERO

    def within(self, other: "Passage") -> "Passage":
        """Return the way through what both solids share. Only a NaN in `other` is sure to be kept."""
        enters_later = self.span.near > other.span.near
        return Passage(self.span.within(other.span), select(enters_later, self.normal, other.normal))

    def joined(self, other: "Passage") -> "Passage":
        """Return the way through either solid, if together they are convex."""
        counts, alone = other.span.exists, ~self.span.exists
        near, normal = select(
            counts & (alone | (other.span.near < self.span.near)),
            (other.span.near, other.normal),
            (self.span.near, self.normal),
        )
        far = where(
            counts, where(alone, other.span.far, greater(other.span.far, self.span.far)), self.span.far
        )
        return Passage(Span(near, far), normal)


def through(kind: int, ray: Ray, sizes: Vector) -> Passage:
    """Return the way through any solid but a mesh."""
    radius, _, length = sizes
    if kind == solids.SPHERE:
        return _ball(ray, radius)
    if kind == solids.BOX:
        x, y, z = (_slab(ray, axis, size * -0.5, size * 0.5) for axis, size in enumerate(sizes))
        return x.within(y).within(z)
    (bottom, _), (top, _) = solids.ends(kind, sizes)
    side = _cone(ray, top, radius / length) if kind == solids.CONE else _tube(ray, radius)
    passage = _slab(ray, 2, bottom, top).within(side)
    if kind == solids.CAPSULE:
        for end in (bottom, top):
            cap = _ball(Ray(ray.origin - Vector((0.0, 0.0, end)), ray.direction), radius)
            passage = passage.joined(cap)
    return passage


def _slab(ray: Ray, axis: int, low: Real, high: Real) -> Passage:
    start, rate = ray.origin[axis], ray.direction[axis]
    span = Span.between(low - start - _HAIR, high - start + _HAIR, slowness_of(rate))
    return Passage(span, Vector(copysign(1.0, -rate) if each == axis else 0.0 for each in range(3)))


def _ball(ray: Ray, radius: Real, squared_speed: Real = 1.0) -> Passage:
    """The root is taken at the line's nearest point, where no large squares cancel."""
    middle = -ray.origin.dot(ray.direction) / squared_speed
    nearest = ray.at(middle)
    half = sqrt((radius * radius - nearest.dot(nearest)) / squared_speed)
    return Passage(Span(middle - half, middle + half), nearest.plus_scaled(ray.direction, -half))


def _tube(ray: Ray, radius: Real) -> Passage:
    flat = Ray(*(Vector((x, y, 0.0)) for x, y, _ in ray))
    return _ball(flat, radius, greater(flat.direction.dot(flat.direction), _FLATTEST))


def _cone(ray: Ray, tip: Real, slope: Real) -> Passage:
    """Return the way through an endless cone below `tip`. It may be that through its mirror image above."""
    (x, y, z), (dx, dy, dz) = ray
    # The cone's radius at the line's height, and its rate. Inside, a t^2 + 2 b t + c is negative.
    radius, growth = (tip - z) * slope, -dz * slope
    a = Vector((dx, dy, -growth)).dot((dx, dy, growth))
    b = Vector((x, y, -radius)).dot((dx, dy, growth))
    c = Vector((x, y, -radius)).dot((x, y, radius))
    # This is b^2 - a c, with its large terms cancelled on paper.
    moment = Vector(determinant(*pair, radius, growth) for pair in ((x, dx), (y, dy)))
    swirl = determinant(x, y, dx, dy)
    root = sqrt(multiply_add(-swirl, swirl, moment.dot(moment)))
    large = -(b + copysign(root, b))
    roots = large / where(equal(a, 0.0), _FLATTEST, a), c / large
    # With no `large`, the line only touches, or else keeps its distance from the side.
    touch = where(equal(a, 0.0) & (c > 0.0), math.nan, 0.0)
    near, far = select(equal(large, 0.0), (touch, touch), select(large < 0.0, roots, roots[::-1]))
    steep, falls = a < 0.0, dz < 0.0
    span = Span(where(steep & ~falls, -math.inf, near), where(steep & falls, math.inf, far))
    entry = ray.at(near)
    across = sqrt(Vector(entry[:2]).dot(entry[:2]))
    return Passage(span, Vector((*entry[:2], where(across > 0.0, across * slope, 1.0))))
