"""Run a program's nodes again, on other symbols or on another library's arrays, with no writes to memory."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from .nodes import Block, Form, Node
from .operations import Operation
from .ops import apply, when

Values = tuple[Any, ...]
Source = Callable[..., Any]  # (node, *operands) gives a constant, a step's index, a read or a lookup


class Replay:
    """`rows` stands in for the per-body rows that it has, by name and offset. Other writes are dropped.

    Loops are unrolled. One with no fixed count is given `most_passes`.
    """

    def __init__(self, source: Source, rows: dict[Hashable, Any] | None = None, most_passes: int = 0) -> None:
        self.source, self.rows, self._most_passes = source, rows or {}, most_passes
        self.values: dict[Node, Any] = {}

    def run(self, block: Block, arguments: Sequence[Any] = ()) -> Values:
        """Return the block's results."""
        values = self.values
        values.update(zip(block.arguments, arguments, strict=True))
        for node in block.body:
            operands = [values[operand] for operand in node.operands]
            if isinstance(node.op, Operation):
                values[node] = self.operate(node, operands)
            elif node.block:
                values.update(zip(node.outputs, self._control(node, node.block, *operands), strict=True))
            elif node.op is Form.WRITE:
                self.write(node, *operands)
            elif node.op is Form.READ:
                values[node] = self.read(node, *operands)
            else:
                values[node] = self.source(node, *operands)
        return tuple(values[result] for result in block.results)

    def operate(self, node: Node, operands: list[Any]) -> Any:
        """Do elementwise arithmetic."""
        return apply(node.op, *operands)  # type: ignore[arg-type]

    def key(self, node: Node) -> Hashable:
        """Return the place in `rows` of a read or a write."""
        return node.detail[:2]

    def read(self, node: Node, *base: Any) -> Any:
        """Read a row."""
        return self.rows[self.key(node)] if self.key(node) in self.rows else self.source(node, *base)

    def write(self, node: Node, value: Any, *base: Any) -> None:
        """Write one."""
        if self.key(node) in self.rows:
            self.rows[self.key(node)] = value

    def branch(self, block: Block, mask: Any, compute: Callable[[], Values], otherwise: Values) -> Values:
        """Do as `when` does."""
        return when(mask, compute, otherwise, rare=block.rare)

    def repeat(self, block: Block, active: Any, advance: Callable[[Values], Values], state: Values) -> Values:
        """Do as `repeat` does. The last of what `advance` gives says who goes on."""
        if not self._most_passes:
            raise TypeError("a loop with no fixed count cannot be unrolled")
        for _ in range(self._most_passes):
            *rest, active = self.branch(block, active, lambda now=state: advance(now), (*state, False))  # type: ignore[misc]
            state = tuple(rest)
        return state

    def count_up(
        self, node: Node, stop: Any, advance: Callable[[Any, Values], Values], state: Values
    ) -> Values:
        """Do as `count_up` does."""
        control = node.operands[0]
        if control.op is not Form.CONSTANT:
            raise TypeError("a loop with no fixed count cannot be unrolled")
        for index in range(int(float(control.detail))):
            state = advance(
                self.source(Node(Form.CONSTANT, (), control.dtype, repr(float(index)), True)), state
            )
        return state

    def _control(self, node: Node, block: Block, control: Any, *initial: Any) -> Values:
        """Run a branch or a loop. The rows that it writes go through it as further values."""
        written = dict.fromkeys(self.key(inner) for inner in block.walk() if inner.op is Form.WRITE)
        keys, size, outside = [key for key in written if key in self.rows], len(initial), self.rows

        def inside(state: Values, *index: Any) -> Values:
            self.rows = self.rows | dict(zip(keys, state[size:], strict=True))
            results = self.run(block, (*state[:size], *index) if block.arguments else ())
            return (*results[:size], *(self.rows[key] for key in keys), *results[size:])

        state = (*initial, *(outside[key] for key in keys))
        if node.op is Form.WHEN:
            state = self.branch(
                block, control, lambda: inside((*initial, *(self.rows[x] for x in keys))), state
            )
        elif node.op is Form.REPEAT:
            state = self.repeat(block, control, inside, state)
        else:
            state = self.count_up(node, control, lambda index, now: inside(now, index), state)
        self.rows = outside | dict(zip(keys, state[size:], strict=True))
        return state[:size]
