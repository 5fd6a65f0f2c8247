"""Bullet's semi-implicit Euler step."""

from ..._trace.ops import Real, multiply_add, select
from ..algebra import ZERO, Vector
from ..body import Body
from .problem import Problem, Solution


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
    change = change.plus_scaled(body.angular_acceleration(axes, loads.torque, loads.body_torque), h)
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
    # With k = h * ratios, J has the rows (1, kx z, kx y), (ky z, 1, ky x), (kz y, kz x, 1), and the right
    # side is t = (kx y z, ky z x, kz x y). Let s = (ky kz x^2, ...), the products of opposite entries. Then
    # by Cramer, det = 1 - sum(s) + 2 kx ky kz x y z, and db_x = -(t_x (1 + s_x) - x (s_y + s_z)) / det.
    k, (x, y, z) = body.ratios * h, rates
    ahead, behind = k.times(Vector((z, x, y))), k.times(Vector((y, z, x)))
    term = ahead.times(Vector((y, z, x)))
    sx, sy, sz = opposite = Vector((ahead[1] * behind[2], ahead[2] * behind[0], ahead[0] * behind[1]))
    others = Vector((sy + sz, sz + sx, sx + sy))
    determinant = multiply_add(ahead[0] * ahead[1], ahead[2] + ahead[2], 1.0 - (others[0] + sx))
    minus_reciprocal = determinant / multiply_add(-determinant, determinant, -1e-30)  # 0 where J is singular
    parts = zip(term, opposite, rates, others, strict=True)
    return (
        Vector(multiply_add(-b, rest, multiply_add(t, own, t)) for t, own, b, rest in parts)
        * minus_reciprocal
    )
