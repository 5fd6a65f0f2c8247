"""Find the edges of a surface that a convex body can touch: those that bend outwards, and its borders."""

import numpy as np

from .._formulas.scenery.tables import LEAST_BEND


def welded(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Return the triangles that have an area, with one number for all the vertices that share a place."""
    order = np.lexsort(vertices.T)
    is_first = np.append(True, np.diff(vertices[order], axis=0).any(axis=1))
    same = np.empty(len(vertices), np.int64)
    same[order] = order[is_first][is_first.cumsum() - 1]
    a, b, c = (vertices[corner] for corner in faces.T)
    return same[faces[np.cross(b - a, c - a).any(axis=1)]]


def creases_of(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Return the last three vertices of the `Crease` at each edge of welded faces, or -1: (F, 3, 3)."""
    count = len(vertices)
    starts, ends, wings = (np.roll(faces, -turn, axis=1).ravel() for turn in range(3))
    keys = np.minimum(starts, ends) * count + np.maximum(starts, ends)
    order = np.argsort(keys)
    keys, wings = keys[order], wings[order]
    firsts = np.flatnonzero(np.diff(keys, prepend=-1))
    # Where three faces or more meet, the first two stand for them all.
    seconds = firsts + (np.diff(firsts, append=len(keys)) > 1)
    a, b = np.divmod(keys[firsts], count)
    along = _unit(vertices[b] - vertices[a])
    one, other = (_unit(np.cross(along, vertices[wings[x]] - vertices[a])) for x in (firsts, seconds))
    # A surface has two sides, so any bend is outwards on one of them.
    bent = np.flatnonzero(np.linalg.norm(one + other, axis=1) > LEAST_BEND)
    onward = _most_aligned(np.append(a, b), np.append(b, a), np.vstack((along, -along)), bent)
    owners, creases = order[firsts[bent]], np.full((len(starts), 3), -1)
    creases[owners, 0] = wings[seconds[bent]]
    creases[owners, 1:] = np.where(starts[owners] == a[bent], onward, onward[::-1]).T
    return creases.reshape(-1, 3, 3)


def _unit(vectors: np.ndarray) -> np.ndarray:
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None]
    return vectors / np.where(lengths > 0, lengths, 1)


_MOST_SPOKES = 16  # that are looked at for one vertex; the hub of a fan may have thousands


def _most_aligned(
    hubs: np.ndarray, tips: np.ndarray, directions: np.ndarray, edges: np.ndarray
) -> np.ndarray:
    """For both ends of some edges, return the neighbour to which the line goes on most nearly straight.

    The spokes are each edge from its first end, and then each from its second.
    """
    order = np.argsort(hubs, kind="stable")
    sizes = np.bincount(hubs)
    own = np.append(edges, edges + len(hubs) // 2)
    firsts, counts = (sizes.cumsum() - sizes)[hubs[own]], sizes[hubs[own]]
    directions = directions.astype(np.float32)
    inward, best, least = directions[own], own.copy(), np.ones(len(own), np.float32)
    for turn in range(min(counts.max(initial=0), _MOST_SPOKES)):
        at = np.flatnonzero(counts > turn)
        spokes = order[firsts[at] + np.maximum(turn, turn * counts[at] // _MOST_SPOKES)]
        cosines = np.einsum("ij,ij->i", inward[at], directions[spokes])
        better = cosines < least[at]
        best[at[better]], least[at[better]] = spokes[better], cosines[better]
    return tips[best].reshape(2, -1)
