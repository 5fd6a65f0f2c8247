"""The turn of each interval of a gyro log, to fourth order. For NumPy rows only.

Components have shape (T, N) and times (T,). Inside an interval, s runs from 0 to 1.
"""

import numpy as np

from .algebra import Vector

# A neighbour that is much nearer than the interval is long would magnify the noise in its sample.
_LEAST_REACH = 0.25  # of the interval


def turns_from_rates(times: np.ndarray, rates: Vector, /) -> Vector:
    """Return T - 1 rotation vectors in body axes, from T rates."""
    start, end = Vector(row[:-1] for row in rates), Vector(row[1:] for row in rates)
    h = np.diff(times)[:, None]
    # The cubic's integral is the trapezoid's, less a sixth of the bend.
    increment = ((start + end) * 0.5).plus_scaled(_bend(times, rates), -1 / 6) * h
    return _with_coning(increment, (end - start) * h)


def turns_from_increments(times: np.ndarray, increments: Vector, /) -> Vector:
    """Return T - 1 rotation vectors in body axes, from the T - 1 integrals of the rates."""
    totals = Vector(np.insert(row.cumsum(axis=0), 0, 0.0, axis=0) for row in increments)
    return _with_coning(increments, _bend(times, totals) * 2.0)


def _with_coning(increment: Vector, growth: Vector) -> Vector:
    # Turns about a moving axis do not add up. With `growth` = h^2 dw/dt at mid-interval, the second term
    # of the Magnus series, half the integral of (the increment so far) x w, is increment x growth / 12.
    return increment.plus_scaled(increment.cross(growth), 1 / 12)


def _bend(times: np.ndarray, values: Vector) -> Vector:
    """Return half of d2/ds2, at mid-interval, of the cubic through each interval's ends and two neighbours.

    The cubic is the chord plus s (s - 1) g(s), with g linear. Each neighbour gives one value of g, and the
    bend is g(1/2). With only one neighbour g is constant, and with none it is zero.
    """
    (first, has_first), (second, has_second) = _neighbours(times)
    a, b = (
        np.where(found, (times[index] - times[:-1]) / np.diff(times), stand_in)
        for index, found, stand_in in ((first, has_first, -1.0), (second, has_second, 2.0))
    )
    share = np.divide(0.5 - a, b - a, out=np.zeros_like(a), where=has_second)
    first_weight = (has_first * (1 - share) / (a * (a - 1)))[:, None]
    second_weight = (share / (b * (b - 1)))[:, None]

    def above_chord(row: np.ndarray, index: np.ndarray, s: np.ndarray) -> np.ndarray:
        return row[index] - row[:-1] - np.diff(row, axis=0) * s[:, None]

    return Vector(
        above_chord(row, first, a) * first_weight + above_chord(row, second, b) * second_weight
        for row in values
    )


def _neighbours(times: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return two samples for each interval, and whether they exist: one on each side, or else both on one."""
    reach, last = np.diff(times) * _LEAST_REACH, len(times) - 1

    def before(moments: np.ndarray) -> np.ndarray:
        return times.searchsorted(moments - reach, "left") - 1

    def after(moments: np.ndarray) -> np.ndarray:
        return times.searchsorted(moments + reach, "right")

    left, right = before(times[:-1]), after(times[1:])
    first = np.where(left >= 0, left, right)
    anchor = times[first.clip(0, last)]
    second = np.where(left < 0, after(anchor), np.where(right > last, before(anchor), right))
    return [(index.clip(0, last), (index >= 0) & (index <= last)) for index in (first, second)]
