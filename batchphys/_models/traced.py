"""A user's function after tracing: a recipe, and the numbers and handles that it captured."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from .._arrays.scribe import CONSTANTS, SHARED
from .._backends.rows import allocate_rows
from .._formulas.algebra import Vector
from .._formulas.columns import Widths
from .._formulas.instant import Instant
from .._storage.bodies import Bodies
from .._storage.selection import Group
from .._trace.memory import Memory
from .._trace.nodes import Form, Place
from .._trace.operations import NARROW, WIDE
from .._trace.ops import Real
from .._trace.recipe import Recipe, Source
from .mark import Marked
from .state import Loads, State

# What a recipe reads, beside the bodies' fields and its constants.
ARGUMENTS, MEMBERS, TIME = "arguments", "members", "time"


class Output(NamedTuple):
    """One array that a function gives."""

    key: Any
    item: tuple[int, ...]
    kind: str


def _source(instant: Instant, arguments: tuple[Real, ...], own: Source) -> Source:
    def source(form: Form, place: Place, dtype: np.dtype) -> Any:
        if place.name == TIME:
            return instant.time
        if form is not Form.READ or place.name == MEMBERS:
            return own(form, place, dtype)
        return (arguments if place.name == ARGUMENTS else instant.vector(place.name))[place.offset]

    return source


class Replay(NamedTuple):
    """A recipe as the formula of a `Fused`."""

    recipe: Recipe

    def __call__(self, memory: Memory, prefix: str, instant: Instant, arguments: tuple[Real, ...]) -> Any:
        """Return the components of its results."""

        def own(form: Form, place: Place, dtype: np.dtype) -> Any:
            name, offset, width = prefix + place.name, place.offset, place.width
            if form is Form.READ:
                return memory.read(name, offset, dtype=dtype)
            if form is Form.TABLE:
                return memory.table(name, offset, width, dtype=dtype)
            return memory.lookup(name, 1, first=offset, dtype=dtype)[0]

        return self.recipe.replay(_source(instant, arguments, own))


@dataclasses.dataclass(frozen=True, eq=False)
class TracedFunction:
    """It needs nothing more of the user's code, and so can go to any process."""

    formula: Replay
    constants: np.ndarray
    outputs: tuple[Output, ...]
    handles: tuple[Group, ...]
    function: Callable[..., Any] | None  # only to recognise it by, as is its name
    qualified_name: str
    shared: tuple[np.ndarray, ...] = ()  # tables that it holds without a copy

    @property
    def widths(self) -> Widths:
        """The key of each output, and its number of components."""
        return tuple((output.key, math.prod(output.item)) for output in self.outputs)

    def came_from(self, function: Any) -> bool:
        """Say whether this is the trace of a function, marked or not."""
        function = function.__wrapped__ if isinstance(function, Marked) else function
        if self.function is None:
            return "<" not in self.qualified_name and self.qualified_name == qualified_name(function)
        return bool(self.function == function)

    def does_the_same(self, other: "TracedFunction") -> bool:
        """Say whether another trace has the same arithmetic and the same numbers."""
        return (
            self.formula == other.formula
            and self.constants.tobytes() == other.constants.tobytes()
            and all(
                ours is theirs or np.array_equal(ours, theirs, equal_nan=True)
                for ours, theirs in zip(self.shared, other.shared, strict=False)
            )
        )

    def with_handles(self, handles: tuple[Group, ...]) -> Self:
        """Return the same for another world."""
        return dataclasses.replace(self, handles=handles)

    def arrays(self, prefix: str, bodies: Bodies) -> dict[str, np.ndarray]:
        """Return what its formula reads. That holds until bodies come or go."""
        with np.errstate(over="ignore"):
            own = {
                f"{CONSTANTS} {dtype}": self.constants.astype(dtype, copy=False) for dtype in (WIDE, NARROW)
            }
        own.update({f"{SHARED} {index}": table.ravel() for index, table in enumerate(self.shared)})
        if self.handles:
            own[MEMBERS] = allocate_rows(len(self.handles), bodies.count, bool)
            for members, handle in zip(own[MEMBERS], self.handles, strict=True):
                members[handle._current()] = True
        return {prefix + name: array for name, array in own.items()}

    def on_rows(self, state: State, arguments: tuple[Real, ...] = ()) -> tuple[Any, ...]:
        """Return the components of its results, by plain NumPy calls."""
        return self.at_instant(state._bodies, state._instant(), arguments)

    def at_instant(
        self, bodies: Bodies, instant: Instant, arguments: tuple[Real, ...] = ()
    ) -> tuple[Any, ...]:
        """The same, for all the bodies as formulas see them."""
        arrays, count = self.arrays("", bodies), bodies.count

        def own(form: Form, place: Place, _: np.dtype) -> Any:
            array, offset = arrays[place.name], place.offset
            if form is Form.READ:
                return array[offset, :count]
            return array[offset : offset + place.width] if form is Form.TABLE else array[offset]

        with np.errstate(all="ignore"):
            return self.formula.recipe.replay(_source(instant, arguments, own))

    def __call__(self, state: State, loads: Loads | None = None) -> Any:
        """Act as an unmarked event function, or as a force model."""
        if loads is None:
            return self.on_rows(state)[0]
        rows = [row for total in loads._sums for row in total.T]
        for row, value in zip(rows, self.on_rows(state, Vector(row.copy() for row in rows)), strict=True):
            row[...] = value
        return None

    def __getstate__(self) -> Mapping[str, Any]:
        return {**vars(self), "function": None}

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, _: Any) -> Self:
        return self


def qualified_name(function: Any) -> str:
    """Return the name by which another process would know a function."""
    name = getattr(function, "__qualname__", "<object>").removesuffix(".__wrapped__")
    return f"{getattr(function, '__module__', '')}.{name}"
