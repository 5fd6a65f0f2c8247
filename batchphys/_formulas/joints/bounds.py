"""What limits, motors and winches allow a joint's coordinate."""

from typing import NamedTuple

from ..._trace.ops import Real, copysign, sqrt, where
from ..narrow.pair import greater, lesser
from .records import DISTANCE, Drive, JointState, Parameters

_FAR = 1e20  # in place of an infinite limit, which a mass of zero could not cancel
# A motor closes its last error at this rate, per second, or by this share in a substep if that is less.
_CLOSING_RATE, _CLOSING_SHARE = 30.0, 0.1
_BRAKING = 0.5  # of its effort: what it counts on to stop in time, since it does not know what else it moves


def clamped(value: Real, least: Real, most: Real) -> Real:
    """Return the nearest number in a range."""
    return lesser(greater(value, least), most)


class Bounds(NamedTuple):
    """They are those of the present substep."""

    lower: Real
    upper: Real
    reeling: Real = 0.0  # how fast both limits move
    drive: Real = Drive.NOTHING
    target: Real = 0.0
    max_effort: Real = 0.0
    max_speed: Real = 0.0

    @classmethod
    def of(cls, form: int, joint: Parameters, state: JointState, h: Real) -> "Bounds":
        """Return them at the start of a step of `h` seconds."""
        lower, upper = greater(joint.lower, -_FAR), lesser(joint.upper, _FAR)
        if form != DISTANCE:
            effort = where(joint.drive > Drive.NOTHING, joint.max_effort, 0.0)
            return cls(lower, upper, 0.0, joint.drive, joint.target, effort, joint.max_speed)
        length = where(state.has_run > 0, state.coordinate, upper)
        reeling = (length_after(joint, state, h) - length) * (1.0 / h)
        return cls(where(lower < upper, lower, length), length, reeling)

    def later(self, dt: Real) -> "Bounds":
        """Return them after some time."""
        return self._replace(lower=self.lower + self.reeling * dt, upper=self.upper + self.reeling * dt)

    def impulse(self, value: Real, substep: Real, rate: Real, mass: Real) -> Real:
        """Return that of half a substep, on a coordinate that would otherwise change at `rate`."""
        motor = 0.0
        if not isinstance(self.drive, float):
            error = self.target - value
            closing = abs(error) * lesser(_CLOSING_SHARE / substep, _CLOSING_RATE)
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
