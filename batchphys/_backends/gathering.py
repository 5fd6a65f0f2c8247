"""Plan how a vector stops at a gathered branch, and goes on later."""

from typing import NamedTuple

from .._trace.nodes import Block, Form, Node, Place, Scratch
from .._trace.operations import MASK
from .._trace.program import Program

# Each waiting vector keeps its values on the stack. With more than this, they could fill that of a thread.
_MOST_VALUES = 256


class Gathering(NamedTuple):
    """A program's gathered branch, and the values on either side of it."""

    path: tuple[Node, ...]  # the branches and loops that hold it, outermost first, and then itself
    literals: list[Node]  # what the branch makes again for itself
    inputs: list[Node]  # what it is handed for each body
    shared: list[Node]  # and what it is handed once for all
    kept: list[Node]  # what is needed after it. A loop stands for its own mask of active lanes


def plan_gathering(program: Program) -> Gathering | None:
    """Return the plan for the first gathered branch. With None, any such branch runs as a plain one."""
    path = _path_in(program.block)
    if not path or not _can_move(program, path[-1]):
        return None
    branch = path[-1]
    assert branch.block
    captured = branch.block.captured()
    literals = [node for node in captured if _is_literal(node)]
    inputs = [node for node in captured if not node.uniform]
    shared = [node for node in captured if node.uniform and node not in literals]
    kept = _kept(program.block, path)
    if len({*inputs, *kept, *branch.outputs}) > _MOST_VALUES:
        return None
    return Gathering(path, literals, inputs, shared, kept)


def made_by(nodes: list[Node]) -> list[Node]:
    """Return the values that a run of nodes leaves behind."""
    return [made for node in nodes for made in (node.outputs if node.block else (node, *node.outputs))]


def _path_in(block: Block) -> tuple[Node, ...]:
    for node in block.body:
        if node.block and node.block.gathered:
            return (node,)
        if node.block and node.op is not Form.COUNT_UP and (inner := _path_in(node.block)):
            return node, *inner
    return ()


def _can_move(program: Program, branch: Node) -> bool:
    """Say whether a body can take the branch in another lane, while other vectors use the scratch."""
    inside = set(branch.walk())
    for node in program.block.walk():
        is_per_body = type(node.detail) is Place and node.op not in (Form.LOOKUP, Form.TABLE)
        if is_per_body and (node.detail.width if node in inside else isinstance(node.detail.name, Scratch)):
            return False
    return not branch.operands[0].uniform


def _is_literal(node: Node) -> bool:
    """Say whether it is free to have again. Any other constant would be made and put away in each call."""
    return node.op is Form.TABLE or (
        node.op is Form.CONSTANT and (node.dtype == MASK or float(node.detail) == 0)
    )


def _kept(whole: Block, path: tuple[Node, ...]) -> list[Node]:
    known: list[Node] = []
    needed: set[Node] = set()
    block = whole
    for holder in path:
        place = block.body.index(holder)
        known += made_by(block.body[:place])
        needed.update(block.results, *(node.needs() for node in block.body[place + 1 :]))
        assert holder.block
        block = holder.block
        if holder.op is Form.REPEAT:
            known += holder, *block.arguments
            needed.update((holder, *block.arguments, *block.captured()))
        elif holder is not path[-1]:
            needed.update(holder.operands)
    return [node for node in known if node in needed and not node.uniform]
