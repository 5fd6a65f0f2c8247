"""What users get from a run that can be differentiated."""

from typing import Any


class Path(dict):
    """The arrays of a run from `World.vjp`, by name. Each is an attribute too.

    A body's state has shape (F, N, ...), for the start and every `every`-th step. "times" has shape (F,), in
    seconds. An event's results have names such as "landing.times" and shape (N, ...), with NaN for a body
    that has not crossed.
    """

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"the path has no {name!r}; it has {list(self)}", name=name, obj=self)
        return self[name]

    def __repr__(self) -> str:
        return f"<Path: {', '.join(f'{name} {array.shape}' for name, array in self.items())}>"


class DerivativeWarning(RuntimeWarning):
    """Some derivatives are not finite, or belong to a body that failed."""
