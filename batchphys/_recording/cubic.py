"""The cubic path of a body from one frame to the next. For NumPy rows only.

A Hermite cubic trusts that the motion was smooth. Across a stop, a bounce or an edit it would swing wide of
where the body went, so its slopes are cut where they disagree with how far the body got. Slopes are per
interval, and positions and attitudes follow the same rules.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._formulas import rotation
from .._formulas.algebra import ZERO, Vector
from .._formulas.interpolation import hermite
from .._formulas.transform import Motion
from .._trace.ops import Mask, Real, select

_POSE_ULPS = 4  # how far rounding can leave a stored pose from where steady motion would end


class _Leg(NamedTuple):
    """How the position or the attitude changes over an interval."""

    first: Vector  # the slopes at its ends
    last: Vector
    beyond: Callable[[Vector], Vector]  # how far the end is past that of steady motion at a slope
    size: Real  # of the pose, which sets its rounding


def cubic_poses(
    start: Motion, end: Motion, seconds: Real, share: Real, stops: Mask, eps: float
) -> tuple[Vector, Vector]:
    """Return the position and the quaternion a `share` of the way. `eps` is that of the recorded numbers.

    A body that `stops` reaches `end` early, with those velocities, and stays there.
    """
    moving = np.where(stops, _share_before_stop(start, end, seconds), 1.0)
    seconds, share = seconds * moving, np.minimum(share / moving, 1.0)

    chord = end.position - start.position
    slopes = start.velocity * seconds, end.velocity * seconds
    first, last = _limited(_Leg(*slopes, lambda slope: chord - slope, end.position.length()), eps)
    position = _curve(start.position, end.position, first, last, share)

    def turn_beyond(turn: Vector) -> Vector:
        return rotation.log(rotation.multiply(rotation.exp(-turn), relative))

    relative = rotation.multiply(rotation.conjugate(start.quaternion), end.quaternion)
    slopes = _body_rates(start) * seconds, _body_rates(end) * seconds
    first, last = _limited(_Leg(*slopes, turn_beyond, 1.0), eps)
    return position, rotation.multiply(start.quaternion, _turn(relative, first, last, share))


def stands_still(start: Motion, end: Motion, eps: float) -> Mask:
    """Say whether a body keeps its pose to the bit in spite of its velocities, as a stopped one does."""

    def same(first: Vector, second: Vector) -> Mask:
        return np.equal(first, second).all(axis=0)

    def leads_away(first: Vector, last: Vector) -> Mask:  # unlike a throw straight up, and back
        return (first + last).length() > np.sqrt(eps) * first.length()

    same_attitude = same(start.quaternion, end.quaternion) | same(start.quaternion, -end.quaternion)
    should_move = leads_away(start.velocity, end.velocity) | leads_away(start.spin, end.spin)
    return same(start.position, end.position) & same_attitude & should_move


def _curve(start: Vector, end: Vector, first: Vector, last: Vector, share: Real) -> Vector:
    return Vector(hermite(*parts, share) for parts in zip(start, end, first, last, strict=True))


def _turn(whole: Vector, first: Vector, last: Vector, share: Real) -> Vector:
    """Return part of a `whole` turn, whose slopes are in the body's axes at each end."""
    # A steady turn at the mean rate takes any number of revolutions. The cubic is only what that leaves,
    # a rotation vector of third order, whose rate is thus the leftover spin to fifth order.
    mean = (first + last) * 0.5
    leftover = rotation.arc(rotation.exp(mean), whole)
    correction = _curve(ZERO, leftover, first - mean, rotation.matrix(whole) @ (last - mean), share)
    return rotation.multiply(rotation.exp(correction), rotation.exp(mean * share))


def _body_rates(motion: Motion) -> Vector:
    return rotation.matrix(motion.quaternion).T @ motion.spin


def _share_before_stop(start: Motion, end: Motion, seconds: Real) -> Real:
    """Return how much of the interval it takes to reach `end` under a steady acceleration."""
    velocity, spin = (start.velocity + end.velocity) * 0.5, (start.spin + end.spin) * 0.5
    by_travel = (end.position - start.position).dot(velocity) / velocity.dot(velocity)
    angle = rotation.arc(start.quaternion, end.quaternion).dot(spin) / spin.length()
    by_turn = np.mod(angle, 2 * np.pi) / spin.length()  # blind to whole revolutions, so only a second choice
    share = np.where(by_travel > 0, by_travel, by_turn) / seconds
    return np.where((share > 0) & (share < 1), share, 1.0)


def _limited(leg: _Leg, eps: float) -> tuple[Vector, Vector]:
    """Return slopes with which the cubic does not overshoot. Those of a smooth motion stay as they are."""
    first, last = leg.first, leg.last
    mean = (first + last) * 0.5
    excess = leg.beyond(mean)
    slack = np.sqrt(eps) * (last - first).length() + _POSE_ULPS * eps * leg.size

    # Fritsch and Carlson: with a mean slope above 3/2 of the chord's, a cubic may turn back on its way.
    progress = 1 + excess.dot(mean) / mean.dot(mean)
    scale = np.where((first.dot(last) >= 0) & (progress < 2 / 3), np.maximum(1.5 * progress, 0), 1.0)
    slopes = _short_of_corner(first * scale, last * scale, excess + mean * (1 - scale), slack)

    # A velocity that was set at a frame, as for a kinematic body, holds for the whole interval.
    for steady in (first, last):
        slopes = select(leg.beyond(steady).length() <= slack, (steady, steady), slopes)
    return slopes


def _short_of_corner(first: Vector, last: Vector, excess: Vector, slack: Real) -> tuple[Vector, Vector]:
    """Keep a body that turns round or halts from passing the point at which its two tangents meet."""
    change = (last - first).length()
    axis = (last - first) * (1 / change)
    inward, outward = first.dot(axis), last.dot(axis)
    corner = 0.5 - excess.dot(axis) / change  # as a share of the interval; a steady force puts it midway
    turns = (inward <= slack) & (outward >= -slack) & (change > 0)
    # A cubic stays within its Bezier points, which are a third of the way along each tangent.
    early, late = (np.clip(1 - 3 * share, 0, 1) for share in (corner, 1 - corner))
    cut = first.plus_scaled(axis, -inward * early), last.plus_scaled(axis, -outward * late)
    return select(turns, cut, (first, last))
