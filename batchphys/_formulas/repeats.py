"""What lets an event fire at every crossing, and only once at each.

A body that goes on from a crossing is on its zero, to within a margin of rounding, and leaving that zero is
no new crossing. But if an action turned it back and it still ends on the far side, its hop was too small to
find. Then the event fires again at once, so a ball that comes to rest is marked, and does not fall through.

The last hops are all rounding, and cannot show what the action does. So a body stays "turned back" until an
action clearly lets it through.
"""

from collections.abc import Callable

import numpy as np

from .._trace.operations import WIDE
from .._trace.ops import Mask, Real, copysign, maximum, minimum, not_, only_when, when, where
from .columns import TracedColumns
from .course import Course
from .crossing import Values, nudged
from .instant import step_length, time_in_step
from .transform import MOTION_FIELDS, Motion
from .watches import Watch, Watches

REMEMBERED = ("on_zero", "margins", "far_sides", "turned_back")
TIME_ROUNDING = 4 * float(np.finfo(WIDE).eps)  # of a time that is a sum of a few
_SLOPE_NOISE = 100.0  # margins; how much the estimate of a first slope magnifies an error in the samples
_DRIFT_NOISE = 2.0  # margins; a drift is the difference of two values
_LIKELY_NOISE = 0.1  # of the most; when in doubt, it is better to mark a body than to let it fall through
# Of the change over the step, and of the last margin. Without a limit, a function that jumps stays on zero.
_MARGIN_OF_CHANGE, _MARGIN_GROWTH = 0.25, 4.0


def time_rounding(columns: TracedColumns) -> Real:
    """Return how uncertain a time in this step is, as a fraction of the step."""
    return (time_in_step(columns.memory, 0.0) / step_length(columns.memory) + 1.0) * TIME_ROUNDING


def from_zero(columns: TracedColumns, event: Watch, values: Values) -> Values:
    """Return the values of a step, with those that are still on the last crossing made exactly zero."""

    def settled() -> Values:
        _, margin, far_side, turned_back = (columns.scalar(event.field(name)) for name in REMEMBERED)
        on = abs(values.start) <= margin
        columns.write(event.field("on_zero"), (on,))
        start, flown, end = (where(on & (abs(x) <= margin), 0.0, x) for x in values[:3])
        noise = where(on & not_(turned_back), margin * _SLOPE_NOISE, 0.0)
        return Values(
            start, flown, end, values.restarted | on, noise, on & turned_back & (far_side * end > 0)
        )

    return when(columns.scalar(event.field("on_zero")), settled, values, rare=True)


def note_crossing(
    columns: TracedColumns, watches: Watches, event: Watch, values: Values, state: Motion, fraction: Real
) -> None:
    """Count a crossing, and remember its zero. The body is in `state` at this `fraction` of the step."""
    here = watches.value(columns, event, state, fraction)
    off = watches.value(columns, event, nudged(state, columns.memory.trace.dtype), fraction)
    late = watches.value(columns, event, state, fraction + time_rounding(columns))
    last = columns.scalar(event.field("margins"))
    largest = maximum((abs(values.start) + abs(values.flown)) * _MARGIN_OF_CHANGE, last * _MARGIN_GROWTH)
    margin = minimum(maximum(abs(here) * 2.0, abs(off - here) + abs(late - here)), largest)
    # If the margin grew each time that a body sank to its edge, it would go on sinking.
    margin = where(values.falls_through & (abs(here) <= last), last, margin)
    far_side = event.direction or copysign(1.0, where(values.start == 0, values.end, -values.start))
    columns.write(event.field("counts"), (columns.scalar(event.field("counts")) + 1.0,))
    for name, value in zip(REMEMBERED, (True, margin, far_side), strict=False):
        columns.write(event.field(name), (value,))


def _outwards(
    columns: TracedColumns, watches: Watches, event: Watch, motion: Motion, fraction: Real, h: Real
) -> tuple[Real, Real]:
    """Return the drift towards the far side, and the most that rounding could make of none."""
    drift, doubt = watches.drift(columns, event, motion, fraction, h, in_time=True)
    drift = drift * columns.scalar(event.field("far_sides"))
    return drift, columns.scalar(event.field("margins")) * _DRIFT_NOISE + doubt


def note_start_on_zero(
    columns: TracedColumns,
    watches: Watches,
    event: Watch,
    course: Course,
    starts: Mask,
    fraction: Real,
    h: Real,
) -> None:
    """A body that `starts` at rest on zero has no approach to judge by. The end of its span stands in."""
    assert event.action
    moved = {*MOTION_FIELDS, *watches.forcing.extra_fields}
    if event.is_delayed or moved.isdisjoint(name for name, _ in event.action.setter.widths):
        return

    def note() -> None:
        drift, noise = _outwards(columns, watches, event, course.end, fraction, h)
        only_when(drift > noise, lambda: columns.write(event.field("turned_back"), (True,)))

    only_when(starts, note)


def watch_action(
    columns: TracedColumns, watches: Watches, event: Watch, act: Callable[[], None], fraction: Real, h: Real
) -> None:
    """Run the action at a crossing, and remember whether it turned its body back. `h` is about a substep."""
    before, noise_before = _outwards(
        columns, watches, event, columns.motion(watches.forcing.extra_fields), fraction, h
    )
    act()
    after, noise = _outwards(
        columns, watches, event, columns.motion(watches.forcing.extra_fields), fraction, h
    )
    # A reflection that catches the body already on its way back sends it outwards, but no faster.
    passes = (after > noise) & (before > after * -0.5)
    repelled = (before > noise_before * _LIKELY_NOISE) & (after < before * 0.5)
    turned_back = (repelled | columns.scalar(event.field("turned_back"))) & not_(passes)
    columns.write(event.field("turned_back"), (turned_back,))
