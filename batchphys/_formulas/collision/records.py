"""The records that the kernels of a collision step hand to each other. All vectors are in world axes."""

from collections.abc import Iterator
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from ..._trace.memory import Memory
from ..._trace.nodes import Records
from ..._trace.operations import INDEX
from ..._trace.ops import Mask, Real, floor, leaves, mapped
from ..algebra import ZERO, Vector
from ..narrow.pair import MOST_POINTS
from ..rotation import IDENTITY
from ..scenery.tables import Coating

_Tree = TypeVar("_Tree", bound=tuple)
_ALIGNMENT = 4  # numbers; a gather moves so many at once
_PAGE = 8

SETTINGS = "collision settings"  # a table of `Settings`
NOT_PUSHED = 2.0  # in place of the fraction of the step at which a body arrived
FURTHER = MOST_POINTS - 1


class Record(Generic[_Tree]):
    """A tuple of numbers and vectors, kept as one row of an (M, width) array."""

    def __init__(self, name: str, blank: _Tree, alignment: int = _ALIGNMENT) -> None:
        self._size = len(leaves(blank))
        self.name: Any = Records(name, self._size + -self._size % alignment)
        places = iter(range(self._size))
        self.columns: Any = mapped(lambda _: next(places), blank)  # the same tuple, of column numbers

    def read(self, memory: Memory, index: Real) -> _Tree:
        """Return the record at each lane's index. Only as much of it as is used is fetched."""
        return self._filled(memory.gather(self.name, index, 0, self._size))

    def write(self, memory: Memory, index: Real, values: tuple[Any, ...], column: int = 0) -> None:
        """Write a record, or a stretch of one."""
        memory.scatter(self.name, index, column, tuple(leaves(values)))

    def zeros(self, count: int, dtype: np.dtype) -> np.ndarray:
        """Return an array of so many, and of at least one. Its pages take no memory until they are used."""
        size, line = max(count, 1) * self.name.width, 64 // dtype.itemsize
        raw = np.zeros(size + line, dtype)
        start = -raw.ctypes.data // dtype.itemsize % line
        return raw[start : start + size].reshape(-1, self.name.width)

    def of_array(self, array: np.ndarray) -> _Tree:
        """Return views of an array's columns."""
        return self._filled(array.T)

    def _filled(self, values: Any) -> _Tree:
        return mapped(lambda column: values[column], self.columns)


class PagedRecord(Generic[_Tree]):
    """The same as (pages, M, 8), for a long record of which many kernels want only the first page.

    That page then lies close together, in whole lines of the cache.
    """

    def __init__(self, name: str, blank: _Tree) -> None:
        self._blank, self.name, size = blank, name, len(leaves(blank))
        starts = range(0, size, _PAGE)
        self._pages = [
            Record(f"{name} {first}", (0.0,) * min(size - first, _PAGE), _PAGE) for first in starts
        ]

    def read(self, memory: Memory, index: Real) -> _Tree:
        """Return the record at each lane's index."""
        return self._filled(value for page in self._pages for value in page.read(memory, index))

    def write(self, memory: Memory, index: Real, values: _Tree, pages: slice = slice(None)) -> None:
        """Write a record, or some of its pages."""
        numbers = leaves(values)
        for first, page in list(enumerate(self._pages))[pages]:
            page.write(memory, index, tuple(numbers[first * _PAGE :][:_PAGE]))

    def zeros(self, count: int, dtype: np.dtype) -> np.ndarray:
        """Return an array of so many."""
        count |= 1  # odd, so that the pages of one record do not compete for a set of the cache
        return self._pages[0].zeros(len(self._pages) * count, dtype).reshape(-1, count, _PAGE)

    def arrays(self, array: np.ndarray) -> dict[str, np.ndarray]:
        """Return the whole, and the pages that kernels are bound to."""
        return {self.name: array} | {page.name: part for page, part in zip(self._pages, array, strict=True)}

    def of_array(self, array: np.ndarray) -> _Tree:
        """Return views of an array's columns."""
        return self._filled(column for page in array for column in page.T)

    def put(self, array: np.ndarray, index: int, record: _Tree) -> None:
        """Write one record of plain numbers."""
        for column, value in zip(leaves(self.of_array(array)), leaves(record), strict=True):
            column[index] = value

    def _filled(self, values: Iterator[Any]) -> _Tree:
        return mapped(lambda _: next(values), self._blank)


def indices(memory: Memory, name: str, count: int) -> tuple[Real, ...]:
    """Return rows of indices."""
    return memory.read_rows(name, count, dtype=INDEX)


class Settings(NamedTuple):
    """What all contacts share."""

    h: Real
    substeps: Real
    velocity_lag: Real  # of the method
    friction: Real
    restitution: Real
    rolling: Real
    spinning: Real
    only_balls: Real  # 1 if there are no other shapes, and then the later pages of a part are never read

    @classmethod
    def read(cls, memory: Memory) -> "Settings":
        """Return them from their table."""
        return cls(*memory.lookup(SETTINGS, len(cls._fields)))

    @property
    def substep(self) -> Real:
        """Its length in seconds."""
        return self.h / self.substeps


class Course(NamedTuple):
    """Where a body is, and where it would go in this step if nothing were in its way."""

    position: Vector = ZERO
    turn: Real = 0.0  # in radians
    travel: Vector = ZERO
    leeway: Real = 0.0  # how far from that line contact may take it
    quaternion: Vector = Vector((0.0,) * 4)
    sizes: Vector = ZERO
    role: Real = 0.0  # a sum of `Role`s


class Swing(NamedTuple):
    """What it takes to tell where the parts of a compound will end."""

    free_turn: Vector = IDENTITY  # a quaternion
    long_axis: Vector = ZERO


class Role:
    """Bits that describe a body or a part in this step. With none, it touches nothing."""

    PRESENT = 1
    DYNAMIC = 2  # contact can move it
    LIVE = 4  # it moves, so its pairs must be looked at
    ROUND = 8  # a ball with equal moments and no locks, or anything that stands fixed
    FAST = 16  # a part that could pass through a thin wall


def has_role(role: Real, bit: int) -> Mask:
    """Say whether a sum of `Role`s holds one."""
    return floor(role / bit) != 2.0 * floor(role / (2 * bit))


class Mover(NamedTuple):
    """How a body moves and responds. Planes follow the bodies, and then come copies of crowded bodies.

    In this record and the next, what balls need comes first, and fills one page.
    """

    velocity: Vector = ZERO
    inverse_mass: Real = 0.0
    kick_speed: Real = 0.0  # the length of `kick`
    copies: Real = 1.0  # how many share its mass; a plane has none, and a facet -1
    friction: Real = 0.0
    inverse_moment: Real = 0.0  # of a ball
    spin: Vector = ZERO
    kick: Vector = ZERO  # what its loads would add to its velocity in the step
    spin_kick: Vector = ZERO
    restitution: Real = 0.0
    rolling: Real = 0.0
    spinning: Real = 0.0
    free_axes: Vector = ZERO  # 0 where it is locked, and 1 elsewhere
    inverse_inertia: Vector = Vector((0.0,) * 6)  # the upper triangle


class Placed(NamedTuple):
    """A convex part of a body, or a plane."""

    position: Vector = ZERO
    thickness: Real = 0.0  # the radius of the largest ball about its centre
    travel: Vector = ZERO
    slack: Real = 0.0  # how far its surface may stray from where its travel takes it
    sizes: Vector = ZERO
    kind: Real = 0.0
    quaternion: Vector = Vector((0.0,) * 4)
    low: Vector = ZERO  # of a box that holds it throughout the step
    high: Vector = ZERO
    lever: Vector = ZERO  # from its body's centre of mass
    mesh: Real = 0.0
    ledge: Real = 0.0  # the highest edge of something fixed that it slides over; zero if it is fixed itself


class Meeting(NamedTuple):
    """The first point at which two parts may touch in this step."""

    normal: Vector = ZERO  # from the first towards the second
    gap: Real = 0.0
    reaches: Vector = Vector((0.0, 0.0))  # along the normal, from each body's centre of mass to its surface
    thickness: Real = 0.0  # of the thinner part
    has_further: Real = 0.0  # or else that is the only point, and is on the line of both centres


class FurtherPoints(NamedTuple):
    """All the points. A place that is not used has an infinite gap."""

    arms: tuple[Vector, ...] = (ZERO,) * MOST_POINTS  # from the first body's centre of mass to its surface
    between: Vector = ZERO  # a point's arm on the second body is arm + normal * gap - between
    gaps: Vector = Vector((0.0,) * FURTHER)  # of all but the first


class Velocities(NamedTuple):
    """What the solver changes."""

    velocity: Vector = ZERO
    spin: Vector = ZERO
    arrival: Real = NOT_PUSHED  # 0 if it was in contact from the start
    impact_speed: Real = 0.0


class Move(NamedTuple):
    """How far a body went in the last substep; and after the last, in all of them."""

    shift: Vector = ZERO
    turn: Vector = ZERO


class Outcome(NamedTuple):
    """What a contact did to its second body. Loads are those of the last substep, to start the next from."""

    normal: Vector = ZERO
    load: Real = 0.0
    friction: Vector = ZERO
    has_further: Real = 0.0
    arm: Vector = ZERO
    gap: Real = 0.0  # at the end of the step
    mean_friction: Vector = ZERO
    mean_load: Real = 0.0


class FurtherOutcome(NamedTuple):
    """The rest of it, unless it is one point that resists no turning."""

    arms: tuple[Vector, ...] = (ZERO,) * FURTHER
    loads: Vector = Vector((0.0,) * FURTHER)
    torque: Vector = ZERO  # against twisting and rolling
    gaps: Vector = Vector((0.0,) * FURTHER)
    mean_loads: Vector = Vector((0.0,) * FURTHER)
    mean_moment: Vector = ZERO  # of the whole contact, about the first body's centre of mass


COURSES, MOVERS = Record("courses", Course()), PagedRecord("movers", Mover())
PARTS, SWINGS = PagedRecord("parts", Placed()), Record("swings", Swing())
MEETINGS, FURTHER_POINTS = Record("meetings", Meeting()), Record("further points", FurtherPoints())
VELOCITIES, MOVES = Record("velocities", Velocities()), Record("moves", Move())
OUTCOMES, FURTHER_OUTCOMES = Record("outcomes", Outcome()), Record("further outcomes", FurtherOutcome())
FACET_COATINGS = Record("facet coatings", Coating())  # of the pairs with facets
LAST_OUTCOMES = Record("last outcomes", Outcome())
LAST_FURTHER_OUTCOMES = Record("last further outcomes", FurtherOutcome())
