"""The last stage of a step: find the crossings of events that are fused into it."""

import functools
import math
from typing import NamedTuple

from .._trace.operations import WIDE
from .._trace.ops import (
    Mask,
    Real,
    any_of,
    converted,
    count_up,
    mapped,
    minimum,
    only_when,
    when,
    where,
)
from . import rotation
from .algebra import Vector
from .columns import TracedColumns
from .crossing import changes_sign, crossing, known_slopes, snapped
from .instant import CLOCK, Fused, Instant, time_in_step
from .interpolation import NODES, hermite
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


class Passage(NamedTuple):
    """How a body got through a step."""

    start: Motion
    end: Motion
    slopes: Vector  # as in `Solution`
    smooth: Mask  # whether its path is the method's cubic, or else a line

    def widened(self) -> "Passage":
        """Return the same in float64."""
        start, end, slopes = mapped(lambda value: converted(value, WIDE), self[:3])
        return Passage(start, end, slopes, self.smooth)

    def at(self, fraction: Real, h: Real) -> Motion:
        """Return the state part of the way."""
        half = len(self.slopes) // 2
        rates = Vector(self.slopes[:half]), Vector(self.slopes[half:])
        known = zip(*map(known_slopes, (self.start, self.end), rates), strict=True)

        def between(start: Real, end: Real) -> Real:
            slopes = [where(self.smooth, slope * h, end - start) for slope in next(known, ())]
            first, last = slopes or [end - start] * 2
            return hermite(start, end, first, last, fraction)

        motion = mapped(between, self.start, self.end)
        return motion._replace(quaternion=rotation.normalised(motion.quaternion))


def find_events(columns: TracedColumns, watches: Watches, passage: Passage, watched: Mask) -> None:
    """Keep each first crossing of the `watched` bodies, and set back those that a terminal one stops."""
    starts, ends = (
        tuple(_value(columns, watches, event, motion, fraction) for event in watches.events)
        for motion, fraction in ((passage.start, 0.0), (passage.end, 1.0))
    )

    def after_restart() -> tuple[Real, ...]:
        columns.write("restarted", (False,))
        return tuple(snapped(*pair, columns.memory.trace.dtype) for pair in zip(starts, ends, strict=True))

    pairs = list(zip(when(columns.scalar("restarted"), after_restart, starts, rare=True), ends, strict=True))
    changed = [
        changes_sign(*pair, event.direction) & watched
        for event, pair in zip(watches.events, pairs, strict=True)
    ]

    def locate_and_record() -> None:
        wide = passage.widened()
        fractions = [
            _locate(columns, watches, wide, *found)
            for found in zip(watches.events, pairs, changed, strict=True)
        ]
        timed = list(zip(watches.events, fractions, strict=True))
        stops_at = functools.reduce(minimum, [fraction for event, fraction in timed if event.terminal], 1.0)
        for event, fraction in timed:
            only_when(
                fraction <= stops_at, functools.partial(_record, columns, watches, wide, event, fraction)
            )

    only_when(any_of(changed), locate_and_record, rare=True)


def _value(columns: TracedColumns, watches: Watches, event: Watch, motion: Motion, fraction: Real) -> Real:
    memory = columns.memory
    instant = Instant(columns, columns.by_field(motion, watches.extra_fields), time_in_step(memory, fraction))
    return memory.trace.symbol(event.function(memory, instant)[0])


def _state_at(columns: TracedColumns, passage: Passage, fraction: Real) -> Motion:
    memory = columns.memory
    motion = passage.at(fraction, memory.lookup(CLOCK, 4, dtype=WIDE)[3])
    return mapped(lambda value: converted(value, memory.trace.dtype), motion)


def _locate(
    columns: TracedColumns,
    watches: Watches,
    passage: Passage,
    event: Watch,
    ends: tuple[Real, Real],
    changed: Mask,
) -> Real:
    """Return the fraction of the step at a body's first crossing, or infinity."""
    start, end = (converted(value, WIDE) for value in ends)

    def sample(index: Real, samples: tuple[Real, ...]) -> tuple[Real, ...]:
        (node,) = columns.memory.lookup(SAMPLE_NODES, 1, first=1, base=index, dtype=WIDE)
        value = _value(columns, watches, event, _state_at(columns, passage, node), node)
        return (*samples[1:], converted(value, WIDE))

    def search() -> Real:
        inside = count_up(len(NODES) - 2, sample, (start,) * (len(NODES) - 2))
        return crossing((start, *inside, end), event.direction)

    earlier = columns.scalar(event_field(event.name, "times"))
    return when(changed & (earlier != earlier), search, math.inf)


def _record(columns: TracedColumns, watches: Watches, passage: Passage, event: Watch, fraction: Real) -> None:
    memory = columns.memory
    moved = columns.by_field(_state_at(columns, passage, fraction), watches.extra_fields)
    steady = {name: columns.vector(name) for name in watches.steady_fields}
    for name, values in {"times": (time_in_step(memory, fraction),), **moved, **steady}.items():
        columns.write(event_field(event.name, name), values)
    if event.terminal:
        for name, values in {**moved, "stopped": (True,)}.items():
            columns.write(name, values)
        memory.write(STOP_STEPS, (memory.step_index(),))
