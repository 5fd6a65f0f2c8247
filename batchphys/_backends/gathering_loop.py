"""The vector loop of a program with a gathered branch.

A vector in which a lane needs the branch saves its values, and is resumed when its lanes have taken it, in
place or packed with those of others. It then enters the loop from the top, and skips all that it has done. So
each node is emitted once, and runs once for each body.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir

from .._trace.nodes import Block, Form, Node
from .._trace.program import Program
from .gathered_branch import GatheredBranch
from .gathering import Gathering, made_by
from .lanes import I64, Lanes, either
from .vector_frame import Frame
from .vector_loop import VectorLoop
from .vector_queue import Queue


class GatheringLoop(VectorLoop):
    """Emits all that is outside the branch, and a call of the branch's own function."""

    def __init__(
        self, builder: ir.IRBuilder, program: Program, lanes: int, plan: Gathering, branch_lanes: int
    ) -> None:
        super().__init__(builder, program, lanes)
        self._plan, self._branch, self._branch_lanes = plan, plan.path[-1], branch_lanes

    def _vectors(self, directory: Any, start: Any, stop: Any) -> Any:
        builder, lanes, plan, on_stack = self._builder, self._branch_lanes, self._plan, self._memory.on_stack
        frame, shared = Frame.of_vector(plan, lanes), Frame(plan.shared, lanes)
        common = shared.allocate(builder)
        for node in plan.shared:
            shared.store(common, node, self._values[node])
        fixed = [common, directory, *on_stack.values()]
        signature = ir.FunctionType(
            ir.VoidType(), [common.type, I64, I64.as_pointer(), *(x.type for x in fixed)]
        )
        function = ir.Function(builder.module, signature, builder.module.get_unique_name("gathered_branch"))
        function.linkage = "internal"
        function.attributes.add("noinline")
        GatheredBranch(function, self._program, lanes).emit_function(plan, frame, shared, list(on_stack))
        self._queue = Queue(
            builder, plan, frame, self._lanes, lambda *own: builder.call(function, [*own, *fixed])
        )
        return self._queue.turns(start, stop)

    def _emit_body(self, block: Block, nodes: list[Node]) -> None:
        holder = next((node for node in self._plan.path if node in nodes), None)
        if holder is None:
            return self._emit_all(nodes)
        place = nodes.index(holder)
        before, after = nodes[:place], nodes[place + (holder is self._branch) :]
        needed = set(block.results).union(*(node.needs() for node in after))
        made = [node for node in made_by(nodes[: len(nodes) - len(after)]) if node in needed]

        def afresh() -> list[Lanes]:
            outer, self._loaded = self._loaded, self._loaded.new_child()
            self._emit_all(before)
            if holder is self._branch:
                self._stop_if_needed()
            self._loaded = outer
            return [self._values[node] for node in made]

        self._values.update(zip(made, self._unless_resuming(afresh, made), strict=True))
        if holder is self._branch:
            self._queue.arrive()
        return self._emit_all(after)

    def _unless_resuming(self, afresh: Callable[[], list[Lanes]], nodes: list[Node]) -> list[Lanes]:
        """Return values: those that `afresh` emits, or for a vector on its way back, what it has kept."""
        builder, kept = self._builder, {*self._plan.kept, *self._branch.outputs}

        def restored() -> list[Lanes]:
            return [
                self._queue.restore(node)
                if node in kept
                else Lanes(builder, ir.Constant(self._values[node].value.type, ir.Undefined))
                for node in nodes
            ]

        return either(builder, builder.not_(self._queue.is_resuming()), afresh, restored)

    def _stop_if_needed(self) -> None:
        branch, values = self._branch, self._values
        mask, *otherwise = (values[operand] for operand in branch.operands)
        values.update(zip(branch.outputs, otherwise, strict=True))
        values[branch] = self._narrowed(mask)
        with self._builder.if_then(values[branch].any()):
            self._queue.suspend(values)

    def _repeat(self, node: Any, mask: Lanes, *initial: Lanes) -> None:
        state = [mask, *initial]
        if node in self._plan.path:
            state = self._unless_resuming(state.copy, [node, *node.block.arguments])
        super()._repeat(node, *state)

    def _run_block(self, block: Block, arguments: list[Lanes], active: Lanes | None) -> list[Lanes]:
        self._values.update({x: active for x in self._plan.path if x.op is Form.REPEAT and x.block is block})
        return super()._run_block(block, arguments, active)
