"""The options of integration, sleep and collisions."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeVar

import numpy as np

from .._formulas.methods import integrator
from .._support import checks

_Options = TypeVar("_Options")

_LEAST_RTOL_ULPS = 4  # storing a state rounds it by half of one, in every substep
_PAIRS_IN_ANY_WORLD = 1_000_000  # so that about 1,400 bodies may all start at one point
_PAIRS_PER_SHAPE = 32  # tightly packed cubes have 26 neighbours, which is 13 pairs each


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


@dataclass(frozen=True)
class Adaptive:
    """Eighth order with error control (DOP853). Each body takes its own substeps inside each step.

    Every function in the world must be marked, and it cannot have planes, collisions or sleep.

    Parameters
    ----------
    rtol, atol : float
        Each substep's error is kept under ``atol + rtol * abs(value)``, for each component of the motion and
        of your state that has a derivative, in its own units.
    max_substeps : int
        The most that a body may try in one step. One that needs more is stopped, and is in `World.failed`.
    """

    rtol: float = 1e-9
    atol: float = 1e-9
    max_substeps: int = 5000

    _integrator = integrator.DOP853

    def __post_init__(self) -> None:
        for name in ("rtol", "atol"):
            object.__setattr__(self, name, checks.positive_number(name, getattr(self, name)))
        object.__setattr__(
            self, "max_substeps", checks.whole_number("max_substeps", self.max_substeps, least=1)
        )


Method = Euler | Verlet | RK4 | Adaptive
METHODS: dict[str, type[Method]] = {kind()._integrator.name: kind for kind in (Euler, Verlet, RK4, Adaptive)}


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


@dataclass(frozen=True)
class Collisions:
    """How bodies collide with each other. Both bodies' own factors multiply each coefficient.

    Parameters
    ----------
    friction : float
        Coulomb's coefficient between two bodies.
    restitution : float
        The speed of parting over the speed of impact, in [0, 1].
    substeps : int
        How many parts the contact solver cuts a step into. More make stacks stiffer, and take more time.
    rolling_friction, spinning_friction : float
        In metres: the largest torque per unit of normal force, against rolling and against turning about the
        normal.
    max_pairs : int, optional
        The most pairs of nearby shapes in one step. By default 1,000,000, plus 32 for each shape. A step that
        finds more raises an error, and leaves the world at its last step.
    """

    friction: float = 0.5
    restitution: float = 0.0
    substeps: int = 4
    _: KW_ONLY
    rolling_friction: float = 0.0
    spinning_friction: float = 0.0
    max_pairs: int | None = None

    def __post_init__(self) -> None:
        for name in ("friction", "restitution", "rolling_friction", "spinning_friction"):
            most = 1 if name == "restitution" else math.inf
            object.__setattr__(self, name, checks.number(name, getattr(self, name), least=0, most=most))
        object.__setattr__(self, "substeps", checks.whole_number("substeps", self.substeps, least=1))
        if self.max_pairs is not None:
            object.__setattr__(self, "max_pairs", checks.whole_number("max_pairs", self.max_pairs, least=1))

    def _pair_limit(self, shapes: int) -> int:
        """Return the most pairs that a step may find among so many shapes."""
        return _PAIRS_IN_ANY_WORLD + _PAIRS_PER_SHAPE * shapes if self.max_pairs is None else self.max_pairs


def as_method(method: Any, dtype: np.dtype) -> Method:
    """Return the method object for a name or an object."""
    method = method if isinstance(method, Method) else METHODS[checks.one_of("method", method, METHODS)]()
    if isinstance(method, Adaptive):
        limits = np.finfo(dtype)
        for name, least in (("rtol", _LEAST_RTOL_ULPS * float(limits.eps)), ("atol", math.sqrt(limits.tiny))):
            if getattr(method, name) < least:
                raise ValueError(f"method's {name} must be at least {least:.2g} in {dtype}; got {method!r}")
    return method


def require_fixed_steps(method: Method, feature: str) -> None:
    """Raise if the method has error control, which the feature does not work with."""
    if isinstance(method, Adaptive):
        raise ValueError(f'the method Adaptive does not work with {feature}; use "rk4", or a terminal event')


def as_sleep(sleeping: Any, method: Method) -> Sleep | None:
    """Return the thresholds for True, False or a `Sleep`."""
    return _switched("sleeping", sleeping, Sleep, method)


def as_collisions(collisions: Any, method: Method) -> Collisions | None:
    """Return the options for True, False or a `Collisions`."""
    return _switched("collisions", collisions, Collisions, method)


def as_joint_substeps(substeps: Any, collisions: Any) -> int | None:
    """Return their number, or None for the default."""
    if substeps is not None and collisions:
        raise ValueError(
            "joint_substeps cannot be set in a world with collisions; use Collisions(substeps=...)"
        )
    substeps = (
        Collisions.substeps if substeps is None else checks.whole_number("joint_substeps", substeps, least=1)
    )
    return None if substeps == Collisions.substeps else substeps


def _switched(name: str, value: Any, kind: type[_Options], method: Method) -> _Options | None:
    if not isinstance(value, kind | bool | np.bool_):
        raise TypeError(f"{name} must be True, False or a {kind.__name__}; got {value!r}")
    if not value:
        return None
    require_fixed_steps(method, name)
    return value if isinstance(value, kind) else kind()
