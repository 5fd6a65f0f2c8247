"""A world's step and a copy of all that it reads, so that runs can start from there and change nothing."""

import copy
from collections.abc import Collection, Iterable

import numpy as np

from .._backends import kernel_type
from .._backends.kernel import Kernel
from .._backends.rows import allocate_rows
from .._formulas.columns import trace_fields
from .._formulas.steering import Input
from .._formulas.step import step
from .._models.builtin import AttachedModel
from .._models.fusing import most_listed
from .._stepping.functions import Functions
from .._stepping.tables import step_tables, use_step
from .._stepping.variants import step_layout, step_variant
from .._storage.simulation import LOADS, Simulation
from .._trace.program import Program
from .kernels import Slot


class Outset:
    """It must be made while the world is claimed. After that it has nothing to do with the world."""

    def __init__(self, simulation: Simulation, functions: Functions) -> None:
        bodies, clock = simulation.bodies, copy.deepcopy(simulation.clock)
        self._variant, self._layout = step_variant(simulation, functions, ()), step_layout(simulation)
        self.count, self.dtype, self.fields = bodies.count, bodies.dtype, dict(bodies.fields)
        self._kernel_type, self._threads = kernel_type(simulation.backend), simulation.threads
        if clock.h != simulation.fixed_dt:
            clock.use_step(simulation.fixed_dt)
        self.clock, self.tables = clock, step_tables(simulation) | functions.arrays
        stale = LOADS - simulation.pending
        self._stored = {
            name: x[:, : self.count].copy() for name, x in bodies.arrays.items() if name not in stale
        }
        use_step(self.tables, clock, self._stored)
        models = (entry.function for entry in simulation.models.values())
        self.most_passes = max((most_listed(x) for x in models if isinstance(x, AttachedModel)), default=1)

    def program(self, inputs: tuple[Input, ...] = (), in_use: Iterable[str] = ()) -> Program:
        """Return the step. A field that is `in_use` is read even if every body has its default."""
        return trace_fields(step, self._layout.using(in_use), self._variant._replace(inputs=inputs)).programs[
            0
        ]

    def slot(self, name: str) -> Slot:
        """Return what a kernel needs to know of a field."""
        return Slot(name, len(self.fields[name].default), self.fields[name].dtype(self.dtype))

    def stored(self, name: str) -> np.ndarray:
        """Return a field's components, (width, N), which must not be changed."""
        _, width, dtype = self.slot(name)
        default = np.array(self.fields[name].default, dtype)[:, None]
        return self._stored[name] if name in self._stored else np.broadcast_to(default, (width, self.count))

    def rows(self, name: str, filled: bool = True) -> np.ndarray:
        """Return an array for a kernel, of a field or of zeros like it."""
        _, width, dtype = self.slot(name)
        array = allocate_rows(width, self.count, dtype)
        if filled:
            array[:, : self.count] = self.stored(name)
        return array

    def kernel(self, program: Program, arrays: dict[str, np.ndarray], also: Collection[str] = ()) -> Kernel:
        """Return a program's kernel, and add to its `arrays` the fields that they lack."""
        for name in {*program.arrays, *also} - arrays.keys() - self.tables.keys():
            if name in self.fields:
                arrays[name] = self.rows(name)
            else:  # rows that it only writes, for the stepper
                arrays[name] = allocate_rows(
                    program.arrays[name].extent, self.count, program.arrays[name].dtype
                )
        return self._kernel_type(program, self._threads).bind_all(self.tables | arrays)
