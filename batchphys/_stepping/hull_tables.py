"""Lay out the convex hulls of meshes for the walk in `_formulas.contact.hull`."""

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._formulas.contact.hull import FACE_SIZE, LINK_SIZE, MESH_SIZE, VERTEX_SIZE
from .._geometry.meshes import MeshData

_COPLANAR = 1 - 1e-9  # a cosine; wide enough for the float32 vertices of an STL file


class _Hull(NamedTuple):
    vertices: np.ndarray  # (V, 3)
    links: np.ndarray  # (L, 3), sorted: a vertex, a neighbour, and a face that holds the edge between them
    normals: np.ndarray  # (F, 3)
    corners: np.ndarray  # (F, 4): vertices


def hull_table(meshes: Sequence[MeshData], dtype: np.dtype) -> np.ndarray:
    """Return the table for a world's meshes. It is never empty, since any body may look at its start."""
    addresses, records = [len(meshes)], []
    for mesh in meshes:
        records.append(_records(_hull_of(mesh), addresses[-1]))
        addresses.append(addresses[-1] + len(records[-1]))
    if addresses[-1] > 2 ** (np.finfo(dtype).nmant + 1):
        raise ValueError(f"the meshes' hulls have too many vertices for contact in {dtype}; simplify them")
    return np.concatenate([addresses[:-1] or [0], *records]).astype(dtype)


def _records(hull: _Hull, address: int) -> np.ndarray:
    vertices, links, normals, corners = hull
    vertex_at = address + MESH_SIZE + VERTEX_SIZE * np.arange(len(vertices) + 1)
    link_at = vertex_at[-1] + LINK_SIZE * links[:, 0].searchsorted(np.arange(len(vertices) + 1))
    face_at = link_at[-1] + FACE_SIZE * np.arange(len(normals))
    octants = np.array(list(itertools.product((-1, 1), repeat=3)))
    _, neighbours, faces = links.T
    parts = (
        np.append(np.linalg.norm(vertices, axis=1).max(), vertex_at[np.argmin(vertices @ octants.T, axis=0)]),
        np.column_stack((vertices, link_at[:-1], link_at[1:])),
        np.column_stack((vertices[neighbours], vertex_at[neighbours], normals[faces], face_at[faces])),
        np.column_stack((1 + np.arange(len(normals)), vertices[corners].reshape(-1, 12))),
    )
    return np.concatenate([part.ravel() for part in parts])


@functools.lru_cache(maxsize=256)
def _hull_of(mesh: MeshData) -> _Hull:
    from scipy.sparse import coo_matrix
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import ConvexHull

    hull = ConvexHull(mesh.vertices)
    used, triangles = np.unique(hull.simplices, return_inverse=True)
    vertices, triangles, normals = mesh.vertices[used], triangles.reshape(-1, 3), hull.equations[:, :3]

    first, side = np.nonzero(np.einsum("ti,tni->tn", normals, normals[hull.neighbors]) > _COPLANAR)
    graph = coo_matrix((np.ones(len(first)), (first, hull.neighbors[first, side])), shape=(len(normals),) * 2)
    _, face_of = connected_components(graph, directed=False)
    order = np.argsort(face_of, kind="stable")
    members = np.split(order, np.flatnonzero(np.diff(face_of[order])) + 1)
    face_normals = np.array([normals[member[0]] for member in members])
    corners = [
        _corners(vertices, np.unique(triangles[m]), n) for m, n in zip(members, face_normals, strict=True)
    ]

    edges = itertools.permutations(triangles.T, 2)
    links = np.unique(np.concatenate([np.column_stack((*edge, face_of)) for edge in edges]), axis=0)
    return _Hull(vertices, links, face_normals, np.array(corners))


def _corners(vertices: np.ndarray, face: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """Choose four vertices of a face that hold the centre of mass as far inside them as possible."""
    if len(face) == 3:
        return np.resize(face, 4)
    x = vertices[face[1]] - vertices[face[0]]
    flat = vertices[face] @ (x + 1j * np.cross(normal, x))  # in the face's plane, about the centre's foot
    directions = np.exp(-2j * np.pi * (np.arange(16) + 0.1) / 16)
    outline = np.argsort(np.angle(flat - flat.mean())).tolist()  # anticlockwise
    if len(face) > len(directions):
        outline = list(dict.fromkeys(np.argmax((flat[:, None] * directions).real, axis=0).tolist()))
    if len(outline) <= 4:
        return np.resize(face[outline], 4)
    quads = np.array(list(itertools.combinations(outline, 4)))
    start, end = flat[quads], flat[np.roll(quads, -1, axis=1)]
    clearance = ((start.conj() * end).imag / np.abs(end - start)).min(axis=1)
    return face[quads[np.argmax(clearance)]]
