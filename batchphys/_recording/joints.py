"""What a recording keeps of joints: each one once, and the frames in which it starts and stops holding."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .._formulas.joints.records import PARAMETERS
from .._storage.parts import NO_ROW
from .._storage.simulation import Simulation

KINDS = ("cable", "rod", "ball_joint", "hinge", "slider", "weld")  # files hold their places
WORLD = -1  # in place of the id of a second body
# Each is the type, and the shape of one entry.
JOINT_TABLES: dict[str, tuple[Any, tuple[int, ...]]] = {
    "joints/kinds": (np.int64, ()),
    "joints/bodies": (np.int64, (2,)),
    "joints/offsets": (np.float64, (2, 3)),
}
SWITCHES = "joints/switches"  # (S, 2): a frame, and a joint that starts to hold in it, or stops if it did


class KeptJoints(NamedTuple):
    """Some joints, in the order of `JOINT_TABLES`."""

    kinds: np.ndarray
    bodies: np.ndarray  # ids
    offsets: np.ndarray

    @classmethod
    def of_world(cls, simulation: Simulation) -> "KeptJoints":
        """Return all of a world's, the broken ones too."""
        table = simulation.joints.table
        batches = table.batches.values()
        kinds = np.repeat(
            np.array([KINDS.index(x.kind) for x in batches], np.int64), [x.size for x in batches]
        )
        ids = np.where(table.rows == NO_ROW, WORLD, simulation.bodies.ids[table.rows]).astype(np.int64)
        offsets = table.parameters[:, np.array(PARAMETERS.columns.offsets)].astype(np.float64)
        return cls(kinds, ids.T, offsets)

    @classmethod
    def of_tables(cls, tables: Mapping[str, Any]) -> "KeptJoints":
        """Return all that a recording ever had."""
        return cls(*(tables[name] for name in JOINT_TABLES))

    def only(self, chosen: np.ndarray) -> "KeptJoints":
        """Return those in a mask, or at some places."""
        return KeptJoints(*(values[chosen] for values in self))

    def touching(self, ids: np.ndarray) -> np.ndarray:
        """Return which have one of these bodies at either end."""
        first, second = np.isin(self.bodies, ids).T
        return first | second

    def keys(self) -> np.ndarray:
        """Return the bytes of each, as one value that can be sorted."""
        numbers = np.column_stack((self.kinds, self.bodies, self.offsets.reshape(-1, 6).view(np.int64)))
        return np.ascontiguousarray(numbers).view(f"V{numbers.itemsize * numbers.shape[1]}")[:, 0]


def holding_at(tables: Mapping[str, Any], frame: int) -> np.ndarray:
    """Return which of a recording's joints hold in a frame."""
    frames, joints = tables[SWITCHES].T
    return np.bincount(joints[frames <= frame], minlength=len(tables["joints/kinds"])) % 2 == 1


def most_at_once(tables: Mapping[str, Any], weights: np.ndarray) -> int:
    """Return the greatest sum of the joints' whole `weights`, over those that hold in one frame."""
    frames, joints = tables[SWITCHES][np.lexsort(tables[SWITCHES].T)].T
    earlier = np.arange(len(joints)) - joints.searchsorted(joints)  # switches of the same joint
    return int(np.bincount(frames, np.where(earlier % 2, -1, 1) * weights[joints]).cumsum().max(initial=0))


def selected_joints(tables: Mapping[str, Any], frames: np.ndarray, ids: np.ndarray) -> dict[str, np.ndarray]:
    """Return the tables for some rising frames and some bodies, or none if those have no joints."""
    joints = KeptJoints.of_tables(tables)
    kept = joints.touching(ids)
    old_frames, old_joints = tables[SWITCHES].T
    switches = np.column_stack((frames.searchsorted(old_frames), (kept.cumsum() - 1)[old_joints]))
    switches = switches[kept[old_joints] & (switches[:, 0] < len(frames))].astype(np.int64)
    return (
        {**dict(zip(JOINT_TABLES, joints.only(kept), strict=True)), SWITCHES: switches} if kept.any() else {}
    )
