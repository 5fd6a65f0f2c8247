"""The solver's passes over the jointed bodies.

Unlike a body that is only in contact, a *link* gets half of its loads before each move and half after, and
has its true attitude and inertia in every substep. What its joints and its contacts gave it is read off from
its velocity before and after their passes, and is given again as the first guess for the next.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from ..._trace.memory import Memory
from ..._trace.operations import MASK
from ..._trace.ops import Real, any_of, exp, mapped, multiply_add, only_when, sqrt, when, where
from .. import rotation
from ..algebra import ZERO, Matrix, Vector
from ..body import Body, gyroscopic_ratios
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
from ..columns import Columns
from ..narrow.pair import greater
from .records import IDENTITY, LINKS, NUDGES, STANCES, Link, Stance

LINKED = "linked"  # rows of indices: a body, and its thinnest part
LINK_IS_LIVE, LINK_STRAYED = "link is live", "link strayed"
_GYROSCOPIC_ROUNDS = 3  # of the implicit midpoint rule; with so many its error damps, and never excites
_WILDEST_WOBBLE = 0.75  # radians in half a substep. Past this those rounds would not converge
_STILL = ZERO, ZERO


class _Traits(NamedTuple):
    """What stays the same through a step. Kicks and retention are those of half a substep."""

    link: Link = Link()
    ratios: Vector = ZERO
    inverse_mass: Real = 0.0
    free_axes: Vector = ZERO
    kick: Vector = ZERO
    retention: Real = 1.0


BLANKS = {
    "link traits": all_kept(_Traits()),
    "link pose": all_kept((ZERO, IDENTITY)),  # the shift and the turn since the step began
    "before joints": all_kept(_STILL),
    "before contacts": all_kept(_STILL),
    "from contacts": all_kept(_STILL),  # in one substep
}


class _Given(Columns):
    def __init__(self, fields: Mapping[str, tuple[Any, ...]]) -> None:
        self._fields = fields

    def vector(self, name: str) -> Vector:
        return Vector(self._fields[name])


class _Link(KeptRows):
    """One lane's body."""

    def __init__(self, memory: Memory) -> None:
        super().__init__(memory, BLANKS)
        self.row, self.thinnest_part = indices(memory, LINKED, 2)
        self.substep = Settings.read(memory).substep

    def if_live(self, act: Callable[[], None]) -> None:
        only_when(self.memory.read(LINK_IS_LIVE, dtype=MASK), act)

    def motion(self) -> tuple[Vector, Vector]:
        return VELOCITIES.read(self.memory, self.row)[:2]

    def body(self) -> Body:
        """Return it with a mass of 1, in its principal axes."""
        link, ratios, *_ = self.read("link traits")
        fields = {"masses": (1.0,), "inertias": link.moments, "gyroscopic_ratios": ratios}
        fields |= {"principal_axes": IDENTITY, "angular_locks": tuple(x > 0 for x in link.angular_locks)}
        unused = {"gravity_scale": (0.0,), "linear_locks": (False,) * 3, "decay_rates": (0.0, 0.0)}
        return Body(_Given(fields | unused))

    def axes(self, turn: Vector) -> Matrix:
        return rotation.matrix(rotation.multiply(turn, self.read("link traits").link.attitude))

    def constrained(self, axes: Matrix, spin: Vector) -> tuple[Vector, Vector]:
        """Return a spin that its locks allow, and its inverse inertia."""
        body, inverse_mass = self.body(), self.read("link traits").inverse_mass
        free = spin, axes.spread(Vector(1.0 / moment for moment in body.moments))
        spin, inverse = when(
            any_of(body.angular_locks), lambda: body.constrain_spin(axes, spin), free, rare=True
        )
        return spin, upper_triangle(inverse) * inverse_mass

    def write_stance(self, shift: Vector, turn: Vector, inverse_inertia: Vector) -> None:
        traits = self.read("link traits")
        self.write("link pose", (shift, turn))
        stance = Stance(shift, turn, traits.free_axes * traits.inverse_mass, inverse_inertia)
        STANCES.write(self.memory, self.row, stance)

    def torqued(self, axes: Matrix, rates: Vector) -> Vector:
        """Return its rates after the torques and the damping of half a substep."""
        traits = self.read("link traits")
        torque = axes.T.add_product(traits.link.own_torque, traits.link.torque)
        return (rates * traits.retention).plus_scaled(torque.over(traits.link.moments), self.substep * 0.5)

    def wobbled(self, rates: Vector) -> Vector:
        """Return them after Euler's equations have acted for as long."""
        body, half = self.body(), self.substep * 0.5
        dt = half / sqrt(greater(rates.dot(rates) * (half * half * _WILDEST_WOBBLE**-2), 1.0))
        middle = rates
        for _ in range(_GYROSCOPIC_ROUNDS - 1):
            middle = rates.plus_scaled(body.gyroscopic_term(middle), dt * -0.5)
        return rates.plus_scaled(body.gyroscopic_term(middle), -dt)


def enter(memory: Memory) -> None:
    """Fill the rows and the records."""
    lane, share = _Link(memory), 0.5 / Settings.read(memory).substeps
    mover, link = MOVERS.read(memory, lane.row), LINKS.read(memory, lane.row)
    retention, ratios = exp(link.decay * (lane.substep * 0.5)), gyroscopic_ratios(link.moments)
    lane.write(
        "link traits",
        _Traits(link, ratios, mover.inverse_mass, mover.free_axes, mover.kick * share, retention),
    )
    lane.write("before joints", (mover.velocity, mover.spin))
    lane.write_stance(ZERO, IDENTITY, mover.inverse_inertia)
    memory.write(LINK_IS_LIVE, (has_role(COURSES.read(memory, lane.row).role, Role.LIVE),))
    VELOCITIES.write(memory, lane.row, Velocities(mover.velocity, mover.spin))
    for record in (MOVES, NUDGES):
        record.write(memory, lane.row, Move())


def note(memory: Memory) -> None:
    """Keep each one's velocities, between a pass of the joints and one of the contacts."""
    lane = _Link(memory)
    lane.if_live(lambda: lane.write("before contacts", lane.motion()))


def _plus(motion: Any, change: Any, scale: Real = 1.0) -> Any:
    return mapped(lambda x, more: multiply_add(more, scale, x), motion, change)


def kick(memory: Memory, is_first: bool) -> None:
    """Start a substep: give each half of its loads, and the impulses that the last half had."""
    lane = _Link(memory)

    def act() -> None:
        now, noted = lane.motion(), lane.read("before contacts")
        from_contacts = _plus(now, noted, -1.0)
        if is_first:  # the joints have given their half, and the contacts a whole
            now = noted
        else:
            from_contacts = _plus(lane.read("from contacts"), from_contacts)
            now = _plus(now, _plus(noted, lane.read("before joints"), -1.0))
        lane.write("from contacts", from_contacts)
        (velocity, spin), axes = _plus(now, from_contacts, 0.5), lane.axes(lane.read("link pose")[1])
        spin, _ = lane.constrained(axes, axes @ lane.wobbled(lane.torqued(axes, axes.T @ spin)))
        VELOCITIES.write(memory, lane.row, (velocity + lane.read("link traits").kick, spin))

    lane.if_live(act)


def move(memory: Memory) -> None:
    """Move each through a substep, and give it the other half of its loads."""
    lane = _Link(memory)

    def act() -> None:
        (velocity, spin), (shift, turn) = now, _ = lane.motion(), lane.read("link pose")
        from_contacts = _plus(lane.read("from contacts"), _plus(now, lane.read("before contacts"), -1.0))
        step = _plus(NUDGES.read(memory, lane.row), Move(velocity, spin), lane.substep)
        NUDGES.write(memory, lane.row, Move())
        MOVES.write(memory, lane.row, step)
        # The spin turns with a nudge, or else that could make a rod's roll into a tumble.
        rates = lane.axes(turn).T @ spin
        turn = rotation.normalised(rotation.multiply(rotation.exp(step.turn), turn))
        axes = lane.axes(turn)
        spin, inverse_inertia = lane.constrained(axes, axes @ lane.torqued(axes, lane.wobbled(rates)))
        lane.write_stance(shift + step.shift, turn, inverse_inertia)
        motion = _plus((velocity + lane.read("link traits").kick, spin), from_contacts, 0.5)
        lane.write("from contacts", from_contacts)
        lane.write("before joints", motion)
        VELOCITIES.write(memory, lane.row, motion)

    lane.if_live(act)


def leave(memory: Memory) -> None:
    """Write the whole move, and how far it is from the body's course if a wall could have been missed."""
    lane = _Link(memory)
    shift, turn = lane.read("link pose")
    MOVES.write(memory, lane.row, Move(shift, rotation.log(turn)))
    away = straying(memory, shift, lane.row, lane.thinnest_part)
    memory.write(LINK_STRAYED, (where(memory.read(LINK_IS_LIVE, dtype=MASK), away, 0.0),))
