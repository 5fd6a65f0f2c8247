"""A built-in force model as a formula in the step, and the arrays that hold its parameters."""

from typing import Any, NamedTuple

import numpy as np

from .._backends.rows import allocate_rows
from .._formulas.algebra import Vector
from .._formulas.instant import Instant
from .._storage.arguments import USER_STATE
from .._storage.bodies import Bodies
from .._trace.memory import Memory
from .._trace.operations import MASK, WIDE
from .._trace.ops import Mask, Real, repeat, when
from .builtin import AttachedModel, BuiltinModel
from .traced import Replay, TracedFunction

# Whom a model acts on: all bodies; those in a mask; or each as often as it is listed, as springs may be.
_ALL, _ONCE, _LISTED = range(3)
_SHARED, _OWN = range(2)  # where a parameter's numbers are: in a table, or with each member
_MEMBERS = "members"


class _BuiltinFormula(NamedTuple):
    """It holds no value, so that a new one is no new program."""

    kind: type[BuiltinModel]
    membership: int
    sources: tuple[tuple[str, int | str | Replay], ...]  # for each parameter; a string is a field

    def __call__(self, memory: Memory, prefix: str, instant: Instant, sums: tuple[Real, ...]) -> Any:
        def added(sums: tuple[Real, ...], entry: Real = None) -> tuple[Real, ...]:
            values = {
                name: self._value(memory, prefix + name, instant, entry, name, x) for name, x in self.sources
            }
            (wrench,) = self.kind._wrenches(instant, **values)
            terms = [term for vector in wrench for term in vector or (0.0,) * 3]
            return tuple(total + term for total, term in zip(sums, terms, strict=True))

        def add_next(state: tuple[tuple[Real, ...], Real]) -> tuple[tuple[tuple[Real, ...], Real], Mask]:
            sums, entry = state
            return (added(sums, entry), entry + 1.0), entry + 1.0 < stop

        in_world_axes, in_body_axes = sums[:6], sums[6:]
        if self.membership == _ALL:
            return added(in_world_axes) + in_body_axes
        if self.membership == _ONCE:
            member = memory.read(prefix + _MEMBERS, dtype=MASK)
            return when(member, lambda: added(in_world_axes), in_world_axes) + in_body_axes
        first, stop = memory.read_rows(prefix + _MEMBERS, 2, dtype=WIDE)
        return repeat(first < stop, add_next, (in_world_axes, first))[0] + in_body_axes

    def _value(
        self, memory: Memory, array: str, instant: Instant, entry: Real, name: str, source: Any
    ) -> Any:
        width = 3 if self.kind._item(name) else 1
        if isinstance(source, Replay):
            return lambda *arguments: source(memory, array, instant, arguments)
        if isinstance(source, str):
            components = instant.vector(source)
        elif source == _SHARED or entry is not None:
            components = Vector(
                memory.lookup(array, width, base=entry * float(width) if source == _OWN else None)
            )
        else:
            components = Vector(memory.read_rows(array, width))
        return components if width > 1 else components[0]


def most_listed(model: AttachedModel) -> int:
    """Return how often any one body is a member."""
    members = model.member_rows()
    return 1 if members is None else int(np.bincount(members[0], minlength=1).max())


def fuse(model: AttachedModel, prefix: str, bodies: Bodies) -> tuple[_BuiltinFormula, dict[str, np.ndarray]]:
    """Return a model's formula, and the arrays that it reads. They hold until bodies come or go."""
    members, arrays = model.member_rows(), {}
    rows = np.zeros(0, np.intp) if members is None else members[0]
    counts = np.bincount(rows, minlength=0 if members is None else bodies.count)
    membership = _ALL if members is None else _LISTED if (counts > 1).any() else _ONCE
    if membership == _ONCE:
        arrays[prefix + _MEMBERS] = allocate_rows(1, bodies.count, bool)
        arrays[prefix + _MEMBERS][0, rows] = True
    elif membership == _LISTED:
        arrays[prefix + _MEMBERS] = allocate_rows(2, bodies.count, WIDE)
        arrays[prefix + _MEMBERS][:, : bodies.count] = counts.cumsum() - counts, counts.cumsum()

    sources: dict[str, Any] = {}
    per_body = model.per_body()
    for name, value in model.parameters.items():
        if isinstance(value, TracedFunction):
            sources[name] = value.formula
            arrays.update(value.arrays(prefix + name, bodies))
        elif isinstance(value, str):
            sources[name] = USER_STATE + value
        else:
            sources[name] = _OWN if name in per_body else _SHARED
            with np.errstate(over="ignore"):
                numbers = value.astype(bodies.dtype).reshape(-1, *model.kind._item(name) or (1,))
            if name in per_body and membership == _ONCE:
                arrays[prefix + name] = allocate_rows(numbers.shape[1], bodies.count, bodies.dtype)
                arrays[prefix + name][:, rows] = numbers.T
            else:
                arrays[prefix + name] = (
                    numbers[rows.argsort(kind="stable")] if name in per_body else numbers
                ).ravel()
    return _BuiltinFormula(model.kind, membership, tuple(sources.items())), arrays
