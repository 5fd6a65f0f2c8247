"""What one run of a user's function has captured."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._trace.memory import Memory
from .._trace.nodes import Form, Node
from .._trace.operations import MASK, WIDE
from .._trace.ops import converted
from .._trace.symbols import Symbol, Trace
from .refusals import PlainArrayError, UntraceableError

CONSTANTS, SHARED = "constants", "shared"


class Constant(NamedTuple):
    """A captured number. It lives in a table, so that a new value is no new program."""

    slot: int


Item = Symbol | Constant


class Scribe:
    """The trace of a user's function, and its constants.

    `count` stands in for the number of bodies. `members(index)` gives a handle's mask, or else None.
    `is_per_body(array)` says whether a plain array is one of the world's own.
    """

    def __init__(
        self,
        dtype: np.dtype,
        count: int,
        members: Callable[[Any], Any],
        is_per_body: Callable[[np.ndarray], bool],
    ) -> None:
        self.trace = Trace(dtype)
        self.memory = Memory(self.trace)
        self.dtype, self.count, self.members, self.is_per_body = dtype, count, members, is_per_body
        self.lengths: set[int] = set()  # of the axes of captured arrays
        self.count_was_asked = False
        self.refusal: PlainArrayError | None = None  # NumPy may hide it behind an error of its own
        self.constants: list[float] = []
        self.shared: list[np.ndarray] = []
        self._meanings: dict[Node, int] = {}
        self._numbering: dict[Any, int] = {}

    def capture(self, values: np.ndarray) -> np.ndarray:
        """Return an object array with a new `Constant` for each number."""
        items = np.empty(values.size, object)
        for index in range(values.size):
            items[index] = Constant(len(self.constants) + index)
        self.constants += values.astype(float).ravel().tolist()
        return items.reshape(values.shape)

    def table(self, values: np.ndarray, dtype: np.dtype) -> Symbol:
        """Capture a flat array for an operation on tables."""
        if len(values) > 2 ** (np.finfo(dtype).nmant + 1):
            raise UntraceableError(f"a table of {len(values):,} entries is too long to index in {dtype}")
        first = len(self.constants)
        self.constants += values.astype(float).tolist()
        return self.memory.table(f"{CONSTANTS} {dtype}", first, len(values), dtype=dtype)

    def shared_table(self, values: np.ndarray) -> Symbol:
        """The same without a copy, for a C-contiguous float64 array that never changes. It is read flat."""
        if not any(values is known for known in self.shared):
            self.shared.append(values)
        index = [values is known for known in self.shared].index(True)
        return self.memory.table(f"{SHARED} {index}", 0, values.size, dtype=WIDE)

    def literal(self, value: float | bool, dtype: np.dtype | None = None) -> Symbol:
        """Return a value that belongs to the program itself."""
        return self.trace.symbol(value, dtype)

    def number(self, item: Item | float, dtype: np.dtype) -> Symbol:
        """Return an item as a number of this type."""
        if isinstance(item, Constant):
            return self.memory.lookup(f"{CONSTANTS} {dtype}", 1, first=item.slot, dtype=dtype)[0]
        if not isinstance(item, Symbol):
            return self.literal(float(item), dtype)
        return self.trace.as_number(item, dtype) if item.dtype == MASK else converted(item, dtype)

    def truth(self, item: Item) -> Symbol:
        """Return an item as a mask."""
        symbol = item if isinstance(item, Symbol) else self.number(item, self.dtype)
        return symbol if symbol.dtype == MASK else symbol != 0.0

    def same(self, first: Symbol, second: Symbol) -> bool:
        """Say whether two symbols are the same expression of the same numbers."""
        for node in self.trace.top.body[len(self._meanings) :]:
            detail = node.detail
            if node.op in (Form.LOOKUP, Form.TABLE) and detail.name.startswith(CONSTANTS):
                detail = tuple(self.constants[detail.offset : detail.offset + max(detail.width, 1)])
            meaning = (node.op, node.block, detail, *(self._meanings.get(x, x) for x in node.operands))
            self._meanings[node] = self._numbering.setdefault(meaning, len(self._numbering))
        return self._meanings[first.node] == self._meanings[second.node]
