"""A fixed surface of triangles."""

from dataclasses import dataclass

import numpy as np

from .._support import checks
from .grid_checks import FARTHEST
from .piece import Piece

_BLOCK = 2**12  # triangles; the first block nearly always has one with an area


@dataclass(frozen=True, eq=False, repr=False)
class Obstacle(Piece):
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

    def __repr__(self) -> str:
        count = len(self.faces)
        return f"<Obstacle: {count:,} triangle{'s' * (count != 1)}; {self._extent()} m>"

    @property
    def _bounds(self) -> np.ndarray:  # type: ignore[override]
        return _box_of(self.vertices)


def obstacle_of(label: str, vertices: np.ndarray, faces: np.ndarray, **coefficients: float) -> Obstacle:
    """Return an obstacle that keeps these very arrays, or say what is wrong with it."""
    if not len(faces):
        raise ValueError(f"{label} must have at least one triangle; it has none")
    if faces.min() < 0 or faces.max() >= len(vertices):
        raise ValueError(f"{label} has triangles that use vertices that it does not have")
    if not np.abs(_box_of(vertices)).max() <= FARTHEST:
        raise ValueError(f"{label} must have finite vertices within {FARTHEST:g} m, once scaled and moved")
    corners = (vertices[faces[first : first + _BLOCK].T] for first in range(0, len(faces), _BLOCK))
    if not any(np.cross(b - a, c - a).any() for a, b, c in corners):
        raise ValueError(f"{label} must have a triangle with an area; all are points or lines")
    checked = {
        name: checks.number(name, value, least=0, most=1 if name == "restitution" else np.inf)
        for name, value in coefficients.items()
    }
    vertices.flags.writeable = faces.flags.writeable = False
    return Obstacle(vertices, faces, **checked)


def _box_of(points: np.ndarray) -> np.ndarray:
    # Column by column is several times as fast as along the first axis.
    return np.array([(column.min(), column.max()) for column in points.T]).T
