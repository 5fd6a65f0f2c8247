"""Write a program as one LLVM loop in which every value is a vector with a lane for each body."""

import contextlib
import itertools
from collections import ChainMap
from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from .._trace.nodes import Block, Form, Node, Place, Scratch
from .._trace.operations import COSTLY, MASK, WIDE, Operation
from .._trace.program import Program
from .lanes import I32, I64, SCALARS, Lanes, add_incoming, phis, shuffle, splat
from .rows import CACHE_LINE
from .vector_memory import VectorMemory
from .vector_tables import Table

_LONG_RUN = 8  # writes; for so many, it pays to ask whether all lanes are active and none needs blending


class VectorLoop:
    """Emits `for first in range(start, stop, lanes): program`. What all bodies share has a single lane."""

    def __init__(self, builder: ir.IRBuilder, program: Program, lanes: int) -> None:
        self._builder, self._program, self._lanes = builder, program, lanes
        self._values: dict[Node, Any] = {}  # with a lane for each body
        self._shared: dict[Node, Any] = {}
        # By block: words, columns of interleaved arrays, pointers into tables, and entries read with others.
        self._loaded: ChainMap[Any, Any] = ChainMap()
        self._fetched: set[tuple[str, Node]] = set()  # records, and the row of their indices
        self._active: Lanes | None = None  # the lanes that writes may touch; None is all

    def emit(self, directory: Any, start: Any, stop: Any, step: Any) -> None:
        """Emit the loop."""
        self._memory = VectorMemory(self._builder, self._program, self._lanes, directory, stop)
        self._step = step
        align_stack(self._builder)
        block = self._program.block
        self._emit_all([node for node in block.body if node.uniform])
        with self._vectors(directory, start, stop) as self._memory.first:
            self._emit_body(block, [node for node in block.body if not node.uniform])

    @contextlib.contextmanager
    def _vectors(self, directory: Any, start: Any, stop: Any) -> Iterator[Any]:
        """Emit the context for each vector in turn. It gets the first body."""
        with cgutils.for_range_slice(self._builder, start, stop, I64(self._lanes)) as (first, _):
            yield first

    def _emit_body(self, block: Block, nodes: list[Node]) -> None:
        self._emit_all(nodes)

    def _emit_all(self, nodes: list[Node]) -> None:
        for _, run in itertools.groupby(nodes, _kind):
            self._emit_run(list(run))

    def _emit_run(self, run: list[Node]) -> None:
        """Emit nodes of one kind."""
        active = self._active
        if run[0].op is Form.WRITE and active is not None and len(run) >= _LONG_RUN:
            self._find_words(run)
            with self._builder.if_else((~active).any()) as (some_idle, all_active):
                with all_active:
                    self._active = None
                    self._emit_each(run)
                with some_idle:
                    self._active = active
                    self._emit_each(run)
        else:
            self._emit_each(run)

    def _emit_each(self, nodes: list[Node]) -> None:
        for node in nodes:
            known = self._shared if node.uniform else self._values
            operands = [known[operand] for operand in node.operands]
            if isinstance(node.op, Operation):
                inline = node.op.cost <= COSTLY
                self._define(node, node.op.vector(*operands) if inline else self._call(node.op, operands))
            else:
                self._define(node, getattr(self, f"_{node.op.name.lower()}")(node, *operands))

    def _call(self, operation: Operation, operands: list[Any]) -> Lanes:
        """Emit a long operation as a function, so that compiling takes no longer for each further use."""
        first, module = operands[0], self._builder.module
        sizes = [operand.size for operand in operands if isinstance(operand, Table)]
        values = [operand.start if isinstance(operand, Table) else operand.value for operand in operands]
        name = "_".join(map(str, ("batchphys", operation, first.count, first.dtype, *sizes)))
        if name not in module.globals:
            function = ir.Function(module, ir.FunctionType(first.value.type, [x.type for x in values]), name)
            function.linkage = "internal"
            builder = ir.IRBuilder(function.append_basic_block())
            arguments = (
                Table(builder, argument, operand.size)
                if isinstance(operand, Table)
                else Lanes(builder, argument)
                for argument, operand in zip(function.args, operands, strict=True)
            )
            builder.ret(operation.vector(*arguments).value)
        return first.wrap(self._builder.call(module.globals[name], values))

    def _define(self, node: Node, value: Any) -> None:
        if node.uniform:
            self._shared[node] = value
            if node.op is not Form.TABLE:
                value = value.wrap(shuffle(self._builder, value.value, [0] * self._lanes))
        self._values[node] = value

    def _single(self, scalar: Any) -> Lanes:
        return Lanes(self._builder, splat(self._builder, scalar, 1))

    def _word(self, node: Node | None) -> Any:
        """Return a number that all bodies share as an integer."""
        if node and node not in self._loaded:
            builder = self._builder
            self._loaded[node] = builder.fptosi(
                builder.extract_element(self._shared[node].value, I32(0)), I64
            )
        return node and self._loaded[node]

    def _find_words(self, run: list[Node]) -> None:
        """Work out the bases of reads or writes now, so that two arms can share them."""
        for node in run:
            self._word(node.base)

    def _constant(self, node: Node) -> Lanes:
        value = float(node.detail)
        return self._single(SCALARS[node.dtype](int(value) if node.dtype == MASK else value))

    def _step_index(self, _: Node) -> Lanes:
        return self._single(self._builder.sitofp(self._step, SCALARS[WIDE]))

    def _read(self, node: Node, *_: Lanes) -> Lanes:
        name, column, width = node.detail
        if not width:
            return self._memory.read(node.detail, self._word(node.base))
        if (name, node.base) not in self._loaded:
            self._loaded[name, node.base] = self._memory.read_columns(name, width, self._word(node.base))
        return self._loaded[name, node.base][column]

    def _write(self, node: Node, *values: Lanes) -> None:
        if node.detail.width:
            self._memory.write_columns(node.detail.name, list(values))
        else:
            self._memory.write(node.detail, self._word(node.base), values[0], self._active)

    def _gather(self, node: Node, index: Lanes | None = None) -> None:
        name, offset, width = node.detail
        self._look_ahead(node)
        self._values.update(
            zip(node.outputs, self._memory.records(name, index).gather(offset, width), strict=True)
        )

    def _scatter(self, node: Node, *operands: Lanes) -> None:
        name, offset, width = node.detail
        self._look_ahead(node)
        records = self._memory.records(name, operands[width] if node.base else None)
        records.scatter(offset, list(operands[:width]), self._active)

    def _look_ahead(self, node: Node) -> None:
        index = node.base
        if (
            index
            and index.op is Form.READ
            and not index.operands
            and (node.detail.name, index) not in self._fetched
        ):
            self._fetched.add((node.detail.name, index))
            self._memory.prefetch_records(node.detail, index.detail)

    def _lookup(self, node: Node, base: Lanes | None = None) -> Lanes:
        name, offset, _ = node.detail
        if base is None:
            return self._memory.table(name).entry(offset, 1)
        stretches, loaded = self._memory.stretches[name], self._loaded
        if (name, node.base) not in loaded:
            loaded[name, node.base] = stretches.locate(base)
        if (name, node.base, offset) not in loaded:
            for place, entry in enumerate(stretches.read(loaded[name, node.base], offset), offset):
                loaded[name, node.base, place] = entry
        return loaded[name, node.base, offset]

    def _table(self, node: Node) -> Any:
        return self._memory.table(*node.detail)

    def _narrowed(self, mask: Lanes) -> Lanes:
        return mask if self._active is None else mask & self._active

    def _run_block(self, block: Block, arguments: list[Lanes], active: Lanes | None) -> list[Lanes]:
        outer = self._active, self._loaded
        self._active, self._loaded = active, self._loaded.new_child()
        for argument, value in zip(block.arguments, arguments, strict=True):
            self._define(argument, value)
        self._emit_body(block, block.body)
        self._active, self._loaded = outer
        return [self._values[result] for result in block.results]

    def _when(self, node: Any, mask: Lanes, *otherwise: Lanes) -> None:
        mask = self._narrowed(mask)
        active = self._active if node.operands[0].uniform else mask
        outputs = mask.branch(
            lambda: self._run_block(node.block, [], active), list(otherwise), node.block.rare
        )
        self._values.update(zip(node.outputs, outputs, strict=True))

    def _loop(
        self, node: Node, control: Any, initial: tuple[Lanes, ...], goes_on: Any, advance: Callable[..., Any]
    ) -> None:
        """Emit `while goes_on(control): control, state = advance(control, state)`."""
        builder = self._builder
        before = builder.block
        head, inside, after = (builder.append_basic_block() for _ in range(3))
        builder.branch(head)
        builder.position_at_end(head)
        merged = phis(builder, [control, *(lanes.value for lanes in initial)], before)
        state = [Lanes(builder, phi) for phi in merged[1:]]
        builder.cbranch(goes_on(merged[0]), inside, after)
        builder.position_at_end(inside)
        control, later = advance(merged[0], state)
        add_incoming(merged, [control, *(lanes.value for lanes in later)], builder.block)
        builder.branch(head)
        builder.position_at_end(after)
        self._values.update(zip(node.outputs, state, strict=True))

    def _repeat(self, node: Any, mask: Lanes, *initial: Lanes) -> None:
        def advance(control: Any, state: list[Lanes]) -> tuple[Any, list[Lanes]]:
            active = mask.wrap(control)
            *results, go_on = self._run_block(node.block, state, active)
            return (active & go_on).value, [active.where(*pair) for pair in zip(results, state, strict=True)]

        self._loop(
            node, self._narrowed(mask).value, initial, lambda control: mask.wrap(control).any(), advance
        )

    def _count_up(self, node: Any, _: Lanes, *initial: Lanes) -> None:
        builder, stop = self._builder, node.operands[0]
        limit = self._word(stop)

        def advance(index: Any, state: list[Lanes]) -> tuple[Any, list[Lanes]]:
            arguments = [*state, self._single(builder.sitofp(index, SCALARS[stop.dtype]))]
            return builder.add(index, I64(1)), self._run_block(node.block, arguments, self._active)

        self._loop(node, I64(0), initial, lambda index: builder.icmp_signed("<", index, limit), advance)


def _kind(node: Node) -> tuple[Any, bool]:
    return node.op, type(node.detail) is Place and isinstance(node.detail.name, Scratch)


def align_stack(builder: ir.IRBuilder) -> None:
    """Or else half of the vectors that do not fit in registers would be kept across two cache lines."""
    with builder.goto_entry_block():
        anchor = builder.alloca(I64)
    anchor.align = CACHE_LINE
    builder.asm(ir.FunctionType(ir.VoidType(), [anchor.type]), "", "r", [anchor], True)
