"""What a program is made of."""

from __future__ import annotations

import enum
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .operations import Operation


class Form(enum.Enum):
    """The nodes that are not elementwise. Each back end has a method for each, under the same name."""

    CONSTANT = enum.auto()  # the detail is its value, as text
    STEP_INDEX = enum.auto()  # how many steps the world has run before this one
    READ = enum.auto()  # of a `Place`; the operand, if any, is the base
    WRITE = enum.auto()  # the operands are the values, then the base, if any
    GATHER = enum.auto()  # a stretch of a record, as outputs; the operand, if any, is its index
    SCATTER = enum.auto()  # the operands are the values of such a stretch, then the index, if any
    LOOKUP = enum.auto()  # an entry of a table; the operand, if any, is the base
    TABLE = enum.auto()  # a stretch of a table, as the operand of an operation
    WHEN = enum.auto()  # the operands are the mask, then the outputs' values where it is not set
    REPEAT = enum.auto()  # the operands are the mask, then the first state
    COUNT_UP = enum.auto()  # the operands are the number of passes, then the first state
    # No back end meets these in a body.
    ARGUMENT = enum.auto()
    OUTPUT = enum.auto()
    PAUSE = enum.auto()


WRITING = (Form.WRITE, Form.SCATTER)


class Place(NamedTuple):
    """A row of a per-body array, or a stretch of a shared table or of a record."""

    name: str
    offset: int
    width: int = 0  # of a stretch; or, in an array laid out body by body, the values that each body has


class Scratch(str):
    """The name of rows that a kernel provides itself, and only for the bodies that it is working on.

    Whatever a program reads there, it must have written earlier in the same step.
    """

    rows: int

    def __new__(cls, name: str, rows: int) -> Scratch:
        scratch = super().__new__(cls, name)
        scratch.rows = rows
        return scratch


class Records(str):
    """The name of a C-contiguous (M, width) array, in which each lane may reach any record by its index."""

    width: int

    def __new__(cls, name: str, width: int) -> Records:
        records = super().__new__(cls, name)
        records.width = width
        return records


class Pause(NamedTuple):
    """Where Python takes over. It does `request`, and changes the named arrays."""

    request: Any
    changes: tuple[str, ...]


@dataclass(eq=False, slots=True)
class Node:
    """One operation, and the value per body that it gives."""

    op: Operation | Form
    operands: tuple[Node, ...]
    dtype: np.dtype
    detail: Any = None
    uniform: bool = False  # the same for every body
    block: Block | None = None
    outputs: tuple[Node, ...] = ()
    label: str = ""  # whose work it is, for the profiler

    def needs(self) -> list[Node]:
        """Return every node that must be known before this one runs."""
        return [*self.operands, *(self.block.captured() if self.block else ())]

    def walk(self) -> Iterator[Node]:
        """Yield this node, then those inside it."""
        yield self
        if self.block:
            yield from self.block.walk()

    def written(self) -> set[str]:
        """Return the arrays that running this node changes."""
        return {node.detail.name for node in self.walk() if node.op in WRITING}

    @property
    def base(self) -> Node | None:
        """What a read, a write or a lookup adds to its offset; or the index of a record."""
        values = max(self.detail.width, 1) if self.op in WRITING else 0
        return self.operands[values] if len(self.operands) > values else None


@dataclass(eq=False)
class Block:
    """A straight run of nodes: a whole program, or the inside of a branch or a loop."""

    arguments: list[Node] = field(default_factory=list)
    body: list[Node] = field(default_factory=list)
    results: list[Node] = field(default_factory=list)
    rare: bool = False  # a branch that few bodies take in few steps
    gathered: bool = False  # a long branch, for which it pays to bring together the bodies that take it

    def walk(self) -> Iterator[Node]:
        """Yield every node in order, those of inner blocks included."""
        for node in self.body:
            yield node
            if node.block:
                yield from node.block.walk()

    def captured(self) -> list[Node]:
        """Return the nodes that the block uses but does not define."""
        defined = {*self.arguments, *self.body, *(out for node in self.body for out in node.outputs)}
        used = [operand for node in self.body for operand in node.needs()] + self.results
        return [node for node in dict.fromkeys(used) if node not in defined]
