"""Bound terrain in blocks of cells, for `_formulas.rays.terrain`."""

import itertools
from collections.abc import Sequence

import numpy as np

from .._formulas.rays.ray import ROUNDING
from .._formulas.rays.terrain import BLOCK_SIZE, BLOCKS, FAN, Pyramid
from .._geometry.scenery_tables import Tables, kept
from .._geometry.terrain import Terrain

_NODES_AT_ONCE = 2**17  # so that the passes over them stay in the cache


@kept
def block_tables(terrains: Sequence[Terrain]) -> Tables:
    """Return the table of the blocks of a world's terrains."""
    pyramids, blocks, address = [], [], len(Pyramid._fields) * len(terrains)
    for terrain in terrains:
        table, pyramid = _stacked(_levels(terrain.heights), address)
        pyramids.append(pyramid)
        blocks.append(table)
        address += len(table)
    return {BLOCKS: np.concatenate([np.ravel(pyramids), *blocks])}


def _levels(heights: np.ndarray) -> list[np.ndarray]:
    """Return blocks (BLOCK_SIZE, I, J) of rising size. One that is all hole has NaN for its bounds."""
    rows = FAN * max(_NODES_AT_ONCE // (FAN * heights.shape[1]), 1)
    strips = (heights[first : first + rows + 1] for first in range(0, len(heights) - 1, rows))
    levels = [np.concatenate(list(map(_round_nodes, strips)), axis=1)]
    while max(levels[-1].shape[1:]) > FAN:
        levels.append(_round_blocks(levels[-1], FAN ** len(levels)))
    return levels


def _round_nodes(heights: np.ndarray) -> np.ndarray:
    padded = np.pad(heights, [(0, -(n - 1) % FAN) for n in heights.shape], constant_values=np.nan)
    rows, columns = (n - 1 for n in padded.shape)
    places = list(itertools.product(range(FAN + 1), repeat=2))
    nodes = {(i, j): padded[i : i + rows : FAN, j : j + columns : FAN] for i, j in places}
    diagonal, across = nodes[FAN, FAN] - nodes[0, 0], nodes[FAN, 0] - nodes[0, FAN]
    slopes = np.nan_to_num(np.array([diagonal + across, diagonal - across]) / (2 * FAN))
    above = np.array([nodes[i, j] - i * slopes[0] - j * slopes[1] for i, j in places])
    return _blocks(slopes, above, above, FAN)


def _round_blocks(blocks: np.ndarray, size: int) -> np.ndarray:
    """Return the next larger blocks round those of a size."""
    padded = np.pad(blocks, [(0, 0), *((0, -n % FAN) for n in blocks.shape[1:])], constant_values=np.nan)
    places = np.array(list(itertools.product(range(FAN), repeat=2)))
    children = np.array([padded[:, i::FAN, j::FAN] for i, j in places])
    own, low, high = children[:, :2], children[:, 2], children[:, 3]
    slopes = np.nansum(own, axis=0) / np.maximum(np.isfinite(low).sum(axis=0), 1)
    corners, tilts = np.tensordot(places * size, slopes, 1), (own - slopes) * size
    low, high = (
        low - corners + np.minimum(tilts, 0).sum(axis=1),
        high - corners + np.maximum(tilts, 0).sum(axis=1),
    )
    return _blocks(slopes, low, high, size * FAN)


def _blocks(slopes: np.ndarray, lows: np.ndarray, highs: np.ndarray, size: int) -> np.ndarray:
    low, high = np.fmin.reduce(lows), np.fmax.reduce(highs)
    spare = (np.abs(low) + np.abs(high) + size * np.abs(slopes).sum(axis=0)) * ROUNDING
    return np.array([*slopes, low - spare, high + spare])


def _stacked(levels: list[np.ndarray], address: int) -> tuple[np.ndarray, Pyramid]:
    """Put the levels one after another along the longer side, where a ray can work out their addresses."""
    is_wide = levels[0].shape[2] > levels[0].shape[1]
    levels = [level.transpose((2, 1, 0) if is_wide else (1, 2, 0)) for level in levels]
    # Each level starts at FAN times the row of the next larger one, which leaves that enough rows.
    first_rows = -(-len(levels[-1]) // (FAN - 1)) * FAN ** np.arange(len(levels))[::-1]
    table = np.zeros((first_rows[0] + len(levels[0]), *levels[0].shape[1:]))
    for first, level in zip(first_rows, levels, strict=True):
        table[first : first + len(level), : level.shape[1]] = level
    row = table[0].size
    i_stride, j_stride = (BLOCK_SIZE, row) if is_wide else (row, BLOCK_SIZE)
    return table.ravel(), Pyramid(address, i_stride, j_stride, first_rows[0] * FAN * row, FAN ** len(levels))
