"""Ground that is a grid of heights."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False, repr=False)
class Terrain:
    """A static sheet of ground, from `World.add_terrain`. Its arrays are read-only.

    Each cell is two flat triangles, which share the diagonal from node (i, j) to node (i + 1, j + 1). A
    triangle with a NaN at a corner is a hole.

    Attributes
    ----------
    heights : ndarray of float64, shape (I, J)
        In metres above `origin`. Node (i, j) is ``i * spacing[0]`` along x from there, and
        ``j * spacing[1]`` along y.
    spacing : tuple of 2 floats
        Between nodes along x and along y, in metres.
    origin : tuple of 3 floats
        In metres, world axes.
    friction, restitution : float, or ndarray of shape (I, J) or (I - 1, J - 1)
        One value, or one for each node or cell. A node's holds wherever that node is the nearest.
    rolling_friction, spinning_friction : float
        In metres.
    """

    heights: np.ndarray
    spacing: tuple[float, float]
    origin: tuple[float, float, float]
    friction: float | np.ndarray
    restitution: float | np.ndarray
    rolling_friction: float
    spinning_friction: float
