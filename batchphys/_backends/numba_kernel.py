"""Run a program as one fused, vectorised loop that Numba compiles and caches."""

import functools
import hashlib
from typing import Any

import numpy as np
from numba import types

from .._trace.nodes import Form
from .._trace.program import Program
from .._trace.verify import INTERLEAVED, RECORDS
from .gathering import Gathering, plan_gathering
from .gathering_loop import GatheringLoop
from .kernel import Kernel
from .native import compile_callback, intrinsic, limit_optimiser
from .subnormals import flushed
from .threads import helpers, run_alone, thread_limit
from .vector_loop import VectorLoop

_WORK_PER_THREAD = 850_000  # operations times bytes per number; about 5 microseconds
# Two AVX2 vectors hide each other's latency. More run out of registers, and skip fewer branches.
_VECTOR_BYTES = 64
# Without AVX-512, records and long programs leave no registers for a second vector.
_CROWDED_VECTOR_BYTES = 32
# The tracer has already shared and pruned the arithmetic. LLVM's optimiser gains up to a fifth on a short
# program. With more nodes than this it gains nothing, and doubles the time to compile.
_LONGEST_OPTIMISED = 1000
# Nodes. A longer branch waits for its own code, and runs faster with half the code on half the lanes.
_LONGEST_WHOLE_BRANCH = 4000
_LONGEST_WHOLE_RUN = 2000  # operations that every body does, as in the gradient of an RK4 step; likewise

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
        self.allowed_threads = thread_limit(threads)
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
        if threads > 1:
            threads = 1 if self.threads == 1 else min(threads, self.allowed_threads())
        if threads < 2:
            run_alone(self._address, self._directory_address, count, first, steps, self._tally_address)
        else:
            helpers().run(
                threads, self._address, self._directory_address, count, first, steps, self._tally_address
            )

    @property
    def job(self) -> tuple[int, int, int]:
        """Its function, its directory, and the fewest bodies that pay for a thread."""
        return (
            self._address,
            self._directory_address,
            _WORK_PER_THREAD // self._work + 1,
        )

    def _note_binding(self, name: str, array: np.ndarray) -> None:
        entry = self._entries[name]
        self._directory[entry] = array.ctypes.data
        self._directory[entry + 1] = array.shape[
            -2 if self.program.arrays[name].layout in (INTERLEAVED, RECORDS) else -1
        ]


def _lanes(context: Any, program: Program) -> int:
    is_straight = not any(x.op is Form.REPEAT or (x.block and x.block.gathered) for x in program.block.walk())
    is_long = is_straight and program.usual_costs.total() > _LONGEST_WHOLE_RUN
    is_crowded = (program.has_records or is_long) and not _has_avx512(context)
    return (_CROWDED_VECTOR_BYTES if is_crowded else _VECTOR_BYTES) // program.dtype.itemsize


def _has_avx512(context: Any) -> bool:
    return "+avx512f" in context.codegen().magic_tuple()[2]


def _branch_parts(context: Any, plan: Gathering) -> int:
    """Return in how many parts a vector takes a gathered branch. With AVX-512 it is one register already."""
    is_long = len(list(plan.path[-1].walk())) > _LONGEST_WHOLE_BRANCH
    return 2 if is_long and not _has_avx512(context) else 1


@intrinsic(prefer_literal=True)
def _loop(typing: Any, digest: Any, directory: Any, start: Any, stop: Any, step: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        program = _programs[digest.literal_value]
        builder.function.attributes.add("noinline")  # or its C wrapper would be a second copy to compile
        limit_optimiser(context, skip=len(list(program.block.walk())) > _LONGEST_OPTIMISED)
        lanes, plan = _lanes(context, program), plan_gathering(program)
        loop = (
            GatheringLoop(builder, program, lanes, plan, lanes // _branch_parts(context, plan))
            if plan
            else VectorLoop(builder, program, lanes)
        )
        with flushed(builder, program.may_flush):
            loop.emit(*arguments[1:])
        return context.get_dummy_value()

    return types.void(digest, directory, start, stop, step), generate


@functools.lru_cache(maxsize=256)
def _compile(program: Program) -> Any:
    # The disk cache knows a function by its name, so the name holds the program.
    digest = hashlib.sha256(program.text().encode()).hexdigest()[:24]
    _programs[digest] = program
    return _compile_digest(digest)


@functools.cache
def _compile_digest(digest: str) -> Any:
    def kernel(directory: int, start: int, stop: int, step: int) -> None:
        _loop(digest, directory, start, stop, step)

    kernel.__name__ = kernel.__qualname__ = f"kernel_{digest}"
    return compile_callback("void(int64, int64, int64, int64)", kernel)
