"""Lay out the convex hulls of meshes as trees of triangles, in the tables that obstacles use."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np

from .._formulas.scenery import tables
from .._geometry.box_trees import box_tree
from .._geometry.convex import hull_of_points
from .._geometry.meshes import MeshData
from .._geometry.scenery_tables import Tables

_trees_of: WeakKeyDictionary[MeshData, tuple[np.ndarray, np.ndarray]] = WeakKeyDictionary()


def hull_trees(meshes: Sequence[MeshData]) -> tuple[Tables, np.ndarray]:
    """Return the tables, and the address of each mesh's root."""
    # Each table starts with a spare entry, so that none is empty.
    vertices, triangles, nodes = (
        [np.zeros((1, size))] for size in (3, tables.TRIANGLE_SIZE, tables.NODE_SIZE)
    )
    roots, first_vertex, first_triangle = [tables.NODE_SIZE], 3, tables.TRIANGLE_SIZE
    for mesh in meshes:
        if mesh not in _trees_of:
            _trees_of[mesh] = _tree(mesh.vertices)
        corners, tree = _trees_of[mesh]
        vertices.append(mesh.vertices)
        triangles.append(np.column_stack((corners * 3 + first_vertex, np.zeros(len(corners)))))
        nodes.append(tree + np.array([*[0] * 6, roots[-1], first_triangle, first_triangle]))
        roots.append(roots[-1] + tree.size)
        first_vertex, first_triangle = first_vertex + mesh.vertices.size, first_triangle + triangles[-1].size
    laid_out = {
        tables.VERTICES: vertices,
        tables.TRIANGLES: triangles,
        tables.TREE: nodes,
    }
    return {name: np.concatenate(x).ravel() for name, x in laid_out.items()}, np.array(roots[:-1])


def _tree(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    corners = hull_of_points(points).corners
    placed = points[corners.T]
    tree, order = box_tree(placed.min(axis=0), placed.max(axis=0), tables.TRIANGLE_SIZE)
    return corners[order].astype(np.int64), tree.reshape(-1, tables.NODE_SIZE)
