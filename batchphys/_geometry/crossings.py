"""Sample a solid along a grid of rays, to notice a surface that passes through itself."""

import numpy as np

_RAYS = 24  # along each side of the grid: enough to notice a percent of the volume
# Fractions of a cell, unrelated to any round number, so that no ray runs along an edge of the mesh.
_OFFSETS = np.array([0.4142135623730951, 0.7182818284590451])
_BATCH = 2**12  # triangles at a time, since each may lie across all the rays


def along_rays(vertices: np.ndarray, faces: np.ndarray) -> tuple[float, float]:
    """Return the length of the rays inside a closed mesh, and the length that is counted wrongly.

    That is what the mesh encloses more than once, or inside out. Meshes of equal bounds get the same rays.
    """
    points = (vertices - vertices.min(axis=0)) / np.ptp(vertices, axis=0) * _RAYS
    points[:, :2] -= _OFFSETS  # the rays now run along Z, through whole X and Y
    triangles = points[faces]
    first = np.ceil(triangles[..., :2].min(axis=1)).astype(np.intp)
    spans = np.ceil(triangles[..., :2].max(axis=1)).astype(np.intp) - first
    near = np.flatnonzero(spans.all(axis=1))
    batches = np.split(near, range(_BATCH, len(near), _BATCH))
    found = [_hits(triangles[batch], first[batch], spans[batch]) for batch in batches]
    rays, heights, entries = (np.concatenate(column) for column in zip(*found, strict=True))

    # A ray leaves as often as it enters, so one running sum serves them all, less any that rounding upset.
    whole = np.flatnonzero(np.bincount(rays, entries)[rays] == 0)
    order = whole[np.lexsort((heights[whole], rays[whole]))]
    depths, lengths = entries[order].cumsum()[:-1], np.diff(heights[order])
    return float(lengths[depths > 0].sum()), float((np.abs(depths - depths.clip(0, 1)) * lengths).sum())


def _hits(triangles: np.ndarray, first: np.ndarray, spans: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the ray and the height of each hit, and 1 if the ray enters there or -1 if it leaves."""
    counts = spans.prod(axis=1)
    owners = np.repeat(np.arange(len(counts)), counts)
    within = np.arange(len(owners)) - (counts.cumsum() - counts)[owners]
    x, y = first[owners].T + np.divmod(within, spans[owners, 1])
    u, v = triangles[owners, :, 0] - x[:, None], triangles[owners, :, 1] - y[:, None]
    weights = u[:, [1, 2, 0]] * v[:, [2, 0, 1]] - v[:, [1, 2, 0]] * u[:, [2, 0, 1]]
    hit = (weights > 0).all(axis=1) | (weights < 0).all(axis=1)
    total = weights[hit].sum(axis=1)
    heights = (weights[hit] * triangles[owners[hit], :, 2]).sum(axis=1) / total
    return (x * _RAYS + y)[hit], heights, -np.sign(total)
