"""What an integration method is given, and what it gives back."""

from collections.abc import Callable
from typing import NamedTuple

from ..._trace.ops import Mask, Real
from ..algebra import ZERO, Vector
from ..body import Body, Loads
from ..transform import Motion, Turning


class Problem(NamedTuple):
    """One step of one body."""

    body: Body
    start: Motion
    loads: Loads  # at the start
    loads_at: Callable[[float, Motion], Loads]  # at a fraction of the step, in a given state
    h: Real
    turning: Turning


class Solution(NamedTuple):
    """The end of the step."""

    end: Motion
    clamped: Mask = False
    # Derivatives of (velocity, spin, extra) at the start and the end, if events need them.
    slopes: Vector = Vector()
    last_loads: Loads = Loads(ZERO, ZERO)  # at the end, if the method asks for them
