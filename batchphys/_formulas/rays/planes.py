"""Rays against planes, each of which has a solid under it."""

from ..._trace.memory import Memory
from ..._trace.ops import Real, count_up, select, where
from ..algebra import Vector
from .ray import SCENERY, Hit, Ray, nearest_so_far

PLANES = "planes for rays"  # their number, and then each one's normal and point


def cast(memory: Memory) -> None:
    """Bring each ray's nearest hit up to date."""
    ray = Ray.read(memory)

    def meet(index: Real, _: tuple[()]) -> tuple[()]:
        numbers = memory.lookup(PLANES, 6, first=1, base=index * 6.0)
        normal, point = Vector(numbers[:3]), Vector(numbers[3:])
        height, closing = normal.dot(ray.origin - point), -normal.dot(ray.direction)
        under = height < 0.0
        distance = where(under, 0.0, height / closing)
        hit = Hit(distance, float(SCENERY), select(under, -ray.direction, normal))
        hit.write(memory, (under | (closing > 0.0)) & (distance <= nearest_so_far(memory)))
        return ()

    count_up(memory.lookup(PLANES, 1)[0], meet, ())
