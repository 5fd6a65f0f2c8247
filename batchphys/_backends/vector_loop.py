"""Write a program as one LLVM loop in which every value is a vector with a lane for each body."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

from .._trace.graph import Block, Symbol
from .._trace.program import Program
from .rows import CACHE_LINE

_I1, _I8, _I32, _I64 = (ir.IntType(bits) for bits in (1, 8, 32, 64))
_PREFETCH_BYTES = 384
_INSTRUCTIONS = {
    "add": "fadd",
    "subtract": "fsub",
    "multiply": "fmul",
    "divide": "fdiv",
    "negative": "fneg",
    "and": "and_",
    "or": "or_",
    "where": "select",
}
_COMPARISONS = {"less": "<", "less_equal": "<=", "equal": "=="}
_INTRINSICS = {"sqrt": "sqrt", "sin": "sin", "cos": "cos", "absolute": "fabs", "multiply_add": "fmuladd"}


class VectorLoop:
    """Emits `for first in range(start, stop, lanes): program`.

    `directory` is the address of two int64 for each of the program's arrays: its address, and the length
    of one row (of a table: its size).
    """

    def __init__(self, builder: ir.IRBuilder, program: Program, lanes: int) -> None:
        self._builder, self._program, self._lanes = builder, program, lanes
        self._size = program.dtype.itemsize
        self._real = ir.DoubleType() if self._size == 8 else ir.FloatType()
        self._values: dict[Symbol, Any] = {}
        self._arrays: dict[str, tuple[Any, Any]] = {}
        self._interleaved: dict[str, Any] = {}  # read once each, outside any branch
        self._prefetched: set[Any] = set()
        self._active: Any = None  # the lanes that writes may touch; None is all
        self._first: Any = None
        self._stop: Any = None

    def emit(self, directory: Any, start: Any, stop: Any) -> None:
        """Emit the loop."""
        builder = self._builder
        entries = builder.inttoptr(directory, _I64.as_pointer())
        for index, name in enumerate(self._program.arrays):
            address, length = (builder.load(builder.gep(entries, [_I64(2 * index + i)])) for i in (0, 1))
            self._arrays[name] = address, length
        body = self._program.block.body
        self._emit_all([symbol for symbol in body if symbol.uniform])
        with cgutils.for_range_slice(builder, start, stop, _I64(self._lanes)) as (first, _):
            self._first, self._stop = first, stop
            self._emit_all([symbol for symbol in body if not symbol.uniform])

    def _emit_all(self, symbols: list[Symbol]) -> None:
        for symbol in symbols:
            operands = [self._values[operand] for operand in symbol.operands]
            if symbol.op in ("constant", "read", "write", "lookup", "when", "repeat", "count_up"):
                self._values[symbol] = getattr(self, f"_{symbol.op}")(symbol, *operands)
            else:
                self._values[symbol] = self._arithmetic(symbol.op, *operands)

    def _arithmetic(self, op: str, *operands: Any) -> Any:
        builder = self._builder
        if op in _INSTRUCTIONS:
            return getattr(builder, _INSTRUCTIONS[op])(*operands)
        if op in _COMPARISONS:
            return builder.fcmp_ordered(_COMPARISONS[op], *operands)
        if op == "not":
            return builder.xor(operands[0], self._splat(_I1(1)))
        if op in ("minimum", "maximum"):
            return builder.select(builder.fcmp_ordered("<" if op == "minimum" else ">", *operands), *operands)
        if op == "multiply_subtract":
            return self._arithmetic("multiply_add", *operands[:2], builder.fneg(operands[2]))
        if op == "subtract_product":
            return self._arithmetic("multiply_add", builder.fneg(operands[0]), *operands[1:])
        return self._intrinsic(
            f"{_INTRINSICS[op]}.v{self._lanes}f{8 * self._size}", operands[0].type, *operands
        )

    def _intrinsic(self, name: str, result: ir.Type, *operands: Any) -> Any:
        signature = ir.FunctionType(result, [operand.type for operand in operands])
        function = cgutils.get_or_insert_function(self._builder.module, signature, f"llvm.{name}")
        return self._builder.call(function, operands)

    def _splat(self, scalar: Any) -> Any:
        empty = ir.Constant(ir.VectorType(scalar.type, self._lanes), ir.Undefined)
        return self._shuffle(self._builder.insert_element(empty, scalar, _I32(0)), [0] * self._lanes)

    def _shuffle(self, vector: Any, lanes: Any) -> Any:
        order = ir.Constant(ir.VectorType(_I32, self._lanes), list(lanes))
        return self._builder.shuffle_vector(vector, vector, order)

    def _constant(self, symbol: Symbol) -> Any:
        value = float(symbol.detail)
        return self._splat(_I1(int(value)) if symbol.is_mask else self._real(value))

    def _element(self, address: Any, kind: ir.Type, index: Any) -> Any:
        return self._builder.gep(self._builder.inttoptr(address, kind.as_pointer()), [index])

    def _vector_at(self, address: Any, kind: ir.Type, index: Any, width: int = 1) -> Any:
        vector = ir.VectorType(kind, width * self._lanes)
        return self._builder.bitcast(self._element(address, kind, index), vector.as_pointer())

    def _row_pointer(self, symbol: Symbol, is_mask: bool, base: Any) -> Any:
        builder = self._builder
        address, length = self._arrays[symbol.detail.name]
        row = _I64(symbol.detail.offset)
        if base is not None:
            row = builder.add(row, builder.fptosi(builder.extract_element(base, _I32(0)), _I64))
        index = builder.add(builder.mul(row, length), self._first)
        pointer = self._vector_at(address, _I8 if is_mask else self._real, index)
        if not is_mask and (base is not None or symbol.detail not in self._prefetched):
            # A step walks more rows at once than the processor's own prefetcher can follow.
            self._prefetched.add(symbol.detail)
            for line in range(0, self._lanes * self._size, CACHE_LINE):
                ahead = builder.gep(
                    builder.bitcast(pointer, _I8.as_pointer()), [_I64(_PREFETCH_BYTES + line)]
                )
                self._intrinsic("prefetch.p0", ir.VoidType(), ahead, _I32(0), _I32(3), _I32(1))
        return pointer

    def _read(self, symbol: Symbol, base: Any = None) -> Any:
        name, column, width = symbol.detail
        if width:
            if name not in self._interleaved:
                self._interleaved[name] = self._read_interleaved(name, width)
            return self._shuffle(self._interleaved[name], range(column, width * self._lanes, width))
        value = self._builder.load(self._row_pointer(symbol, symbol.is_mask, base), align=1)
        return self._builder.icmp_unsigned("!=", value, self._splat(_I8(0))) if symbol.is_mask else value

    def _read_interleaved(self, name: str, width: int) -> Any:
        builder = self._builder
        address, _ = self._arrays[name]
        source = self._vector_at(address, self._real, builder.mul(self._first, _I64(width)), width)
        # A user's array has no padding, so its last, partial vector is read through a copy.
        left = builder.sub(self._stop, self._first)
        copy = cgutils.alloca_once(builder, ir.VectorType(self._real, width * self._lanes))
        partial = builder.icmp_signed("<", left, _I64(self._lanes))
        with builder.if_then(partial, likely=False):
            builder.store(ir.Constant(copy.type.pointee, None), copy)
            cgutils.raw_memcpy(builder, copy, source, left, width * self._size)
        return builder.load(builder.select(partial, copy, source), align=1)

    def _write(self, symbol: Symbol, value: Any, base: Any = None) -> None:
        builder = self._builder
        is_mask = symbol.operands[0].is_mask
        pointer = self._row_pointer(symbol, is_mask, base)
        if is_mask:
            value = builder.zext(value, ir.VectorType(_I8, self._lanes))
        if self._active is not None:
            value = builder.select(self._active, value, builder.load(pointer, align=1))
        builder.store(value, pointer, align=1)

    def _lookup(self, symbol: Symbol, base: Any = None) -> Any:
        builder = self._builder
        address, size = self._arrays[symbol.detail.name]
        offset = _I64(symbol.detail.offset)
        if base is None:
            return self._splat(builder.load(self._element(address, self._real, offset)))
        # Idle lanes hold any value, NaN included, and must still read inside the table.
        base = self._arithmetic("maximum", base, self._splat(self._real(0)))
        base = self._arithmetic("minimum", base, self._splat(self._real(2**30)))
        indices, last = builder.fptosi(base, ir.VectorType(_I32, self._lanes)), builder.sub(size, _I64(1))

        def entry(lane: int) -> Any:
            index = builder.add(builder.zext(builder.extract_element(indices, _I32(lane)), _I64), offset)
            index = builder.select(builder.icmp_signed("<", index, last), index, last)
            return builder.load(self._element(address, self._real, index))

        result = self._splat(entry(0))
        for lane in range(1, 1 if symbol.uniform else self._lanes):
            result = builder.insert_element(result, entry(lane), _I32(lane))
        return result

    def _any(self, mask: Any) -> Any:
        bits = ir.IntType(self._lanes)
        return self._builder.icmp_unsigned("!=", self._builder.bitcast(mask, bits), bits(0))

    def _narrowed(self, mask: Any) -> Any:
        return mask if self._active is None else self._builder.and_(mask, self._active)

    def _run_block(self, block: Block, arguments: list[Any], active: Any) -> list[Any]:
        outer, self._active = self._active, active
        self._values.update(zip(block.arguments, arguments, strict=True))
        self._emit_all(block.body)
        self._active = outer
        return [self._values[result] for result in block.results]

    def _phis(self, values: Any, source: ir.Block) -> list[Any]:
        phis = [self._builder.phi(value.type) for value in values]
        _add_incoming(phis, values, source)
        return phis

    def _when(self, symbol: Any, mask: Any, *otherwise: Any) -> None:
        builder = self._builder
        mask, before = self._narrowed(mask), builder.block
        with builder.if_then(self._any(mask)):
            results = self._run_block(symbol.block, [], mask)
            chosen = [builder.select(mask, *pair) for pair in zip(results, otherwise, strict=True)]
            inside = builder.block
        outputs = self._phis(otherwise, before)
        _add_incoming(outputs, chosen, inside)
        self._values.update(zip(symbol.outputs, outputs, strict=True))

    def _loop(self, symbol: Symbol, initial: Any, goes_on: Any, advance: Any) -> None:
        """Emit `while goes_on(control): control, *state = advance(control, state)`."""
        builder = self._builder
        before = builder.block
        head, inside, after = (builder.append_basic_block() for _ in range(3))
        builder.branch(head)
        builder.position_at_end(head)
        control, *state = phis = self._phis(initial, before)
        builder.cbranch(goes_on(control), inside, after)
        builder.position_at_end(inside)
        _add_incoming(phis, advance(control, state), builder.block)
        builder.branch(head)
        builder.position_at_end(after)
        self._values.update(zip(symbol.outputs, state, strict=True))

    def _repeat(self, symbol: Any, mask: Any, *initial: Any) -> None:
        def advance(active: Any, state: list[Any]) -> list[Any]:
            *results, go_on = self._run_block(symbol.block, state, active)
            kept = [self._builder.select(active, *pair) for pair in zip(results, state, strict=True)]
            return [self._builder.and_(active, go_on), *kept]

        self._loop(symbol, [self._narrowed(mask), *initial], self._any, advance)

    def _count_up(self, symbol: Any, stop: Any, *initial: Any) -> None:
        builder = self._builder
        limit = builder.fptosi(builder.extract_element(stop, _I32(0)), _I64)

        def advance(index: Any, state: list[Any]) -> list[Any]:
            arguments = [*state, self._splat(builder.sitofp(index, self._real))]
            return [builder.add(index, _I64(1)), *self._run_block(symbol.block, arguments, self._active)]

        self._loop(symbol, [_I64(0), *initial], lambda index: builder.icmp_signed("<", index, limit), advance)


def _add_incoming(phis: list[Any], values: Any, source: ir.Block) -> None:
    for phi, value in zip(phis, values, strict=True):
        phi.add_incoming(value, source)
