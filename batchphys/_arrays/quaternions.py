"""The traced forms of `batchphys.quaternion`, which calls them under the same names."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._formulas import rotation
from .._formulas.algebra import Vector
from .._support import checks
from .array import TracedArray, all_traced, first_traced
from .products import on_components

_VECTOR, _QUATERNION, _MATRIX = (3,), (4,), (3, 3)


def _through(
    formula: Callable[..., Any],
    item: tuple[int, ...],
    scalar_first: bool,
    **arguments: tuple[Any, tuple[int, ...]],
) -> Any:
    """Apply a formula to arguments that are each given with the shape of one item."""
    shift = int(checks.flag("scalar_first", scalar_first))
    values, shapes = [], [shape for _, shape in arguments.values()]
    for name, (value, shape) in arguments.items():
        if first_traced(value) is None and shape == _QUATERNION:
            value = checks.unit_quaternions(name, value, scalar_first=scalar_first)
        elif first_traced(value) is None:
            value = checks.stacked(name, value, shape)
        else:
            (value,) = all_traced([value])
            if value.stand_in_shape[value.ndim - len(shape) :] != shape:
                raise ValueError(f"{name} must have last axes of shape {shape}; got {value!r}")
            value = np.roll(value, -shift, -1) if shape == _QUATERNION else value
        values.append(value)
    result = on_components(formula, all_traced(values), [len(shape) for shape in shapes], item)
    return np.roll(result, shift, -1) if item == _QUATERNION else result


def multiply(left: Any, right: Any, *, scalar_first: bool = False) -> TracedArray:
    """Compose rotations."""

    def formula(first: Vector, second: Vector) -> Vector:
        return rotation.normalised(rotation.multiply(first, second))

    return _through(formula, _QUATERNION, scalar_first, left=(left, _QUATERNION), right=(right, _QUATERNION))


def conjugate(quaternions: Any, *, scalar_first: bool = False) -> TracedArray:
    """Return the inverse rotations."""

    def formula(quaternion: Vector) -> Vector:
        return rotation.conjugate(rotation.normalised(quaternion))

    return _through(formula, _QUATERNION, scalar_first, quaternions=(quaternions, _QUATERNION))


def rotate(
    quaternions: Any, vectors: Any, *, inverse: bool = False, scalar_first: bool = False
) -> TracedArray:
    """Turn vectors. With a body's own attitude, the matrix is the one that its step needs anyway."""

    def formula(quaternion: Vector, vector: Vector) -> Vector:
        axes = rotation.matrix(quaternion)
        return (axes.T if checks.flag("inverse", inverse) else axes) @ vector

    return _through(
        formula, _VECTOR, scalar_first, quaternions=(quaternions, _QUATERNION), vectors=(vectors, _VECTOR)
    )


def exp(rotation_vectors: Any, *, scalar_first: bool = False) -> TracedArray:
    """Return the rotations about vectors."""
    return _through(rotation.exp, _QUATERNION, scalar_first, rotation_vectors=(rotation_vectors, _VECTOR))


def log(quaternions: Any, *, scalar_first: bool = False) -> TracedArray:
    """Return rotation vectors."""

    def formula(quaternion: Vector) -> Vector:
        return rotation.log(rotation.normalised(quaternion))

    return _through(formula, _VECTOR, scalar_first, quaternions=(quaternions, _QUATERNION))


def slerp(start: Any, end: Any, fraction: Any, *, scalar_first: bool = False) -> TracedArray:
    """Interpolate along the shortest arc."""

    def formula(first: Vector, last: Vector, share: Vector) -> Vector:
        return rotation.slerp(rotation.normalised(first), rotation.normalised(last), share[0])

    ends = {"start": (start, _QUATERNION), "end": (end, _QUATERNION)}
    return _through(formula, _QUATERNION, scalar_first, **ends, fraction=(fraction, ()))


def to_matrix(quaternions: Any, *, scalar_first: bool = False) -> TracedArray:
    """Return rotation matrices."""
    return _through(rotation.matrix, _MATRIX, scalar_first, quaternions=(quaternions, _QUATERNION))


def from_matrix(matrices: Any, *, scalar_first: bool = False) -> TracedArray:
    """Return the quaternions of rotation matrices, and NaN for any other matrix."""
    return _through(rotation.from_matrix, _QUATERNION, scalar_first, matrices=(matrices, _MATRIX))
