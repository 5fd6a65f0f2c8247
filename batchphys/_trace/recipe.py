"""A short trace as plain data, which can be compared, pickled, and replayed on symbols or on NumPy rows."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import tidy
from .nodes import Block, Form, Node, Place
from .operations import MASK, Operation
from .ops import trace_of, when
from .symbols import Trace

Source = Callable[[Form, Place, np.dtype], Any]  # gives what a recipe reads or looks up


class _Instruction(NamedTuple):
    made: tuple[int, ...]
    op: Operation | Form
    operands: tuple[int, ...]
    dtype: np.dtype  # of the last operand, or if there is none, of the result
    detail: Any  # for a branch: its own recipe, and whether it is rare


class Recipe(NamedTuple):
    """Arithmetic and branches, with no loop and no write. Values go by number."""

    instructions: tuple[_Instruction, ...]
    results: tuple[int, ...]

    @classmethod
    def of(cls, trace: Trace, results: Sequence[Any]) -> "Recipe":
        """Return what it takes to work out `results`."""
        trace.top.results = [trace.node(result) for result in results]
        tidy.prune(trace.top)
        numbers: dict[Node, int] = {}

        def numbered(nodes: Sequence[Node]) -> tuple[int, ...]:
            return tuple(numbers.setdefault(node, len(numbers)) for node in nodes)

        def written(block: Block) -> Recipe:
            instructions = []
            for node in block.body:
                detail = (written(node.block), node.block.rare) if node.block else node.detail
                made, dtype = numbered(node.outputs or [node]), (node, *node.operands)[-1].dtype
                instructions.append(_Instruction(made, node.op, numbered(node.operands), dtype, detail))
            return cls(tuple(instructions), numbered(block.results))

        return written(trace.top)

    def replay(self, source: Source, values: dict[int, Any] | None = None) -> tuple[Any, ...]:
        """Return the results, as symbols or as rows, whichever `source` gives."""
        known = {} if values is None else values
        for made, op, numbers, dtype, detail in self.instructions:
            operands = [known[number] for number in numbers]
            results: Sequence[Any]
            if isinstance(op, Operation):
                results = [_applied(op, operands, dtype)]
            elif op is Form.WHEN:
                inner, rare = detail
                mask, *otherwise = operands
                results = when(
                    mask, functools.partial(inner.replay, source, known), tuple(otherwise), rare=rare
                )
            elif op is Form.CONSTANT:
                results = [bool(float(detail)) if dtype == MASK else float(detail)]
            else:
                results = [source(op, detail, dtype)]
            known.update(zip(made, results, strict=True))
        return tuple(known[number] for number in self.results)


def _applied(operation: Operation, operands: list[Any], dtype: np.dtype) -> Any:
    if trace := trace_of(operands):
        with trace.setting(zero_is_absent=False):
            return trace.apply(operation, *operands, dtype=dtype)
    with np.errstate(all="ignore"):
        result = operation.numpy(*operands)
    # A Python number takes the type of what it meets, and lets the tracer see that it is 0 or 1.
    return np.asarray(result).item() if np.ndim(result) == 0 else result
