"""Run a number of steps as one call: kinematic targets first, loads throughout, and cleared at the end."""

import time
import warnings
import weakref
from collections.abc import Callable, Hashable

import numpy as np

from .._collisions.collider import Collider
from .._formulas.steering import Input, steer
from .._formulas.step import step
from .._storage.claims import STEPPING, Use, require_free
from .._storage.clock import Frame
from .._storage.simulation import NO_LOADS, Simulation
from .._support.progress import Notice, Progress
from . import kinematics
from .failures import FailureWarning, JointWarning, describe_failures, describe_giving_way
from .functions import Functions
from .inputs import Inputs
from .kernel_store import KernelStore
from .plan import Plan
from .profiler import Profiler
from .rounding import RoundingWarning, RoundingWatch
from .variants import general_variant, step_layout, step_variant

_STEP = Use("step", STEPPING)
_STEPS_BETWEEN_LOOKS = 32  # at whether all have stopped; the steps past that moment cost almost nothing
_COMPILING = "batchphys is compiling its solver. It takes some seconds, once, and is then kept on disk."


class Stepper:
    """Keeps a world's plans for as long as they are valid, and runs them."""

    def __init__(self, simulation: Simulation) -> None:
        self._simulation = simulation
        self.profiler = Profiler()
        self._plans: dict[Hashable, Plan] = {}  # by the loads that are pending, and the inputs
        self._store = KernelStore(simulation)
        self._rounding = RoundingWatch(simulation) if simulation.bodies.dtype == "float32" else None
        self._collider: Collider | None = None  # which all the plans share
        self._notice = Notice(_COMPILING)
        self._valid_for = (-1, False)
        self._may_fail = self.warned_of_failures = self._warned_of_joints = False
        self._listeners: dict[weakref.WeakMethod[Callable[[], None]], None] = {}

    def after_each_call(self, method: Callable[[], None]) -> None:
        """Have a method called after each call that runs a step, for as long as its object lives."""
        self._listeners[weakref.WeakMethod(method)] = None

    def tell_listeners(self) -> None:
        """Call those methods."""
        for reference in tuple(self._listeners):
            if method := reference():
                method()
            else:
                self._listeners.pop(reference, None)

    def advance(
        self,
        steps: int,
        h: float,
        progress: bool = False,
        inputs: Inputs | None = None,
        drive: Callable[[Plan], None] | None = None,
        frame: Frame | None = None,
    ) -> None:
        """Run `steps` steps of `h` seconds, or have `drive` run them. Then the clock finishes the `frame`.

        If this fails before the first step is complete, pending loads and targets are kept.
        """
        simulation, watch, start, warning = self._simulation, self._rounding, None, None
        claims, token = simulation.claims, object()
        try:  # `with_claim`, written out to save a tenth of a small step
            claims[token] = _STEP
            if len(claims) > 1:
                require_free(claims, _STEP, token)
            if watch and steps:
                due = watch.due_after_edit if simulation.edited else watch.due
                start = watch.before(h) if simulation.clock.tally.item() + steps >= due else None
            self._advance(steps, h, progress, inputs, drive)
            if frame:
                simulation.clock.finish(frame)
            if start and watch:
                warning = watch.after(h, start)
            del claims[token]
        except BaseException:
            claims.pop(token, None)
            raise
        if warning:
            self._rounding = None
            warnings.warn(warning, RoundingWarning, stacklevel=3)
        if (
            self._may_fail
            and not self.warned_of_failures
            and (warning := describe_failures(simulation.bodies))
        ):
            self.warned_of_failures = True
            warnings.warn(warning, FailureWarning, stacklevel=3)
        linkage = self._collider and self._collider.linkage
        if linkage and linkage.gave_way is not None and not self._warned_of_joints:
            self._warned_of_joints = True
            warnings.warn(
                describe_giving_way(simulation.joints.table, linkage.gave_way), JointWarning, stacklevel=3
            )

    def _advance(
        self,
        steps: int,
        h: float,
        progress: bool,
        inputs: Inputs | None,
        drive: Callable[[Plan], None] | None,
    ) -> None:
        simulation, profiler = self._simulation, self.profiler
        bodies, clock = simulation.bodies, simulation.clock
        before, finish_moves, plan, completed = clock.tally.item(), None, None, False
        try:
            if simulation.has_contact:
                bodies.reset("impact_speeds", bodies.everyone)
            if steps:
                key = simulation.pending if inputs is None else (simulation.pending, inputs.sources)
                plan = self._plans.get(key)
                if plan is None or self._valid_for != (bodies.version, profiler._enabled):
                    make = profiler._timed("prepare and compile", self._make_plan)
                    plan = make(key, inputs.sources if inputs else ())
                if h != clock.h or h != plan.h:
                    self._use_step(plan, h)
                if inputs:
                    plan.feed(inputs)
                if plan.has_kinematic:
                    finish_moves = profiler._timed("kinematic targets", kinematics.set_off)(bodies, steps * h)
                if drive:
                    drive(plan)
                elif steps <= plan.batch:
                    plan.run(bodies.count, steps, before)
                else:
                    self.run_in_batches(plan, steps, progress, steps, lambda: False)
            else:
                simulation.pending = NO_LOADS
            completed = True
        finally:
            done = clock.tally.item() - before
            if done:
                clock.lag = h
                simulation.acted, simulation.pending = simulation.pending, NO_LOADS
            if finish_moves:
                finish_moves(done > 0, completed)
            if inputs and plan:
                plan.release(inputs)
            if self._listeners and done:
                self.tell_listeners()
            if profiler._enabled:
                profiler.calls += 1
                profiler.substeps += done

    def run_in_batches(
        self, plan: Plan, steps: int, progress: bool, every: int, visit: Callable[[], bool | None]
    ) -> None:
        """Run a plan, and call `visit` after each `every` steps until it returns True."""
        simulation, done = self._simulation, 0
        with Progress(steps, "step", progress) as bar:
            while done < steps:
                batch = min(plan.batch, steps - done, every - done % every)
                began = time.perf_counter()
                plan.run(simulation.bodies.count, batch, simulation.clock.steps)
                if plan.paces_itself:
                    plan.pace(batch, time.perf_counter() - began)
                done += batch
                bar.add(batch)
                if done % every == 0 and visit():
                    return

    def run_until_held(self, plan: Plan, steps: int, progress: bool) -> None:
        """Run a plan up to the first step after which no finite body moves."""
        simulation = self._simulation
        if plan.calls_python or simulation.sleep or simulation.bodies.varies("anchored"):
            self.run_in_batches(plan, steps, progress, 1, simulation.all_done)
            return
        # Only events hold bodies, and then nothing about them changes, so the clock alone can run too far.
        first, lost = simulation.clock.steps, [np.count_nonzero(simulation.nonfinite())]

        def look() -> bool:
            lost.append(np.count_nonzero(simulation.nonfinite()))
            return simulation.all_done()

        self.run_in_batches(plan, steps, progress, _STEPS_BETWEEN_LOOKS, look)
        if steps % _STEPS_BETWEEN_LOOKS and simulation.clock.steps == first + steps:
            look()
        if simulation.all_done() and lost[-1] == lost[-2]:  # or else it is not known when the last was lost
            simulation.clock.tally[0] = plan.steps_to_last_stop()

    def prepare(self, later_features: bool) -> None:
        """Compile the present step, and perhaps general ones for whatever bodies and planes may come."""
        simulation, store = self._simulation, self._store
        functions = Functions(simulation)
        variant, layout = step_variant(simulation, functions, ()), step_layout(simulation)
        layouts = [layout, layout.general()] if later_features else [layout]
        store.compile(step, layout, variant)
        for with_planes in {True, bool(variant.contact)} if later_features else ():
            store.compile(step, layouts[-1], general_variant(variant, with_planes))
        for each in layouts if functions.call_python and functions.controllers else ():
            store.compile(steer, each, (), functions.controllers, functions.mass_models)
        if simulation.couples_bodies:
            Collider(simulation, self._notice).prepare(later_shapes=later_features)
        self._valid_for = (-1, False)

    def drop_kernels(self) -> None:
        """Make new kernels for the next step."""
        self._plans.clear()
        self._collider = None
        self._store.drop_kernels()

    def _use_step(self, plan: Plan, h: float) -> None:
        if h != self._simulation.clock.h:
            self._simulation.clock.use_step(h)
            for other in self._plans.values():
                other.h = 0.0  # they share the damping factors, which are about to change
        plan.use_step(h)

    def _make_plan(self, key: Hashable, inputs: tuple[Input, ...]) -> Plan:
        simulation = self._simulation
        if self._valid_for != (simulation.bodies.version, self.profiler._enabled):
            self._plans.clear()
            self._store.unbind()
            self._collider = None
        if simulation.couples_bodies and not self._collider:
            self._collider = Collider(simulation, self._notice)
            self._collider.prepare(later_shapes=False)
        plan = self._plans[key] = Plan(simulation, self.profiler, self._store, inputs, self._collider)
        self._valid_for = (simulation.bodies.version, self.profiler._enabled)
        self._may_fail = "failures" in simulation.bodies.arrays
        return plan
