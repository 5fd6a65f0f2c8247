"""Freeze a body: at a terminal event, or because it cannot go on."""

import enum

from .._trace.ops import Mask, Real, only_when
from .columns import TracedColumns
from .instant import time_in_step

STOP_STEPS = "stop_steps"  # a float64 row: the index of the step in which each body stopped


class Failure(enum.IntEnum):
    """Why a body cannot go on. Files hold the numbers, and users see the names."""

    MASS = 1
    CHATTER = 2
    DELAY = 3
    TOLERANCE = 4


def stop(columns: TracedColumns, fraction: Real) -> None:
    """Freeze the body as it is stored, which is `fraction` of the way through the step."""
    memory = columns.memory
    columns.write("stopped", (True,))
    memory.write(STOP_STEPS, (memory.step_index(),))
    if columns.in_use("stop_times"):
        columns.write("stop_times", (time_in_step(memory, fraction),))


def fail(columns: TracedColumns, failed: Mask, failure: Real, fraction: Real) -> None:
    """Freeze and mark the body, if it has `failed`."""

    def mark() -> None:
        stop(columns, fraction)
        columns.write("failures", (failure,))

    only_when(failed, mark, rare=True)
