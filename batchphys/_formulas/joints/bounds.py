"""What limits, motors and winches allow a joint's coordinate.

A chain gives a little, so a heavy load bobs on it. A motor that chased that bobbing would feed it. So it
steers by a *reckoning* of its coordinate, from the rates that it leaves, and heeds the rest slowly.
"""

from typing import NamedTuple

from ..._trace.ops import Real, copysign, sqrt, where
from ..collision.records import Settings
from ..narrow.pair import greater, lesser
from .records import DISTANCE, HINGE, SLIDER, Drive, JointState, Parameters

MOTORISED = frozenset({HINGE, SLIDER})
_FAR = 1e20  # in place of an infinite limit, which a mass of zero could not cancel
# A motor closes its last error at this rate, per second, or by this share in a substep if that is less.
_CLOSING_RATE, _CLOSING_SHARE = 30.0, 0.1
_BRAKING = 0.5  # of its effort: what it counts on to stop in time, since it does not know what else it moves
_HEEDING = 1 / 30  # of the closing rate: how fast the reckoning is drawn to the coordinate
# The most that the two differ: in units of how far the joint's impulse alone would move it in a substep, and
# in radians or metres. Anything more is not the chain's giving. A hinge's whole turns need the second.
_MOST_GIVE, _MOST_UNHEEDED = 50.0, 1.0


def clamped(value: Real, least: Real, most: Real) -> Real:
    """Return the nearest number in a range."""
    return lesser(greater(value, least), most)


def _closing_rate(substep: Real) -> Real:
    return lesser(_CLOSING_SHARE / substep, _CLOSING_RATE)


class Bounds(NamedTuple):
    """They are those of the present substep."""

    lower: Real
    upper: Real
    reeling: Real = 0.0  # how fast both limits move
    drive: Real = Drive.NOTHING
    target: Real = 0.0
    max_effort: Real = 0.0
    max_speed: Real = 0.0
    reckoned: Real = 0.0

    @classmethod
    def of(cls, form: int, joint: Parameters, state: JointState, value: Real, settings: Settings) -> "Bounds":
        """Return them at the start of a step, for a coordinate of this `value`."""
        lower, upper, h = greater(joint.lower, -_FAR), lesser(joint.upper, _FAR), settings.h
        if form != DISTANCE:
            effort = where(joint.drive > Drive.NOTHING, joint.max_effort, 0.0)
            unheeded = (state.coordinate - value) / (1.0 + _closing_rate(settings.substep) * _HEEDING * h)
            reckoned = where(state.has_run > 0, value + unheeded, value)
            return cls(lower, upper, 0.0, joint.drive, joint.target, effort, joint.max_speed, reckoned)
        length = where(state.has_run > 0, state.coordinate, upper)
        reeling = (length_after(joint, state, h) - length) * (1.0 / h)
        return cls(where(lower < upper, lower, length), length, reeling)

    def later(self, dt: Real) -> "Bounds":
        """Return them after some time."""
        return self._replace(lower=self.lower + self.reeling * dt, upper=self.upper + self.reeling * dt)

    def reckoning(self, value: Real, give: Real = _FAR) -> Real:
        """Return it, kept near the coordinate's `value`. Without a target position it is that value."""
        most = where(self.drive > Drive.SPEED, lesser(abs(give) * _MOST_GIVE, _MOST_UNHEEDED), 0.0)
        return clamped(self.reckoned, value - most, value + most)

    def impulse(self, value: Real, substep: Real, rate: Real, mass: Real) -> Real:
        """Return that of half a substep, on a coordinate that would otherwise change at `rate`."""
        motor = 0.0
        if not isinstance(self.drive, float):
            error = self.target - self.reckoned
            closing = abs(error) * _closing_rate(substep)
            braking = sqrt(abs(error) * (self.max_effort / mass) * (2 * _BRAKING))
            approach = copysign(lesser(braking, lesser(closing, self.max_speed)), error)
            speed, most = (
                where(self.drive > Drive.SPEED, approach, self.target),
                self.max_effort * (substep * 0.5),
            )
            motor = clamped((speed - rate) * mass, -most, most)
        # It may close the gap to a limit within a substep, and no more.
        room = lesser(self.lower - value, 0.0), greater(self.upper - value, 0.0)
        least, most = ((gap * (1.0 / substep) + (self.reeling - rate)) * mass for gap in room)
        return clamped(motor, least, most)


def length_after(joint: Parameters, state: JointState, h: Real) -> Real:
    """Return how much of a cable or a rod is out after a step."""
    most = joint.max_speed * h
    wound = clamped(joint.upper, state.coordinate - most, state.coordinate + most)
    return where(state.has_run > 0, wound, joint.upper)
