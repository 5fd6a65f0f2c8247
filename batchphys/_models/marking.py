"""Actions and error control give each body its own time, so they need every function inside the kernel."""

from collections.abc import Iterator
from typing import Any

from .._storage.simulation import Simulation
from .builtin import AttachedModel
from .mark import Marked
from .traced import TracedFunction


def require_all_marked(simulation: Simulation, *new: tuple[str, Any], needed_by: str | None = None) -> None:
    """Raise if the world would need every function marked, and one of its own or of the `new` is not."""
    if simulation.integrator.controls_error:
        needed_by = "the method Adaptive"
    acting = (f"the action of event {name!r}" for name, event in simulation.events.items() if event.action)
    needed_by = needed_by or next(acting, None)
    for culprit, function in (*_functions(simulation), *new) if needed_by else ():
        if remedy := _remedy(function):
            raise ValueError(
                f"{needed_by} needs every function in the world to be marked, and {culprit} is not. {remedy}"
            )


def _functions(simulation: Simulation) -> Iterator[tuple[str, Any]]:
    yield from ((f"force model {name!r}", model.function) for name, model in simulation.models.items())
    yield from ((f"the derivative of {name!r}", function) for name, function in simulation.user_state.items())
    yield from ((f"event {name!r}", event.function) for name, event in simulation.events.items())


def _remedy(function: Any) -> str | None:
    if not isinstance(function, AttachedModel):
        return None if isinstance(function, Marked | TracedFunction | None) else "Mark it with bp.jit"
    if len(function.kind._ends) > 1:
        return (
            f"A {function.kind.__name__} cannot be, because it joins bodies that would be at different times"
        )
    return None if function.fusible else "Mark the function that it was given with bp.jit"
