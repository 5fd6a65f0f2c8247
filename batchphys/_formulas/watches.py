"""A world's events, as a kernel knows them."""

import math
from typing import NamedTuple

import numpy as np

from .._trace.operations import WIDE
from .._trace.ops import Mask, Real, converted, count_up
from .algebra import Vector
from .columns import TracedColumns
from .forcing import Forcing
from .instant import Fused, Setter, step_length
from .transform import Motion, Turning

DELAY = "delay"  # an action with a fixed one has the float64 table "<prefix>delay"


def event_field(event: str, name: str) -> str:
    """Return the field in which an event keeps `name`."""
    return f"event:{name}:{event}"


class Action(NamedTuple):
    """What an event does to its body."""

    setter: Setter
    delayed: bool
    delay_field: str | None  # or else the delay is in a table


class Watch(NamedTuple):
    """One event."""

    name: str
    function: Fused
    terminal: bool
    direction: int
    repeats: bool
    action: Action | None

    @property
    def is_delayed(self) -> bool:
        """Whether it has an action that waits."""
        return bool(self.action and self.action.delayed)

    def field(self, name: str) -> str:
        """Return the field in which it keeps `name`."""
        return event_field(self.name, name)

    def is_armed(self, columns: TracedColumns) -> Mask:
        """Say whether a crossing would count."""
        earlier = columns.scalar(self.field("times"))
        return self.repeats or earlier != earlier


class Watches(NamedTuple):
    """A world's events, and the user's state that they keep."""

    events: tuple[Watch, ...]
    steady_fields: tuple[str, ...]  # the state that has no derivative
    forcing: Forcing  # which has the rest of it, and the mass

    @property
    def acting(self) -> tuple[Watch, ...]:
        """The events that have an action."""
        return tuple(event for event in self.events if event.action)

    def value(self, columns: TracedColumns, event: Watch, motion: Motion, fraction: Real) -> Real:
        """Return an event's function there."""
        memory = columns.memory
        return memory.trace.symbol(event.function(memory, self.forcing.instant(columns, motion, fraction))[0])

    def drift(
        self, columns: TracedColumns, event: Watch, motion: Motion, fraction: Real, h: Real, in_time: bool
    ) -> tuple[Real, Real]:
        """Return how far the function moves in a short while at the body's velocities, and the doubt in that.

        `in_time` moves the clock and the user's state too. `h` is about a substep, in seconds and float64.
        """
        memory, dtype = columns.memory, columns.memory.trace.dtype
        instant = self.forcing.instant(columns, motion, fraction)
        derivatives = filter(None, self.forcing.derivatives)  # all are fused if any event acts
        rates = Vector(rate for derivative in derivatives for rate in derivative(memory, instant))
        moment = h * float(np.finfo(dtype).eps) ** (1 / 5)  # the best for differences at four points

        def value_after(dt: Real) -> Real:
            later, _ = motion.drifted(converted(dt, dtype), Turning("derivative", math.inf))
            if not in_time:
                return self.value(columns, event, later, fraction)
            later = later._replace(extra=motion.extra.plus_scaled(rates, converted(dt, dtype)))
            return self.value(columns, event, later, fraction + dt / step_length(memory))

        def widen(index: Real, changes: tuple[Real, Real]) -> tuple[Real, Real]:
            dt = moment * converted(index + 1.0, WIDE)
            return changes[1], value_after(dt) - value_after(-dt)

        near, far = count_up(2, widen, (memory.trace.symbol(0.0),) * 2)
        return near, abs(far - near * 2.0)
