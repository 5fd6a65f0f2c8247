"""How the vector loop reads tables, in which each lane may look at another place."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

from .lanes import I32, I64, Lanes, splat
from .vector_records import PIECE_BYTES, load_columns

_LARGEST_INDEX = 2**30  # fits the 32 bits that vectors convert to most cheaply


class Table:
    """Entries that all bodies share. An index past either end gives the entry at that end."""

    def __init__(self, builder: ir.IRBuilder, start: Any, size: Any) -> None:
        """`start` points at the first entry. `size` is an int, or an LLVM word."""
        self._builder, self.start, self.size = builder, start, size

    def entry(self, index: int, lanes: int) -> Lanes:
        """Return one entry in every lane."""
        builder = self._builder
        return Lanes(builder, splat(builder, builder.load(builder.gep(self.start, [I64(index)])), lanes))

    def take(self, indices: Lanes, offset: int = 0) -> Lanes:
        """Return each lane's entry."""
        builder, places = self._builder, self.places(indices, offset)
        result = ir.Constant(ir.VectorType(self.start.type.pointee, indices.count), ir.Undefined)
        for lane in map(I32, range(indices.count)):
            index = builder.zext(builder.extract_element(places, lane), I64)
            result = builder.insert_element(result, builder.load(builder.gep(self.start, [index])), lane)
        return Lanes(builder, result)

    def places(self, indices: Lanes, offset: int = 0) -> Any:
        """Return a vector of int32. Idle lanes hold any index, NaN included, and must stay in the table."""
        builder = self._builder
        indices = (indices > 0).where(indices, 0.0)
        indices = (indices < _LARGEST_INDEX).where(indices, float(_LARGEST_INDEX))
        whole = indices.wrap(builder.fptosi(indices.value, ir.VectorType(I32, indices.count)))
        size = I32(self.size) if isinstance(self.size, int) else builder.trunc(self.size, I32)
        last = splat(builder, builder.sub(size, I32(1)), indices.count)
        places = builder.add(whole.value, whole.like(offset).value) if offset else whole.value
        return builder.select(builder.icmp_unsigned("<", places, last), places, last)


class Stretches:
    """Reads the entries that follow each lane's place in a table, with one test for all of them.

    A lane whose stretch may pass the end reads from a copy of the table's tail, in which the last entry
    repeats. Unless it is given that copy, making this emits it, and so belongs before the loop.
    """

    def __init__(
        self, builder: ir.IRBuilder, table: Table, itemsize: int, last_offset: int, tail: Any
    ) -> None:
        self._builder, self._table, self._itemsize = builder, table, itemsize
        length = last_offset + PIECE_BYTES // itemsize
        self._last_safe = builder.sub(table.size, I64(length))
        self.tail = self._copy_tail(2 * length) if tail is None else tail

    def _copy_tail(self, count: int) -> Any:
        builder, table = self._builder, self._table
        tail, last = (
            cgutils.alloca_once(builder, table.start.type.pointee, count),
            builder.sub(table.size, I64(1)),
        )
        with cgutils.for_range(builder, I64(count)) as loop:
            place = builder.add(self._last_safe, loop.index)
            place = builder.select(builder.icmp_unsigned("<", place, last), place, last)
            builder.store(builder.load(builder.gep(table.start, [place])), builder.gep(tail, [loop.index]))
        return tail

    def locate(self, indices: Lanes) -> list[Any]:
        """Return a pointer for each lane."""
        builder, start, lanes = self._builder, self._table.start, indices.count
        places = builder.zext(self._table.places(indices), ir.VectorType(I64, lanes))
        # Where the table would start if the copy were its end.
        shifted = builder.gep(self.tail, [builder.neg(self._last_safe)])
        near_end = builder.icmp_signed(">", places, splat(builder, self._last_safe, lanes))
        starts = builder.select(
            near_end, *(splat(builder, builder.ptrtoint(x, I64), lanes) for x in (shifted, start))
        )
        addresses = builder.add(starts, builder.mul(places, splat(builder, I64(self._itemsize), lanes)))
        return [
            builder.inttoptr(builder.extract_element(addresses, I32(i)), start.type) for i in range(lanes)
        ]

    def read(self, pointers: list[Any], offset: int) -> list[Lanes]:
        """Return the entry at an offset from each pointer, and those after it that come at no more cost."""
        builder = self._builder
        if len(pointers) == 1:
            return [Table(builder, pointers[0], 0).entry(offset, 1)]
        side = PIECE_BYTES // self._itemsize
        return load_columns(builder, pointers, offset, side, side)
