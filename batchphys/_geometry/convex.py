"""The convex hull of points, from Qhull, and its flat faces."""

from typing import NamedTuple

import numpy as np

_COPLANAR = 1 - 1e-9  # a cosine; wide enough for the float32 vertices of an STL file
_BENT = 1e-3  # radians: triangles that are each coplanar with the next, but differ by this, form a curve

# Qhull's time grows at least as the square of the corners of a flat face, and passes a second at this many.
_SLOW_CORNERS = 3000
_SAMPLED = 8  # one point in this many shows whether there are such faces
_LARGE_FACE = 256  # triangles; this bounds how many faces get a pass over all the points
_IN_PLANE = 2e-7  # of the largest coordinate: the rounding of float32
_TRUSTED = 1 - 1e-4  # a cosine: joggling turns the normal of a sliver by more than this


class Triangles(NamedTuple):
    """The surface of a convex hull."""

    corners: np.ndarray  # (T, 3): rows of the points, in either winding
    neighbours: np.ndarray  # (T, 3): triangles
    normals: np.ndarray  # (T, 3): outwards


def hull_of_points(points: np.ndarray) -> Triangles:
    """Return the hull. It is exact unless it has flat faces with thousands of corners."""
    if len(points) > _SLOW_CORNERS:
        sample = np.random.default_rng(0).permutation(points)[::_SAMPLED]
        corners = np.bincount(flat_faces(_qhull(sample, "QJ"))) * float(_SAMPLED)
        if (corners[corners > _LARGE_FACE] ** 2).sum() > _SLOW_CORNERS**2:
            return _joggled_hull(points)
    return _qhull(points, None)


def flat_faces(hull: Triangles) -> np.ndarray:
    """Return the number of the flat face that each triangle is part of."""
    from scipy.sparse import coo_matrix
    from scipy.sparse.csgraph import connected_components

    _, neighbours, normals = hull
    first, side = np.nonzero(np.einsum("ti,tni->tn", normals, normals[neighbours]) > _COPLANAR)
    second = neighbours[first, side]
    if not len(first):
        return np.arange(len(normals))

    def components(kept: np.ndarray) -> np.ndarray:
        graph = coo_matrix((np.ones(kept.sum()), (first[kept], second[kept])), shape=(len(normals),) * 2)
        return connected_components(graph, directed=False)[1]

    face_of = components(np.ones(len(first), bool))
    leaders = np.unique(face_of, return_index=True)[1]
    strays = np.linalg.norm(normals - normals[leaders[face_of]], axis=1) > _BENT
    if not strays.any():
        return face_of
    is_bent, cells = np.isin(face_of, face_of[strays]), np.round(normals / _BENT)
    return components(~is_bent[first] | (cells[first] == cells[second]).all(axis=1))


def _qhull(points: np.ndarray, options: str | None) -> Triangles:
    from scipy.spatial import ConvexHull

    hull = ConvexHull(points, qhull_options=options)
    return Triangles(hull.simplices, hull.neighbors, hull.equations[:, :3].copy())


def _joggled_hull(points: np.ndarray) -> Triangles:
    """Have Qhull move each point a little, the same way each time, so that it has no triangles to merge.

    The normals are then taken from the true points again, and slivers get that of the face that they lie in.
    """
    hull = corners, _, normals = _qhull(points, "QJ")
    a, b, c = points[corners.T]
    areas = np.cross(b - a, c - a)
    along, sizes = (areas * normals).sum(axis=1), np.linalg.norm(areas, axis=1)
    areas *= np.sign(along)[:, None]
    trusted = np.abs(along) > _TRUSTED * sizes
    normals[trusted] = areas[trusted] / sizes[trusted, None]

    face_of, tolerance = flat_faces(hull), _IN_PLANE * np.abs(points).max()
    for face in np.flatnonzero(np.bincount(face_of) > _LARGE_FACE):
        normal = areas[face_of == face].sum(axis=0)
        normal /= np.linalg.norm(normal)
        heights = points @ normal
        normals[(heights > heights.max() - tolerance)[corners].all(axis=1)] = normal
    return hull
