"""The derivative of every operation.

At a corner, such as `abs` has at zero, it is the mean of the two sides, as central differences give.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from . import operations as op
from .nodes import Form, Node
from .operations import Operation
from .ops import Mask, Real, apply, cos, floor, multiply_add, not_, sin, sqrt, typed, where


class Gated(NamedTuple):
    """A slope for some bodies. For the others, the result does not depend on the operand at all."""

    mask: Mask
    slope: Real = 1.0


# One for each operand: given the result and all the operands, it returns the slope. None is a slope of zero.
Rule = tuple[Callable[..., Any] | None, ...]


def _call(ufunc: np.ufunc, *values: Real) -> Real:
    return apply(op.ELEMENTARY[ufunc], *values)


def _sign(x: Real) -> Real:
    return where(x > 0, 1.0, where(x < 0, -1.0, typed(0.0, x)))


def _one(*_: Real) -> float:
    return 1.0


def _less_one(*_: Real) -> float:
    return -1.0


def _chosen(result: Real, own: Real, other: Real) -> Gated:
    return Gated(own == result, where(own == other, 0.5, typed(1.0, own)))


def _slope_of_table(_: Real, x: Real, knots: Any, values: Any) -> Gated:
    after = apply(op.SEARCH, x, knots)
    x0, y0, x1, y1 = (apply(op.TAKE, at, table) for at in (after - 1.0, after) for table in (knots, values))
    return Gated(x1 > x0, (y1 - y0) / (x1 - x0))


_EXTREME = lambda r, a, b: _chosen(r, a, b), lambda r, a, b: _chosen(r, b, a)
_ELEMENTARY: dict[np.ufunc, Rule] = {
    np.hypot: (lambda r, a, b: Gated(r > 0, a / r), lambda r, a, b: Gated(r > 0, b / r)),
    np.remainder: (_one, lambda r, a, b: -floor((a - r) / b + 0.5)),
    np.exp: (lambda r, x: r,),
    np.exp2: (lambda r, x: r * math.log(2),),
    np.expm1: (lambda r, x: _call(np.exp, x),),
    np.log: (lambda r, x: 1.0 / x,),
    np.log2: (lambda r, x: (1 / math.log(2)) / x,),
    np.log10: (lambda r, x: (1 / math.log(10)) / x,),
    np.log1p: (lambda r, x: 1.0 / (1.0 + x),),
    np.sinh: (lambda r, x: _call(np.cosh, x),),
    np.cosh: (lambda r, x: _call(np.sinh, x),),
    np.tanh: (lambda r, x: (1.0 - r) * (1.0 + r),),
    np.sin: (lambda r, x: cos(x),),
    np.cos: (lambda r, x: -sin(x),),
    np.tan: (lambda r, x: multiply_add(r, r, 1.0),),
    np.arcsin: (lambda r, x: 1.0 / sqrt((1.0 - x) * (1.0 + x)),),
    np.arccos: (lambda r, x: -1.0 / sqrt((1.0 - x) * (1.0 + x)),),
    np.arctan: (lambda r, x: 1.0 / multiply_add(x, x, 1.0),),
    np.arctan2: (
        lambda r, y, x: x / multiply_add(x, x, y * y),
        lambda r, y, x: -y / multiply_add(x, x, y * y),
    ),
    np.arcsinh: (lambda r, x: 1.0 / _call(np.cosh, r),),
    np.arccosh: (lambda r, x: 1.0 / _call(np.sinh, r),),
    np.arctanh: (lambda r, x: 1.0 / ((1.0 - x) * (1.0 + x)),),
    np.cbrt: (lambda r, x: (1 / 3) / (r * r),),
    np.power: (
        lambda r, x, y: Gated(y != 0, y * _call(np.power, x, y - 1.0)),
        lambda r, x, y: Gated(x != 0, r * _call(np.log, x)),
    ),
}
_STEPPED = (
    op.LESS,
    op.LESS_EQUAL,
    op.EQUAL,
    op.AND,
    op.OR,
    op.NOT,
    op.FLOOR,
    op.RINT,
    op.TRUNC,
    op.SEARCH,
    op.TAKE,
)
RULES: dict[Operation, Rule] = {
    op.ADD: (_one, _one),
    op.SUBTRACT: (_one, _less_one),
    op.MULTIPLY: (lambda r, a, b: b, lambda r, a, b: a),
    op.DIVIDE: (lambda r, a, b: 1.0 / b, lambda r, a, b: -(r * (1.0 / b))),
    op.NEGATIVE: (_less_one,),
    op.ABSOLUTE: (lambda r, x: _sign(x),),
    op.SQRT: (lambda r, x: 0.5 / r,),
    op.MINIMUM: _EXTREME,
    op.MAXIMUM: _EXTREME,
    op.MULTIPLY_ADD: (lambda r, a, b, c: b, lambda r, a, b, c: a, _one),
    op.MULTIPLY_SUBTRACT: (lambda r, a, b, c: b, lambda r, a, b, c: a, _less_one),
    op.SUBTRACT_PRODUCT: (lambda r, a, b, c: -b, lambda r, a, b, c: -a, _one),
    op.WHERE: (None, lambda r, mask, a, b: Gated(mask), lambda r, mask, a, b: Gated(not_(mask))),
    op.COPYSIGN: (lambda r, a, b: _sign(a) * _sign(r), None),
    op.INTERP: (_slope_of_table, None, None),
    op.ROOT: (None, lambda r, x, residual, slope: -1.0 / slope, None),
    **{conversion: (None if dtype == op.INDEX else _one,) for dtype, conversion in op.CONVERSIONS.items()},
    **{op.ELEMENTARY[ufunc]: rule for ufunc, rule in _ELEMENTARY.items()},
    **{operation: (None,) * len(operation.takes) for operation in _STEPPED},
}
# Their slopes can be infinite where their results are finite.
STEEP = frozenset(
    {
        op.SQRT,
        op.ROOT,
        *(op.ELEMENTARY[x] for x in (np.arcsin, np.arccos, np.arctan2, np.arccosh, np.cbrt, np.power)),
    }
)
CHOOSING = frozenset({op.WHERE, op.MINIMUM, op.MAXIMUM})  # they may leave an operand unused


def rule_of(node: Node) -> Rule:
    """Return that of a node. The length of a vector has a corner at zero, where a plain root is steep."""
    return (lambda r, x: Gated(r > 0, 0.5 / r),) if is_length(node) else RULES[node.op]  # type: ignore[index]


def is_length(node: Node) -> bool:
    """Say whether a node is the root of a sum of squares."""
    pending = list(node.operands) if node.op is op.SQRT else [node]
    while pending:
        term = pending.pop()
        if term.op is op.ADD:
            pending += term.operands
        elif term.op in (op.MULTIPLY, op.MULTIPLY_ADD) and term.operands[0] is term.operands[1]:
            pending += term.operands[2:]
        elif term.op is not Form.CONSTANT:
            return False
    return node.op is op.SQRT
