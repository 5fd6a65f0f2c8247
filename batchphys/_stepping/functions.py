"""Sort a world's functions into those that are fused into its step and those that run in Python."""

from typing import Any

import numpy as np

from .._formulas.forcing import Forcing
from .._formulas.instant import Fused, Setter
from .._formulas.steering import TURNS
from .._formulas.watches import DELAY, Action, Watch, Watches
from .._models.adding import traced_derivatives
from .._models.builtin import AttachedModel
from .._models.fusing import fuse
from .._models.traced import TracedFunction
from .._storage.arguments import USER_STATE
from .._storage.events import EventEntry
from .._storage.simulation import Simulation


class Functions:
    """The parts of a variant that come from functions, and the arrays that those read."""

    def __init__(self, simulation: Simulation) -> None:
        self._bodies, self._couples = simulation.bodies, simulation.couples_bodies
        self.arrays: dict[str, np.ndarray] = {}
        self.labels: list[str] = []
        simulation.user_state.update(traced_derivatives(simulation.user_state, self._bodies, can_wait=False))
        self.mass_models = tuple(
            self._setter(f"mass model {name}", f) for name, f in simulation.mass_models.items()
        )
        self.forcing = Forcing(
            tuple(
                self._fused(f"force model {name}", f) or name for name, (f, _) in simulation.models.items()
            ),
            simulation.integrated_fields(),
            tuple(
                self._fused("user state", function) for function in simulation.user_state.values() if function
            ),
            self.mass_models,
        )
        self.controllers = tuple(
            self._controller(name, *entry) for name, entry in simulation.controllers.items()
        )

        # Which of a step's crossings count depends on all of them, so one unmarked event keeps all in Python.
        events = {name: event for name, event in simulation.events.items() if event.function}
        self.events_in_python = not all(
            isinstance(event.function, TracedFunction) for event in events.values()
        )
        self.watches = None
        if events and not self.events_in_python:
            watches = (self._watch(*named) for named in events.items())
            steady = (USER_STATE + name for name, function in simulation.user_state.items() if not function)
            self.watches = Watches(tuple(watches), tuple(steady), self.forcing)

    @property
    def call_python(self) -> bool:
        """Whether a step returns to Python."""
        return self.forcing.pauses or self.events_in_python or self._couples

    def _fused(self, label: str, function: Any) -> Any:
        prefix = f"function {len(self.labels)} "
        formula: Any
        if isinstance(function, TracedFunction):
            formula, arrays = function.formula, function.arrays(prefix, self._bodies)
        elif isinstance(function, AttachedModel) and function.fusible:
            formula, arrays = fuse(function, prefix, self._bodies)
        else:
            return None
        self.arrays.update(arrays)
        self.labels.append(label)
        return Fused(formula, prefix, label)

    def _setter(self, label: str, function: TracedFunction) -> Setter:
        return Setter(self._fused(label, function), function.widths)

    def _controller(self, name: str, function: Any, every: int, first_step: int) -> Setter:
        setter = self._setter(f"controller {name}", function)
        self.arrays[setter.function.prefix + TURNS] = np.array([first_step, every], float)
        return setter

    def _watch(self, name: str, event: EventEntry) -> Watch:
        function, action = self._fused("events", event.function), None
        if event.action:
            setter, delay = self._setter("events", event.action), event.delay
            action = Action(setter, bool(delay), USER_STATE + delay if isinstance(delay, str) else None)
            if not action.delay_field:
                self.arrays[setter.function.prefix + DELAY] = np.array([delay], float)
        return Watch(name, function, event.terminal, event.direction, event.repeat, action)
