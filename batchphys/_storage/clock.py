"""Simulated time, and how a frame's `dt` is cut into steps."""

import math
import sys
from typing import Any, NamedTuple

import numpy as np

from .._formulas.instant import clock_time

NEARLY_A_STEP = 1e-9  # of a step; rounding in the remainder must not delay one


def countable_steps(name: str, seconds: float, h: float) -> float:
    """Return `seconds` in steps of `h`, if the clock can count that many."""
    if seconds / h >= 2**62:
        raise ValueError(f"{name} must be a countable number of steps of {h} s; got {seconds}")
    return seconds / h


class Frame(NamedTuple):
    """What one call of `step_simulation` is to do."""

    due: int
    steps: int
    h: float
    remainder: float
    lag: float


class Clock:
    """Time is a base plus a count of equal steps, so that rounding does not build up."""

    SAVED = ("base", "base_error", "base_steps", "h", "remainder", "lag", "dropped_time", "warned")

    def __init__(self, h: float) -> None:
        self.tally = np.zeros(1, np.int64)  # kernels count their own steps here
        self.base = self.base_error = 0.0
        self.base_steps = 0
        self.h = h
        self.remainder = 0.0
        self.lag = 0.0  # how far "latency" motion states trail
        self.dropped_time = 0.0
        self.warned = False

    @property
    def steps(self) -> int:
        """The number of steps run."""
        return self.tally.item()

    def time(self, fraction: Any = 0.0) -> Any:
        """Return the time, `fraction` of a step on."""
        return clock_time(self.base, self.base_error, self.steps - self.base_steps + fraction, self.h)

    def use_step(self, h: float) -> None:
        """Make `h` the length of the steps from now on."""
        terms = (self.base, self.base_error, (self.steps - self.base_steps) * self.h)
        base = math.fsum(terms)
        self.base, self.base_error, self.base_steps, self.h = base, math.fsum((*terms, -base)), self.steps, h

    def plan(self, dt: float, max_substeps: int | None, h: float, latency: bool) -> Frame:
        """Work out a frame, and change nothing."""
        if max_substeps == 0:
            due = int(dt >= sys.float_info.epsilon)
            return Frame(due, due, dt if due else self.h, 0.0 if latency else dt, 0.0)
        available = self.remainder + dt
        due = math.floor(countable_steps("dt", available, h) + NEARLY_A_STEP)
        steps = due if max_substeps is None else min(due, max_substeps)
        return Frame(due, steps, h, max(available - due * h, 0.0), h)

    def finish(self, frame: Frame) -> None:
        """Keep what is left of a frame whose steps have run."""
        self.remainder, self.lag = frame.remainder, frame.lag
        self.dropped_time += (frame.due - frame.steps) * frame.h
