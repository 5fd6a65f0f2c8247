"""Run a program as masked NumPy operations on blocks of bodies that fit in the cache."""

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from .._support.interrupts import uninterrupted
from .._trace.nodes import Block, Form, Node, Place, Scratch
from .._trace.operations import Operation
from .._trace.program import Program
from .kernel import Kernel
from .rows import allocate_rows

_BLOCK_BYTES = 40_000  # of one row; a step's few dozen temporaries then stay near the core


class NumpyKernel(Kernel):
    """A kernel that needs only NumPy. It ignores `threads`."""

    seconds_per_operation = 1e-9
    overhead_bodies = 2000

    def __init__(self, program: Program, threads: int | None = None) -> None:
        super().__init__(program, threads)
        self._index = np.zeros(())
        self._scratch = _ScratchRows(program)
        self._routine = _Routine(program.block, self.arrays, self._index, self._scratch)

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
        blocks = -(-count * self.program.dtype.itemsize // _BLOCK_BYTES)
        # Masked-off lanes may overflow, and a NaN in one body must not trouble the rest.
        with uninterrupted(), np.errstate(all="ignore"):
            for block in range(blocks):
                start, stop = block * count // blocks, (block + 1) * count // blocks
                self._scratch.serve(start, stop)
                for self._index[...] in range(first, first + steps):
                    self._routine.run(slice(start, stop), stop - start, ())
            self._tally += steps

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
    """One block as a list of calls, whose results go into a small set of reused rows."""

    def __init__(
        self, block: Block, arrays: dict[str, np.ndarray], step_index: np.ndarray, scratch: _ScratchRows
    ) -> None:
        self._arrays, self._index, self._scratch = arrays, step_index, scratch
        self.captured = block.captured()
        self._slot_of = {node: slot for slot, node in enumerate(block.arguments + self.captured)}
        self._uniform = [node.uniform for node in self._slot_of]
        self._slots: list[Any] = [None] * len(self._slot_of)
        self._registers: dict[np.dtype, list[int]] = {}
        self._free: dict[np.dtype, list[int]] = {}
        self._storage: dict[np.dtype, np.ndarray] = {}
        self._calls: list[tuple[Callable[..., Any], Callable[[list[Any]], Any]]] = []
        self._views: dict[str, list[tuple[int, Any]]] = {}  # for each table: slots, and what they show
        self._read_slots: list[int] = []
        self._inner: list[_Routine] = []
        self._rows: Any = None
        self._places: Any = None  # of those rows in the scratch
        self._count = self._capacity = 0
        self._plan(block)
        self._result_slots = [self._slot_of[result] for result in block.results]

    def run(self, rows: slice | np.ndarray, count: int, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Run on `count` bodies. The results are overwritten by the next run."""
        slots = self._slots
        if count != self._count:
            self._resize(count)
        self._rows = rows
        if self._scratch.arrays:
            self._places = self._scratch.places(rows)
        slots[: len(inputs)] = inputs
        for function, pick in self._calls:
            function(*pick(slots))
        return [slots[slot] for slot in self._result_slots]

    def view_table(self, name: str, table: np.ndarray) -> None:
        """Show fixed entries through views, so that looking them up takes no call."""
        for slot, index in self._views.get(name, ()):
            self._slots[slot] = table[index, ...]

    def forget_reads(self) -> None:
        """Drop the views that the last run read through."""
        for slot in (*range(len(self._uniform)), *self._read_slots):
            self._slots[slot] = None
        for inner in self._inner:
            inner.forget_reads()

    def dismantle(self) -> None:
        """Break the cycles through the calls, which would keep a world's memory until a rare collection."""
        self._calls.clear()
        for inner in self._inner:
            inner.dismantle()

    def _resize(self, count: int) -> None:
        for dtype, registers in self._registers.items():
            if count > self._capacity:
                self._storage[dtype] = allocate_rows(len(registers), count, dtype)
            for slot, row in zip(registers, self._storage[dtype][:, :count], strict=True):
                self._slots[slot] = row
        self._count, self._capacity = count, max(count, self._capacity)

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
            self._slots[self._place(node)][...] = float(node.detail)

    def _step_index(self, node: Node) -> None:
        self._slot_of[node] = self._new_slot(self._index)

    def _read(self, node: Node, copy: bool) -> None:
        slot = self._slot_of[node] = self._new_slot(None)
        self._read_slots.append(slot)
        name, offset, width = node.detail

        def read_row(_: None, base: Any = 0) -> None:
            row = self._arrays[name][offset + int(base)][self._rows]
            self._slots[slot] = row.copy() if copy else row

        def read_column(_: None, base: Any = None) -> None:
            self._slots[slot] = self._arrays[name][... if base is None else int(base)][self._rows, offset]

        def read_scratch(_: None, base: Any = 0) -> None:
            row = self._scratch.arrays[name][offset + int(base)][self._places]
            self._slots[slot] = row.copy() if copy else row

        read = read_scratch if isinstance(name, Scratch) else read_column if width else read_row
        self._call(read, self._new_slot(None), *self._slots_of(node.operands))

    def _write(self, node: Node) -> None:
        def write_row(place: Place, value: np.ndarray, base: Any = 0) -> None:
            self._arrays[place.name][place.offset + int(base)][self._rows] = value

        def write_columns(place: Place, *values: np.ndarray) -> None:
            for column, value in zip(self._arrays[place.name][self._rows].T, values, strict=True):
                column[...] = value

        def write_scratch(place: Place, value: np.ndarray, base: Any = 0) -> None:
            self._scratch.arrays[place.name][place.offset + int(base)][self._places] = value

        name, _, width = node.detail
        write: Any = write_scratch if isinstance(name, Scratch) else write_columns if width else write_row
        self._call(write, self._new_slot(node.detail), *self._slots_of(node.operands))

    def _lookup(self, node: Node) -> None:
        def take(place: Place, base: np.ndarray, out: np.ndarray) -> None:
            out[...] = self._arrays[place.name].take(base.astype(np.intp) + place.offset, mode="clip")

        if node.operands:
            self._call(take, self._new_slot(node.detail), *self._slots_of(node.operands), self._place(node))
        else:
            self._table(node)

    def _table(self, node: Node) -> None:
        name, offset, width = node.detail
        slot = self._slot_of[node] = self._new_slot(None)
        self._views.setdefault(name, []).append((slot, slice(offset, offset + width) if width else offset))

    def _when(self, node: Node) -> None:
        self._plan_inner(node, self._run_when)

    def _repeat(self, node: Node) -> None:
        self._plan_inner(node, self._run_repeat)

    def _count_up(self, node: Node) -> None:
        self._plan_inner(node, self._run_count_up)

    def _plan_inner(self, node: Any, run: Callable[..., None]) -> None:
        inner = _Routine(node.block, self._arrays, self._index, self._scratch)
        self._inner.append(inner)
        size = len(node.outputs)

        def enter(_: None, control: np.ndarray, *values: np.ndarray) -> None:
            state = values[:size]
            for output, initial in zip(state, values[size : 2 * size], strict=True):
                output[...] = initial
            run(inner, control, state, values[2 * size :])

        control, *initial = self._slots_of(node.operands)
        outputs = [self._place(output) for output in node.outputs]
        self._call(enter, self._new_slot(None), control, *outputs, *initial, *self._slots_of(inner.captured))

    def _subset(self, inner: "_Routine", chosen: np.ndarray, values: Sequence[np.ndarray]) -> tuple[Any, ...]:
        """Return an index of the chosen bodies, their rows in the world, and their share of `values`."""
        if len(chosen) == self._count:
            return ..., self._rows, list(values)
        rows = chosen + self._rows.start if isinstance(self._rows, slice) else self._rows[chosen]
        pairs = zip(values, inner._uniform, strict=True)
        return chosen, rows, [value if uniform else value.take(chosen) for value, uniform in pairs]

    def _active(self, mask: np.ndarray) -> np.ndarray:
        return mask.nonzero()[0] if mask.ndim else np.arange(self._count if mask else 0)

    def _run_when(self, inner: "_Routine", mask: np.ndarray, state: Any, captured: Any) -> None:
        chosen = self._active(mask)
        if len(chosen):
            index, rows, inputs = self._subset(inner, chosen, captured)
            for output, result in zip(state, inner.run(rows, len(chosen), inputs), strict=True):
                output[index] = result

    def _run_repeat(self, inner: "_Routine", mask: np.ndarray, state: Any, captured: Any) -> None:
        chosen = self._active(mask)
        while len(chosen):
            index, rows, inputs = self._subset(inner, chosen, (*state, *captured))
            while True:
                *results, go_on = inner.run(rows, len(chosen), inputs)
                go_on = np.broadcast_to(go_on, chosen.shape).copy()
                _assign_together(inputs[: len(state)], results)
                if not go_on.all():
                    break
            if index is not ...:
                for output, value in zip(state, inputs, strict=False):
                    output[index] = value
            chosen = chosen[go_on]

    def _run_count_up(self, inner: "_Routine", stop: np.ndarray, state: Any, captured: Any) -> None:
        for index in range(int(stop)):
            inputs = (*state, np.array(index, stop.dtype), *captured)
            _assign_together(state, inner.run(self._rows, self._count, inputs))

    def _call(self, function: Callable[..., Any], *slots: int) -> None:
        only = slots[0]
        self._calls.append((function, itemgetter(*slots) if slots[1:] else itemgetter(slice(only, only + 1))))

    def _slots_of(self, nodes: Sequence[Node]) -> list[int]:
        return [self._slot_of[node] for node in nodes]

    def _new_slot(self, content: Any) -> int:
        self._slots.append(content)
        return len(self._slots) - 1

    def _place(self, node: Node) -> int:
        """Give a value somewhere to live: a 0-d array if all bodies share it, or else a free row."""
        if node.uniform:
            slot = self._new_slot(np.zeros((), node.dtype))
        elif self._free.get(node.dtype):
            slot = self._free[node.dtype].pop()
        else:
            slot = self._new_slot(None)
            self._registers.setdefault(node.dtype, []).append(slot)
        self._slot_of[node] = slot
        return slot

    def _release(self, nodes: list[Node]) -> None:
        for node in nodes:
            if self._slot_of[node] in self._registers.get(node.dtype, ()):
                self._free.setdefault(node.dtype, []).append(self._slot_of[node])


def _assign_together(targets: Sequence[np.ndarray], values: Sequence[np.ndarray]) -> None:
    # A loop may hand one part of its state on as another, which must not be overwritten first.
    identities = set(map(id, targets))
    values = [value.copy() if id(value) in identities else value for value in values]
    for target, value in zip(targets, values, strict=True):
        target[...] = value
