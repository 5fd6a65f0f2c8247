"""Solve all the rows of one joint at once. Only the last may have bounds, so one elimination is exact."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..._trace.ops import Mask, Real, multiply_add, precision, where
from ..algebra import Matrix, Vector
from ..narrow.pair import greater

_PIVOT_ULPS = 16.0  # of its row's own mobility: a pivot below that is rounding

# Given the last row's rate with no impulse of its own, and its mass, it returns that impulse.
Bounded = Callable[[Real, Real], Real]


class Block(NamedTuple):
    """The rows' mobility as L D L^T."""

    below: tuple[Vector, ...]  # the rows of L, left of the diagonal
    masses: Vector  # the inverse of D; zero for a row that nothing can move
    last_mobility: Real

    @classmethod
    def of(cls, directions: Sequence[Vector], mobility: Matrix, locked: Mask) -> "Block":
        """Return it for a coupling's `mobility`.

        Locks may leave a row with nothing to do, and it is dropped. Without them, a lost pivot belongs to a
        speck on a long arm, whose joint must still hold.
        """
        below: list[Vector] = []
        masses: list[Real] = []
        for i, direction in enumerate(directions):
            response = mobility @ direction
            scaled: list[Real] = []
            for other, earlier in zip(directions[:i], below, strict=True):
                scaled.append((-earlier).dot(tuple(scaled), other.dot(response)))
            below.append(Vector(scaled).times(Vector(masses)))
            own = direction.dot(response)
            least = own * (_PIVOT_ULPS * float(precision(own).eps))
            pivot = (-below[i]).dot(tuple(scaled), own)
            pivot = where(locked, where(pivot > least, pivot, 0.0), greater(pivot, least))
            masses.append(where(pivot > 0, 1.0 / pivot, 0.0))
        return cls(tuple(below), Vector(masses), pivot)

    def impulses(self, rates: Vector, old: Vector, bounded: Bounded | None) -> Vector:
        """Return those that bring to zero the `rates` which the `old` ones have left."""
        reduced: list[Real] = []
        for row, rate in zip(self.below, rates, strict=True):
            reduced.append((-row).dot(tuple(reduced), rate))
        changes = list(-Vector(reduced).times(self.masses))
        if bounded:
            last = bounded(multiply_add(-self.last_mobility, old[-1], reduced[-1]), self.masses[-1])
            changes[-1] = last - old[-1]
        for i in reversed(range(len(changes))):
            for j, factor in enumerate(self.below[i]):
                changes[j] = multiply_add(-factor, changes[i], changes[j])
        new = old + Vector(changes)
        return Vector((*new[:-1], last)) if bounded else new
