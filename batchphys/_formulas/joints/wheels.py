"""Follow a wheel that turns far in a substep, while its axle tilts.

A *wheel* is whichever body of a hinge spins faster about the axis. If it is *balanced*, with its mass
symmetric about the axis and its anchor on it, its flight has a closed form: its spin w across the axis goes
round at the rate of nutation. With i for a quarter turn about the axis, and 2x for the nutation in a substep,
its axis then tilts at a mean rate of w / (x cot x - i x). The parabola of `curvatures` is only the start of
that series, which loses gyroscopic torque and feeds the wobble of the *carrier*, the other body.
"""

import math
from typing import NamedTuple

from ..._trace.ops import Mask, Real, not_, select, sqrt, when
from .. import rotation
from ..algebra import ZERO, Matrix, Vector
from ..collision.coupling import diagonal, halves, symmetric
from ..narrow.pair import greater
from .rows import Hold

_FAST = 0.02  # radians in a substep, relative to the carrier; below it the parabola is as good
_MOST_NUTATION = 4.0  # radians in a substep. At a whole turn, no impulse could tilt the axis
_CLOSING = 0.2  # of a tilt off the axle, in one substep
_MOST_TILT = 0.05  # radians. Closing a wider one by an impulse would jolt the carrier
_IMBALANCE = 0.01  # of its inverse inertia and of its arm: what a mesh of a balanced wheel may have
# Any other wheel is lost once it turns by so many radians, and tilts by more than this share of that.
_LOST_TURN, _LOST_TILT = 0.3, 1e-4
# So is a balanced one, if its turn times its share of the inertia is more: it then outweighs other joints.
_MOST_SWAY = 0.1

Pair = tuple[Vector, Vector]


class _Side(NamedTuple):
    """One of a hinge's bodies."""

    axis: Vector  # as it carries it
    spin: Vector
    wobble: Vector
    arm: Vector
    inverse_inertia: Matrix

    @property
    def rate(self) -> Real:
        return self.axis.dot(self.spin)

    def across(self, vector: Vector) -> Vector:
        return vector.plus_scaled(self.axis, -self.axis.dot(vector))

    def mobilities(self) -> tuple[Real, Real]:
        """Return the inverse moment about the axis, and the mean of those across it."""
        inverse = self.inverse_inertia
        along = self.axis.dot(inverse @ self.axis)
        return along, (inverse[0][0] + inverse[1][1] + inverse[2][2] - along) * 0.5

    def nutation(self, dt: Real) -> Real:
        along, across = self.mobilities()
        return self.rate * dt * across / along

    def can_be_followed(self, carrier: "_Side", dt: Real) -> Mask:
        along, across = self.mobilities()
        rows = zip(self.inverse_inertia, diagonal(across), self.axis, strict=True)
        uneven = [(row - even).plus_scaled(self.axis, x * (across - along)) for row, even, x in rows]
        off_axis = self.across(self.arm)
        return (
            (sum(row.dot(row) for row in uneven) < across * across * _IMBALANCE**2)
            & (off_axis.dot(off_axis) <= self.arm.dot(self.arm) * _IMBALANCE**2)
            & (self.axis.dot(carrier.axis) > math.cos(_MOST_TILT))
            & (abs(self.nutation(dt)) < _MOST_NUTATION)
        )


def _axis(hold: Hold) -> Vector:
    return halves(hold.rows.directions[-1])[1]


def _is_fast(hold: Hold, spins: Pair, dt: Real, turn: float = _FAST) -> Mask:
    return abs(_axis(hold).dot(spins[0] - spins[1])) * dt > turn


def _second_is_wheel(hold: Hold, spins: Pair) -> Mask:
    return abs(_axis(hold).dot(spins[1])) > abs(_axis(hold).dot(spins[0]))


def _wheel_and_carrier(hold: Hold, spins: Pair, wobbles: Pair) -> tuple[_Side, _Side]:
    axis, tilt = _axis(hold), halves(hold.wrench(Vector((*hold.rows.values[:-1], 0.0))))[1]
    axes = tilt.cross(axis).plus_scaled(axis, sqrt(greater(1.0 - tilt.dot(tilt), 0.0))), axis
    inverses = (symmetric(inertia, 3) for _, inertia in hold.responses)
    first, second = map(_Side, axes, spins, wobbles, hold.rows.arms, inverses)
    return select(_second_is_wheel(hold, spins), (second, first), (first, second))


class Turning(NamedTuple):
    """How a joint's two bodies count as turning in a substep."""

    for_rates: Pair  # spins
    spins: Pair  # these two are for the curvatures
    wobbles: Pair
    has_wheel: Mask = False  # whose tilt these rates close. A nudge would set it nutating


def with_stand_in(hold: Hold, plain: Turning, locked: Mask, dt: Real) -> Turning:
    """Replace a balanced wheel by a body that turns with the carrier, and needs the same impulse."""

    def replaced() -> Turning:
        wheel, carrier = _wheel_and_carrier(hold, plain.spins, plain.wobbles)
        spin = carrier.spin.plus_scaled(_axis(hold), wheel.rate - carrier.rate) - _lack(wheel, carrier, dt)
        both = select(_second_is_wheel(hold, plain.spins), (carrier.spin, spin), (spin, carrier.spin))
        found = Turning(both, (carrier.spin, carrier.spin), (carrier.wobble, carrier.wobble), True)
        return select(wheel.can_be_followed(carrier, dt) & not_(locked), found, plain)

    return when(_is_fast(hold, plain.spins, dt), replaced, plain)


def _lack(wheel: _Side, carrier: _Side, dt: Real) -> Vector:
    """Return the change of relative spin that makes both axes tilt alike, shared out by their mobilities."""

    def times(real: Real, imaginary: Real, vector: Vector) -> Vector:
        return (vector * real).plus_scaled(carrier.axis.cross(vector), imaginary)

    tilting = times(1.0, carrier.rate * (dt * 0.5), carrier.across(carrier.spin))
    tilting = tilting.plus_scaled(carrier.across(carrier.wobble), dt * 0.5)
    tilting = tilting.plus_scaled(wheel.axis.cross(carrier.axis), _CLOSING / dt)
    half = wheel.nutation(dt) * 0.5
    sinc, cosine = rotation.sinc_and_cos(half * half)
    missing = times(cosine / sinc, -half, tilting) - wheel.across(wheel.spin)
    recoil = carrier.mobilities()[1] / wheel.mobilities()[1]
    real, imaginary = 1.0 + recoil * cosine / sinc, recoil * half
    return times(real, imaginary, missing) * ((1.0 + recoil) / (real * real + imaginary * imaginary))


def impulses_left_behind(last: Hold, hold: Hold, spins: Pair, impulses: Vector, dt: Real) -> Vector:
    """Return a hinge's last impulses in its new rows, which turn with the second body if that is a wheel."""
    is_wheel = _is_fast(hold, spins, dt) & _second_is_wheel(hold, spins)
    return when(is_wheel, lambda: hold.rates(last.wrench(impulses)), impulses)


def is_lost(hold: Hold, spins: Pair, locked: Mask, dt: Real) -> Mask:
    """Say whether a hinge has a wheel that tilts, and is too fast to be followed."""

    def judge() -> Mask:
        wheel, carrier = _wheel_and_carrier(hold, spins, (ZERO, ZERO))
        tilts = carrier.across(carrier.spin).length() > abs(wheel.rate) * _LOST_TILT
        is_free = (wheel.mobilities()[0] > 0) & not_(locked)
        own, other = wheel.mobilities()[1], carrier.mobilities()[1]
        sways = abs(wheel.rate) * dt * other > (own + other) * _MOST_SWAY
        return is_free & tilts & (sways | not_(wheel.can_be_followed(carrier, dt)))

    return when(_is_fast(hold, spins, dt, _LOST_TURN), judge, False)
