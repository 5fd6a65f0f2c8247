"""Force models, the user's own state, controllers and events."""

import itertools
import keyword
from collections.abc import Callable, Collection, Mapping
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._formulas.events import event_field
from .._models import adding
from .._models.builtin import AttachedModel, BuiltinModel
from .._models.mark import checked
from .._models.state import MAY_BE_HIDDEN, Loads, State
from .._models.traced import TracedFunction
from .._storage.arguments import ARGUMENTS, USER_STATE
from .._storage.fields import field
from .._storage.simulation import ControllerEntry, EventEntry, ModelEntry
from .._support import checks
from .._support.interrupts import in_full
from .base import WorldBase, edit
from .bodies import frozen
from .event import Event

_RESERVED = frozenset({*ARGUMENTS, *dir(State), *dir(Event), "count", "where", "self"}) - MAY_BE_HIDDEN


class WorldModels(WorldBase):
    """The part of `World` that calls functions during a step."""

    __slots__ = ("_event_handles",)

    @edit("add a force model")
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
            ``model(state, loads)`` reads a `State` and adds to `Loads`; mark it with `jit` for speed. Or a
            `Drag`, `CentralGravity`, `GravityGradient`, `AnchorSpring` or `Spring`.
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
        gravitational = checks.flag("gravitational", gravitational)
        name = _name_for(model, name, "model", simulation.models)
        if isinstance(model, BuiltinModel):
            entry = ModelEntry(AttachedModel(model, simulation.bodies), gravitational or model._gravitational)
        else:
            entry = ModelEntry(
                adding.force_model(name, checked("model", model), simulation.bodies), gravitational
            )
        in_full(lambda: simulation.models.update({name: entry}), simulation.changed)
        return name

    @edit("remove a force model")
    def remove_force_model(self, model: str | Callable[[State, Loads], None] | BuiltinModel) -> None:
        """Stop calling a force model.

        Parameters
        ----------
        model : str, callable or built-in model
            Its name, or what was given to `add_force_model`.
        """
        simulation = self._simulation
        name = _find("model", model, "force models", simulation.models)

        def write() -> None:
            simulation.models.pop(name, None)
            simulation.wake(simulation.bodies.everyone)
            simulation.changed()

        in_full(write)

    @property
    def force_models(self) -> tuple[str, ...]:
        """The names of the force models, in the order that they are called."""
        return tuple(self._simulation.models)

    @edit("add state")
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
            bodies, at the method's order. Without one, the state is a per-body parameter. If it is marked
            with `jit` and reads state that is added later, it is traced then.
        """
        simulation = self._simulation
        checks.label("name", name, simulation.user_state)
        if not name.isidentifier() or keyword.iskeyword(name) or name.startswith("_") or name in _RESERVED:
            raise ValueError(
                f"name must be a public Python identifier that no built-in field has; got {name!r}"
            )
        value = checks.stacked("default", default, (), self.dtype)
        if not value.size:
            raise ValueError(f"default must hold at least one number; got shape {value.shape}")
        derivatives = {
            **simulation.user_state,
            name: None if derivative is None else checked("derivative", derivative),
        }
        try:  # tracing needs the field
            simulation.bodies.declare(USER_STATE + name, field(value, always=True))
            derivatives.update(adding.traced_derivatives(derivatives, simulation.bodies, can_wait=True))
            in_full(lambda: simulation.user_state.update(derivatives), simulation.declare_event_fields)
        except BaseException:
            if name not in simulation.user_state:
                in_full(lambda: simulation.bodies.discard(USER_STATE + name))
            raise

    @property
    def state(self) -> Mapping[str, np.ndarray]:
        """The state from `add_state`, by name: live, writable arrays of shape (N, ...)."""
        simulation = self._simulation
        return _LiveState({name: simulation.bodies.live(USER_STATE + name) for name in simulation.user_state})

    @edit("add a controller")
    def add_controller(
        self,
        controller: Callable[[State], Mapping[str, ArrayLike]],
        *,
        every: int = 1,
        name: str | None = None,
    ) -> str:
        """Have a function set some of your state at a fixed rate, inside the step.

        Its first turn comes before the next step. What it sets holds until its next turn. It leaves stopped
        bodies alone.

        Parameters
        ----------
        controller : callable
            ``controller(state)`` returns a dict of values, shape (N, ...), for state from `add_state` that
            has no derivative. It is traced now, as if marked with `jit`.
        every : int
            The steps from one turn to the next.
        name : str, optional
            For errors, `remove_controller` and `load`. By default the function's own, made unique.

        Returns
        -------
        str
            The name.
        """
        simulation = self._simulation
        controller, every = checked("controller", controller), checks.whole_number("every", every, least=1)
        name = _name_for(controller, name, "controller", simulation.controllers)
        entry = ControllerEntry(
            adding.controller(name, controller, simulation), every, simulation.clock.steps
        )
        in_full(lambda: simulation.controllers.update({name: entry}), simulation.changed)
        return name

    @edit("remove a controller")
    def remove_controller(self, controller: str | Callable[[State], Mapping[str, ArrayLike]]) -> None:
        """Stop calling a controller. What it last set stays.

        Parameters
        ----------
        controller : str or callable
            Its name, or what was given to `add_controller`.
        """
        simulation = self._simulation
        name = _find("controller", controller, "controllers", simulation.controllers)
        in_full(lambda: simulation.controllers.pop(name, None), simulation.changed)

    @property
    def controllers(self) -> tuple[str, ...]:
        """The names of the controllers, in the order of their turns within a step."""
        return tuple(self._simulation.controllers)

    @edit("add an event")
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
            ``function(state)`` returns shape (N,). It should be smooth near its zero. A jump across zero, as
            by `set`, is not a crossing. Mark it with `jit` for speed.
        terminal : bool
            Freeze the body in its state at the crossing, until `set` restarts it.
        direction : float
            As in ``solve_ivp``: positive counts only rising crossings, negative only falling ones, and 0
            both. With 0, leaving zero is not a crossing. Nor is it for a body restarted where it stopped.
        name : str, optional
            The key in `events`. By default the function's own, made unique.

        Returns
        -------
        Event
        """
        simulation = self._simulation
        sign = int(np.sign(checks.number("direction", direction)))
        function, terminal = checked("function", function), checks.flag("terminal", terminal)
        name = _name_for(function, name, "event", simulation.events)
        entry = EventEntry(adding.event(name, function, simulation.bodies), terminal, sign)

        def write() -> None:
            simulation.events[name] = entry
            simulation.declare_event_fields()
            if terminal:
                simulation.bodies.allocate("stopped")

        in_full(write)
        return self.events[name]

    @edit("remove an event")
    def remove_event(self, event: str | Event) -> None:
        """Remove an event and its results. Bodies that it stopped stay so until `set` restarts them.

        Parameters
        ----------
        event : str or Event
        """
        simulation = self._simulation
        name = event.name if isinstance(event, Event) and event._is_in(simulation) else event
        if not isinstance(name, str) or name not in simulation.events:
            raise ValueError(
                f"event must be one of this world's events {list(simulation.events)}; got {event!r}"
            )
        handle = self.events[name]

        def write() -> None:
            handle._removed = True  # a later event may take its name
            simulation.events.pop(name, None)
            self._event_handles.pop(name, None)
            for kept in ("times", *simulation.state_fields()):
                simulation.bodies.discard(event_field(name, kept))

        in_full(write)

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


def _find(argument: str, wanted: Any, plural: str, entries: Mapping[str, Any]) -> str:
    """Return the name of the first entry that has this name, or was made from this."""
    for name, (function, *_) in entries.items():
        if wanted in (name, function) or (
            isinstance(function, AttachedModel | TracedFunction) and function.came_from(wanted)
        ):
            return name
    raise ValueError(f"{argument} must be one of this world's {plural} {tuple(entries)}; got {wanted!r}")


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
