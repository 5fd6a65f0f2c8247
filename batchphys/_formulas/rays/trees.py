"""Follow a ray through a tree of boxes, with no stack."""

import math
from collections.abc import Callable

from ..._trace.ops import Mask, Real, Tree, repeat, sqrt, when, where
from ..algebra import Vector
from ..narrow.pair import lesser
from ..scenery.tables import Node
from .ray import ROUNDING, Ray, Span, slowness_of

_SMALL_TREE = 1000.0  # nodes; in a larger one it pays to search near the ray's origin first
_GROWTH = 4.0  # of the distance that is searched, from one pass to the next


class Walk:
    """One ray's way through nodes that each have their first child right after them."""

    def __init__(
        self, ray: Ray, extent: Real, node_size: int, read: Callable[[Real], tuple[Node, Mask]]
    ) -> None:
        """`extent` bounds the coordinates in the tree. `read` also says whether a node is of interest."""
        self._node_size, self._read = float(node_size), read
        # Boxes are widened, so that they hold every point that rounding could take for a hit.
        spare = Vector(((sum(map(abs, ray.origin)) + extent) * ROUNDING,) * 3)
        self._from_low, self._from_high = ray.origin + spare, ray.origin - spare
        self._slowness = Vector(map(slowness_of, ray.direction))

    def nearest(
        self,
        start: Real,
        end: Real,
        largest: tuple[Node, Real],
        limit: Callable[[Tree], Real],
        visit: Callable[[Real, Real, Tree], Tree],
        found: Tree,
    ) -> Tree:
        """Like `through`, from the origin up to `limit(found)`. `largest` is a root and its number of nodes.

        Nodes come in a fixed order, not the ray's. So a large tree is searched in stretches that grow, and a
        near hit saves the rest.
        """
        root, nodes = largest
        size = (root.high - root.low).length()
        first = size * sqrt(_SMALL_TREE / nodes) * (1.0 / _GROWTH)

        def search(state: tuple[Span, Tree]) -> tuple[tuple[Span, Tree], Mask]:
            (near, far), found = state
            found = self.through(start, end, lambda x: Span(near, lesser(far, limit(x))), visit, found)
            further = far * _GROWTH
            return (Span(far, where(further < size, further, math.inf)), found), far < limit(found)

        stretch = Span(0.0, where((nodes > _SMALL_TREE) & (first > 0.0), first, math.inf))
        return repeat(start < end, search, (stretch, found))[1]

    def through(
        self,
        start: Real,
        end: Real,
        wanted: Callable[[Tree], Span],
        visit: Callable[[Real, Real, Tree], Tree],
        found: Tree,
    ) -> Tree:
        """Run `found = visit(first, stop, found)` for the items of each leaf that is in `wanted(found)`."""

        def to_next_leaf(state: tuple[Real, Tree]) -> tuple[tuple[Real, Tree], Mask]:
            address, found = state
            span = wanted(found)
            # Lanes wait for each other at their leaves, so that they make their costly visits together.
            address, first, stop = repeat(
                (address < end) & span.exists,
                lambda place: self._step(place[0], end, span),
                (address, 0.0, 0.0),
            )
            at_leaf = first < stop
            return (address, when(at_leaf, lambda: visit(first, stop, found), found)), at_leaf

        return repeat(start < end, to_next_leaf, (start, found))[1]

    def _step(self, address: Real, end: Real, span: Span) -> tuple[tuple[Real, Real, Real], Mask]:
        node, of_interest = self._read(address)
        slabs = map(Span.between, node.low - self._from_low, node.high - self._from_high, self._slowness)
        entered = span.within(*slabs).exists & of_interest
        is_leaf = node.first < node.stop
        address = where(entered & ~is_leaf, address + self._node_size, node.past)
        return (address, node.first, where(entered, node.stop, node.first)), (address < end) & ~(
            entered & is_leaf
        )
