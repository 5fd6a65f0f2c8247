"""Cut a trace at its pauses, and carry values across the cuts."""

import numpy as np

from .nodes import Block, Form, Node, Pause, Place, Scratch
from .operations import COSTLY, Operation


def carried_name(dtype: np.dtype) -> str:
    """Return the array that takes values of a type across a pause."""
    return f"carried_{dtype}"


def cut(whole: Block) -> tuple[list[Block], list[Pause], dict[np.dtype, int]]:
    """Return the blocks between the pauses, the pauses, and the rows that each carried array needs."""
    blocks, pauses = [Block()], []
    for node in whole.body:
        if node.op is Form.PAUSE:
            blocks.append(Block())
            pauses.append(node.detail)
        else:
            blocks[-1].body.append(node)
    _refuse_stale_scratch(blocks)
    changing = {name for pause in pauses for name in pause.changes}
    changing.update(name for block in blocks[:-1] for node in block.body for name in node.written())
    return blocks, pauses, _carry_across(blocks, _repeatable(whole, changing))


def _refuse_stale_scratch(blocks: list[Block]) -> None:
    """Refuse scratch that one block reads and an earlier one writes. Each block may have its own."""
    written: set[str] = set()
    for block in blocks:
        uses = [
            node for node in block.walk() if type(node.detail) is Place and type(node.detail.name) is Scratch
        ]
        if any(node.op is Form.READ and node.detail.name in written for node in uses):
            raise TypeError("scratch rows do not last through a pause")
        written.update(node.detail.name for node in uses if node.op is Form.WRITE)


def _repeatable(whole: Block, changing: set[str]) -> dict[Node, None]:
    """Return, in order, the arithmetic on unchanged arrays. It is cheaper than a trip through memory."""
    found: dict[Node, None] = {}
    for node in whole.body:
        if node.op in (Form.LOOKUP, Form.TABLE) and node.detail.name in changing:
            raise TypeError(f"the table {node.detail.name!r} must not change in a pause")
        if isinstance(node.op, Operation):
            fit = node.uniform or node.op.cost <= COSTLY
        elif node.op is Form.READ:
            fit = node.detail.name not in changing
        else:
            fit = not (node.block or node.outputs)
        if fit and all(operand in found for operand in node.operands):
            found[node] = None
    return found


def _carry_across(blocks: list[Block], repeatable: dict[Node, None]) -> dict[np.dtype, int]:
    """Make each block work out again, or read from the carried arrays, what earlier ones made."""
    home = {
        made: i for i, block in enumerate(blocks) for node in block.body for made in (node, *node.outputs)
    }
    # For each row of a carried array, the earliest block that writes it. Blocks are visited last to first.
    first_write: dict[np.dtype, list[int]] = {}
    places: dict[Node, Place] = {}

    def carried(node: Node, reader: int) -> Node:
        if node not in places:
            rows = first_write.setdefault(node.dtype, [])
            # A block reads before it writes, so a row is free if nothing writes it before the reader.
            row = next((row for row, writer in enumerate(rows) if writer >= reader), len(rows))
            rows[row : row + 1] = [home[node]]
            places[node] = Place(carried_name(node.dtype), row)
            blocks[home[node]].body.append(Node(Form.WRITE, (node,), node.dtype, places[node]))
        return Node(Form.READ, (), node.dtype, places[node])

    for reader in range(len(blocks) - 1, 0, -1):
        block = blocks[reader]
        captured = block.captured()
        wanted = set(captured)
        for node in reversed(repeatable):
            if node in wanted:
                wanted.update(node.operands)
        reads = {node: carried(node, reader) for node in captured if node not in repeatable}
        for node in block.walk():
            node.operands = tuple(reads.get(operand, operand) for operand in node.operands)
            if node.block:
                node.block.results = [reads.get(result, result) for result in node.block.results]
        block.body[:0] = [*reads.values(), *(node for node in repeatable if node in wanted)]
    return {dtype: len(rows) for dtype, rows in first_write.items()}
