"""Quadratic drag."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._formulas.algebra import ZERO, Matrix, Vector
from .._formulas.columns import Columns
from .._geometry.planet import Planet
from .._storage.selection import Where
from .._support import checks
from .._trace.ops import Real, exp
from . import air
from .builtin import BuiltinModel, Wrench
from .tracing import Role, as_curve

_SEA_LEVEL_DENSITY = 1.225  # kg/m^3
_EXCLUSIVE = (
    ("density", "atmosphere", "the density"),
    ("scale_height", "atmosphere", "how the air thins"),
    ("planet_radius", "planet", "the surface that heights are measured from"),
)

_Curve = Callable[[np.ndarray], ArrayLike]


class Drag(BuiltinModel):
    """The force ``-density * drag_area * |u| u / 2``, where u is the velocity through the air.

    Each number or vector is one value, one for each body in `where`, or the name of state from
    `World.add_state`. `atmosphere`, `by_mach` and `planet` are the same for all bodies. Functions given for
    `atmosphere`, `by_mach` and `wind` are always traced, as if marked with `jit`.

    Parameters
    ----------
    drag_areas : float or array_like, shape (n,)
        The drag coefficient times its reference area, in m^2.
    density : float, array_like of shape (n,), or callable, optional
        Of the air at height zero, in kg/m^3; by default 1.225. A function takes heights (n,) and returns
        densities (n,). Marked with `jit`, it runs inside the step.
    scale_height : float or array_like, shape (n,), optional
        The density falls by a factor of e over this height, in metres. By default it is constant.
    atmosphere : callable, optional
        In place of `density` and `scale_height`: `atmosphere.us1976`, or any function of heights (n,) whose
        result has a `density` (n,) and, for `by_mach`, a `speed_of_sound` (n,) in m/s.
    by_mach : (machs, factors) or callable, optional
        Multiplies the drag area. It runs straight between the rising `machs`, and is constant outside them.
        A function takes Mach numbers (n,) and returns factors (n,). It needs an `atmosphere`.
    wind : array_like of shape (3,) or (n, 3), or callable, optional
        The air's velocity in m/s: in world axes, or with a `planet` as (east, north, up) over the ground. A
        function takes heights (n,) and returns shape (n, 3), or a tuple of three components.
    planet : Planet, optional
        Heights are geodetic, and the air turns with it. By default height is z.
    planet_radius : float, optional
        In place of `planet`: measure height above a sphere of this radius about the origin, in metres. The
        air does not turn, and `wind` stays in world axes.
    where : index or Group, optional
        By default all bodies, and later ones too unless a parameter is an array with one value per body.
    """

    _name, _vectors, _may_be_function = "drag", ("wind",), "density"
    _always_traced = ("atmosphere", "by_mach", "wind", "planet")
    _arguments_of = staticmethod(air.air_arguments)

    def __init__(
        self,
        drag_areas: ArrayLike | str,
        *,
        density: ArrayLike | str | _Curve | None = None,
        scale_height: ArrayLike | str | None = None,
        atmosphere: Callable[[np.ndarray], Any] | None = None,
        by_mach: tuple[ArrayLike, ArrayLike] | _Curve | None = None,
        wind: ArrayLike | str | _Curve | None = None,
        planet: Planet | None = None,
        planet_radius: float | None = None,
        where: Where = None,
    ) -> None:
        functions, self._settings = air.checked_air(atmosphere, by_mach, planet)
        optional = {
            "density": _SEA_LEVEL_DENSITY if density is None and atmosphere is None else density,
            # Over a planet, even a wind of zero would cost the local axes.
            "wind": ZERO if wind is None and planet is None else wind,
            "scale_height": scale_height,
            "planet_radius": planet_radius,
        }
        given = {name: value for name, value in optional.items() if value is not None} | functions
        for first, second, shared in _EXCLUSIVE:
            if first in given and second in given:
                raise ValueError(f"{first} and {second} each set {shared}; give only one of them")
        if by_mach is not None and atmosphere is None:
            raise ValueError(
                "by_mach needs a speed of sound; give an atmosphere, such as bp.atmosphere.us1976"
            )
        super().__init__(where, drag_areas=drag_areas, **given)
        if isinstance(height := self._parameters.get("scale_height"), np.ndarray):
            checks.require_all("scale_height", height > 0, height, "positive")

    def _role(self, name: str) -> Role:
        if name == "atmosphere":
            return air.as_atmosphere(needs_sound="by_mach" in self._parameters)
        return {"wind": air.as_wind, "planet": air.as_planet}.get(name, as_curve)

    @staticmethod
    def _wrenches(*ends: Columns, **parameters: Any) -> list[Wrench]:
        (body,) = ends
        height, air_velocity = _height_and_air_velocity(body.vector("positions"), parameters)
        airspeed = body.vector("linear_velocities") - air_velocity
        speed, area = airspeed.length(), parameters["drag_areas"]
        if "atmosphere" in parameters:
            density, *speed_of_sound = parameters["atmosphere"](height)
            if "by_mach" in parameters:
                area = area * parameters["by_mach"](speed / speed_of_sound[0])[0]
        else:
            density = parameters["density"]
            if callable(density):
                (density,) = density(height)
            if "scale_height" in parameters:
                density = density * exp(-height / parameters["scale_height"])
        return [(airspeed * (-0.5 * area * density * speed), None)]


def _height_and_air_velocity(position: Vector, parameters: dict[str, Any]) -> tuple[Real, Vector]:
    def wind_at(height: Real) -> Vector:
        wind = parameters["wind"]
        return Vector(wind(height)) if callable(wind) else wind

    if "planet" not in parameters:
        height = (
            position.length() - parameters["planet_radius"] if "planet_radius" in parameters else position[2]
        )
        return height, wind_at(height)
    height, *components = parameters["planet"](*position)
    ground, *rows = (Vector(components[i : i + 3]) for i in range(0, len(components), 3))
    return height, Matrix(rows).add_product(ground, wind_at(height)) if "wind" in parameters else ground
