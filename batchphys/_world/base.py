"""A world's options and clock."""

import functools
import weakref
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._backends.choice import check_backend
from .._rays.caster import Caster
from .._stepping.evaluation import Evaluator
from .._stepping.profiler import Profiler
from .._stepping.side_kernels import SideKernels
from .._stepping.stepper import Stepper
from .._storage.claims import CHANGING, Use, with_claim
from .._storage.options import (
    Collisions,
    Method,
    Sleep,
    as_collisions,
    as_joint_substeps,
    as_method,
    as_sleep,
)
from .._storage.simulation import Simulation
from .._support import checks
from .._support.interrupts import in_full

_Method = TypeVar("_Method", bound=Callable[..., Any])


def edit(action: str) -> Callable[[_Method], _Method]:
    """Mark a method that changes the world, and so must have it to itself. `action` words the refusal."""
    use = Use(action, CHANGING)

    def decorate(method: _Method) -> _Method:
        @functools.wraps(method)
        def claimed(*args: Any, **kwargs: Any) -> Any:
            simulation = args[0]._simulation
            simulation.edited = True
            return with_claim(simulation.claims, use, method, args, kwargs)

        return cast(_Method, claimed)

    return decorate


class WorldBase:
    """What every part of `World` shares."""

    __slots__ = ("__weakref__", "_caster", "_evaluator", "_side_kernels", "_simulation", "_stepper")

    def __init__(
        self,
        *,
        fixed_dt: float = 1 / 60,
        gravity: ArrayLike = (0, 0, -9.81),
        method: str | Method = "euler",
        interpolation: str = "extrapolate",
        sleeping: bool | Sleep = False,
        collisions: bool | Collisions = False,
        joint_substeps: int | None = None,
        dtype: DTypeLike = "float64",
        backend: str = "auto",
        threads: int | None = None,
    ) -> None:
        method = as_method(method, checks.float_dtype(dtype))
        self._simulation = Simulation(
            fixed_dt=checks.positive_number("fixed_dt", fixed_dt),
            gravity=_as_gravity(gravity, dtype),
            method=method,
            interpolation=checks.one_of("interpolation", interpolation, ("extrapolate", "latency")),
            sleep=as_sleep(sleeping, method),
            collisions=as_collisions(collisions, method),
            joint_substeps=as_joint_substeps(joint_substeps, collisions),
            dtype=checks.float_dtype(dtype),
            backend=check_backend(backend),
            threads=_as_threads(threads),
        )
        self._simulation.bodies.owner = weakref.ref(self)
        self._stepper = Stepper(self._simulation)
        self._evaluator = Evaluator(self._simulation)
        self._side_kernels = SideKernels(self._simulation)
        self._caster = Caster(self._simulation)

    def __len__(self) -> int:
        return self._simulation.bodies.count

    @property
    def gravity(self) -> np.ndarray:
        """In m/s^2, world axes, shape (3,). Assign a whole vector; a new one wakes all bodies."""
        gravity = self._simulation.gravity.view()
        gravity.flags.writeable = False
        return gravity

    @gravity.setter
    @edit("change gravity")
    def gravity(self, value: ArrayLike) -> None:
        simulation = self._simulation
        gravity = _as_gravity(value, self.dtype)
        if (gravity != simulation.gravity).any():

            def write() -> None:
                simulation.gravity = gravity
                simulation.wake(simulation.bodies.everyone)
                simulation.changed()

            in_full(write)

    @property
    def sleeping(self) -> Any:
        """The `Sleep` thresholds, or False. Assign True, False or a `Sleep`; False wakes all bodies."""
        return self._simulation.sleep or False

    @sleeping.setter
    @edit("change sleeping")
    def sleeping(self, value: bool | Sleep) -> None:
        simulation = self._simulation
        sleep = as_sleep(value, simulation.method)

        def write() -> None:
            simulation.sleep = sleep
            if not sleep:
                simulation.bodies.discard("asleep")
                simulation.bodies.discard("sleep_timers")
                simulation.bodies.discard("last_poses")
            simulation.changed()

        in_full(write)

    @property
    def collisions(self) -> Any:
        """The `Collisions` options, or False. Assign other options; that wakes all bodies.

        Whether bodies collide at all is fixed when the world is made.
        """
        return self._simulation.collisions or False

    @collisions.setter
    @edit("change collisions")
    def collisions(self, value: bool | Collisions) -> None:
        simulation = self._simulation
        collisions = as_collisions(value, simulation.method)
        if bool(collisions) != bool(simulation.collisions):
            raise ValueError(
                f"collisions cannot be turned {'on' if collisions else 'off'} once a world is made; "
                + ("pass collisions=True to World" if collisions else "use world.set(collides_with=0)")
            )
        if collisions != simulation.collisions:

            def write() -> None:
                simulation.collisions = collisions
                simulation.wake(simulation.bodies.everyone)
                simulation.changed()

            in_full(write)

    @property
    def fixed_dt(self) -> float:
        """The length of a step, in seconds. Assign another for the steps to come; `time` stays as it is."""
        return self._simulation.fixed_dt

    @fixed_dt.setter
    @edit("change fixed_dt")
    def fixed_dt(self, value: float) -> None:
        # The stepper changes the clock and the damping when it meets a step of another length.
        self._simulation.fixed_dt = checks.positive_number("fixed_dt", value)

    @property
    def method(self) -> Method:
        """The integration method: an `Euler`, a `Verlet`, an `RK4` or an `Adaptive`."""
        return self._simulation.method

    @property
    def interpolation(self) -> str:
        """The rule of `motion_states`: "extrapolate" or "latency"."""
        return self._simulation.interpolation

    @property
    def dtype(self) -> np.dtype:
        """The type of the bodies' numbers: float64 or float32."""
        return self._simulation.bodies.dtype

    @property
    def backend(self) -> str:
        """The back end in use: "numpy" or "numba"."""
        return self._simulation.backend

    @property
    def threads(self) -> int | None:
        """The most threads that Numba may use; None is one per usable core. It changes no result."""
        return self._simulation.threads

    @threads.setter
    @edit("change threads")
    def threads(self, value: int | None) -> None:
        threads = _as_threads(value)

        def write() -> None:
            self._simulation.threads = threads
            self._stepper.drop_kernels()
            self._side_kernels.drop_kernels()

        in_full(write)

    @property
    def time(self) -> float:
        """The sum of the steps run, in seconds. It leaves out the remainder and dropped time."""
        return self._simulation.clock.time()

    @property
    def steps(self) -> int:
        """The number of steps run."""
        return self._simulation.clock.steps

    @property
    def remainder(self) -> float:
        """The time given to `step_simulation` that does not yet make a whole step, in seconds."""
        return self._simulation.clock.remainder

    @property
    def dropped_time(self) -> float:
        """The time that `max_substeps` has cut off, in seconds."""
        return self._simulation.clock.dropped_time

    @property
    def profiler(self) -> Profiler:
        """The world's `Profiler`, which is off by default."""
        return self._stepper.profiler


def _as_gravity(gravity: ArrayLike, dtype: DTypeLike) -> np.ndarray:
    vector = checks.vector("gravity", gravity)
    checks.stacked("gravity", vector, (3,), checks.float_dtype(dtype))  # it must not overflow there
    return vector


def _as_threads(threads: int | None) -> int | None:
    return None if threads is None else checks.whole_number("threads", threads, least=1)
