"""The Python side of a pause in a step: force models and the derivatives of the user's state."""

from collections.abc import Mapping

import numpy as np

from .._backends.rows import allocate_rows
from .._formulas.forcing import EXTRA_RATES, MODEL_LOADS, NO_SUMS, STAGE, Request
from .._formulas.transform import MOTION_FIELDS
from .._models.calls import call_for_values, call_model
from .._models.masses import state_at
from .._models.state import Loads
from .._models.traced import TracedFunction
from .._storage.arguments import USER_STATE
from .._storage.simulation import Simulation
from .profiler import Profiler


def load_sums(simulation: Simulation) -> tuple[np.ndarray, Loads]:
    """Return zeroed rows for the four sums of the models, and the `Loads` that shows them."""
    count = simulation.bodies.count
    rows = allocate_rows(len(NO_SUMS), count, simulation.bodies.dtype)
    return rows, Loads([part[:, :count].T for part in np.split(rows, len(rows) // 3)])


def by_field(simulation: Simulation, names: tuple[str, ...], rows: np.ndarray) -> dict[str, np.ndarray]:
    """Cut stacked rows into those of each field."""
    ends = np.cumsum([len(simulation.bodies.fields[name].default) for name in names], dtype=int)
    return dict(zip(names, np.split(rows, ends), strict=False))


def width_of(simulation: Simulation, names: tuple[str, ...]) -> int:
    """Return the number of components of some fields together."""
    return sum(len(simulation.bodies.fields[name].default) for name in names)


class Stages:
    """The arrays that a step shares with Python, and the calls that fill them."""

    def __init__(self, simulation: Simulation, profiler: Profiler) -> None:
        self._simulation = simulation
        bodies, extra = simulation.bodies, simulation.integrated_fields()
        motion, values, rates = (
            allocate_rows(width_of(simulation, names), bodies.count, bodies.dtype)
            for names in (MOTION_FIELDS, extra, extra)
        )
        self._sums, self._loads = load_sums(simulation)
        self._state = by_field(simulation, MOTION_FIELDS, motion) | by_field(simulation, extra, values)
        self._rates = {
            name: bodies.shaped(name, rows[:, : bodies.count])
            for name, rows in by_field(simulation, extra, rates).items()
        }
        self._calls = {name: profiler._timed(f"force model {name}", call_model) for name in simulation.models}
        self._derive = profiler._timed("user state", call_for_values)
        self.arrays: Mapping[str, np.ndarray] = {
            **{STAGE + name: self._state[name] for name in MOTION_FIELDS},
            MODEL_LOADS: self._sums,
            STAGE + "extra": values,
            EXTRA_RATES: rates,
        }

    def evaluate(self, request: Request) -> None:
        """Fill in the loads and the derivatives for the state that the kernel has just written."""
        simulation = self._simulation
        state = state_at(simulation, request.fraction, self._state)
        if request.from_zero:
            self._sums.fill(0)
        for name in request.models:
            self._calls[name](name, simulation.models[name].function, state, self._loads)
        for name, derivative in simulation.user_state.items() if request.derivatives else ():
            if derivative and not isinstance(derivative, TracedFunction):
                rates = self._rates[USER_STATE + name]
                rates[...] = self._derive(f"the derivative of {name!r}", derivative, state, rates.shape[1:])
