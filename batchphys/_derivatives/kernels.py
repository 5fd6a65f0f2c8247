"""A step as a function of its fields, and the kernels that carry derivatives through it."""

import functools
from typing import Any, NamedTuple

import numpy as np

from .._formulas.steering import Input, turn_at
from .._trace.function import Function, source_in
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
    rows = (
        [((x.name, i), x.dtype) for x in slots for i in range(x.width)] for slots in (stepping.changed, kept)
    )
    return Function.of_program(stepping.program, *rows, stepping.most_passes)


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

    The segment is run again first, and its states are kept on the stack. The `framed` fields have cotangents
    at each frame, and the `wanted` inputs get a row of gradients for each of their turns in the segment.
    """
    trace, function, (state, results) = memory.trace, function_of(stepping), stepping[2:4]
    origin, every, first, length = memory.lookup(SEGMENT, 4, dtype=WIDE)
    tapes = [Slot(Scratch(f"tape {name}", longest * width), width, dtype) for name, width, dtype in state]
    parameters = _read(memory, stepping.parameters)
    unused = tuple(
        trace.symbol(0.0, x.dtype) if x.dtype != MASK else trace.symbol(False)
        for x in results
        for _ in range(x.width)
    )

    def arguments(now: Any, step: Real) -> list[Any]:
        return leaves((now, unused, parameters, _inputs(memory, stepping, step)))

    def record(index: Real, now: tuple[Any, ...]) -> tuple[Any, ...]:
        for (tape, width, dtype), rows in zip(tapes, now, strict=True):
            memory.write(tape, rows, base=index * float(width), dtype=dtype)
        later = iter(function(source_in(trace, first + index), arguments(now, first + index)))
        return mapped(lambda _: next(later), now)

    def rewind(count: Real, adjoints: tuple[Any, Any]) -> tuple[Any, Any]:
        index = length - 1.0 - count
        step, (own, of_parameters) = first + index, adjoints
        frame = floor((step + 1.0 - origin) / every)

        def with_cotangents() -> tuple[Any, ...]:
            return tuple(
                tuple(
                    map(
                        sum,
                        zip(rows, memory.read_interleaved(COTANGENT + name, width, base=frame), strict=True),
                    )
                )
                if name in framed
                else rows
                for (name, width, _), rows in zip(varying, own, strict=True)
            )

        if framed:
            own = when(frame * every == step + 1.0 - origin, with_cotangents, own)
        now = tuple(
            memory.read_rows(tape, width, base=index * float(width), dtype=x) for tape, width, x in tapes
        )
        places = [
            (_turn(memory, x, step) - _turn(memory, x, first)) * float(slot.width)
            for slot, x in stepping.inputs
        ]
        of_inputs = tuple(
            memory.read_rows(ADJOINT + name, width, base=place) if name in wanted else (None,) * width
            for ((name, width, _), _), place in zip(stepping.inputs, places, strict=True)
        )
        given = dict(zip(varying, own, strict=True))
        cotangents = leaves(tuple(given.get(slot, (0.0,) * slot.width) for slot in stepping.changed))
        totals = tuple((0.0 if slot in given else None,) * slot.width for slot in stepping.changed)
        totals = (totals, of_parameters, of_inputs)
        found = iter(
            function.pull_back(source_in(trace, step), arguments(now, step), cotangents, leaves(totals))
        )
        earlier, of_parameters, of_inputs = mapped(lambda _: next(found), totals)
        for (slot, _), rows, place in zip(stepping.inputs, of_inputs, places, strict=True):
            if slot.name in wanted:
                memory.write(ADJOINT + slot.name, rows, base=place)
        return tuple(
            rows for slot, rows in zip(stepping.changed, earlier, strict=True) if slot in given
        ), of_parameters

    varying = tuple(slot for slot in stepping.changed if slot.dtype != MASK)
    count_up(length, record, _read(memory, state))
    adjoints = _read(memory, varying, ADJOINT), _read(memory, stepping.parameters, ADJOINT)
    _write(memory, (*varying, *stepping.parameters), count_up(length, rewind, adjoints), ADJOINT)
