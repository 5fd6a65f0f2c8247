"""The tables that a step reads, beside those of the user's functions."""

import math
from collections.abc import Mapping

import numpy as np

from .._formulas.body import retention
from .._formulas.error_control import MOST_SUBSTEPS
from .._formulas.events import SAMPLE_NODES
from .._formulas.instant import CLOCK
from .._formulas.interpolation import NODES
from .._formulas.methods import dop853
from .._storage.clock import Clock
from .._storage.options import Adaptive
from .._storage.simulation import Simulation
from . import contact_inputs


def step_tables(simulation: Simulation) -> dict[str, np.ndarray]:
    """Return them, ready but for `use_step`."""
    dtype, sleep = simulation.bodies.dtype, simulation.sleep
    with np.errstate(over="ignore"):
        step = np.array([0.0, simulation.integrator.turning.limit, *simulation.gravity], dtype)
        limits = [*np.square([sleep.linear, sleep.angular]), sleep.time] if sleep else [0, 0, math.inf]
        tables = {"step": step, "sleep": np.array(limits, dtype), SAMPLE_NODES: np.array(NODES)}
    tables[CLOCK] = np.zeros(4)
    if isinstance(method := simulation.method, Adaptive):
        tables[dop853.TOLERANCES] = np.array([method.rtol, method.atol], dtype)
        tables.update({MOST_SUBSTEPS: np.array([method.max_substeps], float), **dop853.tables(dtype)})
    return tables | contact_inputs.tables(simulation)


def use_step(tables: Mapping[str, np.ndarray], clock: Clock, fields: Mapping[str, np.ndarray]) -> None:
    """Write what follows from the length of the clock's steps."""
    tables["step"][0] = clock.h
    tables[CLOCK][:] = clock.base, clock.base_error, clock.base_steps, clock.h
    if "retention" in fields:
        with np.errstate(all="ignore"):  # the padding may hold anything
            fields["retention"][...] = retention(fields["decay_rates"].astype(np.float64), clock.h)
