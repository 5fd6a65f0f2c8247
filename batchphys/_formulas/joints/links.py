"""The solver's passes over the jointed bodies.

Unlike a body that is only in contact, a *link* gets half of its loads before each move and half after, and
tumbles freely in between. What its joints and its contacts gave it is read off from its velocity before and
after their passes, and is given again as the first guess for the next.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from ..._trace.memory import Memory
from ..._trace.operations import MASK
from ..._trace.ops import Mask, Real, any_of, exp, mapped, multiply_add, only_when, sqrt, when, where
from .. import rotation
from ..algebra import ZERO, Matrix, Vector
from ..body import gyroscopic_ratios, gyroscopic_term, under_locks
from ..collision.coupling import upper_triangle
from ..collision.kept import KeptRows, all_kept
from ..collision.movers import straying
from ..collision.records import (
    COURSES,
    MOVERS,
    MOVES,
    VELOCITIES,
    Move,
    Role,
    Settings,
    Velocities,
    has_role,
    indices,
)
from ..rotation import IDENTITY
from ..spinning import precess_and_wobble
from .records import LINKS, NUDGES, STANCES, Link, Nudge, Stance

LINKED = "linked"  # rows of indices: a body, and its thinnest part
LINK_MASKS, LINK_STRAYED = "link masks", "link strayed"
_STILL = ZERO, ZERO


class LinkFlags(NamedTuple):
    """The rows of masks."""

    live: Mask
    torqued: Mask  # or its spin is damped
    locked: Mask  # against turning


class _Traits(NamedTuple):
    """What stays the same through a step. The kick and the retention are those of half a substep."""

    link: Link = Link()
    inverse_moments: Vector = ZERO
    mean_inverse_moments: Vector = ZERO  # they differ only with a mass model
    roots: Vector = ZERO  # of the moments
    ratios: Vector = ZERO
    inverse_mass: Real = 0.0
    inverse_masses: Vector = ZERO
    kick: Vector = ZERO
    retention: Real = 1.0


BLANKS = {
    "link traits": all_kept(_Traits()),
    "link pose": all_kept((ZERO, IDENTITY, Matrix((ZERO,) * 3))),  # its shift, and its attitude in two forms
    "before joints": all_kept(_STILL),
    "before contacts": all_kept(_STILL),
    "from contacts": all_kept(_STILL),  # in one substep
}


class _Lane(KeptRows):
    """One body."""

    def __init__(self, memory: Memory) -> None:
        super().__init__(memory, BLANKS)
        self.row, self.thinnest_part = indices(memory, LINKED, 2)
        self.substep = Settings.read(memory).substep

    @property
    def flags(self) -> LinkFlags:
        return LinkFlags(*self.memory.read_rows(LINK_MASKS, len(LinkFlags._fields), dtype=MASK))

    @property
    def traits(self) -> _Traits:
        return self.read("link traits")

    def motion(self) -> tuple[Vector, Vector]:
        return VELOCITIES.read(self.memory, self.row)[:2]

    def constrained(self, axes: Matrix, spin: Vector) -> tuple[Vector, Matrix]:
        """Return as much of a spin as its locks allow, and its inverse inertia for a mass of 1."""
        free = spin, axes.spread(self.traits.mean_inverse_moments)
        return self.if_locked(lambda: under_locks(self.locks(), *free), free)

    def allowed(self, axes: Matrix, spin: Vector) -> Vector:
        """Return just the first."""
        return self.if_locked(
            lambda: under_locks(self.locks(), spin, axes.spread(self.traits.inverse_moments))[0], spin
        )

    def locks(self) -> tuple[Mask, ...]:
        return tuple(lock > 0 for lock in self.traits.link.angular_locks)

    def if_locked(self, compute: Callable[[], Any], otherwise: Any) -> Any:
        return when(self.flags.locked, compute, otherwise, rare=True)

    def torqued(self, axes: Matrix, spin: Vector) -> Vector:
        """Return its spin after the torques and the damping of half a substep."""

        def after() -> Vector:
            traits = self.traits
            change = axes.T.add_product(traits.link.own_torque, traits.link.torque).times(
                traits.inverse_moments
            )
            return self.allowed(
                axes, axes.add_product(spin * traits.retention, change * (self.substep * 0.5))
            )

        return when(self.flags.torqued, after, spin)


def _pass(visit: Callable[..., None]) -> Callable[..., None]:
    """Make a formula of something that is done for the bodies that move."""

    @functools.wraps(visit)
    def formula(memory: Memory, *options: bool) -> None:
        lane = _Lane(memory)
        only_when(lane.flags.live, lambda: visit(lane, *options))

    return formula


def enter(memory: Memory) -> None:
    """Fill the rows and the records."""
    lane, share = _Lane(memory), 0.5 / Settings.read(memory).substeps
    mover, link = MOVERS.read(memory, lane.row), LINKS.read(memory, lane.row)
    live = has_role(COURSES.read(memory, lane.row).role, Role.LIVE)
    torqued = link.torque.is_nonzero() | link.own_torque.is_nonzero() | (link.decay != 0)
    of_mass, *of_moments = link.lightening
    inverse_masses = mover.free_axes * (mover.inverse_mass * of_mass)
    inverse_moments, axes = Vector(1.0 / moment for moment in link.moments), rotation.matrix(link.attitude)
    traits = _Traits(
        link,
        inverse_moments,
        inverse_moments.times(Vector(of_moments)),
        Vector(map(sqrt, link.moments)),
        gyroscopic_ratios(link.moments),
        mover.inverse_mass,
        inverse_masses,
        mover.kick * share,
        when(link.decay != 0, lambda: exp(link.decay * (lane.substep * 0.5)), 1.0),
    )
    lane.write("link traits", traits)
    lane.write("link pose", (ZERO, link.attitude, axes))
    memory.write(LINK_MASKS, LinkFlags(live, torqued, link.angular_locks.is_nonzero()))
    inverse_inertia = when(
        any_of(x != 1 for x in of_moments),
        lambda: upper_triangle(lane.constrained(axes, ZERO)[1]) * mover.inverse_mass,
        mover.inverse_inertia,
    )
    STANCES.write(memory, lane.row, Stance(ZERO, IDENTITY, inverse_masses, inverse_inertia))
    VELOCITIES.write(memory, lane.row, Velocities(mover.velocity, mover.spin))

    def stand_still() -> None:
        MOVES.write(memory, lane.row, Move())
        NUDGES.write(memory, lane.row, Nudge())

    only_when(~live, stand_still)


@_pass
def note(lane: _Lane) -> None:
    """Keep each one's velocities, between a pass of the joints and one of the contacts."""
    lane.write("before contacts", lane.motion())


def _plus(motion: Any, change: Any, scale: Real = 1.0) -> Any:
    return mapped(lambda x, more: multiply_add(more, scale, x), motion, change)


@_pass
def kick(lane: _Lane, is_first: bool, has_contacts: bool) -> None:
    """Start a substep: give each half of its loads, and the impulses that the last half had."""
    now = lane.motion()
    noted = lane.read("before contacts") if has_contacts else now
    # At first the joints have just given their half, and the contacts a whole.
    motion = noted if is_first else _plus(now, _plus(noted, lane.read("before joints"), -1.0))
    if has_contacts:
        from_contacts = _plus(_STILL if is_first else lane.read("from contacts"), _plus(now, noted, -1.0))
        lane.write("from contacts", from_contacts)
        motion = _plus(motion, from_contacts, 0.5)
    axes = lane.read("link pose")[2]
    spin = lane.torqued(axes, motion[1])
    wobble = lane.allowed(axes, axes @ -gyroscopic_term(lane.traits.ratios, axes.T @ spin))
    VELOCITIES.write(lane.memory, lane.row, (motion[0] + lane.traits.kick, spin))
    NUDGES.write(lane.memory, lane.row, Nudge(wobble=wobble))


@_pass
def move(lane: _Lane, has_contacts: bool) -> None:
    """Move each through a substep, and give it the other half of its loads."""
    memory, traits, (shift, attitude, axes) = lane.memory, lane.traits, lane.read("link pose")
    (velocity, spin), nudge = now, _ = lane.motion(), NUDGES.read(memory, lane.row)
    step = _plus(Move(nudge.shift, nudge.turn), Move(velocity, spin), lane.substep)

    def turned_under_locks() -> tuple[Vector, Vector]:
        turn = step.turn.plus_scaled(nudge.wobble, lane.substep * lane.substep * 0.5)
        after = rotation.multiply(rotation.exp(turn), attitude)
        return after, rotation.matrix(after).T @ spin.plus_scaled(nudge.wobble, lane.substep)

    nudged = _nudged(traits, attitude, axes.T @ spin, axes.T @ nudge.turn)
    tumbled = precess_and_wobble(*nudged, traits.link.moments, traits.inverse_moments, lane.substep)
    attitude, rates = lane.if_locked(turned_under_locks, tumbled)
    shift, attitude, axes = shift + step.shift, rotation.normalised(attitude), rotation.matrix(attitude)
    spin, inverse = lane.constrained(axes, axes @ rates)
    motion = velocity + traits.kick, lane.torqued(axes, spin)
    if has_contacts:
        from_contacts = _plus(lane.read("from contacts"), _plus(now, lane.read("before contacts"), -1.0))
        lane.write("from contacts", from_contacts)
        MOVES.write(memory, lane.row, step)
        motion = _plus(motion, from_contacts, 0.5)
    lane.write("link pose", (shift, attitude, axes))
    lane.write("before joints", motion)
    stance = Stance(
        shift, _turn(lane, attitude), traits.inverse_masses, upper_triangle(inverse) * traits.inverse_mass
    )
    STANCES.write(memory, lane.row, stance)
    VELOCITIES.write(memory, lane.row, motion)


def _nudged(traits: _Traits, attitude: Vector, rates: Vector, turn: Vector) -> tuple[Vector, Vector]:
    """Turn a little about its own axes, keeping the energy as `Body.spin_carried` does."""
    half, weighted = turn * 0.5, rates.times(traits.roots)
    swing = half.cross(weighted - half.cross(weighted))
    weighted = weighted.plus_scaled(swing, -2.0 / half.dot(half, 1.0))
    return rotation.multiply(attitude, Vector((*half, 1.0))), weighted.times(traits.roots).times(
        traits.inverse_moments
    )


def _turn(lane: _Lane, attitude: Vector) -> Vector:
    return rotation.between(lane.traits.link.attitude, attitude)


def leave(memory: Memory, may_collide: bool) -> None:
    """Write the whole move, and how far it is from the body's course if a wall could have been missed."""
    lane = _Lane(memory)
    shift, attitude, _ = lane.read("link pose")
    MOVES.write(memory, lane.row, Move(shift, rotation.log(_turn(lane, attitude))))
    if may_collide:
        away = straying(memory, shift, lane.row, lane.thinnest_part)
        memory.write(LINK_STRAYED, (where(lane.flags.live, away, 0.0),))
