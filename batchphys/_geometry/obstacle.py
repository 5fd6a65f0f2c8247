"""A fixed surface of triangles."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False, repr=False)
class Obstacle:
    """A static surface of triangles, from `World.add_obstacle`. Its arrays are read-only.

    Each triangle stops bodies and rays from both sides.

    Attributes
    ----------
    vertices : ndarray of float64, shape (V, 3)
        In metres and world axes: they are already scaled, turned and moved.
    faces : ndarray of int64, shape (F, 3)
        The vertices of each triangle.
    friction, restitution : float
    rolling_friction, spinning_friction : float
        In metres.
    """

    vertices: np.ndarray
    faces: np.ndarray
    friction: float
    restitution: float
    rolling_friction: float
    spinning_friction: float
