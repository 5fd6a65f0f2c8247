"""Correct a free step for the planes: land, move, come out of any plane, and then hold or bounce."""

from typing import Any

from ..._trace.ops import Mask, Real, maximum, not_, only_when, precision, repeat, select, when, where
from .. import rotation
from ..algebra import ZERO, Vector
from ..body import Body, Loads
from ..columns import TracedColumns
from ..landing import Landing
from ..methods.euler import euler_step
from ..methods.problem import Problem, Solution
from ..spinning import middle_moment, turn_keeping_energy
from ..transform import Motion
from .impact import Impact
from .manifold import ContactOptions, Manifold, Midway, Outcome, Surroundings
from .plane import PlaneView, over_planes
from .points import Solid
from .push_out import pushed_out
from .solver import Twist

# What the sweeps leave of a velocity that should be zero: a share of a step's fall, and some gaps' rounding.
_NOISE_OF_KICK, _NOISE_ULPS, _NOISE_ROUNDINGS = 1e-5, 1000, 8.0
_RESONANT_TURN = 2.0  # radians a step; kicks and flights in turn are unstable from about pi
_LEAST_SHARE = 2.0**-10  # of a hull's motion; it must move a little, to find the face that it rests on


def resolve_contact(
    columns: TracedColumns, problem: Problem, free: Solution, options: ContactOptions
) -> tuple[Solution, Landing]:
    """Return the end of the step, given how it would end with no planes; and how it came to that."""
    memory, start = columns.memory, problem.start
    kind = _SymmetricStep if options.integrator.symmetric_contact else _Step
    too_fast = columns.scalar("has_touched") & (
        start.spin.length() * problem.h > options.integrator.stable_turn
    )
    end, slopes = when(
        too_fast,
        lambda: _with_slopes(problem, free, kind.fast_flight(problem, free)),
        (free.end, free.slopes),
        rare=True,
    )
    free = free._replace(end=end, slopes=slopes)
    solid = Solid(columns, options.kinds)
    speeds = start.velocity.length() + end.velocity.length() + end.spin.length() * solid.reach
    within = solid.reach + speeds * problem.h

    def is_near(plane: PlaneView) -> Mask:
        return plane.height(start.position) <= within + plane.rounding(start.position, solid.reach)

    nearby = over_planes(memory, lambda plane, count: count + where(is_near(plane), 1.0, 0.0), 0.0)

    def touch() -> tuple[Motion, Mask, Real, Real]:
        impact = Impact(problem, end, options.integrator.velocity_lag)
        extent = solid.reach + end.velocity.length() * problem.h
        around = Surroundings(
            columns, options, problem.body, solid, impact, problem.h, extent, is_near, nearby > 1
        )
        return kind(around, problem, free).run()

    untouched = (end, free.clamped, 0.0, 0.0)
    end, clamped, arrival, noise = when((nearby > 0) | columns.scalar("touching"), touch, untouched)
    spin_noise = where(solid.reach > 0, noise / solid.reach, 0.0)
    landing = Landing(free.end._replace(extra=Vector()), arrival, noise, spin_noise)
    return free._replace(end=end, clamped=clamped), landing


def _with_slopes(problem: Problem, free: Solution, end: Motion) -> tuple[Motion, Vector]:
    """Return another end, with the spin's slopes made those of a line to it."""
    slopes, half = list(free.slopes), len(free.slopes) // 2
    for first in (3, half + 3) if slopes else ():
        slopes[first : first + 3] = (end.spin - problem.start.spin) * (1.0 / problem.h)
    return end, Vector(slopes)


class _Step:
    """The first-order step of a body near a plane: all the loads, impulses at the start, and a drift."""

    def __init__(self, around: Surroundings, problem: Problem, free: Solution) -> None:
        self._around, self._problem, self._free = around, problem, free
        self._start, self._body, self._h = problem.start, problem.body, problem.h
        self._manifold = Manifold(around, problem.start)

    @staticmethod
    def fast_flight(problem: Problem, free: Solution) -> Motion:
        """Return the free step of a body that a plane has spun faster than the method can follow.

        The gyroscopic term could then add energy without bound, whereas a steady spin keeps it exactly.
        """
        steady = euler_step(problem, "none").end
        return free.end._replace(quaternion=steady.quaternion, spin=steady.spin)

    def run(self) -> tuple[Motion, Mask, Real, Real]:
        """Record the contact. Return the end, whether its turn was clamped, and two parts of a `Landing`."""
        around = self._around
        columns, impact = around.columns, around.impact
        landing = self._land()
        touching = landing.load > 0
        bounces = landing.bounces & touching & around.options.bounces
        end, clamped, position, missed = self._move(landing.motion, touching, bounces)
        lift = position - end.position
        end, held = self._hold(end, position, touching & not_(bounces))
        lifted = columns.scalar("has_touched") & lift.is_nonzero()  # starting inside is free
        resistance = landing.resistance + held.resistance
        end = when(lifted, lambda: impact.less_energy_of_lift(end, lift, resistance), end)
        end, impulse = end._replace(position=position), landing.impulse.plus(held.impulse).plus(missed)
        end, impulse = when(bounces, lambda: self._bounce(landing, end), (end, impulse))
        self._record(end, impulse, landing)
        return end, clamped, *select(touching, (landing.arrival.fraction, self._noise()), (0.0, 0.0))

    def _noise(self) -> Real:
        """Return the speed that the solve cannot tell from rest."""
        around = self._around

        def add(plane: PlaneView, total: Real) -> Real:
            return total + where(
                around.is_near(plane), plane.rounding(self._start.position, around.extent), 0.0
            )

        rounding = over_planes(around.columns.memory, add, 0.0)
        unsolved = max(_NOISE_OF_KICK, _NOISE_ULPS * float(precision(rounding).eps))
        return around.impact.kick.length() * unsolved + rounding * _NOISE_ROUNDINGS / self._h

    def _land(self) -> Outcome:
        return self._manifold.land(Twist(self._free.end.velocity, self._free.end.spin), None)

    def _move(self, motion: Twist, touching: Mask, bounces: Mask) -> tuple[Motion, Mask, Vector, Twist]:
        """Return the end, its clamp, its position out of the planes, and any impulse that the points missed.

        A thin hull can tip over several of its faces in one step, onto a vertex that is not among its points.
        Lifting it out would feed its rocking for ever. So it is slowed, as that vertex would have slowed it,
        until its motion can pay for the lift.
        """
        around, free = self._around, self._free

        def tried(motion: Twist) -> tuple[Motion, Mask, Vector]:
            end, clamped = when(touching, lambda: self._moved(motion), (free.end, free.clamped))
            return end, clamped, pushed_out(around.columns.memory, self._body, around.solid, end)

        if around.solid.is_hull is False:
            return *tried(motion), Twist()
        rocking = around.solid.is_hull & touching & not_(bounces) & around.columns.scalar("has_touched")

        def halve(state: tuple[Any, Real]) -> tuple[tuple[Any, Real], Mask]:
            share = state[1] * 0.5
            slowed = Twist().plus_scaled(motion, share)
            end, _, position = result = tried(slowed)
            too_far = rocking & not_(around.impact.can_pay_for(slowed, position - end.position))
            return (result, share), too_far & (share > _LEAST_SHARE)

        result, share = repeat(self._h > 0, halve, ((free.end, False, free.end.position), 2.0))
        change = Twist().plus_scaled(motion, share - 1.0)
        turning = self._body.inertia_times(self._start.quaternion, change.angular) * (1.0 / self._body.mass)
        return *result, Twist(change.linear, turning)

    def _moved(self, motion: Twist) -> tuple[Motion, Mask]:
        start = self._start._replace(velocity=motion.linear, spin=motion.angular, extra=self._free.end.extra)
        return self._body.locked(start).drifted(self._h, self._problem.turning)

    def _hold(self, end: Motion, position: Vector, staying: Mask) -> tuple[Motion, Outcome]:
        """Return the end after any impulses that act there, at `position`."""
        return end, Outcome(Twist())

    def _late_kick(self, motion: Twist) -> Twist:
        """Add what the loads give after the flight."""
        return motion

    def _bounce(self, landing: Outcome, end: Motion) -> tuple[Motion, Twist]:
        before = self._late_kick(landing.motion)
        bounce = self._manifold.bounce(before, landing.motion)
        change = bounce.motion.plus_scaled(before, -1.0)
        share = self._around.impact.share_that_gains_no_energy(end, change)
        velocity, spin = Twist(end.velocity, end.spin).plus_scaled(change, share)
        impulse = landing.impulse.plus_scaled(bounce.impulse.plus_scaled(landing.impulse, -1.0), share)
        return self._body.locked(end._replace(velocity=velocity, spin=spin)), impulse

    def _record(self, end: Motion, impulse: Twist, landing: Outcome) -> None:
        columns, touching, per_impulse = self._around.columns, landing.load > 0, self._body.mass / self._h
        columns.write("contact_wrench", (*(impulse.linear * per_impulse), *(impulse.angular * per_impulse)))
        columns.write("touching", (touching,))
        columns.write("has_touched", (touching | columns.scalar("has_touched"),))
        columns.write("contact_step", (self._h,))

        def note_impact() -> None:
            columns.write("impact_speeds", (maximum(columns.scalar("impact_speeds"), landing.arrival.speed),))

        only_when(landing.arrival.speed > 0, note_impact)


class _SymmetricStep(_Step):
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
            turn = rotation.matrix(rotation.multiply(quaternion, rotation.conjugate(start.quaternion)))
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
