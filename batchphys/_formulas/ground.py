"""The triangle of a grid of heights that lies over or under a place. Places are counted in cells."""

import math
from collections.abc import Callable
from typing import NamedTuple

from .._trace.ops import Mask, Real, any_of, equal, floor, maximum, minimum, not_, select, when, where

Pair = tuple[Real, Real]
# From a node into each of the six triangles that meet there, by at least 1 from every edge.
_NUDGES = ((2.0, 1.0), (1.0, 2.0), (-1.0, 1.0), (-2.0, -1.0), (-1.0, -2.0), (1.0, -1.0))


class Slope(NamedTuple):
    """A triangle's height at a place, and how far it rises in one cell along each axis."""

    height: Real
    rise_x: Real
    rise_y: Real


def slope_at(place: Pair, cells: Pair, slack: Real, node_height: Callable[[Real], Real]) -> Slope:
    """Return the triangle at a place, or NaN if there is none within about `slack` cells.

    `node_height` takes a node's number, counted row by row.
    """

    def nudged(by: Pair) -> Slope:
        probe = [x + shift for x, shift in zip(place, by, strict=True)]
        i, j = (minimum(maximum(floor(x), 0.0), n - 1.0) for x, n in zip(probe, cells, strict=True))
        outside = any_of(not_((x >= 0.0) & (x <= n)) for x, n in zip(probe, cells, strict=True))
        row, along_x = cells[1] + 1.0, probe[0] - i >= probe[1] - j
        node = i * row + j
        first, last = node_height(node), node_height(node + row + 1.0)
        middle = where(outside, math.nan, node_height(node + where(along_x, row, 1.0)))
        rises = select(along_x, (middle - first, last - middle), (last - middle, middle - first))
        return Slope(first + rises[0] * (place[0] - i) + rises[1] * (place[1] - j), *rises)

    def beside() -> Slope:
        best = own
        for x, y in _NUDGES:
            best = select(_is_hole(best), nudged((x * slack, y * slack)), best)
        return best

    own = nudged((0.0, 0.0))
    # An edge belongs to the triangles on both its sides, and a node to six, of which any may be whole.
    on_edge = any_of(abs(x - floor(x + 0.5)) <= slack for x in (*place, place[0] - place[1]))
    found = when(_is_hole(own) & on_edge, beside, own, rare=True)
    return Slope(found.height, *(where(_is_hole(found), math.nan, rise) for rise in found[1:]))


def _is_hole(slope: Slope) -> Mask:
    return not_(equal(slope.height, slope.height))
