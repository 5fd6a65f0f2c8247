"""Read a body's fields by name. A field that no body uses reads as its default, and so costs nothing."""

from typing import Any, NamedTuple

from .._trace.memory import Memory
from .._trace.operations import MASK
from .algebra import Vector
from .transform import MOTION_FIELDS, Motion


class Layout(NamedTuple):
    """The fields of a world, as far as they shape its kernels."""

    defaults: tuple[tuple[str, tuple[Any, ...]], ...]
    in_use: frozenset[str]


class Columns:
    """The fields of the body that a formula is working on."""

    def vector(self, name: str) -> Vector:
        """Return the components of a field."""
        raise NotImplementedError

    def scalar(self, name: str) -> Any:
        """Return a field that has one component."""
        return self.vector(name)[0]

    def motion(self) -> Motion:
        """Return the pose and the velocities."""
        return Motion(*map(self.vector, MOTION_FIELDS))


class TracedColumns(Columns):
    """Fields as symbols."""

    def __init__(self, memory: Memory, layout: Layout) -> None:
        self.memory = memory
        self.in_use = layout.in_use
        self._defaults = dict(layout.defaults)

    def vector(self, name: str) -> Vector:
        """Return the components of a field."""
        default = self._defaults[name]
        if name not in self.in_use:
            return Vector(default)
        return Vector(
            self.memory.read_rows(name, len(default), dtype=MASK if isinstance(default[0], bool) else None)
        )

    def write_motion(self, motion: Motion, prefix: str = "") -> None:
        """Write the pose and the velocities."""
        for name, values in zip(MOTION_FIELDS, motion, strict=False):
            self.memory.write(prefix + name, values)
