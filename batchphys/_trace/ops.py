"""The operations, beyond Python's operators, that formulas are made of.

All but `repeat` also take NumPy arrays, so most formulas can be called directly.
"""

import functools
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias, TypeVar

import numpy as np

from . import operations as op
from .nodes import Block, Form, Node
from .operations import Operation
from .symbols import Symbol, Trace

Real: TypeAlias = Any  # a float, a Symbol, or a NumPy row with one number per body
Mask: TypeAlias = Any  # the same for truth values
Tree = TypeVar("Tree")  # a Real, a Mask, or nested tuples of them


def trace_of(values: Iterable[Any]) -> Trace | None:
    """Return the trace that any of the values belongs to."""
    return next((value.trace for value in values if isinstance(value, Symbol)), None)


def apply(operation: Operation, *values: Any) -> Any:
    """Record an operation if an operand is a symbol, or else do it."""
    for value in values:
        if isinstance(value, Symbol):
            return value.trace.apply(operation, *values)
    return operation.numpy(*values)


sqrt, floor, copysign, minimum, maximum, equal, not_, where = (
    functools.partial(apply, operation)
    for operation in (op.SQRT, op.FLOOR, op.COPYSIGN, op.MINIMUM, op.MAXIMUM, op.EQUAL, op.NOT, op.WHERE)
)
sin, cos, exp, arctan2 = (
    functools.partial(apply, op.ELEMENTARY[ufunc]) for ufunc in (np.sin, np.cos, np.exp, np.arctan2)
)


def multiply_add(a: Real, b: Real, c: Real) -> Real:
    """Return `a b + c`, which a kernel may round once."""
    if Symbol in (type(a), type(b), type(c)):
        return apply(op.MULTIPLY_ADD, a, b, c)
    return a * b + c  # Python's floats stay so, and do not widen float32 rows


def converted(value: Real, dtype: np.dtype) -> Real:
    """Return a number in another type. A Python float has no type, and takes that of what it meets."""
    return value if getattr(value, "dtype", dtype) == dtype else apply(op.CONVERSIONS[dtype], value)


def typed(value: Real, like: Real) -> Real:
    """Give a plain number the type of a symbol, for where it will meet no other."""
    return like.trace.symbol(value, like.dtype) if isinstance(like, Symbol) else value


def as_root(x: Real, equation: Callable[[Real], tuple[Real, Real]]) -> Real:
    """Return `x`, with the derivative of the implicit function theorem in place of that of its search.

    The `equation` gives the value that is zero at `x`, and its slope.
    """
    return apply(op.ROOT, x, *equation(apply(op.ROOT, x, 0.0, 1.0))) if isinstance(x, Symbol) else x


def any_of(masks: Iterable[Mask]) -> Mask:
    """Say, for each body, whether any of the masks is set."""
    return functools.reduce(operator.or_, masks)


def precision(value: Real) -> np.finfo:
    """Return the limits of the floating-point type that `value` is computed in."""
    return np.finfo(value.dtype if isinstance(value, Symbol) else np.result_type(value, 1.0))


def leaves(tree: Any) -> list[Any]:
    """Flatten nested tuples."""
    return [leaf for branch in tree for leaf in leaves(branch)] if isinstance(tree, tuple) else [tree]


def _rebuilt(like: Any, values: Iterator[Any]) -> Any:
    if not isinstance(like, tuple):
        return next(values)
    branches = [_rebuilt(branch, values) for branch in like]
    return type(like)(*branches) if hasattr(like, "_fields") else type(like)(branches)


def mapped(function: Callable[..., Any], tree: Tree, *others: Tree) -> Tree:
    """Apply a function to every leaf of one tree, or of several alike."""
    columns = zip(*map(leaves, (tree, *others)), strict=True)
    return _rebuilt(tree, (function(*values) for values in columns))


def select(mask: Mask, chosen: Tree, otherwise: Tree) -> Tree:
    """Apply `where` to every leaf of two trees."""
    return mapped(lambda b, a: where(mask, a, b), otherwise, chosen)


def _results(trace: Trace, results: Any, like: Any) -> list[Node]:
    """Return a block's results as nodes. A plain number takes the type of its partner in `like`."""
    partners = (partner.dtype if isinstance(partner, Symbol) else None for partner in leaves(like))
    return [trace.node(leaf, next(partners, None)) for leaf in leaves(results)]


def _close(trace: Trace, form: Form, control: Symbol, block: Block, initial: Tree) -> Tree:
    pairs = zip(leaves(initial), block.results, strict=False)
    operands = [trace.node(leaf, result.dtype) for leaf, result in pairs]
    outputs = tuple(Node(Form.OUTPUT, (), operand.dtype) for operand in operands)
    trace.append(Node(form, (control.node, *operands), trace.dtype, block=block, outputs=outputs))
    return _rebuilt(initial, (Symbol(trace, output) for output in outputs))


def when(
    mask: Mask, compute: Callable[[], Tree], otherwise: Tree, *, rare: bool = False, gathered: bool = False
) -> Tree:
    """Like `select`, but skip the work where no body needs it. Writes inside obey the mask.

    Work that only a `rare` branch needs is moved into it. The bodies that take a `gathered` one may do so
    in vectors of their own, so it must itself write, each time, whatever it reads from scratch rows.
    """
    if not isinstance(mask, Symbol):
        return select(mask, compute(), otherwise) if np.count_nonzero(mask) else otherwise
    trace = mask.trace
    with trace.inner_block() as block:
        block.results = _results(trace, compute(), otherwise)
    block.rare, block.gathered = rare, gathered
    return _close(trace, Form.WHEN, mask, block, otherwise)


def only_when(mask: Mask, act: Callable[[], object], *, rare: bool = False) -> None:
    """Do something that only writes, for the bodies in `mask`."""

    def compute() -> tuple[()]:
        act()
        return ()

    when(mask, compute, (), rare=rare)


def repeat(active: Symbol, advance: Callable[[Tree], tuple[Tree, Mask]], initial: Tree) -> Tree:
    """Run `state, active = advance(state)` on each body for as long as that body is active."""
    trace = active.trace
    trace.forget_reads()
    with trace.inner_block() as block:
        state = mapped(lambda leaf: trace.argument(trace.node(leaf).dtype), initial)
        block.results = _results(trace, advance(state), state)
    return _close(trace, Form.REPEAT, active, block, initial)


def count_up(stop: Real, advance: Callable[[Real, Tree], Tree], initial: Tree) -> Tree:
    """Run `state = advance(index, state)` for each index below `stop`, which all bodies share."""
    trace = trace_of([stop, *leaves(initial)])
    if trace is None:
        return functools.reduce(lambda state, index: advance(index, state), range(int(stop)), initial)
    control = trace.symbol(stop)
    trace.forget_reads()
    with trace.inner_block() as block:
        state = mapped(lambda leaf: trace.argument(trace.node(leaf).dtype), initial)
        block.results = _results(trace, advance(trace.argument(control.dtype, uniform=True), state), state)
    return _close(trace, Form.COUNT_UP, control, block, initial)
