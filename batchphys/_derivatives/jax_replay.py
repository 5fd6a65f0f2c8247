"""Run a program on JAX's arrays. It is imported only when JAX is wanted."""

from collections.abc import Callable, Collection, Hashable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .._trace import operations as op
from .._trace.nodes import Block, Form, Node
from .._trace.operations import MASK, Operation
from .._trace.replay import Replay, Values
from .._trace.rules import STEEP, is_length

_LONG_BRANCH = 200  # nodes; to skip a shorter one would cost more than it saves, since it ends a fused loop
_frozen = jax.lax.stop_gradient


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


def canonical(dtype: np.dtype) -> Any:
    """Return the type that JAX has for it, which is float32 unless 64 bits are enabled."""
    return jax.dtypes.canonicalize_dtype(dtype)


FORMS: dict[Operation, Callable[..., Any]] = {
    **{x: getattr(jnp, x.name) for x in (op.ADD, op.SUBTRACT, op.MULTIPLY, op.DIVIDE, op.NEGATIVE, op.SQRT)},
    **{x: getattr(jnp, x.name) for x in (op.MINIMUM, op.MAXIMUM, op.LESS, op.LESS_EQUAL, op.EQUAL, op.WHERE)},
    **{x: getattr(jnp, x.name) for x in (op.FLOOR, op.RINT, op.TRUNC, op.INTERP, *op.ELEMENTARY.values())},
    **{x: getattr(jnp, f"logical_{x.name}") for x in (op.AND, op.OR, op.NOT)},
    **{
        x: lambda value, dtype=dtype: jnp.asarray(value, canonical(dtype))
        for dtype, x in op.CONVERSIONS.items()
    },
    op.ABSOLUTE: lambda x: x * jnp.sign(x),  # whose slope at zero is zero, as ours is
    op.COPYSIGN: jnp.copysign,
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

    With `surely_used`, gradients are kept from the NaN of values that are not used.
    """

    def __init__(
        self,
        tables: Mapping[str, np.ndarray],
        rows: dict[Hashable, Any],
        count: int,
        step_index: Any,
        surely_used: Collection[Node] | None,
        most_passes: int,
    ) -> None:
        super().__init__(self._source, rows, most_passes)
        self._tables, self._count, self._step_index, self._surely_used = (
            tables,
            count,
            step_index,
            surely_used,
        )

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
        if self._surely_used is None or node.dtype == MASK or operation in _LINEAR:
            return form(*operands)
        doubtful = node not in self._surely_used
        if not (doubtful or is_length(node)):
            return form(*operands)
        numbers = [x for x, letter in zip(operands, operation.takes, strict=True) if letter == "n"]
        result = form(*map(_frozen, operands))
        sound = jnp.isfinite(result) & jnp.isfinite(sum(numbers))
        if operation in STEEP:
            sound &= jnp.isfinite(
                jax.jvp(
                    form,
                    tuple(_frozen(x + 0 * result) for x in operands),
                    (jnp.ones_like(result),) * len(operands),
                )[1]
            )
        # Where it is not, neither the operands' changes nor the result's get through.
        operands[: len(numbers)] = [jnp.where(sound, x, _frozen(x)) for x in numbers]
        return jnp.where(sound, form(*operands), result)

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
        return self._for_each(tuple(jnp.where(mask, *pair) for pair in zip(new, old, strict=True)))

    def branch(self, block: Block, mask: Any, compute: Callable[[], Values], otherwise: Values) -> Values:
        """Run a branch for all bodies, and keep its results for some."""

        def taken() -> Values:
            return self._merged(mask, compute(), otherwise)

        if not isinstance(mask, jax.Array) and not np.ndim(mask):
            return compute() if mask else otherwise
        if block.rare or (self._surely_used is None and sum(1 for _ in block.walk()) > _LONG_BRANCH):
            return jax.lax.cond(jnp.any(mask), taken, lambda: self._for_each(otherwise))
        return taken()

    def repeat(self, block: Block, active: Any, advance: Callable[[Values], Values], state: Values) -> Values:
        """Loop until the last body is done."""
        if self._surely_used is not None:  # gradients need a fixed count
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
