"""The planet that a world's built-in force models speak of."""

import math
from typing import Any

import numpy as np

from .._geometry.planet import WGS84, Planet
from .._storage.simulation import Simulation
from .builtin import AttachedModel
from .gravity import EARTH_MU, CentralGravity

_SAME_MU = 0.01  # relative; textbooks round the Earth's


def planet_of(simulation: Simulation) -> Planet | None:
    """Return the planet of a `Drag`, or else that of a `CentralGravity` whose size is known."""
    models = [x.function for x in simulation.models.values() if isinstance(x.function, AttachedModel)]
    for model in models:
        if "planet" in model.source._settings:
            return Planet(**model.source._settings["planet"])
        if radius := _common(model.parameters.get("planet_radius")):
            return Planet(radius)
    for model in models:
        if isinstance(model.source, CentralGravity) and (radius := _common(model.parameters["radius"])):
            if not math.isclose(radius, WGS84.radius, rel_tol=1e-6):
                return Planet(radius)
            # The default radius says nothing about a planet of another mass.
            if math.isclose(_common(model.parameters["mu"]), EARTH_MU, rel_tol=_SAME_MU):
                return WGS84
    return None


def _common(parameter: Any) -> float:
    """Return the value that the bodies have on average, or 0 if it is not given in numbers."""
    return float(parameter.mean()) if isinstance(parameter, np.ndarray) and parameter.size else 0.0
