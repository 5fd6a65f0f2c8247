"""The options of integration and sleep."""

import math
from dataclasses import dataclass
from typing import Any

from .._formulas.methods import integrator
from .._support import checks


@dataclass(frozen=True)
class Euler:
    """Bullet's first-order step.

    Parameters
    ----------
    gyroscopic : {"implicit", "explicit", "none"}
        How the term w x I w is integrated. "implicit" is stable and loses energy; "explicit" gains it.
    max_angular_step : float or None
        Bullet's clamp on the turn of one step, in radians. None gives the exact exponential map.
    rotation : {"exp", "derivative"}
        Turn by the exponential map, or add the quaternion's derivative and normalise, with no clamp.
    """

    gyroscopic: str = "implicit"
    max_angular_step: float | None = math.pi / 4
    rotation: str = "exp"

    def __post_init__(self) -> None:
        checks.one_of("gyroscopic", self.gyroscopic, ("implicit", "explicit", "none"))
        checks.one_of("rotation", self.rotation, ("exp", "derivative"))
        if self.max_angular_step is not None:
            angle = checks.positive_number("max_angular_step", self.max_angular_step)
            object.__setattr__(self, "max_angular_step", angle)

    @property
    def _integrator(self) -> integrator.Integrator:
        return integrator.euler(self.gyroscopic, self.max_angular_step, self.rotation)


@dataclass(frozen=True)
class Verlet:
    """A second-order symplectic splitting. A free body keeps its angular momentum to rounding."""

    _integrator = integrator.VERLET


@dataclass(frozen=True)
class RK4:
    """Runge-Kutta-Munthe-Kaas: fourth order in position and in attitude."""

    _integrator = integrator.RK4


Method = Euler | Verlet | RK4
METHODS: dict[str, type[Method]] = {kind()._integrator.name: kind for kind in (Euler, Verlet, RK4)}


@dataclass(frozen=True)
class Sleep:
    """When bodies fall asleep.

    Parameters
    ----------
    linear : float
        The speed to stay under, in m/s.
    angular : float
        The spin to stay under, in rad/s.
    time : float
        How long to stay under both, in seconds.
    """

    linear: float = 0.8
    angular: float = 1.0
    time: float = 2.0

    def __post_init__(self) -> None:
        for name in ("linear", "angular", "time"):
            object.__setattr__(self, name, checks.number(name, getattr(self, name), least=0))


def as_method(method: Any) -> Method:
    """Return the method object for a name or an object."""
    return method if isinstance(method, Method) else METHODS[checks.one_of("method", method, METHODS)]()


def as_sleep(sleeping: Any) -> Sleep | None:
    """Return the thresholds for True, False or a `Sleep`."""
    if isinstance(sleeping, Sleep):
        return sleeping
    try:
        return Sleep() if checks.flag("sleeping", sleeping) else None
    except TypeError:
        raise TypeError(f"sleeping must be True, False or a Sleep; got {sleeping!r}") from None
