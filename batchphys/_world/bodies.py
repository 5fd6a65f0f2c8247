"""Adding, reading, changing and removing bodies."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._geometry.shapes import Shape
from .._models.masses import state_at
from .._stepping.failures import failure_names
from .._storage import arguments, changes, shapes
from .._storage.claims import READING, Use, with_claim
from .._storage.selection import Group, Where, select_rows
from .base import WorldBase, edit

_COPY = Use("copy bodies", READING)
_OF_MASS = ("masses", "inertias", "inertia_tensors")


def _live(name: str, doc: str) -> Any:
    @edit(f"assign {name}")
    def assign(self: WorldBase, value: ArrayLike) -> None:
        bodies = self._simulation.bodies
        if value is None:
            raise TypeError(f"{name} must be an array; got None")
        if value is not bodies.live(name):  # as after `+=`
            bodies.write(
                name, bodies.everyone, arguments.convert(bodies, {name: value}, bodies.count)[0][name]
            )

    doc += " Live and writable; assigning copies into it. Fetch it again after `add` or `remove`."
    return property(lambda self: self._simulation.bodies.live(name), assign, doc=doc)


def _parameter(name: str, doc: str) -> Any:
    def refuse(self: WorldBase, value: Any) -> None:
        raise AttributeError(f"{name} is read-only; change it with world.set(where, {name}=...)")

    def read(self: WorldBase) -> np.ndarray:
        simulation = self._simulation
        return getattr(state_at(simulation), name) if name in _OF_MASS else simulation.bodies.read(name)

    return property(read, refuse, doc=f"{doc} Read-only; change it with `set`.")


class WorldBodies(WorldBase):
    """The part of `World` that holds bodies."""

    __slots__ = ()

    positions = _live("positions", "Centres of mass in metres, shape (N, 3).")
    quaternions = _live("quaternions", "Unit quaternions, body to world, (x, y, z, w), shape (N, 4).")
    linear_velocities = _live("linear_velocities", "In m/s, world axes, shape (N, 3).")
    angular_velocities = _live("angular_velocities", "In rad/s, world axes, shape (N, 3).")

    masses = _parameter("masses", "In kg, as any mass models now give them, shape (N,).")
    inertias = _parameter("inertias", "Principal moments in kg m^2, shape (N, 3).")
    inertia_tensors = _parameter("inertia_tensors", "In kg m^2, body axes, shape (N, 3, 3).")
    linear_damping = _parameter("linear_damping", "The share of velocity lost per second, shape (N,).")
    angular_damping = _parameter("angular_damping", "The share of spin lost per second, shape (N,).")
    gravity_scale = _parameter("gravity_scale", "Factors on the world's gravity, shape (N,).")
    linear_locks = _parameter("linear_locks", "The world axes that a body cannot move along, shape (N, 3).")
    angular_locks = _parameter("angular_locks", "The world axes that a body cannot turn about, shape (N, 3).")
    kinematic = _parameter("kinematic", "Which bodies only `move_kinematic` moves, shape (N,).")
    friction = _parameter("friction", "Factors on the friction of each contact, shape (N,).")
    restitution = _parameter("restitution", "Factors on the restitution of each contact, shape (N,).")
    rolling_friction = _parameter("rolling_friction", "Factors on rolling and spinning friction, shape (N,).")
    environments = _parameter("environments", "Each body's environment, or -1 for all: int64, shape (N,).")
    layers = _parameter("layers", "Bit masks of the layers that each body is in: int64, shape (N,).")
    collides_with = _parameter("collides_with", "Bit masks of the layers that it meets: int64, shape (N,).")

    @edit("add bodies")
    def add(
        self,
        *,
        positions: ArrayLike | None = None,
        quaternions: ArrayLike | None = None,
        linear_velocities: ArrayLike | None = None,
        angular_velocities: ArrayLike | None = None,
        masses: ArrayLike | None = None,
        inertias: ArrayLike | None = None,
        inertia_tensors: ArrayLike | None = None,
        shape: Shape | None = None,
        densities: ArrayLike | None = None,
        count: int | None = None,
        name: str | None = None,
        **fields: Any,
    ) -> Group:
        """Add bodies after the existing ones. Each field is one value, or one per body.

        By default a body is at rest at the origin, with unit mass and unit moments.

        Parameters
        ----------
        positions : array_like, shape (3,) or (n, 3)
            Centres of mass, in metres.
        quaternions : array_like of shape (4,) or (n, 4), or Rotation
            Body to world, (x, y, z, w). They are normalised.
        linear_velocities, angular_velocities : array_like, shape (3,) or (n, 3)
            In m/s and rad/s, world axes.
        masses : float or array_like, shape (n,)
            In kg. Zero makes a body static, unless it is kinematic.
        inertias : float or array_like, shape (3,) or (n, 3)
            Principal moments about the body's X, Y and Z, in kg m^2.
        inertia_tensors : array_like, shape (3, 3) or (n, 3, 3)
            In place of `inertias`: symmetric tensors in body axes, about the centre of mass.
        shape : Sphere, Box, Capsule, Cylinder, Cone, Mesh or Compound
            For contact, rays and drawing. It gives the inertia, unless that is given too.
        densities : float or array_like, shape (n,)
            In place of `masses`, for bodies with a shape, in kg/m^3.
        count : int, optional
            The number of bodies, if no field shows it.
        name : str, optional
            Keeps the handle in `groups`.
        **fields
            Those below, and state from `add_state` by its name.

        Other Parameters
        ----------------
        linear_damping, angular_damping : float or array_like, shape (n,)
            The share of velocity and of spin lost per second, in [0, 1]. Default 0.
        gravity_scale : float or array_like, shape (n,)
            A factor on the world's gravity. Default 1.
        linear_locks, angular_locks : bool or array_like of bool, shape (3,) or (n, 3)
            The world axes that the body cannot move along, and turn about.
        kinematic : bool or array_like of bool, shape (n,)
            Only `move_kinematic` and `set` move such a body.
        friction, restitution, rolling_friction : float or array_like, shape (n,)
            Factors on the values of each plane and of `Collisions`; the last scales spinning friction too.
            Default 1.
        environments : int or array_like of int, shape (n,)
            Bodies in different environments never collide. From 0 to 2**31 - 1; the default, -1, meets all.
        layers, collides_with : int or array_like of int, shape (n,)
            Masks of 64 bits. Two bodies collide if each one's `layers` share a bit with the other's
            `collides_with`. The defaults are 1 and -1, which is every bit. Planes ignore them.

        Returns
        -------
        Group
            A handle to the new bodies.
        """
        given = {
            "positions": positions,
            "quaternions": quaternions,
            "linear_velocities": linear_velocities,
            "angular_velocities": angular_velocities,
            "masses": masses,
            "inertias": inertias,
            "inertia_tensors": inertia_tensors,
            "shape": shape,
            "densities": densities,
        }
        return changes.add(self._simulation, given | fields, count, name)

    @edit("set bodies")
    def set(self, where: Where = None, *, like: Any = None, **fields: Any) -> None:
        """Change fields of bodies, and wake them.

        A new pose or velocity, or no field at all, also restarts them: they are no longer `stopped` or
        `clamped`, and their events can happen again. An inertia that came from a shape follows a new mass.
        Their joints then forget their loads. A new pose, or no field, also mends those that have broken.

        Parameters
        ----------
        where : index or Group, optional
            A mask, a slice, rows or a handle. By default, all bodies.
        like : (World, index or Group), optional
            First make them restarted copies of one body, or of one each, from this or another world: motion,
            mass, shape and all other fields of `add`, except that they stay in their own `environments`.
            State that only this world has gets its default. No joint is copied: they keep their own, reset.
        **fields
            Any field of `add`: one value, or one for each body selected.
        """
        simulation = self._simulation
        rows = select_rows(simulation.bodies, where)
        if like is None:
            changes.change(simulation, rows, fields)
        elif isinstance(like, tuple) and len(like) == 2 and isinstance(like[0], WorldBase):
            source = like[0]._simulation

            def copy() -> None:
                changes.copy(simulation, rows, source, select_rows(source.bodies, like[1], "like"), fields)

            with_claim({} if source is simulation else source.claims, _COPY, copy, (), {})
        elif "like" in simulation.user_state:
            changes.change(simulation, rows, {"like": like, **fields})
        else:
            raise TypeError(f"like must be a pair (world, rows); got {like!r}")

    @edit("remove bodies")
    def remove(self, where: Where) -> None:
        """Remove bodies. The rest keep their order, and handles follow them.

        Parameters
        ----------
        where : index or Group
            A mask, a slice, rows or a handle. None is all bodies.
        """
        simulation = self._simulation
        changes.remove(simulation, select_rows(simulation.bodies, where))

    def shapes(self, where: Where = None) -> list[Shape | None]:
        """Return the shape of each body, or None for one that has none.

        Parameters
        ----------
        where : index or Group, optional
            A mask, a slice, rows or a handle. By default, all bodies.

        Returns
        -------
        list of Shape or None
            Each has one size, and can be given to `add` or `set`. Bodies that are alike share one object.
        """
        return shapes.of_each(self._simulation, select_rows(self._simulation.bodies, where))

    def shape_groups(self, where: Where = None) -> list[tuple[Shape | None, np.ndarray]]:
        """Return the shapes of bodies as arrays: one for each kind, mesh or compound that they have.

        Parameters
        ----------
        where : index or Group, optional
            A mask, a slice, rows or a handle. By default, all bodies.

        Returns
        -------
        list of (Shape or None, ndarray of int)
            A shape with one size for each of its bodies, and their rows, in the order of `where`.
        """
        return shapes.grouped(self._simulation, select_rows(self._simulation.bodies, where))

    @property
    def groups(self) -> Mapping[str, Group]:
        """The handles of the calls of `add` that had a `name`."""
        return MappingProxyType(self._simulation.groups)

    @property
    def asleep(self) -> np.ndarray:
        """Which bodies sleep: a read-only mask, shape (N,)."""
        return frozen(self._simulation.asleep())

    @property
    def clamped(self) -> np.ndarray:
        """Whose turn the clamp has limited since it was added or restarted: a read-only mask, shape (N,).

        ``world.set(world.clamped)`` clears it.
        """
        return frozen(self._simulation.bodies.read("clamped").copy())

    @property
    def nonfinite(self) -> np.ndarray:
        """Whose state holds a NaN or an infinity: a read-only mask, shape (N,). `set` recovers them."""
        return frozen(self._simulation.nonfinite())

    @property
    def failed(self) -> np.ndarray:
        """Which bodies could not go on: a read-only mask, shape (N,).

        They are `stopped` in their last good state, until `set` restarts them.
        """
        return frozen(self._simulation.bodies.read("failures") > 0)

    @property
    def failures(self) -> np.ndarray:
        """Why each body has `failed`: "mass", "chatter", "delay" or "tolerance", or else "". Shape (N,)."""
        return frozen(failure_names(self._simulation.bodies))

    @property
    def substeps(self) -> np.ndarray:
        """How many `Adaptive` has taken for each body since it was added or restarted: int64, shape (N,).

        Rejected ones do not count. Under the other methods it is zero.
        """
        return frozen(self._simulation.bodies.read("substep_counts").astype(np.int64))


def frozen(array: np.ndarray) -> np.ndarray:
    """Make a result read-only, so that writing to it cannot seem to change the world."""
    array.flags.writeable = False
    return array
