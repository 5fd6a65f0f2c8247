"""The last stage of a step: find the crossings of events that are fused into it."""

import functools
import math
from typing import NamedTuple

import numpy as np

from .._trace.operations import WIDE
from .._trace.ops import (
    Mask,
    Real,
    Tree,
    any_of,
    converted,
    copysign,
    count_up,
    mapped,
    maximum,
    minimum,
    not_,
    only_when,
    select,
    when,
    where,
)
from . import actions, repeats
from .columns import TracedColumns
from .course import Course
from .crossing import Passage, Search, Values, is_on_zero, nudged
from .instant import Span, step_length
from .interpolation import NODES
from .methods.problem import DenseOutput
from .stopping import Failure, fail, stop
from .transform import MOTION_FIELDS, Motion
from .watches import Watch, Watches

SAMPLE_NODES = "sample_nodes"  # a float64 table of `NODES`
SHORTEST_WITH_PLANES = 1e-6  # of a step; contact divides by a substep's length
_SAME_INSTANT = 2 / 3  # a power of the precision: crossings this near, as a share of a substep, fire together


class Cut(NamedTuple):
    """Where events leave a body."""

    reached: Real  # the fraction of the step
    fired: tuple[Mask, ...] = ()  # for each event that has an action
    before_impact: Mask = False  # whether it was set back to before it reached a plane

    def unfired(self, reached: Real) -> "Cut":
        """Return one in which nothing has happened."""
        return Cut(reached, (False,) * len(self.fired))


class _Crossing(NamedTuple):
    fraction: Real  # of the span, or infinity
    state: Motion
    in_flight: Mask


class Finder:
    """Looks for the events of one body in one span of a step."""

    def __init__(
        self, columns: TracedColumns, watches: Watches, span: Span, cubic_path: bool, has_planes: bool
    ) -> None:
        self._columns, self._watches, self._span = columns, watches, span
        self._cubic_path, self._has_planes = cubic_path, has_planes
        self._memory, self._dtype = columns.memory, columns.memory.trace.dtype
        self._h = step_length(self._memory) * span.length

    def find(self, course: Course, watched: Mask, dense: DenseOutput | None = None) -> Cut:
        """Keep a `watched` body's crossings, and set it back to the first that stops it or acts on it."""
        events, all_values = self._watches.events, self._values(course)
        crosses = [
            x.may_cross(event.direction) & watched for event, x in zip(events, all_values, strict=True)
        ]

        def locate_and_record() -> Cut:
            armed = [
                mask & event.is_armed(self._columns) for event, mask in zip(events, crosses, strict=True)
            ]
            if dense:
                only_when(any_of(armed), dense.complete)
            missed, hops = _Crossing(math.inf, course.end, False), False
            if self._watches.acting and not self._cubic_path:
                # On the line, an action could see its body still moving away. All events share one path.
                hops = any_of(
                    mask & self._recedes(event, values, course)
                    for mask, event, values in zip(armed, events, all_values, strict=True)
                )
            found = [
                when(mask, functools.partial(self._locate, event, values, course, hops, dense), missed)
                for event, values, mask in zip(events, all_values, armed, strict=True)
            ]
            return self._settle(course, all_values, found)

        uncut = Cut(self._span.last, (False,) * len(self._watches.acting))
        return when(any_of(crosses), locate_and_record, uncut, rare=True)

    def before_second_crossing(self, path: Passage) -> Real:
        """Return a fraction of the step between two crossings that would hide each other, or infinity."""
        events = self._watches.events

        def look(index: Real, seen: tuple[tuple[Real, ...], ...]) -> tuple[tuple[Real, ...], ...]:
            node = self._node(index + 1.0)
            state = self._state_at(path, node)
            return tuple(
                follow(self._value(event, state, node), node, *before)
                for event, before in zip(events, seen, strict=True)
            )

        def follow(value: Real, node: Real, last: Real, first: Real, limit: Real) -> tuple[Real, ...]:
            changes = value * last < 0
            return (
                where(value == 0, last, value),
                where(changes, minimum(first, node), first),
                where(changes, first, limit),
            )

        never = self._memory.trace.symbol(math.inf, WIDE)
        unseen = tuple((self._value(event, path.start, 0.0), never, never) for event in events)
        limits = (
            where(event.is_armed(self._columns), limit, never)
            for event, (_, _, limit) in zip(events, count_up(len(NODES) - 1, look, unseen), strict=True)
        )
        return self._span.at(functools.reduce(minimum, limits))

    def _recedes(self, event: Watch, values: Values, course: Course) -> Mask:
        """Say whether the body starts on an event's zero, or by moving away from it."""
        drift = self._watches.drift(
            self._columns, event, course.flight.start, self._span.first, self._h, False
        )
        return (values.start == 0) | (drift * values.start > 0)

    def _node(self, index: Real) -> Real:
        return self._memory.lookup(SAMPLE_NODES, 1, base=index, dtype=WIDE)[0]

    def _value(self, event: Watch, motion: Motion, fraction: Real) -> Real:
        return self._watches.value(self._columns, event, motion, self._span.at(fraction))

    def _state_at(self, path: Passage | DenseOutput, fraction: Real) -> Motion:
        path = _widened(path)
        return mapped(lambda x: converted(x, self._dtype), path.at(fraction, self._h))

    def _values(self, course: Course) -> tuple[Values, ...]:
        columns, events, start = self._columns, self._watches.events, course.flight.start

        def after_restart() -> tuple[Values, ...]:
            columns.write("restarted", (False,))
            offs = (self._value(event, nudged(start, self._dtype), 0.0) for event in events)
            masks = (
                is_on_zero(x.start, off, x.flown, self._dtype) for x, off in zip(plain, offs, strict=True)
            )
            return tuple(
                x._replace(start=where(on, 0.0, x.start), restarted=on)
                for x, on in zip(plain, masks, strict=True)
            )

        ends = ((start, 0.0), (course.flight.end, 1.0), (course.end, 1.0))
        plain = tuple(Values(*(self._value(event, *end) for end in ends), False) for event in events)  # type: ignore[call-arg]
        all_values = when(columns.scalar("restarted"), after_restart, plain, rare=True)
        return tuple(
            repeats.from_zero(columns, event, values) if event.repeats else values
            for event, values in zip(events, all_values, strict=True)
        )

    def _locate(
        self, event: Watch, values: Values, course: Course, hops: Mask, dense: DenseOutput | None
    ) -> _Crossing:
        def value(path: Passage, fraction: Real) -> Real:
            return converted(self._value(event, self._state_at(dense or path, fraction), fraction), WIDE)

        def sample(path: Passage) -> tuple[Real, ...]:
            inner = len(NODES) - 2
            zeros = (self._memory.trace.symbol(0.0, WIDE),) * inner
            return count_up(inner, lambda i, samples: (*samples[1:], value(path, self._node(i + 1.0))), zeros)

        # To go on from a crossing, or to meet a tolerance, a polynomial's root is not enough.
        exact = value if dense or self._watches.acting else None
        search = Search(_widened(values), event.direction, self._dtype, sample, exact)
        found = _widened(course).search(search, self._cubic_path, self._has_planes, hops)
        return _Crossing(found.fraction, self._state_at(dense or found.path, found.place), found.in_flight)

    def _settle(self, course: Course, all_values: tuple[Values, ...], found: list[_Crossing]) -> Cut:
        columns, watches, span = self._columns, self._watches, self._span
        cut = _Crossing(self._memory.trace.symbol(math.inf, WIDE), course.end, False)
        for event, crossing in zip(watches.events, found, strict=True):
            # No state lies part of the way through an impact, so an action then waits for the span's end.
            cuts = event.terminal or (bool(event.action) and (crossing.in_flight | not_(course.struck)))
            cut = select(cuts & (crossing.fraction < cut.fraction), crossing, cut)
        is_cut, together = cut.fraction <= 1, 0.0
        if watches.acting:
            together = float(np.finfo(self._dtype).eps) ** _SAME_INSTANT
            together = maximum(together, SHORTEST_WITH_PLANES / span.length) if self._has_planes else together
        reached = where(cut.fraction + together < 1, span.at(cut.fraction), span.last)

        fired, stops, cannot_wait = [], False, False
        for event, values, crossing in zip(watches.events, all_values, found, strict=True):
            with_cut = abs(crossing.fraction - cut.fraction) <= together
            if watches.acting:
                # Rounding may put the body on or past this zero, where it would never be found.
                there = self._value(event, cut.state, cut.fraction)
                passed = (values.start != 0) & (there * copysign(1.0, values.start) <= 0)
                with_cut = with_cut | (passed & (crossing.fraction > cut.fraction))
            fires = (crossing.fraction <= 1) & ((crossing.fraction <= cut.fraction) | with_cut)
            left = select(with_cut, cut, crossing)
            record = functools.partial(self._record, event, values, crossing, left)
            refused = when(fires, record, False)
            cannot_wait = (refused & event.is_delayed) | cannot_wait
            stops = (fires & event.terminal) | stops
            fired += [fires] if event.action else []

        if watches.acting or any(event.terminal for event in watches.events):
            only_when(is_cut, lambda: columns.write_fields(columns.by_field(cut.state, watches.extra_fields)))
        only_when(stops, lambda: stop(columns, reached))
        fail(columns, cannot_wait, float(Failure.DELAY), reached)
        return Cut(reached, tuple(fired), is_cut & cut.in_flight & self._has_planes)

    def _record(self, event: Watch, values: Values, crossing: _Crossing, left: _Crossing) -> Mask:
        """Keep a crossing, which the body has `left` from. Return whether its action cannot be scheduled."""
        columns, watches = self._columns, self._watches
        instant = watches.instant(columns, crossing.state, self._span.at(crossing.fraction))
        columns.write(event.field("times"), (instant.time,))
        for name in (*MOTION_FIELDS, *watches.extra_fields, *watches.steady_fields):
            columns.write(event.field(name), instant.vector(name))
        if event.repeats:
            repeats.note_crossing(columns, watches, event, values, left.state, self._span.at(left.fraction))
        return event.is_delayed and actions.schedule(columns, event, instant)


def _widened(tree: Tree) -> Tree:
    return mapped(lambda x: x if getattr(x, "dtype", bool) == bool else converted(x, WIDE), tree)  # noqa: E721
