"""A surface as a file gives it, and its triangles."""

from typing import NamedTuple

import numpy as np

from .._support.extras import require

_FOLDED = 1e-9  # of a polygon's area: less than this, facing backwards, is rounding along a straight side


class Polygons(NamedTuple):
    """Faces with any number of corners."""

    vertices: np.ndarray  # (V, 3)
    corners: np.ndarray  # (C,): the vertices of one face after another
    sizes: np.ndarray  # (F,): the number of corners of each face
    unit: float = 1.0  # in metres, if the file says
    may_be_cut: bool = False  # nothing shows that the file is whole

    @property
    def doubt(self) -> str:
        """What to add to an error that a file which ends early would cause."""
        return ". The file may be truncated" if self.may_be_cut else ""

    @classmethod
    def of_triangles(cls, vertices: np.ndarray, triangles: np.ndarray) -> "Polygons":
        """Return the faces (F, 3)."""
        return cls(np.array(vertices, np.float64), np.ravel(triangles), np.full(len(triangles), 3))


def triangulated(polygons: Polygons) -> np.ndarray:
    """Return triangles (T, 3) in the order of the faces: a fan for each, unless that would fold over."""
    corners, sizes = polygons.corners.astype(np.int64), polygons.sizes.astype(np.int64)
    if (sizes == 3).all():
        return corners.reshape(-1, 3)
    starts, counts = sizes.cumsum() - sizes, np.maximum(sizes - 2, 0)
    firsts, owners = counts.cumsum() - counts, np.repeat(np.arange(len(sizes)), counts)
    second = starts[owners] + 1 + np.arange(len(owners)) - firsts[owners]
    triangles = corners[np.column_stack((starts[owners], second, second + 1))]

    points = polygons.vertices / (np.abs(polygons.vertices).max() or 1)  # so that no area overflows
    a, b, c = points[triangles.T]
    areas, normals = np.cross(b - a, c - a), np.zeros((len(sizes), 3))
    np.add.at(normals, owners, areas)
    folded = (areas * normals[owners]).sum(axis=1) < -_FOLDED * (normals**2).sum(axis=1)[owners]
    for face in np.unique(owners[folded]):
        outline = corners[starts[face] : starts[face] + sizes[face]]
        pieces = _split_concave(points[outline], normals[face])
        triangles[firsts[face] : firsts[face] + counts[face]] = outline[pieces]
    return triangles


def _split_concave(outline: np.ndarray, normal: np.ndarray) -> np.ndarray:
    manifold3d = require("manifold3d", "mesh", "A mesh with concave faces")
    along = np.argmax(np.abs(normal))
    across = [(along + 1) % 3, (along + 2) % 3][:: 1 if normal[along] > 0 else -1]  # to run anticlockwise
    return np.asarray(manifold3d.triangulate([np.ascontiguousarray((outline - outline[0])[:, across])]))
