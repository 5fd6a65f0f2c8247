"""A traced function with no side effect, and its derivatives in both modes.

A derivative is worked out from the values that a replay has left, so it lands in whatever trace those belong
to, or is done at once on NumPy rows. A plain 0.0 stands for a derivative that is known to be zero.
"""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from . import tidy
from .dependence import depending_on, edges, surely_used
from .nodes import Block, Form, Node
from .operations import Operation
from .ops import Real, converted, multiply_add, not_, typed, when, where
from .program import Program
from .replay import Replay, Source, Values
from .rules import STEEP, Gated
from .symbols import Symbol, Trace

Row = tuple[str, int]  # the name of a per-body array, and an offset


def source_in(trace: Trace, step_index: Real = None) -> Source:
    """Return one that reads the same arrays in another trace, perhaps for another step."""

    def source(node: Node, *operands: Symbol) -> Any:
        if node.op is Form.STEP_INDEX and step_index is not None:
            return step_index
        nodes = tuple(operand.node for operand in operands)
        if node.op is Form.READ:
            return trace.read(Node(Form.READ, nodes, node.dtype, node.detail))
        return trace.pure(node.op, nodes, node.dtype, node.detail)

    return source


def constants(node: Node) -> Any:
    """The source for a function that reads nothing but its arguments, on NumPy rows."""
    return node.dtype.type(float(node.detail))


class Function:
    """A block with arguments and results, which has branches but no loop and no write."""

    def __init__(self, trace: Trace, results: Sequence[Any]) -> None:
        self.block = trace.top
        self.block.results = [trace.node(result) for result in results]
        tidy.prune(self.block)
        self._surely_used = surely_used(self.block, self.block.results)

    @classmethod
    def of_program(
        cls,
        program: Program,
        changed: Sequence[tuple[Row, np.dtype]],
        kept: Sequence[tuple[Row, np.dtype]],
        most_passes: int,
    ) -> "Function":
        """Return a program as a function from the rows `changed` and then `kept`, to the new `changed`."""
        trace = Trace(program.dtype)
        replay = Replay(
            source_in(trace), {row: trace.argument(x) for row, x in (*changed, *kept)}, most_passes
        )
        replay.run(program.block)
        return cls(trace, [replay.rows[row] for row, _ in changed])

    def __call__(self, source: Source, arguments: Sequence[Any]) -> Values:
        """Return its results."""
        return Replay(source).run(self.block, arguments)

    def push_forward(
        self, source: Source, arguments: Sequence[Any], tangents: Sequence[Any]
    ) -> tuple[Values, Values]:
        """Return its results, and how they change with the arguments."""
        replay = _Tangents(source)
        replay.tangents.update(zip(self.block.arguments, tangents, strict=True))
        results = replay.run(self.block, arguments)
        return results, tuple(replay.tangents.get(result, 0.0) for result in self.block.results)

    def pull_back(
        self, source: Source, arguments: Sequence[Any], cotangents: Sequence[Any], totals: Sequence[Any]
    ) -> Values:
        """Return the `totals` plus the gradient of the results' weighted sum. None is for one not wanted."""
        wanted = [node for node, total in zip(self.block.arguments, totals, strict=True) if total is not None]
        replay = _Adjoints(source, depending_on(self.block, set(wanted)), self._surely_used)
        replay.run(self.block, arguments)
        start = {x: total for x, total in zip(self.block.arguments, totals, strict=True) if total is not None}
        found = replay.reverse(self.block, cotangents, start)
        return tuple(found.get(argument) for argument in self.block.arguments)


def _is_zero(value: Any) -> bool:
    return isinstance(value, float) and value == 0


def _plus_product(total: Any, change: Any, slope: Any, guarded: bool, dtype: np.dtype) -> Any:
    """Return `total + change * slope`. If `guarded`, no change gives nothing, whatever the slope."""
    mask, slope = slope if isinstance(slope, Gated) else (True, slope)
    if guarded and not isinstance(slope, float):
        mask = (change != 0) & mask
    if mask is True and getattr(change, "dtype", dtype) == dtype:
        return multiply_add(change, slope, total)
    return total + converted(where(mask, change * slope, 0.0), dtype)


class _Tangents(Replay):
    """A replay that carries each value's change along with it."""

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.tangents: dict[Node, Any] = {}

    def operate(self, node: Node, operands: list[Any]) -> Any:
        result, total = super().operate(node, operands), 0.0
        for operand, rule in edges(node):
            if not _is_zero(change := self.tangents.get(operand, 0.0)):
                total = _plus_product(total, change, rule(result, *operands), node.op in STEEP, node.dtype)
        self.tangents[node] = total
        return result

    def _control(self, node: Node, block: Block, control: Any, *initial: Any) -> Values:
        varying = depending_on(Block(body=[node]), {x for x, t in self.tangents.items() if not _is_zero(t)})
        chosen = [index for index, output in enumerate(node.outputs) if output in varying]

        def with_tangents(values: Values, nodes: Sequence[Node]) -> Values:
            return (*values, *(typed(self.tangents.get(nodes[i], 0.0), values[i]) for i in chosen))

        otherwise = with_tangents(initial, node.operands[1:])
        both = self.branch(block, control, lambda: with_tangents(self.run(block), block.results), otherwise)
        self.tangents.update(zip((node.outputs[i] for i in chosen), both[len(initial) :], strict=True))
        return both[: len(initial)]


class _Adjoints(Replay):
    """A replay that can then be taken backwards."""

    def __init__(self, source: Source, varying: Collection[Node], surely_used: Collection[Node]) -> None:
        super().__init__(source)
        self._varying, self._surely_used = varying, surely_used

    def reverse(self, block: Block, cotangents: Sequence[Any], totals: dict[Node, Any]) -> dict[Node, Any]:
        """Add to the `totals` of the nodes outside a block, which has just been run."""
        for result, cotangent in zip(block.results, cotangents, strict=True):
            if result in self._varying:
                totals[result] = totals.get(result, 0.0) + cotangent
        for node in reversed(block.body):
            if node.block:
                self._reverse_branch(node, node.block, totals)
            elif isinstance(node.op, Operation) and not _is_zero(change := totals.pop(node, 0.0)):
                values = [self.values[x] for x in (node, *node.operands)]
                # On the side of a `where` that is not taken, the slopes may be NaN.
                guarded = node.op in STEEP or node not in self._surely_used
                for operand, rule in edges(node):
                    if operand in self._varying:
                        total = totals.get(operand, 0.0)
                        totals[operand] = _plus_product(total, change, rule(*values), guarded, operand.dtype)
        return totals

    def _reverse_branch(self, node: Node, block: Block, totals: dict[Node, Any]) -> None:
        """The branch is run again, so that only the bodies that take it pay for it."""
        changes, mask = [totals.pop(output, 0.0) for output in node.outputs], self.values[node.operands[0]]
        if all(map(_is_zero, changes)):
            return
        captured = [x for x in block.captured() if x in self._varying]

        def listed(found: dict[Node, Any]) -> Values:
            return tuple(typed(found.get(x, 0.0), self.values[x]) for x in captured)

        def backwards() -> Values:
            self.run(block)
            return listed(self.reverse(block, changes, {x: totals.get(x, 0.0) for x in captured}))

        totals.update(zip(captured, when(mask, backwards, listed(totals), rare=block.rare), strict=True))
        for otherwise, change in zip(node.operands[1:], changes, strict=True):
            if otherwise in self._varying and not _is_zero(change):
                total = totals.get(otherwise, 0.0)
                totals[otherwise] = _plus_product(total, change, Gated(not_(mask)), False, otherwise.dtype)
