"""The step of a body near a plane: land, move, come out of any plane, and bounce."""

from typing import Any

from ..._trace.ops import Mask, Real, maximum, not_, only_when, precision, repeat, select, when, where
from ..algebra import Vector
from ..methods.euler import euler_step
from ..methods.problem import Problem, Solution
from ..transform import Motion
from .manifold import Manifold, Outcome, Surroundings
from .plane import PlaneView
from .push_out import pushed_out
from .solver import Twist

# What the sweeps leave of a velocity that should be zero: a share of a step's fall, and some gaps' rounding.
_NOISE_OF_KICK, _NOISE_ULPS, _NOISE_ROUNDINGS = 1e-5, 1000, 8.0
_LEAST_SHARE = 2.0**-10  # of a hull's motion; it must move a little, to find the face that it rests on


class FirstOrderStep:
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

    def run(self) -> tuple[Motion, Mask, Real, Real, Real]:
        """Record the contact. Return the end, whether it was clamped, and three parts of a `Landing`."""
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
        arrival = landing.arrival
        return end, clamped, *select(touching, (arrival.fraction, self._noise(), arrival.speed), (0.0,) * 3)

    def _noise(self) -> Real:
        """Return the speed that the solve cannot tell from rest."""
        around = self._around

        def add(plane: PlaneView, total: Real) -> Real:
            return total + where(
                around.is_near(plane), plane.rounding(self._start.position, around.extent), 0.0
            )

        rounding = around.planes.over(add, 0.0)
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
            return end, clamped, pushed_out(around.planes, self._body, around.solid, end)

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
