"""Rays against terrain. They skip over blocks of cells, each of which lies between two tilted planes.

The table of blocks starts with a `Pyramid` for each terrain. A block is its slopes along i and j, and the
least and the greatest height of its nodes above the plane with those slopes through its first corner.
"""

from typing import NamedTuple

from ..._trace.memory import Memory
from ..._trace.ops import Mask, Real, count_up, equal, floor, multiply_add, repeat, select, when, where
from ..algebra import Vector
from ..narrow.pair import greater, lesser
from ..scenery.tables import Grid, terrain_count
from .ray import ROUNDING, SCENERY, Hit, Ray, Span, nearest_so_far, slowness_of

BLOCKS, BLOCK_SIZE = "blocks of terrain", 4
FAN = 4  # a block is so many smaller ones, or cells, across. With 2, rays take more steps to get down
_FIRST_SIZE = 64.0  # cells across the block that a ray tries first: 16 was a tenth slower for a sensor


class Pyramid(NamedTuple):
    """Where a terrain's blocks are: (i, j) of size n is at `address + i i_stride + j j_stride + drop / n`."""

    address: Real
    i_stride: Real
    j_stride: Real
    drop: Real
    largest: Real  # size


class _Found(NamedTuple):
    distance: Real
    slopes: Vector  # per cell
    exists: Mask


def cast(memory: Memory) -> None:
    """Bring each ray's nearest hit up to date."""
    ray = Ray.read(memory)

    def meet(index: Real, _: tuple[()]) -> tuple[()]:
        grid, count = Grid(memory, index), len(Pyramid._fields)
        pyramid = Pyramid(*memory.lookup(BLOCKS, count, base=index * float(count)))
        found = _Flight(memory, ray, grid, pyramid).first_hit(nearest_so_far(memory))
        normal = ray.facing(Vector((*-found.slopes.over(grid.spacing), 1.0)))
        Hit(found.distance, float(SCENERY), normal).write(memory, found.exists)
        return ()

    count_up(terrain_count(memory), meet, ())


class _Flight:
    """A ray over one grid. Places are counted in cells, and heights are above the grid's origin."""

    def __init__(self, memory: Memory, ray: Ray, grid: Grid, pyramid: Pyramid) -> None:
        self._memory, self._grid, self._pyramid = memory, grid, pyramid
        *offset, self._height = ray.origin - grid.origin
        *heading, self._climb = ray.direction
        self._start, self._rates = Vector(offset).over(grid.spacing), Vector(heading).over(grid.spacing)
        self._slowness = Vector(map(slowness_of, self._rates))
        self._last_cell = grid.nodes - Vector((2.0, 2.0))
        # A ray is in the cell that it is just about to enter, so it gets on whatever the rounding.
        self._nudge = (sum(map(abs, self._start)) + sum(grid.nodes)) * ROUNDING
        self._ahead = Vector(x + where(s > 0.0, self._nudge, -self._nudge) for x, s in self._axes())
        self._exit_side = Vector(where(s > 0.0, 1.0, 0.0) for s in self._slowness)

    def first_hit(self, limit: Real) -> _Found:
        """Return the first hit up to `limit`."""
        grid = self._grid
        low, high = (z - grid.origin[2] - self._height for z in (grid.lowest, grid.highest))
        spare = multiply_add(high - low, self._nudge, (abs(grid.lowest) + abs(grid.highest)) * ROUNDING)
        spare = multiply_add(abs(self._height) + abs(grid.origin[2]), ROUNDING, spare)
        level = Span.between(low - spare, high + spare, slowness_of(self._climb))
        span = Span(0.0, limit).within(*self._over(Vector((0.0, 0.0)), grid.nodes - (1.0, 1.0)), level)

        def to_next_cell(state: tuple[Real, Real, _Found]) -> tuple[tuple[Real, Real, _Found], Mask]:
            distance, size, found = state
            stop = lesser(found.distance, span.far)
            # Lanes wait for each other at their cells, so that they try triangles together.
            distance, size, _ = repeat(
                size > 1.0, lambda place: self._skip(*place, stop), (distance, size, 1.0 / size)
            )
            arrived = size <= 1.0
            found, leaving = when(arrived, lambda: self._cross_cell(distance, found), (found, distance))
            return (leaving, float(FAN), found), (leaving > distance) & (
                leaving < lesser(found.distance, stop)
            )

        none = _Found(limit, Vector((0.0, 0.0)), False)
        first_size = lesser(self._pyramid.largest, _FIRST_SIZE)
        return repeat(span.exists, to_next_cell, (span.near, first_size, none))[2]

    def _axes(self) -> zip:
        return zip(self._start, self._slowness, strict=True)

    def _over(self, corner: Vector, sizes: Vector) -> list[Span]:
        """Return where the ray is over a rectangle, for each axis. It is a little wider than it should be."""
        spare = self._nudge * 2.0
        return [
            Span.between(low - spare, low + size + spare, slowness)
            for low, size, slowness in zip(corner - self._start, sizes, self._slowness, strict=True)
        ]

    def _locate(self, distance: Real, size: Real, scale: Real) -> tuple[Vector, Vector, Vector]:
        """Return the block that the ray is in, the lines by which it could leave, and how far those are."""
        block = Vector(floor(x * scale) for x in self._ahead.plus_scaled(self._rates, distance))
        lines = block + self._exit_side
        exits = (-self._start).plus_scaled(lines, size).times(self._slowness)
        lasts = (floor(last * scale) for last in self._last_cell)  # the rim belongs to the blocks inside it
        return (
            Vector(lesser(greater(x, 0.0), last) for x, last in zip(block, lasts, strict=True)),
            lines,
            exits,
        )

    def _above(self, corner: Vector, slopes: Vector, low: Real, high: Real) -> tuple[Span, Real]:
        """Return where the ray is `low` to `high` above a plane through (corner, 0), and where at `low`."""
        height = slopes.dot(corner - self._start, self._height)
        slowness = slowness_of((-slopes).dot(self._rates, self._climb))
        rounding = (abs(self._height) + abs(low) + abs(high)) * ROUNDING
        spare = multiply_add(sum(map(abs, slopes)), self._nudge * 4.0, rounding)
        return Span.between(low - height - spare, high - height + spare, slowness), (low - height) * slowness

    def _skip(self, distance: Real, size: Real, scale: Real, stop: Real) -> tuple[tuple[Real, ...], Mask]:
        """Go on to where the ray could hit something in its block, and to a smaller one; or else past it."""
        pyramid = self._pyramid
        block, lines, exits = self._locate(distance, size, scale)
        strides = pyramid.i_stride, pyramid.j_stride
        address = block.dot(strides, multiply_add(pyramid.drop, scale, pyramid.address))
        *slopes, low, high = self._memory.lookup(BLOCKS, BLOCK_SIZE, base=address)
        leaving = lesser(*exits)
        span = Span(distance, lesser(leaving, stop)).within(
            self._above(block * size, Vector(slopes), low, high)[0]
        )
        line = where(exits[0] < exits[1], *lines) * (1.0 / FAN)
        leaves_parent = equal(floor(line), line) & (size < pyramid.largest)
        larger = select(leaves_parent, (size * float(FAN), scale * (1.0 / FAN)), (size, scale))
        place = select(span.exists, (span.near, size * (1.0 / FAN), scale * float(FAN)), (leaving, *larger))
        return place, where(span.exists, size > float(FAN), (leaving > distance) & (leaving < stop))

    def _cross_cell(self, distance: Real, found: _Found) -> tuple[_Found, Real]:
        """Return the nearest hit after trying the ray's cell, and how far it is to the next."""
        cell, _, exits = self._locate(distance, 1.0, 1.0)
        found, has_hole = self._try_cell(cell, found)

        def try_neighbour(index: Real, found: _Found) -> _Found:
            i = floor((index + 0.5) * (1.0 / 3.0))
            shifted = cell + Vector((i - 1.0, index - i * 3.0 - 1.0))
            inside = (lesser(greater(x, 0.0), last) for x, last in zip(shifted, self._last_cell, strict=True))
            return self._try_cell(Vector(inside), found)[0]

        # The rim of a hole belongs to the cells beside it.
        return when(has_hole, lambda: count_up(9.0, try_neighbour, found), found, rare=True), lesser(*exits)

    def _try_cell(self, cell: Vector, found: _Found) -> tuple[_Found, Mask]:
        """Return the nearest hit after trying a cell's two triangles, and whether either is a hole."""
        (i, j), height = cell, self._grid.height
        first, last, beside_i, beside_j = (height(i + a, j + b) for a, b in ((0, 0), (1, 1), (1, 0), (0, 1)))
        over = Span(0.0, found.distance).within(*self._over(cell, Vector((1.0, 1.0))))
        # How far the ray starts from the diagonal, towards the triangle along i.
        lead, spare = (self._start - cell).dot((1.0, -1.0)), self._nudge * 4.0
        slowness = slowness_of(self._rates.dot((1.0, -1.0)))
        for slopes, low, high in (
            (Vector((beside_i - first, last - beside_i)), -spare, 2.0),
            (Vector((last - beside_j, beside_j - first)), -2.0, spare),
        ):
            level, crossing = self._above(cell, slopes, first, first)
            span = over.within(Span.between(low - lead, high - lead, slowness), level)
            distance = lesser(greater(crossing, span.near), span.far)
            found = select(span.exists & (distance <= found.distance), _Found(distance, slopes, True), found)
        total = first + last + beside_i + beside_j
        return found, ~equal(total, total)
