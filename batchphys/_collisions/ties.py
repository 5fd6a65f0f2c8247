"""What joints mean for the rest of a collision step: who does not collide, and who must stay awake."""

import numpy as np

from .._formulas.joints.records import DISTANCE, PARAMETERS, STATES, Drive
from .._storage.joints import JointStore
from .._storage.parts import NO_ROW, PART_BITS

_ARRIVED = 1e-4  # radians or metres: a motor that is so near its target may let its bodies sleep


class Exclusions:
    """The pairs of bodies that a joint keeps from colliding, for as long as it is whole."""

    def __init__(self, joints: JointStore) -> None:
        rows = joints.table.rows
        places = np.flatnonzero((rows[1] != NO_ROW) & ~joints.table.collide)
        keys = _keys(*rows[:, places])
        order = np.argsort(keys)
        self._joints, self._places, self._keys = joints, places[order], keys[order]

    def cover(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Say which of some pairs of rows are among them."""
        keys = self._keys[STATES.of_array(self._joints.states).broken[self._places] == 0]
        wanted = _keys(first, second)
        return np.append(keys, -1)[keys.searchsorted(wanted)] == wanted


def _keys(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.minimum(first, second).astype(np.int64) << PART_BITS | np.maximum(first, second)


def driven_rows(joints: JointStore) -> np.ndarray:
    """Return the bodies that a motor or a winch is still moving, however slowly."""
    joint, state = PARAMETERS.of_array(joints.table.parameters), STATES.of_array(joints.states)
    goal = np.clip(joint.target, joint.lower, joint.upper)
    goal = np.where(joint.drive == Drive.SPEED, np.where(joint.target > 0, joint.upper, joint.lower), goal)
    powered = (joint.drive == Drive.POSITION) | ((joint.drive == Drive.SPEED) & (joint.target != 0))
    driven = powered & (joint.max_effort > 0) & (np.abs(goal - state.coordinate) > _ARRIVED)
    driven |= (joints.table.forms == DISTANCE) & (state.coordinate != joint.upper)
    rows = joints.table.rows[:, driven & (state.has_run > 0) & (state.broken == 0)]
    return rows[rows != NO_ROW]
