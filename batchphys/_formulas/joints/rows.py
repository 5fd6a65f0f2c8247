"""The rows that each joint keeps through a step. Those of one colour and form lie side by side."""

import functools
from typing import Any, NamedTuple

import numpy as np

from ..._trace.memory import Memory
from ..._trace.operations import MASK
from ..._trace.ops import Mask, mapped, only_when, select
from ..algebra import ZERO, Vector
from ..collision.coupling import NO_WRENCH, Coupling, Side, symmetric
from ..collision.kept import KEPT, KeptRows, all_kept
from ..collision.records import Record, indices
from ..rotation import IDENTITY
from .block import Block
from .bounds import Bounds
from .flutter import FLUTTERING, Flutter
from .geometry import HAS_COORDINATE, WORLD_AXES, Geometry, Placement, geometry
from .records import BALL, DISTANCE, HINGE, Stance

JOINT_ENDS, JOINT_END_ROWS = "joint ends", 3  # rows of indices: the two bodies, and the joint's place
END_MASKS, JOINT_MASKS, GIVING_WAY = "joint end masks", "joint masks", "giving way"


class Ends(NamedTuple):
    """The rows of masks that last as long as the joints."""

    to_world: Mask
    first_is_shared: Mask  # with another joint
    second_is_shared: Mask


class Flags(NamedTuple):
    """Those of one step."""

    holds: Mask  # it is active, and has not broken in this step
    active: Mask  # it was whole as the step began, and one of its bodies moves
    locked: Mask  # either body has a lock
    first_is_dynamic: Mask
    second_is_dynamic: Mask


class JointRows(KeptRows):
    """Those of one form of joint."""

    def __init__(self, memory: Memory, form: int) -> None:
        super().__init__(memory, blanks(form))
        *self.bodies, self.place = indices(memory, JOINT_ENDS, JOINT_END_ROWS)
        self.form, self.has_coordinate = form, form in HAS_COORDINATE

    @property
    def ends(self) -> Ends:
        """What its bodies are."""
        return Ends(*self.memory.read_rows(END_MASKS, len(Ends._fields), dtype=MASK))

    @property
    def flags(self) -> Flags:
        """Its masks."""
        return Flags(*self.memory.read_rows(JOINT_MASKS, len(Flags._fields), dtype=MASK))

    def gather(self, record: Any, of_world: Any) -> tuple[Any, Any]:
        """Return the records of the two bodies, or as much of them as the world's has."""
        first, second = (record.read(self.memory, index) for index in self.bodies)
        if len(of_world) < len(first):
            first, second = first[: len(of_world)], second[: len(of_world)]
        return first, select(self.ends.to_world, of_world, second)

    def motions(self, record: Record) -> tuple[Any, Any]:
        """Return the bodies' velocities and spins, or their shifts and turns."""
        return self.gather(record, (ZERO, ZERO))

    def write_motions(self, record: Record, motions: tuple[Any, Any], column: int = 0) -> None:
        """Write those of the bodies that are dynamic. Joints of one colour may share one that is not."""
        for index, motion, dynamic in zip(self.bodies, motions, self.flags[-2:], strict=True):
            only_when(dynamic, functools.partial(record.write, self.memory, index, motion, column))


class Hold(NamedTuple):
    """A joint, and how its bodies respond, from one move to the next."""

    rows: Geometry
    responses: tuple[tuple[Vector, Vector], ...]  # each body's inverse masses and inverse inertia

    @property
    def coupling(self) -> Coupling:
        """Its sides are swapped, so that twists and wrenches are those of the joint's first body."""
        first, second = (
            Side(arm, masses, symmetric(inertia, 3))
            for arm, (masses, inertia) in zip(self.rows.arms, self.responses, strict=True)
        )
        return Coupling(WORLD_AXES, second, first)

    def twist(self, motions: tuple[Any, Any]) -> Vector:
        """Return the first body's motion relative to the second's."""
        return self.coupling.twist(motions[1], motions[0])

    def rates(self, twist: Vector) -> Vector:
        """Return that of each row."""
        return Vector(direction.dot(twist) for direction in self.rows.directions)

    def wrench(self, impulses: Vector) -> Vector:
        """Return the sum of the rows' impulses."""
        wrench = NO_WRENCH
        for direction, impulse in zip(self.rows.directions, impulses, strict=True):
            wrench = wrench.plus_scaled(direction, impulse)
        return wrench

    def pushed(self, motions: tuple[Any, Any], wrench: Vector) -> tuple[Any, Any]:
        """Return the two motions after a wrench."""
        coupling = self.coupling
        first = coupling.pushed(coupling.second, motions[0], wrench, 1.0)
        return first, coupling.pushed(coupling.first, motions[1], wrench, -1.0)


@functools.cache
def blanks(form: int) -> dict[str, Any]:
    """Return the shape of each tuple that is kept."""
    placed = Placement(ZERO, (ZERO, ZERO), (IDENTITY, IDENTITY))
    with np.errstate(all="ignore"):  # whatever follows from the placement becomes an array
        rows = geometry(form, mapped(lambda x: np.array([x]), placed))
    rows = mapped(lambda x: KEPT if isinstance(x, np.ndarray) else x, rows)
    each, size = all_kept(rows.values), len(rows.values)
    kept = {
        "placement": all_kept(placed),
        "hold": Hold(rows, (all_kept(Stance()[2:]),) * 2),
        "block": Block(tuple(Vector((KEPT,) * i) for i in range(size)), each, KEPT),
        "impulses": each,  # of half a substep
        "total": all_kept(NO_WRENCH),
        "strength": (KEPT, KEPT),  # the impulse and the moment of a step that break it
        "flutter": Flutter(KEPT, KEPT, KEPT if form == DISTANCE else 0.0)
        if form in FLUTTERING
        else Flutter(0.0, 0.0),
        "last force": KEPT if form in FLUTTERING else 0.0,  # squared
        "since aim": KEPT if form == HINGE else 0.0,  # seconds, by the time of the next
        "bounds": all_kept(Bounds(0.0, 0.0))._replace(reeling=0.0),
    }
    if form in (DISTANCE, BALL):
        kept["placement"] = kept["placement"]._replace(frames=placed.frames)
        kept["total"] = Vector((KEPT, KEPT, KEPT, *ZERO))
        kept["bounds"] = Bounds(KEPT, KEPT, KEPT)
    return kept
