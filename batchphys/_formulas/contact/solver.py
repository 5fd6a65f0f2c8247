"""Projected Gauss-Seidel over one body's points on one plane, in the plane's axes and per unit mass."""

from typing import NamedTuple

from ..._trace.ops import Mask, Real, maximum, minimum, multiply_add, precision, repeat, sqrt, where
from ..algebra import ZERO, Matrix, Vector

AXES = (Vector((1.0, 0.0, 0.0)), Vector((0.0, 1.0, 0.0)), Vector((0.0, 0.0, 1.0)))
_LEAST_MOBILITY = 1e-9  # a free body's is at least 1; less than this is a locked direction, to rounding
# A sweep has converged once it changes velocities by less than this share of the load and of the speed.
_LOAD_TOLERANCE, _SPEED_TOLERANCE = 1e-4, 1e-1
_NOISE_ULPS, _LEAST_NOISE = 64, 1e-9  # the share of the load that a sweep's own rounding can change


class Twist(NamedTuple):
    """A velocity and a spin. Or an impulse and its moment about the centre of mass."""

    linear: Vector = ZERO
    angular: Vector = ZERO

    def plus(self, other: "Twist") -> "Twist":
        """Return `self + other`."""
        return self.plus_scaled(other, 1.0)

    def plus_scaled(self, other: "Twist", scale: Real) -> "Twist":
        """Return `self + other * scale`."""
        return Twist(
            self.linear.plus_scaled(other.linear, scale), self.angular.plus_scaled(other.angular, scale)
        )

    def dot(self, other: "Twist") -> Real:
        """Return the sum of the two dot products."""
        return self.angular.dot(other.angular, self.linear.dot(other.linear))

    def turned(self, axes: Matrix) -> "Twist":
        """Return both parts in other axes."""
        return Twist(axes @ self.linear, axes @ self.angular)


class Mobility(NamedTuple):
    """How impulses change a body's motion: the inverse of its mass and of its inertia, with locks applied."""

    linear: Matrix
    angular: Matrix

    def response(self, impulse: Twist) -> Twist:
        """Return the change of motion."""
        return Twist(self.linear @ impulse.linear, self.angular @ impulse.angular)


class Contact:
    """Three directions in which a plane can push on a body: X and Y within a disc, and Z within a range."""

    def __init__(self, directions: tuple[Twist, ...], mobility: Mobility, enabled: Mask) -> None:
        self.directions, self.enabled = directions, enabled
        self.bias = ZERO  # what its velocity will gain in flight
        self._responses = x, y, z = [mobility.response(direction) for direction in directions]
        # One mass for both tangents keeps friction opposite to the slip, whichever way X and Y point.
        # That of the most mobile direction, the larger eigenvalue, never overshoots.
        xx, xy, yy = directions[0].dot(x), directions[0].dot(y), directions[1].dot(y)
        half_difference = (xx - yy) * 0.5
        largest = (xx + yy) * 0.5 + sqrt(multiply_add(half_difference, half_difference, xy * xy))
        self._tangent_mass = _mass(largest, enabled)
        self._normal_mass = _mass(directions[2].dot(z), enabled)

    def push(
        self, motion: Twist, impulse: Vector, target: Real, least: Real, most: Real = None
    ) -> tuple[Twist, Vector]:
        """Bring the speed along Z towards `target`, keeping the total impulse in [least, most]."""
        wanted = multiply_add(target - self.directions[2].dot(motion), self._normal_mass, impulse[2])
        total = maximum(wanted, least) if most is None else minimum(maximum(wanted, least), most)
        return motion.plus_scaled(self._responses[2], total - impulse[2]), Vector((*impulse[:2], total))

    def resist(self, motion: Twist, impulse: Vector, limit: Real) -> tuple[Twist, Vector]:
        """Bring the speed along X and Y towards zero, keeping the total impulse in a disc."""
        slip = Vector(
            direction.dot(motion) + bias
            for direction, bias in zip(self.directions[:2], self.bias, strict=False)
        )
        wanted = Vector(impulse[:2]).plus_scaled(-slip, self._tangent_mass)
        floor = multiply_add(limit, limit, float(precision(limit).tiny))
        total = wanted * (limit / sqrt(maximum(wanted.dot(wanted), floor)))
        for response, new, old in zip(self._responses, total, impulse[:2], strict=False):
            motion = motion.plus_scaled(response, new - old)
        return motion, Vector((*total, impulse[2]))


class Seesaw:
    """Two neighbouring points, between which load can be shifted.

    Under a tall, narrow body, pushing at either point does almost the same, so sweeps alone would take
    hundreds of passes to find the balance, and the body would rock for ever.
    """

    def __init__(self, first: Contact, second: Contact, mobility: Mobility) -> None:
        self._direction = Twist(
            *(a - b for a, b in zip(first.directions[2], second.directions[2], strict=True))
        )
        self._response = mobility.response(self._direction)
        self._mass = _mass(self._direction.dot(self._response), first.enabled & second.enabled)

    def balance(
        self, motion: Twist, first: Vector, second: Vector, target: Real
    ) -> tuple[Twist, Vector, Vector]:
        """Bring the difference of the speeds along Z towards `target`, keeping both impulses positive."""
        shift = minimum(maximum((target - self._direction.dot(motion)) * self._mass, -first[2]), second[2])
        first, second = Vector((*first[:2], first[2] + shift)), Vector((*second[:2], second[2] - shift))
        return motion.plus_scaled(self._response, shift), first, second


def _mass(mobility: Real, enabled: Mask) -> Real:
    return where(enabled & (mobility > _LEAST_MOBILITY), 1.0 / mobility, 0.0)


def point_directions(arm: Vector, frame: Matrix) -> tuple[Twist, ...]:
    """Return unit impulses along a point's own axes. Dotted with a motion, they give its velocity."""
    return tuple(Twist(axis, arm.cross(axis)) for axis in frame)


def total_impulse(arms: tuple[Vector, ...], frames: list[Matrix], impulses: tuple[Vector, ...]) -> Twist:
    """Sum a torque impulse and the impulses at points."""
    linear, angular = ZERO, impulses[0]
    for arm, frame, own in zip(arms, frames, impulses[1:], strict=True):
        impulse = frame.T @ own
        linear, angular = linear + impulse, angular + arm.cross(impulse)
    return Twist(linear, angular)


class Friction(NamedTuple):
    """The coefficients of one body on one plane. `resists` says whether the last two are in use."""

    sliding: Real
    rolling: Real
    spinning: Real
    resists: bool


def solve(
    points: list[Contact],
    targets: list[Real],
    mobility: Mobility,
    friction: Friction,
    motion: Twist,
    impulses: tuple[Vector, ...],
    most_sweeps: Real,
    reach: Real,
) -> tuple[Twist, tuple[Vector, ...]]:
    """Improve `impulses`, which `motion` already includes, until each point meets its target speed."""
    pivot = Contact(tuple(Twist(ZERO, axis) for axis in AXES), mobility, True)
    edges = [(i, j) for i, j in ((0, 1), (2, 3), (1, 2), (3, 0)) if max(i, j) < len(points)]
    seesaws = [(Seesaw(points[i], points[j], mobility), i, j) for i, j in edges]

    def sweep(
        state: tuple[Twist, tuple[Vector, ...], Real],
    ) -> tuple[tuple[Twist, tuple[Vector, ...], Real], Mask]:
        before, (torque, *after), sweeps = state
        motion = before
        if friction.resists:  # first, or it would undo the turn that lays a face flat
            load = sum(impulse[2] for impulse in after)
            limit = friction.spinning * load
            motion, torque = pivot.push(motion, torque, 0.0, -limit, limit)
            motion, torque = pivot.resist(motion, torque, friction.rolling * load)
        for i, (point, target) in enumerate(zip(points, targets, strict=True)):
            motion, after[i] = point.push(motion, after[i], target, 0.0)
        for seesaw, i, j in seesaws:
            motion, after[i], after[j] = seesaw.balance(motion, after[i], after[j], targets[i] - targets[j])
        load = sum(impulse[2] for impulse in after)
        for i, point in enumerate(points):
            motion, after[i] = point.resist(motion, after[i], friction.sliding * after[i][2])
        unsettled = is_unsettled(change_between(before, motion, reach), load, motion)
        return (motion, (torque, *after), sweeps + 1.0), unsettled & (sweeps < most_sweeps)

    return repeat(most_sweeps > 0, sweep, (motion, impulses, 1.0))[:2]


def is_unsettled(change: Real, load: Real, motion: Twist) -> Mask:
    """Say whether another pass is needed. The slower the body, the stricter, so that rest becomes exact."""
    speed = sum(abs(part) for part in motion.linear)
    noise = max(_NOISE_ULPS * float(precision(load).eps), _LEAST_NOISE)
    return change > multiply_add(load, noise, minimum(load * _LOAD_TOLERANCE, speed * _SPEED_TOLERANCE))


def change_between(before: Twist, after: Twist, reach: Real) -> Real:
    """Bound the change of any point's velocity. Impulses are no guide: spare points trade them for ever."""
    linear, angular = (sum(abs(part) for part in new - old) for old, new in zip(before, after, strict=True))
    return multiply_add(angular, reach, linear)
