"""`jit`, which marks a function for tracing."""

import functools
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

_Function = TypeVar("_Function", bound=Callable[..., Any])


def jit(function: _Function) -> _Function:
    """Mark a force model, a derivative or an event function, so that it runs inside the compiled step.

    It is traced once, when it is added to a world, and what it captures is read then. It must be pure, treat
    each body alone, and keep to the NumPy that can be traced. Anything else is refused at that point.

    Parameters
    ----------
    function : callable
        It is not changed.

    Returns
    -------
    callable
        The marked function. Calling it calls `function`.

    Examples
    --------
    >>> @bp.jit
    ... def syrup(state, loads):
    ...     loads.forces -= 0.5 * state.linear_velocities
    >>> bp.World().add_force_model(syrup)
    'syrup'
    """
    return cast(
        _Function, function if isinstance(function, Marked) else Marked(checked("function", function))
    )


def checked(name: str, value: Any) -> Callable[..., Any]:
    """Return `value` if it is a function."""
    if not callable(value) or isinstance(value, type):
        raise TypeError(f"{name} must be a function; got {value!r}")
    return value


class Marked:
    """A function that a world is to trace."""

    __wrapped__: Callable[..., Any]

    def __init__(self, function: Callable[..., Any]) -> None:
        self.__name__ = self.__qualname__ = type(function).__name__
        functools.update_wrapper(self, function, updated=())

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        """Call the function."""
        return self.__wrapped__(*arguments, **options)

    def __get__(self, instance: Any, owner: Any = None) -> "Marked":
        bind = getattr(self.__wrapped__, "__get__", None)
        return self if instance is None or bind is None else Marked(bind(instance, owner))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Marked) and self.__wrapped__ == other.__wrapped__

    def __hash__(self) -> int:
        return hash(self.__qualname__)

    def __reduce__(self) -> tuple[Any, ...]:
        holder: Any = sys.modules.get(self.__module__)
        if (
            functools.reduce(lambda x, name: getattr(x, name, None), self.__qualname__.split("."), holder)
            is self
        ):
            # Used as a decorator, it has taken the name by which pickle would look for the function.
            self.__wrapped__.__qualname__ = f"{self.__qualname__}.__wrapped__"
        return _marked_again, (self.__wrapped__, self.__qualname__)

    def __repr__(self) -> str:
        return f"<marked function {self.__qualname__}>"


def _marked_again(function: Callable[..., Any], name: str) -> Marked:
    marked = Marked(function)
    marked.__qualname__ = name
    return marked
