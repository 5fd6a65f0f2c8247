"""What events do to their bodies, at the crossing or after a delay."""

import functools
import math

from .._trace.operations import WIDE
from .._trace.ops import Mask, Real, any_of, converted, minimum, not_, only_when, repeat, select, where
from . import repeats, rotation
from .algebra import Vector
from .columns import TracedColumns
from .instant import Instant, step_length, time_in_step
from .transform import MOTION_FIELDS
from .watches import DELAY, Watch, Watches

MOST_WAITING = 8  # delayed actions of one repeating event, for each body


def schedule(columns: TracedColumns, event: Watch, crossing: Instant) -> Mask:
    """Put a delayed action among those that wait. Return whether that cannot be done."""
    assert event.action
    setter, _, field = event.action
    (delay,) = (
        crossing.vector(field)
        if field
        else columns.memory.lookup(setter.function.prefix + DELAY, 1, dtype=WIDE)
    )
    due = crossing.time + converted(delay, WIDE)
    return not_(delay >= 0) | ((due < math.inf) & not_(_swap_first(columns, event, math.inf, due)))


def _swap_first(columns: TracedColumns, event: Watch, old: Real, new: Real) -> Mask:
    """Replace the first of an event's due times that is `old`, and say whether there was one."""
    times, done = [], False
    for time in columns.vector(event.field("due_times")):
        times.append(where((time == old) & not_(done), new, time))
        done = (time == old) | done
    columns.write(event.field("due_times"), tuple(times))
    return done


def _first_due(columns: TracedColumns, event: Watch) -> Real:
    return functools.reduce(minimum, columns.vector(event.field("due_times")))


def _as_fraction(columns: TracedColumns, time: Real) -> Real:
    return (time - time_in_step(columns.memory, 0.0)) / step_length(columns.memory)


def next_due(columns: TracedColumns, watches: Watches) -> Real | None:
    """Return the fraction of the step at which the next delayed action is due, if any event has a delay."""
    times = [_first_due(columns, event) for event in watches.events if event.is_delayed]
    return _as_fraction(columns, functools.reduce(minimum, times)) if times else None


def act(
    columns: TracedColumns, watches: Watches, fired: tuple[Mask, ...], fraction: Real, sliver: Real, h: Real
) -> Mask:
    """Run the actions that have just `fired`, or are due within a `sliver` of now. Return whether any did.

    The body is `fraction` of the way through the step, and its substeps are about `h` seconds long.
    """
    busy = list(fired)
    for event, fires in zip(watches.acting, fired, strict=True):
        if event.is_delayed:
            busy.append(_act_while_due(columns, watches, event, fraction, sliver))
            continue
        apply = functools.partial(_apply, columns, watches, event, fraction)
        if event.repeats:
            apply = functools.partial(repeats.watch_action, columns, watches, event, apply, fraction, h)
        only_when(fires, apply, rare=True)
    return any_of(busy)


def _act_while_due(
    columns: TracedColumns, watches: Watches, event: Watch, fraction: Real, sliver: Real
) -> Mask:
    def is_due() -> Mask:
        due = _as_fraction(columns, _first_due(columns, event))
        return (due <= fraction + sliver) & not_(columns.scalar("stopped"))

    def apply_first(nothing: tuple[()]) -> tuple[tuple[()], Mask]:
        _swap_first(columns, event, _first_due(columns, event), math.inf)
        _apply(columns, watches, event, fraction)
        return nothing, is_due()

    any_due = is_due()
    only_when(any_due, lambda: repeat(any_due, apply_first, ()), rare=True)
    return any_due


def _apply(columns: TracedColumns, watches: Watches, event: Watch, fraction: Real) -> None:
    assert event.action
    instant = watches.forcing.instant(columns, columns.motion(watches.forcing.extra_fields), fraction)
    fields = event.action.setter.fields(columns.memory, instant)
    if "quaternions" in fields:
        fields["quaternions"] = rotation.normalised(fields["quaternions"])
    anchored = columns.scalar("anchored")
    for name, values in fields.items():
        columns.write(name, select(anchored & (name in MOTION_FIELDS), columns.vector(name), Vector(values)))
    if columns.in_use("asleep") and not fields.keys().isdisjoint(MOTION_FIELDS):
        columns.write("asleep", (False,))
        columns.write("sleep_timers", (0.0,))
