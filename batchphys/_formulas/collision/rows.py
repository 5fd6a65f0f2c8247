"""The rows that each contact keeps through a step. Those of one colour lie side by side."""

from typing import Any, NamedTuple

from ..._trace.memory import Memory
from ..._trace.operations import MASK
from ..._trace.ops import Mask, only_when
from ..._trace.symbols import Symbol
from ..algebra import Vector
from .constraint import CONSTRAINTS, NUMBERS, ROUND, Constraint
from .impulses import Friction, Limits
from .kept import KEPT, KeptRows, count_rows
from .records import MOST_POINTS, VELOCITIES, PagedRecord, Record, indices

ENDS, MASKS = "ends", "contact masks"
MASK_ROWS, FRESH = 3, 2  # whether each body is dynamic; and whether a point may be arriving
END_ROWS = 5  # the two movers; then the pair, the contact, and that contact in the last step


class Impulses(NamedTuple):
    """Of one substep, or summed over several."""

    pushes: Vector
    friction: Friction


class ContactRows(KeptRows):
    """Those of one kind of contact. What is always zero for that kind has no row."""

    def __init__(self, memory: Memory, kind: int, resists_turning: bool) -> None:
        super().__init__(memory, blanks(kind, resists_turning))
        self.kind = kind
        self.has_further = kind != ROUND or resists_turning  # whether its outcome has that part
        *self.movers, self.pair, self.contact, self.last_contact = indices(memory, ENDS, END_ROWS)

    def gather(self, record: Record | PagedRecord) -> list[Any]:
        """Return the records of the two bodies."""
        return [record.read(self.memory, index) for index in self.movers]

    def mask(self, row: int) -> Mask:
        """Return one of the masks."""
        return self.memory.read(MASKS, row, dtype=MASK)

    def write_velocities(self, end: int, values: tuple[Any, ...], column: int = 0) -> None:
        """Write to a body's record if it is dynamic. Contacts of one colour may share one that is not."""
        only_when(self.mask(end), lambda: VELOCITIES.write(self.memory, self.movers[end], values, column))

    def apply(self, constraint: Constraint, motions: list[Any], wrench: Vector) -> None:
        """Write the velocities after a wrench."""
        coupling = constraint.coupling
        for end, (side, motion, sign) in enumerate(zip(coupling.sides, motions, (-1.0, 1.0), strict=True)):
            turns = any(isinstance(part, Symbol) for part in side.turn(wrench))
            self.write_velocities(end, coupling.pushed(side, motion, wrench, sign)[: 1 + turns])


def blanks(kind: int, resists_turning: bool) -> dict[str, Any]:
    """Return the shape of each tuple that is kept."""
    each = Vector((KEPT,) * (1 if kind == ROUND else MOST_POINTS))
    turning = KEPT if resists_turning else 0.0
    torque = Vector((turning, turning, turning if kind == ROUND else KEPT))
    impulses = Impulses(each, Friction(Vector((KEPT, KEPT)), torque))
    return {
        "gaps": each,
        "impulses": impulses,
        "totals": impulses,
        "effort": KEPT,  # the sum of all the pushes that moved the bodies, even if they were then taken back
        "limits": Limits(KEPT, turning, turning),
        "deepest": KEPT,  # the overlap at which its spring bottoms out
        "sunk": 0.0 if kind == ROUND else KEPT,  # how much deeper the last step's turn left it than foreseen
    }


def row_counts(kind: int, resists_turning: bool) -> dict[str, int]:
    """Return how many rows of numbers each array needs."""
    return count_rows(blanks(kind, resists_turning)) | {CONSTRAINTS: NUMBERS[kind]}
