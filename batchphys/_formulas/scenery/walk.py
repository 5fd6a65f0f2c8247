"""Visit the triangles that are near a moving box. All lengths here are float64.

Each lane skips ahead to the next that it wants, so the costly visits of different bodies fall together.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..._trace.memory import Memory
from ..._trace.operations import WIDE
from ..._trace.ops import (
    Mask,
    Real,
    Tree,
    converted,
    count_up,
    floor,
    leaves,
    mapped,
    multiply_add,
    not_,
    repeat,
    select,
    when,
    where,
)
from ..algebra import ZERO, Vector
from ..narrow.pair import greater, lesser
from . import tables
from .tables import CREASES, NODE_SIZE, TRIANGLE_SIZE, Coating, Grid
from .triangles import Triangle

_Span = tuple[Real, Real]  # shares of the travel
_Cursor = tuple[Real, Real, Real, Real]
_Crease = tuple[Mask, tuple[Vector, ...]]  # whether an edge is one, and the six vertices of a `Crease`
_NO_CREASE: _Crease = False, (ZERO,) * 6
_Test = Callable[[Vector], Mask]  # of the way from an edge to the far corner of the triangle beyond it


class Sweep(NamedTuple):
    """A box that moves in a line. A body with a NaN or an infinity is near nothing."""

    position: Vector
    travel: Vector
    low: Vector  # from the position
    high: Vector
    drop: Real  # how much lower the terrain is taken to be
    sunk: Real  # how far under the terrain the position still counts as above it

    def within(self, low: Vector, high: Vector) -> _Span:
        """Return when it overlaps a box. If it never does, the first is the larger."""
        enters, leaves = 0.0, 1.0
        for axis, (least, most) in enumerate(zip(low, high, strict=True)):
            rate, start = 1.0 / self.travel[axis], self.position[axis]
            one, other = (least - start - self.high[axis]) * rate, (most - start - self.low[axis]) * rate
            enters, leaves = greater(lesser(one, other), enters), lesser(greater(one, other), leaves)
        return enters, leaves


class _Step(NamedTuple):
    cursor: _Cursor
    goes_on: Mask
    has_triangle: Mask
    corners: tuple[Vector, ...]  # from the sweep's position
    name: tuple[Real, Real, Real]  # by which its source finds it again


class _Cells:
    """The cells of one terrain under the sweep. A cursor is a row, a column, its last column and a half."""

    def __init__(self, grid: Grid, sweep: Sweep) -> None:
        self._grid, self._sweep = grid, sweep
        self._corner = grid.origin - sweep.position - Vector((0.0, 0.0, sweep.drop))
        x, y, _ = grid.origin
        far = Vector((x, y)) + grid.spacing.times(grid.nodes)
        span = sweep.within(Vector((x, y, grid.lowest - sweep.drop)), Vector((*far, grid.highest)))
        self._first_row, self._last_row = self._range(0, span)
        self.is_near = span[0] <= span[1]

    def start(self) -> _Cursor:
        """Return the cursor at the end of the row before the first."""
        return self._first_row - 1.0, 1.0, 0.0, 0.0

    def step(self, cursor: _Cursor) -> _Step:
        """Return the triangle at a cursor, and the next cursor."""
        i, j, last, half = cursor
        i, j, last = when(j > last, lambda: self._row(i + 1.0), (i, j, last))
        corners = tuple(map(self._node, _nodes_of(i, j, half)))
        top = functools.reduce(greater, (corner[2] for corner in corners))
        has_triangle = (j <= last) & (top >= self._sweep.low[2] + lesser(self._sweep.travel[2], 0.0))
        later = i, j + half, last, where(j <= last, 1.0 - half, 0.0)
        return _Step(later, (later[1] <= last) | (i < self._last_row), has_triangle, corners, (i, j, half))

    def coating(self, arm: Vector) -> Coating:
        """Return the coefficients under a point."""
        return self._grid.coating(self._place(arm))

    def is_under_sweep(self) -> Mask:
        """Say whether there is ground straight under the sweep's position."""
        return self._grid.height_at(self._place(ZERO)) + self._corner[2] <= self._sweep.sunk

    def _place(self, arm: Vector) -> Vector:
        return Vector((arm - self._corner)[:2]).over(self._grid.spacing)

    def crease(self, name: tuple[Real, ...], edge: Real, is_sharp: _Test) -> _Crease:
        """Each inner edge belongs to the triangle in which it runs towards higher nodes."""
        start, end, far = from_edge(_nodes_of(*name), edge)
        a, b, one = map(self._node, (start, end, far))
        other = self._node_or_none(start + end - far)
        is_border = not_(abs(other[2]) < math.inf)
        is_own = is_border | ((sum(end - start) > 0) & is_sharp(other - a))

        def onward() -> Any:
            beyond = (self._node_or_none(x + x - y) for x, y in ((start, end), (end, start)))
            return tuple(
                select(abs(x[2]) < math.inf, x, spare) for x, spare in zip(beyond, (b, a), strict=True)
            )

        return is_own, (a, b, one, select(is_border, one, other), *when(is_own, onward, (b, a)))

    def _range(self, axis: int, span: _Span) -> tuple[Real, Real]:
        sweep, scale = self._sweep, 1.0 / self._grid.spacing[axis]
        one, other = (multiply_add(sweep.travel[axis], share, -self._corner[axis]) for share in span)
        first = floor((lesser(one, other) + sweep.low[axis]) * scale)
        last = floor((greater(one, other) + sweep.high[axis]) * scale)
        return greater(first, 0.0), lesser(last, self._grid.nodes[axis] - 2.0)

    def _row(self, i: Real) -> tuple[Real, Real, Real]:
        """Only the columns that the box covers while it is over this row, so a long path costs its length."""
        spacing = self._grid.spacing[0]
        side = multiply_add(i, spacing, self._grid.origin[0])
        first, last = self._range(1, self._sweep.within(Vector((side,)), Vector((side + spacing,))))
        return i, first, where(i <= self._last_row, last, -1.0)

    def _node(self, node: Vector) -> Vector:
        x, y = (multiply_add(*terms) for terms in zip(node, self._grid.spacing, self._corner, strict=False))
        return Vector((x, y, self._grid.height(*node) + self._corner[2]))

    def _node_or_none(self, node: Vector) -> Vector:
        on_grid = (lesser(*node) >= 0) & (lesser(*(self._grid.nodes - node)) > 0)
        x, y, z = self._node(node)
        return Vector((x, y, where(on_grid, z, math.nan)))


def _nodes_of(i: Real, j: Real, half: Real) -> tuple[Vector, ...]:
    """Return those of one of a cell's triangles, anticlockwise from above."""
    return Vector((i, j)), Vector((i + 1.0, j + half)), Vector((i + 1.0 - half, j + 1.0))


def from_edge(corners: Sequence[Tree], edge: Real) -> tuple[Tree, ...]:
    """Return the start and the end of a triangle's edge, and its third corner."""
    a, b, c = corners
    return select(edge < 1, (a, b, c), select(edge < 2, (b, c, a), (c, a, b)))


class _Meshes:
    """The obstacles near the sweep. A cursor is the next node, and a leaf's next triangle and stop."""

    def __init__(self, memory: Memory, sweep: Sweep) -> None:
        self._memory, self._sweep = memory, sweep
        root = tables.node_at(memory, None)
        enters, leaves = sweep.within(root.low, root.high)
        self._end, self.is_near = root.past, (enters <= leaves) & (root.low[0] < math.inf)

    def step(self, cursor: _Cursor) -> _Step:
        """Return the triangle at a cursor or after it, and the next cursor."""

        def descend(state: tuple[Real, Real, Real]) -> tuple[tuple[Real, Real, Real], Mask]:
            node = tables.node_at(self._memory, state[0])
            enters, leaves = self._sweep.within(node.low, node.high)
            address, stop = select(
                enters <= leaves, (state[0] + float(NODE_SIZE), node.stop), (node.past, 0.0)
            )
            return (address, node.first, stop), (node.first >= stop) & (address < self._end)

        node, item, stop = repeat((cursor[1] >= cursor[2]) & (cursor[0] < self._end), descend, cursor[:3])
        corners, coating = self._triangle(item)
        later = item + float(TRIANGLE_SIZE)
        goes_on = (later < stop) | (node < self._end)
        return _Step(
            (node, later, stop, cursor[3]), goes_on, item < stop, corners, (item, coating, cursor[3])
        )

    def coating(self, name: tuple[Real, ...]) -> Coating:
        """Return a triangle's coefficients."""
        return Coating(*tables.entries(self._memory, tables.COATINGS, tables.COATING_SIZE, name[1]))

    def crease(self, name: tuple[Real, ...], edge: Real, is_sharp: _Test) -> _Crease:
        """Return whether an edge is a crease of this triangle's, and its vertices."""
        place = (name[0] * (3.0 / TRIANGLE_SIZE) + edge) * 3.0
        addresses = tables.entries(self._memory, CREASES, 3, place)

        def fetch() -> tuple[Vector, ...]:
            others = (Vector(tables.entries(self._memory, tables.VERTICES, 3, x)) for x in addresses)
            return *from_edge(self._triangle(name[0])[0], edge), *(x - self._sweep.position for x in others)

        corners = when(addresses[0] >= 0, fetch, _NO_CREASE[1])
        return (addresses[0] >= 0) & is_sharp(corners[3] - corners[0]), corners

    def _triangle(self, address: Real) -> tuple[tuple[Vector, ...], Real]:
        corners, coating = tables.triangle_at(self._memory, address)
        return tuple(corner - self._sweep.position for corner in corners), coating


class Site(NamedTuple):
    """Where a triangle is in the scenery."""

    memory: Memory
    on_terrain: Mask  # all bodies share this
    cells: _Cells
    meshes: _Meshes
    name: tuple[Real, Real, Real]

    def coating(self, arm: Vector) -> Coating:
        """Return the coefficients at a point from the sweep's position, in the world's type."""
        coating = when(
            self.on_terrain,
            lambda: self.cells.coating(wide(self.memory, arm)),
            self.meshes.coating(self.name),
        )
        return mapped(lambda x: converted(x, self.memory.trace.dtype), coating)

    def can_push(self, normal: Vector) -> Mask:
        """A terrain never pulls down a body that is above it, as it would a rod whose end has dug in."""
        return not_(when(self.on_terrain & (normal[2] < 0), self.cells.is_under_sweep, False))

    def crease(self, edge: Real, is_sharp: _Test) -> _Crease:
        """Say whether edge 0, 1 or 2 is a crease that this triangle stands for, and return its vertices."""
        found = when(not_(self.on_terrain), lambda: self.meshes.crease(self.name, edge, is_sharp), _NO_CREASE)
        return when(self.on_terrain, lambda: self.cells.crease(self.name, edge, is_sharp), found)


def walk(
    memory: Memory,
    sweep: Sweep,
    consider: Callable[[Triangle], tuple[Any, Mask]],
    blank: Any,
    visit: Callable[[Any, Site, Tree], tuple[Tree, Mask]],
    initial: Tree,
) -> Tree:
    """Run `state, goes_on = visit(item, site, state)` for each triangle that is wanted.

    `consider(triangle)` returns an item of the form and the types of `blank`, and whether it is wanted.
    """
    terrains, meshes = tables.terrain_count(memory), _Meshes(memory, sweep)
    finite: Mask = sum(map(abs, leaves(sweep))) < math.inf
    zeros = wide(memory, (0.0, 0.0, 0.0, 0.0))
    nothing = _Step(zeros, False, False, (Vector(zeros[:3]),) * 3, zeros[:3])

    def of_source(index: Real, state: Tree) -> Tree:
        on_terrain, cells = index < terrains, _Cells(Grid(memory, index), sweep)
        sunk = where(on_terrain, sweep.sunk, 0.0)

        def seek(before: tuple[Any, ...]) -> tuple[tuple[Any, ...], Mask]:
            step = when(not_(on_terrain), lambda: meshes.step(before[0]), nothing)
            step = when(on_terrain, lambda: cells.step(before[0]), step)
            item, found = when(
                step.has_triangle, lambda: consider(Triangle.of(step.corners, sunk)), (blank, False)
            )
            return (step.cursor, step.goes_on, found, item, step.name), step.goes_on & not_(found)

        def one(before: tuple[_Cursor, Tree]) -> tuple[tuple[_Cursor, Tree], Mask]:
            cursor, goes_on, found, item, name = repeat(
                finite, seek, (before[0], False, False, blank, nothing.name)
            )
            site = Site(memory, on_terrain, cells, meshes, name)
            state, more = when(found, lambda: visit(item, site, before[1]), (before[1], True))
            return (cursor, state), goes_on & more

        is_near = finite & where(on_terrain, cells.is_near, meshes.is_near)
        return repeat(is_near, one, (select(on_terrain, wide(memory, cells.start()), zeros), state))[1]

    return count_up(terrains + 1.0, of_source, initial)


def wide(memory: Memory, tree: Tree) -> Tree:
    """Return numbers as symbols of float64."""
    return mapped(lambda x: converted(memory.trace.symbol(x, WIDE), WIDE), tree)
