"""What a force model is given: the state to read, and the loads to add to."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._formulas import rotation
from .._formulas.algebra import Vector
from .._storage import inertia
from .._storage.arguments import USER_STATE
from .._storage.bodies import Bodies
from .._support import checks


def _field(name: str, doc: str) -> Any:
    return property(lambda self: self._read(name), doc=doc)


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

    positions = _field("positions", "Centres of mass in metres, shape (N, 3).")
    quaternions = _field("quaternions", "Body to world, (x, y, z, w), shape (N, 4).")
    linear_velocities = _field("linear_velocities", "In m/s, world axes, shape (N, 3).")
    angular_velocities = _field("angular_velocities", "In rad/s, world axes, shape (N, 3).")
    masses = _field("masses", "In kg, shape (N,).")
    inertias = _field("inertias", "Principal moments in kg m^2, shape (N, 3).")

    @property
    def time(self) -> float:
        """In seconds."""
        return self._time

    @property
    def inertia_tensors(self) -> np.ndarray:
        """In kg m^2, body axes, shape (N, 3, 3)."""
        return inertia.tensors_of(self._bodies)

    @property
    def body_rates(self) -> np.ndarray:
        """Angular velocities in rad/s, body axes, shape (N, 3)."""
        with np.errstate(all="ignore"):
            axes = rotation.matrix(Vector(self.quaternions.T))
            return (axes.T @ Vector(self.angular_velocities.T)).to_array()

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
            array = checks.real_array(f"loads.{name}", value, total.dtype)
            total[...] = (
                array
                if array.ndim == 0
                else checks.require_one_or_many(f"loads.{name}", array, (3,), len(total))
            )

    return property(lambda self: self._sums[index], assign, doc=doc)


class Loads:
    """The sums that force models add to. They start from zero at every stage, and all models share them."""

    __slots__ = ("_sums",)

    def __init__(self, sums: list[np.ndarray]) -> None:
        self._sums = sums

    forces = _sum(0, "forces", "At the centres of mass, in N, world axes, shape (N, 3).")
    torques = _sum(1, "torques", "In N m, world axes, shape (N, 3).")
    body_forces = _sum(2, "body_forces", "At the centres of mass, in N, body axes, shape (N, 3).")
    body_torques = _sum(3, "body_torques", "In N m, body axes, shape (N, 3).")
