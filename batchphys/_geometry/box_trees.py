"""Build a binary tree of boxes, in the layout that `_formulas.scenery.tables` reads."""

import numpy as np

from .._formulas.scenery.tables import NODE_SIZE

_LEAF = 4  # items at most; fewer cost memory, and more cost tests


def box_tree(low: np.ndarray, high: np.ndarray, item_size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the table of the tree round boxes (N, 3), and the order in which it expects their items."""
    count = len(low)
    if not count:
        return np.array([*[np.inf] * 3, *[-np.inf] * 3, NODE_SIZE, 0, 0]), np.zeros(0, np.intp)
    levels = ((count - 1) // _LEAF).bit_length()
    order = _halved(low + high, levels)
    edges = np.arange(2**levels + 1) * count >> levels
    boxes = np.minimum.reduceat(low[order], edges[:-1]), np.maximum.reduceat(high[order], edges[:-1])
    places = [np.zeros(1, np.intp)]
    for level in range(levels):
        places.append((places[-1][:, None] + [1, 2 ** (levels - level)]).ravel())
    nodes = np.zeros((2 ** (levels + 1) - 1, NODE_SIZE))
    nodes[places[-1], 7], nodes[places[-1], 8] = edges[:-1] * item_size, edges[1:] * item_size
    for height, at in enumerate(reversed(places)):
        nodes[at, :3], nodes[at, 3:6] = boxes
        nodes[at, 6] = (at + 2 ** (height + 1) - 1) * NODE_SIZE
        boxes = np.minimum(boxes[0][::2], boxes[0][1::2]), np.maximum(boxes[1][::2], boxes[1][1::2])
    return nodes.ravel(), order


def _halved(centres: np.ndarray, levels: int) -> np.ndarray:
    """Return the order after halving the points so many times, each time across their widest spread."""
    count, order = len(centres), np.arange(len(centres))
    columns = np.ascontiguousarray((centres - centres.mean(axis=0)).T, np.float32)
    for level in range(levels):
        edges = np.arange(2**level + 1) * count >> level
        least = np.minimum.reduceat(columns, edges[:-1], axis=1)
        spreads = np.maximum.reduceat(columns, edges[:-1], axis=1) - least
        axes = spreads.argmax(axis=0)
        # Runs differ in length by one at most, so each is padded to the longest with a key that sorts last.
        places = edges[:-1, None] + np.arange(-(-count >> level))
        keys = columns.take(places + axes[:, None] * count, mode="clip")
        keys[places[:, -1] >= edges[1:], -1] = np.inf
        width = places.shape[1]
        ranked = np.argpartition(keys, sorted({(width - 1) // 2, width // 2}), axis=1) + edges[:-1, None]
        ranked = ranked[ranked < edges[1:, None]]
        columns, order = columns.take(ranked, axis=1), order[ranked]
    return order
