"""How the vector loop reaches its arrays."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from .._trace.nodes import Form, Place, Scratch
from .._trace.operations import MASK
from .._trace.program import Program
from .lanes import I8, I32, I64, SCALARS, Lanes, call_intrinsic, opaque, shuffle, splat
from .rows import CACHE_LINE
from .vector_records import LaneRecords
from .vector_tables import Stretches, Table

_PASSES_AHEAD = 6  # of the loop, for rows
_PASSES_AHEAD_WITH_RECORDS = 2  # those take longer, and the records need the room in the cache
_RECORDS_AHEAD = 24  # lanes; with two vectors more, that stays inside the padding of a row


def _stored(dtype: np.dtype) -> ir.Type:
    return I8 if dtype == MASK else SCALARS[dtype]


def to_stored(values: Lanes) -> Any:
    """Return an LLVM vector as a row holds it."""
    is_mask = values.dtype == MASK
    return values.builder.zext(values.value, ir.VectorType(I8, values.count)) if is_mask else values.value


def from_stored(builder: ir.IRBuilder, vector: Any) -> Lanes:
    """Undo `to_stored`."""
    is_mask = vector.type.element == I8
    return Lanes(
        builder, builder.icmp_unsigned("!=", vector, ir.Constant(vector.type, None)) if is_mask else vector
    )


def _last_offsets(program: Program) -> dict[str, int]:
    """Return how far past its base any lookup reads, for each table that has such lookups."""
    found: dict[str, int] = {}
    for node in program.block.walk():
        if node.op is Form.LOOKUP and node.base:
            found[node.detail.name] = max(node.detail.offset, found.get(node.detail.name, 0))
    return found


class VectorMemory:
    """The arrays of one program, at the bodies from `first`.

    `directory` is the address of two int64 for each of the program's arrays: its address, and the length of
    one row. That of a table is its size, and that of an interleaved array or of records is their number.
    `on_stack` holds the scratch rows and the tails of tables. A function that is called borrows its caller's.
    """

    def __init__(
        self,
        builder: ir.IRBuilder,
        program: Program,
        lanes: int,
        directory: Any,
        stop: Any,
        borrowed: dict[str, Any] | None = None,
    ) -> None:
        self._builder, self._lanes, self._stop = builder, lanes, stop
        self.first: Any = None
        passes = _PASSES_AHEAD_WITH_RECORDS if program.has_records else _PASSES_AHEAD
        self._written, self._bytes_ahead = program.written, passes * lanes * program.dtype.itemsize
        self._prefetched: set[Place] = set()
        self._arrays: dict[str, tuple[Any, Any, np.dtype]] = {}
        entries = builder.inttoptr(directory, I64.as_pointer())
        for index, (name, usage) in enumerate(program.arrays.items()):
            address, length = (builder.load(builder.gep(entries, [I64(2 * index + i)])) for i in (0, 1))
            self._arrays[name] = (
                builder.inttoptr(address, _stored(usage.dtype).as_pointer()),
                length,
                usage.dtype,
            )
        self.on_stack = dict(borrowed or {})
        for name, dtype in program.scratch.items():
            if not borrowed:
                # Each thread has its own. Zeros keep stray subnormal numbers out of idle lanes.
                stack = cgutils.alloca_once(builder, ir.VectorType(_stored(dtype), lanes), name.rows)
                self.on_stack[name] = builder.bitcast(stack, _stored(dtype).as_pointer())
                cgutils.memset(builder, self.on_stack[name], I64(name.rows * lanes * dtype.itemsize), 0)
            self._arrays[name] = self.on_stack[name], I64(lanes), dtype
        self.stretches: dict[str, Stretches] = {}
        for name, offset in _last_offsets(program).items():
            itemsize, tail = self._arrays[name][2].itemsize, self.on_stack.get(name)
            self.stretches[name] = Stretches(builder, self.table(name), itemsize, offset, tail)
            self.on_stack[name] = self.stretches[name].tail

    def table(self, name: str, offset: int = 0, size: int = 0) -> Table:
        """Return a stretch of a table, or the whole."""
        start, whole, _ = self._arrays[name]
        return Table(self._builder, self._builder.gep(start, [I64(offset)]), size or whole)

    def records(self, name: Any, index: Lanes | None) -> LaneRecords:
        """Return each lane's record: that at its index, or else that at its own place."""
        builder, lanes = self._builder, self._lanes
        start, count, dtype = self._arrays[name]

        def in_lanes(word: Any) -> Any:
            return splat(builder, builder.trunc(word, I32), lanes)

        own = builder.add(in_lanes(self.first), ir.Constant(ir.VectorType(I32, lanes), list(range(lanes))))
        wanted, last = own if index is None else index.value, in_lanes(builder.sub(count, I64(1)))
        # Lanes past the end of the run hold any index. They read some record, and write none.
        clipped = builder.select(builder.icmp_unsigned("<", wanted, last), wanted, last)
        in_run = Lanes(builder, builder.icmp_signed("<", own, in_lanes(self._stop)))
        return LaneRecords(builder, start, name.width, dtype, clipped, in_run)

    def prefetch_records(self, stretch: Any, indices: Place) -> None:
        """Ask for the records that a row of indices names further on. A wild address does no harm."""
        builder, (name, offset, width) = self._builder, stretch
        start, _, dtype = self._arrays[name]
        row = builder.bitcast(self._row(indices, None), I32.as_pointer())
        size, skew = width * dtype.itemsize, CACHE_LINE - math.gcd(name.width * dtype.itemsize, CACHE_LINE)
        for lane in range(_RECORDS_AHEAD, _RECORDS_AHEAD + self._lanes):
            index = builder.zext(builder.load(builder.gep(row, [I64(lane)])), I64)
            record = builder.gep(start, [builder.add(builder.mul(index, I64(name.width)), I64(offset))])
            for byte in range(0, size + skew, CACHE_LINE):
                self._prefetch(record, min(byte, size - 1), name in self._written)

    def _prefetch(self, pointer: Any, byte: int, to_write: bool = False) -> None:
        builder = self._builder
        ahead = builder.gep(builder.bitcast(pointer, I8.as_pointer()), [I64(byte)])
        call_intrinsic(builder, "prefetch.p0", ir.VoidType(), ahead, I32(int(to_write)), I32(3), I32(1))

    def read(self, place: Place, base: Any) -> Lanes:
        """Read a row. `base` is None or an LLVM word."""
        return from_stored(self._builder, self._builder.load(self._row(place, base), align=1))

    def write(self, place: Place, base: Any, values: Lanes, active: Lanes | None) -> None:
        """Write the `active` lanes of a row, or all."""
        builder = self._builder
        pointer, value = self._row(place, base, to_write=True), to_stored(values)
        if active is not None:
            value = builder.select(active.value, value, builder.load(opaque(builder, pointer), align=1))
        builder.store(value, pointer, align=1)

    def read_columns(self, name: str, width: int, base: Any) -> list[Lanes]:
        """Read all the columns of an interleaved array."""
        builder = self._builder
        pointer, spare, partial, left = self._records(name, width, base)
        with builder.if_then(partial, likely=False):
            builder.store(ir.Constant(spare.type.pointee, None), spare)
            cgutils.raw_memcpy(builder, spare, pointer, left, width * self._arrays[name][2].itemsize)
        records = builder.load(builder.select(partial, spare, pointer), align=1)
        columns = (range(column, width * self._lanes, width) for column in range(width))
        return [Lanes(builder, shuffle(builder, records, column)) for column in columns]

    def write_columns(self, name: str, columns: list[Lanes]) -> None:
        """Write all the columns of an interleaved array."""
        builder, width, lanes = self._builder, len(columns), self._lanes
        pointer, spare, partial, left = self._records(name, width, None)
        parts = [to_stored(column) for column in columns]
        while len(parts) > 1:
            pairs = zip(parts[::2], [*parts[1::2], parts[-1]], strict=False)
            parts = [shuffle(builder, a, range(2 * a.type.count), b) for a, b in pairs]
        order = (column * lanes + lane for lane in range(lanes) for column in range(width))
        builder.store(shuffle(builder, parts[0], order), builder.select(partial, spare, pointer), align=1)
        with builder.if_then(partial, likely=False):
            cgutils.raw_memcpy(builder, pointer, spare, left, width * self._arrays[name][2].itemsize)

    def _records(self, name: str, width: int, base: Any) -> tuple[Any, Any, Any, Any]:
        """A user's array has no padding, so its last, partial vector goes through a spare one."""
        builder = self._builder
        start, length, _ = self._arrays[name]
        body = self.first if base is None else builder.add(builder.mul(base, length), self.first)
        vector = ir.VectorType(start.type.pointee, width * self._lanes)
        pointer = builder.bitcast(builder.gep(start, [builder.mul(body, I64(width))]), vector.as_pointer())
        left = builder.sub(self._stop, self.first)
        partial = builder.icmp_signed("<", left, I64(self._lanes))
        return pointer, cgutils.alloca_once(builder, vector), partial, left

    def row_start(self, place: Place, base: Any) -> Any:
        """Return a pointer to a row's first body."""
        builder = self._builder
        start, length, _ = self._arrays[place.name]
        first_row = start if base is None else builder.gep(start, [builder.mul(base, length)])
        return builder.gep(first_row, [builder.mul(I64(place.offset), length)])

    def _row(self, place: Place, base: Any, to_write: bool = False) -> Any:
        builder = self._builder
        start, _, dtype = self._arrays[place.name]
        on_stack = isinstance(place.name, Scratch)
        pointer = builder.gep(self.row_start(place, base), [I64(0) if on_stack else self.first])
        # Rows that are written from a base have been read from it before.
        is_new = place not in self._prefetched if base is None else not to_write
        if dtype != MASK and not on_stack and is_new:
            # A step walks more rows at once than the processor's own prefetcher can follow.
            self._prefetched.add(place)
            for line in range(0, self._lanes * dtype.itemsize, CACHE_LINE):
                self._prefetch(pointer, self._bytes_ahead + line)
        return builder.bitcast(pointer, ir.VectorType(start.type.pointee, self._lanes).as_pointer())
