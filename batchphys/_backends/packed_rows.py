"""Read and write rows for a vector whose bodies are not next to each other."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

from .lanes import I64, Lanes, each_lane
from .vector_memory import from_stored, to_stored


class PackedRows:
    """A row is a pointer to its first body. Its lanes go through the stack in a loop, to keep code short."""

    def __init__(self, builder: ir.IRBuilder, bodies: Any, lanes: int) -> None:
        """`bodies` points at an int64 for each lane."""
        self._builder, self._bodies, self._lanes = builder, bodies, lanes
        self._spares: dict[tuple[int, ir.Type], Any] = {}

    def read(self, rows: list[Any]) -> list[Lanes]:
        """Return the values of rows."""
        builder, spares = self._builder, self._spares_for(rows)
        with cgutils.for_range(builder, I64(self._lanes)) as loop:
            for in_row, in_spare in self._places(rows, spares, loop.index):
                builder.store(builder.load(in_row), in_spare)
        return [from_stored(builder, builder.load(spare)) for spare in spares]

    def write(self, rows: list[Any], values: list[Lanes], active: Lanes) -> None:
        """Write the `active` lanes of rows."""
        builder, spares = self._builder, self._spares_for(rows)
        for value, spare in zip(values, spares, strict=True):
            builder.store(to_stored(value), spare)
        with each_lane(builder, active.bits()) as (lane, _):
            for in_row, in_spare in self._places(rows, spares, lane):
                builder.store(builder.load(in_spare), in_row)

    def _places(self, rows: list[Any], spares: list[Any], lane: Any) -> list[tuple[Any, Any]]:
        builder = self._builder
        body = builder.load(builder.gep(self._bodies, [lane]))
        return [
            (builder.gep(row, [body]), builder.gep(builder.bitcast(spare, row.type), [lane]))
            for row, spare in zip(rows, spares, strict=True)
        ]

    def _spares_for(self, rows: list[Any]) -> list[Any]:
        """Return a vector on the stack for each row. All reads and writes share them."""
        keys = [(place, row.type.pointee) for place, row in enumerate(rows)]
        for key in keys:
            if key not in self._spares:
                with self._builder.goto_entry_block():
                    self._spares[key] = self._builder.alloca(ir.VectorType(key[1], self._lanes))
        return [self._spares[key] for key in keys]
