"""Which nodes vary with which, and which may hold a NaN that is never used."""

from collections.abc import Callable, Collection, Iterator
from typing import Any

from . import operations as op
from .nodes import Block, Form, Node
from .operations import INDEX, MASK, Operation
from .rules import CHOOSING, rule_of

_MAY_FAIL = frozenset({op.DIVIDE, op.SQRT, *op.ELEMENTARY.values()})  # to give a finite result or slope


def edges(node: Node) -> Iterator[tuple[Node, Callable[..., Any]]]:
    """Yield the operands that an operation varies with, and the rule for each slope."""
    if isinstance(node.op, Operation) and node.dtype not in (MASK, INDEX):
        yield from ((x, rule) for x, rule in zip(node.operands, rule_of(node), strict=True) if rule)


def depending_on(block: Block, varying: set[Node]) -> set[Node]:
    """Add to some nodes all those that vary with them. The block must have no loop."""
    for node in block.body:
        if node.block:
            depending_on(node.block, varying)
            sides = zip(node.outputs, node.operands[1:], node.block.results, strict=True)
            varying.update(output for output, *either in sides if not varying.isdisjoint(either))
        elif any(x in varying for x, _ in edges(node)):
            varying.add(node)
    return varying


def surely_used(block: Block, roots: Collection[Node], *, all_take: bool = False) -> set[Node]:
    """Return the nodes whose values reach `roots` or a write, for every body that runs their block.

    With `all_take`, what a branch that is not rare surely uses counts as that outside it too.
    """
    found = set(roots)
    for node in reversed(block.body):
        if inner := node.block:
            results = [x for output, x in zip(node.outputs, inner.results, strict=False) if output in found]
            reached = surely_used(inner, results, all_take=all_take)
            found |= reached if all_take and not inner.rare else reached.difference(inner.captured())
        elif node.op is Form.WRITE:
            found.add(node.operands[0])
        elif node in found and node.op not in CHOOSING:
            found.update(x for x, _ in edges(node))
    return found


def doubtful(block: Block, used: Collection[Node]) -> set[Node]:
    """Return the nodes that may not be `used`, and that are or follow an operation that may fail."""
    found: set[Node] = set()
    for node in block.walk():
        if node.block:
            found.update(output for output in node.outputs if output not in used)
        elif node not in used and (node.op in _MAY_FAIL or not found.isdisjoint(node.operands)):
            found.add(node)
    return found
