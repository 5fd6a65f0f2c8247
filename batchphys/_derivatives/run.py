"""One run from an outset, and the derivatives of its fields with respect to those that it started with."""

import itertools
import math
from collections.abc import Collection, Iterator, Mapping

import numpy as np

from .._backends.kernel import Kernel
from .._backends.rows import CACHE_LINE, allocate_rows
from .._formulas.steering import TURNS
from .._stepping.inputs import Inputs
from .._trace.nodes import Form
from .._trace.operations import MASK
from .._trace.program import trace_formula
from .kernels import ADJOINT, COTANGENT, SEGMENT, TANGENT, Stepping, backwards, forwards
from .outset import Outset

# A segment is run twice and keeps its states on the stack. This many steps of one vector stay in the cache.
_SHORTEST_SEGMENT = 64
_MOST_STACK = 2**19  # bytes; a thread on Windows has twice that

Rows = dict[str, np.ndarray]  # by field: (width, N), or for frames (F, width, N)


class Run:
    """It keeps the frames of some fields, and a checkpoint at the start of each segment."""

    def __init__(
        self,
        outset: Outset,
        steps: int,
        every: int,
        inputs: Inputs | None,
        framed: Collection[str],
        varying: Collection[str],
    ) -> None:
        self._outset, self._steps, self._every, self._first = outset, steps, every, outset.clock.steps
        sources, self._inputs = inputs or ((), {})
        self._inputs = {name: array.copy() for name, array in self._inputs.items()}
        self._sources = {source.field: source for source in sources}
        self._program, self._varying = (
            outset.program((), varying),
            sorted(set(varying) - self._sources.keys()),
        )
        read = {node.detail.name for node in self._program.block.walk() if node.op is Form.READ}
        self._state = sorted(read & self._program.written)
        stack = sum(outset.slot(name).width for name in self._state) * CACHE_LINE
        longest = max(2 ** math.ceil(math.log2(max(steps, 1)) / 2), _SHORTEST_SEGMENT)
        self._longest = max(min(longest, _MOST_STACK // stack), 1)

        arrays = dict(self._inputs)
        kernel = outset.kernel(outset.program(sources), arrays, (*framed, *self._state))
        self.frames, self._checkpoints = self._new_frames(framed), []
        for _ in self._advance(kernel, arrays, "", self.frames):
            self._checkpoints.append({name: arrays[name][:, : outset.count].copy() for name in self._state})
        self.end = {name: x[:, : outset.count] for name, x in arrays.items() if name in outset.fields}

    def _new_frames(self, names: Collection[str]) -> Rows:
        slots, frames = map(self._outset.slot, names), self._steps // self._every + 1
        return {name: np.empty((frames, width, self._outset.count), dtype) for name, width, dtype in slots}

    def _advance(self, kernel: Kernel, arrays: Rows, prefix: str, frames: Rows) -> Iterator[None]:
        """Run all the steps and fill the frames. Yield before each segment."""
        count, done = self._outset.count, 0
        while True:
            for name, kept in frames.items() if done % self._every == 0 else ():
                kept[done // self._every] = arrays[prefix + name][:, :count]
            if done == self._steps:
                return
            if done % self._longest == 0:
                yield
            steps = min(self._every - done % self._every, self._longest - done % self._longest)
            kernel.run(count, steps, self._first + done)
            done += steps

    def _stepping(self, asked: Collection[str]) -> Stepping:
        slot, written = self._outset.slot, self._program.written
        state = sorted({*self._state, *(name for name in asked if name not in written)})
        results = sorted(set(asked) - set(state))
        parameters = (name for name in self._varying if name not in state and name not in written)
        return Stepping(
            self._program,
            self._outset.most_passes,
            tuple(map(slot, state)),
            tuple(map(slot, results)),
            tuple(map(slot, parameters)),
            tuple((slot(name), source) for name, source in self._sources.items()),
        )

    def push_forward(self, tangents: Mapping[str, np.ndarray], last: Collection[str]) -> tuple[Rows, Rows]:
        """Return how the frames change, and the ends of the fields `last`, given a change of the start."""
        outset, stepping = self._outset, self._stepping({*self.frames, *last})
        arrays = dict(self._inputs)
        for name, _, dtype in (*stepping.changed, *stepping.parameters):
            if dtype != MASK:
                arrays[TANGENT + name] = outset.rows(name, filled=False)
                arrays[TANGENT + name][:, : outset.count] = tangents.get(name, 0)
        kernel = outset.kernel(trace_formula(forwards, outset.dtype, stepping).programs[0], arrays)
        frames = self._new_frames(self.frames)
        for _ in self._advance(kernel, arrays, TANGENT, frames):
            pass
        return frames, {name: arrays[TANGENT + name][:, : outset.count] for name in last}

    def pull_back(self, of_frames: Rows, of_end: Rows, inputs: Collection[str]) -> tuple[Rows, Rows]:
        """Return the gradients of the start, and of the turns of some `inputs`, (T, width, N).

        The cotangents `of_frames` are C-contiguous, (F, N, width).
        """
        outset, count, stepping = self._outset, self._outset.count, self._stepping({*of_frames, *of_end})
        segment = np.array([self._first, self._every, 0, 0], float)
        arrays = {**self._inputs, SEGMENT: segment, **{COTANGENT + x: y for x, y in of_frames.items()}}
        names = [name for name, _, dtype in (*stepping.changed, *stepping.parameters) if dtype != MASK]
        for name in names:
            arrays[ADJOINT + name] = outset.rows(name, filled=False)
            arrays[ADJOINT + name][:, :count] = of_end.get(name, 0)
        spans = {name: int(self._inputs[self._sources[name].prefix + TURNS][1]) for name in inputs}
        turns = {
            x: np.zeros((self._steps // n, outset.slot(x).width, count), outset.dtype)
            for x, n in spans.items()
        }
        for name, total in turns.items():
            most = min(len(total), (self._longest - 1) // spans[name] + 2)
            arrays[ADJOINT + name] = allocate_rows(most * total.shape[1], count, outset.dtype)
        options = stepping, frozenset(of_frames), frozenset(inputs), self._longest
        kernel = outset.kernel(
            trace_formula(backwards, outset.dtype, *options).programs[0], arrays, self._state
        )
        bounds = itertools.pairwise((*range(0, self._steps, self._longest), self._steps))
        for (start, stop), checkpoint in reversed(list(zip(bounds, self._checkpoints, strict=True))):
            for name, rows in checkpoint.items():
                arrays[name][:, :count] = rows
            segment[2:] = self._first + start, stop - start
            kernel.run(count)
            for name, total in turns.items():
                own = total[start // spans[name] : (stop - 1) // spans[name] + 1]
                rows = arrays[ADJOINT + name][: own.shape[0] * own.shape[1]]
                found = rows[:, :count].reshape(own.shape)
                if len(self._checkpoints) == 1:  # a copy would take a tenth of a short run's time
                    turns[name] = found
                else:
                    own += found
                if start:
                    rows[...] = 0
        gradients = {name: arrays[ADJOINT + name][:, :count] for name in names}
        for name, cotangents in of_frames.items():
            gradients[name] += cotangents[0].T
        return gradients, turns
