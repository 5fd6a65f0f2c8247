"""The names that a world gives to the user's functions, and to joints."""

import itertools
from collections.abc import Collection, Mapping
from typing import Any

from .._models.builtin import AttachedModel, BuiltinModel
from .._models.traced import TracedFunction
from .._support import checks


def find(argument: str, wanted: Any, plural: str, entries: Mapping[str, Any]) -> str:
    """Return the name of the first entry that has this name, or was made from this."""
    for name, (function, *_) in entries.items():
        if wanted in (name, function) or (
            isinstance(function, AttachedModel | TracedFunction) and function.came_from(wanted)
        ):
            return name
    raise ValueError(f"{argument} must be one of this world's {plural} {tuple(entries)}; got {wanted!r}")


def name_for(function: Any, name: str | None, fallback: str, taken: Collection[str]) -> str:
    """Return the name that was given, or else the function's own, made unique."""
    own = (
        function._name
        if isinstance(function, BuiltinModel)
        else getattr(function, "__name__", type(function).__name__)
    )
    return new_name(name, own if own.isidentifier() else fallback, taken)


def new_name(name: str | None, stem: str, taken: Collection[str]) -> str:
    """Return the name that was given, or else the stem, made unique."""
    if name is not None:
        return checks.label("name", name, taken)
    candidates = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
    return next(candidate for candidate in candidates if candidate not in taken)
