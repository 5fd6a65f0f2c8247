"""How the triangles of a mesh join up. Any even number of them may meet on an edge."""

from typing import NamedTuple

import numpy as np


class EdgeFaults(NamedTuple):
    """Numbers of edges."""

    open: int  # with an odd number of triangles
    any: int  # that are not run along as often one way as the other


def has_three_corners(faces: np.ndarray) -> np.ndarray:
    """Say which triangles use three different vertices."""
    return (faces != np.roll(faces, 1, axis=1)).all(axis=1)


def edge_faults(faces: np.ndarray) -> EdgeFaults:
    """Count the edges that keep a mesh from being closed and wound one way."""
    edges, rising = _sides(faces)
    balance = np.bincount(edges, np.where(rising, 1, -1))
    return EdgeFaults(int(np.count_nonzero(balance % 2)), int(np.count_nonzero(balance)))


def copies(faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each triangle, how many equal ones come before it, and how many there are in all."""
    turned = np.take_along_axis(faces, (faces.argmin(axis=1)[:, None] + np.arange(3)) % 3, axis=1)
    order = np.lexsort(turned.T)
    starts = np.flatnonzero(np.diff(turned[order], axis=0, prepend=-1).any(axis=1))
    counts = np.diff(starts, append=len(faces))
    before, total = np.empty_like(order), np.empty_like(order)
    before[order], total[order] = np.arange(len(faces)) - starts.repeat(counts), counts.repeat(counts)
    return before, total


def shell_numbers(faces: np.ndarray) -> np.ndarray:
    """Return which closed shell each triangle of a closed mesh is in.

    Where several shells share an edge, its triangles pair off in their order, since files list one part
    after another. If all of them are repeated, first copies pair with first copies.
    """
    from scipy.sparse import coo_matrix
    from scipy.sparse.csgraph import connected_components

    edges, rising = _sides(faces)
    keys = [edges]
    if np.bincount(edges).max() > 2:
        before, total = (counts.repeat(3) for counts in copies(faces))
        has_single = np.bincount(edges, total == 1) > 0
        keys.insert(0, np.where(has_single[edges], 0, before))
    order = np.lexsort(keys)
    pairs = order[rising[order]] // 3, order[~rising[order]] // 3
    graph = coo_matrix((np.ones(len(pairs[0]), bool), pairs), shape=(len(faces),) * 2)
    return connected_components(graph, directed=False)[1]


def _sides(faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each side of each triangle, its edge's number, and if it runs to the higher vertex."""
    starts, ends = np.asarray(faces).ravel(), np.roll(np.asarray(faces), -1, axis=1).ravel()
    keys = np.minimum(starts, ends) * (starts.max(initial=0) + 1) + np.maximum(starts, ends)
    return np.unique(keys, return_inverse=True)[1], starts < ends
