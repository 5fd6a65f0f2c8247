"""Force models, the user's own state, and events."""

import itertools
import keyword
from collections.abc import Callable, Collection, Mapping
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._models.builtin import AttachedModel, BuiltinModel
from .._models.state import Loads, State
from .._storage.arguments import ARGUMENTS, USER_STATE
from .._storage.fields import field
from .._storage.simulation import EventEntry, ModelEntry, event_field
from .._support import checks
from .base import WorldBase
from .bodies import frozen
from .event import Event

_RESERVED = frozenset({*ARGUMENTS, *dir(State), *dir(Event), "count", "where", "self"})


class WorldModels(WorldBase):
    """The part of `World` that calls functions during a step."""

    __slots__ = ("_event_handles",)

    def add_force_model(
        self,
        model: Callable[[State, Loads], None] | BuiltinModel,
        *,
        name: str | None = None,
        gravitational: bool = False,
    ) -> str:
        """Have a force worked out at every stage of every step.

        Parameters
        ----------
        model : callable or built-in model
            ``model(state, loads)`` reads a `State` and adds to `Loads`. Or a `Drag`, `CentralGravity`,
            `GravityGradient`, `AnchorSpring` or `Spring`.
        name : str, optional
            For errors, `remove_force_model` and `load`. By default the function's own, made unique.
        gravitational : bool
            Leave it out of `specific_forces`, as the built-in gravity is.

        Returns
        -------
        str
            The name.
        """
        simulation = self._simulation
        simulation.require_idle("add a force model")
        gravitational = checks.flag("gravitational", gravitational)
        if isinstance(model, BuiltinModel):
            entry = ModelEntry(AttachedModel(model, simulation.bodies), gravitational or model._gravitational)
        else:
            entry = ModelEntry(_function("model", model), gravitational)
        name = _name_for(model, name, "model", simulation.models)
        simulation.models[name] = entry
        simulation.changed()
        return name

    def remove_force_model(self, model: str | Callable[[State, Loads], None] | BuiltinModel) -> None:
        """Stop calling a force model.

        Parameters
        ----------
        model : str, callable or built-in model
            Its name, or what was given to `add_force_model`.
        """
        simulation = self._simulation
        simulation.require_idle("remove a force model")
        for name, (function, _) in simulation.models.items():
            if model in (name, function.source if isinstance(function, AttachedModel) else function):
                del simulation.models[name]
                simulation.wake(simulation.bodies.everyone)
                simulation.changed()
                return
        raise ValueError(f"model must be one of this world's force models {self.force_models}; got {model!r}")

    @property
    def force_models(self) -> tuple[str, ...]:
        """The names of the force models, in the order that they are called."""
        return tuple(self._simulation.models)

    def add_state(
        self, name: str, default: ArrayLike = 0.0, derivative: Callable[[State], ArrayLike] | None = None
    ) -> None:
        """Give every body state of your own, such as rotor speeds or fuel.

        It becomes a field of `add` and `set`, an attribute of `State` and `Event`, and an entry of `state`.

        Parameters
        ----------
        name : str
            A Python identifier.
        default : float or array_like
            One body's value, for the present bodies and for later ones. It fixes the shape.
        derivative : callable, optional
            ``derivative(state)`` returns the change per second, shape (N, ...). It is integrated with the
            bodies, at the method's order. Without one, the state is a per-body parameter.
        """
        simulation = self._simulation
        simulation.require_idle("add state")
        checks.label("name", name, simulation.user_state)
        if not name.isidentifier() or keyword.iskeyword(name) or name.startswith("_") or name in _RESERVED:
            raise ValueError(
                f"name must be a public Python identifier that no built-in field has; got {name!r}"
            )
        value = checks.stacked("default", default, (), self.dtype)
        if not value.size:
            raise ValueError(f"default must hold at least one number; got shape {value.shape}")
        simulation.user_state[name] = None if derivative is None else _function("derivative", derivative)
        simulation.bodies.declare(USER_STATE + name, field(value, always=True))
        simulation.declare_event_fields()

    @property
    def state(self) -> Mapping[str, np.ndarray]:
        """The state from `add_state`, by name: live, writable arrays of shape (N, ...)."""
        simulation = self._simulation
        return _LiveState({name: simulation.bodies.live(USER_STATE + name) for name in simulation.user_state})

    def add_event(
        self,
        function: Callable[[State], ArrayLike],
        *,
        terminal: bool = False,
        direction: float = 0,
        name: str | None = None,
    ) -> Event:
        """Find, inside the step, the first time that a function crosses zero for each body.

        Parameters
        ----------
        function : callable
            ``function(state)`` returns shape (N,). It should be smooth near its zero. A jump across zero, by
            `set` or to a kinematic target, is not a crossing.
        terminal : bool
            Freeze the body in its state at the crossing, until `set` restarts it.
        direction : float
            As in ``solve_ivp``: positive counts only rising crossings, negative only falling ones, and 0
            both. With 0, leaving zero is not a crossing. A body restarted where it stopped is on zero.
        name : str, optional
            The key in `events`. By default the function's own, made unique.

        Returns
        -------
        Event
        """
        simulation = self._simulation
        simulation.require_idle("add an event")
        sign = int(np.sign(checks.number("direction", direction)))
        entry = EventEntry(_function("function", function), checks.flag("terminal", terminal), sign)
        name = _name_for(function, name, "event", simulation.events)
        simulation.events[name] = entry
        simulation.declare_event_fields()
        if terminal:
            simulation.bodies.allocate("stopped")
        return self.events[name]

    def remove_event(self, event: str | Event) -> None:
        """Remove an event and its results. Bodies that it stopped stay so until `set` restarts them.

        Parameters
        ----------
        event : str or Event
        """
        simulation = self._simulation
        simulation.require_idle("remove an event")
        name = event.name if isinstance(event, Event) and event._is_in(simulation) else event
        if not isinstance(name, str) or name not in simulation.events:
            raise ValueError(
                f"event must be one of this world's events {list(simulation.events)}; got {event!r}"
            )
        self.events[name]._removed = True  # a later event may take its name
        del simulation.events[name], self._event_handles[name]
        for kept in ("times", *simulation.state_fields()):
            simulation.bodies.discard(event_field(name, kept))

    @property
    def events(self) -> Mapping[str, Event]:
        """The events, by name."""
        known: Mapping[str, Event] = getattr(self, "_event_handles", {})
        handles = {name: known.get(name) or Event(self._simulation, name) for name in self._simulation.events}
        self._event_handles = handles
        return MappingProxyType(handles)

    @property
    def stopped(self) -> np.ndarray:
        """Which bodies a terminal event has frozen: a read-only mask, shape (N,)."""
        return frozen(self._simulation.bodies.read("stopped").copy())


class _LiveState(dict[str, np.ndarray]):
    def __setitem__(self, name: str, value: Any) -> None:
        if value is not self.get(name):  # as after `+=`
            raise TypeError(f"write into the array, world.state[{name!r}][...] = value, or use world.set")


def _function(name: str, value: Any) -> Callable[..., Any]:
    if not callable(value) or isinstance(value, type):
        raise TypeError(f"{name} must be a function; got {value!r}")
    return value


def _name_for(function: Any, name: str | None, fallback: str, taken: Collection[str]) -> str:
    if name is not None:
        return checks.label("name", name, taken)
    own = (
        function._name
        if isinstance(function, BuiltinModel)
        else getattr(function, "__name__", type(function).__name__)
    )
    stem = own if own.isidentifier() else fallback
    candidates = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
    return next(candidate for candidate in candidates if candidate not in taken)
