"""Hamilton quaternions (x, y, z, w), and the exponential map."""

import functools
import math
from collections.abc import Sequence

from .._trace.ops import (
    Mask,
    Real,
    arctan2,
    copysign,
    cos,
    leaves,
    maximum,
    multiply_add,
    precision,
    select,
    sin,
    sqrt,
    when,
)
from .algebra import Matrix, Vector

IDENTITY = Vector((0.0, 0.0, 0.0, 1.0))
SERIES_RANGE = (math.pi / 8) ** 2  # of the squared half angle; Bullet's clamp keeps every turn inside it
_SERIES_TERMS = {32: 4, 64: 7}  # by the bits of a number: enough to be exact to rounding in that range
_COSINE, _SINC = ([(-1) ** n / math.factorial(2 * n + first) for n in range(7)] for first in (0, 1))
MATRIX_TOLERANCE = 1e-3  # admits a rotation matrix that was printed to four places


def multiply(left: Vector, right: Vector) -> Vector:
    """Return the rotation `right` followed by `left`."""
    (x, y, z, w), (a, b, c, d) = left, right
    # The terms that subtract come last, where they cost no negation.
    return Vector(
        (
            Vector((w, x, y, -z)).dot((a, d, c, b)),
            Vector((w, y, z, -x)).dot((b, d, a, c)),
            Vector((w, z, x, -y)).dot((c, d, b, a)),
            Vector((w, -x, -y, -z)).dot((d, a, b, c)),
        )
    )


def conjugate(quaternion: Vector) -> Vector:
    """Return the inverse of a unit quaternion."""
    x, y, z, w = quaternion
    return Vector((-x, -y, -z, w))


def normalised(vector: Vector) -> Vector:
    """Scale to unit length."""
    return vector * (1.0 / vector.length())


def is_ordinary(squared_length: Real) -> Mask:
    """Say whether a quaternion's length is safe from underflow and overflow, also in float32."""
    return (squared_length > 1e-12) & (squared_length < 1e12)


def matrix(quaternion: Vector) -> Matrix:
    """Return the rotation matrix, also of a quaternion that the user has scaled."""
    x, y, z, w = quaternion
    x2, y2, z2 = Vector((x, y, z)) * (2.0 / quaternion.dot(quaternion))
    wx, wy, wz = w * x2, w * y2, w * z2
    less_xx, less_yy = multiply_add(-x, x2, 1.0), multiply_add(-y, y2, 1.0)
    return Matrix(
        (
            Vector((multiply_add(-z, z2, less_yy), multiply_add(x, y2, -wz), multiply_add(x, z2, wy))),
            Vector((multiply_add(x, y2, wz), multiply_add(-z, z2, less_xx), multiply_add(y, z2, -wx))),
            Vector((multiply_add(x, z2, -wy), multiply_add(y, z2, wx), multiply_add(-y, y2, less_xx))),
        )
    )


def sinc_and_cos(squared: Real, *, in_series_range: bool = False) -> tuple[Real, Real]:
    """Return sin(a) / a and cos(a), given a squared.

    Up to pi / 8 their Taylor series are exact to rounding, and need no square root and no trigonometry.
    """
    powers = [squared]

    def series(parts: Sequence[Real]) -> Real:
        # Estrin's scheme: terms combine in pairs, so fewer operations wait on each other than in Horner's.
        for level in range((len(parts) - 1).bit_length()):
            if level == len(powers):
                powers.append(powers[-1] * powers[-1])
            pairs = zip(parts[::2], parts[1::2], strict=False)
            parts = [
                *(multiply_add(high, powers[level], low) for low, high in pairs),
                *parts[len(parts) & ~1 :],
            ]
        return parts[0]

    def trigonometric() -> tuple[Real, Real]:
        angle = sqrt(maximum(squared, SERIES_RANGE))  # finite on both sides of the mask
        return sin(angle) / angle, cos(angle)

    terms = _SERIES_TERMS[precision(squared).bits]
    near_zero = series(_SINC[:terms]), series(_COSINE[:terms])
    return near_zero if in_series_range else when(squared > SERIES_RANGE, trigonometric, near_zero, rare=True)


def exp(rotation_vector: Vector) -> Vector:
    """Return the quaternion of a turn about `rotation_vector` by its length."""
    sinc, cosine = sinc_and_cos(rotation_vector.dot(rotation_vector) * 0.25)
    return Vector((*(rotation_vector * (sinc * 0.5)), cosine))


def log(quaternion: Vector) -> Vector:
    """Return the rotation vector of the shortest arc."""
    axis, cosine = Vector(quaternion[:3]), quaternion[3]
    # atan2 keeps small angles, which acos would lose; the floor only keeps 0 / 0 away.
    sine = maximum(axis.length(), math.sqrt(precision(cosine).tiny))
    return axis * (copysign(2 * arctan2(sine, abs(cosine)), cosine) / sine)


def rate_of_change(quaternion: Vector, spin: Vector) -> Vector:
    """Return dq/dt for a spin in world axes."""
    return multiply(Vector((*(spin * 0.5), 0.0)), quaternion)


def between(start: Vector, end: Vector) -> Vector:
    """Return the turn in world axes that takes one attitude to another."""
    return multiply(end, conjugate(start))


def arc(start: Vector, end: Vector) -> Vector:
    """Return the shortest turn from `start` to `end`, in world axes."""
    return log(between(start, end))


def slerp(start: Vector, end: Vector, fraction: Real) -> Vector:
    """Return the attitude part of the way along the shortest arc between two unit quaternions."""
    return multiply(exp(arc(start, end) * fraction), start)


def from_matrix(entries: Vector) -> Vector:
    """Return the quaternion of a matrix, given row by row, or NaN if that is not a rotation."""
    a, b, c, d, e, f, g, h, i = entries
    # Each is the quaternion times four times one of its components. The largest loses the fewest digits.
    best, *others = (
        (1 + a - e - i, Vector((1 + a - e - i, b + d, c + g, h - f))),
        (1 - a + e - i, Vector((b + d, 1 - a + e - i, f + h, c - g))),
        (1 - a - e + i, Vector((c + g, f + h, 1 - a - e + i, d - b))),
        (1 + a + e + i, Vector((h - f, c - g, d - b, 1 + a + e + i))),
    )
    for other in others:
        best = select(other[0] > best[0], other, best)
    quaternion = normalised(best[1])
    errors = (abs(x - y) for x, y in zip(leaves(matrix(quaternion)), entries, strict=True))
    return select(functools.reduce(maximum, errors) < MATRIX_TOLERANCE, quaternion, Vector((math.nan,) * 4))
