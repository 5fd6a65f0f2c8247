"""Damp a light link that tension makes flutter faster than a substep can follow.

A force F on an arm r turns a body back like a spring of F r, and a cable of length L holds its ends in line
like one of F / L. The solver takes both springs explicitly, so past a point the motion would grow until the
joint fell apart. Andrews, Teichmann and Kry (2017) likewise damp only what would be unstable.
"""

from typing import Any, NamedTuple

from ..._trace.ops import Real, any_of, sqrt, when, where
from ..algebra import Matrix, Vector
from ..collision.coupling import symmetric
from ..narrow.pair import greater
from .records import BALL, DISTANCE, HINGE

FLUTTERING = frozenset({DISTANCE, BALL, HINGE})  # the others let neither body turn by itself
_FASTEST = 1.5  # the square of a flutter's radians in a substep. Past 4 it is unstable, and neighbours add up


class Flutter(NamedTuple):
    """The squares of the angular frequencies, for each newton."""

    first: Real
    second: Real
    across: Real = 0.0  # of a cable or a rod


def of_turning(arm: Vector, inverse_inertia: Vector) -> Real:
    """Return that of a body with such a joint at each end."""
    inverse, squared = symmetric(inverse_inertia, 3), arm.dot(arm)
    about_others = (inverse[0][0] + inverse[1][1] + inverse[2][2]) * squared - arm.dot(inverse @ arm)
    return where(squared > 0, about_others / sqrt(squared), 0.0)


def damped(form: int, flutter: Flutter, hold: Any, motions: Any, force: Real, substep: Real) -> Any:
    """Return the two bodies' velocities and spins, given a `Hold` and the square of its `force`."""
    strain = force * (substep * substep / _FASTEST) * (substep * substep / _FASTEST)
    excesses = [strain * (x * x) for x in flutter]

    def damp() -> Any:
        *turning, across = (1.0 - 1.0 / sqrt(greater(excess, 1.0)) for excess in excesses)
        each = zip(motions, hold.rows.arms, hold.responses, turning, strict=True)
        spins = [spin.plus_scaled(_swing(spin, arm, inverse), -x) for (_, spin), arm, (_, inverse), x in each]
        (first, _), (second, _) = motions
        if form == DISTANCE:
            along, (own, other) = Vector(hold.rows.directions[0][:3]), (x[0] for x in hold.responses)
            sideways = (first - second).plus_scaled(along, -along.dot(first - second))
            drag = Vector(
                where(x > 0, v * across / x, 0.0) for v, x in zip(sideways, own + other, strict=True)
            )
            first, second = first - drag.times(own), second + drag.times(other)
        return (first, spins[0]), (second, spins[1])

    return when(any_of(excess > 1 for excess in excesses), damp, motions, rare=True)


def _swing(spin: Vector, arm: Vector, inverse_inertia: Vector) -> Vector:
    """Return the part of a spin that is not about the arm, in such a way that the energies add up."""
    x, y, z = symmetric(inverse_inertia, 3)
    along = Matrix((y.cross(z), z.cross(x), x.cross(y))) @ arm  # the inertia, but for a factor
    return spin.plus_scaled(arm, where(along.dot(arm) > 0, -along.dot(spin) / along.dot(arm), 0.0))
