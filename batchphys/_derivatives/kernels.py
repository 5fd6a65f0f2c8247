"""A step as a function of its fields, and the kernels that carry derivatives through it."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._formulas.algebra import Vector
from .._formulas.steering import Input, turn_at
from .._trace.function import Function, Row, source_in
from .._trace.memory import Memory
from .._trace.nodes import Scratch
from .._trace.operations import MASK, WIDE
from .._trace.ops import Real, count_up, floor, leaves, mapped, when
from .._trace.program import Program

TANGENT, ADJOINT, COTANGENT = "tangent ", "adjoint ", "cotangent "  # before the name of a field
# A float64 table: the run's first step, the steps between its frames, and a segment's first step and length.
SEGMENT = "segment"


class Slot(NamedTuple):
    """A field."""

    name: str
    width: int
    dtype: np.dtype


class Stepping(NamedTuple):
    """A program of one step, and the part that each field plays in it."""

    program: Program
    most_passes: int
    state: tuple[Slot, ...]  # what it changes and then reads, or what is asked for
    results: tuple[Slot, ...]  # what it only writes, as events do
    parameters: tuple[Slot, ...]  # those that vary, of the fields that it only reads
    inputs: tuple[tuple[Slot, Input], ...]  # each is a parameter of its own in each turn

    @property
    def changed(self) -> tuple[Slot, ...]:
        """The fields that the function gives."""
        return (*self.state, *self.results)


@functools.lru_cache(maxsize=32)
def function_of(stepping: Stepping) -> Function:
    """Return it as a function of the changed fields, the parameters and the inputs."""
    kept = (*stepping.parameters, *(slot for slot, _ in stepping.inputs))
    return Function.of_program(stepping.program, _rows(stepping.changed), _rows(kept), stepping.most_passes)


def _rows(slots: Sequence[Slot]) -> list[tuple[Row, np.dtype]]:
    return [((name, offset), dtype) for name, width, dtype in slots for offset in range(width)]


def _read(memory: Memory, slots: tuple[Slot, ...], prefix: str = "") -> tuple[Any, ...]:
    """Return the rows of fields, or with a prefix those of their derivatives, which masks do not have."""
    return tuple(
        (0.0,) * width if prefix and dtype == MASK else memory.read_rows(prefix + name, width, dtype=dtype)
        for name, width, dtype in slots
    )


def _write(memory: Memory, slots: tuple[Slot, ...], values: Any, prefix: str = "") -> None:
    remaining = iter(leaves(tuple(values)))
    for name, width, dtype in slots:
        rows = tuple(next(remaining) for _ in range(width))
        if not (prefix and dtype == MASK):
            memory.write(prefix + name, rows, dtype=dtype)


def _turn(memory: Memory, source: Input, step: Real) -> Real:
    return turn_at(memory, source.prefix, step)[0]


def _inputs(memory: Memory, stepping: Stepping, step: Real) -> tuple[Any, ...]:
    return tuple(
        source.values(memory, slot.width, _turn(memory, source, step)) for slot, source in stepping.inputs
    )


def forwards(memory: Memory, stepping: Stepping) -> None:
    """Take a step, and carry the tangents through it."""
    slots, inputs = (*stepping.changed, *stepping.parameters), _inputs(memory, stepping, memory.step_index())
    arguments = leaves((_read(memory, slots), inputs))
    tangents = leaves((_read(memory, slots, TANGENT), mapped(lambda _: 0.0, inputs)))
    results, changes = function_of(stepping).push_forward(source_in(memory.trace), arguments, tangents)
    _write(memory, stepping.changed, results)
    _write(memory, stepping.changed, changes, TANGENT)


def backwards(
    memory: Memory, stepping: Stepping, framed: frozenset[str], wanted: frozenset[str], longest: int
) -> None:
    """Take the adjoints from the end of a segment to its start, whose state the fields hold.

    The `framed` fields have cotangents at each frame, and the `wanted` inputs get rows of gradients for each
    of their turns in the segment.
    """
    segment = _Segment(memory, stepping, framed, wanted, longest)
    count_up(segment.length, segment.record, _read(memory, stepping.state))
    adjoints = _read(memory, segment.varying, ADJOINT), _read(memory, stepping.parameters, ADJOINT)
    adjoints = count_up(segment.length, segment.rewind, adjoints)
    _write(memory, (*segment.varying, *stepping.parameters), adjoints, ADJOINT)


class _Segment:
    """Some steps that are run again, with their states kept on the stack, and then taken backwards."""

    def __init__(
        self, memory: Memory, stepping: Stepping, framed: frozenset[str], wanted: frozenset[str], longest: int
    ) -> None:
        self._memory, self._stepping, self._framed, self._wanted = memory, stepping, framed, wanted
        self._origin, self._every, self._first, self.length = memory.lookup(SEGMENT, 4, dtype=WIDE)
        self._function, self._parameters = function_of(stepping), _read(memory, stepping.parameters)
        self._tapes = [x._replace(name=Scratch(f"tape {x.name}", longest * x.width)) for x in stepping.state]
        self.varying = tuple(slot for slot in stepping.changed if slot.dtype != MASK)

    def _arguments(self, state: Any, step: Real) -> list[Any]:
        """Nothing depends on the old values of the results."""
        memory, stepping = self._memory, self._stepping
        unused = tuple((memory.trace.symbol(0.0, x.dtype),) * x.width for x in stepping.results)
        return leaves((state, unused, self._parameters, _inputs(memory, stepping, step)))

    def record(self, index: Real, state: Any) -> Any:
        """Keep the state, and return the next."""
        memory, step = self._memory, self._first + index
        for (tape, width, dtype), rows in zip(self._tapes, state, strict=True):
            memory.write(tape, rows, base=index * float(width), dtype=dtype)
        return _like(state, self._function(source_in(memory.trace, step), self._arguments(state, step)))

    def rewind(self, count: Real, adjoints: tuple[Any, Any]) -> tuple[Any, Any]:
        """Take those of the varying fields and of the parameters back through one step."""
        memory, stepping, index = self._memory, self._stepping, self.length - 1.0 - count
        step = self._first + index
        state = tuple(
            memory.read_rows(x, n, base=index * float(n), dtype=dtype) for x, n, dtype in self._tapes
        )
        later = dict(zip(self.varying, self._with_frame(adjoints[0], step + 1.0), strict=True))
        bases = {
            slot: (_turn(memory, source, step) - _turn(memory, source, self._first)) * float(slot.width)
            for slot, source in stepping.inputs
            if slot.name in self._wanted
        }
        of_inputs = tuple(
            memory.read_rows(ADJOINT + x.name, x.width, base=bases[x]) if x in bases else (None,) * x.width
            for x, _ in stepping.inputs
        )
        totals = (
            tuple((0.0 if x in later else None,) * x.width for x in stepping.changed),
            adjoints[1],
            of_inputs,
        )
        cotangents = leaves(tuple(later.get(slot, (0.0,) * slot.width) for slot in stepping.changed))
        arguments = self._arguments(state, step)
        found = self._function.pull_back(source_in(memory.trace, step), arguments, cotangents, leaves(totals))
        earlier, of_parameters, of_inputs = _like(totals, found)
        for (slot, _), rows in zip(stepping.inputs, of_inputs, strict=True):
            if slot in bases:
                memory.write(ADJOINT + slot.name, rows, base=bases[slot])
        return tuple(
            x for slot, x in zip(stepping.changed, earlier, strict=True) if slot in later
        ), of_parameters

    def _with_frame(self, adjoints: Any, steps: Real) -> Any:
        """Add the cotangents of the frame that falls after so many steps, if one does."""
        frame = floor((steps - self._origin) / self._every)

        def added(slot: Slot, rows: Any) -> Any:
            if slot.name not in self._framed:
                return rows
            return tuple(
                Vector(rows) + self._memory.read_interleaved(COTANGENT + slot.name, slot.width, base=frame)
            )

        falls = frame * self._every == steps - self._origin
        return when(falls, lambda: tuple(map(added, self.varying, adjoints)), adjoints)


def _like(tree: Any, values: Sequence[Any]) -> Any:
    """Return the first few values in the shape of a tree."""
    remaining = iter(values)
    return mapped(lambda _: next(remaining), tree)
