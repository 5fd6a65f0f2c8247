"""Visit the triangles, or the creases, that are near a moving box. All lengths here are float64.

Each lane skips ahead to its next item that is wanted, so the costly visits of different bodies fall together.
"""

import functools
import math
from collections.abc import Callable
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
from ..algebra import Vector
from ..narrow.pair import greater, lesser
from . import tables
from .tables import CREASES, ITEM_SIZE, NODE_SIZE, TRIANGLES, Coating, Grid

_PER_CELL = {TRIANGLES: 2.0, CREASES: 3.0}
_Span = tuple[Real, Real]  # shares of the travel
_Cursor = tuple[Real, Real, Real, Real]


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
    has_item: Mask
    corners: tuple[Vector, ...]  # from the sweep's position
    coating: Real


class _Cells:
    """The cells of one terrain under the sweep. A cursor is a row, a column, its last column and an item."""

    def __init__(self, grid: Grid, sweep: Sweep, items: str) -> None:
        self._grid, self._sweep, self._items = grid, sweep, items
        self._corner = grid.origin - sweep.position - Vector((0.0, 0.0, sweep.drop))
        self._last = [count - (2.0 if items == TRIANGLES else 1.0) for count in grid.nodes]
        x, y, _ = grid.origin
        far = Vector((x, y)) + grid.spacing.times(grid.nodes)
        span = sweep.within(Vector((x, y, grid.lowest - sweep.drop)), Vector((*far, grid.highest)))
        self._first_row, self._last_row = self._range(0, span)
        self.is_near = span[0] <= span[1]

    def start(self) -> _Cursor:
        """Return the cursor at the end of the row before the first."""
        return self._first_row - 1.0, 1.0, 0.0, 0.0

    def place(self, arm: Vector) -> Vector:
        """Return where a point is on the grid, given from the sweep's position."""
        return Vector((arm - self._corner)[:2]).over(self._grid.spacing)

    def step(self, cursor: _Cursor) -> _Step:
        """Return the item at a cursor, and the next cursor."""
        i, j, last, k = cursor
        i, j, last = when(j > last, lambda: self._row(i + 1.0), (i, j, last))
        corners = self._triangle(i, j, k) if self._items == TRIANGLES else self._crease(i, j, k)
        top = functools.reduce(greater, (x[2] for x in corners[: 3 if self._items == TRIANGLES else 2]))
        has_item = (j <= last) & (top >= self._sweep.low[2] + lesser(self._sweep.travel[2], 0.0))
        j, k = select(k + 1.0 < _PER_CELL[self._items], (j, k + 1.0), (j + 1.0, 0.0))
        k = where(j > last, 0.0, k)
        return _Step((i, j, last, k), (j <= last) | (i < self._last_row), has_item, corners, 0.0)

    def _range(self, axis: int, span: _Span) -> tuple[Real, Real]:
        sweep, scale = self._sweep, 1.0 / self._grid.spacing[axis]
        one, other = (multiply_add(sweep.travel[axis], share, -self._corner[axis]) for share in span)
        first = floor((lesser(one, other) + sweep.low[axis]) * scale)
        last = floor((greater(one, other) + sweep.high[axis]) * scale)
        return greater(first, 0.0), lesser(last, self._last[axis])

    def _row(self, i: Real) -> tuple[Real, Real, Real]:
        """Only the columns that the box covers while it is over this row, so a long path costs its length."""
        spacing = self._grid.spacing[0]
        side = multiply_add(i, spacing, self._grid.origin[0])
        first, last = self._range(1, self._sweep.within(Vector((side,)), Vector((side + spacing,))))
        return i, first, where(i <= self._last_row, last, -1.0)

    def _node(self, i: Real, j: Real) -> Vector:
        (dx, dy), (x, y, z) = self._grid.spacing, self._corner
        return Vector((multiply_add(i, dx, x), multiply_add(j, dy, y), self._grid.height(i, j) + z))

    def _triangle(self, i: Real, j: Real, k: Real) -> tuple[Vector, ...]:
        return self._node(i, j), self._node(i + 1.0, j + k), self._node(i + 1.0 - k, j + 1.0)

    def _crease(self, i: Real, j: Real, k: Real) -> tuple[Vector, ...]:
        """The edge from a node along x, along the diagonal, or along y."""

        def node(di: Real, dj: Real) -> Vector:
            row, column = i + di, j + dj
            on_grid = (lesser(row, column) >= 0) & (row <= self._last[0]) & (column <= self._last[1])
            x, y, z = self._node(row, column)
            return Vector((x, y, where(on_grid, z, math.nan)))

        di, dj, wing = lesser(2.0 - k, 1.0), lesser(k, 1.0), abs(k - 1.0)
        a, b = self._node(i, j), node(di, dj)
        one, other = node(1.0, wing), node(di - 1.0, dj - wing)
        before, after = node(-di, -dj), node(di * 2.0, dj * 2.0)
        spares = (one, other), (other, one), (before, b), (after, a)
        return a, b, *(select(abs(wanted[2]) < math.inf, wanted, spare) for wanted, spare in spares)


def _tree_step(memory: Memory, sweep: Sweep, items: str, cursor: _Cursor) -> _Step:
    """A cursor is the next node, the next item and the stop of that item's leaf."""
    end = tables.entries(memory, tables.TREE_OF[items], NODE_SIZE)[6]

    def descend(state: tuple[Real, Real, Real]) -> tuple[tuple[Real, Real, Real], Mask]:
        node = tables.node_at(memory, items, state[0])
        enters, leaves = sweep.within(node.low, node.high)
        address, stop = select(enters <= leaves, (state[0] + float(NODE_SIZE), node.stop), (node.past, 0.0))
        return (address, node.first, stop), (node.first >= stop) & (address < end)

    node, item, stop = repeat((cursor[1] >= cursor[2]) & (cursor[0] < end), descend, cursor[:3])

    def fetch() -> tuple[tuple[Vector, ...], Real]:
        corners, coating = tables.item_at(memory, items, item)
        return tuple(corner - sweep.position for corner in corners), coating

    later = item + float(ITEM_SIZE[items])
    found = when(item < stop, fetch, _nothing(memory, items)[3:])
    return _Step((node, later, stop, cursor[3]), (later < stop) | (node < end), item < stop, *found)


def _nothing(memory: Memory, items: str) -> _Step:
    zero = memory.trace.symbol(0.0, WIDE)
    return _Step((zero,) * 4, False, False, (Vector((zero,) * 3),) * (ITEM_SIZE[items] - 1), zero)


def walk(
    memory: Memory,
    sweep: Sweep,
    items: str,
    consider: Callable[[tuple[Vector, ...], Real], tuple[Any, Mask]],
    blank: Any,
    visit: Callable[[Any, Callable[[Vector], Coating], Tree], tuple[Tree, Mask]],
    initial: Tree,
) -> Tree:
    """Run `state, goes_on = visit(item, coating_at, state)` for each item that is wanted.

    `consider(corners, sunk)` returns an item of the form and the types of `blank`, and whether it is wanted.
    `coating_at` takes a point from the sweep's position.
    """
    terrains, nothing = tables.terrain_count(memory), _nothing(memory, items)
    finite: Mask = sum(map(abs, leaves(sweep))) < math.inf

    def of_source(index: Real, state: Tree) -> Tree:
        on_terrain, grid = index < terrains, Grid(memory, index)
        cells, sunk = _Cells(grid, sweep, items), where(on_terrain, sweep.sunk, 0.0)

        def seek(before: tuple[Any, ...]) -> tuple[tuple[Any, ...], Mask]:
            step = when(not_(on_terrain), lambda: _tree_step(memory, sweep, items, before[0]), nothing)
            step = when(on_terrain, lambda: cells.step(before[0]), step)
            item, found = when(step.has_item, lambda: consider(step.corners, sunk), (blank, False))
            return (step.cursor, step.goes_on, found, item, step.coating), step.goes_on & not_(found)

        def one_item(before: tuple[_Cursor, Tree]) -> tuple[tuple[_Cursor, Tree], Mask]:
            first = before[0], False, False, blank, nothing.coating
            cursor, goes_on, found, item, address = repeat(finite, seek, first)

            def coating_at(arm: Vector) -> Coating:
                place = cells.place(Vector(converted(x, WIDE) for x in arm))
                own = Coating(*tables.entries(memory, tables.COATINGS, tables.COATING_SIZE, address))
                coating = when(on_terrain, lambda: grid.coating(place), own)
                return mapped(lambda x: converted(x, memory.trace.dtype), coating)

            state, more = when(found, lambda: visit(item, coating_at, before[1]), (before[1], True))
            return (cursor, state), goes_on & more

        root = tables.node_at(memory, items, None)
        enters, leaves = sweep.within(root.low, root.high)
        is_near = where(on_terrain, cells.is_near, (enters <= leaves) & (root.low[0] < math.inf))
        start = mapped(lambda x: memory.trace.symbol(x, WIDE), cells.start())
        return repeat(finite & is_near, one_item, (select(on_terrain, start, nothing.cursor), state))[1]

    return count_up(terrains + 1.0, of_source, initial)


def wide(memory: Memory, tree: Tree) -> Tree:
    """Return numbers as symbols of float64."""
    return mapped(lambda x: converted(memory.trace.symbol(x, WIDE), WIDE), tree)
