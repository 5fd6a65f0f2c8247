"""Quadratic drag."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._formulas.columns import Columns
from .._storage.selection import Where
from .._support import checks
from .._trace.ops import exp
from .builtin import BuiltinModel, Wrench


class Drag(BuiltinModel):
    """The force ``-density * drag_area * |u| u / 2``, where u is the velocity through the air.

    Each parameter is one value, one for each body in `where`, or the name of state from `World.add_state`.

    Parameters
    ----------
    drag_areas : float or array_like, shape (n,)
        The drag coefficient times its reference area, in m^2.
    density : float, array_like of shape (n,), or callable
        Of the air at height zero, in kg/m^3. A function takes heights (n,) and returns densities (n,).
        Marked with `jit`, it runs inside the step.
    scale_height : float or array_like, shape (n,), optional
        The density falls by a factor of e over this height, in metres. By default it is constant.
    wind : array_like, shape (3,) or (n, 3)
        The air's velocity, in m/s, world axes.
    planet_radius : float, optional
        Measure height above a sphere of this radius about the origin, in metres. By default it is z.
    where : index or Group, optional
        By default all bodies, and later ones too unless a parameter is an array with one value per body.
    """

    _name, _vectors, _may_be_function = "drag", ("wind",), "density"

    def __init__(
        self,
        drag_areas: ArrayLike | str,
        *,
        density: ArrayLike | str | Callable[[np.ndarray], ArrayLike] = 1.225,
        scale_height: ArrayLike | str | None = None,
        wind: ArrayLike | str = (0.0, 0.0, 0.0),
        planet_radius: float | None = None,
        where: Where = None,
    ) -> None:
        optional = {"scale_height": scale_height, "planet_radius": planet_radius}
        given = {name: value for name, value in optional.items() if value is not None}
        super().__init__(where, drag_areas=drag_areas, density=density, wind=wind, **given)
        if isinstance(height := self._parameters.get("scale_height"), np.ndarray):
            checks.require_all("scale_height", height > 0, height, "positive")

    @staticmethod
    def _wrenches(*ends: Columns, **parameters: Any) -> list[Wrench]:
        (body,) = ends
        density = parameters["density"]
        if callable(density) or "scale_height" in parameters:
            position, above_sphere = body.vector("positions"), "planet_radius" in parameters
            height = position.length() - parameters["planet_radius"] if above_sphere else position[2]
            if callable(density):
                density = density(height)
            if "scale_height" in parameters:
                density = density * exp(-height / parameters["scale_height"])
        airspeed = body.vector("linear_velocities") - parameters["wind"]
        return [(airspeed * (-0.5 * parameters["drag_areas"] * density * airspeed.length()), None)]
