"""Run a program as one fused, vectorised loop that Numba compiles and caches."""

import functools
import hashlib
import inspect
from typing import Any

import numba
import numpy as np
from numba import types

from .._trace import elementary, operations, tables
from .._trace.program import Program
from .._trace.verify import INTERLEAVED
from . import lanes, vector_loop, vector_memory
from .kernel import Kernel, thread_cap
from .native import compile_cached, intrinsic
from .threads import MAX_THREADS, helpers, run_alone

_WORK_PER_THREAD = 850_000  # operations times bytes per number; about 5 microseconds
# Two AVX2 vectors hide each other's latency. More run out of registers, and skip fewer branches.
_VECTOR_BYTES = 64

_programs: dict[str, Program] = {}


class NumbaKernel(Kernel):
    """A compiled kernel. It uses threads where there is enough work to pay for them."""

    seconds_per_operation = 1e-10
    overhead_bodies = 32

    def __init__(self, program: Program, threads: int | None = None) -> None:
        super().__init__(program, threads)
        self._function = _compile(program)
        self._address = self._function.address
        self._entries = {name: 2 * index for index, name in enumerate(program.arrays)}
        self._directory = np.zeros(2 * len(program.arrays), np.int64)
        self._directory_address = self._directory.ctypes.data
        cores = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
        self._most_threads = min(threads or cores, MAX_THREADS)
        self._work = program.usual_costs.total() * program.dtype.itemsize

    def count_steps_in(self, tally: np.ndarray) -> None:
        """Add the steps of each run to this one int64."""
        super().count_steps_in(tally)
        self._tally_address = tally.ctypes.data

    def run(self, count: int, steps: int = 1, first: int = 0) -> None:
        """Run the program `steps` times on the first `count` bodies."""
        if count > self._room:
            self._require_room(count)
        threads = count * steps * self._work // _WORK_PER_THREAD
        if threads < 2 or (threads := min(threads, self._most_threads, thread_cap.get())) < 2:
            run_alone(self._address, self._directory_address, count, first, steps, self._tally_address)
        else:
            helpers().run(
                threads, self._address, self._directory_address, count, first, steps, self._tally_address
            )

    def _note_binding(self, name: str, array: np.ndarray) -> None:
        entry = self._entries[name]
        self._directory[entry] = array.ctypes.data
        self._directory[entry + 1] = array.shape[
            -2 if self.program.arrays[name].layout == INTERLEAVED else -1
        ]


def _lanes(program: Program) -> int:
    return _VECTOR_BYTES // program.dtype.itemsize


@intrinsic(prefer_literal=True)
def _loop(typing: Any, digest: Any, directory: Any, start: Any, stop: Any, step: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        program = _programs[digest.literal_value]
        vector_loop.VectorLoop(builder, program, _lanes(program)).emit(*arguments[1:])
        return context.get_dummy_value()

    return types.void(digest, directory, start, stop, step), generate


@functools.cache
def _emitter_source() -> str:
    return "".join(
        map(inspect.getsource, (operations, elementary, tables, lanes, vector_memory, vector_loop))
    )


@functools.lru_cache(maxsize=256)
def _compile(program: Program) -> Any:
    # Numba's cache would not notice an edit to a formula in another file, so the name holds the content.
    digest = hashlib.sha256(f"{_lanes(program)} {program.text()} {_emitter_source()}".encode()).hexdigest()[
        :24
    ]
    _programs[digest] = program
    return _compile_digest(digest)


@functools.cache
def _compile_digest(digest: str) -> Any:
    def kernel(directory: int, start: int, stop: int, step: int) -> None:
        _loop(digest, directory, start, stop, step)

    kernel.__name__ = kernel.__qualname__ = f"kernel_{digest}"
    return compile_cached(numba.cfunc, "void(int64, int64, int64, int64)", kernel)
