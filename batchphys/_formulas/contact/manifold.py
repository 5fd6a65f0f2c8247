"""The impulses that the planes give a body at one pose. They are per unit mass."""

import functools
from collections.abc import Callable
from typing import NamedTuple

from ..._trace.ops import (
    Mask,
    Real,
    any_of,
    equal,
    maximum,
    minimum,
    not_,
    only_when,
    repeat,
    select,
    when,
    where,
)
from .. import rotation
from ..algebra import ZERO, Matrix, Vector
from ..body import Body
from ..columns import TracedColumns
from ..methods.integrator import Integrator
from ..transform import Motion
from . import solver
from .effort import Effort
from .impact import Arrival, Impact
from .plane import AFTER_IMPACT, APART, LARGEST_FRICTION, Planes, PlaneView
from .points import Patch, Solid
from .solver import AXES, Contact, Friction, Mobility, Twist

# Half a step's change in a point's arm, as a share of the reach, or in the spin, as a share of itself. Past
# this the step cannot follow the point, and aiming for the middle of the step could add energy.
_MOST_FOLLOWED = 0.25
_ROLLING_TURN = 1e-3  # radians a step; a body that turns less is settling, not rolling
_FAR_TURN, _MOST_PASSES = 0.02, 5.0  # each pass cuts the error of the last by about the turn, in radians
_SETTLED_AIM = 1e-6  # the share of its speed by which another pass would change a point's aim
_ANY_SPEED = -1e30  # a target that no point falls short of, and whose differences are finite in float32


class ContactOptions(NamedTuple):
    """What shapes the contact stage of a step."""

    kinds: tuple[int, ...]
    bounces: bool
    resists_rolling: bool
    integrator: Integrator
    scenery: bool = False  # whether there is terrain or an obstacle
    compounds: bool = False  # whether bodies meet those part by part; `kinds` then has the parts' too


class Surroundings(NamedTuple):
    """What all the solves of one body's step share."""

    columns: TracedColumns
    options: ContactOptions
    planes: Planes
    body: Body
    solid: Solid
    impact: Impact
    h: Real
    extent: Real  # of the shape and its path
    is_near: Callable[[PlaneView], Mask]
    near_several: Mask
    effort: Effort


class Midway(NamedTuple):
    """A body at the middle of its flight, in world axes."""

    turn: Matrix  # since the start
    first_spin: Vector
    spin: Vector
    resonant: Mask  # whether it turns too far in a step for the middle to say anything


class Outcome(NamedTuple):
    """What a solve ends with, in world axes."""

    motion: Twist
    impulse: Twist = Twist()
    load: Real = 0.0  # the sum of the normal impulses
    change: Real = 0.0
    bounces: Mask = False
    resistance: Vector = ZERO  # the torque impulse against rolling and spinning
    arrival: Arrival = Arrival()


class _Points(NamedTuple):
    """A patch on one plane, ready to be solved."""

    patch: Patch
    contacts: list[Contact]
    gaps: list[Real]
    targets: list[Real]  # the least normal speed of each
    rounding: Real


_Aim = Callable[[PlaneView, Mobility], _Points]


class Manifold:
    """A body's points on the planes, at one pose."""

    def __init__(self, around: Surroundings, pose: Motion) -> None:
        self._around, self._position = around, pose.position
        self._axes = rotation.matrix(pose.quaternion)
        _, self._inverse_inertia = around.body.constrain_spin(around.body.axes(pose.quaternion), ZERO)

    def land(self, motion: Twist, fly_midway: Callable[[Vector], Midway] | None) -> Outcome:
        """Let each point close its own gap in the step, and no more.

        With `fly_midway`, which takes a spin, the points' velocities are those at the middle of the step.
        """
        h = self._around.h
        stretch = h / self._around.columns.scalar("contact_step")
        response, share = self._warm_start(motion, stretch)
        if not fly_midway:
            return self._solve(motion.plus_scaled(response, share), share, self._points, self._note_landing)

        # The flight depends on the impulses, so a body that turns far is solved again from the first answer.
        def solve(
            state: tuple[Outcome, Vector, Real, Real],
        ) -> tuple[tuple[Outcome, Vector, Real, Real], Mask]:
            previous, spin, share, passes = state
            aim = functools.partial(self._points, midway=fly_midway(spin))
            outcome = self._solve(previous.motion, share, aim, self._note_landing)
            changed = (outcome.motion.angular - spin).length() * turn > spin.length() * _SETTLED_AIM
            again = (
                changed
                & (turn > _FAR_TURN)
                & (outcome.load > 0)
                & not_(outcome.arrival.struck)
                & (passes < most)
            )
            return (outcome, outcome.motion.angular, 1.0, passes + 1.0), again

        most = where(self._around.near_several, 1.0, _MOST_PASSES)  # between planes, each pass is many rounds
        expected = motion.angular.plus_scaled(response.angular, stretch)
        turn = expected.length() * h
        # Part of a rolling body's impulse bends its point's path, and does not lower its energy.
        share = where(turn > _ROLLING_TURN, stretch, share)
        return repeat(h > 0, solve, (Outcome(motion.plus_scaled(response, share)), expected, share, 1.0))[0]

    def hold(self, motion: Twist) -> Outcome:
        """Stop the points that are on a plane from going in or slipping. Leave those on their way."""
        impact = self._around.impact

        def aim(plane: PlaneView, mobility: Mobility) -> _Points:
            points, twist = self._points(plane, mobility), motion.turned(plane.axes)
            pairs = zip(points.contacts, points.gaps, points.targets, strict=True)
            targets = [
                where(impact.is_on_plane(contact, gap - points.rounding, twist), target, _ANY_SPEED)
                for contact, gap, target in pairs
            ]
            return points._replace(targets=targets)

        def note(
            plane: PlaneView, points: _Points, impulses: tuple[Vector, ...], _: Twist, outcome: Outcome
        ) -> Outcome:
            self._remember_feature(plane, points, impulses, motion.turned(plane.axes))
            return outcome

        response, share = self._warm_start(motion, 1.0)
        return self._solve(motion.plus_scaled(response, share), share, aim, note)

    def bounce(self, motion: Twist, landed: Twist) -> Outcome:
        """Make the points that have hit leave again. `motion` includes the impulses of the landing."""

        def aim(plane: PlaneView, mobility: Mobility) -> _Points:
            points = self._points(plane, mobility)
            return points._replace(
                targets=[x for x, _ in self._rebounds(plane, points, landed.turned(plane.axes))]
            )

        return self._solve(motion, 1.0, aim, lambda *arguments: arguments[-1])

    def _points(self, plane: PlaneView, mobility: Mobility, midway: Midway | None = None) -> _Points:
        around = self._around
        patch = self._patch(plane, midway and plane.axes.times(midway.turn).times(plane.axes.T))
        each = zip(patch.arms, patch.frames, patch.enabled, strict=True)
        contacts = [Contact(solver.point_directions(arm, frame), mobility, on) for arm, frame, on in each]
        # Aiming just inside lets an event at the plane see the body arrive.
        rounding = plane.rounding(self._position, around.extent)
        height = plane.height(self._position) + rounding
        gaps = [
            maximum(height + arm[2] + lift, 0.0) for arm, lift in zip(patch.arms, patch.lifts, strict=True)
        ]
        targets = [gap * (-1.0 / around.h) for gap in gaps]  # depth is left to `pushed_out`
        points = _Points(patch, contacts, gaps, targets, rounding)
        return self._at_midstep(plane, points, midway) if midway else points

    def _at_midstep(self, plane: PlaneView, points: _Points, midway: Midway) -> _Points:
        """Count the velocity that each point gains in half a step of flight, unless the body is struck."""
        patch, impact = points.patch, self._around.impact
        first, later = plane.axes @ midway.first_spin, plane.axes @ midway.spin
        rough = midway.resonant | ((later - first).length() > first.length() * _MOST_FOLLOWED)
        for arm, moved, contact, gap in zip(
            patch.arms, patch.later_arms, points.contacts, points.gaps, strict=True
        ):
            lost = not_((moved - arm).length() <= self._around.solid.reach * _MOST_FOLLOWED)
            rough = rough | (contact.enabled & (lost | impact.strikes_in_step(plane, contact, gap)))
        for arm, moved, frame, contact in zip(
            patch.arms, patch.later_arms, patch.frames, points.contacts, strict=True
        ):
            gain = frame @ (later.cross(moved) - first.cross(arm))
            contact.bias = select(rough | not_(contact.enabled), ZERO, gain)
        targets = [
            target - contact.bias[2] for target, contact in zip(points.targets, points.contacts, strict=True)
        ]
        return points._replace(targets=targets)

    def _warm_start(self, motion: Twist, most: Real) -> tuple[Twist, Real]:
        """Return the response to the remembered impulses, and the share of it to start from.

        Starting from nothing, a body would creep down a ramp.
        """
        around = self._around

        def visit(plane: PlaneView, total: tuple[Twist, Twist]) -> tuple[Twist, Twist]:
            def recall() -> tuple[Twist, Twist]:
                patch = self._patch(plane)
                warm = equal(patch.feature, plane.feature())
                usable = [warm & enabled for enabled in (around.options.resists_rolling, *patch.enabled)]
                impulses = tuple(
                    select(*pair, ZERO) for pair in zip(usable, self._impulses(plane), strict=True)
                )
                only_when(any_of(map(not_, usable[1:])), lambda: plane.remember_impulses(impulses))
                impulse = solver.total_impulse(patch.arms, patch.frames, impulses)
                response = self._mobility(plane).response(impulse)
                return total[0].plus(impulse.turned(plane.axes.T)), total[1].plus(
                    response.turned(plane.axes.T)
                )

            near = around.is_near(plane)
            only_when(not_(near), lambda: plane.remember_feature(APART))
            return when(near, recall, total)

        impulse, response = around.planes.over(visit, (Twist(), Twist()))
        # Use no more of them than lowers the kinetic energy, or an unconverged solve would act as a spring.
        stiffness = impulse.dot(response)
        return response, where(
            stiffness > 0, minimum(maximum(-impulse.dot(motion) / stiffness, 0.0), most), 0.0
        )

    def _solve(self, motion: Twist, share: Real, aim: _Aim, note: Callable[..., Outcome]) -> Outcome:
        """Solve plane by plane until they agree. `motion` includes `share` of the remembered impulses."""
        around = self._around

        def one_round(state: tuple[Outcome, Real]) -> tuple[tuple[Outcome, Real], Mask]:
            previous, rounds = state
            included = where(rounds > 1, 1.0, share)

            def visit(plane: PlaneView, outcome: Outcome) -> Outcome:
                return when(
                    around.is_near(plane),
                    lambda: self._solve_plane(plane, outcome, included, aim, note),
                    outcome,
                )

            outcome = around.planes.over(visit, Outcome(previous.motion))
            unsettled = around.near_several & solver.is_unsettled(
                outcome.change, outcome.load, outcome.motion
            )
            return (outcome, rounds + 1.0), unsettled & (rounds < around.effort.rounds)

        return repeat(around.h > 0, one_round, (Outcome(motion), 1.0))[0]

    def _solve_plane(
        self, plane: PlaneView, outcome: Outcome, share: Real, aim: _Aim, note: Callable[..., Outcome]
    ) -> Outcome:
        mobility, reach = self._mobility(plane), self._around.solid.reach
        points = patch, contacts, _, targets, _ = aim(plane, mobility)
        before = tuple(impulse * share for impulse in self._impulses(plane))
        entering = outcome.motion.turned(plane.axes)
        pressed = any_of(
            contact.enabled & ((contact.directions[2].dot(entering) < target) | (impulse[2] > 0))
            for contact, target, impulse in zip(contacts, targets, before[1:], strict=True)
        )
        sweeps = where(pressed, self._around.effort.sweeps, 0.0)
        leaving, after = solver.solve(
            contacts, targets, mobility, self._friction(plane), entering, before, sweeps, reach
        )
        impulse = solver.total_impulse(patch.arms, patch.frames, after)
        plane.remember_impulses(after)
        return note(plane, points, after, leaving, outcome)._replace(
            motion=outcome.motion.plus(leaving.plus_scaled(entering, -1.0).turned(plane.axes.T)),
            impulse=outcome.impulse.plus(impulse.turned(plane.axes.T)),
            load=outcome.load + impulse.linear[2],
            change=outcome.change + solver.change_between(entering, leaving, reach),
            resistance=plane.axes.T.add_product(outcome.resistance, after[0]),
        )

    def _note_landing(
        self,
        plane: PlaneView,
        points: _Points,
        impulses: tuple[Vector, ...],
        leaving: Twist,
        outcome: Outcome,
    ) -> Outcome:
        impact = self._around.impact
        self._remember_feature(plane, points, impulses, impact.incoming(plane))
        hits = (
            hit & contact.enabled
            for (_, hit), contact in zip(self._rebounds(plane, points, leaving), points.contacts, strict=True)
        )
        loaded = [impulse[2] > 0 for impulse in impulses[1:]]
        arrival = impact.arrival(
            plane, points.contacts, points.gaps, loaded, points.rounding, outcome.arrival
        )
        return outcome._replace(
            bounces=outcome.bounces | (self._around.options.bounces & any_of(hits)), arrival=arrival
        )

    def _remember_feature(
        self, plane: PlaneView, points: _Points, impulses: tuple[Vector, ...], incoming: Twist
    ) -> None:
        pairs = zip(impulses[1:], points.contacts, strict=True)
        struck = any_of(
            (impulse[2] > 0) & self._around.impact.strikes(contact, incoming) for impulse, contact in pairs
        )
        feature = where(
            struck, AFTER_IMPACT, points.patch.feature
        )  # an impact is no guess for the next solve
        plane.remember_feature(where(sum(impulse[2] for impulse in impulses[1:]) > 0, feature, APART))

    def _rebounds(self, plane: PlaneView, points: _Points, landed: Twist) -> list[tuple[Real, Mask]]:
        pairs = zip(points.contacts, points.gaps, strict=True)
        return [self._around.impact.bounce(plane, *pair, landed) for pair in pairs]

    def _patch(self, plane: PlaneView, turn: Matrix | None = None) -> Patch:
        return plane.patch(
            self._around.solid, self._position, self._axes, plane.axes @ self._around.impact.kick, turn
        )

    def _impulses(self, plane: PlaneView) -> tuple[Vector, ...]:
        torque, *at_points = plane.impulses(self._around.solid.point_count)
        return (torque if self._around.options.resists_rolling else ZERO, *at_points)

    def _mobility(self, plane: PlaneView) -> Mobility:
        locked = plane.axes.spread(Vector(where(lock, 1.0, 0.0) for lock in self._around.body.linear_locks))
        linear = Matrix(free - row for free, row in zip(AXES, locked, strict=True))
        return Mobility(linear, plane.axes.times(self._inverse_inertia).times(plane.axes.T))

    def _friction(self, plane: PlaneView) -> Friction:
        columns = self._around.columns
        sliding, rolling = columns.scalar("friction"), columns.scalar("rolling_friction")
        products = plane.friction * sliding, plane.rolling * rolling, plane.spinning * rolling
        sliding, rolling, spinning = (minimum(product, LARGEST_FRICTION) for product in products)
        return Friction(sliding, rolling, spinning, resists=self._around.options.resists_rolling)
