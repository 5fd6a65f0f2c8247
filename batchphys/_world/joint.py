"""The handle of a batch of joints."""

from typing import Any

import numpy as np

from .._formulas.joints.geometry import HAS_COORDINATE
from .._formulas.joints.records import DISTANCE, HINGE, SLIDER, STATES, JointState
from .._joints import arguments, readings
from .._joints.kinds import KINDS
from .._storage.bodies import Rows, count_of
from .._storage.joints import FORM_OF, RESTORED
from .._storage.parts import NO_ROW
from .._storage.selection import Group, Where, select_among
from .._storage.simulation import Simulation
from .._support.interrupts import in_full
from .base import edit

_COORDINATES = {DISTANCE: "lengths", HINGE: "angles", SLIDER: "travels"}


class Joints:
    """A handle to the n joints of one call of `World.add_joint`. ``len`` counts those that are left.

    The arrays are copies, in the order in which the joints were made. Removing some closes up the rest.
    """

    __slots__ = ("_identity", "_name", "_simulation", "_world")

    def __init__(self, simulation: Simulation, name: str) -> None:
        self._simulation, self._name = simulation, name
        self._identity = simulation.joints.table.batches[name].identity

    def _is_in(self, simulation: Simulation) -> bool:
        batch = simulation.joints.table.batches.get(self._name)
        return simulation is self._simulation and batch is not None and batch.identity is self._identity

    @property
    def _span(self) -> slice:
        if not self._is_in(self._simulation):
            raise ValueError(f"the joints {self._name!r} have been removed")
        self._simulation.bodies.reads += 1  # or else `evaluate` would keep what a function read here
        return self._simulation.joints.table.span(self._name)

    @property
    def _state(self) -> JointState:
        return STATES.of_array(self._simulation.joints.states[self._span])

    def _places(self, where: Where) -> Rows:
        if isinstance(where, Group) or (
            isinstance(where, list | tuple) and any(isinstance(part, Group) for part in where)
        ):
            raise TypeError(
                "where must choose among the joints, not bodies; try np.isin(joints.first, group)"
            )
        return select_among(len(self), where, "where", "places among {} joints")

    @property
    def name(self) -> str:
        """The key in `World.joints`."""
        return self._name

    @property
    def kind(self) -> type:
        """`Cable`, `Rod`, `BallJoint`, `Hinge`, `Slider` or `Weld`."""
        _ = self._span
        return KINDS[self._simulation.joints.table.batches[self._name].kind]

    @property
    def first(self) -> np.ndarray:
        """The current rows of the first bodies: integers, shape (n,)."""
        return self._simulation.joints.table.rows[0, self._span].astype(np.intp)

    @property
    def second(self) -> np.ndarray:
        """Those of the second bodies, with -1 for the world. As an index, -1 would be the last body."""
        return self._simulation.joints.table.rows[1, self._span].astype(np.intp)

    @property
    def anchors(self) -> np.ndarray:
        """Where the first anchor and the second now are, in metres, world axes, shape (n, 2, 3)."""
        return readings.anchors(self._simulation, self._span)

    @property
    def forces(self) -> np.ndarray:
        """The mean force on the first body over its last step, in N, world axes, shape (n, 3).

        The second body gets the opposite. It includes a motor's and a limit's. Sleepers keep theirs.
        """
        return self._state.force.to_array()

    @property
    def torques(self) -> np.ndarray:
        """The same for the torque about the first anchor, in N m, world axes, shape (n, 3)."""
        return self._state.torque.to_array()

    @property
    def broken(self) -> np.ndarray:
        """Which have broken, and so hold nothing: a mask, shape (n,)."""
        return self._state.broken > 0

    @property
    def lengths(self) -> np.ndarray:
        """The distance between the anchors of each cable or rod, in metres, shape (n,)."""
        return self._coordinates("lengths").values

    @property
    def angles(self) -> np.ndarray:
        """The angle of each hinge, with its whole turns, in radians, shape (n,)."""
        return self._coordinates("angles").values

    @property
    def travels(self) -> np.ndarray:
        """The travel of each slider, in metres, shape (n,)."""
        return self._coordinates("travels").values

    @property
    def rates(self) -> np.ndarray:
        """How fast the `lengths`, the `angles` or the `travels` change, in m/s or rad/s, shape (n,)."""
        return self._coordinates("rates").rates

    def _coordinates(self, wanted: str) -> readings.Coordinates:
        form = FORM_OF[self.kind._kind]  # type: ignore[attr-defined]
        if form not in HAS_COORDINATE or wanted not in ("rates", _COORDINATES[form]):
            instead = _COORDINATES.get(form, "forces and anchors")
            raise AttributeError(f"a {self.kind.__name__} has no {wanted}; it has {instead}")
        return readings.coordinates(self._simulation, self._name)

    @edit("change joints")
    def set(self, where: Where = None, **parameters: Any) -> None:
        """Change parameters for the steps to come, and wake the bodies of the joints that differ.

        Parameters
        ----------
        where : index, optional
            A mask, a slice or places among these joints. By default all.
        **parameters
            One value, or one for each chosen joint, as the kind takes them: `length`, `limits`,
            `target_speed`, `target_position`, `max_effort`, `max_speed`, `break_force` or `break_torque`.
            A target replaces the motor's last one, of either sort. ``max_effort=0`` lets a joint run free.
        """
        simulation, kind, places = self._simulation, self.kind, self._places(where)
        settable, name = kind._settable, kind._kind  # type: ignore[attr-defined]
        if unknown := [key for key in parameters if key not in settable]:
            raise TypeError(
                f"{unknown[0]} cannot be set on a {kind.__name__}; these can: {', '.join(settable)}"
            )
        if missing := [key for key, value in parameters.items() if value is None]:
            raise TypeError(f"{missing[0]} must hold real numbers; got None")
        values = arguments.checked(name, parameters, count_of(places), simulation.bodies.dtype)
        columns, table = arguments.columns_of(name, values), simulation.joints.table
        stored, woken = table.parameters[self._span], np.zeros(0, np.intp)
        if simulation.sleep and columns:
            differ = np.any([stored[places, column] != value for column, value in columns.items()], axis=0)
            woken = table.rows[:, self._span][:, places][:, differ]

        def write() -> None:
            for column, value in columns.items():
                stored[places, column] = value
            simulation.wake(woken[woken != NO_ROW])

        in_full(write)

    def __len__(self) -> int:
        return count_of(self._span) if self._is_in(self._simulation) else 0

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Joints):
            return NotImplemented
        mine, theirs = ((x._simulation, x._name, x._identity) for x in (self, other))
        return mine == theirs

    def __hash__(self) -> int:
        return hash(self._name)

    def __getstate__(self) -> tuple[Any, ...]:
        # As a `Group` does, it then belongs to the world that it is pickled beside.
        return self._simulation.bodies.owner(), self._name, self._is_in(self._simulation)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._world, self._name, alive = state
        self._identity = RESTORED if alive else None

    def __copy__(self) -> "Joints":
        return self  # or else it would expect its world to be a copy too

    def __getattr__(self, name: str) -> Any:
        if name == "_simulation":  # found late, since the world may be rebuilt after this
            return self._world._simulation
        if name in (*_COORDINATES.values(), "rates"):  # the property's own error, which Python has dropped
            self._coordinates(name)
        raise AttributeError(f"joints have no attribute {name!r}", name=name, obj=self)

    def __repr__(self) -> str:
        if not self._is_in(self._simulation):
            return f"<Joints {self._name!r}, removed>"
        broken = np.count_nonzero(self.broken)
        tail = f", {broken:,} broken" if broken else ""
        return f"<Joints {self._name!r}: {len(self):,} of kind {self.kind.__name__}{tail}>"
