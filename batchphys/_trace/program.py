"""Trace a formula into verified programs, with a pause between each two."""

import collections
import functools
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import pauses, tidy
from .memory import Memory
from .nodes import Block, Form, Node, Place, Records, Scratch
from .operations import Operation
from .symbols import Trace
from .verify import verify

_LOOP_PASSES = 8  # a guess, for sizing batches
_RECORD_COST = 4  # of moving one number between a record and a lane, in additions


class Program:
    """Operations to run on every body, with no pause. It cannot be made unless it is sound."""

    def __init__(self, block: Block, dtype: np.dtype, may_flush: bool = False) -> None:
        self.block, self.dtype, self.may_flush = block, dtype, may_flush
        usages = verify(block)
        self.arrays = {name: usage for name, usage in usages.items() if not isinstance(name, Scratch)}
        self.scratch = {name: usage.dtype for name, usage in usages.items() if isinstance(name, Scratch)}
        self.written = frozenset(name for name, usage in self.arrays.items() if usage.written)
        self.has_records = any(isinstance(name, Records) for name in self.arrays)

    @functools.cached_property
    def cost(self) -> int:
        """Operations per body if every branch is taken."""
        return sum(cost for _, cost in _costs(self.block, worst=True))

    @functools.cached_property
    def usual_costs(self) -> collections.Counter[str]:
        """Operations per body by their label, with no rare branch taken, and open-ended loops run once."""
        totals: collections.Counter[str] = collections.Counter()
        for node, cost in _costs(self.block, worst=False):
            totals[node.label] += cost
        return totals

    def text(self) -> str:
        """Return a listing that differs whenever the program does."""
        numbers: dict[Node, int] = {}

        arrays: dict[str, Any] = {name: index for index, name in enumerate(self.arrays)}  # code has no names
        arrays.update({name: (arrays[name], name.width) for name in self.arrays if isinstance(name, Records)})
        arrays.update({name: (index, name.rows) for index, name in enumerate(self.scratch)})

        def listed(nodes: Iterable[Node]) -> list[int]:
            return [numbers.setdefault(node, len(numbers)) for node in nodes]

        lines = [f"{self.dtype} {self.may_flush}"]
        for node in self.block.walk():
            made = listed([node, *node.outputs])
            detail = (
                (arrays[node.detail.name], *node.detail[1:]) if type(node.detail) is Place else node.detail
            )
            lines.append(f"{made} = {node.op.name} {listed(node.operands)} {detail} {node.dtype.char}")
            if block := node.block:
                lines.append(
                    f"{listed(block.arguments)} {len(block.body)} {listed(block.results)} {block.rare} "
                    f"{block.gathered}"
                )
        return "\n".join(lines)


@dataclass(frozen=True, eq=False)
class Traced:
    """A formula as programs, and what Python is asked to do between each two."""

    programs: tuple[Program, ...]
    requests: tuple[Any, ...]
    carried_rows: dict[np.dtype, int]


def finish(trace: Trace) -> Traced:
    """Return the programs of a trace."""
    tidy.prune(trace.top)
    blocks, between, carried_rows = pauses.cut(trace.top)
    for block in blocks:
        tidy.prune(block)
        tidy.sink(block)
    programs = tuple(Program(block, trace.dtype, trace.may_flush) for block in blocks)
    return Traced(programs, tuple(pause.request for pause in between), carried_rows)


@functools.lru_cache(maxsize=256)
def trace_formula(formula: Callable[..., None], dtype: np.dtype, *options: Hashable) -> Traced:
    """Run `formula(memory, *options)` on symbols, and return what it did."""
    trace = Trace(dtype)
    formula(Memory(trace), *options)
    return finish(trace)


def _costs(block: Block, worst: bool) -> Iterator[tuple[Node, int]]:
    for node in block.body:
        if node.block and (worst or not node.block.rare):
            passes = _LOOP_PASSES if worst and node.op is Form.REPEAT else 1
            if node.op is Form.COUNT_UP and node.operands[0].op is Form.CONSTANT:
                passes = int(float(node.operands[0].detail))
            yield from ((inner, cost * passes) for inner, cost in _costs(node.block, worst))
        elif node.op in (Form.GATHER, Form.SCATTER):
            yield node, _RECORD_COST * node.detail.width
        elif not (node.uniform or node.block):
            yield node, node.op.cost if isinstance(node.op, Operation) else 1
