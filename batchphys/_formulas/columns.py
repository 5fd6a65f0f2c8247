"""Read a body's fields by name. A field that no body uses reads as its default, and so costs nothing."""

import functools
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from .._trace.memory import Memory
from .._trace.ops import Real
from .._trace.program import Traced, finish
from .._trace.symbols import Trace
from .algebra import Vector
from .transform import MOTION_FIELDS, Motion


class Layout(NamedTuple):
    """The fields of a world, as far as they shape its kernels."""

    dtype: np.dtype
    fields: tuple[tuple[str, tuple[Any, ...], np.dtype], ...]  # the name, default and type of each
    in_use: frozenset[str]


class Columns:
    """The fields of the body that a formula is working on."""

    def vector(self, name: str) -> Vector:
        """Return the components of a field."""
        raise NotImplementedError

    def scalar(self, name: str) -> Any:
        """Return a field that has one component."""
        return self.vector(name)[0]

    def motion(self, extra_fields: tuple[str, ...] = ()) -> Motion:
        """Return the pose and the velocities, and some of the user's state."""
        extra = Vector(value for name in extra_fields for value in self.vector(name))
        return Motion(*map(self.vector, MOTION_FIELDS), extra)  # type: ignore[call-arg]


class TracedColumns(Columns):
    """Fields as symbols."""

    def __init__(self, memory: Memory, layout: Layout) -> None:
        self.memory = memory
        self.consulted: set[str] = set()
        self._in_use = layout.in_use
        self._fields = {name: (default, dtype) for name, default, dtype in layout.fields}

    def uses(self, name: str) -> bool:
        """Say whether a field has to be read, or is known to hold its default."""
        self.consulted.add(name)
        return name in self._in_use

    def vector(self, name: str) -> Vector:
        """Return the components of a field."""
        default, dtype = self._fields[name]
        return Vector(self.memory.read_rows(name, len(default), dtype=dtype) if self.uses(name) else default)

    def write(self, name: str, values: tuple[Real, ...]) -> None:
        """Write a field."""
        if not self.uses(name):
            raise TypeError(f"a formula writes the field {name!r}, which has no array")
        self.memory.write(name, values, dtype=self._fields[name][1])

    def by_field(self, motion: Motion, extra_fields: tuple[str, ...] = ()) -> dict[str, Vector]:
        """Undo `motion`."""
        values = iter(motion.extra)
        extras = {name: Vector(next(values) for _ in self._fields[name][0]) for name in extra_fields}
        return dict(zip(MOTION_FIELDS, motion, strict=False)) | extras

    def write_motion(self, motion: Motion) -> None:
        """Write the pose and the velocities."""
        for name, values in self.by_field(motion).items():
            self.write(name, values)


def trace_fields(formula: Callable[..., None], layout: Layout, *options: Hashable) -> Traced:
    """Run `formula(columns, *options)` on symbols, and return what it did."""
    traced = already_traced(formula, layout, *options)
    if traced is None:
        trace = Trace(layout.dtype)
        columns = TracedColumns(Memory(trace), layout)
        formula(columns, *options)
        traced = finish(trace)
        known = _traces(formula, layout.dtype, layout.fields, options)
        known.append((columns.consulted, columns.consulted & layout.in_use, traced))
    return traced


def already_traced(formula: Callable[..., None], layout: Layout, *options: Hashable) -> Traced | None:
    """Return an earlier trace, if the layouts differ only in fields that the formula did not look at."""
    known = _traces(formula, layout.dtype, layout.fields, options)
    return next((traced for consulted, used, traced in known if consulted & layout.in_use == used), None)


@functools.lru_cache(maxsize=256)
def _traces(*_: Hashable) -> list[tuple[set[str], set[str], Traced]]:
    return []
