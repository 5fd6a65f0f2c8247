"""Make a user's functions ready for a world: trace those that are marked."""

import difflib
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from .._storage.arguments import USER_STATE
from .._storage.bodies import Bodies
from .._storage.simulation import Simulation
from .mark import Marked
from .state import State
from .traced import TracedFunction
from .tracing import Role, as_derivative, as_event, as_force_model, as_setter, trace_function

Function = Callable[..., Any]
_NEARLY_THE_SAME = 0.93  # as "position" is to "positions", but not "mass" to "masses"


def force_model(name: str, function: Any, bodies: Bodies, any_handles: bool = False) -> Any:
    """Return a force model as a world keeps it."""
    marked = isinstance(function, Marked)
    return (
        trace_function(f"force model {name!r}", function, as_force_model, bodies, any_handles)
        if marked
        else function
    )


def event(name: str, function: Any, bodies: Bodies, any_handles: bool = False) -> Any:
    """Return an event function as a world keeps it."""
    marked = isinstance(function, Marked)
    return trace_function(f"event {name!r}", function, as_event, bodies, any_handles) if marked else function


def controller(
    name: str, function: Function, simulation: Simulation, any_handles: bool = False
) -> TracedFunction:
    """Return a controller as a world keeps it, marked or not."""
    fields = [USER_STATE + name for name in simulation.settable_state()]
    role = _setter_role("a controller", "state from add_state that has no derivative", fields, simulation)
    return _always_traced(f"controller {name!r}", function, role, simulation.bodies, any_handles)


def action(
    name: str, function: Function, simulation: Simulation, any_handles: bool = False
) -> TracedFunction:
    """The same for the action of an event."""
    role = _setter_role("an action", "motion and state from add_state", simulation.state_fields(), simulation)
    return _always_traced(f"the action of event {name!r}", function, role, simulation.bodies, any_handles)


def mass_model(
    name: str, function: Function, simulation: Simulation, any_handles: bool = False
) -> TracedFunction:
    """The same for a mass model."""
    role = _setter_role("a mass model", "mass and principal moments", ("masses", "inertias"), simulation)
    return _always_traced(f"mass model {name!r}", function, role, simulation.bodies, any_handles)


def _setter_role(kind: str, rule: str, fields: Iterable[str], simulation: Simulation) -> Role:
    known = simulation.bodies.fields
    return as_setter(
        kind, rule, {name.removeprefix(USER_STATE): (name, known[name].shape) for name in fields}
    )


def _always_traced(
    culprit: str, function: Function, role: Role, bodies: Bodies, any_handles: bool
) -> TracedFunction:
    if isinstance(function, TracedFunction):
        return function
    return trace_function(culprit, function, role, bodies, any_handles)


def traced_derivatives(
    derivatives: Mapping[str, Function | None], bodies: Bodies, *, can_wait: bool, any_handles: bool = False
) -> dict[str, TracedFunction]:
    """Trace the marked derivatives that are not yet traced.

    Two may read each other's state. So one that reads state which does not exist yet `can_wait` for it.
    """
    traced = {}
    for name, function in derivatives.items():
        if isinstance(function, Marked):
            role = as_derivative(bodies.fields[USER_STATE + name].shape)
            try:
                traced[name] = trace_function(
                    f"the derivative of {name!r}", function, role, bodies, any_handles
                )
            except AttributeError as error:
                misspelt = difflib.get_close_matches(error.name or "", dir(State), 1, _NEARLY_THE_SAME)
                if misspelt or not (can_wait and isinstance(error.obj, State)):
                    raise
    return traced
