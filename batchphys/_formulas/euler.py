"""Bullet's semi-implicit Euler step."""

from .._trace.ops import Real, multiply_add, select
from .algebra import ZERO, Matrix, Vector
from .body import Body
from .method import Problem, Solution


def euler_step(problem: Problem, gyroscopic: str) -> Solution:
    """Damp, kick, then drift with the new velocities."""
    body, start, loads, _, h, turning = problem
    linear_retention, angular_retention = body.columns.vector("retention")  # (1 - damping) ** h
    velocity = (start.velocity * linear_retention).plus_scaled(body.acceleration(loads.force), h)

    spin = start.spin * angular_retention
    axes = body.axes(start.quaternion)
    x, y, z = body.angular_locks
    on_a_hinge = (x & y) | (y & z) | (z & x)  # whose bearings take the whole gyroscopic torque
    change = select(on_a_hinge, ZERO, _gyroscopic_change(body, axes.T @ spin, h, gyroscopic))
    change = change.plus_scaled(body.angular_acceleration(axes, loads.torque), h)
    spin, _ = body.constrain_spin(axes, axes.add_product(spin, change))

    extra = start.extra.plus_scaled(loads.extra_rates, h)
    return Solution(*start._replace(velocity=velocity, spin=spin, extra=extra).drifted(h, turning))


def _gyroscopic_change(body: Body, rates: Vector, h: Real, rule: str) -> Vector:
    if rule == "none":
        return ZERO
    if rule == "explicit":
        return body.gyroscopic_term(rates) * -h
    # One Newton step of I (b' - b) = -h G(b') solves J db = -h G, with J = I + h ([b]x I - [I b]x).
    # Dividing each row by its moment leaves only ratios of moments, so no inertia is too small.
    (kx, ky, kz), (x, y, z) = body.ratios * h, rates
    first = Vector((1.0, kx * z, kx * y))
    second = Vector((ky * z, 1.0, ky * x))
    third = Vector((kz * y, kz * x, 1.0))
    term = Vector((first[1] * y, second[2] * z, third[0] * x))  # h I^-1 G, from entries that J has already
    cofactors = Matrix((second.cross(third), third.cross(first), first.cross(second)))
    determinant = first.dot(cofactors[0])
    minus_reciprocal = determinant / multiply_add(-determinant, determinant, -1e-30)  # 0 where J is singular
    return (cofactors.T @ term) * minus_reciprocal
