"""Run a user's function on traced arrays, and keep what it did."""

import itertools
import linecache
import traceback
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .._arrays.array import TracedArray, objects, traced
from .._arrays.refusals import USE_STATE, UntraceableError, mixes_rows
from .._arrays.scribe import Scribe
from .._formulas.algebra import Vector
from .._formulas.columns import Columns
from .._formulas.forcing import NO_SUMS
from .._formulas.mass import MASS_FIELDS
from .._storage.bodies import Bodies
from .._storage.selection import Group
from .._trace.operations import MASK, WIDE
from .._trace.ops import leaves
from .._trace.recipe import Recipe
from .adapter import Adapter
from .calls import blamed_on, require_no_result, require_signed
from .captures import is_users_module
from .mark import Marked
from .state import Loads, State
from .traced import ARGUMENTS, MEMBERS, TIME, Output, Replay, TracedFunction, qualified_name

# Stand-ins for the number of bodies. If a function asks for it, two others show whether it matters.
_COUNT, _LARGE_COUNT = 251, 20011

# Calls a function with what it takes, and returns what it gives, as arrays of shape (N, ...), by key.
Role = Callable[[Callable[..., Any], "TracedState"], Mapping[Any, TracedArray]]


class _ReadColumns(Columns):
    def __init__(self, scribe: Scribe, bodies: Bodies) -> None:
        self._scribe, self._bodies = scribe, bodies

    def vector(self, name: str) -> Vector:
        field = self._bodies.fields[name]
        return Vector(
            self._scribe.memory.read_rows(name, len(field.default), dtype=field.dtype(self._bodies.dtype))
        )


class TracedState(State):
    """The state that a marked function is given."""

    __slots__ = ("_columns", "_scribe")

    def __init__(self, scribe: Scribe, bodies: Bodies) -> None:
        time = objects(scribe.memory.lookup(TIME, 1, dtype=WIDE), ())
        time.flags.writeable = False
        super().__init__(bodies, TracedArray(scribe, time, None), {})  # type: ignore[arg-type]
        self._scribe, self._columns = scribe, _ReadColumns(scribe, bodies)

    def _read(self, name: str) -> Any:
        array = TracedArray.of_components(
            self._scribe, self._columns.vector(name), self._bodies.fields[name].shape
        )
        array.items.flags.writeable = False
        return array

    def _work_out(self, formula: Callable[[Columns], Any]) -> Any:
        result = formula(self._columns)
        item = (3,) if isinstance(result, Vector) else (3, 3)
        return TracedArray.of_components(self._scribe, leaves(result), item)

    def __len__(self) -> int:
        self._scribe.count_was_asked = True
        return self._scribe.count

    def __repr__(self) -> str:
        return "<State, being traced>"


class _TracedLoads(Loads):
    __slots__ = ()

    def _vectors(self, name: str, value: Any, or_number: bool = False) -> Any:
        return _per_body(self._sums[0].scribe, name, value, (3,), or_number)


def _per_body(
    scribe: Scribe, name: str, value: Any, item: tuple[int, ...], or_number: bool = True
) -> TracedArray:
    """Return one number, one item, or one for each body, as one for each body."""
    if value is None:
        raise TypeError(f"{name} must hold real numbers; got None")
    array = traced(scribe, value)
    shape = array.items.shape
    if array.selection is not None:
        raise mixes_rows(f"giving {name} for only some bodies")
    allowed = [(1, *item)] if array.axis is not None else [(1, *item), item, *([()] if or_number else [])]
    if array.axis or shape not in allowed:
        hint = f". {USE_STATE}" if array.axis is None and shape[1:] == item else ""
        many = str(("N", *item)).replace("'", "")
        raise ValueError(f"{name} must have shape {item}, or {many} for one per body; got {array!r}{hint}")
    return TracedArray(scribe, np.broadcast_to(array.items, (1, *item)), 0, array.kind)


def as_force_model(function: Callable[..., Any], state: TracedState) -> dict[Any, TracedArray]:
    """The role of `model(state, loads)`. Its arguments are the sums so far, and it gives the new ones."""
    scribe = state._scribe
    sums = scribe.memory.read_rows(ARGUMENTS, len(NO_SUMS))
    loads = _TracedLoads(
        [TracedArray.of_components(scribe, sums[i : i + 3], (3,)) for i in range(0, len(sums), 3)]
    )
    require_no_result(function(state, loads), loads)
    return dict(enumerate(loads._sums))


def as_derivative(item: tuple[int, ...]) -> Role:
    """Return the role of the derivative of state of this shape."""
    return lambda function, state: {
        None: _per_body(state._scribe, "the result", function(state), item).astype(float)
    }


def as_event(function: Callable[..., Any], state: TracedState) -> dict[Any, TracedArray]:
    """The role of an event function."""
    return {None: _per_body(state._scribe, "the result", require_signed(function(state)), ()).astype(float)}


def as_parameter(item: tuple[int, ...], parts: Callable[[Any], Mapping[str, Any]]) -> Role:
    """Return the role of a function that a built-in model calls with one `item` for each body.

    `parts` takes its result, and gives the values that the model needs, by name, each with its item's shape.
    """

    def role(function: Callable[..., Any], state: TracedState) -> dict[Any, TracedArray]:
        scribe = state._scribe
        components = scribe.memory.read_rows(ARGUMENTS, int(np.prod(item)))
        given = parts(function(TracedArray.of_components(scribe, components, item)))
        return {name: _per_body(scribe, name, *part).astype(float) for name, part in given.items()}

    return role


as_curve = as_parameter((), lambda result: {"the result": (result, ())})


def as_setter(kind: str, rule: str, settable: Mapping[str, tuple[str, tuple[int, ...]]]) -> Role:
    """Return the role of a controller, a mass model or an action, given the field and shape of each name."""

    def role(function: Callable[..., Any], state: TracedState) -> dict[Any, TracedArray]:
        result = function(state)
        if not isinstance(result, Mapping) or not result:
            raise TypeError(
                f"{kind} must return a dict of one or more names and their values; got {result!r}"
            )
        for name in result.keys() - settable.keys():
            hint = ". To change the mass, set state that a mass model reads" if name in MASS_FIELDS else ""
            raise ValueError(f"{kind} can set only {rule}, here {list(settable)}; got {name!r}{hint}")
        return {
            settable[name][0]: _per_body(state._scribe, name, value, settable[name][1]).astype(float)
            for name, value in result.items()
        }

    return role


def as_observation(function: Callable[..., Any], state: TracedState) -> dict[Any, TracedArray]:
    """The role of a function for `evaluate`. A key is None for one array, or (tuple or dict, key)."""
    result, scribe = function(state), state._scribe
    if isinstance(result, Mapping | tuple) and result:
        pairs = result.items() if isinstance(result, Mapping) else enumerate(result)
        parts = {(dict if isinstance(result, Mapping) else tuple, key): value for key, value in pairs}
    else:
        parts = {None: result}  # type: ignore[dict-item]
    arrays = {}
    for key, value in parts.items():
        if not isinstance(value, TracedArray) or not value.items.size:
            raise TypeError(f"the result must be arrays of shape (N, ...) made from the state; got {value!r}")
        arrays[key] = _per_body(scribe, "the result", value, value.items.shape[value.axis is not None :])
    return arrays


def trace_function(
    culprit: str, function: Callable[..., Any], role: Role, bodies: Bodies, any_handles: bool = False
) -> TracedFunction:
    """Trace a function, or say where and why that fails. With `any_handles`, another world's will do."""
    function = function.__wrapped__ if isinstance(function, Marked) else function
    run = _Run(function, role, bodies, any_handles)
    with blamed_on(culprit):
        try:
            return run.checked()
        except Exception as error:
            refusal = error if isinstance(error, UntraceableError) else run.scribe.refusal
            place = _place_of(error, function)
            if refusal is not None:
                raise TypeError(f"cannot trace {culprit}{place}: {refusal}") from error
            if len(error.args) == 1 and str(error) == error.args[0]:
                error.args = (f"{error} (in {culprit}{place})",)
            raise


class _Run:
    """Traces one function, as often as that takes."""

    def __init__(self, function: Callable[..., Any], role: Role, bodies: Bodies, any_handles: bool) -> None:
        self._function, self._role, self._bodies, self._any_handles = function, role, bodies, any_handles

    def checked(self) -> TracedFunction:
        adapted = False
        try:
            result = self._once(_COUNT, adapted)
        except Exception:
            if self.scribe.refusal is None:
                raise
            adapted = True
        if adapted:
            result = self._once(_COUNT, adapted)
        small = next(count for count in itertools.count(2) if count not in self.scribe.lengths)
        for count in (small, _LARGE_COUNT) if self.scribe.count_was_asked else ():
            if not result.does_the_same(self._once(count, adapted)):
                raise mixes_rows("a result that depends on the number of bodies, or on chance,")
        return result

    def _once(self, count: int, adapted: bool) -> TracedFunction:
        self._handles: dict[Group, Any] = {}
        scribe = self.scribe = Scribe(self._bodies.dtype, count, self._members, self._is_per_body)
        function = Adapter(scribe, self._function).function if adapted else self._function
        arrays = self._role(function, TracedState(scribe, self._bodies))
        results = [
            item
            for array in arrays.values()
            for item in (array.truths() if array.kind == "b" else array.numbers(scribe.dtype)).flat
        ]
        return TracedFunction(
            Replay(Recipe.of(scribe.trace, results)),
            np.array(scribe.constants, float),
            tuple(Output(key, array.items.shape[1:], array.kind) for key, array in arrays.items()),
            tuple(self._handles),
            self._function,
            qualified_name(self._function),
            tuple(scribe.shared),
        )

    def _is_per_body(self, array: np.ndarray) -> bool:
        """With one body such an array would broadcast, and so pass for a constant."""
        own = self._bodies.arrays.values()
        return array.shape[:1] == (1,) and any(np.may_share_memory(array, rows) for rows in own)

    def _members(self, index: Any) -> Any:
        if not isinstance(index, Group):
            return None
        if not self._any_handles and index._bodies is not self._bodies:
            raise ValueError(f"a handle must be of this world; got {index!r}, of another world")
        if index not in self._handles:
            self._handles[index] = self.scribe.memory.read(MEMBERS, len(self._handles), dtype=MASK)
        return self._handles[index]


def _place_of(error: BaseException, function: Any) -> str:
    """Return the user's line that failed, or else that of the function's definition."""
    frames = traceback.walk_tb(error.__traceback__)
    lines = [
        (frame.f_code, line) for frame, line in frames if is_users_module(frame.f_globals.get("__name__"))
    ]
    if not lines and hasattr(function, "__code__"):
        lines = [(function.__code__, function.__code__.co_firstlineno)]
    for code, line in lines[-1:]:
        text = linecache.getline(code.co_filename, line).strip()
        return f", at {code.co_filename}, line {line}" + (f", `{text}`" if text else "")
    return ""
