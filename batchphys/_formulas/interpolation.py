"""Interpolation inside a step, and the roots of interpolated values."""

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np

from .._trace.ops import Mask, Real, count_up, maximum, minimum, repeat, select, where

# Chebyshev-Lobatto points, on which a polynomial follows any smooth function closely.
NODES: list[float] = ((1 - np.cos(np.linspace(0, np.pi, 8))) / 2).tolist()
_ROOT_ITERATIONS = 10  # Newton's method needs about four; the rest are for bisecting
_BRACKET_ROUNDING = 1e-12
_MOST_REFINEMENTS = 100  # a smooth function needs two or three, and one that jumps needs about seventy
_NARROW = 64  # resolutions; a bracket that has closed to this holds a jump


def hermite(start: Real, end: Real, first: Real, last: Real, s: Real) -> Real:
    """Return the cubic from `start` to `end` with slopes `first` and `last` per unit of `s`."""
    change = end - start
    return start + s * (change + (1 - s) * ((1 - s) * (first - change) + s * (change - last)))


def slope_at_zero(over_time: Sequence[Real]) -> Real:
    """Return the first slope of a polynomial from zero, given its later samples over their nodes."""
    later = NODES[1:]
    weights = (math.prod(other / (other - node) for other in later if other != node) for node in later)
    return sum(sample * weight for sample, weight in zip(over_time, weights, strict=True))


def _first_bracket(samples: Sequence[Real]) -> tuple[Real, Real, Real, Real]:
    """Return the nodes on either side of the first root, each followed by its sample."""
    zero = where(samples[0] > 0, 0.0, samples[0] - samples[0])  # in the samples' type
    points = [(zero + node, sample) for node, sample in zip(NODES, samples, strict=True)]
    *earlier, bracket = itertools.pairwise(points)
    for pair in reversed(earlier):
        bracket = select(pair[1][1] <= 0, pair, bracket)
    return (*bracket[0], *bracket[1])


def _false_position(low: Real, before: Real, high: Real, after: Real) -> Real:
    share = before / (before - after)
    return low + (high - low) * where(share == share, share, 0.0)


def polynomial_through(samples: Sequence[Real]) -> Callable[[Real], tuple[Real, Real]]:
    """Return what gives its value and its slope, for `samples` at the nodes."""
    differences = list(samples)
    for order in range(1, len(NODES)):
        differences[order:] = [
            (differences[i] - differences[i - 1]) / (NODES[i] - NODES[i - order])
            for i in range(order, len(NODES))
        ]

    def polynomial(root: Real) -> tuple[Real, Real]:
        value, slope = differences[-1], 0.0
        for node, coefficient in zip(NODES[-2::-1], differences[-2::-1], strict=True):
            offset = root - node
            value, slope = value * offset + coefficient, slope * offset + value
        return value, slope

    return polynomial


def first_root(samples: Sequence[Real]) -> Real:
    """Return where in [0, 1] the polynomial through `samples` at the nodes first reaches zero.

    It starts at or above zero, and ends at or below it.
    """
    low, _, high, _ = bracket = _first_bracket(samples)
    root = _false_position(*bracket)
    polynomial = polynomial_through(samples)

    def improve(_: Real, state: tuple[Real, Real, Real]) -> tuple[Real, Real, Real]:
        root, low, high = state
        value, slope = polynomial(root)
        low, high = select(value > 0, (root, high), (low, root))
        newton = where(value == 0, root, root - value / slope)
        # Rounding can put a converged root just outside its bracket; a wild step bisects.
        near = (newton >= low - _BRACKET_ROUNDING) & (newton <= high + _BRACKET_ROUNDING)
        return where(near, minimum(maximum(newton, low), high), (low + high) / 2), low, high

    return count_up(_ROOT_ITERATIONS, improve, (root, low, high))[0]


def refined_root(
    samples: Sequence[Real], guess: Real, value: Callable[[Real], Real], resolution: float
) -> Real:
    """Improve `first_root` on the function itself, by the Illinois method (Dowell and Jarratt 1971)."""

    def improve(state: tuple[Real, ...]) -> tuple[tuple[Real, ...], Mask]:
        root, low, before, high, after, last, passes = state
        found = value(root)
        # An end that stays twice in a row counts for half, so that it too is soon replaced.
        bracket = select(
            found > 0,
            (root, found, high, where(last > 0, after * 0.5, after)),
            (low, where(last < 0, before * 0.5, before), root, found),
        )
        later = _false_position(*bracket)
        goes_on = (abs(later - root) > resolution) & (passes < _MOST_REFINEMENTS)
        return (later, *bracket, found, passes + 1.0), goes_on

    zero = guess - guess  # in its type
    root, low, _, high, *_ = repeat(guess > 0, improve, (guess, *_first_bracket(samples), zero, zero))
    return where(high - low < _NARROW * resolution, high, root)
