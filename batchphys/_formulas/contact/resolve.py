"""Correct a free step for the planes: land, move, bounce, and come out of any plane."""

from collections.abc import Callable
from typing import NamedTuple

from ..._trace.ops import Mask, Real, any_of, equal, maximum, minimum, repeat, select, when, where
from .. import rotation
from ..algebra import ZERO, Matrix, Vector
from ..columns import TracedColumns
from ..methods.euler import euler_step
from ..methods.integrator import Integrator
from ..methods.problem import Problem, Solution
from ..transform import Motion
from . import solver
from .impact import Impact
from .plane import AFTER_IMPACT, APART, LARGEST_FRICTION, PlaneView, over_planes
from .points import Patch, Solid
from .push_out import pushed_out
from .solver import AXES, Contact, Friction, Mobility, Twist

_MOST_SWEEPS = 16.0  # a warm start needs one or two; an impact may use them all
# Between several planes the balance is harder to find, and is best sought in many short turns.
_MOST_ROUNDS, _SWEEPS_PER_ROUND = 64.0, 4.0


class ContactOptions(NamedTuple):
    """What shapes the contact stage of a step."""

    kinds: tuple[int, ...]
    bounces: bool
    resists_rolling: bool
    integrator: Integrator


class _Outcome(NamedTuple):
    motion: Twist
    impulse: Twist = Twist()
    load: Real = 0.0  # the sum of the normal impulses
    change: Real = 0.0
    bounces: Mask = False
    resistance: Vector = ZERO  # the torque impulse against rolling and spinning


def resolve_contact(
    columns: TracedColumns, problem: Problem, free: Solution, options: ContactOptions
) -> Solution:
    """Return the end of the step, given how it would end with no planes."""
    memory, start = columns.memory, problem.start
    end = _without_unstable_precession(columns, problem, free.end, options.integrator.stable_turn)
    solid = Solid(columns, options.kinds)
    speeds = start.velocity.length() + end.velocity.length() + end.spin.length() * solid.reach
    within = solid.reach + speeds * problem.h

    def is_near(plane: PlaneView) -> Mask:
        return plane.height(start.position) <= within + plane.rounding(start.position, solid.reach)

    nearby = over_planes(memory, lambda plane, count: count + where(is_near(plane), 1.0, 0.0), 0.0)

    def touch() -> tuple[Motion, Mask]:
        return _Step(columns, problem, end, options, solid, is_near, nearby > 1).run(free.clamped)

    end, clamped = when((nearby > 0) | columns.scalar("touching"), touch, (end, free.clamped))
    return free._replace(end=end, clamped=clamped)


def _without_unstable_precession(
    columns: TracedColumns, problem: Problem, end: Motion, stable_turn: float
) -> Motion:
    """Drop the gyroscopic term of a body that a plane has spun faster than the method can follow.

    Every method's error can then add energy without bound, whereas a steady spin keeps it exactly.
    """

    def steady() -> Motion:
        stable = euler_step(problem, "none").end
        return end._replace(quaternion=stable.quaternion, spin=stable.spin)

    too_fast = problem.start.spin.length() * problem.h > stable_turn
    return when(columns.scalar("has_touched") & too_fast, steady, end, rare=True)


class _Step:
    """The step of a body near a plane. Impulses are per unit mass, and act at its starting pose."""

    def __init__(
        self,
        columns: TracedColumns,
        problem: Problem,
        free: Motion,
        options: ContactOptions,
        solid: Solid,
        is_near: Callable[[PlaneView], Mask],
        near_several: Mask,
    ) -> None:
        self._columns, self._problem, self._free, self._options = columns, problem, free, options
        self._solid, self._is_near, self._near_several = solid, is_near, near_several
        self._memory, self._body, self._start, self._h = (
            columns.memory,
            problem.body,
            problem.start,
            problem.h,
        )
        self._axes = rotation.matrix(self._start.quaternion)
        _, self._inverse_inertia = self._body.constrain_spin(self._body.axes(self._start.quaternion), ZERO)
        self._impact = Impact(problem, free, lag=options.integrator.velocity_lag)

    def run(self, clamped: Mask) -> tuple[Motion, Mask]:
        """Return the end of the step and whether its turn was clamped, and record the contact."""
        landing = self._land()
        touching = landing.load > 0
        end, clamped = when(touching, lambda: self._moved(landing.motion), (self._free, clamped))
        position = pushed_out(self._memory, self._body, self._solid, end)
        lift = position - end.position
        lifted = self._columns.scalar("has_touched") & lift.is_nonzero()  # starting inside is free
        end = when(
            lifted, lambda: self._impact.less_energy_of_lift(end, lift, landing.resistance), end
        )._replace(position=position)
        impulse = landing.impulse
        if self._options.bounces:
            end, impulse = when(
                landing.bounces & touching, lambda: self._bounce(landing, end), (end, impulse)
            )
        per_impulse = self._body.mass / self._h
        self._columns.write(
            "contact_wrench", (*(impulse.linear * per_impulse), *(impulse.angular * per_impulse))
        )
        self._columns.write("touching", (touching,))
        self._columns.write("has_touched", (touching | self._columns.scalar("has_touched"),))
        self._columns.write("contact_step", (self._h,))
        return end, clamped

    def _unhindered(self) -> Twist:
        """Return the velocities that the body would move with if no plane pushed."""
        velocity, spin = self._free.velocity, self._free.spin
        if not self._options.integrator.velocity_lag:
            # The free spin belongs to the attitude at the end, so its body rates are what carries over.
            spin = self._axes @ (rotation.matrix(self._free.quaternion).T @ spin)
            # Such a method has also damped the fall that the plane is about to prevent.
            velocity = velocity.plus_scaled(self._impact.kick, self._body.linear_decay * self._h * -0.5)
        return Twist(velocity, spin)

    def _land(self) -> _Outcome:
        """Solve from last step's impulses. Starting from nothing, a body would creep down a ramp."""

        def visit(plane: PlaneView, total: tuple[Twist, Twist]) -> tuple[Twist, Twist]:
            def recall() -> tuple[Twist, Twist]:
                patch = self._patch(plane)
                warm = equal(patch.feature, plane.feature())
                usable = (warm & enabled for enabled in (self._options.resists_rolling, *patch.enabled))
                impulses = tuple(
                    select(*pair, ZERO) for pair in zip(usable, self._impulses(plane), strict=True)
                )
                plane.remember_impulses(impulses)
                impulse = solver.total_impulse(patch.arms, impulses)
                response = self._mobility(plane).response(impulse)
                return total[0].plus(impulse.turned(plane.axes.T)), total[1].plus(
                    response.turned(plane.axes.T)
                )

            near = self._is_near(plane)
            plane.remember_feature(where(near, plane.feature(), APART))
            return when(near, recall, total)

        motion = self._unhindered()
        impulse, response = over_planes(self._memory, visit, (Twist(), Twist()))
        # Use no more of them than lowers the kinetic energy, or an unconverged solve would act as a spring.
        stretch, stiffness = self._h / self._columns.scalar("contact_step"), impulse.dot(response)
        share = where(stiffness > 0, minimum(maximum(-impulse.dot(motion) / stiffness, 0.0), stretch), 0.0)
        return self._solve(motion.plus_scaled(response, share), share, None)

    def _solve(self, motion: Twist, share: Real, landed: Twist | None) -> _Outcome:
        """Solve plane by plane until they agree: for the landing or, given that, for the bounce.

        `motion` includes `share` of the remembered impulses.
        """

        def one_round(state: tuple[_Outcome, Real]) -> tuple[tuple[_Outcome, Real], Mask]:
            previous, rounds = state
            included = where(rounds > 1, 1.0, share)

            def visit(plane: PlaneView, outcome: _Outcome) -> _Outcome:
                return when(
                    self._is_near(plane), lambda: self._solve_plane(plane, outcome, included, landed), outcome
                )

            outcome = over_planes(self._memory, visit, _Outcome(previous.motion))
            unsettled = self._near_several & solver.is_unsettled(outcome.change, outcome.load, outcome.motion)
            return (outcome, rounds + 1.0), unsettled & (rounds < _MOST_ROUNDS)

        return repeat(self._h > 0, one_round, (_Outcome(motion), 1.0))[0]

    def _solve_plane(
        self, plane: PlaneView, outcome: _Outcome, share: Real, landed: Twist | None
    ) -> _Outcome:
        patch, mobility = self._patch(plane), self._mobility(plane)
        pairs = zip(patch.arms, patch.enabled, strict=True)
        points = [Contact(solver.point_directions(arm), mobility, enabled) for arm, enabled in pairs]
        # Aiming just inside lets an event at the plane see the body arrive.
        extent = self._solid.reach + self._free.velocity.length() * self._h
        height = plane.height(self._start.position) + plane.rounding(self._start.position, extent)
        gaps = [maximum(height + arm[2], 0.0) for arm in patch.arms]
        # Each point may close its own gap, and no more. Depth is left to `pushed_out`.
        targets = [gap * (-1.0 / self._h) for gap in gaps]

        def rebounds(motion: Twist) -> list[tuple[Real, Mask]]:
            return [self._impact.bounce(plane, *pair, motion) for pair in zip(points, gaps, strict=True)]

        if landed is not None:
            targets = [target for target, _ in rebounds(landed.turned(plane.axes))]

        before = tuple(impulse * share for impulse in self._impulses(plane))
        entering = outcome.motion.turned(plane.axes)
        pressed = any_of(
            enabled & ((point.directions[2].dot(entering) < target) | (impulse[2] > 0))
            for point, target, impulse, enabled in zip(
                points, targets, before[1:], patch.enabled, strict=True
            )
        )
        sweeps = where(pressed, where(self._near_several, _SWEEPS_PER_ROUND, _MOST_SWEEPS), 0.0)
        leaving, after = solver.solve(
            points, targets, mobility, self._friction(plane), entering, before, sweeps, self._solid.reach
        )
        impulse = solver.total_impulse(patch.arms, after)
        plane.remember_impulses(after)

        bounces = False
        if landed is None:
            loaded = zip(after[1:], points, strict=True)
            struck = any_of(
                (impulse[2] > 0) & self._impact.strikes(plane, point) for impulse, point in loaded
            )
            feature = where(struck, AFTER_IMPACT, patch.feature)  # an impact is no guess for the next step
            plane.remember_feature(where(impulse.linear[2] > 0, feature, APART))
            bounces = any_of(hit & on for (_, hit), on in zip(rebounds(leaving), patch.enabled, strict=True))
        return _Outcome(
            outcome.motion.plus(leaving.plus_scaled(entering, -1.0).turned(plane.axes.T)),
            outcome.impulse.plus(impulse.turned(plane.axes.T)),
            outcome.load + impulse.linear[2],
            outcome.change + solver.change_between(entering, leaving, self._solid.reach),
            outcome.bounces | (self._options.bounces & bounces),
            plane.axes.T.add_product(outcome.resistance, after[0]),
        )

    def _moved(self, motion: Twist) -> tuple[Motion, Mask]:
        start = self._start._replace(velocity=motion.linear, spin=motion.angular, extra=self._free.extra)
        return self._body.locked(start).drifted(self._h, self._problem.turning)

    def _bounce(self, landing: _Outcome, end: Motion) -> tuple[Motion, Twist]:
        bounce = self._solve(landing.motion, 1.0, landing.motion)
        change = bounce.motion.plus_scaled(landing.motion, -1.0)
        share = self._impact.share_that_gains_no_energy(end, change)
        velocity, spin = Twist(end.velocity, end.spin).plus_scaled(change, share)
        impulse = landing.impulse.plus_scaled(bounce.impulse.plus_scaled(landing.impulse, -1.0), share)
        return self._body.locked(end._replace(velocity=velocity, spin=spin)), impulse

    def _patch(self, plane: PlaneView) -> Patch:
        return self._solid.patch(plane.axes.times(self._axes), plane.axes @ self._impact.kick)

    def _impulses(self, plane: PlaneView) -> tuple[Vector, ...]:
        torque, *at_points = plane.impulses(self._solid.point_count)
        return (torque if self._options.resists_rolling else ZERO, *at_points)

    def _mobility(self, plane: PlaneView) -> Mobility:
        locked = plane.axes.spread(Vector(where(lock, 1.0, 0.0) for lock in self._body.linear_locks))
        linear = Matrix(free - row for free, row in zip(AXES, locked, strict=True))
        return Mobility(linear, plane.axes.times(self._inverse_inertia).times(plane.axes.T))

    def _friction(self, plane: PlaneView) -> Friction:
        sliding, rolling = self._columns.scalar("friction"), self._columns.scalar("rolling_friction")
        products = plane.friction * sliding, plane.rolling * rolling, plane.spinning * rolling
        sliding, rolling, spinning = (minimum(product, LARGEST_FRICTION) for product in products)
        return Friction(sliding, rolling, spinning, resists=self._options.resists_rolling)
