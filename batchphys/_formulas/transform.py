"""Carry a pose on at constant velocity: Bullet's `integrateTransform`."""

from typing import NamedTuple

from .._trace.ops import Mask, Real, minimum
from . import rotation
from .algebra import Vector


class Turning(NamedTuple):
    """How to turn. `limit` is the square of half the largest angle of one step."""

    rule: str  # "series": exponential, with `limit` inside the series' range; "exp"; or "derivative"
    limit: Real


def turned(quaternion: Vector, spin: Vector, dt: Real, turning: Turning) -> tuple[Vector, Mask]:
    """Return the quaternion after `dt`, and whether the clamp limited the turn."""
    if turning.rule == "derivative":
        return rotation.normalised(
            quaternion.plus_scaled(rotation.rate_of_change(quaternion, spin), dt)
        ), False
    # With half angle a = s dt / 2, the turn (w sin(a) / s, cos(a)) is (w dt / 2 sinc(a), cos(a)).
    # The clamp shortens s and leaves w alone, so it acts on a only. Squaring makes it symmetric in dt.
    half = dt * 0.5
    squared = spin.dot(spin) * (half * half)
    sinc, cosine = rotation.sinc_and_cos(
        minimum(squared, turning.limit), in_series_range=turning.rule == "series"
    )
    turn = Vector((*(spin * (half * sinc)), cosine))
    return rotation.normalised(rotation.multiply(turn, quaternion)), squared > turning.limit


class Motion(NamedTuple):
    """The state of a body, in world axes."""

    position: Vector
    quaternion: Vector
    velocity: Vector
    spin: Vector
    extra: Vector = Vector()  # the user's own state

    def drifted(self, dt: Real, turning: Turning) -> tuple["Motion", Mask]:
        """Return the state after `dt` at constant velocity, and whether the clamp limited the turn."""
        quaternion, clamped = turned(self.quaternion, self.spin, dt, turning)
        return self._replace(
            position=self.position.plus_scaled(self.velocity, dt), quaternion=quaternion
        ), clamped


MOTION_FIELDS = ("positions", "quaternions", "linear_velocities", "angular_velocities")
