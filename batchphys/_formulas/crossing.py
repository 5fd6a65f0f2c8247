"""When a value crosses zero inside a step. Kernels and Python both find events with these."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from .._trace.ops import Mask, Real, as_root, mapped, maximum, not_, select, when, where
from . import rotation
from .algebra import Vector
from .interpolation import NODES, first_root, hermite, polynomial_through, refined_root, slope_at_zero
from .transform import Motion

_NUDGE_ULPS = 4  # how far storing the state of a crossing can move it off zero
_ARRIVAL_ROUNDING = 1e-9  # of a step
# If a plane leaves a value this much nearer to zero than free flight would, its zero is at the plane.
_HELD_AT_ZERO = 0.05


class Passage(NamedTuple):
    """A path through a step."""

    start: Motion
    end: Motion
    slopes: Vector  # as in `Solution`
    cubic: Mask  # whether it leaves and arrives at the body's velocities, or else is a line

    def at(self, fraction: Real, h: Real) -> Motion:
        """Return the state part of the way."""
        half = len(self.slopes) // 2
        rates = Vector(self.slopes[:half]), Vector(self.slopes[half:])
        known = zip(*map(_known_slopes, (self.start, self.end), rates), strict=True)

        def between(start: Real, end: Real) -> Real:
            slopes = [where(self.cubic, slope * h, end - start) for slope in next(known, ())]
            first, last = slopes or [end - start] * 2
            return hermite(start, end, first, last, fraction)

        motion = mapped(between, self.start, self.end)
        return motion._replace(quaternion=rotation.normalised(motion.quaternion))

    def curved(self, mask: Mask) -> "Passage":
        """Make a first-order step's line into the parabola that leaves at the body's velocities.

        That line follows the velocities at the end, and so has no hop in it.
        """
        start, end = self.start, self.end
        bent = end._replace(velocity=end.velocity * 2.0 - start.velocity, spin=end.spin * 2.0 - start.spin)
        return Passage(start, select(mask, bent, end), self.slopes, self.cubic | mask)


def _known_slopes(motion: Motion, rates: Vector) -> tuple[Real, ...]:
    return (*motion.velocity, *rotation.rate_of_change(motion.quaternion, motion.spin), *rates)


class Values(NamedTuple):
    """An event's function at the ends of one body's step."""

    start: Real
    flown: Real  # where free flight would have ended, if the body reached a plane; or else `end`
    end: Real
    restarted: Mask  # whether the body is on zero because it has already crossed there
    slope_noise: Real = 0.0  # a first slope under this is rounding, and no hop
    falls_through: Mask = False  # whether it was turned back on zero, and still ends on the far side

    def may_cross(self, direction: int) -> Mask:
        """Say whether the step has to be searched."""
        return _changes_sign(self.start, self.flown, direction) | _changes_sign(
            self.start, self.end, direction
        )


def nudged(motion: Motion, dtype: np.dtype) -> Motion:
    """Return a state that is off by its rounding. Each part is off differently, so that none cancel."""
    ulps = iter(range(10**6))
    return mapped(lambda x: x * (1 + (_NUDGE_ULPS + next(ulps) % 7) * float(np.finfo(dtype).eps)), motion)


def is_on_zero(start: Real, off_by_rounding: Real, end: Real, dtype: np.dtype) -> Mask:
    """Say whether a restarted body is where it stopped, whichever side rounding has left it."""
    return abs(start) <= maximum(abs(off_by_rounding - start), abs(end) * math.sqrt(np.finfo(dtype).eps))


def _changes_sign(start: Real, end: Real, direction: int) -> Mask:
    rising = direction >= 0 and (start <= 0) & (end >= 0) & (start < end)
    falling = direction <= 0 and (start >= 0) & (end <= 0) & (start > end)
    return rising | falling


class Found(NamedTuple):
    """A crossing in a step."""

    fraction: Real  # or infinity
    place: Real  # on the path, for its state
    path: Passage
    in_flight: Mask  # or else a plane has already pushed


class Search(NamedTuple):
    """The search for one event in one step. All its numbers are float64."""

    values: Values
    direction: int
    dtype: np.dtype  # of the world
    sample: Callable[[Passage], Sequence[Real]]  # gives the function at the inner nodes of a path
    value: Callable[[Passage, Real], Real] | None = None  # gives it anywhere, if roots are to be refined

    def run(self, flight: Passage, end: Motion | None, arrival: Real) -> Found:
        """Return the first crossing.

        A body that reaches a plane at `arrival` is in free `flight` until then, and then jumps towards `end`.
        """
        values = self.values
        first = self._crossing(flight, values.flown)
        if end is None:
            return Found(first, first, flight, True)
        held = _changes_sign(values.start, values.end, self.direction) & (
            abs(values.end) < abs(values.flown) * _HELD_AT_ZERO
        )
        in_flight = (arrival <= 0) | (first <= arrival + _ARRIVAL_ROUNDING) | (held & (first <= 1))
        line = Passage(flight.start, end, flight.slopes, False)
        later = when(not_(in_flight), lambda: self._crossing(line, values.end), math.inf)
        fraction, place, path = select(
            in_flight, (first, first, flight), (maximum(later, arrival), later, line)
        )
        return Found(fraction, place, path, in_flight & (arrival > 0))

    def _crossing(self, path: Passage, end: Real) -> Real:
        start, _, _, restarted, slope_noise, falls_through = self.values
        eps = float(np.finfo(self.dtype).eps)

        def falling(value: Real) -> Real:
            return where(start > end, value, -value)

        def search() -> Real:
            samples = [falling(x) for x in (start, *self.sample(path), end)]
            # From zero, the root that matters is that of the samples over time, whose first is the slope.
            over_time = [sample / node for sample, node in zip(samples[1:], NODES[1:], strict=True)]
            slope = slope_at_zero(over_time)
            hops = (start == 0) & (slope > -over_time[-1] * math.sqrt(eps)) & (slope > slope_noise)
            chosen = select(hops, (slope, *over_time), tuple(samples))
            root = as_root(first_root(chosen), polynomial_through(samples))  # which keep the start
            if value := self.value:
                root = refined_root(
                    chosen, root, lambda s: falling(value(path, s)) / where(hops, s, 1.0), 4 * eps
                )
            leaving_counts = (not_(restarted) & bool(self.direction)) | falls_through
            return where((start != 0) | hops | leaving_counts, root, math.inf)

        return when(_changes_sign(start, end, self.direction), search, math.inf)
