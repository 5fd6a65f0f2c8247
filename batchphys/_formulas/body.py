"""How a body responds to loads: its mass, inertia, damping and locks."""

from typing import NamedTuple

import numpy as np

from .._trace.operations import ELEMENTARY
from .._trace.ops import Mask, Real, apply, exp, sqrt, where
from . import rotation
from .algebra import ZERO, Matrix, Vector
from .columns import Columns
from .transform import Motion


class Loads(NamedTuple):
    """What acts on a body at one instant, in world axes, gravity apart."""

    force: Vector
    torque: Vector
    extra_rates: Vector = Vector()  # the derivative of the user's own state
    body_torque: Vector = ZERO  # a further torque, in body axes
    massless: Mask = False  # whether the mass was not positive, so that these mean nothing

    def plus(self, applied: "Loads") -> "Loads":
        """Add a force and a torque."""
        return self._replace(force=self.force + applied.force, torque=self.torque + applied.torque)

    def any(self) -> Mask:
        """Say whether there is any force or torque."""
        return self.force.is_nonzero() | self.torque.is_nonzero() | self.body_torque.is_nonzero()


def gyroscopic_ratios(moments: Vector) -> Vector:
    """Return k, such that Euler's equations read b_x' = -k_x b_y b_z. It has no scale of inertia."""
    x, y, z = moments
    return Vector((gyroscopic_ratio(x, y, z), gyroscopic_ratio(y, z, x), gyroscopic_ratio(z, x, y)))


def gyroscopic_ratio(own: Real, second: Real, third: Real) -> Real:
    """Return that of one axis, given the moments in cyclic order from its own."""
    return (third - second) / own


def gyroscopic_term(ratios: Vector, rates: Vector) -> Vector:
    """Return the products k_x b_y b_z."""
    x, y, z = rates
    return ratios.times(Vector((z, x, y))).times(Vector((y, z, x)))


def under_locks(locks: tuple[Mask, ...], spin: Vector, inverse: Matrix) -> tuple[Vector, Matrix]:
    """Apply the reactions of angular locks. Return the spin and the inverse inertia that are left.

    A lock on world axis k pushes about k until w_k = 0. With inverse inertia W that changes the spin by
    -W[k] w_k / W[k][k], and takes the same rank-one term out of W.
    """
    for axis, lock in enumerate(locks):
        row = inverse[axis]
        share = Vector(where(lock, entry / row[axis], 0.0) for entry in row)
        spin = spin.plus_scaled(-share, spin[axis])
        inverse = Matrix(other.plus_scaled(-row, part) for other, part in zip(inverse, share, strict=True))
    return spin.zeroed(locks), inverse


def decay_rate(damping: Real) -> Real:
    """Return the logarithm of the share of a velocity that a damping leaves after one second."""
    return apply(ELEMENTARY[np.log1p], -damping)


def retention(decay_rate: Real, h: Real) -> Real:
    """Return the share that is left after `h` seconds."""
    return exp(decay_rate * h)


def wrench(vector: Vector, offset: Vector | None, quaternion: Vector | None) -> tuple[Vector, Vector | None]:
    """Return a force and its moment in world axes. With a `quaternion`, the inputs are in body axes."""
    moment = None if offset is None else offset.cross(vector)
    if quaternion is None:
        return vector, moment
    axes = rotation.matrix(quaternion)
    return axes @ vector, None if moment is None else axes @ moment


class Body:
    """A body's parameters. "Rates" are its spin in its principal axes."""

    def __init__(self, columns: Columns, gravity: Vector = ZERO) -> None:
        self.columns = columns
        self.mass = columns.scalar("masses")
        self.moments = columns.vector("inertias")
        self.ratios = columns.vector("gyroscopic_ratios")
        self.principal = columns.vector("principal_axes")  # turns principal axes into body axes
        self.gravity = gravity * columns.scalar("gravity_scale")
        self.linear_locks: tuple[Mask, ...] = columns.vector("linear_locks")
        self.angular_locks: tuple[Mask, ...] = columns.vector("angular_locks")
        self.linear_decay, self.angular_decay = columns.vector("decay_rates")  # ln(1 - damping), per second

    def to_principal(self, quaternion: Vector) -> Vector:
        """Return the attitude of the principal axes, given that of the body."""
        return rotation.multiply(quaternion, self.principal)

    def from_principal(self, quaternion: Vector) -> Vector:
        """Return the body's attitude, normalised, given that of its principal axes."""
        return rotation.normalised(rotation.multiply(quaternion, rotation.conjugate(self.principal)))

    def axes(self, quaternion: Vector) -> Matrix:
        """Return the matrix from principal axes to world axes."""
        return rotation.matrix(self.to_principal(quaternion))

    def locked(self, motion: Motion) -> Motion:
        """Remove the velocities along locked axes."""
        return motion._replace(
            velocity=motion.velocity.zeroed(self.linear_locks), spin=motion.spin.zeroed(self.angular_locks)
        )

    def acceleration(self, force: Vector) -> Vector:
        """Return the acceleration from gravity and a force."""
        return self.gravity.plus_scaled(force, 1.0 / self.mass).zeroed(self.linear_locks)

    def damped_acceleration(self, force: Vector, velocity: Vector) -> Vector:
        """The same, with damping as the continuous law v' = ln(1 - d) v."""
        return self.acceleration(force).plus_scaled(velocity, self.linear_decay)

    def angular_acceleration(self, axes: Matrix, torque: Vector, body_torque: Vector = ZERO) -> Vector:
        """Return the change of the rates per second from torques in world axes and in body axes."""
        if body_torque is ZERO:
            return (axes.T @ torque).over(self.moments)
        return axes.T.add_product(rotation.matrix(self.principal).T @ body_torque, torque).over(self.moments)

    def damped_angular_acceleration(self, axes: Matrix, loads: Loads, rates: Vector) -> Vector:
        """The same, with continuous damping, for a body whose rotation is all free or all locked."""
        torques = (
            x if x is ZERO else x.zeroed(self.angular_locks) for x in (loads.torque, loads.body_torque)
        )
        return self.angular_acceleration(axes, *torques).plus_scaled(rates, self.angular_decay)

    def gyroscopic_term(self, rates: Vector) -> Vector:
        """Return I^-1 (b x I b), which Euler's equations subtract from the change of the rates b."""
        return gyroscopic_term(self.ratios, rates)

    def constrain_spin(self, axes: Matrix, spin: Vector) -> tuple[Vector, Matrix]:
        """Return the spin that its angular locks leave, and mass times the inverse inertia."""
        inverse = axes.spread(Vector(self.mass / moment for moment in self.moments))
        return under_locks(self.angular_locks, spin, inverse)

    def kicked(self, motion: Motion, impulse: Vector, torque_impulse: Vector) -> Motion:
        """Return the state after impulses in world axes."""
        axes = self.axes(motion.quaternion)
        motion = self.locked(motion)
        spin = axes.add_product(motion.spin, self.angular_acceleration(axes, torque_impulse))
        velocity = motion.velocity.plus_scaled(impulse, 1.0 / self.mass).zeroed(self.linear_locks)
        return motion._replace(velocity=velocity, spin=self.constrain_spin(axes, spin)[0])

    def inertia_times(self, quaternion: Vector, vector: Vector) -> Vector:
        """Multiply a vector by the inertia tensor, both in world axes."""
        axes = self.axes(quaternion)
        return axes @ (axes.T @ vector).times(self.moments)

    def spin_carried(self, spin: Vector, start: Vector, end: Vector) -> Vector:
        """Return a spin with the same energy in the attitude `end` that it had in `start`.

        It is I_end^(-1/2) I_start^(1/2) times the spin, so a turn about an axis of symmetry changes nothing.
        """
        roots, before, after = Vector(map(sqrt, self.moments)), self.axes(start), self.axes(end)
        return after @ (after.T @ (before @ (before.T @ spin).times(roots))).over(roots)

    def kinetic_energy(self, motion: Motion) -> Real:
        """Return the kinetic energy of translation and rotation."""
        rates = self.axes(motion.quaternion).T @ motion.spin
        return rates.times(self.moments).dot(rates, motion.velocity.dot(motion.velocity) * self.mass) * 0.5
