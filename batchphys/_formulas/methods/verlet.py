"""A symplectic splitting: kick, free rotation, kick (Dullweber, Leimkuhler and McLachlan 1997)."""

from ..._trace.ops import Real
from .. import rotation
from ..algebra import Vector, determinant
from ..transform import Motion
from .problem import Problem, Solution

_SPLITTING = ((0, 0.5), (1, 0.5), (2, 1.0), (1, 0.5), (0, 0.5))  # principal axis, and share of the step


def verlet_step(problem: Problem) -> Solution:
    """Take one second-order step."""
    body, start, loads, loads_at, h, _ = problem
    half = h * 0.5
    axes = body.axes(start.quaternion)
    rates = axes.T @ start.spin

    acceleration = body.damped_acceleration(loads.force, start.velocity)
    angular_acceleration = body.damped_angular_acceleration(axes, loads, rates)
    velocity = start.velocity.plus_scaled(acceleration, half)
    rates = rates.plus_scaled(angular_acceleration, half)
    extra = start.extra.plus_scaled(loads.extra_rates, half)

    position = start.position.plus_scaled(velocity, h)
    attitude, rates = _rotate_freely(body.to_principal(start.quaternion), rates, body.moments, h)
    quaternion = body.from_principal(attitude)
    axes = body.axes(quaternion)

    # Loads may depend on the velocities at the end. Repeating the first kick predicts them to O(h^2).
    predicted_velocity = velocity.plus_scaled(acceleration, half)
    predicted_rates = rates.plus_scaled(angular_acceleration, half)
    predicted_extra = extra.plus_scaled(loads.extra_rates, half)
    loads = loads_at(
        1.0, Motion(position, quaternion, predicted_velocity, axes @ predicted_rates, predicted_extra)
    )

    velocity = velocity.plus_scaled(body.damped_acceleration(loads.force, predicted_velocity), half)
    rates = rates.plus_scaled(body.damped_angular_acceleration(axes, loads, predicted_rates), half)
    return Solution(
        Motion(position, quaternion, velocity, axes @ rates, extra.plus_scaled(loads.extra_rates, half))
    )


def _rotate_freely(attitude: Vector, rates: Vector, moments: Vector, h: Real) -> tuple[Vector, Vector]:
    """Turn about one principal axis at a time. Each turn is exact, and keeps the world's angular momentum."""
    momentum = list(rates.times(moments))
    half_angle_per_momentum = [h * 0.5 / moment for moment in moments]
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
    return attitude, Vector(momentum).over(moments)
