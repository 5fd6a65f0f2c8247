"""A ball against a ball, a box or a line."""

from collections.abc import Callable

from ..._trace.ops import Real, copysign, select, sqrt, where
from ..algebra import Vector
from .advance import advance
from .pair import UP, Manifold, Pair, Separation, direction, greater, lesser


def ball_and_ball(pair: Pair) -> Manifold:
    """Take the normal at the first touch, or else where the two come nearest during the step."""
    offset, travel, radius = pair.offset, pair.travel, pair.first.sizes[0]
    both = radius + pair.second.sizes[0]
    closing, speed_squared, moment = -offset.dot(travel), travel.dot(travel), offset.cross(travel)
    discriminant = speed_squared * both * both - moment.dot(moment)
    clearance = offset.dot(offset) - both * both
    above, below = select(
        discriminant > 0, (clearance, closing + sqrt(abs(discriminant))), (closing, speed_squared)
    )
    shift = travel * where((closing > 0) & (clearance > 0), lesser(above / below, 1.0), 0.0)
    normal = direction(offset + shift, UP)
    return Manifold(normal, (normal * radius,), (normal.dot(offset) - both,), shift)


def ball_and_box(pair: Pair) -> Manifold:
    """Take the box's nearest point, or from inside its nearest face."""
    radius, box = pair.first.sizes[0], pair.second

    def separate(offset: Vector, _: Vector) -> Separation:
        local = box.axes.T @ offset
        x, y, z = beyond = Vector(map(abs, local)) - box.sizes * 0.5
        nearest = select(x > y, (x, Vector((1.0, 0.0, 0.0))), (y, Vector((0.0, 1.0, 0.0))))
        height, face = select(nearest[0] > z, nearest, (z, UP))
        outside = Vector(greater(0.0, part) for part in beyond)
        normal = Vector(map(copysign, direction(outside, face), local))
        return Separation(box.axes @ normal, outside.length() + lesser(height, 0.0) - radius)

    return _at_first_touch(pair, separate)


def ball_and_line(pair: Pair) -> Manifold:
    """Take the nearest point of the second part, which is a capsule with no radius."""
    radius, along, half = pair.first.sizes[0], pair.second.axes.T[2], pair.second.sizes[2] * 0.5

    def separate(offset: Vector, _: Vector) -> Separation:
        nearest = nearest_on_line(offset, along, half)
        return Separation(direction(nearest, -UP), nearest.length() - radius)

    return _at_first_touch(pair, separate)


def nearest_on_line(middle: Vector, along: Vector, half_length: Real) -> Vector:
    """Return the point of a segment that is nearest the origin."""
    return middle.plus_scaled(along, lesser(greater(-along.dot(middle), -half_length), half_length))


def _at_first_touch(pair: Pair, separate: Callable[[Vector, Vector], Separation]) -> Manifold:
    (normal, gap, _), shift = advance(pair, separate, UP)
    return Manifold(normal, (normal * pair.first.sizes[0],), (gap - normal.dot(shift),), shift)
