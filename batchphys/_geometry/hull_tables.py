"""Lay out the convex hulls of meshes for the walk in `_formulas.contact.hull`."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from .._formulas.contact.hull import FACE_SIZE, FEW_VERTICES, LINK_SIZE, MESH_SIZE, VERTEX_SIZE
from .convex import flat_faces, hull_of_points
from .meshes import MeshData

# A face with more vertices than this offers only those farthest in each of these directions as corners.
_DIRECTIONS = np.exp(-2j * np.pi * (np.arange(16) + 0.1) / 16)
_QUADS_AT_ONCE = 2**17  # to keep the work arrays at some megabytes


class _Hull(NamedTuple):
    vertices: np.ndarray  # (V, 3)
    links: np.ndarray  # (L, 3), sorted: a vertex, a neighbour, and a face that holds the edge between them
    normals: np.ndarray  # (F, 3)
    corners: np.ndarray  # (F, 4): vertices
    outlines: np.ndarray  # (C, 2): a face, rising, and its corners, anticlockwise


class _Records(NamedTuple):
    """One mesh's part of a table, as if it started at address 0."""

    entries: np.ndarray
    is_address: np.ndarray


# Both last as long as their meshes do. A table is kept under its first mesh, with what it was made from.
_records_of: WeakKeyDictionary[MeshData, _Records] = WeakKeyDictionary()
_last_table_of: WeakKeyDictionary[MeshData, tuple[list[bytes], np.ndarray]] = WeakKeyDictionary()


def hull_table(meshes: Sequence[MeshData], dtype: np.dtype) -> np.ndarray:
    """Return the table for a world's meshes. It is never empty, since any body may look at its start.

    Worlds may share it, so it must not be written to.
    """
    if not meshes:
        return np.zeros(1, dtype)
    digests = [mesh.digest for mesh in meshes]
    known, table = _last_table_of.get(meshes[0], (None, None))
    if table is None or known != digests or table.dtype != dtype:
        table = _table(meshes, dtype)
        _last_table_of[meshes[0]] = digests, table
    return table


def _table(meshes: Sequence[MeshData], dtype: np.dtype) -> np.ndarray:
    for mesh in meshes:
        if mesh not in _records_of:
            _records_of[mesh] = _records(_hull_of(mesh))
    records = [_records_of[mesh] for mesh in meshes]
    addresses = list(itertools.accumulate((len(part.entries) for part in records), initial=len(meshes) + 1))
    if addresses[-1] > 2 ** (np.finfo(dtype).nmant + 1):
        raise ValueError(
            f"the meshes' hulls have too many vertices for contact in {dtype}; simplify them, or use float64"
        )
    counts = (part.entries[MESH_SIZE - 1] for part in records)
    most = max((count for count in counts if count <= FEW_VERTICES), default=0)
    table = np.concatenate([addresses[:-1], [most], *(part.entries for part in records)], dtype=dtype)
    for (start, stop), part in zip(itertools.pairwise(addresses), records, strict=True):
        table[start:stop] += part.is_address * table.dtype.type(start)
    return table


def _records(hull: _Hull) -> _Records:
    vertices, links, normals, corners, outlines = hull
    vertex_at = MESH_SIZE + VERTEX_SIZE * np.arange(len(vertices) + 1)
    link_at = vertex_at[-1] + LINK_SIZE * links[:, 0].searchsorted(np.arange(len(vertices) + 1))
    face_at = link_at[-1] + FACE_SIZE * np.arange(len(normals))
    outline_at = face_at[-1] + FACE_SIZE + outlines[:, 0].searchsorted(np.arange(len(normals) + 1))
    octants = np.array(list(itertools.product((-1, 1), repeat=3)))
    _, neighbours, faces = links.T
    starts = vertex_at[np.argmin(vertices @ octants.T, axis=0)]
    low, high = vertices.min(axis=0, keepdims=True), vertices.max(axis=0, keepdims=True)
    reach = np.linalg.norm(vertices, axis=1).max(keepdims=True)
    inner_radius = (normals * vertices[corners[:, 0]]).sum(axis=1).min(keepdims=True)
    # Each kind of record is a list of columns. Those of integers are addresses.
    kinds = (
        (
            reach,
            starts[None],
            (low + high) / 2,
            (high - low) / 2,
            inner_radius,
            np.array([float(len(vertices))]),
        ),
        (vertices, link_at[:-1], link_at[1:]),
        (vertices[neighbours], vertex_at[neighbours], normals[faces], face_at[faces]),
        (1.0 + np.arange(len(normals)), vertices[corners].reshape(-1, 12), outline_at[:-1], outline_at[1:]),
        (vertex_at[outlines[:, 1]],),
    )
    entries, is_address = [], []
    for columns in kinds:
        entries.append(np.column_stack(columns).ravel())
        one_record = [column.dtype.kind == "i" for column in columns for _ in range(column[0].size)]
        is_address.append(np.tile(one_record, len(columns[0])))
    return _Records(np.concatenate(entries), np.concatenate(is_address))


def _hull_of(mesh: MeshData) -> _Hull:
    hull = hull_of_points(mesh.vertices)
    used, triangles = np.unique(hull.corners, return_inverse=True)
    vertices, triangles = mesh.vertices[used], triangles.reshape(-1, 3).astype(np.int64)
    face_of = flat_faces(hull).astype(np.int64)
    normals = hull.normals[np.unique(face_of, return_index=True)[1]]

    # A pair of numbers is sorted as one, which is many times faster than sorting rows.
    count = len(vertices)
    owners, members = np.divmod(_distinct(face_of[:, None] * count + triangles), count)
    sizes = np.bincount(owners)
    starts, corners = sizes.cumsum() - sizes, np.empty((len(sizes), 4), np.int64)
    for size in np.unique(sizes):
        alike = np.flatnonzero(sizes == size)
        corners[alike] = _corners(vertices, members[starts[alike, None] + np.arange(size)], normals[alike])

    directed = np.concatenate([a * count + b for a, b in itertools.permutations(triangles.T, 2)])
    edges, edge_of = np.unique(directed, return_inverse=True)
    edge_of, faces = np.divmod(_distinct(edge_of * len(normals) + np.tile(face_of, 6)), len(normals))
    links = np.column_stack((*np.divmod(edges[edge_of], count), faces))
    return _Hull(vertices, links, normals, corners, _outlines(vertices, owners, members, normals))


def _outlines(
    vertices: np.ndarray, owners: np.ndarray, members: np.ndarray, normals: np.ndarray
) -> np.ndarray:
    """Put each face's vertices in order, and leave out those inside it, such as the middle of a fan."""
    points, normal, sizes = vertices[members], normals[owners], np.bincount(owners)
    points -= (np.add.reduceat(points, sizes.cumsum() - sizes) / sizes[:, None])[owners]
    x = np.cross(normals, np.eye(3)[np.abs(normals).argmin(axis=1)])[owners]
    flat = (points * x).sum(axis=1) + 1j * (points * np.cross(normal, x)).sum(axis=1)
    kept = np.lexsort((np.angle(flat), owners))
    while True:
        sizes = np.bincount(owners[kept])
        start, size = np.repeat(sizes.cumsum() - sizes, sizes), np.repeat(sizes, sizes)
        before, after = (flat[kept[start + (np.arange(len(kept)) - start + step) % size]] for step in (-1, 1))
        inside = (((flat[kept] - before).conj() * (after - flat[kept])).imag < 0) & (size > 3)
        # Rounding could take away too much of a face with no area.
        inside &= np.repeat(sizes - np.bincount(owners[kept], inside) >= 3, sizes)
        if not inside.any():
            return np.column_stack((owners[kept], members[kept]))
        kept = kept[~inside]


def _distinct(numbers: np.ndarray) -> np.ndarray:
    """Like `np.unique`, which in some versions hashes first, at many times the cost."""
    rising = np.sort(numbers, axis=None)
    return rising[np.diff(rising, prepend=-1) > 0]


def _corners(vertices: np.ndarray, faces: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """Choose four vertices of each face (F, n) that hold the centre of mass as far inside as possible."""
    if faces.shape[1] == 3:
        return faces[:, [0, 1, 2, 0]]
    x = vertices[faces[:, 1]] - vertices[faces[:, 0]]
    # In each face's plane, about the centre's foot.
    flat = (vertices[faces] @ (x + 1j * np.cross(normals, x))[..., None])[..., 0]
    if faces.shape[1] <= len(_DIRECTIONS):
        outlines = np.argsort(np.angle(flat - flat.mean(axis=1, keepdims=True)), axis=1)  # anticlockwise
        return np.take_along_axis(faces, _best_four(flat, outlines), axis=1)
    corners = []
    for face, points in zip(faces, flat, strict=True):
        outline = list(dict.fromkeys(np.argmax((points[:, None] * _DIRECTIONS).real, axis=0).tolist()))
        corners.append(face[_best_four(points[None], np.array([outline]))[0]])
    return np.array(corners)


def _best_four(flat: np.ndarray, outlines: np.ndarray) -> np.ndarray:
    """Return the four of each outline's points whose sides keep farthest from the origin."""
    size = outlines.shape[1]
    if size <= 4:
        return outlines[:, np.arange(4) % size]
    quads = np.array(list(itertools.combinations(range(size), 4)))
    sides = quads, np.roll(quads, -1, axis=1)
    points, best = np.take_along_axis(flat, outlines, axis=1), []
    for batch in np.array_split(points, math.ceil(len(points) * len(quads) / _QUADS_AT_ONCE)):
        start, end = batch[:, sides[0]], batch[:, sides[1]]
        best.append(((start.conj() * end).imag / np.abs(end - start)).min(axis=2).argmax(axis=1))
    return np.take_along_axis(outlines, quads[np.concatenate(best)], axis=1)
