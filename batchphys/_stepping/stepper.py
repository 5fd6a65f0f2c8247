"""Run a number of steps as one call: kinematic targets first, loads throughout, and cleared at the end."""

from collections.abc import Callable

from .._backends.kernel import Kernel
from .._storage.simulation import NO_LOADS, Simulation
from .._support.progress import Progress
from .._trace.program import Traced
from . import kinematics
from .plan import Plan
from .profiler import Profiler


class Stepper:
    """Keeps a world's plans for as long as they are valid, and runs them."""

    def __init__(self, simulation: Simulation) -> None:
        self._simulation = simulation
        self.profiler = Profiler()
        self._plans: dict[frozenset[str], Plan] = {}  # by the loads that are pending
        self._kernels: dict[Traced, list[Kernel]] = {}
        self._valid_for = (-1, False)

    def advance(
        self,
        steps: int,
        h: float,
        progress: bool = False,
        every: int = 0,
        visit: Callable[[], bool | None] | None = None,
    ) -> None:
        """Run `steps` steps of `h` seconds, calling `visit` after each `every` of them until it returns True.

        If this fails before the first step is complete, pending loads and targets are kept.
        """
        simulation, profiler = self._simulation, self.profiler
        if simulation.busy:
            simulation.require_idle("step")
        bodies, clock = simulation.bodies, simulation.clock
        before, undo_jump = clock.tally.item(), None
        try:
            simulation.busy = True
            if steps:
                plan = self._plans.get(simulation.pending)
                if plan is None or self._valid_for != (bodies.version, profiler._enabled):
                    plan = profiler._timed("prepare and compile", self._make_plan)()
                if h != clock.h or h != plan.h:
                    self._use_step(plan, h)
                if plan.has_kinematic:
                    undo_jump = profiler._timed("kinematic targets", kinematics.jump)(bodies, steps * h)
                if steps <= plan.batch and visit is None:
                    plan.run(bodies.count, steps)
                else:
                    self._run_in_batches(plan, steps, progress, every or steps, visit)
            else:
                simulation.pending = NO_LOADS
        finally:
            simulation.busy = False
            done = clock.tally.item() - before
            if done:
                clock.lag = h
                simulation.acted, simulation.pending = simulation.pending, NO_LOADS
            elif undo_jump:
                undo_jump()
            if profiler._enabled:
                profiler.calls += 1
                profiler.substeps += done

    def drop_kernels(self) -> None:
        """Make new kernels for the next step."""
        self._plans.clear()
        self._kernels.clear()

    def _use_step(self, plan: Plan, h: float) -> None:
        if h != self._simulation.clock.h:
            self._simulation.clock.use_step(h)
            for other in self._plans.values():
                other.h = 0.0  # they share the damping factors, which are about to change
        plan.use_step(h)

    def _run_in_batches(
        self, plan: Plan, steps: int, progress: bool, every: int, visit: Callable[[], bool | None] | None
    ) -> None:
        done = 0
        with Progress(steps, "step", progress) as bar:
            while done < steps:
                batch = min(plan.batch, steps - done, every - done % every)
                plan.run(self._simulation.bodies.count, batch)
                done += batch
                bar.add(batch)
                if visit and done % every == 0 and visit():
                    return

    def _make_plan(self) -> Plan:
        simulation = self._simulation
        if self._valid_for != (simulation.bodies.version, self.profiler._enabled):
            self._plans.clear()
            for kernels in self._kernels.values():
                for kernel in kernels:
                    kernel.unbind()
        plan = self._plans[simulation.pending] = Plan(simulation, self.profiler, self._kernels)
        self._valid_for = (simulation.bodies.version, self.profiler._enabled)
        return plan
