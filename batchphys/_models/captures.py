"""Look through a user's function at what it captures."""

import contextlib
import enum
import functools
import pickle
import sys
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from .._geometry.piece import Piece
from .._storage.selection import Group
from .mark import Marked

_LIBRARIES = frozenset({"numpy", "scipy", __name__.partition(".")[0], *sys.stdlib_module_names}) - {
    "__main__"
}
_PLAIN = (bool, int, float, str, type(None), np.generic, enum.Enum)
# These never change, if they are a library's.
_UNCHANGING = (type, types.ModuleType, types.FunctionType, np.ufunc, type(np.sum), Group, Piece)
# With these, code can read an attribute that it does not name.
_INDIRECT = frozenset({"getattr", "vars", "__dict__", "astuple", "asdict", "attrgetter", "replace"})
# What code can read of a world, beside the arrays of its bodies.
_OF_A_WORLD = ("time", "steps", "gravity", "remainder", "planes", "terrains", "obstacles")


def is_users_module(name: str | None) -> bool:
    """Say whether a module is neither Python's, NumPy's, SciPy's nor ours."""
    return (name or "").partition(".")[0] not in _LIBRARIES


def is_users(value: Any) -> bool:
    """Say whether a module, a function, a class or an object's class is the user's."""
    if isinstance(value, types.ModuleType):
        module = value.__name__
    else:
        module = value.__module__ if isinstance(value, type | types.FunctionType) else type(value).__module__
    return isinstance(value, types.SimpleNamespace) or is_users_module(module)


@functools.lru_cache(maxsize=1024)
def names_in(code: types.CodeType) -> frozenset[str]:
    """Return the globals and the attributes that some code names."""
    inner = (names_in(constant) for constant in code.co_consts if isinstance(constant, types.CodeType))
    return frozenset(code.co_names).union(*inner)


def content(cell: types.CellType) -> Any:
    """Return what a closure holds, or None if that is not assigned yet."""
    with contextlib.suppress(ValueError):
        return cell.cell_contents


def own_attributes(value: Any) -> dict[str, Any]:
    """Return what an object holds itself, in its dict or its slots."""
    slots = (
        name
        for owner in type(value).__mro__
        if is_users(owner)
        for name, member in vars(owner).items()
        if isinstance(member, types.MemberDescriptorType) and hasattr(value, name)
    )
    return {**getattr(value, "__dict__", {}), **{name: getattr(value, name) for name in slots}}


class Fingerprint:
    """Sums up a function's code and all that it can read, so that a change in either is noticed.

    The bodies of the `worlds` that it reaches are left out, since they change in every step.
    """

    def __init__(self) -> None:
        self.names: set[str] = set()  # an attribute that no code names cannot matter
        self.worlds: list[Any] = []
        self._seen: dict[int, tuple[int, Any]] = {}

    def of(self, function: Callable[..., Any]) -> Any:
        """Return a value that is equal for as long as the function would trace the same."""
        while True:
            known, self._seen, self.worlds = len(self.names), {}, []
            summary = self._summary(function)
            self._seen = {}
            if len(self.names) == known:
                return summary

    def _summary(self, value: Any) -> Any:
        if isinstance(value, _PLAIN) or value is np:
            return type(value), value
        if type(value) is tuple:
            return tuple(map(self._summary, value))
        if type(value) is np.ndarray and value.dtype != object:
            return value.shape, value.dtype, value.tobytes()
        if id(value) in self._seen:
            return self._seen[id(value)][0]
        self._seen[id(value)] = len(self._seen), value
        if type(value) is types.FunctionType and is_users(value):
            names, scope = names_in(value.__code__), value.__globals__
            self.names |= names
            parts = [scope[name] for name in names if name in scope]
            parts += filter(None, (value.__defaults__, value.__kwdefaults__, value.__dict__))
            return value.__code__, *map(self._summary, (*parts, *map(content, value.__closure__ or ())))
        parts = self._parts(value)
        return _opaque(value) if parts is None else (type(value), *map(self._summary, parts))

    def _parts(self, value: Any) -> Any:
        if isinstance(value, Marked | staticmethod | classmethod):
            return [value.__wrapped__]
        if isinstance(value, types.MethodType):
            return [value.__func__, value.__self__]
        if isinstance(value, functools.partial):
            return [value.func, value.args, value.keywords]
        if isinstance(value, property):
            return [value.fget]
        parts = self._attributes(value) if is_users(value) else None
        if isinstance(value, list | tuple | set | frozenset | dict):
            return [*(value.items() if isinstance(value, dict) else value), *(parts or ())]
        if hasattr(type(value), "evaluate") and hasattr(value, "_simulation"):
            self.worlds.append(value._simulation.bodies)
            named = (getattr(value, name) for name in _OF_A_WORLD if name in self.names)
            return [*value.groups.values(), *named, *(parts or ())]
        return parts

    def _attributes(self, value: Any) -> list[Any]:
        classes = (value if isinstance(value, type) else type(value)).__mro__
        inherited = [vars(owner) for owner in classes if is_users(owner)]
        # Python itself calls special methods, and a library's base class may read any attribute.
        special = [
            x for scope in inherited for name, x in scope.items() if name[:2] == "__" and _is_hook(name, x)
        ]
        whole = len(inherited) + 1 < len(classes) or not _INDIRECT.isdisjoint(self.names)
        whole = whole and not isinstance(value, types.ModuleType | type)
        own = own_attributes(value)
        names = [name for name in own if whole or name in self.names]
        shared = (scope[name] for scope in inherited for name in sorted(self.names.intersection(scope)))
        return [*special, *((name, own[name]) for name in names), *shared]


def _is_hook(name: str, member: Any) -> bool:
    return isinstance(member, types.FunctionType) and name not in ("__init__", "__post_init__", "__repr__")


def _opaque(value: Any) -> Any:
    """Sum up a library's object. If it hides what it holds, nothing is equal to the result."""
    if isinstance(value, types.BuiltinFunctionType) and isinstance(value.__self__, types.ModuleType):
        return value
    if isinstance(value, (*_UNCHANGING, types.MemberDescriptorType)) or hasattr(value, "__get__"):
        return value
    try:
        return pickle.dumps(value)
    except Exception:
        return object()
