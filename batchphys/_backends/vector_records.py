"""Gather and scatter in the vector loop: move stretches of records to and from the lanes.

Each lane loads 16 bytes at a time, and small square blocks are then transposed. Processors do that several
times faster than their own gather instructions, which fetch one number for each lane.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from .lanes import I32, I64, Lanes, joined, shuffle, splat

PIECE_BYTES = 16  # shuffles inside so many bytes of a vector are the cheapest


class LaneRecords:
    """One record for each lane. Only the lanes `in_run` may write."""

    def __init__(
        self, builder: ir.IRBuilder, start: Any, width: int, dtype: np.dtype, index: Any, in_run: Lanes
    ) -> None:
        self._builder, self._start, self._width = builder, start, width
        self._index, self._in_run, self._lanes = index, in_run, in_run.count
        self._scalar, self._itemsize = start.type.pointee, dtype.itemsize
        self._side = PIECE_BYTES // dtype.itemsize

    def gather(self, offset: int, count: int) -> list[Lanes]:
        """Return consecutive numbers of each record."""
        builder, side = self._builder, self._side
        indices = (
            builder.zext(builder.extract_element(self._index, I32(i)), I64) for i in range(self._lanes)
        )
        records = [builder.gep(self._start, [builder.mul(index, I64(self._width))]) for index in indices]
        columns = []
        for first in range(offset, offset + count, side):
            columns += load_columns(builder, records, first, min(side, self._width - first), side)
        return columns[:count]

    def scatter(self, offset: int, columns: list[Lanes], active: Lanes | None) -> None:
        """Write consecutive numbers of each record. An idle lane writes to the stack."""
        builder, side, lanes = self._builder, self._side, self._lanes
        spare = cgutils.alloca_once(builder, self._scalar, self._width)
        start, nowhere = (splat(builder, builder.ptrtoint(x, I64), lanes) for x in (self._start, spare))
        stride = splat(builder, I64(self._width * self._itemsize), lanes)
        addresses = builder.add(start, builder.mul(builder.zext(self._index, start.type), stride))
        writing = self._in_run if active is None else self._in_run & active
        addresses = builder.select(writing.value, addresses, nowhere)
        records = [
            builder.inttoptr(builder.extract_element(addresses, I32(i)), self._start.type)
            for i in range(lanes)
        ]
        stores = []
        for first in range(0, len(columns), side):
            values = [column.value for column in columns[first : first + side]]
            blocks = _transposed(builder, [values[i % len(values)] for i in range(side)])
            for lane in range(lanes):
                place = lane - lane % side
                piece = shuffle(builder, blocks[lane % side], range(place, place + len(values)))
                stores.append((lane, first, piece))
        for lane, first, piece in sorted(stores, key=lambda store: store[:2]):  # a cache line at a time
            builder.store(piece, _piece(builder, records[lane], offset + first, piece.type.count), align=1)


def load_columns(builder: ir.IRBuilder, pointers: list[Any], first: int, size: int, side: int) -> list[Lanes]:
    """Read `size` numbers, from `first`, at each lane's pointer. They repeat to fill a piece of `side`."""
    pieces = [builder.load(_piece(builder, pointer, first, size), align=1) for pointer in pointers]
    if size < side:
        pieces = [shuffle(builder, piece, (i % size for i in range(side))) for piece in pieces]
    columns = _transposed(builder, [joined(builder, pieces[lane::side]) for lane in range(side)])
    return [Lanes(builder, column) for column in columns]


def _piece(builder: ir.IRBuilder, record: Any, first: int, size: int) -> Any:
    piece = ir.VectorType(record.type.pointee, size)
    return builder.bitcast(builder.gep(record, [I64(first)]), piece.as_pointer())


def _transposed(builder: ir.IRBuilder, vectors: list[Any]) -> list[Any]:
    """Transpose every square block. A round interleaves the two halves of the list."""
    side, lanes, half = len(vectors), vectors[0].type.count, len(vectors) // 2
    for _ in range(side.bit_length() - 1):
        orders = [
            [i - i % side + start + i % side // 2 + i % 2 * lanes for i in range(lanes)]
            for start in (0, half)
        ]
        pairs = zip(vectors[:half], vectors[half:], strict=True)
        vectors = [shuffle(builder, a, order, b) for a, b in pairs for order in orders]
    return vectors
