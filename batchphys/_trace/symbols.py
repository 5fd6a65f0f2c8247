"""Symbols that record the arithmetic done on them."""

from __future__ import annotations

import collections
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from . import operations as op
from .nodes import Block, Form, Node
from .operations import MASK, Operation


def _operator(operation: Operation, *, reflected: bool = False) -> Any:
    if reflected:
        return lambda self, other: self.trace.apply(operation, other, self)
    return lambda self, *other: self.trace.apply(operation, self, *other)


class Symbol:
    """One number or truth value per body."""

    __slots__ = ("node", "trace")
    __array_ufunc__ = None  # makes NumPy scalars defer to the reflected operators below
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, trace: Trace, node: Node) -> None:
        self.trace, self.node = trace, node

    @property
    def dtype(self) -> np.dtype:
        """The type of its values."""
        return self.node.dtype

    def __bool__(self) -> bool:
        raise TypeError("a formula cannot branch on a per-body value; use where() or when()")

    def __ne__(self, other: Any) -> Any:
        return ~(self == other)

    __add__ = __radd__ = _operator(op.ADD)
    __mul__ = __rmul__ = _operator(op.MULTIPLY)
    __and__ = __rand__ = _operator(op.AND)
    __or__ = __ror__ = _operator(op.OR)
    __sub__, __rsub__ = _operator(op.SUBTRACT), _operator(op.SUBTRACT, reflected=True)
    __truediv__, __rtruediv__ = _operator(op.DIVIDE), _operator(op.DIVIDE, reflected=True)
    __lt__, __gt__ = _operator(op.LESS), _operator(op.LESS, reflected=True)
    __le__, __ge__ = _operator(op.LESS_EQUAL), _operator(op.LESS_EQUAL, reflected=True)
    __neg__, __abs__, __invert__ = _operator(op.NEGATIVE), _operator(op.ABSOLUTE), _operator(op.NOT)
    __eq__ = _operator(op.EQUAL)


class Trace:
    """The record of one run of a formula."""

    def __init__(self, dtype: np.dtype) -> None:
        self.dtype = dtype
        self.fuses = True  # whether multiply_add may round once
        self.may_flush = False  # whether a back end may give zero for a subnormal result
        # In our own formulas a plain zero is a term that is absent, so `x * 0` is dropped. In a user's it
        # is a number, and a NaN must get through.
        self.zero_is_absent = True
        self.label = ""
        self.top = Block()
        self._open: list[tuple[Block, dict[Any, Node]]] = [(self.top, {})]
        self._epoch, self._writes = 0, collections.Counter[str]()
        self._depths: dict[Node, int] = {}  # of the uniform nodes

    def append(self, node: Node) -> Symbol:
        """Record a node in the innermost open block."""
        node.label = self.label
        if node.op is Form.WRITE:
            self._writes[node.detail.name] += 1
        elif node.op is Form.PAUSE:
            self.forget_reads()
        self._open[-1][0].body.append(node)
        return Symbol(self, node)

    def read(self, node: Node) -> Symbol:
        """Record a read, unless its twin is in scope and the array cannot have changed since."""
        key = (node.operands, node.dtype, node.detail, self._epoch, self._writes[node.detail.name])
        for _, known in self._open:
            if key in known:
                return Symbol(self, known[key])
        self._open[-1][1][key] = node
        return self.append(node)

    def forget_reads(self) -> None:
        """Say that any array may have changed, as at the top of a loop."""
        self._epoch += 1

    def node(self, value: Any, dtype: np.dtype | None = None) -> Node:
        """Return the node of a symbol. A plain value becomes a constant, by default of the trace's type."""
        if isinstance(value, Symbol):
            if value.trace is not self:
                raise TypeError("a symbol was kept from another trace")
            return value.node
        dtype = MASK if _is_truth(value) else self.dtype if dtype is None or dtype == MASK else dtype
        return self.pure(Form.CONSTANT, (), dtype, repr(float(value))).node

    def symbol(self, value: Any, dtype: np.dtype | None = None) -> Symbol:
        """The same, as a symbol."""
        return Symbol(self, self.node(value, dtype))

    def pure(
        self, what: Operation | Form, operands: tuple[Node, ...], dtype: np.dtype, detail: Any
    ) -> Symbol:
        """Record a node that has no side effect, unless its twin is already in scope."""
        key = (what, operands, dtype, detail)
        for _, known in self._open:
            if key in known:
                return Symbol(self, known[key])
        node = Node(what, operands, dtype, detail, all(x.uniform for x in operands), label=self.label)
        depth = len(self._open) - 1
        if node.uniform:  # it goes as far out as it can, where it is done once for all bodies
            depth = self._depths[node] = min(max((self._depths[x] for x in operands), default=0), depth)
        block, known = self._open[depth]
        block.body.append(node)
        known[key] = node
        return Symbol(self, node)

    def argument(self, dtype: np.dtype, *, uniform: bool = False) -> Symbol:
        """Give the innermost open block another argument."""
        node = Node(Form.ARGUMENT, (), dtype, uniform=uniform)
        self._open[-1][0].arguments.append(node)
        self._depths[node] = len(self._open) - 1
        return Symbol(self, node)

    def apply(self, operation: Operation, *values: Any, dtype: np.dtype | None = None) -> Any:
        """Record elementwise arithmetic. `dtype` is that of plain numbers, if no symbol shows it."""
        if operation in op.COMMUTATIVE and not isinstance(values[0], Symbol):
            values = values[::-1]
        for letter, value in zip(operation.takes, values, strict=True):
            if letter != "m" and isinstance(value, Symbol) and value.dtype != MASK:
                dtype = value.dtype
        if "n" in operation.takes and any(map(_is_truth, values)) and not all(map(_is_truth, values)):
            values = tuple(self.as_number(value, dtype) for value in values)  # as NumPy does
        simpler = self._simplified(operation, *values)
        if simpler is not None:
            return simpler
        operands = tuple(self.node(value, dtype) for value in values)
        if operation in (op.MINIMUM, op.MAXIMUM) and operands[1].uniform:
            operands = operands[::-1]  # the test for NaN is then done once
        return self.pure(operation, operands, operation.result_type([x.dtype for x in operands]), None)

    def as_number(self, value: Any, dtype: np.dtype | None) -> Any:
        """Return a mask as ones and zeros, and a number as it is."""
        return self.apply(op.WHERE, value, 1.0, 0.0, dtype=dtype) if _is_truth(value) else value

    @contextmanager
    def inner_block(self) -> Iterator[Block]:
        """Record into a new block until the context ends."""
        block = Block()
        self._open.append((block, {}))
        yield block
        self._open.pop()

    @contextmanager
    def setting(self, **settings: Any) -> Iterator[None]:
        """Change `label` or `zero_is_absent` until the context ends."""
        before = {name: getattr(self, name) for name in settings}
        vars(self).update(settings)
        yield
        vars(self).update(before)

    def _simplified(self, operation: Operation, a: Any, b: Any = None, c: Any = None) -> Any:
        """Drop neutral terms, so that an unused feature costs nothing. No rule changes a finite result."""
        absent = (0,) if self.zero_is_absent else ()
        if operation is op.ADD:
            if _is(b, 0):
                return a
            if (positive := self._unnegated(b)) is not None:
                return a - positive
        elif operation is op.SUBTRACT and (_is(a, 0) or _is(b, 0)):
            return a if _is(b, 0) else -b
        elif operation is op.MULTIPLY:
            return 0.0 if _is(b, *absent) else a if _is(b, 1) else -a if _is(b, -1) else None
        elif operation is op.DIVIDE and (_is(a, *absent) or _is(b, 1)):
            return a
        elif operation is op.NEGATIVE:
            return self._unnegated(a)
        elif operation is op.MULTIPLY_ADD:
            if not self.fuses or _is(c, 0) or _is(a, 0, 1, -1) or _is(b, 0, 1, -1):
                return a * b + c
            if (positive := self._unnegated(c)) is not None:
                return self.apply(op.MULTIPLY_SUBTRACT, a, b, positive)
            if (positive := self._unnegated(a)) is not None:
                return self.apply(op.SUBTRACT_PRODUCT, positive, b, c)
        elif operation is op.AND and isinstance(b, bool | np.bool_) and _is_truth(a):
            return a if b else False
        elif operation is op.OR and isinstance(b, bool | np.bool_) and _is_truth(a):
            return True if b else a
        elif operation is op.WHERE and not isinstance(a, Symbol):
            return b if a else c
        elif operation is op.WHERE:
            same = isinstance(b, Symbol) and b.node is c.node if isinstance(c, Symbol) else _is(b, c)
            return b if same else None
        return None

    def _unnegated(self, value: Any) -> Symbol | None:
        negated = isinstance(value, Symbol) and value.node.op is op.NEGATIVE
        return Symbol(self, value.node.operands[0]) if negated else None


def _is(value: Any, *numbers: float) -> bool:
    return not isinstance(value, Symbol) and value in numbers


def _is_truth(value: Any) -> bool:
    return value.node.dtype == MASK if isinstance(value, Symbol) else isinstance(value, bool | np.bool_)
