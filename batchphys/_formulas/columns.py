"""Read a body's fields by name. A field that no body uses reads as its default, and so costs nothing."""

import functools
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from .._trace.memory import Memory
from .._trace.ops import Real
from .._trace.program import Traced, finish
from .._trace.symbols import Trace
from .algebra import Vector
from .transform import MOTION_FIELDS, Motion

Widths = tuple[tuple[str, int], ...]  # the names of fields, and their numbers of components


def by_name(widths: Widths, components: Iterable[Real]) -> dict[str, Vector]:
    """Share out components among fields."""
    values = iter(components)
    return {name: Vector(next(values) for _ in range(width)) for name, width in widths}


class Column(NamedTuple):
    """A field, as far as it shapes a kernel."""

    default: tuple[Any, ...]
    dtype: np.dtype
    in_use: bool  # or else every body is known to hold the default


class Layout(NamedTuple):
    """The fields of a world."""

    dtype: np.dtype
    columns: Mapping[str, Column]

    def using(self, names: Iterable[str], in_use: bool = True) -> "Layout":
        """Return the same with some fields in use, or not."""
        changed = {name: self.columns[name]._replace(in_use=in_use) for name in names}
        return Layout(self.dtype, {**self.columns, **changed})

    def general(self) -> "Layout":
        """Return the same with every field in use."""
        return self.using(self.columns)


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
        self.consulted: dict[str, Column] = {}
        self._columns = layout.columns

    def width(self, name: str) -> int:
        """Return the number of components of a field."""
        return len(self._column(name).default)

    def in_use(self, name: str) -> bool:
        """Say whether a field has an array, and so can be written."""
        return self._column(name).in_use

    def vector(self, name: str) -> Vector:
        """Return the components of a field."""
        default, dtype, in_use = self._column(name)
        return Vector(self.memory.read_rows(name, len(default), dtype=dtype) if in_use else default)

    def write(self, name: str, values: tuple[Real, ...]) -> None:
        """Write a field."""
        _, dtype, in_use = self._column(name)
        if not in_use:
            raise TypeError(f"a formula writes the field {name!r}, which has no array")
        self.memory.write(name, values, dtype=dtype)

    def by_field(self, motion: Motion, extra_fields: tuple[str, ...] = ()) -> dict[str, Vector]:
        """Undo `motion`."""
        extras = by_name(tuple((name, self.width(name)) for name in extra_fields), motion.extra)
        return dict(zip(MOTION_FIELDS, motion, strict=False)) | extras

    def write_motion(self, motion: Motion) -> None:
        """Write the pose and the velocities."""
        self.write_fields(self.by_field(motion))

    def write_fields(self, fields: Mapping[str, Vector]) -> None:
        """Write several fields."""
        for name, values in fields.items():
            self.write(name, values)

    def _column(self, name: str) -> Column:
        return self.consulted.setdefault(name, self._columns[name])


def trace_fields(formula: Callable[..., None], layout: Layout, *options: Hashable) -> Traced:
    """Run `formula(columns, *options)` on symbols, and return what it did."""
    traced = already_traced(formula, layout, *options)
    if traced is None:
        trace = Trace(layout.dtype)
        columns = TracedColumns(Memory(trace), layout)
        formula(columns, *options)
        traced = finish(trace)
        _traces(formula, layout.dtype, options).append((columns.consulted, traced))
    return traced


def already_traced(formula: Callable[..., None], layout: Layout, *options: Hashable) -> Traced | None:
    """Return an earlier trace, if the layouts differ only in fields that the formula did not look at."""
    known = _traces(formula, layout.dtype, options)
    return next((traced for consulted, traced in known if consulted.items() <= layout.columns.items()), None)


@functools.lru_cache(maxsize=256)
def _traces(*_: Hashable) -> list[tuple[dict[str, Column], Traced]]:
    return []
