"""Where a joint stands, and the directions in which it holds its first body to its second.

All is in world axes. A *twist* is the first body's velocity and spin relative to the second, at the anchor.
"""

import math
from typing import NamedTuple

from ..._trace.ops import Real, arctan2, copysign, floor, multiply_add, select, where
from .. import rotation
from ..algebra import ZERO, Matrix, Vector
from ..collision.coupling import diagonal, halves
from ..narrow.pair import greater, lesser
from .records import BALL, DISTANCE, HINGE, SLIDER, WELD, JointState, Parameters

WORLD_AXES = diagonal(1.0)
HAS_COORDINATE = frozenset({DISTANCE, HINGE, SLIDER})
_WHOLE_TURN = 2 * math.pi
_NEARLY_HALF = 0.4999  # or else rounding could take zero for a limit that is a whole turn away
FADING_TURN = 0.7  # radians in a substep. More lets a fast link gain energy, and less drains a rotor


class Placement(NamedTuple):
    """A joint between its two bodies."""

    between: Vector  # from the second's centre of mass to the first's
    arms: tuple[Vector, Vector]  # from each centre to that body's anchor
    frames: tuple[Vector, Vector]  # from the joint's axes, as each body carries them

    @classmethod
    def of(cls, joint: Parameters, between: Vector, quaternions: tuple[Vector, Vector]) -> "Placement":
        """Return it for bodies in these attitudes."""
        return cls(ZERO, joint.offsets, joint.frames).moved(between, quaternions)

    def moved(self, shift: Vector, turns: tuple[Vector, Vector]) -> "Placement":
        """Return it after the first has shifted relative to the second, and each has turned."""
        first, second = (rotation.matrix(turn) @ arm for turn, arm in zip(turns, self.arms, strict=True))
        frames = rotation.multiply(turns[0], self.frames[0]), rotation.multiply(turns[1], self.frames[1])
        return Placement(self.between + shift, (first, second), frames)

    @property
    def gap(self) -> Vector:
        """From the second's anchor to the first's."""
        return self.between + (self.arms[0] - self.arms[1])


class Geometry(NamedTuple):
    """One row for each direction that is held. Where there is a coordinate, its row is the last."""

    arms: tuple[Vector, Vector]  # to where each body is pushed
    directions: tuple[Vector, ...]  # of six components: a row's rate is that part of the twist
    values: Vector  # zero where the joint is closed, but for the coordinate


def geometry(form: int, placed: Placement, near: Real = 0.0) -> Geometry:
    """Return a joint's rows. Of a hinge's angles, which differ by whole turns, it has the one most `near`."""
    gap, arms, (first, second) = placed.gap, placed.arms, placed.frames
    if form == DISTANCE:
        length = gap.length()
        along = select(length > 0, gap * (1.0 / length), WORLD_AXES[2])
        return Geometry(arms, _sliding(along), Vector((length,)))
    if form == BALL:
        return Geometry(arms, _sliding(*WORLD_AXES), gap)
    axes = rotation.matrix(second).T
    if form == HINGE:
        tilt = Matrix(axes[:2]) @ axes[2].cross(rotation.matrix(first).T[2])
        *_, sine, cosine = rotation.multiply(rotation.conjugate(second), first)
        angle = 2.0 * arctan2(sine, cosine)
        angle = angle - _WHOLE_TURN * floor((angle - near) * (1 / _WHOLE_TURN) + 0.5)
        return Geometry(arms, _sliding(*WORLD_AXES) + _turning(*axes), Vector((*gap, *tilt, angle)))
    *half_turn, cosine = rotation.between(second, first)
    turn = Vector(half_turn) * copysign(2.0, cosine)
    if form == WELD:
        return Geometry(arms, _sliding(*WORLD_AXES) + _turning(*WORLD_AXES), Vector((*gap, *turn)))
    # The rail is the second's, and is pushed where the first now is.
    directions = _turning(*WORLD_AXES) + _sliding(*axes)
    return Geometry((arms[0], arms[1] + gap), directions, Vector((*turn, *(axes @ gap))))


def _sliding(*axes: Vector) -> tuple[Vector, ...]:
    return tuple(Vector((*axis, *ZERO)) for axis in axes)


def _turning(*axes: Vector) -> tuple[Vector, ...]:
    return tuple(Vector((*ZERO, *axis)) for axis in axes)


def last_angle(joint: Parameters, state: JointState) -> Real:
    """Return what a hinge's angle is near. After a reset that is between its limits, if they tell."""
    lower, upper = lesser(joint.lower, 0.0), greater(joint.upper, 0.0)  # a new one is at zero in any case
    middle = where(upper - lower <= _WHOLE_TURN, (lower + upper) * _NEARLY_HALF, 0.0)
    return where(state.has_run > 0, state.coordinate, middle)


def curvatures(
    form: int,
    rows: Geometry,
    twist: Vector,
    spins: tuple[Vector, Vector],
    wobbles: tuple[Vector, Vector],
    dt: Real,
) -> Vector:
    """Return the second derivative of each row's value, while no load acts on either body.

    It fades where one turns so far in `dt` that a parabola says nothing of its path.
    """
    fading = [_fading(spin.dot(spin), dt) for spin in spins]
    each = zip(spins, wobbles, rows.arms, fading, strict=True)
    first, second = ((spin.cross(spin.cross(arm)) + wobble.cross(arm)) * x for spin, wobble, arm, x in each)
    linear, velocity = first - second, halves(twist)[0]
    if form == SLIDER:
        linear = linear.plus_scaled(spins[1].cross(velocity), -2.0 * fading[1])  # Coriolis
    angular = (spins[0].cross(spins[1]) + (wobbles[0] - wobbles[1])) * lesser(*fading)
    result = Vector(x.dot((*linear, *angular)) for x in rows.directions)
    if form == DISTANCE:
        (length,) = rows.values
        swing = velocity.cross(halves(rows.directions[0])[0]) * where(length > 0, 1.0 / length, 0.0)
        return result + Vector(
            (swing.dot(swing) * length * lesser(_fading(swing.dot(swing), dt), lesser(*fading)),)
        )
    return result


def _fading(squared_spin: Real, dt: Real) -> Real:
    squared_turn = squared_spin * (dt * dt * FADING_TURN**-2)
    return 1.0 / multiply_add(squared_turn, squared_turn, 1.0)
