"""Check the grids of a terrain. They are large, so each is copied once and read as seldom as can be."""

import math
from typing import Any

import numpy as np

from .._support import checks

MOST_ENTRIES = 2**30  # that a kernel can index in one table
FARTHEST = 1e15  # m; no scenery is this far off, and the square of an area still fits float64
_NO_DATA = (-9999.0, -32767.0, -32768.0, -99999.0)  # what elevation files commonly hold where they have none
_LONE_PIT = 1000.0  # m; a marker that is this far below every other height is not a depth
_TO_HOLES = "Make it NaN, or mask it, as rasterio's read(masked=True) does"
_BLOCK = 2**16  # nodes; the first block nearly always has a whole triangle


def own_grid(name: str, value: Any) -> np.ndarray:
    """Return a C-contiguous copy in float64, with NaN for what is masked."""
    data = value.data if np.ma.isMaskedArray(value) else value
    if not (isinstance(data, np.ndarray) and data.dtype.kind in "fiub"):
        data = checks.real_array(name, data)
    if data.size > MOST_ENTRIES:
        raise ValueError(f"{name} must have at most {MOST_ENTRIES:,} entries; got the shape {data.shape}")
    with np.errstate(over="ignore"):
        grid = np.array(data, np.float64, order="C")
    if np.ma.isMaskedArray(value):
        np.copyto(grid, np.nan, where=value.mask)
    return grid


def whole_triangles(heights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Say which cells have their triangle at node (i + 1, j), and which that at node (i, j + 1)."""
    known = ~np.isnan(heights)
    diagonal = known[:-1, :-1] & known[1:, 1:]
    return diagonal & known[1:, :-1], diagonal & known[:-1, 1:]


def height_range(heights: np.ndarray) -> tuple[float, float]:
    """Return the lowest and the highest of a grid, or say why it is no terrain."""
    if heights.ndim != 2:
        hint = ". Of a raster, take one band, as in read(1)" if heights.ndim == 3 else ""
        raise ValueError(f"heights must have shape (I, J); got {heights.shape}{hint}")
    if min(heights.shape) < 2:
        raise ValueError(f"heights must have at least 2 x 2 nodes; got the shape {heights.shape}")
    lowest, highest = (float(pick.reduce(heights, axis=None)) for pick in (np.fmin, np.fmax))
    if max(-lowest, highest) > FARTHEST:
        index = _first(np.abs(heights) > FARTHEST)
        raise ValueError(
            f"heights must be finite and within {FARTHEST:g} m, or NaN for a hole; node {index} is "
            f"{heights[index]}. Does that stand for no data? {_TO_HOLES}"
        )
    if lowest in _NO_DATA and highest > lowest and heights[heights > lowest].min() > lowest + _LONE_PIT:
        raise ValueError(
            f"heights must not hold a marker for no data; node {_first(heights == lowest)} is {lowest:g}, "
            f"far below all the others. {_TO_HOLES}"
        )
    rows = _BLOCK // heights.shape[1] + 1
    blocks = (heights[first : first + rows + 1] for first in range(0, len(heights) - 1, rows))
    if not any(np.any(whole_triangles(block)) for block in blocks):
        raise ValueError("heights must have at least one whole triangle; each has a NaN at a corner")
    return lowest, highest


def checked_spacing(spacing: Any) -> tuple[float, float]:
    """Return that along x and that along y."""
    steps = checks.real_array("spacing", spacing)
    if steps.shape not in ((), (2,)):
        raise ValueError(f"spacing must be one number, or one along x and one along y; got {steps.shape}")
    checks.require_finite("spacing", steps, steps.ndim)
    x, y = np.broadcast_to(steps, 2).tolist()
    if min(x, y) <= 0:
        hint = (
            ". A GeoTIFF's rows run from north to south: give its band as band[::-1].T, with a positive "
            "spacing, and the centre of its south-west pixel as the origin"
        )
        raise ValueError(f"spacing must be positive; got {steps.tolist()}{hint if x * y < 0 else ''}")
    return x, y


def checked_map(name: str, values: Any, heights: np.ndarray, most: float = math.inf) -> float | np.ndarray:
    """Return one coefficient, or a map of them that holds no NaN. An array may be written to."""
    if not isinstance(values, np.ndarray) or not values.ndim:
        return checks.number(name, values, least=0, most=most)
    cells = (heights.shape[0] - 1, heights.shape[1] - 1)
    if values.shape not in (heights.shape, cells):
        hint = ". Transpose it as you did the heights" if values.shape[::-1] in (heights.shape, cells) else ""
        raise ValueError(
            f"{name} must be one number, or have shape {heights.shape} for the nodes or {cells} for the "
            f"cells; got {values.shape}{hint}"
        )
    if values.min() >= 0 and values.max() <= min(most, np.finfo(float).max):  # a NaN goes on
        return values
    place, missing = "cell" if values.shape == cells else "node", np.isnan(values)
    if (wrong := (values < 0) | (values > most) | np.isinf(values)).any():
        expected, index = "finite and at least 0" if most == math.inf else f"in [0, {most:g}]", _first(wrong)
        raise ValueError(f"{name} must be {expected}; {place} {index} is {values[index]}")
    if (wrong := missing & _on_ground(heights, of_cells=place == "cell")).any():
        raise ValueError(
            f"{name} may be NaN or masked only in holes; {place} {_first(wrong)} is on the ground"
        )
    return _without_gaps(values)


def _first(mask: np.ndarray) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(mask.argmax(), mask.shape)))


def _on_ground(heights: np.ndarray, of_cells: bool) -> np.ndarray:
    """Say which cells, or which nodes, belong to a whole triangle."""
    along_x, along_y = whole_triangles(heights)
    cells = along_x | along_y
    if of_cells:
        return cells
    nodes = np.zeros(heights.shape, bool)
    nodes[:-1, :-1] = cells
    nodes[1:, 1:] |= cells
    nodes[1:, :-1] |= along_x
    nodes[:-1, 1:] |= along_y
    return nodes


def _without_gaps(values: np.ndarray) -> np.ndarray:
    """A touch on the very rim of a hole reads the map inside it, which must then have the ground's value."""
    for lines in (values, values.T):
        for gaps, beside in ((lines[1:], lines[:-1]), (lines[:-1], lines[1:])):
            np.copyto(gaps, beside, where=np.isnan(gaps))
    np.copyto(values, 0.0, where=np.isnan(values))
    return values
