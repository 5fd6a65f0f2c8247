"""Where a vector keeps its values while it waits for a gathered branch."""

import itertools
from collections.abc import Iterable
from typing import Any

from llvmlite import ir

from .._trace.nodes import Node
from .._trace.operations import MASK
from .gathering import Gathering
from .lanes import I8, I32, I64, SCALARS, Lanes, joined, shuffle
from .rows import CACHE_LINE


class Frame:
    """The layout of a piece of memory, with a place for each of some values. A branch stands for its mask.

    A vector with more lanes than this has several frames in a row.
    """

    def __init__(self, nodes: Iterable[Node], lanes: int) -> None:
        self.nodes, self.lanes = list(dict.fromkeys(nodes)), lanes
        widest_first = sorted(self.nodes, key=_itemsize, reverse=True)  # so that none lies across two lines
        *offsets, size = itertools.accumulate((lanes * _itemsize(node) for node in widest_first), initial=0)
        self._offsets, self.size = dict(zip(widest_first, offsets, strict=True)), size + -size % CACHE_LINE

    @classmethod
    def of_vector(cls, plan: Gathering, lanes: int) -> "Frame":
        """Return that of a vector that waits."""
        branch = plan.path[-1]
        # An output starts as its value for the bodies that skip the branch, so the two can share a place.
        pairs = zip(branch.operands[1:], branch.outputs, strict=True)
        sharing = {x: output for x, output in pairs if not x.uniform and x not in plan.kept}
        frame = cls(
            (*branch.outputs, branch, *plan.kept, *(x for x in plan.inputs if x not in sharing)), lanes
        )
        frame._offsets.update({x: frame._offsets[output] for x, output in sharing.items()})
        return frame

    def allocate(self, builder: ir.IRBuilder, count: int = 1) -> Any:
        """Return a pointer to so many frames on the stack."""
        with builder.goto_entry_block():
            frames = builder.alloca(I8, I64(count * self.size))
        frames.align = CACHE_LINE
        return frames

    def at(self, builder: ir.IRBuilder, frames: Any, place: Any) -> Any:
        """Return a pointer to one of several frames."""
        return builder.gep(frames, [builder.mul(place, I64(self.size))])

    def load(self, builder: ir.IRBuilder, frames: Any, node: Node, count: int = 1) -> Lanes:
        """Read a value from so many frames."""
        value = joined(
            builder, [builder.load(x, align=1) for x in self._vectors(builder, frames, node, count)]
        )
        return Lanes(
            builder,
            builder.icmp_signed("<", value, ir.Constant(value.type, None)) if _is_mask(node) else value,
        )

    def store(self, frames: Any, node: Node, values: Lanes, count: int = 1) -> None:
        """Write the first lanes of a value to so many frames."""
        builder, value, lanes = values.builder, values.value, self.lanes
        if _is_mask(node):
            value = builder.sext(value, ir.VectorType(I32, values.count))
        for part, pointer in enumerate(self._vectors(builder, frames, node, count)):
            builder.store(shuffle(builder, value, range(part * lanes, (part + 1) * lanes)), pointer, align=1)

    def move(
        self, builder: ir.IRBuilder, nodes: Iterable[Node], source: tuple[Any, Any], target: tuple[Any, Any]
    ) -> None:
        """Copy one body's values. Each end is a frame and a lane."""
        for node in nodes:
            here, there = (
                builder.gep(self._first_lane(builder, frame, node), [lane])
                for frame, lane in (source, target)
            )
            builder.store(builder.load(here), there)

    def _first_lane(self, builder: ir.IRBuilder, frames: Any, node: Node, part: int = 0) -> Any:
        scalar = I32 if _is_mask(node) else SCALARS[node.dtype]
        return builder.bitcast(
            builder.gep(frames, [I64(part * self.size + self._offsets[node])]), scalar.as_pointer()
        )

    def _vectors(self, builder: ir.IRBuilder, frames: Any, node: Node, count: int) -> list[Any]:
        starts = (self._first_lane(builder, frames, node, part) for part in range(count))
        return [builder.bitcast(x, ir.VectorType(x.type.pointee, self.lanes).as_pointer()) for x in starts]


def _is_mask(node: Node) -> bool:
    return node.dtype == MASK or node.block is not None


def _itemsize(node: Node) -> int:
    return 4 if _is_mask(node) else node.dtype.itemsize  # as wide as a comparison of float32 leaves it
