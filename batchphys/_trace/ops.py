"""The operations, beyond Python's operators, that formulas are made of.

The elementwise ones and `when` also take NumPy arrays, so most formulas can be called directly.
"""

import functools
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias, TypeVar

import numpy as np

from .graph import Block, Symbol, Trace

Real: TypeAlias = Any  # a float, a Symbol, or a NumPy row with one number per body
Mask: TypeAlias = Any  # the same for truth values
Tree = TypeVar("Tree")  # a Real, a Mask, or nested tuples of them


def _trace_of(values: Iterable[Any]) -> Trace | None:
    return next((value.trace for value in values if isinstance(value, Symbol)), None)


def _elementwise(op: str, direct: Callable[..., Any]) -> Callable[..., Any]:
    def function(*values: Any) -> Any:
        trace = _trace_of(values)
        return trace.apply(op, *values) if trace else direct(*values)

    return function


sqrt = _elementwise("sqrt", np.sqrt)
sin = _elementwise("sin", np.sin)
cos = _elementwise("cos", np.cos)
minimum = _elementwise("minimum", np.minimum)
maximum = _elementwise("maximum", np.maximum)
equal = _elementwise("equal", np.equal)
not_ = _elementwise("not", np.logical_not)
where = _elementwise("where", lambda mask, a, b: np.where(mask, a, b) if np.ndim(mask) else a if mask else b)
# The only operation that may round once for two steps. Because formulas ask for it by name and the
# compiler fuses nothing else, every variant of a kernel gives the same bits.
multiply_add = _elementwise("multiply_add", lambda a, b, c: a * b + c)


def any_of(masks: Iterable[Mask]) -> Mask:
    """Say, for each body, whether any of the masks is set."""
    return functools.reduce(operator.or_, masks)


def precision(value: Real) -> np.finfo:
    """Return the limits of the floating-point type that `value` is computed in."""
    return np.finfo(value.trace.dtype if isinstance(value, Symbol) else np.result_type(value, 1.0))


def leaves(tree: Any) -> list[Any]:
    """Flatten nested tuples."""
    return [leaf for branch in tree for leaf in leaves(branch)] if isinstance(tree, tuple) else [tree]


def _rebuilt(like: Any, values: Iterator[Any]) -> Any:
    if not isinstance(like, tuple):
        return next(values)
    branches = [_rebuilt(branch, values) for branch in like]
    return type(like)(*branches) if hasattr(like, "_fields") else type(like)(branches)


def select(mask: Mask, chosen: Tree, otherwise: Tree) -> Tree:
    """Apply `where` to every leaf of two trees."""
    pairs = zip(leaves(chosen), leaves(otherwise), strict=True)
    return _rebuilt(otherwise, (where(mask, a, b) for a, b in pairs))


def _close(trace: Trace, op: str, control: Symbol, block: Block, initial: Tree) -> Tree:
    operands = [trace.symbol(leaf) for leaf in leaves(initial)]
    symbol = Symbol(trace, op, (control, *operands))
    symbol.block = block
    symbol.outputs = [Symbol(trace, "output", is_mask=operand.is_mask) for operand in operands]
    trace.append(symbol)
    return _rebuilt(initial, iter(symbol.outputs))


def _loop_arguments(trace: Trace, block: Block, initial: Tree) -> Tree:
    block.arguments = [Symbol(trace, "argument", is_mask=trace.symbol(x).is_mask) for x in leaves(initial)]
    return _rebuilt(initial, iter(block.arguments))


def when(mask: Mask, compute: Callable[[], Tree], otherwise: Tree) -> Tree:
    """Like `select`, but skip the work where no body needs it. Writes inside obey the mask."""
    if not isinstance(mask, Symbol):
        return select(mask, compute(), otherwise) if np.any(mask) else otherwise
    trace = mask.trace
    with trace.inner_block() as block:
        block.results = [trace.symbol(leaf) for leaf in leaves(compute())]
    return _close(trace, "when", mask, block, otherwise)


def repeat(active: Symbol, advance: Callable[[Tree], tuple[Tree, Mask]], initial: Tree) -> Tree:
    """Run `state, active = advance(state)` on each body for as long as that body is active."""
    trace = active.trace
    with trace.inner_block() as block:
        block.results = [
            trace.symbol(leaf) for leaf in leaves(advance(_loop_arguments(trace, block, initial)))
        ]
    return _close(trace, "repeat", active, block, initial)


def count_up(stop: Symbol, advance: Callable[[Real, Tree], Tree], initial: Tree) -> Tree:
    """Run `state = advance(index, state)` for each index below `stop`, which all bodies share."""
    trace = stop.trace
    with trace.inner_block() as block:
        state = _loop_arguments(trace, block, initial)
        index = Symbol(trace, "argument", uniform=True)
        block.arguments = [*block.arguments, index]
        block.results = [trace.symbol(leaf) for leaf in leaves(advance(index, state))]
    return _close(trace, "count_up", stop, block, initial)
