"""Find, inside a step, where each body's event functions cross zero, in Python."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._backends.rows import allocate_rows
from .._formulas import rotation
from .._formulas.algebra import Vector
from .._formulas.crossing import changes_sign, crossing, known_slopes, snapped
from .._formulas.events import event_field
from .._formulas.interpolation import NODES, hermite
from .._formulas.step import SLOPES
from .._formulas.transform import MOTION_FIELDS, Motion
from .._models.calls import call_for_values, require_signed
from .._models.state import State
from .._storage import planes
from .._storage.simulation import Simulation
from .._support.interrupts import uninterrupted
from .._trace.program import Program
from .profiler import Profiler
from .stages import by_field

_PARTS = _, _ATTITUDE, _, _ = slice(0, 3), slice(3, 7), slice(7, 10), slice(10, 13)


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
        slopes = program.arrays[SLOPES].extent if SLOPES in program.arrays else 0
        self.arrays = {SLOPES: allocate_rows(slopes, bodies.count, bodies.dtype)}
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
        starts, self._values = (
            self._values or {name: self._evaluate(name, 0.0) for name in self._active},
            None,
        )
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
        self._values = ends

    def _evaluate(
        self, event: str, fraction: float, state: dict[str, np.ndarray] | None = None
    ) -> np.ndarray:
        simulation = self._simulation
        function = simulation.events[event].function
        assert function
        seen = State(simulation.bodies, simulation.clock.time(fraction), state or {})
        values = np.empty(len(seen))
        values[...] = call_for_values(
            f"event {event!r}", lambda state: require_signed(function(state)), seen, ()
        )
        return values

    def _search(self, starts: dict[str, np.ndarray]) -> tuple[dict[str, np.ndarray], list[_Crossings]]:
        ends = {name: self._evaluate(name, 0.0) for name in self._active}
        found = []
        for name, end in ends.items():
            start = self._snapped(starts[name], end)
            if len(rows := self._candidates(name, start, end)):
                found.append(self._locate(name, rows, start, end))
        return ends, found

    def _snapped(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        bodies = self._simulation.bodies
        if "restarted" not in bodies.arrays or not (restarted := bodies.read("restarted")).any():
            return start
        return np.where(restarted, snapped(start, end, bodies.dtype), start)

    def _candidates(self, name: str, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        read = self._simulation.bodies.read
        rows = changes_sign(start, end, self._simulation.events[name].direction).nonzero()[0]
        return rows[np.isnan(read(event_field(name, "times"), rows)) & ~read("stopped", rows)]

    def _locate(self, name: str, rows: np.ndarray, start: np.ndarray, end: np.ndarray) -> _Crossings:
        """Sample the function at instants that all bodies share, so that it sees one time, as models do."""
        bodies = self._simulation.bodies
        path = self._path(rows)
        probe = np.concatenate([bodies.arrays[field][:, : bodies.count] for field in self._fields])
        state = by_field(self._simulation, self._fields, probe)
        samples = [start[rows]]
        for node in NODES[1:-1]:
            probe[:, rows] = path(node)
            samples.append(self._evaluate(name, node - 1, state)[rows])
        with np.errstate(all="ignore"):
            fractions = crossing([*samples, end[rows]], self._simulation.events[name].direction)
        real = fractions <= 1
        return _Crossings(name, rows[real], fractions[real], path(fractions)[:, real])

    def _path(self, rows: np.ndarray) -> Callable[[np.ndarray | float], np.ndarray]:
        """Return some bodies' state as a function of the fraction of the step, at the method's order."""
        simulation = self._simulation
        start, end = (
            np.concatenate([arrays[field][:, rows] for field in self._fields], dtype=np.float64)
            for arrays in (self._before, simulation.bodies.arrays)
        )
        first, last = end - start, end - start
        if simulation.integrator.cubic_path:
            smooth = ~(simulation.held()[rows] | planes.touching(simulation, rows))
            kept = np.split(self.arrays[SLOPES][:, rows], 2)
            for slope, state, rates in zip((first, last), (start, end), kept, strict=True):
                motion = Motion(*(Vector(state[part]) for part in _PARTS))
                known = np.array(known_slopes(motion, Vector(rates)))
                slope[: len(known), smooth] = known[:, smooth] * simulation.clock.h

        def state_at(fraction: np.ndarray | float) -> np.ndarray:
            with np.errstate(all="ignore"):
                state = hermite(start, end, first, last, fraction)
                state[_ATTITUDE] = rotation.normalised(Vector(state[_ATTITUDE]))
            return state

        return state_at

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
            if simulation.events[event].terminal:
                bodies.arrays["stopped"][0, rows] = True
