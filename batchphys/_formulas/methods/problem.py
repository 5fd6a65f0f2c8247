"""What an integration method is given, and what it gives back."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from ..._trace.ops import Mask, Real
from ..algebra import ZERO, Vector
from ..body import Body, Loads
from ..transform import Motion, Turning


class Problem(NamedTuple):
    """One step of one body."""

    body: Body
    start: Motion
    loads: Loads  # at the start
    loads_at: Callable[[Real, Motion], Loads]  # at a fraction of the step, in a given state
    h: Real
    turning: Turning


class DenseOutput(Protocol):
    """A path through a step that is as accurate as its end."""

    def complete(self) -> None:
        """Take the further stages that `at` needs."""

    def at(self, fraction: Real, h: Real) -> Motion:
        """Return the state part of the way."""


class Solution(NamedTuple):
    """The end of the step."""

    end: Motion
    clamped: Mask = False
    # Derivatives of (velocity, spin, extra) at the start and the end, if events need them.
    slopes: Vector = Vector()
    last_loads: Loads = Loads(ZERO, ZERO)  # at the end, if the method asks for them
    massless: Mask = False  # at any stage
    error: Real = 0.0  # as a share of the tolerance, if the method controls it
    dense: DenseOutput | None = None
