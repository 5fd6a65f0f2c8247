"""The results of an event."""

from typing import Any

import numpy as np

from .._formulas.watches import event_field
from .._storage.arguments import USER_STATE
from .._storage.simulation import Simulation


def _result(name: str, doc: str) -> Any:
    return property(lambda self: self._read(name), doc=doc)


class Event:
    """Each body's first crossing, or with `repeat` its latest, from `World.add_event`.

    The arrays are copies, in the world's current rows, of the state just before any action. They hold NaN
    where there has been no crossing. State from `World.add_state` is an attribute too, under its own name.
    """

    __slots__ = ("_name", "_removed", "_simulation", "_world")

    def __init__(self, simulation: Simulation, name: str) -> None:
        self._simulation, self._name, self._removed = simulation, name, False

    def _is_in(self, simulation: Simulation) -> bool:
        return simulation is self._simulation and self._name in simulation.events and not self._removed

    def _read(self, field: str) -> np.ndarray:
        if not self._is_in(self._simulation):
            raise ValueError(f"the event {self._name!r} has been removed")
        return np.array(self._simulation.bodies.read(event_field(self._name, field)))

    times = _result("times", "In seconds, float64, shape (N,).")
    positions = _result("positions", "In metres, shape (N, 3).")
    quaternions = _result("quaternions", "Body to world, (x, y, z, w), shape (N, 4).")
    linear_velocities = _result("linear_velocities", "In m/s, world axes, shape (N, 3).")
    angular_velocities = _result("angular_velocities", "In rad/s, world axes, shape (N, 3).")

    @property
    def name(self) -> str:
        """The key in `World.events`."""
        return self._name

    @property
    def occurred(self) -> np.ndarray:
        """Which bodies have crossed: a mask, shape (N,)."""
        return ~np.isnan(self.times)

    @property
    def counts(self) -> np.ndarray:
        """How often each body has crossed: int64, shape (N,). It is at most 1 without `repeat`."""
        occurred = self.occurred
        if "counts" in self._simulation.user_state:  # which hides this
            return self._read(USER_STATE + "counts")
        return (self._read("counts") if self._simulation.events[self._name].repeat else occurred).astype(
            np.int64
        )

    def __getstate__(self) -> tuple[Any, ...]:
        return self._simulation.bodies.owner(), self._name, self._removed  # as a `Group` does

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._world, self._name, self._removed = state

    def __getattr__(self, name: str) -> Any:
        if name == "_simulation":
            return self._world._simulation
        if not name.startswith("_") and name in self._simulation.user_state:
            return self._read(USER_STATE + name)
        raise AttributeError(f"an event has no attribute {name!r}", name=name, obj=self)

    def __repr__(self) -> str:
        if not self._is_in(self._simulation):
            return f"<Event {self._name!r}, removed>"
        return f"<Event {self._name!r}: {self.occurred.sum():,} of {len(self.times):,} bodies have crossed>"
