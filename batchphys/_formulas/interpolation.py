"""Interpolation inside a step, and the roots of interpolated values. For NumPy rows only."""

import numpy as np

# Chebyshev-Lobatto points, on which a polynomial follows any smooth function closely.
NODES = (1 - np.cos(np.linspace(0, np.pi, 8))) / 2
_ROOT_ITERATIONS = 10


def hermite(
    start: np.ndarray, end: np.ndarray, first: np.ndarray, last: np.ndarray, s: np.ndarray
) -> np.ndarray:
    """Return the cubic from `start` to `end` with slopes `first` and `last` per unit of `s`."""
    change = end - start
    return start + s * (change + (1 - s) * ((1 - s) * (first - change) + s * (change - last)))


def hops(samples: np.ndarray) -> np.ndarray:
    """Say which polynomials through `samples` (nodes, n) leave zero upwards and bend back.

    An interpolant's overshoot on a flat start bends the other way.
    """
    return (samples[1] > 0) & (samples[1] / NODES[1] > samples[2] / NODES[2])


def first_root(samples: np.ndarray) -> np.ndarray:
    """Return where in [0, 1] the polynomials through `samples` (nodes, n) first reach zero.

    They start at or above zero, and end at or below it.
    """
    values = samples.copy()
    columns = np.arange(values.shape[1])
    upper = np.argmax(values[1:] <= 0, axis=0) + 1
    low, high = NODES[upper - 1], NODES[upper]
    before, after = values[upper - 1, columns], values[upper, columns]
    root = low + (high - low) * np.nan_to_num(before / (before - after))

    for order in range(1, len(NODES)):  # divided differences, in place
        values[order:] = (values[order:] - values[order - 1 : -1]) / (NODES[order:] - NODES[:-order])[:, None]
    for _ in range(_ROOT_ITERATIONS):
        value, slope = values[-1], np.zeros_like(root)
        for node, coefficient in zip(NODES[-2::-1], values[-2::-1], strict=True):
            value, slope = value * (root - node) + coefficient, slope * (root - node) + value
        low, high = np.where(value > 0, root, low), np.where(value > 0, high, root)
        newton = np.where(value == 0, root, root - value / slope)
        # Rounding can put a converged root just outside its bracket; a wild step bisects.
        near = (newton >= low - 1e-12) & (newton <= high + 1e-12)
        root = np.where(near, np.clip(newton, low, high), (low + high) / 2)
    return root
