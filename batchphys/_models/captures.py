"""Look through a user's function at what it captures."""

import contextlib
import functools
import sys
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from .._arrays import lookups
from .._arrays.array import first_traced, traced
from .._arrays.scribe import Scribe
from .mark import Marked

_LIBRARIES = frozenset({"numpy", "scipy", __name__.partition(".")[0], *sys.stdlib_module_names}) - {
    "__main__"
}
_PLAIN = (bool, int, float, str, type(None), np.generic)
_CLOCK = ("time", "steps", "gravity")  # of a captured world; its arrays are refused


def is_users_module(name: str | None) -> bool:
    """Say whether a module is neither Python's, NumPy's, SciPy's nor ours."""
    return (name or "").partition(".")[0] not in _LIBRARIES


def _is_users(value: Any) -> bool:
    if isinstance(value, types.ModuleType):
        module = value.__name__
    else:
        module = value.__module__ if isinstance(value, type | types.FunctionType) else type(value).__module__
    return isinstance(value, types.SimpleNamespace) or is_users_module(module)


@functools.lru_cache(maxsize=1024)
def _names_in(code: types.CodeType) -> frozenset[str]:
    inner = (_names_in(constant) for constant in code.co_consts if isinstance(constant, types.CodeType))
    return frozenset(code.co_names).union(*inner)


def _content(cell: types.CellType) -> Any:
    with contextlib.suppress(ValueError):  # it is not assigned yet
        return cell.cell_contents


class Fingerprint:
    """Sums up a function's code and all that it can read, so that a change in either is noticed."""

    def __init__(self) -> None:
        self._names: set[str] = {"__call__"}  # an attribute that no code names cannot matter
        self._seen: dict[int, Any] = {}

    def of(self, function: Callable[..., Any]) -> Any:
        """Return a value that is equal for as long as the function would trace the same."""
        while True:
            known, self._seen = len(self._names), {}
            summary = self._summary(function)
            self._seen = {}
            if len(self._names) == known:
                return summary

    def _summary(self, value: Any) -> Any:
        if isinstance(value, _PLAIN):
            return type(value), value
        if isinstance(value, np.ndarray):
            return value.shape, value.dtype, value.tobytes()
        if value is np or id(value) in self._seen:
            return None
        if type(value) is tuple:
            return tuple(map(self._summary, value))
        self._seen[id(value)] = value
        if type(value) is types.FunctionType and _is_users(value):
            names, scope = _names_in(value.__code__), value.__globals__
            self._names |= names
            parts = [scope[name] for name in names if name in scope]
            parts += map(_content, value.__closure__ or ())
            return value.__code__, *map(self._summary, (*parts, value.__defaults__, value.__kwdefaults__))
        parts = self._parts(value)
        return _Identity(value) if parts is None else (type(value), *map(self._summary, parts))

    def _parts(self, value: Any) -> Any:
        if isinstance(value, list | tuple | set | frozenset):
            return value
        if isinstance(value, dict):
            return [*value, *value.values()]
        if isinstance(value, Marked | staticmethod | classmethod):
            return [value.__wrapped__]
        if isinstance(value, types.MethodType):
            return [value.__func__, value.__self__]
        if isinstance(value, functools.partial):
            return [value.func, value.args, value.keywords]
        if isinstance(value, property):
            return [value.fget]
        if _is_users(value):
            classes = filter(_is_users, (value if isinstance(value, type) else type(value)).__mro__)
            found = [
                scope[name]
                for scope in (getattr(value, "__dict__", {}), *map(vars, classes))
                for name in sorted(self._names.intersection(scope))
            ]
            is_class = isinstance(value, type)
            return [
                getattr(value, x.__name__, None)
                if isinstance(x, types.MemberDescriptorType) and not is_class
                else x
                for x in found
            ]
        if _is_grid(value):
            return [value.grid, value.values, value.method, value.fill_value, value.bounds_error]
        if hasattr(value, "fixed_dt"):
            return [_Identity(value), *(getattr(value, name, None) for name in _CLOCK if name in self._names)]
        return None


class _Identity:
    """Equal for the same object, which it keeps alive."""

    def __init__(self, value: Any) -> None:
        self.value: Any = value.value if isinstance(value, _Identity) else value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.value is self.value


def _is_grid(value: Any) -> bool:
    interpolate = sys.modules.get("scipy.interpolate")
    return interpolate is not None and isinstance(value, interpolate.RegularGridInterpolator)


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


def _giving_tables(value: Any) -> Any:
    """Return one of NumPy's names. If it is a function, the arrays that it makes take traced indices."""

    def call(*arguments: Any, **options: Any) -> Any:
        result = value(*arguments, **options)
        return result.view(_Table) if type(result) is np.ndarray else result

    return call if callable(value) and not isinstance(value, type | np.ufunc) else value


class _Through:
    """An object whose attributes are adapted as they are read."""

    def __init__(self, target: Any, adapt: Callable[[Any], Any], **replaced: Any) -> None:
        vars(self).update(replaced, _through=(target, adapt))

    def __getattr__(self, name: str) -> Any:
        target, adapt = self._through
        return adapt(getattr(target, name))

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self.__getattr__("__call__")(*arguments, **options)


class Adapter:
    """Copies a function, with stand-ins for the captured things that cannot hand over to a traced array.

    NumPy has no hook for `table[index]`, `np.array([x, y])` or `np.zeros(3)[0] = x`.
    """

    def __init__(self, scribe: Scribe) -> None:
        self._scribe = scribe
        self._done: dict[int, tuple[Any, Any]] = {}
        makers = {name: self._maker(getattr(np, name)) for name in ("zeros", "ones", "empty", "full")}
        readers = {
            name: self._reader(getattr(np, name)) for name in ("array", "asarray", "ascontiguousarray")
        }
        self._numpy = _Through(np, _giving_tables, **makers, **readers)

    def adapt(self, value: Any) -> Any:
        """Return the stand-in for a value, or the value itself."""
        if id(value) not in self._done:
            self._done[id(value)] = value, value  # in case it holds itself
            self._done[id(value)] = value, self._stand_in(value)
        return self._done[id(value)][1]

    def _stand_in(self, value: Any) -> Any:
        if value is np:
            return self._numpy
        if type(value) is np.ndarray:
            return value.view(_Table)
        if _is_grid(value):
            return self._grid(value)
        if type(value) in (list, tuple, dict):
            parts = list(value.values() if isinstance(value, dict) else value)
            adapted = list(map(self.adapt, parts))
            if all(new is old for new, old in zip(adapted, parts, strict=True)):
                return value
            return dict(zip(value, adapted, strict=True)) if isinstance(value, dict) else type(value)(adapted)
        if isinstance(value, Marked):
            return self.adapt(value.__wrapped__)
        if isinstance(value, types.MethodType) and _is_users(value.__func__):
            return types.MethodType(self.adapt(value.__func__), self.adapt(value.__self__))
        if isinstance(value, functools.partial):
            return functools.partial(
                self.adapt(value.func), *self.adapt(value.args), **self.adapt(value.keywords)
            )
        if isinstance(value, type | tuple | list | dict) or not _is_users(value):
            return value
        return self._function(value) if isinstance(value, types.FunctionType) else _Through(value, self.adapt)

    def _function(self, function: types.FunctionType) -> types.FunctionType:
        scope, cells = dict(function.__globals__), function.__closure__ or ()
        scope.update(
            {name: self.adapt(scope[name]) for name in _names_in(function.__code__) if name in scope}
        )
        closure = tuple(
            cell
            if self.adapt(_content(cell)) is _content(cell)
            else types.CellType(self.adapt(_content(cell)))
            for cell in cells
        )
        copy = types.FunctionType(function.__code__, scope, None, self.adapt(function.__defaults__), closure)
        copy.__kwdefaults__ = self.adapt(function.__kwdefaults__)
        return copy

    def _grid(self, grid: Any) -> Callable[..., Any]:
        def interpolate(xi: Any, method: str | None = None) -> Any:
            return (
                grid(xi, method) if first_traced(xi) is None else lookups.interpolate_grid(grid, xi, method)
            )

        return interpolate

    def _maker(self, make: Callable[..., np.ndarray]) -> Callable[..., Any]:
        def made(shape: Any, *arguments: Any, **options: Any) -> Any:
            if first_traced(arguments) is not None:  # np.full(shape, state.time)
                return made(shape, 0.0) + arguments[0]
            return traced(self._scribe, make(shape, *arguments, **options))

        return made

    def _reader(self, read: Callable[..., np.ndarray]) -> Callable[..., Any]:
        def made(values: Any, dtype: Any = None, **options: Any) -> Any:
            if first_traced(values) is None:
                return read(values, dtype, **options).view(_Table)
            array = traced(self._scribe, values)
            same = read is not np.array and (dtype is None or np.dtype(dtype).kind == array.kind)
            return array if same else array.astype(array.dtype if dtype is None else dtype)

        return made
