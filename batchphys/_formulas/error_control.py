"""Choose each body's substeps, so that the method's estimate of its error stays within the tolerance."""

import math

from .._trace.operations import WIDE
from .._trace.ops import Mask, Real, converted, floor, maximum, minimum, not_, sqrt, where
from .columns import TracedColumns
from .instant import Span, step_length
from .methods.problem import Solution
from .stopping import Failure

MOST_SUBSTEPS = "most_substeps"  # a float64 table
# The usual bounds on a change of size, and a margin that makes rejections rare.
_LEAST_FACTOR, _LARGEST_FACTOR, _SAFETY = 0.2, 10.0, 0.8
_LEAST_TREND = 0.7  # a steeper fall is more likely a corner in a load, and will not go on
_FIRST_SHARE = 1e-4  # of a step; growing from there takes four substeps, and does not skip a brief ignition
_LEAST_SHARE = 1e-15  # of a step; anything shorter is lost in the rounding of its fractions
_BURNT_OUT = 1e-6  # substeps shrink along with a mass that runs out, so neither would ever reach zero


def size(columns: TracedColumns) -> Real:
    """Return the length that the body's next substep should have, in seconds."""
    known = columns.scalar("substep_sizes")
    return where(known > 0, known, step_length(columns.memory) * _FIRST_SHARE)


def most_substeps(columns: TracedColumns) -> Real:
    """Return how many a body may attempt in one step."""
    return columns.memory.lookup(MOST_SUBSTEPS, 1, dtype=WIDE)[0]


def first_part(columns: TracedColumns, span: Span) -> Span:
    """Return the first of the equal substeps that would cover a span."""
    parts = -floor(-span.length * step_length(columns.memory) / size(columns))
    return Span(span.first, where(parts > 1, span.first + span.length / parts, span.last))


def judge(
    columns: TracedColumns, span: Span, solution: Solution, retried: Mask, last_ideal: Real
) -> tuple[Mask, Real]:
    """Choose the next size. Return whether this substep is accurate, and the latest ideal size."""
    error = converted(solution.error, WIDE)
    error = where((error == error) & not_(solution.massless), error, math.inf)
    accurate = error <= 1
    factor = maximum(_SAFETY / sqrt(sqrt(sqrt(error))), _LEAST_FACTOR)  # the estimate is of eighth order
    ideal = span.length * step_length(columns.memory) * minimum(factor, _LARGEST_FACTOR)
    # Where the ideal size is falling, as towards a periapsis, expect it to fall again.
    trend = where(accurate & (ideal < last_ideal), maximum(ideal / last_ideal, _LEAST_TREND), 1.0)
    proposal = where(retried, minimum(ideal * trend, size(columns)), ideal * trend)
    # A substep that something else has cut short says only that the size is no less than that.
    proposal = where(factor > _LARGEST_FACTOR, maximum(proposal, size(columns)), proposal)
    columns.write("substep_sizes", (proposal,))
    return accurate, where(accurate, ideal, last_ideal)


def failure(span: Span, massless: Mask, mass_left: Real) -> Real:
    """Return why no shorter substep than this rejected one can help, or zero.

    `mass_left` is a share of the mass at the start of the step.
    """
    stuck = span.length < _LEAST_SHARE
    burnt_out = maximum(span.length, converted(mass_left, WIDE)) < _BURNT_OUT
    return where(
        burnt_out | (stuck & massless), float(Failure.MASS), where(stuck, float(Failure.TOLERANCE), 0.0)
    )


def count_substep(columns: TracedColumns) -> None:
    """Add one to the body's count."""
    columns.write("substep_counts", (columns.scalar("substep_counts") + 1.0,))
