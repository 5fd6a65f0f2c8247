"""All that the rest of the library knows about each method."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

from ..rotation import SERIES_RANGE
from ..transform import Turning
from .dop853 import dop853_step
from .euler import euler_step
from .problem import Problem, Solution
from .rk4 import rk4_step
from .verlet import verlet_step

_LARGEST_HALF_TURN = 1e18  # as good as no limit, and its square is finite in float32


class Integrator(NamedTuple):
    """A method of integration."""

    name: str  # files hold it
    solve: Callable[[Problem], Solution]
    # The turn of one step, in radians, past which a body that a plane has spun is turned in a safer way.
    stable_turn: float
    turning: Turning = Turning("exp", math.inf)  # how it carries an attitude on at constant spin
    # Whether its path inside a step is a cubic that leaves and arrives at the body's velocities, or a line.
    cubic_path: bool = True
    keeps_rates: bool = False  # whether its `Solution` has slopes, so that the velocities are cubics too
    # Whether damping is a term of the acceleration, or a factor on the velocities in each step.
    continuous_damping: bool = True
    partial_locks: bool = False  # whether it can lock one or two axes of rotation
    symmetric_contact: bool = True  # whether contact is of second order, which needs `last_loads`
    velocity_lag: float = 0.0  # the part of a step by which its velocities trail its positions
    controls_error: bool = False  # whether its `Solution` has an error and a dense output, and sets substeps


VERLET = Integrator("verlet", verlet_step, stable_turn=0.2)
RK4 = Integrator("rk4", rk4_step, stable_turn=0.2, keeps_rates=True)
DOP853 = Integrator("adaptive", dop853_step, stable_turn=math.inf, keeps_rates=True, controls_error=True)


@functools.lru_cache(maxsize=64)
def euler(gyroscopic: str, max_angular_step: float | None, rotation: str) -> Integrator:
    """Return Bullet's method with the options of `Euler`."""
    limit = math.inf if max_angular_step is None else min(max_angular_step / 2, _LARGEST_HALF_TURN) ** 2
    return Integrator(
        "euler",
        functools.partial(euler_step, gyroscopic=gyroscopic),
        stable_turn=0.75,
        turning=Turning("series" if rotation == "exp" and limit <= SERIES_RANGE else rotation, limit),
        cubic_path=False,
        continuous_damping=False,
        partial_locks=True,
        symmetric_contact=False,
        velocity_lag=0.5,
    )
