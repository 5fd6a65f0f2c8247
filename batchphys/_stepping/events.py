"""Find, inside a step, where each body's event functions cross zero, in Python."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._backends.rows import allocate_rows
from .._formulas.algebra import Vector
from .._formulas.course import Course
from .._formulas.crossing import Passage, Search, Values, is_on_zero, nudged
from .._formulas.interpolation import NODES
from .._formulas.landing import NO_LANDING
from .._formulas.step import LANDING, SLOPES
from .._formulas.transform import MOTION_FIELDS, Motion
from .._formulas.watches import event_field
from .._models.calls import call_for_values, require_signed
from .._models.masses import state_at
from .._storage.simulation import Simulation
from .._support.interrupts import uninterrupted
from .._trace.ops import leaves, mapped
from .._trace.program import Program
from .profiler import Profiler
from .stages import by_field


class _Crossings(NamedTuple):
    event: str
    rows: np.ndarray
    fractions: np.ndarray
    states: np.ndarray  # (components, n)


class Events:
    """Watches a world's steps. If an event function fails, it undoes the step."""

    def __init__(self, simulation: Simulation, profiler: Profiler, program: Program) -> None:
        self._simulation = simulation
        bodies = simulation.bodies
        self._fields = MOTION_FIELDS + simulation.integrated_fields()
        written = program.written.intersection(bodies.arrays)
        self._before = {name: np.empty_like(bodies.arrays[name]) for name in {*written, *self._fields}}
        extents = {
            name: program.arrays[name].extent if name in program.arrays else 0 for name in (SLOPES, LANDING)
        }
        self.arrays = {
            name: allocate_rows(rows, bodies.count, bodies.dtype) for name, rows in extents.items()
        }
        self._lands = simulation.has_contact or bool(simulation.joints)
        self._active = [name for name, event in simulation.events.items() if event.function]
        self._values: dict[str, np.ndarray] | None = None
        self._timed_search = profiler._timed("events", Events._search)  # unbound: no cycle holds the arrays

    def forget(self) -> None:
        """Say that the user may have changed the state since the last step."""
        self._values = None

    def watch(self, step: Callable[[], None]) -> None:
        """Run one step, and record what crossed in it."""
        simulation = self._simulation
        bodies, clock = simulation.bodies, simulation.clock
        starts, self._values = self._values, None
        if starts is None and not self._lands:  # or else the start depends on how the step goes
            starts = {name: self._evaluate(name, 0.0) for name in self._active}
        for name, copy in self._before.items():
            copy[...] = bodies.arrays[name]
        steps_before, recorded = clock.steps, False
        try:
            step()
            ends, found = self._timed_search(self, starts)
            with uninterrupted():
                self._record(found)
                recorded = True
        finally:
            if not recorded and clock.steps != steps_before:
                with uninterrupted():
                    for name, copy in self._before.items():
                        bodies.arrays[name][...] = copy
                    clock.tally[0] = steps_before
        self._values = None if self._lands else ends

    def _evaluate(self, event: str, fraction: float, components: np.ndarray | None = None) -> np.ndarray:
        """Return a function's values, `fraction` of a step on from now, in the present state or this one."""
        simulation = self._simulation
        function = simulation.events[event].function
        assert function
        state = {} if components is None else by_field(simulation, self._fields, components)
        seen = state_at(simulation, fraction, state)
        values = np.empty(len(seen))
        values[...] = call_for_values(
            f"event {event!r}", lambda state: require_signed(function(state)), seen, ()
        )
        return values

    def _course(self, rows: Any, dtype: Any) -> Course:
        simulation = self._simulation

        def motion(arrays: dict[str, np.ndarray]) -> Motion:
            parts = [Vector(arrays[name][:, rows].astype(dtype, copy=False)) for name in self._fields]
            return Motion(*parts[:4], Vector(row for part in parts[4:] for row in part))  # type: ignore[call-arg]

        moving, landing = ~simulation.held()[rows], None
        if self._lands:
            kept = iter(np.where(moving, self.arrays[LANDING][:, rows], 0).astype(dtype))
            landing = mapped(lambda _: next(kept), NO_LANDING)
        slopes = Vector(self.arrays[SLOPES][:, rows].astype(dtype, copy=False))
        ends = motion(self._before), motion(simulation.bodies.arrays)
        return Course.of(*ends, slopes, landing, moving, simulation.integrator.cubic_path)

    def _search(self, starts: dict[str, np.ndarray] | None) -> tuple[dict[str, np.ndarray], list[_Crossings]]:
        bodies = self._simulation.bodies
        restarted = bodies.read("restarted") if "restarted" in bodies.arrays else np.zeros(0, bool)
        if self._lands or restarted.any():
            with np.errstate(all="ignore"):
                course = self._course(bodies.everyone, bodies.dtype)
        ends, found = {}, []
        for name in self._active:
            if starts is None:
                start, end = (
                    self._evaluate(name, -1.0, _stacked(course.flight.start)),
                    self._evaluate(name, 0.0, _stacked(course.end)),
                )
                flown = (
                    self._evaluate(name, 0.0, _stacked(course.flight.end)) if course.arrival.any() else end
                )
            else:
                start, flown = starts[name], (end := self._evaluate(name, 0.0))
            values, ends[name] = Values(start, flown, end, np.zeros(bodies.count, bool)), end
            if restarted.any():
                off = self._evaluate(name, -1.0, _stacked(nudged(course.flight.start, bodies.dtype)))
                with np.errstate(all="ignore"):
                    on_zero = restarted & is_on_zero(start, off, flown, bodies.dtype)
                values = values._replace(start=np.where(on_zero, 0.0, start), restarted=on_zero)
            event = self._simulation.events[name]
            rows = values.may_cross(event.direction).nonzero()[0]
            crossed = ~np.isnan(bodies.read(event_field(name, "times"), rows))
            counts = ~bodies.read("stopped", rows) & (event.repeat | ~crossed)
            if len(rows := rows[counts]):
                start, flown, end, on_zero = (x[rows] for x in values[:4])
                found.append(self._locate(name, rows, Values(start, flown, end, on_zero | crossed[counts])))
        return ends, found

    def _locate(self, name: str, rows: np.ndarray, values: Values) -> _Crossings:
        simulation, callers = self._simulation, np.geterr()
        bodies, h = simulation.bodies, simulation.clock.h
        probe = np.concatenate([bodies.arrays[field][:, : bodies.count] for field in self._fields])

        def sample(path: Passage) -> list[np.ndarray]:
            """Ask at instants that all bodies share, so that the function sees one time, as models do."""
            states, samples = _stacked(path.at(np.array(NODES[1:-1])[:, None], h)), []
            for index, node in enumerate(NODES[1:-1]):
                probe[:, rows] = states[:, index]
                with np.errstate(**callers):
                    samples.append(self._evaluate(name, node - 1, probe)[rows])
            return samples

        search = Search(values, simulation.events[name].direction, bodies.dtype, sample)
        with np.errstate(all="ignore"):
            course = self._course(rows, np.float64)
            fractions, places, path, _ = course.search(
                search, simulation.integrator.cubic_path, simulation.has_contact
            )
            states, real = _stacked(path.at(places, h)), np.broadcast_to(fractions <= 1, rows.shape)
        return _Crossings(name, rows[real], np.broadcast_to(fractions, rows.shape)[real], states[:, real])

    def _record(self, found: list[_Crossings]) -> None:
        simulation = self._simulation
        bodies, clock = simulation.bodies, simulation.clock
        bodies.reset("restarted", bodies.everyone)
        stops_at = np.full(bodies.count if found else 0, np.inf)
        for crossings in found:
            if simulation.events[crossings.event].terminal:
                stops_at[crossings.rows] = np.minimum(stops_at[crossings.rows], crossings.fractions)
        for event, rows, fractions, states in found:
            in_time = fractions <= stops_at[rows]
            rows, fractions = rows[in_time], fractions[in_time]
            values = by_field(simulation, self._fields, states[:, in_time])
            bodies.arrays[event_field(event, "times")][0, rows] = clock.time(fractions - 1)
            for field in simulation.state_fields():
                value = values[field] if field in values else bodies.arrays[field][:, rows]
                bodies.arrays[event_field(event, field)][:, rows] = value
                if simulation.events[event].terminal:
                    bodies.arrays[field][:, rows] = value
            if simulation.events[event].repeat:
                bodies.arrays[event_field(event, "counts")][0, rows] += 1
            if simulation.events[event].terminal:
                bodies.arrays["stopped"][0, rows] = True
                if "stop_times" in bodies.arrays:
                    bodies.arrays["stop_times"][0, rows] = clock.time(fractions - 1)


def _stacked(motion: Motion) -> np.ndarray:
    return np.array(leaves(motion))
