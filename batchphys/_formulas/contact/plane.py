"""The table "planes", and what each body remembers about each plane."""

from collections.abc import Callable
from typing import NamedTuple

from ..._trace.memory import Memory
from ..._trace.ops import Mask, Real, Tree, count_up, precision
from ..algebra import Matrix, Vector
from .points import MOST_POINTS, Patch, Solid

# The table holds the number of planes, then for each its axes (9), offset and four coefficients.
PLANE_SIZE = 14
LARGEST_FRICTION = 1e9  # as good as infinite, and its square is finite in float32
# For each plane the field holds the feature, a resisting torque impulse, and each point's impulse.
MEMORY = "contact_memory"
MEMORY_SIZE = 4 + 3 * MOST_POINTS
APART, AFTER_IMPACT = 0.0, -1.0  # in place of a feature; the next step then starts from no impulse


class Surface(NamedTuple):
    """The rows of `axes` are two tangents and the normal."""

    axes: Matrix
    offset: Real
    friction: Real
    restitution: Real
    rolling: Real
    spinning: Real


def plane_count(memory: Memory) -> Real:
    """Return the number of planes."""
    return memory.lookup("planes", 1)[0]


def surface_at(memory: Memory, index: Real) -> Surface:
    """Return one of the table's planes."""
    entries = memory.lookup("planes", PLANE_SIZE, base=index * float(PLANE_SIZE) + 1.0)
    return Surface(Matrix(Vector(entries[i : i + 3]) for i in (0, 3, 6)), *entries[9:])


class Recollection:
    """What one body remembers about one plane."""

    def __init__(self, memory: Memory, index: Real) -> None:
        self._memory, self._base = memory, index * float(MEMORY_SIZE)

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


class PlaneView(Recollection):
    """One plane, as one body sees it."""

    def __init__(self, memory: Memory, index: Real, surface: Surface | None = None) -> None:
        super().__init__(memory, index)
        self.axes, self._offset, *coefficients = surface or surface_at(memory, index)
        self.friction, self.restitution, self.rolling, self.spinning = coefficients
        self.normal = self.axes[2]

    def height(self, position: Vector) -> Real:
        """Return the distance above the plane."""
        return self.normal.dot(position) - self._offset

    def is_within(self, position: Vector, distance: Real) -> Mask:
        """Say whether a body that reaches so far from there may touch it."""
        return self.height(position) <= distance

    def rounding(self, position: Vector, reach: Real) -> Real:
        """Return how uncertain a gap is. Chasing less than that would make a resting body tremble."""
        size = sum(abs(term) for term in self.normal.times(position)) + abs(self._offset) + reach
        return size * (2 * float(precision(size).eps))

    def patch(
        self, solid: Solid, position: Vector, axes: Matrix, load: Vector, turn: Matrix | None = None
    ) -> Patch:
        """Return a body's points, as `Solid.patch` does. `axes` turns body axes into the world's."""
        return solid.patch(self.axes.times(axes), load, turn)


class Planes:
    """All that a body may touch."""

    def __init__(self, memory: Memory) -> None:
        self._memory, self.count = memory, plane_count(memory)

    def view(self, index: Real) -> PlaneView:
        """Return one of them."""
        return PlaneView(self._memory, index)

    def any_is_local(self) -> Mask:
        """Say whether one of them holds only near the body."""
        return False

    def over(self, visit: Callable[[PlaneView, Tree], Tree], initial: Tree) -> Tree:
        """Run `state = visit(plane, state)` for each in turn."""
        return count_up(self.count, lambda index, state: visit(self.view(index), state), initial)
