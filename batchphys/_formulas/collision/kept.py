"""Tuples that each lane keeps in rows of its own, from one pass of the solver to the next."""

from collections.abc import Mapping
from typing import Any

from ..._trace.memory import Memory
from ..._trace.ops import leaves, mapped

KEPT = object()  # in a blank, a number that has a row. Any other is the same for all lanes


class KeptRows:
    """Each tuple has an array, and a *blank* that gives its shape."""

    def __init__(self, memory: Memory, blanks: Mapping[str, Any]) -> None:
        self.memory, self._blanks = memory, blanks

    def read(self, name: str) -> Any:
        """Return a tuple that is kept."""
        rows = iter(range(len(leaves(self._blanks[name]))))
        return mapped(lambda x: self.memory.read(name, next(rows)) if x is KEPT else x, self._blanks[name])

    def trimmed(self, name: str, values: Any) -> Any:
        """Return a tuple with the blank's own numbers where nothing is kept."""
        return mapped(lambda x, value: value if x is KEPT else x, self._blanks[name], values)

    def write(self, name: str, values: Any) -> None:
        """Keep one."""
        pairs = zip(leaves(self._blanks[name]), leaves(values), strict=True)
        self.memory.write(name, tuple(value for x, value in pairs if x is KEPT))


def all_kept(tree: Any) -> Any:
    """Return the blank of a tuple that has a row for every number."""
    return mapped(lambda _: KEPT, tree)


def count_rows(blanks: Mapping[str, Any]) -> dict[str, int]:
    """Return how many rows each array needs."""
    return {name: sum(x is KEPT for x in leaves(tree)) for name, tree in blanks.items()}
