"""Plan how a vector stops at a gathered branch, and goes on later."""

from typing import NamedTuple

from .._trace.nodes import Block, Form, Node, Place, Scratch
from .._trace.operations import DIVIDE, MASK, SQRT, Operation
from .._trace.program import Program

# Each waiting vector keeps its values on the stack. With more than this, they could fill that of a thread.
_MOST_VALUES = 256
_MOST_REPEATED = 6  # operations, which cost about as much as handing the branch one value


class Gathering(NamedTuple):
    """A program's gathered branch, and the values on either side of it."""

    path: tuple[Node, ...]  # the branches and loops that hold it, outermost first, and then itself
    repeated: list[Node]  # what the branch works out again for itself, in order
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
    repeated = _repeated(program.block, captured, _steady_reads(program.block, path))
    used = dict.fromkeys([*captured, *(operand for node in repeated for operand in node.operands)])
    literal = [node for node in used if _is_literal(node)]
    handed = [node for node in used if node not in (*literal, *repeated)]
    inputs, shared = ([node for node in handed if node.uniform == uniform] for uniform in (False, True))
    kept = _kept(program.block, path)
    if len({*inputs, *kept, *branch.outputs}) > _MOST_VALUES:
        return None
    return Gathering(path, literal + repeated, inputs, shared, kept)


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


def _repeated(whole: Block, captured: list[Node], steady: set[Node]) -> list[Node]:
    """Return, in order, the values of each body that the branch had better work out again."""
    order = {node: place for place, node in enumerate(made_by(list(whole.walk())))}
    had, repeated = set(captured), steady.intersection(captured)
    for node in sorted(had - repeated, key=lambda node: order.get(node, -1)):
        missing, work = [node], set[Node]()
        while missing and not node.uniform and len(work) <= _MOST_REPEATED and _is_cheap(missing[-1]):
            work.add(latest := missing.pop())
            missing += [x for x in latest.operands if not (x.uniform or x in had)]
        if not missing and len(work) <= _MOST_REPEATED:
            repeated |= work
            had |= work
    # The reads go together, since a packed vector makes them in one loop.
    return sorted(repeated, key=lambda node: (node not in steady, order[node]))


def _is_cheap(node: Node) -> bool:
    return isinstance(node.op, Operation) and node.op.cost == 1 and node.op not in (DIVIDE, SQRT)


def _steady_reads(whole: Block, path: tuple[Node, ...]) -> set[Node]:
    """Return the reads of rows that would give the same at the start of the branch."""
    steady: set[Node] = set()

    def forget(names: set[str]) -> None:
        steady.difference_update([read for read in steady if read.detail.name in names])

    block = whole
    for holder in path:
        for node in block.body[: block.body.index(holder)]:
            forget(node.written())
            if node.op is Form.READ and not node.detail.width:
                steady.add(node)
        if holder.op is Form.REPEAT:
            forget(holder.written())
        assert holder.block
        block = holder.block
    return steady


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
