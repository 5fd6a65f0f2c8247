"""What events need to know about a step that a plane took part in."""

from typing import NamedTuple

from .._trace.ops import Real, select, where
from .algebra import ZERO, Vector
from .rotation import IDENTITY
from .transform import Motion


class Landing(NamedTuple):
    """All but `flight` is zero if no plane pushed."""

    flight: Motion  # how the step would have ended with no planes, without the user's state
    arrival: Real  # the fraction of the step at which the body reached one; zero if it was there already
    speed_noise: Real  # the size of a velocity that the solve cannot tell from zero
    spin_noise: Real
    impact_speed: Real

    def quieted(self, start: Motion, end: Motion) -> tuple[Motion, Motion]:
        """Return the two ends of the step without the trembling of a body at rest, which is no crossing."""

        def stilled(vector: Vector, noise: Real) -> Vector:
            return Vector(where(abs(part) < noise, 0.0, part) for part in vector)

        start, end = (
            x._replace(velocity=stilled(x.velocity, self.speed_noise), spin=stilled(x.spin, self.spin_noise))
            for x in (start, end)
        )
        resting = (self.speed_noise > 0) & (self.arrival <= 0)
        axes = zip(start.velocity, end.velocity, start.position, end.position, strict=True)
        position = Vector(where(resting & (u == 0) & (v == 0), a, b) for u, v, a, b in axes)
        turns = start.spin.is_nonzero() | end.spin.is_nonzero()
        quaternion = select(resting, select(turns, end.quaternion, start.quaternion), end.quaternion)
        return start, end._replace(position=position, quaternion=quaternion)


NO_LANDING = Landing(Motion(ZERO, IDENTITY, ZERO, ZERO), 0.0, 0.0, 0.0, 0.0)
