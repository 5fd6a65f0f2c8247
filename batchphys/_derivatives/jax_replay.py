"""Run a program on JAX's arrays. It is imported only when JAX is wanted."""

import functools
from collections.abc import Callable, Collection, Hashable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero

from .._trace import operations as op
from .._trace.nodes import Block, Form, Node
from .._trace.operations import MASK, Operation
from .._trace.program import Program
from .._trace.replay import Replay, Values
from .._trace.rules import STEEP, is_length

_LONG_BRANCH = 200  # nodes; to skip a shorter one would cost more than it saves, since it ends a fused loop
_frozen = jax.lax.stop_gradient


def _where(*values: Any) -> Any:
    """`jnp.where` is a nested `jit`, and thousands of those take long to differentiate."""
    shape = jnp.broadcast_shapes(*map(jnp.shape, values))
    return jax.lax.select(*(x if jnp.shape(x) == shape else jnp.broadcast_to(x, shape) for x in values))


def _only_for(mask: Any, value: Any) -> Any:
    """Return the value, but let its gradient through only for some bodies."""
    return (
        _where(mask, value, _frozen(value)) if isinstance(value, jax.Array) and value.dtype != MASK else value
    )


def _take(index: Any, table: Any) -> Any:
    return jnp.asarray(table)[jnp.fmin(jnp.fmax(index, 0), len(table) - 1).astype(jnp.int32)]


@jax.custom_jvp
def _root(x: Any, residual: Any, slope: Any) -> Any:
    return x


@_root.defjvp
def _change_of_root(values: Values, changes: Values) -> tuple[Any, Any]:
    x, _, slope = values
    # With no crossing, the slope may be zero or NaN, and is not used.
    return x, jnp.broadcast_to(changes[1] * jnp.where(abs(slope) > 0, -1 / slope, 0), jnp.shape(x))


def _extreme(form: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """JAX multiplies the gradient of the operand that loses by zero, which makes NaN of an infinite one."""

    def extreme(*operands: Any) -> Any:
        result = form(*map(_frozen, operands))
        return form(*(_only_for(x == result, x) for x in operands))

    return extreme


def _times(change: Any, slope: Any) -> Any:
    """Return their product, but zero for no change whatever the slope.

    JAX can reverse only what is linear in the change. So an infinite slope is finite factors that overflow.
    """
    finite, most = jnp.isfinite(slope), jnp.full_like(slope, jnp.finfo(slope.dtype).max)
    gain = _where(finite, jnp.ones_like(slope), most)
    return change * _where(finite, slope, jnp.copysign(most, _frozen(slope))) * gain * gain


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _steep(form: Callable[..., Any], *operands: Any) -> Any:
    return form(*operands)


@functools.partial(_steep.defjvp, symbolic_zeros=True)
def _change_of_steep(form: Callable[..., Any], values: Values, changes: Values) -> tuple[Any, Any]:
    def slope(i: int) -> Any:
        own = jnp.asarray(values[i])
        return jax.jvp(lambda x: form(*values[:i], x, *values[i + 1 :]), (own,), (jnp.ones_like(own),))[1]

    terms = [_times(x, slope(i)) for i, x in enumerate(changes) if not isinstance(x, SymbolicZero)]
    return form(*values), sum(terms[1:], terms[0])


def canonical(dtype: np.dtype) -> Any:
    """Return the type that JAX has for it, which is float32 unless 64 bits are enabled."""
    return jax.dtypes.canonicalize_dtype(dtype)


FORMS: dict[Operation, Callable[..., Any]] = {
    **{x: getattr(jnp, x.name) for x in (op.ADD, op.SUBTRACT, op.MULTIPLY, op.DIVIDE, op.NEGATIVE, op.SQRT)},
    **{x: getattr(jnp, x.name) for x in (op.LESS, op.LESS_EQUAL, op.EQUAL)},
    **{x: getattr(jnp, x.name) for x in (op.FLOOR, op.RINT, op.TRUNC, *op.ELEMENTARY.values())},
    **{x: _extreme(getattr(jnp, x.name)) for x in (op.MINIMUM, op.MAXIMUM)},
    **{x: getattr(jnp, f"logical_{x.name}") for x in (op.AND, op.OR, op.NOT)},
    **{
        x: lambda value, dtype=dtype: jnp.asarray(value, canonical(dtype))
        for dtype, x in op.CONVERSIONS.items()
    },
    # At zero, or at a table's last knot, these four have our slopes and not JAX's own.
    op.ABSOLUTE: lambda x: x * jnp.sign(x),
    op.COPYSIGN: lambda x, sign: jnp.copysign(_only_for(x != 0, x), sign),
    op.ELEMENTARY[np.power]: lambda x, y: jnp.power(jnp.where((x == 0) & (y == 0), 1, x), y),
    op.INTERP: lambda x, knots, values: jnp.interp(_only_for(x < knots[-1], x), knots, values),
    op.WHERE: _where,
    op.MULTIPLY_ADD: lambda a, b, c: a * b + c,
    op.MULTIPLY_SUBTRACT: lambda a, b, c: a * b - c,
    op.SUBTRACT_PRODUCT: lambda a, b, c: c - a * b,
    op.SEARCH: lambda x, table: jnp.searchsorted(table, x, "right", method="compare_all").astype(x.dtype),
    op.TAKE: _take,
    op.ROOT: _root,
}
_LINEAR = frozenset({op.ADD, op.SUBTRACT, op.NEGATIVE, op.WHERE, op.ROOT, *op.CONVERSIONS.values()})


class JaxReplay(Replay):
    """An array whose rows are chosen as it runs is in `rows` as a whole, under its name alone.

    With `doubtful` nodes, even none, gradients can be taken, and are kept from any NaN that is not used.
    """

    def __init__(
        self,
        tables: Mapping[str, np.ndarray],
        rows: dict[Hashable, Any],
        count: int,
        step_index: Any,
        doubtful: Collection[Node] | None,
        most_passes: int,
    ) -> None:
        super().__init__(self._source, rows, most_passes)
        self._tables, self._count, self._step_index, self._doubtful = (
            tables,
            count,
            step_index,
            doubtful,
        )

    def run_apart(self, program: Program) -> None:
        """Run a program. On a CPU, do so in a branch that is always taken, but that XLA cannot see through.

        Fused there with the slicing and stacking round it, a drone's gradient takes 70 times as long.
        """
        if jax.default_backend() != "cpu":
            self.run(program.block)
            return
        keys = [key for key in self.rows if (key[0] if isinstance(key, tuple) else key) in program.written]
        before = self._for_each(tuple(self.rows[key] for key in keys))

        def run() -> Values:
            self.run(program.block)
            return self._for_each(tuple(self.rows[key] for key in keys))

        after = jax.lax.cond(jax.lax.optimization_barrier(jnp.array(True)), run, lambda: before)
        self.rows = dict(zip(keys, after, strict=True))

    def _source(self, node: Node, *base: Any) -> Any:
        dtype = canonical(node.dtype)
        if node.op is Form.CONSTANT:
            with np.errstate(over="ignore"):
                return np.array(float(node.detail)).astype(dtype)[()]
        if node.op is Form.STEP_INDEX:
            return self._step_index.astype(dtype)
        name, offset, width = node.detail
        array = self._tables[name].astype(dtype)
        if node.op is Form.READ:  # a model's own rows
            return array[offset, : self._count]
        if node.op is Form.TABLE:
            return array[offset : offset + width]
        return _take(base[0] + offset, array) if base else array[offset]

    def operate(self, node: Node, operands: list[Any]) -> Any:
        """Do elementwise arithmetic. What is known already is done in NumPy, so loops know their counts."""
        operation: Any = node.op
        if not any(isinstance(operand, jax.Array) for operand in operands):
            with np.errstate(all="ignore"):
                return np.asarray(operation.numpy(*operands), canonical(node.dtype))[()]
        form = FORMS[operation]
        linear = node.dtype == MASK or operation in _LINEAR
        if self._doubtful is None or linear:
            return form(*operands)
        if operation in STEEP and not is_length(node):
            return _steep(form, *operands)
        if not (node in self._doubtful or is_length(node)):
            return form(*operands)
        # Where a value or a slope is not finite, a gradient of zero would come back as NaN.
        size = operation.takes.count("n")
        frozen = tuple(map(_frozen, operands[:size]))
        result = form(*frozen, *operands[size:])
        slope = jax.jvp(form, frozen, frozen)[1] if operation in STEEP else sum(frozen)
        sound = jnp.isfinite(result) & jnp.isfinite(slope)
        return _where(sound, form(*(_only_for(sound, x) for x in operands[:size]), *operands[size:]), result)

    def key(self, node: Node) -> Hashable:
        """Return the place in `rows` of a read or a write."""
        return node.detail.name if node.detail.name in self.rows else super().key(node)

    def _row(self, node: Node, *base: Any) -> Any:
        return node.detail.offset + (base[0].astype(np.int32) if base else 0)

    def read(self, node: Node, *base: Any) -> Any:
        """Read a row."""
        whole = self.rows.get(node.detail.name)
        return super().read(node, *base) if whole is None else whole[self._row(node, *base)]

    def write(self, node: Node, value: Any, *base: Any) -> None:
        """Write one."""
        if (whole := self.rows.get(node.detail.name)) is not None:
            value = whole.at[self._row(node, *base)].set(value)
        super().write(node, value)

    def _for_each(self, values: Values) -> Values:
        """Give every body its own of each, since a loop's state cannot change its shape."""
        return tuple(jnp.broadcast_to(x, (*jnp.shape(x)[:-1], self._count)) for x in values)

    def _merged(self, mask: Any, new: Values, old: Values) -> Values:
        return self._for_each(tuple(_where(mask, *pair) for pair in zip(new, old, strict=True)))

    def branch(self, block: Block, mask: Any, compute: Callable[[], Values], otherwise: Values) -> Values:
        """Run a branch for all bodies, and keep its results for some."""

        def taken() -> Values:
            if self._doubtful is None:
                return self._merged(mask, compute(), otherwise)
            # What the other bodies work out in it may be NaN, so no gradient may leave it for them.
            outside = {node: self.values[node] for node in block.captured()}
            read = {self.key(node) for node in block.walk() if node.op is Form.READ} & self.rows.keys()
            rows, self.rows = self.rows, self.rows | {key: _only_for(mask, self.rows[key]) for key in read}
            self.values.update({node: _only_for(mask, value) for node, value in outside.items()})
            results = compute()
            self.rows = rows
            self.values.update(outside)
            return self._merged(mask, results, otherwise)

        if not isinstance(mask, jax.Array) and not np.ndim(mask):
            return compute() if mask else otherwise
        if block.rare or (self._doubtful is None and sum(1 for _ in block.walk()) > _LONG_BRANCH):
            return jax.lax.cond(jnp.any(mask), taken, lambda: self._for_each(otherwise))
        return taken()

    def repeat(self, block: Block, active: Any, advance: Callable[[Values], Values], state: Values) -> Values:
        """Loop until the last body is done."""
        if self._doubtful is not None:  # gradients need a fixed count
            return super().repeat(block, active, advance, state)

        def further(now: Values) -> Values:
            return self._merged(now[-1], advance(now[:-1]), now)

        return jax.lax.while_loop(lambda now: now[-1].any(), further, self._for_each((*state, active)))[:-1]

    def count_up(
        self, node: Node, stop: Any, advance: Callable[[Any, Values], Values], state: Values
    ) -> Values:
        """Run a counted loop."""
        dtype = canonical(node.operands[0].dtype)
        if not isinstance(stop, jax.Array) and stop <= 1:
            return advance(np.zeros((), dtype)[()], state) if stop == 1 else state

        def further(index: Any, now: Values) -> Values:
            return self._for_each(advance(jnp.asarray(index, dtype), now))

        passes = stop.astype(np.int32) if isinstance(stop, jax.Array) else int(stop)
        return jax.lax.fori_loop(0, passes, further, self._for_each(state))
