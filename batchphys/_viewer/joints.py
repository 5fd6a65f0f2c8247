"""How joints are drawn: as lines between their anchors, and as arms from bodies' centres to those."""

from typing import NamedTuple

import numpy as np

from .. import quaternion
from .._formulas.rotation import IDENTITY
from .._recording.joints import KINDS, WORLD, KeptJoints
from .._recording.ragged import renamed
from .._storage.touches import UNRECORDED

LINE_BYTES = 24
# The colour of each sort of line, and its width in pixels.
STYLES = {"cables": ((150, 85, 20), 2.0), "rods": ((60, 65, 75), 3.0), "arms": ((0, 95, 105), 1.5)}
_CABLE, _ROD, _SLIDER = map(KINDS.index, ("cable", "rod", "slider"))
_BETWEEN_ANCHORS = {"cables": _CABLE, "rods": _ROD, "arms": _SLIDER}


class Linkage(NamedTuple):
    """The joints of the bodies in a picture."""

    kinds: np.ndarray
    ends: np.ndarray  # (J, 2): places among those bodies, WORLD, or UNRECORDED for any other body
    offsets: np.ndarray

    @classmethod
    def among(cls, joints: KeptJoints, ids: np.ndarray) -> "Linkage":
        """Return these joints, for a picture of the bodies that have these ids."""
        return cls(joints.kinds, renamed(joints.bodies, ids, np.arange(len(ids))), joints.offsets)

    def only(self, chosen: np.ndarray) -> "Linkage":
        """Return those in a mask."""
        return Linkage(*(values[chosen] for values in self))

    def fixed_anchors(self) -> np.ndarray:
        """Return the points of the world that the bodies are joined to, (M, 3)."""
        return self.offsets[(self.ends[:, 0] >= 0) & (self.ends[:, 1] == WORLD), 1]

    def line_counts(self) -> np.ndarray:
        """Return how many lines each joint has."""
        return sum(self._spans().values()) + self._arms().sum(axis=1)

    def lines(self, positions: np.ndarray, attitudes: np.ndarray, posed: np.ndarray) -> dict[str, np.ndarray]:
        """Return segments (M, 2, 3) for each of `STYLES`. Those of a body that is not `posed` hold NaN."""
        centres, turns = np.full((len(posed) + 2, 3), np.nan), np.tile(IDENTITY, (len(posed) + 2, 1))
        centres[:-2][posed], turns[:-2][posed], centres[WORLD] = positions[posed], attitudes[posed], 0
        centres, arms = centres[self.ends], self._arms()
        anchors = centres + quaternion.rotate(turns[self.ends], self.offsets)
        lines = {name: anchors[chosen] for name, chosen in self._spans().items()}
        lines["arms"] = np.concatenate((lines["arms"], np.stack((centres[arms], anchors[arms]), axis=1)))
        return lines

    def _spans(self) -> dict[str, np.ndarray]:
        whole = (self.ends != UNRECORDED).all(axis=1)
        return {name: whole & (self.kinds == kind) for name, kind in _BETWEEN_ANCHORS.items()}

    def _arms(self) -> np.ndarray:
        has_arms = (self.kinds != _CABLE) & (self.kinds != _ROD)
        return has_arms[:, None] & (self.ends >= 0) & self.offsets.any(axis=2)


def worth_framing(positions: np.ndarray, linkage: Linkage | None) -> np.ndarray:
    """Return the bodies' positions, and after them the points that they hang from."""
    return positions if linkage is None else np.concatenate((positions, linkage.fixed_anchors()))
