"""Symbols that record the arithmetic done on them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

_MASK_OPS = frozenset({"less", "less_equal", "equal", "and", "or", "not"})


@dataclass(eq=False)
class Block:
    """A straight run of operations: a whole program, or the inside of a branch or a loop."""

    arguments: list[Symbol] = field(default_factory=list)
    body: list[Symbol] = field(default_factory=list)
    results: list[Symbol] = field(default_factory=list)

    def walk(self) -> Iterator[Symbol]:
        """Yield every operation in order, those of inner blocks included."""
        for symbol in self.body:
            yield symbol
            if symbol.block:
                yield from symbol.block.walk()

    def captured(self) -> list[Symbol]:
        """Return the symbols that the block uses but does not define."""
        defined = {*self.arguments, *self.body, *(out for symbol in self.body for out in symbol.outputs)}
        used = [operand for symbol in self.body for operand in symbol.needs()] + self.results
        return [symbol for symbol in dict.fromkeys(used) if symbol not in defined]


class Symbol:
    """One number or truth value per body, and the operation that gives it."""

    __array_ufunc__ = None  # makes NumPy scalars defer to the reflected operators below

    def __init__(
        self,
        trace: Trace,
        op: str,
        operands: tuple[Symbol, ...] = (),
        detail: Any = None,
        *,
        is_mask: bool = False,
        uniform: bool = False,
    ) -> None:
        self.trace, self.op, self.operands, self.detail = trace, op, operands, detail
        self.is_mask = is_mask
        self.uniform = uniform  # the same for every body
        self.block: Block | None = None
        self.outputs: list[Symbol] = []

    def needs(self) -> list[Symbol]:
        """Return every symbol that must be known before this operation runs."""
        return [*self.operands, *(self.block.captured() if self.block else ())]

    def __bool__(self) -> bool:
        raise TypeError("a formula cannot branch on a per-body value; use where() or when()")

    def __add__(self, other: Any) -> Any:
        return self.trace.apply("add", self, other)

    def __sub__(self, other: Any) -> Any:
        return self.trace.apply("subtract", self, other)

    def __rsub__(self, other: Any) -> Any:
        return self.trace.apply("subtract", other, self)

    def __mul__(self, other: Any) -> Any:
        return self.trace.apply("multiply", self, other)

    def __truediv__(self, other: Any) -> Any:
        return self.trace.apply("divide", self, other)

    def __rtruediv__(self, other: Any) -> Any:
        return self.trace.apply("divide", other, self)

    def __neg__(self) -> Any:
        return self.trace.apply("negative", self)

    def __abs__(self) -> Any:
        return self.trace.apply("absolute", self)

    def __lt__(self, other: Any) -> Any:
        return self.trace.apply("less", self, other)

    def __le__(self, other: Any) -> Any:
        return self.trace.apply("less_equal", self, other)

    def __gt__(self, other: Any) -> Any:
        return self.trace.apply("less", other, self)

    def __ge__(self, other: Any) -> Any:
        return self.trace.apply("less_equal", other, self)

    def __and__(self, other: Any) -> Any:
        return self.trace.apply("and", self, other)

    def __or__(self, other: Any) -> Any:
        return self.trace.apply("or", self, other)

    __radd__, __rmul__, __rand__, __ror__ = __add__, __mul__, __and__, __or__


class Trace:
    """The record of one run of a formula."""

    def __init__(self, dtype: np.dtype) -> None:
        self.dtype = dtype
        self.fuses = True  # whether multiply_add may round once
        self.top = Block()
        self._open: list[tuple[Block, dict[Any, Symbol]]] = [(self.top, {})]

    def append(self, symbol: Symbol) -> Symbol:
        """Record an operation in the innermost open block."""
        self._open[-1][0].body.append(symbol)
        return symbol

    def symbol(self, value: Any) -> Symbol:
        """Return `value` as a symbol; plain numbers become constants."""
        if isinstance(value, Symbol):
            return value
        is_mask = isinstance(value, bool | np.bool_)
        return self.pure("constant", (), repr(float(value)), is_mask=is_mask, uniform=True)

    def pure(
        self, op: str, operands: tuple[Symbol, ...], detail: Any, is_mask: bool, uniform: bool
    ) -> Symbol:
        """Record an operation that has no side effect, unless its twin is already in scope."""
        key = (op, operands, detail, is_mask)
        for _, known in self._open:
            if key in known:
                return known[key]
        symbol = Symbol(self, op, operands, detail, is_mask=is_mask, uniform=uniform)
        # What depends on nothing goes to the top, where a back end can do it once.
        block, known = self._open[-1 if operands else 0]
        block.body.append(symbol)
        known[key] = symbol
        return symbol

    def apply(self, op: str, *values: Any) -> Any:
        """Record elementwise arithmetic."""
        simpler = self._simplified(op, *values)
        if simpler is not None:
            return simpler
        operands = tuple(map(self.symbol, values))
        is_mask = op in _MASK_OPS or (op == "where" and operands[1].is_mask)
        return self.pure(op, operands, None, is_mask, all(operand.uniform for operand in operands))

    @contextmanager
    def inner_block(self) -> Iterator[Block]:
        """Record into a new block until the context ends."""
        block = Block()
        self._open.append((block, {}))
        yield block
        self._open.pop()

    def _simplified(self, op: str, a: Any, b: Any = None, c: Any = None) -> Any:
        """Drop neutral terms, so that an unused feature costs nothing. No rule changes a finite result."""
        if op == "add":
            if _is(b, 0):
                return a
            if _is_negated(b):
                return a - b.operands[0]
        elif op == "subtract" and (_is(a, 0) or _is(b, 0)):
            return a if _is(b, 0) else -b
        elif op == "multiply" and not isinstance(b, Symbol):
            return 0.0 if b == 0 else a if b == 1 else -a if b == -1 else None
        elif op == "divide" and (_is(a, 0) or _is(b, 1)):
            return a
        elif op == "negative" and _is_negated(a):
            return a.operands[0]
        elif op == "multiply_add":
            if (
                not self.fuses
                or _is(c, 0)
                or any(_is(factor, exact) for factor in (a, b) for exact in (0, 1, -1))
            ):
                return a * b + c
            if _is_negated(c):
                return self.apply("multiply_subtract", a, b, c.operands[0])
            if _is_negated(a):
                return self.apply("subtract_product", a.operands[0], b, c)
        elif op == "and" and not isinstance(b, Symbol):
            return a if b else False
        elif op == "or" and not isinstance(b, Symbol):
            return True if b else a
        elif op == "where" and not isinstance(a, Symbol):
            return b if a else c
        elif op == "where" and (b is c or (not isinstance(c, Symbol) and _is(b, c))):
            return b
        return None


def _is(value: Any, number: float) -> bool:
    return not isinstance(value, Symbol) and value == number


def _is_negated(value: Any) -> bool:
    return isinstance(value, Symbol) and value.op == "negative"
