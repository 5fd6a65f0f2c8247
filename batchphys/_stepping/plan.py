"""The kernels of one variant of the step, bound to one world's arrays."""

import collections
import functools
from collections.abc import Callable
from typing import Any

from .._backends.kernel import Kernel
from .._backends.rows import allocate_rows
from .._collisions.collider import Collider
from .._formulas.collision.offer import COLLIDE
from .._formulas.steering import Input, steer
from .._formulas.step import step
from .._formulas.stopping import STOP_STEPS
from .._storage.simulation import LOADS, Simulation
from .._trace.pauses import carried_name
from .events import Events
from .functions import Functions
from .inputs import Inputs
from .kernel_store import KernelStore
from .profiler import Profiler
from .python_steps import with_python
from .stages import Stages
from .tables import step_tables, use_step
from .variants import general_variant, step_layout, step_variant

_BATCH_SECONDS = 0.25  # how long Ctrl-C may have to wait
_PYTHON_SLOWDOWN = 100  # a guess at the worst that unmarked functions cost, as a multiple of the kernel
_SCENERY_SLOWDOWN = 4  # planes that terrain and obstacles count as
_PACE_MARGIN = 10  # how much dearer steps may suddenly become, as when an orbit meets the air


class Plan:
    """Runs steps of one length. It is valid until the bodies' version changes."""

    run: Callable[[int, int, int], None]  # (all the bodies, steps, the index of the first)

    def __init__(
        self,
        simulation: Simulation,
        profiler: Profiler,
        store: KernelStore,
        inputs: tuple[Input, ...],
        collider: Collider | None,
    ) -> None:
        self._simulation, self._collider = simulation, collider
        bodies, functions = simulation.bodies, Functions(simulation)
        variant, layout = step_variant(simulation, functions, inputs), step_layout(simulation)
        traced = store.choose(step, layout, (variant,), (general_variant(variant, bool(variant.contact)),))
        user = simulation.pending, inputs
        *early, last = self._kernels = [*store.kernels(traced, user)]
        steering = None
        if functions.call_python and (inputs or functions.controllers):
            options = (inputs, functions.controllers, functions.mass_models)
            (steering,) = store.kernels(store.choose(steer, layout, options, options), user)
            self._kernels.append(steering)

        self._tables = step_tables(simulation)
        arrays = self._tables | functions.arrays
        arrays.update(
            {carried_name(t): allocate_rows(n, bodies.count, t) for t, n in traced.carried_rows.items()}
        )
        self._stop_steps = None
        if STOP_STEPS in last.program.arrays:
            self._stop_steps = arrays[STOP_STEPS] = allocate_rows(1, bodies.count, float)
        stages = Stages(simulation, profiler) if functions.forcing.pauses else None
        events = Events(simulation, profiler, last.program) if functions.events_in_python else None
        arrays.update({**(stages.arrays if stages else {}), **(events.arrays if events else {})})
        named = {name for kernel in self._kernels for name in kernel.program.arrays}
        arrays.update(bodies.arrays_for(named, LOADS - simulation.pending))
        for kernel in self._kernels:
            kernel.bind_all(arrays)
            if collider:
                collider.serve(kernel)
        last.count_steps_in(simulation.clock.tally)

        def timed(kernel: Kernel) -> Callable[[int, int, int], None]:
            least = collections.Counter(functions.labels if kernel is last else ())
            return profiler._shared("integrate", kernel.program.usual_costs + least, kernel.run)

        solving = "collisions" if simulation.collisions else "joints"

        def answer(request: Any) -> Callable[[], None]:
            if collider and request == COLLIDE:
                return profiler._timed(solving, collider.collide)
            assert stages
            return functools.partial(stages.evaluate, request)

        self.run = timed(last)
        if functions.call_python:
            pauses = list(zip(map(timed, early), map(answer, traced.requests), strict=True))
            before = profiler._timed(solving, collider.before_step) if collider else None
            self.run = with_python(
                simulation, before, pauses, self.run, events, steering, steering and timed(steering)
            )
        self.h = 0.0
        self.has_kinematic = bodies.varies("kinematic")
        self.calls_python = functions.call_python
        seconds = (bodies.count + last.overhead_bodies) * last.program.cost * last.seconds_per_operation
        seconds *= max(len(simulation.planes) + _SCENERY_SLOWDOWN * simulation.has_triangles, 1) * (
            _PYTHON_SLOWDOWN if self.calls_python else 1
        )
        self.batch = self._largest_batch = max(int(_BATCH_SECONDS / seconds), 1)
        self.paces_itself = variant.has_substeps  # since nothing says beforehand how many there will be
        if self.paces_itself:
            self.batch = 1

    def pace(self, steps: int, seconds: float) -> None:
        """Size the next batch by how long this one took."""
        fitting = int(steps * _BATCH_SECONDS / _PACE_MARGIN / max(seconds, 1e-9))
        self.batch = max(min(fitting, max(2 * steps, self.batch), self._largest_batch), 1)

    def use_step(self, h: float) -> None:
        """Take steps of `h` seconds from now on, which the clock already does."""
        use_step(self._tables, self._simulation.clock, self._simulation.bodies.arrays)
        if self._collider:
            self._collider.use_step(h)
        self.h = h

    def feed(self, inputs: Inputs) -> None:
        """Bind the arrays of one call's inputs."""
        for kernel in self._kernels:
            kernel.bind_all(inputs.arrays)

    def release(self, inputs: Inputs) -> None:
        """Let go of them."""
        for kernel in self._kernels:
            if names := inputs.arrays.keys() & kernel.program.arrays.keys():
                kernel.unbind(*names)

    def steps_to_last_stop(self) -> int:
        """Return the clock's count just after the last step in which the kernel stopped a body."""
        assert self._stop_steps is not None
        return int(self._stop_steps[0, : self._simulation.bodies.count].max()) + 1
