"""The turning of a body that no torque acts on. Attitudes and rates are those of its principal axes."""

import functools
import math
from collections.abc import Callable

from .._trace.ops import Mask, Real, maximum, minimum, precision, repeat, select, when, where
from . import rotation
from .algebra import Vector, determinant

_SPLITTING = ((0, 0.5), (1, 0.5), (2, 1.0), (1, 0.5), (0, 0.5))  # an axis, and its share of the step
_SORTING = ((0, 1), (1, 2), (0, 1))
_ENERGY_TOLERANCE, _ENERGY_ULPS = 1e-10, 16  # of one step, relative: the larger of the two counts
_MOST_CORRECTIONS = 4.0  # Newton's method needs two, unless the step is too long to follow the wobble at all


def turn_axis_by_axis(attitude: Vector, rates: Vector, moments: Vector, h: Real) -> tuple[Vector, Vector]:
    """Turn about one axis at a time. Each turn is exact, and keeps the world's angular momentum.

    The axes are taken in order of rising moment. With the least in the middle, a slender body blows up.
    """
    moments, into, back = _by_rising_moment(moments)
    attitude, momentum = _split_turns(
        Vector((*into(Vector(attitude[:3])), attitude[3])),
        into(rates).times(moments),
        Vector(h * 0.5 / moment for moment in moments),
    )
    return Vector((*back(Vector(attitude[:3])), attitude[3])), back(momentum.over(moments))


def _by_rising_moment(
    moments: Vector,
) -> tuple[Vector, Callable[[Vector], Vector], Callable[[Vector], Vector]]:
    """Return the sorted moments, and the rotations that take a vector to those axes and back."""

    def swapped(vector: Vector, mask: Mask, i: int, j: int) -> Vector:
        parts = list(vector)
        parts[i], parts[j] = select(mask, (parts[j], parts[i]), (parts[i], parts[j]))
        return Vector(parts)

    swaps, sign = [], 1.0
    for i, j in _SORTING:
        swaps.append((moments[i] > moments[j], i, j))
        moments, sign = swapped(moments, *swaps[-1]), where(swaps[-1][0], -sign, sign)  # a swap alone mirrors

    def through(vector: Vector, order: list[tuple[Mask, int, int]]) -> Vector:
        for swap in order:
            vector = swapped(vector, *swap)
        return vector * sign

    return moments, lambda vector: through(vector, swaps), lambda vector: through(vector, swaps[::-1])


def _split_turns(attitude: Vector, start: Vector, half_angle_per_momentum: Vector) -> tuple[Vector, Vector]:
    momentum = list(start)
    for axis, share in _SPLITTING:
        half_angle = momentum[axis] * (half_angle_per_momentum[axis] * share)
        sinc, cosine = rotation.sinc_and_cos(half_angle * half_angle)
        sine = half_angle * sinc
        turn = Vector((*(sine if i == axis else 0.0 for i in range(3)), cosine))
        attitude = rotation.multiply(attitude, turn)
        # Seen from the body, the momentum turns back by the whole angle.
        twice_sine = sine + sine
        full_sine, full_cosine = twice_sine * cosine, determinant(1.0, twice_sine, sine, 1.0)
        i, j = (axis + 1) % 3, (axis + 2) % 3
        momentum[i], momentum[j] = (
            Vector((full_cosine, full_sine)).dot((momentum[i], momentum[j])),
            determinant(full_cosine, full_sine, momentum[i], momentum[j]),
        )
    return attitude, Vector(momentum)


def middle_moment(moments: Vector) -> Real:
    """Return the one that is neither the least nor the greatest."""
    x, y, z = moments
    return maximum(minimum(x, y), minimum(maximum(x, y), z))


def _precessed_and_wobbled(
    attitude: Vector, momentum: Vector, mobilities: Vector, h: Real
) -> tuple[Vector, tuple[Vector, Vector]]:
    precessed = rotation.multiply(attitude, rotation.exp(momentum * h))
    return precessed, _split_turns(precessed, momentum, Vector((x - 1.0) * (h * 0.5) for x in mobilities))


def precess_and_wobble(
    attitude: Vector, rates: Vector, moments: Vector, inverses: Vector, h: Real
) -> tuple[Vector, Vector]:
    """Turn as `turn_keeping_energy` does before it corrects the energy. The moments must rise."""
    mobilities = Vector((moments[1] * inverses[0], 1.0, moments[1] * inverses[2]))
    start = rates.times(Vector((moments[0] * inverses[1], 1.0, moments[2] * inverses[1])))
    _, (attitude, momentum) = _precessed_and_wobbled(attitude, start, mobilities, h)
    return attitude, momentum.times(mobilities)


def with_rising_moments(attitude: Vector, moments: Vector, vector: Vector) -> tuple[Vector, Vector, Vector]:
    """Return the same body with its principal axes in that order, and a vector in those axes."""

    def swapped(i: int, j: int) -> tuple[Vector, Vector, Vector]:
        """Make a quarter turn about the third axis."""
        quarter = Vector((*(0.0 if axis in (i, j) else math.sqrt(0.5) for axis in range(3)), math.sqrt(0.5)))
        order = [{i: j, j: i}.get(axis, axis) for axis in range(3)]
        turned = Vector(-vector[old] if new == j else vector[old] for new, old in enumerate(order))
        return rotation.multiply(attitude, quarter), Vector(moments[old] for old in order), turned

    for i, j in _SORTING:
        same = attitude, moments, vector
        attitude, moments, vector = when(moments[i] > moments[j], functools.partial(swapped, i, j), same)
    return attitude, moments, vector


def turn_keeping_energy(attitude: Vector, rates: Vector, moments: Vector, h: Real) -> tuple[Vector, Vector]:
    """Turn so as to keep the angular momentum and the energy at any speed. It is exact for a symmetric body.

    The motion is a precession about the momentum, as of a ball with the middle moment, and a wobble from the
    two other moments' differences. Only the wobble is split, and it is then put back on its energy.
    """
    middle = middle_moment(moments)
    mobilities = Vector(middle / moment for moment in moments)
    start = rates.over(mobilities)  # the momentum over the middle moment, which keeps it in range
    precessed, wobbled = _precessed_and_wobbled(attitude, start, mobilities, h)
    energy = start.dot(rates)
    tolerance = energy * max(_ENERGY_TOLERANCE, _ENERGY_ULPS * float(precision(energy).eps))

    def lack(momentum: Vector) -> Real:
        return energy - momentum.dot(momentum.times(mobilities))

    def correct(state: tuple[Vector, Vector, Real]) -> tuple[tuple[Vector, Vector, Real], Mask]:
        attitude, momentum, passes = state
        gradient = momentum.times(mobilities).cross(momentum)
        turn = Vector((*(gradient * (lack(momentum) * 0.25 / gradient.dot(gradient))), 1.0))
        momentum = rotation.matrix(turn).T @ momentum
        attitude = rotation.multiply(attitude, rotation.normalised(turn))
        return (attitude, momentum, passes + 1.0), (abs(lack(momentum)) > tolerance) & (
            passes < _MOST_CORRECTIONS
        )

    *corrected, _ = repeat(abs(lack(wobbled[1])) > tolerance, correct, (*wobbled, 1.0))
    attitude, momentum = select(abs(lack(corrected[1])) <= tolerance, tuple(corrected), (precessed, start))
    return attitude, momentum.times(mobilities)
