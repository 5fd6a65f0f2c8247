"""What `Drag` is told about the air: the checks, the roles of its functions, and its form in a file."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._geometry.planet import Planet
from .._support import checks
from ..atmosphere import us1976
from .mark import Marked, checked
from .tracing import Role, as_parameter

_ATMOSPHERES = {"us1976": us1976}  # by the names that files hold


def checked_air(atmosphere: Any, by_mach: Any, planet: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return a function for each that is given, and as plain data those that are not the user's own code."""
    functions: dict[str, Any] = {}
    settings: dict[str, Any] = {}
    if atmosphere is not None:
        functions["atmosphere"] = checked("atmosphere", atmosphere)
        bare = atmosphere.__wrapped__ if isinstance(atmosphere, Marked) else atmosphere
        if name := next((name for name, known in _ATMOSPHERES.items() if bare is known), None):
            settings["atmosphere"] = name
    if callable(by_mach):
        functions["by_mach"] = checked("by_mach", by_mach)
    elif by_mach is not None:
        machs, factors = settings["by_mach"] = _mach_table(by_mach)
        functions["by_mach"] = functools.partial(np.interp, xp=machs, fp=factors)
    if planet is not None:
        if not isinstance(planet, Planet):
            raise TypeError(f"planet must be a Planet, such as bp.WGS84; got {planet!r}")
        settings["planet"] = {part.name: getattr(planet, part.name) for part in dataclasses.fields(Planet)}
        functions["planet"] = Planet(**settings["planet"])._surroundings
    return functions, settings


def air_arguments(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments of `Drag` that gave these settings."""
    arguments = dict(settings)
    if "atmosphere" in settings:
        arguments["atmosphere"] = _ATMOSPHERES[
            checks.one_of("atmosphere", settings["atmosphere"], _ATMOSPHERES)
        ]
    if "planet" in settings:
        arguments["planet"] = Planet(**settings["planet"])
    return arguments


def _mach_table(by_mach: Any) -> list[list[float]]:
    table = checks.real_array("by_mach", by_mach)
    if table.ndim != 2 or len(table) != 2 or not table.size:
        raise ValueError(
            f"by_mach must be (machs, factors), two flat arrays of one length; got shape {table.shape}"
        )
    machs = checks.per_body_in_range("the machs of by_mach", table[0], None)
    checks.require_all("the machs of by_mach", np.diff(machs, prepend=-1) > 0, machs, "rising")
    return [machs.tolist(), checks.per_body_in_range("the factors of by_mach", table[1], None).tolist()]


def as_atmosphere(needs_sound: bool) -> Role:
    """Return the role of a function of heights. It gives the density, and then the speed of sound."""

    def parts(air: Any) -> dict[str, Any]:
        if not hasattr(air, "density"):
            raise TypeError(
                f"atmosphere must return something with a `density`; got {air!r}. "
                "A function that returns the densities themselves goes in `density`"
            )
        if needs_sound and not hasattr(air, "speed_of_sound"):
            raise ValueError("by_mach needs a speed of sound, but the atmosphere gives no `speed_of_sound`")
        return {name: (getattr(air, name), ()) for name in ("density", "speed_of_sound")[: 1 + needs_sound]}

    return as_parameter((), parts)


def _wind_parts(wind: Any) -> dict[str, Any]:
    if isinstance(wind, tuple | list) and len(wind) == 3:
        return {f"component {index} of the result": (part, ()) for index, part in enumerate(wind)}
    if np.isscalar(wind) or getattr(wind, "ndim", None) == 0:
        raise ValueError(f"wind must return three components; got {wind!r}")
    return {"the result": (wind, (3,))}


def _planet_parts(surroundings: tuple[Any, Any, Any]) -> dict[str, Any]:
    height, velocity, axes = surroundings
    return {"height": (height, ()), "velocity": (velocity, (3,)), "axes": (axes, (3, 3))}


as_wind = as_parameter((), _wind_parts)
as_planet = as_parameter((3,), _planet_parts)
