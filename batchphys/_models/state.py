"""What a force model is given: the state to read, and the loads to add to."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._formulas import instant
from .._formulas.algebra import Vector
from .._formulas.columns import Columns
from .._storage.arguments import USER_STATE
from .._storage.bodies import Bodies, Rows, StoredColumns
from .._support import checks

# Users' state may have these names, and then hides the attribute.
MAY_BE_HIDDEN = frozenset({"body_velocities", "matrices", "stopped"})


def _field(name: str, doc: str) -> Any:
    return _attribute(name, lambda self: self._read(name), doc)


def _derived(name: str, formula: Callable[[Columns], Any], doc: str) -> Any:
    return _attribute(name, lambda self: self._work_out(formula), doc)


def _attribute(name: str, read: Callable[["State"], Any], doc: str) -> Any:
    def unless_hidden(self: "State") -> Any:
        return self._read(USER_STATE + name) if USER_STATE + name in self._bodies.fields else read(self)

    return property(unless_hidden if name in MAY_BE_HIDDEN else read, doc=doc)


class State:
    """All bodies at one instant, in row order, as force models, derivatives and events see them.

    The arrays are read-only, and are reused: copy what you keep. State from `World.add_state` is an
    attribute too, under its own name.
    """

    __slots__ = ("_bodies", "_components", "_time")

    def __init__(self, bodies: Bodies, time: float, components: Mapping[str, np.ndarray]) -> None:
        self._bodies, self._time, self._components = bodies, time, components

    def _read(self, name: str) -> np.ndarray:
        if name not in self._components:
            return self._bodies.read(name)
        view = self._bodies.shaped(name, self._components[name][:, : self._bodies.count])
        view.flags.writeable = False
        return view

    def _instant(self, rows: Rows | None = None) -> instant.Instant:
        """Return some rows, or all, as formulas see them."""
        return instant.Instant(StoredColumns(self._bodies, rows, self._components), {}, self._time)

    def _work_out(self, formula: Callable[[Columns], Any]) -> np.ndarray:
        with np.errstate(all="ignore"):
            return formula(self._instant()).to_array()

    positions = _field("positions", "Centres of mass in metres, shape (N, 3).")
    quaternions = _field("quaternions", "Body to world, (x, y, z, w), shape (N, 4).")
    linear_velocities = _field("linear_velocities", "In m/s, world axes, shape (N, 3).")
    angular_velocities = _field("angular_velocities", "In rad/s, world axes, shape (N, 3).")
    masses = _field("masses", "In kg, shape (N,).")
    inertias = _field("inertias", "Principal moments in kg m^2, shape (N, 3).")
    stopped = _field("stopped", "Which bodies a terminal event has frozen: a mask, shape (N,).")
    body_rates = _derived(
        "body_rates", instant.body_rates, "Angular velocities in rad/s, body axes, shape (N, 3)."
    )
    body_velocities = _derived(
        "body_velocities", instant.body_velocity, "Linear velocities in m/s, body axes, shape (N, 3)."
    )
    matrices = _derived(
        "matrices",
        instant.attitude_matrix,
        "Body to world: the columns are the body's axes, shape (N, 3, 3).",
    )

    @property
    def time(self) -> float:
        """In seconds."""
        return self._time

    @property
    def inertia_tensors(self) -> np.ndarray:
        """In kg m^2, body axes, shape (N, 3, 3)."""
        tensors = self._work_out(instant.inertia_tensor)
        getattr(tensors, "items", tensors).flags.writeable = False
        return tensors

    def __getattr__(self, name: str) -> np.ndarray:
        if not name.startswith("_") and USER_STATE + name in self._bodies.fields:
            return self._read(USER_STATE + name)
        raise AttributeError(f"the state has no attribute {name!r}", name=name, obj=self)

    def __len__(self) -> int:
        return self._bodies.count

    def __repr__(self) -> str:
        return f"<State of {len(self):,} bodies at {self._time:.6g} s>"


def _sum(index: int, name: str, doc: str) -> Any:
    def assign(self: "Loads", value: Any) -> None:
        total = self._sums[index]
        if value is not total:
            total[...] = self._vectors(f"loads.{name}", value, or_number=True)

    return property(lambda self: self._sums[index], assign, doc=doc)


class Loads:
    """The sums that force models add to. They start from zero at every stage, and all models share them."""

    __slots__ = ("_sums",)

    def __init__(self, sums: list[Any]) -> None:
        self._sums = sums

    forces = _sum(0, "forces", "At the centres of mass, in N, world axes, shape (N, 3).")
    torques = _sum(1, "torques", "In N m, world axes, shape (N, 3).")
    body_forces = _sum(2, "body_forces", "At the centres of mass, in N, body axes, shape (N, 3).")
    body_torques = _sum(3, "body_torques", "In N m, body axes, shape (N, 3).")

    def add_force(self, forces: ArrayLike, offsets: ArrayLike | None = None, frame: str = "world") -> None:
        """Add forces that act at points, and their moments.

        Parameters
        ----------
        forces : array_like, shape (3,) or (N, 3)
            In newtons.
        offsets : array_like, shape (3,) or (N, 3), optional
            Where they act, from the centre of mass, in metres.
        frame : {"world", "body"}
            The axes of `forces` and `offsets`.
        """
        first = 2 if checks.one_of("frame", frame, ("world", "body")) == "body" else 0
        vectors = self._vectors("forces", forces)
        moments = None if offsets is None else np.cross(self._vectors("offsets", offsets), vectors)
        self._sums[first] += vectors
        if moments is not None:
            self._sums[first + 1] += moments

    def _vectors(self, name: str, value: Any, or_number: bool = False) -> Any:
        total = self._sums[0]
        array = checks.real_array(name, value, total.dtype)
        return (
            array
            if or_number and not array.ndim
            else checks.require_one_or_many(name, array, (3,), len(total))
        )

    def _add(self, rows: Rows, force: Vector | None, torque: Vector | None) -> None:
        """Add to some rows, in world axes."""
        for total, vector in zip(self._sums, (force, torque), strict=False):
            if vector is not None:
                add_to(total, rows, vector)


def add_to(total: np.ndarray, rows: Rows, vector: Vector) -> None:
    """Add components to some rows of an (N, 3) array. Repeated rows add up."""
    for component, term in zip(total.T, vector, strict=True):
        if isinstance(rows, slice):
            component[rows] += term
        else:
            np.add.at(component, rows, term)
