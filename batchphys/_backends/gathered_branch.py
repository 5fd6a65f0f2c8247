"""A gathered branch as a function of its own, which serves a vector in place or a packed one."""

import itertools
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from .._trace.nodes import Form, Node, Scratch
from .._trace.program import Program
from .gathering import Gathering
from .lanes import Lanes, either, opaque, shuffle
from .packed_rows import PackedRows
from .vector_frame import Frame
from .vector_loop import VectorLoop, align_stack
from .vector_memory import VectorMemory


class _Values(dict[Node, Any]):
    """What comes from the caller is read at each use. Read once, it would only be copied to the stack."""

    def __init__(self, load: Callable[[Node], Lanes]) -> None:
        self._load = load

    def __missing__(self, node: Node) -> Lanes:
        return self._load(node)


class GatheredBranch(VectorLoop):
    """Emits the function, which replaces the outputs in a frame, in the lanes of the branch's mask.

    Its arguments are that frame and its first body; null, or the bodies of a packed vector; a frame of what
    all bodies share; the directory; and what the caller's memory has on the stack.
    """

    def __init__(self, function: ir.Function, program: Program, lanes: int) -> None:
        super().__init__(ir.IRBuilder(function.append_basic_block()), program, lanes)

    def emit_function(self, plan: Gathering, layout: Frame, shared: Frame, on_stack: list[str]) -> None:
        """Emit the body."""
        builder, branch = self._builder, plan.path[-1]
        frame, first, self._bodies, common, directory, *pointers = builder.function.args
        borrowed = dict(zip(on_stack, pointers, strict=True))
        self._memory = VectorMemory(builder, self._program, self._lanes, directory, None, borrowed)
        self._memory.first = first
        self._packed = PackedRows(builder, self._bodies, self._lanes)
        self._values = _Values(
            lambda node: (
                shared.load(builder, common, node) if node.uniform else layout.load(builder, frame, node)
            )
        )
        self._shared = _Values(lambda node: Lanes(builder, shuffle(builder, self._values[node].value, [0])))
        align_stack(builder)
        self._emit_all(plan.literals)
        assert branch.block
        results = self._run_block(branch.block, [], self._values[branch])
        mask, same = self._values[branch], opaque(builder, frame)
        for output, result in zip(branch.outputs, results, strict=True):
            layout.store(frame, output, mask.where(result, layout.load(builder, same, output)))
        builder.ret_void()

    def _emit_all(self, nodes: list[Node]) -> None:
        """Read first in each straight stretch. A fork in the middle would send its values to the stack."""
        for is_straight, group in itertools.groupby(nodes, lambda x: not x.block and x.op is not Form.WRITE):
            stretch = list(group)
            if is_straight:
                stretch.sort(key=lambda node: (not node.uniform, node.op is not Form.READ))
            super()._emit_all(stretch)

    def _emit_run(self, run: list[Node]) -> None:
        if run[0].op in (Form.READ, Form.WRITE) and not isinstance(run[0].detail.name, Scratch):
            self._emit_rows(run)
        else:
            super()._emit_run(run)

    def _emit_rows(self, run: list[Node]) -> None:
        builder, reads = self._builder, run if run[0].op is Form.READ else []

        def in_place() -> list[Lanes]:
            VectorLoop._emit_run(self, run)
            return [self._values[node] for node in reads]

        def packed() -> list[Lanes]:
            rows = [self._memory.row_start(node.detail, self._word(node.base)) for node in run]
            if reads:
                return self._packed.read(rows)
            assert self._active is not None
            self._packed.write(rows, [self._values[node.operands[0]] for node in run], self._active)
            return []

        self._find_words(run)
        values = either(builder, cgutils.is_null(builder, self._bodies), in_place, packed)
        self._values.update(zip(reads, values, strict=True))
