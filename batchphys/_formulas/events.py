"""The last stage of a step: find the crossings of events that are fused into it."""

import functools
import math
from typing import NamedTuple

from .._trace.operations import WIDE
from .._trace.ops import (
    Mask,
    Real,
    Tree,
    any_of,
    converted,
    count_up,
    mapped,
    minimum,
    only_when,
    select,
    when,
    where,
)
from .algebra import Vector
from .columns import TracedColumns
from .crossing import Passage, Search, Values, is_on_zero, nudged
from .instant import CLOCK, Fused, Instant, time_in_step
from .interpolation import NODES
from .landing import Landing
from .transform import Motion

SAMPLE_NODES = "sample_nodes"  # a float64 table of `NODES`
STOP_STEPS = "stop_steps"  # a float64 row: the index of the step in which each body stopped


def event_field(event: str, name: str) -> str:
    """Return the field in which an event keeps `name`."""
    return f"event:{name}:{event}"


class Watch(NamedTuple):
    """One event."""

    name: str
    function: Fused
    terminal: bool
    direction: int


class Watches(NamedTuple):
    """A world's events, and the user's state that they keep."""

    events: tuple[Watch, ...]
    extra_fields: tuple[str, ...]  # what has a derivative
    steady_fields: tuple[str, ...]  # what has none


class Course(NamedTuple):
    """How a body got through a step, as events see it."""

    flight: Passage  # if it reached a plane, as if there had been none
    end: Motion
    arrival: Real
    flies: Mask  # whether `flight` is the method's own step

    @classmethod
    def of(
        cls,
        start: Motion,
        end: Motion,
        slopes: Vector,
        landing: Landing | None,
        moving: Mask,
        cubic_path: bool,
    ) -> "Course":
        """Return the course of a step, given what the method and the planes did."""
        if landing is None:
            return cls(Passage(start, end, slopes, moving & cubic_path), end, 0.0, moving)
        start, end = landing.quieted(start, end)
        arrives = landing.arrival > 0
        flies = moving & (arrives | (landing.speed_noise <= 0))
        flown = select(arrives, landing.flight._replace(extra=end.extra), end)
        return cls(Passage(start, flown, slopes, flies & cubic_path), end, landing.arrival, flies)

    def search(self, search: Search, cubic_path: bool, has_planes: bool) -> tuple[Real, Real, Passage]:
        """Return what `Search.run` does."""
        flight = self.flight if cubic_path else self.flight.curved(self.flies & (search.values.start == 0))
        return search.run(flight, self.end if has_planes else None, self.arrival)


def find_events(
    columns: TracedColumns,
    watches: Watches,
    course: Course,
    watched: Mask,
    cubic_path: bool,
    has_planes: bool,
) -> None:
    """Keep each first crossing of the `watched` bodies, and set back those that a terminal one stops."""
    memory, events = columns.memory, watches.events
    dtype, (h,) = memory.trace.dtype, memory.lookup(CLOCK, 1, first=3, dtype=WIDE)

    def value(event: Watch, motion: Motion, fraction: Real) -> Real:
        instant = Instant(
            columns, columns.by_field(motion, watches.extra_fields), time_in_step(memory, fraction)
        )
        return memory.trace.symbol(event.function(memory, instant)[0])

    def state_at(path: Passage, fraction: Real) -> Motion:
        return mapped(lambda x: converted(x, dtype), path.at(fraction, h))

    def sample(event: Watch, path: Passage) -> tuple[Real, ...]:
        def shift_in(index: Real, samples: tuple[Real, ...]) -> tuple[Real, ...]:
            (node,) = memory.lookup(SAMPLE_NODES, 1, first=1, base=index, dtype=WIDE)
            return (*samples[1:], converted(value(event, state_at(path, node), node), WIDE))

        return count_up(len(NODES) - 2, shift_in, (memory.trace.symbol(0.0, WIDE),) * (len(NODES) - 2))

    def after_restart() -> tuple[Values, ...]:
        columns.write("restarted", (False,))
        offs = (value(event, nudged(start, dtype), 0.0) for event in events)
        masks = (is_on_zero(x.start, off, x.flown, dtype) for x, off in zip(plain, offs, strict=True))
        return tuple(
            x._replace(start=where(on, 0.0, x.start), restarted=on)
            for x, on in zip(plain, masks, strict=True)
        )

    def locate(event: Watch, values: Values) -> tuple[Real, Motion]:
        def search() -> tuple[Real, Motion]:
            wide = Search(_widened(values), event.direction, dtype, functools.partial(sample, event))
            fraction, place, path = _widened(course).search(wide, cubic_path, has_planes)
            return fraction, state_at(path, place)

        earlier = columns.scalar(event_field(event.name, "times"))
        return when(
            values.may_cross(event.direction) & watched & (earlier != earlier), search, (math.inf, start)
        )

    def locate_and_record() -> None:
        found = [(event, *locate(event, x)) for event, x in zip(events, all_values, strict=True)]
        stops_at = functools.reduce(
            minimum, [fraction for event, fraction, _ in found if event.terminal], 1.0
        )
        for crossing in found:
            only_when(crossing[1] <= stops_at, functools.partial(_record, columns, watches, *crossing))

    start = course.flight.start
    ends = ((start, 0.0), (course.flight.end, 1.0), (course.end, 1.0))
    plain = tuple(Values(*(value(event, *end) for end in ends), False) for event in events)  # type: ignore[call-arg]
    all_values = when(columns.scalar("restarted"), after_restart, plain, rare=True)
    changed = any_of(x.may_cross(event.direction) for event, x in zip(events, all_values, strict=True))
    only_when(changed & watched, locate_and_record, rare=True)


def _widened(tree: Tree) -> Tree:
    return mapped(lambda x: x if getattr(x, "dtype", bool) == bool else converted(x, WIDE), tree)  # noqa: E721


def _record(columns: TracedColumns, watches: Watches, event: Watch, fraction: Real, state: Motion) -> None:
    memory = columns.memory
    moved = columns.by_field(state, watches.extra_fields)
    steady = {name: columns.vector(name) for name in watches.steady_fields}
    for name, values in {"times": (time_in_step(memory, fraction),), **moved, **steady}.items():
        columns.write(event_field(event.name, name), values)
    if event.terminal:
        for name, values in {**moved, "stopped": (True,)}.items():
            columns.write(name, values)
        memory.write(STOP_STEPS, (memory.step_index(),))
