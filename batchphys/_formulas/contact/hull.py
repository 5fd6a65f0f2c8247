"""Walk over a convex hull that is stored in the table "hulls".

The table starts with the address of each mesh's record, and then `most_of_few`. Records, whose addresses are
places in the table:

mesh    reach, then for each octant of directions the address of a low vertex to start from; then the middle
        and the half sides of a box round it, and its inner radius; then its number of vertices,
        whose records follow
vertex  x, y, z, the address of its first link, and the address past its last
link    a neighbour's x, y, z and address; the normal and the address of a face that holds the vertex
face    a number of its own, then x, y, z of four corners; then the addresses of its outline's start and stop
outline the addresses of the corners of a face, anticlockwise from outside
"""

import math
from collections.abc import Callable

from ..._trace.memory import Memory
from ..._trace.ops import Mask, Real, Tree, repeat, select, where
from ..algebra import Vector

MESH_SIZE, VERTEX_SIZE, LINK_SIZE, FACE_SIZE = 17, 5, 8, 15
FEW_VERTICES = 40  # up to so many, looking at all of them is faster than the walk


class Hull:
    """One body's hull, at scale 1, in body axes."""

    def __init__(self, memory: Memory, mesh: Real) -> None:
        self._memory = memory
        (self._address,) = self._entries(1, mesh)

    def reach(self) -> Real:
        """Return the largest distance of a vertex from the origin."""
        return self._entries(1, self._address)[0]

    def bounds(self) -> tuple[Vector, Vector]:
        """Return the middle and the half sides of the least box along the axes that holds the hull."""
        entries = self._entries(MESH_SIZE, self._address)
        return Vector(entries[9:12]), Vector(entries[12:15])

    def inner_radius(self) -> Real:
        """Return the least distance of a face from the origin."""
        return self._entries(MESH_SIZE, self._address)[15]

    def vertex_count(self) -> Real:
        """Return the number of vertices."""
        return self._entries(MESH_SIZE, self._address)[16]

    def vertex(self, index: Real) -> Vector:
        """Return one of them."""
        return Vector(self._entries(3, self._address + index * float(VERTEX_SIZE) + float(MESH_SIZE)))

    def most_of_few(self) -> Real:
        """Return the most vertices of any hull in the table that has few. All bodies share this."""
        (first_record,) = self._memory.lookup("hulls", 1)
        return self._entries(1, first_record - 1.0)[0]

    def underside(self, up: Vector) -> tuple[list[Vector], list[Vector], Real]:
        """Return the three lowest vertices, and the corners and number of the first's most downward face."""
        vertex = self._lowest_vertex(up)
        _, face = self._lowest_link(vertex, up, 4, (2.0, 0.0))
        number, *corners = self._entries(FACE_SIZE, face)
        # And the next lowest is always a neighbour of one below it.
        none = (math.inf, vertex)
        _, second = self._lowest_link(vertex, up, 0, none)
        _, third = self._lowest_link(second, up, 0, self._lowest_link(vertex, up, 0, none, second), vertex)
        lowest_three = [Vector(self._entries(3, address)) for address in (vertex, second, third)]
        return lowest_three, [Vector(corners[i : i + 3]) for i in (0, 3, 6, 9)], number

    def lowest_point(self, up: Vector) -> Vector:
        """Return the lowest vertex."""
        return Vector(self._entries(3, self._lowest_vertex(up)))

    def lowest_edge(
        self, up: Vector
    ) -> tuple[tuple[Vector, Vector], Vector, list[Vector], tuple[Real, Real]]:
        """Return the most level lowest edge, and the normal, corners and outline of its lower face."""
        *point, first, stop = self._entries(VERTEX_SIZE, self._lowest_vertex(up))
        start = Vector(point)

        def visit(state: tuple) -> tuple[tuple, Mask]:
            link, best = state
            entries = self._entries(LINK_SIZE, link)
            end, normal, link = Vector(entries[:3]), Vector(entries[4:7]), link + float(LINK_SIZE)
            slope, lift = up.dot(end - start) / (end - start).length(), up.dot(normal)
            better = (slope < best[0]) | ((slope == best[0]) & (lift < best[1]))
            return (link, select(better, (slope, lift, end, normal, entries[7]), best)), link < stop

        _, (_, _, end, normal, face) = repeat(first < stop, visit, (first, (math.inf, 0.0, start, up, 0.0)))
        entries = self._entries(FACE_SIZE, face)
        return (
            (start, end),
            normal,
            [Vector(entries[i : i + 3]) for i in (1, 4, 7, 10)],
            (entries[13], entries[14]),
        )

    def round_outline(
        self,
        outline: tuple[Real, Real],
        place: Callable[[Vector], Vector],
        visit: Callable[[Vector, Vector, Tree], Tree],
        initial: Tree,
    ) -> Tree:
        """Run `state = visit(place(start), place(end), state)` for each side of a face."""
        first, stop = outline

        def corner(address: Real) -> Vector:
            return place(Vector(self._entries(3, *self._entries(1, address))))

        def side(state: tuple[Real, Vector, Tree]) -> tuple[tuple[Real, Vector, Tree], Mask]:
            address, start, result = state
            end, address = corner(address), address + 1.0
            return (address, end, visit(start, end, result)), address < stop

        return repeat(first < stop, side, (first, corner(stop - 1.0), initial))[2]

    def _lowest_vertex(self, up: Vector) -> Real:
        octant = where(up[0] > 0, 4.0, 0.0) + where(up[1] > 0, 2.0, 0.0) + where(up[2] > 0, 1.0, 0.0)
        (start,) = self._entries(1, self._address + octant + 1.0)

        # On a convex hull, a vertex with no lower neighbour is the lowest of all.
        def descend(vertex: Real) -> tuple[Real, Mask]:
            height = up.dot(self._entries(3, vertex))
            lowest, neighbour = self._lowest_link(vertex, up, 0, (height, vertex))
            return neighbour, lowest < height

        return repeat(start > 0, descend, start)

    def _lowest_link(
        self, vertex: Real, up: Vector, part: int, best: tuple[Real, Real], but: Real = None
    ) -> tuple[Real, Real]:
        """Return the least of `best` and the (height, address) of one part of a vertex's links, `but` one."""
        first, stop = self._entries(VERTEX_SIZE, vertex)[3:]

        def visit(state: tuple[Real, tuple[Real, Real]]) -> tuple[tuple[Real, tuple[Real, Real]], Mask]:
            link, best = state
            *vector, address = self._entries(LINK_SIZE, link)[part : part + 4]
            height, link = up.dot(tuple(vector)), link + float(LINK_SIZE)
            lower = (height < best[0]) & (but is None or address != but)
            return (link, select(lower, (height, address), best)), link < stop

        return repeat(first < stop, visit, (first, best))[1]

    def _entries(self, count: int, address: Real) -> tuple[Real, ...]:
        return self._memory.lookup("hulls", count, base=address)
