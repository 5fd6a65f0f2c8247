"""Rays against a tree of triangles: the obstacles', or that of a convex hull."""

import functools
import math
from collections.abc import Callable

from ..._trace.memory import Memory
from ..._trace.ops import Mask, Real, Tree, only_when, repeat, select, where
from ..algebra import Matrix, Vector
from ..frames import frame_about
from ..narrow.pair import greater, lesser
from ..scenery.tables import NODE_SIZE, TRIANGLE_SIZE, Node, node_at, triangle_at
from .ray import SCENERY, Hit, Ray, Span, nearest_so_far
from .trees import Walk

_NO_TRIANGLE = -1.0


def cast(memory: Memory) -> None:
    """Bring each ray's nearest hit up to date with the obstacles."""
    ray, top = Ray.read(memory), node_at(memory, 0.0)

    def keep(distance: Real, address: Real, found: tuple[Real, Real]) -> tuple[Real, Real]:
        return select((distance >= 0.0) & (distance <= found[0]), (distance, address), found)

    whole, none = (top, top.past / float(NODE_SIZE)), (nearest_so_far(memory), _NO_TRIANGLE)
    walk, visit = _walk(memory, ray, top), _visitor(memory, ray, keep)
    distance, address = walk.nearest(0.0, top.past, whole, lambda found: found[0], visit, none)
    met = address >= 0.0
    only_when(met, lambda: Hit(distance, float(SCENERY), _normal(memory, ray, address)).write(memory, met))


def through_hull(memory: Memory, ray: Ray, root: Real) -> tuple[Span, Vector]:
    """Return where a ray's whole line is inside a convex surface, and the normal where it enters."""

    def keep(distance: Real, address: Real, found: tuple[Span, Real]) -> tuple[Span, Real]:
        (near, far), entry = found
        return Span(lesser(distance, near), greater(distance, far)), where(distance < near, address, entry)

    top, none = node_at(memory, root), (Span(math.inf, -math.inf), _NO_TRIANGLE)
    walk, visit = _walk(memory, ray, top), _visitor(memory, ray, keep)
    span, entry = walk.through(root, top.past, lambda _: Span(), visit, none)
    return span, _normal(memory, ray, entry)


def _walk(memory: Memory, ray: Ray, top: Node) -> Walk:
    extent = sum(map(abs, (*top.low, *top.high)))
    return Walk(ray, extent, NODE_SIZE, lambda address: (node_at(memory, address), True))


def _visitor(
    memory: Memory, ray: Ray, keep: Callable[[Real, Real, Tree], Tree]
) -> Callable[[Real, Real, Tree], Tree]:
    """Return what runs `found = keep(distance, address, found)` on a leaf's triangles. A miss is at NaN."""
    frame = frame_about(ray.direction)

    def visit(first: Real, stop: Real, found: Tree) -> Tree:
        def meet(state: tuple[Real, Tree]) -> tuple[tuple[Real, Tree], Mask]:
            address, found = state
            distance = _crossing(ray.origin, frame, triangle_at(memory, address)[0])
            following = address + float(TRIANGLE_SIZE)
            return (following, keep(distance, address, found)), following < stop

        return repeat(first < stop, meet, (first, found))[1]

    return visit


def _crossing(origin: Vector, frame: Matrix, corners: list[Vector]) -> Real:
    """Return how far along the frame's last axis a triangle is, or NaN.

    A vertex is seen at the same place from all its triangles, and the two at an edge get exactly opposite
    areas for it, since these products are not fused. So nothing slips between them, at any angle.
    """
    xs, ys, depths = Matrix(frame @ (corner - origin) for corner in corners).T
    areas = Vector(xs[i] * ys[j] - ys[i] * xs[j] for i, j in ((1, 2), (2, 0), (0, 1)))
    inside = (functools.reduce(lesser, areas) >= 0.0) | (functools.reduce(greater, areas) <= 0.0)
    for across in (xs, ys):  # seen edge on, its areas are only rounding
        inside &= (functools.reduce(lesser, across) <= 0.0) & (functools.reduce(greater, across) >= 0.0)
    return where(inside, areas.dot(depths) / sum(areas), math.nan)


def _normal(memory: Memory, ray: Ray, address: Real) -> Vector:
    a, b, c = triangle_at(memory, address)[0]
    return ray.facing((b - a).cross(c - a))
