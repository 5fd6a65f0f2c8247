"""Follow a world's joints from frame to frame, and note only what changes."""

import numpy as np

from .._storage.joints import JointTable
from .._storage.simulation import Simulation
from .._support.interrupts import uninterrupted
from .joints import JOINT_TABLES, SWITCHES, KeptJoints


class JointLog:
    """Gives each joint a number. Joints have no ids, so one is known by its kind, bodies and anchors."""

    def __init__(self, simulation: Simulation) -> None:
        self._simulation = simulation
        self._table: JointTable | None = None
        self._places = np.zeros(0, np.intp)  # in that table, of the joints that are followed
        self._keys = self._numbers = np.zeros(0, np.int64)  # of the distinct ones, in the order of the keys
        self._which = np.zeros(0, np.intp)  # of those, for each place
        self._holding = np.zeros(0, bool)  # in the last frame, for each distinct one
        self._new: list[KeptJoints] = []
        self._switches: list[np.ndarray] = []
        self.count = 0

    def capture(self, frame: int, ids: np.ndarray) -> None:
        """Note the joints that these bodies have in a frame."""
        joints = self._simulation.joints
        if not (joints or self.count):
            return
        if joints.table is not self._table:
            with uninterrupted():
                self._follow_table(frame, ids)
        holding = np.zeros_like(self._holding)
        holding[self._which[~joints.broken()[self._places]]] = True
        if (switched := holding != self._holding).any():
            with uninterrupted():
                self._switch(frame, switched)
                self._holding = holding

    def tables(self) -> dict[str, np.ndarray]:
        """Return the entries since the last `clear`, or no tables if there has been no joint."""
        if not self.count:
            return {}
        tables = {
            name: np.concatenate([np.empty((0, *item), dtype), *(joints[index] for joints in self._new)])
            for index, (name, (dtype, item)) in enumerate(JOINT_TABLES.items())
        }
        return tables | {SWITCHES: np.concatenate([np.empty((0, 2), np.int64), *self._switches])}

    def clear(self) -> None:
        """Drop the entries, which have been written."""
        self._new, self._switches = [], []

    def _follow_table(self, frame: int, ids: np.ndarray) -> None:
        joints = KeptJoints.of_world(self._simulation)
        places = np.flatnonzero(joints.touching(ids))
        keys, first, which = np.unique(joints.only(places).keys(), return_index=True, return_inverse=True)
        numbers, holding = np.full(len(keys), -1, np.int64), np.zeros(len(keys), bool)
        if len(self._keys):
            _, now, before = np.intersect1d(keys, self._keys, assume_unique=True, return_indices=True)
            numbers[now], holding[now] = self._numbers[before], self._holding[before]
            self._holding[before] = False
            self._switch(frame, self._holding)  # those that have been removed
        new = np.flatnonzero(numbers < 0)
        new = new[np.argsort(first[new])]  # in the world's order
        numbers[new] = self.count + np.arange(len(new))
        if len(new):
            self._new.append(joints.only(places[first[new]]))
        self._table, self.count = self._simulation.joints.table, self.count + len(new)
        self._places, self._keys, self._which = places, keys, which
        self._numbers, self._holding = numbers, holding

    def _switch(self, frame: int, switched: np.ndarray) -> None:
        if switched.any():
            numbers = np.sort(self._numbers[switched])
            self._switches.append(np.column_stack((np.full_like(numbers, frame), numbers)))
