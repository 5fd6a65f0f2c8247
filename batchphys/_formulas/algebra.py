"""Small vectors and matrices whose components are numbers, symbols or NumPy rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._trace.ops import Mask, Real, multiply_add, sqrt, where


class Vector(tuple):
    """A tuple with vector arithmetic. A scalar factor goes on the right."""

    __slots__ = ()

    @classmethod
    def of_columns(cls, array: np.ndarray) -> Vector:
        """Split the last axis of an array into components."""
        return cls(array[..., column] for column in range(array.shape[-1]))

    def to_array(self) -> np.ndarray:
        """Stack the components along a new last axis."""
        array = np.empty((*np.broadcast(*self).shape, len(self)), np.result_type(*map(np.asarray, self)))
        for index, component in enumerate(self):
            array[..., index] = component
        return array

    def __add__(self, other: Any) -> Vector:
        return Vector(a + b for a, b in zip(self, other, strict=True))

    def __sub__(self, other: Any) -> Vector:
        return Vector(a - b for a, b in zip(self, other, strict=True))

    def __neg__(self) -> Vector:
        return Vector(-a for a in self)

    def __mul__(self, scale: Real) -> Vector:
        return Vector(a * scale for a in self)

    def times(self, other: Vector) -> Vector:
        """Multiply component by component."""
        return Vector(a * b for a, b in zip(self, other, strict=True))

    def over(self, other: Vector) -> Vector:
        """Divide component by component."""
        return Vector(a / b for a, b in zip(self, other, strict=True))

    def plus_scaled(self, other: Vector, scale: Real) -> Vector:
        """Return `self + other * scale`."""
        return Vector(multiply_add(b, scale, a) for a, b in zip(self, other, strict=True))

    def dot(self, other: tuple[Real, ...], plus: Real = None) -> Real:
        """Return the dot product, added to `plus`."""
        total = plus
        for a, b in zip(self, other, strict=True):
            total = a * b if total is None else multiply_add(a, b, total)
        return total

    def length(self) -> Real:
        """Return the Euclidean length."""
        return sqrt(self.dot(self))

    def cross(self, other: Vector) -> Vector:
        """Return the cross product."""
        (x, y, z), (u, v, w) = self, other
        return Vector((determinant(y, z, v, w), determinant(z, x, w, u), determinant(x, y, u, v)))

    def zeroed(self, masks: tuple[Mask, ...]) -> Vector:
        """Return a copy with zero wherever a component's mask is set."""
        return Vector(where(mask, 0.0, a) for a, mask in zip(self, masks, strict=True))

    def is_nonzero(self) -> Mask:
        """Say whether any component differs from zero."""
        return sum(abs(a) for a in self) > 0


ZERO = Vector((0.0, 0.0, 0.0))


def determinant(a: Real, b: Real, c: Real, d: Real) -> Real:
    """Return `a d - b c`."""
    return multiply_add(a, d, -(b * c))


class Matrix(tuple):
    """Three row vectors."""

    __slots__ = ()

    def __matmul__(self, vector: Vector) -> Vector:
        return Vector(row.dot(vector) for row in self)

    def add_product(self, start: Vector, vector: Vector) -> Vector:
        """Return `start + self @ vector`."""
        return Vector(row.dot(vector, plus) for row, plus in zip(self, start, strict=True))

    @property
    def T(self) -> Matrix:
        """The transpose."""
        return Matrix(Vector(column) for column in zip(*self, strict=True))

    def times(self, other: Matrix) -> Matrix:
        """Return the matrix product."""
        return Matrix(other.T @ row for row in self)

    def spread(self, diagonal: Vector) -> Matrix:
        """Return `self diag(diagonal) self.T`, exactly symmetric."""
        upper = {(i, j): self[i].times(diagonal).dot(self[j]) for i in range(3) for j in range(i, 3)}
        return Matrix(Vector(upper[min(i, j), max(i, j)] for j in range(3)) for i in range(3))

    def to_array(self) -> np.ndarray:
        """Stack the entries along two new last axes."""
        entries = Vector(entry for row in self for entry in row).to_array()
        return entries.reshape(*entries.shape[:-1], 3, 3)
