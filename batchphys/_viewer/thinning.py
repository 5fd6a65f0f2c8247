"""Cut scenery down to a number of triangles. Detail is even within a focus, and falls off with distance."""

import math
from typing import NamedTuple

import numpy as np

from .._geometry.grid_checks import whole_triangles
from .._geometry.terrain import Terrain

_SAMPLE = 10_000  # triangles, from which a mesh's area is estimated
_COARSER = 1.2  # at least, in each round; a round costs a sort, and each leaves 30% fewer triangles
_KEY_BITS = 21  # for each axis, in one int64


class Focus(NamedTuple):
    """A ball in the world."""

    centre: np.ndarray
    radius: float

    def squeezed(self, offsets: np.ndarray) -> np.ndarray:
        """Return offsets from the centre in a measure by which equal steps deserve equal detail."""
        return np.arcsinh(offsets / self.radius)


def grid_triangles(terrain: Terrain, most: int, focus: Focus) -> tuple[np.ndarray, np.ndarray]:
    """Return vertices in world axes, and faces. The vertices are nodes, and the grid keeps its outline."""
    cells = [nodes - 1 for nodes in terrain.heights.shape]
    fewer = min(*cells, max(math.isqrt(most // 2), 1))
    kept = [fewer, max(most // (2 * fewer), 1)][:: 1 if cells[0] <= cells[1] else -1]
    lines = [
        start + step * np.arange(count + 1)
        for start, step, count in zip(terrain.origin, terrain.spacing, cells, strict=False)
    ]
    i, j = (
        _chosen(focus.squeezed(line - middle), count)
        for line, middle, count in zip(lines, focus.centre, kept, strict=False)
    )
    heights = terrain.heights[np.ix_(i, j)]
    vertices = np.stack(np.broadcast_arrays(lines[0][i, None], lines[1][j], heights + terrain.origin[2]), -1)
    nodes = np.arange(heights.size).reshape(heights.shape)
    first, last = nodes[:-1, :-1], nodes[1:, 1:]
    halves = (first, nodes[1:, :-1], last), (first, last, nodes[:-1, 1:])
    faces = [np.stack(half, -1)[whole] for half, whole in zip(halves, whole_triangles(heights), strict=True)]
    return _used(vertices.reshape(-1, 3), np.concatenate(faces))


def _chosen(places: np.ndarray, cells: int) -> np.ndarray:
    """Return the lines that bound so many cells, as evenly spread over rising `places` as they allow."""
    widths = np.diff(places)
    if len(widths) <= cells:
        return np.arange(len(places))
    # The widest stay whole, and the rest share the cells that are left.
    falling = np.sort(widths)[::-1]
    step = (falling[::-1].cumsum()[::-1][:cells] / (cells - np.arange(cells))).min()
    counted = np.append(0, np.minimum(widths / step, 1).cumsum())
    return np.unique(np.append(counted.searchsorted(np.arange(cells) - 1e-6), len(widths)))


def mesh_triangles(
    vertices: np.ndarray, faces: np.ndarray, most: int, focus: Focus
) -> tuple[np.ndarray, np.ndarray]:
    """Return a mesh in which the vertices that share a box are one, with boxes as small as will do."""
    if len(faces) > most:
        a, b, c = focus.squeezed(vertices[faces[:: len(faces) // _SAMPLE + 1].T] - focus.centre)
        area = np.linalg.norm(np.cross(b - a, c - a), axis=1).mean() / 2 * len(faces)
        # Boxes leave about two triangles to a square, and fewer where the mesh is coarse, so start small.
        side = math.sqrt(area / most) / 2
    while len(faces) > most:
        places = focus.squeezed(vertices - focus.centre)
        places -= places.min(axis=0)
        side = max(side, places.max() / 2 ** (_KEY_BITS - 1), np.finfo(float).tiny)
        _, boxes, counts = np.unique(_keys(places / side), return_inverse=True, return_counts=True)
        vertices = np.column_stack([np.bincount(boxes, column) / counts for column in vertices.T])
        faces = np.sort(boxes[faces], axis=1)  # both sides are drawn, so the winding does not matter
        faces = faces[np.diff(faces, axis=1).all(axis=1)]
        if len(vertices) < 2**_KEY_BITS:
            faces = faces[np.unique(_keys(faces), return_index=True)[1]]
        side *= max(_COARSER, (len(faces) / most) ** 0.5)
    return _used(vertices, faces)


def _keys(triples: np.ndarray) -> np.ndarray:
    x, y, z = triples.astype(np.int64).T
    return (x << _KEY_BITS | y) << _KEY_BITS | z


def _used(vertices: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    used = np.zeros(len(vertices), bool)
    used[faces] = True
    return vertices[used], (used.cumsum() - 1)[faces]
