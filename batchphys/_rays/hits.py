"""What users get from casting rays."""

from dataclasses import dataclass

import numpy as np

from .._formulas.rays.ray import NOTHING, SCENERY


@dataclass(frozen=True, eq=False, repr=False)
class Hits:
    """What each ray met first, from `World.raycast`. The leading axes are those of the rays.

    Attributes
    ----------
    distances : ndarray, shape (...)
        In metres. A miss is at infinity. A ray that starts inside a body or under a plane has 0.
    rows : ndarray of int, shape (...)
        The row of the body, or -1 for scenery. A miss has -2**31, which raises if it is used as an index.
    normals : ndarray, shape (..., 3)
        Unit vectors in world axes, on the side that the ray came from. They are NaN for a miss, and point
        back along a ray that starts inside.
    points : ndarray, shape (..., 3)
        In metres, world axes. They are NaN for a miss.
    """

    distances: np.ndarray
    rows: np.ndarray
    normals: np.ndarray
    points: np.ndarray

    def __repr__(self) -> str:
        missed, scenery = (np.count_nonzero(self.rows == x) for x in (NOTHING, SCENERY))
        bodies = self.rows.size - missed - scenery
        return f"<Hits: {bodies:,} on bodies, {scenery:,} on scenery, {missed:,} missed>"
