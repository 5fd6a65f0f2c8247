"""Run a program as masked NumPy operations on blocks of bodies that fit in the cache."""

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from .._support.interrupts import uninterrupted
from .._trace.graph import Block, Symbol
from .._trace.program import Program
from .kernel import Kernel
from .rows import allocate_rows

_BLOCK_BYTES = 40_000  # of one row; a step's few dozen temporaries then stay near the core


def _where(mask: np.ndarray, chosen: np.ndarray, otherwise: np.ndarray, out: np.ndarray) -> None:
    out[...] = np.where(mask, chosen, otherwise)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "and": np.logical_and,
    "or": np.logical_or,
    "not": np.logical_not,
    "where": _where,
    "minimum": lambda a, b, out: np.minimum(a, b, out=out),
    "maximum": lambda a, b, out: np.maximum(a, b, out=out),
}
_AFTER_PRODUCT = {"multiply_add": np.add, "multiply_subtract": np.subtract, "subtract_product": np.subtract}


class NumpyKernel(Kernel):
    """A kernel that needs only NumPy. It ignores `threads`."""

    seconds_per_operation = 1e-9
    overhead_bodies = 2000

    def __init__(self, program: Program, threads: int | None = None) -> None:
        super().__init__(program, threads)
        self._routine = _Routine(program.block, program.dtype, self.arrays)

    def unbind(self) -> None:
        """Let go of all arrays, and of the views of them."""
        super().unbind()
        self._routine.forget_reads()

    def __del__(self) -> None:
        self._routine.dismantle()

    def run(self, count: int, steps: int = 1) -> None:
        """Run the program `steps` times on the first `count` bodies."""
        blocks = -(-count * self.program.dtype.itemsize // _BLOCK_BYTES)
        # Masked-off lanes may overflow, and a NaN in one body must not trouble the rest.
        with uninterrupted(), np.errstate(all="ignore"):
            for block in range(blocks):
                start, stop = block * count // blocks, (block + 1) * count // blocks
                for _ in range(steps):
                    self._routine.run(slice(start, stop), stop - start, ())
            if "tally" in self.arrays:
                self.arrays["tally"] += steps


class _Routine:
    """One block as a list of calls, whose results go into a small set of reused rows."""

    def __init__(self, block: Block, dtype: np.dtype, arrays: dict[str, np.ndarray]) -> None:
        self._dtype, self._arrays = dtype, arrays
        self.captured = block.captured()
        self._slot_of = {symbol: slot for slot, symbol in enumerate(block.arguments + self.captured)}
        self._slots: list[Any] = [None] * len(self._slot_of)
        self._registers: dict[bool, list[int]] = {False: [], True: []}  # slots of numbers, and of masks
        self._free: dict[bool, list[int]] = {False: [], True: []}
        self._calls: list[tuple[Callable[..., Any], Callable[[list[Any]], Any]]] = []
        self._storage: dict[bool, np.ndarray] = {}
        self._read_slots: list[int] = []
        self._inner: list[_Routine] = []
        self._rows: Any = None
        self._count = self._capacity = 0
        self._plan(block)
        self._result_slots = [self._slot_of[result] for result in block.results]

    def run(self, rows: slice | np.ndarray, count: int, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Run on `count` bodies. The results are overwritten by the next run."""
        slots = self._slots
        if count != self._count:
            self._resize(count)
        self._rows = rows
        slots[: len(inputs)] = inputs
        for function, pick in self._calls:
            function(*pick(slots))
        return [slots[slot] for slot in self._result_slots]

    def forget_reads(self) -> None:
        """Drop the views that the last run read through."""
        for slot in self._read_slots:
            self._slots[slot] = None

    def dismantle(self) -> None:
        """Break the cycles through the calls, which would keep a world's memory until a rare collection."""
        self._calls.clear()
        for inner in self._inner:
            inner.dismantle()

    def _resize(self, count: int) -> None:
        for is_mask, registers in self._registers.items():
            if count > self._capacity:
                self._storage[is_mask] = allocate_rows(
                    len(registers), count, bool if is_mask else self._dtype
                )
            for slot, row in zip(registers, self._storage[is_mask][:, :count], strict=True):
                self._slots[slot] = row
        self._count, self._capacity = count, max(count, self._capacity)

    def _plan(self, block: Block) -> None:
        needs = [symbol.needs() for symbol in block.body]
        last_use = {used: position for position, symbols in enumerate(needs) for used in symbols}
        last_use.update(dict.fromkeys(block.results, len(needs)))
        written = [
            {s.detail.name for s in Block(body=[symbol]).walk() if s.op == "write"} for symbol in block.body
        ]
        for position, symbol in enumerate(block.body):
            dying = [used for used in dict.fromkeys(needs[position]) if last_use[used] == position]
            if symbol.op == "read":
                overwritten = any(
                    symbol.detail.name in names for names in written[position : last_use[symbol] + 1]
                )
                self._plan_read(symbol, copy=overwritten)
            elif symbol.block:
                self._plan_inner(symbol, symbol.block)
            elif symbol.op == "write":
                self._call(self._write, self._new_slot(symbol.detail), *self._slots_of(symbol.operands))
            elif symbol.op == "lookup":
                operands = self._slots_of(symbol.operands)
                self._call(self._lookup, self._new_slot(symbol.detail), self._place(symbol), *operands)
            elif symbol.op == "constant":
                self._slots[self._place(symbol)][...] = float(symbol.detail)
            else:
                self._plan_arithmetic(symbol, dying)
                continue
            self._release(dying)

    def _plan_arithmetic(self, symbol: Symbol, dying: list[Symbol]) -> None:
        operands = self._slots_of(symbol.operands)
        if symbol.op in _AFTER_PRODUCT:
            a, b, c = symbol.operands
            product = Symbol(symbol.trace, "multiply", (a, b), uniform=a.uniform and b.uniform)
            self._plan_arithmetic(product, [used for used in dying if used is not c])
            operands = self._slots_of((c, product) if symbol.op == "subtract_product" else (product, c))
            dying = [c, product] if c in dying else [product]
        self._release(dying)  # first, so that the result can overwrite an operand
        function = _AFTER_PRODUCT.get(symbol.op) or _FUNCTIONS.get(symbol.op) or getattr(np, symbol.op)
        self._call(function, *operands, self._place(symbol))

    def _plan_read(self, symbol: Symbol, copy: bool) -> None:
        slot = self._slot_of[symbol] = self._new_slot(None)
        self._read_slots.append(slot)
        name, offset, interleave = symbol.detail

        def read(_: None, base: Any = 0) -> None:
            array = self._arrays[name].T if interleave else self._arrays[name]
            row = array[offset + int(base)][self._rows]
            self._slots[slot] = row.copy() if copy else row

        self._call(read, self._new_slot(None), *self._slots_of(symbol.operands))

    def _write(self, place: Any, value: np.ndarray, base: Any = 0) -> None:
        self._arrays[place.name][place.offset + int(base)][self._rows] = value

    def _lookup(self, place: Any, out: np.ndarray, base: np.ndarray | None = None) -> None:
        table = self._arrays[place.name]
        if base is None:
            out[...] = table[place.offset]
        else:
            out[...] = table.take(base.astype(np.intp) + place.offset, mode="clip")

    def _plan_inner(self, symbol: Symbol, block: Block) -> None:
        inner = _Routine(block, self._dtype, self._arrays)
        self._inner.append(inner)
        run = {"when": self._when, "repeat": self._repeat, "count_up": self._count_up}[symbol.op]
        size = len(symbol.outputs)

        def enter(_: None, control: np.ndarray, *values: np.ndarray) -> None:
            state = values[:size]
            for output, initial in zip(state, values[size : 2 * size], strict=True):
                output[...] = initial
            run(inner, control, state, values[2 * size :])

        control, *initial = self._slots_of(symbol.operands)
        outputs = [self._place(output) for output in symbol.outputs]
        self._call(enter, self._new_slot(None), control, *outputs, *initial, *self._slots_of(inner.captured))

    def _subset(self, chosen: np.ndarray, values: Sequence[np.ndarray]) -> tuple[Any, Any, list[np.ndarray]]:
        """Return an index of the chosen bodies, their rows in the world, and their share of `values`."""
        if len(chosen) == self._count:
            return ..., self._rows, list(values)
        rows = chosen + self._rows.start if isinstance(self._rows, slice) else self._rows[chosen]
        return chosen, rows, [value.take(chosen) if value.ndim else value for value in values]

    def _active(self, mask: np.ndarray) -> np.ndarray:
        return mask.nonzero()[0] if mask.ndim else np.arange(self._count if mask else 0)

    def _when(self, inner: "_Routine", mask: np.ndarray, state: Any, captured: Any) -> None:
        chosen = self._active(mask)
        if len(chosen):
            index, rows, inputs = self._subset(chosen, captured)
            for output, result in zip(state, inner.run(rows, len(chosen), inputs), strict=True):
                output[index] = result

    def _repeat(self, inner: "_Routine", mask: np.ndarray, state: Any, captured: Any) -> None:
        chosen = self._active(mask)
        while len(chosen):
            index, rows, inputs = self._subset(chosen, (*state, *captured))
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

    def _count_up(self, inner: "_Routine", stop: np.ndarray, state: Any, captured: Any) -> None:
        for index in range(int(stop)):
            inputs = (*state, np.array(index, self._dtype), *captured)
            _assign_together(state, inner.run(self._rows, self._count, inputs))

    def _call(self, function: Callable[..., Any], *slots: int) -> None:
        only = slots[0]
        self._calls.append((function, itemgetter(*slots) if slots[1:] else itemgetter(slice(only, only + 1))))

    def _slots_of(self, symbols: Sequence[Symbol]) -> list[int]:
        return [self._slot_of[symbol] for symbol in symbols]

    def _new_slot(self, content: Any) -> int:
        self._slots.append(content)
        return len(self._slots) - 1

    def _place(self, symbol: Symbol) -> int:
        """Give a symbol somewhere to live: a 0-d array if all bodies share it, or else a free row."""
        if symbol.uniform:
            slot = self._new_slot(np.zeros((), bool if symbol.is_mask else self._dtype))
        elif self._free[symbol.is_mask]:
            slot = self._free[symbol.is_mask].pop()
        else:
            slot = self._new_slot(None)
            self._registers[symbol.is_mask].append(slot)
        self._slot_of[symbol] = slot
        return slot

    def _release(self, symbols: list[Symbol]) -> None:
        for symbol in symbols:
            if self._slot_of[symbol] in self._registers[symbol.is_mask]:
                self._free[symbol.is_mask].append(self._slot_of[symbol])


def _assign_together(targets: Sequence[np.ndarray], values: Sequence[np.ndarray]) -> None:
    # A loop may hand one part of its state on as another, which must not be overwritten first.
    identities = set(map(id, targets))
    values = [value.copy() if id(value) in identities else value for value in values]
    for target, value in zip(targets, values, strict=True):
        target[...] = value
