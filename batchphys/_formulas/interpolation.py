"""Interpolation inside a step, and the roots of interpolated values."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from .._trace.ops import Real, count_up, maximum, minimum, select, where

# Chebyshev-Lobatto points, on which a polynomial follows any smooth function closely.
NODES: list[float] = ((1 - np.cos(np.linspace(0, np.pi, 8))) / 2).tolist()
_ROOT_ITERATIONS = 10  # Newton's method needs about four; the rest are for bisecting
_BRACKET_ROUNDING = 1e-12


def hermite(start: Real, end: Real, first: Real, last: Real, s: Real) -> Real:
    """Return the cubic from `start` to `end` with slopes `first` and `last` per unit of `s`."""
    change = end - start
    return start + s * (change + (1 - s) * ((1 - s) * (first - change) + s * (change - last)))


def slope_at_zero(over_time: Sequence[Real]) -> Real:
    """Return the first slope of a polynomial from zero, given its later samples over their nodes."""
    later = NODES[1:]
    weights = (math.prod(other / (other - node) for other in later if other != node) for node in later)
    return sum(sample * weight for sample, weight in zip(over_time, weights, strict=True))


def first_root(samples: Sequence[Real]) -> Real:
    """Return where in [0, 1] the polynomial through `samples` at the nodes first reaches zero.

    It starts at or above zero, and ends at or below it.
    """
    zero = where(samples[0] > 0, 0.0, samples[0] - samples[0])  # in the samples' type
    points = [(zero + node, sample) for node, sample in zip(NODES, samples, strict=True)]
    *earlier, bracket = itertools.pairwise(points)
    for pair in reversed(earlier):
        bracket = select(pair[1][1] <= 0, pair, bracket)
    (low, before), (high, after) = bracket
    share = before / (before - after)
    root = low + (high - low) * where(share == share, share, 0.0)

    differences = list(samples)
    for order in range(1, len(NODES)):
        differences[order:] = [
            (differences[i] - differences[i - 1]) / (NODES[i] - NODES[i - order])
            for i in range(order, len(NODES))
        ]

    def improve(_: Real, state: tuple[Real, Real, Real]) -> tuple[Real, Real, Real]:
        root, low, high = state
        value, slope = differences[-1], 0.0
        for node, coefficient in zip(NODES[-2::-1], differences[-2::-1], strict=True):
            offset = root - node
            value, slope = value * offset + coefficient, slope * offset + value
        low, high = select(value > 0, (root, high), (low, root))
        newton = where(value == 0, root, root - value / slope)
        # Rounding can put a converged root just outside its bracket; a wild step bisects.
        near = (newton >= low - _BRACKET_ROUNDING) & (newton <= high + _BRACKET_ROUNDING)
        return where(near, minimum(maximum(newton, low), high), (low + high) / 2), low, high

    return count_up(_ROOT_ITERATIONS, improve, (root, low, high))[0]
