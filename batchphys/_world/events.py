"""Adding and removing events."""

from collections.abc import Callable, Mapping
from types import MappingProxyType

import numpy as np
from numpy.typing import ArrayLike

from .._formulas.watches import event_field
from .._models import adding
from .._models.mark import checked
from .._models.marking import require_all_marked
from .._models.state import State
from .._storage.events import checked_event
from .._support.interrupts import in_full
from .base import WorldBase, edit
from .bodies import frozen
from .event import Event
from .naming import name_for


class WorldEvents(WorldBase):
    """The part of `World` that watches for crossings, and acts on them."""

    __slots__ = ("_event_handles",)

    @edit("add an event")
    def add_event(
        self,
        function: Callable[[State], ArrayLike],
        *,
        terminal: bool = False,
        direction: float = 0,
        name: str | None = None,
        action: Callable[[State], Mapping[str, ArrayLike]] | None = None,
        delay: float | str = 0.0,
        repeat: bool = False,
    ) -> Event:
        """Find, inside the step, when a function crosses zero for each body, and perhaps act then.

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
        action : callable, optional
            ``action(state)`` returns a dict of new values, shape (N, ...), for the four fields of motion or
            for state from `add_state`. The body goes on from there. It is traced now, as if marked with
            `jit`, and every other function in the world must be marked.
        delay : float or str
            The seconds from the crossing to the action, or the name of state that holds them at the crossing.
        repeat : bool
            Fire at every crossing, and not only at each body's first.

        Returns
        -------
        Event
        """
        simulation = self._simulation
        entry = checked_event(simulation.bodies, terminal, direction, repeat, delay, acts=action is not None)
        function = checked("function", function)
        name = name_for(function, name, "event", simulation.events)
        needed_by = None if action is None else f"the action of event {name!r}"
        require_all_marked(simulation, (f"event {name!r}", function), needed_by=needed_by)
        entry = entry._replace(function=adding.event(name, function, simulation.bodies))
        if action is not None:
            entry = entry._replace(action=adding.action(name, checked("action", action), simulation))

        def write() -> None:
            simulation.events[name] = entry
            simulation.declare_event_fields()
            if entry.terminal:
                simulation.bodies.allocate("stopped")

        in_full(write)
        return self.events[name]

    @edit("remove an event")
    def remove_event(self, event: str | Event) -> None:
        """Remove an event, its results and its waiting actions.

        Bodies that it stopped stay so until `set` restarts them.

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
        handle, fields = self.events[name], simulation.event_fields(name)

        def write() -> None:
            handle._removed = True  # a later event may take its name
            simulation.events.pop(name, None)
            self._event_handles.pop(name, None)
            for kept in fields:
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
        """Which bodies a terminal event or a failure has frozen: a read-only mask, shape (N,)."""
        return frozen(self._simulation.bodies.read("stopped").copy())
