"""An event in a world, and the fields in which it keeps its results."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from .._formulas.actions import MOST_WAITING
from .._formulas.repeats import REMEMBERED
from .._support import checks
from .arguments import USER_STATE
from .bodies import Bodies
from .fields import Field, field


class EventEntry(NamedTuple):
    """With no function, it only keeps its results."""

    function: Callable[..., Any] | None
    terminal: bool
    direction: int
    repeat: bool = False
    action: Any = None
    delay: float | str = 0.0  # in seconds, or the name of state

    def fields(self, state: Mapping[str, tuple[int, ...]]) -> dict[str, Field]:
        """Return what it keeps for each body, given the shapes of a body's full state."""
        defaults: dict[str, Any] = {
            "times": math.nan,
            **{name: np.full(x, np.nan) for name, x in state.items()},
        }
        if self.repeat:
            defaults.update(counts=0.0, on_zero=False, margins=0.0, far_sides=0.0, turned_back=False)
        if self.delay:
            defaults["due_times"] = np.full(MOST_WAITING if self.repeat else 1, np.inf)
        return {
            name: field(
                default,
                always=True,
                resets=name not in REMEMBERED,
                wide=name in ("times", "counts", "due_times"),
            )
            for name, default in defaults.items()
        }


def checked_event(
    bodies: Bodies, terminal: Any, direction: Any, repeat: Any, delay: Any, acts: bool
) -> EventEntry:
    """Return an event that has no functions yet, or say what is wrong with its options."""
    sign = int(np.sign(checks.number("direction", direction)))
    terminal, repeat = checks.flag("terminal", terminal), checks.flag("repeat", repeat)
    if not isinstance(delay, str):
        delay = checks.number("delay", delay, least=0)
    elif USER_STATE + delay not in bodies.fields or bodies.fields[USER_STATE + delay].shape:
        raise ValueError(
            f"delay must be a number, or the name of state that has one for each body; got {delay!r}"
        )
    if delay and not acts:
        raise ValueError(f"delay needs an action to put off; got {delay!r} and no action")
    if terminal and (repeat or delay):
        culprit = "repeat" if repeat else "delay"
        raise ValueError(f"{culprit} cannot go with terminal, which stops the body at its first crossing")
    return EventEntry(None, terminal, sign, repeat, None, delay)
