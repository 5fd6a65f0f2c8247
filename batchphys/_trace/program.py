"""Trace a formula, drop what it does not need, and cut it into programs at its pauses."""

import functools
from collections.abc import Callable, Hashable
from dataclasses import dataclass

import numpy as np

from .graph import Block, Symbol, Trace
from .memory import Memory, Place

CARRIED = "carried"  # the array that takes numbers across a pause
CARRIED_MASKS = "carried_masks"
_LOOP_PASSES = 8  # a guess, for sizing batches and choosing threads
_TRIGONOMETRY_COST = 100


@dataclass(frozen=True, eq=False)
class Program:
    """Operations to run on every body, with no pause."""

    block: Block
    dtype: np.dtype

    @functools.cached_property
    def arrays(self) -> tuple[str, ...]:
        """The names of the arrays and tables that it uses."""
        return tuple(dict.fromkeys(s.detail.name for s in self.block.walk() if isinstance(s.detail, Place)))

    @functools.cached_property
    def written(self) -> frozenset[str]:
        """The names of the arrays that it changes."""
        return frozenset(s.detail.name for s in self.block.walk() if s.op == "write")

    @functools.cached_property
    def cost(self) -> int:
        """Operations per body if every branch is taken."""
        return _cost(self.block, worst=True)

    @functools.cached_property
    def usual_cost(self) -> int:
        """Operations per body, with loops run once and trigonometry as cheap as the rest."""
        return _cost(self.block, worst=False)

    def text(self) -> str:
        """Return a listing that differs whenever the program does."""
        numbers: dict[Symbol, int] = {}

        def listed(symbols: list[Symbol] | tuple[Symbol, ...]) -> list[int]:
            return [numbers.setdefault(symbol, len(numbers)) for symbol in symbols]

        lines = [str(self.dtype)]
        for s in self.block.walk():
            lines.append(f"{listed([s, *s.outputs])} = {s.op} {listed(s.operands)} {s.detail} {s.is_mask}")
            if s.block:
                lines.append(f"{listed(s.block.arguments)} {len(s.block.body)} {listed(s.block.results)}")
        return "\n".join(lines)


@dataclass(frozen=True)
class Traced:
    """A formula as programs, with a pause between each two."""

    programs: tuple[Program, ...]
    pauses: tuple[float, ...]
    carried_rows: dict[str, int]


@functools.lru_cache(maxsize=256)
def trace_formula(formula: Callable[..., None], dtype: np.dtype, *options: Hashable) -> Traced:
    """Run `formula(memory, *options)` on symbols, and return what it did."""
    trace = Trace(dtype)
    formula(Memory(trace), *options)
    _prune(trace.top)
    pauses = [symbol.detail for symbol in trace.top.body if symbol.op == "pause"]
    blocks = [Block()]
    for symbol in trace.top.body:
        if symbol.op == "pause":
            blocks.append(Block())
        else:
            blocks[-1].body.append(symbol)
    carried_rows = _carry_across(blocks, {name for _, changes in pauses for name in changes})
    for block in blocks:
        _prune(block)
    programs = tuple(Program(block, dtype) for block in blocks)
    return Traced(programs, tuple(fraction for fraction, _ in pauses), carried_rows)


def _cost(block: Block, worst: bool) -> int:
    total = 0
    for symbol in block.body:
        if symbol.block:
            total += _cost(symbol.block, worst) * (_LOOP_PASSES if worst and symbol.op == "repeat" else 1)
        elif not symbol.uniform:
            total += _TRIGONOMETRY_COST if worst and symbol.op in ("sin", "cos") else 1
    return total


def _prune(block: Block) -> None:
    needed = set(block.results)
    kept = []
    for symbol in reversed(block.body):
        inside = [symbol, *(symbol.block.walk() if symbol.block else ())]
        if any(s.op in ("write", "pause") for s in inside) or needed.intersection([symbol, *symbol.outputs]):
            if symbol.block and symbol.op == "when":
                used = [i for i, output in enumerate(symbol.outputs) if output in needed]
                symbol.operands = (symbol.operands[0], *(symbol.operands[1 + i] for i in used))
                symbol.outputs = [symbol.outputs[i] for i in used]
                symbol.block.results = [symbol.block.results[i] for i in used]
            if symbol.block:
                _prune(symbol.block)
            needed.update(symbol.needs())
            kept.append(symbol)
    block.body = kept[::-1]


def _carry_across(blocks: list[Block], changing: set[str]) -> dict[str, int]:
    """Make each block work out again, or read from the carried arrays, what earlier ones made."""
    home = {made: i for i, block in enumerate(blocks) for s in block.body for made in (s, *s.outputs)}
    # For each row of a carried array, the earliest block that writes it. Blocks are visited last to first.
    first_write: dict[str, list[int]] = {CARRIED: [], CARRIED_MASKS: []}
    places: dict[Symbol, Place] = {}

    @functools.cache
    def is_repeatable(symbol: Symbol) -> bool:
        """Arithmetic on unchanged arrays is cheaper than a round trip through memory."""
        if symbol.op == "read":
            return symbol.detail.name not in changing
        return symbol.op != "output" and all(map(is_repeatable, symbol.operands))

    def fetch(symbol: Symbol, reader: int, prologue: dict[Symbol, Symbol]) -> None:
        if symbol in prologue:
            return
        if is_repeatable(symbol):
            for operand in symbol.operands:
                fetch(operand, reader, prologue)
            prologue[symbol] = symbol
            return
        if symbol not in places:
            name = CARRIED_MASKS if symbol.is_mask else CARRIED
            rows = first_write[name]
            # A block reads before it writes, so a row is free if nothing writes it before the reader.
            row = next((row for row, writer in enumerate(rows) if writer >= reader), len(rows))
            rows[row : row + 1] = [home[symbol]]
            places[symbol] = Place(name, row)
            blocks[home[symbol]].body.append(Symbol(symbol.trace, "write", (symbol,), places[symbol]))
        prologue[symbol] = Symbol(symbol.trace, "read", (), places[symbol], is_mask=symbol.is_mask)

    for reader in range(len(blocks) - 1, 0, -1):
        block = blocks[reader]
        prologue: dict[Symbol, Symbol] = {}
        for symbol in block.captured():
            fetch(symbol, reader, prologue)
        for symbol in block.walk():
            symbol.operands = tuple(prologue.get(operand, operand) for operand in symbol.operands)
            if symbol.block:
                symbol.block.results = [prologue.get(result, result) for result in symbol.block.results]
        block.body[:0] = prologue.values()
    return {name: len(rows) for name, rows in first_write.items()}
