"""Where parts meet terrain and obstacles. Each part has one pair for each facet that it may find."""

from ..._trace.memory import Memory
from ..._trace.operations import INDEX, MASK
from ..._trace.ops import Real, only_when, select, when
from .. import narrow, rotation
from ..algebra import ZERO, Vector
from ..scenery import touch
from ..scenery.facets import MOST_FACETS, Facet, Facets, over_slots
from ..scenery.probe import Probe
from .bounds import ALL_KINDS
from .records import (
    COURSES,
    FACET_COATINGS,
    FURTHER_POINTS,
    MEETINGS,
    MOVERS,
    MOVES,
    NOT_PUSHED,
    PARTS,
    SWINGS,
    VELOCITIES,
    FurtherPoints,
    Meeting,
    Move,
    Mover,
    Settings,
    Velocities,
    indices,
)
from .swing import rolled_and_swung

SEEKERS = "seekers"  # rows of indices: a part, its body, and its pairs
SEEKER_ROWS = 2 + MOST_FACETS
PUSHED = "seeker pushed"  # a mask, which comes in saying whose bodies were in the solver
FOUND, ALLOWED = "facets met", "allowed"  # a mask for each of those pairs; and the rows of an `Allowed`


def _write(memory: Memory, pair: Real, facet: Facet, thickness: Real) -> None:
    normal, arms, (gap, *gaps) = -facet.normal, facet.arms, facet.gaps
    MEETINGS.write(memory, pair, Meeting(normal, gap, Vector((normal.dot(arms[0]), 0.0)), thickness, 1.0))
    FURTHER_POINTS.write(memory, pair, FurtherPoints(arms, arms[0], Vector(gaps)))
    FACET_COATINGS.write(memory, pair, facet.coating)


def _probe(memory: Memory) -> Probe:
    part, body = indices(memory, SEEKERS, 2)
    placed, course, mover = PARTS.read(memory, part), COURSES.read(memory, body), MOVERS.read(memory, body)
    h = Settings.read(memory).h
    # Not the course's leeway, which for a body that strays could take in all the scenery. `guard` has those.
    turn, leeway = (mover.spin + mover.spin_kick) * h, mover.kick_speed * h
    shape = narrow.Part(placed.kind, placed.sizes, placed.mesh, rotation.matrix(placed.quaternion))
    return Probe.of(memory, shape, ALL_KINDS, placed.position, placed.lever, course.travel, turn, leeway)


def meet_scenery(memory: Memory) -> None:
    """Say which of each part's pairs meet, and write their points."""
    probe, facets = _probe(memory), Facets(memory, own_normals=False)
    touch.add_part(probe, facets)

    def write(slot: Real) -> None:
        facet, pair = facets.at(slot), memory.read(SEEKERS, 2, base=slot, dtype=INDEX)
        only_when(facet.is_used, lambda: _write(memory, pair, facet, probe.pair.thickness))
        memory.write(FOUND, (facet.is_used,), base=slot)

    over_slots(memory, write)


def unpushed(mover: Mover, settings: Settings) -> tuple[Move, Velocities]:
    """Return a body's free step, in the form of the solver's result."""
    velocity, spin, h = mover.velocity + mover.kick, mover.spin + mover.spin_kick, settings.h
    mean = mover.velocity.plus_scaled(mover.kick, settings.velocity_lag + 0.5)
    return Move(mean * h, spin * h), Velocities(velocity, spin, 0.0)


def guard(memory: Memory) -> None:
    """Write how much of its body's step takes each part through nothing, and whether it was pushed."""
    body, probe = indices(memory, SEEKERS, 2)[1], _probe(memory)
    pushed = memory.read(PUSHED, dtype=MASK) & (VELOCITIES.read(memory, body).arrival < NOT_PUSHED)
    free, _ = unpushed(MOVERS.read(memory, body), Settings.read(memory))
    gone = MOVES.read(memory, body)
    shift = select(pushed, gone.shift, free.shift)

    def swung() -> Vector:
        free_turn, long_axis = SWINGS.read(memory, body)
        whole = select(pushed, rolled_and_swung(rotation.IDENTITY, long_axis, gone.turn), free_turn)
        return rotation.matrix(whole) @ probe.lever - probe.lever

    memory.write(ALLOWED, touch.allowed(probe.travelling(shift), when(probe.lever.is_nonzero(), swung, ZERO)))
    memory.write(PUSHED, (pushed,))
