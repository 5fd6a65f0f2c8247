"""Run a program as masked NumPy operations on blocks of bodies that fit in the cache."""

import weakref
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from .._support.interrupts import uninterrupted
from .._trace.nodes import Block, Form, Node, Scratch
from .._trace.operations import Operation
from .._trace.program import Program
from .kernel import Kernel
from .numpy_blocks import Blocks
from .rows import allocate_rows

_plans: "weakref.WeakKeyDictionary[Block, _Plan]" = weakref.WeakKeyDictionary()


class NumpyKernel(Kernel):
    """A kernel that needs only NumPy. It ignores `threads`."""

    seconds_per_operation = 1e-9
    overhead_bodies = 2000

    def __init__(self, program: Program, threads: int | None = None) -> None:
        super().__init__(program, threads)
        self._index = np.zeros(())
        self._scratch, self._blocks = _ScratchRows(program), Blocks(program.dtype)
        self._routine = _Routine(program.block, self.arrays, self._index, self._scratch, self._blocks)

    def unbind(self, *names: str) -> None:
        """Let go of arrays, and of the views of them."""
        super().unbind(*names)
        self._routine.forget_reads()

    def __del__(self) -> None:
        self._routine.dismantle()

    def run(self, count: int, steps: int = 1, first: int = 0) -> None:
        """Run the program `steps` times on the first `count` bodies."""
        if count > self._room:
            self._require_room(count)
        # Masked-off lanes may overflow, and a NaN in one body must not trouble the rest.
        with uninterrupted(), np.errstate(all="ignore"):
            self.run_range(0, count, steps, first)
            self._tally += steps

    def run_range(self, begin: int, end: int, steps: int = 1, first: int = 0) -> None:
        """The same on a range of bodies, with no checks and no count of the steps."""
        for start, stop in self._blocks.between(begin, end):
            self._scratch.serve(start, stop)
            for self._index[...] in range(first, first + steps):
                self._routine.run(slice(start, stop), stop - start, ())

    def _note_binding(self, name: str, array: np.ndarray) -> None:
        self._routine.view_table(name, array)


class _ScratchRows:
    """A program's scratch rows, for one block of bodies at a time."""

    def __init__(self, program: Program) -> None:
        self.arrays: dict[str, np.ndarray] = {}
        self._dtypes, self._start, self._capacity = program.scratch, 0, 0

    def serve(self, start: int, stop: int) -> None:
        """Stand for these bodies from now on."""
        self._start = start
        if self._dtypes and stop - start > self._capacity:
            self.arrays = {
                name: allocate_rows(name.rows, stop - start, x) for name, x in self._dtypes.items()
            }
            self._capacity = stop - start

    def places(self, rows: slice | np.ndarray) -> slice | np.ndarray:
        """Return where some of those bodies are kept."""
        return slice(rows.stop - self._start) if isinstance(rows, slice) else rows - self._start


class _Routine:
    """One kernel's working memory for one block, on which it makes the calls of the block's plan."""

    def __init__(
        self,
        block: Block,
        arrays: dict[str, np.ndarray],
        step_index: np.ndarray,
        scratch: _ScratchRows,
        blocks: Blocks,
    ) -> None:
        plan = self._plan = _plans.get(block) or _plans.setdefault(block, _Plan(block))
        self.arrays, self._index, self.scratch, self._blocks = arrays, step_index, scratch, blocks
        self.slots = plan.slots.copy()
        self.slots[plan.routine_slot], self.slots[plan.index_slot] = self, step_index
        for slot, dtype in plan.shared.items():
            self.slots[slot] = np.zeros((), dtype)
        self._storage: dict[np.dtype, np.ndarray] = {}
        self._inner: dict[Block, _Routine] = {}  # made when first needed, since many branches never run
        self.rows: Any = None
        self.places: Any = None  # of those rows in the scratch
        self.count = self._capacity = 0

    def run(self, rows: slice | np.ndarray, count: int, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Run on `count` bodies. The results are overwritten by the next run."""
        slots = self.slots
        if count != self.count:
            self._resize(count)
        self.rows = rows
        if self.scratch.arrays:
            self.places = self.scratch.places(rows)
        slots[: len(inputs)] = inputs
        for function, pick in self._plan.calls:
            function(*pick(slots))
        return [slots[slot] for slot in self._plan.result_slots]

    def view_table(self, name: str, table: np.ndarray) -> None:
        """Show fixed entries through views, so that looking them up takes no call."""
        for slot, index in self._plan.views.get(name, ()):
            self.slots[slot] = table[index, ...]

    def forget_reads(self) -> None:
        """Drop the views that the last run read through."""
        for slot in (*range(len(self._plan.uniform)), *self._plan.read_slots):
            self.slots[slot] = None
        for inner in self._inner.values():
            inner.forget_reads()

    def dismantle(self) -> None:
        """Break the cycles through the slots, which would keep a world's memory until a rare collection."""
        self.slots.clear()
        for inner in self._inner.values():
            inner.dismantle()

    def _resize(self, count: int) -> None:
        for dtype, registers in self._plan.registers.items():
            if count > self._capacity:
                self._storage[dtype] = allocate_rows(len(registers), count, dtype)
            rows = list(self._storage[dtype][:, :count])
            # NumPy takes three times as long to overwrite an operand of one element. So for a lone body, the
            # second slot of each register is another place, in the padding.
            twins = self._storage[dtype][:, 1:2] if count == 1 else rows
            for slot, row, twin in zip(registers, rows, twins, strict=True):
                self.slots[slot], self.slots[slot + 1] = row, twin
        self.count, self._capacity = count, max(count, self._capacity)

    def _enter(self, block: Block) -> "_Routine":
        if block not in self._inner:
            self._inner[block] = _Routine(block, self.arrays, self._index, self.scratch, self._blocks)
        return self._inner[block]

    def _subset(self, inner: "_Routine", chosen: np.ndarray, values: Sequence[np.ndarray]) -> tuple[Any, ...]:
        """Return an index of the chosen bodies, their rows in the world, and their share of `values`."""
        if len(chosen) == self.count:
            return ..., self.rows, list(values)
        rows = chosen + self.rows.start if isinstance(self.rows, slice) else self.rows[chosen]
        pairs = zip(values, inner._plan.uniform, strict=True)
        return chosen, rows, [value if uniform else value.take(chosen) for value, uniform in pairs]

    def _active(self, mask: np.ndarray) -> np.ndarray:
        return mask.nonzero()[0] if mask.ndim else np.arange(self.count if mask else 0)

    def run_when(self, block: Block, mask: np.ndarray, state: Any, captured: Any) -> None:
        """Run a branch on the bodies that take it."""
        chosen = self._active(mask)
        if len(chosen):
            inner = self._enter(block)
            for piece in self._blocks.gathered(chosen) if block.gathered else (chosen,):
                index, rows, inputs = self._subset(inner, piece, captured)
                for output, result in zip(state, inner.run(rows, len(piece), inputs), strict=True):
                    output[index] = result

    def run_repeat(self, block: Block, mask: np.ndarray, state: Any, captured: Any) -> None:
        """Run a loop on ever fewer bodies, until all have left it."""
        chosen = self._active(mask)
        while len(chosen):
            inner = self._enter(block)
            index, rows, inputs = self._subset(inner, chosen, (*state, *captured))
            while True:
                *results, go_on = inner.run(rows, len(chosen), inputs)
                go_on = go_on.copy() if go_on.ndim else np.full(len(chosen), go_on)
                _assign_together(inputs[: len(state)], results)
                if np.count_nonzero(go_on) < len(chosen):
                    break
            if index is not ...:
                for output, value in zip(state, inputs, strict=False):
                    output[index] = value
            chosen = chosen[go_on]

    def run_count_up(self, block: Block, stop: np.ndarray, state: Any, captured: Any) -> None:
        """Run a counted loop on all the bodies."""
        for index in range(int(stop)):
            inputs = (*state, np.array(index, stop.dtype), *captured)
            _assign_together(state, self._enter(block).run(self.rows, self.count, inputs))


class _Plan:
    """One block as a list of calls, whose results go into a small set of reused rows. Kernels share it."""

    def __init__(self, block: Block) -> None:
        self._slot_of = {node: slot for slot, node in enumerate(block.arguments + block.captured())}
        self.uniform = [node.uniform for node in self._slot_of]  # of the inputs, which have the first slots
        self.slots: list[Any] = [None] * len(self._slot_of)  # what is the same in every routine
        self.routine_slot, self.index_slot = self._new_slot(None), self._new_slot(None)
        self.shared: dict[int, np.dtype] = {}  # the slots of results that all bodies share
        self.registers: dict[np.dtype, list[int]] = {}  # the first of two slots, which each uses in turn
        self._twins: dict[int, int] = {}
        self._free: dict[np.dtype, list[int]] = {}
        self.calls: list[tuple[Callable[..., Any], Callable[[list[Any]], Any]]] = []
        self.views: dict[str, list[tuple[int, Any]]] = {}  # for each table: slots, and what they show
        self.read_slots: list[int] = []
        self._plan(block)
        self.result_slots = self._slots_of(block.results)

    def _plan(self, block: Block) -> None:
        needs = [node.needs() for node in block.body]
        last_use = {used: position for position, nodes in enumerate(needs) for used in nodes}
        last_use.update(dict.fromkeys(block.results, len(needs)))
        written = [node.written() for node in block.body]
        for position, node in enumerate(block.body):
            dying = [used for used in dict.fromkeys(needs[position]) if last_use[used] == position]
            if isinstance(node.op, Operation):
                self._plan_operation(node, node.op, dying)
                continue
            if node.op is Form.READ:
                later = written[position : last_use[node] + 1]
                self._read(node, copy=any(node.detail.name in names for names in later))
            else:
                getattr(self, f"_{node.op.name.lower()}")(node)
            self._release(dying)

    def _plan_operation(self, node: Node, operation: Operation, dying: list[Node]) -> None:
        operands = node.operands
        if operation.unfused:
            last = operation.unfused(
                lambda op, *pair: Node(op, pair, node.dtype, uniform=all(x.uniform for x in pair)), *operands
            )
            (product,) = set(last.operands) - set(operands)
            self._plan_operation(product, product.op, [used for used in dying if used is not operands[2]])
            dying = [product, *(used for used in dying if used is operands[2])]
            operation, operands = last.op, last.operands
        slots = self._slots_of(operands)
        self._release(dying)  # first, so that the result can overwrite an operand
        self._call(operation.numpy, *slots, self._place(node))

    def _constant(self, node: Node) -> None:
        with np.errstate(over="ignore"):
            self._slot_of[node] = self._new_slot(np.array(float(node.detail)).astype(node.dtype))

    def _step_index(self, node: Node) -> None:
        self._slot_of[node] = self.index_slot

    def _read(self, node: Node, copy: bool) -> None:
        slot = self._slot_of[node] = self._new_slot(None)
        self.read_slots.append(slot)
        name, offset, width = node.detail

        def read_row(routine: _Routine, base: Any = 0) -> None:
            row = routine.arrays[name][offset + int(base)][routine.rows]
            routine.slots[slot] = row.copy() if copy else row

        def read_column(routine: _Routine, base: Any = None) -> None:
            records = routine.arrays[name][... if base is None else int(base)]
            routine.slots[slot] = records[routine.rows, offset]

        def read_scratch(routine: _Routine, base: Any = 0) -> None:
            row = routine.scratch.arrays[name][offset + int(base)][routine.places]
            routine.slots[slot] = row.copy() if copy else row

        read = read_scratch if isinstance(name, Scratch) else read_column if width else read_row
        self._call(read, self.routine_slot, *self._slots_of(node.operands))

    def _write(self, node: Node) -> None:
        name, offset, width = node.detail

        def write_row(routine: _Routine, value: np.ndarray, base: Any = 0) -> None:
            routine.arrays[name][offset + int(base)][routine.rows] = value

        def write_columns(routine: _Routine, *values: np.ndarray) -> None:
            for column, value in zip(routine.arrays[name][routine.rows].T, values, strict=True):
                column[...] = value

        def write_scratch(routine: _Routine, value: np.ndarray, base: Any = 0) -> None:
            routine.scratch.arrays[name][offset + int(base)][routine.places] = value

        write: Any = write_scratch if isinstance(name, Scratch) else write_columns if width else write_row
        self._call(write, self.routine_slot, *self._slots_of(node.operands))

    def _gather(self, node: Node) -> None:
        name, offset, width = node.detail

        def gather(routine: _Routine, *values: np.ndarray) -> None:
            records = routine.arrays[name]
            chosen = records.take(values[width], 0, mode="clip") if node.base else records[routine.rows]
            for out, column in zip(values, chosen.T[offset : offset + width], strict=False):
                out[...] = column

        self._call(gather, self.routine_slot, *map(self._place, node.outputs), *self._slots_of(node.operands))

    def _scatter(self, node: Node) -> None:
        name, offset, width = node.detail

        def scatter(routine: _Routine, *values: np.ndarray) -> None:
            columns = np.empty((width, routine.count), node.dtype)
            for column, value in zip(columns, values, strict=False):
                column[...] = value
            routine.arrays[name][values[width] if node.base else routine.rows, offset : offset + width] = (
                columns.T
            )

        self._call(scatter, self.routine_slot, *self._slots_of(node.operands))

    def _lookup(self, node: Node) -> None:
        name, offset, _ = node.detail

        def take(routine: _Routine, base: np.ndarray, out: np.ndarray) -> None:
            out[...] = routine.arrays[name].take(base.astype(np.intp) + offset, mode="clip")

        if node.operands:
            self._call(take, self.routine_slot, *self._slots_of(node.operands), self._place(node))
        else:
            self._table(node)

    def _table(self, node: Node) -> None:
        name, offset, width = node.detail
        slot = self._slot_of[node] = self._new_slot(None)
        self.views.setdefault(name, []).append((slot, slice(offset, offset + width) if width else offset))

    def _when(self, node: Node) -> None:
        self._plan_inner(node, _Routine.run_when)

    def _repeat(self, node: Node) -> None:
        self._plan_inner(node, _Routine.run_repeat)

    def _count_up(self, node: Node) -> None:
        self._plan_inner(node, _Routine.run_count_up)

    def _plan_inner(self, node: Any, run: Callable[..., None]) -> None:
        block, size = node.block, len(node.outputs)

        def enter(routine: _Routine, control: np.ndarray, *values: np.ndarray) -> None:
            state = values[:size]
            for output, initial in zip(state, values[size : 2 * size], strict=True):
                output[...] = initial
            run(routine, block, control, state, values[2 * size :])

        control, *initial = self._slots_of(node.operands)
        outputs = [self._place(output) for output in node.outputs]
        self._call(enter, self.routine_slot, control, *outputs, *initial, *self._slots_of(block.captured()))

    def _call(self, function: Callable[..., Any], *slots: int) -> None:
        only = slots[0]
        self.calls.append((function, itemgetter(*slots) if slots[1:] else itemgetter(slice(only, only + 1))))

    def _slots_of(self, nodes: Sequence[Node]) -> list[int]:
        return [self._slot_of[node] for node in nodes]

    def _new_slot(self, content: Any) -> int:
        self.slots.append(content)
        return len(self.slots) - 1

    def _place(self, node: Node) -> int:
        """Give a value somewhere to live: a 0-d array if all bodies share it, or else a free row."""
        if node.uniform:
            slot = self._new_slot(None)
            self.shared[slot] = node.dtype
        elif self._free.get(node.dtype):
            slot = self._free[node.dtype].pop()
        else:
            slot, twin = self._new_slot(None), self._new_slot(None)
            self._twins.update({slot: twin, twin: slot})
            self.registers.setdefault(node.dtype, []).append(slot)
        self._slot_of[node] = slot
        return slot

    def _release(self, nodes: list[Node]) -> None:
        for node in nodes:
            if self._slot_of[node] in self._twins:
                self._free.setdefault(node.dtype, []).append(self._twins[self._slot_of[node]])


def _assign_together(targets: Sequence[np.ndarray], values: Sequence[np.ndarray]) -> None:
    # A loop may hand one part of its state on as another, which must not be overwritten first.
    identities = set(map(id, targets))
    values = [value.copy() if id(value) in identities else value for value in values]
    for target, value in zip(targets, values, strict=True):
        target[...] = value
