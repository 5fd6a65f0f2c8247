"""What lets an event fire at every crossing, and only once at each.

A body that goes on from a crossing is on its zero, to within a margin of rounding, and leaving that zero is
no new crossing. But if an action turned it back and it still ends on the far side, its hop was too small to
find. Then the event fires again at once, so a ball that comes to rest is marked, and does not fall through.
"""

from .._trace.ops import Real, copysign, maximum, minimum, not_, only_when, when, where
from .columns import TracedColumns
from .crossing import Values, nudged
from .transform import Motion
from .watches import Watch, Watches

OFF_ZERO = -1.0  # in place of a margin
_SLOPE_NOISE = 100.0  # margins; how much the estimate of a first slope magnifies an error in the samples
_LARGEST_MARGIN = 0.25  # of the change over the step, or a function that jumps would stay on zero for ever


def from_zero(columns: TracedColumns, event: Watch, values: Values) -> Values:
    """Return the values of a step, with those that are still on the last crossing made exactly zero."""
    margin = columns.scalar(event.field("margins"))

    def forget() -> None:
        columns.write(event.field("margins"), (OFF_ZERO,))
        columns.write(event.field("turned_back"), (False,))

    def settled() -> Values:
        on = abs(values.start) <= margin
        turned_back = on & columns.scalar(event.field("turned_back"))
        only_when(not_(on), forget)
        start, flown, end = (where(on & (abs(x) <= margin), 0.0, x) for x in values[:3])
        noise = where(on & not_(turned_back), margin * _SLOPE_NOISE, 0.0)
        falls_through = turned_back & (columns.scalar(event.field("far_sides")) * end > 0)
        return Values(start, flown, end, values.restarted | on, noise, falls_through)

    return when(margin >= 0, settled, values, rare=True)


def note_crossing(
    columns: TracedColumns, watches: Watches, event: Watch, values: Values, state: Motion, fraction: Real
) -> None:
    """Count a crossing, and remember its zero. The body is in `state` at this `fraction` of the step."""
    here, off = (
        watches.value(columns, event, x, fraction) for x in (state, nudged(state, columns.memory.trace.dtype))
    )
    largest = (abs(values.start) + abs(values.flown)) * _LARGEST_MARGIN
    margin = minimum(maximum(abs(here) * 2.0, abs(off - here)), largest)
    far_side = event.direction or copysign(1.0, where(values.start == 0, values.end, -values.start))
    columns.write(event.field("counts"), (columns.scalar(event.field("counts")) + 1.0,))
    columns.write(event.field("margins"), (margin,))
    columns.write(event.field("far_sides"), (far_side,))


def note_action(
    columns: TracedColumns,
    watches: Watches,
    event: Watch,
    states: tuple[Motion, Motion],
    fraction: Real,
    h: Real,
) -> None:
    """Remember whether an action between these `states` turned its body back. `h` is a substep."""
    far_side = columns.scalar(event.field("far_sides"))
    was_leaving, is_leaving = (
        watches.drift(columns, event, x, fraction, h, True) * far_side > 0 for x in states
    )
    turned_back = where(was_leaving, not_(is_leaving), columns.scalar(event.field("turned_back")))
    columns.write(event.field("turned_back"), (turned_back,))
