"""Binary trees of boxes that move, in the layout of `_formulas.rays.bodies`."""

from typing import NamedTuple

import numpy as np

from .._formulas.rays.bodies import NODE_SIZE

_WORST_GROWTH = 1.5  # of the boxes since the trees were built; rays then lose more than building again costs


class _Level(NamedTuple):
    """The nodes at one depth that have children."""

    nodes: np.ndarray
    left: np.ndarray
    right: np.ndarray


class Forest:
    """Trees that lie one after another. Each leaf holds one item, and an item may be in several trees."""

    def __init__(self, boxes: np.ndarray, items: np.ndarray, sizes: np.ndarray, sequels: np.ndarray) -> None:
        """`boxes` is (6, P): low and high corners. Each tree has the next `sizes` of `items`.

        A ray goes on from each tree to the one in `sequels`, which may be the one past the last.
        """
        self.roots = np.concatenate(([0], (2 * sizes - 1).cumsum()))
        self.table = np.full((self.roots[-1], NODE_SIZE), -1.0)
        self._boxes = np.empty((6, self.roots[-1]))
        self._levels: list[_Level] = []
        with np.errstate(invalid="ignore"):  # an item that is nowhere has an empty box
            centres = np.nan_to_num(boxes[:3] / 4 + boxes[3:] / 4)
        nodes, pasts, found = self.roots[:-1], self.roots[sequels], []
        while len(nodes):
            self.table[nodes, 6] = pasts * NODE_SIZE
            is_leaf = sizes == 1
            in_leaf = np.repeat(is_leaf, sizes)
            found.append((nodes[is_leaf], items[in_leaf]))
            nodes, pasts, sizes, items = nodes[~is_leaf], pasts[~is_leaf], sizes[~is_leaf], items[~in_leaf]
            if len(nodes):
                order, lefts = _split(centres.take(items, axis=1), sizes)
                level = _Level(nodes, nodes + 1, nodes + 2 * lefts)
                self._levels.append(level)
                items = items[order]
                nodes, pasts, sizes = (
                    np.column_stack(pair).ravel()
                    for pair in ((level.left, level.right), (level.right, pasts), (lefts, sizes - lefts))
                )
        self.leaves, self.items = map(np.concatenate, zip(*found, strict=True))
        self.fit(boxes, np.ones(boxes.shape[1], bool))
        self._size_when_built = self._size()

    def fit(self, boxes: np.ndarray, moved: np.ndarray) -> None:
        """Bring the boxes up to date with the items in a mask."""
        own, stale = self._boxes, np.zeros(len(self.table), bool)
        chosen = moved[self.items].nonzero()[0]
        own[:, self.leaves[chosen]], stale[self.leaves[chosen]] = boxes.take(self.items[chosen], axis=1), True
        for level in reversed(self._levels):
            chosen = (stale[level.left] | stale[level.right]).nonzero()[0]
            nodes, left, right = level.nodes[chosen], *(own.take(x[chosen], axis=1) for x in level[1:])
            own[:3, nodes], own[3:, nodes] = np.minimum(left[:3], right[:3]), np.maximum(left[3:], right[3:])
            stale[nodes] = True
        self.table[:, :6] = own.T

    def has_worn(self) -> bool:
        """Say whether its items have mixed so much that a new forest would pay."""
        return self._size() > self._size_when_built + np.log(_WORST_GROWTH)

    def united(self, masks: np.ndarray) -> np.ndarray:
        """Return, for each node, the bits that any item below it has."""
        result = np.empty(len(self.table), masks.dtype)
        result[self.leaves] = masks[self.items]
        for nodes, left, right in reversed(self._levels):
            result[nodes] = result[left] | result[right]
        return result

    def _size(self) -> float:
        """Return the mean logarithm of the inner boxes' sizes, which one far item cannot rule."""
        with np.errstate(all="ignore"):
            sizes = np.log((self._boxes[3:] - self._boxes[:3]).sum(axis=0))
        sizes[self.leaves] = np.nan
        sizes = sizes[np.isfinite(sizes)]
        return float(sizes.mean()) if len(sizes) else -np.inf


def _split(centres: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cut each run of points half way across its widest spread. Return the order, and the first sides' sizes.

    Halving their number would mix a dense crowd with what is scattered round it, and swell all its boxes.
    """
    starts, places = sizes.cumsum() - sizes, np.arange(centres.shape[1])
    low, high = (x.reduceat(centres, starts, axis=1) for x in (np.minimum, np.maximum))
    axes, runs = (high / 2 - low / 2).argmax(axis=0), np.arange(len(sizes))
    beyond = centres[np.repeat(axes, sizes), places] > np.repeat((low / 2 + high / 2)[axes, runs], sizes)
    one_sided = np.add.reduceat(beyond, starts, dtype=np.intp) % sizes == 0
    beyond = np.where(np.repeat(one_sided, sizes), places >= np.repeat(starts + sizes // 2, sizes), beyond)
    order = np.argsort(np.repeat(2 * runs, sizes) + beyond, kind="stable")
    return order, sizes - np.add.reduceat(beyond, starts, dtype=np.intp)
