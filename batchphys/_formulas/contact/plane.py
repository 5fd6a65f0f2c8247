"""The table "planes", and what each body remembers about each plane."""

from collections.abc import Callable
from typing import TypeVar

from ..._trace.memory import Memory
from ..._trace.ops import Real, count_up, precision
from ..algebra import Matrix, Vector
from .points import MOST_POINTS

# The table holds the number of planes, then for each its axes (9), offset and four coefficients.
PLANE_SIZE = 14
LARGEST_FRICTION = 1e9  # as good as infinite, and its square is finite in float32
# For each plane the field holds the feature, a resisting torque impulse, and each point's impulse.
MEMORY = "contact_memory"
MEMORY_SIZE = 4 + 3 * MOST_POINTS
APART, AFTER_IMPACT = 0.0, -1.0  # in place of a feature; the next step then starts from no impulse

_State = TypeVar("_State")


class PlaneView:
    """One plane, as one body sees it. The rows of `axes` are two tangents and the normal."""

    def __init__(self, memory: Memory, index: Real) -> None:
        self._memory, self._base = memory, index * float(MEMORY_SIZE)
        entries = memory.lookup("planes", PLANE_SIZE, base=index * float(PLANE_SIZE) + 1.0)
        self.axes = Matrix(Vector(entries[i : i + 3]) for i in (0, 3, 6))
        self.normal = self.axes[2]
        self._offset, self.friction, self.restitution, self.rolling, self.spinning = entries[9:]

    def height(self, position: Vector) -> Real:
        """Return the distance above the plane."""
        return self.normal.dot(position) - self._offset

    def rounding(self, position: Vector, reach: Real) -> Real:
        """Return how uncertain a gap is. Chasing less than that would make a resting body tremble."""
        size = sum(abs(term) for term in self.normal.times(position)) + abs(self._offset) + reach
        return size * (2 * float(precision(size).eps))

    def feature(self) -> Real:
        """Return the remembered feature."""
        return self._memory.read(MEMORY, base=self._base)

    def impulses(self, points: int) -> tuple[Vector, ...]:
        """Return the remembered impulses per unit mass, in the plane's axes: the torque, then the points'."""
        return tuple(
            Vector(self._memory.read_rows(MEMORY, 3, base=self._place(i))) for i in range(1 + points)
        )

    def remember_feature(self, feature: Real) -> None:
        """Keep a feature."""
        self._memory.write(MEMORY, (feature,), base=self._base)

    def remember_impulses(self, impulses: tuple[Vector, ...]) -> None:
        """Keep impulses."""
        self._memory.write(
            MEMORY, tuple(part for impulse in impulses for part in impulse), base=self._place(0)
        )

    def _place(self, impulse: int) -> Real:
        return self._base + float(1 + 3 * impulse)


def plane_count(memory: Memory) -> Real:
    """Return the number of planes."""
    return memory.lookup("planes", 1)[0]


def over_planes(memory: Memory, visit: Callable[[PlaneView, _State], _State], initial: _State) -> _State:
    """Run `state = visit(plane, state)` for each plane in turn."""
    return count_up(plane_count(memory), lambda index, state: visit(PlaneView(memory, index), state), initial)
