"""The bodies' arrays: one contiguous row for each component of each field."""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

from .._backends.rows import allocate_rows
from .._formulas.algebra import Vector
from .._formulas.columns import Column, Columns, Layout
from .._support.interrupts import in_full
from .fields import FIELDS, Field

Rows: TypeAlias = slice | np.ndarray  # a slice has explicit, non-negative bounds and a step of one


class Bodies:
    """Structure-of-arrays storage. It checks nothing.

    Whatever writes can be cut short at any point and then run again, as `in_full` needs.
    """

    def __init__(self, dtype: np.dtype) -> None:
        self.dtype = dtype
        self.count = 0
        self.fields = dict(FIELDS)
        self.arrays: dict[str, np.ndarray] = {}
        self.version = 0  # changes whenever a kernel may have to be chosen or bound again
        self.membership = 0  # changes whenever bodies come or go
        self.next_id = 0
        self.reads = 0  # counts them, so that one by a function that is being traced is noticed
        self.owner: Callable[[], Any] = lambda: None  # a weak reference to the world
        self._capacity = 0
        self._ids = np.zeros(0, np.int64)
        self._live: dict[str, np.ndarray] = {}
        self._varies: dict[str, bool] = {}
        for name, field in FIELDS.items():
            if field.always:
                self.allocate(name)

    @property
    def ids(self) -> np.ndarray:
        """A number for each body that it keeps for life. They rise with the rows."""
        return self._ids[: self.count]

    @property
    def everyone(self) -> slice:
        """All rows."""
        return slice(0, self.count)

    def allocate(self, name: str) -> np.ndarray:
        """Return a field's array, making it if need be."""
        if name not in self.arrays:
            array = self._new_array(name, self._capacity)
            array[:, : self.count] = np.array(self.fields[name].default)[:, None]
            self.version += 1
            self.arrays[name] = array
        return self.arrays[name]

    def make_room(self, values: Mapping[str, Any]) -> None:
        """Make the arrays that writing `values` needs, so that memory cannot run out half way through."""
        for name in values.keys() - self.arrays.keys():
            field = self.fields[name]
            if field.departs(np.asarray(values[name]).reshape(-1, len(field.default)).T):
                self.allocate(name)

    def declare(self, name: str, field: Field) -> None:
        """Add a field."""
        self.fields[name] = field
        self.allocate(name)

    def discard(self, name: str) -> None:
        """Free a field's array, so that it reads as its default. A declared field is gone altogether."""
        self.arrays.pop(name, None)
        self._varies.pop(name, None)
        self._live.pop(name, None)
        if name not in FIELDS:
            self.fields.pop(name, None)
        self.version += 1

    def live(self, name: str) -> np.ndarray:
        """Return the writable (N, ...) view that users get. It turns read-only when bodies come or go."""
        self.reads += 1
        view = self._live.get(name)
        if view is None:
            view = self._live[name] = self.shaped(name, self.allocate(name)[:, : self.count])
        return view

    def read(self, name: str, rows: Rows | None = None) -> np.ndarray:
        """Return a field as a read-only (n, ...) array, which may be a view."""
        self.reads += 1
        rows = self.everyone if rows is None else rows
        if name in self.arrays:
            values = self.shaped(name, self.arrays[name][:, rows])
            values.flags.writeable = False
            return values
        field = self.fields[name]
        default = np.array(field.default, field.dtype(self.dtype)).reshape(field.shape)
        return np.broadcast_to(default, (count_of(rows), *field.shape))

    def shaped(self, name: str, components: np.ndarray) -> np.ndarray:
        """View (components, n) as users see the field: (n, ...)."""
        return components.T.reshape(components.shape[1], *self.fields[name].shape)

    def write(self, name: str, rows: Rows, values: Any) -> None:
        """Write one value, or one for each row."""
        field = self.fields[name]
        components = np.asarray(values).reshape(-1, len(field.default)).T
        if not field.always:
            varies = field.departs(components)
            if not varies and name not in self.arrays:
                return
            # Defaults in only some rows leave it varying, or else every reset would need a new plan.
            whole = isinstance(rows, slice) and rows == self.everyone
            if self._varies.get(name, varies) != varies and (varies or whole):
                self.version += 1
                del self._varies[name]
        self.allocate(name)[:, rows] = components

    def reset(self, name: str, rows: Rows) -> None:
        """Put the default back, in a field that is not settled or in new rows."""
        if name in self.arrays:
            default = self.fields[name].default
            self.arrays[name][:, rows] = np.array(default)[:, None] if any(default) else default[0]

    def varies(self, name: str) -> bool:
        """Say whether any body may depart from a field's default."""
        if name not in self.arrays or not self.fields[name].settled:
            return name in self.arrays
        if name not in self._varies:
            self._varies[name] = self.fields[name].departs(self.arrays[name][:, : self.count])
        return self._varies[name]

    def layout(self) -> Layout:
        """Return the fields as formulas see them. It holds until the version changes."""
        columns = {
            name: Column(
                (0.0,) * len(field.default) if field.always else field.default,  # it is never assumed
                field.dtype(self.dtype),
                self.varies(name),
            )
            for name, field in self.fields.items()
        }
        return Layout(self.dtype, columns)

    def arrays_for(self, names: Iterable[str], unused: Collection[str] = ()) -> dict[str, np.ndarray]:
        """Return the arrays of the fields among `names`, with spare defaults for absent or `unused` ones."""
        arrays = {}
        for name in self.fields.keys() & names:
            if name in self.arrays and name not in unused:
                arrays[name] = self.arrays[name]
            else:
                arrays[name] = self._new_array(name, self.count)
                if any(default := self.fields[name].default):
                    arrays[name][...] = np.array(default)[:, None]
        return arrays

    def append(self, count: int, values: Mapping[str, Any], *also: Callable[[], None]) -> None:
        """Add bodies, with defaults for the fields not in `values`, and make the writes `also`."""
        rows, ids = slice(self.count, self.count + count), range(self.next_id, self.next_id + count)

        def fill() -> None:
            self._ids[rows] = np.arange(ids.start, ids.stop)
            for name in self.arrays.keys() - values.keys():
                self.reset(name, rows)
            for name, value in values.items():
                self.write(name, rows, value)
            self.next_id = ids.stop
            self._resized(rows.stop)  # last, so that no body is half made if memory runs out

        grown = max(rows.stop, self._capacity + self._capacity // 2)
        moves = [self._moving(grown, self.everyone)] if rows.stop > self._capacity else []
        in_full(*moves, fill, *also)

    def keep(self, rows: np.ndarray, *also: Callable[[], None]) -> None:
        """Drop all bodies but these. They move to new memory, so old views never show another body."""
        in_full(self._moving(len(rows), rows), self._varies.clear, *also)

    def _moving(self, capacity: int, rows: Rows) -> Callable[[], None]:
        """Copy some bodies to new memory, and return the write that makes them the only ones."""
        count = count_of(rows)
        ids = np.empty(capacity, np.int64)
        ids[:count] = self._ids[rows]
        arrays = {name: self._new_array(name, capacity) for name in self.arrays}
        for name, array in arrays.items():
            for new, old in zip(array, self.arrays[name], strict=True):
                new[:count] = old[rows]

        def move() -> None:
            self.arrays, self._ids, self._capacity = arrays, ids, capacity
            self._resized(count)

        return move

    def _new_array(self, name: str, capacity: int) -> np.ndarray:
        field = self.fields[name]
        return allocate_rows(len(field.default), capacity, field.dtype(self.dtype))

    def _resized(self, count: int) -> None:
        for view in self._live.values():
            view.flags.writeable = False
        self._live.clear()
        self.count = count
        self.version += 1
        self.membership += 1


class StoredColumns(Columns):
    """The fields of some rows, as NumPy rows, for calling a formula directly. `instead` replaces arrays."""

    def __init__(
        self, bodies: Bodies, rows: Rows | None = None, instead: Mapping[str, np.ndarray] | None = None
    ) -> None:
        bodies.reads += 1
        self._bodies, self._instead = bodies, instead or {}
        self._rows = bodies.everyone if rows is None else rows

    def vector(self, name: str) -> Vector:
        """Return the components of a field."""
        array = self._instead.get(name, self._bodies.arrays.get(name))
        return Vector(
            self._bodies.fields[name].default if array is None else (row[self._rows] for row in array)
        )


def count_of(rows: Rows) -> int:
    """Return how many rows there are."""
    return rows.stop - rows.start if isinstance(rows, slice) else len(rows)


def listed(rows: Rows) -> np.ndarray:
    """Return the rows as integers."""
    return np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows
