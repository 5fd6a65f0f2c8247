"""Handles, and the meaning of `where`."""

from typing import Any, TypeAlias

import numpy as np

from .._support import checks
from .bodies import Bodies, Rows, count_of, listed

Where: TypeAlias = Any  # None, a Group, or a NumPy row index


class Group:
    """A handle to the bodies of one call of `World.add`.

    Use it as a `where`, or to index any per-body array. It stands for its bodies' current rows, also after
    removals, and ``len`` counts those that are left.
    """

    __slots__ = ("_bodies", "_id_ranges", "_name", "_world")

    def __init__(self, bodies: Bodies, id_ranges: list[tuple[int, int]], name: str | None) -> None:
        self._bodies, self._id_ranges, self._name = bodies, id_ranges, name

    @property
    def name(self) -> str | None:
        """The key in `World.groups`, or None."""
        return self._name

    @property
    def rows(self) -> np.ndarray:
        """The bodies' current rows: integers, shape (n,)."""
        return listed(self._current())

    def _row_ranges(self) -> list[list[int]]:
        return self._bodies.ids.searchsorted(np.array(self._id_ranges, np.int64).reshape(-1, 2)).tolist()

    def _current(self) -> Rows:
        slices = [slice(*bounds) for bounds in self._row_ranges()] or [slice(0, 0)]
        return slices[0] if len(slices) == 1 else np.concatenate([listed(rows) for rows in slices])

    def __getstate__(self) -> tuple[Any, ...]:
        # Pickled or deep-copied beside its world, a handle belongs to the new one, whose ids are these rows.
        return self._bodies.owner(), self._row_ranges(), self._name

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._world, self._id_ranges, self._name = state

    def __getattr__(self, name: str) -> Any:
        if (
            name == "_bodies"
        ):  # found late, since a world may be rebuilt after handles that its functions hold
            return self._world._simulation.bodies
        raise AttributeError(f"a handle has no attribute {name!r}", name=name, obj=self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.rows, dtype)

    def __len__(self) -> int:
        return count_of(self._current())

    def __repr__(self) -> str:
        return f"<Group {'' if self._name is None else repr(self._name) + ' '}of {len(self):,} bodies>"


def select_rows(bodies: Bodies, where: Where, name: str = "where") -> Rows:
    """Return the rows that `where` stands for. They may repeat."""
    if isinstance(where, Group):
        if where._bodies is not bodies:
            raise ValueError(f"{name} must be a handle of this world; got {where!r}, of another world")
        return where._current()
    if isinstance(where, tuple) and len(where) == 1:
        return select_rows(bodies, where[0], name)
    if isinstance(where, list | tuple) and any(isinstance(part, Group) for part in where):
        return np.concatenate([listed(select_rows(bodies, part, name)) for part in where])
    if isinstance(where, str):
        raise TypeError(f"{name} must be rows or a handle, such as world.groups[{where!r}]; got a string")
    return select_among(bodies.count, where, name, "rows of a world of {} bodies")


def select_among(count: int, where: Where, name: str, expected: str) -> Rows:
    """The same for a NumPy index among `count` things. `expected` words a refusal, given that count."""
    if where is None or where is Ellipsis:
        return slice(0, count)
    if isinstance(where, slice):
        try:
            start, stop, stride = where.indices(count)
        except (TypeError, ValueError) as error:
            raise type(error)(f"{name} must be a valid slice; got {where}: {error}") from None
        return slice(start, max(start, stop)) if stride == 1 else np.arange(start, stop, stride)
    if isinstance(where, tuple) and len(where) == 1:  # as from np.nonzero
        return select_among(count, where[0], name, expected)
    try:
        index = np.asarray(where)
    except ValueError:
        raise ValueError(f"{name} must be a flat list of rows; got {where!r}") from None
    if index.dtype == bool:
        if index.shape != (count,):
            raise IndexError(f"{name}, as a mask, must have shape ({count},); got {index.shape}")
        return index.nonzero()[0]
    if index.size and index.dtype.kind not in "iu":
        raise TypeError(f"{name} must be a mask, a slice, integer rows or a handle; got {index.dtype} values")
    if index.ndim > 1:
        raise IndexError(f"{name} must have one axis; got shape {index.shape}")
    rows = index.astype(np.intp).reshape(-1)
    if len(rows) and (rows.max() >= count or index.min() < 0 or index.dtype.kind == "u"):
        try:
            checks.require_all(name, (index >= -count) & (index < count), index, expected.format(count))
        except ValueError as error:
            raise IndexError(str(error).replace("; row ", "; entry ")) from None
        rows %= count
    return rows
