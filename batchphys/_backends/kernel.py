"""The interface of a kernel, which both back ends have."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextvars import ContextVar

import numpy as np

from .._trace.program import Program

# Limits the threads of kernels run in this context: a worker shares its machine with other workers.
thread_cap = ContextVar("thread_cap", default=256)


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
