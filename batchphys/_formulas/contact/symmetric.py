"""The same step to second order, for the methods that have it in free flight."""

from ..._trace.ops import Mask, Real, maximum, not_, select, when, where
from .. import rotation
from ..algebra import ZERO, Vector
from ..body import Body, Loads
from ..methods.problem import Problem, Solution
from ..spinning import middle_moment, turn_keeping_energy
from ..transform import Motion
from .first_order import FirstOrderStep
from .manifold import Manifold, Midway, Outcome
from .solver import Twist

_RESONANT_TURN = 2.0  # radians a step; kicks and flights in turn are unstable from about pi


class SymmetricStep(FirstOrderStep):
    """The second-order step, which reads the same backwards, as RATTLE does (Andersen 1983).

    Half the loads; impulses that hold the points at the middle of the step; the free flight; the other half;
    and impulses that hold the points at the end. Without that symmetry, whatever rolls or spins falls over.
    """

    @staticmethod
    def fast_flight(problem: Problem, free: Solution) -> Motion:
        """Turn it in a way that keeps its energy and its angular momentum at any speed."""
        start = problem.start
        quaternion, spin = _flight(
            problem.body,
            problem.body.moments,
            start.quaternion,
            _spun(problem, problem.loads, start, start.spin),
            problem.h,
        )
        spin = _spun(problem, free.last_loads, start._replace(quaternion=quaternion, spin=spin), spin)
        return free.end._replace(quaternion=quaternion, spin=spin)

    def _land(self) -> Outcome:
        problem, start = self._problem, self._start
        acceleration = self._body.damped_acceleration(problem.loads.force, start.velocity)
        motion = Twist(
            start.velocity.plus_scaled(acceleration, self._h * 0.5),
            _spun(problem, problem.loads, start, start.spin),
        )

        def fly_midway(spin: Vector) -> Midway:
            quaternion, later = self._flight(spin, self._h * 0.5)
            turn = rotation.matrix(rotation.between(start.quaternion, quaternion))
            return Midway(turn, spin, later, self._is_resonant(spin))

        return self._manifold.land(motion, fly_midway)

    def _moved(self, motion: Twist) -> tuple[Motion, Mask]:
        start = self._body.locked(self._start._replace(velocity=motion.linear, spin=motion.angular))
        quaternion, spin = self._flight(start.spin, self._h)
        position = start.position.plus_scaled(start.velocity, self._h)
        return self._kicked_late(
            Motion(position, quaternion, start.velocity, spin, self._free.end.extra)
        ), False

    def _is_resonant(self, spin: Vector) -> Mask:
        body = self._body
        rates = body.axes(self._start.quaternion).T @ spin
        precession = rates.times(body.moments * (1.0 / middle_moment(body.moments)))
        return maximum(precession.length(), spin.length()) * self._h > _RESONANT_TURN

    def _flight(self, spin: Vector, dt: Real) -> tuple[Vector, Vector]:
        """A wobble too fast for the step would resonate with the impulses, so that spin stays steady."""
        moments = select(self._is_resonant(spin), Vector((1.0, 1.0, 1.0)), self._body.moments)
        return _flight(self._body, moments, self._start.quaternion, spin, dt)

    def _late_kick(self, motion: Twist) -> Twist:
        kicked = self._kicked_late(self._start._replace(velocity=motion.linear, spin=motion.angular))
        return Twist(kicked.velocity, kicked.spin)

    def _kicked_late(self, flown: Motion) -> Motion:
        # Damping acts on the velocities at the end, which the change so far predicts.
        loads, start = self._free.last_loads, self._start
        acceleration = self._body.damped_acceleration(loads.force, flown.velocity * 2.0 - start.velocity)
        spin = _spun(self._problem, loads, flown, flown.spin * 2.0 - start.spin)
        return flown._replace(velocity=flown.velocity.plus_scaled(acceleration, self._h * 0.5), spin=spin)

    def _hold(self, end: Motion, position: Vector, staying: Mask) -> tuple[Motion, Outcome]:
        free = Twist(end.velocity, end.spin)
        held = when(
            staying, lambda: Manifold(self._around, end._replace(position=position)).hold(free), Outcome(free)
        )
        return self._body.locked(end._replace(velocity=held.motion.linear, spin=held.motion.angular)), held

    def _record(self, end: Motion, impulse: Twist, landing: Outcome) -> None:
        super()._record(end, impulse, landing)
        columns = self._around.columns
        changes = (*(end.velocity - self._start.velocity), *(end.spin - self._start.spin))
        sustained = (landing.load > 0) & not_(landing.arrival.struck)
        columns.write("contact_accelerations", tuple(where(sustained, x / self._h, 0.0) for x in changes))


def _spun(problem: Problem, loads: Loads, state: Motion, damped: Vector) -> Vector:
    """Return a state's spin after half a step of the torques, and of damping on the spin `damped`."""
    body, axes = problem.body, problem.body.axes(state.quaternion)
    acceleration = body.damped_angular_acceleration(axes, loads, ZERO)
    return axes.add_product(
        state.spin.plus_scaled(damped, body.angular_decay * (problem.h * 0.5)),
        acceleration * (problem.h * 0.5),
    )


def _flight(body: Body, moments: Vector, quaternion: Vector, spin: Vector, dt: Real) -> tuple[Vector, Vector]:
    """Return the attitude and the spin after turning freely."""
    attitude, rates = turn_keeping_energy(
        body.to_principal(quaternion), body.axes(quaternion).T @ spin, moments, dt
    )
    quaternion = body.from_principal(attitude)
    return quaternion, body.axes(quaternion) @ rates
