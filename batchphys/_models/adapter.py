"""Stand-ins for the things that a function captures and that cannot hand over to a traced array.

NumPy has no hook for `table[index]`, `np.array([x, y])` or `np.zeros(3)[0] = x`.
"""

import contextlib
import copy
import enum
import functools
import sys
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from .._arrays import lookups
from .._arrays.array import MOST_CAPTURED, first_traced, traced
from .._arrays.scribe import Scribe
from .captures import Fingerprint, content, is_users, names_in, own_attributes
from .mark import Marked


class _Table(np.ndarray):
    """A captured array that takes traced indices."""

    def __getitem__(self, key: Any) -> Any:
        return (
            super().__getitem__(key) if first_traced(key) is None else lookups.look_up(np.asarray(self), key)
        )

    def take(self, indices: Any, axis: Any = None, **options: Any) -> Any:  # type: ignore[override]
        if first_traced(indices) is None or axis or options.get("mode", "raise") != "raise":
            return super().take(indices, axis, **options)
        return (self.ravel() if axis is None else self)[indices]


class _NumPy:
    """The module, with functions that take lists of traced values, and make arrays that can be given some."""

    def __init__(self, scribe: Scribe) -> None:
        self._scribe = scribe

    def __getattr__(self, name: str) -> Any:
        value = getattr(np, name)
        if isinstance(value, type | np.ufunc) or not callable(value):
            return value
        return functools.partial(self._call, value)

    def _call(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        scribe, first = self._scribe, arguments[0] if arguments else None
        if function in (np.array, np.asarray, np.ascontiguousarray) and first_traced(first) is not None:
            array, dtype = traced(scribe, first), options.get("dtype", (*arguments, None)[1])
            return array.astype(array.dtype if dtype is None else dtype, copy=function is np.array)
        if function is np.full and first_traced(arguments[1:]) is not None:
            return traced(scribe, np.zeros(arguments[0])) + arguments[1]
        if function in _OF_STACKS and isinstance(first, list | tuple) and first_traced(first) is not None:
            return function(traced(scribe, first), *arguments[1:], **options)
        result = function(*arguments, **options)
        if type(result) not in (np.ndarray, _Table) or result.dtype.kind not in "bif":
            return result
        per_body = scribe.count_was_asked and scribe.count in result.shape
        return traced(scribe, result) if per_body or result.size <= MOST_CAPTURED else result.view(_Table)


_OF_STACKS = (np.sum, np.prod, np.mean, np.min, np.max, np.any, np.all, np.transpose)


class Adapter:
    """Copies a function, with those stand-ins. An object is copied only if it holds what needs one."""

    def __init__(self, scribe: Scribe, function: Callable[..., Any]) -> None:
        self._numpy = _NumPy(scribe)
        self._done: dict[int, tuple[Any, Any]] = {}
        fingerprint = Fingerprint()
        fingerprint.of(function)
        self._names = fingerprint.names
        call = getattr(type(function), "__call__", None)  # noqa: B004
        self.function = self._adapt(types.MethodType(call, function) if call and is_users(call) else function)

    def _adapt(self, value: Any) -> Any:
        if id(value) not in self._done:
            self._done[id(value)] = value, value  # in case it holds itself
            self._done[id(value)] = value, self._stand_in(value)
        return self._done[id(value)][1]

    def _changes(self, parts: Any) -> dict[Any, Any]:
        return {key: new for key, old in parts if (new := self._adapt(old)) is not old}

    def _stand_in(self, value: Any) -> Any:
        if value is np:
            return self._numpy
        if type(value) is np.ndarray:
            return value.view(_Table)
        if _is_grid(value):
            return _grid_stand_in(value)
        if type(value) is dict:
            return value | changes if (changes := self._changes(value.items())) else value
        if type(value) in (list, tuple) or (isinstance(value, tuple) and hasattr(value, "_make")):
            make = getattr(value, "_make", type(value))
            return make(map(self._adapt, value)) if self._changes(enumerate(value)) else value
        if isinstance(value, Marked):
            return self._adapt(value.__wrapped__)
        if isinstance(value, types.MethodType) and is_users(value.__func__):
            return types.MethodType(self._adapt(value.__func__), self._adapt(value.__self__))
        if isinstance(value, functools.partial):
            return functools.partial(
                self._adapt(value.func), *self._adapt(value.args), **self._adapt(value.keywords)
            )
        if isinstance(value, type | enum.Enum) or not is_users(value) or hasattr(value, "_simulation"):
            return value
        return self._function(value) if isinstance(value, types.FunctionType) else self._object(value)

    def _function(self, function: types.FunctionType) -> types.FunctionType:
        scope = dict(function.__globals__)
        scope.update(
            self._changes((name, scope[name]) for name in names_in(function.__code__) if name in scope)
        )
        cells = function.__closure__ or ()
        changes = self._changes(enumerate(map(content, cells)))
        closure = tuple(types.CellType(changes[i]) if i in changes else cell for i, cell in enumerate(cells))
        twin = types.FunctionType(function.__code__, scope, None, self._adapt(function.__defaults__), closure)
        twin.__kwdefaults__, twin.__dict__ = self._adapt(function.__kwdefaults__), function.__dict__
        return twin

    def _object(self, value: Any) -> Any:
        own = own_attributes(value)
        shared = {
            name: x
            for owner in type(value).__mro__[::-1]
            if is_users(owner)
            for name, x in vars(owner).items()
        }
        named = {name: x for name, x in (shared | own).items() if name in self._names}
        changes = self._changes(named.items())
        if not changes:
            return value
        if isinstance(value, types.ModuleType):
            return types.SimpleNamespace(**own | changes)
        twin = copy.copy(value)
        for name, new in changes.items():
            with contextlib.suppress(AttributeError):  # with slots, it cannot hide what its class holds
                is_method = name not in own and isinstance(new, types.FunctionType)
                object.__setattr__(twin, name, types.MethodType(new, twin) if is_method else new)
        return twin


def _is_grid(value: Any) -> bool:
    interpolate = sys.modules.get("scipy.interpolate")
    return interpolate is not None and type(value) is interpolate.RegularGridInterpolator


def _grid_stand_in(grid: Any) -> Any:
    def call(_: Any, xi: Any, method: str | None = None) -> Any:
        return grid(xi, method) if first_traced(xi) is None else lookups.interpolate_grid(grid, xi, method)

    twin = copy.copy(grid)
    twin.__class__ = type(type(grid).__name__, (type(grid),), {"__call__": call, "__slots__": ()})
    return twin
