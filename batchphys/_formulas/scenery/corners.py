"""The vertices of a small hull, kept at hand in world axes.

A part asks for its lowest point some dozens of times in a step. Looking at all of a few vertices, in step
with the other lanes, is then several times faster than a walk over the hull's links.
"""

import math
from collections.abc import Callable

from ..._trace.memory import Memory
from ..._trace.nodes import Scratch
from ..._trace.ops import Mask, Real, Tree, count_up, not_, only_when, select, when
from ..algebra import ZERO, Vector
from ..contact.hull import FEW_VERTICES
from ..narrow.cores import Core
from ..narrow.pair import Part, greater, lesser

_ROWS = Scratch("corners", 3 * FEW_VERTICES)


class CoreAtHand(Core):
    """Making one replaces the corners of the last."""

    def __init__(self, memory: Memory, part: Part, kinds: tuple[int, ...]) -> None:
        super().__init__(memory, part, kinds)
        self._memory = memory
        self.has_few: Mask = False
        if hull := self.hull:
            self.count, self._most = hull.vertex_count(), hull.most_of_few()
            self.has_few = self.is_hull & (self.count <= FEW_VERTICES)

            def keep(index: Real, _: tuple[()]) -> tuple[()]:
                vertex = hull.vertex(lesser(index, self.count - 1.0))
                memory.write(_ROWS, part.axes @ (vertex * part.sizes[0]), base=index * 3.0)
                return ()

            only_when(self.has_few, lambda: count_up(self._most, keep, ()))

    def over_corners(self, visit: Callable[[Real, Vector, Tree], Tree], initial: Tree) -> Tree:
        """Run `state = visit(index, corner, state)`. From `count` on, the last corner is repeated."""

        def one(index: Real, state: Tree) -> Tree:
            return visit(index, Vector(self._memory.read_rows(_ROWS, 3, base=index * 3.0)), state)

        return count_up(self._most, one, initial)

    def either(self, of_few: Callable[[], Tree], of_others: Callable[[], Tree], blank: Tree) -> Tree:
        """Return the first for a hull whose corners are at hand, and otherwise the second."""
        if not self.hull:
            return of_others()
        return when(self.has_few, of_few, when(not_(self.has_few), of_others, blank))

    def support(self, towards: Vector) -> Vector:
        """Return the farthest point."""

        def visit(_: Real, corner: Vector, best: tuple[Real, Vector]) -> tuple[Real, Vector]:
            height = towards.dot(corner)
            return select(height > best[0], (height, corner), best)

        of_others = super().support
        return self.either(
            lambda: self.over_corners(visit, (-math.inf, ZERO))[1], lambda: of_others(towards), ZERO
        )

    def depths(self, *ups: Vector) -> Vector:
        """Return how far it reaches below its centre along each vector, in units of that vector's length."""

        def visit(_: Real, corner: Vector, least: Vector) -> Vector:
            return Vector(lesser(up.dot(corner), x) for up, x in zip(ups, least, strict=True))

        def of_others() -> Vector:
            return Vector(up.dot(Core.support(self, -up)) for up in ups)

        none = Vector((math.inf,) * len(ups))
        return -self.either(lambda: self.over_corners(visit, none), of_others, none)

    def extents(self, loose: tuple[Vector, Vector]) -> tuple[Vector, Vector]:
        """Return the corners of a box round it, given those of one that may be looser."""

        def visit(_: Real, corner: Vector, box: tuple[Vector, Vector]) -> tuple[Vector, Vector]:
            return Vector(map(lesser, corner, box[0])), Vector(map(greater, corner, box[1]))

        return when(self.has_few, lambda: self.over_corners(visit, (ZERO, ZERO)), loose)
