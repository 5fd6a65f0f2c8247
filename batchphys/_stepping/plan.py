"""The kernels of one variant of the step, bound to one world's arrays."""

import numpy as np

from .._backends import kernel_type
from .._backends.kernel import Kernel
from .._backends.rows import allocate_rows
from .._formulas.columns import trace_fields
from .._formulas.step import step
from .._storage.options import Sleep
from .._storage.simulation import Simulation
from .._trace.pauses import carried_name
from .._trace.program import Traced
from . import contact_inputs
from .events import Events
from .profiler import Profiler
from .stages import Stages
from .variants import step_layout, step_variant

_BATCH_SECONDS = 0.25  # how long Ctrl-C may have to wait


class Plan:
    """Runs steps of one length. It is valid until the bodies' version changes."""

    def __init__(
        self, simulation: Simulation, profiler: Profiler, kernels: dict[Traced, list[Kernel]]
    ) -> None:
        """Reuse, or add to, the world's `kernels`."""
        self._simulation = simulation
        bodies = simulation.bodies
        variant = step_variant(simulation)
        traced = trace_fields(step, step_layout(simulation), variant)
        if traced not in kernels:
            kind = kernel_type(simulation.backend)
            kernels[traced] = [kind(program, simulation.threads) for program in traced.programs]
        *early, last = kernels[traced]

        sleep = simulation.sleep or Sleep()
        with np.errstate(over="ignore"):
            self._table = np.array(
                [0.0, simulation.integrator.turning.limit, *simulation.gravity], bodies.dtype
            )
            thresholds = np.array(
                [np.square(sleep.linear), np.square(sleep.angular), sleep.time], bodies.dtype
            )
        arrays = {
            **bodies.arrays,
            **contact_inputs.tables(simulation),
            "step": self._table,
            "sleep": thresholds,
        }
        self._stages = self._events = None
        if variant.forcing.pauses:
            self._stages = Stages(simulation, profiler)
            arrays.update(self._stages.arrays)
            for dtype, rows in traced.carried_rows.items():
                arrays[carried_name(dtype)] = allocate_rows(rows, bodies.count, dtype)
        if simulation.events:
            self._events = Events(simulation, profiler, last.program)
            arrays.update(self._events.arrays)
        for kernel in kernels[traced]:
            kernel.bind_all(arrays)
        last.count_steps_in(simulation.clock.tally)

        self._early = [
            (profiler._timed("integrate", k.run), f) for k, f in zip(early, traced.requests, strict=True)
        ]
        self._last = profiler._timed("integrate", last.run)
        self._damped = "retention" in bodies.arrays
        self.h = 0.0
        self.has_kinematic = bodies.varies("kinematic")
        seconds = (bodies.count + last.overhead_bodies) * last.program.cost * last.seconds_per_operation
        seconds *= max(len(simulation.planes), 1)
        self.batch = max(int(_BATCH_SECONDS / seconds / (100 if self._stages or self._events else 1)), 1)

    def use_step(self, h: float) -> None:
        """Take steps of `h` seconds from now on."""
        bodies = self._simulation.bodies
        self._table[0] = h
        if self._damped:
            rates = bodies.arrays["decay_rates"][:, : bodies.count]
            bodies.arrays["retention"][:, : bodies.count] = np.exp(np.multiply(rates, h, dtype=np.float64))
        self.h = h

    def run(self, count: int, steps: int) -> None:
        """Run steps on the first `count` bodies, which are all."""
        if self._stages or self._events:
            self._run_singly(count, steps)
        else:
            self._last(count, steps)

    def _run_singly(self, count: int, steps: int) -> None:
        def one_step() -> None:
            for run, fraction in self._early:
                run(count, 1)
                assert self._stages
                self._stages.evaluate(fraction)
            self._last(count, 1)

        if self._events:
            self._events.forget()
        for _ in range(steps):
            if self._events:
                self._events.watch(one_step)
            else:
                one_step()
