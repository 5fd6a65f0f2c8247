"""Everything that a world is, in one place."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .._backends.choice import resolve_backend
from .._formulas.transform import MOTION_FIELDS
from .._formulas.watches import event_field
from .._geometry.meshes import MeshData
from .._geometry.obstacle import Obstacle
from .._geometry.plane import Plane
from .._geometry.terrain import Terrain
from .arguments import USER_STATE
from .bodies import Bodies, Rows
from .claims import READING, STEPPING, Claims, Use, require_free
from .clock import Clock
from .events import EventEntry
from .fields import Field
from .joints import JointStore
from .ledger import Ledger
from .lineage import Split
from .options import Collisions, Method, Sleep
from .selection import Group

LOADS = frozenset({"forces", "torques"})
NO_LOADS: frozenset[str] = frozenset()


class ModelEntry(NamedTuple):
    """A force model in a world."""

    function: Callable[..., Any]
    gravitational: bool


class ControllerEntry(NamedTuple):
    """A controller in a world. Its turns come before step `first_step`, and then `every` so many."""

    function: Any
    every: int
    first_step: int


class Simulation:
    """A world's settings and contents. After a change that a kernel depends on, call `changed`."""

    def __init__(
        self,
        *,
        fixed_dt: float,
        gravity: np.ndarray,
        method: Method,
        interpolation: str,
        sleep: Sleep | None,
        collisions: Collisions | None,
        joint_substeps: int | None,
        dtype: np.dtype,
        backend: str,
        threads: int | None,
    ) -> None:
        self.fixed_dt, self.gravity, self.method, self.sleep = fixed_dt, gravity, method, sleep
        self.interpolation, self._backend, self.threads = interpolation, backend, threads
        self.collisions, self.joint_substeps = collisions, joint_substeps
        self.integrator = method._integrator
        self.bodies = Bodies(dtype)
        self.clock = Clock(fixed_dt)
        self.ledger = Ledger(self.clock)
        self.joints = JointStore(self.clock, dtype)
        self.groups: dict[str, Group] = {}
        self.meshes: list[MeshData] = []
        self.planes: list[Plane] = []
        self.terrains: list[Terrain] = []
        self.obstacles: list[Obstacle] = []
        self.models: dict[str, ModelEntry] = {}
        self.user_state: dict[str, Callable[..., Any] | None] = {}  # the derivatives
        self.events: dict[str, EventEntry] = {}
        self.controllers: dict[str, ControllerEntry] = {}
        self.mass_models: dict[str, Any] = {}
        self.splits: list[Split] = []  # those that it is a part of, the first one first
        self.pending = NO_LOADS  # which of "forces" and "torques" wait for the next step
        self.acted = NO_LOADS  # which of them still hold what acted in the last step
        self.claims: Claims = {}
        self.edited = False  # since the last look for motion that rounds away

    @property  # not a cached one: that makes a `__dict__`, which slows every other attribute
    def backend(self) -> str:
        """The back end in use. "auto" is resolved only now, because that imports Numba."""
        if self._backend == "auto":
            self._backend = resolve_backend("auto")
        return self._backend

    @property
    def has_triangles(self) -> bool:
        """Whether there is terrain or an obstacle."""
        return bool(self.terrains or self.obstacles)

    @property
    def has_scenery(self) -> bool:
        """Whether there is that, or a plane."""
        return bool(self.planes or self.terrains or self.obstacles)

    @property
    def surfaces(self) -> list[Plane | Terrain | Obstacle]:
        """All of those."""
        return [*self.planes, *self.terrains, *self.obstacles]

    @property
    def has_contact(self) -> bool:
        """Whether bodies can touch anything."""
        return bool(self.planes or self.collisions or self.terrains or self.obstacles)

    @property
    def couples_bodies(self) -> bool:
        """Whether there are collisions or joints, which are solved in a pause of each step."""
        return bool(self.collisions or self.joints)

    @property
    def solver_options(self) -> Collisions:
        """Those of that solver."""
        return self.collisions or Collisions(substeps=self.joint_substeps or Collisions.substeps)

    def changed(self) -> None:
        """Have the kernels chosen and bound again."""
        self.bodies.version += 1

    def require_idle(self, action: str) -> None:
        """Raise if a step or an edit is under way. It claims nothing, so one may start just after."""
        if self.claims:
            require_free(self.claims, Use(action, READING))

    @contextlib.contextmanager
    def occupied(self) -> Iterator[None]:
        """Keep the user's functions from changing the world while they are called outside a step."""
        token = object()
        try:
            self.claims[token] = Use("call a function", STEPPING)
            yield
        finally:
            self.claims.pop(token, None)

    def wake(self, rows: Rows) -> None:
        """Wake bodies, and restart their sleep timers."""
        if self.sleep:
            self.bodies.reset("asleep", rows)
            self.bodies.reset("sleep_timers", rows)

    def asleep(self) -> np.ndarray:
        """Return who sleeps. A written velocity counts as waking before the next step has seen it."""
        read = self.bodies.read
        if not self.sleep:
            return np.zeros(self.bodies.count, bool)
        return read("asleep") & ~(
            read("linear_velocities").any(axis=1) | read("angular_velocities").any(axis=1)
        )

    def held(self) -> np.ndarray:
        """Return the bodies that steps do not move: static, kinematic, asleep or stopped."""
        return self.bodies.read("anchored") | self.bodies.read("stopped") | self.asleep()

    def nonfinite(self, rows: Rows | None = None) -> np.ndarray:
        """Return whose state holds a NaN or an infinity."""
        rows = self.bodies.everyone if rows is None else rows
        finite = [np.isfinite(self.bodies.arrays[name][:, rows]) for name in self.state_fields()]
        return np.logical_not(np.concatenate(finite).all(axis=0))

    def all_done(self) -> bool:
        """Say whether every body is held, or is no longer finite."""
        read = self.bodies.read
        held = read("anchored") | read("stopped") | read("asleep")
        if not held.all() and not self.nonfinite(slice(first := int(held.argmin()), first + 1))[0]:
            return False  # as in nearly every step, at little cost
        return bool(self.nonfinite(np.flatnonzero(~self.held())).all()) and not self._sleeper_waits()

    def _sleeper_waits(self) -> bool:
        """Say whether a delayed action, or a body that the user has moved, may yet wake a body."""
        read = self.bodies.read
        if self.couples_bodies and self.sleep and read("asleep").any():
            moved = np.hstack((read("positions"), read("quaternions"))) != read("last_poses")
            if (moved.any(axis=1) & ~self.nonfinite()).any() or read("has_target").any():
                return True
        delayed = [name for name, event in self.events.items() if event.action and event.delay]
        waiting = (np.isfinite(read(event_field(name, "due_times"))).any(axis=1) for name in delayed)
        return any((mask & read("asleep") & ~read("stopped")).any() for mask in waiting)

    def state_fields(self) -> list[str]:
        """Return the fields of a body's full state, the user's included."""
        return [*MOTION_FIELDS, *(USER_STATE + name for name in self.user_state)]

    def integrated_fields(self) -> tuple[str, ...]:
        """Return the fields of the user's state that has a derivative."""
        return tuple(USER_STATE + name for name, derivative in self.user_state.items() if derivative)

    def settable_state(self) -> dict[str, tuple[int, ...]]:
        """Return the shapes of the user's state that has no derivative, by name."""
        names = (name for name, derivative in self.user_state.items() if not derivative)
        return {name: self.bodies.fields[USER_STATE + name].shape for name in names}

    def event_fields(self, event: str) -> dict[str, Field]:
        """Return what an event keeps for each body."""
        return self.events[event].fields(
            {name: self.bodies.fields[name].shape for name in self.state_fields()}
        )

    def declare_event_fields(self) -> None:
        """Give every event somewhere to keep the time and the full state."""
        for event in self.events:
            for name, kept in self.event_fields(event).items():
                if event_field(event, name) not in self.bodies.arrays:
                    self.bodies.declare(event_field(event, name), kept)
