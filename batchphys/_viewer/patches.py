"""The piece of each infinite plane that is drawn: a square near the scene, cut off at the other planes."""

import numpy as np

from .framing import foot_on_plane


def patch(
    planes: np.ndarray, index: int, centre: np.ndarray, cell: float, cells: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return a convex outline (V, 3), anticlockwise about the normal, and grid lines (L, 2, 3).

    The square reaches `cells` cells each way from the point nearest to `centre`.
    """
    normal, point = planes[index]
    sides = cell * _grid_axes(normal)
    middle = foot_on_plane(centre, normal, point)
    outline = middle + cells * np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) @ sides
    ends = np.array([[(step, -cells), (step, cells)] for step in range(-cells, cells + 1)])
    lines = list(middle + np.concatenate((ends, ends[..., ::-1])) @ sides)
    for other in planes:
        if np.dot(other[0], normal) < 1 - 1e-9:
            outline = _in_front(outline, other)
            # As an outline, a line crosses twice at one point. Either way its ends are the last two corners.
            lines = [cut[-2:] for line in lines if len(cut := _in_front(line, other)) > 1]
    return outline, np.array(lines).reshape(-1, 2, 3)


def nearest_crossing(plane: np.ndarray, place: np.ndarray, cell: float) -> np.ndarray:
    """Return where two lines of a plane's grid cross. A patch centred there has a grid that never slides."""
    axes = _grid_axes(plane[0])
    return plane[1] + cell * np.round(axes @ (place - plane[1]) / cell) @ axes


def _grid_axes(normal: np.ndarray) -> np.ndarray:
    across = np.cross(np.eye(3)[np.argmin(np.abs(normal))], normal)
    across /= np.linalg.norm(across)
    return np.stack((across, np.cross(normal, across)))


def _in_front(corners: np.ndarray, plane: np.ndarray) -> np.ndarray:
    """Cut a closed convex outline down to the side that the plane's normal points to."""
    heights = (corners - plane[1]) @ plane[0]
    kept = []
    for here in range(len(corners)):
        before = here - 1
        if heights[before] * heights[here] < 0:
            share = heights[before] / (heights[before] - heights[here])
            kept.append(corners[before] + share * (corners[here] - corners[before]))
        if heights[here] >= 0:
            kept.append(corners[here])
    return np.array(kept).reshape(-1, 3)
