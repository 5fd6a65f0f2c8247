"""The bodies' present masses, outside a kernel."""

import functools
from collections.abc import Mapping

import numpy as np

from .._formulas.algebra import Vector
from .._formulas.columns import by_name
from .._formulas.instant import Instant
from .._formulas.mass import MASS_FIELDS, time_of_mass, weighed
from .._storage.bodies import Bodies, Rows, StoredColumns
from .._storage.simulation import Simulation
from .state import State
from .traced import TracedFunction

Components = Mapping[str, np.ndarray]  # for some fields, a row for each component


def with_masses(simulation: Simulation, time: float, components: Components) -> Components:
    """Add what the mass models give, at this time and in the state that `components` changes."""
    if not simulation.mass_models:
        return components
    bodies = simulation.bodies
    columns = StoredColumns(bodies, None, components)
    models = [functools.partial(_given, model, bodies) for model in simulation.mass_models.values()]
    with np.errstate(all="ignore"):
        body = weighed(Instant(columns, {}, time_of_mass(columns, time)), models)
    masses = {name: np.empty((len(body.vector(name)), bodies.count), bodies.dtype) for name in MASS_FIELDS}
    for name, rows in masses.items():
        for row, values in zip(rows, body.vector(name), strict=True):
            row[...] = values
    return {**components, **masses}


def _given(model: TracedFunction, bodies: Bodies, body: Instant) -> dict[str, Vector]:
    return by_name(model.widths, model.at_instant(bodies, body))


def state_at(simulation: Simulation, fraction: float = 0.0, components: Components | None = None) -> State:
    """Return what an unmarked function sees, `fraction` of a step from now."""
    time = simulation.clock.time(fraction)
    return State(simulation.bodies, time, with_masses(simulation, time, components or {}))


def present_columns(simulation: Simulation, rows: Rows | None = None) -> StoredColumns:
    """Return the fields of some rows as they are now."""
    return StoredColumns(simulation.bodies, rows, with_masses(simulation, simulation.clock.time(), {}))
