"""What the back ends have in common: the interface of a kernel, and the layout of its arrays."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextvars import ContextVar

import numpy as np
from numpy.typing import DTypeLike

from .._trace.program import Program

PADDING = 64  # a kernel may read and write up to this many columns past the last body
_CACHE_LINE = 64
_PAGE = 4096
_stagger = itertools.count()

# Limits the threads of kernels run in this context: a worker shares its machine with other workers.
thread_cap = ContextVar("thread_cap", default=256)


def allocate_rows(rows: int, columns: int, dtype: DTypeLike, *, zeroed: bool = True) -> np.ndarray:
    """Return an array of shape (rows, at least `columns` + PADDING), laid out for vector instructions.

    Rows start on cache lines, and at different offsets within a page. Otherwise the rows of a world of
    4,096 bodies would all compete for one set of the cache.
    """
    size = np.dtype(dtype).itemsize
    row_bytes = (columns + PADDING) * size
    row_bytes += -row_bytes % _CACHE_LINE if row_bytes < _PAGE else (5 * _CACHE_LINE - row_bytes) % _PAGE
    raw = (np.zeros if zeroed else np.empty)(rows * row_bytes + _PAGE, np.uint8)
    start = (next(_stagger) * 19 * _CACHE_LINE - raw.ctypes.data) % _PAGE
    return raw[start : start + rows * row_bytes].view(dtype).reshape(rows, row_bytes // size)


class Kernel(ABC):
    """A program, tied to the arrays that it works on. Per-body arrays must come from `allocate_rows`."""

    seconds_per_operation: float  # a slow machine's time for one operation on one body
    overhead_bodies: int  # the fixed cost of one step, as a number of bodies

    def __init__(self, program: Program, threads: int | None = None) -> None:
        self.program = program
        self.threads = threads
        self.arrays: dict[str, np.ndarray] = {}

    def bind_all(self, arrays: Mapping[str, np.ndarray]) -> "Kernel":
        """Bind those of `arrays` that the program names."""
        for name in self.program.arrays:
            if name in arrays:
                self.bind(name, arrays[name])
        return self

    def bind(self, name: str, array: np.ndarray) -> None:
        """Use `array` wherever the program names it."""
        self.arrays[name] = array

    def unbind(self) -> None:
        """Let go of all arrays, so that their memory can be freed."""
        self.arrays.clear()

    @abstractmethod
    def run(self, count: int, steps: int = 1) -> None:
        """Run the program `steps` times on the first `count` bodies.

        If an array named "tally" is bound, its one int64 gains `steps`. Ctrl-C never separates the two.
        """
