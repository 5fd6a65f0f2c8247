"""Turn a separation into a manifold, by way of the faces that the two parts show each other."""

import functools
import math
from collections.abc import Callable

from ..._trace.ops import Mask, Real, when
from ..algebra import ZERO, Matrix, Vector
from ..frames import frame_about
from .pair import MOST_POINTS, Manifold, Pair, Separation, View, greater, lesser, lone
from .reduction import Spot, deepest, four_of, placed


def manifold_of(
    pair: Pair,
    found: Separation,
    shift: Vector,
    spots_of: Callable[[View, View], list[Spot]],
    witness_of: Callable[[Matrix, View, View], Vector],
    tolerance: Real,
    has_faces: Mask = True,
) -> Manifold:
    """Return the best of the spots. If all are `tolerance` above the separation's gap, the witness leads."""
    normal, gap, _ = found
    moved = normal.dot(shift)

    def patch() -> tuple[tuple[Vector, ...], tuple[Real, ...]]:
        frame = frame_about(normal)
        x, y, z = frame.times(pair.first.axes)
        first = View(Matrix((x, y, -z)), ZERO)
        second = View(frame.times(pair.second.axes), frame @ (pair.offset + shift))
        spots = spots_of(first, second)
        missed = (
            functools.reduce(lambda least, spot: lesser(spot.gap, least), spots, math.inf) > gap + tolerance
        )
        best = when(missed, lambda: Spot._make((*witness_of(frame, first, second), gap)), deepest(spots))
        near = pair.margin + (pair.travel - shift).length()
        points, gaps = placed(frame, four_of(pair, best, spots, near))
        # Just outside a sloping face, its plane is nearer than any of the part.
        return points, tuple(greater(gap, each) - moved for each in gaps)

    wanted = pair.may_touch(normal, gap - moved) & has_faces
    return Manifold(normal, *when(wanted, patch, lone(found.witness, gap - moved, MOST_POINTS)), shift)
