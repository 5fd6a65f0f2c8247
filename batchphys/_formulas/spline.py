"""Cubic splines, as tables that a kernel can look up."""

import itertools

import numpy as np

from .._trace.ops import Real, multiply_add


def spline_pieces(knots: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the coefficients of the powers 0 to 3 of the distance past each knot, shape (4, knots).

    The first and last intervals are parabolas. Past the last knot it goes on along its tangent.
    """
    widths = np.diff(knots)
    chords = np.diff(values) / widths
    # The slopes at which the curvature is continuous. SciPy would take longer to import than all of this.
    system, sums = np.zeros((len(knots), len(knots))), np.zeros(len(knots))
    system[0, :2], sums[0] = 1, 2 * chords[0]
    system[-1, -2:], sums[-1] = 1, 2 * chords[-1]
    for knot, (before, after) in enumerate(itertools.pairwise(widths), 1):
        system[knot, knot - 1 : knot + 2] = after, 2 * (before + after), before
        sums[knot] = 3 * (after * chords[knot - 1] + before * chords[knot])
    slopes = np.linalg.solve(system, sums)
    excess = (slopes[:-1] + slopes[1:] - 2 * chords) / widths
    squares, cubes = (chords - slopes[:-1]) / widths - excess, excess / widths
    return np.array([values, slopes, np.append(squares, 0), np.append(cubes, 0)])


def spline_value(piece: list[Real], distance: Real) -> Real:
    """Return the value of one piece, at a distance past its knot."""
    *lower, value = piece
    for coefficient in reversed(lower):
        value = multiply_add(value, distance, coefficient)
    return value
