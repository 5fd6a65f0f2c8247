"""Runge-Kutta-Munthe-Kaas: classical RK4, with the attitude as a rotation vector from the step's start."""

from ..._trace.ops import Real
from .. import rotation
from ..algebra import ZERO, Matrix, Vector
from ..body import Loads
from ..transform import Motion
from .problem import Problem, Solution


def rk4_step(problem: Problem) -> Solution:
    """Take one fourth-order step."""
    body, start, loads, loads_at, h, _ = problem
    start_attitude, start_axes = body.to_principal(start.quaternion), body.axes(start.quaternion)
    # Integrating the spin in principal axes keeps Euler's equations free of the attitude's error.
    origin = (start.position, ZERO, start.velocity, start_axes.T @ start.spin, start.extra)

    def moved(slope: tuple[Vector, ...], dt: Real) -> tuple[Vector, ...]:
        return tuple(part.plus_scaled(change, dt) for part, change in zip(origin, slope, strict=True))

    def as_motion(point: tuple[Vector, ...]) -> tuple[Motion, Matrix]:
        position, turn, velocity, rates, extra = point
        quaternion = body.from_principal(rotation.multiply(start_attitude, rotation.exp(turn)))
        axes = body.axes(quaternion)
        return Motion(position, quaternion, velocity, axes @ rates, extra), axes

    def slope_at(point: tuple[Vector, ...], axes: Matrix, loads: Loads) -> tuple[Vector, ...]:
        _, turn, velocity, rates, _ = point
        # The inverse derivative of the exponential map, to the terms that fourth order needs.
        bracket = turn.cross(rates)
        turn_rate = rates.plus_scaled(bracket, 0.5).plus_scaled(turn.cross(bracket), 1 / 12)
        angular = body.damped_angular_acceleration(axes, loads, rates) - body.gyroscopic_term(rates)
        return (
            velocity,
            turn_rate,
            body.damped_acceleration(loads.force, velocity),
            angular,
            loads.extra_rates,
        )

    first = slope = total = slope_at(origin, start_axes, loads)
    massless = loads.massless
    for fraction, weight in ((0.5, 2.0), (0.5, 2.0), (1.0, 1.0)):
        point = moved(slope, h * fraction)
        motion, axes = as_motion(point)
        loads = loads_at(fraction, motion)
        slope, massless = slope_at(point, axes, loads), massless | loads.massless
        total = tuple(part.plus_scaled(term, weight) for part, term in zip(total, slope, strict=True))
    end, axes = as_motion(moved(total, h / 6))
    slopes = (*first[2], *(start_axes @ first[3]), *first[4], *slope[2], *(axes @ slope[3]), *slope[4])
    return Solution(end, slopes=Vector(slopes), last_loads=loads, massless=massless)
