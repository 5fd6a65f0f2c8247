"""Read the tables of terrain and obstacles. All are float64, and addresses are places in a table.

terrains   their number; then for each its origin, spacing, numbers of nodes, the address of its heights, its
           lowest and highest z, its rolling and spinning friction, and its maps of friction and restitution
map        the address of its values, what to add to a place before rounding down, and its rows and columns
heights    those of each terrain above its origin, row by row
vertices   x, y, z of the obstacles' vertices, in world axes
coatings   the four coefficients of each obstacle
triangles  the addresses of three vertices, and of a coating
creases    for each edge of each triangle, the addresses of the last three vertices of its `Crease`. They are
           negative if the edge is flat, or if another triangle has it
tree       nodes, each followed by those below it: a box's low and high corners, the address past the last
           node below it, and the address and the stop of its triangles. Only a leaf has any
"""

from typing import NamedTuple

from ..._trace.memory import Memory
from ..._trace.operations import WIDE
from ..._trace.ops import Real, floor
from ..algebra import Vector
from ..ground import slope_at
from ..narrow.pair import greater, lesser

TERRAINS, HEIGHTS, MAPS = "terrains", "heights", "maps"
VERTICES, COATINGS, TRIANGLES, CREASES = "vertices", "coatings", "triangles", "creases"
TREE = "tree of triangles"
TERRAIN_SIZE, NODE_SIZE, TRIANGLE_SIZE, COATING_SIZE = 20, 9, 4, 4
# Radians. An edge that bends outwards by less is as good as flat, and only its two faces are touched.
LEAST_BEND = 2e-4


class Coating(NamedTuple):
    """The coefficients of a surface."""

    friction: Real = 0.0
    restitution: Real = 0.0
    rolling: Real = 0.0
    spinning: Real = 0.0


class Node(NamedTuple):
    """One of a tree."""

    low: Vector
    high: Vector
    past: Real
    first: Real
    stop: Real


def entries(memory: Memory, table: str, count: int, address: Real = None) -> tuple[Real, ...]:
    """Return consecutive entries of one of the tables."""
    return memory.lookup(table, count, base=address, dtype=WIDE)


def terrain_count(memory: Memory) -> Real:
    """Return the number of terrains."""
    return entries(memory, TERRAINS, 1)[0]


def node_at(memory: Memory, address: Real) -> Node:
    """Return a node of the tree. The root is at 0."""
    numbers = entries(memory, TREE, NODE_SIZE, address)
    return Node(Vector(numbers[:3]), Vector(numbers[3:6]), *numbers[6:])


def triangle_at(memory: Memory, address: Real) -> tuple[list[Vector], Real]:
    """Return the vertices of a triangle, and the address of its coating."""
    *corners, coating = entries(memory, TRIANGLES, TRIANGLE_SIZE, address)
    return [Vector(entries(memory, VERTICES, 3, corner)) for corner in corners], coating


class Grid:
    """One terrain. A place on it is counted in cells from node (0, 0)."""

    def __init__(self, memory: Memory, index: Real) -> None:
        self._memory = memory
        numbers = entries(memory, TERRAINS, TERRAIN_SIZE, index * float(TERRAIN_SIZE) + 1.0)
        self.origin, self.spacing, self.nodes = (
            Vector(numbers[:3]),
            Vector(numbers[3:5]),
            Vector(numbers[5:7]),
        )
        self._address, self.lowest, self.highest, self._rolling, self._spinning = numbers[7:12]
        self._maps = numbers[12:16], numbers[16:]

    def height(self, i: Real, j: Real) -> Real:
        """Return that of a node above the origin. Outside the grid it is that of some other node."""
        return entries(self._memory, HEIGHTS, 1, self._address + i * self.nodes[1] + j)[0]

    def height_at(self, place: Vector) -> Real:
        """Return that at a place, or NaN where there is no ground."""

        def of_node(number: Real) -> Real:
            return entries(self._memory, HEIGHTS, 1, self._address + number)[0]

        return slope_at((place[0], place[1]), (self.nodes[0] - 1.0, self.nodes[1] - 1.0), 0.0, of_node).height

    def coating(self, place: Vector) -> Coating:
        """Return the coefficients at a place."""

        def value(address: Real, shift: Real, *sizes: Real) -> Real:
            i, j = (
                lesser(greater(floor(x + shift), 0.0), n - 1.0) for x, n in zip(place, sizes, strict=True)
            )
            return entries(self._memory, MAPS, 1, address + i * sizes[1] + j)[0]

        return Coating(value(*self._maps[0]), value(*self._maps[1]), self._rolling, self._spinning)
