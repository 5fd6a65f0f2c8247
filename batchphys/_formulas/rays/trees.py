"""Follow a ray through a tree of boxes, with no stack."""

from collections.abc import Callable

from ..._trace.ops import Mask, Real, Tree, repeat, when, where
from ..algebra import Vector
from ..scenery.tables import Node
from .ray import ROUNDING, Ray, Span, slowness_of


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
