"""What a user's function sees, and how the step calls one that is fused into it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from .._trace.memory import Memory
from .._trace.operations import WIDE
from .._trace.ops import Mask, Real
from . import rotation
from .algebra import Matrix, Vector
from .columns import Columns, Widths, by_name

CLOCK = "clock"  # a float64 table: the arguments of `clock_time`, with the steps at the base in third place


def clock_time(base: Real, base_error: Real, steps_since: Real, h: Real) -> Real:
    """Return the time. It is a base plus a count of equal steps, so that rounding does not build up."""
    return base + (base_error + steps_since * h)


def time_in_step(memory: Memory, fraction: Real) -> Real:
    """Return the time, in float64, `fraction` of the way through the step that is being taken."""
    base, base_error, base_steps, h = memory.lookup(CLOCK, 4, dtype=WIDE)
    return clock_time(base, base_error, memory.step_index() - base_steps + fraction, h)


def step_length(memory: Memory) -> Real:
    """Return that of the step, in seconds and float64."""
    return memory.lookup(CLOCK, 1, first=3, dtype=WIDE)[0]


class Span(NamedTuple):
    """A part of a step, between two fractions of it in float64."""

    first: Real = 0.0
    last: Real = 1.0

    @property
    def length(self) -> Real:
        """As a fraction of the step."""
        return self.last - self.first

    def at(self, fraction: Real) -> Real:
        """Return the fraction of the step, `fraction` of the way through this part."""
        if isinstance(fraction, float) and fraction == 1:  # to the bit, so that no crossing falls in a gap
            return self.last
        return self.first + self.length * fraction


WHOLE_STEP = Span()


class Instant(Columns):
    """A body at one time: the fields in `changed`, and for the rest what `columns` holds."""

    def __init__(
        self, columns: Columns, changed: Mapping[str, Vector], time: Real, massless: Mask = False
    ) -> None:
        self._columns, self._changed, self.time = columns, changed, time
        self.massless = massless  # whether its mass models give a mass or a moment that is not positive

    def vector(self, name: str) -> Vector:
        """Return the components of a field."""
        return self._changed[name] if name in self._changed else self._columns.vector(name)


def attitude_matrix(body: Columns) -> Matrix:
    """Return the matrix from body axes to world axes."""
    return rotation.matrix(body.vector("quaternions"))


def body_rates(body: Columns) -> Vector:
    """Return the angular velocity in body axes."""
    return attitude_matrix(body).T @ body.vector("angular_velocities")


def body_velocity(body: Columns) -> Vector:
    """Return the linear velocity in body axes."""
    return attitude_matrix(body).T @ body.vector("linear_velocities")


def inertia_tensor(body: Columns) -> Matrix:
    """Return the inertia in body axes."""
    return rotation.matrix(body.vector("principal_axes")).spread(body.vector("inertias"))


class Fused(NamedTuple):
    """A function that runs inside a kernel."""

    formula: Any  # hashable; takes the memory, the prefix, an `Instant` and the arguments
    prefix: str  # of the names of its own arrays
    label: str  # its stage in the profiler

    def __call__(self, memory: Memory, instant: Instant, arguments: tuple[Real, ...] = ()) -> tuple[Any, ...]:
        """Return the components of its results."""
        with memory.trace.setting(label=self.label):
            return self.formula(memory, self.prefix, instant, arguments)


class Setter(NamedTuple):
    """A fused function that gives fields: a controller, a mass model or an action."""

    function: Fused
    widths: Widths

    def fields(self, memory: Memory, instant: Instant) -> dict[str, Vector]:
        """Return those fields."""
        return by_name(self.widths, self.function(memory, instant))
