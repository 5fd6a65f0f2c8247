"""A symplectic splitting: kick, free rotation, kick (Dullweber, Leimkuhler and McLachlan 1997)."""

from ..spinning import turn_axis_by_axis
from ..transform import Motion
from .problem import Problem, Solution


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
    attitude, rates = turn_axis_by_axis(body.to_principal(start.quaternion), rates, body.moments, h)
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
        Motion(position, quaternion, velocity, axes @ rates, extra.plus_scaled(loads.extra_rates, half)),
        last_loads=loads,
        massless=loads.massless,
    )
